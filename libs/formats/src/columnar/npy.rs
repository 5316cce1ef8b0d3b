//! Reads ranges of rows from a `.npy` file.

use std::io::{self, Read};
use std::ops::Range;

use anyhow::ensure;
use newt::{Input, Position, Result};

use super::npy_header::Header;

const BLOCK_BYTES: usize = 256 << 10;

pub struct Array<'a> {
    pub input: &'a Input,
    pub file: usize,
    pub header: &'a Header,
}

impl Array<'_> {
    /// Appends `rows` of each given column to that column's vector.
    pub fn append(&self, rows: Range<u64>, mut columns: Vec<(usize, &mut Vec<f64>)>) -> Result<()> {
        let Header { width, element, is_column_major, .. } = *self.header;
        let (size, count, name) = (element.size, rows.end - rows.start, &self.input.files()[self.file].name);
        let declared = format!("the {} x {width} values that its header declares", self.header.rows);
        // A run is contiguous values: its first value, its values per row, and the vector for each index within a row.
        let mut runs: Vec<(u64, usize, Vec<_>)> = Vec::new();
        if is_column_major {
            columns.sort_by_key(|&(index, _)| index);
            let first = |index| index as u64 * self.header.rows + rows.start;
            runs.extend(columns.into_iter().map(|(index, to)| (first(index), 1, vec![(0, to)])));
        } else {
            runs.push((rows.start * width as u64, width, columns));
        }

        let (mut cursor, mut block) = (None, Vec::new());
        for (first, stride, mut targets) in runs {
            let (start, row_bytes) = (self.header.start + first * size as u64, stride * size);
            let mut bytes = self.seek(cursor, start)?;
            let mut left = count * row_bytes as u64;
            while left > 0 {
                let wanted = left.min(BLOCK_BYTES.next_multiple_of(row_bytes) as u64);
                block.clear();
                let found = bytes.by_ref().take(wanted).read_to_end(&mut block)? as u64;
                ensure!(found == wanted, "{name}: the file is truncated: it ends before {declared}");
                for (index, target) in &mut targets {
                    element.decode(&block[*index * size..], row_bytes, target);
                }
                left -= wanted;
            }
            cursor = Some((bytes, start + count * row_bytes as u64));
        }
        let has_more =
            rows.end == self.header.rows && self.seek(cursor, self.header.end())?.read(&mut [0])? > 0;
        ensure!(!has_more, "{name}: more follows {declared}; save each array in a file of its own");
        Ok(())
    }

    /// A reader from `offset` on. `cursor` is an earlier reader and its offset, which is reused if that is cheaper.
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
}
