//! Reads [tables](table), [vectors](vector), [graphs](edges) and [matrix entries](entries) in parallel, from delimited
//! text, `.npy`, Parquet or Matrix Market files, and writes results as [text or Parquet](output).
//!
//! The format and the columns are inferred from the start of the input, and each rank or task then parses a share of
//! it. For bad input all get the same error: the first fault in the input, with its file, line and column.
//!
//! Every rank calls this function to count the rows of a CSV file. A program gets the options from its command line
//! by flattening [`table::TableOptions`] into its own.
//!
//! ```
//! use newt::{Comm, InputPath, Result};
//! use newt_formats::table::{self, Demands, TableOptions};
//!
//! fn count_rows(comm: &mut Comm, csv: &InputPath, options: &TableOptions) -> Result<usize> {
//!     let table = table::read(comm, csv, options, &Demands::default())?;
//!     // `values` has a vector for each column of numbers, with this rank's rows.
//!     Ok(comm.all_reduce(table.values[0].len(), |a, b| a + b)?)
//! }
//! ```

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
