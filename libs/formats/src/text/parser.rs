//! Parses one share of the lines of a table of text.

use std::ops::{ControlFlow, Range};

use memchr::memmem;
use newt::{Lines, Position, Result};

use super::cell::{Decimal, Kind, boolean, quote};
use super::fields::{Field, Separator, after_mark, starts_with_word};
use super::head::is_gap;
use super::layout::Layout;
use super::scanner::Scanner;
use crate::driver::{Share, Tally};
use crate::partitions::Partitions;
use crate::schema::Content;
use crate::selection::{Block, Label, MAX_LABELS, Role, Selection};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const STRAY_QUOTE: &str = ": a quote opens a field here, and none closes it";

/// What is done with a field. The numbers are places among the selection's numbers and labels.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Number(u32),
    Label(u32),
    /// It is left out on the condition that it holds no number.
    Empty,
    Nothing,
}

/// Why a line gives no values. The texts follow its place in a message.
enum Refusal {
    Width,
    BadRow(String),
    /// Dropping the row would not mend it.
    Fatal(String),
}

pub struct Parser<'a> {
    layout: &'a Layout,
    selection: &'a Selection,
    partitions: &'a Partitions,
    /// One for each of the file's columns, and then of its folders'.
    uses: Vec<Use>,
    /// The fields that a row must have.
    least_width: usize,
    scanner: Scanner,
    /// Whether the header would pass for a row.
    header_passes: bool,
    /// The last run of empty rows, counted within the share.
    empty_rows: Range<usize>,
    row: Vec<f64>,
    block: Block,
    tally: Tally,
}

impl<'a> Parser<'a> {
    pub fn new(
        layout: &'a Layout,
        selection: &'a Selection,
        partitions: &'a Partitions,
        rows: usize,
    ) -> Self {
        let mut uses = vec![Use::Nothing; layout.contents.len()];
        selection.empty.iter().for_each(|&place| uses[place] = Use::Empty);
        (0..).zip(&selection.numbers).for_each(|(slot, column)| uses[column.number - 1] = Use::Number(slot));
        (0..)
            .zip(&selection.labels)
            .for_each(|(slot, (column, _))| uses[column.number - 1] = Use::Label(slot));
        let is_needed = |&place: &usize| {
            layout.contents[place] != Content::Nothing
                || matches!(uses[place], Use::Number(_) | Use::Label(_))
        };
        let least_width = (0..layout.width).rfind(is_needed).map_or(0, |last| last + 1);
        let (scanner, row) = (Scanner::new(layout.notation.decimal), vec![0.0; selection.numbers.len()]);
        let (block, tally) = selection.start(rows);
        let mut parser = Self {
            layout,
            selection,
            partitions,
            uses,
            least_width,
            scanner,
            header_passes: false,
            empty_rows: 0..0,
            row,
            block,
            tally,
        };
        parser.header_passes = !layout.names.is_empty()
            && parser
                .read(layout.separator, &layout.names, layout.start.file, &mut [Label::Number(0); MAX_LABELS])
                .is_ok();
        parser
    }

    /// Stops at the first fault. Unless the share's records are known, a line that ends within quotes is one.
    pub fn parse(mut self, Share { mut lines, later, records, .. }: Share) -> Result<(Block, Tally)> {
        let (separator, start, mut joined) = (self.layout.separator, self.layout.start, Vec::new());
        let Some(own) = records else {
            while let Some(line) = lines.next_line()? {
                if line.at >= start && self.take(line.bytes, line.at).is_break() {
                    break;
                }
            }
            return self.finish(later);
        };
        while let Some(line) = lines.next_line()? {
            let at = line.at;
            if at >= own.end {
                return if is_gap(line.bytes) { self.finish(lines) } else { Ok((self.block, self.tally)) };
            }
            let row = if at >= start && separator.is_open(line.bytes) {
                line.bytes.clone_into(&mut joined);
                let is_closed = separator.complete(&mut joined, |row| {
                    let next = lines.next_line()?.filter(|next| next.at.file == at.file);
                    Ok(next.map(|next| row.extend_from_slice(next.bytes)).is_some())
                })?;
                if !is_closed {
                    _ = self.tally.fail(at, STRAY_QUOTE.to_owned());
                    break;
                }
                &joined
            } else {
                line.bytes
            };
            if at >= start.max(own.start) && self.take_unusual(row, at).is_break() {
                break;
            }
        }
        self.finish(later)
    }

