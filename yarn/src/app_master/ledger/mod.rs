//! What the ApplicationMaster wants and holds, and how much of it the ResourceManager has been told. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use crate::messages::{self, AllocateRequest, AllocateResponse, BlacklistChanges, ResourceRequest};
use crate::{Allocation, Completion, Container, ContainerId, Resources};

#[derive(Clone, Copy, PartialEq)]
enum Holding {
    InUse,
    Released,
    /// Released without the caller having seen it.
    Surplus,
}

const ANYWHERE: &str = "*";

/// The containers of one request id.
#[derive(Clone)]
struct Ask {
    size: Resources,
    /// How many have not been granted.
    missing: usize,
    /// How many are preferred on each host and each rack.
    places: BTreeMap<String, usize>,
}

impl Ask {
    fn anywhere(size: Resources) -> Ask {
        Ask { size, missing: 1, places: BTreeMap::new() }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// Each wanted container has a request id of its own: the ResourceManager's counts are absolute, so a
    /// shared one would be raised again by an ask that crosses a grant. Those for certain hosts share one, which
    /// is never changed but to cancel it, since the scheduler serves ids strictly in turn.
    open_asks: BTreeMap<i64, Ask>,
    last_request_id: i64,
    /// Containers whose completion has not been reported.
    containers: BTreeMap<ContainerId, Holding>,
    blacklist: BTreeSet<String>,
    /// Adopted containers that no allocation has shown yet.
    unshown_survivors: Vec<Container>,
    told: Told,
}

/// What the ResourceManager knows once it has had the request in flight. It forgets this when it restarts.
#[derive(Default)]
struct Told {
    asks: BTreeMap<i64, Ask>,
    releases: BTreeSet<ContainerId>,
    blacklist: BTreeSet<String>,
    response_id: i32,
    in_flight: Option<AllocateRequest>,
}

impl Ledger {
    pub fn set_pending(&mut self, count: usize, size: Resources) {
        self.open_asks.retain(|_, ask| ask.size == size);
        let mut open = self.pending();
        // The oldest asks are the likeliest to have a grant on its way.
        while open > count {
            open -= self.open_asks.pop_last().map_or(0, |(_, ask)| ask.missing);
        }
        (open..count).for_each(|_| self.add(Ask::anywhere(size)));
    }

    pub fn prefer_hosts<'a>(
        &mut self,
        hosts: impl Iterator<Item = (&'a str, &'a str, usize)>,
        size: Resources,
    ) {
        let (open, mut ask) = (self.pending(), Ask { missing: 0, ..Ask::anywhere(size) });
        for (host, rack, count) in hosts {
            let count = count.min(open - ask.missing);
            ask.missing += count;
            // The scheduler heeds a host only if its rack is asked for too.
            for place in [host, rack].into_iter().filter(|_| count > 0) {
                *ask.places.entry(place.into()).or_default() += count;
            }
        }
        if ask.missing > 0 {
            self.set_pending(open - ask.missing, size);
            self.add(ask);
        }
    }

    pub fn relax_locality(&mut self) {
        let choosy: Vec<_> = self.open_asks.extract_if(.., |_, ask| !ask.places.is_empty()).collect();
        for (_, Ask { size, missing, .. }) in choosy {
            (0..missing).for_each(|_| self.add(Ask::anywhere(size)));
        }
    }

    fn add(&mut self, ask: Ask) {
        self.last_request_id += 1;
        self.open_asks.insert(self.last_request_id, ask);
    }

    pub fn pending(&self) -> usize {
        self.open_asks.values().map(|ask| ask.missing).sum()
    }

    pub fn release(&mut self, id: ContainerId) {
        if let Some(holding @ Holding::InUse) = self.containers.get_mut(&id) {
            *holding = Holding::Released;
        }
    }

    pub fn set_blacklist(&mut self, hosts: &BTreeSet<String>) {
        self.blacklist.clone_from(hosts);
    }

    /// Starts afresh with a ResourceManager that has been told nothing.
    pub fn registered(&mut self) {
        self.told = Told::default();
    }

    /// Keeps the survivors that are news: a restarted ResourceManager lists this attempt's containers too.
    pub fn adopt(&mut self, survivors: &[messages::Container]) {
        for container in survivors.iter().filter_map(Container::from_message) {
            if !self.containers.contains_key(&container.id) {
                self.unshown_survivors.push(container.clone());
            }
            self.containers.entry(container.id).or_insert(Holding::InUse);
        }
    }

