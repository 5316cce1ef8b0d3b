//! Compares local paths by the files that they name, through links and mounts.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::mount_info::Mounts;

/// The number of symbolic links that Linux follows in one path.
const MAX_LINKS: u32 = 40;

pub(super) fn contains(dir: &Path, at: &Path) -> io::Result<bool> {
    let (real_dir, real_at) = (resolve(dir)?, resolve(at)?);
    // A path through `dir` counts as inside even if a link leads out again, as removing `dir` breaks it.
    let mut paths = Vec::from_iter(real_at.ancestors().map(Path::to_owned));
    for ancestor in at.ancestors().skip(1) {
        paths.push(resolve(ancestor)?);
    }
    let dir_inode = inode(&real_dir);
    let is_dir = |path: &Path| dir_inode.is_some() && inode(path) == dir_inode;
    if paths.iter().any(|path| path.starts_with(&real_dir) || is_dir(path)) {
        return Ok(true);
    }
    let mounts = Mounts::read();
    let tops = mounts.below(&real_dir).map(|mount| &mount.point).chain([&real_dir]);
    let tops = Vec::from_iter(tops.filter_map(|top| mounts.origin(top)));
    let mut origins = paths.iter().filter_map(|path| mounts.origin(path));
    Ok(origins.any(|origin| tops.iter().any(|top| origin.starts_with(top))))
}

pub(super) fn is_same_mount(a: &Path, b: &Path) -> io::Result<bool> {
    let (a, b, mounts) = (resolve(a)?, resolve(b)?, Mounts::read());
    // Subvolumes of one mount differ in their device, and nothing can be renamed between them.
    let device = |path: &Path| path.ancestors().find_map(|it| fs::metadata(it).ok().filter(|it| it.is_dir()));
    Ok(mounts.of(&a) == mounts.of(&b) && device(&a).map(|it| it.dev()) == device(&b).map(|it| it.dev()))
}

/// Whether something is mounted at or below this name. If the name is a link, its target does not count.
pub(super) fn holds_mount_point(at: &Path) -> io::Result<bool> {
    let (Some(parent), Some(name)) = (at.parent(), at.file_name()) else { return Ok(true) };
    let at = resolve(parent)?.join(name);
    Ok(Mounts::read().below(&at).next().is_some())
}

/// A mount point at or below a directory.
pub(super) fn mount_in(dir: &Path) -> io::Result<Option<PathBuf>> {
    Ok(Mounts::read().below(&fs::canonicalize(dir)?).next().map(|mount| mount.point.clone()))
}

/// Whether this is a link that leads back to itself, or to a directory through which it was reached.
pub(crate) fn is_link_loop(at: &Path) -> bool {
    at.is_symlink()
        && match fs::canonicalize(at) {
            Ok(target) => {
                at.ancestors().skip(1).flat_map(fs::canonicalize).any(|dir| dir.starts_with(&target))
            }
            Err(error) => Errno::from_io_error(&error) == Some(Errno::LOOP),
        }
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Resolves the links in an absolute path. Neither the path nor the targets of its links need exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let (mut done, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Ok(done) };
        let mut tail = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(done.pop()),
            _ => match fs::read_link(done.join(part)) {
                Ok(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
                Ok(target) => (tail, links) = (target.join(tail), links + 1),
                Err(error) => match error.kind() {
                    ErrorKind::InvalidInput | ErrorKind::NotFound | ErrorKind::NotADirectory => {
                        done.push(part)
                    }
                    _ => return Err(error),
                },
            },
        }
        rest = tail;
    }
}
