//! Direct messages: sent at once, and received within the same stage by their sender and tag.
//!
//! A frame holds the value and then its type's name. The header's signature is twice the name's length, plus
//! one for a slice.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{Call, WaitsFor};
use super::handle::Comm;
use super::request::Request;
use super::superstep::check_length;
use crate::collective::Members;
use crate::inbox::{PayloadType, Tag};
use crate::transport::{Awaited, Endpoint, Frame, Header, Kind, Pattern, Poll};
use crate::{CommError, Number, Numbers, codec};

/// As the sender of a receive, takes a message from whichever rank's arrived first.
pub const ANY_RANK: Option<usize> = None;
/// As the tag of a receive, takes a message with any tag.
pub const ANY_TAG: Option<Tag> = None;

/// A direct message that was received.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Received<T> {
    /// The rank that sent it.
    pub sender: usize,
    /// The tag that it was sent with.
    pub tag: Tag,
    /// What was sent.
    pub value: T,
}

/// A direct message that has arrived, and that is yet to be received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The rank that sent it.
    pub sender: usize,
    /// The tag that it was sent with.
    pub tag: Tag,
    /// The size of the slice, or of the encoded value.
    pub bytes: usize,
}

impl Comm {
    /// Sends a direct message, which rank `to` must [`receive`](Self::receive) before the stage ends. The call
    /// returns once the data has left, and does not wait for the matching receive. One rank's messages to
    /// another arrive in order.
    ///
    /// Cost: one encoding and one frame. The call waits for a receiver that is computing only if the buffers
    /// between the two are full, which takes some megabytes, or 128 messages within a host.
    pub fn send_now<T: Serialize + ?Sized>(
        &mut self,
        to: usize,
        tag: Tag,
        value: &T,
    ) -> Result<(), CommError> {
        let to = self.send_direct(to, tag, PayloadType::value::<T>(), &[&codec::encode(value)?])?;
        self.step(&Call::of::<T>("send_now")).wait(|endpoint| Ok(has_left(endpoint, to)))
    }

    /// Like [`send_now`](Self::send_now), for numbers, to be read by [`receive_slice`](Self::receive_slice).
    ///
    /// Cost: one frame and one copy.
    pub fn send_slice_now<N: Number>(&mut self, to: usize, tag: Tag, slice: &[N]) -> Result<(), CommError> {
        let to = self.send_direct(to, tag, PayloadType::slice::<N>(), &[bytemuck::cast_slice(slice)])?;
        self.step(&Call::of::<N>("send_slice_now")).wait(|endpoint| Ok(has_left(endpoint, to)))
    }

    /// Like [`send_now`](Self::send_now), but never waits for a receiver that is computing. What cannot leave
    /// at once is copied, and the request finishes when that has left too.
    ///
    /// Cost: one encoding and one frame.
    pub fn start_send<T: Serialize + ?Sized>(
        &mut self,
        to: usize,
        tag: Tag,
        value: &T,
    ) -> Result<Request<()>, CommError> {
        let to = self.send_direct(to, tag, PayloadType::value::<T>(), &[&codec::encode(value)?])?;
        Ok(self.request(
            Call::of::<T>("start_send"),
            |_, _| {},
            move |endpoint, _| Ok(has_left(endpoint, to).map(Ok)),
        ))
    }

    /// Like [`start_send`](Self::start_send), for numbers. The slice may be changed as soon as this returns.
    ///
    /// Cost: one frame and one copy.
    pub fn start_send_slice<N: Number>(
        &mut self,
        to: usize,
        tag: Tag,
        slice: &[N],
    ) -> Result<Request<()>, CommError> {
        let to = self.send_direct(to, tag, PayloadType::slice::<N>(), &[bytemuck::cast_slice(slice)])?;
        let call = Call::of::<N>("start_send_slice");
        Ok(self.request(call, |_, _| {}, move |endpoint, _| Ok(has_left(endpoint, to).map(Ok))))
    }

