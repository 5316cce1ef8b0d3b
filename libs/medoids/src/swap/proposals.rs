//! Swaps that would lower the loss, and the choice of those to make together.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::clusters::Clusters;
use crate::Points;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Proposal {
    /// Of the loss, if this swap alone is made.
    pub change: f64,
    /// What adding the candidate would save if no medoid went.
    pub gain: f64,
    /// The candidate's index and cluster.
    pub index: usize,
    pub home: usize,
    /// The cluster whose medoid goes.
    pub replaced: usize,
}

impl Proposal {
    fn order(&self, other: &Proposal) -> Ordering {
        let by_change = self.change.total_cmp(&other.change);
        by_change.then((self.index, self.replaced).cmp(&(other.index, other.replaced)))
    }
}

/// For each cluster, the best swap of a member with its own medoid, and the best with another. The order in
/// which they are offered makes no difference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Proposals(BTreeMap<(usize, bool), Proposal>);

impl Proposals {
    pub fn offer(&mut self, proposal: Proposal) {
        let best = self.0.entry((proposal.home, proposal.home == proposal.replaced)).or_insert(proposal);
        if proposal.order(best).is_lt() {
            *best = proposal;
        }
    }

    pub fn merged(mut self, other: Proposals) -> Proposals {
        other.0.into_values().for_each(|proposal| self.offer(proposal));
        self
    }

    /// The best swap, and after it others that touch different clusters and so probably help as well.
    pub fn compatible<P: Points>(&self, clusters: &Clusters<P>) -> Vec<Proposal> {
        let mut ranked: Vec<_> = self.0.values().copied().collect();
        ranked.sort_unstable_by(Proposal::order);
        let removal = |cluster: usize| clusters.list[cluster].ball.removal;
        let mut touched = vec![false; clusters.list.len()];
        let mut chosen = Vec::new();
        for mut swap in ranked {
            if touched[swap.home] {
                continue;
            }
            if touched[swap.replaced] {
                // Most candidates want to replace the same medoid. The next cheapest may still be worth it.
                let free = (0..touched.len()).filter(|&other| !touched[other] && other != swap.home);
                match free.min_by(|&one, &other| removal(one).total_cmp(&removal(other))) {
                    Some(cheapest) if removal(cheapest) < swap.gain => swap.replaced = cheapest,
                    _ => continue,
                }
            }
            if swap.replaced != swap.home {
                touched[heir(&clusters.medoids, swap.replaced)] = true;
            }
            (touched[swap.home], touched[swap.replaced]) = (true, true);
            chosen.push(swap);
        }
        chosen
    }
}

/// The medoid that takes over most members of one that goes, and so has to stay.
fn heir<P: Points>(medoids: &P, gone: usize) -> usize {
    let mut distances = vec![0.0; medoids.len()];
    medoids.distances(medoids, gone, 0, &mut distances);
    let others = (0..medoids.len()).filter(|&other| other != gone);
    others.min_by(|&one, &other| distances[one].total_cmp(&distances[other])).unwrap_or(gone)
}
