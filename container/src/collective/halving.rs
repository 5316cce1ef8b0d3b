//! Plans for large arrays: a reduce-scatter by recursive halving, and the all-gather that reverses it.
//!
//! The plans climb the reduction tree. Within each subtree, every element has one *holder*, the rank that has
//! the subtree's value for it. At a node with c children, the c holders of a part cut it into c shares, and
//! each reduces one share. Every element is thus combined in the tree's order, wherever the ranks run.
//!
//! On the way up, a rank sends each element once, except those that it finally holds. On the way down, it
//! sends as much as it received on the way up, which is as much again. That is under twice the array for any
//! number of ranks.

use std::ops::Range;

use super::pipeline::{Plan, Transfer, WHOLE};

/// The most children of a node. Only the lowest level has more than two, if its nodes lie within hosts, where
/// a frame costs little and one copy serves all readers.
const MAX_CHILDREN: usize = 64;

/// A subtree's parts in ascending order, each by its end and its holder.
type Holders = Vec<(u64, u32)>;

/// A share that a node's children pass to one of them.
struct Share {
    /// The node's height in levels, from 1.
    level: usize,
    part: Range<u64>,
    /// The holder in each child.
    holders: Vec<u32>,
    owner: u32,
}

struct Tree {
    rank: u32,
    /// The most ranks under a node of each level.
    spans: Vec<usize>,
    /// The shares that concern `rank`.
    shares: Vec<Share>,
}

impl Tree {
    /// Returns the tree as `rank` sees it, and the holders at its root.
    fn new(ranks: &[u32], rank: u32, lowest_span: usize) -> (Tree, Holders) {
        let mut spans = vec![1];
        while let Some(&span) = spans.last().filter(|&&span| span < ranks.len()) {
            spans.push(if span == 1 { lowest_span } else { 2 * span });
        }
        let mut tree = Tree { rank, spans, shares: Vec::new() };
        let holders = tree.climb(ranks, tree.height());
        (tree, holders)
    }

    fn height(&self) -> usize {
        self.spans.len() - 1
    }

    fn climb(&mut self, ranks: &[u32], level: usize) -> Holders {
        if level == 0 {
            return vec![(WHOLE, ranks[0])];
        }
        let children =
            Vec::from_iter(ranks.chunks(self.spans[level - 1]).map(|child| self.climb(child, level - 1)));
        let mut rests = Vec::from_iter(children.iter().map(|child| &child[..]));
        let (mut parts, mut start, count) = (Holders::new(), 0, children.len() as u64);
        while let Some(end) = rests.iter().filter_map(|rest| Some(rest.first()?.0)).min() {
            let holders = Vec::from_iter(rests.iter().map(|rest| rest[0].1));
            for (share, &owner) in (0..).zip(&holders) {
                let [from, to] = [share, share + 1].map(|share| start + (end - start) * share / count);
                parts.extend((from < to).then_some((to, owner)));
                if count > 1 && holders.contains(&self.rank) {
                    self.shares.push(Share { level, part: from..to, holders: holders.clone(), owner });
                }
            }
            rests.iter_mut().filter(|rest| rest[0].0 == end).for_each(|rest| *rest = &rest[1..]);
            start = end;
        }
        parts
    }

    /// Adds the all-gather, whose first sends are in `first_phase`. `shares` must have the highest level first.
    fn descend(&self, plan: &mut Plan, first_phase: usize) {
        for Share { level, part, holders, owner } in &self.shares {
            let phase = first_phase + self.height() - level;
            if *owner == self.rank {
                let others = holders.iter().copied().filter(|holder| holder != owner).collect();
                plan.add(phase, part.clone(), Transfer::Send(others));
            } else {
                plan.add(phase + 1, part.clone(), Transfer::Receive(*owner));
            }
        }
    }
}

/// The part of `rank` in an all-reduce among `ranks`.
pub(super) fn all_reduce(ranks: &[u32], rank: u32, host_of: impl Fn(u32) -> u32) -> Plan {
    let is_on_one_host = |node: &[u32]| node.iter().all(|&rank| host_of(rank) == host_of(node[0]));
    let mut spans = (2..=MAX_CHILDREN.ilog2()).rev().map(|bits| 1 << bits);
    let lowest_span = spans.find(|&span| ranks.chunks(span).all(is_on_one_host)).unwrap_or(2);
    let ((mut tree, _), mut plan) = (Tree::new(ranks, rank, lowest_span), Plan::default());
    let height = tree.height();
    let operands =
        |holders: &[u32]| holders.iter().map(|&holder| (holder != rank).then_some(holder)).collect();
    // At a root with two children, both holders of a part reduce all of it. That sends the same bytes as halving
    // the part and gathering it again, in one trip instead of two.
    let swapped =
        Vec::from_iter(tree.shares.extract_if(.., |it| it.level == height && it.holders.len() == 2));
    for Share { level, part, holders, owner } in &tree.shares {
        if *owner == rank {
            plan.add(*level, part.clone(), Transfer::Reduce(operands(holders)));
        } else {
            plan.add(level - 1, part.clone(), Transfer::Send(vec![*owner]));
        }
    }
    for [lower, upper] in swapped.as_chunks().0 {
        let (part, other) = (lower.part.start..upper.part.end, lower.owner + upper.owner - rank);
        plan.add(height - 1, part.clone(), Transfer::Send(vec![other]));
        plan.add(height, part, Transfer::Reduce(operands(&lower.holders)));
    }
    tree.shares.sort_by_key(|share| std::cmp::Reverse(share.level));
    tree.descend(&mut plan, height - usize::from(!swapped.is_empty()));
    plan
}

/// The part of `rank` in a broadcast from `root`, which scatters the array over `others`, who then all-gather
/// it. Also returns the phase at whose end all of them have a chunk.
pub(super) fn broadcast(root: u32, others: &[u32], rank: u32) -> (Plan, usize) {
    let ((mut tree, holders), mut plan) = (Tree::new(others, rank, 2), Plan::default());
    let mut start = 0;
    for (end, holder) in holders {
        if rank == root {
            plan.add(0, start..end, Transfer::Send(vec![holder]));
        } else if rank == holder {
            plan.add(1, start..end, Transfer::Receive(root));
        }
        start = end;
    }
    tree.shares.sort_by_key(|share| std::cmp::Reverse(share.level));
    tree.descend(&mut plan, 1);
    (plan, tree.height() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a plan sends, in fractions of `WHOLE`.
    fn sent(plan: &Plan) -> u64 {
        let sends = plan.phases.iter().flatten().map(|(part, transfer)| match transfer {
            Transfer::Send(ranks) => (part.end - part.start) * ranks.len() as u64,
            _ => 0,
        });
        sends.sum()
    }

    #[test]
    fn no_rank_sends_twice_the_array_or_broadcasts_it_more_than_once() {
        for size in (2..40).chain([63, 65, 100]) {
            let ranks = Vec::from_iter(0..size);
            for (rank, per_host) in ranks.iter().flat_map(|&rank| [1, 3, 8, 128].map(|count| (rank, count))) {
                let sent = sent(&all_reduce(&ranks, rank, |rank| rank / per_host));
                assert!(
                    (WHOLE..2 * WHOLE).contains(&(sent + 64)),
                    "rank {rank} of {size}, {per_host} per host"
                );
            }
            assert!(ranks.iter().all(|&rank| sent(&broadcast(0, &ranks[1..], rank).0) <= WHOLE));
        }
    }
}
