//! Finding the most central member of a cluster, on one rank or on all.
//!
//! Every member starts as a candidate. Measuring one gives its cost, the sum of its distances to all members,
//! and lower bounds for the others' costs. Those whose bound is above the best cost drop out.

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::bins;
use super::bounds::{Detail, Measure};
use crate::Points;

const LARGEST_BATCH: usize = 256;
/// The most numbers that the outlines of one round's searches may take.
const LARGEST_ROUND: usize = 1 << 22;
/// The bound of a candidate that has dropped out.
const OUT: f64 = f64::INFINITY;

/// The index of the point with the least sum of distances to all, and the first of several. Sums are exact, and
/// rounded once. Gives `None` if there are no points.
pub fn most_central<P: Points>(points: &P) -> Option<usize> {
    let found = advance_alone(&mut vec![Search::whole(points)?], usize::MAX);
    found.first().map(|&(_, centre)| centre)
}

/// One rank's part of a search.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Search<P> {
    cluster: usize,
    /// The number of members on all ranks.
    size: usize,
    /// A typical distance from the centre.
    spread: f64,
    members: P,
    /// The members that may be the centre, with their indices (ascending) and the bounds of their costs.
    /// Some may be `OUT`, but not most.
    candidates: P,
    indices: Vec<usize>,
    bounds: Vec<f64>,
    measured: usize,
    /// The least cost so far, and whose it is.
    best: (f64, usize),
}

/// Candidates to measure next.
#[derive(Serialize, Deserialize)]
struct Batch<P> {
    points: P,
    /// Each one's bound and index.
    keys: Vec<(f64, usize)>,
}

impl<P: Points> Batch<P> {
    /// The `count` candidates of both batches that have the lowest keys.
    fn best_with(mut self, other: Self, count: usize) -> Self {
        self.points.append(&other.points);
        let mut keys: Vec<_> = self.keys.into_iter().chain(other.keys).enumerate().collect();
        keys.sort_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (places, keys): (Vec<_>, _) = keys.into_iter().take(count).unzip();
        Batch { points: self.points.select(&places), keys }
    }
}

impl<P: Points> Search<P> {
    /// The member with the index `likely` is measured first.
    pub fn new(
        cluster: usize,
        members: P,
        indices: Vec<usize>,
        size: usize,
        likely: usize,
        spread: f64,
    ) -> Self {
        let bounds = indices.iter().map(|&index| if index == likely { -1.0 } else { 0.0 }).collect();
        let candidates = members.clone();
        Search {
            cluster,
            size,
            spread,
            members,
            candidates,
            indices,
            bounds,
            measured: 0,
            best: (OUT, likely),
        }
    }

    fn whole(points: &P) -> Option<Self> {
        let size = Some(points.len()).filter(|&size| size > 0)?;
        let mut distances = vec![0.0; size];
        points.distances(points, 0, 0, &mut distances);
        let spread = distances.iter().sum::<f64>() / size as f64;
        Some(Search::new(0, points.clone(), (0..size).collect(), size, 0, spread))
    }

    pub fn candidates(&self) -> usize {
        self.bounds.iter().filter(|&&bound| bound < OUT).count()
    }

    pub fn members(&self) -> &P {
        &self.members
    }

    /// Spends about so many `distances` on a cluster that is all here, and gives its centre if that ends the search.
    pub fn advance(&mut self, distances: &mut usize) -> Option<usize> {
        while *distances > 0 {
            let batch = self.propose(self.batch_size(*distances / self.size.max(1)));
            if batch.keys.is_empty() {
                return Some(self.best.1);
            }
            let measures = self.measure(&batch);
            *distances = distances.saturating_sub(self.work(&measures));
            self.learn(&batch, &measures);
        }
        None
    }

    fn dimensions(&self) -> usize {
        self.members.as_vectors().map_or(1, |vectors| vectors.columns().len())
    }

    /// About how many distances all ranks could have computed in the time that these measures took.
    fn work(&self, measures: &[Measure]) -> usize {
        self.size
            * measures
                .iter()
                .map(|measure| if measure.has_outline() { self.dimensions() } else { 1 })
                .sum::<usize>()
    }

    /// A search that goes on for long prunes little, and so loses little by measuring many at once.
    fn batch_size(&self, most: usize) -> usize {
        (self.measured / 8).min(most).clamp(1, LARGEST_BATCH)
    }

    /// Bounds that have not ended a search early are not worth their cost.
    fn detail(&self) -> Detail {
        match self.measured {
            0 => Detail::Outline { spread: self.spread },
            measured if measured < 16 + 4 * self.size.isqrt() => Detail::Slope,
            _ => Detail::Cost,
        }
    }

    fn propose(&self, count: usize) -> Batch<P> {
        let places = lowest(&self.bounds, count);
        let keys = places.iter().map(|&place| (self.bounds[place], self.indices[place])).collect();
        Batch { points: self.candidates.select(&places), keys }
    }

    fn measure(&self, batch: &Batch<P>) -> Vec<Measure> {
        Measure::all(&self.members, self.size, &batch.points, self.detail())
    }

