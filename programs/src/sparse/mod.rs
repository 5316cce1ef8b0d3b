//! Sparse matrices whose rows are spread over the ranks.

mod assemble;
mod balance;
pub(crate) mod checks;
mod partition;
pub(crate) mod route;
mod rows;

pub(crate) use assemble::Flaw;
pub use partition::Partition;
pub use rows::SparseRows;

/// The most rows or columns that a matrix may have. Indices are 32 bits wide.
pub const MAX_DIMENSION: usize = 4_000_000_000;
