//! The edges or vertices of each split as they are stored, and a summary of them all.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Labels;
use crate::selection::Block;
use crate::text::fields::comment_text;

/// One split's edges, or its vertices.
#[derive(Clone, Serialize, Deserialize)]
pub struct Batch(pub(super) Arc<Block>);

impl Batch {
    /// The sources and the targets, or the one column of a list of vertices.
    pub fn vertices(&self) -> &[Labels] {
        &self.0.labels[..self.0.labels.len().min(2)]
    }

    /// An edge's weight. It is 1 if the file gives none.
    #[inline]
    pub fn weight(&self, edge: usize) -> f64 {
        self.0.numbers.first().map(|weights| weights[edge]).filter(|weight| !weight.is_nan()).unwrap_or(1.0)
    }

    /// Whether the edge's own row says that it leads both ways.
    #[inline]
    pub fn is_undirected(&self, edge: usize) -> bool {
        self.0.labels.get(2).and_then(|directions| directions.integer(edge)) == Some(1)
    }
}

/// What holds for a whole list of edges or vertices.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ListSummary {
    /// Whether any vertex is something other than a plain number from 0 to 2^64 - 1.
    pub has_names: bool,
    /// Whether the vertices have the type of text, so that `"7"` is no number.
    pub is_declared_text: bool,
    /// Whether a source vertex starts with a comment mark.
    pub(super) has_marked_names: bool,
    /// Whether any edge has a weight.
    pub is_weighted: bool,
    /// Whether the file or the user declares that every edge leads both ways.
    pub is_undirected: bool,
    /// The largest vertex, if none is a name.
    pub max_vertex: u64,
    /// How many vertices the file declares. They are numbered from 1.
    pub declared_vertices: Option<u64>,
}

impl ListSummary {
    pub(super) fn of(batch: &Batch) -> Self {
        let (labels, sources) = (batch.vertices().iter(), &batch.vertices()[0]);
        let is_declared_text = labels.clone().any(Labels::is_declared_text);
        let is_marked = |row| comment_text(sources.get(row, &mut itoa::Buffer::new())).is_some();
        let largest = |numbers: &[u64]| numbers.iter().copied().fold(0, u64::max);
        Self {
            has_names: is_declared_text || labels.clone().any(|labels| labels.as_numbers().is_none()),
            is_declared_text,
            has_marked_names: sources.as_numbers().is_none() && (0..sources.len()).any(is_marked),
            is_weighted: batch.0.numbers.iter().flatten().any(|weight| !weight.is_nan()),
            max_vertex: labels.filter_map(Labels::as_numbers).map(largest).fold(0, u64::max),
            ..Self::default()
        }
    }

    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            has_names: self.has_names || other.has_names,
            is_declared_text: self.is_declared_text || other.is_declared_text,
            has_marked_names: self.has_marked_names || other.has_marked_names,
            is_weighted: self.is_weighted || other.is_weighted,
            max_vertex: self.max_vertex.max(other.max_vertex),
            ..self
        }
    }
}
