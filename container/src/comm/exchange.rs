//! The neighbour exchange: the only collective that waits for just some of the ranks.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Comm;
use super::call::Call;
use super::superstep::{Step, check_length};
use crate::buffer::Buffer;
use crate::transport::{AboutToSleep, Header, Kind, Listen};
use crate::{CommError, Number, Numbers, codec};

impl Comm {
    /// Sends one value to each listed rank, and returns one value from each of them, in the same order.
    ///
    /// The lists must be mutual: if rank a lists rank b, then b must list a. Every rank must call this, with
    /// an empty list if it has no neighbours. Values to and from a rank that is listed twice are matched in
    /// order.
    ///
    /// Cost: a frame to and from each neighbour, and no all-reduce.
    pub fn exchange<'a, T: Serialize + DeserializeOwned + 'a>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a T)>,
    ) -> Result<Vec<T>, CommError> {
        let encoded = codec::encode_each(outgoing)?;
        let outgoing = encoded.iter().map(|(to, bytes)| (*to, &bytes[..]));
        let received = self.exchange_bytes(&Call::of::<T>("exchange"), outgoing)?;
        received.iter().map(|bytes| codec::decode(bytes)).collect()
    }

    /// Like [`exchange`](Self::exchange), for slices of numbers, which may differ in length.
    ///
    /// Cost: a frame and one copy to and from each neighbour, and no all-reduce.
    pub fn exchange_slices<'a, N: Number>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a [N])>,
    ) -> Result<Vec<Numbers<N>>, CommError> {
        let outgoing = outgoing.into_iter().map(|(to, slice)| (to, bytemuck::cast_slice(slice)));
        Ok(self
            .exchange_bytes(&Call::of::<N>("exchange_slices"), outgoing)?
            .into_iter()
            .map(Numbers::new)
            .collect())
    }

    fn exchange_bytes<'a>(
        &mut self,
        call: &Call,
        outgoing: impl Iterator<Item = (usize, &'a [u8])>,
    ) -> Result<Vec<Buffer>, CommError> {
        let step = self.begin(call)?;
        let mut neighbours = Vec::new();
        for (to, bytes) in outgoing {
            self.check_rank(to)?;
            check_length(bytes.len())?;
            self.transport.post(self.header(Kind::Neighbour, to, self.superstep(), step.signature), &[bytes]);
            self.transport.flush_to(to);
            neighbours.push(to);
        }
        self.transport.local.notify_all();
        let received = self.await_neighbours(step, &neighbours);
        self.end_wait(received)
    }

    fn await_neighbours(&mut self, step: Step, neighbours: &[usize]) -> Result<Vec<Buffer>, CommError> {
        let Comm { transport, arrivals, rank, .. } = self;
        let superstep = self.state.superstep;
        let mut received = Vec::with_capacity(neighbours.len());
        while let awaited @ &[neighbour, ..] = &neighbours[received.len()..] {
            let is_due = |h: &Header| {
                h.kind == Kind::Neighbour && h.sequence == superstep && h.from as usize == neighbour
            };
            let is_stray = |h: &Header| {
                h.sequence < superstep || (h.sequence == superstep && !awaited.contains(&(h.from as usize)))
            };
            let listen = transport.local.remote_member(neighbour).map_or(Listen::Here, Listen::Member);
            let frame = transport.wait(listen, |about_to_sleep| {
                if about_to_sleep == AboutToSleep::Yes {
                    arrivals.diagnose(transport, step.call, is_stray)?;
                }
                transport.local.collect(*rank, &mut arrivals.frames);
                let position = arrivals.frames.iter().position(|frame| is_due(&frame.header));
                Ok(position.map(|at| arrivals.frames.remove(at)))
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
        // Empty the backlogs now, or the neighbours would wait for their data while this rank computes.
        transport.wait(Listen::Anywhere, |_| {
            Ok(neighbours.iter().all(|&to| transport.flush_to(to)).then_some(()))
        })?;
        Ok(received)
    }
}
