//! The broadcast of an array whose length all ranks know. It crosses the network once for each host.
//!
//! One rank of each host, its *gateway*, gets the array and shares it with the others. The root is its host's
//! gateway. A small array reaches the gateways along a binomial tree. A large one is scattered over them and
//! all-gathered, so that none sends it more than once.

use std::borrow::Cow;

use super::halving;
use super::members::Members;
use super::pipeline::{Pipeline, Plan, Transfer, WHOLE, take};
use crate::transport::{Endpoint, Header, Poll, Polled};

/// From this size on, the bytes that a binomial tree repeats cost more than the frames that it saves.
const MIN_SCATTERED_BYTES: usize = 512 << 10;

/// How many bytes a root may broadcast before it waits for the others. A broadcast has no answers, so nothing
/// else bounds the receivers' memory. Within a host, the bytes should also stay in the cache.
pub(crate) fn window_bytes(members: &Members) -> usize {
    if members.has_one_host() { 4 << 20 } else { 32 << 20 }
}

/// One rank's broadcast in progress.
pub(crate) enum Broadcast<'a> {
    Tree {
        header: Header,
        parent: Option<u32>,
        children: Cow<'a, [u32]>,
        piece_bytes: usize,
        done_bytes: usize,
    },
    Scattered(Plan, Pipeline),
}

impl<'a> Broadcast<'a> {
    #[inline]
    pub fn new(endpoint: &Endpoint, members: &'a Members, header: Header, root: u32, bytes: usize) -> Self {
        if members.has_one_host() {
            // Small pieces let the readers copy while the root still does.
            let piece_bytes = (bytes / 8).clamp(16 << 10, 64 << 10);
            let (parent, children) = if header.from == root {
                (None, &members.others_on_this_host[..])
            } else {
                (Some(root), &[][..])
            };
            return Broadcast::Tree { header, parent, children: children.into(), piece_bytes, done_bytes: 0 };
        }
        let (rank, hosts, host_of) =
            (header.from, members.leaders.len(), |rank| endpoint.host.id_of(rank as usize));
        let position = |rank| members.leaders.iter().position(|&leader| host_of(leader) == host_of(rank));
        let [first, own] = [root, rank].map(|rank| position(rank).unwrap_or(0));
        // Hosts are numbered from the root's.
        let gateway_of = |host: usize| if host == 0 { root } else { members.leaders[(first + host) % hosts] };
        let own = if own >= first { own - first } else { own + hosts - first };
        let gateway = gateway_of(own);
        let followers = members.others_on_this_host.iter().copied();

        if hosts > 2 && bytes >= MIN_SCATTERED_BYTES {
            let (mut plan, complete) =
                halving::broadcast(root, &Vec::from_iter((1..hosts).map(gateway_of)), rank);
            let shared_in = if own == 0 { 0 } else { complete };
            if rank == gateway {
                plan.add(shared_in, 0..WHOLE, Transfer::Send(followers.collect()));
            } else {
                plan.add(shared_in + 1, 0..WHOLE, Transfer::Receive(gateway));
            }
            plan.chunk_bytes = members.chunk_bytes(hosts);
            return Broadcast::Scattered(plan, Pipeline::new(header, 1));
        }
        let (parent, mut children) = (Some(gateway), Vec::new());
        let parent = parent.filter(|_| rank != gateway).or_else(|| {
            let distances = (0..hosts.next_power_of_two().ilog2().min(own.trailing_zeros())).rev();
            children
                .extend(distances.map(|bit| own + (1 << bit)).filter(|&host| host < hosts).map(gateway_of));
            children.extend(followers);
            (own > 0).then(|| gateway_of(own & (own - 1)))
        });
        Broadcast::Tree {
            header,
            parent,
            children: children.into(),
            piece_bytes: MIN_SCATTERED_BYTES,
            done_bytes: 0,
        }
    }

    #[inline]
    pub fn advance(&mut self, endpoint: &mut Endpoint, array: &mut [u8]) -> Polled<()> {
        let (header, parent, children, piece_bytes, done_bytes) = match self {
            Broadcast::Scattered(plan, pipeline) => {
                return pipeline.advance(endpoint, plan, array, &|_, _| Ok(()));
            }
            Broadcast::Tree { header, parent, children, piece_bytes, done_bytes } => {
                (*header, *parent, children, *piece_bytes, done_bytes)
            }
        };
        for piece in array[*done_bytes..].chunks_mut(piece_bytes) {
            match parent.map(|from| take(endpoint, header, from, piece.len())).transpose()? {
                Some(Poll::Pending(awaited)) => return Ok(Poll::Pending(awaited)),
                Some(Poll::Ready(payload)) => piece.copy_from_slice(&payload),
                None => {}
            }
            if !children.is_empty() {
                endpoint.send_to_each(header, children, &[piece]);
            }
            *done_bytes += piece.len();
        }
        Ok(Poll::Ready(()))
    }
}
