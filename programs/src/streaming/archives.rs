//! Unpacks the archives of `-archives`.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use newt::{Codec, Result, ensure};

#[derive(Clone, Copy)]
pub enum Archive {
    Zip,
    Tar,
    GzippedTar,
}

/// The suffixes that YARN unpacks.
const SUFFIXES: [(&str, Archive); 5] = [
    (".zip", Archive::Zip),
    (".jar", Archive::Zip),
    (".tar", Archive::Tar),
    (".tar.gz", Archive::GzippedTar),
    (".tgz", Archive::GzippedTar),
];

impl Archive {
    pub fn of_name(name: &str) -> Option<Archive> {
        let name = name.to_ascii_lowercase();
        SUFFIXES.iter().find(|(suffix, _)| name.ends_with(suffix)).map(|&(_, archive)| archive)
    }

    /// Unpacks `file` into an empty directory. The `zip` and `tar` crates never write outside it, even by a link.
    pub fn unpack(self, file: File, directory: &Path) -> Result<()> {
        match self {
            Archive::Zip => {
                zip::ZipArchive::new(BufReader::new(file))?.extract(directory)?;
                Ok(keep_writable(directory)?)
            }
            Archive::Tar => unpack_tar(BufReader::new(file), directory),
            Archive::GzippedTar => unpack_tar(Codec::Gzip.decoder(file)?, directory),
        }
    }
}

fn unpack_tar(bytes: impl Read, directory: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(bytes);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        ensure!(entry.unpack_in(directory)?, "its entry {} would lie outside its directory", path.display());
        if entry.header().entry_type().is_dir() {
            // As in `tar` itself, an absolute path counts from the directory.
            keep_writable(&directory.join(path.strip_prefix("/").unwrap_or(&path)))?;
        }
    }
    // A gzip file's checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(())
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
