//! Data locality: finds the hosts that store a batch job's input, and chooses where to ask for containers.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::net::IpAddr;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use newt_protocol::{BlockSpec, Execution, InputSpec, JobSpec, PreferredHost};
use newt_storage::{Block, DataNode, Location, Storage};
use newt_yarn::{Node, Resources};

use super::Cluster;

/// Locality is only an optimisation, so block locations that have not arrived by then are ignored.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// From this many files in one directory, listing the directory is cheaper than asking for each file.
const MIN_FILES_TO_LIST: usize = 8;
/// Less input than this is read over the network faster than YARN would grant a container on a particular
/// node.
const MIN_BYTES_PER_CONTAINER: u64 = 16 << 20;

impl Cluster {
    /// Records the input's block locations and the preferred hosts in the spec. A failure only loses
    /// locality.
    pub(super) fn locate(&self, spec: &mut JobSpec, job_dir: &Location) {
        if spec.execution != Execution::Batch || spec.inputs.is_empty() {
            return;
        }
        let locate = |path: &str| path.parse().unwrap_or_else(|_| job_dir.join(path));
        let all = spec.inputs.iter().flat_map(|input| &input.files);
        let wanted = all.map(|file| locate(&file.location)).collect();
        let (storage, (sender, found)) = (self.environment.storage.clone(), mpsc::channel());
        let deadline = Instant::now() + LOOKUP_TIMEOUT;
        let finder = move || find_blocks(&storage, wanted, |file, blocks| sender.send((file, blocks)).ok());
        let _ = std::thread::Builder::new().name("locality".into()).spawn(finder);
        let nodes =
            self.runtime.block_on(async { tokio::time::timeout(LOOKUP_TIMEOUT, self.rest.nodes()).await });
        let next = || found.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok();
        let files: BTreeMap<Location, Vec<Block>> = std::iter::from_fn(next).collect();
        drop(found);
        // Without YARN's names for the hosts, no block could be matched to a container.
        let Ok(Ok(nodes)) = nodes else { return };
        let mut names = BTreeMap::new();
        for input in &mut spec.inputs {
            let mut base = 0;
            for file in &input.files {
                let blocks = files.get(&locate(&file.location)).map(Vec::as_slice).unwrap_or_default();
                let ends =
                    blocks.iter().skip(1).map(|next| next.offset.min(file.length)).chain([file.length]);
                for (block, end) in blocks.iter().zip(ends).filter(|(block, end)| block.offset < *end) {
                    let name =
                        |holder| names.entry(holder).or_insert_with(|| yarn_name(holder, &nodes)).clone();
                    let mut hosts: Vec<_> = block.data_nodes.iter().map(name).collect();
                    hosts.sort();
                    hosts.dedup();
                    input.blocks.push(BlockSpec { bytes: base + block.offset..base + end, hosts });
                }
                base += file.length;
            }
        }
        let size = Resources { memory_mb: spec.run.memory_mb.unwrap_or_default(), cores: spec.run.cores };
        spec.run.preferred_hosts = choose_hosts(&spec.inputs, &nodes, spec.run.containers, size);
    }
}

/// Passes each file's blocks to `take`, until `take` returns `None` or a NameNode fails.
fn find_blocks(
    storage: &Storage,
    files: BTreeSet<Location>,
    take: impl Fn(Location, Vec<Block>) -> Option<()>,
) -> Option<()> {
    let mut directories = BTreeMap::<_, Vec<_>>::new();
    for file in files.into_iter().filter(|file| file.authority().is_some()) {
        directories.entry(file.parent()?).or_default().push(file);
    }
    for (directory, mut wanted) in directories {
        let mut after = (wanted.len() >= MIN_FILES_TO_LIST).then(String::new);
        while let Some(name) = after.filter(|_| !wanted.is_empty()) {
            let mut page = storage.block_locations(&directory, &name).ok()?;
            after = page.keys().next_back().cloned();
            for file in Vec::from_iter(wanted.extract_if(.., |file| page.contains_key(file.name()))) {
                let blocks = page.remove(file.name())?;
                take(file, blocks)?;
            }
        }
        for file in wanted {
            let blocks = storage.block_locations(&file, "").ok()?.remove("").unwrap_or_default();
            take(file, blocks)?;
        }
    }
    Some(())
}

