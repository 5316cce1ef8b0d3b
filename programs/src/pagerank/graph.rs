//! A partitioned graph. Each part owns some vertices, and the edges that leave those vertices.
//!
//! The parts exchange their lists of target vertices once, so an iteration sends just one number per target.

use std::cmp::Reverse;

use anyhow::Context;
use newt::Result;
use newt_formats::Labels;
use newt_parallel::partitioned::{Partitioned, Record};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Graph {
    pub edges: Partitioned<Edges>,
    pub vertices: Partitioned<Vertices>,
    pub vertex_count: u64,
    pub edge_count: u64,
}

/// The distinct edges that leave one part's vertices.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edges {
    /// The ids of the edges' sources, in ascending order.
    sources: Vec<u64>,
    /// How many edges leave each source.
    pub degrees: Vec<u32>,
    /// The edges, grouped by the part that owns their target.
    pub blocks: Vec<EdgeBlock>,
}

/// The edges from one part to another, sorted by target.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EdgeBlock {
    /// The ids of the edges' targets, in ascending order.
    pub targets: Vec<u64>,
    /// How many edges reach each target.
    counts: Vec<u32>,
    /// Each edge's source, as an index into [`Edges::sources`].
    sources: Vec<u32>,
}

/// One part's vertices. Its sources, sinks and targets are indices into `ids`.
#[derive(Serialize, Deserialize)]
pub struct Vertices {
    /// The vertices' ids, in ascending order.
    pub ids: Vec<u64>,
    /// The vertices that have outgoing edges.
    pub sources: Vec<u32>,
    /// The dangling vertices, which have no outgoing edges or only edges of weight zero.
    pub sinks: Vec<u32>,
    /// For each sending part, the targets of its block of edges into this part.
    pub targets: Vec<Vec<u32>>,
    /// `None` for numbered vertices without weights, which keeps the stored form of version 0.1.0.
    attributes: Option<Attributes>,
}

/// What a part has beyond a graph's structure.
#[derive(Serialize, Deserialize)]
pub struct Attributes {
    /// The name of each vertex, in the order of the ids.
    pub names: Option<Labels>,
    pub fractions: Option<Fractions>,
}

/// For each edge of each block, its weight divided by the total weight of the edges that leave its source.
pub type Fractions = Vec<Vec<f64>>;

/// The part that owns a vertex, by Fibonacci hashing.
pub fn owner(vertex: u64, parts: usize) -> usize {
    ((u128::from(vertex.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * parts as u128) >> 64) as usize
}

/// Two ids packed into one integer, which sorts like the pair but faster. `u64` is for ids of 32 bits.
pub trait Pair: Copy + Ord + Record {
    fn join(high: u64, low: u64) -> Self;
    fn high(self) -> u64;
    fn low(self) -> u64;
}

macro_rules! pair {
    ($whole:ty, $half:ty) => {
        impl Pair for $whole {
            fn join(high: u64, low: u64) -> Self {
                Self::from(high) << <$half>::BITS | Self::from(low)
            }

            fn high(self) -> u64 {
                (self >> <$half>::BITS) as u64
            }

            fn low(self) -> u64 {
                (self as $half).into()
            }
        }
    };
}

pair!(u64, u32);
pair!(u128, u64);

fn same_high<W>(a: &(impl Pair, W), b: &(impl Pair, W)) -> bool {
    a.0.high() == b.0.high()
}

fn index(count: usize) -> Result<u32> {
    count.try_into().ok().context("a part of the graph has over 2^32 vertices: raise --ranks")
}

pub fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}

impl Edges {
    /// An edge that is repeated counts once.
    pub fn unweighted(edges: Vec<(impl Pair, ())>, parts: usize) -> Result<Self> {
        Ok(Self::new(distinct(edges), parts)?.0)
    }

