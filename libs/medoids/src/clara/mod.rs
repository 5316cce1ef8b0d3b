//! CLARA (Kaufman and Rousseeuw, 1990): the best medoids of several random samples.

mod jobs;

use std::ops::Range;

use anyhow::ensure;
use newt::rand::rngs::Xoshiro256PlusPlus;
use newt::rand::{Rng, SeedableRng};
use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::assign::losses;
use super::init::{draw, too_few_distinct};
use super::{Points, Share, Status, Swap, assign, solve_alone};
pub use jobs::SamplingJobs;
use newt_parallel::exact_sum::ExactSum;

/// A rank's work in one call, as distances times their cost. That is some tenths of a second.
const WORK_PER_CALL: f64 = 2e10;
/// A distance between texts costs about this much per byte, where one between vectors costs 1.
const TEXT_COST: f64 = 100.0;
/// Swapping takes about as long as this many distances for each pair of points.
const DISTANCES_PER_PAIR: f64 = 20.0;
const EXACT_SUM_BYTES: u64 = 2048;

/// The indices of sample `number`, ascending: `size` different ones below `total`, or all if there are no more.
pub fn draw_sample(total: usize, size: usize, seed: u64, number: usize) -> Vec<usize> {
    let stream = Xoshiro256PlusPlus::seed_from_u64(seed).next_u64().wrapping_add(number as u64);
    draw(total, size.min(total), &mut Xoshiro256PlusPlus::seed_from_u64(stream))
}

/// A search that solves random samples side by side, and keeps the medoids with the lowest loss over all points.
/// The points stay spread over the ranks.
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

/// The work, and how it is cut into calls. The cuts do not change the outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Plan {
    k: usize,
    samples: usize,
    size: usize,
    seed: u64,
    point_bytes: u64,
    samples_per_rank_and_call: usize,
    slices: usize,
    /// The share of the time that solving takes.
    solving_share: f64,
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
        let (bytes, most_points) =
            comm.all_reduce((points.bytes(), points.len()), |a, b| (a.0 + b.0, a.1.max(b.1)))?;
        let point_bytes = bytes.div_ceil(share.total() as u64).max(1);
        let distance = point_bytes as f64 * if points.as_vectors().is_some() { 1.0 } else { TEXT_COST };
        let one_sample = distance * DISTANCES_PER_PAIR * size as f64 * size as f64;
        let solving = one_sample * samples.div_ceil(comm.ranks()) as f64;
        let scoring = distance * most_points as f64 * samples as f64 * k as f64;
        let plan = Plan {
            k,
            samples,
            size,
            seed,
            point_bytes,
            samples_per_rank_and_call: ((WORK_PER_CALL / one_sample) as usize).clamp(1, 64),
            slices: ((scoring / WORK_PER_CALL).ceil() as usize).clamp(1, most_points),
            solving_share: solving / (solving + scoring),
        };
        let (indices, candidates, losses) = Default::default();
        Ok(Sampling { plan, indices, candidates, slices_scored: 0, losses, best: None })
    }

    /// About the most memory that the search takes on a rank, besides the rank's points.
    pub fn bytes_needed(&self) -> u64 {
        let Plan { k, samples, size, point_bytes, .. } = self.plan;
        bytes_needed(k, samples, size, point_bytes)
    }

    /// Solves some samples or, once all are solved, scores them on some points. Call it until the status says
    /// that the search has finished. It fails if the points have fewer than k distinct ones.
    ///
    /// Cost: an all-to-all of the samples and an all-gather of their medoids; or nothing but, in the last call,
    /// an all-reduce of 2 KiB per sample. Each repeat among the best medoids takes two more rounds.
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

    /// How far the search has come. Its iterations are the samples solved. Until it has finished, it has no
    /// medoids and an infinite loss.
    pub fn status(&self) -> Status {
        let Plan { samples, slices, solving_share, .. } = self.plan;
        let (medoids, loss) = self.best.clone().unwrap_or((Vec::new(), f64::INFINITY));
        let (solved, finished) = (self.candidates.len(), self.best.is_some());
        let to_solve = solving_share * (samples - solved) as f64 / samples as f64;
        let to_score = (1.0 - solving_share) * (slices - self.slices_scored) as f64 / slices as f64;
        let done = (1.0 - to_solve - to_score).max(0.0);
        Status { medoids, loss, iterations: solved as u64, converged: finished, finished, done }
    }

    /// Deals these samples to the ranks in runs, so that rank order is sample order.
    fn solve(&mut self, comm: &mut Comm, share: &Share<P>, numbers: Range<usize>) -> Result<()> {
        let Plan { k, size, seed, .. } = self.plan;
        let indices_of = |number| draw_sample(share.total(), size, seed, number);
        let run = numbers.len().div_ceil(comm.ranks());
        let dealt_to = |rank: usize| numbers.clone().skip(rank * run).take(run);
        let piece = |number| share.points().select(&share.own(&indices_of(number)));
        let pieces: Vec<Vec<P>> = (0..comm.ranks()).map(|rank| dealt_to(rank).map(piece).collect()).collect();
        let mut by_sender: Vec<_> = comm.all_to_all(&pieces)?.into_iter().map(Vec::into_iter).collect();
        drop(pieces);

        let mut solved = Vec::new();
        for number in dealt_to(comm.rank()) {
            comm.check()?;
            let (drawn, sample) =
                (indices_of(number), share.join(by_sender.iter_mut().filter_map(Iterator::next)));
            let places = solve_alone(&sample, k, seed);
            solved
                .push((places.iter().map(|&place| drawn[place]).collect::<Vec<_>>(), sample.select(&places)));
        }
        for (indices, medoids) in comm.all_gather(&solved)?.into_iter().flatten() {
            self.indices.push(indices);
            self.candidates.push(medoids);
        }
        Ok(())
    }

    fn score_slice(&mut self, points: &P) {
        let edge = |slice: usize| points.len().min(slice * points.len().div_ceil(self.plan.slices));
        let more = losses(points, edge(self.slices_scored)..edge(self.slices_scored + 1), &self.candidates);
        self.losses = merged(more, std::mem::take(&mut self.losses));
        self.slices_scored += 1;
    }

    fn choose(&mut self, comm: &mut Comm, share: &Share<P>) -> Result<(Vec<usize>, f64)> {
        let totals = comm.all_reduce(std::mem::take(&mut self.losses), merged)?;
        let (best, loss) = lowest(totals.iter().map(ExactSum::value));
        let distinct = without_repeats(&self.indices[best], &self.candidates[best]);
        if distinct.len() == self.plan.k {
            Ok((distinct, loss))
        } else {
            fill_up(comm, share, distinct, self.plan.k)
        }
    }
}

