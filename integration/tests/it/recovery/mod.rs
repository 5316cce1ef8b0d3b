//! Faults that need no Hadoop. The oracle is always the same job without the fault.

mod budgets;
mod chaos;
mod checkpoints;
mod commit;
mod formats;
mod full_disk;
mod inputs;
mod kills;
mod network;
pub mod outcome;
mod over_tcp;
mod resume;
mod saved_files;
mod silence;
mod trial;
