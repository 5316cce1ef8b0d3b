//! MapReduce: one programming model, and two engines that give bit-identical results.
//!
//! A program describes its jobs through [`Jobs`]. The batch engine hands their tasks to whichever containers
//! there are, and keeps intermediate data in the job directory. The iterative engine runs the tasks on BSP
//! ranks, and keeps the data in memory. A *task set* is the map tasks or the reduce tasks of one job.

mod batch;
mod block;
mod codec;
mod dataset;
mod engine;
mod in_memory;
mod jobs;
mod key;
mod map_reduce;
mod program;
mod read_ahead;
mod shuffle;
mod sink;
mod source;
mod task;

pub use batch::{run_in_process, work};
pub use dataset::{Dataset, Part};
pub use engine::{BatchEngine, in_memory};
pub use jobs::Jobs;
pub use key::{Key, KeyField};
pub use map_reduce::MapReduce;
pub use program::{Batch, Iterative, Round};
pub use shuffle::{Groups, Pairs, Values};
pub use sink::{Records, Sink, Text};
pub use source::{Source, Splits};
pub use task::Task;
