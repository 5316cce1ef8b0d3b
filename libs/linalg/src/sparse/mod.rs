//! Sparse matrices whose rows are spread over the ranks.

mod assemble;
mod balance;
pub mod checks;
mod rows;

pub(crate) use assemble::Flaw;
pub use newt_formats::entries::MAX_DIMENSION;
pub use newt_parallel::partition::Partition;
pub use rows::SparseRows;
