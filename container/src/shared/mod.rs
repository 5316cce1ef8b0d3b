//! The memory that the ranks of one host share during an epoch, within a container or between containers.
//!
//! A `segment` lays out a `mapping` as slots, wake-up flags, and a `queue` and a `heap` for each rank. Every
//! epoch has a new segment, so nothing that a dead process left unfinished is ever repaired or reused.

mod heap;
mod mapping;
mod queue;
mod segment;
mod system;

pub(crate) use self::heap::{Block, Heap};
pub(crate) use self::mapping::Mapping;
pub(crate) use self::queue::{CELL_WORDS, Cell};
pub(crate) use self::segment::{Layout, Segment};
pub(crate) use self::system::{MemoryFile, Offer};
