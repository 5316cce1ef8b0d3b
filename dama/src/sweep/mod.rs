//! `dama compare`, which runs a sweep: it times a model on every chosen engine, number of processes and
//! scale.

mod external;
mod journal;
mod launch;
mod options;
mod supervise;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::bail;
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use newt::Result;
use serde_json::{Value, json};

use self::journal::Journal;
use self::launch::{Installation, Launcher};
pub(crate) use self::options::{ChosenModel, Sweep};
use self::supervise::{CommandOutput, Exit, Supervisor};
use crate::class::Class;
use crate::model::{Model, Source};
use crate::report::{self, Report};
use crate::runs::{Case, EngineName, Run, Skipped};
use crate::work::Outcome;

impl Sweep {
    pub fn run(&self) -> Result<Report> {
        let source = Source::open(&self.model.model)?;
        let model = |scale| source.model(&self.model.set, scale);
        // Every size is checked before anything runs.
        let sizes: Vec<_> = self.scales().into_iter().map(model).collect::<Result<_, _>>()?;
        let setup = json!({ "model": source.text, "set": self.model.set, "yarn": self.yarn });
        let directory = self.output.clone().unwrap_or_else(|| self.default_directory(&source, &setup));
        let mut journal = Journal::open(&directory, setup, self.overwrite)?;
        let (launcher, supervisor) = (Launcher::new(self, &source)?, Supervisor::new(self.time_limit)?);
        let (mut installations, mut skipped) = (BTreeMap::new(), Vec::new());
        for engine in self.engines() {
            match launcher.find(engine) {
                Ok(found) => _ = installations.insert(engine, found),
                Err(error) => skipped.push(Skipped { engine, reason: format!("{error:#}") }),
            }
        }
        skipped.iter().for_each(|it| self.log(&format!("skipping {}: {}", it.engine, it.reason)));

        let plan = self.plan();
        let to_do: Vec<_> =
            plan.iter().filter(|(case, _)| installations.contains_key(&case.engine)).collect();
        let done = to_do.iter().filter(|planned| self.is_done(&journal, planned)).count();
        if done > 0 {
            self.log(&format!("{done} of {} runs are in {} already", to_do.len(), directory.display()));
        }
        let bar = if self.quiet { ProgressBar::hidden() } else { ProgressBar::new(to_do.len() as u64) };
        bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} runs, {elapsed}: {msg}")?);
        bar.enable_steady_tick(std::time::Duration::from_secs(1));
        for planned @ &(case, repeat) in bar.wrap_iter(to_do.into_iter()) {
            if self.is_done(&journal, planned) {
                continue;
            }
            let title = format!("{} on {}, scale {}, run {repeat}", case.engine, case.processes, case.scale);
            bar.set_message(title.clone());
            let (mut run, installation) = (Run::new(case, repeat), &installations[&case.engine]);
            self.measure(&mut run, &model(case.scale)?, &launcher, installation, &supervisor)?;
            let time = run.seconds.map(|seconds| format!("{} s", report::figure(seconds)));
            // Only an interrupted run has neither a time nor an error.
            let Some(result) = time.as_ref().or(run.error.as_ref()) else { break };
            if bar.is_hidden() {
                self.log(&format!("{title}: {result}"));
            }
            journal.record(run)?;
        }
        bar.finish_and_clear();
        if supervisor.is_interrupted() {
            bail!("interrupted; the same command goes on from {}", directory.display());
        }

