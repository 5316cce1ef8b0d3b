//! Growing clusters of nodes from scattered seeds, by one breadth-first search from all seeds at once.

use newt::{Comm, Result};
use newt_parallel::partition::Partition;
use newt_parallel::random::Random;

use super::bisection;
use crate::distributed::{Csr, Graph};

/// The bounds of a cluster's mean size in rows. Between them, each rank gets [`CLUSTERS_PER_RANK`].
const MIN_CLUSTER_ROWS: usize = 16;
const MAX_CLUSTER_ROWS: usize = 256;
const CLUSTERS_PER_RANK: usize = 64;
/// Rank 0 holds the graph of all clusters, so a huge matrix gets larger ones.
const MAX_CLUSTERS: usize = 1 << 18;
/// The search ends after this many steps. Only a graph with long chains has nodes that are farther from every seed.
const MAX_STEPS: usize = 512;
/// A row that is this many times as long as the mean would join far-apart nodes, so the search does not follow it.
const MAX_RELATIVE_LENGTH: usize = 20;
/// The size of the table of recent edges between clusters, which spares the sort most repeats.
const RECENT_EDGES: usize = 1 << 16;
const UNREACHED: u32 = u32::MAX;

/// Groups of nodes, in an order.
pub struct Clusters {
    node_rows: usize,
    /// The cluster of each of this rank's nodes.
    labels: Vec<u32>,
    /// For each cluster, its nodes on all ranks, and the nodes of the clusters before it.
    sizes: Vec<u32>,
    firsts: Vec<u32>,
}

impl Clusters {
    /// Cost: an all-to-all and an all-reduce for each step of the search, and four collectives on all clusters.
    pub fn new(comm: &mut Comm, owners: &Partition, rows: &Csr<f64>, node_rows: usize) -> Result<Clusters> {
        let nodes =
            Partition::from_lengths((0..comm.ranks()).map(|rank| owners.range(rank).len() / node_rows));
        let cluster_rows =
            (owners.rows() / comm.ranks() / CLUSTERS_PER_RANK).clamp(MIN_CLUSTER_ROWS, MAX_CLUSTER_ROWS);
        let size = cluster_rows.div_ceil(node_rows).max(nodes.rows().div_ceil(MAX_CLUSTERS));
        let (labels, edges) = grow(comm, &nodes, rows, node_rows, size)?;
        let mut sizes = count(&labels, nodes.rows().div_ceil(size));
        comm.all_reduce_slice(&mut sizes, newt::sum)?;
        let mut firsts = vec![0; sizes.len()];
        if let Some(graph) = gather_graph(comm, edges, sizes.len())? {
            let mut next = 0;
            for cluster in bisection::order(&graph, &sizes, comm.ranks()) {
                firsts[cluster as usize] = next;
                next += sizes[cluster as usize];
            }
        }
        comm.broadcast_slice(0, &mut firsts)?;
        Ok(Clusters { node_rows, labels, sizes, firsts })
    }

    /// Joins consecutive clusters to this many of about equal size. Also returns the rows of each.
    pub fn merged(self, parts: usize) -> (Clusters, Partition) {
        let nodes: u64 = self.sizes.iter().copied().map(u64::from).sum();
        let part =
            |(first, size): (&u32, &u32)| (u64::from(first + size / 2) * parts as u64 / (nodes + 1)) as u32;
        let (part_of, mut sizes) =
            (Vec::from_iter(self.firsts.iter().zip(&self.sizes).map(part)), vec![0; parts]);
        part_of.iter().zip(&self.sizes).for_each(|(&part, size)| sizes[part as usize] += size);
        let owners = Partition::from_lengths(sizes.iter().map(|&size| size as usize * self.node_rows));
        let firsts = (0..parts).map(|part| (owners.range(part).start / self.node_rows) as u32).collect();
        let labels = self.labels.iter().map(|&label| part_of[label as usize]).collect();
        (Clusters { labels, sizes, firsts, ..self }, owners)
    }

