//! The local file system, made to behave as HDFS does: renames never overwrite, and no call creates parents.

mod identity;
mod mount_info;

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use backon::{BlockingRetryable, ConstantBuilder};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

pub(crate) use self::identity::is_link_loop;
use crate::blocking::Waiting;
use crate::error::FsError;
use crate::file_system::{FileSystem, FsResult, Sink, Source, is_a_directory, not_a_directory};
use crate::{Entry, Location, Stamp};

/// A removal starts over at once if someone is still adding files, for 100 tries in all.
const REMOVE_RETRIES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(99);

pub(crate) struct Local;

impl FileSystem for Local {
    fn stat(&self, at: &Location) -> FsResult<Entry> {
        let metadata = fs::metadata(at.path())?;
        if !metadata.is_file() && !metadata.is_dir() {
            // A pipe has length 0, and would pass for an empty file.
            return Err(FsError::failed("it is a pipe or a device, not a file or directory"));
        }
        Ok(entry(at.clone(), &metadata))
    }

    fn list(&self, dir: &Location) -> FsResult<Vec<Entry>> {
        if !fs::metadata(dir.path())?.is_dir() {
            return Err(not_a_directory());
        }
        let mut entries = Vec::new();
        for child in fs::read_dir(dir.path())? {
            let child = child?;
            let name = child.file_name();
            let name =
                name.to_str().ok_or_else(|| FsError::Failed(format!("the name {name:?} is not UTF-8")))?;
            // A broken link is listed as a file, so that reading it fails instead of skipping it.
            match fs::metadata(child.path()).or_else(|_| child.metadata()) {
                Ok(metadata) => entries.push(entry(dir.join(name), &metadata)),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(entries)
    }

    fn open(&self, at: &Location) -> FsResult<Box<dyn Source>> {
        if self.stat(at)?.is_dir {
            return Err(is_a_directory());
        }
        let file = File::open(at.path())?;
        Ok(Box::new(LocalSource { length: file.metadata()?.len(), file }))
    }

    fn create(&self, at: &Location, _replication: Option<u32>) -> FsResult<Box<dyn Sink>> {
        // As on HDFS, whoever has the old file open must not touch the new one.
        let path = PathBuf::from(at.path());
        if fs::symlink_metadata(&path).is_ok_and(|old| old.is_file()) {
            ignore(fs::remove_file(&path), ErrorKind::NotFound)?;
        }
        match File::create(&path) {
            Ok(file) => Ok(Box::new(LocalSink { file, path })),
            Err(error) if error.kind() == ErrorKind::IsADirectory => Err(FsError::AlreadyExists),
            Err(error) => Err(error.into()),
        }
    }

    fn create_dir(&self, at: &Location) -> FsResult<()> {
        make_dir(Path::new(at.path()), 0o777)
    }

    fn create_dir_all(&self, at: &Location) -> FsResult<()> {
        match (self.create_dir(at), at.parent()) {
            (Err(FsError::NotFound), Some(parent)) => {
                self.create_dir_all(&parent).and_then(|()| self.create_dir(at))
            }
            (outcome, _) => outcome,
        }
    }

    fn create_private_dir(&self, at: &Location) -> FsResult<()> {
        make_dir(Path::new(at.path()), 0o700)?;
        Ok(fs::set_permissions(at.path(), Permissions::from_mode(0o700))?)
    }

    fn rename(&self, from: &Location, to: &Location) -> FsResult<()> {
        let (from, to) = (Path::new(from.path()), Path::new(to.path()));
        match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => rename_without_flags(from, to)?,
            outcome => outcome.map_err(io::Error::from)?,
        }
        sync_parents(from, to)
    }

    fn replace(&self, from: &Location, to: &Location) -> FsResult<()> {
        let (from, to) = (Path::new(from.path()), Path::new(to.path()));
        if fs::symlink_metadata(from)?.is_dir() || to.is_dir() {
            return Err(is_a_directory());
        }
        fs::rename(from, to)?;
        sync_parents(from, to)
    }

    fn remove(&self, at: &Location) -> FsResult<()> {
        let path = Path::new(at.path());
        if !fs::symlink_metadata(path)?.is_dir() {
            return Ok(fs::remove_file(path)?);
        }
        if let Some(point) = identity::mount_in(path)? {
            return Err(FsError::Failed(format!("a file system is mounted on {}", point.display())));
        }
        let remove = (|| fs::remove_dir_all(path)).retry(REMOVE_RETRIES);
        remove.when(|error| error.kind() == ErrorKind::DirectoryNotEmpty).call()?;
        sync_parent(path)
    }

    fn move_to_trash(&self, _at: &Location, _original: &Location) -> FsResult<bool> {
        Ok(false)
    }

    fn contains(&self, dir: &Location, at: &Location) -> FsResult<bool> {
        Ok(identity::contains(Path::new(dir.path()), Path::new(at.path()))?)
    }

    fn is_same_file_system(&self, a: &Location, b: &Location) -> FsResult<bool> {
        Ok(identity::is_same_mount(Path::new(a.path()), Path::new(b.path()))?)
    }

    fn holds_mount_point(&self, at: &Location) -> FsResult<bool> {
        Ok(identity::holds_mount_point(Path::new(at.path()))?)
    }
}

fn entry(location: Location, metadata: &Metadata) -> Entry {
    let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let is_dir = metadata.is_dir();
    let length = if is_dir { 0 } else { metadata.len() };
    let modified_ms = age.unwrap_or_default().as_millis() as u64;
    Entry { location, length, is_dir, modified_ms, stamp: stamp(metadata) }
}

fn stamp(metadata: &Metadata) -> Stamp {
    let changed_ns = metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec());
    Stamp { id: metadata.ino(), changed_ns: changed_ns as u64 }
}

