//! What a BSP job does when storage is full, out of reach, or has lost what it saved.

use std::time::Duration;

use newt_protocol::{Failure, Status, StorageFailure};

use super::{Coordinator, Name, Pending, Phase, StoreOp};

const MAX_OUTAGE_WAIT: Duration = Duration::from_secs(60);
/// A checkpoint that was out of reach this often gives way to the other one.
const TRIES_PER_CHECKPOINT: u32 = 2;
/// Storage that spoils a file each time must not keep the job going for ever.
const MAX_SAVES_AGAIN: u32 = 2;

impl Coordinator {
    /// Leaves the epoch, and waits longer with each outage in a row.
    pub(super) fn take_outage(&mut self, detail: &str) {
        self.interrupt();
        if let Phase::Gathering(gathering) = &mut self.phase {
            gathering.not_before += Duration::from_secs(1 << self.outages.min(6)).min(MAX_OUTAGE_WAIT);
        }
        self.outages += 1;
        match self.budget.count_failure(&format!("a storage outage: {detail}"), "", &self.options) {
            Ok(()) => {
                self.out.notice(format!("storage is out of reach, so the job will try again: {detail}"))
            }
            Err(error) => self.stop(Status::Failed, error),
        }
    }

    /// HDFS takes ten minutes to admit that a dead DataNode's blocks are lost, and the job need not wait for that.
    pub(super) fn take_unreachable_checkpoint(&mut self, detail: &str) {
        self.take_outage(detail);
        let committed = &mut self.checkpoints.committed;
        if committed.len() > 1
            && self.outages.is_multiple_of(TRIES_PER_CHECKPOINT)
            && matches!(self.phase, Phase::Gathering(_))
        {
            committed.rotate_right(1);
            let (number, instead) = (committed[0].id.number, self.fallback());
            self.out.notice(format!("checkpoint {number} stays out of reach; {instead}"));
        }
    }

    pub(super) fn take_damaged_checkpoint(&mut self, detail: &str) {
        let number = self.checkpoints.forget_newest();
        self.out.notice(format!("checkpoint {number} is damaged ({detail}); {}", self.fallback()));
        self.gather();
    }

    /// Goes back to before the stage that saved a file, which then saves it again.
    pub(super) fn take_damaged_file(&mut self, name: &str, detail: &str) {
        self.checkpoints.forget_those_with(name);
        let times = self.damaged_files.entry(name.into()).or_default();
        *times += 1;
        if *times > MAX_SAVES_AGAIN {
            return self
                .stop(Status::Failed, format!("the saved file {name} is damaged each time: {detail}"));
        }
        self.out.notice(format!("the saved file {name} is damaged ({detail}); {}", self.fallback()));
        self.gather();
    }

    fn fallback(&self) -> String {
        match self.checkpoints.newest() {
            Some(it) => format!("falling back to checkpoint {} at superstep {}", it.id.number, it.superstep),
            None => "no older one is left, so the program starts again".into(),
        }
    }

    /// Takes a failure to store a checkpoint, and says whether room was made for another try.
    pub(super) fn take_checkpoint_failure(&mut self, what: &str, failure: &StorageFailure) -> bool {
        if failure.is_full && self.make_room() {
            return true;
        }
        let warning = format!("{what}: {}", failure.message);
        // Each rank fails in words of its own, and one of them is enough.
        if self.checkpoint_warning.is_none() {
            self.out.notice(warning.clone());
        }
        self.checkpoint_warning.get_or_insert(warning);
        false
    }

    /// A rank could not write its own files. The epoch is repeated if an older checkpoint can make room.
    pub(super) fn take_full_storage(&mut self, from: &Name, failure: &Failure) {
        let is_room_coming = self.checkpoints.committing.is_some()
            || self.pending.iter().any(|it| matches!(it, Pending::Deletion));
        if self.make_room() || is_room_coming { self.interrupt() } else { self.take_failure(from, failure) }
    }

    /// Gives up the spare checkpoint, now and after each later commit. Says whether there was one.
    pub(super) fn make_room(&mut self) -> bool {
        self.keeps_one_checkpoint = true;
        let Some(kept) = self.checkpoints.forget_all_but_newest() else { return false };
        self.out.notice("storage is full, so the job keeps one checkpoint instead of two".into());
        self.store(StoreOp::KeepOnlyCheckpoint(kept));
        true
    }
}
