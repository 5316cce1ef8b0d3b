//! What YARN is told to put into a job's containers, and to run there.

use std::path::PathBuf;
use std::{env, fs, io};

use newt_jobdir::{Assignment, JobDir, layout};
use newt_protocol::{JobSpec, Variables};
use newt_storage::{Location, Storage};
use newt_yarn::{Acls, Credentials, Launch, LocalFile};
use serde::{Deserialize, Serialize};

use super::role::Role;
use super::worker_command::HUGE_PAGES;
use crate::error::{Error, Result};

pub(super) const EXECUTABLE_LINK: &str = "newt";
/// The directory, within a container's, of the links to the shared libraries.
pub(super) const LIBRARY_LINKS: &str = "newt-libraries";

/// The link to the archive of a script's Python environment.
pub(super) const ENVIRONMENT_LINK: &str = "newt-environment";

/// The files that the client has put into the cache on HDFS for a job.
pub struct Uploads {
    /// The executable.
    pub executable: Location,
    /// The shared libraries, each with the name under which the loader looks for it. YARN writes the names into a
    /// shell script, so they may have no character that a shell would interpret.
    pub libraries: Vec<(String, Location)>,
    /// The archive of a script's Python environment.
    pub environment: Option<Location>,
}

/// What every container of a YARN application finds in its working directory.
#[derive(Clone, Serialize, Deserialize)]
pub struct YarnAssignment {
    /// The job.
    pub job: Assignment,
    /// The uploaded executable.
    pub executable: LocalFile,
    /// The uploaded shared libraries.
    #[serde(default)]
    pub libraries: Vec<LocalFile>,
    /// The uploaded Python environment, which only workers get.
    #[serde(default)]
    pub environment: Option<LocalFile>,
}

impl YarnAssignment {
    /// Makes the assignment for an uploaded executable, and stores it in the job directory.
    pub fn store(
        job: Assignment,
        directory: &JobDir,
        spec: &JobSpec,
        uploads: &Uploads,
    ) -> Result<YarnAssignment> {
        let storage = directory.storage();
        let executable = local_file(storage, &uploads.executable, EXECUTABLE_LINK, true)?;
        let library = |(name, at): &(String, Location)| {
            local_file(storage, at, &format!("{LIBRARY_LINKS}/{name}"), true)
        };
        let libraries = uploads.libraries.iter().map(library).collect::<Result<_, _>>()?;
        let environment =
            uploads.environment.as_ref().map(|at| local_file(storage, at, ENVIRONMENT_LINK, true));
        let assignment = YarnAssignment { job, executable, libraries, environment: environment.transpose()? };
        let json = serde_json::to_vec(&assignment).map_err(io::Error::from)?;
        storage.write(&directory.location().join(layout::LAUNCH), &json)?;
        if let Some(path) = given_library_path(spec) {
            storage.write(&directory.location().join(layout::LIBRARY_PATH), path.as_bytes())?;
        }
        Ok(assignment)
    }

    /// The cached files that the job's last application was given.
    pub fn stored_uploads(directory: &JobDir) -> Result<Vec<Location>> {
        let stored = directory.launch_json()?.and_then(|json| serde_json::from_slice(&json).ok());
        let files = stored.iter().flat_map(|it: &YarnAssignment| it.uploads().chain(&it.environment));
        Ok(files.filter_map(|file| file.url.parse().ok()).collect())
    }

    fn uploads(&self) -> impl Iterator<Item = &LocalFile> {
        [&self.executable].into_iter().chain(&self.libraries)
    }

    pub(crate) fn of_this_container() -> Result<YarnAssignment> {
        let container = PathBuf::from(env::var_os(Variables::CONTAINER_DIR).unwrap_or_default());
        let json = fs::read(container.join(layout::LAUNCH)).map_err(|_| Error::Launch(layout::LAUNCH))?;
        Ok(serde_json::from_slice(&json).map_err(io::Error::from)?)
    }

    /// How YARN starts a process of this job in `role`.
    pub fn launch(
        &self,
        directory: &JobDir,
        spec: &JobSpec,
        role: Role,
        credentials: Credentials,
    ) -> Result<Launch, newt_jobdir::Error> {
        let stored = |name| local_file(directory.storage(), &directory.location().join(name), name, false);
        let mut files = Vec::from_iter(self.uploads().cloned().chain([stored(layout::LAUNCH)?]));
        files.extend(self.environment.clone().filter(|_| role != Role::AppMaster));
        // The library path must be set before the executable's first start, so the shell sets it. YARN's own shell
        // takes the backslashes off. The shell that it starts reads the user's path from a file, and does not parse it.
        let mut library_path = Vec::new();
        if given_library_path(spec).is_some() {
            files.push(stored(layout::LIBRARY_PATH)?);
            library_path.push(format!(r"\$(<{})", layout::LIBRARY_PATH));
        }
        if !self.libraries.is_empty() {
            library_path.push(format!(r"\$PWD/{LIBRARY_LINKS}"));
        }
        let mut command =
            format!("exec ./{EXECUTABLE_LINK} {} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr", role.argument());
        if !library_path.is_empty() {
            let (name, path) = (Variables::LIBRARY_PATH, library_path.join(":"));
            command = format!(r"export {name}={path}\${{{name}:+:\${name}}}; {command}");
        }
        let scheduling = &spec.run.scheduling;
        Ok(Launch {
            command,
            environment: vec![(HUGE_PAGES.0.into(), HUGE_PAGES.1.into())],
            files,
            credentials,
            acls: Acls { view: scheduling.view_acl.clone(), modify: scheduling.modify_acl.clone() },
        })
    }
}

fn given_library_path(spec: &JobSpec) -> Option<&str> {
    spec.launch.variables.library_path().filter(|path| !path.is_empty())
}

fn local_file(
    storage: &Storage,
    at: &Location,
    link: &str,
    cached: bool,
) -> Result<LocalFile, newt_jobdir::Error> {
    let entry = storage.stat(at)?.ok_or_else(|| io::Error::other(format!("{at} has disappeared")))?;
    let (url, length, modified_ms) = (at.to_string(), entry.length, entry.modified_ms);
    Ok(LocalFile { link: link.into(), url, length, modified_ms, cached })
}
