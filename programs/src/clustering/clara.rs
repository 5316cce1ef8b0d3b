//! `clara`: k-medoids from samples.

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use newt::mapreduce::{Iterative, Jobs, Round};
use newt::{Choice, Comm, Engine, Next, Output, Program, Result};
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::dataset::Dataset;
use super::report;
use super::splits::Splits;
use super::task::{Kind, Task};
use newt_medoids::{Points, Sampling, SamplingJobs, Shares};

const LEAST_DEFAULT_SAMPLE: usize = 1000;
const DEFAULT_SAMPLE_PER_CLUSTER: usize = 40;

/// Clusters any number of rows around k of them, found in random samples.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub struct Clara {
    #[command(flatten)]
    task: Task,

    /// The number of samples
    #[arg(long, value_name = "S", default_value = "16", value_parser = value_parser!(u32).range(1..))]
    samples: u32,

    /// The points in each sample, at least K [default: 1000 or 40 times K, whichever is more]
    #[arg(long, value_name = "M")]
    sample_size: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Search,
}

impl Clara {
    fn sample_size(&self) -> usize {
        self.sample_size.unwrap_or(LEAST_DEFAULT_SAMPLE.max(DEFAULT_SAMPLE_PER_CLUSTER * self.task.k()))
    }
}

impl Program for Clara {
    type Fixed = Dataset;
    type State = Sampling<AnyPoints>;
    type Stage = Stage;

    fn validate(&self) -> Result<()> {
        ensure!(self.sample_size() >= self.task.k(), "--sample-size must be at least --k, {}", self.task.k());
        self.task.validate()
    }

    fn start(&self, comm: &mut Comm) -> Result<(Dataset, Self::State, Stage)> {
        let data = Dataset::read(comm, &self.task)?;
        let (k, samples, seed) = (self.task.k(), self.samples as usize, comm.seed());
        let search = Sampling::new(comm, &data.share, k, samples, self.sample_size(), seed)?;
        let (points, size) = (data.share.points().len(), self.sample_size().min(data.share.total()));
        let what = format!("clara with {points} points on a rank, and {samples} samples of {size},");
        // A row of distances has half the matrix's width on average, and is held encoded and decoded.
        let row_bytes = if matches!(self.task.kind(), Kind::Distances) {
            data.share.total() * size_of::<f64>()
        } else {
            0
        };
        let rows = (row_bytes as u64).saturating_mul((size + samples * k) as u64);
        memory::require(
            comm,
            search.bytes_needed().saturating_add(rows).saturating_add(data.bytes()),
            &what,
        )?;
        Ok((data, search, Stage::Search))
    }

    fn step(
        &self,
        _: Stage,
        data: &Dataset,
        search: &mut Self::State,
        comm: &mut Comm,
    ) -> Result<Next<Stage>> {
        search.advance(comm, &data.share)?;
        let status = search.status();
        comm.progress(status.done, "samples solved", status.iterations as f64);
        Ok(if status.finished { Next::Finish } else { Next::Stage(Stage::Search) })
    }

    fn finish(&self, data: &Dataset, search: &Self::State, comm: &mut Comm, out: &mut Output) -> Result<()> {
        report::write(comm, out, &self.task, data, &search.status())
    }
}

impl Iterative for Clara {
    type Cached = Splits;
    type State = SamplingJobs<AnyPoints>;

    fn validate(&self) -> Result<()> {
        Program::validate(self)
    }

    fn start(&self, jobs: &mut Jobs) -> Result<(Splits, Self::State)> {
        let data = Splits::read(jobs, &self.task)?;
        let (samples, size) = (self.samples as usize, self.sample_size().min(data.total()));
        let search = SamplingJobs::new(data.total(), self.task.k(), samples, size);
        let what = format!("clara with {} points, and {samples} samples of {size},", data.total());
        data.require_memory(jobs, &self.task, search.bytes_needed(data.point_bytes()), &what)?;
        Ok((data, search))
    }

    fn round(&self, data: &Splits, search: &mut Self::State, jobs: &mut Jobs) -> Result<Round> {
        search.advance(jobs, data)?;
        let status = search.status();
        jobs.progress(status.done, "samples solved", status.iterations as f64);
        Ok(if status.finished { Round::Finish } else { Round::Again })
    }

    fn finish(&self, data: &Splits, search: &Self::State, jobs: &mut Jobs) -> Result<()> {
        let medoids = search.medoids().context("the search has not finished")?;
        report::write_in_jobs(jobs, &self.task, data, medoids, &search.status())
    }
}

impl Choice for Clara {
    fn engine(self) -> Result<Engine> {
        self.task.engine.select(self)
    }
}
