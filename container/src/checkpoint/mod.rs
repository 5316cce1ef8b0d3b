//! Snapshots, the ranks' parts of a checkpoint: caching them in memory, and loading them from storage.

mod upload;

use std::any::Any;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::Arc;

use newt_jobdir::layout;
use newt_jobdir::rank_file::{self, FileError};
use newt_protocol::{CheckpointId, Digest, Restore};
use newt_storage::Location;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::upload::{Upload, upload_all};
use crate::comm::RuntimeState;
use crate::error::StoredDataError::{DamagedCheckpoint, UnreachableCheckpoint};
use crate::job::Job;
use crate::{Program, saved_files};

/// The types that a rank's checkpoint holds: a [`Program`]'s, or a script's.
pub(crate) trait SavedTypes: 'static {
    type Fixed: Serialize + DeserializeOwned + Send + Sync;
    type State: Clone + Serialize + DeserializeOwned + Send + Sync;
    type Stage: Clone + Serialize + DeserializeOwned + Send + Sync;
}

impl<T: Program> SavedTypes for T {
    type Fixed = <T as Program>::Fixed;
    type State = <T as Program>::State;
    type Stage = <T as Program>::Stage;
}

/// Everything that a rank needs to continue from the end of a stage.
pub(crate) struct Snapshot<P: SavedTypes> {
    pub fixed: Arc<P::Fixed>,
    pub changing: Changing<P>,
}

/// The contents of a state file.
pub(crate) type Changing<P> = (RuntimeState, <P as SavedTypes>::Stage, <P as SavedTypes>::State);

/// The two files in which a snapshot is stored. The fixed data is stored only with the first checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SnapshotFile {
    State,
    Fixed,
}

/// A [`Snapshot`] of any program.
pub(crate) trait AnySnapshot: Any + Send + Sync {
    fn runtime_state(&self) -> &RuntimeState;
    fn write(&self, file: SnapshotFile, sink: &mut dyn Write) -> Result<Digest, FileError>;
    /// Checks that what `write` wrote can be decoded.
    fn read_back(&self, file: SnapshotFile, source: &mut dyn Read, digest: Digest) -> Result<(), FileError>;
}

impl<P: SavedTypes> AnySnapshot for Snapshot<P> {
    fn runtime_state(&self) -> &RuntimeState {
        &self.changing.0
    }

    fn write(&self, file: SnapshotFile, sink: &mut dyn Write) -> Result<Digest, FileError> {
        match file {
            SnapshotFile::State => rank_file::write(&self.changing, sink),
            SnapshotFile::Fixed => rank_file::write(&*self.fixed, sink),
        }
    }

    fn read_back(&self, file: SnapshotFile, source: &mut dyn Read, digest: Digest) -> Result<(), FileError> {
        match file {
            SnapshotFile::State => rank_file::read::<Changing<P>>(source, digest).map(drop),
            SnapshotFile::Fixed => rank_file::read::<P::Fixed>(source, digest).map(drop),
        }
    }
}

type Snapshots = Vec<(CheckpointId, Arc<dyn AnySnapshot>)>;

/// The snapshots in a container's memory. A rank has at most two: the committed one, and one being uploaded.
#[derive(Default)]
pub(crate) struct SnapshotCache(Mutex<BTreeMap<u32, Snapshots>>);

impl SnapshotCache {
    pub fn put(&self, rank: u32, id: CheckpointId, snapshot: Arc<dyn AnySnapshot>) {
        self.0.lock().entry(rank).or_default().push((id, snapshot));
    }

    /// Keeps only the snapshots for whose rank and checkpoint `keep` is true.
    pub fn retain(&self, keep: impl Fn(u32, CheckpointId) -> bool) {
        let mut dropped = Snapshots::new();
        for (&rank, cached) in self.0.lock().iter_mut() {
            dropped.extend(cached.extract_if(.., |(id, _)| !keep(rank, *id)));
        }
        // Freeing large snapshots takes time, so it happens outside the lock.
        drop(dropped);
    }

    /// Returns a rank's snapshot for `restore`: from this cache if it is here, and otherwise from storage.
    pub fn fetch<P: SavedTypes>(
        &self,
        job: &Job,
        restore: &Restore,
        rank: u32,
    ) -> anyhow::Result<Arc<Snapshot<P>>> {
        let cached = self.0.lock().get(&rank).into_iter().flatten().find(|it| it.0 == restore.id).cloned();
        if let Some(Ok(snapshot)) = cached.map(|(_, any)| (any as Arc<dyn Any + Send + Sync>).downcast()) {
            return Ok(snapshot);
        }
        let missing = || DamagedCheckpoint(format!("its manifest lacks rank {rank}"));
        let files = restore.files.get(&rank).ok_or_else(missing)?;
        let file_in = |directory: &str| job.directory.join(directory).join(layout::rank_file(rank));
        let mut changing: Changing<P> =
            load(job, &file_in(&layout::checkpoint(restore.id.number)), files.state)?;
        let RuntimeState { saved_files, fingerprints, .. } = &mut changing.0;
        *fingerprints = saved_files::check(job, saved_files.iter(), restore.saved_files.get(&rank))?;
        let fixed = Arc::new(load(job, &file_in(layout::FIXED), files.fixed)?);
        let snapshot = Arc::new(Snapshot::<P> { fixed, changing });
        self.put(rank, restore.id, snapshot.clone());
        Ok(snapshot)
    }
}

/// Decodes arbitrary bytes as a state file.
#[cfg(fuzzing)]
pub fn fuzz_checkpoint(bytes: &[u8]) {
    let header = newt_storage::block::Header::of(bytes);
    let digest = Digest { bytes: bytes.len() as u64, crc32: header.crc32 };
    // The bytes are tried as a whole file, and as a block with a valid checksum, which reaches the decoder.
    let block = [b"NEWTCKP\x01", &header.to_bytes(), bytes].concat();
    for mut file in [bytes, &block] {
        let _ = rank_file::read::<(RuntimeState, String, Vec<Vec<f64>>)>(&mut file, digest);
    }
}

fn load<T: DeserializeOwned>(job: &Job, at: &Location, digest: Digest) -> anyhow::Result<T> {
    let opened = job.storage.open(at).map_err(|error| FileError::Io(io::Error::other(error)));
    opened.and_then(|mut reader| rank_file::read(&mut reader, digest)).map_err(|error| match error {
        FileError::Io(error) => match newt_storage::Error::find(&error) {
            Some(cause) if cause.is_not_found() => DamagedCheckpoint(format!("{at} is missing")).into(),
            Some(cause) if cause.is_lost() => DamagedCheckpoint(cause.to_string()).into(),
            Some(cause) if cause.is_transient() => UnreachableCheckpoint(cause.to_string()).into(),
            _ => error.into(),
        },
        FileError::Damaged(how) => DamagedCheckpoint(format!("{at}: {how}")).into(),
        FileError::Encoding(how) => anyhow::anyhow!(
            "{at} is whole, but this build cannot read it ({how}). If the program's saved types have changed, \
             resume with the build that wrote it, and raise STATE_VERSION"
        ),
    })
}
