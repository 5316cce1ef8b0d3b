//! Sorts the points so that neighbours are adjacent, which makes finding their two nearest medoids cheap.

use super::ball::Triangle;
use crate::Points;
use crate::simd::{larger, smaller, vectorized};

/// A tile's points share one list of the medoids that the triangle inequality leaves possible.
const TILE_POINTS: usize = 128;
/// A leaf of the k-d tree has at most this many points, which stay in the input's order.
const LEAF_POINTS: usize = 8;
/// A node of the k-d tree probes this many points to choose the coordinate to split by.
const PROBES: usize = 8;

pub(super) struct Sorted<P> {
    pub points: P,
    /// Each point's index in the input.
    pub indices: Vec<usize>,
    /// For each tile, the largest distance from its middle point.
    radii: Vec<f64>,
}

/// For each point, its nearest medoid (the first among equals), and the distances to the two nearest.
pub(super) struct NearestTwo {
    pub cluster: Vec<usize>,
    pub nearest: Vec<f64>,
    pub second: Vec<f64>,
}

impl<P: Points> Sorted<P> {
    pub fn new(all: &P) -> Self {
        let mut keyed: Vec<_> = (0..all.len()).map(|index| (0.0, index)).collect();
        if let Some(vectors) = all.as_vectors() {
            split(vectors.columns(), &mut keyed);
        }
        let indices: Vec<_> = keyed.iter().map(|&(_, index)| index).collect();
        let points = all.select(&indices);
        let radii = (0..points.len()).step_by(TILE_POINTS).map(|start| {
            let distances = &mut [0.0; TILE_POINTS][..TILE_POINTS.min(points.len() - start)];
            points.distances(&points, start + distances.len() / 2, start, distances);
            distances.iter().copied().fold(0.0, larger)
        });
        Sorted { radii: radii.collect(), points, indices }
    }

    pub fn nearest_two(&self, medoids: &P) -> NearestTwo {
        let (count, triangle) = (self.points.len(), Triangle::of(medoids));
        let far = vec![f64::INFINITY; count];
        let mut found = NearestTwo { cluster: vec![0; count], nearest: far.clone(), second: far };
        let mut to_pivot = vec![0.0; medoids.len()];
        let mut distances = [0.0; TILE_POINTS];
        for (start, &radius) in (0..).step_by(TILE_POINTS).zip(&self.radii) {
            let tile = start..count.min(start + TILE_POINTS);
            let distances = &mut distances[..tile.len()];
            medoids.distances(&self.points, start + tile.len() / 2, 0, &mut to_pivot);
            let reach = triangle.upper_bound(second_smallest(&to_pivot), radius);
            let clusters = &mut found.cluster[tile.clone()];
            let (nearest, second) = (&mut found.nearest[tile.clone()], &mut found.second[tile]);
            let is_possible = |&medoid: &usize| triangle.lower_bound(to_pivot[medoid], radius) <= reach;
            for medoid in (0..medoids.len()).filter(is_possible) {
                self.points.distances(medoids, medoid, start, distances);
                vectorized!(offer(medoid, distances, clusters, nearest, second));
            }
        }
        found
    }
}

#[inline(always)]
fn offer(medoid: usize, distances: &[f64], clusters: &mut [usize], nearest: &mut [f64], second: &mut [f64]) {
    for (((&distance, cluster), nearest), second) in distances.iter().zip(clusters).zip(nearest).zip(second) {
        // The update uses a mask, since a conditional store is slow.
        let nearer = usize::from(distance < *nearest).wrapping_neg();
        *cluster ^= (*cluster ^ medoid) & nearer;
        *second = smaller(*second, larger(distance, *nearest));
        *nearest = smaller(distance, *nearest);
    }
}

fn second_smallest(values: &[f64]) -> f64 {
    let add = |(min, next), &value| (smaller(min, value), smaller(next, larger(min, value)));
    values.iter().fold((f64::INFINITY, f64::INFINITY), add).1
}

/// Orders the indices as the leaves of a k-d tree, whose nodes begin at multiples of their size.
fn split(columns: &[Vec<f64>], keyed: &mut [(f64, usize)]) {
    if keyed.len() <= LEAF_POINTS {
        return keyed.sort_unstable_by_key(|&(_, index)| index);
    }
    let spread = |column: &[f64]| {
        let values = keyed.iter().step_by(keyed.len() / PROBES).map(|&(_, index)| column[index]);
        let (low, high) =
            values.fold((f64::MAX, f64::MIN), |(low, high), x| (smaller(low, x), larger(high, x)));
        high - low
    };
    let spreads = columns.iter().map(|column| (spread(column), column));
    let Some((_, widest)) = spreads.max_by(|one, other| one.0.total_cmp(&other.0)) else { return };
    keyed.iter_mut().for_each(|(key, index)| *key = widest[*index]);
    let half = keyed.len().next_power_of_two() / 2;
    keyed.select_nth_unstable_by(half, |one, other| one.0.total_cmp(&other.0));
    let (low, high) = keyed.split_at_mut(half);
    split(columns, low);
    split(columns, high);
}
