//! Which checkpoints exist, which one is being taken, and when the next is due.

use std::collections::BTreeMap;
use std::time::Duration;

use newt_protocol::{
    CheckpointEvery, CheckpointRequest, Digest, Event, Manifest, RankFiles, SavedFiles, SavedRank,
};

const FIRST_AUTO_INTERVAL: Duration = Duration::from_secs(30);
const SHORTEST_AUTO_INTERVAL: Duration = Duration::from_secs(5);
const DAY: Duration = Duration::from_secs(86_400);
/// Failures are taken to be spread over at least this long, so that one early loss is not read as a storm.
const SHORTEST_OBSERVATION: Duration = Duration::from_secs(600);

/// A checkpoint that was asked for.
pub(super) struct PendingCheckpoint {
    pub ticket: CheckpointRequest,
    /// Since when the ranks could have taken it.
    pub due_since: Option<Duration>,
    saved: Vec<Option<(Digest, Option<Digest>)>>,
    saved_files: BTreeMap<u32, SavedFiles>,
    missing: usize,
    pause: Duration,
    upload: Duration,
}

/// A checkpoint whose commit is under way.
pub(super) struct Commit {
    pub manifest: Manifest,
    with_fixed: bool,
    pause: Duration,
    upload: Duration,
}

pub(super) struct Checkpoints {
    every: CheckpointEvery,
    ranks: usize,
    /// The last is the one to restore.
    pub committed: Vec<Manifest>,
    last_number: u64,
    /// Storage may hold others, which are damaged or outdated.
    has_forgotten_any: bool,
    pub draft: Option<PendingCheckpoint>,
    pub committing: Option<Commit>,
    /// When the last one was committed or given up, or the job began to run.
    pub last_time: Option<Duration>,
    /// What the last one cost: its pause, and its upload, which takes a core and the network.
    pub cost: Option<Duration>,
    pub count: u64,
    pub total_pause: Duration,
    /// The user has been told that one is overdue.
    pub has_warned: bool,
}

impl Checkpoints {
    pub fn new(
        every: CheckpointEvery,
        ranks: u32,
        committed: Vec<Manifest>,
        last_number: u64,
    ) -> Checkpoints {
        let (draft, committing, last_time, cost, count, total_pause) = Default::default();
        Checkpoints {
            every,
            ranks: ranks as usize,
            has_forgotten_any: last_number > committed.last().map_or(0, |newest| newest.id.number),
            committed,
            last_number,
            draft,
            committing,
            last_time,
            cost,
            count,
            total_pause,
            has_warned: false,
        }
    }

    pub fn newest(&self) -> Option<&Manifest> {
        self.committed.last()
    }

    /// If storage holds more than the checkpoint to restore, forgets the rest and gives the number of that one, or 0.
    /// Nothing goes during a commit, which counts on both.
    pub fn forget_all_but_newest(&mut self) -> Option<u64> {
        let spares = self.committed.len().saturating_sub(1);
        if self.committing.is_some() || (spares == 0 && !self.has_forgotten_any) {
            return None;
        }
        self.committed.drain(..spares);
        self.has_forgotten_any = false;
        Some(self.newest().map_or(0, |newest| newest.id.number))
    }

    /// Forgets the checkpoints that were taken after this file was saved.
    pub fn forget_those_with(&mut self, name: &str) {
        let lacks_it =
            |manifest: &Manifest| manifest.saved_files.values().all(|files| !files.contains_key(name));
        self.committed.retain(lacks_it);
        self.has_forgotten_any = true;
    }

    /// Forgets the checkpoint that was to be restored, and gives its number.
    pub fn forget_newest(&mut self) -> u64 {
        self.has_forgotten_any = true;
        self.committed.pop().map_or(0, |damaged| damaged.id.number)
    }

    /// The superstep that a rollback would go to.
    pub fn superstep(&self) -> u64 {
        self.newest().map_or(0, |manifest| manifest.superstep)
    }

    /// The time between checkpoints, where time is the measure. `auto` follows Young and Daly: the square root
    /// of twice the cost times the mean time between failures.
    pub fn interval(&self, now: Duration, failures: u32) -> Option<Duration> {
        match (self.every, self.cost) {
            (CheckpointEvery::Interval(interval), _) => Some(interval),
            (CheckpointEvery::Auto, None) => Some(FIRST_AUTO_INTERVAL),
            (CheckpointEvery::Auto, Some(cost)) => {
                let between_failures =
                    now.max(SHORTEST_OBSERVATION).checked_div(failures).map_or(DAY, |mean| mean.min(DAY));
                let optimum = (2.0 * cost.as_secs_f64() * between_failures.as_secs_f64()).sqrt();
                Some(Duration::from_secs_f64(optimum).max(SHORTEST_AUTO_INTERVAL))
            }
            (CheckpointEvery::Never | CheckpointEvery::Supersteps(_), _) => None,
        }
    }

