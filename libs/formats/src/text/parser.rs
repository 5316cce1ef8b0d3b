//! Parses one share of a delimited text into columns. Plain rows take a fast path, and all other lines a slow one.

use std::ops::{ControlFlow, Range};

use newt::{Lines, Position, Result};

use super::cell::{Decimal, Kind, attribute, boolean, is_total, quote};
use super::fields::{Field, Separator, comment_text, starts_with_word};
use super::head::is_gap;
use super::layout::{BYTE_ORDER_MARK, Layout};
use super::scanner::Scanner;
use crate::driver::{RowCounts, Share};
use crate::labels::Label;
use crate::partitions::Partitions;
use crate::schema::Content;
use crate::selection::{Block, MAX_LABELS, Role, Selection};

const STRAY_QUOTE: &str = ": a quote opens a field here, and none closes it";

/// What is done with a field. The numbers are slots of the selection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldUse {
    Number(u32),
    Label(u32),
    /// The column was empty in the first rows, and is left out as long as it holds no number.
    Empty,
    Nothing,
}

/// Why a line gives no values. The texts follow the file and line in a message.
enum RowError {
    Width,
    BadRow(String),
    /// Skipping the row would not mend this fault.
    Fatal(String),
}

pub struct Parser<'a> {
    layout: &'a Layout,
    selection: &'a Selection,
    partitions: &'a Partitions,
    /// The use of each of the file's columns, and then of each partition column.
    uses: Vec<FieldUse>,
    min_width: usize,
    scanner: Scanner,
    /// Whether the header also parses as a row of data, so that a repeated header must be found by comparison.
    header_passes: bool,
    /// The last run of empty rows, counted within the share.
    empty_rows: Range<usize>,
    row: Vec<f64>,
    block: Block,
    counts: RowCounts,
}

impl<'a> Parser<'a> {
    pub fn new(
        layout: &'a Layout,
        selection: &'a Selection,
        partitions: &'a Partitions,
        rows: usize,
    ) -> Self {
        let mut uses = vec![FieldUse::Nothing; layout.contents.len()];
        selection.empty.iter().for_each(|&index| uses[index] = FieldUse::Empty);
        let numbers = selection.numbers.iter().zip((0..).map(FieldUse::Number));
        let labels = selection.labels.iter().map(|(column, _)| column).zip((0..).map(FieldUse::Label));
        numbers.chain(labels).for_each(|(column, used)| uses[column.number - 1] = used);
        let is_needed = |&index: &usize| {
            layout.contents[index] != Content::Nothing
                || matches!(uses[index], FieldUse::Number(_) | FieldUse::Label(_))
        };
        let min_width = (0..layout.width).rfind(is_needed).map_or(0, |last| last + 1);
        let (block, counts) = selection.start(rows);
        let mut parser = Self {
            layout,
            selection,
            partitions,
            uses,
            min_width,
            scanner: Scanner::new(layout.notation.decimal),
            header_passes: false,
            empty_rows: 0..0,
            row: vec![0.0; selection.numbers.len()],
            block,
            counts,
        };
        let (names, labels) = (&layout.names, &mut [Label::Number(0); MAX_LABELS]);
        parser.header_passes =
            !names.is_empty() && parser.read(layout.separator, names, layout.start.file, labels).is_ok();
        parser
    }

    /// Parses up to the first fault. Unless the share has `records`, a line that ends within quotes is a fault.
    pub fn parse(mut self, Share { mut lines, later, records, .. }: Share) -> Result<(Block, RowCounts)> {
        let (separator, start, mut joined) = (self.layout.separator, self.layout.start, Vec::new());
        let Some(own) = records else {
            while let Some(line) = lines.next_line()? {
                if line.at >= start && self.take_fast(line.bytes, line.at).is_break() {
                    break;
                }
            }
            return self.finish(later);
        };
        while let Some(line) = lines.next_line()? {
            let at = line.at;
            if at >= own.end {
                return if is_gap(line.bytes) { self.finish(lines) } else { Ok((self.block, self.counts)) };
            }
            let row = if at >= start && separator.is_open(line.bytes) {
                line.bytes.clone_into(&mut joined);
                let is_closed = separator.complete(&mut joined, |row| {
                    let next = lines.next_line()?.filter(|next| next.at.file == at.file);
                    Ok(next.map(|next| row.extend_from_slice(next.bytes)).is_some())
                })?;
                if !is_closed {
                    _ = self.counts.fail(at, STRAY_QUOTE.to_owned());
                    break;
                }
                &joined
            } else {
                line.bytes
            };
            if at >= start.max(own.start) && self.take_slow(row, at).is_break() {
                break;
            }
        }
        self.finish(later)
    }

