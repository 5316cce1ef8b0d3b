//! Rules candidates out from the centroids of small groups of members, where there are few coordinates.
//!
//! A norm is convex, so a member is at least as far from a candidate as the centroid is, plus a linear term whose
//! mean is zero and whose size is at most the member's distance from the centroid. From afar that is almost exact.
//! Only candidates that cannot lower the loss are dropped.

use super::ball::{ROUNDING, UNDERFLOW, larger, smaller};
use super::clusters::Clusters;
use crate::lanes::vectorized;
use crate::{Points, VectorMetric, Vectors};

const MOST_COORDINATES: usize = 3;
const LANES: usize = 8;
const SMALLEST_GROUP: usize = 8;
/// With fewer members in the average cluster, exact prices cost little more.
const SMALLEST_CLUSTER: usize = 128;

/// A few groups, one in each lane. A lane of zeros adds nothing.
#[derive(Clone, Default)]
pub(super) struct Groups {
    centroid: [[f64; LANES]; MOST_COORDINATES],
    size: [f64; LANES],
    /// The sum of the margins, less an allowance for rounding.
    removal: [f64; LANES],
    nearest: Level,
    second: Level,
}

/// The members' distances to their own medoid, or to their second.
#[derive(Clone, Default)]
struct Level {
    /// With an allowance for rounding.
    mean: [f64; LANES],
    /// Bounds for how such a distance, less the linear term, varies: its variance, and its largest deviation.
    variance: [f64; LANES],
    deviation: [f64; LANES],
}

impl Level {
    /// Takes each member's distance at this level, and from the centroid.
    fn set(
        &mut self,
        lane: usize,
        distances: impl Iterator<Item = f64> + Clone,
        offsets: &[f64],
        error: f64,
    ) {
        let count = offsets.len() as f64;
        let mean = distances.clone().sum::<f64>() / count;
        for (distance, offset) in distances.zip(offsets) {
            let deviation = (distance - mean).abs() + offset + error;
            self.variance[lane] += deviation * deviation / count;
            self.deviation[lane] = larger(deviation, self.deviation[lane]);
        }
        self.mean[lane] = mean + error;
    }

    /// At least what a member saves on average by a candidate that is `distance` from the centroid. Where only some
    /// may save, this is Scarf's bound for the mean of a positive part.
    #[inline(always)]
    fn saving(&self, lane: usize, distance: f64) -> f64 {
        let mean = self.mean[lane] - distance;
        let variance = if mean.abs() < self.deviation[lane] { self.variance[lane] } else { 0.0 };
        0.5 * (mean + (mean * mean + variance).sqrt())
    }
}

/// Drops candidates that cannot lower the loss.
pub(super) fn screen<P: Points>(clusters: &Clusters<P>, candidates: &mut Vec<usize>) {
    let Some(points) = clusters.points.as_vectors() else { return };
    if points.columns().len() > MOST_COORDINATES || points.len() < SMALLEST_CLUSTER * clusters.list.len() {
        return;
    }
    match points.metric() {
        VectorMetric::Euclidean => screen_by::<P, true>(clusters, points, candidates),
        VectorMetric::Manhattan => screen_by::<P, false>(clusters, points, candidates),
        VectorMetric::Cosine => {}
    }
}

fn screen_by<P: Points, const SQUARES: bool>(
    clusters: &Clusters<P>,
    points: &Vectors,
    candidates: &mut Vec<usize>,
) {
    let mut to_medoids = vec![0.0; clusters.list.len()];
    let (mut rivals, mut far) = (Vec::new(), Vec::new());
    candidates.retain(|&place| {
        let origin = coordinates(points, place);
        let scan = |cluster: usize| {
            let groups =
                clusters.list[cluster].groups.get_or_init(|| groups::<P, SQUARES>(clusters, points, cluster));
            vectorized(
                #[inline(always)]
                || bounds::<SQUARES>(groups, origin),
            )
        };
        let (mut most_gain, mut least_cost) = (0.0, f64::INFINITY);
        clusters.rivals(place, &mut to_medoids, &mut rivals);
        far.clear();
        for &cluster in &rivals {
            if let Some(cost) = clusters.list[cluster].ball.least_cost(clusters.triangle, to_medoids[cluster])
            {
                far.push((cluster, cost));
            } else {
                let (gain, cost) = scan(cluster);
                most_gain += gain * (1.0 + ROUNDING);
                least_cost = smaller(cost, least_cost);
            }
        }
        least_cost <= most_gain
            || far.iter().any(|&(cluster, cost)| cost <= most_gain && scan(cluster).1 <= most_gain)
    });
}