    pub fn take_survivors(&mut self) -> Vec<Container> {
        take(&mut self.unshown_survivors)
    }

    /// The request to send. It stays the same until it is answered, because the ResourceManager answers a
    /// repeated response id from its cache and ignores the contents.
    pub fn request(&mut self, progress: f32) -> AllocateRequest {
        if let Some(request) = &self.told.in_flight {
            return request.clone();
        }
        let told = &mut self.told;
        let cancelled = told.asks.iter().filter(|(id, _)| !self.open_asks.contains_key(id));
        let added = self.open_asks.iter().filter(|(id, _)| !told.asks.contains_key(id));
        let cancelled = cancelled.map(|(id, ask)| message(*id, ANYWHERE, ask.size, 0));
        let added = added.flat_map(|(id, ask)| {
            let places = ask.places.iter().map(|(place, count)| (place.as_str(), *count));
            places.chain([(ANYWHERE, ask.missing)]).map(|(place, count)| message(*id, place, ask.size, count))
        });
        let releases: BTreeSet<_> = self
            .containers
            .iter()
            .filter(|(_, holding)| **holding != Holding::InUse)
            .map(|(id, _)| *id)
            .collect();
        let request = AllocateRequest {
            asks: cancelled.chain(added).collect(),
            releases: releases.difference(&told.releases).map(|id| id.to_message()).collect(),
            blacklist: (self.blacklist != told.blacklist).then(|| BlacklistChanges {
                additions: self.blacklist.difference(&told.blacklist).cloned().collect(),
                removals: told.blacklist.difference(&self.blacklist).cloned().collect(),
            }),
            response_id: Some(told.response_id),
            progress: Some(if progress.is_nan() { 0.0 } else { progress.clamp(0.0, 1.0) }),
        };
        told.asks.clone_from(&self.open_asks);
        told.blacklist.clone_from(&self.blacklist);
        told.releases = releases;
        told.in_flight.insert(request).clone()
    }

    /// The ResourceManager turned down the whole request in flight, so its contents count as untold.
    pub fn rejected(&mut self) {
        let told = &mut self.told;
        let Some(request) = told.in_flight.take() else { return };
        for ask in request.asks {
            match ask.capability.as_ref().filter(|_| ask.containers() == 0) {
                Some(size) => {
                    told.asks.insert(ask.request_id(), Ask::anywhere(Resources::from_message(size)))
                }
                None => told.asks.remove(&ask.request_id()),
            };
        }
        told.releases.clear();
        let changes = request.blacklist.unwrap_or_default();
        told.blacklist.retain(|host| !changes.additions.contains(host));
        told.blacklist.extend(changes.removals);
    }

    pub fn answered(&mut self, response: &AllocateResponse) -> Allocation {
        self.told.in_flight = None;
        self.told.response_id = response.response_id();
        self.adopt(&response.survivors);
        let granted = response.granted.iter().filter_map(|grant| self.accept(grant)).collect();
        let completed = (response.completed.iter().filter_map(Completion::from_message))
            .filter(|completion| self.containers.remove(&completion.id) != Some(Holding::Surplus))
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
                .filter(|id| self.containers.get(id) != Some(&Holding::Surplus))
                .collect(),
            decommissioning_hosts: (response.updated_nodes.iter())
                .filter(|report| report.is_decommissioning())
                .filter_map(|report| Some(report.node.as_ref()?.host().into()))
                .collect(),
            cluster_nodes: response.cluster_nodes() as usize,
            headroom: response.headroom.as_ref().map(Resources::from_message),
        }
    }

    /// The container, unless it is surplus.
    fn accept(&mut self, grant: &messages::Container) -> Option<Container> {
        let container = Container::from_message(grant)?;
        close_one(&mut self.told.asks, grant.request_id());
        let wanted = close_one(&mut self.open_asks, grant.request_id());
        self.containers.insert(container.id, if wanted { Holding::InUse } else { Holding::Surplus });
        wanted.then_some(container)
    }
}

/// Whether there was such an ask.
fn close_one(asks: &mut BTreeMap<i64, Ask>, id: i64) -> bool {
    let Some(ask) = asks.get_mut(&id) else { return false };
    ask.missing -= 1;
    if ask.missing == 0 {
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
