//! The frames that have reached a rank, sorted by what will ask for them.

use std::collections::{BTreeMap, VecDeque};

use super::frame::{Frame, Header, Kind};

/// Which direct messages of a group a receive takes. `None` matches any sender or tag.
#[derive(Clone, Copy)]
pub(crate) struct Pattern {
    pub group: u64,
    pub from: Option<u32>,
    pub tag: Option<u32>,
}

impl Pattern {
    fn matches(&self, header: &Header) -> bool {
        header.group == self.group
            && self.from.is_none_or(|from| from == header.from)
            && self.tag.is_none_or(|tag| u64::from(tag) == header.sequence)
    }
}

#[derive(Default)]
pub(crate) struct Arrivals {
    /// How many frames have arrived in this epoch.
    pub count: u64,
    /// How many `Data` and `Direct` frames were taken in this epoch. No barrier waits for those kinds.
    pub taken: u64,
    /// The frames that a barrier delivers all at once.
    for_barriers: Vec<Frame>,
    /// The frames that collectives take one by one.
    for_collectives: VecDeque<Frame>,
    /// The direct messages that no receive has matched, by group and sender, each with its number of arrival.
    unmatched: BTreeMap<(u64, u32), VecDeque<(u64, Frame)>>,
    /// The receives that no message has matched, oldest first, each with its request's number.
    receives: VecDeque<(u64, Pattern)>,
    /// The messages that receives have matched, by the request's number.
    matched: BTreeMap<u64, Frame>,
}

impl Arrivals {
    #[inline]
    pub(super) fn add(&mut self, frame: Frame) {
        self.count += 1;
        match frame.header.kind {
            Kind::Messages | Kind::Part => self.for_barriers.push(frame),
            Kind::Rendezvous | Kind::AllReduce | Kind::Data => self.for_collectives.push_back(frame),
            Kind::Direct => {
                let oldest = self.receives.iter().position(|(_, pattern)| pattern.matches(&frame.header));
                match oldest.and_then(|at| self.receives.remove(at)) {
                    Some((request, _)) => _ = self.matched.insert(request, frame),
                    None => {
                        let sender = (frame.header.group, frame.header.from);
                        self.unmatched.entry(sender).or_default().push_back((self.count, frame));
                    }
                }
            }
        }
    }

    /// Takes the oldest frame with the kind, sender, group and sequence number of `wanted`.
    #[inline]
    pub fn take(&mut self, wanted: &Header) -> Option<Frame> {
        self.take_if(wanted, |_| true)
    }

    /// Like `take`, and the signature must be equal too. If ranks made different calls, a rank thus waits, until
    /// the search for deadlocks names each rank's call.
    #[inline]
    pub fn take_of_same_call(&mut self, wanted: &Header) -> Option<Frame> {
        self.take_if(wanted, |header| header.signature == wanted.signature)
    }

    #[inline]
    fn take_if(&mut self, wanted: &Header, accepts: impl Fn(&Header) -> bool) -> Option<Frame> {
        let key = |header: &Header| (header.from, header.sequence, header.group, header.kind);
        let at = self
            .for_collectives
            .iter()
            .position(|frame| key(&frame.header) == key(wanted) && accepts(&frame.header))?;
        self.taken += u64::from(wanted.kind == Kind::Data);
        self.for_collectives.remove(at)
    }

    /// Takes all frames of one delivery, oldest first.
    #[inline]
    pub fn take_delivered(&mut self, kind: Kind, group: u64, sequence: u64) -> impl Iterator<Item = Frame> {
        let is_due = move |frame: &mut Frame| {
            (frame.header.kind, frame.header.group, frame.header.sequence) == (kind, group, sequence)
        };
        self.for_barriers.extract_if(.., is_due)
    }

    /// The sender, and the position among its messages, of the oldest unmatched message that fits `pattern`.
    fn find(&self, pattern: Pattern) -> Option<((u64, u32), usize)> {
        let senders =
            (pattern.group, pattern.from.unwrap_or(0))..=(pattern.group, pattern.from.unwrap_or(u32::MAX));
        let firsts = self.unmatched.range(senders).filter_map(|(&sender, messages)| {
            let at = messages.iter().position(|(_, frame)| pattern.matches(&frame.header))?;
            Some((messages[at].0, sender, at))
        });
        firsts.min().map(|(_, sender, at)| (sender, at))
    }

    /// The message that a receive with this pattern would take now.
    pub fn peek(&self, pattern: Pattern) -> Option<&Frame> {
        self.find(pattern).map(|(sender, at)| &self.unmatched[&sender][at].1)
    }

    /// Starts a receive. It gets the oldest message that fits and that no earlier receive takes.
    pub fn start_receive(&mut self, request: u64, pattern: Pattern) {
        let found = self.find(pattern).and_then(|(sender, at)| {
            let mut messages = self.unmatched.remove(&sender)?;
            let message = messages.remove(at);
            self.unmatched.extend((!messages.is_empty()).then_some((sender, messages)));
            message
        });
        match found {
            Some((_, frame)) => _ = self.matched.insert(request, frame),
            None => self.receives.push_back((request, pattern)),
        }
    }

    /// Withdraws a receive, and returns whether it was still unmatched.
    pub fn cancel_receive(&mut self, request: u64) -> bool {
        let at = self.receives.iter().position(|&(number, _)| number == request);
        at.and_then(|at| self.receives.remove(at)).is_some()
    }

    /// Takes the message that a receive has matched.
    pub fn finish_receive(&mut self, request: u64) -> Option<Frame> {
        self.matched.remove(&request).inspect(|_| self.taken += 1)
    }

    /// At a stage's end, a `Data` or `Direct` frame that nothing has taken.
    pub fn stray(&self) -> Option<&Header> {
        let direct = self.unmatched.values().flatten().map(|(_, frame)| frame);
        let data = self.for_collectives.iter().filter(|frame| frame.header.kind == Kind::Data);
        direct.chain(data).next().map(|frame| &frame.header)
    }
}
