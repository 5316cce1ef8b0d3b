//! One type for the points of every `--metric`, so that the solvers are compiled and stored in one form.

use serde::{Deserialize, Serialize};

use super::distances::Distances;
use newt_medoids::{Points, Texts, Vectors};

/// Vectors, texts or rows of a distance matrix. All lists in one job are of the same variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AnyPoints {
    Vectors(Vectors),
    Texts(Texts),
    Distances(Distances),
}

impl AnyPoints {
    /// The memory that lists of these points share, which [`Points::bytes`] leaves out.
    pub(super) fn shared_bytes(&self) -> u64 {
        if let Self::Distances(points) = self { points.row_bytes() } else { 0 }
    }
}

impl Points for AnyPoints {
    fn len(&self) -> usize {
        match self {
            Self::Vectors(points) => points.len(),
            Self::Texts(points) => points.len(),
            Self::Distances(points) => points.len(),
        }
    }

    fn select(&self, indices: &[usize]) -> Self {
        match self {
            Self::Vectors(points) => Self::Vectors(points.select(indices)),
            Self::Texts(points) => Self::Texts(points.select(indices)),
            Self::Distances(points) => Self::Distances(points.select(indices)),
        }
    }

    fn append(&mut self, other: &Self) {
        match (self, other) {
            (Self::Vectors(points), Self::Vectors(other)) => points.append(other),
            (Self::Texts(points), Self::Texts(other)) => points.append(other),
            (Self::Distances(points), Self::Distances(other)) => points.append(other),
            _ => unreachable!("points of two kinds"),
        }
    }

    fn distances(&self, source: &Self, from: usize, start: usize, out: &mut [f64]) {
        match (self, source) {
            (Self::Vectors(points), Self::Vectors(source)) => points.distances(source, from, start, out),
            (Self::Texts(points), Self::Texts(source)) => points.distances(source, from, start, out),
            (Self::Distances(points), Self::Distances(source)) => points.distances(source, from, start, out),
            _ => unreachable!("points of two kinds"),
        }
    }

    fn obeys_triangle(&self) -> bool {
        match self {
            Self::Vectors(points) => points.obeys_triangle(),
            Self::Texts(points) => points.obeys_triangle(),
            Self::Distances(points) => points.obeys_triangle(),
        }
    }

    fn bytes(&self) -> u64 {
        match self {
            Self::Vectors(points) => points.bytes(),
            Self::Texts(points) => points.bytes(),
            Self::Distances(points) => points.bytes(),
        }
    }

    fn as_vectors(&self) -> Option<&Vectors> {
        if let Self::Vectors(points) = self { Some(points) } else { None }
    }
}
