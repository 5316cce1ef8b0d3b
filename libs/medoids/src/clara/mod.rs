//! CLARA (Kaufman and Rousseeuw, 1990): the best medoids of several random samples.

mod jobs;

use std::ops::Range;

use anyhow::ensure;
use newt::{Comm, Result};
use newt_parallel::exact_sum::ExactSum;
use newt_parallel::stage;
use serde::{Deserialize, Serialize};

pub use self::jobs::SamplingJobs;
use crate::assign::losses;
use crate::init::too_few_distinct;
use crate::{Points, Share, Status, Subset, Swap, assign, draw_sample, solve_locally};

/// A rank's most work in one call of `advance`, as distances times their cost. It takes some tenths of a second.
const WORK_PER_CALL: u64 = 20_000_000_000;
/// The cost per byte of a distance between texts, relative to that of a distance between vectors.
const TEXT_COST: f64 = 100.0;
/// Solving a sample takes about as long as this many distances for each pair of its points.
const DISTANCES_PER_PAIR: f64 = 20.0;
const EXACT_SUM_BYTES: u64 = 2048;

/// CLARA on ranks: it solves random samples in parallel, and keeps the medoids with the lowest loss over all
/// points. The points stay distributed over the ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sampling<P> {
    plan: Plan,
    /// Each solved sample's medoids, as ascending indices and as points.
    indices: Vec<Vec<usize>>,
    candidates: Vec<P>,
    /// How many of the plan's slices of this rank's points have been added to `losses`.
    slices_scored: usize,
    losses: Vec<ExactSum>,
    /// The medoids that won, and their loss.
    best: Option<(Vec<usize>, f64)>,
}

/// The work, and its division into calls of `advance`. The division does not change the outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Plan {
    k: usize,
    samples: usize,
    size: usize,
    seed: u64,
    point_bytes: u64,
    samples_per_rank_and_call: usize,
    slices: usize,
    /// The fraction of the time that solving the samples takes, as opposed to scoring their medoids.
    solving_fraction: f64,
}

impl<P: Points> Sampling<P> {
    /// Plans `samples` samples of `size` points. If that is all points, there is one sample.
    ///
    /// Cost: one all-reduce of two numbers.
    pub fn new(
        comm: &mut Comm,
        share: &Share<P>,
        k: usize,
        samples: usize,
        size: usize,
        seed: u64,
    ) -> Result<Self> {
        let (points, size) = (share.points(), size.min(share.total()));
        ensure!((1..=size).contains(&k), "k is {k}, but must be from 1 to the {size} points of a sample");
        ensure!(samples > 0, "there must be a sample");
        let samples = if size == share.total() { 1 } else { samples };
        let (bytes, max_points) =
            comm.all_reduce((points.bytes(), points.len()), |a, b| (a.0 + b.0, a.1.max(b.1)))?;
        let point_bytes = bytes.div_ceil(share.total() as u64).max(1);
        let distance = point_bytes as f64 * if points.as_vectors().is_some() { 1.0 } else { TEXT_COST };
        let one_sample = distance * DISTANCES_PER_PAIR * size as f64 * size as f64;
        let solving = one_sample * samples.div_ceil(comm.ranks()) as f64;
        let scoring = distance * max_points as f64 * samples as f64 * k as f64;
        let work = stage::max_work(WORK_PER_CALL, comm.ranks()) as f64;
        let plan = Plan {
            k,
            samples,
            size,
            seed,
            point_bytes,
            samples_per_rank_and_call: ((work / one_sample) as usize).clamp(1, 64),
            slices: ((scoring / work).ceil() as usize).clamp(1, max_points),
            solving_fraction: solving / (solving + scoring),
        };
        let (indices, candidates, losses) = Default::default();
        Ok(Sampling { plan, indices, candidates, slices_scored: 0, losses, best: None })
    }

    /// The approximate peak memory of the search on a rank, besides the rank's points.
    pub fn bytes_needed(&self) -> u64 {
        let Plan { k, samples, size, point_bytes, .. } = self.plan;
        bytes_needed(k, samples, size, point_bytes)
    }

    /// Solves some samples or, once all are solved, scores their medoids on some points. Call this method
    /// until the status says that the search has finished. Fails if there are fewer than k distinct points.
    ///
    /// Cost: to solve, an all-to-all of the samples and an all-gather of their medoids. Scoring ends with an
    /// all-reduce of 2 KiB per sample. Each repeat among the best medoids takes two more supersteps.
    pub fn advance(&mut self, comm: &mut Comm, share: &Share<P>) -> Result<()> {
        let solved = self.candidates.len();
        if solved < self.plan.samples {
            let end = self.plan.samples.min(solved + self.plan.samples_per_rank_and_call * comm.ranks());
            self.solve(comm, share, solved..end)?;
        } else if self.best.is_none() {
            self.score_slice(share.points());
            if self.slices_scored == self.plan.slices {
                self.best = Some(self.choose(comm, share)?);
            }
        }
        Ok(())
    }

    /// How far the search has come. The iterations are the samples solved. Until the search has finished, the
    /// status has no medoids and an infinite loss.
    pub fn status(&self) -> Status {
        let Plan { samples, slices, solving_fraction, .. } = self.plan;
        let (medoids, loss) = self.best.clone().unwrap_or((Vec::new(), f64::INFINITY));
        let (solved, finished) = (self.candidates.len(), self.best.is_some());
        let to_solve = solving_fraction * (samples - solved) as f64 / samples as f64;
        let to_score = (1.0 - solving_fraction) * (slices - self.slices_scored) as f64 / slices as f64;
        let done = (1.0 - to_solve - to_score).max(0.0);
        Status { medoids, loss, iterations: solved as u64, converged: finished, finished, done }
    }

