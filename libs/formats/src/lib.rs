//! The one input layer: tables, vectors, edge lists and matrix entries, as people save them.
//!
//! One process tells an input's format and columns from its start. Each rank or task then parses a share of it. For
//! bad input all get the same error: the first fault in the input, with its file, line and column.

mod columnar;
mod columns;
mod driver;
pub mod edges;
pub mod entries;
mod labels;
mod options;
pub mod output;
mod parquet;
mod partitions;
mod reader;
mod schema;
mod selection;
pub mod table;
mod text;
pub mod vector;
mod vertex;

pub use labels::{LabelType, Labels};
