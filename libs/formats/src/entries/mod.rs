//! Inputs whose lines are the entries of a matrix or a vector: Matrix Market files, and bare lists of values.
//!
//! Entries go to the owners of their rows while they are read, so no rank holds more than its own.

mod distribute;
mod header;
mod tokens;

use anyhow::{anyhow, bail, ensure};
use newt::{Input, InputFile, Line, Lines, Position, Result};
use newt_parallel::route::Entry;
use serde::{Deserialize, Serialize};

pub(crate) use self::header::is_banner;
use self::header::parse_banner;
pub use self::header::{Format, Header, MAX_DIMENSION, Symmetry};
use self::tokens::unexpected;
pub(crate) use self::tokens::values;
use crate::driver::Fault;
use crate::output::SNAPSHOT_PREFIX;
use crate::text::cell::Decimal;
use crate::text::fields::{Fields, Separator, comment_text};
use crate::text::scanner::Scanner;

/// How many more rows a matrix may have than its entries can fill. This bounds the memory that a header can claim.
const MAX_EMPTY_ROWS: u64 = 10_000_000;

/// A Matrix Market file or a bare list whose header has been read. It can parse any share of that input.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entries {
    /// What the file declares, or what is expected of a bare list.
    pub header: Header,
    /// The name of the one file, or else the path that stands for all.
    pub name: String,
    form: Form,
    /// How many of the input's files hold entries. In a job's output, snapshots follow the parts and are ignored.
    files: usize,
}

#[derive(Clone, Serialize, Deserialize)]
enum Form {
    /// Holds the size line's position, its line number, and its file and line as a message gives them.
    MatrixMarket(Position, u64, String),
    List(List),
}

/// A bare list of values.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct List {
    /// What separates the values, if a line has several.
    pub separator: Option<Separator>,
    /// Whether the first line is `0`, which is pandas' header if the list turns out to be one value too long.
    pub may_have_header: bool,
}

#[inline(always)]
fn is_blank_or_comment(line: &[u8]) -> bool {
    match line.trim_ascii_start() {
        [b'0'..=b'9', ..] => false,
        line => matches!(line, [] | [0x1a]) || comment_text(line).is_some(),
    }
}

/// How many entries come before each share, given how many each has, and last how many there are.
pub(crate) fn running_sums(counts: Vec<u64>) -> Vec<u64> {
    let sums = counts.into_iter().scan(0, |sum, count| Some(*sum + count).inspect(|&next| *sum = next));
    [0].into_iter().chain(sums).collect()
}

impl Entries {
    /// Reads the header of a Matrix Market file. Any other input is an error.
    pub fn matrix(input: &Input, path: &str) -> Result<Self> {
        if let Some(entries) = Self::if_matrix(input, path)? {
            return Ok(entries);
        }
        let Some((at, line)) = next_data(&mut input.lines())? else {
            bail!("{}: the file ends without a Matrix Market banner", last_place(input)?)
        };
        let banner = "a banner such as \"%%MatrixMarket matrix coordinate real general\"";
        bail!("{}: {}", input.place(at)?, unexpected(banner, &line))
    }

    /// Reads the header, if the input is a Matrix Market file.
    pub(crate) fn if_matrix(input: &Input, path: &str) -> Result<Option<Self>> {
        let mut lines = input.lines();
        let (at, banner) = loop {
            match lines.next_line()? {
                Some(line) if let Some(banner) = parse_banner(line.bytes) => break (line.at, banner),
                Some(line) if is_blank_or_comment(line.bytes) => {}
                _ => return Ok(None),
            }
        };
        let files = input.files();
        let is_part = |(rank, file): (usize, &InputFile)| file.name.ends_with(&format!("part-{rank:05}"));
        ensure!(
            files.len() == 1 || files.iter().enumerate().all(is_part),
            "{path} names {} files, but Matrix Market data is one file, or all parts of a job's output",
            files.len()
        );
        let banner = banner.or_else(|fault| bail!("{}: {fault}", input.place(at)?))?;
        let Some((at, line)) = next_data(&mut lines)? else {
            bail!("{}: the file ends without its size line", last_place(input)?)
        };
        let place = input.place(at)?;
        let header = Header::parse(banner, Separator::Blanks.split(&line));
        let header = header.map_err(|fault| anyhow!("{place}: {fault}"))?;
        Ok(Some(Self::new(input, path, header, Form::MatrixMarket(at, input.line_number(at)?, place))))
    }

