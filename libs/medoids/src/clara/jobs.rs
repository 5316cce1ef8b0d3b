//! CLARA as two MapReduce jobs: one solves the samples, and one scores their medoids on all points.

use anyhow::{Context, ensure};
use newt::Result;
use newt::mapreduce::{Jobs, Pairs, Records};
use newt_parallel::exact_sum::ExactSum;
use serde::{Deserialize, Serialize};

use super::{bytes_needed, farther, farthest, lowest, merged, solve_sample, without_repeats};
use crate::assign::losses;
use crate::distributed::{Distributed, InJobs};
use crate::init::too_few_distinct;
use crate::{PointSource, Points, Share, Status, Subset, assign, draw_sample};

/// CLARA in MapReduce jobs, with the same outcome as [`Sampling`](super::Sampling).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SamplingJobs<P> {
    k: usize,
    samples: usize,
    size: usize,
    /// Each sample's medoids, once they are solved.
    candidates: Vec<Subset<P>>,
    best: Option<Subset<P>>,
    /// The loss of the best sample's medoids.
    loss: f64,
}

impl<P: Points> SamplingJobs<P> {
    /// Plans `samples` samples of `size` points, from k to `total`. One sample suffices if it has all points.
    pub fn new(total: usize, k: usize, samples: usize, size: usize) -> Self {
        let samples = if size == total { 1 } else { samples };
        SamplingJobs { k, samples, size, candidates: Vec::new(), best: None, loss: f64::INFINITY }
    }

    /// The approximate peak memory of a task, besides the task's split.
    pub fn bytes_needed(&self, point_bytes: u64) -> u64 {
        bytes_needed(self.k, self.samples, self.size, point_bytes)
    }

    /// Solves the samples in the first call, and chooses the best medoids in the second. Fails if there are
    /// fewer than k distinct points.
    ///
    /// Cost: one job. Each repeat among the best medoids takes two more.
    pub fn advance(&mut self, jobs: &mut Jobs, source: &impl PointSource<P>) -> Result<()> {
        if self.candidates.is_empty() {
            self.candidates = self.solve(jobs, source)?;
        } else if self.best.is_none() {
            self.choose(&mut InJobs { jobs, source })?;
        }
        Ok(())
    }

    /// The medoids that won, once the search has finished.
    pub fn medoids(&self) -> Option<&Subset<P>> {
        self.best.as_ref()
    }

    /// How far the search has come. The iterations are the samples solved.
    pub fn status(&self) -> Status {
        let medoids = self.best.as_ref().map(|best| best.indices.clone()).unwrap_or_default();
        let (iterations, finished) = (self.candidates.len() as u64, self.best.is_some());
        let done = f64::from(u8::from(iterations > 0) + u8::from(finished)) / 2.0;
        Status { medoids, loss: self.loss, iterations, converged: finished, finished, done }
    }

    fn solve<S: PointSource<P>>(&self, jobs: &mut Jobs, source: &S) -> Result<Vec<Subset<P>>> {
        let (Self { k, samples, size, .. }, seed) = (self, jobs.seed());
        let solved = jobs
            .map("solve samples", source, |_, split, out: &mut Pairs<usize, Subset<P>>| {
                let share = S::share(&split);
                (0..*samples).try_for_each(|number| {
                    let drawn = draw_sample(share.total(), *size, seed, number);
                    out.emit(&number, share.subset(&share.own(&drawn)))
                })
            })
            // Each reducer gets a contiguous block of samples, so that reducer order is sample order.
            .partition(|number, reducers| number / samples.div_ceil(reducers))
            .reduce(|task, _, pieces, out: &mut Records<Subset<P>>| {
                let sample = pieces.reduce(Subset::concat).context("a sample is empty")?;
                task.check()?;
                out.push(solve_sample(&sample, *k, seed))
            })?;
        jobs.collect(&solved)
    }

    fn choose(&mut self, input: &mut impl Distributed<P>) -> Result<()> {
        let candidates: Vec<P> = self.candidates.iter().map(|medoids| medoids.points.clone()).collect();
        let score = |share: &Share<P>| losses(share.points(), 0..share.points().len(), &candidates);
        let (best, loss) = lowest(input.fold("score samples", score, merged)?.iter().map(ExactSum::value));
        let mut medoids = self.candidates[best].select(&without_repeats(&candidates[best]));
        while medoids.indices.len() < self.k {
            let own = |share: &Share<P>| {
                farthest(&assign(share.points(), &medoids.points).distances, share.first())
            };
            let (distance, index) = input.fold("find the farthest point", own, farther)?;
            ensure!(distance > 0.0, too_few_distinct(self.k, medoids.indices.len()));
            medoids = medoids.concat(Subset { indices: vec![index], points: input.fetch(&[index])? });
        }
        (self.best, self.loss) = (Some(medoids.sorted()), loss);
        Ok(())
    }
}
