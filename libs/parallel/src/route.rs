//! Sends matrix entries to the owners of their rows, in batches of bounded size.

use bytemuck::{Pod, Zeroable};
use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use crate::partition::Partition;

/// How many entries a rank takes from its source for one all-to-all: 1 MiB.
const BATCH_ENTRIES: usize = 1 << 16;

/// One entry of a matrix. Indices start at zero.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Entry {
    /// The index of the row.
    pub row: u32,
    /// The index of the column.
    pub column: u32,
    /// The value.
    pub value: f64,
}

impl Entry {
    /// The entry's mirror image, with the row and column swapped.
    #[inline]
    pub fn transposed(self) -> Self {
        Self { row: self.column, column: self.row, value: self.value }
    }

    /// The owner of this entry's transpose, unless that is `own`, the owner of the entry itself.
    #[inline]
    pub fn mirror_owner(self, owners: &Partition, own: usize) -> Option<usize> {
        Some(owners.owner(self.column as usize)).filter(|&other| other != own)
    }
}

/// What a source of entries gives when asked.
pub enum Produced {
    /// An entry for the owner of its row.
    Entry(Entry),
    /// An entry that the owner of its mirror image needs too.
    Mirrored(Entry),
    /// The source has no more entries.
    End,
    /// The source met bad input. Higher ranks stop too, since they can only find later faults.
    Fault,
}

/// Sends all that `source` produces, and calls `take` with the sender and each batch that arrives.
/// Batches from one sender arrive in order.
///
/// Cost: an all-to-all and an all-reduce for every 65,536 entries of the largest source.
pub fn route(
    comm: &mut Comm,
    owners: &Partition,
    mut source: impl FnMut() -> Result<Produced>,
    mut take: impl FnMut(usize, &[Entry]),
) -> Result<()> {
    let mut outboxes = vec![Vec::<Entry>::new(); comm.ranks()];
    let (mut active, mut faulty_rank) = (true, usize::MAX);
    // Rows mostly come in order, so the previous row's owner is tried before any search.
    let (mut owner, mut owned) = (0, 0..0);
    let mut owner_of = |row: u32| {
        if !owned.contains(&(row as usize)) {
            owner = owners.owner(row as usize);
            owned = owners.range(owner);
        }
        owner
    };
    loop {
        let mut sent = 0;
        while active && sent < BATCH_ENTRIES {
            match source()? {
                Produced::Entry(entry) => {
                    outboxes[owner_of(entry.row)].push(entry);
                    sent += 1;
                }
                Produced::Mirrored(entry) => {
                    let own = owner_of(entry.row);
                    outboxes[own].push(entry);
                    if let Some(other) = entry.mirror_owner(owners, own) {
                        outboxes[other].push(entry);
                    }
                    sent += 1;
                }
                Produced::End => active = false,
                Produced::Fault => (active, faulty_rank) = (false, comm.rank()),
            }
        }
        let parts: Vec<&[u64]> = outboxes.iter().map(|outbox| bytemuck::cast_slice(outbox)).collect();
        for (sender, words) in comm.all_to_all_slices(&parts)?.iter().enumerate() {
            take(sender, bytemuck::cast_slice::<u64, Entry>(words));
        }
        for outbox in &mut outboxes {
            // A sorted file fills one outbox after another, and they must not all stay large.
            outbox.shrink_to(2 * outbox.len());
            outbox.clear();
        }

        let mut lowest = [if active { comm.rank() } else { usize::MAX }, faulty_rank];
        comm.all_reduce_slice(&mut lowest, usize::min)?;
        let [lowest_active, lowest_faulty] = lowest;
        if lowest_active >= lowest_faulty {
            return Ok(());
        }
        active &= comm.rank() < lowest_faulty;
    }
}

/// Calls [`route`], at its cost, and returns this rank's entries as one list per sender.
pub fn collect(
    comm: &mut Comm,
    owners: &Partition,
    source: impl FnMut() -> Result<Produced>,
) -> Result<Vec<Vec<Entry>>> {
    let mut lists = vec![Vec::new(); comm.ranks()];
    route(comm, owners, source, |sender, entries| lists[sender].extend_from_slice(entries))?;
    Ok(lists)
}

/// A source that produces `entries`.
pub fn from_iter(mut entries: impl Iterator<Item = Entry>) -> impl FnMut() -> Result<Produced> {
    move || Ok(entries.next().map_or(Produced::End, Produced::Entry))
}
