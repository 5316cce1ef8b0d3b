//! Reads a vector: a Matrix Market file with one row or column, a bare list of values, or a column of a table. Such a
//! file or table may also have several vectors as its columns.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use newt::mapreduce::Jobs;
use newt::{Comm, Input, InputPath, Result};
use newt_parallel::memory;
use newt_parallel::partition::Partition;
use newt_parallel::partitioned::{Outbox, Partitioned};
use newt_parallel::ranks::{first_of_ranks, on_first_rank};
use newt_parallel::route::{self, Entry};
use serde::{Deserialize, Serialize};

use crate::columnar::FileFormat;
use crate::columns::{list, select, select_one};
use crate::driver::{self, ParsedSplit};
use crate::entries::{Entries, Header, List, next_data, values};
use crate::options::Dialect;
use crate::reader::Reader;
use crate::schema::{Content, Purpose, Schema};
use crate::selection::{Block, Selection};
use crate::text::fields::Separator;
use crate::text::head::HEAD_BYTES;

/// The values that R's `write` puts on a line.
const VALUES_PER_LINE_IN_R: usize = 5;
/// How many lines are inspected to tell a bare list from a table.
const FIRST_LINES: usize = 20;
/// Each vector takes memory even if the file lists none of its entries.
const MAX_VECTORS: usize = 10_000;

/// The command-line options of a program that reads a vector.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct VectorOptions {
    /// The column of a table that is the vector, by name or 1-based number [default: the only one with numbers]
    #[arg(long, value_name = "COLUMN")]
    columns: Option<String>,
    #[command(flatten)]
    dialect: Dialect,
}

#[derive(Serialize, Deserialize)]
enum Source {
    Entries(Entries),
    /// The reader selects this many columns of values, and then any column that numbers the rows.
    Table(Box<Reader>, usize),
}

/// How many vectors an input may have.
#[derive(Clone, Copy, PartialEq)]
enum Count {
    One,
    Any,
}

impl Source {
    fn open(input: &Input, path: &str, length: usize, options: &VectorOptions, count: Count) -> Result<Self> {
        let format = FileFormat::of(input)?;
        if format == FileFormat::Text {
            if let Some(entries) = Entries::if_matrix(input, path)? {
                let Header { rows, columns, .. } = entries.header;
                if count == Count::Any && rows.min(columns) > 1 {
                    ensure!(rows == length, entries.refuse(&format!("expected {length} rows, found {rows}")));
                    ensure!(columns <= MAX_VECTORS, entries.refuse(&too_many(columns)));
                    return Ok(Self::Entries(entries));
                }
                let shape = format!("expected a vector, found a {rows} x {columns} matrix");
                ensure!(rows.min(columns) <= 1, entries.refuse(&shape));
                let found = rows * columns;
                ensure!(found == length, entries.refuse(&format!("expected {length} values, found {found}")));
                return Ok(Self::Entries(entries));
            }
            if *options == VectorOptions::default()
                && let Some(list) = as_list(input)?
            {
                let entries = Entries::list(input, path, length, list);
                // Only the number of values tells R's five on a line from five columns.
                let is_table = count == Count::Any
                    && list.separator.is_some()
                    && entries.count(input.lines())? > length as u64;
                if !is_table {
                    return Ok(Self::Entries(entries));
                }
            }
        }
        let mut vectors = 0;
        let choose = |schema: &Schema, _: &mut _| {
            let (values, index) = choose(schema, path, options, count)?;
            ensure!(values.len() <= MAX_VECTORS, "{path}: {}", too_many(values.len()));
            vectors = values.len();
            Ok(Selection {
                numbers: schema.columns_at(values.into_iter().chain(index)),
                ..Selection::default()
            })
        };
        let reader = Reader::open(input, path, format, &options.dialect, Purpose::Vector, choose)?;
        Ok(Self::Table(Box::new(reader), vectors))
    }
}

fn too_many(columns: usize) -> String {
    format!("expected at most {MAX_VECTORS} columns, found {columns}")
}

/// The form of a bare list, if the first lines show one: a value a line, five a line, or all on one line.
fn as_list(input: &Input) -> Result<Option<List>> {
    let (mut lines, mut first) = (input.lines(), Vec::new());
    while first.len() < FIRST_LINES
        && let Some((_, line)) = next_data(&mut lines)?
    {
        first.push(line);
        if first.len() > 1 && first.iter().any(|line| line.len() > HEAD_BYTES) {
            break;
        }
    }
    let count =
        |separator: Separator, line: &[u8]| values(separator.split(line)).map(|values| values.len()).ok();
    let is_float = |line: &Vec<u8>| line.iter().any(|byte| b".eE".contains(byte));
    let several = |separator| Some(List { separator: Some(separator), may_have_header: false });
    Ok(match &first[..] {
        [] => Some(List { separator: None, may_have_header: false }),
        // Only the table reader handles decimal commas.
        [line, rest @ ..] if count(Separator::Blanks, line) == Some(1) && !rest.concat().contains(&b',') => {
            Some(List { separator: None, may_have_header: line == b"0" && rest.iter().all(is_float) })
        }
        [line] => [Separator::Blanks, Separator::Comma, Separator::Semicolon]
            .into_iter()
            .find(|&separator| count(separator, line).is_some())
            .and_then(several),
        [line, ..] if count(Separator::Blanks, line) == Some(VALUES_PER_LINE_IN_R) => {
            several(Separator::Blanks)
        }
        _ => None,
    })
}

