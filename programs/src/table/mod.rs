//! Reads tables of numbers as people save them: delimited text or `.npy`, in one file or many.
//!
//! Rank 0 works out the layout from the first rows, and each rank then parses its own share. Every rank must
//! make the same calls, and for bad input every rank gets the same error: the first fault in the input, with
//! its file, line and column.

mod cell;
mod columns;
mod fields;
mod head;
mod header;
mod layout;
mod lines;
mod npy;
mod options;
mod parser;
mod pieces;
mod quick;
mod rows;
mod scanner;
mod splits;
mod standardize;
mod tally;

use std::io::Read;

use anyhow::bail;
use newt::{Comm, Input, InputPath, Position, Result};
use serde::{Deserialize, Serialize};

pub use self::columns::Column;
use self::layout::Layout;
pub use self::lines::read_lines;
use self::npy::Arrays;
pub use self::options::{Demands, TableOptions};
use self::parser::Parser;
pub(crate) use self::pieces::Pieces;
pub use self::rows::Rows;
pub use self::splits::read_rows;
pub(crate) use self::splits::{read_line_splits, read_splits};
pub(crate) use self::standardize::Scales;
pub use self::standardize::standardized;
use newt_parallel::memory;
use newt_parallel::ranks::{first_of_ranks, on_first_rank};

/// How files that are often mistaken for a table of text start.
const OTHER_FORMATS: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a ZIP archive, such as .xlsx, .ods or .npz"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"PAR1\x15", "a Parquet file"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh91AY", "compressed with bzip2"),
    (b"%%MatrixMarket", "a Matrix Market file"),
];

/// One rank's share of a table. The ranks' shares, in rank order, are in input order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// The columns in use, in the file's order. There is at least one.
    pub columns: Vec<Column>,
    /// For each of those columns, its values in this rank's good rows.
    pub values: Vec<Vec<f64>>,
    /// Which rows those are.
    pub rows: Rows,
}

#[derive(Serialize, Deserialize)]
enum Format {
    Text(Layout),
    Npy(Arrays),
}

/// Reads this rank's share of a table, and tells the user which columns and lines are used.
///
/// An input without a good row is an error.
///
/// Cost: a pass over the share and up to five small collectives. If a quoted field holds a line break, each
/// rank also scans the input before its share for quotes.
pub fn read(comm: &mut Comm, path: &InputPath, options: &TableOptions, demands: &Demands) -> Result<Table> {
    let input = comm.input(path)?;
    let (format, notices) = on_first_rank(comm, || {
        let mut notices = Vec::new();
        Ok((sniff(&input, path.as_str(), options, &mut notices)?, notices))
    })?;
    if comm.rank() == 0 {
        notices.into_iter().for_each(|notice| comm.notice(notice));
    }
    match format {
        Format::Text(layout) => read_text(comm, &input, path.as_str(), layout, options, demands),
        Format::Npy(arrays) => arrays.read(comm, &input, path.as_str(), options, demands),
    }
}

fn sniff(input: &Input, path: &str, options: &TableOptions, notices: &mut Vec<String>) -> Result<Format> {
    let Some(first) = input.files().iter().position(|file| file.length > 0) else { bail!("{path} is empty") };
    let mut start = Vec::new();
    input.open(first)?.take(16).read_to_end(&mut start)?;
    if start.starts_with(npy::MAGIC) {
        return Ok(Format::Npy(Arrays::sniff(input, path, options, notices)?));
    }
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("{} is {format}; save the table as CSV or .npy, plain or gzipped", input.files()[first].name);
    }
    Ok(Format::Text(Layout::sniff(input, path, options, notices)?))
}

fn read_text(
    comm: &mut Comm,
    input: &Input,
    path: &str,
    layout: Layout,
    options: &TableOptions,
    demands: &Demands,
) -> Result<Table> {
    let (rank, ranks) = (comm.rank(), comm.ranks());
    let expected_rows = layout.expected_rows(input, ranks);
    memory::require(comm, layout.least_bytes(expected_rows), path)?;

    let parser = || Parser::new(&layout, options, demands, expected_rows as usize);
    let mut share = parser().parse_lines(input.share(rank, ranks))?;
    // Up to the first field with a line break, lines are rows. So what the first rank to stop saw is true.
    if first_of_ranks(comm, share.stopped_at_line_break())? == Some(true) {
        drop(share);
        let starts = comm.all_gather(&input.share(rank, ranks).next_line()?.map(|line| line.at))?;
        share = parse_records(parser(), input, &starts[rank..])?;
    }
    let (values, tally) = share.finish();
    let rows = tally.agree(comm, path, |at| line_of(input, at))?;
    Ok(Table { columns: layout.columns, values, rows })
}

/// Parses a share of a table whose fields hold line breaks. `starts` has the first line of this and each later share.
fn parse_records<'a>(parser: Parser<'a>, input: &Input, starts: &[Option<Position>]) -> Result<Parser<'a>> {
    let [Some(start), later @ ..] = starts else { return Ok(parser) };
    let end = later.iter().flatten().next().copied().unwrap_or(Position { file: usize::MAX, offset: 0 });
    parser.parse_records(input.lines(), *start..end)
}

/// A line as messages name it.
fn line_of(input: &Input, at: Position) -> Result<String> {
    Ok(format!("{}, line {}", input.files()[at.file].name, input.line_number(at)?))
}
