//! Reads graphs by MapReduce jobs: lists of edges and of vertices in any format of a table, and Matrix Market files.

mod choice;
mod market;
pub(crate) mod vertex;

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use newt::mapreduce::{Jobs, Splits};
use newt::{Input, InputPath, Result};
use newt_parallel::fold::gather;
use serde::{Deserialize, Serialize};

use crate::columnar::Columnar;
use crate::driver::{self, ParsedSplits, Share, Tally};
use crate::entries::Entries;
use crate::reader::{NoRows, Reader};
use crate::schema::{Purpose, Schema};
use crate::selection::{Block, Selection};
use crate::text::cell::Kind;
use crate::text::fields::after_mark;
use crate::text::head::Cell;
use crate::text::header::AMBIGUOUS;
use crate::{Dialect, Labels};

/// The command-line options of a program that reads a graph.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
#[serde(default)]
pub struct EdgeOptions {
    /// Each edge leads both ways [default: as the file declares, or else directed]
    #[arg(long)]
    undirected: bool,
    /// Each edge leads from its source to its target, whatever an edge list declares
    #[arg(long, conflicts_with = "undirected")]
    directed: bool,
    /// The columns of the sources and the targets, by name or 1-based number [default: by their names, or the first two]
    #[arg(long, value_name = "SOURCE,TARGET", value_delimiter = ',')]
    columns: Vec<String>,
    /// The column or NetworkX attribute with the weights, or none [default: one that is named as a weight]
    #[arg(long, value_name = "COLUMN|none")]
    weights: Option<String>,
    /// Take every vertex as it is written, also 1.5, NA, or a word among numbers
    #[arg(long)]
    names: bool,
    #[command(flatten)]
    dialect: Dialect,
}

impl EdgeOptions {
    fn ignores_weights(&self) -> bool {
        self.weights.as_ref().is_some_and(|weights| weights.eq_ignore_ascii_case("none"))
    }
}

/// One split's edges, or its vertices.
#[derive(Clone, Serialize, Deserialize)]
pub struct Batch(Arc<Block>);

impl Batch {
    /// The sources and the targets, or the one column of a list of vertices.
    pub fn vertices(&self) -> &[Labels] {
        &self.0.labels[..self.0.labels.len().min(2)]
    }

    /// An edge's weight. It is 1 if the file gives none.
    #[inline]
    pub fn weight(&self, edge: usize) -> f64 {
        self.0.numbers.first().map(|weights| weights[edge]).filter(|weight| !weight.is_nan()).unwrap_or(1.0)
    }

    /// Whether the edge's own row says that it leads both ways.
    #[inline]
    pub fn is_undirected(&self, edge: usize) -> bool {
        self.0.labels.get(2).and_then(|directions| directions.integer(edge)) == Some(1)
    }
}

/// What holds for a whole list of edges or vertices.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListSummary {
    /// Whether a vertex is anything but a plain number from 0 to 2^64 - 1.
    pub has_names: bool,
    /// Whether the vertices have the type of text, so that `"7"` is no number.
    pub is_declared_text: bool,
    /// Whether a row starts as a comment does.
    has_marked_names: bool,
    /// Whether an edge has a weight.
    pub is_weighted: bool,
    /// Whether every edge leads both ways, by the file's word or the user's.
    pub is_undirected: bool,
    /// The largest vertex, if none is a name.
    pub max_vertex: u64,
    /// How many vertices the file declares. They are numbered from 1.
    pub declared_vertices: Option<u64>,
}

impl ListSummary {
    fn of(batch: &Batch) -> Self {
        let (labels, is_declared_text) =
            (batch.vertices().iter(), batch.vertices().iter().any(Labels::is_declared_text));
        let largest = |numbers: &[u64]| numbers.iter().copied().fold(0, u64::max);
        Self {
            has_names: is_declared_text || labels.clone().any(|labels| labels.as_numbers().is_none()),
            is_declared_text,
            has_marked_names: batch.vertices()[0].as_numbers().is_none()
                && (0..batch.vertices()[0].len())
                    .any(|row| after_mark(batch.vertices()[0].get(row, &mut itoa::Buffer::new())).is_some()),
            is_weighted: batch.0.numbers.iter().flatten().any(|weight| !weight.is_nan()),
            max_vertex: labels.filter_map(Labels::as_numbers).map(largest).fold(0, u64::max),
            ..Self::default()
        }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            has_names: self.has_names || other.has_names,
            is_declared_text: self.is_declared_text || other.is_declared_text,
            has_marked_names: self.has_marked_names || other.has_marked_names,
            is_weighted: self.is_weighted || other.is_weighted,
            max_vertex: self.max_vertex.max(other.max_vertex),
            ..self
        }
    }
}

