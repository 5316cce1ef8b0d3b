//! `pam`: k-medoids over all points, by swaps on ranks, or by the alternating method on any engine.

use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::{Args, ValueEnum};
use newt::mapreduce::{Iterative, Jobs, Round};
use newt::{Choice, Comm, Engine, Next, Output, Program, Result};
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::args::CommonArgs;
use super::dataset::Dataset;
use super::splits::Splits;
use super::{Stage, report};
use newt_medoids::{
    Alternating, AlternatingJobs, Init, PointSource, Points, Share, Status, Swap, initial_medoids,
};

/// If the rest of a search would take longer than this, a notice recommends `clara`.
const LONG_WAIT: Duration = Duration::from_secs(3600);
/// An estimate from a shorter search than this is mostly noise.
const MIN_MEASURED_TIME: Duration = Duration::from_secs(5);
/// A distance matrix is gathered in pieces, since its encoded copies would take more memory than the matrix.
const MAX_ROWS_IN_TRANSIT: usize = 128;

/// Clusters rows around k of them, the medoids, with or without a distance matrix.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub struct Pam {
    #[command(flatten)]
    #[serde(rename = "task")]
    args: CommonArgs,

    /// How to improve the medoids
    #[arg(long, value_enum, default_value = "swap")]
    method: Method,

    /// The medoids to start from
    #[arg(long, value_enum, default_value = "build")]
    init: Init,

    /// Stop after this many passes over the points
    #[arg(long, value_name = "N", default_value = "100")]
    max_iterations: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
enum Method {
    /// Swap medoids with other rows until no swap lowers the loss, as R's pam does
    Swap,
    /// Move each medoid to its cluster's most central member; the loss can be far above swap's
    Alternating,
}