/// Finds YARN's name for a DataNode's host. The names may differ in letter case, or one may be an address or
/// lack the domain.
fn yarn_name(holder: &DataNode, nodes: &[Node]) -> String {
    let plain = |name: &str| name.trim_end_matches('.').to_ascii_lowercase();
    let is_short_for = |short: &str, long: &str| {
        long.parse::<IpAddr>().is_err() && long.split_once('.').is_some_and(|(first, _)| first == short)
    };
    let (own, hosts) = (plain(&holder.host), nodes.iter().map(|node| &node.host));
    let exact = hosts.clone().find(|host| plain(host) == own || **host == holder.address);
    let mut alike = hosts.filter(|host| is_short_for(&own, &plain(host)) || is_short_for(&plain(host), &own));
    let only_alike = || alike.next().filter(|first| alike.all(|other| other == *first));
    exact.or_else(only_alike).unwrap_or(&holder.host).clone()
}

/// Assigns containers to nodes in proportion to the input that each node stores, as far as the nodes have
/// room.
fn choose_hosts(
    inputs: &[InputSpec],
    nodes: &[Node],
    containers: u32,
    size: Resources,
) -> Vec<PreferredHost> {
    let mut held = BTreeMap::<&str, u64>::new();
    for BlockSpec { bytes, hosts } in inputs.iter().flat_map(|input| &input.blocks) {
        hosts.iter().for_each(|host| *held.entry(host).or_default() += bytes.end - bytes.start);
    }
    let bytes = |node: &Node| held.get(node.host.as_str()).copied().unwrap_or(0);
    let room = |Node { free, .. }: &Node| {
        (free.memory_mb / size.memory_mb.max(1)).min(u64::from(free.cores / size.cores.max(1)))
    };
    let mut queue: BinaryHeap<_> =
        (0..).zip(nodes).map(|(index, node)| (bytes(node), Reverse(index), 1)).collect();
    let (mut chosen, mut left) = (BTreeMap::<_, u32>::new(), containers);
    while let Some((MIN_BYTES_PER_CONTAINER.., Reverse(index), nth)) = queue.pop().filter(|_| left > 0) {
        let node: &Node = &nodes[index];
        if nth <= room(node) {
            *chosen.entry((&node.host, &node.rack)).or_default() += 1;
            left -= 1;
            queue.push((bytes(node) / (nth + 1), Reverse(index), nth + 1));
        }
    }
    let prefer = |((host, rack), containers): ((&String, &String), u32)| PreferredHost {
        host: host.clone(),
        rack: rack.clone(),
        containers,
    };
    chosen.into_iter().map(prefer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(host: &str, gib: u64) -> Node {
        Node { host: host.into(), rack: "/r".into(), free: Resources { memory_mb: gib << 10, cores: 8 } }
    }

    #[test]
    fn a_datanode_gets_the_name_of_its_nodemanager() {
        let nodes = ["A.example.org", "b", "10.0.0.3", "d.east", "d.west"].map(|host| node(host, 1));
        for (host, address, expected) in [
            ("a.example.org.", "", "A.example.org"),
            ("a", "", "A.example.org"),
            ("b.example.org", "", "b"),
            ("c", "10.0.0.3", "10.0.0.3"),
            ("d.west", "", "d.west"),
            ("d", "", "d"),
            ("a.example.com", "", "a.example.com"),
            ("10", "", "10"),
        ] {
            assert_eq!(yarn_name(&DataNode { host: host.into(), address: address.into() }, &nodes), expected);
        }
    }

    #[test]
    fn containers_follow_the_input_where_there_is_room_and_enough_of_it() {
        let block = |(host, mib): (&str, u64)| BlockSpec { bytes: 0..mib << 20, hosts: vec![host.into()] };
        let blocks =
            [("most", 900), ("some", 310), ("full", 900), ("little", 15), ("unknown", 900)].map(block);
        let (option, given, pattern, files) = Default::default();
        let inputs = [InputSpec { option, given, pattern, files, blocks: blocks.into() }];
        let nodes = [node("most", 5), node("some", 3), node("full", 0), node("little", 8), node("none", 8)];
        let choose = |containers| {
            let chosen = choose_hosts(&inputs, &nodes, containers, Resources { memory_mb: 1024, cores: 1 });
            Vec::from_iter(chosen.iter().map(|it| format!("{} {}", it.host, it.containers)))
        };
        assert_eq!(choose(1), ["most 1"]);
        assert_eq!(choose(4), ["most 3", "some 1"]);
        assert_eq!(choose(20), ["most 5", "some 3"]);
    }
}
