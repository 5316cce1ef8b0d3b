//! Where commands run: their directory, their environment and their process group.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use newt::Result;
use newt::mapreduce::{Jobs, Task};
use tempfile::{Builder, TempDir};

use super::command::CommandLine;
use super::names::{RENAMED, current_name};
use super::options::Streaming;
use super::settings::JobConfig;
use super::shipped;

/// A script that leads a process group and kills it once its standard input closes, even if the container is killed.
const REAPER: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";

/// Settings as environment variables.
#[derive(Clone, Default)]
pub struct Variables(Vec<(String, String)>);

impl Variables {
    /// Exports a setting under its current name and its old one.
    pub fn with(mut self, name: &str, value: impl ToString) -> Variables {
        let name = current_name(name);
        let old = RENAMED.iter().filter(|(_, current)| *current == name).map(|(old, _)| *old);
        let spell = |name: &str| name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        self.0.extend(old.chain([name]).map(|name| (spell(name), value.to_string())));
        self
    }
}

/// The shipped files and the settings that all task attempts in one container share.
pub struct TaskEnv {
    scratch: PathBuf,
    /// The files and directories to link into each working directory, by their names there.
    shipped: BTreeMap<OsString, PathBuf>,
    _stored_files: TempDir,
    /// The job's part of Hadoop's ids: two numbers.
    id: String,
    settings: Variables,
    cmdenv: Vec<(String, String)>,
}

impl TaskEnv {
    pub fn new(jobs: &Jobs, options: &Streaming, config: &JobConfig) -> Result<TaskEnv> {
        let scratch = path::absolute(jobs.scratch())?;
        let (stored_files, mut shipped) = (new_directory(&scratch)?, BTreeMap::new());
        options.file.iter().try_for_each(|file| file.fetch(jobs, stored_files.path()))?;
        for directory in [stored_files.path().to_owned()].into_iter().chain(shipped::directory()) {
            for command in [&config.mapper, &config.combiner, &config.reducer].into_iter().flatten() {
                command.make_executable(&directory)?;
            }
            for entry in directory.read_dir()? {
                let entry = entry?;
                shipped.insert(entry.file_name(), entry.path());
            }
        }
        let (time, random) = jobs.id().rsplit_once('-').unwrap_or_default();
        let time = time.replace(|letter: char| !letter.is_ascii_digit(), "");
        let id = format!("{time}_{:04}", u32::from_str_radix(random, 16).unwrap_or_default());
        let given =
            options.jobconf.iter().fold(Variables::default(), |all, (name, value)| all.with(name, value));
        let settings = given
            .with("mapreduce.job.id", format!("job_{id}"))
            .with("mapreduce.job.reduces", config.reducers);
        Ok(TaskEnv {
            scratch,
            shipped,
            _stored_files: stored_files,
            id,
            settings,
            cmdenv: options.cmdenv.clone(),
        })
    }

    /// Makes the working directory, the variables and the process group for one attempt at a task.
    pub fn attempt_dir(&self, task: &Task, is_map: bool) -> Result<AttemptDir<'_>> {
        let directory = new_directory(&self.scratch)?;
        let [work, temporary] = ["work", "tmp"].map(|name| directory.path().join(name));
        [&work, &temporary].into_iter().try_for_each(std::fs::create_dir)?;
        self.shipped.iter().try_for_each(|(name, path)| symlink(path, work.join(name)))?;
        let name = format!("{}_{:06}", if is_map { 'm' } else { 'r' }, task.index());
        // Scripts name side files after their attempt, so two attempts must differ.
        let attempt = newt::rand::random::<u32>() >> 1;
        let settings = (self.settings.clone())
            .with("mapreduce.task.id", format!("task_{}_{name}", self.id))
            .with("mapreduce.task.attempt.id", format!("attempt_{}_{name}_{attempt}", self.id))
            .with("mapreduce.task.ismap", is_map)
            .with("mapreduce.task.partition", task.index());
        let settings = if is_map { settings.with("mapreduce.job.maps", task.tasks()) } else { settings };
        let mut reaper = Command::new("/bin/sh");
        reaper.args(["-c", REAPER]).process_group(0).stdin(Stdio::piped());
        let reaper =
            reaper.stdout(Stdio::null()).stderr(Stdio::null()).spawn().context("cannot start /bin/sh")?;
        Ok(AttemptDir { env: self, name, reaper, work, temporary, settings, _directory: directory })
    }
}

fn new_directory(scratch: &Path) -> Result<TempDir> {
    let made = Builder::new().prefix("streaming-").tempdir_in(scratch);
    made.with_context(|| format!("cannot make a directory in {}", scratch.display()))
}

/// The directory and process group of one task attempt. Dropping it kills the processes and removes their files.
pub struct AttemptDir<'a> {
    env: &'a TaskEnv,
    /// The task, as in `m_000003`.
    pub name: String,
    reaper: Child,
    pub work: PathBuf,
    temporary: PathBuf,
    settings: Variables,
    _directory: TempDir,
}

impl AttemptDir<'_> {
    pub fn spawn(&self, command: &CommandLine, further: &Variables) -> Result<Child> {
        command.spawn(&self.work, |process| {
            process.process_group(self.reaper.id() as i32);
            process.env("PWD", &self.work).env("TMPDIR", &self.temporary);
            process.envs(self.settings.0.iter().chain(&further.0).chain(&self.env.cmdenv).cloned());
        })
    }
}

impl Drop for AttemptDir<'_> {
    fn drop(&mut self) {
        // `wait` first closes the reaper's standard input, which makes the reaper kill the group.
        let _ = self.reaper.wait();
    }
}
