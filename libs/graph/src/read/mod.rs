//! Reads a graph: numbers its vertices, divides them among the ranks, and sends each edge to the rank that holds it.

mod dictionary;
mod directory;
mod placement;
mod rows;

use anyhow::ensure;
use newt::{Comm, InputPath, Result};
use newt_formats::edges::{Batch, EdgeList, EdgeOptions, Needs, Weights};
use newt_formats::output::OutputFormat;
use newt_formats::{LabelType, Labels};
use newt_parallel::memory;
use newt_parallel::ranks::{first_of_ranks, on_first_rank};
use serde::{Deserialize, Serialize};

use self::directory::Directory;
use self::placement::{CodedEdges, Placement};
use crate::Graph;
use crate::graph::Names;

/// Ids leave their highest bit free for a flag.
const MAX_VERTICES: u64 = (1 << 31) - 1;
/// A parsed edge and its coded copy, or later the edge as two ranks have received it and its two stored forms.
const PEAK_BYTES_PER_EDGE: u64 = 24;
/// A vertex's label, its entries in the dictionary and the directory, and its counts.
const PEAK_BYTES_PER_VERTEX: u64 = 64;

/// The command-line options that say which graph to read, and how to write a value for each vertex.
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize)]
#[group(skip)]
#[non_exhaustive]
pub struct GraphInput {
    /// The edges, as a table with a source and a target in each row or as a Matrix Market file: a file, a directory or a glob
    #[arg(long, value_name = "EDGES")]
    pub input: InputPath,

    /// All vertices, one a line [default: those that the edges have]
    #[arg(long, value_name = "FILE")]
    pub vertices: Option<InputPath>,

    /// How to read the edges.
    #[command(flatten)]
    #[serde(flatten)]
    pub options: EdgeOptions,

    /// How to write the output
    #[arg(long, value_enum, default_value = "text")]
    #[serde(default)]
    pub output_format: OutputFormat,
}

/// Which of a vertex's edges a graph holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edges {
    /// Those that leave it. Any weights are ignored.
    Outgoing,
    /// Those that leave it, with the weights of the column that is named so, or else of the third column.
    Weighted,
    /// Those that leave it and those that reach it. Any weights are ignored.
    BothWays,
}

impl Graph {
    /// Reads a graph of fewer than 2^31 vertices. A graph that cannot fit a rank's memory is refused with its need.
    ///
    /// Cost: about twenty collectives, and an all-to-all for every 32,768 edges of the largest share. At the peak, an
    /// edge takes 24 bytes, or about twice that with a weight.
    pub fn read(comm: &mut Comm, input: &GraphInput, edges: Edges) -> Result<Graph> {
        let GraphInput { input: path, vertices: listing, options, .. } = input;
        let weights = if edges == Edges::Weighted { Weights::Expected } else { Weights::Ignored };
        let list =
            EdgeList::for_needs(comm, path, options, Needs { weights, bytes_per_edge: PEAK_BYTES_PER_EDGE })?;
        let listed = listing.as_ref().map(|path| list.vertices(comm, path, options)).transpose()?;
        let EdgeList { batches: share, summary, locator } = list;
        let declared = declared_share(comm, summary.declared_vertices.filter(|_| listed.is_none()), path)?;
        let ends = share.batch.vertices();
        let columns =
            [&ends[0], &ends[1], listed.as_ref().map_or(&declared, |list| &list.batches.batch.vertices()[0])];

        let facts = |labels: &Labels| [labels.as_numbers().is_some(), labels.are_integers()].map(u8::from);
        let mut facts = columns.map(facts).into_iter().fold([1, 1], |a, b| [a[0] & b[0], a[1] & b[1]]);
        comm.all_reduce_slice(&mut facts, u8::min)?;
        let [are_unsigned, are_integers] = facts.map(|fact| fact == 1);
        let (keys, [sources, targets, listed_codes]) =
            dictionary::encode(columns, are_unsigned, are_integers);
        let coded = CodedEdges::new(sources, targets, &share.batch, summary.is_weighted);
        drop((share, listed, declared));
        require(comm, coded.bytes() + PEAK_BYTES_PER_VERTEX * keys.len() as u64, path)?;

        let (directory, labels) = Directory::new(comm, keys)?;
        ensure!(directory.total > 0, "{path} holds no edges");
        check_count(directory.total, path)?;
        if let Some(listing) = listing
            && let Some(vertex) = first_unlisted(comm, &directory, &labels, &listed_codes)?
        {
            let fault = format!("vertex {} is not in {listing}", String::from_utf8_lossy(&vertex));
            on_first_rank::<()>(comm, || Err(locator.refuse_vertex(&vertex, &fault)))?;
        }
        drop(listed_codes);

        let is_symmetric = summary.is_undirected || edges == Edges::BothWays;
        let placement = Placement::new(comm, &directory, &coded, is_symmetric)?;
        let names = Names {
            labels: directory.move_labels(comm, labels, &placement.owners)?,
            are_numbers: are_unsigned || are_integers,
            label_type: if are_integers { LabelType::Integer } else { LabelType::Text },
        };
        drop(directory);
        let per_edge = if summary.is_weighted { 28 } else { 12 };
        require(
            comm,
            per_edge * placement.edges_per_rank + PEAK_BYTES_PER_VERTEX * names.labels.len() as u64,
            path,
        )?;
        let received = placement.send(comm, coded)?;
        rows::assemble(comm, received, names, summary.is_undirected)
    }
}

