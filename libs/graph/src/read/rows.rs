//! Sorts the edges that a rank has received into compressed rows.

use anyhow::ensure;
use newt::{Comm, Result};
use newt_parallel::partition::Partition;

use super::placement::{FLAG, Received};
use crate::Graph;
use crate::graph::{Names, Rows};
use crate::local::{Known, LocalIndices};

const CHUNK_ENDS: usize = 512;

pub fn assemble(comm: &mut Comm, received: Received, names: Names, is_undirected: bool) -> Result<Graph> {
    let Received { mut ends, weights, owners, hubs, is_symmetric } = received;
    let (rank, own) = (comm.rank(), owners.range(comm.rank()));
    ensure!(ends.len() < u32::MAX as usize, "a rank may hold 2^31 edges of a graph: raise --ranks");
    let mut known = Known::none(owners.rows());
    own.clone().for_each(|id| known.insert(id as u32));
    hubs.iter().chain(&ends).for_each(|id| known.insert(id & !FLAG));
    let indices = LocalIndices::new(known);

    // From here on, an end is a local index, and its flag says that this rank holds the direction that leaves it.
    let holds = |from: u32, to: u32| {
        ((if from & FLAG == 0 { from } else { to } & !FLAG) as usize).wrapping_sub(own.start) < own.len()
    };
    let local = |id: u32, is_held: bool| indices.below(id & !FLAG) | (u32::from(is_held) * FLAG);
    for edge in ends.as_chunks_mut::<2>().0 {
        let [source, target] = *edge;
        *edge = [local(source, holds(source, target)), local(target, is_symmetric & holds(target, source))];
    }
    let tells_directions = is_symmetric && !is_undirected;
    let mut rows = place(ends, weights, indices.ids.len(), tells_directions);
    let held = if tells_directions { merge_directions(&mut rows) } else { drop_repeats(&mut rows) };

    let hubs = Vec::from_iter(hubs.iter().map(|&id| indices.below(id)));
    let mut counts =
        Vec::from_iter(hubs.iter().map(|&hub| rows.range(hub as usize).len() as u64).chain([held]));
    comm.all_reduce_slice(&mut counts, newt::sum)?;
    let (edges, hub_degrees) = (counts.pop().unwrap_or_default(), counts);
    let known_of =
        |ids: std::ops::Range<usize>| indices.below(ids.end as u32) - indices.below(ids.start as u32);
    let local_owners =
        Partition::from_lengths((0..comm.ranks()).map(|owner| known_of(owners.range(owner)) as usize));
    let ghosts_of = |owner| if owner == rank { &[] } else { &indices.ids[local_owners.range(owner)] };
    let asked = comm.all_to_all_slices(&Vec::from_iter((0..comm.ranks()).map(ghosts_of)))?;
    let mirrors = asked.iter().map(|ids| ids.iter().map(|&id| indices.below(id)).collect()).collect();
    Ok(Graph {
        rank,
        owners,
        local_owners,
        indices,
        mirrors,
        hubs,
        hub_degrees,
        rows,
        names,
        edges,
        is_undirected,
    })
}

/// A counting sort by row. If it `tells_directions`, an entry is twice the neighbour, plus 1 for an incoming edge.
fn place(ends: Vec<u32>, weights: Option<Vec<f64>>, vertices: usize, tells_directions: bool) -> Rows {
    let mut starts = vec![0u32; vertices + 1];
    ends.iter().for_each(|end| starts[(end & !FLAG) as usize] += end >> 31);
    // Each row fills from its end, which leaves its start behind.
    let mut total = 0;
    for start in &mut starts {
        total += *start;
        *start = total;
    }
    let (mut neighbours, shift) = (vec![0; total as usize], u32::from(tells_directions));
    let mut placed_weights = vec![0.0; if weights.is_some() { total as usize } else { 0 }];
    let mut held = [(0, 0, 0); CHUNK_ENDS];
    for (first, chunk) in (0..).step_by(CHUNK_ENDS).zip(ends.chunks(CHUNK_ENDS)) {
        // Choosing the held directions first, without a branch, lets the cache misses of the second loop overlap.
        let mut count = 0;
        for (at, &from) in chunk.iter().enumerate() {
            held[count] =
                (from & !FLAG, (chunk[at ^ 1] & !FLAG) << shift | at as u32 & shift, (first + at) / 2);
            count += (from >> 31) as usize;
        }
        for &(from, entry, edge) in &held[..count] {
            let start = &mut starts[from as usize];
            *start -= 1;
            neighbours[*start as usize] = entry;
            weights.iter().for_each(|weights| placed_weights[*start as usize] = weights[edge]);
        }
    }
    Rows { starts, neighbours, weights: placed_weights, are_mutual: Vec::new() }
}

/// Has `rewrite` move each row's range to an earlier position, from which it returns the new end.
fn compact(rows: &mut Rows, mut rewrite: impl FnMut(&mut Rows, std::ops::Range<usize>, usize) -> usize) {
    let (mut end, vertices) = (0, rows.starts.len() - 1);
    for local in 0..vertices {
        let range = rows.range(local);
        rows.starts[local] = end as u32;
        end = rewrite(rows, range, end);
    }
    rows.starts[vertices] = end as u32;
    rows.neighbours.truncate(end);
    rows.neighbours.shrink_to_fit();
    rows.weights.truncate(end);
    rows.weights.shrink_to_fit();
}

/// Sorts each row, keeps the lightest of repeated edges, and returns the number of edges.
fn drop_repeats(rows: &mut Rows) -> u64 {
    let mut weighted = Vec::new();
    compact(rows, |Rows { neighbours, weights, .. }, range, mut end| {
        if weights.is_empty() {
            neighbours[range.clone()].sort_unstable();
            let start = end;
            for at in range {
                let neighbour = neighbours[at];
                if end == start || neighbours[end - 1] != neighbour {
                    neighbours[end] = neighbour;
                    end += 1;
                }
            }
            return end;
        }
        weighted.clear();
        weighted.extend(range.map(|at| (neighbours[at], weights[at])));
        weighted.sort_unstable_by_key(|edge| edge.0);
        for repeats in weighted.chunk_by(|one, other| one.0 == other.0) {
            // Adding zero turns -0 into 0, between which `min` may choose either.
            let lightest = repeats.iter().map(|edge| edge.1 + 0.0).fold(f64::INFINITY, f64::min);
            (neighbours[end], weights[end]) = (repeats[0].0, lightest);
            end += 1;
        }
        end
    });
    rows.neighbours.len() as u64
}

/// Sorts each row, keeps each neighbour once, and returns the number of distinct outgoing edges.
fn merge_directions(rows: &mut Rows) -> u64 {
    let (mut outgoing, mut sorted) = (0, Vec::new());
    compact(rows, |Rows { neighbours, are_mutual, .. }, range, mut end| {
        sorted.clear();
        sorted.extend_from_slice(&neighbours[range]);
        sorted.sort_unstable();
        for entries in sorted.chunk_by(|one, other| one >> 1 == other >> 1) {
            outgoing += u64::from(entries[0] & 1 == 0);
            are_mutual.push(entries.last() != entries.first());
            neighbours[end] = entries[0] >> 1;
            end += 1;
        }
        end
    });
    outgoing
}