    /// Spreadsheets pad a table with empty rows. Those that end the input are dropped, since no row follows them.
    fn finish(mut self, mut later: Lines) -> Result<(Block, Tally)> {
        let mut is_at_end = !self.empty_rows.is_empty()
            && self.empty_rows.end == self.tally.rows()
            && !self.tally.has_failed();
        while is_at_end && let Some(line) = later.next_line()? {
            is_at_end = is_gap(line.bytes);
        }
        if is_at_end {
            self.tally.forget_empty_rows(self.empty_rows.len());
            self.block.labels.iter_mut().for_each(|keys| *keys = keys.select(0..self.empty_rows.start));
        }
        Ok((self.block, self.tally))
    }

    #[inline(always)]
    fn take(&mut self, row: &[u8], at: Position) -> ControlFlow<()> {
        let may_be_header = self.header_passes && (self.is_at_top(at) || row == self.layout.names);
        if matches!(row.trim_ascii_start(), [b'#' | b'%' | 0xef, ..]) || may_be_header {
            return self.take_unusual(row, at);
        }
        let (file, labels) = (at.file, &mut [Label::Number(0); MAX_LABELS]);
        // Each arm is compiled for its own separator.
        let is_read = match self.layout.separator {
            Separator::Comma => self.read(Separator::Comma, row, file, labels).is_ok(),
            Separator::Blanks => self.read(Separator::Blanks, row, file, labels).is_ok(),
            other => self.read(other, row, file, labels).is_ok(),
        };
        if is_read { self.keep(labels, at) } else { self.take_unusual(row, at) }
    }

    /// Fills `self.row` with a row's numbers, and `labels` with its labels.
    #[inline(always)]
    fn read<'r>(
        &mut self,
        separator: Separator,
        row: &'r [u8],
        file: usize,
        labels: &mut [Label<'r>],
    ) -> Result<(), Refusal>
    where
        'a: 'r,
    {
        let (mut fields, selection, width) = (separator.split(row), self.selection, self.layout.width);
        let (allows, takes_integers) = (selection.allows(), selection.wanted.is_none());
        for place in 0..width {
            match self.uses[place] {
                Use::Number(slot) if let Some(value) = fields.number(&mut self.scanner, allows) => {
                    self.row[slot as usize] = value;
                }
                Use::Label(slot) if takes_integers && let Some(number) = fields.integer() => {
                    labels[slot as usize] = Label::Number(number);
                }
                used => match fields.next() {
                    Some(field)
                        if used == Use::Nothing
                            && !(selection.caption == Some(place) && is_total(field.text)) => {}
                    Some(field) => self.read_field(place, field, labels)?,
                    None if place < self.least_width => return Err(Refusal::Width),
                    None => break,
                },
            }
        }
        if fields.bad_quote.is_some() || !fields.is_exhausted() {
            return Err(Refusal::Width);
        }
        for place in width..self.uses.len() {
            self.read_field(place, self.partitions.get(file, place - width), labels)?;
        }
        Ok(())
    }

    /// Reads any field that is not a plain number.
    fn read_field<'r>(
        &mut self,
        place: usize,
        field: Field<'r>,
        labels: &mut [Label<'r>],
    ) -> Result<(), Refusal> {
        let (selection, text) = (self.selection, field.text.trim_ascii());
        if selection.caption == Some(place) && is_total(text) {
            let fault = format!(": {} marks a row of sums (to use it as data, give --columns)", quote(text));
            return Err(Refusal::BadRow(fault));
        }
        match self.uses[place] {
            Use::Number(slot) => {
                let refuse = |fault: String| Refusal::BadRow(selection.about_number(slot as usize, &fault));
                self.row[slot as usize] = self.number(place, text).map_err(refuse)?;
            }
            Use::Label(slot) => {
                labels[slot as usize] = selection.label(slot as usize, field).map_err(Refusal::BadRow)?
            }
            Use::Empty
                if text.iter().any(u8::is_ascii_digit) && Kind::of(text).is_numeric()
                    || boolean(text).is_some() =>
            {
                return Err(Refusal::Fatal(format!(
                    ", column {}: it has a value here, but none in the first rows, from line {} on; \
                     give --columns to leave it out, or to use it with --skip-bad-rows",
                    place + 1,
                    self.layout.first_line
                )));
            }
            Use::Empty | Use::Nothing => {}
        }
        Ok(())
    }

