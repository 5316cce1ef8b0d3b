//! A heuristic for the members that are most likely to improve on their cluster's medoid.

use std::ops::Range;

use super::clusters::Clusters;
use crate::simd::{lane_sum, vectorized};
use crate::{Points, VectorMetric, Vectors};

const MIN_GUESSES: usize = 6;
/// A wide search has this many guesses per coordinate, since the median is a poorer guide in many dimensions.
const GUESSES_PER_COORDINATE: usize = 2;
const MAX_GUESSES: usize = 64;
const MEMBERS_PER_GUESS: usize = 16;
const WEISZFELD_STEPS: usize = 3;

/// The positions of the members nearest to the geometric median or, without coordinates, to the medoid.
pub(super) fn central_members<P: Points>(clusters: &Clusters<P>, cluster: usize, wide: bool) -> Vec<usize> {
    let range = clusters.list[cluster].range.clone();
    let mut distances = clusters.nearest[range.clone()].to_vec();
    let vectors = clusters.points.as_vectors();
    if let Some(vectors) = vectors {
        for _ in 0..WEISZFELD_STEPS {
            move_towards_median(vectors, range.clone(), &mut distances);
        }
    }
    let many = vectors.map_or(MAX_GUESSES, |vectors| vectors.columns().len() * GUESSES_PER_COORDINATE);
    let max = if wide { many.clamp(MIN_GUESSES, MAX_GUESSES) } else { MIN_GUESSES };
    let wanted = max.min(2 + range.len() / MEMBERS_PER_GUESS);
    let mut best: Vec<(f64, usize)> = Vec::with_capacity(wanted + 1);
    for (distance, position) in distances.into_iter().zip(range) {
        if best.get(wanted - 1).is_none_or(|last| distance < last.0) && clusters.nearest[position] > 0.0 {
            best.insert(best.partition_point(|nearer| nearer.0 <= distance), (distance, position));
            best.truncate(wanted);
        }
    }
    best.into_iter().map(|(_, position)| position).collect()
}

/// One step of Weiszfeld's iteration: replaces the distances from a centre by those from a better centre.
fn move_towards_median(vectors: &Vectors, range: Range<usize>, distances: &mut [f64]) {
    if let Some(centre) = vectorized!(weighted_mean(vectors, range.clone(), distances)) {
        vectors.distances(&Vectors::new(centre, vectors.metric()), 0, range.start, distances);
    }
}

/// The members' mean, weighted by their inverse `distances`, which are overwritten with the weights.
#[inline(always)]
fn weighted_mean(vectors: &Vectors, range: Range<usize>, distances: &mut [f64]) -> Option<Vec<Vec<f64>>> {
    let weights = distances;
    if vectors.metric() == VectorMetric::Cosine {
        weights.fill(1.0);
    } else {
        weights.iter_mut().for_each(|weight| *weight = if *weight > 1e-150 { 1.0 / *weight } else { 0.0 });
    }
    let total = lane_sum::<8>(weights, weights, |weight, _| weight);
    let mut centre = Vec::with_capacity(vectors.columns().len());
    for column in vectors.columns() {
        let sum = lane_sum::<8>(weights, &column[range.clone()], |weight, value| weight * value);
        centre.push(vec![sum / total]);
    }
    (total > 0.0).then_some(centre)
}
