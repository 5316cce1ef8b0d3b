//! Rules candidates out in single precision, where there are too many coordinates for tiles to help.
//!
//! Every rounding is allowed for, so only candidates that cannot lower the loss are dropped. The rest are
//! priced exactly. That is why this arithmetic, unlike all other, may differ between CPUs.

use pulp::{Arch, Simd, WithSimd};

use super::clusters::Clusters;
use crate::{Points, VectorMetric, Vectors};

const FEWEST_COORDINATES: usize = 4;
/// The candidates that meet a cluster while it is in the cache, and those that share the registers.
const GROUP: usize = 64;
const TOGETHER: usize = 4;
/// Within so many radii of a medoid, the bound from its ball is too weak.
const CLOSE: f64 = 3.0;
/// The members in a block: two of the widest registers.
const BLOCK: usize = 32;
/// The blocks that are summed in single precision, and an allowance for the rounding of such a sum.
const RUN: usize = 8;
const SUM_ROUNDING: f64 = 1e-4;
/// An allowance for what is too small for single precision, in units of a cluster's radius.
const UNDERFLOW: f32 = 1e-30;
/// Exact distances in a smaller cluster suffer from underflow themselves.
const SMALLEST_RADIUS: f64 = 1e-100;

/// A cluster's members relative to their medoid, scaled to lie within a distance of one.
pub(super) struct Coarse {
    /// Each block has a row for each coordinate, and then the rows of squared lengths, distances to the medoid
    /// and margins. Where members are missing, zeros add nothing to a gain or a cost.
    rows: Vec<[f32; BLOCK]>,
    /// The length and the distance that count as one.
    length: f64,
    distance: f64,
}

/// Drops candidates that cannot lower the loss.
pub(super) fn screen<P: Points>(clusters: &Clusters<P>, candidates: &mut Vec<usize>) {
    let (Some(points), Some(medoids)) = (clusters.points.as_vectors(), clusters.medoids.as_vectors()) else {
        return;
    };
    let tiny = clusters
        .list
        .iter()
        .any(|cluster| cluster.ball.radius > 0.0 && cluster.ball.radius < SMALLEST_RADIUS);
    if points.columns().len() < FEWEST_COORDINATES || tiny {
        return;
    }
    let screen = Screen { clusters, points, medoids };
    *candidates = candidates.chunks(GROUP).flat_map(|group| screen.survivors(group)).collect();
}

struct Screen<'a, P> {
    clusters: &'a Clusters<P>,
    points: &'a Vectors,
    medoids: &'a Vectors,
}

impl<P: Points> Screen<'_, P> {
    fn survivors(&self, group: &[usize]) -> Vec<usize> {
        let candidates = self.points.select(group);
        let (mut most_gain, mut least_cost) = ([0.0; GROUP], [f64::INFINITY; GROUP]);
        let to_medoid = &mut [0.0; GROUP][..group.len()];
        let (mut near, mut origins) = (Vec::new(), Vec::new());
        for (number, cluster) in self.clusters.list.iter().enumerate() {
            candidates.distances(self.medoids, number, 0, to_medoid);
            near.clear();
            for (candidate, &distance) in to_medoid.iter().enumerate() {
                match cluster.ball.least_cost(self.clusters.triangle, distance) {
                    Some(cost) if cost == cluster.ball.removal || distance >= CLOSE * cluster.ball.radius => {
                        least_cost[candidate] = cost.min(least_cost[candidate]);
                    }
                    _ => near.push(candidate),
                }
            }
            for some in near.chunks(TOGETHER) {
                let coarse = cluster.coarse.get_or_init(|| self.coarse(number));
                origins.clear();
                origins.extend(candidates.columns().iter().zip(self.medoids.columns()).map(
                    |(column, medoids)| {
                        let relative = |&candidate: &usize| {
                            (column[candidate] - medoids[number]) * coarse.length.recip()
                        };
                        std::array::from_fn(|turn| some.get(turn).map_or(0.0, relative) as f32)
                    },
                ));
                let scan = Scan { rows: &coarse.rows, origins: &origins, metric: self.points.metric() };
                for (&candidate, [gain, cost]) in some.iter().zip(Arch::new().dispatch(scan)) {
                    most_gain[candidate] += (gain + f64::from(UNDERFLOW)) * coarse.distance;
                    least_cost[candidate] = least_cost[candidate].min(cost * coarse.distance);
                }
            }
        }
        let survives =
            |&candidate: &usize| least_cost[candidate] <= most_gain[candidate] * (1.0 + SUM_ROUNDING);
        (0..group.len()).filter(survives).map(|candidate| group[candidate]).collect()
    }

    fn coarse(&self, number: usize) -> Coarse {
        let cluster = &self.clusters.list[number];
        let distance = cluster.ball.radius;
        let length =
            if self.points.metric() == VectorMetric::Cosine { (2.0 * distance).sqrt() } else { distance };
        let kept = 1.0 - rounding(self.points.columns().len());
        let mut rows =
            Vec::with_capacity(cluster.places.len().div_ceil(BLOCK) * (self.points.columns().len() + 3));
        for start in cluster.places.clone().step_by(BLOCK) {
            let block = start..cluster.places.end.min(start + BLOCK);
            let row = |values: &[f64], origin: f64, unit: f64| {
                let (mut row, scale) = ([0.0; BLOCK], unit.recip());
                row.iter_mut()
                    .zip(&values[block.clone()])
                    .for_each(|(to, x)| *to = ((x - origin) * scale) as f32);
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
        Coarse { rows, length, distance }
    }
}

/// More than the error of a distance, relative to the two points' lengths (squared, unless it is Manhattan).
fn rounding(coordinates: usize) -> f32 {
    (2 * coordinates + 16) as f32 * f32::EPSILON
}

/// Finds at least the gain and at most the cost of some candidates in one cluster.
struct Scan<'a> {
    rows: &'a [[f32; BLOCK]],
    /// By coordinate.
    origins: &'a [[f32; TOGETHER]],
    metric: VectorMetric,
}

