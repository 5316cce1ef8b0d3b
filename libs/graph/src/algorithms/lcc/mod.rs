//! Local clustering coefficients. Each triangle is found once, by the owner of its corner of lowest degree.
//!
//! That rank needs the list of the triangle's middle corner. It fetches such lists in rounds, so that it never holds
//! more than a part of the other ranks' edges.

mod oriented;

use newt::{Comm, Result};
use newt_parallel::exact_sum::ExactSum;
use serde::{Deserialize, Serialize};

use self::oriented::Oriented;
use crate::{Algorithm, Edges, Graph, Values, VertexId};

const MIN_ROUNDS: usize = 16;

/// Find each vertex's local clustering coefficient
///
/// The coefficient is the part of the possible edges among a vertex's neighbours that exist. The output is
/// `vertex<TAB>coefficient`.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Lcc {}

#[derive(Clone, Serialize, Deserialize)]
pub struct Count {
    /// The number of each owned vertex's neighbours.
    degrees: Vec<u64>,
    /// The edges found among each vertex's neighbours, in both directions: by position, and at the end by local index.
    closing_edges: Vec<u64>,
    triangles: u64,
    round: usize,
}

impl Count {
    /// Counts the triangles whose first corner is owned, and whose middle corner has these later neighbours.
    fn close<const IS_DIRECTED: bool>(
        &mut self,
        (graph, oriented): (&Graph, &Oriented),
        middle: usize,
        later: &[u32],
        marks: &mut [u8],
    ) {
        let edges = |entry: u32| if IS_DIRECTED { 1 + u64::from(entry & 1) } else { 2 };
        later.iter().for_each(|&entry| marks[entry as usize >> 1] = edges(entry) as u8);
        let closing = &mut self.closing_edges[..marks.len()];
        for &[first, at] in oriented.earlier(middle) {
            let (first, to_middle) = (first as usize, oriented.entries[at as usize]);
            let (mut of_first, mut of_middle, mut found) = (0, 0, 0);
            // About one probe in five hits, which a branch could not predict.
            for &to_last in &oriented.entries[at as usize + 1..oriented.starts[first + 1] as usize] {
                let (last, mark) = (to_last as usize >> 1, u64::from(marks[to_last as usize >> 1]));
                of_first += mark;
                if IS_DIRECTED {
                    let hit = u64::from(mark != 0);
                    found += hit;
                    of_middle += hit * edges(to_last);
                    closing[last] += hit * edges(to_middle);
                } else {
                    closing[last] += mark;
                }
            }
            closing[oriented.positions[graph.owned().start + first] as usize] += of_first;
            closing[to_middle as usize >> 1] += if IS_DIRECTED { of_middle } else { of_first };
            self.triangles += if IS_DIRECTED { found } else { of_first / 2 };
        }
        later.iter().for_each(|&entry| marks[entry as usize >> 1] = 0);
    }

    fn coefficients(&self, graph: &Graph) -> impl Iterator<Item = f64> {
        let ratio = |(&degree, &edges): (&u64, &u64)| match degree {
            0 | 1 => 0.0,
            _ => edges as f64 / (degree * (degree - 1)) as f64,
        };
        self.degrees.iter().zip(&self.closing_edges[graph.owned()]).map(ratio)
    }
}

/// The lists of these vertices, each as its length and then its entries with ids in place of positions.
fn fetch_lists(
    graph: &Graph,
    oriented: &Oriented,
    ids: &[u32],
    comm: &mut Comm,
) -> Result<Vec<newt::Numbers<u32>>> {
    let answer = |ids: &newt::Numbers<u32>| {
        let mut lists = Vec::new();
        for local in ids.iter().filter_map(|&id| graph.local(VertexId(id))) {
            let later = oriented.later(local - graph.owned().start);
            lists.push(later.len() as u32);
            lists.extend(
                later.iter().map(|it| graph.id(oriented.locals[*it as usize >> 1] as usize).0 << 1 | it & 1),
            );
        }
        lists
    };
    let answers = Vec::from_iter(comm.all_to_all_slices(&graph.by_owner(ids))?.iter().map(answer));
    Ok(comm.all_to_all_slices(&answers)?)
}

