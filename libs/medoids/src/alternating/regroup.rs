//! Sends the members of each cluster to the rank or ranks that search it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use crate::{Points, Share, Subset};

/// A cluster with fewer members is searched faster by one rank than by several that must communicate.
const MIN_DISTRIBUTED_POINTS: usize = 256;

/// The members of one cluster that one rank searches.
#[derive(Serialize, Deserialize)]
pub(super) struct Part<P> {
    pub cluster: usize,
    /// Whether every rank has a part of this cluster, which may be empty.
    pub is_distributed: bool,
    pub members: Subset<P>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Placement {
    Nowhere,
    Rank(usize),
    AllRanks,
}

/// Returns this rank's parts, by ascending cluster. `clusters` has the cluster of each point of the share.
/// `sizes` has each cluster's size on all ranks together, or zero for a cluster to leave out.
///
/// Cost: one all-to-all of the members.
pub(super) fn regroup<P: Points>(
    comm: &mut Comm,
    share: &Share<P>,
    clusters: &[u32],
    sizes: &[usize],
) -> Result<Vec<Part<P>>> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    let placements = placements(sizes, ranks);
    let mut members = vec![Vec::new(); sizes.len()];
    let wanted = clusters.iter().enumerate().filter(|(_, cluster)| sizes[**cluster as usize] > 0);
    wanted.for_each(|(position, &cluster)| members[cluster as usize].push(position));
    let mut by_rank: Vec<Vec<Part<P>>> = (0..ranks).map(|_| Vec::new()).collect();
    for (cluster, positions) in members.into_iter().enumerate() {
        let is_distributed = placements[cluster] == Placement::AllRanks;
        let mut pack = |to: usize, positions: Vec<usize>| {
            by_rank[to].push(Part { cluster, is_distributed, members: share.subset(&positions) });
        };
        match placements[cluster] {
            Placement::Rank(owner) if !positions.is_empty() => pack(owner, positions),
            // The round-robin begins with this rank, so that every rank has a part of this cluster.
            Placement::AllRanks => (0..ranks.min(positions.len()).max(1)).for_each(|offset| {
                let every_nth = positions.iter().copied().skip(offset).step_by(ranks);
                pack((rank + offset) % ranks, every_nth.collect());
            }),
            _ => {}
        }
    }
    // The parts that stay on this rank bypass the all-to-all, which would encode them.
    let staying = std::mem::take(&mut by_rank[rank]);
    by_rank = comm.all_to_all(&by_rank)?;
    by_rank[rank] = staying;

    let mut parts = BTreeMap::<usize, Part<P>>::new();
    for mut part in by_rank.into_iter().flatten() {
        if let Some(earlier) = parts.remove(&part.cluster) {
            part.members = earlier.members.concat(part.members);
        }
        parts.insert(part.cluster, part);
    }
    Ok(parts.into_values().collect())
}

/// Balances both the clusters' sizes and their squares, since a search costs something between the two.
fn placements(sizes: &[usize], ranks: usize) -> Vec<Placement> {
    let square = |size: usize| size as f64 * size as f64;
    let max_members = sizes.iter().sum::<usize>() / (2 * ranks);
    let max_pairs = sizes.iter().map(|&size| square(size)).sum::<f64>() / (4 * ranks) as f64;
    let mut placements = vec![Placement::Nowhere; sizes.len()];
    let mut by_size: Vec<usize> = (0..sizes.len()).filter(|&cluster| sizes[cluster] > 0).collect();
    by_size.sort_by_key(|&cluster| Reverse(sizes[cluster]));
    let mut snake_order = (0..ranks).chain((0..ranks).rev()).cycle().map(Placement::Rank);
    for cluster in by_size {
        let size = sizes[cluster];
        let is_large = size >= MIN_DISTRIBUTED_POINTS && (size > max_members || square(size) > max_pairs);
        let one_rank = if is_large && ranks > 1 { None } else { snake_order.next() };
        placements[cluster] = one_rank.unwrap_or(Placement::AllRanks);
    }
    placements
}

#[cfg(test)]
mod tests {
    use super::Placement::{AllRanks, Nowhere, Rank};
    use super::*;

    #[test]
    fn huge_or_few_clusters_are_distributed_and_the_rest_are_balanced() {
        assert_eq!(placements(&[5000, 5000], 8), [AllRanks; 2]);
        assert_eq!(placements(&[5000], 1), [Rank(0)]);
        let expected = [Rank(0), AllRanks, Nowhere, Rank(1), Rank(1), Rank(0)];
        assert_eq!(placements(&[300, 9000, 0, 400, 500, 600], 2), expected);
    }
}
