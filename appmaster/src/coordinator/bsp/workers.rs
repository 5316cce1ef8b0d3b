//! Which ranks each worker has, and what the job has learned of how many ranks fit into one container.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use bytesize::ByteSize;
use newt_protocol::JobSpec;

use super::placement::place;
use crate::coordinator::ContainerName;
use crate::coordinator::core::{Container, ContainerExit, Core, Flow, Pool};

/// A container's part in an epoch.
pub struct Member {
    pub ranks: Vec<u32>,
    pub name: ContainerName,
    pub address: SocketAddr,
}

#[derive(Default)]
struct Worker {
    /// The ranks that this coordinator last gave the worker, ascending.
    ranks: Vec<u32>,
    /// The most ranks that this coordinator has given the worker at once.
    max_ranks: usize,
    /// The failed links that the worker was an end of.
    link_failures: u32,
}

#[derive(Default)]
pub struct Workers {
    /// The job's number of ranks.
    pub ranks: u32,
    by_name: BTreeMap<ContainerName, Worker>,
    /// The ranks per container when the job has all the containers that it asked for.
    planned_ranks: usize,
    /// The most memory that a container has needed per rank.
    bytes_per_rank: u64,
    /// The fewest ranks that have proved too many for one container.
    too_many_ranks: Option<usize>,
}

impl Workers {
    pub fn new(spec: &JobSpec) -> Workers {
        let planned_ranks = spec.planned_ranks_per_container() as usize;
        Workers { ranks: spec.ranks, planned_ranks, ..Workers::default() }
    }

    /// Chooses `count` of the ready containers, preferring those with ranks in memory, and shares out the ranks.
    pub fn assign(&mut self, pool: &Pool, count: usize) -> Vec<Member> {
        let mut chosen = Vec::from_iter(pool.ready().map(|(name, hello)| {
            let held = self.by_name.get(name).map_or(&hello.ranks, |worker| &worker.ranks);
            (name, hello.address, &held[..])
        }));
        chosen.sort_by_key(|(.., held)| Reverse(held.len()));
        chosen.truncate(count);
        // Consecutive ranks on one host let the lowest levels of the reduction tree stay in shared memory.
        chosen.sort_by_key(|(_, address, _)| address.ip());
        let placed = place(self.ranks, &Vec::from_iter(chosen.iter().map(|(.., held)| *held))).into_iter();
        let mut members: Vec<_> = placed
            .zip(chosen)
            .map(|(ranks, (name, address, _))| Member { ranks, name: name.clone(), address })
            .collect();
        // In rank order, the containers that exchange first in an all-reduce hold neighbouring subtrees.
        members.sort_by_key(|member| member.ranks.first().copied());
        for Member { ranks, name, .. } in &members {
            let worker = self.by_name.entry(name.clone()).or_default();
            (worker.ranks, worker.max_ranks) = (ranks.clone(), worker.max_ranks.max(ranks.len()));
        }
        members
    }

    /// Gives the worker's new count of failed links.
    pub fn count_link_failure(&mut self, name: &ContainerName) -> u32 {
        let worker = self.by_name.entry(name.clone()).or_default();
        worker.link_failures += 1;
        worker.link_failures
    }

    /// The most ranks that a container has run at once, under this coordinator or just before.
    fn max_ranks(&self, name: &ContainerName, container: &Container) -> usize {
        let inherited = container.hello.as_ref().map_or(0, |hello| hello.ranks.len());
        self.by_name.get(name).map_or(0, |worker| worker.max_ranks).max(inherited)
    }

    /// Learns from a container's peak memory how much a rank needs.
    pub fn measure(&mut self, pool: &Pool, name: &ContainerName, peak_bytes: u64) {
        let ranks = pool.get(name).map_or(0, |container| self.max_ranks(name, container));
        self.bytes_per_rank = self.bytes_per_rank.max(peak_bytes.checked_div(ranks as u64).unwrap_or(0));
    }

    /// Why the ranks would not fit into this many containers.
    pub fn objection_by_memory(&self, core: &Core, containers: usize) -> Option<String> {
        let ranks = (self.ranks as usize).div_ceil(containers);
        let (needed, limit) = (ByteSize(ranks as u64 * self.bytes_per_rank), core.memory.limit?);
        if needed > limit {
            return Some(format!("{ranks} ranks in one would need about {needed}, and --memory is {limit}"));
        }
        let too_many = self.too_many_ranks.filter(|&too_many| ranks >= too_many)?;
        Some(format!("{too_many} ranks in one have gone over --memory {limit}"))
    }

    /// Charges an exit to the job, unless the container ran out of memory with more ranks than were planned.
    pub fn on_exit(&mut self, core: &mut Core, exit: &ContainerExit) -> Flow {
        let max_ranks = self.max_ranks(&exit.name, &exit.container);
        let ranks = self.by_name.remove(&exit.name).unwrap_or_default().ranks;
        let is_overloaded = max_ranks > self.planned_ranks;
        let is_over_memory = core.memory.has_caused(exit, is_overloaded);
        if !(is_over_memory && is_overloaded) {
            return core.charge(exit, &describe(&ranks), is_over_memory);
        }
        self.too_many_ranks = Some(self.too_many_ranks.map_or(max_ranks, |known| known.min(max_ranks)));
        core.memory.note_progress();
        core.out.notice(format!(
            "{max_ranks} ranks do not fit into one container of {}, so the job waits until it has more containers",
            core.memory.limit.unwrap_or_default()
        ));
        Flow::Continue(())
    }
}

/// Names a container's ranks, in words that can follow the container's name.
fn describe(ranks: &[u32]) -> String {
    match ranks {
        [] => String::new(),
        [only] => format!(" (rank {only})"),
        [first, .., last] if (last - first) as usize + 1 == ranks.len() => format!(" (ranks {first}-{last})"),
        [first, others @ ..] => format!(" (rank {first} and {} more)", others.len()),
    }
}
