//! The one input layer: tables, vectors, edge lists and matrix entries, as people save them.

mod labels;
pub mod output;
#[doc(hidden)]
pub mod parquet;

pub use labels::Labels;
