//! A rank's part of a checkpoint: in memory, on its way to storage, and on its way back.

mod upload;

use std::any::Any;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::Arc;

use newt_jobdir::layout;
use newt_jobdir::rank_file::{self, FileError};
use newt_protocol::{CheckpointId, Digest, Restore, SavedFiles};
use newt_storage::Location;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

pub(crate) use self::upload::{Upload, upload_all};
use crate::comm::Ledger;
use crate::context::Job;
use crate::{Program, saved_files};

/// Everything that lets a rank go on from the end of a stage.
pub(crate) struct Snapshot<P: Program> {
    pub fixed: Arc<P::Fixed>,
    pub changing: Changing<P>,
}

/// The contents of a state file.
pub(crate) type Changing<P> = (Ledger, <P as Program>::Stage, <P as Program>::State);

/// One of a snapshot's two files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Half {
    State,
    Fixed,
}

/// A [`Snapshot`] of any program.
pub(crate) trait AnySnapshot: Any + Send + Sync {
    fn superstep(&self) -> u64;
    fn saved_files(&self) -> SavedFiles;
    fn write(&self, half: Half, sink: &mut dyn Write) -> Result<Digest, FileError>;
    /// Decodes what `write` wrote, and drops it.
    fn read_back(&self, half: Half, source: &mut dyn Read, digest: Digest) -> Result<(), FileError>;
}

impl<P: Program> AnySnapshot for Snapshot<P> {
    fn superstep(&self) -> u64 {
        self.changing.0.superstep
    }

    fn saved_files(&self) -> SavedFiles {
        self.changing.0.fingerprints.clone()
    }

    fn write(&self, half: Half, sink: &mut dyn Write) -> Result<Digest, FileError> {
        match half {
            Half::State => rank_file::write(&self.changing, sink),
            Half::Fixed => rank_file::write(&*self.fixed, sink),
        }
    }

    fn read_back(&self, half: Half, source: &mut dyn Read, digest: Digest) -> Result<(), FileError> {
        match half {
            Half::State => rank_file::read::<Changing<P>>(source, digest).map(drop),
            Half::Fixed => rank_file::read::<P::Fixed>(source, digest).map(drop),
        }
    }
}

type Held = Vec<(CheckpointId, Arc<dyn AnySnapshot>)>;

/// The snapshots in a container's memory. A rank has at most two: the committed one, and one being uploaded.
#[derive(Default)]
pub(crate) struct Shelf(Mutex<BTreeMap<u32, Held>>);

impl Shelf {
    pub fn put(&self, rank: u32, id: CheckpointId, snapshot: Arc<dyn AnySnapshot>) {
        self.0.lock().entry(rank).or_default().push((id, snapshot));
    }

    /// Keeps only the snapshots that pass.
    pub fn retain(&self, keep: impl Fn(u32, CheckpointId) -> bool) {
        let mut dropped = Held::new();
        for (&rank, held) in self.0.lock().iter_mut() {
            dropped.extend(held.extract_if(.., |(id, _)| !keep(rank, *id)));
        }
        // Freeing takes time, so it happens here, outside the lock.
        drop(dropped);
    }

    /// A rank's snapshot for `restore`: from memory if it is there, and else from storage.
    pub fn fetch<P: Program>(
        &self,
        job: &Job,
        restore: &Restore,
        rank: u32,
    ) -> anyhow::Result<Arc<Snapshot<P>>> {
        let held = self.0.lock().get(&rank).into_iter().flatten().find(|(id, _)| *id == restore.id).cloned();
        if let Some(snapshot) = held.and_then(|(_, any)| (any as Arc<dyn Any + Send + Sync>).downcast().ok())
        {
            return Ok(snapshot);
        }
        let files =
            restore.files.get(&rank).ok_or_else(|| Damage(format!("its manifest lacks rank {rank}")))?;
        let file_in = |directory: &str| job.directory.join(directory).join(layout::rank_file(rank));
        let mut changing: Changing<P> =
            load(job, &file_in(&layout::checkpoint(restore.id.number)), files.state)?;
        let ledger = &mut changing.0;
        ledger.fingerprints =
            saved_files::check(job, ledger.saved_files.iter(), restore.saved_files.get(&rank))?;
        let snapshot = Arc::new(Snapshot::<P> {
            changing,
            fixed: Arc::new(load(job, &file_in(layout::FIXED), files.fixed)?),
        });
        self.put(rank, restore.id, snapshot.clone());
        Ok(snapshot)
    }
}

/// The checkpoint to restore is not what its manifest describes.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Damage(pub String);

/// Storage cannot give the checkpoint to restore just now.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreachable(String);

/// Reads bytes as a state file with the right checksum, so that its contents are looked at.
#[cfg(fuzzing)]
pub fn fuzz_checkpoint(bytes: &[u8]) {
    let digest = Digest { bytes: bytes.len() as u64, crc32: crc32fast::hash(bytes) };
    // As a whole file, and as the contents of a block whose checksum is right.
    let block = [b"NEWTCKP\x01", &(bytes.len() as u32).to_le_bytes()[..], &digest.crc32.to_le_bytes(), bytes]
        .concat();
    for mut file in [bytes, &block] {
        let _ = rank_file::read::<(Ledger, String, Vec<Vec<f64>>)>(&mut file, digest);
    }
}

fn load<T: DeserializeOwned>(job: &Job, at: &Location, digest: Digest) -> anyhow::Result<T> {
    let opened = job.storage.open(at).map_err(|error| FileError::Io(io::Error::other(error)));
    opened.and_then(|mut reader| rank_file::read(&mut reader, digest)).map_err(|error| match error {
        FileError::Io(error) => match newt_storage::Error::find(&error) {
            Some(cause) if cause.is_not_found() => Damage(format!("{at} is missing")).into(),
            Some(cause) if cause.is_lost() => Damage(cause.to_string()).into(),
            Some(cause) if cause.is_transient() => Unreachable(cause.to_string()).into(),
            _ => error.into(),
        },
        FileError::Damaged(how) => Damage(format!("{at}: {how}")).into(),
        FileError::Encoding(how) => anyhow::anyhow!(
            "{at} is whole, but this build cannot read it ({how}). If the program's saved types have changed, \
             resume with the build that wrote it, and raise STATE_VERSION"
        ),
    })
}
