//! The calls that bindings to another language need, whose types and names are known only at run time.

use super::call::Call;
use super::direct::{Received, envelope, has_left};
use super::handle::Comm;
use super::request::Request;
use crate::collective::Members;
use crate::inbox::PayloadType;
use crate::transport::Frame;
use crate::{CommError, Envelope, Numbers, Tag};

/// The bytes of a direct message, with the sender's description of them.
pub struct Labelled {
    /// The concatenation of the pieces that were sent.
    pub bytes: Numbers<u8>,
    /// The sender's label.
    pub label: String,
}

#[doc(hidden)]
impl Comm {
    /// Sets the words by which messages describe the following calls, such as `called Bcast`. Ranks must agree on them.
    #[inline]
    pub fn describe_calls_as(&mut self, words: &[&str]) {
        self.alias.set(words);
    }

    /// Sends the concatenation of `pieces` as a direct message. Unless the call `waits` as
    /// [`send_now`](Self::send_now) does, what cannot leave at once is copied, and leaves in the background.
    pub fn send_labelled(
        &mut self,
        (to, tag): (usize, Tag),
        pieces: &[&[u8]],
        label: &str,
        waits: bool,
    ) -> Result<(), CommError> {
        let to = self.send_direct(to, tag, PayloadType { type_name: label, is_slice: true }, pieces)?;
        let call = &Call::named("Send");
        let mut step = self.step(call);
        if waits { step.wait(|endpoint| Ok(has_left(endpoint, to))) } else { Ok(()) }
    }

    /// Receives a message of [`send_labelled`](Self::send_labelled).
    pub fn receive_labelled(
        &mut self,
        from: Option<usize>,
        tag: Option<Tag>,
    ) -> Result<Received<Labelled>, CommError> {
        let frame = self.receive_frame("Recv", from, tag)?;
        open(&self.scope.members, frame)
    }

    /// Starts a [`receive_labelled`](Self::receive_labelled).
    pub fn start_receive_labelled(
        &mut self,
        from: Option<usize>,
        tag: Option<Tag>,
    ) -> Result<Request<Received<Labelled>>, CommError> {
        self.start_receive_with("Irecv", from, tag, open)
    }

    /// The messages that this rank has sent, less those that it has received, or `None` if it has an open request.
    pub fn message_balance(&self) -> Option<i64> {
        self.open_requests.is_empty().then(|| self.endpoint.lock().balance() as i64)
    }
}

impl Comm {
    /// The barrier at a script's end. Like MPI, it allows open receives and unreceived messages, and it returns
    /// whether there are such messages.
    pub(crate) fn end_script(&mut self) -> Result<bool, CommError> {
        self.open_requests.clear();
        self.describe_calls_as(&["reached the script's end"]);
        let call = &Call { next: Some((&[], &())), ..Call::named("the script's end") };
        Ok(self.deliver(call, 0)?.balance != 0)
    }

    /// Counts supersteps as done that a script skips after a recovery.
    pub(crate) fn skip_to(&mut self, superstep: u64) {
        self.scope.sequence = self.scope.sequence.max(superstep);
        self.state.superstep = self.scope.sequence;
    }
}

fn open(members: &Members, frame: Frame) -> Result<Received<Labelled>, CommError> {
    let Envelope { sender, tag, bytes } = envelope(members, &frame);
    let label = String::from_utf8_lossy(&frame.payload[bytes..]).into();
    Ok(Received { sender, tag, value: Labelled { bytes: Numbers::within(frame.payload, 0..bytes), label } })
}
