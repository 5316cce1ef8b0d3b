//! Reads NumPy's `.npy` files. Each rank takes an equal range of the rows.

mod header;

use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Context, ensure};
use newt::{Comm, Input, Position, Result};
use serde::{Deserialize, Serialize};

use self::header::Header;
pub use self::header::MAGIC;
use super::columns::{Column, list, select};
use super::tally::Tally;
use super::{Demands, Table, TableOptions};
use newt_parallel::memory;

const BLOCK_BYTES: usize = 256 << 10;

/// The arrays of an input, which are stacked.
#[derive(Serialize, Deserialize)]
pub struct Arrays {
    /// With the index of each one's file.
    headers: Vec<(usize, Header)>,
    pub columns: Vec<Column>,
}

impl Arrays {
    pub fn sniff(
        input: &Input,
        path: &str,
        options: &TableOptions,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let mut headers: Vec<(usize, Header)> = Vec::new();
        for (index, file) in input.files().iter().enumerate().filter(|(_, file)| file.length > 0) {
            let header = Header::read(input.open(index)?).with_context(|| file.name.clone())?;
            let (found, expected) = (header.width, headers.first().map_or(header.width, |(_, it)| it.width));
            ensure!(
                found == expected,
                "{}: expected {expected} columns as in the first part, found {found}",
                file.name
            );
            headers.push((index, header));
        }
        let width = headers.first().map_or(0, |(_, header)| header.width);
        let mut columns: Vec<_> = (1..=width).map(|number| Column { number, name: None }).collect();
        ensure!(width > 0, "{path} has no columns");
        if !options.columns.is_empty() {
            columns = select(&columns, &options.columns, path)?;
        }
        notices.push(format!("using {} of {path}", list(&columns)));
        Ok(Self { headers, columns })
    }

    pub fn read(
        self,
        comm: &mut Comm,
        input: &Input,
        path: &str,
        options: &TableOptions,
        demands: &Demands,
    ) -> Result<Table> {
        let rows = self.share(comm.rank(), comm.ranks());
        memory::require(comm, self.bytes_of(input, &rows), path)?;
        let (values, tally) = self.parse(input, rows, options, demands)?;
        let rows = tally.agree(comm, path, |at| Ok(row_of(input, at)))?;
        Ok(Table { columns: self.columns, values, rows })
    }

    /// The rows of one of several equal parts.
    pub fn share(&self, part: usize, parts: usize) -> Range<u128> {
        let total: u128 = self.headers.iter().map(|(_, header)| u128::from(header.rows)).sum();
        total * part as u128 / parts as u128..total * (part + 1) as u128 / parts as u128
    }

    /// The memory that these rows take. A size that the files cannot hold is left for the reader to report.
    pub fn bytes_of(&self, input: &Input, rows: &Range<u128>) -> u64 {
        let is_there = self.headers.iter().all(|(file, header)| header.end() <= input.files()[*file].length);
        if is_there {
            (rows.end - rows.start) as u64 * (size_of::<f64>() * self.columns.len()) as u64
        } else {
            0
        }
    }

    /// The good ones of these rows, by column.
    pub fn parse(
        &self,
        input: &Input,
        Range { start: first, end }: Range<u128>,
        options: &TableOptions,
        demands: &Demands,
    ) -> Result<(Vec<Vec<f64>>, Tally)> {
        let (mut values, mut tally) =
            (vec![Vec::new(); self.columns.len()], Tally::new(options.skip_bad_rows));
        let mut base = 0;
        for (file, header) in &self.headers {
            let [from, to] = [first, end].map(|row| row.saturating_sub(base).min(header.rows.into()) as u64);
            base += u128::from(header.rows);
            if from < to && !tally.has_failed() {
                let (array, known) =
                    (Array { input, file: *file, header, columns: &self.columns }, values[0].len());
                match array.append(from..to, &mut values)? {
                    Some(fault) => _ = tally.fail(Position { file: *file, offset: u64::MAX }, fault),
                    None => array.drop_bad_rows(from, known, &mut values, demands, &mut tally),
                }
            }
        }
        values.iter_mut().for_each(Vec::shrink_to_fit);
        Ok((values, tally))
    }
}