    /// Spreadsheets pad a table with empty rows. Those that end the input are dropped, since no row follows them.
    fn finish(mut self, mut later: Lines) -> Result<(Block, RowCounts)> {
        let mut is_at_end = !self.empty_rows.is_empty()
            && self.empty_rows.end == self.counts.rows()
            && !self.counts.has_failed();
        while is_at_end && let Some(line) = later.next_line()? {
            is_at_end = is_gap(line.bytes);
        }
        if is_at_end {
            self.counts.forget_empty_rows(self.empty_rows.len());
            self.block.labels.iter_mut().for_each(|keys| *keys = keys.select(0..self.empty_rows.start));
        }
        Ok((self.block, self.counts))
    }

    #[inline(always)]
    fn take_fast(&mut self, row: &[u8], at: Position) -> ControlFlow<()> {
        let may_be_header = self.header_passes && (self.layout.is_at_top(at) || row == self.layout.names);
        if matches!(row.trim_ascii_start(), [b'#' | b'%' | 0xef, ..]) || may_be_header {
            return self.take_slow(row, at);
        }
        let (file, labels) = (at.file, &mut [Label::Number(0); MAX_LABELS]);
        // `read` is inlined, so each arm is specialized for its separator.
        let is_read = match self.layout.separator {
            Separator::Comma => self.read(Separator::Comma, row, file, labels).is_ok(),
            Separator::Blanks => self.read(Separator::Blanks, row, file, labels).is_ok(),
            other => self.read(other, row, file, labels).is_ok(),
        };
        if is_read { self.keep(labels, at) } else { self.take_slow(row, at) }
    }

    /// Fills `self.row` with a row's numbers, and `labels` with its labels.
    #[inline(always)]
    fn read<'r>(
        &mut self,
        separator: Separator,
        row: &'r [u8],
        file: usize,
        labels: &mut [Label<'r>],
    ) -> Result<(), RowError>
    where
        'a: 'r,
    {
        let (mut fields, selection, width) = (separator.split(row), self.selection, self.layout.width);
        let (allows, takes_integers) = (selection.allows(), selection.wanted.is_none());
        for index in 0..width {
            match self.uses[index] {
                FieldUse::Number(slot) if let Some(value) = fields.number(&mut self.scanner, allows) => {
                    self.row[slot as usize] = value;
                }
                FieldUse::Label(slot) if takes_integers && let Some(number) = fields.integer() => {
                    labels[slot as usize] = Label::Number(number);
                }
                used => match fields.next() {
                    Some(field)
                        if used == FieldUse::Nothing
                            && !(selection.caption == Some(index) && is_total(field.text)) => {}
                    Some(field) => self.read_field(index, field, labels)?,
                    None if index < self.min_width => return Err(RowError::Width),
                    None => break,
                },
            }
        }
        if fields.bad_quote.is_some() || !fields.is_exhausted() {
            return Err(RowError::Width);
        }
        for index in width..self.uses.len() {
            self.read_field(index, self.partitions.get(file, index - width), labels)?;
        }
        Ok(())
    }

    /// Reads any field that is not a plain number.
    fn read_field<'r>(
        &mut self,
        index: usize,
        field: Field<'r>,
        labels: &mut [Label<'r>],
    ) -> Result<(), RowError> {
        let (selection, text) = (self.selection, field.text.trim_ascii());
        if selection.caption == Some(index) && is_total(text) {
            let fault = format!(": {} marks a row of sums (to use it as data, give --columns)", quote(text));
            return Err(RowError::BadRow(fault));
        }
        let has_number = || text.iter().any(u8::is_ascii_digit) && Kind::of(text).is_numeric();
        match self.uses[index] {
            FieldUse::Number(slot) => {
                let refuse = |fault: String| RowError::BadRow(selection.number_fault(slot as usize, &fault));
                self.row[slot as usize] = self.number(index, text).map_err(refuse)?;
            }
            FieldUse::Label(slot) => {
                labels[slot as usize] = selection.label(slot as usize, field).map_err(RowError::BadRow)?
            }
            FieldUse::Empty if has_number() || boolean(text).is_some() => {
                return Err(RowError::Fatal(format!(
                    ", column {}: it has a value here, but none in the first rows, from line {} on; \
                     give --columns to leave it out, or to use it with --skip-bad-rows",
                    index + 1,
                    self.layout.first_line
                )));
            }
            FieldUse::Empty | FieldUse::Nothing => {}
        }
        Ok(())
    }