/// The indices of the columns of values, and that of a column that numbers the rows.
fn choose(
    schema: &Schema,
    path: &str,
    options: &VectorOptions,
    count: Count,
) -> Result<(Vec<usize>, Option<usize>)> {
    match (&options.columns, count) {
        (Some(one), Count::One) => {
            return Ok((vec![select_one(&schema.columns, "--columns", one, path)?], None));
        }
        (Some(list), Count::Any) => {
            let mut indices = select(&schema.columns, "--columns", &Vec::from_iter(list.split(',')), path)?;
            indices.sort_unstable();
            indices.dedup();
            return Ok((indices, None));
        }
        (None, _) => {}
    }
    let may_be_decimals = schema.width == 2
        && !schema.sample.is_empty()
        && schema.sample.iter().all(|row| row.is_one_decimal());
    ensure!(
        !may_be_decimals || schema.has_names(),
        "{path} may have two columns or decimal commas; give --columns, or --separator semicolon for decimal commas"
    );
    let has_values = |&index: &usize| {
        schema.traits[index].content.is_numeric() || schema.traits[index].content == Content::Measurements
    };
    let numeric: Vec<_> = (0..schema.width).filter(has_values).collect();
    let is_index = |&index: &usize| {
        let is_first_counter = index == 0 && schema.sample.len() > 2 && schema.counts_rows(0);
        numeric.len() > 1 && (schema.names_rows(index) || is_first_counter)
    };
    let (indices, others): (Vec<usize>, Vec<usize>) = numeric.iter().copied().partition(is_index);
    match others[..] {
        [] => bail!("{path} has no column of values; give --columns"),
        _ if others.len() == 1 || count == Count::Any => Ok((others, indices.first().copied())),
        _ => bail!("{path} has numbers in {}; choose one with --columns", list(&schema.columns_at(others))),
    }
}

/// The entries in a share of a table, from row `first` on. A column of row numbers must agree with the rows' order.
fn entries_of<'a>(
    block: &'a Block,
    first: usize,
    reader: &Reader,
    vectors: usize,
) -> Result<impl Iterator<Item = Entry> + use<'a>> {
    let path = &reader.path;
    if let Some((indices, column)) = block.numbers.get(vectors).zip(reader.selection.numbers.get(vectors)) {
        let counts_from =
            |base: usize| indices.iter().zip(first + base..).all(|(&index, row)| index == row as f64);
        ensure!(
            counts_from(0) || counts_from(1),
            "{path}: column {column} does not count the rows in their order; sort the rows by it, or give \
             --columns to take the values as they come"
        );
    }
    Ok(block.numbers[..vectors].iter().zip(0..).flat_map(move |(values, column)| {
        values.iter().zip(first as u32..).map(move |(&value, row)| Entry { row, column, value })
    }))
}

fn check_length(path: &str, length: usize, found: usize) -> Result<()> {
    ensure!(found == length, "{path}: expected {length} values, found {found}");
    Ok(())
}

fn as_column(entry: Entry) -> Entry {
    Entry { row: entry.row.max(entry.column), column: 0, ..entry }
}

fn add_up(own: Range<usize>, count: usize, lists: Vec<Vec<Entry>>) -> Vec<Vec<f64>> {
    let mut vectors = vec![vec![0.0; own.len()]; count];
    // A symmetric file's entry also goes to the owner of its mirror image.
    for Entry { row, column, value } in
        lists.into_iter().flatten().filter(|it| own.contains(&(it.row as usize)))
    {
        vectors[column as usize][row as usize - own.start] += value;
    }
    vectors
}

fn first_overflow(values: &[f64]) -> Option<usize> {
    values.iter().position(|value| !value.is_finite())
}

fn refuse_overflow<T>(vector: T, path: &str, row: Option<usize>) -> Result<T> {
    row.map_or(Ok(vector), |row| Err(anyhow!("{path}: the sum of the entries in row {} overflows", row + 1)))
}

/// Reads a vector with an entry for each row of `owners`, and gives this rank's entries.
///
/// Cost: up to two passes over the share. Each value travels once, to its owner.
pub fn read(
    comm: &mut Comm,
    path: &InputPath,
    owners: &Partition,
    options: &VectorOptions,
) -> Result<Vec<f64>> {
    Ok(read_on_ranks(comm, path, owners, options, Count::One)?.remove(0))
}

