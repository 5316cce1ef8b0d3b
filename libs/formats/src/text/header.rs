//! Finds the header of a delimited text, and where its data starts.

use std::collections::HashSet;

use super::cell::Kind;
use super::fields::Separator;
use super::head::{Cell, Grid, Row};
use crate::schema::{Content, Purpose, counts_rows, tells_rows_apart};

/// How many other rows it takes to tell that the first row is unlike them.
const MIN_ROWS_TO_COMPARE: usize = 5;
/// How many full-width title rows may stand above a header that differs from the data only by its words.
const MAX_TITLE_ROWS: usize = 2;
pub const AMBIGUOUS: &str = "this line may be column names or data; give --header yes or --header no";

/// Where the header and the data are, as indices into the grid's rows.
pub struct HeaderPosition {
    pub header: Option<usize>,
    /// Whether the header has no field for the first column, as R's `write.table` does for row names.
    pub is_header_short: bool,
    pub data: usize,
}

/// An index into the grid's rows, and why the user must say how to read that row.
pub type Ambiguity = (usize, String);

/// The heuristics that tell titles, a header and data apart. `contents` has what each column of `grid` holds.
pub struct HeaderFinder<'a> {
    pub grid: &'a Grid<'a>,
    pub contents: &'a [Content],
    pub separator: Separator,
    pub purpose: Purpose,
}

impl<'a> HeaderFinder<'a> {
    /// Finds the header. `has_header` is the value of `--header`.
    pub fn find(&self, has_header: Option<bool>) -> Result<HeaderPosition, Ambiguity> {
        let rows = &self.grid.rows;
        let has_value = |row| self.has(row, Kind::Number) || self.has(row, Kind::Boolean);
        let is_clean = |row| self.fits(row) && has_value(row) && !self.has(row, Kind::Text);
        let clean = rows.iter().position(is_clean).unwrap_or(rows.len());
        let under =
            |index, is_header_short| HeaderPosition { header: Some(index), is_header_short, data: index + 1 };
        if let Purpose::Labels { is_header } = self.purpose {
            let is_full = |row: &Row| {
                row.cells.len() == self.grid.width && row.filled_width() >= self.grid.width.min(2)
            };
            let data = rows.iter().position(is_full).unwrap_or(0);
            // Further down, words such as `source` are more likely vertices than column names.
            let top = &rows[..clean.min(data + MAX_TITLE_ROWS + 1)];
            let known = top.iter().position(|row| is_full(row) && is_header(&row.cells));
            if let Some(index) = known.filter(|_| has_header != Some(false)) {
                return Ok(under(index, false));
            } else if !self.contents.iter().any(|content| content.is_numeric()) {
                let bare = HeaderPosition { header: None, is_header_short: false, data };
                return Ok(if has_header == Some(true) { under(data, false) } else { bare });
            }
        }
        if has_header != Some(false) {
            if let Some(index) = self.names_among(&rows[..clean]) {
                // Where names and numbers are both vertices, what looks like a title and a header may be edges.
                let follows_row = !rows[index].record.follows_gap
                    && rows[..index].last().is_some_and(|row| row.filled_width() == self.grid.width);
                if follows_row && has_header.is_none() && matches!(self.purpose, Purpose::Labels { .. }) {
                    return Err((index, AMBIGUOUS.to_owned()));
                }
                return Ok(under(index, false));
            }
            if let Some(index) = rows[..clean].iter().rposition(|row| self.is_short_header(row)) {
                return Ok(under(index, true));
            }
        }

        let is_title = |row| self.is_title(row) && !(has_header == Some(false) && self.fits(row));
        let data = rows.iter().position(|row| !is_title(row)).unwrap_or(0);
        // A title that touches the data may be a header with another number of fields.
        let names =
            rows[..data].last().filter(|_| !rows[data].record.follows_gap).map_or(0, Row::filled_width);
        let is_named = match has_header {
            Some(true) if names > 0 && names + 1 == self.grid.width => return Ok(under(data - 1, true)),
            Some(true) if names > 1 => return Err((data - 1, self.mismatch(names))),
            Some(given) => given,
            None => match self.title_ambiguity(names) {
                Some(ambiguity) => return Err((data - 1, ambiguity)),
                None => self.has_numbers_for_names(data)?,
            },
        };
        Ok(if is_named {
            under(data, false)
        } else {
            HeaderPosition { header: None, is_header_short: false, data }
        })
    }

