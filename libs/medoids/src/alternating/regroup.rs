//! Moving the members of clusters to the ranks that search them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use crate::{Points, Share};

/// One rank searches a smaller cluster faster than several can agree on it.
const SMALLEST_DEALT: usize = 256;

/// Members of one cluster.
#[derive(Serialize, Deserialize)]
pub(super) struct Part<P> {
    pub cluster: usize,
    /// Whether every rank has a part of this cluster, which may be empty.
    pub dealt: bool,
    pub points: P,
    /// Ascending.
    pub indices: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Home {
    Nowhere,
    Rank(usize),
    AllRanks,
}

/// Gives this rank's parts, by ascending cluster. `clusters` has the cluster of each point of the share, and
/// `sizes` each cluster's size on all ranks together, or zero to leave it out.
///
/// Cost: one all-to-all of the members.
pub(super) fn regroup<P: Points>(
    comm: &mut Comm,
    share: &Share<P>,
    clusters: &[u32],
    sizes: &[usize],
) -> Result<Vec<Part<P>>> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    let homes = homes(sizes, ranks);
    let mut members = vec![Vec::new(); sizes.len()];
    for (place, &cluster) in clusters.iter().enumerate().filter(|(_, cluster)| sizes[**cluster as usize] > 0)
    {
        members[cluster as usize].push(place);
    }
    let mut parcels: Vec<Vec<Part<P>>> = (0..ranks).map(|_| Vec::new()).collect();
    for (cluster, places) in members.into_iter().enumerate() {
        let mut pack = |to: usize, mut indices: Vec<usize>| {
            let points = share.points().select(&indices);
            indices.iter_mut().for_each(|index| *index += share.first());
            parcels[to].push(Part { cluster, dealt: homes[cluster] == Home::AllRanks, points, indices });
        };
        match homes[cluster] {
            Home::Rank(home) if !places.is_empty() => pack(home, places),
            // Each rank begins with itself, so that it has a part of every such cluster.
            Home::AllRanks => (0..ranks.min(places.len()).max(1)).for_each(|turn| {
                pack((rank + turn) % ranks, places.iter().copied().skip(turn).step_by(ranks).collect());
            }),
            _ => {}
        }
    }
    // What stays here needs no encoding.
    let staying = std::mem::take(&mut parcels[rank]);
    parcels = comm.all_to_all(&parcels)?;
    parcels[rank] = staying;

    let mut parts = BTreeMap::<usize, Part<P>>::new();
    for part in parcels.into_iter().flatten() {
        if let Some(earlier) = parts.get_mut(&part.cluster) {
            earlier.points.append(&part.points);
            earlier.indices.extend(part.indices);
        } else {
            parts.insert(part.cluster, part);
        }
    }
    Ok(parts.into_values().collect())
}

/// A search costs between the cluster's size and its square, depending on how well it prunes. So this balances both.
fn homes(sizes: &[usize], ranks: usize) -> Vec<Home> {
    let square = |size: usize| size as f64 * size as f64;
    let most_members = sizes.iter().sum::<usize>() / (2 * ranks);
    let most_pairs = sizes.iter().map(|&size| square(size)).sum::<f64>() / (4 * ranks) as f64;
    let mut homes = vec![Home::Nowhere; sizes.len()];
    let mut by_size: Vec<usize> = (0..sizes.len()).filter(|&cluster| sizes[cluster] > 0).collect();
    by_size.sort_by_key(|&cluster| Reverse(sizes[cluster]));
    let mut there_and_back = (0..ranks).chain((0..ranks).rev()).cycle().map(Home::Rank);
    for cluster in by_size {
        let size = sizes[cluster];
        let large = ranks > 1 && size >= SMALLEST_DEALT && (size > most_members || square(size) > most_pairs);
        homes[cluster] = if large { None } else { there_and_back.next() }.unwrap_or(Home::AllRanks);
    }
    homes
}

#[cfg(test)]
mod tests {
    use super::Home::{AllRanks, Nowhere, Rank};
    use super::*;

    #[test]
    fn huge_or_few_clusters_are_dealt_out_and_the_rest_are_balanced() {
        assert_eq!(homes(&[5000, 5000], 8), [AllRanks; 2]);
        assert_eq!(homes(&[5000], 1), [Rank(0)]);
        let expected = [Rank(0), AllRanks, Nowhere, Rank(1), Rank(1), Rank(0)];
        assert_eq!(homes(&[300, 9000, 0, 400, 500, 600], 2), expected);
    }
}