/// Fails on all ranks alike if the largest need cannot be met.
fn require(comm: &mut Comm, bytes: u64, path: &InputPath) -> Result<()> {
    let bytes = comm.all_reduce(bytes, u64::max)?;
    memory::require(comm, bytes, &format!("the graph of {path}"))
}

fn check_count(vertices: u64, path: &InputPath) -> Result<()> {
    ensure!(vertices <= MAX_VERTICES, "{path} has {vertices} vertices, and a graph may have {MAX_VERTICES}");
    Ok(())
}

/// This rank's share of the vertices from 1 to the number that a Matrix Market file declares.
fn declared_share(comm: &mut Comm, declared: Option<u64>, path: &InputPath) -> Result<Labels> {
    let mut labels = Labels::default();
    if let Some(count) = declared {
        check_count(count, path)?;
        let share = newt::Blocks::new(count as usize, comm.ranks()).range(comm.rank());
        require(comm, PEAK_BYTES_PER_VERTEX * share.len() as u64, path)?;
        share.for_each(|vertex| labels.push_integer(vertex as i64 + 1));
    }
    Ok(labels)
}

fn first_unlisted(
    comm: &mut Comm,
    directory: &Directory,
    labels: &Labels,
    listed: &[u32],
) -> Result<Option<Vec<u8>>> {
    let mut mentions = vec![0; directory.ids.len()];
    listed.iter().for_each(|&code| mentions[code as usize] = 1);
    let unlisted = directory.sum(comm, &mentions)?.iter().position(|&mentions| mentions == 0);
    first_of_ranks(comm, unlisted.map(|at| labels.get(at, &mut itoa::Buffer::new()).to_vec()))
}

impl CodedEdges {
    fn new(mut sources: Vec<u32>, mut targets: Vec<u32>, batch: &Batch, is_weighted: bool) -> Self {
        let count = sources.len();
        let mut weights = is_weighted.then(|| Vec::from_iter((0..count).map(|edge| batch.weight(edge))));
        for edge in (0..count).filter(|&edge| batch.is_undirected(edge)) {
            sources.push(targets[edge]);
            targets.push(sources[edge]);
            weights.iter_mut().for_each(|weights| weights.push(weights[edge]));
        }
        CodedEdges { sources, targets, weights }
    }
}
