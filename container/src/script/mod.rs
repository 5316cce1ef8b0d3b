//! Jobs whose ranks are processes of an interpreter. The Python package builds on this, and programs do not use it.
//!
//! A container's worker starts a new process for each of its ranks in each epoch, and speaks for all of them to the
//! coordinator. Each process is a member of the transport, as a container is in other jobs.

mod child;
mod executor;
mod forward;
mod part;
mod rank;
mod relay;
mod start;

pub use self::executor::{RankCommand, work};
pub use self::part::Part;
pub use self::rank::ScriptRank;
pub use self::start::{alone, in_job};
pub use crate::comm::Labelled;
