//! Finds the hubs, divides the vertices so that the ranks hold about equally many edges, and sends the edges.

use std::hint::select_unpredictable;

use newt::{Comm, Result};
use newt_parallel::partition::Partition;

use super::directory::Directory;

/// Marks the id of a hub.
pub const FLAG: u32 = 1 << 31;
/// A vertex is a hub if it has more than this part of a rank's edges, which bounds the imbalance among the ranks.
const HUB_DIVISOR: u64 = 8;
const MIN_HUB_DEGREE: u64 = 16;
/// How many edges a rank sends in one all-to-all. So many stay in its cache.
const BATCH_EDGES: usize = 1 << 15;

/// A share of the input's edges, with the codes of their ends.
pub struct CodedEdges {
    pub sources: Vec<u32>,
    pub targets: Vec<u32>,
    pub weights: Option<Vec<f64>>,
}

impl CodedEdges {
    pub fn bytes(&self) -> u64 {
        self.sources.len() as u64 * if self.weights.is_some() { 16 } else { 8 }
    }

    /// For each code, how many edges have it as the end that `choose` picks from the two, in each stored direction.
    fn count(&self, codes: usize, is_symmetric: bool, choose: impl Fn(u32, u32) -> u32) -> Vec<u32> {
        let mut counts = vec![0; codes];
        for (&source, &target) in self.sources.iter().zip(&self.targets) {
            counts[choose(source, target) as usize] += 1;
            counts[choose(target, source) as usize] += u32::from(is_symmetric);
        }
        counts
    }

    fn truncate(&mut self, length: usize) {
        shorten(&mut self.sources, length);
        shorten(&mut self.targets, length);
        self.weights.iter_mut().for_each(|weights| shorten(weights, length));
    }
}

/// Truncates, and gives memory back in steps, since each costs a system call.
fn shorten<T>(items: &mut Vec<T>, length: usize) {
    items.truncate(length);
    if length < items.capacity() / 8 * 7 {
        items.shrink_to_fit();
    }
}

pub struct Placement {
    pub owners: Partition,
    pub edges_per_rank: u64,
    hubs: Vec<u32>,
    /// For each code, the vertex's id with the flag of a hub, and its owner.
    places: Vec<[u32; 2]>,
    /// Whether each edge is stored in both directions.
    is_symmetric: bool,
}

/// The edges of which this rank holds a direction, and where all vertices are.
pub struct Received {
    /// The two ends of each edge, as ids with the flag of a hub.
    pub ends: Vec<u32>,
    pub weights: Option<Vec<f64>>,
    pub owners: Partition,
    pub hubs: Vec<u32>,
    pub is_symmetric: bool,
}

impl Placement {
    pub fn new(
        comm: &mut Comm,
        directory: &Directory,
        edges: &CodedEdges,
        is_symmetric: bool,
    ) -> Result<Self> {
        let (ranks, codes) = (comm.ranks() as u64, directory.ids.len());
        let mut loads = directory.sum(comm, &edges.count(codes, is_symmetric, |from, _| from))?;
        let edges_per_rank = comm.all_reduce(loads.iter().sum::<u64>(), newt::sum)?.div_ceil(ranks);
        let is_hub = |degree: u64| ranks > 1 && degree > (edges_per_rank / HUB_DIVISOR).max(MIN_HUB_DEGREE);
        let own_hubs =
            (directory.first as u32..).zip(&loads).filter(|(_, degree)| is_hub(**degree)).map(|it| it.0);
        let hubs = comm.all_gather(&Vec::from_iter(own_hubs))?.concat();
        let flagged = |&id: &u32| [id | if hubs.binary_search(&id).is_ok() { FLAG } else { 0 }, 0];
        let mut places = Vec::from_iter(directory.ids.iter().map(flagged));
        if !hubs.is_empty() {
            let holder = |from: u32, to| if places[from as usize][0] & FLAG == 0 { from } else { to };
            loads = directory.sum(comm, &edges.count(codes, is_symmetric, holder))?;
        }
        let owners = divide(comm, &loads)?;
        places.iter_mut().for_each(|[id, owner]| *owner = owners.owner((*id & !FLAG) as usize) as u32);
        Ok(Placement { owners, edges_per_rank, hubs, places, is_symmetric })
    }

