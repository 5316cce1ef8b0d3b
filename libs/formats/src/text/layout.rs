//! Infers from its first rows how a delimited text is written: its separator, header and decimal mark.

use std::fmt;

use anyhow::{anyhow, bail, ensure};
use newt::{Input, Position, Result};
use serde::{Deserialize, Serialize};

use super::cell::{Decimal, Kind, Notation, quote};
use super::fields::{Field, Separator, comment_text, starts_with_word};
use super::head::{Cell, Head, Row};
use super::header::HeaderFinder;
use crate::columns::{Column, MAX_COLUMNS};
use crate::driver::NoRows;
use crate::entries::is_banner;
use crate::options::Dialect;
use crate::schema::{ColumnTraits, Content, Purpose, Schema};
use crate::selection::Selection;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Everything needed to cut any line of a table into values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub separator: Separator,
    pub notation: Notation,
    /// What each of the file's columns holds, and then each partition column.
    pub contents: Vec<Content>,
    /// The number of the file's columns. Any further fields must be empty.
    pub width: usize,
    /// Lines before this position are titles or the header.
    pub start: Position,
    /// The position of the first row that is neither empty nor starts as a comment does.
    pub first_row: Position,
    /// The line number of `first_row`.
    pub first_line: u64,
    /// The lines above the header or the data. Later files may repeat them.
    pub titles: Vec<Vec<u8>>,
    /// The line with the columns' names, which may be a comment. It is empty if there is none.
    pub names: Vec<u8>,
    /// The offset of `names` in its file.
    pub names_offset: u64,
    /// The mean length of the first rows, at least 1.
    bytes_per_row: u64,
}

impl Layout {
    /// Infers the layout. `choose` selects columns on the way, because only their numbers decide the decimal mark.
    pub fn sniff(
        input: &Input,
        path: &str,
        dialect: &Dialect,
        purpose: Purpose,
        choose: impl FnOnce(&mut Schema) -> Result<Selection>,
    ) -> Result<(Self, Selection)> {
        let (head, separator) = read_head(input, dialect, purpose)?;
        let records = head.records(separator)?;
        let Some(last) = records.last() else { bail!(NoRows(path.into())) };
        let grid = head.grid(&records, separator);
        ensure!(grid.width <= MAX_COLUMNS, "{path} has more columns than the limit of {MAX_COLUMNS}");
        let contents: Vec<_> =
            (0..grid.width).map(|column| Content::of(grid.body().map(|row| &row.cells[column]))).collect();
        ensure!(
            contents.iter().any(|content| content.is_numeric() || matches!(purpose, Purpose::Labels { .. })),
            "{path} has no rows of numbers, only lines such as {}",
            quote(&last.text)
        );
        let finder = HeaderFinder { grid: &grid, contents: &contents, separator, purpose };
        let top = finder
            .find(dialect.header)
            .or_else(|(index, ambiguity)| bail!("{}: {ambiguity}", input.place(records[index].at)?))?;
        let first_row = records.get(top.data).ok_or_else(|| NoRows(path.into()))?.at;
        let titles = &records[..top.header.unwrap_or(top.data)];

        let header = top.header.map(|index| {
            let lacking = top.is_header_short.then(|| Cell::new(Field::default()));
            let cells = lacking.into_iter().chain(grid.rows[index].cells.iter().copied());
            (records[index].at, records[index].last, &records[index].text[..], cells.collect())
        });
        let comment = head.comments.last().filter(|_| dialect.header.is_none());
        let comment = comment.and_then(|(at, line)| {
            Some((*at, *at, &line[..], names_in(line, separator, &contents, purpose)?))
        });
        let (names_at, names_end, names, cells) =
            header.or(comment).unwrap_or((first_row, first_row, &[], Vec::new()));
        let column = |index: usize| {
            let name = cells.get(index).filter(|cell| !cell.text.is_empty());
            let name = name.map(|&Cell { text, is_quoted, .. }| Field { text, is_quoted }.unescaped());
            Column { number: index + 1, name: name.map(|name| String::from_utf8_lossy(&name).into()) }
        };
        let sample: Vec<_> =
            grid.body().filter(|row| row.record.at >= first_row && *row.record.text != *names).collect();
        let traits = |column: usize| ColumnTraits::of(sample.iter().map(|row| &row.cells[column]));
        let mut schema = Schema {
            columns: (0..grid.width).map(column).collect(),
            traits: (0..grid.width).map(traits).collect(),
            width: grid.width,
            has_header: top.header.is_some(),
            rows: head.is_whole.then_some(sample.len() as u64),
            sample,
            comments: head.comments.iter().map(|(_, line)| &line[..]).collect(),
        };
        let selection = choose(&mut schema)?;
        let notation = notation(&schema.sample, &selection.numbers, separator, dialect.decimal)
            .or_else(|(at, ambiguity)| bail!("{}{ambiguity}", input.place(at)?))?;
        let bytes: usize = schema.sample.iter().map(|row| row.record.text.len()).sum();
        let layout = Self {
            separator,
            notation,
            contents: schema.traits.iter().map(|traits| traits.content).collect(),
            width: grid.width,
            start: match (top.header, titles) {
                (None, [_, ..]) => first_row,
                _ if names.is_empty() => Position { file: 0, offset: 0 },
                _ => Position { offset: names_end.offset + 1, ..names_end },
            },
            first_row,
            first_line: input.line_number(first_row)?,
            titles: titles.iter().map(|title| title.text.to_vec()).collect(),
            names: names.to_vec(),
            names_offset: if names.is_empty() { 0 } else { names_at.offset },
            bytes_per_row: (bytes / schema.sample.len().max(1) + 1) as u64,
        };
        Ok((layout, selection))
    }