    /// Waits for a value that rank `from` has sent with this `tag` by [`send_now`](Self::send_now) or
    /// [`start_send`](Self::start_send). The tag may be [`ANY_TAG`]. The rank may be [`ANY_RANK`], and the job
    /// then says that its result may depend on timing.
    ///
    /// Cost: one decoding, after the frame's trip.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Received<T>, CommError> {
        let frame = self.receive_frame("receive", from.into(), tag.into())?;
        open_value(&self.scope.members, frame)
    }

    /// Like [`receive`](Self::receive), for the numbers of [`send_slice_now`](Self::send_slice_now) or
    /// [`start_send_slice`](Self::start_send_slice).
    ///
    /// Cost: the frame's trip. The numbers are not copied again.
    pub fn receive_slice<N: Number>(
        &mut self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Received<Numbers<N>>, CommError> {
        let frame = self.receive_frame("receive_slice", from.into(), tag.into())?;
        open_slice(&self.scope.members, frame)
    }

    /// Starts a [`receive`](Self::receive). A message goes to the earliest receive that it fits.
    ///
    /// Cost: that of `receive`.
    pub fn start_receive<T: DeserializeOwned + 'static>(
        &mut self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Request<Received<T>>, CommError> {
        self.start_receive_with("start_receive", from.into(), tag.into(), open_value)
    }

    /// Starts a [`receive_slice`](Self::receive_slice).
    ///
    /// Cost: that of `receive_slice`.
    pub fn start_receive_slice<N: Number>(
        &mut self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Request<Received<Numbers<N>>>, CommError> {
        self.start_receive_with("start_receive_slice", from.into(), tag.into(), open_slice)
    }

    /// Waits for the message that [`receive`](Self::receive) would take, and describes it without taking it.
    ///
    /// Cost: the frame's trip.
    pub fn probe(
        &mut self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Envelope, CommError> {
        let (call, pattern) = self.pattern("probe", from.into(), tag.into())?;
        let members = &*self.scope.members;
        self.step(&call).wait(|endpoint| {
            Ok(or_pending(endpoint.arrivals.peek(pattern), pattern).map(|frame| envelope(members, frame)))
        })
    }

    /// Like [`probe`](Self::probe), but returns `None` if no such message has arrived yet. That depends on timing.
    ///
    /// Cost: one look at the connections.
    pub fn try_probe(
        &mut self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Option<Envelope>, CommError> {
        let (call, pattern) = self.pattern("try_probe", from.into(), tag.into())?;
        let mut step = self.step(&call);
        step.endpoint.advance_with_sockets();
        let found = step.endpoint.arrivals.peek(pattern).map(|frame| envelope(step.members, frame));
        if found.is_none() {
            step.endpoint.let_others_run();
        }
        Ok(found)
    }

    /// Returns the receiver's number within the whole job.
    pub(super) fn send_direct(
        &mut self,
        to: usize,
        tag: Tag,
        sent: PayloadType,
        payload: &[&[u8]],
    ) -> Result<usize, CommError> {
        self.check()?;
        self.check_rank(to)?;
        check_length(payload.iter().map(|piece| piece.len()).sum())?;
        let signature = (sent.type_name.len() as u64) << 1 | u64::from(sent.is_slice);
        let header = Header { sequence: tag.into(), ..self.header(Kind::Direct, to, signature) };
        let name = sent.type_name.as_bytes();
        match payload {
            [only] => self.endpoint.lock().send(header, &[only, name]),
            pieces => self.endpoint.lock().send(header, &[pieces, &[name]].concat()),
        }
        Ok(header.to as usize)
    }

    fn pattern(
        &mut self,
        name: &'static str,
        from: Option<usize>,
        tag: Option<Tag>,
    ) -> Result<(Call<'static>, Pattern), CommError> {
        self.check()?;
        match from {
            Some(from) => self.check_rank(from)?,
            None if std::mem::replace(&mut self.has_warned_of_timing, true) => {}
            None => self.notice(
                "the program receives from any rank, so its result may depend on timing, and may differ between \
                 runs and after a recovery",
            ),
        }
        let members = &self.scope.members;
        let pattern = Pattern { group: members.id, from: from.map(|from| members.rank_at(from)), tag };
        Ok((Call::named(name).waiting(WaitsFor::Message(tag)), pattern))
    }

    pub(super) fn receive_frame(
        &mut self,
        name: &'static str,
        from: Option<usize>,
        tag: Option<Tag>,
    ) -> Result<Frame, CommError> {
        let ((call, pattern), number) = (self.pattern(name, from, tag)?, self.next_request());
        let mut step = self.step(&call);
        step.endpoint.arrivals.start_receive(number, pattern);
        step.wait(|endpoint| Ok(or_pending(endpoint.arrivals.finish_receive(number), pattern)))
    }

    pub(super) fn start_receive_with<T: 'static>(
        &mut self,
        name: &'static str,
        from: Option<usize>,
        tag: Option<Tag>,
        open: fn(&Members, Frame) -> Result<T, CommError>,
    ) -> Result<Request<T>, CommError> {
        let ((call, pattern), members) = (self.pattern(name, from, tag)?, self.scope.members.clone());
        let start = |endpoint: &mut Endpoint, number| endpoint.arrivals.start_receive(number, pattern);
        Ok(self.request(call, start, move |endpoint, number| {
            Ok(or_pending(endpoint.arrivals.finish_receive(number), pattern)
                .map(|frame| open(&members, frame)))
        }))
    }
}

pub(super) fn has_left(endpoint: &Endpoint, to: usize) -> Poll<()> {
    if endpoint.is_flushed_to(to) { Poll::Ready(()) } else { Poll::Pending(Awaited::Room) }
}

fn or_pending<T>(found: Option<T>, pattern: Pattern) -> Poll<T> {
    found.map_or(
        Poll::Pending(pattern.from.map_or(Awaited::Any, |from| Awaited::Rank(from as usize))),
        Poll::Ready,
    )
}

pub(super) fn envelope(members: &Members, Frame { header, payload }: &Frame) -> Envelope {
    let bytes = payload.len().saturating_sub((header.signature >> 1) as usize);
    Envelope { sender: members.index_of(header.from), tag: header.sequence as Tag, bytes }
}

/// A frame's envelope, if the frame holds the type that the receiver reads.
fn expect(members: &Members, frame: &Frame, read: PayloadType) -> Result<Envelope, CommError> {
    let (envelope, Header { from, to, signature, .. }) = (envelope(members, frame), frame.header);
    let type_name = str::from_utf8(&frame.payload[envelope.bytes..]).unwrap_or_default();
    PayloadType { type_name, is_slice: signature & 1 == 1 }.expect(read, from as usize, to as usize)?;
    Ok(envelope)
}

fn open_value<T: DeserializeOwned>(members: &Members, frame: Frame) -> Result<Received<T>, CommError> {
    let Envelope { sender, tag, bytes } = expect(members, &frame, PayloadType::value::<T>())?;
    Ok(Received { sender, tag, value: codec::decode(&frame.payload[..bytes])? })
}

fn open_slice<N: Number>(members: &Members, frame: Frame) -> Result<Received<Numbers<N>>, CommError> {
    let Envelope { sender, tag, bytes } = expect(members, &frame, PayloadType::slice::<N>())?;
    Ok(Received { sender, tag, value: Numbers::within(frame.payload, 0..bytes) })
}
