//! Finds each point's nearest medoid, with a vectorized kernel for points that have coordinates.

use std::ops::Range;

use newt_parallel::exact_sum::ExactSum;
use pulp::{Arch, Simd, WithSimd};

use crate::summation::add_distances;
use crate::{Points, VectorMetric, Vectors};

/// This many points are compared with all medoids before the next are read, so that they stay in the cache.
const TILE_POINTS: usize = 1024;
/// This many registers of points are compared with a medoid together.
const REGISTERS: usize = 4;

/// The cluster of each point, and the point's distance from that cluster's medoid.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// The position of each point's nearest medoid in the list of medoids.
    pub clusters: Vec<u32>,
    /// Each point's distance from that medoid, with the bits that [`Points::distances`] gives.
    pub distances: Vec<f64>,
}

/// Assigns each point to its nearest medoid. Of several equally near medoids, the first wins.
///
/// There must be a medoid, unless there are no points.
pub fn assign<P: Points>(points: &P, medoids: &P) -> Assignment {
    let (mut clusters, mut distances) = (vec![0; points.len()], vec![0.0; points.len()]);
    let medoids = Medoids::new(medoids);
    let tiles = clusters.chunks_mut(TILE_POINTS).zip(distances.chunks_mut(TILE_POINTS));
    for (tile, (clusters, distances)) in tiles.enumerate() {
        medoids.nearest(points, tile * TILE_POINTS, distances, Some(clusters));
    }
    Assignment { clusters, distances }
}

/// The loss of each list of medoids over a range of the points, computed in one pass over that range.
pub(crate) fn losses<P: Points>(points: &P, range: Range<usize>, candidates: &[P]) -> Vec<ExactSum> {
    let candidates: Vec<_> = candidates.iter().map(Medoids::new).collect();
    let mut losses = vec![ExactSum::default(); candidates.len()];
    let mut distances = [0.0; TILE_POINTS];
    for start in range.clone().step_by(TILE_POINTS) {
        let distances = &mut distances[..TILE_POINTS.min(range.end - start)];
        for (medoids, loss) in candidates.iter().zip(&mut losses) {
            medoids.nearest(points, start, distances, None);
            add_distances(loss, distances);
        }
    }
    losses
}

struct Medoids<'a, P> {
    list: &'a P,
    /// The medoids' coordinates in row-major order, if the medoids are vectors.
    rows: Vec<f64>,
}

impl<'a, P: Points> Medoids<'a, P> {
    fn new(list: &'a P) -> Self {
        let columns = list.as_vectors().map_or(&[][..], Vectors::columns);
        let rows = (0..list.len()).flat_map(|medoid| columns.iter().map(move |column| column[medoid]));
        Medoids { list, rows: rows.collect() }
    }

    /// Assigns `distances.len()` points from `start` on, which must be at most a tile.
    fn nearest(&self, points: &P, start: usize, distances: &mut [f64], mut clusters: Option<&mut [u32]>) {
        if let Some(points) = points.as_vectors() {
            let clusters = clusters.as_deref_mut();
            if Arch::new().dispatch(Nearest { points, rows: &self.rows, start, distances, clusters }) {
                return;
            }
        }
        distances.fill(f64::INFINITY);
        let found = &mut [0.0; TILE_POINTS][..distances.len()];
        for medoid in 0..self.list.len() {
            points.distances(self.list, medoid, start, found);
            if let Some(clusters) = &mut clusters {
                for ((cluster, min), found) in clusters.iter_mut().zip(&*distances).zip(&*found) {
                    *cluster = if found < min { medoid as u32 } else { *cluster };
                }
            }
            distances.iter_mut().zip(&*found).for_each(|(min, &found)| *min = min.min(found));
        }
    }
}

/// The kernel for vectors. It compares squared distances, and takes only one square root per point.
struct Nearest<'a> {
    points: &'a Vectors,
    rows: &'a [f64],
    start: usize,
    distances: &'a mut [f64],
    clusters: Option<&'a mut [u32]>,
}