    /// Whether a line is where a later file would have its header.
    #[inline]
    pub fn is_at_top(&self, at: Position) -> bool {
        at.offset <= self.names_offset + BYTE_ORDER_MARK.len() as u64 && at.file != self.first_row.file
    }

    pub fn notice_of_titles(&self) -> Option<String> {
        let (title, others) = self.titles.split_first()?;
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        Some(format!("passed over the line {}{more} above the table", quote(title)))
    }

    /// About how many rows each share has, if there are `shares` of them.
    pub fn expected_rows(&self, input: &Input, shares: usize) -> u64 {
        input.files().iter().map(|file| file.length).sum::<u64>() / shares as u64 / self.bytes_per_row
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (separator, decimal) = (self.separator.plural(), self.notation.decimal.name());
        let header = if self.names.is_empty() { "no" } else { "a" };
        write!(out, "{separator} between fields, a decimal {decimal} and {header} header")
    }
}

fn read_head(input: &Input, dialect: &Dialect, purpose: Purpose) -> Result<(Head, Separator)> {
    let read = |takes_marked| {
        let head = Head::read(input, matches!(purpose, Purpose::Labels { .. }), takes_marked)?;
        let (at, mismatch) =
            match (head.comments.first(), head.first().map(|it| (it.at, it.text.trim_ascii()))) {
                (Some((at, line)), _) if is_banner(line) => (*at, "a table, found a Matrix Market file"),
                (_, Some((at, text))) if text.iter().filter(|&&byte| byte == 0).count() > 1 => {
                    (at, "UTF-8 text, a .npy file or Parquet, found binary data")
                }
                (_, Some((at, [b'{', b'"', ..] | [b'[', b'[' | b'{', ..] | [b'[' | b'{']))) => {
                    (at, "a table, found JSON; save it as CSV")
                }
                (_, Some((at, [b'<', b'?' | b'!', ..]))) => {
                    (at, "a table, found XML or HTML; save it as CSV")
                }
                _ => return Ok((dialect.separator.map_or_else(|| head.separator(), Ok)?, head)),
            };
        Err(anyhow!("{}: expected {mismatch}", input.place(at)?))
    };
    let (separator, head) = read(false)?;
    // If every row starts as a comment does, this head has at most a header, and must be read again with those rows.
    let records = head.records(separator)?;
    let has_rows = records.len() > 1 && head.grid(&records, separator).width > 0 || !head.is_whole;
    drop(records);
    if !has_rows && let (separator, marked) = read(true)? {
        let records = marked.records(separator)?;
        let grid = marked.grid(&records, separator);
        let has_marked_row = grid.body().any(|row| comment_text(&row.record.text).is_some());
        // Marked lines count as rows only if every row starts with text. Commented-out numbers stay comments.
        if grid.width > 1 && has_marked_row && grid.body().all(|row| row.cells[0].kind == Kind::Text) {
            drop(records);
            return Ok((marked, separator));
        }
    }
    Ok((head, separator))
}

