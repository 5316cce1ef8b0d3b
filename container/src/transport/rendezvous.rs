//! How the containers of an epoch find out, over TCP, which of them can share memory.
//!
//! Containers with one IP address are candidates. The lowest of them offers a memory file, and the others try
//! to map it. Those that cannot become hosts of their own. Their numbers go up a tree of all containers and
//! down again, since every rank must plan its collectives for the same hosts.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use newt_net::wire;

use super::frame::{Frame, Header, Kind};
use super::host::Host;
use super::local::LocalRanks;
use crate::CommError;
use crate::shared::{Layout, MemoryFile, Offer, Segment};

/// A machine with more of either counts as several hosts, since a small collective costs each rank of a host
/// one read of every other rank's memory.
const MAX_HOST_MEMBERS: usize = 128;
const MAX_HOST_RANKS: usize = 1024;
/// How many hosts report to each host in the tree.
const TREE_DEGREE: usize = 8;

/// A container's connections, as far as the rendezvous needs them.
pub(super) struct Rendezvous<'a> {
    pub local: &'a LocalRanks,
    pub post: &'a dyn Fn(usize, &Header, &[u8]),
    /// Moves data both ways, and waits a little if there is none.
    pub serve: &'a dyn Fn(),
    pub arrived: Vec<Frame>,
}

impl Rendezvous<'_> {
    /// Finds this container's host, whose heaps get `heap_bytes` in all. With `None`, no memory is shared.
    pub fn run(
        mut self,
        addresses: &[SocketAddr],
        heap_bytes: Option<usize>,
    ) -> Result<io::Result<Host>, CommError> {
        let (placement, member) = (&self.local.placement, self.local.member);
        let alone: Vec<u32> = (0..addresses.len() as u32).collect();
        let mut leaders = candidates(addresses, placement);
        let Some(heap_bytes) = heap_bytes.filter(|_| leaders != alone) else {
            return Ok(Host::new(placement, member as u32, &alone, None));
        };
        let leader = leaders[member] as usize;
        let on_host = |&rank: &u32| leaders[placement[rank as usize] as usize] as usize == leader;
        let ranks: Vec<u32> = (0..placement.len() as u32).filter(on_host).collect();
        let layout = Layout::shared(ranks.len(), heap_bytes);
        let parents = parents(&leaders);
        let children: Vec<usize> = (1..parents.len()).filter(|&other| parents[other] == member).collect();
        let followers: Vec<_> = children.iter().filter(|&&child| leaders[child] as usize == member).collect();

        let (mut file, mut mapping) = (None, None);
        if leader != member {
            let offer: Option<Offer> = self.receive(leader)?;
            mapping = offer.and_then(|offer| offer.accept(layout.lines()).inspect_err(explain).ok());
        } else if !followers.is_empty() {
            (file, mapping) = MemoryFile::create(layout.lines()).inspect_err(explain).ok().unzip();
            followers.iter().for_each(|&&to| self.send(to, &file.as_ref().map(|file| &file.offer)));
        }
        let mut unmapped = Vec::from_iter((leader != member && mapping.is_none()).then_some(member as u32));
        for &child in &children {
            unmapped.extend(self.receive::<Vec<u32>>(child)?);
        }
        // All followers have opened the file, if they can. From here on, only the mappings keep it alive.
        drop(file);
        if member > 0 {
            self.send(parents[member], &unmapped);
            unmapped = self.receive(parents[member])?;
        }
        children.iter().for_each(|&child| self.send(child, &unmapped));
        for alone in unmapped {
            leaders.get_mut(alone as usize).into_iter().for_each(|leader| *leader = alone);
        }
        let shared = mapping.map(|mapping| (Segment::new(mapping, layout), ranks));
        Ok(Host::new(placement, member as u32, &leaders, shared))
    }

    fn send(&self, member: usize, value: &impl serde::Serialize) {
        let (from, to) = (self.local.member as u32, member as u32);
        let header = Header { kind: Kind::Rendezvous, from, to, group: 0, sequence: 0, signature: 0 };
        (self.post)(member, &header, &wire::encode(value));
    }

    fn receive<T: serde::de::DeserializeOwned>(&mut self, member: usize) -> Result<T, CommError> {
        loop {
            self.local.check()?;
            self.local.rendezvous_frames.drain(&mut self.arrived);
            let Some(at) = self.arrived.iter().position(|frame| frame.header.from as usize == member) else {
                (self.serve)();
                continue;
            };
            match wire::read(&self.arrived.remove(at).payload[..]) {
                Ok(value) => return Ok(value),
                Err(error) => self.local.abort_for_peer(member, error.to_string()),
            }
        }
    }
}

fn explain(error: &io::Error) {
    tracing::info!(
        "using TCP, because memory cannot be shared with the other containers of this host: {error}"
    );
}

/// For each member, the lowest member with which it may be able to share memory.
fn candidates(addresses: &[SocketAddr], placement: &[u32]) -> Vec<u32> {
    let mut ranks_of = vec![0; addresses.len()];
    placement.iter().for_each(|&member| ranks_of[member as usize] += 1);
    let mut open_hosts = BTreeMap::new();
    let join = |(member, (address, ranks)): (u32, (&SocketAddr, usize))| {
        let (leader, members, host_ranks) = open_hosts.entry(address.ip()).or_insert((member, 0, 0));
        if *members == MAX_HOST_MEMBERS || *host_ranks + ranks > MAX_HOST_RANKS {
            (*leader, *members, *host_ranks) = (member, 0, 0);
        }
        (*members, *host_ranks) = (*members + 1, *host_ranks + ranks);
        *leader
    };
    (0..).zip(addresses.iter().zip(ranks_of)).map(join).collect()
}

/// Each member's parent in a tree whose root is member 0. A follower's parent is its leader.
fn parents(leaders: &[u32]) -> Vec<usize> {
    let mut parents: Vec<usize> = leaders.iter().map(|&leader| leader as usize).collect();
    let hosts: Vec<usize> = (0..parents.len()).filter(|&member| parents[member] == member).collect();
    (1..hosts.len()).for_each(|host| parents[hosts[host]] = hosts[(host - 1) / TREE_DEGREE]);
    parents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn candidates_have_one_address_and_a_bounded_number() {
        let at = |last: u8| SocketAddr::from(([127, 0, 0, last], 1));
        let leaders = candidates(&[1, 2, 1, 2, 3].map(at), &[0, 1, 2, 3, 4]);
        assert_eq!((&leaders[..], &parents(&leaders)[..]), (&[0, 1, 0, 1, 4][..], &[0, 0, 0, 1, 0][..]));
        let many = candidates(&[at(1); 300], &Vec::from_iter(0..300));
        assert_eq!([many[127], many[128], many[299]], [0, 128, 256]);
        assert_eq!(candidates(&[at(1); 3], &Vec::from_iter((0..1500).map(|rank| rank / 500))), [0, 0, 2]);
    }
}
