//! Delimited text: the one splitter, what its fields mean, and the parser of rows.

pub mod cell;
pub mod fields;
pub mod head;
pub mod header;
pub mod layout;
pub mod parser;
pub mod scanner;
