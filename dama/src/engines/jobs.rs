//! Runs a model's chain of jobs on either of NEWT's two MapReduce engines.

use std::io::Write;

use newt::mapreduce::{Dataset, Iterative, Jobs, Pairs, Records, Round, Source, Text};
use newt::{Blocks, Result};
use serde::{Deserialize, Serialize};

use super::chain::{Driver, Framework};
use super::tasks::{Emit, JobSpec, OutputKind};
use crate::model::Model;
use crate::work::Slice;

#[derive(clap::Args, Serialize, Deserialize)]
pub(super) struct JobsProgram {
    #[arg(skip)]
    pub model: Model,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct State {
    driver: Driver,
    slices: Option<Dataset<Slice>>,
    iterations: u64,
}

impl Iterative for JobsProgram {
    type Cached = ();
    type State = State;

    fn start(&self, jobs: &mut Jobs) -> Result<((), State)> {
        let mut slices = None;
        let driver = Driver::generate(self.model.data, &mut NewtJobs { jobs, slices: &mut slices })?;
        Ok(((), State { driver, slices, iterations: 0 }))
    }

    fn round(&self, _: &(), state: &mut State, jobs: &mut Jobs) -> Result<Round> {
        let State { driver, slices, iterations } = state;
        let Some(phase) = self.model.phase_of(*iterations) else { return Ok(Round::Finish) };
        driver.iterate(phase, &mut NewtJobs { jobs, slices })?;
        *iterations += 1;
        jobs.progress(*iterations as f64 / self.model.iterations() as f64, "iterations", *iterations as f64);
        Ok(Round::Again)
    }

    fn finish(&self, _: &(), state: &State, jobs: &mut Jobs) -> Result<()> {
        let State { driver, mut slices, .. } = state.clone();
        let outcome = driver.conclude(&self.model, &mut NewtJobs { jobs, slices: &mut slices })?;
        jobs.result(&outcome)
    }
}

struct NewtJobs<'a, 'j> {
    jobs: &'a mut Jobs<'j>,
    /// The slices are `None` until the first job has generated them.
    slices: &'a mut Option<Dataset<Slice>>,
}

impl Framework for NewtJobs<'_, '_> {
    fn run(&mut self, spec: &JobSpec) -> Result<Vec<Slice>> {
        let NewtJobs { jobs, slices } = self;
        let (parts, scratch) = (jobs.reducers(), jobs.scratch().to_owned());
        let owners = Blocks::new(spec.data.slices, parts);
        let map = |part: usize, emit: &mut Emit| {
            let Some(slices) = &**slices else {
                let mut empty = owners.range(part).map(|index| Slice::new(index, Vec::new()));
                return empty.try_for_each(|slice| spec.map(slice, &scratch, emit));
            };
            let mut part = slices.open(part)?;
            while let Some(slice) = part.next_record()? {
                spec.map(slice.clone(), &scratch, emit)?;
            }
            Ok(())
        };
        let name = spec.job.name();
        let output = if spec.output_kind() == OutputKind::Stored {
            jobs.map_only(name, 0..parts, |_, part, out: &mut Text| {
                map(part, &mut |_, slice| Ok(out.write_all(slice.words.bytes())?))
            })?;
            return Ok(Vec::new());
        } else if spec.has_reducers() {
            jobs.map(name, 0..parts, |_, part, out: &mut Pairs<usize, Slice>| {
                map(part, &mut |to, it| out.emit(&to, it))
            })
            .partition(|&slice, _| owners.owner(slice))
            .reduce(|_, &slice, records, out: &mut Records<Slice>| {
                out.push(spec.reduce(slice, records.collect())?)
            })?
        } else {
            jobs.map_only(name, 0..parts, |_, part, out: &mut Records<Slice>| {
                map(part, &mut |_, it| out.push(it))
            })?
        };
        if spec.output_kind() == OutputKind::Collected {
            return jobs.collect(&output);
        }
        **slices = Some(output);
        Ok(Vec::new())
    }
}
