//! The one input layer: tables, vectors, edge lists and matrix entries, as people save them.

mod labels;
pub mod output;

pub use labels::Labels;
