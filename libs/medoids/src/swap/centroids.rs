//! Prunes candidates in up to three dimensions, by bounds from the centroids of small groups of members.
//!
//! A norm is convex, so a member is at least as far from a candidate as the centroid is, plus a linear term
//! whose mean is zero and whose size is at most the member's distance from the centroid. For a distant
//! candidate this bound is almost exact. Only candidates that cannot lower the loss are pruned.

use std::sync::OnceLock;

use super::ball::{ROUNDING, UNDERFLOW};
use super::clusters::Clusters;
use crate::simd::{larger, smaller, vectorized};
use crate::{Points, VectorMetric, Vectors};

const MAX_COORDINATES: usize = 3;
const LANES: usize = 8;
const MIN_GROUP_POINTS: usize = 8;
/// If the average cluster has fewer members, exact evaluation costs little more than these bounds.
const MIN_CLUSTER_POINTS: usize = 128;

/// A cluster's groups, which are built on first use.
pub(super) type Cache = OnceLock<Vec<Groups>>;

/// The summaries of several groups, one in each SIMD lane. An unused lane holds zeros, and adds nothing.
#[derive(Clone, Default)]
pub(super) struct Groups {
    centroid: [[f64; LANES]; MAX_COORDINATES],
    size: [f64; LANES],
    /// The sum of the margins, less an allowance for rounding.
    removal_loss: [f64; LANES],
    nearest: DistanceStats,
    second: DistanceStats,
}

/// Statistics of the members' distances to their nearest medoid, or to their second nearest.
#[derive(Clone, Default)]
struct DistanceStats {
    /// The mean distance, plus an allowance for rounding.
    mean: [f64; LANES],
    /// Upper bounds for the variance and the largest deviation of the distance minus the linear term.
    variance: [f64; LANES],
    deviation: [f64; LANES],
}

impl DistanceStats {
    /// `values` are the members' distances to the medoid, and `offsets` their distances from the centroid.
    fn set(&mut self, lane: usize, values: impl Iterator<Item = f64> + Clone, offsets: &[f64], error: f64) {
        let count = offsets.len() as f64;
        let mean = values.clone().sum::<f64>() / count;
        for (distance, offset) in values.zip(offsets) {
            let deviation = (distance - mean).abs() + offset + error;
            self.variance[lane] += deviation * deviation / count;
            self.deviation[lane] = larger(deviation, self.deviation[lane]);
        }
        self.mean[lane] = mean + error;
    }

    /// An upper bound for a member's mean saving from a candidate that is `distance` from the centroid. If
    /// only some members may save, the bound is Scarf's, for the mean of a positive part.
    #[inline(always)]
    fn saving(&self, lane: usize, distance: f64) -> f64 {
        let mean = self.mean[lane] - distance;
        let variance = if mean.abs() < self.deviation[lane] { self.variance[lane] } else { 0.0 };
        0.5 * (mean + (mean * mean + variance).sqrt())
    }
}

/// Removes candidates that cannot lower the loss. `cache` has a cell for each cluster.
pub(super) fn prune<P: Points>(clusters: &Clusters<P>, cache: &[Cache], candidates: &mut Vec<usize>) {
    let Some(points) = clusters.points.as_vectors() else { return };
    if points.columns().len() > MAX_COORDINATES || points.len() < MIN_CLUSTER_POINTS * clusters.list.len() {
        return;
    }
    match points.metric() {
        VectorMetric::Euclidean => prune_by::<P, true>(clusters, points, cache, candidates),
        VectorMetric::Manhattan => prune_by::<P, false>(clusters, points, cache, candidates),
        VectorMetric::Cosine => {}
    }
}