    /// Solves these samples. Each rank gets a contiguous block, so that rank order is sample order.
    fn solve(&mut self, comm: &mut Comm, share: &Share<P>, numbers: Range<usize>) -> Result<()> {
        let Plan { k, size, seed, .. } = self.plan;
        let indices_of = |number| draw_sample(share.total(), size, seed, number);
        let per_rank = numbers.len().div_ceil(comm.ranks());
        let samples_of = |rank: usize| numbers.clone().skip(rank * per_rank).take(per_rank);
        let piece = |number| share.points().select(&share.own(&indices_of(number)));
        let pieces: Vec<Vec<P>> = (0..comm.ranks()).map(|to| samples_of(to).map(piece).collect()).collect();
        let mut by_sender: Vec<_> = comm.all_to_all(&pieces)?.into_iter().map(Vec::into_iter).collect();
        drop(pieces);

        let mut solved = Vec::new();
        for number in samples_of(comm.rank()) {
            comm.check()?;
            let points = share.join(by_sender.iter_mut().filter_map(Iterator::next));
            solved.push(solve_sample(&Subset { indices: indices_of(number), points }, k, seed));
        }
        for Subset { indices, points } in comm.all_gather(&solved)?.into_iter().flatten() {
            self.indices.push(indices);
            self.candidates.push(points);
        }
        Ok(())
    }

    fn score_slice(&mut self, points: &P) {
        let start = |slice: usize| points.len().min(slice * points.len().div_ceil(self.plan.slices));
        let more = losses(points, start(self.slices_scored)..start(self.slices_scored + 1), &self.candidates);
        self.losses = merged(more, std::mem::take(&mut self.losses));
        self.slices_scored += 1;
    }

    fn choose(&mut self, comm: &mut Comm, share: &Share<P>) -> Result<(Vec<usize>, f64)> {
        let totals = comm.all_reduce(std::mem::take(&mut self.losses), merged)?;
        let (best, loss) = lowest(totals.iter().map(ExactSum::value));
        let (k, indices) = (self.plan.k, &self.indices[best]);
        let distinct = Vec::from_iter(without_repeats(&self.candidates[best]).iter().map(|&at| indices[at]));
        if distinct.len() == k { Ok((distinct, loss)) } else { fill_up(comm, share, distinct, k) }
    }
}

fn solve_sample<P: Points>(sample: &Subset<P>, k: usize, seed: u64) -> Subset<P> {
    sample.select(&solve_locally(&sample.points, k, seed))
}

fn bytes_needed(k: usize, samples: usize, size: usize, point_bytes: u64) -> u64 {
    let with_index = point_bytes + size_of::<usize>() as u64;
    let candidates = (k as u64 * with_index + EXACT_SUM_BYTES).saturating_mul(samples as u64);
    let sample = size as u64 * with_index + Swap::bytes_needed(size, size as u64 * point_bytes, k);
    // A checkpoint copies the candidates.
    candidates.saturating_mul(2).saturating_add(sample)
}

/// The position and the value of the lowest loss. Of equal losses, the first wins.
fn lowest(losses: impl Iterator<Item = f64>) -> (usize, f64) {
    losses.enumerate().fold((0, f64::INFINITY), |best, next| if next.1 < best.1 { next } else { best })
}

/// The distance and the index of a share's farthest point. Of equally far points, the first wins.
fn farthest(distances: &[f64], first: usize) -> (f64, usize) {
    distances.iter().copied().zip(first..).fold((0.0, 0), farther)
}

fn farther(left: (f64, usize), right: (f64, usize)) -> (f64, usize) {
    if right.0 > left.0 { right } else { left }
}

fn merged(mut sums: Vec<ExactSum>, more: Vec<ExactSum>) -> Vec<ExactSum> {
    sums.iter_mut().zip(&more).for_each(|(sum, more)| sum.merge(more));
    sums
}

/// The positions of the medoids that differ from all medoids before them.
fn without_repeats<P: Points>(medoids: &P) -> Vec<usize> {
    let first_equal = assign(medoids, medoids).clusters;
    (0..medoids.len()).filter(|&position| first_equal[position] as usize == position).collect()
}

/// Adds the point farthest from the medoids until there are k. Returns the medoids and their loss.
fn fill_up<P: Points>(
    comm: &mut Comm,
    share: &Share<P>,
    mut medoids: Vec<usize>,
    k: usize,
) -> Result<(Vec<usize>, f64)> {
    let mut nearest = assign(share.points(), &share.fetch(comm, &medoids)?).distances;
    let mut to_added = vec![0.0; nearest.len()];
    while medoids.len() < k {
        let (distance, index) = comm.all_reduce(farthest(&nearest, share.first()), farther)?;
        ensure!(distance > 0.0, too_few_distinct(k, medoids.len()));
        share.points().distances(&share.fetch(comm, &[index])?, 0, 0, &mut to_added);
        nearest.iter_mut().zip(&to_added).for_each(|(nearest, &distance)| *nearest = nearest.min(distance));
        medoids.push(index);
    }
    medoids.sort_unstable();
    let mut loss = ExactSum::default();
    loss.add_slice(&nearest);
    Ok((medoids, comm.all_reduce(vec![loss], merged)?[0].value()))
}
