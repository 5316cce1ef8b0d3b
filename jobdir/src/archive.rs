//! Checking and unpacking zip and tar files.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use newt_protocol::Archive;
use newt_storage::Codec;
use zip::ZipArchive;

const READ_BYTES: usize = 1 << 16;
/// Linux's limit on a path.
const MAX_LINK_BYTES: u64 = 4096;
/// Linux's limit on the symbolic links in one path.
const MAX_LINKS_FOLLOWED: u32 = 40;

/// Reads a whole archive without unpacking it. Fails if it is damaged, or if an entry would be written outside the
/// archive's directory.
pub fn check_archive(format: Archive, file: impl Read + Seek + Send + 'static) -> io::Result<()> {
    let mut links = Links::default();
    if format == Archive::Zip {
        let mut archive = ZipArchive::new(BufReader::with_capacity(READ_BYTES, file))?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let path = entry.enclosed_name().ok_or_else(|| outside(entry.name_raw().escape_ascii()))?;
            let place = links.place_of(&path)?;
            if entry.is_symlink() {
                let target = PathBuf::from(io::read_to_string(entry.by_ref().take(MAX_LINK_BYTES))?);
                // Unlike a tar file's link, a zip file's may not even point outside.
                let parent = place.parent().unwrap_or(&place).to_owned();
                links.follow(parent, &target, &mut 0).ok_or_else(|| outside(path.display()))?;
                links.0.insert(place, target);
            }
            io::copy(&mut entry, &mut io::sink())?;
        }
        return Ok(());
    }
    each_tar_entry(format, file, |entry| {
        let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        let (place, target) = (links.place_of(&path)?, entry.link_name()?.unwrap_or_default().into_owned());
        if kind.is_symlink() {
            links.0.insert(place, target);
        } else if kind.is_hard_link() && links.follow(PathBuf::new(), &target, &mut 0).is_none() {
            return Err(outside(path.display()));
        }
        if io::copy(entry, &mut io::sink())? < entry.size() {
            return Err(io::Error::other(format!("it ends within its entry {}", path.display())));
        }
        Ok(())
    })
}

/// Unpacks an archive into a directory. The `zip` and `tar` crates never write outside it, even by a link.
pub fn unpack(format: Archive, file: fs::File, directory: &Path) -> io::Result<()> {
    if format == Archive::Zip {
        ZipArchive::new(BufReader::with_capacity(READ_BYTES, file))?.extract(directory)?;
        return keep_writable(directory);
    }
    each_tar_entry(format, file, |entry| {
        let path = entry.path()?.into_owned();
        if !entry.unpack_in(directory)? {
            return Err(outside(path.display()));
        }
        match entry.header().entry_type().is_dir() {
            true => keep_writable(&directory.join(relative(&path))),
            false => Ok(()),
        }
    })
}

fn each_tar_entry(
    format: Archive,
    file: impl Read + Send + 'static,
    mut visit: impl FnMut(&mut tar::Entry<Box<dyn Read + Send>>) -> io::Result<()>,
) -> io::Result<()> {
    let mut archive = tar::Archive::new(match format {
        Archive::GzippedTar => Codec::Gzip.decoder(file)?,
        Archive::ZstdTar => Codec::Zstd.decoder(file)?,
        _ => Box::new(BufReader::with_capacity(READ_BYTES, file)),
    });
    archive.entries()?.try_for_each(|entry| visit(&mut entry?))?;
    // A gzip file's checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

/// As in `tar` itself, an entry's absolute path counts from the archive's directory.
fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn outside(entry: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("its entry {entry} leads outside its directory"))
}

/// The targets of the symbolic links that an archive has made so far, by the links' places.
#[derive(Default)]
struct Links(BTreeMap<PathBuf, PathBuf>);

impl Links {
    /// Where an entry is written, which must be within the archive's directory.
    fn place_of(&self, entry: &Path) -> io::Result<PathBuf> {
        let path = relative(entry);
        let goes_up = path.components().any(|part| part == Component::ParentDir);
        let parent = self.follow(PathBuf::new(), path.parent().unwrap_or(path), &mut 0).filter(|_| !goes_up);
        Ok(parent.ok_or_else(|| outside(entry.display()))?.join(path.file_name().unwrap_or_default()))
    }

    /// Where `path` leads from `place`, unless that is outside the archive's directory or into a loop.
    fn follow(&self, mut place: PathBuf, path: &Path, followed: &mut u32) -> Option<PathBuf> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => place.pop().then_some(())?,
                Component::Normal(name) => match self.0.get(&place.join(name)) {
                    Some(_) if *followed == MAX_LINKS_FOLLOWED => return None,
                    Some(target) => {
                        *followed += 1;
                        place = self.follow(place, target, followed)?;
                    }
                    None => place.push(name),
                },
                Component::RootDir | Component::Prefix(_) => return None,
            }
        }
        Some(place)
    }
}

/// Lets the owner fill a tree's directories, and remove them when the job ends.
fn keep_writable(path: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(metadata.permissions().mode() | 0o700))?;
    path.read_dir()?.try_for_each(|entry| keep_writable(&entry?.path()))
}
