//! Finds the most central member of a cluster by branch and bound, on one rank or on all.
//!
//! Every member starts as a candidate. Evaluating a candidate gives its cost, the sum of its distances to all
//! members, and lower bounds for the others' costs. A candidate whose bound exceeds the best cost is pruned.

use newt::{Comm, Result};
use newt_parallel::stage;
use serde::{Deserialize, Serialize};

use super::bounds::{Detail, Evaluation};
use super::histograms::VALUES_PER_COORDINATE;
use crate::points::all_distances;
use crate::{Points, Subset};

const MAX_BATCH_CANDIDATES: usize = 256;
/// Limits the numbers in the sketches of the searches that share one all-reduce.
const MAX_SKETCH_VALUES: usize = 1 << 22;
/// The bound of a candidate that has been pruned or evaluated.
const PRUNED: f64 = f64::INFINITY;

/// The index of the point with the least sum of distances to all points, or `None` if there are no points.
/// Sums are exact and rounded once. Of points with equal sums, the first wins.
pub fn most_central<P: Points>(points: &P) -> Option<usize> {
    let found = advance_local(&mut vec![Search::whole(points)?], usize::MAX);
    found.first().map(|&(_, centre)| centre)
}

/// One rank's part of the search in one cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Search<P> {
    cluster: usize,
    /// The number of members on all ranks.
    size: usize,
    /// A typical distance from the centre.
    spread: f64,
    pub members: P,
    /// The members that may be the centre, with their ascending indices and the lower bounds of their costs.
    /// These lists are compacted once half of their entries are `PRUNED`.
    candidates: P,
    indices: Vec<usize>,
    bounds: Vec<f64>,
    evaluated: usize,
    /// The lowest cost so far, and the index of the member that has it.
    best: (f64, usize),
}

/// The candidates to evaluate next.
#[derive(Serialize, Deserialize)]
struct Batch<P> {
    points: P,
    /// Each candidate's bound and index.
    keys: Vec<(f64, usize)>,
}

impl<P: Points> Batch<P> {
    /// The `count` candidates of both batches that have the lowest keys.
    fn best_with(mut self, other: Self, count: usize) -> Self {
        self.points.append(&other.points);
        let mut keys: Vec<_> = self.keys.into_iter().chain(other.keys).enumerate().collect();
        keys.sort_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (positions, keys): (Vec<_>, _) = keys.into_iter().take(count).unzip();
        Batch { points: self.points.select(&positions), keys }
    }
}

impl<P: Points> Search<P> {
    /// The member with the index `likely`, usually the current medoid, is evaluated first.
    pub fn new(cluster: usize, members: Subset<P>, size: usize, likely: usize, spread: f64) -> Self {
        let Subset { indices, points: members } = members;
        let bounds = indices.iter().map(|&index| if index == likely { -1.0 } else { 0.0 }).collect();
        let (candidates, best) = (members.clone(), (PRUNED, likely));
        Search { cluster, size, spread, members, candidates, indices, bounds, evaluated: 0, best }
    }

    fn whole(points: &P) -> Option<Self> {
        let size = Some(points.len()).filter(|&size| size > 0)?;
        let spread = all_distances(points, points, 0).iter().sum::<f64>() / size as f64;
        Some(Search::new(0, Subset { indices: (0..size).collect(), points: points.clone() }, size, 0, spread))
    }

    pub fn candidates(&self) -> usize {
        self.bounds.iter().filter(|&&bound| bound < PRUNED).count()
    }

    /// Spends a budget of `distances` on a local cluster. Returns the cluster's centre if the search ends.
    pub fn advance(&mut self, distances: &mut usize) -> Option<usize> {
        while *distances > 0 {
            let batch = self.propose(self.batch_size(*distances / self.size.max(1)));
            if batch.keys.is_empty() {
                return Some(self.best.1);
            }
            let evaluations = self.evaluate(&batch);
            *distances = distances.saturating_sub(self.work(&evaluations));
            self.update(&batch, &evaluations);
        }
        None
    }

    fn dimensions(&self) -> usize {
        self.members.as_vectors().map_or(1, |vectors| vectors.columns().len())
    }

    /// The cost of these evaluations on all ranks together, as a number of distances.
    fn work(&self, evaluations: &[Evaluation]) -> usize {
        let per_member = |it: &Evaluation| if it.has_sketch() { self.dimensions() } else { 1 };
        self.size * evaluations.iter().map(per_member).sum::<usize>()
    }

    /// A long search prunes little, and so loses little by evaluating many candidates at once.
    fn batch_size(&self, max: usize) -> usize {
        (self.evaluated / 8).min(max).clamp(1, MAX_BATCH_CANDIDATES)
    }

    /// Bounds that have not ended a search early are not worth their cost.
    fn detail(&self) -> Detail {
        match self.evaluated {
            0 => Detail::Sketch { spread: self.spread },
            evaluated if evaluated < 16 + 4 * self.size.isqrt() => Detail::Gradient,
            _ => Detail::Cost,
        }
    }

    fn propose(&self, count: usize) -> Batch<P> {
        let positions = lowest(&self.bounds, count);
        let keys = positions.iter().map(|&at| (self.bounds[at], self.indices[at])).collect();
        Batch { points: self.candidates.select(&positions), keys }
    }

    fn evaluate(&self, batch: &Batch<P>) -> Vec<Evaluation> {
        Evaluation::all(&self.members, self.size, &batch.points, self.detail())
    }

