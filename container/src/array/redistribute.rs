//! Moving an array's elements from the ranks that hold them to the ranks that write their chunks.
//!
//! A *piece* is the intersection of a block with a chunk. The writers first learn of their pieces, and check that
//! these fill each chunk exactly. The values then move in rounds, in each of which a rank receives one chunk.

use std::collections::BTreeMap;

use anyhow::Result;

use super::chunks::Chunks;
use super::region::Region;
use crate::{Comm, CommError, Number};

/// A region of the array that this rank holds, and its values.
pub(super) type Block<'a, N> = (Region, &'a [N]);

struct Outgoing {
    writer: usize,
    /// The index of the block that holds the piece.
    block: usize,
    piece: Region,
}

struct Incoming {
    sender: usize,
    piece: Region,
}

/// The pieces that this rank sends and receives in each round. Both sides list them in the same order.
pub(super) struct Redistribution<'a, N> {
    chunks: &'a Chunks,
    blocks: &'a [Block<'a, N>],
    outgoing: BTreeMap<usize, Vec<Outgoing>>,
    incoming: BTreeMap<usize, Vec<Incoming>>,
}

impl<'a, N: Number> Redistribution<'a, N> {
    /// Tells the writers of their pieces. No block may be empty.
    ///
    /// Cost: one all-to-all of the pieces' corners.
    pub fn plan(comm: &mut Comm, chunks: &'a Chunks, blocks: &'a [Block<N>]) -> Result<Self, CommError> {
        let ranks = comm.ranks();
        let mut plan =
            Redistribution { chunks, blocks, outgoing: BTreeMap::new(), incoming: BTreeMap::new() };
        let mut messages = vec![Vec::new(); ranks];
        for (block, (region, _)) in blocks.iter().enumerate() {
            for chunk in chunks.touching(region) {
                let (writer, piece) =
                    (chunks.writer(chunk, ranks), region.intersection(&chunks.region(chunk)));
                let round = chunk - chunks.of_rank(writer, ranks).start;
                messages[writer].push(round);
                messages[writer].extend(piece.0.iter().flat_map(|range| [range.start, range.end]));
                plan.outgoing.entry(round).or_default().push(Outgoing { writer, block, piece });
            }
        }
        for (sender, message) in comm.all_to_all_slices(&messages)?.iter().enumerate() {
            for numbers in message.chunks_exact(1 + 2 * chunks.axes()) {
                let piece =
                    Region(numbers[1..].as_chunks().0.iter().map(|&[start, end]| start..end).collect());
                plan.incoming.entry(numbers[0]).or_default().push(Incoming { sender, piece });
            }
        }
        Ok(plan)
    }

    /// Describes an element of this rank's chunks that is given twice or not at all, if there is one.
    pub fn fault(&self, comm: &Comm) -> Option<String> {
        let mut own = self.chunks.of_rank(comm.rank(), comm.ranks()).enumerate();
        own.find_map(|(round, chunk)| fault_in(&self.chunks.region(chunk), self.incoming_in(round)))
    }

    /// Calls `write` with the number and the values of each of this rank's chunks. No rank may have a fault.
    ///
    /// Cost: one all-to-all for each round, which together carry each value once.
    pub fn run(
        &self,
        comm: &mut Comm,
        mut write: impl FnMut(&mut Comm, usize, &[N]) -> Result<()>,
    ) -> Result<()> {
        let mut own = self.chunks.of_rank(comm.rank(), comm.ranks());
        for round in 0..self.chunks.count().div_ceil(comm.ranks()) {
            let received = comm.all_to_all_slices(&self.pack(round, comm.ranks()))?;
            let Some(chunk) = own.next() else { continue };
            let region = self.chunks.region(chunk);
            let mut values = vec![N::zeroed(); self.chunks.stored_shape().iter().product()];
            let mut unread: Vec<&[N]> = received.iter().map(|numbers| &**numbers).collect();
            for Incoming { sender, piece } in self.incoming_in(round) {
                for run in piece.runs_in(&region) {
                    let (next, rest) = unread[*sender].split_at(run.len());
                    values[run].copy_from_slice(next);
                    unread[*sender] = rest;
                }
            }
            drop(received);
            write(comm, chunk, &values)?;
        }
        Ok(())
    }

    fn incoming_in(&self, round: usize) -> &[Incoming] {
        self.incoming.get(&round).map_or(&[], Vec::as_slice)
    }

    /// The values that this rank sends to each rank in a round.
    fn pack(&self, round: usize, ranks: usize) -> Vec<Vec<N>> {
        let mut messages = vec![Vec::new(); ranks];
        for Outgoing { writer, block, piece } in self.outgoing.get(&round).into_iter().flatten() {
            let ((region, values), message) = (&self.blocks[*block], &mut messages[*writer]);
            message.reserve(piece.len());
            piece.runs_in(region).for_each(|run| message.extend_from_slice(&values[run]));
        }
        messages
    }
}

fn fault_in(chunk: &Region, pieces: &[Incoming]) -> Option<String> {
    let mut is_given = vec![0u8; chunk.len()];
    for Incoming { sender, piece } in pieces {
        for run in piece.runs_in(chunk) {
            if is_given[run.clone()].contains(&1) {
                let index = chunk.index_of(run.into_iter().find(|&offset| is_given[offset] == 1)?);
                let other = pieces.iter().find(|other| other.piece.contains(&index))?.sender;
                return Some(if other == *sender {
                    format!("two blocks of rank {sender} overlap at the index {index:?}")
                } else {
                    format!("the blocks of ranks {other} and {sender} overlap at the index {index:?}")
                });
            }
            is_given[run].fill(1);
        }
    }
    if !is_given.contains(&0) {
        return None;
    }
    let index = chunk.index_of(is_given.iter().position(|&given| given == 0)?);
    Some(format!("no rank's block has the index {index:?}"))
}
