//! A Python environment as one archive, which a job's nodes unpack and run without a Python of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use newt_protocol::PackedEnvironment;
use newt_storage::Codec;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::error::{ClientError, Result};
use crate::libraries::{self, Elf, Library};

/// Static libraries, and bytecode for `python -O`, which no rank uses.
const SKIPPED_SUFFIXES: [&str; 3] = [".a", ".opt-1.pyc", ".opt-2.pyc"];
/// Python adds to these directories as it runs, so their files do not count as a change of the environment.
const BYTECODE_DIR: &str = "__pycache__";
const MAX_FILES: usize = 2_000_000;

/// What belongs in the archive, as the interpreter has said.
#[derive(Deserialize)]
pub(super) struct Contents {
    /// Files and directories, by their names in the archive.
    roots: BTreeMap<String, PathBuf>,
    /// The paths below the roots that are left out.
    skipped: BTreeSet<PathBuf>,
    /// Files that exist only in the archive, with their text.
    texts: BTreeMap<String, String>,
    python: String,
    package: String,
}

enum Source {
    Directory,
    File(PathBuf, Box<Metadata>),
    /// A relative link to something else below the same root.
    Link(PathBuf),
}

/// The files of an interpreter and its packages.
pub(crate) struct PythonEnvironment {
    contents: Contents,
    /// By their names in the archive, so a directory comes before its files.
    entries: BTreeMap<PathBuf, Source>,
}

impl PythonEnvironment {
    pub(super) fn list(contents: Contents) -> Result<PythonEnvironment> {
        let mut entries = BTreeMap::new();
        for (name, root) in &contents.roots {
            let mut walk =
                Walk { root: fs::canonicalize(root)?, skipped: &contents.skipped, entries: &mut entries };
            walk.add(name.into(), root.clone(), &mut Vec::new())
                .map_err(|error| ClientError::Refused(format!("cannot pack {}: {error}", root.display())))?;
        }
        entries.retain(|name: &PathBuf, _| !contents.texts.keys().any(|text| name == Path::new(text)));
        Ok(PythonEnvironment { contents, entries })
    }

    pub(super) fn layout(&self) -> PackedEnvironment {
        let Contents { python, package, .. } = &self.contents;
        let bytes = self.files().map(|(.., metadata)| metadata.len()).sum();
        PackedEnvironment { python: python.clone(), package: package.clone(), bytes }
    }

    fn files(&self) -> impl Iterator<Item = (&PathBuf, &PathBuf, &Metadata)> {
        self.entries.iter().filter_map(|(name, source)| match source {
            Source::File(path, metadata) => Some((name, path, &**metadata)),
            _ => None,
        })
    }

    /// A hash of the files' names, sizes and times, which is much quicker to make than one of their contents.
    pub fn hash(&self) -> String {
        let mut hash = Sha256::new();
        let mut add = |bytes: &[u8]| hash.update([&(bytes.len() as u64).to_le_bytes(), bytes].concat());
        self.contents
            .texts
            .iter()
            .for_each(|(name, text)| [name, text].iter().for_each(|it| add(it.as_bytes())));
        for (name, source) in
            self.entries.iter().filter(|(name, _)| !name.iter().any(|part| part == BYTECODE_DIR))
        {
            add(name.as_os_str().as_bytes());
            match source {
                Source::Directory => add(&[]),
                Source::File(_, it) => {
                    add(&[it.len() as i64, it.mtime(), it.mtime_nsec()].map(i64::to_le_bytes).concat())
                }
                Source::Link(target) => add(target.as_os_str().as_bytes()),
            }
        }
        libraries::own_library_path().iter().for_each(|directory| add(directory.as_os_str().as_bytes()));
        hex::encode(hash.finalize())
    }

    /// Writes the archive: a tar file that is compressed with Zstandard.
    pub fn pack(&self, writer: impl Write) -> io::Result<()> {
        let mut tar = tar::Builder::new(Codec::Zstd.encoder(writer)?);
        let header = |kind, size| {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(0o755);
            header.set_size(size);
            header
        };
        let add_file = |tar: &mut tar::Builder<_>, name: &Path, path: &Path| {
            let failed =
                |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
            tar.append_file(name, &mut fs::File::open(path).map_err(failed)?)
        };
        for (name, source) in &self.entries {
            match source {
                Source::Directory => {
                    tar.append_data(&mut header(EntryType::Directory, 0), name, io::empty())?
                }
                Source::File(path, _) => add_file(&mut tar, name, path)?,
                Source::Link(target) => tar.append_link(&mut header(EntryType::Symlink, 0), name, target)?,
            }
        }
        for (name, text) in &self.contents.texts {
            tar.append_data(&mut header(EntryType::Regular, text.len() as u64), name, text.as_bytes())?;
        }
        for (name, path) in self.outside_libraries()? {
            add_file(&mut tar, &Path::new(PackedEnvironment::LIBRARIES).join(name), &path)?;
        }
        tar.into_inner()?.finish().map(drop)
    }

