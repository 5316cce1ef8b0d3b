//! Points of a user's own type.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Points;

/// Anything with a distance. A `Vec` of such things is [`Points`], which every solver here takes.
pub trait Distance: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Set this if the triangle inequality holds. The solvers then skip most distances.
    const OBEYS_TRIANGLE: bool = false;

    /// Finite and not negative, zero from a thing to itself, and the same in both directions.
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
