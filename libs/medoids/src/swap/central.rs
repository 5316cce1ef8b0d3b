//! A guess at the members that would make a cluster's best medoid.

use std::ops::Range;

use super::clusters::Clusters;
use crate::lanes::{sum_of, vectorized};
use crate::{Points, VectorMetric, Vectors};

const FEW_GUESSES: usize = 6;
/// A wide guess has this many for each coordinate, since more of them make the median a poorer guide.
const GUESSES_PER_COORDINATE: usize = 2;
const MOST_GUESSES: usize = 64;
const MEMBERS_PER_GUESS: usize = 16;
const STEPS: usize = 3;

/// The places of the members nearest to the cluster's geometric median or, without coordinates, to its medoid.
pub(super) fn central_members<P: Points>(clusters: &Clusters<P>, cluster: usize, wide: bool) -> Vec<usize> {
    let places = clusters.list[cluster].places.clone();
    let mut distances = clusters.nearest[places.clone()].to_vec();
    if let Some(vectors) = clusters.points.as_vectors() {
        for _ in 0..STEPS {
            move_towards_median(vectors, places.clone(), &mut distances);
        }
    }
    let many = clusters
        .points
        .as_vectors()
        .map_or(MOST_GUESSES, |vectors| vectors.columns().len() * GUESSES_PER_COORDINATE);
    let most = if wide { many.clamp(FEW_GUESSES, MOST_GUESSES) } else { FEW_GUESSES };
    let wanted = most.min(2 + places.len() / MEMBERS_PER_GUESS);
    let mut best: Vec<(f64, usize)> = Vec::with_capacity(wanted + 1);
    for (distance, place) in distances.into_iter().zip(places) {
        if best.get(wanted - 1).is_none_or(|last| distance < last.0) && clusters.nearest[place] > 0.0 {
            best.insert(best.partition_point(|nearer| nearer.0 <= distance), (distance, place));
            best.truncate(wanted);
        }
    }
    best.into_iter().map(|(_, place)| place).collect()
}

/// One step of Weiszfeld's iteration, which turns the distances from one centre into those from a better one.
fn move_towards_median(vectors: &Vectors, places: Range<usize>, distances: &mut [f64]) {
    let centre = vectorized(
        #[inline(always)]
        || weighted_mean(vectors, places.clone(), distances),
    );
    if let Some(centre) = centre {
        vectors.distances(&Vectors::new(centre, vectors.metric()), 0, places.start, distances);
    }
}

/// Leaves the weights in `distances`.
#[inline(always)]
fn weighted_mean(vectors: &Vectors, places: Range<usize>, distances: &mut [f64]) -> Option<Vec<Vec<f64>>> {
    let weights = distances;
    if vectors.metric() == VectorMetric::Cosine {
        weights.fill(1.0);
    } else {
        weights.iter_mut().for_each(|weight| *weight = if *weight > 1e-150 { 1.0 / *weight } else { 0.0 });
    }
    let total = sum_of(weights, weights, |weight, _| weight);
    let mut centre = Vec::with_capacity(vectors.columns().len());
    for column in vectors.columns() {
        centre.push(vec![sum_of(weights, &column[places.clone()], |weight, value| weight * value) / total]);
    }
    (total > 0.0).then_some(centre)
}
