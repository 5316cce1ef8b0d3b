//! The committed checkpoints: which one to restore, and which to give up when storage is full, silent or damaged.

use std::collections::BTreeMap;

use newt_protocol::{Manifest, Restore};

use crate::coordinator::StoreOp;
use crate::coordinator::core::{Core, Flow, Pending, fail};

/// A checkpoint that was out of reach this often gives way to the other one.
const TRIES_PER_CHECKPOINT: u32 = 2;
/// Storage that spoils a file each time must not keep the job going for ever.
const MAX_RESAVES: u32 = 2;

#[derive(Default)]
pub struct Committed {
    /// The last one is the one to restore.
    manifests: Vec<Manifest>,
    /// Whether storage may hold further checkpoints, which are damaged or outdated.
    has_forgotten_any: bool,
    /// Storage has been full, so a commit leaves no spare checkpoint.
    keeps_only_one: bool,
    /// How often each file that a stage saved was found damaged.
    damaged_files: BTreeMap<String, u32>,
}

impl Committed {
    /// `last_number` is the highest number of a checkpoint in storage, readable or not.
    pub fn new(manifests: Vec<Manifest>, last_number: u64) -> Committed {
        let has_forgotten_any = last_number > manifests.last().map_or(0, |newest| newest.id.number);
        Committed { manifests, has_forgotten_any, ..Committed::default() }
    }

    pub fn newest(&self) -> Option<&Manifest> {
        self.manifests.last()
    }

    /// The superstep that a rollback would go to.
    pub fn superstep(&self) -> u64 {
        self.newest().map_or(0, |manifest| manifest.superstep)
    }

    /// What a container needs to restore these ranks.
    pub fn restore(&self, ranks: &[u32]) -> Option<Restore> {
        let manifest = self.newest()?;
        let files = ranks.iter().filter_map(|&rank| Some((rank, *manifest.ranks.get(rank as usize)?)));
        let saved = ranks.iter().filter_map(|rank| Some((*rank, manifest.saved_files.get(rank)?.clone())));
        Some(Restore { id: manifest.id, files: files.collect(), saved_files: saved.collect() })
    }

    /// Adds a checkpoint, whose commit has deleted all others but its predecessor.
    pub fn push(&mut self, core: &mut Core, manifest: Manifest) {
        self.manifests.drain(..self.manifests.len().saturating_sub(1));
        self.manifests.push(manifest);
        self.has_forgotten_any = false;
        if self.keeps_only_one && core.is_working() {
            self.make_room(core);
        }
    }

    /// Gives up the spare checkpoint, now and after each later commit. Says whether there was anything to delete.
    pub fn make_room(&mut self, core: &mut Core) -> bool {
        self.keeps_only_one = true;
        let spares = self.manifests.len().saturating_sub(1);
        // Nothing may be deleted during a commit, which counts on its predecessor.
        if core.is_storing(Pending::Checkpoint) || (spares == 0 && !self.has_forgotten_any) {
            return false;
        }
        self.manifests.drain(..spares);
        self.has_forgotten_any = false;
        core.out.notice("storage is full, so the job keeps one checkpoint instead of two".into());
        core.store(StoreOp::KeepOnlyCheckpoint(self.newest().map_or(0, |newest| newest.id.number)));
        true
    }

    /// Tries the other checkpoint after a while. HDFS takes ten minutes to admit that a dead DataNode's blocks are
    /// lost, and the job need not wait for that.
    pub fn on_unreachable(&mut self, core: &mut Core) {
        if self.manifests.len() > 1 && core.outages.is_multiple_of(TRIES_PER_CHECKPOINT) {
            self.manifests.rotate_right(1);
            let number = self.manifests[0].id.number;
            core.out.notice(format!("checkpoint {number} stays out of reach; {}", self.fallback()));
        }
    }

    pub fn on_damaged(&mut self, core: &mut Core, detail: &str) {
        self.has_forgotten_any = true;
        let number = self.manifests.pop().map_or(0, |damaged| damaged.id.number);
        core.out.notice(format!("checkpoint {number} is damaged ({detail}); {}", self.fallback()));
    }

    /// Goes back to before the stage that saved a file, so that the stage saves the file again.
    pub fn on_damaged_file(&mut self, core: &mut Core, name: &str, detail: &str) -> Flow {
        self.manifests
            .retain(|manifest| manifest.saved_files.values().all(|files| !files.contains_key(name)));
        self.has_forgotten_any = true;
        let times = self.damaged_files.entry(name.into()).or_default();
        *times += 1;
        if *times > MAX_RESAVES {
            return fail(format!("the saved file {name} is damaged each time: {detail}"));
        }
        core.out.notice(format!("the saved file {name} is damaged ({detail}); {}", self.fallback()));
        Flow::Continue(())
    }

    fn fallback(&self) -> String {
        match self.newest() {
            Some(it) => format!("falling back to checkpoint {} at superstep {}", it.id.number, it.superstep),
            None => "no older one is left, so the program starts again".into(),
        }
    }
}