/// Like [`read`], at the same cost, for an input with one vector or several. `--columns` may name several too.
pub fn read_columns(
    comm: &mut Comm,
    path: &InputPath,
    owners: &Partition,
    options: &VectorOptions,
) -> Result<Vec<Vec<f64>>> {
    read_on_ranks(comm, path, owners, options, Count::Any)
}

fn read_on_ranks(
    comm: &mut Comm,
    path: &InputPath,
    owners: &Partition,
    options: &VectorOptions,
    count: Count,
) -> Result<Vec<Vec<f64>>> {
    let (input, path, own) = (comm.input(path)?, path.as_str(), owners.range(comm.rank()));
    let (count, lists) = match on_first_rank(comm, || {
        Source::open(&input, path, owners.rows(), options, count)
    })? {
        Source::Entries(entries) if entries.header.rows.min(entries.header.columns) > 1 => {
            let count = entries.header.columns;
            memory::require(comm, (size_of::<f64>() * count * own.len()) as u64, path)?;
            let mut lists = entries.on_ranks(comm, &input, owners, |entry| entry)?;
            if let Some(sign) = entries.header.mirror() {
                let mirrored = lists.iter().flatten().filter(|entry| entry.row != entry.column);
                lists.push(
                    mirrored.map(|entry| Entry { value: sign * entry.value, ..entry.transposed() }).collect(),
                );
            }
            (count, lists)
        }
        Source::Entries(entries) => (1, entries.on_ranks(comm, &input, owners, as_column)?),
        Source::Table(reader, count) => {
            driver::ranks::show_notices(comm, &reader.notices);
            let (block, rows, total) = reader.read_on_ranks(comm, &input)?;
            check_length(path, owners.rows(), total)?;
            let entries = entries_of(&block, rows.first(), &reader, count)?;
            (count, route::collect(comm, owners, route::from_iter(entries))?)
        }
    };
    let vectors = add_up(own.clone(), count, lists);
    let overflow = vectors.iter().filter_map(|vector| first_overflow(vector)).min();
    refuse_overflow(vectors, path, first_of_ranks(comm, overflow.map(|row| own.start + row))?)
}

/// Like [`read`], by MapReduce jobs. The result has a part for each range of `owners`.
///
/// Cost: four jobs.
pub fn read_by_jobs(
    jobs: &mut Jobs,
    path: &InputPath,
    owners: &Partition,
    options: &VectorOptions,
) -> Result<Partitioned<Vec<f64>>> {
    let (splits, path) = (jobs.lines(path)?, path.as_str());
    let (input, build) = (splits.input(), |part, lists| add_up(owners.range(part), 1, lists).remove(0));
    let vector = match Source::open(input, path, owners.rows(), options, Count::One)? {
        Source::Entries(entries) => entries.by_jobs(jobs, &splits, owners, as_column, build)?,
        Source::Table(reader, _) => {
            reader.notices.iter().for_each(|notice| jobs.notice(notice));
            let parsed = reader.read_by_jobs(jobs, &splits, Arc::new)?;
            check_length(path, owners.rows(), parsed.total())?;
            let send = |split: ParsedSplit<Arc<Block>>, outbox: &mut Outbox<Entry>| {
                let mut entries = entries_of(&split.content, split.first, &reader, 1)?;
                entries.try_for_each(|entry| outbox.push(owners.owner(entry.row as usize), entry))
            };
            Partitioned::scatter_from(jobs, "place the values", parsed, send, |part, lists| {
                Ok(build(part, lists))
            })?
        }
    };
    let overflows = vector.map_collect(jobs, "check the values", |values| first_overflow(values))?;
    let overflow = (0..).zip(overflows).find_map(|(part, row)| Some(owners.range(part).start + row?));
    refuse_overflow(vector, path, overflow)
}

/// Like [`read`], on one thread, for programs in which every task needs the whole vector.
pub fn read_whole(jobs: &Jobs, path: &InputPath, length: usize, options: &VectorOptions) -> Result<Vec<f64>> {
    let (input, path) = (&jobs.input(path)?, path.as_str());
    let mut vector = vec![0.0; length];
    let mut add = |entry: Entry| vector[as_column(entry).row as usize] += entry.value;
    match Source::open(input, path, length, options, Count::One)? {
        Source::Entries(entries) => entries.for_each(input, |_, entry| add(entry))?,
        Source::Table(reader, _) => {
            reader.notices.iter().for_each(|notice| jobs.notice(notice));
            let block = reader.read_whole(input)?;
            check_length(path, length, block.numbers[0].len())?;
            entries_of(&block, 0, &reader, 1)?.for_each(add);
        }
    }
    let overflow = first_overflow(&vector);
    refuse_overflow(vector, path, overflow)
}
