//! One rank's part of a graph, in compressed rows.

use std::ops::Range;

use newt_formats::{LabelType, Labels};
use newt_parallel::partition::Partition;
use serde::{Deserialize, Serialize};

use crate::local::LocalIndices;

/// A vertex's position among all vertices in ascending order: by value if all are integers, and otherwise by bytes.
/// It does not depend on the number of ranks. As a vertex's value, it is written as the input spells that vertex.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VertexId(pub u32);

/// One rank's part of a graph, which is meant to be a program's fixed data.
///
/// Each rank *owns* a range of the vertices, and holds their edges. A *hub* is a vertex with too many edges for one
/// rank, so each of its edges is held by the owner of the other end. A *ghost* is another rank's vertex that is a hub,
/// or an end of an edge that this rank holds. The owned vertices and the ghosts have *local indices*, in the order of
/// their ids.
///
/// An edge takes 4 bytes in each direction in which it is stored, and 8 more with a weight.
#[derive(Serialize, Deserialize)]
pub struct Graph {
    pub(crate) rank: usize,
    pub(crate) owners: Partition,
    /// The local indices that each rank owns.
    pub(crate) local_owners: Partition,
    pub(crate) indices: LocalIndices,
    /// For each other rank, the owned vertices that are its ghosts.
    pub(crate) mirrors: Vec<Vec<u32>>,
    pub(crate) hubs: Vec<u32>,
    /// The number of each hub's neighbours on all ranks.
    pub(crate) hub_degrees: Vec<u64>,
    pub(crate) rows: Rows,
    pub(crate) names: Names,
    pub(crate) edges: u64,
    pub(crate) is_undirected: bool,
}

/// The spelling of a rank's own vertices, and what holds for those of all ranks.
#[derive(Serialize, Deserialize)]
pub(crate) struct Names {
    pub labels: Labels,
    pub are_numbers: bool,
    /// The type of an output column of vertices.
    pub label_type: LabelType,
}

/// The distinct neighbours of each local index, in ascending order.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rows {
    pub starts: Vec<u32>,
    pub neighbours: Vec<u32>,
    /// Empty if all weights are 1.
    pub weights: Vec<f64>,
    /// Whether edges lead to and from the neighbour. Empty unless a directed graph is stored both ways.
    pub are_mutual: Vec<bool>,
}

impl Rows {
    #[inline]
    pub fn range(&self, local: usize) -> Range<usize> {
        self.starts[local] as usize..self.starts[local + 1] as usize
    }
}

impl Graph {
    /// The number of vertices on all ranks.
    pub fn vertex_count(&self) -> u64 {
        self.owners.rows() as u64
    }

    /// The number of distinct edges on all ranks. An undirected edge between two vertices counts as two.
    pub fn edge_count(&self) -> u64 {
        self.edges
    }

    /// The number of edges that this rank holds, counted in each direction in which they are stored.
    pub fn held_edges(&self) -> usize {
        self.rows.neighbours.len()
    }

    /// Whether the input declares that every edge leads both ways.
    pub fn is_undirected(&self) -> bool {
        self.is_undirected
    }

    /// The number of local indices.
    pub fn local_count(&self) -> usize {
        self.indices.ids.len()
    }

    /// The local indices of the vertices that this rank owns.
    #[inline]
    pub fn owned(&self) -> Range<usize> {
        self.local_owners.range(self.rank)
    }

    /// The local indices of all of the graph's hubs, in ascending order.
    pub fn hubs(&self) -> impl Iterator<Item = usize> + '_ {
        self.hubs.iter().map(|&hub| hub as usize)
    }

    /// The owned vertices, and then the hubs of other ranks: all that may have edges here.
    pub fn with_edges(&self) -> impl Iterator<Item = usize> + '_ {
        self.owned().chain(self.hubs().filter(|hub| !self.owned().contains(hub)))
    }

    /// Whether a vertex's edges are spread over the ranks.
    #[inline]
    pub fn is_hub(&self, local: usize) -> bool {
        self.hubs.binary_search(&(local as u32)).is_ok()
    }

    /// The id of the vertex with a local index.
    #[inline]
    pub fn id(&self, local: usize) -> VertexId {
        VertexId(self.indices.ids[local])
    }

    /// A vertex's local index, if it has one on this rank.
    #[inline]
    pub fn local(&self, id: VertexId) -> Option<usize> {
        self.indices.get(id.0)
    }

    /// The rank that owns a vertex.
    #[inline]
    pub fn owner(&self, id: VertexId) -> usize {
        self.owners.owner(id.0 as usize)
    }

    /// The local indices of a vertex's neighbours, in ascending order. Of a hub's, only those that this rank owns.
    #[inline]
    pub fn neighbours(&self, local: usize) -> &[u32] {
        &self.rows.neighbours[self.rows.range(local)]
    }

    /// The [`neighbours`](Self::neighbours), each with its edge's weight. A repeated edge has its least weight.
    #[inline]
    pub fn weighted_neighbours(&self, local: usize) -> impl Iterator<Item = (usize, f64)> + '_ {
        let weights = self.rows.weights.get(self.rows.range(local)).unwrap_or_default();
        let weighted = |(at, &to): (usize, &u32)| (to as usize, weights.get(at).copied().unwrap_or(1.0));
        self.neighbours(local).iter().enumerate().map(weighted)
    }

    /// The neighbours other than the vertex itself, each with whether edges lead both to it and back. The graph must
    /// have been read with [`Edges::BothWays`](crate::Edges::BothWays).
    #[inline]
    pub fn mutual_neighbours(&self, local: usize) -> impl Iterator<Item = (usize, bool)> + '_ {
        let flags = self.rows.are_mutual.get(self.rows.range(local)).unwrap_or_default();
        let flagged = |(at, &to): (usize, &u32)| (to as usize, flags.get(at).copied().unwrap_or(true));
        self.neighbours(local).iter().enumerate().map(flagged).filter(move |&(to, _)| to != local)
    }

    /// The number of an owned vertex's neighbours, also if it is a hub.
    #[inline]
    pub fn degree(&self, local: usize) -> u64 {
        let hub = self.hubs.binary_search(&(local as u32));
        hub.map_or(self.neighbours(local).len() as u64, |hub| self.hub_degrees[hub])
    }
}
