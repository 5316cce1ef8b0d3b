//! Reads the head of a delimited text, which is a sample of its first lines, and infers the separator from it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;

use clap::ValueEnum;
use newt::{Input, Line, Position, Result};

use super::cell::{Decimal, Kind};
use super::fields::{Field, Separator, comment_text, starts_with_word};
use crate::columns::MAX_COLUMNS;

/// The head ends after this many lines or `HEAD_BYTES`, whichever comes first.
pub const HEAD_LINES: usize = 1000;
pub const HEAD_BYTES: usize = 256 << 10;
/// The head has this many lines however long they are, unless they take more than `MAX_HEAD_BYTES`.
const MIN_HEAD_LINES: usize = 20;
const MAX_HEAD_BYTES: usize = 16 << 20;
/// How many of the comments at the top are kept, besides the last one.
const MAX_COMMENTS: usize = 100;

/// The text of a row: a line, or several lines that a quoted field joins.
#[derive(Clone)]
pub struct Record<'a> {
    pub at: Position,
    /// Where the record's last line starts.
    pub last: Position,
    pub text: Cow<'a, [u8]>,
    /// Whether a blank line comes before the record.
    pub follows_gap: bool,
}

/// The first lines of an input, from which its layout is inferred.
#[derive(Default)]
pub struct Head {
    /// The rows' lines. After a quote they include comments and blank lines, which may be part of a field.
    lines: Vec<Record<'static>>,
    /// The comments above the first row. NumPy and SNAP write column names in the last of them.
    pub comments: Vec<(Position, Vec<u8>)>,
    /// Whether the input has no further line.
    pub is_whole: bool,
    /// Whether rows need no number.
    allows_text: bool,
    /// Whether lines such as `#1,2,3` count as rows, which is tried if the file has no other rows.
    takes_marked: bool,
}

/// Whether a line is blank, or has nothing but separators.
pub fn is_gap(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t,;|\x01\x1a".contains(byte))
}

impl Head {
    pub fn read(input: &Input, allows_text: bool, takes_marked: bool) -> Result<Self> {
        let (mut source, mut head) = (input.lines(), Self { allows_text, takes_marked, ..Self::default() });
        let (mut rows, mut bytes, mut follows_gap, mut has_quotes) = (0, 0, false, false);
        while rows < HEAD_LINES && bytes < if rows < MIN_HEAD_LINES { MAX_HEAD_BYTES } else { HEAD_BYTES } {
            let Some(Line { bytes: text, at }) = source.next_line()? else {
                return Ok(Self { is_whole: true, ..head });
            };
            let is_row = head.is_row(text);
            if is_row || has_quotes {
                head.lines.push(Record { at, last: at, text: text.to_vec().into(), follows_gap });
                (rows, bytes) = (rows + usize::from(is_row), bytes + text.len() + size_of::<Record>());
                has_quotes |= text.contains(&b'"');
            } else if rows == 0 && !is_gap(text) {
                head.comments.truncate(MAX_COMMENTS);
                head.comments.push((at, text[..text.len().min(HEAD_BYTES)].to_vec()));
            }
            follows_gap = !is_row && (follows_gap || is_gap(text));
        }
        Ok(head)
    }

    fn is_row(&self, line: &[u8]) -> bool {
        !is_gap(line) && comment_text(line).is_none_or(|rest| self.takes_marked && starts_with_word(rest))
    }