/// At least the gain in a cluster, and a cost such that the cost less that gain is at most the true difference.
#[inline(always)]
fn bounds<const SQUARES: bool>(groups: &[Groups], origin: [f64; MOST_COORDINATES]) -> (f64, f64) {
    let (mut gains, mut costs) = ([0.0; LANES], [0.0; LANES]);
    for group in groups {
        for lane in 0..LANES {
            let [x, y, z] = &group.centroid;
            let distance = norm::<SQUARES>([x[lane] - origin[0], y[lane] - origin[1], z[lane] - origin[2]]);
            let gain = group.nearest.saving(lane, distance);
            gains[lane] += group.size[lane] * gain;
            costs[lane] +=
                group.removal[lane] + group.size[lane] * (gain - group.second.saving(lane, distance));
        }
    }
    (gains.iter().sum(), costs.iter().sum())
}

fn groups<P: Points, const SQUARES: bool>(
    clusters: &Clusters<P>,
    points: &Vectors,
    cluster: usize,
) -> Vec<Groups> {
    let places = clusters.list[cluster].places.clone();
    let radius = clusters.list[cluster].ball.radius;
    // A narrower margin only lowers a cost, and this one is finite. Near candidates are within three radii of all.
    let margin = |place: usize| smaller(clusters.margins[place], 3.0 * radius);
    let mut offsets = Vec::new();
    // Smaller groups take longer to scan, and leave fewer candidates.
    let size = SMALLEST_GROUP.max(places.len().isqrt() / 3);
    let mut groups = vec![Groups::default(); places.len().div_ceil(size * LANES)];
    for (number, start) in places.clone().step_by(size).enumerate() {
        let (group, lane) = (&mut groups[number / LANES], number % LANES);
        let members = start..places.end.min(start + size);
        let mut centroid = [0.0; MOST_COORDINATES];
        for (axis, column) in points.columns().iter().enumerate() {
            let sum: f64 = column[members.clone()].iter().map(|value| value - column[start]).sum();
            centroid[axis] = column[start] + sum / members.len() as f64;
            group.centroid[axis][lane] = centroid[axis];
        }
        offsets.clear();
        offsets.extend(members.clone().map(|place| {
            let member = coordinates(points, place);
            norm::<SQUARES>(std::array::from_fn(|axis| member[axis] - centroid[axis]))
        }));
        let error = norm::<false>(centroid) * f64::EPSILON + radius * ROUNDING + UNDERFLOW;
        group.size[lane] = members.len() as f64;
        group.removal[lane] = members.clone().map(margin).sum::<f64>() * (1.0 - ROUNDING);
        group.nearest.set(lane, members.clone().map(|place| clusters.nearest[place]), &offsets, error);
        group.second.set(lane, members.map(|place| clusters.nearest[place] + margin(place)), &offsets, error);
    }
    groups
}

fn coordinates(points: &Vectors, place: usize) -> [f64; MOST_COORDINATES] {
    std::array::from_fn(|axis| points.columns().get(axis).map_or(0.0, |column| column[place]))
}

#[inline(always)]
fn norm<const SQUARES: bool>([x, y, z]: [f64; MOST_COORDINATES]) -> f64 {
    if SQUARES { (x * x + y * y + z * z).sqrt() } else { x.abs() + y.abs() + z.abs() }
}