impl WithSimd for Nearest<'_> {
    /// Whether the clusters are certain. Two sums that round to the same distance leave a tie undecided.
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        match (self.points.metric() == VectorMetric::Manhattan, self.clusters.is_some()) {
            (false, false) => self.unrolled::<S, true, false>(simd),
            (false, true) => self.unrolled::<S, true, true>(simd),
            (true, false) => self.unrolled::<S, false, false>(simd),
            (true, true) => self.unrolled::<S, false, true>(simd),
        }
    }
}

impl Nearest<'_> {
    /// With few coordinates, a loop of known length keeps the points in registers.
    #[inline(always)]
    fn unrolled<S: Simd, const SQUARES: bool, const CLUSTERS: bool>(self, simd: S) -> bool {
        let blank = [simd.splat_f64s(0.0); REGISTERS];
        match self.points.columns().len() {
            2 => self.run::<S, SQUARES, CLUSTERS>(simd, &mut [blank; 2]),
            3 => self.run::<S, SQUARES, CLUSTERS>(simd, &mut [blank; 3]),
            dimensions => self.run::<S, SQUARES, CLUSTERS>(simd, &mut vec![blank; dimensions]),
        }
    }

    #[inline(always)]
    fn run<S: Simd, const SQUARES: bool, const CLUSTERS: bool>(
        mut self,
        simd: S,
        block: &mut [[S::f64s; REGISTERS]],
    ) -> bool {
        let width = REGISTERS * S::F64_LANES;
        let mut certain = true;
        for (at, distances) in (0..).step_by(width).zip(self.distances.chunks_mut(width)) {
            for (registers, column) in block.iter_mut().zip(self.points.columns()) {
                let values = &column[self.start + at..][..distances.len()];
                copy_front(values, bytemuck::cast_slice_mut(registers), width);
            }
            let mut min = [simd.splat_f64s(f64::INFINITY); REGISTERS];
            // The minimum sum among the medoids that come before the nearest, which reveals ties.
            let mut earlier = min;
            let mut nearest = [simd.splat_u64s(0); REGISTERS];
            for (medoid, row) in self.rows.chunks_exact(block.len()).enumerate() {
                let sums = sums_of_terms::<S, SQUARES>(simd, block, row);
                for r in 0..REGISTERS {
                    if CLUSTERS {
                        let nearer = simd.less_than_f64s(sums[r], min[r]);
                        earlier[r] = simd.select_f64s(nearer, min[r], earlier[r]);
                        nearest[r] = simd.select_u64s(nearer, simd.splat_u64s(medoid as u64), nearest[r]);
                    }
                    min[r] = simd.min_f64s(sums[r], min[r]);
                }
            }
            let min = finish(simd, self.points.metric(), min);
            copy_front(bytemuck::cast_slice(&min), distances, width);
            if CLUSTERS && let Some(clusters) = &mut self.clusters {
                let earlier = finish(simd, self.points.metric(), earlier);
                let pairs = distances.iter().zip(bytemuck::cast_slice::<_, f64>(&earlier));
                certain &= pairs.fold(true, |certain, (min, earlier)| certain & (min < earlier));
                let nearest = bytemuck::cast_slice::<_, u64>(&nearest);
                clusters[at..].iter_mut().zip(nearest).for_each(|(to, &from)| *to = from as u32);
            }
        }
        certain
    }
}

/// Copies as many values as fit. The usual count is the constant `width`, which needs no call of `memcpy`.
#[inline(always)]
fn copy_front(from: &[f64], to: &mut [f64], width: usize) {
    if from.len() == width && to.len() == width {
        to[..width].copy_from_slice(&from[..width]);
    } else {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
    }
}

