//! `--files` and `--archives`: finding and checking them before a job starts, and copying them into its directory.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use newt_jobdir::{JobDir, check_archive, layout};
use newt_protocol::{Archive, JobSpec, LaunchSpec, ShippedFile};
use newt_storage::{Bare, Entry, Location, Storage};

use crate::cli::options::LaunchOptions;
use crate::error::{ClientError, Result};
use crate::terminal::Terminal;

/// The most files and directories below one directory. An archive has no such limit.
const MAX_DIRECTORY_ENTRIES: usize = 20_000;
/// Linux's limit on one part of a path.
const MAX_NAME_BYTES: usize = 255;
/// Gives a path the meaning that it has for the job's other options.
const ON_CLUSTER: &str = "cluster:";

/// What messages name as the option of a script and its modules.
const SCRIPT: &str = "script";

/// The files that this command adds to a job, each with the place of its copy in the job directory.
pub(crate) struct Shipment(Vec<(String, Source)>);

enum Source {
    File(Location),
    /// What a directory holds, by the paths within it.
    Tree(Vec<(String, Entry)>),
}

impl Shipment {
    /// Checks the options, and adds them to `launch` in place of any variables and files with the same names. `bare`
    /// is what a path without a scheme means for the job's other options. `scripts` has the path and the name of a
    /// script and of each of its local modules.
    pub fn plan(
        storage: &Storage,
        bare: Bare,
        (options, scripts): (&LaunchOptions, &[(String, String)]),
        launch: &mut LaunchSpec,
        terminal: &Terminal,
    ) -> Result<Shipment> {
        launch.variables.0.extend(options.variables.iter().cloned());
        let given = [("files", &options.files), ("archives", &options.archives)];
        let given = given
            .map(|(option, lists)| lists.iter().flat_map(|list| items(list)).map(move |it| (option, it)));
        let given = given.into_iter().flatten().map(|(option, it)| (option, path_and_name(it)));
        let given: Vec<_> =
            given.chain(scripts.iter().map(|(path, name)| (SCRIPT, (&**path, &**name)))).collect();
        launch.files.retain(|kept| given.iter().all(|(_, (_, name))| *name != kept.name));
        if !launch.files.is_empty() {
            let names = Vec::from_iter(launch.files.iter().map(|file| &*file.name)).join(", ");
            terminal
                .say(&format!("the job keeps its copies of {names}; --files and --archives replace them"));
        }
        let mut names = Names::default();
        names.0.extend(launch.files.iter().map(|file| (file.name.clone(), (file.source.clone(), false))));

        let mut shipment = Vec::new();
        for (option, (path, name)) in given {
            let failed = |cause| match cause {
                ClientError::Usage(why) => ClientError::Usage(format!("--{option}: {why}")),
                cause => ClientError::Input { option: option.into(), cause: Box::new(cause) },
            };
            check_name(path, name).map_err(failed)?;
            let entry = find(storage, path, bare).map_err(failed)?;
            let is_unpacked = option == "archives" && !entry.is_dir;
            let format = Archive::of_name(entry.location.name()).filter(|_| is_unpacked);
            if is_unpacked && format.is_none() {
                terminal.say(&format!(
                    "{path} is shipped as it is, since it is no .zip, .jar, .tar, .tar.gz or .tgz file"
                ));
            }
            let Some(source) =
                examine(storage, &entry, name, (format, option == SCRIPT), &mut names).map_err(failed)?
            else {
                continue;
            };
            let stored = layout::shipped(getrandom::u64().map_err(io::Error::other)?);
            launch.files.push(ShippedFile {
                name: name.into(),
                source: entry.location.to_string(),
                stored: stored.clone(),
                length: 0,
                archive: if entry.is_dir { Some(Archive::Tar) } else { format },
            });
            shipment.push((stored, source));
        }
        Ok(Shipment(shipment))
    }

    /// Copies the new files into the job directory, checks that the earlier ones are still there, and stores the spec.
    pub fn store_with_spec(&self, directory: &JobDir, spec: &mut JobSpec) -> Result<()> {
        for file in &mut spec.launch.files {
            match self.0.iter().find(|(stored, _)| *stored == file.stored).map(|(_, source)| source) {
                Some(Source::File(source)) => {
                    file.length = directory.store_shipped_file(&file.stored, source)?
                }
                Some(Source::Tree(entries)) => {
                    file.length = directory.store_shipped_tree(&file.stored, entries)?
                }
                None => check_copy(directory, file)?,
            }
        }
        if !spec.launch.variables.0.is_empty() {
            // A copy of a job directory may be open to others, and the spec has the variables' values.
            directory.storage().create_private_dir(directory.location())?;
        }
        directory.store_spec(spec)?;
        if !self.0.is_empty() {
            directory.remove_shipped_but(&spec.launch.files)?;
        }
        Ok(())
    }
}

fn check_copy(directory: &JobDir, file: &ShippedFile) -> Result<()> {
    let (ShippedFile { name, source, length, .. }, copy) = (file, directory.location().join(&file.stored));
    if directory.storage().stat(&copy)?.is_some_and(|copy| copy.length == *length) {
        return Ok(());
    }
    let option =
        if file.archive.is_some() && Archive::of_name(source).is_some() { "archives" } else { "files" };
    Err(ClientError::Refused(format!(
        "the job's copy of {name}, {copy}, is missing or damaged; give it again, as in --{option} {source}#{name}"
    )))
}

