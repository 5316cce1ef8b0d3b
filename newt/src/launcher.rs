//! Running and submitting jobs from Rust.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use newt_client::Launch;
use newt_protocol::{Platform, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Failure, Programs};

/// Starts jobs of this executable's programs from Rust code. [`Programs::launcher`] makes a launcher.
///
/// A job's containers are copies of this executable, so a launcher works only in a `main`. Tests use
/// [`testing`](crate::testing) instead.
pub struct Launcher {
    programs: Programs,
}

impl Programs {
    /// Makes a [`Launcher`], for an executable that has its own command line and starts jobs from Rust code.
    ///
    /// Call this at the very start of `main`. NEWT starts the same executable in every container. There, this call
    /// does the container's work and never returns, so any code before it runs in every container.
    pub fn launcher(self) -> Launcher {
        if let Some(status) = self.run_role_if_any() {
            std::process::exit((status != ExitCode::SUCCESS).into());
        }
        Launcher { programs: self }
    }
}

/// A job that has not started yet. Options that are not set have the command line's defaults.
#[must_use = "nothing starts until `run` or `submit` is called"]
pub struct Job {
    launch: Result<Launch>,
    needs_output: Option<String>,
    options: Vec<String>,
}

/// The outcome of a job that succeeded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished<R> {
    /// The program's result.
    pub result: R,
    /// The program's counters.
    pub counters: BTreeMap<String, u64>,
    /// How often the job went on after a loss.
    pub recoveries: u64,
    /// The job's YARN application, if it ran on a cluster.
    pub application_id: Option<String>,
}

impl Launcher {
    /// A job of `program`, whose type must be among this executable's programs.
    pub fn job<P: Serialize + 'static>(&self, program: &P) -> Job {
        let (launch, needs_output) = match self.programs.launch_of(program) {
            Ok((launch, needs_output)) => (Ok(launch), needs_output),
            Err(error) => (Err(error), None),
        };
        Job { launch, needs_output, options: Vec::new() }
    }
}

impl Job {
    /// Sets `--containers`.
    pub fn containers(self, containers: usize) -> Job {
        self.option("containers", containers)
    }

    /// Sets `--cores`, per container.
    pub fn cores(self, cores: usize) -> Job {
        self.option("cores", cores)
    }

    /// Sets `--ranks`.
    pub fn ranks(self, ranks: usize) -> Job {
        self.option("ranks", ranks)
    }

    /// Sets `--seed`.
    pub fn seed(self, seed: u64) -> Job {
        self.option("seed", seed)
    }

    /// Sets `--output`: a path or a URL.
    pub fn output(self, directory: impl AsRef<Path>) -> Job {
        self.option("output", directory.as_ref().display())
    }

    /// Sets any other job option by its name, such as `option("memory", "4G")`.
    pub fn option(self, name: &str, value: impl Display) -> Job {
        self.flag(&format!("{name}={value}"))
    }

    /// Sets a job option that has no value, such as `overwrite` or `quiet`.
    pub fn flag(mut self, name: &str) -> Job {
        self.options.push(format!("--{}", name.trim_start_matches('-')));
        self
    }

    /// Runs the job on this machine, and waits for its end. `R` is the type of the program's result. Use `()` for a
    /// program that gives none, or `serde_json::Value` for any result.
    pub fn run<R: DeserializeOwned>(self) -> Result<Finished<R>, Failure> {
        self.start(Platform::Local)
    }

    /// Runs the job on the cluster of `HADOOP_CONF_DIR`, and waits for its end. The job goes on if this process ends.
    pub fn submit<R: DeserializeOwned>(self) -> Result<Finished<R>, Failure> {
        self.start(Platform::Yarn)
    }

    fn start<R: DeserializeOwned>(self, platform: Platform) -> Result<Finished<R>, Failure> {
        let launch = self.launch.map_err(|error| Failure::saying(format!("{error:#}")))?;
        let has_output = self.options.iter().any(|option| option.starts_with("--output="));
        if let Some(cause) = self.needs_output.filter(|_| !has_output) {
            return Err(Failure::saying(format!("{cause} needs an output directory")));
        }
        let summary = launch.start(platform, &self.options).map_err(Failure::saying)?;
        let result = summary.result.unwrap_or_default();
        if summary.status != Status::Succeeded {
            let message = summary.error.unwrap_or_else(|| format!("the job is {}", summary.status));
            return Err(Failure { message, result });
        }
        match R::deserialize(&result) {
            Ok(typed) => Ok(Finished {
                result: typed,
                counters: summary.counters,
                recoveries: summary.recoveries.unwrap_or(0),
                application_id: summary.application_id,
            }),
            Err(error) => {
                let message = format!(
                    "the job succeeded, but its result is no {}: {error}",
                    std::any::type_name::<R>()
                );
                Err(Failure { message, result })
            }
        }
    }
}
