//! The job directory and the output, which take only whole checkpoints and one output.

use std::collections::{BTreeMap, HashMap, HashSet};

use newt_appmaster::coordinator::{Input, StoreOp};
use newt_protocol::{CheckpointId, Digest, Epoch, Manifest, RankFiles, StorageFailure, Summary};

use crate::faults::Fault;
use crate::world::{Millis, SECOND, World};

#[derive(Default)]
pub struct Storage {
    /// The epoch whose staging directories exist.
    pub open_epoch: Option<Epoch>,
    /// The superstep in each rank's uploaded file.
    pub staged: HashMap<CheckpointId, BTreeMap<u32, u64>>,
    /// Oldest first.
    pub committed: Vec<Manifest>,
    pub damaged: HashSet<CheckpointId>,
    /// Until when each checkpoint's DataNodes are out of reach.
    pub unreachable: HashMap<CheckpointId, Millis>,
    /// The checkpoints that a coordinator had reason to pass over, although they are whole.
    pub given_up: HashSet<CheckpointId>,
    /// How many checkpoints fit, if that is limited.
    pub room: Option<usize>,
    pub silent_until: Millis,
    /// Whether a job's finished output awaits another commit.
    pub keeps_output: bool,
    /// The epoch that wrote the fixed data.
    fixed_from: Epoch,
    pub summary: Option<Summary>,
    pub output: Option<Summary>,
}

impl Storage {
    pub fn is_full(&self) -> bool {
        self.room.is_some_and(|room| self.committed.len() >= room)
    }

    /// Whether a coordinator has no reason to pass over this checkpoint.
    pub fn is_good(&self, id: CheckpointId) -> bool {
        !self.damaged.contains(&id) && !self.given_up.contains(&id)
    }
}

pub fn failure(is_full: bool) -> StorageFailure {
    StorageFailure {
        message: if is_full { "the disk is full" } else { "storage failed for good" }.into(),
        is_full,
    }
}

/// A digest that tells which epoch and rank wrote the file.
pub fn fixed_digest(epoch: Epoch, rank: u32) -> Digest {
    Digest { bytes: rank.into(), crc32: epoch.generation << 16 | epoch.number }
}

pub fn state_digest(id: CheckpointId, rank: u32) -> Digest {
    Digest { bytes: id.number << 16 | u64::from(rank), ..fixed_digest(id.epoch, rank) }
}

impl World {
    pub fn store(&mut self, master: usize, op: StoreOp) {
        let max_delay = if self.occurs(Fault::SlowStore) { 15 * SECOND } else { 50 };
        let begun = self.masters[master].commits_done_at.max(self.now).max(self.storage.silent_until);
        let done = begun + self.random.range(1..=max_delay);
        if let StoreOp::KeepOnlyCheckpoint(kept) = op {
            let others = self.storage.committed.iter().map(|it| it.id).filter(|id| id.number != kept);
            self.storage.given_up.extend(others.collect::<Vec<_>>());
        }
        self.masters[master].commits_done_at = done;
        self.after(done - self.now, move |world| {
            if master != world.newest() || !world.masters[master].is_alive {
                // The successor has fenced this master out.
                return world.kill_master(master);
            }
            let outcome = world.perform(op);
            world.after(world.answer_delay(), move |world| world.tell(master, Input::Stored(outcome)));
        });
    }

    /// Leaves time for the master to die between committing the output and hearing of it.
    fn answer_delay(&self) -> u64 {
        if self.storage.output.is_some() { 500 } else { 0 }
    }

    fn perform(&mut self, op: StoreOp) -> Result<(), StorageFailure> {
        let is_checkpoint = matches!(op, StoreOp::CommitCheckpoint { .. });
        if self.occurs(if is_checkpoint { Fault::FailedCommit } else { Fault::FailedStore }) {
            self.injected.storage_failed |= !is_checkpoint;
            return Err(failure(false));
        }
        match op {
            StoreOp::OpenEpoch(epoch) => {
                assert!(self.storage.open_epoch < Some(epoch), "{epoch:?} is opened out of order");
                self.storage.open_epoch = Some(epoch);
                self.storage.staged.clear();
            }
            StoreOp::CommitCheckpoint { manifest, predecessor } => self.commit(manifest, predecessor),
            StoreOp::KeepOnlyCheckpoint(kept) => {
                let Storage { committed, damaged, .. } = &self.storage;
                let are_all_damaged = committed.iter().all(|it| damaged.contains(&it.id));
                assert!(
                    are_all_damaged || committed.iter().any(|it| it.id.number == kept),
                    "no checkpoint is left"
                );
                self.storage.committed.retain(|manifest| manifest.id.number == kept);
                self.note("a checkpoint made room");
            }
            StoreOp::RecordTasks(_) => unreachable!("the job is BSP"),
            StoreOp::CommitOutput(epoch, _, summary) => {
                let run = &self.runs[&epoch];
                assert_eq!(self.storage.open_epoch, Some(epoch), "the output is of a dead epoch");
                assert_eq!(run.finished.len(), run.members.len(), "the output is not whole");
                if self.occurs(Fault::FailedOutputCommit) {
                    self.storage.keeps_output = true;
                    return Err(StorageFailure { message: "the output has appeared".into(), is_full: false });
                }
                assert!(self.storage.output.replace(*summary).is_none(), "the output commits twice");
            }
        }
        Ok(())
    }

    fn commit(&mut self, manifest: Manifest, predecessor: Option<u64>) {
        let (storage, id) = (&mut self.storage, manifest.id);
        assert_eq!(storage.open_epoch, Some(id.epoch), "a checkpoint of a dead epoch commits");
        let staged = storage.staged.remove(&id).unwrap_or_default();
        assert_eq!(staged.len(), self.setup.ranks as usize, "{id:?} is not whole");
        assert!(staged.values().all(|&superstep| superstep == manifest.superstep));
        assert!(storage.committed.iter().all(|older| older.id.number < id.number), "{id:?} reuses a number");
        if predecessor.is_none() {
            storage.fixed_from = id.epoch;
        }
        let files =
            |rank| RankFiles { state: state_digest(id, rank), fixed: fixed_digest(storage.fixed_from, rank) };
        assert!(
            manifest.ranks.iter().copied().eq((0..self.setup.ranks).map(files)),
            "{id:?} names wrong files"
        );
        let good = storage.committed.iter().rfind(|older| storage.is_good(older.id));
        assert!(predecessor >= good.map(|good| good.id.number), "the last good checkpoint is dropped");
        storage.committed.retain(|older| Some(older.id.number) == predecessor);
        storage.committed.push(manifest);
    }

    /// Puts the newest checkpoint out of reach for a time, if there is one.
    pub fn cut_off_checkpoint(&mut self, time: Millis) -> bool {
        let newest = self.storage.committed.last().map(|manifest| manifest.id);
        newest.inspect(|&id| _ = self.storage.unreachable.insert(id, self.now + time)).is_some()
    }

    /// Damages the newest checkpoint that is still good, if there is one.
    pub fn damage_checkpoint(&mut self) -> bool {
        let Storage { committed, damaged, .. } = &mut self.storage;
        committed.iter().rev().any(|manifest| damaged.insert(manifest.id))
    }
}