    /// The shared libraries that the interpreter and the extension modules need, such as `libpython` and `libssl`,
    /// except those that they find within the environment by a path relative to their own.
    fn outside_libraries(&self) -> io::Result<BTreeMap<String, PathBuf>> {
        let inside = BTreeSet::from_iter(self.files().map(|(.., metadata)| (metadata.dev(), metadata.ino())));
        let is_inside =
            |path: &Path| fs::metadata(path).is_ok_and(|it| inside.contains(&(it.dev(), it.ino())));
        let is_loaded =
            |name: &Path| name.extension().is_some_and(|it| it == "so") || name == &self.contents.python;
        let (library_path, mut outside) = (libraries::own_library_path(), BTreeMap::new());
        for (_, path, _) in self.files().filter(|(name, ..)| is_loaded(name)) {
            let Some(elf) = Elf::parse(&fs::read(path)?) else { continue };
            let relative = |list: &Option<String>| {
                Some(
                    Vec::from_iter(list.as_ref()?.split(':').filter(|entry| entry.contains("ORIGIN")))
                        .join(":"),
                )
            };
            let moved = Elf { rpath: relative(&elf.rpath), runpath: relative(&elf.runpath), ..elf.clone() };
            let (found, mut others) =
                available_libraries(path, &moved, &[], |name| outside.contains_key(name));
            others.extend(found.into_iter().filter(|it| !is_inside(&it.path)).map(|it| it.name));
            if !others.is_empty() {
                let (found, _) =
                    available_libraries(path, &elf, &library_path, |name| outside.contains_key(name));
                let needed = found.into_iter().filter(|it| others.contains(&it.name) || !is_inside(&it.path));
                outside.extend(Vec::from_iter(needed.map(|it| (it.name, it.path))));
            }
        }
        Ok(outside)
    }
}

/// The libraries of a file that this machine has, and the names of those that it lacks, which may serve only an
/// optional feature.
fn available_libraries(
    path: &Path,
    elf: &Elf,
    library_path: &[PathBuf],
    is_known: impl Fn(&str) -> bool,
) -> (Vec<Library>, BTreeSet<String>) {
    let mut missing = BTreeSet::new();
    loop {
        match libraries::find(path, elf, library_path, |name| is_known(name) || missing.contains(name)) {
            Ok(found) => return (found, missing),
            Err(library) => _ = missing.insert(library.name),
        }
    }
}

/// Lists what lies below one root.
struct Walk<'a> {
    root: PathBuf,
    skipped: &'a BTreeSet<PathBuf>,
    entries: &'a mut BTreeMap<PathBuf, Source>,
}

impl Walk<'_> {
    /// `parents` has the device and inode of each directory above, so that a link cannot lead in a circle.
    fn add(&mut self, name: PathBuf, path: PathBuf, parents: &mut Vec<(u64, u64)>) -> io::Result<()> {
        let mut metadata = fs::symlink_metadata(&path)?;
        if metadata.is_symlink() {
            let (target, Ok(end)) = (fs::read_link(&path)?, fs::canonicalize(&path)) else { return Ok(()) };
            // Only a link to its own neighbour, such as that to a library's full name, surely holds when unpacked.
            if !parents.is_empty() && target.iter().count() == 1 && end.starts_with(&self.root) {
                self.entries.insert(name, Source::Link(target));
                return Ok(());
            }
            metadata = fs::metadata(&path)?;
        }
        let id = (metadata.dev(), metadata.ino());
        if self.entries.len() == MAX_FILES {
            return Err(io::Error::other(format!("the environment has more than {MAX_FILES} files")));
        } else if metadata.is_file() {
            self.entries.insert(name, Source::File(path, Box::new(metadata)));
        } else if metadata.is_dir() && !parents.contains(&id) {
            parents.push(id);
            for entry in fs::read_dir(&path)? {
                let (file, inner) = entry.map(|entry| (entry.file_name(), entry.path()))?;
                let is_unused =
                    SKIPPED_SUFFIXES.iter().any(|suffix| file.as_bytes().ends_with(suffix.as_bytes()));
                if !is_unused && !self.skipped.contains(&inner) {
                    self.add(name.join(file), inner, parents)?;
                }
            }
            parents.pop();
            self.entries.insert(name, Source::Directory);
        }
        Ok(())
    }
}
