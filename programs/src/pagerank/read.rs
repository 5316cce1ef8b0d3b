//! The jobs that turn lists of edges and vertices into a partitioned graph.

use anyhow::ensure;
use newt::mapreduce::Jobs;
use newt::{InputPath, Result};
use newt_formats::Labels;
use newt_formats::edges::{Batch, EdgeList, EdgeOptions, ListSummary};
use newt_formats::table::ParsedSplits;
use newt_parallel::partitioned::{Partitioned, Record};

use super::graph::{Attributes, Edges, Fractions, Graph, Pair, Vertices, distinct, owner};
use super::names::{self, Numbering};

impl Graph {
    /// Reads the edges at `path`. A `listing` of the vertices must hold every vertex that an edge has.
    pub fn read(
        jobs: &mut Jobs,
        path: &InputPath,
        listing: Option<&InputPath>,
        options: &EdgeOptions,
    ) -> Result<Self> {
        let (list, parts) = (EdgeList::edges(jobs, path, options)?, jobs.reducers());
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
            let message = format!("vertex {} is not in {listing}", vertex.escape_ascii());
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

/// Runs a job that sends each edge, with its `weight`, to the part that owns the edge's source.
fn route<P: Pair, W: Record + Copy, T: Record>(
    jobs: &mut Jobs,
    batches: ParsedSplits<Batch>,
    numbering: Numbering,
    is_undirected: bool,
    weight: impl Fn(&Batch, usize) -> W + Sync,
    build: impl Fn(Vec<Vec<(P, W)>>, usize) -> Result<T> + Sync,
) -> Result<Partitioned<T>> {
    let parts = jobs.reducers();
    Partitioned::scatter_from(
        jobs,
        "spread the edges",
        batches,
        |piece, outbox| {
            let (batch, ends) = (&piece.content, piece.content.vertices());
            for edge in 0..ends[0].len() {
                let (source, target) = (numbering.number(&ends[0], edge), numbering.number(&ends[1], edge));
                let weight = weight(batch, edge);
                if (is_undirected || batch.is_undirected(edge)) && source != target {
                    outbox.push(owner(target, parts), (P::join(target, source), weight))?;
                }
                outbox.push(owner(source, parts), (P::join(source, target), weight))?;
            }
            Ok(())
        },
        |_, batches| build(batches, parts),
    )
}
