//! Choosing an address of this node that the other nodes can reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};

use newt_jobdir::Assignment;
use newt_storage::Location;

/// The name or address to listen on for the node that YARN calls `name`.
///
/// Debian's hosts file gives a machine's own name the address 127.0.1.1, while other machines resolve that name
/// to a real one. The node is then reached at the address from which it reaches the rest of the cluster: the
/// ResourceManager, or the DataNodes of the job's executable. Where the whole cluster is on loopback, so is the job.
pub(crate) fn reachable_host(name: &str, job: &Assignment, executable_url: &str) -> String {
    let own = resolve(name);
    // `localhost` and literal addresses mean the same on every machine.
    let is_explicit = name == "localhost" || name.parse::<IpAddr>().is_ok();
    if is_explicit || !own.iter().any(IpAddr::is_loopback) {
        return name.into();
    }
    let address = own.into_iter().find(is_external).or_else(|| source_towards(resource_managers(job)));
    // On the ResourceManager's own machine, the ResourceManager's name resolves to loopback as well.
    let address = address.or_else(|| source_towards(data_nodes(job, executable_url)));
    address.map_or_else(|| name.into(), |address| address.to_string())
}

fn resolve(name: &str) -> Vec<IpAddr> {
    (name, 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip()).collect()
}

/// Whether other machines can use an address. A link-local IPv6 address is of no use without its interface.
fn is_external(address: &IpAddr) -> bool {
    let is_link_local = matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
    !(address.is_loopback() || address.is_unspecified() || is_link_local)
}

fn resource_managers(job: &Assignment) -> Vec<IpAddr> {
    let managers = job.settings.iter().flat_map(|settings| settings.resource_managers()).flatten();
    managers.flat_map(|manager| resolve(manager.host())).collect()
}

/// The DataNodes that hold the job's executable.
fn data_nodes(job: &Assignment, executable_url: &str) -> Vec<IpAddr> {
    let Ok(executable) = executable_url.parse::<Location>() else { return Vec::new() };
    let files = job.open().storage().block_locations(&executable, "").unwrap_or_default();
    let holders = files.into_values().flatten().flat_map(|block| block.data_nodes);
    holders.filter_map(|holder| holder.address.parse().ok()).collect()
}

/// This machine's address on the route to the first of `peers` that has one.
fn source_towards(peers: Vec<IpAddr>) -> Option<IpAddr> {
    peers.into_iter().filter(is_external).find_map(|peer| {
        let any: IpAddr =
            if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        // Connecting a UDP socket only looks up the route. Nothing is sent, so the port does not matter.
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect((peer, 1)).ok()?;
        Some(socket.local_addr().ok()?.ip()).filter(is_external)
    })
}
