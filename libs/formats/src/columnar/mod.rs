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
use crate::driver::{Share, Tally};
use crate::parquet::{FieldType, Footer, is_parquet};
use crate::partitions::Partitions;
use crate::schema::{Content, Purpose, Schema, Traits};
use crate::selection::{Block, Selection};
use crate::text::cell::{Decimal, boolean};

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
    /// A Parquet file has none.
    npy: Option<Header>,
}

impl Columnar {
    /// Whether the first file has such a format.
    pub fn is_format_of(input: &Input) -> Result<bool> {
        let Some(first) = first_file(input) else { return Ok(false) };
        let mut start = Vec::new();
        Ok(is_parquet(input, first)? || {
            input.open(first)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
            start == MAGIC
        })
    }

    /// Reads every file's header or footer.
    pub fn open(input: &Input, purpose: Purpose) -> Result<(Self, Schema<'static>)> {
        let has_header = is_parquet(input, first_file(input).unwrap_or(0))?;
        let mut schema = Schema { has_header, ..Schema::default() };
        let parts = if schema.has_header {
            parquet_parts(input, &mut schema)?
        } else {
            npy_parts(input, purpose, &mut schema)?
        };
        schema.width = schema.columns.len();
        schema.rows = Some(parts.iter().fold(0, |sum, part| part.rows.saturating_add(sum)));
        Ok((Self { parts, width: schema.width }, schema))
    }

    /// The rows of all files. Those that a file is too short for are left for the parser to report.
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
    ) -> Result<(Block, Tally)> {
        let total: u128 = self.parts.iter().map(|part| u128::from(part.rows)).sum();
        let bounds = [share.index, share.index + 1].map(|index| total * index as u128 / share.count as u128);
        let (mut block, mut tally) = selection.start((bounds[1] - bounds[0]) as usize);
        let mut base = 0;
        for part in &self.parts {
            let [from, to] = bounds.map(|row| row.saturating_sub(base).min(part.rows.into()) as u64);
            base += u128::from(part.rows);
            if from < to && !tally.has_failed() {
                let appended =
                    self.append(input, part, from..to, selection, partitions, &mut block.numbers)?;
                let first = Position { file: part.file, offset: from };
                check::keep_good_rows(
                    selection,
                    first,
                    (to - from) as usize,
                    appended,
                    &mut block,
                    &mut tally,
                );
            }
        }
        Ok((block, tally))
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
        let (own_labels, folder_labels): (Vec<_>, Vec<_>) = selection
            .labels
            .iter()
            .map(|(column, _)| column)
            .zip(&mut labels)
            .partition(|(column, _)| is_own(column));
        if let Some(header) = &part.npy {
            let mut values = vec![Vec::new(); own_labels.len()];
            let columns = own_labels.iter().map(|(column, _)| *column).zip(&mut values).chain(own_numbers);
            let columns = columns.map(|(column, to)| (column.number - 1, to)).collect();
            Array { input, file: part.file, header }.append(rows.clone(), columns)?;
            for ((_, to), values) in own_labels.into_iter().zip(values) {
                values.into_iter().for_each(|value| to.push_real(value));
            }
        } else {
            let (footer, name) = (Footer::read(input, part.file)?, &input.files()[part.file].name);
            ensure!(footer.rows() == part.rows, "{name} changed while it was being read");
            let field = |column: &Column| {
                let mut fields =
                    footer.fields().iter().map(|field| Some(&field.name) == column.name.as_ref());
                let found = if fields.clone().nth(column.number - 1) == Some(true) {
                    Some(column.number - 1)
                } else {
                    fields.position(|is_named| is_named)
                };
                found.with_context(|| {
                    format!("{name} lacks column {column}, which other parts have; see --columns")
                })
            };
            for (column, to) in own_numbers {
                if footer
                    .append_numbers(field(column)?, rows.clone(), to, |values| selection.allows_all(values))?
                {
                    checked.insert(column.number);
                }
            }
            for (column, to) in own_labels {
                footer.append_labels(field(column)?, rows.clone(), to)?;
            }
        }
        let folder = |column: &Column| partitions.get(part.file, column.number - 1 - self.width).text;
        for (column, to) in folder_numbers {
            let value = Decimal::Point.read(folder(column)).or(boolean(folder(column))).unwrap_or(f64::NAN);
            to.extend(repeat_n(value, (rows.end - rows.start) as usize));
        }
        for (column, to) in folder_labels {
            rows.clone().for_each(|_| to.push(folder(column)));
        }
        let mut columns = selection.numbers.iter().zip(numbers);
        let are_allowed = columns.all(|(column, values)| {
            checked.contains(&column.number) || selection.allows_all(&values[known..])
        });
        Ok(Appended { labels, are_allowed })
    }
}

fn first_file(input: &Input) -> Option<usize> {
    input.files().iter().position(|file| file.length > 0)
}

fn npy_parts(input: &Input, purpose: Purpose, schema: &mut Schema) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for (index, file) in input.files().iter().enumerate().filter(|(_, file)| file.length > 0) {
        let mut header = Header::read(input.open(index)?).with_context(|| file.name.clone())?;
        if matches!(purpose, Purpose::Vector) && header.rows == 1 && input.files().len() == 1 {
            (header.rows, header.width) = (header.width as u64, 1);
        }
        if parts.is_empty() {
            schema.columns = (1..=header.width).map(|number| Column { number, name: None }).collect();
            schema.traits =
                vec![Traits { content: Content::Numbers, is_whole: false, is_index: false }; header.width];
        }
        let (expected, found) = (schema.columns.len(), header.width);
        ensure!(
            found == expected,
            "{}: expected {expected} columns as in the first part, found {found}",
            file.name
        );
        parts.push(Part { file: index, rows: header.rows, npy: Some(header) });
    }
    Ok(parts)
}

/// The files' columns are matched by name, since their order and their types may differ.
fn parquet_parts(input: &Input, schema: &mut Schema) -> Result<Vec<Part>> {
    let (mut parts, mut places) = (Vec::new(), HashMap::new());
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
            let traits =
                Traits { content, is_whole: field.kind == FieldType::Integer, is_index: field.is_index };
            match places.get(&field.name).filter(|_| file > 0).map(|&place: &usize| &mut schema.traits[place])
            {
                Some(known)
                    if known.content == Content::Nothing
                        || !known.content.is_numeric() && content.is_numeric() =>
                {
                    *known = traits;
                }
                Some(_) => {}
                None => {
                    places.insert(field.name.clone(), schema.columns.len());
                    schema
                        .columns
                        .push(Column { number: schema.columns.len() + 1, name: Some(field.name.clone()) });
                    schema.traits.push(traits);
                }
            }
        }
        parts.push(Part { file, rows: footer.rows(), npy: None });
    }
    Ok(parts)
}
