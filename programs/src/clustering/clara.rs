//! `clara`: k-medoids by CLARA, which solves random samples, as a BSP program and as MapReduce jobs.

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use newt::mapreduce::{Iterative, Jobs, Round};
use newt::{Choice, Comm, Engine, Next, Output, Program, Result};
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::args::{CommonArgs, Kind};
use super::dataset::Dataset;
use super::splits::Splits;
use super::{Stage, report};
use newt_medoids::{PointSource, Points, Sampling, SamplingJobs};

const MIN_DEFAULT_POINTS: usize = 1000;
const DEFAULT_POINTS_PER_MEDOID: usize = 40;

type Search = Sampling<AnyPoints>;

/// Clusters any number of rows around k of them, found in random samples.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub struct Clara {
    #[command(flatten)]
    #[serde(rename = "task")]
    args: CommonArgs,

    /// The number of samples
    #[arg(long, value_name = "S", default_value = "16", value_parser = value_parser!(u32).range(1..))]
    samples: u32,

    /// The points in each sample, at least K [default: 1000 or 40 times K, whichever is more]
    #[arg(long, value_name = "M")]
    sample_size: Option<usize>,
}

impl Clara {
    fn sample_size(&self) -> usize {
        self.sample_size.unwrap_or(MIN_DEFAULT_POINTS.max(DEFAULT_POINTS_PER_MEDOID * self.args.k()))
    }
}

impl Program for Clara {
    type Fixed = Dataset;
    type State = Search;
    type Stage = Stage;

    fn validate(&self) -> Result<()> {
        ensure!(self.sample_size() >= self.args.k(), "--sample-size must be at least --k, {}", self.args.k());
        self.args.validate()
    }

    fn start(&self, comm: &mut Comm) -> Result<(Dataset, Search, Stage)> {
        let data = Dataset::read(comm, &self.args)?;
        let (k, samples, seed) = (self.args.k(), self.samples as usize, comm.seed());
        let search = Sampling::new(comm, &data.share, k, samples, self.sample_size(), seed)?;
        let (points, size) = (data.share.points().len(), self.sample_size().min(data.share.total()));
        let what = format!("clara with {points} points on a rank, and {samples} samples of {size},");
        // A row of a distance matrix has half the matrix's width on average, and is held encoded and decoded.
        let is_matrix = matches!(self.args.kind(), Kind::Distances);
        let row_bytes = if is_matrix { (data.share.total() * size_of::<f64>()) as u64 } else { 0 };
        let rows = row_bytes.saturating_mul((size + samples * k) as u64);
        let bytes = search.bytes_needed().saturating_add(rows).saturating_add(data.bytes());
        memory::require(comm, bytes, &what)?;
        Ok((data, search, Stage::Search))
    }

    fn step(&self, _: Stage, data: &Dataset, search: &mut Search, comm: &mut Comm) -> Result<Next<Stage>> {
        search.advance(comm, &data.share)?;
        let status = search.status();
        comm.progress(status.done, "samples solved", status.iterations as f64);
        Ok(Next::stage_if(!status.finished, Stage::Search))
    }

    fn finish(&self, data: &Dataset, search: &Search, comm: &mut Comm, out: &mut Output) -> Result<()> {
        report::write(comm, out, &self.args, data, &search.status())
    }
}

impl Iterative for Clara {
    type Cached = Splits;
    type State = SamplingJobs<AnyPoints>;

    fn validate(&self) -> Result<()> {
        Program::validate(self)
    }

    fn start(&self, jobs: &mut Jobs) -> Result<(Splits, Self::State)> {
        let data = Splits::read(jobs, &self.args)?;
        let (samples, size) = (self.samples as usize, self.sample_size().min(data.total()));
        let search = SamplingJobs::new(data.total(), self.args.k(), samples, size);
        let what = format!("clara with {} points, and {samples} samples of {size},", data.total());
        data.require_memory(jobs, &self.args, search.bytes_needed(data.point_bytes), &what)?;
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
        report::write_in_jobs(jobs, &self.args, data, medoids, &search.status())
    }
}

impl Choice for Clara {
    fn engine(self) -> Result<Engine> {
        self.args.engine.select(self)
    }
}
