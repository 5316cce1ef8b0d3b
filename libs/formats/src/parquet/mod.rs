//! Reads ranges of rows from the columns of a Parquet file.

mod chunk;
mod column;
mod errors;
mod huge_pages;
mod pages;
mod schema;
#[cfg(test)]
mod tests;
mod values;

use std::cell::Cell;
use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use newt::Input;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use self::column::Column;
use self::errors::{damaged, explain, without_panic};
use self::pages::FIRST_THRIFT_BYTE;
pub use self::schema::{Field, FieldType};
use self::schema::{RangeIndex, ValueType};
use crate::Labels;

/// The first and last bytes of a Parquet file.
const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";
/// The footer's length and the magic bytes.
const TAIL_BYTES: u64 = 8;
/// A file with encrypted columns and a readable footer has a signature after that footer.
const SIGNATURE_BYTES: usize = 28;
const ENCRYPTED: &str = "it is an encrypted Parquet file; save a copy without encryption";

/// Whether a file is Parquet, by its magic bytes. A file that is cut off, or is named `.parquet` and lacks those bytes,
/// counts too, so that [`Footer::read`] reports the damage. An encrypted file is an error.
pub fn is_parquet(input: &Input, file: usize) -> Result<bool> {
    let head = read_range(input, file, 0..MAGIC.len() as u64 + 1)?;
    let stored = &input.files()[file];
    let ends_with = |magic| anyhow::Ok(Tail::read(input, file)?.is_some_and(|tail| tail.magic == magic));
    let is_encrypted = head.starts_with(ENCRYPTED_MAGIC) && ends_with(ENCRYPTED_MAGIC)?;
    ensure!(!is_encrypted, "cannot read {}: {ENCRYPTED}", stored.name);
    Ok(stored.name.ends_with(".parquet")
        || match head.strip_prefix(MAGIC) {
            Some([] | [FIRST_THRIFT_BYTE]) => true,
            Some(_) => ends_with(MAGIC)?,
            None => false,
        })
}

/// The metadata of one Parquet file, through which its columns are read.
///
/// Every error names the file. After an error, the appended values are incomplete.
#[derive(Debug)]
pub struct Footer {
    input: Input,
    file: usize,
    metadata: ParquetMetaData,
    fields: Vec<Field>,
    /// For each field, the type of its values, and which chunk of a row group holds them.
    columns: Vec<(ValueType, usize)>,
    /// A pandas index that is described and not stored. It is the last field, and has no entry in `columns`.
    range: Option<RangeIndex>,
}

impl Footer {
    /// Reads the footer of one of the input's files, and checks its counts and sizes against each other.
    pub fn read(input: &Input, file: usize) -> Result<Footer> {
        let read = || {
            let tail =
                Tail::read(input, file)?.filter(|it| [MAGIC, ENCRYPTED_MAGIC].contains(&&it.magic[..]));
            let tail = tail.context("it does not end as a Parquet file does, so it is cut off or damaged")?;
            ensure!(tail.magic == MAGIC, ENCRYPTED);
            let metadata = decode(&read_range(input, file, tail.footer.clone())?)?;
            check(&metadata, tail.footer.start)?;
            let (mut fields, columns) = schema::fields_of(metadata.file_metadata());
            let range = RangeIndex::of(metadata.file_metadata())
                .filter(|it| fields.iter().all(|field| field.name != it.name));
            let name = range.as_ref().map(|range| range.name.clone());
            fields.extend(name.map(|name| Field { name, kind: FieldType::Integer, is_index: true }));
            Ok(Footer { input: input.clone(), file, metadata, fields, columns, range })
        };
        without_panic(read).with_context(|| format!("cannot read {}", input.files()[file].name))
    }

