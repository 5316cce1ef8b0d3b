//! The neighbour exchange, in which a rank waits only for the ranks that it lists.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{Call, WaitsFor};
use super::handle::Comm;
use super::request::Request;
use super::superstep::check_length;
use crate::payload::Payload;
use crate::transport::{Awaited, Endpoint, Header, Kind, Poll, Polled};
use crate::{CommError, Number, Numbers, codec};

/// An exchange whose frames are sent.
struct Exchange {
    call: Call<'static>,
    header: Header,
    neighbours: Vec<u32>,
    received: Vec<Payload>,
}

impl Exchange {
    #[inline]
    fn advance(&mut self, endpoint: &mut Endpoint) -> Polled<Vec<Payload>> {
        for &from in &self.neighbours[self.received.len()..] {
            let Some(frame) = endpoint.arrivals.take(&Header { from, ..self.header }) else {
                return Ok(Poll::Pending(Awaited::Rank(from as usize)));
            };
            if frame.header.signature != self.header.signature {
                return Err(CommError::Mismatch(format!(
                    "ranks disagree: rank {} {}, but its neighbour, rank {from}, sent another type, or made \
                     another call",
                    self.header.from, self.call,
                )));
            }
            self.received.push(frame.payload);
        }
        Ok(Poll::Ready(std::mem::take(&mut self.received)))
    }
}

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
        let exchange = self.send_values(outgoing)?;
        decode_all(self.finish_exchange(exchange)?)
    }

    /// Like [`exchange`](Self::exchange), for slices of numbers, which may differ in length.
    ///
    /// Cost: a frame and one copy to and from each neighbour, and no all-reduce.
    pub fn exchange_slices<'a, N: Number>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a [N])>,
    ) -> Result<Vec<Numbers<N>>, CommError> {
        let exchange = self.send_slices(outgoing)?;
        as_numbers(self.finish_exchange(exchange)?)
    }

    /// Starts an [`exchange`](Self::exchange), so that the rank can compute while the values travel. Its
    /// neighbours may use either form.
    ///
    /// Cost: that of `exchange`. The frames leave without waiting for another call.
    pub fn start_exchange<'a, T: Serialize + DeserializeOwned + 'static>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a T)>,
    ) -> Result<Request<Vec<T>>, CommError> {
        let exchange = self.send_values(outgoing)?;
        Ok(self.request_for("start_exchange", exchange).map(decode_all))
    }

    /// Starts an [`exchange_slices`](Self::exchange_slices). The slices may be changed as soon as this returns.
    ///
    /// Cost: that of `exchange_slices`. The frames leave without waiting for another call.
    pub fn start_exchange_slices<'a, N: Number>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a [N])>,
    ) -> Result<Request<Vec<Numbers<N>>>, CommError> {
        let exchange = self.send_slices(outgoing)?;
        Ok(self.request_for("start_exchange_slices", exchange).map(as_numbers))
    }

    fn send_values<'a, T: Serialize + 'a>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a T)>,
    ) -> Result<Exchange, CommError> {
        let encoded = codec::encode_each(outgoing)?;
        self.send_to_neighbours(
            Call::of::<T>("exchange"),
            encoded.iter().map(|(to, bytes)| (*to, &bytes[..])),
        )
    }

    fn send_slices<'a, N: Number>(
        &mut self,
        outgoing: impl IntoIterator<Item = (usize, &'a [N])>,
    ) -> Result<Exchange, CommError> {
        let outgoing = outgoing.into_iter().map(|(to, slice)| (to, bytemuck::cast_slice(slice)));
        self.send_to_neighbours(Call::of::<N>("exchange_slices"), outgoing)
    }

    fn send_to_neighbours<'a>(
        &mut self,
        call: Call<'static>,
        outgoing: impl Iterator<Item = (usize, &'a [u8])>,
    ) -> Result<Exchange, CommError> {
        let call = call.waiting(WaitsFor::Neighbours);
        let mut step = self.begin(&call)?;
        let (header, mut neighbours) = (step.header(Kind::Data), Vec::new());
        for (to, bytes) in outgoing {
            step.comm.check_rank(to)?;
            check_length(bytes.len())?;
            let to = step.members.rank_at(to);
            step.endpoint.send(Header { to, ..header }, &[bytes]);
            neighbours.push(to);
        }
        Ok(Exchange { call, header, received: Vec::with_capacity(neighbours.len()), neighbours })
    }

    fn finish_exchange(&mut self, mut exchange: Exchange) -> Result<Vec<Payload>, CommError> {
        self.step(&{ exchange.call }).wait(|endpoint| exchange.advance(endpoint))
    }

    fn request_for(&mut self, name: &'static str, mut exchange: Exchange) -> Request<Vec<Payload>> {
        let call = Call { name, ..exchange.call };
        self.request(call, |_, _| {}, move |endpoint, _| Ok(exchange.advance(endpoint)?.map(Ok)))
    }
}

fn decode_all<T: DeserializeOwned>(payloads: Vec<Payload>) -> Result<Vec<T>, CommError> {
    payloads.iter().map(|bytes| codec::decode(bytes)).collect()
}

fn as_numbers<N: Number>(payloads: Vec<Payload>) -> Result<Vec<Numbers<N>>, CommError> {
    Ok(payloads.into_iter().map(Numbers::new).collect())
}
