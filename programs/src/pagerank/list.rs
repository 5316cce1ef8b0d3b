//! Lists of edges, with two vertices a line, and of vertices, with one.

use anyhow::bail;
use newt::{Input, Lines, Result};
use newt_parallel::shares::Fault;

use crate::matrix_market::{is_banner, unexpected};

/// Whole numbers from here on have no double of their own.
const EXACT_DOUBLES: f64 = (1u64 << 53) as f64;

/// These stand where a vertex should, and must not pass for comments.
const SPREADSHEET_ERRORS: [&str; 7] = ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"];

/// How a header names the columns of a source, a target and a lone vertex, in lower case and without the rest of
/// `source_id` or `FromNodeId`.
const SOURCE_NAMES: &[&str] = &["source", "src", "from", "start"];
const TARGET_NAMES: &[&str] = &["target", "dst", "dest", "destination", "to", "end"];
const VERTEX_NAMES: &[&str] = &[""];

/// The form of a list with `N` vertices a line, as its first lines show it.
pub struct List<const N: usize> {
    /// Without one, any spaces and tabs separate fields.
    separator: Option<u8>,
    /// Each file may repeat it.
    header: Option<Vec<u8>>,
    columns: [usize; N],
    width: usize,
}

impl<const N: usize> List<N> {
    pub fn of(input: &Input) -> Result<Self> {
        let mut list = List { separator: None, header: None, columns: std::array::from_fn(|n| n), width: N };
        let (mut lines, mut names) = (input.lines(), Vec::new());
        while let Some(line) = lines.next_line()? {
            if is_banner(line.bytes) {
                bail!(
                    "{}: this is a Matrix Market file; without its banner and its size line, it is an edge list",
                    input.place(line.at)?
                );
            }
            if list.header.is_none() {
                list.separator = separator(line.bytes);
            }
            let fields: Vec<_> = list.fields(line.bytes).collect();
            if fields.iter().all(|field| field.is_empty()) {
                continue;
            }
            let is_name = |field: &&[u8]| !matches!(field, [b'0'..=b'9' | b'+' | b'-' | b'.', ..]);
            if list.header.is_none() && fields.iter().all(is_name) {
                names = fields.iter().map(|name| String::from_utf8_lossy(name).to_lowercase()).collect();
                list.header = Some(line.bytes.into());
                continue;
            }
            if list.header.is_some() && names.len() != fields.len() {
                bail!(
                    "{}: expected {} fields, as in the header above, found {}; start a title with #",
                    input.place(line.at)?,
                    names.len(),
                    fields.len()
                );
            }
            list.width = fields.len().max(N);
            list.columns = named_columns(&names).unwrap_or(list.columns);
            break;
        }
        Ok(list)
    }

    /// What the user should know about lines that hold more than vertices.
    pub fn remark(&self) -> Option<String> {
        let used = self.columns.map(|column| (column + 1).to_string()).join(" to column ");
        let what = if N == 1 { "the vertices are in" } else { "edges go from" };
        (self.width > N).then(|| format!("{what} column {used}; the other columns are ignored"))
    }

    /// Hands over each line's vertices, up to the first faulty line.
    pub fn read(
        &self,
        mut lines: Lines,
        mut take: impl FnMut([u64; N]) -> Result<()>,
    ) -> Result<Option<Fault>> {
        let is_plain = self.width == N && self.columns.is_sorted();
        while let Some(line) = lines.next_line()? {
            let plain = if is_plain { self.plain(line.bytes) } else { None };
            match plain.map_or_else(|| self.parse(line.bytes), |vertices| Ok(Some(vertices))) {
                Ok(Some(vertices)) => take(vertices)?,
                Ok(None) => {}
                Err(fault) => return Ok(Some((line.at, fault))),
            }
        }
        Ok(None)
    }

    /// Reads a line that has nothing but digits and single separators.
    #[inline]
    fn plain(&self, mut line: &[u8]) -> Option<[u64; N]> {
        let mut vertices = [0; N];
        for (column, vertex) in vertices.iter_mut().enumerate() {
            if column > 0 {
                line.split_off_first().filter(|&&byte| self.separates(byte))?;
            }
            let mut digits = 0;
            for byte in line.iter().take(19).take_while(|byte| byte.is_ascii_digit()) {
                *vertex = *vertex * 10 + u64::from(byte - b'0');
                digits += 1;
            }
            line = line.get(digits..).filter(|_| digits > 0)?;
        }
        line.is_empty().then_some(vertices)
    }

