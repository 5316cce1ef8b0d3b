//! The neighbour exchanges between the owners of entries and the ranks that have ghosts of them.

use std::ops::AddAssign;

use newt::{Comm, Number, Result};
use newt_parallel::partition::Partition;
use serde::{Deserialize, Serialize};

/// Which entries of a vector go to which rank. A *place* is an index into such a vector, and is at first the entry's
/// local index. Every method that takes a [`Comm`] is a collective.
#[derive(Clone, Serialize, Deserialize)]
pub struct Halo {
    links: Vec<Link>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Link {
    rank: usize,
    /// The places of this rank's entries of which the neighbour has ghosts.
    shared: Vec<u32>,
    /// The places of this rank's ghosts of the neighbour's entries.
    ghosts: Vec<u32>,
}

impl Halo {
    /// The halo for ghosts with these global indices, whose places follow those of the rank's own entries.
    ///
    /// Cost: one all-to-all.
    pub fn new(comm: &mut Comm, owners: &Partition, ghosts: &[u32]) -> Result<Halo> {
        let mut requests = vec![Vec::new(); comm.ranks()];
        let mut places = requests.clone();
        for (place, &ghost) in (owners.range(comm.rank()).len() as u32..).zip(ghosts) {
            let owner = owners.owner(ghost as usize);
            requests[owner].push(ghost - owners.range(owner).start as u32);
            places[owner].push(place);
        }
        let links = comm.all_to_all_slices(&requests)?.into_iter().zip(places).enumerate();
        let links = links.map(|(rank, (shared, ghosts))| Link { rank, shared: shared.to_vec(), ghosts });
        Ok(Halo { links: links.filter(|link| !(link.shared.is_empty() && link.ghosts.is_empty())).collect() })
    }

    /// The same halo for vectors that have each entry at `place(its former place)`.
    pub fn moved(mut self, place: impl Fn(u32) -> u32) -> Halo {
        for Link { shared, ghosts, .. } in &mut self.links {
            shared.iter_mut().chain(ghosts).for_each(|former| *former = place(*former));
        }
        self
    }

    /// Copies the owners' entries to their ghosts.
    ///
    /// Cost: one neighbour exchange.
    pub fn update<N: Number>(&self, comm: &mut Comm, vector: &mut [N]) -> Result<()> {
        let pack = |link: &Link| Vec::from_iter(link.shared.iter().map(|&place| vector[place as usize]));
        for (link, values) in self.links.iter().zip(self.exchange(comm, pack)?) {
            link.ghosts.iter().zip(values.iter()).for_each(|(&place, &value)| vector[place as usize] = value);
        }
        Ok(())
    }

    /// Adds the ghosts to their owners' entries, in rank order.
    ///
    /// Cost: one neighbour exchange.
    pub fn add_to_owners<N: Number + AddAssign>(&self, comm: &mut Comm, vector: &mut [N]) -> Result<()> {
        let pack = |link: &Link| Vec::from_iter(link.ghosts.iter().map(|&place| vector[place as usize]));
        for (link, values) in self.links.iter().zip(self.exchange(comm, pack)?) {
            link.shared
                .iter()
                .zip(values.iter())
                .for_each(|(&place, &value)| vector[place as usize] += value);
        }
        Ok(())
    }

    /// Sends a record of any length from each owner to its ghosts. `write` appends the record of a place. Returns
    /// each ghost's place and record, in the order of the places.
    ///
    /// Cost: one neighbour exchange.
    pub fn records_to_ghosts(
        &self,
        comm: &mut Comm,
        write: impl FnMut(usize, &mut Vec<u64>),
    ) -> Result<Vec<(usize, Vec<u64>)>> {
        self.send_records(comm, |link| [&link.shared, &link.ghosts], write)
    }

    /// Like [`Halo::records_to_ghosts`], in the other direction. The records for one place are in rank order.
    pub fn records_to_owners(
        &self,
        comm: &mut Comm,
        write: impl FnMut(usize, &mut Vec<u64>),
    ) -> Result<Vec<(usize, Vec<u64>)>> {
        self.send_records(comm, |link| [&link.ghosts, &link.shared], write)
    }

    fn send_records(
        &self,
        comm: &mut Comm,
        sources_and_targets: fn(&Link) -> [&Vec<u32>; 2],
        mut write: impl FnMut(usize, &mut Vec<u64>),
    ) -> Result<Vec<(usize, Vec<u64>)>> {
        let pack = |link: &Link| {
            let mut words = Vec::new();
            for &place in sources_and_targets(link)[0] {
                let header = words.len();
                words.push(0);
                write(place as usize, &mut words);
                words[header] = (words.len() - header - 1) as u64;
            }
            words
        };
        let mut records = Vec::new();
        for (link, words) in self.links.iter().zip(self.exchange(comm, pack)?) {
            let mut rest = &words[..];
            for &place in sources_and_targets(link)[1] {
                let (record, later) = rest[1..].split_at(rest[0] as usize);
                records.push((place as usize, record.to_vec()));
                rest = later;
            }
        }
        records.sort_by_key(|&(place, _)| place);
        Ok(records)
    }

    fn exchange<N: Number>(
        &self,
        comm: &mut Comm,
        pack: impl FnMut(&Link) -> Vec<N>,
    ) -> Result<Vec<newt::Numbers<N>>> {
        let outgoing = Vec::from_iter(self.links.iter().map(pack));
        Ok(comm.exchange_slices(
            self.links.iter().zip(&outgoing).map(|(link, values)| (link.rank, &values[..])),
        )?)
    }
}