    /// The new global index of each of this rank's rows. Within a cluster, the rows keep their order.
    ///
    /// Cost: one scan.
    pub fn new_indices(&self, comm: &mut Comm) -> Result<Vec<u32>> {
        let mut ends = count(&self.labels, self.sizes.len());
        comm.scan_slice(&mut ends, newt::sum)?;
        let mut indices = vec![0; self.labels.len() * self.node_rows];
        for (indices, &label) in indices.chunks_mut(self.node_rows).zip(&self.labels).rev() {
            ends[label as usize] -= 1;
            let first = (self.firsts[label as usize] + ends[label as usize]) * self.node_rows as u32;
            indices.iter_mut().zip(first..).for_each(|(index, new)| *index = new);
        }
        Ok(indices)
    }
}

fn count(labels: &[u32], clusters: usize) -> Vec<u32> {
    let mut counts = vec![0; clusters];
    labels.iter().for_each(|&label| counts[label as usize] += 1);
    counts
}

/// Gives each of this rank's nodes its cluster, and finds the pairs of clusters that touch there. Each `size`
/// consecutive nodes have one seed, whose cluster also takes those of them that the search does not reach.
fn grow(
    comm: &mut Comm,
    nodes: &Partition,
    rows: &Csr<f64>,
    node_rows: usize,
    size: usize,
) -> Result<(Vec<u32>, Vec<u64>)> {
    let (own, random) = (nodes.range(comm.rank()), Random::new(0));
    let (mut labels, mut frontier) = (vec![UNREACHED; own.len()], Vec::new());
    for cluster in own.start / size..own.end.div_ceil(size) {
        let seed = cluster * size + random.at(cluster as u64) as usize % size;
        if own.contains(&seed) {
            labels[seed - own.start] = cluster as u32;
            frontier.push((seed - own.start) as u32);
        }
    }
    let max_length = MAX_RELATIVE_LENGTH * rows.entries().div_ceil(rows.rows().max(1));
    let (mut offers, mut edges, mut recent) =
        (vec![Vec::new(); comm.ranks()], Vec::new(), vec![0; RECENT_EDGES]);
    for _ in 0..MAX_STEPS {
        // The rows lie far apart. A loop that only reads their ends lets those cache misses overlap.
        let spans = frontier
            .drain(..)
            .map(|node| (labels[node as usize], rows.columns_of(node as usize * node_rows)));
        for (label, columns) in Vec::from_iter(spans.filter(|(_, columns)| columns.len() <= max_length)) {
            let mut previous = UNREACHED;
            for node in
                columns.iter().map(|&column| if node_rows > 1 { column / node_rows as u32 } else { column })
            {
                if std::mem::replace(&mut previous, node) != node {
                    offers[nodes.owner(node as usize)].push(u64::from(node) << 32 | u64::from(label));
                }
            }
        }
        for received in comm.all_to_all_slices(&offers)? {
            for &offer in received.iter() {
                let (node, offered) = ((offer >> 32) as usize - own.start, offer as u32);
                match labels[node] {
                    UNREACHED => {
                        labels[node] = offered;
                        frontier.push(node as u32);
                    }
                    label if label == offered => {}
                    label => {
                        let edge = u64::from(label.min(offered)) << 32 | u64::from(label.max(offered));
                        if std::mem::replace(&mut recent[random.at(edge) as usize % RECENT_EDGES], edge)
                            != edge
                        {
                            edges.push(edge);
                        }
                    }
                }
            }
        }
        offers.iter_mut().for_each(Vec::clear);
        if comm.all_reduce(frontier.len(), newt::max)? == 0 {
            break;
        }
    }
    for (label, node) in labels.iter_mut().zip(own).filter(|(label, _)| **label == UNREACHED) {
        *label = (node / size) as u32;
    }
    Ok((labels, edges))
}

/// The graph of the clusters, on rank 0. Many ranks know the same edge, so each edge first goes to one of them.
fn gather_graph(comm: &mut Comm, edges: Vec<u64>, clusters: usize) -> Result<Option<Graph>> {
    let mut shares = vec![Vec::new(); comm.ranks()];
    edges.into_iter().for_each(|edge| shares[edge as u32 as usize % comm.ranks()].push(edge));
    let mut edges =
        Vec::from_iter(comm.all_to_all_slices(&shares)?.iter().flat_map(|share| share.iter().copied()));
    edges.sort_unstable();
    edges.dedup();
    Ok(comm.gather_slice(0, &edges)?.map(|shares| {
        let edges = shares.iter().flat_map(|share| share.iter());
        Graph::undirected(clusters, edges.map(|&edge| ((edge >> 32) as u32, edge as u32)))
    }))
}