#[derive(Serialize)]
struct Summary {
    triangles: u64,
    average: f64,
}

impl Algorithm for Lcc {
    const EDGES: Edges = Edges::BothWays;
    type Fixed = Oriented;
    type State = Count;

    fn start(&self, graph: &Graph, comm: &mut Comm) -> Result<(Oriented, Count)> {
        let has_loop = |local: usize| graph.neighbours(local).binary_search(&(local as u32)).is_ok();
        let degree = |local| (graph.neighbours(local).len() - usize::from(has_loop(local))) as u64;
        let mut degrees = Vec::from_iter((0..graph.local_count()).map(degree));
        graph.add_to_owners(comm, &mut degrees)?;
        graph.update_ghosts(comm, &mut degrees)?;
        let oriented = Oriented::new(graph, &degrees, comm)?;
        let (degrees, closing_edges) = (degrees[graph.owned()].to_vec(), vec![0; graph.local_count()]);
        Ok((oriented, Count { degrees, closing_edges, triangles: 0, round: 0 }))
    }

    fn step(&self, graph: &Graph, oriented: &Oriented, count: &mut Count, comm: &mut Comm) -> Result<bool> {
        let (rounds, round) = (MIN_ROUNDS.max(2 * comm.ranks()), count.round);
        let is_due = |&local: &usize| {
            !oriented.earlier(local).is_empty() && graph.id(local).0 as usize % rounds == round
        };
        let (own, ghosts): (Vec<_>, Vec<_>) =
            (0..graph.local_count()).filter(is_due).partition(|local| graph.owned().contains(local));
        let fetched =
            fetch_lists(graph, oriented, &Vec::from_iter(ghosts.iter().map(|&it| graph.id(it).0)), comm)?;

        let close = if graph.is_undirected() { Count::close::<false> } else { Count::close::<true> };
        let (mut marks, mut later) = (vec![0; graph.local_count()], Vec::new());
        for middle in own {
            close(count, (graph, oriented), middle, oriented.later(middle - graph.owned().start), &mut marks);
        }
        let mut words = fetched.iter().flat_map(|lists| lists.iter().copied());
        // A vertex without a local index is no neighbour of any owned vertex.
        let entry = |word: u32| Some(oriented.positions[graph.local(VertexId(word >> 1))?] << 1 | word & 1);
        for middle in ghosts {
            let length = words.next().unwrap_or_default() as usize;
            later.clear();
            later.extend(words.by_ref().take(length).filter_map(entry));
            close(count, (graph, oriented), middle, &later, &mut marks);
        }

        count.round += 1;
        comm.progress(count.round as f64 / rounds as f64, "round", count.round as f64);
        if count.round == rounds {
            count.closing_edges =
                oriented.positions.iter().map(|&at| count.closing_edges[at as usize]).collect();
            graph.add_to_owners(comm, &mut count.closing_edges)?;
        }
        Ok(count.round < rounds)
    }

    fn values(&self, graph: &Graph, count: &Count) -> Result<Values> {
        Ok(Values::Reals(count.coefficients(graph).collect()))
    }

    fn summary(&self, graph: &Graph, count: &Count, comm: &mut Comm) -> Result<impl Serialize> {
        let mut sum = ExactSum::default();
        count.coefficients(graph).for_each(|coefficient| sum.add(coefficient));
        let (triangles, sum) = comm.all_reduce((count.triangles, sum), |mut a, b| {
            a.1.merge(&b.1);
            (a.0 + b.0, a.1)
        })?;
        Ok(Summary { triangles, average: sum.value() / graph.vertex_count() as f64 })
    }
}
