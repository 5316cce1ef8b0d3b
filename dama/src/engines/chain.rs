//! Runs a model as a chain of MapReduce jobs, one for each step that changes the slices or reads from them.
//! Kernels, scatters and broadcasts get no job: they are deferred to the maps of the next job.

use anyhow::ensure;
use newt::Result;
use serde::{Deserialize, Serialize};

use super::tasks::{Backlog, Job, JobSpec, OutputKind, Pending};
use crate::model::{Combine, Data, Model, Phase, Step};
use crate::work::{Outcome, Root, Slice};

/// When more steps than this are deferred, an extra job runs them, so that a [`JobSpec`] stays small.
const MAX_BACKLOG_STEPS: usize = 10_000;

/// A MapReduce framework that holds the slices between jobs.
pub(super) trait Framework {
    /// Runs a job over the current slices. Returns its records, in any order, if the driver collects them.
    fn run(&mut self, spec: &JobSpec) -> Result<Vec<Slice>>;
}

/// Turns a model's steps into jobs, and acts as the root of gathers and scatters.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Driver {
    data: Data,
    root: Root,
    backlog: Backlog,
}

impl Driver {
    pub fn generate(data: Data, framework: &mut impl Framework) -> Result<Driver> {
        let mut driver = Driver { data, root: Root::default(), backlog: Backlog::default() };
        driver.run(Job::Generate, framework)?;
        Ok(driver)
    }

    pub fn iterate(&mut self, phase: &Phase, framework: &mut impl Framework) -> Result<()> {
        let data = self.data;
        for step in &phase.steps {
            let pending = match *step {
                Step::Local(ref work) => Some(Pending::Local(work.clone())),
                Step::Update => self.run(Job::Update, framework).map(|_| None)?,
                Step::Scatter(objects) => {
                    Some(Pending::Scatter(self.root.generate_objects(&data, objects).into()))
                }
                Step::Broadcast(objects) => {
                    Some(Pending::Broadcast(self.root.generate_objects(&data, objects).into()))
                }
                Step::Exchange(links, objects) => {
                    self.run(Job::Exchange(links.among(data.slices)?, objects * data.width()), framework)?;
                    None
                }
                Step::AllToAll(percent) => self.run(Job::AllToAll(percent), framework).map(|_| None)?,
                Step::Collect { combine, everywhere } => {
                    let mut all = Vec::new();
                    for record in self.run(Job::Collect(combine), framework)? {
                        combine.merge(&mut all, &record.words);
                    }
                    self.root.absorb(&all);
                    everywhere.then(|| Pending::Broadcast(all.into()))
                }
            };
            self.backlog.steps.extend(pending);
        }
        // Scatters and broadcasts synchronise too, so they may not be deferred over many iterations.
        let sent = self.backlog.steps.iter().filter(|step| !matches!(step, Pending::Local(_))).count();
        if self.backlog.steps.len() > MAX_BACKLOG_STEPS || sent > phase.steps.len() {
            self.run(Job::Collect(Combine::Gather(0)), framework)?;
        }
        std::thread::sleep(phase.sleep);
        Ok(())
    }

    pub fn conclude(mut self, model: &Model, framework: &mut impl Framework) -> Result<Outcome> {
        let final_records = self.run(Job::Conclude(model.final_results), framework)?;
        if model.final_results.store {
            self.run(Job::Store, framework)?;
        }
        Ok(self.root.conclude(model, &final_records))
    }

    /// Runs a job with the deferred steps, and returns the records that it collected, ordered by slice.
    fn run(&mut self, job: Job, framework: &mut impl Framework) -> Result<Vec<Slice>> {
        let spec = JobSpec { data: self.data, backlog: std::mem::take(&mut self.backlog), job };
        let mut collected = framework.run(&spec)?;
        if spec.output_kind() == OutputKind::Collected {
            collected.sort_by_key(|record| record.index);
            let is_complete = collected.iter().map(|record| record.index).eq(0..self.data.slices);
            ensure!(is_complete, "a job lost or repeated a slice");
            self.backlog.digests = collected.iter().map(|record| record.digest).collect();
        }
        Ok(collected)
    }
}
