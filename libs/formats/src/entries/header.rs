//! The banner and the size line of a Matrix Market file, and the lines of data that they describe.

use newt_parallel::route::Entry;
use serde::{Deserialize, Serialize};

use super::tokens;
use crate::text::fields::{Fields, Separator};
use crate::text::scanner::Scanner;

/// The most rows or columns that a matrix may have. Indices are 32 bits wide.
pub const MAX_DIMENSION: usize = 4_000_000_000;

/// What a line of data holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// A row, a column and a value.
    Coordinate,
    /// Coordinates without values: every entry is one.
    Pattern,
    /// Values without coordinates, column after column.
    Array,
}

/// Which entries the file leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Symmetry {
    /// The file has all entries.
    General,
    /// The file leaves out the mirror image of each entry.
    Symmetric,
    /// The file leaves out the mirror images, which have the opposite sign.
    Skew,
}

/// What the banner and the size line declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// What a line of data holds.
    pub format: Format,
    /// Which entries are left out.
    pub symmetry: Symmetry,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    /// How many lines of data follow.
    pub entries: u64,
    /// Whether the banner declares a vector, whose lines give no column.
    pub(crate) is_vector: bool,
}

/// The format, the symmetry, and whether the object is a vector, whose lines give no column.
type Banner = (Format, Symmetry, bool);

/// Reads a banner. Any other line gives `None`.
pub fn parse_banner(line: &[u8]) -> Option<Result<Banner, String>> {
    let line = line.trim_ascii_start().strip_prefix(b"%")?;
    let mut fields = Separator::Blanks.split(line.strip_prefix(b"%").unwrap_or(line));
    tokens::word(&mut fields).eq_ignore_ascii_case(b"MatrixMarket").then(|| banner_words(fields))
}

/// Whether a line starts a Matrix Market file.
pub fn is_banner(line: &[u8]) -> bool {
    parse_banner(line).is_some()
}

fn banner_words(mut fields: Fields) -> Result<Banner, String> {
    #[derive(Clone, Copy)]
    enum Field {
        Real,
        Pattern,
        Complex,
    }
    use {Field::*, Symmetry::*};

    let is_vector = tokens::keyword(&mut fields, "matrix or vector", &[("matrix", false), ("vector", true)])?;
    let array =
        tokens::keyword(&mut fields, "coordinate or array", &[("coordinate", false), ("array", true)])?;
    let kinds =
        [("real", Real), ("double", Real), ("integer", Real), ("pattern", Pattern), ("complex", Complex)];
    let format = match (tokens::keyword(&mut fields, "real, integer or pattern", &kinds)?, array) {
        (Complex, _) => return Err("the matrix is complex; only real matrices are supported".into()),
        (Pattern, true) => return Err("an array cannot be a pattern; expected real or integer".into()),
        (Pattern, false) => Format::Pattern,
        (Real, true) => Format::Array,
        (Real, false) => Format::Coordinate,
    };
    let kinds =
        [("general", General), ("symmetric", Symmetric), ("hermitian", Symmetric), ("skew-symmetric", Skew)];
    let symmetry = tokens::keyword(&mut fields, "general, symmetric or skew-symmetric", &kinds)?;
    tokens::end(fields, "the symmetry")?;
    Ok((format, symmetry, is_vector))
}

impl Header {
    /// Reads the size line.
    pub(super) fn parse((format, symmetry, is_vector): Banner, mut fields: Fields) -> Result<Self, String> {
        let mut dimension = |name: &str| match tokens::count(&mut fields, &format!("the number of {name}"))? {
            count if (1..=MAX_DIMENSION as u64).contains(&count) => Ok(count),
            count => Err(format!("the header declares {count} {name}; the limits are 1 and {MAX_DIMENSION}")),
        };
        let (rows, columns) = (dimension("rows")?, if is_vector { 1 } else { dimension("columns")? });
        if symmetry != Symmetry::General && rows != columns {
            return Err(format!("the matrix is declared symmetric but is not square: {rows} x {columns}"));
        }
        let entries = match (format, symmetry) {
            (Format::Array, Symmetry::General) => rows * columns,
            (Format::Array, Symmetry::Symmetric) => rows * (rows + 1) / 2,
            (Format::Array, Symmetry::Skew) => rows * (rows - 1) / 2,
            _ => tokens::count(&mut fields, "the number of entries")?,
        };
        tokens::end(fields, "the sizes")?;
        Ok(Self { format, symmetry, rows: rows as usize, columns: columns as usize, entries, is_vector })
    }

