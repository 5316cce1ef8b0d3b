//! A graph in parts. Each owns some vertices and the edges that leave them.
//!
//! The parts agree once on which vertices each sends rank to, so a round sends one bare number per such vertex.

use anyhow::{Context, bail, ensure};
use newt::mapreduce::{Jobs, Splits};
use newt::{InputPath, Result};
use newt_parallel::shares::Shares;
use serde::{Deserialize, Serialize};

use super::list::List;

#[derive(Serialize, Deserialize)]
pub struct Graph {
    pub edges: Shares<Edges>,
    pub vertices: Shares<Vertices>,
    pub vertex_count: u64,
    pub edge_count: u64,
}

/// The distinct edges that leave one part's vertices.
#[derive(Serialize, Deserialize)]
pub struct Edges {
    /// Ascending.
    sources: Vec<u64>,
    /// How many edges leave each source.
    pub degrees: Vec<u32>,
    /// By the part that they lead to.
    pub bundles: Vec<Bundle>,
}

/// The edges from one part to another, by target.
#[derive(Default, Serialize, Deserialize)]
pub struct Bundle {
    /// Ascending.
    targets: Vec<u64>,
    /// How many edges reach each target.
    counts: Vec<u32>,
    /// Their sources, as indices into [`Edges::sources`].
    sources: Vec<u32>,
}

/// One part's vertices. The other fields are indices into `ids`.
#[derive(Serialize, Deserialize)]
pub struct Vertices {
    /// Ascending.
    pub ids: Vec<u64>,
    /// Those that edges leave.
    pub sources: Vec<u32>,
    /// Those that none leaves.
    pub sinks: Vec<u32>,
    /// The targets of each part's bundle for this one.
    pub targets: Vec<Vec<u32>>,
    /// The least vertex that an edge has and `--vertices` lacks.
    unlisted: Option<u64>,
}