/// A list of edges or vertices that has been read.
pub struct EdgeList {
    /// The source of the jobs that work on it.
    pub batches: ParsedSplits<Batch>,
    /// What holds for all of them.
    pub summary: ListSummary,
    /// How to find a vertex's line again.
    pub locator: Locator,
}

/// Finds the line of a vertex, for a message.
pub struct Locator {
    input: Input,
    path: String,
    reader: Option<Reader>,
    /// The vertices of the first row, if it may be a header or a line of sizes.
    doubtful: Vec<Vec<u8>>,
}

impl Locator {
    /// The error for the first row that has a vertex. This thread reads the input up to there.
    pub fn refuse_vertex(self, vertex: &[u8], fault: &str) -> anyhow::Error {
        let found = self.reader.map_or(Ok(()), |mut reader| {
            reader.selection.wanted = Some((vertex.to_vec(), format!(": {fault}")));
            let (_, tally) = reader.parse(&self.input, Share::whole(&self.input))?;
            driver::check_whole(&tally, &self.path, |at| reader.place(&self.input, at))
        });
        found.err().unwrap_or_else(|| anyhow!("{}: {fault}", self.path))
    }

    fn refuse_first_row(&self, fault: &str) -> Result<()> {
        match self.reader.as_ref().and_then(Reader::doubtful_row) {
            Some(at) => bail!("{}: {fault}", self.input.place(at)?),
            None => Ok(()),
        }
    }
}

impl EdgeList {
    /// Reads the edges, and tells the user which columns are used.
    ///
    /// Cost: three jobs, and one more to tell a doubtful first line from a header. The edges take 16 bytes each, and
    /// more with weights or names.
    pub fn edges(jobs: &mut Jobs, path: &InputPath, options: &EdgeOptions) -> Result<Self> {
        let (splits, path) = (jobs.lines(path)?, path.as_str());
        if !Columnar::is_format_of(splits.input())?
            && let Some(entries) = Entries::if_matrix(splits.input(), path)?
        {
            return market::read(jobs, &splits, &entries, options);
        }
        let mut is_undirected = options.undirected;
        let mut list = Self::read(
            jobs,
            &splits,
            path,
            &options.dialect,
            choice::is_header_of_edges,
            |schema, notices| {
                if !options.undirected && !options.directed && choice::is_declared_undirected(schema, path)? {
                    notices
                        .push(format!("{path} declares an undirected graph, so each edge leads both ways"));
                    is_undirected = true;
                }
                choice::of_edges(schema, path, options, notices)
            },
        )?;
        list.summary.is_undirected = is_undirected;
        if list.summary.has_marked_names {
            jobs.notice(format!(
                "{path} has vertices that start with # or %; a comment needs a blank after its mark"
            ));
        }
        if let Some(weights) =
            options.weights.as_ref().filter(|_| !options.ignores_weights() && list.batches.total() > 0)
        {
            ensure!(list.summary.is_weighted, "--weights: no edge of {path} has the attribute {weights:?}");
        }
        if options.dialect.header.is_none() && list.batches.total() > 1 && list.starts_oddly(jobs)? {
            list.locator.refuse_first_row(AMBIGUOUS)?;
        }
        Ok(list)
    }

    /// Reads the vertices that go with these edges.
    ///
    /// Cost: as for the edges.
    pub fn vertices(&self, jobs: &mut Jobs, path: &InputPath, options: &EdgeOptions) -> Result<Self> {
        let (splits, path) = (jobs.lines(path)?, path.as_str());
        let choose = |schema: &Schema, _: &mut _| choice::of_vertices(schema, path, options);
        let list =
            Self::read(jobs, &splits, path, &Dialect::default(), choice::is_header_of_vertices, choose)?;
        let has_header = self.locator.reader.as_ref().is_some_and(|reader| reader.doubtful_row().is_none());
        if has_header && list.summary.has_names && !self.has_any(jobs, &list.locator.doubtful, 0)? {
            list.locator.refuse_first_row(
                "this line may be a header or a vertex without edges; make the header id",
            )?;
        }
        Ok(list)
    }

