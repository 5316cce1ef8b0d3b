//! Formats with typed columns and a known number of rows: NumPy's `.npy` and Parquet. The files are stacked, and each
//! share is an equal range of their rows.

mod check;
mod npy;
mod npy_header;

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::iter::repeat_n;
use std::ops::Range;

use anyhow::{Context, ensure};
use newt::{Input, Position, Result};
use serde::{Deserialize, Serialize};

use self::check::Appended;
use self::npy::Array;
use self::npy_header::{Header, MAGIC};
use crate::Labels;
use crate::columns::Column;
use crate::driver::{RowCounts, Share};
use crate::parquet::{Field, FieldType, Footer, is_parquet};
use crate::partitions::Partitions;
use crate::schema::{ColumnTraits, Content, Purpose, Schema};
use crate::selection::{Block, Selection};
use crate::text::cell::{Decimal, boolean};

/// The files of a columnar input, whose headers or footers have been read.
#[derive(Serialize, Deserialize)]
pub struct Columnar {
    parts: Vec<Part>,
    /// How many columns the files have.
    width: usize,
}

#[derive(Serialize, Deserialize)]
struct Part {
    file: usize,
    rows: u64,
    /// The header of a `.npy` file, or `None` for Parquet.
    npy: Option<Header>,
}

/// How an input's files are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    Text,
    Npy,
    Parquet,
}

impl FileFormat {
    /// Detects the format from the first file that is not empty.
    pub fn of(input: &Input) -> Result<Self> {
        let Some(first) = input.files().iter().position(|file| file.length > 0) else {
            return Ok(Self::Text);
        };
        if is_parquet(input, first)? {
            return Ok(Self::Parquet);
        }
        let mut start = Vec::new();
        input.open(first)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
        Ok(if start == MAGIC { Self::Npy } else { Self::Text })
    }
}

impl Columnar {
    /// Reads every file's header or footer.
    pub fn open(input: &Input, format: FileFormat, purpose: Purpose) -> Result<(Self, Schema<'static>)> {
        let mut schema = Schema { has_header: format == FileFormat::Parquet, ..Schema::default() };
        let parts = if format == FileFormat::Parquet {
            parquet_parts(input, &mut schema)?
        } else {
            npy_parts(input, purpose, &mut schema)?
        };
        schema.width = schema.columns.len();
        schema.rows = Some(parts.iter().fold(0, |sum, part| part.rows.saturating_add(sum)));
        Ok((Self { parts, width: schema.width }, schema))
    }

    /// The number of rows in all files that are as long as their headers declare. The parser reports the other files.
    pub fn certain_rows(&self, input: &Input) -> u64 {
        let is_there = |part: &&Part| part.npy.is_none_or(|npy| npy.end() <= input.files()[part.file].length);
        self.parts.iter().filter(is_there).fold(0, |sum, part| part.rows.saturating_add(sum))
    }

    pub fn parse(
        &self,
        input: &Input,
        share: &Share,
        selection: &Selection,
        partitions: &Partitions,
    ) -> Result<(Block, RowCounts)> {
        let total: u128 = self.parts.iter().map(|part| u128::from(part.rows)).sum();
        let bounds = [share.index, share.index + 1].map(|index| total * index as u128 / share.count as u128);
        let (mut block, mut counts) = selection.start((bounds[1] - bounds[0]) as usize);
        let mut base = 0;
        for part in &self.parts {
            let [from, to] = bounds.map(|row| row.saturating_sub(base).min(part.rows.into()) as u64);
            base += u128::from(part.rows);
            if from < to && !counts.has_failed() {
                let appended =
                    self.append(input, part, from..to, selection, partitions, &mut block.numbers)?;
                let first = Position { file: part.file, offset: from };
                check::keep_good_rows(selection, first, appended, &mut block, &mut counts);
            }
        }
        Ok((block, counts))
    }