    /// What an entry's mirror image is multiplied by, if the file leaves the images out.
    pub fn mirror(&self) -> Option<f64> {
        match self.symmetry {
            Symmetry::General => None,
            Symmetry::Symmetric => Some(1.0),
            Symmetry::Skew => Some(-1.0),
        }
    }

    /// The fast path: parses a plain row, column and value, and leaves any other line to [`Self::parse_entry`].
    #[inline(always)]
    pub(super) fn plain_entry(&self, mut fields: Fields, scanner: &mut Scanner) -> Option<Entry> {
        let (row, column) = (fields.integer()?.wrapping_sub(1), fields.integer()?.wrapping_sub(1));
        let value = fields.number(scanner, f64::is_finite)?;
        let is_inside = row < self.rows as u64 && column < self.columns as u64;
        (fields.is_done && is_inside).then_some(Entry { row: row as u32, column: column as u32, value })
    }

    /// Parses any line of data. For an array, the caller sets the coordinates from [`Header::place`].
    #[inline(always)]
    pub(super) fn parse_entry(&self, mut fields: Fields, scanner: &mut Scanner) -> Result<Entry, String> {
        let mut entry = Entry { row: 0, column: 0, value: 1.0 };
        if self.format != Format::Array {
            entry.row = tokens::index(&mut fields, "a row index", self.rows)?;
            if !self.is_vector {
                entry.column = tokens::index(&mut fields, "a column index", self.columns)?;
            }
        }
        match self.format {
            Format::Pattern => tokens::end(fields, "the indices of a pattern entry")?,
            _ => {
                entry.value = tokens::value(&mut fields, scanner)?;
                tokens::end(fields, "one value")?;
            }
        }
        if self.symmetry == Symmetry::Skew && self.format != Format::Array && entry.row == entry.column {
            return Err("a skew-symmetric file cannot have a diagonal entry".into());
        }
        Ok(entry)
    }

    /// The row and column of an array's value number `ordinal`, which must be below `entries`.
    #[inline]
    pub(super) fn place(&self, ordinal: u64) -> (u32, u32) {
        let rows = self.rows as u64;
        if self.columns == 1 {
            return (ordinal as u32, 0);
        } else if self.symmetry == Symmetry::General {
            return ((ordinal % rows) as u32, (ordinal / rows) as u32);
        }
        // Counted from the end, a triangle's columns hold 1, 2, 3... values.
        let from_end = self.entries - 1 - ordinal;
        let later_columns = ((8 * u128::from(from_end) + 1).isqrt() as u64 - 1) / 2;
        let from_bottom = from_end - later_columns * (later_columns + 1) / 2;
        let last_column = rows - 1 - u64::from(self.symmetry == Symmetry::Skew);
        ((rows - 1 - from_bottom) as u32, (last_column - later_columns) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_run_down_their_columns() {
        for (symmetry, first_row) in [
            (Symmetry::General, (|_| 0) as fn(u32) -> u32),
            (Symmetry::Symmetric, |column| column),
            (Symmetry::Skew, |column| column + 1),
        ] {
            let header =
                Header::parse((Format::Array, symmetry, false), Separator::Blanks.split(b"9 9")).unwrap();
            let places: Vec<_> = (0..header.entries).map(|ordinal| header.place(ordinal)).collect();
            let expected: Vec<_> = (0..9).flat_map(|j| (first_row(j)..9).map(move |i| (i, j))).collect();
            assert_eq!(places, expected, "{symmetry:?}");
        }
    }

    #[test]
    fn the_largest_triangle_does_not_overflow() {
        let sizes = Separator::Blanks.split(b"4000000000 4000000000");
        let header = Header::parse((Format::Array, Symmetry::Symmetric, false), sizes).unwrap();
        assert_eq!(header.place(0), (0, 0));
        assert_eq!(header.place(4_000_000_000), (1, 1));
    }
}
