//! Reads tables of numbers as people save them: delimited text, `.npy` or Parquet, in one file or many.
//!
//! Rank 0 works out the layout from the first rows, and each rank then parses its own share. Every rank must
//! make the same calls, and for bad input every rank gets the same error: the first fault in the input, with
//! its file, line and column.

mod choice;
mod lines;
mod standardize;

use std::sync::Arc;

use anyhow::ensure;
use newt::mapreduce::{Dataset, Jobs, Records, Source};
use newt::{Comm, Input, InputPath, Result};
use newt_parallel::engine::EngineName;
use newt_parallel::memory;
use newt_parallel::partitioned::Record;
use newt_parallel::ranks::on_first_rank;

pub use self::lines::{read_line_splits, read_lines};
#[doc(hidden)]
pub use self::standardize::Scales;
pub use self::standardize::standardized;
use crate::Labels;
use crate::columnar::FileFormat;
pub use crate::columns::Column;
pub use crate::driver::Rows;
use crate::driver::{self, NoRows};
#[doc(hidden)]
pub use crate::driver::{ParsedSplit, ParsedSplits};
use crate::options::ColumnRules;
pub use crate::options::{Demands, TableOptions};
use crate::reader::Reader;
use crate::schema::Purpose;

/// One rank's share of a table. The ranks' shares, in rank order, are in input order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// The columns in use, in the file's order. There is at least one.
    pub columns: Vec<Column>,
    /// For each column in use, its values in this rank's good rows.
    pub values: Vec<Vec<f64>>,
    /// The numbers of this rank's rows.
    pub rows: Rows,
    /// The column that [`read_keyed`] was asked for.
    pub keys: Option<Keys>,
}

/// The column that identifies the rows.
#[derive(Clone, Debug)]
pub struct Keys {
    /// The column's number and name.
    pub column: Column,
    /// The key of each of this rank's rows, the skipped ones included.
    pub labels: Labels,
}

/// Reads this rank's share of a table, and tells the user which columns and lines are used.
///
/// An input without a good row is an error.
///
/// Cost: a pass over the share and up to five small collectives. If a quoted field holds a line break, each
/// rank also scans the input before its share for quotes.
pub fn read(comm: &mut Comm, path: &InputPath, options: &TableOptions, demands: &Demands) -> Result<Table> {
    read_keyed(comm, path, options, demands, None)
}

/// Like [`read`], at the same cost. The column that `key` names is kept as it is written, and is not among the values.
pub fn read_keyed(
    comm: &mut Comm,
    path: &InputPath,
    options: &TableOptions,
    demands: &Demands,
    key: Option<&str>,
) -> Result<Table> {
    let (input, path) = (comm.input(path)?, path.as_str());
    let reader = on_first_rank(comm, || open(&input, path, options, demands, key))?;
    driver::ranks::show_notices(comm, &reader.notices);
    memory::require(comm, reader.min_bytes(&input, comm.ranks()), path)?;
    let (mut block, rows, total) = reader.read_on_ranks(comm, &input)?;
    ensure!(total > rows.total_skipped(), NoRows(path.into()));
    let (columns, key) = columns_of(reader);
    let keys = key.zip(block.labels.pop()).map(|(column, labels)| Keys { column, labels });
    Ok(Table { columns, values: block.numbers, rows, keys })
}

/// Reads a table as [`read`] does, for a MapReduce program: each record is a row, in input order.
///
/// Cost: three jobs.
pub fn read_rows(
    jobs: &mut Jobs,
    path: &InputPath,
    options: &TableOptions,
    demands: &Demands,
) -> Result<Dataset<Vec<f64>>> {
    let (.., parsed) =
        read_splits(jobs, EngineName::Mapreduce, path, options, demands, None, |values, _| Arc::new(values))?;
    jobs.map_only("make rows", &parsed, |_, split, out: &mut Records<Vec<f64>>| {
        let (columns, rows) = (&split.content, split.content.first().map_or(0, Vec::len));
        (0..rows).try_for_each(|row| out.push(columns.iter().map(|column| column[row]).collect()))
    })
}

/// Like [`read_keyed`], by MapReduce jobs. `keep` gets each split's values, by column, and its keys. Returns the
/// columns in use, the key's column, and what `keep` made.
///
/// Cost: two jobs. If a quoted field holds a line break, three more, in which each task also scans the input before
/// its split for quotes.
pub fn read_splits<T: Record + Clone>(
    jobs: &mut Jobs,
    engine: EngineName,
    path: &InputPath,
    options: &TableOptions,
    demands: &Demands,
    key: Option<&str>,
    keep: impl Fn(Vec<Vec<f64>>, Option<Labels>) -> T + Sync,
) -> Result<(Vec<Column>, Option<Column>, ParsedSplits<T>)> {
    let (splits, path) = (jobs.lines(path)?, path.as_str());
    let input = splits.input();
    let reader = open(input, path, options, demands, key)?;
    reader.notices.iter().for_each(|notice| jobs.notice(notice));
    let shares = engine.shares(jobs, splits.splits()?);
    memory::require_within(jobs.memory_limit(), reader.min_bytes(input, shares), path)?;
    let parsed = reader.read_by_jobs(jobs, &splits, |mut block| keep(block.numbers, block.labels.pop()))?;
    ensure!(parsed.total() > 0, NoRows(path.into()));
    let (columns, key) = columns_of(reader);
    Ok((columns, key, parsed))
}

fn open(
    input: &Input,
    path: &str,
    options: &TableOptions,
    demands: &Demands,
    key: Option<&str>,
) -> Result<Reader> {
    ensure!(input.files().iter().any(|file| file.length > 0), "{path} is empty");
    let purpose = Purpose::Table { is_legacy: options.column_rules == ColumnRules::Legacy };
    Reader::open(input, path, FileFormat::of(input)?, &options.dialect, purpose, |schema, notices| {
        choice::choose(schema, path, options, demands, key, notices)
    })
}

fn columns_of(Reader { mut selection, .. }: Reader) -> (Vec<Column>, Option<Column>) {
    (selection.numbers, selection.labels.pop().map(|(column, _)| column))
}
