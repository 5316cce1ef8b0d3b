//! Goes through an input's lines on all ranks at once, and agrees on the first fault in them.

use anyhow::{anyhow, bail, ensure};
use newt::{Comm, Input, InputFile, InputPath, Line, Position, Result};
use newt_formats::output::SNAPSHOT_PREFIX;
use newt_parallel::ranks::first_of_ranks;
use serde::{Deserialize, Serialize};

use super::fields::{Fields, unexpected};
use super::header::{Format, Header, parse_banner};
use crate::sparse::Partition;
use crate::sparse::route::{self, Entry, Produced};

/// A Matrix Market header, and where it ends.
#[derive(Clone, Serialize, Deserialize)]
pub struct Preamble {
    pub header: Header,
    /// The file and the number of the size line, as errors give them.
    pub place: String,
    /// The number of the size line.
    line: u64,
    /// Where the size line starts.
    at: Position,
}

impl Preamble {
    /// Fails unless the file is one row or one column of `length` values.
    pub fn expect_vector(&self, length: usize) -> Result<()> {
        let (Header { rows, columns, .. }, place) = (self.header, &self.place);
        ensure!(rows.min(columns) == 1, "{place}: expected a vector, found a {rows} x {columns} matrix");
        ensure!(rows * columns == length, "{place}: expected {length} values, found {}", rows * columns);
        Ok(())
    }

    /// The entry on the line of data with this number, from 0, unless it is an array's zero.
    #[inline(always)]
    pub fn entry(&self, number: u64, fields: Fields) -> Result<Option<Entry>, String> {
        if number >= self.header.entries {
            return Err(self.surplus());
        }
        let mut entry = self.header.parse_entry(fields)?;
        if self.header.format == Format::Array {
            if entry.value == 0.0 {
                return Ok(None);
            }
            (entry.row, entry.column) = self.header.place(number);
        }
        Ok(Some(entry))
    }

    /// The fault of a line that follows the last entry.
    pub fn surplus(&self) -> String {
        format!("the header on line {} declares {} entries, but more follow", self.line, self.header.entries)
    }

    /// The fault of a file that ends after `found` entries.
    pub fn shortfall(&self, found: u64) -> String {
        let declared = self.header.entries;
        format!(
            "the file is truncated: it ends after {found} of the {declared} entries that its header declares"
        )
    }
}

/// The files of one matrix or vector. Lower ranks read earlier lines.
pub struct Source {
    input: Input,
    path: String,
    /// How many of the input's files count. In an output directory, snapshots follow the parts, and do not.
    files: usize,
}

/// What a pass over the lines of data found.
struct Pass {
    lists: Vec<Vec<Entry>>,
    /// How many lines this rank read, a faulty one included.
    lines: u64,
    fault: Option<(Position, String)>,
}

/// The entry on a line of a vector that has one value a line, unless it is one too many.
pub fn vector_entry(row: u64, length: u64, mut fields: Fields) -> Result<Option<Entry>, String> {
    let value = fields.value()?;
    fields.end("one value")?;
    Ok((row < length).then_some(Entry { row: row as u32, column: 0, value }))
}

/// The sum of `count` over lower ranks, and over all.
fn prefix_and_total(comm: &mut Comm, count: u64) -> Result<(u64, u64)> {
    let counts = comm.all_gather(&count)?;
    Ok((counts[..comm.rank()].iter().sum(), counts.iter().sum()))
}

impl Source {
    pub fn open(comm: &mut Comm, path: &InputPath) -> Result<Self> {
        Self::new(comm.input(path)?, path)
    }

    pub fn new(input: Input, path: &InputPath) -> Result<Self> {
        let Some(first) = input.files().first() else { bail!("{path} holds no files") };
        let snapshots =
            first.name.strip_suffix("part-00000").map(|output| format!("{output}{SNAPSHOT_PREFIX}"));
        let is_snapshot = |name: &str| snapshots.as_ref().is_some_and(|prefix| name.starts_with(prefix));
        let snapshot_files = input.files().iter().rev().take_while(|file| is_snapshot(&file.name)).count();
        Ok(Self { files: input.files().len() - snapshot_files, input, path: path.to_string() })
    }

    /// The name of the one file, or else the path that stands for all.
    pub fn name(&self) -> &str {
        if let [only] = self.input.files() { &only.name } else { &self.path }
    }

    /// Whether the files are one text: a single file, or the parts that a job wrote.
    fn is_one_text(&self) -> bool {
        let files = self.input.files();
        let is_part = |(rank, file): (usize, &InputFile)| file.name.ends_with(&format!("part-{rank:05}"));
        files.len() == 1 || files.iter().enumerate().all(is_part)
    }

    /// The size of the files as stored.
    pub fn bytes(&self) -> u64 {
        self.input.files().iter().map(|file| file.length).sum()
    }

    /// The file and line of a position.
    pub fn place(&self, at: Position) -> Result<String> {
        Ok(self.input.place(at)?)
    }