fn ignore(outcome: io::Result<()>, harmless: ErrorKind) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

fn make_dir(path: &Path, mode: u32) -> FsResult<()> {
    match DirBuilder::new().mode(mode).create(path) {
        Ok(()) => sync_parent(path),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// A rename that does not overwrite, for file systems such as NFS that lack `RENAME_NOREPLACE`.
fn rename_without_flags(from: &Path, to: &Path) -> io::Result<()> {
    let source = fs::symlink_metadata(from)?;
    if !source.is_dir() {
        // NFS may repeat a request whose reply was lost, and then report the new link as a conflict.
        let is_ours = || fs::symlink_metadata(to).is_ok_and(|target| target.ino() == source.ino());
        fs::hard_link(from, to).or_else(|error| if is_ours() { Ok(()) } else { Err(error) })?;
        return ignore(fs::remove_file(from), ErrorKind::NotFound);
    }
    if fs::read_dir(from)?.next().is_none() {
        fs::create_dir(to)?;
    } else if fs::symlink_metadata(to).is_ok() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    // A rename replaces only an empty directory, so if two full ones race for the name, only one wins.
    fs::rename(from, to).map_err(|error| match error.kind() {
        ErrorKind::DirectoryNotEmpty => ErrorKind::AlreadyExists.into(),
        _ => error,
    })
}

fn sync_parents(from: &Path, to: &Path) -> FsResult<()> {
    sync_parent(to)?;
    if from.parent() == to.parent() { Ok(()) } else { sync_parent(from) }
}

fn sync_all(file: &File) -> io::Result<()> {
    let _waiting = Waiting::begin();
    file.sync_all()
}

/// Makes a change of name survive a crash, where the directory can be opened and synced at all.
fn sync_parent(path: &Path) -> FsResult<()> {
    let Some(Ok(parent)) = path.parent().map(File::open) else { return Ok(()) };
    Ok(ignore(sync_all(&parent), ErrorKind::InvalidInput)?)
}

struct LocalSource {
    file: File,
    length: u64,
}

impl Source for LocalSource {
    fn length(&self) -> u64 {
        self.length
    }

    fn stamp(&self) -> FsResult<Stamp> {
        Ok(stamp(&self.file.metadata()?))
    }

    fn read(&mut self, wanted: Range<u64>, buffer: &mut [u8]) -> FsResult<usize> {
        loop {
            match self.file.read_at(buffer, wanted.start) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}

struct LocalSink {
    file: File,
    path: PathBuf,
}

impl Sink for LocalSink {
    fn write(&mut self, bytes: &[u8]) -> FsResult<()> {
        Ok(self.file.write_all(bytes)?)
    }

    fn close(self: Box<Self>, sync: bool) -> FsResult<()> {
        // HDFS, too, refuses to close a file that was removed or replaced meanwhile.
        if self.file.metadata()?.nlink() == 0 {
            return Err(FsError::NotFound);
        }
        if sync {
            sync_all(&self.file)?;
            sync_parent(&self.path)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rename_for_nfs_moves_but_never_overwrites() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().join(name);
        for name in ["empty", "full", "taken-empty", "taken-full"] {
            fs::create_dir(at(name)).unwrap();
        }
        for name in ["file", "full/x", "taken-file", "taken-full/x"] {
            fs::write(at(name), name).unwrap();
        }
        for from in ["file", "empty", "full"] {
            for to in ["taken-file", "taken-empty", "taken-full"] {
                let error = rename_without_flags(&at(from), &at(to)).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::AlreadyExists, "{from} to {to}");
            }
            rename_without_flags(&at(from), &at(&format!("new-{from}"))).unwrap();
            assert!(!at(from).exists());
        }
        assert!(at("new-empty").is_dir());
        assert_eq!(fs::read(at("new-file")).unwrap(), b"file");
        assert_eq!(fs::read(at("new-full/x")).unwrap(), b"full/x");
    }
}
