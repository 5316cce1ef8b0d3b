//! The jobs that turn lists of edges and vertices into a partitioned graph.

use std::sync::Arc;

use anyhow::ensure;
use newt::mapreduce::Jobs;
use newt::{Blocks, Result};
use newt_formats::Labels;
use newt_formats::edges::{Batch, EdgeList, ListSummary, Needs, Weights};
use newt_formats::table::{ParsedSplit, ParsedSplits};
use newt_graph::GraphInput;
use newt_parallel::partitioned::{Emit, Outbox, Partitioned, Record};

use super::graph::{Attributes, Edges, Fractions, Graph, Pair, Vertices, distinct, owner};
use super::names::{self, Numbering};

/// A parsed edge and its packed copy, or later the routed edge and its sorted copy, in one direction.
const PEAK_BYTES_PER_EDGE: u64 = 16;
/// A shuffle holds several copies of its data, so each job routes only a slice of the edges.
const SLICES: usize = 8;
const MIN_SLICE_EDGES: usize = 1 << 16;

impl Graph {
    /// Reads the edges. A listing of the vertices must hold every vertex that an edge has.
    pub fn read(jobs: &mut Jobs, input: &GraphInput) -> Result<Self> {
        let (path, listing, options) = (&input.input, input.vertices.as_ref(), &input.options);
        let needs = Needs {
            weights: Weights::Named,
            bytes_per_edge: PEAK_BYTES_PER_EDGE << u8::from(options.is_undirected()),
        };
        let (list, parts) = (EdgeList::for_needs(jobs, path, options, needs)?, jobs.reducers());
        let listed = listing.map(|path| list.vertices(jobs, path, options)).transpose()?;
        let has_names = listed.iter().chain([&list]).any(|list| list.summary.has_names);
        let numbering = Numbering { seed: has_names.then(|| jobs.seed()) };
        let mut named = Vec::from_iter(numbering.names(jobs, &list)?);
        let listed = match (listed, list.summary.declared_vertices) {
            (Some(listed), _) => {
                named.extend(numbering.names(jobs, &listed)?);
                Some(route_vertices(jobs, listed, numbering)?)
            }
            (None, Some(count)) => Some(Partitioned::from_fn(jobs, "list the vertices", |part| {
                Ok(Vec::from_iter((1..=count).filter(|&vertex| owner(vertex, parts) == part)))
            })?),
            (None, None) => None,
        };

        let EdgeList { batches, summary, locator, .. } = list;
        let (edges, fractions) = match !has_names && summary.max_vertex <= u32::MAX.into() {
            true => partition_edges::<u64>(jobs, batches, numbering, summary)?,
            false => partition_edges::<u128>(jobs, batches, numbering, summary)?,
        };
        let vertices = Partitioned::exchange(
            jobs,
            "number the vertices",
            |part, send| {
                let edges = edges.get(part)?;
                (0..).zip(&edges.blocks).try_for_each(|(to, block)| send(to, block.targets.clone()))
            },
            |part, targets| {
                let listed = listed.as_ref().map(|listed| listed.get(part)).transpose()?;
                let mut all = Vec::new();
                for names in &named {
                    all.extend_from_slice(&names.get(part)?);
                }
                let mut labels = Labels::default();
                let push = if summary.is_declared_text { Labels::push_text } else { Labels::push };
                names::distinct(all)?.iter().for_each(|(_, name)| push(&mut labels, name));
                let fractions = fractions.as_ref().map(|fractions| fractions.get(part)).transpose()?;
                let fractions = fractions.map(|fractions| fractions.to_vec());
                let attributes = Attributes { names: has_names.then_some(labels), fractions };
                Vertices::new(&*edges.get(part)?, &targets, listed.as_ref().map(|ids| &ids[..]), attributes)
            },
        )?;

        let counts = Partitioned::from_fn(jobs, "count the vertices and edges", |part| {
            let own = vertices.get(part)?;
            let listed = listed.as_ref().map(|listed| listed.get(part)).transpose()?;
            let unlisted =
                listed.and_then(|listed| own.ids.iter().position(|id| listed.binary_search(id).is_err()));
            let unlisted = unlisted.map(|position| own.label(position, &mut itoa::Buffer::new()).to_vec());
            Ok((own.ids.len() as u64, edges.get(part)?.count(), unlisted))
        })?
        .collect(jobs)?;
        let unlisted =
            counts.iter().filter_map(|part| part.2.as_ref()).min_by_key(|label| (label.len(), *label));
        if let Some((vertex, listing)) = unlisted.zip(listing) {
            let message = format!("vertex {} is not in {listing}", String::from_utf8_lossy(vertex));
            return Err(locator.refuse_vertex(vertex, &message));
        }
        let (vertex_count, edge_count) =
            counts.iter().fold((0, 0), |sums, part| (sums.0 + part.0, sums.1 + part.1));
        ensure!(vertex_count > 0, "{path} holds no edges");
        Ok(Graph { edges, vertices, vertex_count, edge_count })
    }
}