fn prune_by<P: Points, const SQUARES: bool>(
    clusters: &Clusters<P>,
    points: &Vectors,
    cache: &[Cache],
    candidates: &mut Vec<usize>,
) {
    let mut to_medoids = vec![0.0; clusters.list.len()];
    let (mut relevant, mut far) = (Vec::new(), Vec::new());
    candidates.retain(|&position| {
        let origin = coordinates(points, position);
        let scan = |cluster: usize| {
            let groups = cache[cluster].get_or_init(|| groups::<P, SQUARES>(clusters, points, cluster));
            vectorized!(bounds::<SQUARES>(groups, origin))
        };
        let (mut max_gain, mut min_cost) = (0.0, f64::INFINITY);
        clusters.find_relevant(position, &mut to_medoids, &mut relevant);
        far.clear();
        for &cluster in &relevant {
            let ball = &clusters.list[cluster].ball;
            if let Some(cost) = ball.min_cost(clusters.triangle, to_medoids[cluster]) {
                far.push((cluster, cost));
            } else {
                let (gain, cost) = scan(cluster);
                max_gain += gain * (1.0 + ROUNDING);
                min_cost = smaller(cost, min_cost);
            }
        }
        min_cost <= max_gain
            || far.iter().any(|&(cluster, cost)| cost <= max_gain && scan(cluster).1 <= max_gain)
    });
}

/// An upper bound for a cluster's gain, and a cost such that cost minus gain is at most the true change.
#[inline(always)]
fn bounds<const SQUARES: bool>(groups: &[Groups], origin: [f64; MAX_COORDINATES]) -> (f64, f64) {
    let (mut gains, mut costs) = ([0.0; LANES], [0.0; LANES]);
    for group in groups {
        for lane in 0..LANES {
            let [x, y, z] = &group.centroid;
            let distance = norm::<SQUARES>([x[lane] - origin[0], y[lane] - origin[1], z[lane] - origin[2]]);
            let gain = group.nearest.saving(lane, distance);
            gains[lane] += group.size[lane] * gain;
            costs[lane] +=
                group.removal_loss[lane] + group.size[lane] * (gain - group.second.saving(lane, distance));
        }
    }
    (gains.iter().sum(), costs.iter().sum())
}

fn groups<P: Points, const SQUARES: bool>(
    clusters: &Clusters<P>,
    points: &Vectors,
    cluster: usize,
) -> Vec<Groups> {
    let range = clusters.list[cluster].range.clone();
    let radius = clusters.list[cluster].ball.radius;
    // Capping the margins keeps them finite and only lowers a cost. Near candidates lie within three radii.
    let margin = |position: usize| smaller(clusters.margins[position], 3.0 * radius);
    let mut offsets = Vec::new();
    // Smaller groups take longer to scan, but prune more candidates.
    let size = MIN_GROUP_POINTS.max(range.len().isqrt() / 3);
    let mut groups = vec![Groups::default(); range.len().div_ceil(size * LANES)];
    for (number, start) in range.clone().step_by(size).enumerate() {
        let (group, lane) = (&mut groups[number / LANES], number % LANES);
        let members = start..range.end.min(start + size);
        let mut centroid = [0.0; MAX_COORDINATES];
        for (axis, column) in points.columns().iter().enumerate() {
            let sum: f64 = column[members.clone()].iter().map(|value| value - column[start]).sum();
            centroid[axis] = column[start] + sum / members.len() as f64;
            group.centroid[axis][lane] = centroid[axis];
        }
        offsets.clear();
        offsets.extend(members.clone().map(|position| {
            let member = coordinates(points, position);
            norm::<SQUARES>(std::array::from_fn(|axis| member[axis] - centroid[axis]))
        }));
        let error = norm::<false>(centroid) * f64::EPSILON + radius * ROUNDING + UNDERFLOW;
        group.size[lane] = members.len() as f64;
        group.removal_loss[lane] = members.clone().map(margin).sum::<f64>() * (1.0 - ROUNDING);
        group.nearest.set(lane, members.clone().map(|at| clusters.nearest[at]), &offsets, error);
        group.second.set(lane, members.map(|at| clusters.nearest[at] + margin(at)), &offsets, error);
    }
    groups
}

#[inline]
fn coordinates(points: &Vectors, position: usize) -> [f64; MAX_COORDINATES] {
    std::array::from_fn(|axis| points.columns().get(axis).map_or(0.0, |column| column[position]))
}

#[inline(always)]
fn norm<const SQUARES: bool>([x, y, z]: [f64; MAX_COORDINATES]) -> f64 {
    if SQUARES { (x * x + y * y + z * z).sqrt() } else { x.abs() + y.abs() + z.abs() }
}
