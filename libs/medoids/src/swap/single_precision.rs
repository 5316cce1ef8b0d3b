//! Prunes candidates in single precision, where there are too many dimensions for tile bounds to help.
//!
//! The bounds allow for every rounding, so only candidates that cannot lower the loss are pruned, and the
//! rest are evaluated exactly. That is why this arithmetic, unlike all other, may differ between CPUs.

use std::sync::OnceLock;

use pulp::{Arch, Simd, WithSimd};

use super::clusters::{Cluster, Clusters};
use crate::{Points, VectorMetric, Vectors};

const MIN_COORDINATES: usize = 4;
/// A group of candidates scans a cluster while it is in the cache, and a few of them share the registers.
const GROUP: usize = 64;
const SLOTS: usize = 4;
/// For a candidate within this many radii of a medoid, the bound from the cluster's ball is too weak.
const NEAR_RADII: f64 = 3.0;
/// A block's members fill two of the widest registers.
const BLOCK: usize = 32;
/// This many blocks are summed in single precision, with this allowance for the rounding of their sum.
const BLOCKS_PER_SUM: usize = 8;
const SUM_ROUNDING: f64 = 1e-4;
/// An allowance for underflow in single precision, in units of a cluster's radius.
const UNDERFLOW: f32 = 1e-30;
/// In a cluster with a smaller radius, even the exact distances suffer from underflow.
const MIN_RADIUS: f64 = 1e-100;

/// A cluster's single-precision copy, which is built on first use.
pub(super) type Cache = OnceLock<ScaledCluster>;

/// A cluster's members relative to their medoid, scaled to lie within a distance of one.
pub(super) struct ScaledCluster {
    /// Each block has a row for each coordinate, and then rows of squared lengths, distances to the medoid
    /// and margins. The last block is padded with zeros, which add nothing to a gain or a cost.
    rows: Vec<[f32; BLOCK]>,
    /// The units in which the rows give coordinates and distances.
    length: f64,
    distance: f64,
}

/// Removes candidates that cannot lower the loss. `cache` has a cell for each cluster.
pub(super) fn prune<P: Points>(clusters: &Clusters<P>, cache: &[Cache], candidates: &mut Vec<usize>) {
    let (Some(points), Some(medoids)) = (clusters.points.as_vectors(), clusters.medoids.as_vectors()) else {
        return;
    };
    let is_tiny = |cluster: &Cluster| cluster.ball.radius > 0.0 && cluster.ball.radius < MIN_RADIUS;
    if points.columns().len() < MIN_COORDINATES || clusters.list.iter().any(is_tiny) {
        return;
    }
    let pruner = Pruner { clusters, points, medoids };
    *candidates = candidates.chunks(GROUP).flat_map(|group| pruner.survivors(group, cache)).collect();
}

struct Pruner<'a, P> {
    clusters: &'a Clusters<P>,
    points: &'a Vectors,
    medoids: &'a Vectors,
}

impl<P: Points> Pruner<'_, P> {
    fn survivors(&self, group: &[usize], cache: &[Cache]) -> Vec<usize> {
        let candidates = self.points.select(group);
        let (mut max_gain, mut min_cost) = ([0.0; GROUP], [f64::INFINITY; GROUP]);
        let to_medoid = &mut [0.0; GROUP][..group.len()];
        let (mut near, mut origins) = (Vec::new(), Vec::new());
        for (number, cluster) in self.clusters.list.iter().enumerate() {
            candidates.distances(self.medoids, number, 0, to_medoid);
            near.clear();
            for (candidate, &distance) in to_medoid.iter().enumerate() {
                let is_far = distance >= NEAR_RADII * cluster.ball.radius;
                match cluster.ball.min_cost(self.clusters.triangle, distance) {
                    Some(cost) if cost == cluster.ball.removal_loss || is_far => {
                        min_cost[candidate] = cost.min(min_cost[candidate]);
                    }
                    _ => near.push(candidate),
                }
            }
            for some in near.chunks(SLOTS) {
                let scaled = cache[number].get_or_init(|| self.scaled(number));
                origins.clear();
                let columns = candidates.columns().iter().zip(self.medoids.columns());
                origins.extend(columns.map(|(column, medoids)| {
                    let relative = |&at: &usize| (column[at] - medoids[number]) * scaled.length.recip();
                    std::array::from_fn(|slot| some.get(slot).map_or(0.0, relative) as f32)
                }));
                let scan = Scan { rows: &scaled.rows, origins: &origins, metric: self.points.metric() };
                for (&candidate, [gain, cost]) in some.iter().zip(Arch::new().dispatch(scan)) {
                    max_gain[candidate] += (gain + f64::from(UNDERFLOW)) * scaled.distance;
                    min_cost[candidate] = min_cost[candidate].min(cost * scaled.distance);
                }
            }
        }
        let survives = |&candidate: &usize| min_cost[candidate] <= max_gain[candidate] * (1.0 + SUM_ROUNDING);
        (0..group.len()).filter(survives).map(|candidate| group[candidate]).collect()
    }

    fn scaled(&self, number: usize) -> ScaledCluster {
        let cluster = &self.clusters.list[number];
        let distance = cluster.ball.radius;
        let length =
            if self.points.metric() == VectorMetric::Cosine { (2.0 * distance).sqrt() } else { distance };
        let kept = 1.0 - rounding(self.points.columns().len());
        let mut rows =
            Vec::with_capacity(cluster.range.len().div_ceil(BLOCK) * (self.points.columns().len() + 3));
        for start in cluster.range.clone().step_by(BLOCK) {
            let block = start..cluster.range.end.min(start + BLOCK);
            let row = |values: &[f64], origin: f64, unit: f64| {
                let (mut row, scale) = ([0.0; BLOCK], unit.recip());
                let pairs = row.iter_mut().zip(&values[block.clone()]);
                pairs.for_each(|(to, x)| *to = ((x - origin) * scale) as f32);
                row
            };
            let mut squares = [0.0; BLOCK];
            for (column, medoids) in self.points.columns().iter().zip(self.medoids.columns()) {
                let values = row(column, medoids[number], length);
                squares.iter_mut().zip(values).for_each(|(square, value)| *square += value * value);
                rows.push(values);
            }
            rows.push(squares.map(|square| square * kept));
            rows.push(row(&self.clusters.nearest, 0.0, distance));
            rows.push(row(&self.clusters.margins, 0.0, distance));
        }
        ScaledCluster { rows, length, distance }
    }
}

