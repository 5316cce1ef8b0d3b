//! Reads many ranges of files that never change, with few calls to the NameNode.

use std::ops::Range;
use std::sync::Arc;

use crate::hdfs::BlockCache;
use crate::{Location, Reader, Result, Storage};

/// The files of one directory, each of which is written once and never replaced.
///
/// On HDFS, the locations of up to 32 MiB of blocks are remembered, and no file or connection is held open for them.
pub struct ImmutableFiles {
    storage: Storage,
    directory: Location,
    blocks: Arc<BlockCache>,
}

impl ImmutableFiles {
    /// The files of `directory`, which need not exist yet.
    pub fn new(storage: Storage, directory: Location) -> ImmutableFiles {
        ImmutableFiles { storage, directory, blocks: Arc::default() }
    }

    /// Prepares for reading most of the files, of which `sample` names one.
    ///
    /// Cost: on HDFS, a call for some hundred files. Where DataNodes want tokens, as under Kerberos, this has no
    /// effect, and each file costs a call when it is first opened. So does each file after a failure here.
    pub fn locate_all(&self, sample: &str) {
        if self.directory.authority().is_some() {
            let _ = self.storage.hdfs.fill_cache(&self.blocks, &self.directory, &self.directory.join(sample));
        }
    }

    /// Like [`Storage::open_range`], for the file of this name. The reader's stamp means nothing.
    pub fn open_range(&self, name: &str, range: Range<u64>) -> Result<Reader> {
        let at = self.directory.join(name);
        if at.authority().is_none() {
            return self.storage.open_range(&at, range);
        }
        let source = self.storage.hdfs.open_cached(&at, self.blocks.clone());
        let reader = source.and_then(|source| Reader::new(at.clone(), source));
        Ok(reader.map_err(|error| error.during("open", &at))?.narrow(range))
    }
}
