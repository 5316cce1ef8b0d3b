//! Points with coordinates.

use pulp::{Arch, Simd, WithSimd};
use serde::{Deserialize, Serialize};

use super::Points;

/// How far apart two vectors are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum VectorMetric {
    /// The straight line.
    Euclidean,
    /// The sum of the coordinates' differences.
    Manhattan,
    /// One minus the cosine of the angle. A vector of zeros has no angle, and must not occur.
    Cosine,
}

/// Vectors of one length, stored by coordinate.
///
/// Each vector lane holds another point and adds up its terms in the order of the coordinates, with no fused
/// multiplication. So the width of the CPU's registers cannot change a distance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vectors {
    metric: VectorMetric,
    columns: Vec<Vec<f64>>,
}

impl Vectors {
    /// The largest size of a coordinate. Sums of squares, and sums of those, then stay finite.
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

    /// The metric.
    pub fn metric(&self) -> VectorMetric {
        self.metric
    }

    /// The coordinates. For the cosine, each vector has been scaled to length one.
    pub fn columns(&self) -> &[Vec<f64>] {
        &self.columns
    }
}

fn scale_to_unit_length(columns: &mut [Vec<f64>]) {
    for point in 0..columns[0].len() {
        // Dividing by the largest first keeps tiny squares from vanishing.
        let largest = columns.iter().fold(f64::MIN_POSITIVE, |most, column| most.max(column[point].abs()));
        columns.iter_mut().for_each(|column| column[point] /= largest);
        let length = columns.iter().map(|column| column[point] * column[point]).sum::<f64>().sqrt();
        columns.iter_mut().for_each(|column| column[point] /= length.max(f64::MIN_POSITIVE));
    }
}

impl Points for Vectors {
    fn len(&self) -> usize {
        self.columns[0].len()
    }

    fn select(&self, indices: &[usize]) -> Self {
        let columns = self.columns.iter().map(|column| indices.iter().map(|&i| column[i]).collect());
        Vectors { metric: self.metric, columns: columns.collect() }
    }

    fn append(&mut self, other: &Self) {
        self.columns.iter_mut().zip(&other.columns).for_each(|(column, more)| column.extend(more));
    }

    fn distances(&self, source: &Self, from: usize, start: usize, out: &mut [f64]) {
        Arch::new().dispatch(Distances { points: self, source, from, start, out });
    }

    fn obeys_triangle(&self) -> bool {
        self.metric != VectorMetric::Cosine
    }

    fn bytes(&self) -> u64 {
        (self.len() * self.columns.len() * size_of::<f64>()) as u64
    }

    fn as_vectors(&self) -> Option<&Vectors> {
        Some(self)
    }
}

struct Distances<'a> {
    points: &'a Vectors,
    source: &'a Vectors,
    from: usize,
    start: usize,
    out: &'a mut [f64],
}

impl WithSimd for Distances<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        match self.points.metric {
            VectorMetric::Euclidean => self.fill(|gap| gap * gap, f64::sqrt),
            VectorMetric::Manhattan => self.fill(f64::abs, |sum| sum),
            // For unit vectors this is 1 - u.v, without its cancellation.
            VectorMetric::Cosine => self.fill(|gap| gap * gap, |sum| 0.5 * sum),
        }
    }
}

impl Distances<'_> {
    #[inline(always)]
    fn fill(mut self, term: impl Fn(f64) -> f64 + Copy, finish: impl Fn(f64) -> f64 + Copy) {
        self.fill_blocks::<32>(term, finish);
        self.fill_blocks::<8>(term, finish);
        self.fill_blocks::<1>(term, finish);
    }

    /// Fills as many whole blocks of `N` as there is room for, and moves past them.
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
    use newt::rand::rngs::Xoshiro256PlusPlus;
    use newt::rand::{RngExt, SeedableRng};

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
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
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
        let gaps = points.columns.iter().map(|column| column[a] - column[b]);
        match points.metric {
            VectorMetric::Euclidean => gaps.map(|gap| gap * gap).sum::<f64>().sqrt(),
            VectorMetric::Manhattan => gaps.map(f64::abs).sum(),
            VectorMetric::Cosine => gaps.map(|gap| gap * gap).sum::<f64>() / 2.0,
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_bits() {
        for metric in METRICS {
            for (dimensions, unit) in [(1, 0.1), (2, 1e-165), (3, 1e90), (33, 0.1)] {
                let points = &cloud(1, 80, dimensions, 1 << 30, unit, metric);
                let expected: Vec<_> = (3..80).map(|to| one_at_a_time(points, 7, to).to_bits()).collect();
                for arch in instruction_sets() {
                    let mut found = [0.0; 77];
                    arch.dispatch(Distances { points, source: points, from: 7, start: 3, out: &mut found });
                    assert_eq!(found.map(f64::to_bits), *expected, "{metric:?} with {arch:?}");
                }
            }
        }
    }
}
