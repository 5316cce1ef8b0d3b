//! Partial results on the reduction tree, as they travel in a small all-reduce, and its final result.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;

use crate::CommError;
use crate::buffer::Buffer;
use crate::payload::Payload;

/// Combines the value of the lower ranks, in place, with that of the higher ones.
pub(crate) type Combine<'a> = &'a dyn Fn(&mut Buffer, Buffer) -> Result<(), CommError>;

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
    /// The wrapping sum of the ranks' balances.
    pub balance: u64,
    /// Pairs of a receiving rank and the number of frames that ranks of other hosts sent to it.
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
        self.balance = self.balance.wrapping_add(other.balance);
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
        // The first `kept` nodes are a stack of the subtrees that are reduced as far as they can be.
        let mut kept = 0;
        for next in 0..self.nodes.len() {
            self.nodes.swap(kept, next);
            kept += 1;
            while let [.., left, right] = &mut self.nodes[..kept]
                && left.is_left_sibling_of(right, all_ranks)
            {
                combine(&mut left.value, std::mem::take(&mut right.value))?;
                left.ranks.end = right.ranks.end;
                kept -= 1;
            }
        }
        self.nodes.truncate(kept);
        Ok(())
    }

    /// The result for the rank with this number in the job, once all ranks have contributed.
    pub fn into_outcome(mut self, rank: u32) -> Outcome {
        let remote_frames =
            self.counts.binary_search_by_key(&rank, |&(to, _)| to).map_or(0, |at| self.counts[at].1);
        let payload = Payload::Owned(self.nodes.pop().map(|root| root.value).unwrap_or_default());
        let Partial { mismatched, flag, balance, .. } = self;
        Outcome { mismatched, flag, balance, remote_frames, payload, start: 0 }
    }

    /// Passes the encoded form to `send`, in pieces, so that values are not copied.
    pub fn encode<R>(&self, send: impl FnOnce(&[&[u8]]) -> R) -> R {
        let mut words = Vec::with_capacity(6 + 2 * self.counts.len() + 3 * self.nodes.len());
        words.extend([self.signature, self.mismatched.into(), self.flag, self.balance]);
        words.extend([self.counts.len() as u64, self.nodes.len() as u64]);
        words.extend(self.counts.iter().flat_map(|&(rank, count)| [rank.into(), count]));
        for node in &self.nodes {
            words.extend([node.ranks.start, node.ranks.end, node.value.len()].map(|n| n as u64));
        }
        let values = self.nodes.iter().map(|node| &node.value[..]);
        send(&std::iter::once(cast_slice(&words)).chain(values).collect::<Vec<_>>())
    }

    pub fn decode(encoded: &Payload) -> Option<Partial> {
        let Encoded { head: [signature, mismatched, flag, balance], counts, nodes, start } =
            Encoded::of(encoded)?;
        let mut values = &encoded[start..];
        let nodes = nodes.iter().map(|&[first, end, bytes]| {
            let value = Buffer::joined(&[values.split_off(..bytes as usize)?]);
            Some(Node { ranks: first as usize..end as usize, value })
        });
        let counts = counts.iter().map(|&[rank, count]| (rank as u32, count)).collect();
        Some(Partial {
            signature,
            mismatched: mismatched != 0,
            flag,
            balance,
            counts,
            nodes: nodes.collect::<Option<_>>()?,
        })
    }
}

/// The words at the start of an encoded `Partial`.
struct Encoded<'a> {
    head: [u64; 4],
    counts: &'a [[u64; 2]],
    nodes: &'a [[u64; 3]],
    /// Where the values begin, in bytes.
    start: usize,
}

impl Encoded<'_> {
    fn of(payload: &Payload) -> Option<Encoded<'_>> {
        let (&[head @ .., counts, nodes], rest) = payload.numbers::<u64>().split_first_chunk::<6>()?;
        let counts = rest.as_chunks().0.get(..usize::try_from(counts).ok()?)?;
        let nodes = rest[2 * counts.len()..].as_chunks().0.get(..usize::try_from(nodes).ok()?)?;
        Some(Encoded { head, counts, nodes, start: 8 * (6 + 2 * counts.len() + 3 * nodes.len()) })
    }
}

/// The result of a small all-reduce for one rank. The ranks of a container read one copy of the value.
pub(crate) struct Outcome {
    pub mismatched: bool,
    pub flag: u64,
    pub balance: u64,
    /// How many frames from other hosts the rank must wait for.
    pub remote_frames: u64,
    payload: Payload,
    /// Where the value begins in the payload.
    start: usize,
}

impl Outcome {
    /// Reads an encoded `Partial` to which all ranks have contributed.
    pub fn decode(payload: Payload, rank: u32) -> Option<Outcome> {
        let Encoded { head: [_, mismatched, flag, balance], counts, start, .. } = Encoded::of(&payload)?;
        let remote_frames =
            counts.binary_search_by_key(&rank.into(), |&[to, _]| to).map_or(0, |at| counts[at][1]);
        Some(Outcome { mismatched: mismatched != 0, flag, balance, remote_frames, payload, start })
    }

    /// The whole payload that `decode` was given.
    pub fn encoded(&self) -> &[u8] {
        &self.payload
    }

    pub fn value(&self) -> &[u8] {
        &self.payload[self.start..]
    }

    pub fn into_buffer(self) -> Buffer {
        if self.start == 0 { self.payload.into_buffer() } else { Buffer::joined(&[self.value()]) }
    }

    /// A buffer that ends with the value, and where the value begins in it.
    pub fn into_shared(self) -> (Arc<Buffer>, usize) {
        match self.payload {
            Payload::Shared(buffer) => (buffer, self.start),
            _ => (Arc::new(self.into_buffer()), 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::collective::tree::fold;

    fn bracket(left: &mut Buffer, right: Buffer) -> Result<(), CommError> {
        *left = Buffer::joined(&[b"(", left, b" ", &right, b")"]);
        Ok(())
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
                total.absorb(Partial::decode(&Payload::Owned(partial.encode(Buffer::joined))).unwrap());
                total.reduce(ranks, &bracket).unwrap();
            }
            let expected = fold(0..ranks, &mut |rank| Ok::<_, ()>(rank.to_string()), &|l, r| format!("({l} {r})"));
            let received = Outcome::decode(Payload::Owned(total.encode(Buffer::joined)), 0).unwrap();
            prop_assert_eq!(received.value(), expected.as_ref().unwrap().as_bytes());
            prop_assert_eq!(&total.into_outcome(0).into_buffer()[..], received.value());
        }
    }
}
