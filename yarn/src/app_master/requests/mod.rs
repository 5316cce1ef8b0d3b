//! The containers that an ApplicationMaster asks for and holds, and which of those facts the ResourceManager
//! has been sent. This is the bookkeeping of Hadoop's `AMRMClient`, without any I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use crate::messages::{self, AllocateRequest, AllocateResponse, BlacklistChanges, ResourceRequest};
use crate::{Completion, Container, ContainerId, Resources};

/// The ResourceManager's answer to one heartbeat.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Allocation {
    /// Newly granted containers. Start or release each within ten minutes.
    pub granted: Vec<Container>,
    /// Running containers of earlier attempts that have not been reported before.
    pub survivors: Vec<Container>,
    /// Containers that have ended or been released. An entry may repeat, or belong to an earlier attempt.
    pub completed: Vec<Completion>,
    /// Containers that the scheduler is about to take back.
    pub preempted: Vec<ContainerId>,
    /// The hosts, spelled as in [`Container::host`], whose graceful decommissioning has begun. Their
    /// containers run until the administrator's timeout. Each is reported once, to one attempt.
    pub decommissioning_hosts: Vec<String>,
    /// The number of nodes in the cluster.
    pub cluster_nodes: usize,
    /// How much more the queue would give this application.
    pub headroom: Option<Resources>,
}

#[derive(Clone, Copy, PartialEq)]
enum Usage {
    InUse,
    Released,
    /// Granted after its ask was cancelled, and released without being reported to the caller.
    Surplus,
}

const ANYWHERE: &str = "*";

/// The containers asked for under one request id. "Ask" is YARN's word for a resource request.
#[derive(Clone)]
struct Ask {
    size: Resources,
    pending: usize,
    /// How many of the containers are preferred on each host and each rack.
    places: BTreeMap<String, usize>,
}

impl Ask {
    fn anywhere(size: Resources) -> Ask {
        Ask { size, pending: 1, places: BTreeMap::new() }
    }
}

/// The containers that an ApplicationMaster asks for and holds.
#[derive(Default)]
pub struct ContainerRequests {
    /// By request id. The ResourceManager's counts are absolute, so updating a shared ask just as it is
    /// granted would raise its count again. Each container therefore has its own id. Those with preferred
    /// hosts share an ask that is only ever cancelled, because the scheduler serves ids strictly in order.
    open_asks: BTreeMap<i64, Ask>,
    last_request_id: i64,
    /// Containers whose completion has not been reported.
    containers: BTreeMap<ContainerId, Usage>,
    blacklist: BTreeSet<String>,
    /// Containers of earlier attempts that the caller has not yet been told of.
    new_survivors: Vec<Container>,
    sent: Sent,
}

/// What the ResourceManager knows after the request in flight. A restart makes it forget all of this.
#[derive(Default)]
struct Sent {
    asks: BTreeMap<i64, Ask>,
    releases: BTreeSet<ContainerId>,
    blacklist: BTreeSet<String>,
    response_id: i32,
    in_flight: Option<AllocateRequest>,
}

impl ContainerRequests {
    /// Sets the number of containers still to be granted, by adding or cancelling asks. Asks of another size
    /// are cancelled. A container that is granted while its ask is being cancelled is released unreported.
    pub fn set_pending(&mut self, count: usize, size: Resources) {
        self.open_asks.retain(|_, ask| ask.size == size);
        let mut open = self.pending();
        // The oldest asks are the likeliest to have a grant on its way.
        while open > count {
            open -= self.open_asks.pop_last().map_or(0, |(_, ask)| ask.pending);
        }
        (open..count).for_each(|_| self.add(Ask::anywhere(size)));
    }

