//! The mounts that this process sees, as listed in `/proc/self/mountinfo`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// The table of mounts. Its methods take canonical paths.
pub(super) struct Mounts(Vec<Mount>);

#[derive(Debug, PartialEq)]
pub(super) struct Mount {
    id: u64,
    parent: u64,
    /// The file system, as `major:minor`.
    device: Vec<u8>,
    /// The directory of the file system that is mounted, which for a bind mount need not be its root.
    root: PathBuf,
    pub point: PathBuf,
}

/// A path within its file system, which is the same through whichever mount it is reached.
pub(super) struct Origin<'a> {
    device: &'a [u8],
    path: PathBuf,
}

impl Origin<'_> {
    pub fn starts_with(&self, other: &Origin) -> bool {
        self.device == other.device && self.path.starts_with(&other.path)
    }
}

impl Mounts {
    /// Reads the table, which is empty if `/proc` is missing.
    pub fn read() -> Mounts {
        Mounts::parse(&std::fs::read("/proc/self/mountinfo").unwrap_or_default())
    }

    fn parse(text: &[u8]) -> Mounts {
        let mount = |line: &[u8]| {
            let mut fields = line.split(|&byte| byte == b' ');
            let mut number = || str::from_utf8(fields.next()?).ok()?.parse().ok();
            let (id, parent) = (number()?, number()?);
            let (device, root, point) = (fields.next()?.to_vec(), fields.next()?, fields.next()?);
            Some(Mount { id, parent, device, root: unescape(root), point: unescape(point) })
        };
        Mounts(text.split(|&byte| byte == b'\n').filter_map(mount).collect())
    }

    /// The mount in which a path ends. A mount hides those that were made earlier at or below its point.
    pub fn of(&self, path: &Path) -> Option<&Mount> {
        let above = Vec::from_iter(self.0.iter().filter(|mount| path.starts_with(&mount.point)));
        let first = |is_next: &dyn Fn(&Mount) -> bool| {
            let candidates = above.iter().copied().filter(|mount| is_next(mount));
            candidates.min_by_key(|mount| mount.point.as_os_str().len())
        };
        let top = first(&|mount| above.iter().all(|other| other.id != mount.parent || other.id == mount.id));
        std::iter::successors(top, |outer| first(&|mount| mount.parent == outer.id && mount.id != outer.id))
            .last()
    }

    /// The visible mounts at or below a directory.
    pub fn below<'a>(&'a self, dir: &'a Path) -> impl Iterator<Item = &'a Mount> {
        let is_visible = move |mount: &&Mount| self.of(&mount.point) == Some(mount);
        self.0.iter().filter(move |mount| mount.point.starts_with(dir)).filter(is_visible)
    }

    pub fn origin(&self, path: &Path) -> Option<Origin<'_>> {
        let mount = self.of(path)?;
        Some(Origin { device: &mount.device, path: mount.root.join(path.strip_prefix(&mount.point).ok()?) })
    }
}

/// The kernel writes white space and backslashes as three octal digits after a backslash.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    while let Some((&first, rest)) = field.split_first() {
        let code = || u8::from_str_radix(str::from_utf8(rest.get(..3)?).ok()?, 8).ok();
        let escaped = (first == b'\\').then(code).flatten();
        bytes.push(escaped.unwrap_or(first));
        field = &rest[if escaped.is_some() { 3 } else { 0 }..];
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_mounts_hide_earlier_ones_in_any_order_of_lines() {
        let mounts = Mounts::parse(
            b"3 2 0:3 / /a/b rw\n2 1 8:1 / / rw\n4 2 0:4 / /a rw\n5 4 8:1 /x\\040y /a rw\n6 5 0:6 / /a/c rw\n",
        );
        let id = |path| mounts.of(Path::new(path)).unwrap().id;
        assert_eq!([id("/"), id("/ab"), id("/a"), id("/a/b/f"), id("/a/c/f")], [2, 2, 5, 5, 6]);
        assert_eq!(Vec::from_iter(mounts.below(Path::new("/a")).map(|mount| mount.id)), [5, 6]);
        assert_eq!(mounts.origin(Path::new("/a/b")).unwrap().path, Path::new("/x y/b"));
    }
}