    /// A bare list that should have `rows` values.
    pub(crate) fn list(input: &Input, path: &str, rows: usize, list: List) -> Self {
        let (format, symmetry) = (Format::Array, Symmetry::General);
        let header = Header { format, symmetry, rows, columns: 1, entries: rows as u64, is_vector: true };
        Self::new(input, path, header, Form::List(list))
    }

    fn new(input: &Input, path: &str, header: Header, form: Form) -> Self {
        let files = input.files();
        let output = files.first().and_then(|first| first.name.strip_suffix("part-00000"));
        let snapshots = output.map(|output| format!("{output}{SNAPSHOT_PREFIX}"));
        let is_snapshot = |file: &&InputFile| snapshots.as_ref().is_some_and(|it| file.name.starts_with(it));
        let name = if let [only] = files { &only.name } else { path };
        let files = files.len() - files.iter().rev().take_while(is_snapshot).count();
        Self { header, name: name.into(), form, files }
    }

    /// An error that points at the header's size line.
    pub fn refuse(&self, reason: &str) -> anyhow::Error {
        let place = if let Form::MatrixMarket(.., place) = &self.form { place } else { &self.name };
        anyhow!("{place}: {reason}")
    }

    /// Refuses a header that declares far more rows than its entries can fill, since even empty rows take memory.
    pub fn check_rows(&self) -> Result<()> {
        let Header { rows, entries, .. } = self.header;
        let reason = format!(
            "the header declares {rows} rows but only {entries} entries; at most {MAX_EMPTY_ROWS} rows may be empty"
        );
        ensure!(
            rows as u64 <= entries.saturating_mul(2).saturating_add(MAX_EMPTY_ROWS),
            self.refuse(&reason)
        );
        Ok(())
    }

    /// The fields of a line, if it is one of data.
    #[inline(always)]
    fn data<'a>(&self, line: Line<'a>, separator: Separator) -> Option<Fields<'a>> {
        let is_in_header = matches!(self.form, Form::MatrixMarket(size_line, ..) if line.at <= size_line);
        (!is_in_header && !is_blank_or_comment(line.bytes)).then(|| separator.split(line.bytes))
    }

    /// How many entries some lines have, without parsing them.
    pub(crate) fn count(&self, mut lines: Lines) -> Result<u64> {
        let (mut count, separator) =
            (0, if let Form::List(list) = self.form { list.separator } else { None });
        while let Some(line) = lines.next_line()?.filter(|line| line.at.file < self.files) {
            count += match self.data(line, separator.unwrap_or(Separator::Blanks)) {
                Some(fields) if separator.is_some() => values(fields).map_or(0, |values| values.len() as u64),
                fields => fields.is_some().into(),
            };
        }
        Ok(count)
    }

    /// Whether an input of `total` entries starts with pandas' header.
    fn has_header(&self, total: u64) -> bool {
        matches!(self.form, Form::List(list) if list.may_have_header) && total == self.header.entries + 1
    }

    /// A cursor over `lines`. Earlier lines have `count` entries. Only a bare list needs the `total` of all lines.
    pub(crate) fn cursor(&self, lines: Lines, count: u64, total: u64) -> Cursor<'_> {
        let (scanner, at) = (Scanner::new(Decimal::Point), Position { file: 0, offset: 0 });
        let (pending, shift) = (Vec::new(), self.has_header(total).into());
        Cursor { entries: self, lines, scanner, pending, shift, plain_until: 0, count, at, fault: None }
    }

    /// Fails unless the input's `total` entries are those that are expected.
    pub(crate) fn check_total(&self, input: &Input, total: u64) -> Result<()> {
        let (declared, name) = (self.header.entries, &self.name);
        match self.form {
            _ if total == declared || self.has_header(total) => Ok(()),
            Form::List(_) => {
                let hint =
                    if total > declared { "; if each file has a header, give --header yes" } else { "" };
                bail!("{name}: expected {declared} values, found {total}{hint}")
            }
            Form::MatrixMarket(..) => bail!(
                "{}: the file is truncated: it ends after {total} of the {declared} entries that its header declares",
                last_place(input)?
            ),
        }
    }
}

