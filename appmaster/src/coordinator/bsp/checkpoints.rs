//! Taking checkpoints: deciding when the next is due, collecting the ranks' parts, and having it committed.

use std::collections::BTreeMap;
use std::time::Duration;

use newt_protocol::{
    CheckpointEvery, CheckpointId, CheckpointRequest, Event, Heartbeat, Manifest, RankFiles, RankPhase,
    RecoveredState, SavedRank, StorageFailure, Summary,
};

use super::committed::Committed;
use crate::coordinator::StoreOp;
use crate::coordinator::core::Core;

const FIRST_AUTO_INTERVAL: Duration = Duration::from_secs(30);
const MIN_AUTO_INTERVAL: Duration = Duration::from_secs(5);
const MAX_TIME_BETWEEN_FAILURES: Duration = Duration::from_secs(86_400);
/// Failures are taken to be spread over at least this long, so that one early loss does not suggest a high rate.
const MIN_OBSERVATION: Duration = Duration::from_secs(600);
/// A checkpoint is overdue when a stage has held it up for one interval, within these bounds.
const MIN_OVERDUE: Duration = Duration::from_secs(5);
const MAX_OVERDUE: Duration = Duration::from_secs(60);

/// A checkpoint that the workers were asked for.
struct PendingCheckpoint {
    request: CheckpointRequest,
    /// Since when only the end of a stage has been missing.
    due_since: Option<Duration>,
    saved: BTreeMap<u32, SavedRank>,
}

#[derive(Default)]
pub struct Checkpoints {
    pub committed: Committed,
    /// When the last commit ended, well or badly, or else when the job began to run.
    pub interval_start: Option<Duration>,
    /// What the last checkpoint cost: its pause, and its upload, which takes a core and the network.
    pub cost: Option<Duration>,
    ranks: u32,
    last_number: u64,
    pending: Option<PendingCheckpoint>,
    /// The checkpoint whose commit is under way, with the event for the log and the cost.
    committing: Option<(Manifest, Event, Duration)>,
    count: u64,
    total_pause: Duration,
    /// Why checkpoints fail, for as long as they do.
    warning: Option<String>,
    has_reported_overdue: bool,
}

impl Checkpoints {
    pub fn new(core: &Core, ranks: u32, recovered: RecoveredState) -> Checkpoints {
        let pause_seconds = core.record.seconds.checkpoint_pause.unwrap_or(0.0);
        Checkpoints {
            committed: Committed::new(recovered.checkpoints, recovered.last_number),
            ranks,
            last_number: recovered.last_number,
            count: recovered.previous.and_then(|previous| previous.checkpoints).unwrap_or(0),
            total_pause: Duration::try_from_secs_f64(pause_seconds).unwrap_or_default(),
            ..Checkpoints::default()
        }
    }

    /// The core's summary, with the figures on checkpoints filled in.
    pub fn summary(&self, core: &Core) -> Summary {
        let mut summary = core.summary();
        summary.warning = self.warning.clone().or(summary.warning);
        summary.checkpoints = Some(self.count);
        summary.checkpoint_interval = self.interval(core).map(|interval| interval.as_secs_f64());
        summary.seconds.checkpoint_pause = core.has_run().then_some(self.total_pause.as_secs_f64());
        summary
    }

    /// The time between checkpoints, if they go by time.
    fn interval(&self, core: &Core) -> Option<Duration> {
        match core.options.checkpoint_every {
            CheckpointEvery::Interval(interval) => Some(interval),
            CheckpointEvery::Auto => Some(auto_interval(self.cost, core.out.now, core.budget.failures)),
            CheckpointEvery::Never | CheckpointEvery::Supersteps(_) => None,
        }
    }

    /// If it is time to ask for the next checkpoint, the earliest superstep at which to take it.
    pub fn due(&self, core: &Core) -> Option<u64> {
        match core.options.checkpoint_every {
            CheckpointEvery::Supersteps(count) => Some(self.committed.superstep().saturating_add(count)),
            _ => (core.out.now - self.interval_start? >= self.interval(core)?).then_some(0),
        }
    }

    /// Opens a request for a checkpoint, or brings the open one forward. Gives the request if it is news to workers.
    pub fn request(&mut self, not_before: u64) -> Option<CheckpointRequest> {
        let is_requested = self.pending.as_ref().is_some_and(|it| it.request.not_before <= not_before);
        if is_requested || self.committing.is_some() {
            return None;
        }
        let pending = self.pending.get_or_insert_with(|| {
            self.last_number += 1;
            let with_fixed = self.committed.newest().is_none();
            let request = CheckpointRequest { number: self.last_number, not_before, with_fixed };
            PendingCheckpoint { request, due_since: None, saved: BTreeMap::new() }
        });
        pending.request.not_before = not_before;
        Some(pending.request)
    }

    pub fn cancel_request(&mut self) {
        self.pending = None;
    }

