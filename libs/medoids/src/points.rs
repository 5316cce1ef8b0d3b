//! What the solvers need from the points that they cluster: a distance, and a way to make sublists.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::vectors::{DistanceKernel, VectorMetric, Vectors};

/// A list of points with a distance between them.
///
/// A distance is finite and not negative, is zero from a point to itself, and has the same bits in both
/// directions, on every CPU, and wherever the two points stand in their lists.
pub trait Points: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The number of points.
    fn len(&self) -> usize;

    /// Whether the list has no points.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A list of the points with these indices, in this order.
    fn select(&self, indices: &[usize]) -> Self;

    /// Adds another list's points at the end.
    fn append(&mut self, other: &Self);

    /// Sets `out[i]` to the distance from point `from` of `source` to point `start + i` of this list.
    fn distances(&self, source: &Self, from: usize, start: usize, out: &mut [f64]);

    /// Whether the triangle inequality holds, up to rounding. The solvers then skip most distances.
    fn obeys_triangle(&self) -> bool;

    /// The approximate memory of the points. The solvers also estimate a distance's cost from this size.
    fn bytes(&self) -> u64;

    /// The coordinates, if the points are [`Vectors`], whose geometry lets the solvers skip more distances.
    fn as_vectors(&self) -> Option<&Vectors> {
        None
    }
}

/// A single point of your own type. A `Vec` of such points implements [`Points`], which the solvers take.
pub trait Distance: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Whether the triangle inequality holds. The solvers then skip most distances.
    const OBEYS_TRIANGLE: bool = false;

    /// The distance, which must be finite, non-negative, symmetric, and zero from a point to itself.
    fn distance(&self, other: &Self) -> f64;
}

impl<T: Distance> Points for Vec<T> {
    fn len(&self) -> usize {
        Vec::len(self)
    }

    fn select(&self, indices: &[usize]) -> Self {
        indices.iter().map(|&index| self[index].clone()).collect()
    }

    fn append(&mut self, other: &Self) {
        self.extend_from_slice(other);
    }

    fn distances(&self, source: &Self, from: usize, start: usize, out: &mut [f64]) {
        out.iter_mut().zip(&self[start..]).for_each(|(out, point)| *out = source[from].distance(point));
    }

    fn obeys_triangle(&self) -> bool {
        T::OBEYS_TRIANGLE
    }

    fn bytes(&self) -> u64 {
        size_of_val(&self[..]) as u64
    }
}

impl Points for Vectors {
    #[inline]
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
        pulp::Arch::new().dispatch(DistanceKernel { points: self, source, from, start, out });
    }

    fn obeys_triangle(&self) -> bool {
        self.metric != VectorMetric::Cosine
    }

    fn bytes(&self) -> u64 {
        (self.len() * self.columns.len() * size_of::<f64>()) as u64
    }

    #[inline]
    fn as_vectors(&self) -> Option<&Vectors> {
        Some(self)
    }
}

/// The distances from point `from` of `source` to all `points`.
pub(crate) fn all_distances<P: Points>(points: &P, source: &P, from: usize) -> Vec<f64> {
    let mut distances = vec![0.0; points.len()];
    points.distances(source, from, 0, &mut distances);
    distances
}