/// The next line that is neither blank nor a comment.
pub(crate) fn next_data(lines: &mut Lines) -> Result<Option<(Position, Vec<u8>)>> {
    while let Some(line) = lines.next_line()? {
        if !is_blank_or_comment(line.bytes) {
            return Ok(Some((line.at, line.bytes.to_vec())));
        }
    }
    Ok(None)
}

fn last_place(input: &Input) -> Result<String> {
    let (mut lines, mut last) = (input.lines(), Position { file: 0, offset: 0 });
    while let Some(line) = lines.next_line()? {
        last = line.at;
    }
    Ok(input.place(last)?)
}

/// Yields the entries of some lines, up to the first faulty line. An array's zeros are left out.
pub(crate) struct Cursor<'a> {
    entries: &'a Entries,
    lines: Lines,
    scanner: Scanner,
    /// The further values of the last line, in reverse.
    pending: Vec<f64>,
    /// How many of the input's first values are a header.
    shift: u64,
    /// The fast path applies while `count` is below this. It is zero up to the size line, which looks like an entry.
    plain_until: u64,
    /// The entries so far, with those of earlier lines and a faulty one.
    pub count: u64,
    /// The line of the last entry.
    pub at: Position,
    pub fault: Option<Fault>,
}

impl Cursor<'_> {
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Entry>> {
        let Entries { header, form, files, .. } = self.entries;
        loop {
            let parsed = if let Some(value) = self.pending.pop() {
                Ok(Entry { row: 0, column: 0, value })
            } else {
                let Some(line) = self.lines.next_line()?.filter(|line| line.at.file < *files) else {
                    return Ok(None);
                };
                if self.count < self.plain_until
                    && let Some(entry) =
                        header.plain_entry(Separator::Blanks.split(line.bytes), &mut self.scanner)
                {
                    (self.at, self.count) = (line.at, self.count + 1);
                    return Ok(Some(entry));
                }
                let Some(fields) = self.entries.data(line, Separator::Blanks) else { continue };
                if header.format == Format::Coordinate
                    && header.symmetry != Symmetry::Skew
                    && !header.is_vector
                {
                    self.plain_until = header.entries;
                }
                self.at = line.at;
                match form {
                    Form::MatrixMarket(_, line, _) if self.count >= header.entries => Err(format!(
                        "the header on line {line} declares {} entries, but more follow",
                        header.entries
                    )),
                    Form::List(List { separator: Some(separator), .. }) => {
                        match values(separator.split(line.bytes)) {
                            Ok(values) => {
                                self.pending = values.into_iter().rev().collect();
                                continue;
                            }
                            Err(fault) => Err(fault),
                        }
                    }
                    _ => header.parse_entry(fields, &mut self.scanner),
                }
            };
            self.count += 1;
            let ordinal = (self.count - 1).wrapping_sub(self.shift);
            match parsed {
                Ok(entry) if header.format != Format::Array => return Ok(Some(entry)),
                Ok(Entry { value, .. }) if value != 0.0 && ordinal < header.entries => {
                    let (row, column) = header.place(ordinal);
                    return Ok(Some(Entry { row, column, value }));
                }
                Ok(_) => {}
                Err(fault) => {
                    self.fault = Some((self.at, fault));
                    return Ok(None);
                }
            }
        }
    }
}