    /// Appends some of a file's rows to `numbers`.
    fn append(
        &self,
        input: &Input,
        part: &Part,
        rows: Range<u64>,
        selection: &Selection,
        partitions: &Partitions,
        numbers: &mut [Vec<f64>],
    ) -> Result<Appended> {
        let mut labels = vec![Labels::default(); selection.labels.len()];
        // The columns of numbers that were checked while they were decoded.
        let (known, mut checked) = (numbers.first().map_or(0, Vec::len), HashSet::new());
        let is_own = |column: &Column| column.number <= self.width;
        let (own_numbers, folder_numbers): (Vec<_>, Vec<_>) =
            selection.numbers.iter().zip(numbers.iter_mut()).partition(|(column, _)| is_own(column));
        let label_columns = selection.labels.iter().map(|(column, _)| column).zip(&mut labels);
        let (own_labels, folder_labels): (Vec<_>, Vec<_>) = label_columns.partition(|(it, _)| is_own(it));
        if let Some(header) = &part.npy {
            let mut values = vec![Vec::new(); own_labels.len()];
            let columns = own_labels.iter().map(|(column, _)| *column).zip(&mut values).chain(own_numbers);
            let columns = columns.map(|(column, to)| (column.number - 1, to)).collect();
            Array { input, file: part.file, header }.append(rows.clone(), columns)?;
            for ((_, to), values) in own_labels.into_iter().zip(values) {
                values.into_iter().for_each(|value| to.push_float(value, f64::MANTISSA_DIGITS));
            }
        } else {
            let (footer, name) = (Footer::read(input, part.file)?, &input.files()[part.file].name);
            ensure!(footer.rows() == part.rows, "{name} changed while it was being read");
            let field = |column: &Column| {
                let is_named = |field: &Field| Some(&field.name) == column.name.as_ref();
                let aligned =
                    Some(column.number - 1).filter(|&at| footer.fields().get(at).is_some_and(is_named));
                let found = aligned.or_else(|| footer.fields().iter().position(is_named));
                found.with_context(|| {
                    format!("{name} lacks column {column}, which other parts have; see --columns")
                })
            };
            for (column, to) in own_numbers {
                if footer.append_numbers(field(column)?, rows.clone(), to, |it| selection.allows_all(it))? {
                    checked.insert(column.number);
                }
            }
            for (column, to) in own_labels {
                footer.append_labels(field(column)?, rows.clone(), to)?;
            }
        }
        let count = (rows.end - rows.start) as usize;
        let folder = |column: &Column| partitions.get(part.file, column.number - 1 - self.width).text;
        for (column, to) in folder_numbers {
            let value = Decimal::Point.read(folder(column)).or(boolean(folder(column))).unwrap_or(f64::NAN);
            to.extend(repeat_n(value, count));
        }
        for (column, to) in folder_labels {
            rows.clone().for_each(|_| to.push(folder(column)));
        }
        let mut columns = selection.numbers.iter().zip(numbers);
        let are_allowed = columns.all(|(column, values)| {
            checked.contains(&column.number) || selection.allows_all(&values[known..])
        });
        Ok(Appended { count, labels, are_allowed })
    }
}

fn npy_parts(input: &Input, purpose: Purpose, schema: &mut Schema) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for (index, file) in input.files().iter().enumerate().filter(|(_, file)| file.length > 0) {
        let mut header = Header::read(input.open(index)?).with_context(|| file.name.clone())?;
        if matches!(purpose, Purpose::Vector) && header.rows == 1 && input.files().len() == 1 {
            (header.rows, header.width) = (header.width as u64, 1);
        }
        if parts.is_empty() {
            let traits = ColumnTraits { content: Content::Numbers, is_whole: false, is_index: false };
            (0..header.width).for_each(|_| schema.push(None, traits));
        }
        let (expected, found) = (schema.columns.len(), header.width);
        let name = &file.name;
        ensure!(found == expected, "{name}: expected {expected} columns as in the first part, found {found}");
        parts.push(Part { file: index, rows: header.rows, npy: Some(header) });
    }
    Ok(parts)
}

/// Reads the footers. The files' columns are matched by name, since their order and their types may differ.
fn parquet_parts(input: &Input, schema: &mut Schema) -> Result<Vec<Part>> {
    let (mut parts, mut indices) = (Vec::new(), HashMap::<String, usize>::new());
    for file in 0..input.files().len() {
        let footer = Footer::read(input, file)?;
        for field in footer.fields() {
            let content = match field.kind {
                FieldType::Integer | FieldType::Real => Content::Numbers,
                FieldType::Boolean => Content::Booleans,
                FieldType::Text | FieldType::Other => Content::Text,
                FieldType::Nested => Content::Nested,
                FieldType::Null => Content::Nothing,
            };
            let traits = ColumnTraits {
                content,
                is_whole: field.kind == FieldType::Integer,
                is_index: field.is_index,
            };
            if let Some(&index) = indices.get(&field.name).filter(|_| file > 0) {
                let known = &mut schema.traits[index];
                if known.content == Content::Nothing || !known.content.is_numeric() && content.is_numeric() {
                    *known = traits;
                }
            } else {
                indices.insert(field.name.clone(), schema.columns.len());
                schema.push(Some(field.name.clone()), traits);
            }
        }
        parts.push(Part { file, rows: footer.rows(), npy: None });
    }
    Ok(parts)
}
