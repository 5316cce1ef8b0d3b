//! What the solvers need to know of the things that they cluster.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Vectors;

/// A list of points with a distance between them.
///
/// A distance is finite and not negative, is zero from a point to itself, and has the same bits in both
/// directions, on every CPU, and wherever the two points stand in their lists.
pub trait Points: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The number of points.
    fn len(&self) -> usize;

    /// Whether there are none.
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

    /// About how much memory the points take. Per point, it also stands for the cost of a distance.
    fn bytes(&self) -> u64;

    /// The coordinates, if the points are [`Vectors`], whose geometry lets the solvers skip still more.
    fn as_vectors(&self) -> Option<&Vectors> {
        None
    }
}