    /// Takes in the measures of a batch over the whole cluster.
    fn learn(&mut self, batch: &Batch<P>, measures: &[Measure]) {
        for (at, (&(_, index), measure)) in batch.keys.iter().zip(measures).enumerate() {
            let found = (measure.cost(), index);
            self.best = if found < self.best { found } else { self.best };
            let place = self.indices.partition_point(|&other| other < index);
            if self.indices.get(place) == Some(&index) {
                self.bounds[place] = OUT;
            }
            if self.detail() != Detail::Cost {
                measure.raise(
                    &mut self.bounds,
                    &self.candidates,
                    &batch.points.select(&[at]),
                    self.size,
                    place,
                );
            }
        }
        self.measured += measures.len();
        let best = self.best.0;
        self.bounds.iter_mut().for_each(|bound| *bound = if *bound > best { OUT } else { *bound });
        if 2 * self.candidates() <= self.bounds.len() {
            // A branch here would be mispredicted half of the time.
            let (mut kept, mut count) = (vec![0; self.bounds.len()], 0);
            for (place, &bound) in self.bounds.iter().enumerate() {
                kept[count] = place;
                count += usize::from(bound < OUT);
            }
            kept.truncate(count);
            self.candidates = self.candidates.select(&kept);
            self.indices = kept.iter().map(|&place| self.indices[place]).collect();
            self.bounds = kept.iter().map(|&place| self.bounds[place]).collect();
        }
    }
}

/// The places of the `count` lowest bounds that are not `OUT`, and the first of equal ones.
fn lowest(bounds: &[f64], count: usize) -> Vec<usize> {
    let (mut places, mut limit) = (Vec::with_capacity(count + 1), OUT);
    for (place, &bound) in bounds.iter().enumerate() {
        if bound < limit {
            places.insert(places.partition_point(|&other| bounds[other] <= bound), place);
            places.truncate(count);
            limit = places.get(count - 1).map_or(OUT, |&last| bounds[last]);
        }
    }
    places
}

/// Computes about so many `distances`, removes the searches that end, and gives their clusters and centres.
pub(super) fn advance_alone<P: Points>(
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

/// Does the same for searches of which every rank has a part. All ranks get all centres.
///
/// Cost: for each round of batches, an all-reduce of candidates and one of their measures.
pub(super) fn advance_together<P: Points>(
    comm: &mut Comm,
    searches: &mut Vec<Search<P>>,
    mut distances: usize,
) -> Result<Vec<(usize, usize)>> {
    let (mut centres, ranks) = (Vec::new(), comm.ranks());
    while !searches.is_empty() && distances > 0 {
        let dimensions = searches[0].dimensions();
        let at_once =
            (LARGEST_ROUND / (dimensions * dimensions.max(bins::PER_COORDINATE))).clamp(1, searches.len());
        let round = searches.split_off(searches.len() - at_once);
        let most = distances / round.iter().map(|search| search.size.div_ceil(ranks)).sum::<usize>();
        let proposals: Vec<_> = round.iter().map(|search| search.propose(search.batch_size(most))).collect();
        let batches = comm.all_reduce(proposals, |left, right| {
            let pairs = round.iter().zip(left.into_iter().zip(right));
            pairs.map(|(search, (left, right))| left.best_with(right, search.batch_size(most))).collect()
        })?;
        let measures: Vec<_> =
            round.iter().zip(&batches).map(|(search, batch)| search.measure(batch)).collect();
        let measures = comm.all_reduce(measures, |mut left, right| {
            left.iter_mut().flatten().zip(right.iter().flatten()).for_each(|(left, right)| left.merge(right));
            left
        })?;
        for ((mut search, batch), measures) in round.into_iter().zip(batches).zip(measures) {
            if batch.keys.is_empty() {
                centres.push((search.cluster, search.best.1));
            } else {
                distances = distances.saturating_sub(search.work(&measures).div_ceil(ranks));
                search.learn(&batch, &measures);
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

    fn measured<P: Points>(points: P) -> usize {
        let mut search = Search::whole(&points).unwrap();
        while search.candidates() > 0 {
            let batch = search.propose(search.batch_size(usize::MAX));
            search.learn(&batch, &search.measure(&batch));
        }
        search.measured
    }

    #[test]
    fn few_members_are_measured() {
        for (metric, dimensions, values, most) in [
            (VectorMetric::Euclidean, 2, 1 << 30, 40),
            (VectorMetric::Euclidean, 32, 1 << 30, 40),
            (VectorMetric::Euclidean, 2, 2, 4),
            (VectorMetric::Manhattan, 2, 1 << 30, 40),
            (VectorMetric::Manhattan, 32, 1 << 30, 10),
            (VectorMetric::Cosine, 32, 1 << 30, 2),
        ] {
            let count = measured(cloud(1, 4000, dimensions, values, 0.1, metric));
            assert!(count <= most, "{count} for {metric:?} in {dimensions} dimensions");
        }
        assert_eq!(measured(Texts::new(["same"; 500], TextMetric::Levenshtein)), 1);
    }
}
