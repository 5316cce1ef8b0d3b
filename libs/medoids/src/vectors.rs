//! Points with coordinates, and the vectorized kernel for their distances.

use pulp::{Simd, WithSimd};
use serde::{Deserialize, Serialize};

/// How far apart two vectors are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum VectorMetric {
    /// The length of the straight line between the vectors.
    Euclidean,
    /// The sum of the absolute differences of the coordinates.
    Manhattan,
    /// One minus the cosine of the angle. A vector of zeros has no angle, and must not occur.
    Cosine,
}

/// Vectors of one length, stored by coordinate.
///
/// Each SIMD lane holds a different point and adds up its terms in the order of the coordinates, without
/// fused multiply-add. So the width of the CPU's registers cannot change a distance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vectors {
    pub(crate) metric: VectorMetric,
    pub(crate) columns: Vec<Vec<f64>>,
}

impl Vectors {
    /// The largest magnitude that a coordinate may have, so that sums of squared distances stay finite.
    pub const MAX_COORDINATE: f64 = 1e100;

    /// `columns[c][i]` is coordinate `c` of point `i`.
    ///
    /// # Panics
    ///
    /// If there is no column, or the columns differ in length.
    pub fn new(mut columns: Vec<Vec<f64>>, metric: VectorMetric) -> Vectors {
        assert!(columns.iter().all(|column| column.len() == columns[0].len()) && !columns.is_empty());
        if metric == VectorMetric::Cosine {
            scale_to_unit_length(&mut columns);
        }
        Vectors { metric, columns }
    }

    /// How the distances between these vectors are measured.
    #[inline]
    pub fn metric(&self) -> VectorMetric {
        self.metric
    }

    /// The coordinates. For the cosine, each vector has been scaled to length one.
    #[inline]
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.columns
    }
}

fn scale_to_unit_length(columns: &mut [Vec<f64>]) {
    for point in 0..columns[0].len() {
        // Dividing by the largest coordinate first keeps tiny squares from underflowing.
        let largest = columns.iter().fold(f64::MIN_POSITIVE, |max, column| max.max(column[point].abs()));
        columns.iter_mut().for_each(|column| column[point] /= largest);
        let length = columns.iter().map(|column| column[point] * column[point]).sum::<f64>().sqrt();
        columns.iter_mut().for_each(|column| column[point] /= length.max(f64::MIN_POSITIVE));
    }
}

/// The arguments of `Points::distances`, in the form that `pulp` compiles for each instruction set.
pub(crate) struct DistanceKernel<'a> {
    pub points: &'a Vectors,
    pub source: &'a Vectors,
    pub from: usize,
    pub start: usize,
    pub out: &'a mut [f64],
}

impl WithSimd for DistanceKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        match self.points.metric {
            VectorMetric::Euclidean => self.fill(|diff| diff * diff, f64::sqrt),
            VectorMetric::Manhattan => self.fill(f64::abs, |sum| sum),
            // For unit vectors u and v, half the squared distance is 1 - u.v, but suffers no cancellation.
            VectorMetric::Cosine => self.fill(|diff| diff * diff, |sum| 0.5 * sum),
        }
    }
}

impl DistanceKernel<'_> {
    #[inline(always)]
    fn fill(mut self, term: impl Fn(f64) -> f64 + Copy, finish: impl Fn(f64) -> f64 + Copy) {
        self.fill_blocks::<32>(term, finish);
        self.fill_blocks::<8>(term, finish);
        self.fill_blocks::<1>(term, finish);
    }

    /// Fills as many whole blocks of `N` distances as `out` has room for, and moves past those blocks.
    #[inline(always)]
    fn fill_blocks<const N: usize>(&mut self, term: impl Fn(f64) -> f64, finish: impl Fn(f64) -> f64) {
        let (blocks, rest) = std::mem::take(&mut self.out).as_chunks_mut::<N>();
        for block in blocks {
            let mut sums = [0.0; N];
            for (column, source) in self.points.columns.iter().zip(&self.source.columns) {
                let (values, origin) = (&column[self.start..self.start + N], source[self.from]);
                for (sum, value) in sums.iter_mut().zip(values) {
                    *sum += term(value - origin);
                }
            }
            for (distance, sum) in block.iter_mut().zip(sums) {
                *distance = finish(sum);
            }
            self.start += N;
        }
        self.out = rest;
    }
}

#[cfg(test)]
pub(super) mod tests {
    use newt::rand::RngExt;
    use pulp::Arch;

    use super::*;

    pub const METRICS: [VectorMetric; 3] =
        [VectorMetric::Euclidean, VectorMetric::Manhattan, VectorMetric::Cosine];

    /// Points whose coordinates are random multiples of `unit`, from 1 to `values`.
    pub fn cloud(
        seed: u64,
        count: usize,
        dimensions: usize,
        values: u32,
        unit: f64,
        metric: VectorMetric,
    ) -> Vectors {
        let mut random = crate::random::seeded_rng(seed);
        let mut value = || f64::from(random.random_range(1..=values)) * unit;
        Vectors::new((0..dimensions).map(|_| (0..count).map(|_| value()).collect()).collect(), metric)
    }

    /// The portable instructions, and each set of vector instructions that this CPU has.
    pub fn instruction_sets() -> impl Iterator<Item = Arch> {
        #[cfg(target_arch = "x86_64")]
        let between = pulp::x86::V3::try_new().map(Arch::V3);
        #[cfg(not(target_arch = "x86_64"))]
        let between = None;
        [Arch::Scalar, Arch::new()].into_iter().chain(between)
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn avx_512_is_chosen_where_the_cpu_has_it() {
        // Every CPU with the last of AVX-512's basic extensions has the others.
        assert_eq!(matches!(Arch::new(), Arch::V4(_)), is_x86_feature_detected!("avx512vl"));
    }

    fn one_at_a_time(points: &Vectors, a: usize, b: usize) -> f64 {
        let diffs = points.columns.iter().map(|column| column[a] - column[b]);
        match points.metric {
            VectorMetric::Euclidean => diffs.map(|diff| diff * diff).sum::<f64>().sqrt(),
            VectorMetric::Manhattan => diffs.map(f64::abs).sum(),
            VectorMetric::Cosine => diffs.map(|diff| diff * diff).sum::<f64>() / 2.0,
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_bits() {
        for metric in METRICS {
            for (dimensions, unit) in [(1, 0.1), (2, 1e-165), (3, 1e90), (33, 0.1)] {
                let points = &cloud(1, 80, dimensions, 1 << 30, unit, metric);
                let expected: Vec<_> = (3..80).map(|to| one_at_a_time(points, 7, to).to_bits()).collect();
                for arch in instruction_sets() {
                    let out = &mut [0.0; 77];
                    arch.dispatch(DistanceKernel { points, source: points, from: 7, start: 3, out });
                    assert_eq!(out.map(f64::to_bits), *expected, "{metric:?} with {arch:?}");
                }
            }
        }
    }
}
