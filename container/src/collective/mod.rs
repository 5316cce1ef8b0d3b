//! The algorithms of the collectives, as operations on a rank's endpoint that advance without waiting.
//!
//! An all-reduce that does not fit the transport's slots goes by `doubling` if it is small. A large one goes
//! by `halving`, whose plan a `pipeline` carries out chunk by chunk. All follow one `tree`.

mod broadcast;
mod doubling;
mod halving;
mod members;
mod partial;
mod pipeline;
mod tree;

pub(crate) use self::broadcast::{Broadcast, window_bytes};
pub(crate) use self::doubling::AllReduce;
pub(crate) use self::members::Members;
pub(crate) use self::partial::{Combine, Outcome, Partial};
pub(crate) use self::pipeline::{Pipeline, take};
pub(crate) use self::tree::{fold, fold_slices};