    /// Makes some of the pending asks prefer hosts, each given with its rack and a count. The scheduler may
    /// still place the containers elsewhere, after a delay of its own.
    pub fn prefer_hosts<'a>(
        &mut self,
        hosts: impl Iterator<Item = (&'a str, &'a str, usize)>,
        size: Resources,
    ) {
        let (open, mut ask) = (self.pending(), Ask { pending: 0, ..Ask::anywhere(size) });
        for (host, rack, count) in hosts {
            let count = count.min(open - ask.pending);
            ask.pending += count;
            // The scheduler heeds a host only if its rack is asked for too.
            for place in [host, rack].into_iter().filter(|_| count > 0) {
                *ask.places.entry(place.into()).or_default() += count;
            }
        }
        if ask.pending > 0 {
            self.set_pending(open - ask.pending, size);
            self.add(ask);
        }
    }

    /// Lets the scheduler meet all pending asks on any host, without delay.
    pub fn relax_locality(&mut self) {
        let with_hosts: Vec<_> = self.open_asks.extract_if(.., |_, ask| !ask.places.is_empty()).collect();
        for (_, Ask { size, pending, .. }) in with_hosts {
            (0..pending).for_each(|_| self.add(Ask::anywhere(size)));
        }
    }

    fn add(&mut self, ask: Ask) {
        self.last_request_id += 1;
        self.open_asks.insert(self.last_request_id, ask);
    }

    /// The number of containers that have been asked for and not yet granted.
    pub fn pending(&self) -> usize {
        self.open_asks.values().map(|ask| ask.pending).sum()
    }

    /// Gives back a granted or surviving container, which kills whatever runs in it.
    pub fn release(&mut self, id: ContainerId) {
        if let Some(usage @ Usage::InUse) = self.containers.get_mut(&id) {
            *usage = Usage::Released;
        }
    }

    /// Replaces the set of hosts on which no more containers are wanted.
    pub fn set_blacklist(&mut self, hosts: &BTreeSet<String>) {
        self.blacklist.clone_from(hosts);
    }

    /// Starts afresh with a ResourceManager that has been told nothing.
    pub(super) fn on_registered(&mut self) {
        self.sent = Sent::default();
    }

    /// Adopts the survivors that are unknown so far. A restarted ResourceManager also lists known containers.
    pub(super) fn adopt(&mut self, survivors: &[messages::Container]) {
        for container in survivors.iter().filter_map(Container::from_message) {
            if !self.containers.contains_key(&container.id) {
                self.new_survivors.push(container.clone());
            }
            self.containers.entry(container.id).or_insert(Usage::InUse);
        }
    }

    pub(super) fn take_survivors(&mut self) -> Vec<Container> {
        take(&mut self.new_survivors)
    }

    /// The request to send. It stays the same until it is answered, because the ResourceManager answers a
    /// repeated response id from its cache and ignores the contents.
    pub(super) fn next_request(&mut self, progress: f32) -> AllocateRequest {
        if let Some(request) = &self.sent.in_flight {
            return request.clone();
        }
        let sent = &mut self.sent;
        let cancelled = sent.asks.iter().filter(|(id, _)| !self.open_asks.contains_key(id));
        let added = self.open_asks.iter().filter(|(id, _)| !sent.asks.contains_key(id));
        let cancelled = cancelled.map(|(id, ask)| message(*id, ANYWHERE, ask.size, 0));
        let added = added.flat_map(|(id, ask)| {
            let places = ask.places.iter().map(|(place, count)| (place.as_str(), *count));
            places.chain([(ANYWHERE, ask.pending)]).map(|(place, count)| message(*id, place, ask.size, count))
        });
        let unused = self.containers.iter().filter(|(_, usage)| **usage != Usage::InUse);
        let releases: BTreeSet<_> = unused.map(|(id, _)| *id).collect();
        let request = AllocateRequest {
            asks: cancelled.chain(added).collect(),
            releases: releases.difference(&sent.releases).map(|id| id.to_message()).collect(),
            blacklist: (self.blacklist != sent.blacklist).then(|| BlacklistChanges {
                additions: self.blacklist.difference(&sent.blacklist).cloned().collect(),
                removals: sent.blacklist.difference(&self.blacklist).cloned().collect(),
            }),
            response_id: Some(sent.response_id),
            progress: Some(if progress.is_nan() { 0.0 } else { progress.clamp(0.0, 1.0) }),
        };
        sent.asks.clone_from(&self.open_asks);
        sent.blacklist.clone_from(&self.blacklist);
        sent.releases = releases;
        sent.in_flight.insert(request).clone()
    }

    /// Marks the contents of the request in flight as unsent, since the ResourceManager rejected all of it.
    pub(super) fn on_rejected(&mut self) {
        let sent = &mut self.sent;
        let Some(request) = sent.in_flight.take() else { return };
        for ask in request.asks {
            match ask.capability.as_ref().filter(|_| ask.containers() == 0) {
                Some(size) => {
                    sent.asks.insert(ask.request_id(), Ask::anywhere(Resources::from_message(size)))
                }
                None => sent.asks.remove(&ask.request_id()),
            };
        }
        sent.releases.clear();
        let changes = request.blacklist.unwrap_or_default();
        sent.blacklist.retain(|host| !changes.additions.contains(host));
        sent.blacklist.extend(changes.removals);
    }

    pub(super) fn on_response(&mut self, response: &AllocateResponse) -> Allocation {
        self.sent.in_flight = None;
        self.sent.response_id = response.response_id();
        self.adopt(&response.survivors);
        let granted = response.granted.iter().filter_map(|grant| self.accept(grant)).collect();
        let completed = (response.completed.iter().filter_map(Completion::from_message))
            .filter(|completion| self.containers.remove(&completion.id) != Some(Usage::Surplus))
            .collect();
        let notices = response.preemption.iter().flat_map(|notice| {
            let strict = notice.strict_contract.iter().flat_map(|contract| &contract.containers);
            strict.chain(notice.contract.iter().flat_map(|contract| &contract.containers))
        });
        Allocation {
            granted,
            survivors: self.take_survivors(),
            completed,
            preempted: notices
                .filter_map(|notice| ContainerId::from_message(notice.id.as_ref()?))
                .filter(|id| self.containers.get(id) != Some(&Usage::Surplus))
                .collect(),
            decommissioning_hosts: (response.updated_nodes.iter())
                .filter(|report| report.is_decommissioning())
                .filter_map(|report| Some(report.node.as_ref()?.host().into()))
                .collect(),
            cluster_nodes: response.cluster_nodes() as usize,
            headroom: response.headroom.as_ref().map(Resources::from_message),
        }
    }

    /// Records a granted container, and returns it unless its ask has been cancelled.
    fn accept(&mut self, grant: &messages::Container) -> Option<Container> {
        let container = Container::from_message(grant)?;
        close_one(&mut self.sent.asks, grant.request_id());
        let wanted = close_one(&mut self.open_asks, grant.request_id());
        self.containers.insert(container.id, if wanted { Usage::InUse } else { Usage::Surplus });
        wanted.then_some(container)
    }
}

/// Counts one grant against the ask with this id, and returns whether that ask exists.
fn close_one(asks: &mut BTreeMap<i64, Ask>, id: i64) -> bool {
    let Some(ask) = asks.get_mut(&id) else { return false };
    ask.pending -= 1;
    if ask.pending == 0 {
        asks.remove(&id);
    }
    true
}

fn message(id: i64, place: &str, size: Resources, containers: usize) -> ResourceRequest {
    ResourceRequest {
        priority: Some(messages::Priority { priority: Some(1) }),
        resource_name: Some(place.into()),
        capability: Some(size.to_message()),
        containers: Some(containers as i32),
        request_id: Some(id),
    }
}

#[cfg(test)]
mod tests;