#[inline(always)]
fn sums_of_terms<S: Simd, const SQUARES: bool>(
    simd: S,
    block: &[[S::f64s; REGISTERS]],
    row: &[f64],
) -> [S::f64s; REGISTERS] {
    // Adding to minus zero changes nothing, so the compiler can drop the first addition.
    let mut sums = [simd.splat_f64s(-0.0); REGISTERS];
    for (registers, &origin) in block.iter().zip(row) {
        for (sum, &values) in sums.iter_mut().zip(registers) {
            let diff = simd.sub_f64s(values, simd.splat_f64s(origin));
            *sum = simd.add_f64s(*sum, if SQUARES { simd.mul_f64s(diff, diff) } else { simd.abs_f64s(diff) });
        }
    }
    sums
}

#[inline(always)]
fn finish<S: Simd>(simd: S, metric: VectorMetric, mut sums: [S::f64s; REGISTERS]) -> [S::f64s; REGISTERS] {
    for sum in &mut sums {
        *sum = match metric {
            VectorMetric::Euclidean => simd.sqrt_f64s(*sum),
            VectorMetric::Manhattan => *sum,
            VectorMetric::Cosine => simd.mul_f64s(simd.splat_f64s(0.5), *sum),
        };
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::points::all_distances;
    use crate::vectors::tests::{METRICS, cloud, instruction_sets};
    use crate::{TextMetric, Texts};

    fn check<P: Points>(points: &P, medoids: &P) {
        let found = assign(points, medoids);
        let mut loss = ExactSum::default();
        for point in 0..points.len() {
            let row = all_distances(medoids, points, point);
            let min = row.iter().copied().fold(f64::INFINITY, f64::min);
            assert_eq!(found.distances[point].to_bits(), min.to_bits());
            assert_eq!(Some(found.clusters[point] as usize), row.iter().position(|&d| d == min));
            loss.add(min);
        }
        let losses = losses(points, 0..points.len(), &[medoids.select(&[0]), medoids.clone()]);
        assert_eq!(losses[1].value(), loss.value());
    }

    #[test]
    fn vectors_go_to_the_first_of_their_nearest_medoids() {
        for metric in METRICS {
            for (dimensions, count) in [(1, 9), (2, 0), (2, 2100), (3, 1024), (4, 33), (17, 100)] {
                for values in [3, 1 << 30] {
                    let vectors = |seed, count| cloud(seed, count, dimensions, values, 0.1, metric);
                    check(&vectors(1, count), &vectors(2, 7));
                }
            }
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_assignment() {
        for (metric, dimensions) in
            METRICS.into_iter().flat_map(|metric| [(metric, 2), (metric, 3), (metric, 9)])
        {
            let vectors = |seed, count| cloud(seed, count, dimensions, 1 << 30, 0.1, metric);
            let (points, medoids) = (&vectors(1, 77), &vectors(2, 7));
            let rows = &Medoids::new(medoids).rows;
            // `None` stands for portable code of AVX-512's width, which this CPU may lack.
            for arch in instruction_sets().map(Some).chain([None]) {
                let mut found = Assignment { clusters: vec![0; 77], distances: vec![0.0; 77] };
                let (distances, clusters) = (&mut found.distances[..], Some(&mut found.clusters[..]));
                let nearest = Nearest { points, rows, start: 0, distances, clusters };
                assert!(match arch {
                    Some(arch) => arch.dispatch(nearest),
                    None => pulp::Scalar512b.vectorize(nearest),
                });
                assert_eq!(found, assign(points, medoids), "{metric:?} with {arch:?}");
            }
        }
    }

    #[test]
    fn different_squares_with_one_root_are_a_tie() {
        let vectors = |columns| Vectors::new(columns, VectorMetric::Euclidean);
        let medoids = vectors(vec![vec![1.0, 1.0], vec![f64::EPSILON.sqrt(), 0.0]]);
        let found = assign(&vectors(vec![vec![0.0], vec![0.0]]), &medoids);
        assert_eq!(found, Assignment { clusters: vec![0], distances: vec![1.0] });
    }

    #[test]
    fn texts_go_to_the_first_of_their_nearest_medoids() {
        let points = Texts::new((0..1500).map(|number| (number * 7).to_string()), TextMetric::Levenshtein);
        check(&points, &points.select(&[1400, 3, 77, 3, 500]));
    }
}
