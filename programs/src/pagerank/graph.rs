//! A graph in parts. Each owns some vertices and the edges that leave them.
//!
//! The parts agree once on which vertices each sends rank to, so a round sends one bare number per such vertex.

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
    /// Ascending.
    sources: Vec<u64>,
    /// How many edges leave each source.
    pub degrees: Vec<u32>,
    /// By the part that they lead to.
    pub bundles: Vec<Bundle>,
}

/// The edges from one part to another, by target.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bundle {
    /// Ascending.
    pub targets: Vec<u64>,
    /// How many edges reach each target.
    counts: Vec<u32>,
    /// Their sources, as indices into [`Edges::sources`].
    sources: Vec<u32>,
}

/// One part's vertices. Its sources, sinks and targets are indices into `ids`.
#[derive(Serialize, Deserialize)]
pub struct Vertices {
    /// Ascending.
    pub ids: Vec<u64>,
    /// Those that edges leave.
    pub sources: Vec<u32>,
    /// Those that none leaves, or only edges without weight.
    pub sinks: Vec<u32>,
    /// The targets of each part's bundle for this one.
    pub targets: Vec<Vec<u32>>,
    /// A graph of numbers without weights has none, and is stored as version 0.1.0 stored it.
    attributes: Option<Attributes>,
}

/// What a part has beyond a graph's structure.
#[derive(Serialize, Deserialize)]
pub struct Attributes {
    /// One for each id.
    pub names: Option<Labels>,
    pub fractions: Option<Fractions>,
}

/// For each edge of each bundle, its weight over that of all edges that leave its source.
pub type Fractions = Vec<Vec<f64>>;

pub fn owner(vertex: u64, parts: usize) -> usize {
    ((u128::from(vertex.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * parts as u128) >> 64) as usize
}

/// Two numbers as one that sorts as the pair does, but faster, and faster still if it is narrow.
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

/// Unlike `concat`, it frees each batch once that is copied.
fn joined<T>(batches: Vec<Vec<T>>) -> Vec<T> {
    let mut all = Vec::with_capacity(batches.iter().map(Vec::len).sum());
    batches.into_iter().for_each(|batch| all.extend(batch));
    all
}

impl Edges {
    /// An edge that is repeated counts once.
    pub fn unweighted(batches: Vec<Vec<(impl Pair, ())>>, parts: usize) -> Result<Self> {
        Ok(Self::new(distinct(joined(batches)), parts)?.0)
    }

    /// The weights of an edge that is repeated are added, in the input's order.
    pub fn weighted(batches: Vec<Vec<(impl Pair, f64)>>, parts: usize) -> Result<(Self, Fractions)> {
        let mut edges = joined(batches);
        edges.sort_by_key(|edge| edge.0);
        edges.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0.0 };
            later.0 == kept.0
        });
        for leaving in edges.chunk_by_mut(same_high) {
            let total: f64 = leaving.iter().map(|edge| edge.1).sum();
            leaving.iter_mut().filter(|_| total > 0.0).for_each(|edge| edge.1 /= total);
        }
        Self::new(edges, parts)
    }

    /// Takes distinct edges in ascending order, and gives what they carry in the order of the bundles.
    fn new<P: Pair, W: Copy>(mut edges: Vec<(P, W)>, parts: usize) -> Result<(Self, Vec<Vec<W>>)> {
        let (mut sources, mut degrees) = (Vec::new(), Vec::new());
        for leaving in edges.chunk_by_mut(same_high) {
            let source = index(sources.len())?;
            sources.push(leaving[0].0.high());
            degrees.push(index(leaving.len())?);
            leaving.iter_mut().for_each(|edge| edge.0 = P::join(edge.0.low(), source.into()));
        }
        edges.sort_unstable_by_key(|edge| edge.0);
        let (mut bundles, mut weights) = (vec![Bundle::default(); parts], vec![Vec::new(); parts]);
        for arriving in edges.chunk_by(same_high) {
            let target = arriving[0].0.high();
            let (bundle, weights) = (&mut bundles[owner(target, parts)], &mut weights[owner(target, parts)]);
            bundle.targets.push(target);
            bundle.counts.push(index(arriving.len())?);
            bundle.sources.extend(arriving.iter().map(|edge| edge.0.low() as u32));
            weights.extend(arriving.iter().map(|edge| edge.1));
        }
        Ok((Edges { sources, degrees, bundles }, weights))
    }

    pub fn count(&self) -> u64 {
        self.bundles.iter().map(|bundle| bundle.sources.len() as u64).sum()
    }

    /// For each source, whether any of its edges has weight.
    fn carry_weight(&self, fractions: &Fractions) -> Vec<bool> {
        let mut carries = vec![false; self.sources.len()];
        let sources = self.bundles.iter().flat_map(|bundle| &bundle.sources);
        sources
            .zip(fractions.iter().flatten())
            .for_each(|(&source, &it)| carries[source as usize] |= it > 0.0);
        carries
    }
}

impl Bundle {
    /// What reaches each target, if each source sends this much along each of its edges, times any `fractions`.
    pub fn carry(&self, per_edge: &[f64], fractions: Option<&[f64]>) -> Vec<f64> {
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
    pub fn new(
        edges: &Edges,
        targets: &[(usize, Vec<u64>)],
        listed: Option<&[u64]>,
        attributes: Attributes,
    ) -> Result<Self> {
        let sources = &edges.sources;
        let ends = targets.iter().flat_map(|(_, targets)| targets).chain(sources);
        let mut ids: Vec<u64> = ends.chain(listed.unwrap_or_default()).copied().collect();
        // This sort makes use of the ascending runs.
        ids.sort();
        ids.dedup();
        ids.shrink_to_fit();
        let count = index(ids.len())?;
        let places = |ascending: &[u64]| -> Vec<u32> {
            let mut all = (0..count).zip(&ids);
            ascending.iter().filter_map(|id| Some(all.find(|(_, other)| *other == id)?.0)).collect()
        };
        let sources = places(sources);
        let carries = attributes.fractions.as_ref().map(|fractions| edges.carry_weight(fractions));
        let others =
            sources.iter().enumerate().filter(|&(place, _)| carries.as_ref().is_none_or(|it| it[place]));
        let mut others = others.map(|(_, source)| source).peekable();
        let sinks = (0..count).filter(|vertex| others.next_if_eq(&vertex).is_none()).collect();
        let targets = targets.iter().map(|(_, targets)| places(targets)).collect();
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
    pub fn label<'a>(&'a self, place: usize, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match self.names() {
            Some(names) => names.get(place, digits),
            None => digits.format(self.ids[place]).as_bytes(),
        }
    }
}
