//! Swaps that would lower the loss, and the choice of those to make together.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::clusters::Clusters;
use crate::points::{Points, all_distances};

/// A swap of one medoid for a candidate point.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Proposal {
    /// The change of the loss if this swap alone is made. A negative change is an improvement.
    pub change: f64,
    /// By how much, as a positive number, adding the candidate would lower the loss if no medoid were removed.
    pub gain: f64,
    /// The candidate's index in the input.
    pub index: usize,
    /// The cluster to which the candidate belongs.
    pub own: usize,
    /// The cluster whose medoid the candidate replaces.
    pub replaced: usize,
}

impl Proposal {
    fn order(&self, other: &Proposal) -> Ordering {
        let by_change = self.change.total_cmp(&other.change);
        by_change.then((self.index, self.replaced).cmp(&(other.index, other.replaced)))
    }
}

/// For each cluster, the best swap of a member with the cluster's own medoid, and the best swap with another medoid.
/// The key is the cluster, and whether the swap replaces its own medoid. The order in which swaps are offered makes
/// no difference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Proposals(BTreeMap<(usize, bool), Proposal>);

impl Proposals {
    pub fn offer(&mut self, proposal: Proposal) {
        let best = self.0.entry((proposal.own, proposal.own == proposal.replaced)).or_insert(proposal);
        if proposal.order(best).is_lt() {
            *best = proposal;
        }
    }

    pub fn merged(mut self, other: Proposals) -> Proposals {
        other.0.into_values().for_each(|proposal| self.offer(proposal));
        self
    }

    /// The best swap, followed by swaps that touch different clusters and so probably help as well.
    ///
    /// This is a heuristic, and `change` is exact only for the first swap. The caller computes the loss of the whole
    /// set, and drops swaps until that beats the first one alone.
    pub fn compatible<P: Points>(&self, clusters: &Clusters<P>) -> Vec<Proposal> {
        let mut ranked: Vec<_> = self.0.values().copied().collect();
        ranked.sort_unstable_by(Proposal::order);
        let removal_loss = |cluster: usize| clusters.list[cluster].ball.removal_loss;
        let mut touched = vec![false; clusters.list.len()];
        let mut chosen = Vec::new();
        for mut swap in ranked {
            if touched[swap.own] {
                continue;
            }
            if touched[swap.replaced] {
                // Most candidates would replace the same medoid. Replacing the next cheapest may still pay.
                let free = (0..touched.len()).filter(|&other| !touched[other] && other != swap.own);
                match free.min_by(|&one, &other| removal_loss(one).total_cmp(&removal_loss(other))) {
                    Some(cheapest) if removal_loss(cheapest) < swap.gain => swap.replaced = cheapest,
                    _ => continue,
                }
            }
            if swap.replaced != swap.own {
                touched[nearest_other(&clusters.medoids, swap.replaced)] = true;
            }
            (touched[swap.own], touched[swap.replaced]) = (true, true);
            chosen.push(swap);
        }
        chosen
    }
}

/// The medoid nearest to a removed medoid. It takes over most of the members, so later swaps should leave it alone.
fn nearest_other<P: Points>(medoids: &P, removed: usize) -> usize {
    let distances = all_distances(medoids, medoids, removed);
    let others = (0..medoids.len()).filter(|&other| other != removed);
    others.min_by(|&one, &other| distances[one].total_cmp(&distances[other])).unwrap_or(removed)
}