/// Bounds the error of a distance, relative to the two points' lengths (squared, except for Manhattan).
fn rounding(coordinates: usize) -> f32 {
    (2 * coordinates + 16) as f32 * f32::EPSILON
}

/// The kernel that bounds a few candidates' gains in one cluster from above, and their costs from below.
struct Scan<'a> {
    rows: &'a [[f32; BLOCK]],
    /// The candidates' scaled values, by coordinate.
    origins: &'a [[f32; SLOTS]],
    metric: VectorMetric,
}

impl WithSimd for Scan<'_> {
    type Output = [[f64; 2]; SLOTS];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        match self.metric {
            VectorMetric::Euclidean => self.run::<S, true, true>(simd),
            VectorMetric::Cosine => self.run::<S, true, false>(simd),
            VectorMetric::Manhattan => self.run::<S, false, false>(simd),
        }
    }
}

impl Scan<'_> {
    #[inline(always)]
    fn run<S: Simd, const SQUARES: bool, const ROOT: bool>(self, simd: S) -> [[f64; 2]; SLOTS] {
        let (coordinates, zero) = (self.origins.len(), simd.splat_f32s(0.0));
        let rounding = rounding(coordinates);
        let mut offsets = [0.0; SLOTS];
        for origins in self.origins {
            for (offset, origin) in offsets.iter_mut().zip(origins) {
                *offset += if SQUARES { origin * origin } else { origin.abs() };
            }
        }
        for offset in &mut offsets {
            *offset =
                if SQUARES { *offset * (1.0 - rounding) - UNDERFLOW } else { -(*offset + 1.0) * rounding };
        }
        let mut totals = [[0.0; 2]; SLOTS];
        for run in self.rows.chunks(BLOCKS_PER_SUM * (coordinates + 3)) {
            let (mut gains, mut costs) = ([zero; SLOTS], [zero; SLOTS]);
            for block in run.chunks_exact(coordinates + 3) {
                let (values, rest) = block.split_at(coordinates);
                for pair in 0..BLOCK / (2 * S::F32_LANES) {
                    let sums = self.sums::<S, SQUARES>(simd, values, pair);
                    let squares = registers::<S>(&rest[0], pair);
                    let (nearest, margins) = (registers::<S>(&rest[1], pair), registers::<S>(&rest[2], pair));
                    for slot in 0..SLOTS {
                        for half in 0..2 {
                            let (sum, offset) = (sums[slot][half], simd.splat_f32s(offsets[slot]));
                            let mut distance =
                                simd.add_f32s(offset, if SQUARES { squares[half] } else { sum });
                            if SQUARES {
                                distance = simd.mul_add_e_f32s(sum, simd.splat_f32s(-2.0), distance);
                            }
                            distance = simd.max_f32s(distance, zero);
                            distance = if ROOT { simd.sqrt_f32s(distance) } else { distance };
                            let increase = simd.sub_f32s(distance, nearest[half]);
                            gains[slot] = simd.sub_f32s(gains[slot], simd.min_f32s(increase, zero));
                            let cost = simd.min_f32s(simd.max_f32s(increase, zero), margins[half]);
                            costs[slot] = simd.add_f32s(costs[slot], cost);
                        }
                    }
                }
            }
            for slot in 0..SLOTS {
                totals[slot][0] += f64::from(simd.reduce_sum_f32s(gains[slot]));
                totals[slot][1] += f64::from(simd.reduce_sum_f32s(costs[slot]));
            }
        }
        totals
    }

    /// The dot products, or else the Manhattan distances, of the candidates and two registers of members.
    #[inline(always)]
    fn sums<S: Simd, const SQUARES: bool>(
        &self,
        simd: S,
        values: &[[f32; BLOCK]],
        pair: usize,
    ) -> [[S::f32s; 2]; SLOTS] {
        let mut sums = [[simd.splat_f32s(0.0); 2]; SLOTS];
        for (row, origins) in values.iter().zip(self.origins) {
            let members = registers::<S>(row, pair);
            for (sums, &origin) in sums.iter_mut().zip(origins) {
                let origin = simd.splat_f32s(origin);
                for (sum, &member) in sums.iter_mut().zip(&members) {
                    *sum = if SQUARES {
                        simd.mul_add_e_f32s(member, origin, *sum)
                    } else {
                        simd.add_f32s(*sum, simd.abs_f32s(simd.sub_f32s(member, origin)))
                    };
                }
            }
        }
        sums
    }
}

#[inline(always)]
fn registers<S: Simd>(row: &[f32; BLOCK], pair: usize) -> [S::f32s; 2] {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&row[pair * 2 * S::F32_LANES..][..2 * S::F32_LANES]))
}