/// A place as messages name it. Its offset is a row.
pub fn row_of(input: &Input, Position { file, offset: row }: Position) -> String {
    let name = &input.files()[file].name;
    if row == u64::MAX { name.clone() } else { format!("{name}, row {row} (counting from 0)") }
}

struct Array<'a> {
    input: &'a Input,
    file: usize,
    header: &'a Header,
    columns: &'a [Column],
}

impl Array<'_> {
    /// Appends some rows to `values`, or says how the file's size is wrong.
    fn append(&self, rows: Range<u64>, values: &mut [Vec<f64>]) -> Result<Option<String>> {
        let Header { width, element, is_by_column, .. } = *self.header;
        let (size, count) = (element.size, rows.end - rows.start);
        let declared = format!("the {} x {width} values that its header declares", self.header.rows);
        // A run is values that lie together: where it starts, its values per row, and which of them go where.
        let mut runs: Vec<(u64, usize, Vec<_>)> = Vec::new();
        let places = self.columns.iter().map(|column| column.number - 1).zip(values);
        if is_by_column {
            runs.extend(
                places.map(|(place, to)| (place as u64 * self.header.rows + rows.start, 1, vec![(0, to)])),
            );
        } else {
            runs.push((rows.start * width as u64, width, places.collect()));
        }

        let (mut cursor, mut block) = (None, Vec::new());
        for (first, stride, mut targets) in runs {
            let (start, row_bytes) = (self.header.start + first * size as u64, stride * size);
            let mut bytes = self.seek(cursor, start)?;
            let mut left = count * row_bytes as u64;
            while left > 0 {
                let wanted = left.min(BLOCK_BYTES.next_multiple_of(row_bytes) as u64);
                block.clear();
                if (bytes.by_ref().take(wanted).read_to_end(&mut block)? as u64) < wanted {
                    return Ok(Some(format!(": the file is truncated: it ends before {declared}")));
                }
                for (place, target) in &mut targets {
                    element.decode(&block[*place * size..], row_bytes, target);
                }
                left -= wanted;
            }
            cursor = Some((bytes, start + count * row_bytes as u64));
        }
        let has_more =
            rows.end == self.header.rows && self.seek(cursor, self.header.end())?.read(&mut [0])? > 0;
        Ok(has_more.then(|| format!(": more follows {declared}; save each array in a file of its own")))
    }

    /// The file's bytes from `offset` on. `cursor` is a reader that is not past there, and its offset.
    fn seek(&self, cursor: Option<(Box<dyn Read>, u64)>, offset: u64) -> Result<Box<dyn Read>> {
        let is_compressed = self.input.files()[self.file].length < self.header.end();
        match cursor {
            Some((mut bytes, at)) if is_compressed || offset - at < BLOCK_BYTES as u64 => {
                io::copy(&mut bytes.by_ref().take(offset - at), &mut io::sink())?;
                Ok(bytes)
            }
            _ => Ok(Box::new(self.input.open_at(Position { file: self.file, offset })?)),
        }
    }

    /// Checks the values from place `known` on, which are the file's rows from `first` on.
    fn drop_bad_rows(
        &self,
        first: u64,
        known: usize,
        values: &mut [Vec<f64>],
        demands: &Demands,
        tally: &mut Tally,
    ) {
        let mut kept = known;
        for (place, row) in (known..values[0].len()).zip(first..) {
            let mut cells = self.columns.iter().zip(values.iter().map(|column| column[place]));
            let fault = match cells.find(|&(_, value)| !demands.allows(value)) {
                Some((column, value)) => Some(format!(", column {column}: {}", demands.refusal(value))),
                None => demands.fault_of_row(values.iter().map(|column| column[place])).map(str::to_owned),
            };
            match fault {
                Some(fault)
                    if tally.bad_row(Position { file: self.file, offset: row }, &fault).is_break() =>
                {
                    break;
                }
                Some(_) => {}
                None => {
                    if kept < place {
                        values.iter_mut().for_each(|column| column[kept] = column[place]);
                    }
                    kept += 1;
                    tally.good_row();
                }
            }
        }
        values.iter_mut().for_each(|column| column.truncate(kept));
    }
}