fn route_vertices(jobs: &mut Jobs, list: EdgeList, numbering: Numbering) -> Result<Partitioned<Vec<u64>>> {
    let parts = jobs.reducers();
    Partitioned::scatter_from(
        jobs,
        "spread the vertices",
        list.batches,
        |piece, outbox| {
            let labels = &piece.content.vertices()[0];
            let mut vertices = (0..labels.len()).map(|position| numbering.number(labels, position));
            vertices.try_for_each(|vertex| outbox.push(owner(vertex, parts), vertex))
        },
        |_, batches| Ok(distinct(batches.concat())),
    )
}

fn partition_edges<P: Pair>(
    jobs: &mut Jobs,
    batches: ParsedSplits<Batch>,
    numbering: Numbering,
    ListSummary { is_weighted, is_undirected, .. }: ListSummary,
) -> Result<(Partitioned<Edges>, Option<Partitioned<Fractions>>)> {
    if !is_weighted {
        let edges = route::<P, _, _>(jobs, batches, numbering, is_undirected, |_, _| (), Edges::unweighted)?;
        return Ok((edges, None));
    }
    let both = route::<P, _, _>(jobs, batches, numbering, is_undirected, Batch::weight, Edges::weighted)?;
    let edges = Partitioned::from_fn(jobs, "keep the edges", |part| Ok(both.get(part)?.0.clone()))?;
    Ok((edges, Some(Partitioned::from_fn(jobs, "keep the weights", |part| Ok(both.get(part)?.1.clone()))?)))
}

/// Each edge with its weight, and then whether its own row says that it leads both ways.
type Packed<P, W> = Arc<(Vec<(P, W)>, Vec<bool>)>;

/// Runs jobs that send each edge, with its `weight`, to the part that owns the edge's source. `build` gets a part's
/// edges in the input's order.
fn route<P: Pair, W: Record + Copy, T: Record>(
    jobs: &mut Jobs,
    batches: ParsedSplits<Batch>,
    numbering: Numbering,
    is_undirected: bool,
    weight: impl Fn(&Batch, usize) -> W + Sync,
    build: impl Fn(Vec<(P, W)>, usize) -> Result<T> + Sync,
) -> Result<Partitioned<T>> {
    let parts = jobs.reducers();
    let packed: ParsedSplits<Packed<P, W>> = batches.convert(jobs, "pack the edges", |batch| {
        let (ends, rows) = (batch.vertices(), 0..batch.vertices()[0].len());
        let pair = |edge| P::join(numbering.number(&ends[0], edge), numbering.number(&ends[1], edge));
        let flags = rows.clone().map(|edge| is_undirected || batch.is_undirected(edge));
        Arc::new((rows.map(|edge| (pair(edge), weight(batch, edge))).collect(), flags.collect()))
    })?;
    let slices = packed.total().div_ceil(MIN_SLICE_EDGES).clamp(1, SLICES);
    let route_slice = |slice: usize| {
        let send = |_, split: ParsedSplit<Packed<P, W>>, emit: &mut Emit<Vec<(P, W)>>| {
            let (edges, flags) = &*split.content;
            Outbox::fill(parts, emit, |outbox| {
                for at in Blocks::new(edges.len(), slices).range(slice) {
                    let (source, target, weight) = (edges[at].0.high(), edges[at].0.low(), edges[at].1);
                    // The part that owns both ends of an undirected graph's edge mirrors it itself.
                    if flags[at]
                        && source != target
                        && !(is_undirected && owner(source, parts) == owner(target, parts))
                    {
                        outbox.push(owner(target, parts), (P::join(target, source), weight))?;
                    }
                    outbox.push(owner(source, parts), edges[at])?;
                }
                Ok(())
            })
        };
        Partitioned::shuffle(jobs, "spread the edges", &packed, send, |_, batches| Ok(batches))
    };
    let routed = (0..slices).map(route_slice).collect::<Result<Vec<_>>>()?;
    drop(packed);
    Partitioned::from_fn(jobs, "sort the edges", |part| {
        let slices = routed.iter().map(|slice| slice.get(part)).collect::<Result<Vec<_>>>()?;
        let mut batches = Vec::from_iter(slices.iter().flat_map(|batches| batches.iter()));
        batches.sort_by_key(|(sender, _)| sender);
        let received: usize = batches.iter().map(|(_, batch)| batch.len()).sum();
        let mut edges = Vec::with_capacity(received << u8::from(is_undirected));
        for &(pair, weight) in batches.into_iter().flat_map(|(_, batch)| batch) {
            if is_undirected && pair.high() != pair.low() && owner(pair.low(), parts) == part {
                edges.push((P::join(pair.low(), pair.high()), weight));
            }
            edges.push((pair, weight));
        }
        build(edges, parts)
    })
}