    /// If it is time to ask for the next checkpoint, the superstep that it should wait for.
    pub fn due(&self, now: Duration, failures: u32) -> Option<u64> {
        match self.every {
            CheckpointEvery::Supersteps(count) => Some(self.superstep().saturating_add(count)),
            _ => (now - self.last_time? >= self.interval(now, failures)?).then_some(0),
        }
    }

    /// Asks for a checkpoint, or brings the open request forward. Gives the ticket if workers need to hear of it.
    pub fn request(&mut self, not_before: u64) -> Option<CheckpointRequest> {
        if self.committing.is_some()
            || self.draft.as_ref().is_some_and(|draft| draft.ticket.not_before <= not_before)
        {
            return None;
        }
        let draft = self.draft.get_or_insert_with(|| {
            self.last_number += 1;
            let ticket = CheckpointRequest {
                number: self.last_number,
                not_before,
                with_fixed: self.committed.is_empty(),
            };
            let (due_since, saved_files, pause, upload) = Default::default();
            PendingCheckpoint {
                ticket,
                due_since,
                saved: vec![None; self.ranks],
                saved_files,
                missing: self.ranks,
                pause,
                upload,
            }
        });
        draft.ticket.not_before = not_before;
        Some(draft.ticket)
    }

    /// Takes a rank's report from the live epoch. Once all are in, gives what to commit and what to keep.
    pub fn saved(&mut self, saved: SavedRank) -> Option<(Manifest, Option<u64>)> {
        let draft = self.draft.as_mut().filter(|draft| draft.ticket.number == saved.id.number)?;
        if draft.saved.get_mut(saved.rank as usize)?.replace((saved.state, saved.fixed)).is_none() {
            draft.missing -= 1;
        }
        draft.saved_files.extend((!saved.saved_files.is_empty()).then_some((saved.rank, saved.saved_files)));
        (draft.pause, draft.upload) = (draft.pause.max(saved.pause), draft.upload.max(saved.upload));
        let PendingCheckpoint { ticket, saved: all, saved_files, pause, upload, .. } =
            self.draft.take_if(|draft| draft.missing == 0)?;
        let files = all.into_iter().flatten().enumerate().map(|(rank, (state, fixed))| {
            Some(RankFiles { state, fixed: fixed.or_else(|| Some(self.newest()?.ranks.get(rank)?.fixed))? })
        });
        let manifest = Manifest {
            id: saved.id,
            superstep: saved.superstep,
            ranks: files.collect::<Option<_>>()?,
            saved_files,
        };
        self.total_pause += pause;
        self.committing =
            Some(Commit { manifest: manifest.clone(), with_fixed: ticket.with_fixed, pause, upload });
        Some((manifest, self.newest().map(|newest| newest.id.number)))
    }

    /// Ends the commit under way. If it succeeded, gives the event for the log.
    pub fn end_commit(&mut self, succeeded: bool, now: Duration) -> Option<Event> {
        self.last_time = Some(now);
        let Commit { manifest, with_fixed, pause, upload } = self.committing.take().filter(|_| succeeded)?;
        let event = Event::CheckpointCommitted {
            number: manifest.id.number,
            superstep: manifest.superstep,
            bytes: manifest.ranks.iter().map(|files| files.state.bytes).sum(),
            fixed_bytes: manifest.ranks.iter().filter(|_| with_fixed).map(|files| files.fixed.bytes).sum(),
            pause: pause.as_secs_f64(),
            upload: upload.as_secs_f64(),
        };
        self.committed.drain(..self.committed.len().saturating_sub(1));
        self.committed.push(manifest);
        self.has_forgotten_any = false;
        self.cost = Some(pause + upload);
        self.count += 1;
        Some(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_follows_young_and_daly_and_tightens_with_failures() {
        let mut checkpoints = Checkpoints::new(CheckpointEvery::Auto, 1, Vec::new(), 0);
        let hour = Duration::from_secs(3600);
        assert_eq!(checkpoints.interval(hour, 0), Some(Duration::from_secs(30)));
        checkpoints.cost = Some(Duration::from_secs(2));
        let seconds = |now, failures| checkpoints.interval(now, failures).unwrap().as_secs_f64().round();
        assert_eq!([seconds(hour, 0), seconds(48 * hour, 1), seconds(hour, 4)], [588.0, 588.0, 60.0]);
    }
}