        let find = |planned| journal.runs.iter().find(|run| (run.case, run.repeat) == planned).cloned();
        let runs = plan.into_iter().filter_map(find).collect();
        let (set, class) = (self.model.set.clone(), Class::of(&sizes[0]));
        let report = Report::new(source, set, self.yarn, class, runs, skipped, directory);
        report.write_files()?;
        Ok(report)
    }

    /// Lists the runs in order. All cases run once before any is repeated, so that a period in which the
    /// machine is slow affects all engines alike.
    fn plan(&self) -> Vec<(Case, u32)> {
        let mut cases = Vec::new();
        for scale in self.scales() {
            for engine in self.engines() {
                let counts = if engine == EngineName::Sequential { vec![1] } else { self.processes() };
                cases.extend(counts.into_iter().map(|processes| Case { engine, processes, scale }));
            }
        }
        (1..=self.repeat).flat_map(|repeat| cases.iter().map(move |&case| (case, repeat))).collect()
    }

    /// Whether a run can be skipped, because it has a time, or its case has already exceeded this time limit.
    fn is_done(&self, journal: &Journal, &(case, repeat): &(Case, u32)) -> bool {
        journal.runs.iter().filter(|run| run.case == case).any(|run| {
            (run.repeat == repeat && run.seconds.is_some())
                || run.stopped_after.is_some_and(|limit| limit >= self.time_limit.as_secs_f64())
        })
    }

    /// The directory of an unfinished sweep with the same options, or else a new directory.
    fn default_directory(&self, source: &Source, setup: &Value) -> PathBuf {
        let state = dirs::state_dir().or_else(dirs::data_local_dir).unwrap_or_else(env::temp_dir);
        let command = xxhash_rust::xxh3::xxh3_64(json!([setup, self.plan()]).to_string().as_bytes()) as u32;
        let name = Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy();
        let mut numbered = (1..).map(|number| state.join(format!("newt/dama/{name}-{command:08x}-{number}")));
        numbered.find(|directory| !directory.join(report::PAGE).exists()).unwrap_or_default()
    }

    /// Runs the model once, and gives `run` a time or an error unless the user interrupts the sweep.
    fn measure(
        &self,
        run: &mut Run,
        model: &Model,
        launcher: &Launcher,
        installation: &Installation,
        supervisor: &Supervisor,
    ) -> Result<()> {
        if supervisor.is_interrupted() {
            return Ok(());
        }
        let (engine, machine, bytes) = (run.case.engine, rustix::system::sysinfo(), model.data.bytes());
        let needs_local_memory = engine.keeps_data_in_memory() && !(self.yarn && engine.runs_on_yarn());
        if needs_local_memory && bytes / u64::from(machine.mem_unit) > machine.totalram {
            run.error = Some(format!("{} of data do not fit this machine's memory", ByteSize(bytes)));
            return Ok(());
        }
        let directory = launcher.run_dir()?;
        let command = launcher.command(installation, &run.case, model.final_results.store, directory.path());
        let CommandOutput { exit, stdout, stderr } = supervisor.run(command, directory.path())?;
        run.notes = stdout.lines().filter_map(|line| line.strip_prefix("note: ")).map(Into::into).collect();
        if matches!(exit, Exit::Interrupted | Exit::TimeLimit) {
            launcher.kill_application(installation, &stderr);
        }
        match (exit, outcome_of(installation, &stdout)) {
            (Exit::Interrupted, _) => {}
            (Exit::TimeLimit, _) => {
                let limit = humantime::format_duration(self.time_limit);
                run.stopped_after = Some(self.time_limit.as_secs_f64());
                run.error = Some(format!("stopped at the time limit of {limit}"));
            }
            (Exit::Succeeded(time), Some(Outcome { checksum, printed })) => {
                run.seconds = Some(time.as_secs_f64());
                (run.checksum, run.printed) = (Some(checksum), printed);
            }
            _ => run.error = Some(cause(&stderr)),
        }
        Ok(())
    }

    fn log(&self, line: &str) {
        if !self.quiet {
            eprintln!("{line}");
        }
    }
}

/// Finds the outcome in a run's output: in NEWT's JSON summary, or in another engine's last line of JSON.
fn outcome_of(installation: &Installation, stdout: &str) -> Option<Outcome> {
    match installation {
        Installation::Newt => {
            serde_json::from_value(serde_json::from_str::<Value>(stdout).ok()?["result"].take()).ok()
        }
        _ => serde_json::from_str(stdout.lines().rfind(|line| line.starts_with('{'))?).ok(),
    }
}

/// The end of a failed command's messages, without Java's stack frames.
fn cause(stderr: &str) -> String {
    let lines: Vec<_> =
        stderr.lines().filter(|line| !line.starts_with('\t') && line.contains(char::is_alphabetic)).collect();
    format!("failed: {}", lines[lines.len().saturating_sub(6)..].join("\n"))
}