    /// The line of a position, and its file unless that is the same as `beside`'s.
    fn place_beside(&self, at: Position, beside: Position) -> Result<String> {
        if at.file == beside.file {
            Ok(format!("line {}", self.input.line_number(at)?))
        } else {
            self.place(at)
        }
    }

    /// The error for a symmetric file that has both these entries. Each is a line, a row and a column, in file order.
    pub fn both_triangles(&self, places: [(Position, u32, u32); 2]) -> Result<anyhow::Error> {
        let [(earlier, ..), (later, row, column)] = places;
        let (earlier, later) = (self.place_beside(earlier, later)?, self.place(later)?);
        let (i, j) = (row + 1, column + 1);
        Ok(anyhow!(
            "{later}: entry ({i}, {j}) is also given as ({j}, {i}) on {earlier}; \
             a symmetric file holds only one of the two, so remove one or declare the matrix general"
        ))
    }

    pub fn overflow_at(&self, (row, column): (u32, u32)) -> anyhow::Error {
        anyhow!("{}: the sum of the entries at ({}, {}) overflows", self.name(), row + 1, column + 1)
    }

    fn describe(&self, at: Position, fault: &str) -> Result<String> {
        Ok(format!("{}: {fault}", self.place(at)?))
    }

    /// The header, which rank 0 reads for all. Unless it is `required`, a file with no banner gives `None`.
    pub fn preamble(&self, comm: &mut Comm, required: bool) -> Result<Option<Preamble>> {
        newt_parallel::ranks::on_first_rank(comm, || self.read_preamble(required))
    }

    pub fn read_preamble(&self, required: bool) -> Result<Option<Preamble>> {
        let (mut lines, mut banner) = (self.input.lines(), None);
        let files = self.input.files().len();
        let several = || {
            anyhow!(
                "{} names {files} files, but Matrix Market data is one file, or all parts of a job's output",
                self.path
            )
        };
        if required && !self.is_one_text() {
            return Err(several());
        }
        while let Some(line) = lines.next_line()? {
            let fault = match (banner, Fields::new(line.bytes)) {
                (None, fields) => match parse_banner(line.bytes) {
                    Some(_) if !self.is_one_text() => return Err(several()),
                    Some(Ok(kind)) => {
                        banner = Some(kind);
                        continue;
                    }
                    Some(Err(fault)) => fault,
                    None if fields.is_empty() => continue,
                    None if !required => return Ok(None),
                    None => unexpected(
                        "a banner such as \"%%MatrixMarket matrix coordinate real general\"",
                        line.bytes,
                    ),
                },
                (Some(_), fields) if fields.is_empty() => continue,
                (Some(kind), fields) => match Header::parse(kind, fields) {
                    Ok(header) => {
                        let (place, line, at) =
                            (self.place(line.at)?, self.input.line_number(line.at)?, line.at);
                        return Ok(Some(Preamble { header, place, line, at }));
                    }
                    Err(fault) => fault,
                },
            };
            bail!(self.describe(line.at, &fault)?);
        }
        if banner.is_none() && !required {
            return Ok(None);
        }
        let missing = if banner.is_some() { "its size line" } else { "a Matrix Market banner" };
        bail!("{}: the file ends without {missing}", self.last_place()?)
    }

    pub fn last_place(&self) -> Result<String> {
        let (mut lines, mut last) = (self.input.lines(), Position { file: 0, offset: 0 });
        while let Some(line) = lines.next_line()? {
            last = line.at;
        }
        self.place(last)
    }

    /// Calls `parse` with the number, from 0, of each line of data, with no help from other ranks. Gives their count.
    pub fn each_line(
        &self,
        preamble: Option<&Preamble>,
        mut parse: impl FnMut(u64, Position, Fields) -> Result<(), String>,
    ) -> Result<u64> {
        let (mut lines, mut count) = (self.input.lines(), 0);
        while let Some(line) = lines.next_line()?.filter(|line| line.at.file < self.files) {
            if let Some(fields) = self.data(preamble, line) {
                if let Err(fault) = parse(count, line.at, fields) {
                    bail!(self.describe(line.at, &fault)?);
                }
                count += 1;
            }
        }
        Ok(count)
    }

