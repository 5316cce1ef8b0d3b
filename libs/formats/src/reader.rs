//! Reads chosen columns of a table in any format. Tables, vectors and edge lists all go through this reader.

use anyhow::ensure;
use newt::mapreduce::{Jobs, Splits};
use newt::{Comm, Input, Position, Result};
use newt_parallel::partitioned::Record;
use serde::{Deserialize, Serialize};

use crate::columnar::{Columnar, FileFormat};
use crate::columns::list;
use crate::driver::{self, ParsedSplits, RowCounts, Rows, Share};
use crate::options::Dialect;
use crate::partitions::Partitions;
use crate::schema::{Purpose, Schema};
use crate::selection::{Block, Role, Selection};
use crate::text::layout::Layout;
use crate::text::parser::Parser;

#[derive(Serialize, Deserialize)]
enum Format {
    Text(Layout),
    Columnar(Columnar),
}

/// Everything needed to parse any share of an input. Rank 0 makes a reader and broadcasts it.
#[derive(Serialize, Deserialize)]
pub struct Reader {
    format: Format,
    partitions: Partitions,
    pub path: String,
    pub selection: Selection,
    /// What the user should know about how the input is read.
    pub notices: Vec<String>,
}

impl Reader {
    /// Infers the columns from the start of the input, and lets `choose` select among them and add notices.
    pub fn open(
        input: &Input,
        path: &str,
        format: FileFormat,
        dialect: &Dialect,
        purpose: Purpose,
        choose: impl FnOnce(&Schema, &mut Vec<String>) -> Result<Selection>,
    ) -> Result<Self> {
        let (mut notices, mut partitions) = (Vec::new(), Partitions::default());
        let choose = |schema: &mut Schema| {
            if !matches!(purpose, Purpose::Table { is_legacy: true }) {
                partitions = Partitions::add_to(schema, input, path)?;
            }
            choose(schema, &mut notices)
        };
        let (format, selection, how) = if format != FileFormat::Text {
            let (files, mut schema) = Columnar::open(input, format, purpose)?;
            ensure!(schema.width > 0, "{path} has no columns");
            (Format::Columnar(files), { choose }(&mut schema)?, String::new())
        } else {
            let (layout, selection) = Layout::sniff(input, path, dialect, purpose, choose)?;
            notices.extend(layout.notice_of_titles());
            let how = format!(", read with {layout}");
            (Format::Text(layout), selection, how)
        };
        let labels = selection.labels.iter().filter(|(_, role)| *role != Role::Key).map(|(column, _)| column);
        notices.push(format!("using {} of {path}{how}", list(labels.chain(&selection.numbers))));
        Ok(Self { format, partitions, path: path.into(), selection, notices })
    }

    /// A low estimate of the number of rows.
    pub fn min_rows(&self, input: &Input) -> u64 {
        match &self.format {
            // Later rows may be longer than the first.
            Format::Text(layout) => layout.expected_rows(input, 1) / 2,
            Format::Columnar(files) => files.certain_rows(input),
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.format, Format::Text(_))
    }

    /// A low estimate of the memory that each share needs, if there are `shares` of them.
    pub fn min_bytes(&self, input: &Input, shares: usize) -> u64 {
        let columns = self.selection.numbers.len() + self.selection.labels.len();
        (self.min_rows(input) / shares as u64).saturating_mul(8 * columns as u64)
    }

    /// Parses this rank's share with [`driver::ranks::read`].
    pub fn read_on_ranks(&self, comm: &mut Comm, input: &Input) -> Result<(Block, Rows, usize)> {
        driver::ranks::read(
            comm,
            input,
            &self.path,
            |share| self.parse(input, share),
            |at| self.place(input, at),
        )
    }

    /// Parses every split with [`driver::jobs::read`], and stores what `keep` makes of each.
    pub fn read_by_jobs<T: Record + Clone>(
        &self,
        jobs: &mut Jobs,
        splits: &Splits,
        keep: impl Fn(Block) -> T + Sync,
    ) -> Result<ParsedSplits<T>> {
        let parse = |share| self.parse(splits.input(), share).map(|(block, counts)| (keep(block), counts));
        driver::jobs::read(jobs, splits, &self.path, parse, |at| self.place(splits.input(), at))
    }

    /// Parses the whole input on this thread.
    pub fn read_whole(&self, input: &Input) -> Result<Block> {
        let (block, counts) = self.parse(input, Share::whole(input))?;
        driver::report(
            &[counts.summary()],
            &self.path,
            |_, (at, fault)| Ok(self.place(input, *at)? + fault),
        )?;
        Ok(block)
    }

    pub fn parse(&self, input: &Input, share: Share) -> Result<(Block, RowCounts)> {
        let (mut block, counts) = match &self.format {
            Format::Text(layout) => {
                let rows = layout.expected_rows(input, share.count) as usize;
                Parser::new(layout, &self.selection, &self.partitions, rows + rows / 16).parse(share)?
            }
            Format::Columnar(files) => files.parse(input, &share, &self.selection, &self.partitions)?,
        };
        block.numbers.iter_mut().for_each(Vec::shrink_to_fit);
        Ok((block, counts))
    }

    /// Names a position for a message: by its line in text, and by its row in a columnar file.
    pub fn place(&self, input: &Input, at: Position) -> Result<String> {
        Ok(match self.format {
            Format::Text(_) => input.place(at)?,
            Format::Columnar(_) => {
                format!("{}, row {} (counting from 0)", input.files()[at.file].name, at.offset)
            }
        })
    }

    /// The position of the first row of a text in which no header was found. That row might be a header after all.
    pub fn ambiguous_row(&self) -> Option<Position> {
        match &self.format {
            Format::Text(layout) if layout.names.is_empty() => Some(layout.first_row),
            _ => None,
        }
    }
}
