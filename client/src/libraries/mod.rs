//! Finds the shared libraries that an executable needs, by the rules of glibc's dynamic loader.
//!
//! `ldd` would run the executable's loader, and so would fail for another architecture.

mod cache;
mod elf;

use std::collections::{BTreeSet, VecDeque};
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use newt_appmaster::this_executable;
use newt_protocol::{LaunchSpec, Variables};
use object::elf::{EM_AARCH64, EM_PPC64, EM_X86_64};

use self::cache::Cache;
pub(crate) use self::elf::Elf;

/// The starts of the names of the C library's parts, which must match a node's loader. glibc itself loads `libgcc_s`.
const C_LIBRARY: [&str; 18] = [
    "ld-linux",
    "ld-musl-",
    "ld64.so",
    "libBrokenLocale.so",
    "libanl.so",
    "libc.musl-",
    "libc.so",
    "libc_malloc_debug.so",
    "libdl.so",
    "libgcc_s.so",
    "libm.so",
    "libmvec.so",
    "libnsl.so.1",
    "libpthread.so",
    "libresolv.so",
    "librt.so",
    "libthread_db.so",
    "libutil.so",
];

/// A shared library on this machine.
pub(crate) struct Library {
    /// The name under which the loader looks for it.
    pub name: String,
    pub path: PathBuf,
    pub elf: Elf,
}

/// A library that cannot be shipped.
pub(crate) struct Missing {
    pub name: String,
    /// The library that needs it, unless the executable itself does.
    pub needed_by: Option<PathBuf>,
}

/// A file whose own libraries have yet to be found.
struct Dependent {
    elf: Elf,
    path: PathBuf,
    /// The `RPATH` of the files that led to this one. Unlike a `RUNPATH`, it serves indirect libraries too.
    inherited: Vec<PathBuf>,
}

/// Finds the direct and indirect libraries of the executable at `path`, without the C library's own and those that
/// `is_left_out` names. `library_path` stands for `LD_LIBRARY_PATH`. A library that is needed by its path is missing,
/// since no other place would do for it.
pub(crate) fn find(
    path: &Path,
    executable: &Elf,
    library_path: &[PathBuf],
    is_left_out: impl Fn(&str) -> bool,
) -> Result<Vec<Library>, Missing> {
    // `$ORIGIN` is the directory of the executable itself, and not that of a link to it.
    let path = fs::canonicalize(path).or_else(|_| fs::read_link(path)).unwrap_or(path.into());
    let mut queue =
        VecDeque::from([Dependent { elf: executable.clone(), path: path.clone(), inherited: Vec::new() }]);
    let (mut found, mut known, cache) = (Vec::new(), BTreeSet::new(), Cache::read());
    while let Some(Dependent { elf, path: dependent, inherited }) = queue.pop_front() {
        let listed = |list: &Option<String>| expand(list.as_deref().unwrap_or_default(), &dependent, &elf);
        let rpath = if elf.runpath.is_some() { inherited } else { [listed(&elf.rpath), inherited].concat() };
        let first = if elf.runpath.is_some() { &[][..] } else { &rpath };
        let (directories, defaults) =
            ([first, library_path, &listed(&elf.runpath)].concat(), default_dirs(&elf));
        for name in &elf.needed {
            let is_of_c = C_LIBRARY.iter().any(|start| name.starts_with(start));
            if is_of_c || is_left_out(name) || !known.insert(name.clone()) {
                continue;
            }
            let within = |directories: &[PathBuf]| Vec::from_iter(directories.iter().map(|it| it.join(name)));
            let candidates = [within(&directories), cache.paths(name), within(&defaults)].concat();
            let library =
                candidates.into_iter().filter(|it| !name.contains('/') && it.is_file()).find_map(|path| {
                    let elf =
                        Elf::parse(&fs::read(&path).ok()?).filter(|it| it.machine == executable.machine)?;
                    Some(Library { name: name.clone(), path, elf })
                });
            let needed_by = (dependent != path).then(|| dependent.clone());
            let library = library.ok_or(Missing { name: name.clone(), needed_by })?;
            known.extend(library.elf.soname.clone());
            let (elf, path) = (library.elf.clone(), library.path.clone());
            queue.push_back(Dependent { elf, path, inherited: rpath.clone() });
            found.push(library);
        }
    }
    Ok(found)
}

/// The directories of an `RPATH` or a `RUNPATH` of `file`. `$LIB` differs between systems, so all its values are tried.
fn expand(list: &str, file: &Path, elf: &Elf) -> Vec<PathBuf> {
    let replace = |text: &str, name: &str, value: &str| {
        text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
    };
    let origin = file.parent().unwrap_or(file).to_string_lossy();
    let libs = [format!("lib/{}", triplet(elf)), "lib64".into(), "lib".into()];
    let entries = list.split(':').filter(|_| !list.is_empty()).flat_map(|entry| {
        let entry = replace(entry, "PLATFORM", triplet(elf).split('-').next().unwrap_or_default());
        libs.each_ref().map(|lib| PathBuf::from(replace(&replace(&entry, "LIB", lib), "ORIGIN", &origin)))
    });
    let mut directories = Vec::from_iter(entries);
    directories.dedup();
    directories
}

fn triplet(elf: &Elf) -> &'static str {
    match elf.machine.0 {
        EM_X86_64 => "x86_64-linux-gnu",
        EM_AARCH64 => "aarch64-linux-gnu",
        EM_PPC64 => "powerpc64le-linux-gnu",
        _ => "",
    }
}

/// The loader's last resort, and then the place of a cross compiler's libraries.
fn default_dirs(elf: &Elf) -> Vec<PathBuf> {
    let mut directories = expand("/$LIB:/usr/$LIB", Path::new(""), elf);
    directories.push(format!("/usr/{}/lib", triplet(elf)).into());
    directories
}

/// The directories of a value of `LD_LIBRARY_PATH`, as absolute paths. An empty entry is the working directory.
pub(crate) fn directories_in(value: &str) -> Vec<PathBuf> {
    let entries = value.split([':', ';']).filter(|_| !value.is_empty());
    entries.filter_map(|entry| path::absolute(if entry.is_empty() { "." } else { entry }).ok()).collect()
}

/// The directories of this process's `LD_LIBRARY_PATH`.
pub(crate) fn own_library_path() -> Vec<PathBuf> {
    directories_in(&env::var_os(Variables::LIBRARY_PATH).unwrap_or_default().to_string_lossy())
}

/// The directories of this process's `LD_LIBRARY_PATH` that hold libraries of its executable. Local workers need them
/// even if `launch` gives them another library path or working directory.
pub(crate) fn dirs_for_local_workers(launch: &LaunchSpec) -> Vec<PathBuf> {
    let mut directories = own_library_path();
    if directories.is_empty() || (launch.files.is_empty() && launch.variables.library_path().is_none()) {
        return Vec::new();
    }
    let libraries = this_executable().ok().and_then(|path| {
        find(&path, &Elf::parse(&fs::read(&path).ok()?)?, &directories, |name| name.contains('/')).ok()
    });
    // Where the loader has found a library that this search cannot, any of the directories may be needed.
    if let Some(libraries) = libraries {
        directories.retain(|directory| libraries.iter().any(|it| it.path.parent() == Some(directory)));
    }
    directories
}