    /// Updates the best cost and the bounds from a batch's evaluations over the whole cluster.
    fn update(&mut self, batch: &Batch<P>, evaluations: &[Evaluation]) {
        for (at, (&(_, index), evaluation)) in batch.keys.iter().zip(evaluations).enumerate() {
            let found = (evaluation.cost(), index);
            self.best = if found < self.best { found } else { self.best };
            let position = self.indices.partition_point(|&other| other < index);
            if self.indices.get(position) == Some(&index) {
                self.bounds[position] = PRUNED;
            }
            if self.detail() != Detail::Cost {
                let pivot = batch.points.select(&[at]);
                evaluation.tighten(&mut self.bounds, &self.candidates, &pivot, self.size, position);
            }
        }
        self.evaluated += evaluations.len();
        let best = self.best.0;
        self.bounds.iter_mut().for_each(|bound| *bound = if *bound > best { PRUNED } else { *bound });
        if 2 * self.candidates() <= self.bounds.len() {
            // The compaction is branchless, since a branch would be mispredicted half of the time.
            let (mut kept, mut count) = (vec![0; self.bounds.len()], 0);
            for (position, &bound) in self.bounds.iter().enumerate() {
                kept[count] = position;
                count += usize::from(bound < PRUNED);
            }
            kept.truncate(count);
            self.candidates = self.candidates.select(&kept);
            self.indices = kept.iter().map(|&position| self.indices[position]).collect();
            self.bounds = kept.iter().map(|&position| self.bounds[position]).collect();
        }
    }
}

/// The positions of the `count` lowest bounds that are not `PRUNED`. Of equal bounds, the first wins.
fn lowest(bounds: &[f64], count: usize) -> Vec<usize> {
    let (mut positions, mut limit) = (Vec::with_capacity(count + 1), PRUNED);
    for (position, &bound) in bounds.iter().enumerate() {
        if bound < limit {
            positions.insert(positions.partition_point(|&other| bounds[other] <= bound), position);
            positions.truncate(count);
            limit = positions.get(count - 1).map_or(PRUNED, |&last| bounds[last]);
        }
    }
    positions
}

/// Spends a budget of `distances`. Removes the searches that end, and returns their clusters and centres.
pub(super) fn advance_local<P: Points>(
    searches: &mut Vec<Search<P>>,
    mut distances: usize,
) -> Vec<(usize, usize)> {
    let mut centres = Vec::new();
    while let Some(search) = searches.last_mut().filter(|_| distances > 0) {
        if let Some(centre) = search.advance(&mut distances) {
            centres.push((search.cluster, centre));
            searches.pop();
        }
    }
    centres
}

/// Like [`advance_local`], for searches of which every rank has a part. All ranks get all centres.
///
/// Cost: for each group of batches, an all-reduce of the candidates and another of their evaluations.
pub(super) fn advance_distributed<P: Points>(
    comm: &mut Comm,
    searches: &mut Vec<Search<P>>,
    mut distances: usize,
) -> Result<Vec<(usize, usize)>> {
    let (mut centres, ranks) = (Vec::new(), comm.ranks());
    // A rank's part of a cluster may be so small that the collectives take all the time.
    for _ in 0..stage::max_iterations(ranks) {
        if searches.is_empty() || distances == 0 {
            break;
        }
        let dimensions = searches[0].dimensions();
        let sketch_values = dimensions * dimensions.max(VALUES_PER_COORDINATE);
        let at_once = (MAX_SKETCH_VALUES / sketch_values).clamp(1, searches.len());
        let group = searches.split_off(searches.len() - at_once);
        let max = distances / group.iter().map(|search| search.size.div_ceil(ranks)).sum::<usize>();
        let proposals: Vec<_> = group.iter().map(|search| search.propose(search.batch_size(max))).collect();
        let batches = comm.all_reduce(proposals, |left, right| {
            let pairs = group.iter().zip(left.into_iter().zip(right));
            pairs.map(|(search, (left, right))| left.best_with(right, search.batch_size(max))).collect()
        })?;
        let evaluations: Vec<_> =
            group.iter().zip(&batches).map(|(search, batch)| search.evaluate(batch)).collect();
        let evaluations = comm.all_reduce(evaluations, |mut left, right| {
            left.iter_mut().flatten().zip(right.iter().flatten()).for_each(|(left, right)| left.merge(right));
            left
        })?;
        for ((mut search, batch), evaluations) in group.into_iter().zip(batches).zip(evaluations) {
            if batch.keys.is_empty() {
                centres.push((search.cluster, search.best.1));
            } else {
                distances = distances.saturating_sub(search.work(&evaluations).div_ceil(ranks));
                search.update(&batch, &evaluations);
                searches.push(search);
            }
        }
    }
    Ok(centres)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vectors::tests::cloud;
    use crate::{TextMetric, Texts, VectorMetric};

    fn evaluated<P: Points>(points: P) -> usize {
        let mut search = Search::whole(&points).unwrap();
        while search.candidates() > 0 {
            let batch = search.propose(search.batch_size(usize::MAX));
            search.update(&batch, &search.evaluate(&batch));
        }
        search.evaluated
    }

    #[test]
    fn few_members_are_evaluated() {
        for (metric, dimensions, values, max) in [
            (VectorMetric::Euclidean, 2, 1 << 30, 40),
            (VectorMetric::Euclidean, 32, 1 << 30, 40),
            (VectorMetric::Euclidean, 2, 2, 4),
            (VectorMetric::Manhattan, 2, 1 << 30, 40),
            (VectorMetric::Manhattan, 32, 1 << 30, 10),
            (VectorMetric::Cosine, 32, 1 << 30, 2),
        ] {
            let count = evaluated(cloud(1, 4000, dimensions, values, 0.1, metric));
            assert!(count <= max, "{count} for {metric:?} in {dimensions} dimensions");
        }
        assert_eq!(evaluated(Texts::new(["same"; 500], TextMetric::Levenshtein)), 1);
    }
}