    /// Whether a row has the table's width. Either the header or the rows may end in an extra separator.
    fn fits(&self, row: &Row) -> bool {
        let used = self.contents.iter().rposition(|&content| content != Content::Nothing);
        row.filled_width() <= self.grid.width && used.is_none_or(|last| row.cells.len() > last)
    }

    /// A row's cells in the columns of numbers.
    fn values(&self, row: &'a Row<'a>) -> impl Iterator<Item = &'a Cell<'a>> + Clone {
        row.cells.iter().zip(self.contents).filter(|(_, content)| content.is_numeric()).map(|(cell, _)| cell)
    }

    fn has(&self, row: &'a Row<'a>, kind: Kind) -> bool {
        self.values(row).any(|cell| cell.kind == kind)
    }

    /// Finds the column names among the rows above the first clean row of data. A title or group names may stand above
    /// them, and units below. So they are the first row after the last gap that gives each column a distinct name.
    fn names_among(&self, rows: &'a [Row<'a>]) -> Option<usize> {
        let is_heading = |index: &usize| {
            let row = &rows[*index];
            self.fits(row) && self.has(row, Kind::Text) && !self.has(row, Kind::Number)
        };
        let is_complete = |index: &usize| {
            let (row, mut seen) = (&rows[*index], HashSet::new());
            let mut names = self.values(row).enumerate();
            names.all(|(column, cell)| (column == 0 || cell.kind != Kind::Empty) && seen.insert(cell.text))
                && (row.count(|kind| kind != Kind::Empty) > 1 || self.grid.width == 1)
        };
        let last = (0..rows.len()).rfind(is_heading)?;
        let block = rows[..=last].iter().rposition(|row| row.record.follows_gap).unwrap_or(0);
        let headings = (block..=last).filter(is_heading);
        let index = headings.clone().find(is_complete).unwrap_or(last);
        let is_lone_title = self.grid.width > 2 && rows[index].filled_width() == 1;
        (!is_lone_title).then_some(index)
    }

    fn is_short_header(&self, row: &Row) -> bool {
        if row.cells.len() + 1 != self.grid.width || row.count(|kind| kind == Kind::Text) < row.cells.len() {
            return false;
        }
        let body: Vec<_> = self.grid.body().collect();
        let may_be_decimals = self.separator == Separator::Comma && self.grid.width == 2;
        let counts = counts_rows(&body, 0) && body.len() > 2 && !may_be_decimals;
        if let Purpose::Labels { is_header } = self.purpose {
            // A first column of text more likely holds vertices than row names, and the line above it is then a title.
            let is_quoted = |row: &&Row| row.cells[0].is_quoted && row.cells[0].whole_number().is_some();
            return row.cells.iter().all(|cell| cell.is_quoted) && body.iter().all(is_quoted)
                || counts && is_header(&row.cells);
        }
        self.contents[0] == Content::Text
            || body.iter().all(|row| row.cells[0].is_quoted && row.cells.iter().any(|cell| !cell.is_quoted))
            || counts
    }

    /// Whether a row at the top is prose rather than a faulty row of data.
    fn is_title(&self, row: &Row) -> bool {
        let starts_with_text = row.cells.first().is_some_and(|cell| cell.kind == Kind::Text);
        let is_mostly_text = row.count(Kind::is_numeric) < row.count(|kind| kind == Kind::Text);
        starts_with_text
            && is_mostly_text
            && (!self.fits(row) || self.grid.width > 1 && row.filled_width() == 1)
    }

    fn mismatch(&self, names: usize) -> String {
        format!("the rows have {} fields, but this header has {names}", self.grid.width)
    }

    /// Why a line with `names` fields, right above the data, cannot be skipped as a title.
    fn title_ambiguity(&self, names: usize) -> Option<String> {
        let (body, width) = (self.grid.body().collect::<Vec<_>>(), self.grid.width);
        let fix = match self.separator {
            _ if names == 0 => return None,
            Separator::Comma if names == 1 && width == 2 && body.iter().all(|row| row.is_one_decimal()) => {
                "For one column with decimal commas, give --separator semicolon. "
            }
            _ if names == 1 => return None,
            _ if names + 1 == width && tells_rows_apart(&body, 0) => {
                "If the first column names the rows, give --header yes. "
            }
            Separator::Blanks => return None,
            Separator::Comma if names < width => "Decimal commas need quotes or another separator. ",
            _ => "",
        };
        Some(format!("{}. {fix}If the line is a title, give --header no", self.mismatch(names)))
    }

    /// Whether the first row is a header although it holds numbers, such as years or pandas' 0, 1, 2.
    fn has_numbers_for_names(&self, first: usize) -> Result<bool, Ambiguity> {
        let row = &self.grid.rows[first];
        let others: Vec<_> = self.grid.body().filter(|other| other.record.text != row.record.text).collect();
        let Some((corner, rest)) = row.cells.split_first().filter(|_| !others.is_empty()) else {
            return Ok(false);
        };
        let counts_from_zero =
            |cells: &[Cell]| cells.iter().zip(0..).all(|(cell, n)| cell.whole_number() == Some(n));
        // A square matrix has the same names in its first row and its first column.
        if rest.len() > 2
            && others.len() > 2
            && corner.kind != Kind::Number
            && others.iter().zip(rest).all(|(other, name)| other.cells[0].text == name.text)
        {
            return Ok(true);
        }
        if corner.kind == Kind::Empty && !rest.is_empty() {
            let is_pandas = counts_from_zero(rest);
            let has_row_names =
                self.contents[0] == Content::Text || counts_rows(&others, 0) && others.len() > 2;
            let all_named = others.iter().all(|other| other.cells[0].kind != Kind::Empty);
            if is_pandas && (has_row_names || rest.len() > 1) && all_named {
                return Ok(true);
            }
            if has_row_names && all_named {
                return Err((first, AMBIGUOUS.to_owned()));
            }
        }

        let names: Option<Vec<i64>> = self.values(row).map(Cell::whole_number).collect();
        let Some(names) = names else { return Ok(false) };
        // pandas calls columns 0, 1, 2 unless told otherwise, and writes whole floats as 0.0.
        let is_pandas = counts_from_zero(&row.cells)
            && match rest {
                [] => others.iter().all(|other| other.cells[0].whole_number().is_none()),
                _ => self.separator != Separator::Blanks,
            };
        let is_legacy = matches!(self.purpose, Purpose::Table { is_legacy: true });
        if let Purpose::Labels { .. } = self.purpose {
            // An edge from 0 to 1 is common, but not above vertices that are written as floats.
            let is_float = |cell: Cell| cell.kind == Kind::Number && cell.whole_number().is_none();
            let are_floats = others.iter().all(|other| is_float(other.cells[0]));
            return if is_pandas && are_floats { Err((first, AMBIGUOUS.to_owned())) } else { Ok(false) };
        } else if is_pandas && !is_legacy {
            // The zeros of a matrix of distances show which row is its first.
            let is_diagonal = |from: usize| {
                let is_zero =
                    |(other, at): (&&Row, usize)| other.cells.get(at).and_then(Cell::value) == Some(0.0);
                others.len() > 1 && rest.len() > 1 && others.iter().zip(from..).all(is_zero)
            };
            return match (is_diagonal(0), is_diagonal(1)) {
                (is_header, is_data) if is_header != is_data => Ok(is_header),
                _ => Err((first, AMBIGUOUS.to_owned())),
            };
        } else if names.len() < 2 || others.len() < MIN_ROWS_TO_COMPARE {
            return Ok(false);
        }
        let is_year = |number: &i64| (1800..=2200).contains(number);
        let (are_years, count_up) = (names.iter().all(is_year), names.iter().zip(0..).all(|(&a, b)| a == b));
        let cells = others.iter().flat_map(|other| self.values(other));
        let alike =
            cells.clone().filter_map(Cell::whole_number).filter(|number| !are_years || is_year(number));
        let stands_out = 10 * alike.count() < cells.count();
        let is_series = names.is_sorted_by(|a, b| a < b)
            && (are_years || count_up || names.len() > 3 || !is_legacy && names[0] >= 0);
        if is_series && stands_out || count_up && names.len() > 3 {
            return Err((first, AMBIGUOUS.to_owned()));
        }
        Ok(false)
    }
}