    /// The first line that is neither blank nor a comment.
    pub fn first(&self) -> Option<&Record<'_>> {
        self.lines.first()
    }

    /// The rows: lines, joined where a quoted field goes on. A quote that never closes joins nothing.
    pub fn records(&self, separator: Separator) -> Result<Vec<Record<'_>>> {
        let (mut records, mut rest, mut is_joining) = (Vec::new(), self.lines.iter(), true);
        while let Some(line) = rest.find(|line| self.is_row(&line.text)) {
            let mut record = Record { text: Cow::Borrowed(&line.text), ..*line };
            if is_joining && separator.is_open(&line.text) {
                let (mut further, mut text, mut last) = (rest.clone(), line.text.to_vec(), line.at);
                is_joining = separator.complete(&mut text, |row| {
                    let next = further.next().inspect(|next| last = next.at);
                    Ok(next.map(|next| row.extend_from_slice(&next.text)).is_some())
                })?;
                if is_joining {
                    (rest, record.text, record.last) = (further, text.into(), last);
                }
            }
            records.push(record);
        }
        Ok(records)
    }

    /// The separator that cuts most lines into equally many fields, with numbers among them.
    pub fn separator(&self) -> Result<Separator> {
        let has = |byte| self.lines.iter().any(|line| line.text.contains(&byte));
        let mut trials = Vec::new();
        for &separator in Separator::value_variants() {
            if separator == Separator::Blanks || has(separator.byte()) {
                let records = self.records(separator)?;
                let grid = self.grid(&records, separator);
                // Lists of numbered vertices often mix tabs and spaces further down.
                let are_blanks = separator == Separator::Tab && self.allows_text && !has(b' ') && {
                    let numbered = grid.rows.iter().filter(|row| row.count(Kind::is_numeric) == grid.width);
                    numbered.count() == grid.rows.len()
                };
                if grid.width > 1 && !are_blanks || separator == Separator::Blanks {
                    let missplit = grid.body().filter(|row| row.cells.iter().any(Cell::is_missplit)).count();
                    trials.push((separator, grid.body().count(), missplit));
                }
            }
        }
        let max = trials.iter().map(|&(_, rows, _)| rows).max().unwrap_or(0);
        let by_blanks = trials.last().map_or(0, |&(_, rows, _)| rows);
        // Runs of tabs that line up columns give rows of several widths.
        let aligns = |separator, rows| separator == Separator::Tab && 10 * by_blanks > 11 * rows + 10;
        trials.retain(|&(separator, rows, _)| 2 * rows >= max && !aligns(separator, rows));
        if self.allows_text {
            // Any character may stand within a name, and numbers cannot show which one separates.
            trials.sort_by_key(|&(separator, rows, _)| (separator == Separator::Blanks, Reverse(rows)));
        }
        let best = trials.iter().find(|&&(_, rows, missplit)| 2 * missplit <= rows).or(trials.first());
        Ok(best.map_or(Separator::Blanks, |&(separator, ..)| separator))
    }

    pub fn grid<'a>(&self, records: &'a [Record], separator: Separator) -> Grid<'a> {
        let row = |record: &'a Record| {
            let fields = separator.split(&record.text).take(MAX_COLUMNS + 1);
            let has_fields = separator.bad_quote(&record.text).is_none();
            Row { record, cells: fields.filter(|_| has_fields).map(Cell::new).collect() }
        };
        let rows: Vec<_> = records.iter().map(row).collect();
        let needs_value =
            !self.allows_text || 2 * rows.iter().filter(|row| row.has_value()).count() >= rows.len();
        let data = rows.iter().filter(|row| row.has_value() || !needs_value);
        let width = most_common(&Vec::from_iter(data.map(|row| row.cells.len()))).unwrap_or(0);
        Grid { rows, width, needs_value }
    }
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a [u8],
    pub is_quoted: bool,
    pub kind: Kind,
}

impl<'a> Cell<'a> {
    pub fn new(Field { text, is_quoted }: Field<'a>) -> Self {
        Cell { text: text.trim_ascii(), is_quoted, kind: Kind::of(text.trim_ascii()) }
    }

    /// Whether the cell holds several numbers or a dictionary, as happens when a line is cut at the wrong separator.
    fn is_missplit(&self) -> bool {
        let is_separator = |byte: &u8| b" \t,;".contains(byte);
        let mut pieces = self.text.split(is_separator).filter(|piece| !piece.is_empty()).take(HEAD_LINES);
        let holds_dictionary = || self.text.windows(3).any(|bytes| bytes == b" {'");
        self.kind == Kind::Text
            && !self.is_quoted
            && (pieces.all(|piece| Kind::of(piece) == Kind::Number) || holds_dictionary())
    }

    pub fn whole_number(&self) -> Option<i64> {
        str::from_utf8(self.text).ok()?.parse().ok()
    }

    /// The cell's value, if it is a number with a decimal point and without grouping.
    pub fn value(&self) -> Option<f64> {
        fast_float2::parse(self.text).ok()
    }
}

pub struct Row<'a> {
    pub record: &'a Record<'a>,
    /// The row has no cells if its quotes do not close.
    pub cells: Vec<Cell<'a>>,
}

impl Row<'_> {
    pub fn count(&self, wanted: impl Fn(Kind) -> bool) -> usize {
        self.cells.iter().filter(|cell| wanted(cell.kind)).count()
    }

    /// Whether the whole row could be one number with a decimal comma.
    pub fn is_one_decimal(&self) -> bool {
        Decimal::Comma.read(self.record.text.trim_ascii()).is_some()
    }

    fn has_value(&self) -> bool {
        self.cells.iter().any(|cell| cell.kind.is_numeric() || cell.kind == Kind::Boolean)
    }

    /// The number of cells up to the last that is not empty.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| cell.kind != Kind::Empty).map_or(0, |last| last + 1)
    }
}

/// The head, cut into cells.
pub struct Grid<'a> {
    pub rows: Vec<Row<'a>>,
    /// The usual number of cells in a row of data. It is zero if there is no such row.
    pub width: usize,
    needs_value: bool,
}

impl<'a> Grid<'a> {
    /// The rows that look like data.
    pub fn body(&self) -> impl Iterator<Item = &Row<'a>> + Clone {
        self.rows.iter().filter(|row| row.cells.len() == self.width && (row.has_value() || !self.needs_value))
    }
}

/// The most common item. The first one wins a tie.
pub fn most_common(items: &[usize]) -> Option<usize> {
    let mut counts = HashMap::<usize, usize>::new();
    items.iter().for_each(|&item| *counts.entry(item).or_default() += 1);
    items.iter().rev().copied().max_by_key(|item| counts[item])
}