/// This rank's input and, for the swap method, the points of all ranks.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    data: Dataset,
    all: AnyPoints,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Search {
    solver: Solver,
    /// How long the search has run. The time affects only the notice, and never the result.
    time: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
enum Solver {
    Swap(Swap),
    Alternating(Alternating<AnyPoints>),
}

impl Search {
    fn status(&self) -> Status {
        match &self.solver {
            Solver::Swap(solver) => solver.status(),
            Solver::Alternating(solver) => solver.status(),
        }
    }
}

impl Pam {
    fn require_memory(&self, comm: &mut Comm, data: &Dataset) -> Result<()> {
        let (own, points, k) = (data.share.points(), data.share.total(), self.args.k());
        let (bytes, what) = match self.method {
            Method::Swap => {
                let [all, shared] =
                    comm.all_reduce([own.bytes(), own.shared_bytes()], |a, b| [a[0] + b[0], a[1] + b[1]])?;
                // A single rank needs no second copy of a distance matrix, since lists share their rows.
                let gathered = if comm.ranks() > 1 { shared } else { 0 };
                let bytes = Swap::bytes_needed(points, all, k) + gathered;
                (bytes, format!("pam, which unlike clara holds all {points} points on every rank,"))
            }
            Method::Alternating => {
                let bytes = Alternating::bytes_needed(&data.share, k) + 2 * own.shared_bytes();
                (bytes, format!("pam on {points} points"))
            }
        };
        memory::require(comm, bytes.saturating_add(data.bytes()), &what)
    }
}

impl Program for Pam {
    type Fixed = Problem;
    type State = Search;
    type Stage = Stage;

    fn validate(&self) -> Result<()> {
        self.args.validate()
    }

    fn start(&self, comm: &mut Comm) -> Result<(Problem, Search, Stage)> {
        let data = Dataset::read(comm, &self.args)?;
        self.require_memory(comm, &data)?;
        let (share, seed) = (&data.share, comm.seed());
        let medoids = initial_medoids(comm, share, self.args.k(), self.init, seed)?;
        let (solver, all) = match self.method {
            Method::Swap => {
                let all = all_points(comm, share)?;
                (Solver::Swap(Swap::new(comm, &all, medoids, self.max_iterations, seed)?), all)
            }
            Method::Alternating => {
                let solver = Alternating::new(comm, share, medoids, self.max_iterations)?;
                (Solver::Alternating(solver), share.points().select(&[]))
            }
        };
        Ok((Problem { data, all }, Search { solver, time: Duration::ZERO }, Stage::Search))
    }

    fn step(&self, _: Stage, problem: &Problem, search: &mut Search, comm: &mut Comm) -> Result<Next<Stage>> {
        let began = Instant::now();
        match &mut search.solver {
            Solver::Swap(solver) => solver.advance(comm, &problem.all)?,
            Solver::Alternating(solver) => solver.advance(comm, &problem.data.share)?,
        }
        search.time += began.elapsed();
        let status = search.status();
        comm.progress(status.done, "loss", status.loss);
        if comm.rank() == 0 && is_long_wait(search.time, status.done) {
            comm.notice(
                "this may take more than an hour; clara finds nearly as good medoids from samples, \
                 in a time that is linear in the rows",
            );
        }
        Ok(Next::stage_if(!status.finished, Stage::Search))
    }

    fn finish(&self, problem: &Problem, search: &Search, comm: &mut Comm, out: &mut Output) -> Result<()> {
        report::write(comm, out, &self.args, &problem.data, &search.status())
    }
}

impl Iterative for Pam {
    type Cached = Splits;
    type State = AlternatingJobs<AnyPoints>;

    fn validate(&self) -> Result<()> {
        ensure!(
            self.method == Method::Alternating,
            "--method swap, the default, runs only on --engine bsp; give --method alternating"
        );
        self.args.validate()
    }

    fn start(&self, jobs: &mut Jobs) -> Result<(Splits, Self::State)> {
        let data = Splits::read(jobs, &self.args)?;
        let (points, k) = (data.total(), self.args.k());
        // The largest cluster has at least the mean size, and its reducer holds it twice.
        let cluster = 2 * points.div_ceil(k) as u64 * (data.point_bytes + size_of::<usize>() as u64);
        data.require_memory(jobs, &self.args, cluster, &format!("pam on {points} points"))?;
        let may_repeat = self.init == Init::First && !self.args.has_current_stages;
        let search = AlternatingJobs::new(jobs, &data, k, self.init, may_repeat, self.max_iterations)?;
        Ok((data, search))
    }

    fn round(&self, data: &Splits, search: &mut Self::State, jobs: &mut Jobs) -> Result<Round> {
        search.advance(jobs, data)?;
        let status = search.status();
        jobs.progress(status.done, "loss", status.loss);
        Ok(if status.finished { Round::Finish } else { Round::Again })
    }

    fn finish(&self, data: &Splits, search: &Self::State, jobs: &mut Jobs) -> Result<()> {
        report::write_in_jobs(jobs, &self.args, data, search.medoids(), &search.status())
    }
}

impl Choice for Pam {
    fn engine(self) -> Result<Engine> {
        self.args.engine.select(self)
    }
}

/// Gives every rank all points.
fn all_points(comm: &mut Comm, share: &Share<AnyPoints>) -> Result<AnyPoints> {
    if !matches!(share.points(), AnyPoints::Distances(_)) {
        return share.fetch_all(comm);
    } else if comm.ranks() == 1 {
        return Ok(share.points().clone());
    }
    let mut all = share.points().select(&[]);
    for indices in Vec::from_iter(0..share.total()).chunks(MAX_ROWS_IN_TRANSIT) {
        all.append(&share.fetch(comm, indices)?);
    }
    Ok(all)
}

/// Whether the rest of the search takes long, if the fraction `done` took `time`.
fn is_long_wait(time: Duration, done: f64) -> bool {
    let is_measured = time >= MIN_MEASURED_TIME && done > 0.0;
    is_measured && time.as_secs_f64() * (1.0 - done) > LONG_WAIT.as_secs_f64() * done
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_measured_pace_predicts_a_long_wait() {
        let long = |seconds, done| is_long_wait(Duration::from_secs(seconds), done);
        assert!(long(10, 0.002) && long(4000, 0.5));
        assert!(!long(10, 0.003) && !long(9000, 0.9) && !long(1, 1e-6) && !long(10, 0.0));
    }
}