    /// Sends each edge once to each rank that holds one of its directions, and frees the share as it goes.
    pub fn send(self, comm: &mut Comm, mut edges: CodedEdges) -> Result<Received> {
        let Placement { owners, hubs, places, is_symmetric, .. } = self;

        let (mut ends, mut weights) = (Vec::new(), edges.weights.is_some().then(Vec::new));
        let (ranks, mut routes, mut sent_ends, mut sent_weights) =
            (comm.ranks(), Vec::new(), Vec::new(), Vec::new());
        for _ in 0..comm.all_reduce(edges.sources.len().div_ceil(BATCH_EDGES), usize::max)? {
            let kept = edges.sources.len().saturating_sub(BATCH_EDGES);
            // Whether an edge has a second holder cannot be predicted, so without one it goes to a rank past the last.
            let route = |(&source, &target): (&u32, &u32)| {
                let (source, target) = (places[source as usize], places[target as usize]);
                let holder = |from: [u32; 2], to: [u32; 2]| if from[0] & FLAG == 0 { from[1] } else { to[1] };
                let (forward, backward) = (holder(source, target), holder(target, source));
                let second =
                    select_unpredictable(is_symmetric & (backward != forward), backward, ranks as u32);
                ([source[0], target[0]], [forward, second])
            };
            routes.clear();
            routes.extend(edges.sources[kept..].iter().zip(&edges.targets[kept..]).map(route));
            let mut counts = vec![0; ranks + 1];
            routes.iter().flat_map(|(_, holders)| holders).for_each(|&holder| counts[holder as usize] += 1);
            let outboxes = Partition::from_lengths(counts);
            let mut next = Vec::from_iter((0..=ranks).map(|rank| outboxes.range(rank).start));
            sent_ends.resize(2 * routes.len(), [0; 2]);
            sent_weights.resize(if weights.is_some() { 2 * routes.len() } else { 0 }, 0.0);
            for (edge, &(pair, holders)) in (kept..).zip(&routes) {
                for holder in holders {
                    let at = &mut next[holder as usize];
                    sent_ends[*at] = pair;
                    edges.weights.iter().for_each(|weights| sent_weights[*at] = weights[edge]);
                    *at += 1;
                }
            }
            edges.truncate(kept);
            let sent = Vec::from_iter((0..ranks).map(|rank| sent_ends[outboxes.range(rank)].as_flattened()));
            comm.all_to_all_slices::<u32>(&sent)?.iter().for_each(|sent| ends.extend_from_slice(sent));
            if let Some(weights) = &mut weights {
                let sent = Vec::from_iter((0..ranks).map(|rank| &sent_weights[outboxes.range(rank)]));
                comm.all_to_all_slices::<f64>(&sent)?.iter().for_each(|sent| weights.extend_from_slice(sent));
            }
        }
        Ok(Received { ends, weights, owners, hubs, is_symmetric })
    }
}

/// Ranges of the vertices with about equal sums of the `loads` of the directory's entries. A vertex itself counts 1.
fn divide(comm: &mut Comm, loads: &[u64]) -> Result<Partition> {
    let sums = comm.all_gather(&loads.iter().map(|load| load + 1).sum::<u64>())?;
    let share = sums.iter().sum::<u64>().div_ceil(comm.ranks() as u64);
    let (mut before, mut lengths) = (sums[..comm.rank()].iter().sum::<u64>(), vec![0u64; comm.ranks()]);
    for load in loads {
        lengths[(before / share) as usize] += 1;
        before += load + 1;
    }
    comm.all_reduce_slice(&mut lengths, newt::sum)?;
    Ok(Partition::from_lengths(lengths.into_iter().map(|length| length as usize)))
}