    /// A line's vertices, unless it is blank, a comment or a header.
    pub fn parse(&self, line: &[u8]) -> Result<Option<[u64; N]>, String> {
        let (mut chosen, mut width, mut is_blank) = ([&[][..]; N], 0, true);
        for field in self.fields(line) {
            if let Some(end) = self.columns.iter().position(|&column| column == width) {
                chosen[end] = field;
            }
            (width, is_blank) = (width + 1, is_blank && field.is_empty());
        }
        if is_blank || self.header.as_deref() == Some(line) {
            return Ok(None);
        }
        let mut vertices = [0; N];
        for (vertex, field) in vertices.iter_mut().zip(chosen) {
            *vertex = number(field).ok_or_else(|| match field {
                [] => "a vertex is missing".into(),
                _ => unexpected("a vertex, as a whole number from 0 to 2^64 - 1", field),
            })?;
        }
        // This tells adjacency lists from edges with weights.
        if width != self.width {
            let what = if N == 1 { "vertex" } else { "edge" };
            return Err(format!(
                "expected one {what} in {} fields, as on the first line, found {width}",
                self.width
            ));
        }
        Ok(Some(vertices))
    }

    #[inline]
    fn separates(&self, byte: u8) -> bool {
        self.separator.map_or(matches!(byte, b' ' | b'\t'), |separator| byte == separator)
    }

    fn fields<'a>(&self, line: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let line = if is_comment(line.trim_ascii_start()) { &[] } else { line };
        let (has_separator, mut is_quoted) = (self.separator.is_some(), false);
        line.split(move |&byte| {
            is_quoted ^= byte == b'"';
            !is_quoted && self.separates(byte)
        })
        .filter(move |field| has_separator || !field.is_empty())
        // NetworkX ends a line with the edge's attributes, in braces.
        .take_while(move |field| has_separator || !(is_comment(field) || field.starts_with(b"{")))
        .map(|field| match field.trim_ascii() {
            [b'"', inner @ .., b'"'] => inner.trim_ascii(),
            bare => bare,
        })
    }
}

fn is_comment(text: &[u8]) -> bool {
    matches!(text, [b'#' | b'%', ..])
        && !SPREADSHEET_ERRORS.iter().any(|error| text.starts_with(error.as_bytes()))
}

/// The separator of a first line. Among numbers a tab is only a blank, but in a header it lets names have spaces.
fn separator(line: &[u8]) -> Option<u8> {
    let start = line.trim_ascii_start();
    if start.first().is_some_and(u8::is_ascii_digit) {
        let end = start.iter().position(|byte| b" \t,;|".contains(byte))?;
        start[end..].trim_ascii_start().first().copied().filter(|byte| b",;|".contains(byte))
    } else {
        line.iter().copied().find(|byte| b"\t,;|".contains(byte))
    }
}

fn named_columns<const N: usize>(names: &[String]) -> Option<[usize; N]> {
    let stem = |name: &String| {
        let letters: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
        let suffixes = ["id", "node", "vertex"];
        suffixes.iter().fold(&*letters, |stem, end| stem.strip_suffix(end).unwrap_or(stem)).to_owned()
    };
    let find =
        |known: &[&str]| names.iter().position(|name| !name.is_empty() && known.contains(&&*stem(name)));
    let wanted: &[_] = if N == 1 { &[VERTEX_NAMES] } else { &[SOURCE_NAMES, TARGET_NAMES] };
    if let Some(found) = wanted.iter().map(|known| find(known)).collect::<Option<Vec<_>>>() {
        return found.try_into().ok();
    }
    // pandas and R put row numbers first, in a column without a name.
    (names.len() > N && names[0].is_empty()).then(|| std::array::from_fn(|column| column + 1))
}

fn number(field: &[u8]) -> Option<u64> {
    let text = str::from_utf8(field).ok()?;
    text.parse().ok().or_else(|| {
        // Tools that hold every column as floating point write `1.2e+01`. But `3.000` may be three thousand.
        let number: f64 = text.parse().ok().filter(|_| !text.ends_with(".000"))?;
        ((0.0..EXACT_DOUBLES).contains(&number) && number.fract() == 0.0).then_some(number as u64)
    })
}