    fn number(&self, place: usize, text: &[u8]) -> Result<f64, String> {
        let mut notation = self.layout.notation;
        let text = match &self.selection.attribute {
            Some(key) if text.starts_with(b"{") => {
                notation.decimal = Decimal::Point;
                let Some(value) = attribute(text, key) else { return Ok(f64::NAN) };
                value
            }
            _ => text,
        };
        let truth = || boolean(text).filter(|_| self.layout.contents[place] != Content::Numbers);
        let value = truth().or_else(|| notation.read(text)).ok_or_else(|| notation.refusal(text))?;
        if self.selection.allows()(value) { Ok(value) } else { Err(self.selection.refusal(value)) }
    }

    #[inline(always)]
    fn keep(&mut self, labels: &[Label], at: Position) -> ControlFlow<()> {
        for (column, label) in self.block.labels.iter_mut().zip(labels) {
            label.append_to(column);
        }
        if let Some(fault) = self.selection.fault_of_row(self.row.iter().copied()) {
            return self.selection.bad_row(&mut self.tally, at, fault.to_owned());
        }
        for (column, &value) in self.block.numbers.iter_mut().zip(&self.row) {
            column.push(value);
        }
        self.tally.good_rows(1);
        ControlFlow::Continue(())
    }

    /// Takes any line: also a blank one, a comment, a repeated header or a bad row.
    #[inline(never)]
    fn take_unusual(&mut self, row: &[u8], at: Position) -> ControlFlow<()> {
        let Layout { separator, first_row, names_offset, .. } = *self.layout;
        // Files that were joined keep their marks, and DOS programs end a file with Ctrl-Z.
        let row = row.strip_prefix(BYTE_ORDER_MARK).unwrap_or(row);
        let labels = &mut [Label::Number(0); MAX_LABELS];
        let (read, mark) = (self.read(separator, row, at.file, labels), after_mark(row));
        let is_blank =
            matches!(row.trim_ascii(), [] | [0x1a]) && !(separator == Separator::Tab && row.contains(&b'\t'));
        if is_blank || (read.is_err() || self.header_passes) && self.repeats_top(row, at) {
            return ControlFlow::Continue(());
        }
        let is_open = read.is_err() && separator.bad_quote(row).is_some();
        if mark.is_some_and(|rest| {
            !(is_open && starts_with_word(rest)) && self.is_comment(row, rest, read.is_ok())
        }) {
            if at > first_row {
                self.tally.pass_over();
            }
            return ControlFlow::Continue(());
        }
        if let Some(fault) = self.other_header(row, at, read.is_ok()) {
            return self.tally.fail(at, fault);
        }
        let fault = match read {
            Ok(()) => return self.keep(labels, at),
            Err(_) if is_open => {
                self.tally.has_met_open_quote = true;
                return self.tally.fail(at, STRAY_QUOTE.to_owned());
            }
            Err(Refusal::Fatal(fault)) => return self.tally.fail(at, fault),
            Err(Refusal::BadRow(fault)) if self.has_width(row) => Some(fault),
            Err(_) => None,
        };
        // In a table of one column, "" is how pandas writes a missing value.
        if separator
            .split(row)
            .all(|field| field.text.is_empty() && (self.layout.width > 1 || !field.is_quoted))
        {
            // Only a table's rows have numbers to keep, and a later part may have a gap above its header.
            if self.selection.skips_bad_rows.is_some()
                && (at.file == first_row.file || at.offset >= names_offset)
            {
                self.keep_key(row, at);
                let row = self.tally.rows();
                self.empty_rows =
                    if self.empty_rows.end == row { self.empty_rows.start } else { row }..row + 1;
                self.tally.empty_row();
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
        self.selection.bad_row(&mut self.tally, at, fault + hint)
    }

    /// Notes the key of a row that is skipped, as far as it has one.
    fn keep_key(&mut self, row: &[u8], at: Position) {
        if let [(column, Role::Key)] = &self.selection.labels[..] {
            let field = match (column.number - 1).checked_sub(self.layout.width) {
                Some(place) => self.partitions.get(at.file, place),
                None => self.layout.separator.split(row).nth(column.number - 1).unwrap_or_default(),
            };
            Label::Text(field).append_to(&mut self.block.labels[0]);
        }
    }

    fn has_width(&self, row: &[u8]) -> bool {
        let mut fields = self.layout.separator.split(row);
        fields.by_ref().take(self.layout.width).count() >= self.least_width && fields.is_exhausted()
    }

    /// What a line has in the columns of numbers and numbered vertices.
    fn kinds(&self, row: &[u8]) -> impl Iterator<Item = Kind> {
        let fields = self.layout.separator.split(row).zip(&self.uses).zip(&self.layout.contents);
        let used = fields.filter(|((_, used), content)| match used {
            Use::Number(_) => true,
            Use::Label(slot) => self.selection.labels[*slot as usize].1 != Role::Key && content.is_numeric(),
            Use::Empty | Use::Nothing => false,
        });
        used.map(|((field, _), _)| Kind::of(field.text))
    }

    fn is_heading(&self, row: &[u8]) -> bool {
        self.kinds(row).any(is_text) && !self.kinds(row).any(Kind::is_numeric)
    }

    /// Whether a line that starts with `#` or `%` lacks the table's fields. `rest` follows the mark.
    fn is_comment(&self, row: &[u8], rest: &[u8], is_read: bool) -> bool {
        let is_vertex =
            matches!(self.uses[0], Use::Label(slot) if self.selection.labels[slot as usize].1 != Role::Key);
        // Prose has as many words as a row of names has fields only by chance.
        if !starts_with_word(rest) && (is_vertex || self.layout.separator == Separator::Blanks) {
            return true;
        }
        let is_commented_out = is_vertex || matches!(self.uses[0], Use::Number(_));
        !is_read
            && (is_commented_out || !self.has_width(row) || self.kinds(row).all(|kind| kind == Kind::Text))
    }

    /// Whether a line is where a later part would have its header.
    #[inline]
    fn is_at_top(&self, at: Position) -> bool {
        at.offset <= self.layout.names_offset + BYTE_ORDER_MARK.len() as u64
            && at.file != self.layout.first_row.file
    }

    fn repeats_top(&self, row: &[u8], at: Position) -> bool {
        let Layout { separator, names, titles, .. } = self.layout;
        let lower = |line| separator.split(line).map(|field| field.text.to_ascii_lowercase());
        // A header of numbers alone is told from an equal row of data by its place.
        let is_told_apart = !self.header_passes || !names[0].is_ascii_digit() || self.is_at_top(at);
        !names.is_empty() && is_told_apart && lower(names).eq(lower(row))
            || titles.iter().any(|title| title == row)
    }

    /// The fault of a later part whose columns may be others, or in another order.
    fn other_header(&self, row: &[u8], at: Position, is_read: bool) -> Option<String> {
        let Layout { separator, names, .. } = self.layout;
        let is_name =
            |field: Field| separator.split(names).any(|name| name.text.eq_ignore_ascii_case(field.text));
        let is_heading = || match is_read {
            true => !names.is_empty() && !names[0].is_ascii_digit() && separator.split(row).all(is_name),
            false => self.is_heading(row),
        };
        (self.is_at_top(at) && is_heading()).then(|| {
            let first = if names.is_empty() { "none".to_owned() } else { quote(names) };
            format!(": this part has the header {}, but the first has {first}", quote(row))
        })
    }
}

fn is_text(kind: Kind) -> bool {
    matches!(kind, Kind::Text | Kind::Amount)
}

/// Whether a caption marks a row of sums.
#[inline]
fn is_total(caption: &[u8]) -> bool {
    let caption = caption.strip_suffix(b":").unwrap_or(caption);
    matches!(caption.first().map(u8::to_ascii_lowercase), Some(b't' | b'g' | b's'))
        && [&b"total"[..], b"totals", b"grand total", b"sum"]
            .iter()
            .any(|word| caption.eq_ignore_ascii_case(word))
}

/// The value of a key in a Python dictionary, such as `{'weight': 2}` or `{'weight': np.float64(2.0)}`.
fn attribute<'a>(dictionary: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let is_key = |&at: &usize| {
        matches!(dictionary[..at], [.., b'\'' | b'"'])
            && matches!(dictionary[at + key.len()..], [b'\'' | b'"', b':', ..])
    };
    let after = &dictionary[memmem::find_iter(dictionary, key).find(is_key)? + key.len() + 2..];
    let value = after.split(|byte| b",})".contains(byte)).next()?;
    Some(value.rsplit(|&byte| byte == b'(').next()?.trim_ascii())
}
