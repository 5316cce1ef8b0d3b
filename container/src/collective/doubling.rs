//! The all-reduce of small values. A host's ranks send to its first rank, its *leader*. The H leaders exchange
//! by recursive doubling, with at most log2(H) + 1 frames each, and pass the result on within their hosts.

use super::partial::{Combine, Outcome, Partial};
use crate::transport::{Awaited, Endpoint, Frame, Header, Poll, Polled};

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    /// Send what this rank has so far to each of these ranks.
    Send(Vec<u32>),
    /// Add that rank's contributions.
    Absorb(u32),
    /// Take the final result from that rank.
    Replace(u32),
}

/// The actions of `rank`, which is one of `on_this_host`.
pub(super) fn plan(rank: u32, leaders: &[u32], on_this_host: &[u32]) -> Vec<Action> {
    use Action::{Absorb, Replace, Send};
    match (leaders, on_this_host) {
        // Two ranks on their own are done after one trip if they just swap.
        ([_], &[first, second]) => vec![Send(vec![first + second - rank]), Absorb(first + second - rank)],
        (_, &[leader, ..]) if leader != rank => vec![Send(vec![leader]), Replace(leader)],
        _ => {
            let followers = on_this_host.get(1..).unwrap_or_default();
            let mut actions = Vec::from_iter(followers.iter().map(|&follower| Absorb(follower)));
            let own = leaders.iter().position(|&leader| leader == rank).unwrap_or(0);
            // Doubling needs a power of two. The first leaders pair up until that many are left, and the odd
            // leader of each pair acts for both.
            let participants: usize = 1 << leaders.len().ilog2();
            let pairs = leaders.len() - participants;
            let is_paired = own < 2 * pairs;
            if is_paired && own.is_multiple_of(2) {
                actions.extend([Send(vec![leaders[own + 1]]), Replace(leaders[own + 1])]);
            } else {
                actions.extend(is_paired.then(|| Absorb(leaders[own - 1])));
                let participant = if is_paired { own / 2 } else { own - pairs };
                for other in (0..participants.ilog2()).map(|bit| participant ^ (1 << bit)) {
                    let partner = leaders[if other < pairs { 2 * other + 1 } else { other + pairs }];
                    actions.extend([Send(vec![partner]), Absorb(partner)]);
                }
                actions.extend(is_paired.then(|| Send(vec![leaders[own - 1]])));
            }
            actions.extend((!followers.is_empty()).then(|| Send(followers.to_vec())));
            actions
        }
    }
}

/// One rank's all-reduce in progress.
pub(crate) struct AllReduce {
    header: Header,
    partial: Partial,
    /// The result, if another rank has sent it.
    received: Option<Outcome>,
    /// How many actions are done.
    done: usize,
}

impl AllReduce {
    pub fn new(header: Header, partial: Partial) -> AllReduce {
        AllReduce { header, partial, received: None, done: 0 }
    }

    /// Goes on with `actions`. When ready, returns the combined contributions of the group's `size` ranks.
    pub fn advance(
        &mut self,
        endpoint: &mut Endpoint,
        (actions, size): (&[Action], usize),
        combine: Combine,
    ) -> Polled<Outcome> {
        while let Some(action) = actions.get(self.done) {
            match (action, &self.received) {
                (Action::Send(ranks), Some(outcome)) => {
                    endpoint.send_to_each(self.header, ranks, &[outcome.encoded()])
                }
                (Action::Send(ranks), None) => {
                    self.partial.reduce(size, combine)?;
                    self.partial.encode(|pieces| endpoint.send_to_each(self.header, ranks, pieces));
                }
                (&(Action::Absorb(from) | Action::Replace(from)), _) => {
                    let Some(Frame { payload, .. }) = endpoint.arrivals.take(&Header { from, ..self.header })
                    else {
                        return Ok(Poll::Pending(Awaited::Rank(from as usize)));
                    };
                    let garbled = || endpoint.garbled_by(from as usize);
                    match action {
                        Action::Absorb(_) => {
                            self.partial.absorb(Partial::decode(&payload).ok_or_else(garbled)?)
                        }
                        _ => {
                            self.received =
                                Some(Outcome::decode(payload, self.header.from).ok_or_else(garbled)?)
                        }
                    }
                }
            }
            self.done += 1;
        }
        if let Some(outcome) = self.received.take() {
            return Ok(Poll::Ready(outcome));
        }
        self.partial.reduce(size, combine)?;
        Ok(Poll::Ready(std::mem::take(&mut self.partial).into_outcome(self.header.from)))
    }
}

#[cfg(test)]
mod tests {
    use super::Action::{Absorb, Replace, Send};
    use super::*;

    #[test]
    fn only_leaders_talk_between_hosts() {
        assert_eq!(plan(4, &[0, 3], &[3, 4, 5]), [Send(vec![3]), Replace(3)]);
        let leader = [Absorb(4), Absorb(5), Send(vec![0]), Absorb(0), Send(vec![4, 5])];
        assert_eq!(plan(3, &[0, 3], &[3, 4, 5]), leader);
    }
}