impl WithSimd for Scan<'_> {
    type Output = [[f64; 2]; TOGETHER];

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
    fn run<S: Simd, const SQUARES: bool, const ROOT: bool>(self, simd: S) -> [[f64; 2]; TOGETHER] {
        let (coordinates, zero) = (self.origins.len(), simd.splat_f32s(0.0));
        let rounding = rounding(coordinates);
        let mut offsets = [0.0; TOGETHER];
        for origins in self.origins {
            for (offset, origin) in offsets.iter_mut().zip(origins) {
                *offset += if SQUARES { origin * origin } else { origin.abs() };
            }
        }
        for offset in &mut offsets {
            *offset =
                if SQUARES { *offset * (1.0 - rounding) - UNDERFLOW } else { -(*offset + 1.0) * rounding };
        }
        let mut totals = [[0.0; 2]; TOGETHER];
        for run in self.rows.chunks(RUN * (coordinates + 3)) {
            let (mut gains, mut costs) = ([zero; TOGETHER], [zero; TOGETHER]);
            for block in run.chunks_exact(coordinates + 3) {
                let (values, rest) = block.split_at(coordinates);
                for pair in 0..BLOCK / (2 * S::F32_LANES) {
                    let sums = self.sums::<S, SQUARES>(simd, values, pair);
                    let squares = registers::<S>(&rest[0], pair);
                    let (nearest, margins) = (registers::<S>(&rest[1], pair), registers::<S>(&rest[2], pair));
                    for turn in 0..TOGETHER {
                        for half in 0..2 {
                            let (sum, offset) = (sums[turn][half], simd.splat_f32s(offsets[turn]));
                            let mut distance =
                                simd.add_f32s(offset, if SQUARES { squares[half] } else { sum });
                            if SQUARES {
                                distance = simd.mul_add_e_f32s(sum, simd.splat_f32s(-2.0), distance);
                            }
                            distance = simd.max_f32s(distance, zero);
                            distance = if ROOT { simd.sqrt_f32s(distance) } else { distance };
                            let detour = simd.sub_f32s(distance, nearest[half]);
                            gains[turn] = simd.sub_f32s(gains[turn], simd.min_f32s(detour, zero));
                            let cost = simd.min_f32s(simd.max_f32s(detour, zero), margins[half]);
                            costs[turn] = simd.add_f32s(costs[turn], cost);
                        }
                    }
                }
            }
            for turn in 0..TOGETHER {
                totals[turn][0] += f64::from(simd.reduce_sum_f32s(gains[turn]));
                totals[turn][1] += f64::from(simd.reduce_sum_f32s(costs[turn]));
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
    ) -> [[S::f32s; 2]; TOGETHER] {
        let mut sums = [[simd.splat_f32s(0.0); 2]; TOGETHER];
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
