//! What a job has learned of its need for memory, and so of how many ranks fit into one container.

use bytesize::ByteSize;
use newt_protocol::JobSpec;

use super::Exit;
use super::pool::Verdict;

/// SIGKILL is taken for the limit's doing once it has ended this many attempts with no progress between them.
const SIGKILLS_TO_BLAME_LIMIT: usize = 3;

/// What memory has to do with a container's end.
pub(super) enum MemoryFault {
    /// The container ran more ranks than planned. The job should wait for room, and this is the notice.
    Stacked(String),
    /// `--memory` is too low for the job as it was planned.
    TooLittle,
}

pub(super) struct Memory {
    /// In bytes, where the platform enforces one.
    limit: Option<u64>,
    planned_ranks: usize,
    /// The most bytes per rank that a container has needed.
    per_rank: u64,
    /// The fewest ranks that have proved too many for one container.
    too_many_ranks: usize,
    /// The attempts since the last progress in which SIGKILL struck a container that was likely to be over the limit.
    sigkilled_in: Vec<u32>,
}

impl Memory {
    pub fn new(spec: &JobSpec) -> Memory {
        Memory {
            limit: spec.run.memory_mb.map(|mebibytes| mebibytes.saturating_mul(1 << 20)),
            planned_ranks: spec.planned_ranks_per_container() as usize,
            per_rank: 0,
            too_many_ranks: usize::MAX,
            sigkilled_in: Vec::new(),
        }
    }

    /// Takes the peak of a container that has run at most this many ranks.
    pub fn measure(&mut self, peak: u64, ranks: usize) {
        self.per_rank = self.per_rank.max(peak.checked_div(ranks as u64).unwrap_or(0));
    }

    pub fn note_progress(&mut self) {
        self.sigkilled_in.clear();
    }

    /// Why this many ranks must not share a container.
    pub fn objection_to(&self, ranks: usize) -> Option<String> {
        let (needed, limit) = (ByteSize(ranks as u64 * self.per_rank), ByteSize(self.limit?));
        if needed > limit {
            return Some(format!("{ranks} ranks in one would need about {needed}, and --memory is {limit}"));
        }
        let too_many = self.too_many_ranks;
        (ranks >= too_many).then(|| format!("{too_many} ranks in one have gone over --memory {limit}"))
    }

    /// Learns from a loss, and adds to its description what is known of the container's memory.
    pub fn judge(&mut self, verdict: &mut Verdict) -> Option<MemoryFault> {
        let (limit, peak) = (ByteSize(self.limit.unwrap_or(0)), ByteSize(verdict.peak_memory));
        let (is_stacked, mut is_certain) = (verdict.most_ranks > self.planned_ranks, true);
        if verdict.exit == Exit::Sigkill && self.limit.is_some() {
            verdict.description += &format!(
                ". Cgroups do that to a container over its memory limit; this one was last seen with {peak} of \
                 --memory {limit}"
            );
            // The last heartbeat came a moment before the end, so it shows less than the limit.
            let is_near_limit = peak.0 >= limit.0 / 4 * 3;
            let attempts = verdict.attempts.filter(|_| is_near_limit || is_stacked)?;
            // One event often takes many containers at once.
            if self.sigkilled_in.last() < Some(&attempts.first) {
                self.sigkilled_in.push(attempts.last);
            }
            is_certain = (is_near_limit && is_stacked) || self.sigkilled_in.len() >= SIGKILLS_TO_BLAME_LIMIT;
        } else if verdict.exit != Exit::OverMemory {
            return None;
        }
        if !is_certain {
            return None;
        } else if !is_stacked {
            return Some(MemoryFault::TooLittle);
        }
        self.too_many_ranks = self.too_many_ranks.min(verdict.most_ranks);
        self.sigkilled_in.clear();
        Some(MemoryFault::Stacked(format!(
            "{} ranks do not fit into one container of {limit}, so the job waits until it has more containers",
            verdict.most_ranks
        )))
    }
}
