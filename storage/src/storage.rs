//! [`Storage`], which sends each file operation to local disk or HDFS and names the operation in errors.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use hadoop_native::security::user::Token;
use newt_yarn_xml::Settings;

use crate::error::FsError;
use crate::file_system::{FileSystem, FsResult};
use crate::hdfs::Hdfs;
use crate::local::{Local, is_link_loop};
use crate::{Block, Entry, Location, Reader, Result, Writer};

const COPY_BUFFER_BYTES: usize = 1 << 20;

/// Local disk and any number of HDFS clusters. Clones share their connections.
///
/// Only [`create_dir_all`](Self::create_dir_all) and [`create_private_dir`](Self::create_private_dir)
/// create parents, so removing a directory stops whoever still writes into it.
#[derive(Clone)]
pub struct Storage {
    pub(crate) hdfs: Arc<Hdfs>,
}

impl Storage {
    /// Storage that acts on HDFS as `user`. No connection is made before the first call.
    ///
    /// Under Kerberos, `user` only names the home. HDFS sees the owner of the token, keytab or ticket, or
    /// `HADOOP_PROXY_USER` for the latter two. Without settings, HDFS paths must name their NameNode.
    pub fn new(settings: Option<Settings>, user: &str) -> Storage {
        Storage { hdfs: Arc::new(Hdfs::new(settings, user)) }
    }

    /// What is at a location, if anything. Local symbolic links are followed.
    pub fn stat(&self, at: &Location) -> Result<Option<Entry>> {
        match self.file_system(at).stat(at) {
            Ok(entry) => Ok(Some(entry)),
            Err(FsError::NotFound) => Ok(None),
            Err(error) => Err(error.during("look up", at)),
        }
    }

    /// Everything in a directory, sorted by name.
    pub fn list(&self, dir: &Location) -> Result<Vec<Entry>> {
        let mut entries = self.file_system(dir).list(dir).map_err(|error| error.during("list", dir))?;
        entries.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(entries)
    }

    /// Opens a file. The reader prefetches little at first, and more as sequential reading goes on.
    pub fn open(&self, at: &Location) -> Result<Reader> {
        let reader = self.file_system(at).open(at).and_then(|source| Reader::new(at.clone(), source));
        reader.map_err(|error| error.during("open", at))
    }

    /// Opens the part of a file that lies in `range`, and fetches nothing else.
    ///
    /// The reader's length and positions count from the start of the range.
    pub fn open_range(&self, at: &Location, range: Range<u64>) -> Result<Reader> {
        Ok(self.open(at)?.narrow(range))
    }

    /// Creates a file, which replaces any file of that name. The directory must exist.
    pub fn create(&self, at: &Location) -> Result<Writer> {
        self.create_replicated(at, None)
    }

    /// Like [`create`](Self::create), with this replication factor on HDFS instead of the default.
    pub fn create_replicated(&self, at: &Location, replication: Option<u32>) -> Result<Writer> {
        let sink =
            self.file_system(at).create(at, replication).map_err(|error| error.during("create", at))?;
        Ok(Writer::new(at.clone(), sink))
    }

    /// Reads a whole file.
    pub fn read(&self, at: &Location) -> Result<Vec<u8>> {
        let mut reader = self.open_range(at, 0..u64::MAX)?;
        let mut bytes = vec![0; reader.length() as usize];
        reader.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// Creates, writes and finishes a file. To change one atomically, write another and
    /// [`replace`](Self::replace) it.
    pub fn write(&self, at: &Location, bytes: &[u8]) -> Result<()> {
        let mut writer = self.create(at)?;
        writer.append(bytes)?;
        writer.finish()
    }

    /// Creates a directory, unless it exists. Its parent must exist.
    pub fn create_dir(&self, at: &Location) -> Result<()> {
        self.file_system(at).create_dir(at).map_err(|error| error.during("create the directory", at))
    }

    /// Creates a directory and its parents, as far as they are missing.
    pub fn create_dir_all(&self, at: &Location) -> Result<()> {
        self.file_system(at).create_dir_all(at).map_err(|error| error.during("create the directory", at))
    }

    /// Like [`create_dir_all`](Self::create_dir_all), but only the user may enter the directory itself.
    pub fn create_private_dir(&self, at: &Location) -> Result<()> {
        if let Some(parent) = at.parent() {
            self.create_dir_all(&parent)?;
        }
        self.file_system(at).create_private_dir(at).map_err(|error| error.during("create the directory", at))
    }

    /// Moves a file or directory atomically to a name that is free, in a directory that exists.
    ///
    /// After a transient error it is not known whether the move happened.
    pub fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        self.move_with(from, to, |file_system| file_system.rename(from, to))
    }

    /// Moves a file atomically, in place of any file at `to`.
    pub fn replace(&self, from: &Location, to: &Location) -> Result<()> {
        self.move_with(from, to, |file_system| file_system.replace(from, to))
    }

    /// Removes a file, or a directory with all that it holds. It may be missing already.
    ///
    /// A local directory that is or holds a mount point is refused, and nothing of it is removed.
    pub fn remove(&self, at: &Location) -> Result<()> {
        if at.parent().is_none() {
            return Err(FsError::failed("it is the root directory").during("remove", at));
        }
        match self.file_system(at).remove(at) {
            Ok(()) | Err(FsError::NotFound) => Ok(()),
            Err(error) => Err(error.during("remove", at)),
        }
    }