/// The names in a comment that has a word for each column. Above an edge list it need not have the list's separator.
fn names_in<'a>(
    comment: &'a [u8],
    separator: Separator,
    contents: &[Content],
    purpose: Purpose,
) -> Option<Vec<Cell<'a>>> {
    let (text, width) = (comment_text(comment)?, contents.len());
    let cut = |separator: Separator| {
        let cells: Vec<_> = separator.split(text.trim_ascii_start()).map(Cell::new).collect();
        (cells.len() == width && width > 1 && !cells.iter().any(|cell| cell.kind.is_numeric()))
            .then_some(cells)
    };
    let Purpose::Labels { is_header } = purpose else { return cut(separator) };
    // Two unknown words would name nothing that matters, and a line such as `#ai,ml` may be an edge.
    let names_more = width > 2 && (contents[0].is_numeric() || !starts_with_word(text));
    let cells = [separator, Separator::Blanks, Separator::Tab, Separator::Comma].into_iter().find_map(cut);
    cells.filter(|cells| names_more || is_header(cells))
}

/// Infers the notation from the numbers that are valid in only one. Some numbers, such as 1,234, are valid in both.
fn notation(
    body: &[&Row],
    columns: &[Column],
    separator: Separator,
    given: Option<Decimal>,
) -> Result<Notation, (Position, String)> {
    if let Some(decimal) = given {
        return Ok(Notation { decimal, is_grouped: true });
    }
    let (usual, unusual_mark) =
        if separator == Separator::Semicolon { (Decimal::Comma, b'.') } else { (Decimal::Point, b',') };
    let cells = body.iter().flat_map(|row| {
        columns.iter().filter_map(move |it| Some((row, it, row.cells.get(it.number - 1)?.text)))
    });
    let (mut points, mut commas, mut ambiguity, mut clear) = (0, 0, None, Vec::new());
    for (row, column, text) in cells {
        match Decimal::BOTH.map(|decimal| decimal.read(text)) {
            [Some(one), Some(other)] if one != other => {
                ambiguity =
                    ambiguity.or(text.contains(&unusual_mark).then_some((row.record.at, column, text)));
                continue;
            }
            [Some(_), None] => points += 1,
            [None, Some(_)] => commas += 1,
            _ => {}
        }
        clear.push(text);
    }
    let decimal = match (points.cmp(&commas), ambiguity) {
        (std::cmp::Ordering::Greater, _) => Decimal::Point,
        (std::cmp::Ordering::Less, _) => Decimal::Comma,
        (_, None) => usual,
        (_, Some((at, column, text))) => {
            let fix = "may have decimals or grouped thousands; give --decimal point or --decimal comma";
            return Err((at, format!(", column {column}: {} {fix}", quote(text))));
        }
    };
    let plain = Notation { decimal, is_grouped: false };
    let is_grouped = clear.iter().any(|text| plain.read(text).is_none() && decimal.read(text).is_some());
    Ok(Notation { decimal, is_grouped })
}
