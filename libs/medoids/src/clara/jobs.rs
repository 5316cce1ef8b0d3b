//! CLARA as two MapReduce jobs: one solves the samples, and one scores their medoids on all points.

use anyhow::{Context, ensure};
use newt::Result;
use newt::mapreduce::{Jobs, Pairs, Records};
use newt_parallel::exact_sum::ExactSum;
use serde::{Deserialize, Serialize};

use super::{bytes_needed, draw_sample, farther, farthest, lowest, merged, without_repeats};
use crate::assign::losses;
use crate::init::too_few_distinct;
use crate::spread::{InJobs, Spread};
use crate::{Chosen, Points, Share, Shares, Status, assign, solve_alone};

/// The search of [`Sampling`](super::Sampling), with the same outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SamplingJobs<P> {
    k: usize,
    samples: usize,
    size: usize,
    /// Each sample's medoids, once they are solved.
    candidates: Vec<Chosen<P>>,
    best: Option<Chosen<P>>,
    /// The least loss of a sample's medoids.
    loss: f64,
}

impl<P: Points> SamplingJobs<P> {
    /// Plans `samples` samples of `size` points, from k to `total`. If that is all points, there is one sample.
    pub fn new(total: usize, k: usize, samples: usize, size: usize) -> Self {
        let samples = if size == total { 1 } else { samples };
        SamplingJobs { k, samples, size, candidates: Vec::new(), best: None, loss: f64::INFINITY }
    }

    /// About the most memory that a task takes, besides its split.
    pub fn bytes_needed(&self, point_bytes: u64) -> u64 {
        bytes_needed(self.k, self.samples, self.size, point_bytes)
    }

    /// Solves the samples or, once they are solved, chooses among them. It fails if the points have fewer than k
    /// distinct ones.
    ///
    /// Cost: one job. Each repeat among the best medoids takes two more.
    pub fn advance(&mut self, jobs: &mut Jobs, shares: &impl Shares<P>) -> Result<()> {
        if self.candidates.is_empty() {
            self.candidates = self.solve(jobs, shares)?;
        } else if self.best.is_none() {
            self.choose(&mut InJobs { jobs, shares })?;
        }
        Ok(())
    }

    /// The medoids that won, once the search has finished.
    pub fn medoids(&self) -> Option<&Chosen<P>> {
        self.best.as_ref()
    }

    /// How far the search has come. Its iterations are the samples solved.
    pub fn status(&self) -> Status {
        let medoids = self.best.as_ref().map(|best| best.indices.clone()).unwrap_or_default();
        let (iterations, finished) = (self.candidates.len() as u64, self.best.is_some());
        let done = f64::from(u8::from(iterations > 0) + u8::from(finished)) / 2.0;
        Status { medoids, loss: self.loss, iterations, converged: finished, finished, done }
    }

    fn solve<S: Shares<P>>(&self, jobs: &mut Jobs, shares: &S) -> Result<Vec<Chosen<P>>> {
        let (Self { k, samples, size, .. }, seed) = (self, jobs.seed());
        let solved = jobs
            .map("solve samples", shares, |_, split, out: &mut Pairs<usize, Chosen<P>>| {
                let share = S::share(&split);
                (0..*samples).try_for_each(|number| {
                    let drawn = draw_sample(share.total(), *size, seed, number);
                    out.emit(&number, Chosen::within(share, &share.own(&drawn)))
                })
            })
            // In runs, so that the reducers' order is the samples'.
            .partition(|number, reducers| number / samples.div_ceil(reducers))
            .reduce(|task, _, pieces, out: &mut Records<Chosen<P>>| {
                let sample = pieces.reduce(Chosen::followed_by).context("a sample is empty")?;
                task.check()?;
                let places = solve_alone(&sample.points, *k, seed);
                let indices = places.iter().map(|&place| sample.indices[place]).collect();
                out.push(Chosen { indices, points: sample.points.select(&places) })
            })?;
        jobs.collect(&solved)
    }

    fn choose(&mut self, spread: &mut impl Spread<P>) -> Result<()> {
        let candidates: Vec<P> = self.candidates.iter().map(|medoids| medoids.points.clone()).collect();
        let score = |share: &Share<P>| losses(share.points(), 0..share.points().len(), &candidates);
        let (best, loss) = lowest(spread.fold("score samples", score, merged)?.iter().map(ExactSum::value));
        let Chosen { indices, points } = &self.candidates[best];
        let places = without_repeats(&Vec::from_iter(0..indices.len()), points);
        let mut medoids = Chosen {
            indices: places.iter().map(|&place| indices[place]).collect(),
            points: points.select(&places),
        };
        while medoids.indices.len() < self.k {
            let own = |share: &Share<P>| {
                farthest(&assign(share.points(), &medoids.points).distances, share.first())
            };
            let (distance, index) = spread.fold("find the farthest point", own, farther)?;
            ensure!(distance > 0.0, too_few_distinct(self.k, medoids.indices.len()));
            medoids = medoids.followed_by(Chosen { indices: vec![index], points: spread.fetch(&[index])? });
        }
        (self.best, self.loss) = (Some(Chosen::sorted(medoids.indices, &medoids.points)), loss);
        Ok(())
    }
}
