//! The jobs that turn lists of edges and vertices into a graph in parts.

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
    pub fn read(
        jobs: &mut Jobs,
        path: &InputPath,
        listing: Option<&InputPath>,
        options: &EdgeOptions,
    ) -> Result<Self> {
        let (list, parts) = (EdgeList::edges(jobs, path, options)?, jobs.reducers());
        let listed = listing.map(|path| list.vertices(jobs, path, options)).transpose()?;
        let has_names =
            list.summary.has_names || listed.as_ref().is_some_and(|listed| listed.summary.has_names);
        let numbering = Numbering { seed: has_names.then(|| jobs.seed()) };
        let mut named = Vec::from_iter(numbering.names(jobs, &list)?);
        let listed = match (listed, list.summary.declared_vertices) {
            (Some(listed), _) => {
                named.extend(numbering.names(jobs, &listed)?);
                Some(own_vertices(jobs, listed, numbering)?)
            }
            (None, Some(count)) => Some(Partitioned::from_fn(jobs, "list the vertices", |part| {
                Ok(Vec::from_iter((1..=count).filter(|&vertex| owner(vertex, parts) == part)))
            })?),
            (None, None) => None,
        };

        let EdgeList { batches, summary, locator, .. } = list;
        let (edges, fractions) = match !has_names && summary.max_vertex <= u32::MAX.into() {
            true => own_edges::<u64>(jobs, batches, numbering, summary)?,
            false => own_edges::<u128>(jobs, batches, numbering, summary)?,
        };
        let vertices = Partitioned::exchange(
            jobs,
            "number the vertices",
            |part, post| {
                let edges = edges.get(part)?;
                (0..).zip(&edges.bundles).try_for_each(|(to, bundle)| post(to, bundle.targets.clone()))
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
                let attributes = Attributes {
                    names: has_names.then_some(labels),
                    fractions: fractions.map(|it| it.to_vec()),
                };
                Vertices::new(&*edges.get(part)?, &targets, listed.as_ref().map(|ids| &ids[..]), attributes)
            },
        )?;

        let counts = Partitioned::from_fn(jobs, "count the vertices and edges", |part| {
            let (own, listed) =
                (vertices.get(part)?, listed.as_ref().map(|listed| listed.get(part)).transpose()?);
            let unlisted =
                listed.and_then(|listed| own.ids.iter().position(|id| listed.binary_search(id).is_err()));
            let unlisted = unlisted.map(|place| own.label(place, &mut itoa::Buffer::new()).to_vec());
            Ok((own.ids.len() as u64, edges.get(part)?.count(), unlisted))
        })?
        .collect(jobs)?;
        let unlisted =
            counts.iter().filter_map(|part| part.2.as_ref()).min_by_key(|label| (label.len(), *label));
        if let Some((vertex, listing)) = unlisted.zip(listing) {
            let fault = format!("vertex {} is not in {listing}", vertex.escape_ascii());
            return Err(locator.refuse_vertex(vertex, &fault));
        }
        let (vertex_count, edge_count) =
            counts.iter().fold((0, 0), |sums, part| (sums.0 + part.0, sums.1 + part.1));
        ensure!(vertex_count > 0, "{path} holds no edges");
        Ok(Graph { edges, vertices, vertex_count, edge_count })
    }
}

fn own_vertices(jobs: &mut Jobs, list: EdgeList, numbering: Numbering) -> Result<Partitioned<Vec<u64>>> {
    let parts = jobs.reducers();
    Partitioned::scatter_from(
        jobs,
        "spread the vertices",
        list.batches,
        |piece, outbox| {
            let labels = &piece.content.vertices()[0];
            let mut vertices = (0..labels.len()).map(|place| numbering.number(labels, place));
            vertices.try_for_each(|vertex| outbox.push(owner(vertex, parts), vertex))
        },
        |_, batches| Ok(distinct(batches.concat())),
    )
}

fn own_edges<P: Pair>(
    jobs: &mut Jobs,
    batches: ParsedSplits<Batch>,
    numbering: Numbering,
    ListSummary { is_weighted, is_undirected, .. }: ListSummary,
) -> Result<(Partitioned<Edges>, Option<Partitioned<Fractions>>)> {
    if !is_weighted {
        return Ok((
            spread::<P, _, _>(jobs, batches, numbering, is_undirected, |_, _| (), Edges::unweighted)?,
            None,
        ));
    }
    let both = spread::<P, _, _>(jobs, batches, numbering, is_undirected, Batch::weight, Edges::weighted)?;
    let edges = Partitioned::from_fn(jobs, "keep the edges", |part| Ok(both.get(part)?.0.clone()))?;
    Ok((edges, Some(Partitioned::from_fn(jobs, "keep the weights", |part| Ok(both.get(part)?.1.clone()))?)))
}

/// A job that brings each edge, with what `weight` gives for it, to the part that owns its source.
fn spread<P: Pair, W: Record + Copy, T: Record>(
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
