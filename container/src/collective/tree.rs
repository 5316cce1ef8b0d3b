//! The binary tree over rank numbers that every reduction follows, and partial results on that tree. The
//! order of operations is fixed, so floating-point results do not depend on where ranks run.

use std::ops::Range;

use crate::CommError;
use crate::buffer::Buffer;

/// Combines the value of the lower ranks, in place, with that of the higher ones.
pub(crate) type Combine<'a> = &'a dyn Fn(&mut Buffer, Buffer) -> Result<(), CommError>;

/// Reduces the values of `ranks`, which must be a subtree: (0,1), (2,3), then pairs of pairs.
pub(crate) fn fold<T, E>(
    ranks: Range<usize>,
    value: &impl Fn(usize) -> Result<T, E>,
    op: &impl Fn(T, T) -> T,
) -> Result<T, E> {
    if ranks.len() == 1 {
        return value(ranks.start);
    }
    let middle = ranks.start + ranks.len().next_power_of_two() / 2;
    Ok(op(fold(ranks.start..middle, value, op)?, fold(middle..ranks.end, value, op)?))
}

/// The reduced value of a complete subtree.
#[derive(Debug)]
struct Node {
    ranks: Range<usize>,
    value: Buffer,
}

impl Node {
    fn is_left_sibling_of(&self, right: &Node, all_ranks: usize) -> bool {
        let size = self.ranks.len();
        size.is_power_of_two()
            && self.ranks.start.is_multiple_of(2 * size)
            && right.ranks == (self.ranks.end..all_ranks.min(self.ranks.end + size))
    }
}

/// The combined contributions of some ranks to an all-reduce.
#[derive(Debug, Default)]
pub(crate) struct Partial {
    /// The hash of the call that the ranks made.
    pub signature: u64,
    /// Whether the ranks made different calls, in which case their values are dropped.
    pub mismatched: bool,
    /// The highest of the ranks' flags.
    pub flag: u64,
    /// Pairs of a receiving rank and the number of frames that ranks of other containers sent to it.
    pub counts: Vec<(u32, u64)>,
    nodes: Vec<Node>,
}

impl Partial {
    pub fn of_rank(rank: usize, signature: u64, value: Option<Buffer>) -> Partial {
        let nodes = value.map(|value| Node { ranks: rank..rank + 1, value }).into_iter().collect();
        Partial { signature, nodes, ..Partial::default() }
    }

    /// Adds other ranks' contributions. Call [`Partial::reduce`] before sending or reading the result.
    pub fn absorb(&mut self, mut other: Partial) {
        self.mismatched |= other.mismatched || other.signature != self.signature;
        self.flag = self.flag.max(other.flag);
        self.counts.append(&mut other.counts);
        self.nodes.append(&mut other.nodes);
    }

    /// Combines all complete subtrees, and no others, so that every placement gives the same bits.
    pub fn reduce(&mut self, all_ranks: usize, combine: Combine) -> Result<(), CommError> {
        self.counts.sort_unstable_by_key(|&(rank, _)| rank);
        self.counts.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
            later.0 == kept.0
        });
        if self.mismatched {
            self.nodes.clear();
        }
        self.nodes.sort_unstable_by_key(|node| node.ranks.start);
        let mut reduced: Vec<Node> = Vec::new();
        for mut node in self.nodes.drain(..) {
            while let Some(mut left) = reduced.pop_if(|left| left.is_left_sibling_of(&node, all_ranks)) {
                combine(&mut left.value, node.value)?;
                node = Node { ranks: left.ranks.start..node.ranks.end, value: left.value };
            }
            reduced.push(node);
        }
        self.nodes = reduced;
        Ok(())
    }

    /// The reduced value, once all ranks have contributed.
    pub fn value(&self) -> &[u8] {
        self.nodes.first().map_or(&[], |root| &root.value)
    }

    /// How many frames from other containers `rank` must wait for.
    pub fn count_for(&self, rank: usize) -> u64 {
        self.counts.binary_search_by_key(&(rank as u32), |&(to, _)| to).map_or(0, |at| self.counts[at].1)
    }

    /// Passes the encoded form to `send`, in pieces, so that values are not copied.
    pub fn encode<R>(&self, send: impl FnOnce(&[&[u8]]) -> R) -> R {
        let mut words = Vec::with_capacity(5 + 2 * self.counts.len() + 3 * self.nodes.len());
        words.extend([self.signature, self.mismatched.into(), self.flag]);
        words.extend([self.counts.len() as u64, self.nodes.len() as u64]);
        words.extend(self.counts.iter().flat_map(|&(rank, count)| [rank.into(), count]));
        for node in &self.nodes {
            words.extend([node.ranks.start, node.ranks.end, node.value.len()].map(|n| n as u64));
        }
        let values = self.nodes.iter().map(|node| &node.value[..]);
        send(&std::iter::once(bytemuck::cast_slice(&words)).chain(values).collect::<Vec<_>>())
    }

    pub fn decode(encoded: &Buffer) -> Option<Partial> {
        let (&[signature, mismatched, flag, counts, nodes], rest) =
            encoded.numbers::<u64>().split_first_chunk()?;
        let (counts, rest) = rest.split_at_checked(usize::try_from(counts).ok()?.checked_mul(2)?)?;
        let nodes = rest.get(..usize::try_from(nodes).ok()?.checked_mul(3)?)?;
        let mut values = &encoded[8 * (5 + counts.len() + nodes.len())..];
        let nodes = nodes.chunks_exact(3).map(|node| {
            let value = Buffer::joined(&[values.split_off(..node[2] as usize)?]);
            Some(Node { ranks: node[0] as usize..node[1] as usize, value })
        });
        Some(Partial {
            signature,
            mismatched: mismatched != 0,
            flag,
            counts: counts.chunks_exact(2).map(|count| (count[0] as u32, count[1])).collect(),
            nodes: nodes.collect::<Option<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bracket(left: &mut Buffer, right: Buffer) -> Result<(), CommError> {
        *left = Buffer::joined(&[b"(", left, b" ", &right, b")"]);
        Ok(())
    }

    fn expected(ranks: usize) -> String {
        fold(0..ranks, &|rank| Ok::<_, ()>(rank.to_string()), &|l, r| format!("({l} {r})")).unwrap()
    }

    #[test]
    fn the_tree_pairs_neighbours_first() {
        assert_eq!(expected(7), "(((0 1) (2 3)) ((4 5) 6))");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_placement_follows_the_same_tree(placement in prop::collection::vec(0..5usize, 1..40)) {
            let ranks = placement.len();
            let mut total = Partial::default();
            for member in 0..5 {
                let mut partial = Partial::default();
                for rank in (0..ranks).filter(|&rank| placement[rank] == member) {
                    partial.absorb(Partial::of_rank(rank, 0, Some(Buffer::joined(&[rank.to_string().as_bytes()]))));
                }
                partial.reduce(ranks, &bracket).unwrap();
                total.absorb(Partial::decode(&partial.encode(Buffer::joined)).unwrap());
                total.reduce(ranks, &bracket).unwrap();
            }
            prop_assert_eq!(String::from_utf8_lossy(total.value()), expected(ranks));
        }
    }
}
