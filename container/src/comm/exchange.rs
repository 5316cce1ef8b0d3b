//! The neighbour exchange: the one superstep that waits only for some ranks.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Comm;
use super::call::Call;
use super::meeting::{Step, check_length};
use crate::buffer::Buffer;
use crate::fabric::{Drowsy, Header, Kind, Listen};
use crate::{CommError, Number, Numbers, codec};

impl Comm {
    /// Sends one value to each listed rank, and gives one from each of them, in the same order.
    ///
    /// The lists must be mutual. Every rank calls this, with an empty list if it has no neighbours. Values to
    /// and from a rank that is listed twice are matched in order.
    ///
    /// Cost: a frame to and from each neighbour, and no round.
    pub fn exchange<'a, T: Serialize + DeserializeOwned + 'a>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a T)>,
    ) -> Result<Vec<T>, CommError> {
        let encoded: Result<Vec<_>, _> =
            outgoing.into_iter().map(|(to, value)| Ok((to, codec::encode(value)?))).collect();
        let received =
            self.swap(&Call::of::<T>("exchange"), encoded?.iter().map(|(to, bytes)| (*to, &bytes[..])))?;
        received.iter().map(|bytes| codec::decode(bytes)).collect()
    }

    /// Like [`exchange`](Self::exchange), for slices of numbers, which may differ in length.
    ///
    /// Cost: a frame and one copy to and from each neighbour, and no round.
    pub fn exchange_slices<'a, N: Number>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a [N])>,
    ) -> Result<Vec<Numbers<N>>, CommError> {
        let outgoing = outgoing.into_iter().map(|(to, slice)| (to, bytemuck::cast_slice(slice)));
        Ok(self.swap(&Call::of::<N>("exchange_slices"), outgoing)?.into_iter().map(Numbers::new).collect())
    }

    fn swap<'a>(
        &mut self,
        call: &Call,
        outgoing: impl Iterator<Item = (usize, &'a [u8])>,
    ) -> Result<Vec<Buffer>, CommError> {
        let step = self.begin(call)?;
        let mut neighbours = Vec::new();
        for (to, bytes) in outgoing {
            self.check_rank(to)?;
            check_length(bytes.len())?;
            self.fabric.post(self.header(Kind::Neighbour, to, self.superstep(), step.signature), &[bytes]);
            self.fabric.flush_to(to);
            neighbours.push(to);
        }
        self.fabric.ring();
        let received = self.await_neighbours(step, &neighbours);
        self.settle(received)
    }

    fn await_neighbours(&mut self, step: Step, neighbours: &[usize]) -> Result<Vec<Buffer>, CommError> {
        let Comm { fabric, arrivals, rank, .. } = self;
        let superstep = self.ledger.superstep;
        let mut received = Vec::with_capacity(neighbours.len());
        while let awaited @ &[neighbour, ..] = &neighbours[received.len()..] {
            let is_due =
                |h: &Header| h.kind == Kind::Neighbour && h.turn == superstep && h.from as usize == neighbour;
            let is_stray = |h: &Header| {
                h.turn < superstep || (h.turn == superstep && !awaited.contains(&(h.from as usize)))
            };
            let listen = fabric.remote_member(neighbour).map_or(Listen::Here, Listen::Member);
            let frame = fabric.wait(listen, |drowsy| {
                if drowsy == Drowsy::Yes {
                    arrivals.diagnose(fabric, step.call, is_stray)?;
                }
                fabric.collect(*rank, &mut arrivals.frames);
                Ok(arrivals
                    .frames
                    .iter()
                    .position(|frame| is_due(&frame.header))
                    .map(|at| arrivals.frames.remove(at)))
            })?;
            if frame.header.signature != step.signature {
                return Err(CommError::Mismatch(format!(
                    "ranks disagree: rank {rank} {} in stage {} at superstep {superstep}, but its neighbour, \
                     rank {neighbour}, sent another type",
                    step.call,
                    arrivals.activity.phase.lock(),
                )));
            }
            received.push(frame.payload);
        }
        // Neighbours must not wait for a backlog while this rank computes.
        fabric
            .wait(Listen::Anywhere, |_| Ok(neighbours.iter().all(|&to| fabric.flush_to(to)).then_some(())))?;
        Ok(received)
    }
}
