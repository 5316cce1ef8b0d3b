//! The command by which a worker starts the process of a script's rank.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use newt_jobdir::unpack;
use newt_protocol::{Archive, PackedEnvironment, ScriptSpec, Variables};
use rustix::fs::{Access, access};

use super::node_dirs::{application_dir, fill_once};
use super::yarn::ENVIRONMENT_LINK;
use crate::error::Result;

/// The file of the Python package that runs a rank.
const RANK_MAIN: &str = "_rank_main.py";
const UNPACKED: &str = "newt-python";

/// Unpacks the job's Python environment if it has one, and returns what makes the command for a rank.
pub fn python_command(script: &ScriptSpec) -> Result<impl Fn() -> Command + use<>> {
    let (mut python, mut package) = (PathBuf::from(&script.python), PathBuf::from(&script.package));
    let mut variables = Vec::new();
    if let Some(environment) = &script.environment {
        let root = unpack_environment()?;
        (python, package) = (root.join(&environment.python), root.join(&environment.package));
        let (libraries, tools) = (root.join(PackedEnvironment::LIBRARIES), python.with_file_name(""));
        for (name, first) in [(Variables::LIBRARY_PATH, libraries), ("PATH", tools)] {
            let mut list = first.into_os_string();
            list.extend(
                env::var_os(name).filter(|rest| !rest.is_empty()).iter().flat_map(|it| [":".as_ref(), &**it]),
            );
            variables.push((name, list));
        }
    }
    let is_packed = script.environment.is_some();
    let directory = Some(PathBuf::from(&script.directory))
        .filter(|directory| !is_packed && env::var_os(Variables::FILES).is_none() && directory.is_dir());
    Ok(move || {
        let mut command = Command::new(&python);
        command.arg(package.join(RANK_MAIN)).envs(variables.iter().cloned());
        if is_packed {
            // The node's own Python must not lend its packages.
            command.env_remove("PYTHONHOME").env("PYTHONNOUSERSITE", "1");
        }
        directory.iter().for_each(|directory| _ = command.current_dir(directory).env("PWD", directory));
        command
    })
}

/// Unpacks the environment beside YARN's cached copy of its archive. Later jobs find it there, and YARN deletes it with
/// that copy. Where the cache is read-only, as in Docker containers, each application unpacks its own.
///
/// YARN could unpack the archive itself, but without Hadoop's native library it starts `chmod` for every file.
fn unpack_environment() -> Result<PathBuf> {
    let container =
        env::var_os(Variables::CONTAINER_DIR).map_or_else(env::current_dir, |it| Ok(it.into()))?;
    let archive = fs::canonicalize(container.join(ENVIRONMENT_LINK))?;
    let cache = archive.parent().filter(|cache| access(*cache, Access::WRITE_OK).is_ok());
    let root = cache.map(Path::to_owned).or_else(application_dir).unwrap_or(container).join(UNPACKED);
    fill_once(&root, |empty| Ok(unpack(Archive::ZstdTar, File::open(&archive)?, empty)?))?;
    Ok(root)
}