    fn number(&self, index: usize, text: &[u8]) -> Result<f64, String> {
        let mut notation = self.layout.notation;
        let text = match &self.selection.attribute {
            Some(key) if text.starts_with(b"{") => {
                notation.decimal = Decimal::Point;
                let Some(value) = attribute(text, key) else { return Ok(f64::NAN) };
                value
            }
            _ => text,
        };
        let truth = || boolean(text).filter(|_| self.layout.contents[index] != Content::Numbers);
        let value = truth().or_else(|| notation.read(text)).ok_or_else(|| notation.refusal(text))?;
        if self.selection.allows()(value) { Ok(value) } else { Err(self.selection.refusal(value)) }
    }

    #[inline(always)]
    fn keep(&mut self, labels: &[Label], at: Position) -> ControlFlow<()> {
        for (column, label) in self.block.labels.iter_mut().zip(labels) {
            label.append_to(column);
        }
        if let Some(fault) = self.selection.fault_of_row(self.row.iter().copied()) {
            return self.selection.bad_row(&mut self.counts, at, fault.to_owned());
        }
        for (column, &value) in self.block.numbers.iter_mut().zip(&self.row) {
            column.push(value);
        }
        self.counts.good_rows(1);
        ControlFlow::Continue(())
    }

    /// The slow path, which also handles blank lines, comments, repeated headers and bad rows.
    #[inline(never)]
    fn take_slow(&mut self, row: &[u8], at: Position) -> ControlFlow<()> {
        let Layout { separator, first_row, names_offset, .. } = *self.layout;
        // Concatenated files keep their byte-order marks, and DOS programs end a file with Ctrl-Z.
        let row = row.strip_prefix(BYTE_ORDER_MARK).unwrap_or(row);
        let labels = &mut [Label::Number(0); MAX_LABELS];
        let (read, mark) = (self.read(separator, row, at.file, labels), comment_text(row));
        let is_blank =
            matches!(row.trim_ascii(), [] | [0x1a]) && !(separator == Separator::Tab && row.contains(&b'\t'));
        if is_blank || (read.is_err() || self.header_passes) && self.repeats_top(row, at) {
            return ControlFlow::Continue(());
        }
        let is_open = read.is_err() && separator.bad_quote(row).is_some();
        let mark = mark.filter(|rest| !(is_open && starts_with_word(rest)));
        if mark.is_some_and(|rest| self.is_comment(row, rest, read.is_ok())) {
            if at > first_row {
                self.counts.count_comment();
            }
            return ControlFlow::Continue(());
        }
        if let Some(fault) = self.other_header(row, at, read.is_ok()) {
            return self.counts.fail(at, fault);
        }
        let fault = match read {
            Ok(()) => return self.keep(labels, at),
            Err(_) if is_open => {
                self.counts.has_met_open_quote = true;
                return self.counts.fail(at, STRAY_QUOTE.to_owned());
            }
            Err(RowError::Fatal(fault)) => return self.counts.fail(at, fault),
            Err(RowError::BadRow(fault)) if self.has_width(row) => Some(fault),
            Err(_) => None,
        };
        // In a table of one column, "" is how pandas writes a missing value.
        let is_empty = |field: Field| field.text.is_empty() && (self.layout.width > 1 || !field.is_quoted);
        if separator.split(row).all(is_empty) {
            // Only a table numbers its empty rows, and a later file may have a gap above its header.
            let is_above_header = at.file != first_row.file && at.offset < names_offset;
            if self.selection.skips_bad_rows.is_some() && !is_above_header {
                self.keep_key(row, at);
                let row = self.counts.rows();
                self.empty_rows =
                    if self.empty_rows.end == row { self.empty_rows.start } else { row }..row + 1;
                self.counts.empty_row();
            }
            return ControlFlow::Continue(());
        }
        let fault = fault.unwrap_or_else(|| {
            let (width, found) = (self.layout.width, separator.split(row).count());
            let plural = if width == 1 { "" } else { "s" };
            format!(": expected {width} field{plural} between {}, found {found}", separator.plural())
        });
        let hint = match self.layout.names[..] {
            _ if at != first_row => "",
            [_, ..] if self.is_heading(row) => " (start a second header line, such as units, with #)",
            [] if self.kinds(row).any(is_text) => " (if this line is the header, give --header yes)",
            _ => "",
        };
        self.keep_key(row, at);
        self.selection.bad_row(&mut self.counts, at, fault + hint)
    }