    /// Moves `at` to where Hadoop's shell would put `original` on removing it, and returns whether it did.
    ///
    /// Nothing is moved on local disk, if the trash is disabled, or if `original` lies in the trash.
    pub fn move_to_trash(&self, at: &Location, original: &Location) -> Result<bool> {
        let outcome = self.file_system(at).move_to_trash(at, original);
        outcome.map_err(|error| error.during("move", format_args!("{at} to the trash")))
    }

    /// Whether `at` is `dir` or lies below it, however either is spelled. Neither need exist.
    ///
    /// Locally this sees through links and bind mounts, and a path that leads through `dir` lies below it.
    /// On HDFS it needs no call for ordinary paths with one authority, and otherwise one for each ancestor.
    pub fn contains(&self, dir: &Location, at: &Location) -> Result<bool> {
        self.compare(dir, at, |file_system| file_system.contains(dir, at))
    }

    /// Whether a rename could go from `a` to `b`, which need not exist: they lie in one local mount, or in
    /// one HDFS and one encryption zone. A mount point lies in its own mount, and a zone's root in that zone.
    pub fn is_same_file_system(&self, a: &Location, b: &Location) -> Result<bool> {
        self.compare(a, b, |file_system| file_system.is_same_file_system(a, b))
    }

    /// Whether `at` is a root, an encryption zone's root, a local mount point or a directory above one.
    pub fn holds_mount_point(&self, at: &Location) -> Result<bool> {
        self.file_system(at).holds_mount_point(at).map_err(|error| error.during("look up", at))
    }

    /// Fails if a job's containers could not read and write at `at`, which need not exist. That is so in an
    /// encryption zone under Kerberos, or if the zone's keys are not on a key server.
    pub fn check_usable_in_containers(&self, at: &Location) -> Result<()> {
        if at.authority().is_none() {
            return Ok(());
        }
        self.hdfs.check_usable_in_containers(at).map_err(|error| error.during("let containers use", at))
    }

    /// One page of the blocks of an HDFS directory's files, by name, from the first name past `after`.
    ///
    /// The page is empty past the last name and on local disk. A file lists as one entry with an empty name.
    pub fn block_locations(&self, dir: &Location, after: &str) -> Result<BTreeMap<String, Vec<Block>>> {
        if dir.authority().is_none() {
            return Ok(BTreeMap::new());
        }
        self.hdfs.block_locations(dir, after).map_err(|error| error.during("locate the blocks of", dir))
    }

    /// A new delegation token for `hdfs://authority`, which `renewer` may renew. It comes once for each
    /// service name under which Hadoop's clients or this one look for it.
    pub fn delegation_token(&self, authority: &str, renewer: &str) -> Result<Vec<Token>> {
        let root = Location::root(Some(authority));
        self.hdfs.delegation_token(&root, renewer).map_err(|error| error.during("get a token for", root))
    }

    /// Copies a file or a tree, within or between file systems. The parent of `to` must exist.
    pub fn copy(&self, from: &Location, to: &Location) -> Result<()> {
        if self.contains(from, to)? {
            return Err(FsError::failed("the copy would lie in the original")
                .during("copy", format_args!("{from} to {to}")));
        }
        let entry = self.stat(from)?.ok_or_else(|| FsError::NotFound.during("copy", from))?;
        self.copy_entry(&entry, to, &mut vec![0; COPY_BUFFER_BYTES])
    }

    fn copy_entry(&self, from: &Entry, to: &Location, buffer: &mut [u8]) -> Result<()> {
        if from.is_dir {
            let children = self.list(&from.location)?;
            self.create_dir(to)?;
            for child in children {
                refuse_link_loop(&child.location)?;
                self.copy_entry(&child, &to.join(child.location.name()), buffer)?;
            }
            return Ok(());
        }
        let mut reader = self.open_range(&from.location, 0..u64::MAX)?;
        let mut writer = self.create(to)?;
        loop {
            match reader.fill(buffer)? {
                0 => return writer.finish(),
                count => writer.append(&buffer[..count])?,
            }
        }
    }

    fn move_with(
        &self,
        from: &Location,
        to: &Location,
        act: impl FnOnce(&dyn FileSystem) -> FsResult<()>,
    ) -> Result<()> {
        let outcome = if from.authority().is_some() != to.authority().is_some() {
            Err(FsError::failed("they are on different file systems"))
        } else if from == to {
            Err(FsError::AlreadyExists)
        } else {
            act(self.file_system(from))
        };
        outcome.map_err(|error| error.during("rename", format_args!("{from} to {to}")))
    }

    fn compare(
        &self,
        a: &Location,
        b: &Location,
        ask: impl FnOnce(&dyn FileSystem) -> FsResult<bool>,
    ) -> Result<bool> {
        if a.authority().is_some() != b.authority().is_some() {
            return Ok(false);
        }
        ask(self.file_system(a)).map_err(|error| error.during("compare", format_args!("{a} with {b}")))
    }

    fn file_system(&self, at: &Location) -> &dyn FileSystem {
        if at.authority().is_some() { &*self.hdfs } else { &Local }
    }
}

/// Fails on a symbolic link that leads into a loop, in which a walk through the tree would never end.
pub(crate) fn refuse_link_loop(at: &Location) -> Result<()> {
    match at.as_local().is_some_and(is_link_loop) {
        true => Err(FsError::failed("this symbolic link leads into a loop").during("follow", at)),
        false => Ok(()),
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Storage").field("user", &self.hdfs.user).finish_non_exhaustive()
    }
}