    fn read(
        jobs: &mut Jobs,
        splits: &Splits,
        path: &str,
        dialect: &Dialect,
        is_header: fn(&[Cell]) -> bool,
        choose: impl FnOnce(&Schema, &mut Vec<String>) -> Result<Selection>,
    ) -> Result<Self> {
        let (input, mut doubtful) = (splits.input(), Vec::new());
        let opened = Reader::open(input, path, dialect, Purpose::Labels { is_header }, |schema, notices| {
            let selection = choose(schema, notices)?;
            if let Some(row) = schema.sample.first().filter(|row| {
                row.cells.iter().skip(2).all(|it| it.kind == Kind::Text && !it.text.starts_with(b"{"))
            }) {
                let cells = selection
                    .labels
                    .iter()
                    .take(2)
                    .filter_map(|(column, _)| row.cells.get(column.number - 1));
                doubtful = cells.map(|cell| cell.text.to_vec()).collect();
            }
            Ok(selection)
        });
        let reader = match opened {
            Err(error) if error.is::<NoRows>() => None,
            opened => Some(opened?),
        };
        reader.iter().flat_map(|reader| &reader.notices).for_each(|notice| jobs.notice(notice));
        let nothing =
            || Ok((Block { numbers: Vec::new(), labels: vec![Labels::default(); 2] }, Tally::default()));
        let parse = |share| reader.as_ref().map_or_else(nothing, |reader| reader.parse(input, share));
        let place = |at| reader.as_ref().map_or(Ok(path.into()), |reader| reader.place(input, at));
        let (batches, summary) = Self::parse(jobs, splits, path, parse, place)?;
        Ok(Self {
            batches,
            summary,
            locator: Locator { input: input.clone(), path: path.into(), reader, doubtful },
        })
    }

    fn parse(
        jobs: &mut Jobs,
        splits: &Splits,
        path: &str,
        parse: impl Fn(Share) -> Result<(Block, Tally)> + Sync,
        place: impl Fn(newt::Position) -> Result<String> + Sync,
    ) -> Result<(ParsedSplits<Batch>, ListSummary)> {
        let parse = |share| parse(share).map(|(block, tally)| (Batch(Arc::new(block)), tally));
        let batches = driver::jobs::read(jobs, splits, path, parse, place)?;
        let found = gather(jobs, "look for names and weights", &batches, |piece| {
            Ok(ListSummary::of(&piece.content))
        })?;
        Ok((batches, found.into_iter().fold(ListSummary::default(), ListSummary::merge)))
    }

    /// Whether the first row is two words that no other edge has, or the counts of the vertices and the edges.
    fn starts_oddly(&self, jobs: &mut Jobs) -> Result<bool> {
        let first = &self.locator.doubtful;
        if self.locator.reader.as_ref().and_then(Reader::doubtful_row).is_none() {
            return Ok(false);
        } else if self.summary.has_names {
            // Addresses and serial numbers are no names of columns.
            let is_word = |name: &Vec<u8>| {
                name.iter().filter(|byte| byte.is_ascii_digit()).count() < 2
                    && !name.iter().any(|byte| b"./@".contains(byte))
            };
            return Ok(first.iter().all(is_word) && !self.has_any(jobs, first, 1)?);
        }
        let numbers: Vec<usize> =
            first.iter().filter_map(|text| str::from_utf8(text).ok()?.parse().ok()).collect();
        let &[vertices, edges] = &numbers[..] else { return Ok(false) };
        if edges + 1 != self.batches.total() {
            return Ok(false);
        }
        let largest = gather(jobs, "find the largest vertex", &self.batches, |piece| {
            let columns = piece.content.vertices().iter().filter_map(Labels::as_numbers);
            Ok(columns.flat_map(|column| column.iter().skip(usize::from(piece.first == 0))).copied().max())
        })?;
        Ok(largest
            .into_iter()
            .flatten()
            .max()
            .is_some_and(|it| (it..=it.saturating_add(1)).contains(&(vertices as u64))))
    }

    /// Whether a row from number `from` on has one of these vertices, or there are none to look for.
    fn has_any(&self, jobs: &mut Jobs, wanted: &[Vec<u8>], from: usize) -> Result<bool> {
        let found = gather(jobs, "look for a header's words", &self.batches, |piece| {
            let mut digits = itoa::Buffer::new();
            Ok(piece.content.vertices().iter().any(|labels| {
                let mut rows = from.saturating_sub(piece.first)..labels.len();
                wanted.is_empty()
                    || rows.any(|row| wanted.iter().any(|name| name == labels.get(row, &mut digits)))
            }))
        })?;
        Ok(found.contains(&true))
    }
}
