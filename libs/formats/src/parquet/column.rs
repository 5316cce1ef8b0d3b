//! Decodes a range of rows of one column, a batch at a time.

use std::ops::Range;

use anyhow::{Result, ensure};
use parquet::basic::Type as Physical;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::DataType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::chunk::{self, Chunk};
use super::errors::{damaged, explain};
use super::pages::Pages;

/// A batch stays in the processor's cache between being decoded and being converted.
const MAX_BATCH_ROWS: usize = 4096;

/// Some rows of a column that is not nested.
pub(super) struct Column<'a> {
    pub input: &'a newt::Input,
    pub file: usize,
    pub metadata: &'a ParquetMetaData,
    /// The column's index among the chunks of a row group.
    pub chunk: usize,
    pub rows: Range<u64>,
    /// Called with each batch that [`append`](Self::append) has converted.
    pub inspect: &'a dyn Fn(&[f64]),
}

/// The values of consecutive rows.
pub(super) struct Batch<'a, T> {
    /// The values that are not null.
    values: &'a [T],
    /// If any row is null, 0 for each null and 1 for each value.
    levels: Option<&'a [i16]>,
}

impl<'a, T> Batch<'a, T> {
    fn iter(&self) -> impl Iterator<Item = Option<&'a T>> {
        let (mut values, levels) = (self.values.iter(), self.levels);
        let rows = 0..levels.map_or(values.len(), <[_]>::len);
        rows.map(move |row| if levels.is_none_or(|levels| levels[row] == 1) { values.next() } else { None })
    }
}

type Consumer<'a, T> = dyn FnMut(Batch<T>) -> Result<()> + 'a;

impl Column<'_> {
    pub fn physical_type(&self) -> Physical {
        self.metadata.file_metadata().schema_descr().column(self.chunk).physical_type()
    }

    /// Calls `each` with every row's value, or with none for a null.
    pub fn for_each<T: DataType>(&self, mut each: impl FnMut(Option<&T::T>) -> Result<()>) -> Result<()> {
        self.read::<T>(&mut |batch| batch.iter().try_for_each(&mut each))
    }

    /// Appends every row's value as a number, or NaN for a null.
    pub fn append<T: DataType>(&self, to: &mut Vec<f64>, number: impl Fn(&T::T) -> f64) -> Result<()> {
        self.read::<T>(&mut |batch| {
            let known = to.len();
            match batch.levels {
                None => to.extend(batch.values.iter().map(&number)),
                Some(_) => to.extend(batch.iter().map(|value| value.map_or(f64::NAN, &number))),
            }
            (self.inspect)(&to[known..]);
            Ok(())
        })
    }

    fn read<T: DataType>(&self, consume: &mut Consumer<T::T>) -> Result<()> {
        let (Column { input, file, metadata, .. }, mut end) = (self, 0);
        for group in metadata.row_groups() {
            let start = end;
            end += group.num_rows() as u64;
            let within = |row: u64| (row.clamp(start, end) - start) as usize;
            let rows = within(self.rows.start)..within(self.rows.end);
            if !rows.is_empty() {
                let metadata = group.column(self.chunk);
                let chunk = Chunk::new(input.open_stored(*file, chunk::range_of(metadata))?);
                read_chunk::<T>(&chunk, metadata, rows, consume)?;
            }
        }
        Ok(())
    }
}

/// Decodes some rows of a chunk. The pages before them are skipped, and those after them are not fetched.
pub(super) fn read_chunk<T: DataType>(
    chunk: &Chunk,
    metadata: &ColumnChunkMetaData,
    rows: Range<usize>,
    consume: &mut Consumer<T::T>,
) -> Result<()> {
    let explain = |error| chunk.failure().map_or_else(|| explain(error), anyhow::Error::from);
    let miscounted = || damaged("its pages and its footer disagree on the number of rows");
    let pages = Pages::new(chunk.clone(), metadata).map_err(explain)?;
    let mut reader = ColumnReaderImpl::<T>::new(metadata.column_descr_ptr(), Box::new(pages));
    ensure!(reader.skip_records(rows.start).map_err(explain)? == rows.start, miscounted());
    let (mut values, mut levels) = (Vec::new(), Vec::new());
    for first in rows.clone().step_by(MAX_BATCH_ROWS) {
        let wanted = MAX_BATCH_ROWS.min(rows.end - first);
        values.clear();
        levels.clear();
        let (found, ..) =
            reader.read_records(wanted, Some(&mut levels), None, &mut values).map_err(explain)?;
        ensure!(found == wanted, miscounted());
        let levels = (values.len() < wanted).then_some(&levels[..]);
        let are_valid = |levels: &[i16]| levels.iter().all(|level| matches!(level, 0 | 1));
        ensure!(levels.is_none_or(are_valid), damaged("a value is neither present nor null"));
        consume(Batch { values: &values, levels })?;
    }
    if rows.end as i64 == metadata.num_values() {
        ensure!(reader.skip_records(1).map_err(explain)? == 0, miscounted());
    }
    Ok(())
}