    /// Takes a rank's report from the running epoch, and has the checkpoint committed once all ranks have reported.
    pub fn on_saved(&mut self, core: &mut Core, saved: SavedRank) {
        core.stop.iter_mut().for_each(|stop| stop.extend(core.out.now));
        let SavedRank { id, rank, superstep, .. } = saved;
        let Some(pending) = self.pending.as_mut().filter(|it| it.request.number == id.number) else { return };
        pending.saved.extend((rank < self.ranks).then_some((rank, saved)));
        let Some(whole) = self.pending.take_if(|it| it.saved.len() == self.ranks as usize) else { return };
        let (parts, predecessor) = (whole.saved.values(), self.committed.newest());
        // Only the first checkpoint stores the fixed data, and later manifests name the same files.
        let files = parts.clone().map(|part| {
            let fixed = part.fixed.or_else(|| Some(predecessor?.ranks.get(part.rank as usize)?.fixed))?;
            Some(RankFiles { state: part.state, fixed })
        });
        let Some(ranks) = files.collect::<Option<Vec<_>>>() else { return };
        let pause = parts.clone().map(|part| part.pause).max().unwrap_or_default();
        let upload = parts.map(|part| part.upload).max().unwrap_or_default();
        let event = Event::CheckpointCommitted {
            number: id.number,
            superstep,
            bytes: ranks.iter().map(|files| files.state.bytes).sum(),
            fixed_bytes: ranks.iter().filter(|_| whole.request.with_fixed).map(|it| it.fixed.bytes).sum(),
            pause: pause.as_secs_f64(),
            upload: upload.as_secs_f64(),
        };
        let saved_files = whole.saved.into_iter().map(|(rank, part)| (rank, part.saved_files));
        let saved_files = saved_files.filter(|(_, files)| !files.is_empty()).collect();
        let manifest = Manifest { id, superstep, ranks, saved_files };
        self.total_pause += pause;
        self.committing = Some((manifest.clone(), event, pause + upload));
        core.store(StoreOp::CommitCheckpoint { manifest, predecessor: predecessor.map(|it| it.id.number) });
    }

    /// Ends the commit that is under way, and names the checkpoint if the commit has succeeded.
    pub fn on_commit(
        &mut self,
        core: &mut Core,
        outcome: Result<(), StorageFailure>,
    ) -> Option<CheckpointId> {
        self.interval_start = Some(core.out.now);
        let (manifest, event, cost) = self.committing.take()?;
        if let Err(failure) = outcome {
            if !self.on_failure(
                core,
                "a checkpoint could not be committed; the last good one stands",
                &failure,
            ) {
                // A job that is stopping has no better chance to wait for.
                core.stop.iter_mut().for_each(|stop| stop.stop_waiting());
            }
            return None;
        }
        let id = manifest.id;
        (self.cost, self.count, self.warning) = (Some(cost), self.count + 1, None);
        core.out.log(event);
        core.note_progress(id.epoch.number);
        self.committed.push(core, manifest);
        Some(id)
    }

    pub fn on_failed_upload(&mut self, core: &mut Core, failure: &StorageFailure) {
        self.on_failure(core, "a checkpoint's upload failed, and is retried while the job goes on", failure);
    }

    /// Makes room for another try if that can help, and says so. Otherwise warns the user.
    fn on_failure(&mut self, core: &mut Core, what: &str, failure: &StorageFailure) -> bool {
        let has_made_room = failure.is_full && self.committed.make_room(core);
        // Each rank fails with a message of its own, and one message is enough.
        if !has_made_room && self.warning.is_none() {
            core.out.notice(self.warning.insert(format!("{what}: {}", failure.message)).clone());
        }
        has_made_room
    }

    /// Tells the user, once per job, of a stage that keeps the slowest rank from taking a checkpoint.
    pub fn warn_if_overdue(&mut self, core: &mut Core, slowest: &Heartbeat) {
        let timeout = self.interval(core).unwrap_or_default().clamp(MIN_OVERDUE, MAX_OVERDUE);
        let Some(PendingCheckpoint { request, due_since, .. }) = &mut self.pending else { return };
        let is_held_up = matches!(slowest.phase, RankPhase::Stage(_))
            && slowest.superstep + 1 >= request.not_before
            && slowest.checkpoint < request.number;
        *due_since = due_since.or(Some(core.out.now)).filter(|_| is_held_up);
        if due_since.is_some_and(|since| core.out.now - since > timeout)
            && !std::mem::replace(&mut self.has_reported_overdue, true)
        {
            let advice = match core.is_script {
                true => "the passes of newt.range",
                false => {
                    "stages: have it return Next::Stage with its own label after a bounded amount of work"
                }
            };
            let stage = &slowest.phase;
            core.out.notice(format!(
                "a checkpoint is overdue, because stage {stage} does not end. Checkpoints fall only between {advice}"
            ));
        }
    }
}

/// Young and Daly's interval: the square root of twice a checkpoint's cost times the mean time between failures.
fn auto_interval(cost: Option<Duration>, elapsed: Duration, failures: u32) -> Duration {
    let Some(cost) = cost else { return FIRST_AUTO_INTERVAL };
    let observed = elapsed.max(MIN_OBSERVATION).checked_div(failures).unwrap_or(Duration::MAX);
    let between_failures = observed.min(MAX_TIME_BETWEEN_FAILURES);
    let optimum = (2.0 * cost.as_secs_f64() * between_failures.as_secs_f64()).sqrt();
    Duration::from_secs_f64(optimum).max(MIN_AUTO_INTERVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auto_follows_young_and_daly_and_tightens_with_failures() {
        let (hour, cost) = (Duration::from_secs(3600), Some(Duration::from_secs(2)));
        assert_eq!(auto_interval(None, hour, 0), Duration::from_secs(30));
        let seconds = |elapsed, failures| auto_interval(cost, elapsed, failures).as_secs_f64().round();
        assert_eq!([seconds(hour, 0), seconds(48 * hour, 1), seconds(hour, 4)], [588.0, 588.0, 60.0]);
    }
}