/// Splits a list at the commas that are outside a glob's braces.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let items = list.split(move |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth <= 0
    });
    items.filter(|item| !item.is_empty())
}

/// Splits `PATH#NAME`. The name is by default the path's last part.
fn path_and_name(item: &str) -> (&str, &str) {
    let path = item.strip_prefix(ON_CLUSTER).unwrap_or(item);
    item.rsplit_once('#').unwrap_or((item, path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()))
}

fn check_name(path: &str, name: &str) -> Result<()> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && part.len() <= MAX_NAME_BYTES;
    if name.split('/').all(is_plain) && !name.contains('\0') {
        return Ok(());
    }
    Err(ClientError::Usage(format!("{path} cannot be shipped as {name:?}; give it a name, as in PATH#NAME")))
}

/// Finds a file or directory. As in Hadoop's commands, a path without a scheme is on this machine.
fn find(storage: &Storage, path: &str, bare: Bare) -> Result<Entry> {
    let location = match path.strip_prefix(ON_CLUSTER) {
        Some(path) => storage.resolve(path, bare)?,
        None => storage.resolve(path, Bare::Local)?,
    };
    if let Some(entry) = storage.stat(&location)? {
        return Ok(entry);
    }
    match storage.expand_unchecked(&location).as_deref() {
        Ok([only]) => return Ok(only.clone()),
        Ok([_, ..]) => {
            return Err(ClientError::Usage(format!("{path} is several files; ship each by its name")));
        }
        _ => {}
    }
    let elsewhere = storage.resolve(path, bare).ok().filter(|at| matches!(storage.stat(at), Ok(Some(_))));
    let hint = elsewhere.map(|at| {
        format!(". A path without a scheme is on this machine, but the cluster has such a file: write {at}")
    });
    Err(ClientError::Usage(format!("{location} does not exist{}", hint.unwrap_or_default())))
}

/// Takes the names for a source, and checks that it can be read. Gives `None` if the source is shipped already.
fn examine(
    storage: &Storage,
    entry: &Entry,
    name: &str,
    (format, is_package): (Option<Archive>, bool),
    names: &mut Names,
) -> Result<Option<Source>> {
    let location = &entry.location;
    if !names.take(name, entry)? {
        return Ok(None);
    } else if !entry.is_dir {
        let file = storage.open(location)?;
        let damaged = |error| ClientError::Refused(format!("cannot unpack {location}: {error}"));
        format.map_or(Ok(()), |format| check_archive(format, file)).map_err(damaged)?;
        return Ok(Some(Source::File(location.clone())));
    }
    let (mut tree, mut directories) = (Vec::new(), vec![(String::new(), location.clone())]);
    while let Some((prefix, directory)) = directories.pop() {
        for entry in storage.list(&directory)? {
            let path = format!("{prefix}{}", entry.location.name());
            // The user has not named a Python package, and its `.env` or `.git` is not meant for the cluster.
            if is_package && entry.location.name().starts_with('.') {
                continue;
            } else if tree.len() == MAX_DIRECTORY_ENTRIES {
                return Err(ClientError::Usage(format!(
                    "{location} holds more than {MAX_DIRECTORY_ENTRIES} files; pack it, and ship it with --archives"
                )));
            } else if !names.take(&format!("{name}/{path}"), &entry)? {
                continue;
            } else if entry.is_dir {
                directories.push((format!("{path}/"), entry.location.clone()));
            } else if entry.location.as_local().is_some() {
                storage.open(&entry.location)?;
            }
            tree.push((path, entry));
        }
    }
    Ok(Some(Source::Tree(tree)))
}

/// The names in the working directory, each with its source and with whether it is a directory that others may add to.
#[derive(Default)]
struct Names(BTreeMap<String, (String, bool)>);

impl Names {
    /// Gives `name` to `entry`, unless it has the name already. Two directories of one name are merged.
    fn take(&mut self, name: &str, entry: &Entry) -> Result<bool> {
        let source = entry.location.to_string();
        let clash = |what: String| Err(ClientError::Usage(format!("{what}; rename one, as in PATH#NAME")));
        match self.0.get(name) {
            Some((other, _)) if *other == source => return Ok(false),
            Some((_, true)) if entry.is_dir => return Ok(true),
            Some((other, _)) => {
                return clash(format!("both {other} and {source} would be shipped as {name}"));
            }
            None => {}
        }
        let mut outer = Path::new(name).ancestors().filter_map(|outer| self.0.get_key_value(outer.to_str()?));
        if let Some((outer, (other, _))) = outer.find(|(_, (_, is_dir))| !is_dir) {
            return clash(format!("{other} would be shipped as {outer}, where {name} is shipped"));
        }
        let prefix = format!("{name}/");
        let inner = self.0.range(prefix.clone()..).next().filter(|(inner, _)| inner.starts_with(&prefix));
        if let Some((inner, _)) = inner.filter(|_| !entry.is_dir) {
            return clash(format!("{source} would be shipped as {name}, where {inner} is shipped"));
        }
        self.0.insert(name.into(), (source, entry.is_dir));
        Ok(true)
    }
}