    /// Keeps the key of a skipped row, or an empty key if the row is too short.
    fn keep_key(&mut self, row: &[u8], at: Position) {
        if let [(column, Role::Key)] = &self.selection.labels[..] {
            let field = match (column.number - 1).checked_sub(self.layout.width) {
                Some(index) => self.partitions.get(at.file, index),
                None => self.layout.separator.split(row).nth(column.number - 1).unwrap_or_default(),
            };
            Label::Text(field).append_to(&mut self.block.labels[0]);
        }
    }

    fn has_width(&self, row: &[u8]) -> bool {
        let mut fields = self.layout.separator.split(row);
        fields.by_ref().take(self.layout.width).count() >= self.min_width && fields.is_exhausted()
    }

    /// The kinds of a line's fields in the columns of numbers and of numbered vertices.
    fn kinds(&self, row: &[u8]) -> impl Iterator<Item = Kind> {
        let fields = self.layout.separator.split(row).zip(&self.uses).zip(&self.layout.contents);
        let used = fields.filter(|&((_, &used), content)| {
            matches!(used, FieldUse::Number(_)) || self.is_vertex(used) && content.is_numeric()
        });
        used.map(|((field, _), _)| Kind::of(field.text))
    }

    fn is_vertex(&self, used: FieldUse) -> bool {
        matches!(used, FieldUse::Label(slot) if self.selection.labels[slot as usize].1 != Role::Key)
    }

    fn is_heading(&self, row: &[u8]) -> bool {
        self.kinds(row).any(is_text) && !self.kinds(row).any(Kind::is_numeric)
    }

    /// Whether a line that starts with `#` or `%` is a comment, and not a row. `rest` follows the mark.
    fn is_comment(&self, row: &[u8], rest: &[u8], is_read: bool) -> bool {
        let is_vertex = self.is_vertex(self.uses[0]);
        // With blanks as separators or names as values, prose could pass for a row by chance.
        if !starts_with_word(rest) && (is_vertex || self.layout.separator == Separator::Blanks) {
            return true;
        }
        let is_commented_out = is_vertex || matches!(self.uses[0], FieldUse::Number(_));
        !is_read
            && (is_commented_out || !self.has_width(row) || self.kinds(row).all(|kind| kind == Kind::Text))
    }

    fn repeats_top(&self, row: &[u8], at: Position) -> bool {
        let Layout { separator, names, titles, .. } = self.layout;
        let lower = |line| separator.split(line).map(|field| field.text.to_ascii_lowercase());
        // Only its position tells a header of numbers from an equal row of data.
        let is_told_apart = !self.header_passes || !names[0].is_ascii_digit() || self.layout.is_at_top(at);
        !names.is_empty() && is_told_apart && lower(names).eq(lower(row))
            || titles.iter().any(|title| title == row)
    }

    /// The fault of a later file whose header differs from the first, so that its columns may differ too.
    fn other_header(&self, row: &[u8], at: Position, is_read: bool) -> Option<String> {
        let Layout { separator, names, .. } = self.layout;
        let is_name =
            |field: Field| separator.split(names).any(|name| name.text.eq_ignore_ascii_case(field.text));
        let is_heading = || match is_read {
            true => !names.is_empty() && !names[0].is_ascii_digit() && separator.split(row).all(is_name),
            false => self.is_heading(row),
        };
        (self.layout.is_at_top(at) && is_heading()).then(|| {
            let first = if names.is_empty() { "none".to_owned() } else { quote(names) };
            format!(": this part has the header {}, but the first has {first}", quote(row))
        })
    }
}

fn is_text(kind: Kind) -> bool {
    matches!(kind, Kind::Text | Kind::Amount)
}