fn bytes_needed(k: usize, samples: usize, size: usize, point_bytes: u64) -> u64 {
    let with_index = point_bytes + size_of::<usize>() as u64;
    let candidates = (k as u64 * with_index + EXACT_SUM_BYTES).saturating_mul(samples as u64);
    let sample = size as u64 * with_index + Swap::bytes_needed(size, size as u64 * point_bytes, k);
    // A checkpoint copies the candidates.
    candidates.saturating_mul(2).saturating_add(sample)
}

/// The first of the lowest losses, with its place.
fn lowest(losses: impl Iterator<Item = f64>) -> (usize, f64) {
    losses.enumerate().fold((0, f64::INFINITY), |best, next| if next.1 < best.1 { next } else { best })
}

/// The first of the farthest points of a share, as its distance and its index.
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

/// The indices of those medoids that differ from all before them.
fn without_repeats<P: Points>(indices: &[usize], medoids: &P) -> Vec<usize> {
    let first_equal = assign(medoids, medoids).clusters;
    (0..)
        .zip(first_equal)
        .zip(indices)
        .filter(|((own, first), _)| own == first)
        .map(|(_, &index)| index)
        .collect()
}

/// Adds the point farthest from the medoids until there are k, and gives them with their loss.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_hold_different_indices_and_cover_the_input_evenly() {
        let mut hits = [0; 10];
        for number in 0..200 {
            let sample = draw_sample(10_000, 100, 7, number);
            assert!(sample.len() == 100 && sample.is_sorted_by(|a, b| a < b));
            sample.iter().for_each(|index| hits[index / 1000] += 1);
        }
        // 200 is nearly five standard deviations.
        assert!(hits.iter().all(|count| (1800..2200).contains(count)), "{hits:?}");
        assert_eq!(draw_sample(3, 5, 7, 0), [0, 1, 2]);
    }
}