    /// The weights of an edge that is repeated are added, in the input's order.
    pub fn weighted(mut edges: Vec<(impl Pair, f64)>, parts: usize) -> Result<(Self, Fractions)> {
        edges.sort_by_key(|edge| edge.0);
        edges.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0.0 };
            later.0 == kept.0
        });
        for outgoing in edges.chunk_by_mut(same_high) {
            let total: f64 = outgoing.iter().map(|edge| edge.1).sum();
            outgoing.iter_mut().filter(|_| total > 0.0).for_each(|edge| edge.1 /= total);
        }
        Self::new(edges, parts)
    }

    /// Takes distinct edges in ascending order. Also returns their weights, in the order of the blocks.
    fn new<P: Pair, W: Copy>(mut edges: Vec<(P, W)>, parts: usize) -> Result<(Self, Vec<Vec<W>>)> {
        let (mut sources, mut degrees) = (Vec::new(), Vec::new());
        for outgoing in edges.chunk_by_mut(same_high) {
            let source = index(sources.len())?;
            sources.push(outgoing[0].0.high());
            degrees.push(index(outgoing.len())?);
            outgoing.iter_mut().for_each(|edge| edge.0 = P::join(edge.0.low(), source.into()));
        }
        // In descending order, the list can be freed from its end while the blocks grow.
        edges.sort_unstable_by_key(|edge| Reverse(edge.0));
        let (mut blocks, mut weights) = (vec![EdgeBlock::default(); parts], vec![Vec::new(); parts]);
        while let Some(incoming) = edges.chunk_by(same_high).next_back() {
            let target = incoming[0].0.high();
            let (block, weights) = (&mut blocks[owner(target, parts)], &mut weights[owner(target, parts)]);
            block.targets.push(target);
            block.counts.push(index(incoming.len())?);
            block.sources.extend(incoming.iter().rev().map(|edge| edge.0.low() as u32));
            weights.extend(incoming.iter().rev().map(|edge| edge.1));
            edges.truncate(edges.len() - incoming.len());
            if edges.len() < edges.capacity() / 16 * 15 {
                edges.shrink_to_fit();
            }
        }
        Ok((Edges { sources, degrees, blocks }, weights))
    }

    pub fn count(&self) -> u64 {
        self.blocks.iter().map(|block| block.sources.len() as u64).sum()
    }

    /// For each source, whether any of its edges has a positive weight.
    fn has_weight(&self, fractions: &Fractions) -> Vec<bool> {
        let mut has_weight = vec![false; self.sources.len()];
        let edges = self.blocks.iter().flat_map(|block| &block.sources).zip(fractions.iter().flatten());
        edges.for_each(|(&source, &fraction)| has_weight[source as usize] |= fraction > 0.0);
        has_weight
    }
}

impl EdgeBlock {
    /// The score that reaches each target, if an edge carries its source's `per_edge` times any fraction.
    pub fn propagate(&self, per_edge: &[f64], fractions: Option<&[f64]>) -> Vec<f64> {
        let mut end = 0;
        let sums = self.counts.iter().map(|&count| {
            let edges = end..end + count as usize;
            end = edges.end;
            let sent = self.sources[edges.clone()].iter().map(|&source| per_edge[source as usize]);
            match fractions {
                None => sent.sum::<f64>(),
                Some(fractions) => sent.zip(&fractions[edges]).map(|(sent, fraction)| sent * fraction).sum(),
            }
        });
        sums.collect()
    }
}

impl Vertices {
    /// Collects a part's vertices from its own `edges`, the `targets` that parts sent, and the `listed` ids.
    pub fn new(
        edges: &Edges,
        targets: &[(usize, Vec<u64>)],
        listed: Option<&[u64]>,
        attributes: Attributes,
    ) -> Result<Self> {
        let sources = &edges.sources;
        let ends = targets.iter().flat_map(|(_, targets)| targets).chain(sources);
        let mut ids: Vec<u64> = ends.chain(listed.unwrap_or_default()).copied().collect();
        // The stable sort is faster here, because it merges the ascending runs.
        ids.sort();
        ids.dedup();
        ids.shrink_to_fit();
        let count = index(ids.len())?;
        let positions = |ascending: &[u64]| -> Vec<u32> {
            let mut all = (0..count).zip(&ids);
            ascending.iter().filter_map(|id| Some(all.find(|(_, other)| *other == id)?.0)).collect()
        };
        let sources = positions(sources);
        let has_weight = attributes.fractions.as_ref().map(|fractions| edges.has_weight(fractions));
        let senders = (0..sources.len()).filter(|&at| has_weight.as_ref().is_none_or(|flags| flags[at]));
        let mut senders = senders.map(|at| sources[at]).peekable();
        let sinks = (0..count).filter(|vertex| senders.next_if_eq(vertex).is_none()).collect();
        let targets = targets.iter().map(|(_, targets)| positions(targets)).collect();
        let attributes = Some(attributes).filter(|it| it.names.is_some() || it.fractions.is_some());
        Ok(Vertices { ids, sources, sinks, targets, attributes })
    }

    pub fn names(&self) -> Option<&Labels> {
        self.attributes.as_ref()?.names.as_ref()
    }

    pub fn fractions(&self) -> Option<&Fractions> {
        self.attributes.as_ref()?.fractions.as_ref()
    }

    /// A vertex as the input spells it.
    pub fn label<'a>(&'a self, position: usize, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match self.names() {
            Some(names) => names.get(position, digits),
            None => digits.format(self.ids[position]).as_bytes(),
        }
    }
}