fn owner(vertex: u64, parts: usize) -> usize {
    ((u128::from(vertex.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * parts as u128) >> 64) as usize
}

/// Two numbers as one that sorts as the pair does, but faster.
fn join(high: u64, low: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

fn same_high(a: &u128, b: &u128) -> bool {
    a >> 64 == b >> 64
}

fn index(count: usize) -> Result<u32> {
    count.try_into().ok().context("a part of the graph has over 2^32 vertices: raise --ranks")
}

fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}

impl Edges {
    fn new(batches: Vec<Vec<[u64; 2]>>, parts: usize) -> Result<Self> {
        let mut edges = Vec::with_capacity(batches.iter().map(Vec::len).sum());
        edges.extend(batches.into_iter().flatten().map(|[source, target]| join(source, target)));
        let (mut edges, mut sources, mut degrees) = (distinct(edges), Vec::new(), Vec::new());
        for leaving in edges.chunk_by_mut(same_high) {
            let source = index(sources.len())?;
            sources.push((leaving[0] >> 64) as u64);
            degrees.push(index(leaving.len())?);
            leaving.iter_mut().for_each(|edge| *edge = join(*edge as u64, source.into()));
        }
        edges.sort_unstable();
        let mut bundles: Vec<_> = (0..parts).map(|_| Bundle::default()).collect();
        for arriving in edges.chunk_by(same_high) {
            let target = (arriving[0] >> 64) as u64;
            let bundle = &mut bundles[owner(target, parts)];
            bundle.targets.push(target);
            bundle.counts.push(index(arriving.len())?);
            bundle.sources.extend(arriving.iter().map(|&edge| edge as u32));
        }
        Ok(Edges { sources, degrees, bundles })
    }
}

impl Bundle {
    /// What reaches each target, if each source sends this much along each of its edges.
    pub fn carry(&self, per_edge: &[f64]) -> Vec<f64> {
        let mut rest = &self.sources[..];
        let sums = self.counts.iter().map(|&count| {
            let sources;
            (sources, rest) = rest.split_at(count as usize);
            sources.iter().map(|&source| per_edge[source as usize]).sum::<f64>()
        });
        sums.collect()
    }
}

impl Vertices {
    fn new(sources: &[u64], targets: &[(usize, Vec<u64>)], listed: Option<&[u64]>) -> Result<Self> {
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
        let mut others = sources.iter().peekable();
        let sinks = (0..count).filter(|vertex| others.next_if_eq(&vertex).is_none()).collect();
        let targets = targets.iter().map(|(_, targets)| places(targets)).collect();
        let unlisted = listed.filter(|listed| listed.len() < ids.len());
        let unlisted =
            unlisted.and_then(|listed| ids.iter().copied().find(|id| listed.binary_search(id).is_err()));
        Ok(Vertices { ids, sources, sinks, targets, unlisted })
    }
}

fn open<const N: usize>(jobs: &Jobs, path: &InputPath) -> Result<(Splits, List<N>)> {
    let splits = jobs.lines(path)?;
    let list = List::of(splits.input())?;
    list.remark().inspect(|remark| jobs.notice(format!("{path}: {remark}")));
    Ok((splits, list))
}

fn read_vertices(jobs: &mut Jobs, path: &InputPath) -> Result<Shares<Vec<u64>>> {
    let ((splits, list), parts) = (open(jobs, path)?, jobs.reducers());
    Shares::read(
        jobs,
        "read the vertices",
        &splits,
        |_, lines, outbox| list.read(lines, |[vertex]| outbox.push(owner(vertex, parts), vertex)),
        |_, batches: Vec<Vec<u64>>| Ok(distinct(batches.concat())),
    )
}

impl Graph {
    pub fn read(
        jobs: &mut Jobs,
        path: &InputPath,
        listing: Option<&InputPath>,
        undirected: bool,
    ) -> Result<Self> {
        let ((splits, list), parts) = (open(jobs, path)?, jobs.reducers());
        let listed = listing.map(|path| read_vertices(jobs, path)).transpose()?;
        let edges = Shares::read(
            jobs,
            "read the edges",
            &splits,
            |_, lines, outbox| {
                list.read(lines, |[source, target]| {
                    if undirected {
                        outbox.push(owner(target, parts), [target, source])?;
                    }
                    outbox.push(owner(source, parts), [source, target])
                })
            },
            |_, batches| Edges::new(batches, parts),
        )?;
        let vertices = Shares::exchange(
            jobs,
            "number the vertices",
            |part, post| {
                let edges = edges.get(part)?;
                (0..).zip(&edges.bundles).try_for_each(|(to, bundle)| post(to, bundle.targets.clone()))
            },
            |part, targets| {
                let listed = listed.as_ref().map(|listed| listed.get(part)).transpose()?;
                Vertices::new(&edges.get(part)?.sources, &targets, listed.as_ref().map(|ids| &ids[..]))
            },
        )?;

        let census =
            vertices.glean(jobs, "count the vertices", |own| (own.ids.len() as u64, own.unlisted))?;
        if let (Some(vertex), Some(listing)) = (census.iter().filter_map(|part| part.1).min(), listing) {
            let mut lines = splits.input().lines();
            while let Some(line) = lines.next_line()? {
                if matches!(list.parse(line.bytes), Ok(Some(ends)) if ends.contains(&vertex)) {
                    bail!("{}: vertex {vertex} is not in {listing}", splits.input().place(line.at)?);
                }
            }
            bail!("{path} changed while it was being read");
        }
        let vertex_count = census.iter().map(|part| part.0).sum();
        ensure!(vertex_count > 0, "{path} holds no edges");
        let count = |own: &Edges| own.bundles.iter().map(|bundle| bundle.sources.len() as u64).sum::<u64>();
        let edge_count = edges.glean(jobs, "count the edges", count)?.iter().sum();
        Ok(Graph { edges, vertices, vertex_count, edge_count })
    }
}