    /// The fields of a line, if it is one of data.
    #[inline(always)]
    pub fn data<'a>(&self, preamble: Option<&Preamble>, line: Line<'a>) -> Option<Fields<'a>> {
        let fields = Fields::new(line.bytes);
        let is_past_header = preamble.is_none_or(|preamble| line.at > preamble.at);
        (line.at.file < self.files && is_past_header && !fields.is_empty()).then_some(fields)
    }

    /// The first of this rank's lines of data that `wanted` accepts.
    fn find(
        &self,
        comm: &Comm,
        preamble: Option<&Preamble>,
        mut wanted: impl FnMut(Fields) -> bool,
    ) -> Result<Option<Position>> {
        let mut lines = self.input.share(comm.rank(), comm.ranks());
        while let Some(line) = lines.next_line()?.filter(|line| line.at.file < self.files) {
            if self.data(preamble, line).is_some_and(&mut wanted) {
                return Ok(Some(line.at));
            }
        }
        Ok(None)
    }

    /// How many lines of data the lower ranks have. Values without coordinates need it to find their place.
    fn lines_before(&self, comm: &mut Comm, preamble: Option<&Preamble>) -> Result<u64> {
        let mut count = 0;
        if comm.rank() + 1 < comm.ranks() {
            self.find(comm, preamble, |_| {
                count += 1;
                false
            })?;
        }
        Ok(prefix_and_total(comm, count)?.0)
    }

    /// Parses this rank's lines of data up to the first faulty one, and routes the entries that they give.
    fn pass(
        &self,
        comm: &mut Comm,
        preamble: Option<&Preamble>,
        owners: &Partition,
        mut parse: impl FnMut(u64, Fields) -> Result<Option<Entry>, String>,
    ) -> Result<Pass> {
        let mut share = self.input.share(comm.rank(), comm.ranks());
        let (mut lines, mut fault) = (0, None);
        let is_mirrored = preamble.is_some_and(|preamble| preamble.header.mirror().is_some());
        let lists = route::collect(comm, owners, || {
            while let Some(line) = share.next_line()?.filter(|line| line.at.file < self.files) {
                let Some(fields) = self.data(preamble, line) else { continue };
                lines += 1;
                match parse(lines - 1, fields) {
                    Ok(Some(entry)) if is_mirrored => return Ok(Produced::Mirrored(entry)),
                    Ok(Some(entry)) => return Ok(Produced::Entry(entry)),
                    Ok(None) => {}
                    Err(message) => {
                        fault = Some((line.at, message));
                        return Ok(Produced::Fault);
                    }
                }
            }
            Ok(Produced::End)
        })?;
        Ok(Pass { lists, lines, fault })
    }

    /// Fails on every rank with the fault of the lowest rank that has one.
    fn agree(&self, comm: &mut Comm, fault: Option<(Position, String)>) -> Result<()> {
        let Some(finder) = first_of_ranks(comm, fault.as_ref().map(|_| comm.rank()))? else { return Ok(()) };
        // Only the finder counts the lines that lead up to it.
        let mine = fault.filter(|_| comm.rank() == finder);
        let message = mine.map(|(at, fault)| self.describe(at, &fault)).transpose()?;
        bail!(comm.broadcast::<String>(finder, message)?)
    }

    /// The entries of a Matrix Market file that this rank's rows need, in file order, each after `orient`.
    pub fn entries(
        &self,
        comm: &mut Comm,
        preamble: &Preamble,
        owners: &Partition,
        orient: impl Fn(Entry) -> Entry,
    ) -> Result<Vec<Vec<Entry>>> {
        let (header, declared) = (preamble.header, preamble.header.entries);
        let is_array = header.format == Format::Array;
        let first = if is_array { self.lines_before(comm, Some(preamble))? } else { 0 };
        let mut pass = self.pass(comm, Some(preamble), owners, |line, fields| {
            Ok(preamble.entry(first + line, fields)?.map(&orient))
        })?;

        let (before, total) = prefix_and_total(comm, pass.lines)?;
        if (before..before + pass.lines).contains(&declared) {
            let mut ordinals = before..;
            let at = self.find(comm, Some(preamble), |_| ordinals.next() == Some(declared))?;
            pass.fault = at.map(|at| (at, preamble.surplus()));
        }
        self.agree(comm, pass.fault)?;
        if total < declared {
            let place = (comm.rank() == 0).then(|| self.last_place()).transpose()?;
            bail!("{}: {}", comm.broadcast::<String>(0, place)?, preamble.shortfall(total));
        }
        Ok(pass.lists)
    }

    /// This rank's entries of a vector with one value a line.
    pub fn values(&self, comm: &mut Comm, owners: &Partition) -> Result<Vec<Vec<Entry>>> {
        let (first, length) = (self.lines_before(comm, None)?, owners.rows() as u64);
        let pass =
            self.pass(comm, None, owners, |line, fields| vector_entry(first + line, length, fields))?;
        self.agree(comm, pass.fault)?;
        let total = comm.all_reduce(pass.lines, newt::sum)?;
        ensure!(total == length, "{}: expected {length} values, found {total}", self.path);
        Ok(pass.lists)
    }

    /// The first line that has an entry at a place.
    pub fn line_of_entry(
        &self,
        comm: &mut Comm,
        preamble: &Preamble,
        row: u32,
        column: u32,
    ) -> Result<Position> {
        let at = self.find(comm, Some(preamble), |fields| {
            preamble.header.parse_entry(fields).is_ok_and(|entry| (entry.row, entry.column) == (row, column))
        })?;
        first_of_ranks(comm, at)?.ok_or_else(|| anyhow!("{} changed while it was being read", self.path))
    }
}