    /// The top-level fields, in the file's order.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows() as u64
    }

    /// Appends a field's values in these rows as numbers. A null is NaN, as is text that is no plain number.
    /// Booleans are 0 and 1. A [nested](FieldType::Nested) field or one of [another type](FieldType::Other) is an error.
    ///
    /// Returns true if all values were seen to pass `is_valid`, which gets each batch while it is in the CPU's cache.
    pub fn append_numbers(
        &self,
        field: usize,
        rows: Range<u64>,
        to: &mut Vec<f64>,
        is_valid: impl Fn(&[f64]) -> bool,
    ) -> Result<bool> {
        if let Some(range) = self.range.as_ref().filter(|_| field == self.columns.len()) {
            to.extend(rows.map(|row| range.at(row) as f64));
            return Ok(false);
        }
        let room = to.spare_capacity_mut();
        let filled = room.len().min(rows.end.saturating_sub(rows.start) as usize);
        huge_pages::advise(&mut room[..filled]);
        let passed = Cell::new(0);
        let inspect = |values: &[f64]| {
            passed.set(passed.get() + if is_valid(values) { values.len() as u64 } else { 0 })
        };
        self.with_column(field, rows.clone(), &inspect, |column, kind| {
            values::append_numbers(column, kind, to)
        })?;
        Ok(rows.start + passed.get() == rows.end)
    }

    /// Appends a field's values in these rows as labels. A null or NaN is an empty label, and a whole number is an
    /// integer if its type holds it exactly. Booleans, UUIDs, dates and timestamps are spelled as pandas prints them,
    /// timestamps with a time zone in UTC. Bytes without a declared type, as Impala writes strings, must be UTF-8.
    pub fn append_labels(&self, field: usize, rows: Range<u64>, to: &mut Labels) -> Result<()> {
        if let Some(range) = self.range.as_ref().filter(|_| field == self.columns.len()) {
            rows.for_each(|row| to.push_integer(range.at(row)));
            return Ok(());
        }
        self.with_column(field, rows, &|_| {}, |column, kind| values::append_labels(column, kind, to))
    }

    fn with_column(
        &self,
        field: usize,
        rows: Range<u64>,
        inspect: &dyn Fn(&[f64]),
        read: impl FnOnce(&Column, ValueType) -> Result<()>,
    ) -> Result<()> {
        let ((kind, chunk), file) = (self.columns[field], &self.input.files()[self.file].name);
        ensure!(rows.end <= self.rows(), "{file} has {} rows, not {}", self.rows(), rows.end);
        let Footer { input, metadata, .. } = self;
        let column = Column { input, file: self.file, metadata, chunk, rows, inspect };
        without_panic(|| read(&column, kind))
            .with_context(|| format!("cannot read the column {:?} of {file}", self.fields[field].name))
    }
}

/// The last bytes of a file.
struct Tail {
    footer: Range<u64>,
    magic: [u8; 4],
}

impl Tail {
    /// Returns `None` if the file is too short for a footer of the length that its last bytes declare.
    fn read(input: &Input, file: usize) -> Result<Option<Tail>> {
        let end = input.files()[file].length.saturating_sub(TAIL_BYTES);
        let bytes = read_range(input, file, end..end + TAIL_BYTES)?;
        let (&[length, magic], _) = bytes.as_chunks() else { return Ok(None) };
        let start = end.checked_sub(u32::from_le_bytes(length).into());
        Ok(start.filter(|&start| start >= MAGIC.len() as u64).map(|start| Tail { footer: start..end, magic }))
    }
}

fn read_range(input: &Input, file: usize, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.open_stored(file, range)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn decode(footer: &[u8]) -> Result<ParquetMetaData> {
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let decode = |bytes| ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options));
    // A signed footer decodes without its last bytes. Thrift ends with a zero, so few are decoded twice.
    let unsigned = &footer[..footer.len().saturating_sub(SIGNATURE_BYTES)];
    ensure!(!(unsigned.ends_with(&[0]) && decode(unsigned).is_ok()), ENCRYPTED);
    decode(footer).map_err(explain)
}

/// Checks the counts and offsets that later size an allocation or position a read. The chunks end at `data_end`.
fn check(metadata: &ParquetMetaData, data_end: u64) -> Result<()> {
    let mut rows = 0;
    for group in metadata.row_groups() {
        rows += i128::from(group.num_rows());
        ensure!(group.num_rows() >= 0, damaged("a row group has a negative number of rows"));
        // The chunks of an empty row group are never read, and some writers give them no offset.
        for chunk in group.columns().iter().filter(|_| group.num_rows() > 0) {
            let (name, Range { start, end }) = (chunk.column_path(), chunk::range_of(chunk));
            ensure!(chunk.file_path().is_none_or(str::is_empty), "its data is in other files; give those");
            ensure!(start < end && end <= data_end, damaged(format!("the column {name} lies outside it")));
            ensure!(
                chunk.column_descr().max_rep_level() > 0 || chunk.num_values() == group.num_rows(),
                damaged(format!("{name} has {} values for {} rows", chunk.num_values(), group.num_rows()))
            );
        }
    }
    let declared = metadata.file_metadata().num_rows();
    ensure!(rows == declared.into(), damaged(format!("it declares {declared} rows, and has {rows}")));
    Ok(())
}
