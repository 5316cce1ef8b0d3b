//! Reads graphs, by MapReduce jobs or on ranks: lists of edges and of vertices in any format of a table, and Matrix Market files.

mod batch;
mod choice;
mod engine;
mod matrix_market;
mod needs;

use anyhow::{anyhow, bail, ensure};
use newt::{Input, InputPath, Result};

pub use self::batch::{Batch, ListSummary};
pub use self::engine::{EdgeEngine, RankBatch};
pub use self::needs::{Needs, Weights};
use crate::Labels;
use crate::columnar::FileFormat;
use crate::driver::{NoRows, ParsedSplits, RowCounts};
use crate::entries::Entries;
use crate::options::Dialect;
pub use crate::options::EdgeOptions;
use crate::reader::Reader;
use crate::schema::{Purpose, Schema};
use crate::selection::{Block, Selection};
use crate::text::cell::Kind;
use crate::text::head::Cell;
use crate::text::header::AMBIGUOUS;

/// A list of edges or vertices that has been read.
pub struct EdgeList<B = ParsedSplits<Batch>> {
    /// The parsed splits, as a source for further jobs, or a rank's [`RankBatch`].
    pub batches: B,
    /// What holds for the whole list.
    pub summary: ListSummary,
    /// How to find a vertex's line again.
    pub locator: Locator,
}

/// Finds the line of a vertex, for an error message.
pub struct Locator {
    input: Input,
    path: String,
    reader: Option<Reader>,
    /// The vertices of the first row, if it may be a header or a line of sizes.
    first_vertices: Vec<Vec<u8>>,
}

impl Locator {
    /// An error that points at the first row with `vertex`. This thread parses the input up to that row.
    pub fn refuse_vertex(self, vertex: &[u8], fault: &str) -> anyhow::Error {
        let found = self.reader.map_or(Ok(()), |mut reader| {
            reader.selection.wanted = Some((vertex.to_vec(), format!(": {fault}")));
            reader.read_whole(&self.input).map(drop)
        });
        found.err().unwrap_or_else(|| anyhow!("{}: {fault}", self.path))
    }

    fn refuse_first_row(&self, fault: &str) -> Result<()> {
        match self.reader.as_ref().and_then(Reader::ambiguous_row) {
            Some(at) => bail!("{}: {fault}", self.input.place(at)?),
            None => Ok(()),
        }
    }
}

/// How to read one list.
struct Request<'a> {
    path: &'a str,
    format: FileFormat,
    dialect: &'a Dialect,
    is_header: fn(&[Cell]) -> bool,
    needs: Needs,
}

impl<B> EdgeList<B> {
    /// Reads the edges, and tells the user which columns are used.
    ///
    /// Cost: three jobs or all-gathers, and one more if the first line may be a header. The edges take 16 bytes each,
    /// and more with weights or names.
    pub fn edges(
        engine: &mut impl EdgeEngine<Batches = B>,
        path: &InputPath,
        options: &EdgeOptions,
    ) -> Result<Self> {
        Self::for_needs(engine, path, options, Needs::default())
    }

    /// Like [`edges`](Self::edges). A text file that may not fit the memory limit costs one more pass.
    pub fn for_needs<E: EdgeEngine<Batches = B>>(
        engine: &mut E,
        path: &InputPath,
        options: &EdgeOptions,
        needs: Needs,
    ) -> Result<Self> {
        let (source, path) = (engine.open(path)?, path.as_str());
        let (input, format) = (E::input_of(&source), FileFormat::of(E::input_of(&source))?);
        if format == FileFormat::Text
            && let Some(entries) = Entries::if_matrix(input, path)?
        {
            let (batches, summary) = matrix_market::read(engine, &source, &entries, options, needs)?;
            let locator = Locator {
                input: input.clone(),
                path: entries.name,
                reader: None,
                first_vertices: Vec::new(),
            };
            return Ok(Self { batches, summary, locator });
        }
        let mut is_undirected = options.undirected;
        let choose = |schema: &Schema, notices: &mut Vec<String>| {
            if !options.undirected && !options.directed && choice::is_declared_undirected(schema, path)? {
                notices.push(format!("{path} declares an undirected graph, so each edge leads both ways"));
                is_undirected = true;
            }
            choice::of_edges(schema, path, options, needs.weights, notices)
        };
        let request =
            Request { path, format, dialect: &options.dialect, is_header: choice::is_header_of_edges, needs };
        let mut list = Self::read(engine, &source, request, choose)?;
        list.summary.is_undirected = is_undirected;
        if list.summary.has_marked_names {
            engine.tell(&format!(
                "{path} has vertices that start with # or %; a comment needs a blank after its mark"
            ));
        }
        let weights = options
            .weights
            .as_ref()
            .filter(|_| !options.ignores_weights() && needs.weights != Weights::Ignored);
        if let Some(weights) = weights.filter(|_| E::total(&list.batches) > 0) {
            ensure!(list.summary.is_weighted, "--weights: no edge of {path} has the attribute {weights:?}");
        }
        if needs.weights == Weights::Expected && !list.summary.is_weighted && !options.ignores_weights() {
            engine.tell(&format!("no weights were found in {path}, so each edge weighs 1; see --weights"));
        }
        if options.dialect.header.is_none()
            && E::total(&list.batches) > 1
            && list.first_row_may_be_header(engine)?
        {
            list.locator.refuse_first_row(AMBIGUOUS)?;
        }
        Ok(list)
    }

    /// Reads the vertices that go with these edges.
    ///
    /// Cost: as for the edges.
    pub fn vertices<E: EdgeEngine<Batches = B>>(
        &self,
        engine: &mut E,
        path: &InputPath,
        options: &EdgeOptions,
    ) -> Result<Self> {
        let (source, path) = (engine.open(path)?, path.as_str());
        let choose = |schema: &Schema, _: &mut _| choice::of_vertices(schema, path, options);
        let (format, dialect) = (FileFormat::of(E::input_of(&source))?, &Dialect::default());
        let request = Request {
            path,
            format,
            dialect,
            is_header: choice::is_header_of_vertices,
            needs: Needs::default(),
        };
        let list = Self::read(engine, &source, request, choose)?;
        let has_header = self.locator.reader.as_ref().is_some_and(|reader| reader.ambiguous_row().is_none());
        if has_header && list.summary.has_names && !self.has_any(engine, &list.locator.first_vertices, 0)? {
            list.locator.refuse_first_row(
                "this line may be a header or a vertex without edges; make the header id",
            )?;
        }
        Ok(list)
    }

    fn read<E: EdgeEngine<Batches = B>>(
        engine: &mut E,
        source: &E::Source,
        Request { path, format, dialect, is_header, needs }: Request,
        choose: impl FnOnce(&Schema, &mut Vec<String>) -> Result<Selection>,
    ) -> Result<Self> {
        let (input, mut first_vertices) = (E::input_of(source), Vec::new());
        let purpose = Purpose::Labels { is_header };
        let opened = Reader::open(input, path, format, dialect, purpose, |schema, notices| {
            let selection = choose(schema, notices)?;
            let is_word = |cell: &Cell| cell.kind == Kind::Text && !cell.text.starts_with(b"{");
            if let Some(row) = schema.sample.first().filter(|row| row.cells.iter().skip(2).all(is_word)) {
                let columns = selection.labels.iter().take(2).map(|(column, _)| column.number - 1);
                first_vertices =
                    columns.filter_map(|column| Some(row.cells.get(column)?.text.to_vec())).collect();
            }
            Ok(selection)
        });
        let reader = match opened {
            Err(error) if error.is::<NoRows>() => None,
            opened => Some(opened?),
        };
        reader.iter().flat_map(|reader| &reader.notices).for_each(|notice| engine.tell(notice));
        reader.iter().try_for_each(|reader| needs.check(engine, source, reader, path))?;
        let nothing =
            || Ok((Block { numbers: Vec::new(), labels: vec![Labels::default(); 2] }, RowCounts::default()));
        let parse = |share| reader.as_ref().map_or_else(nothing, |reader| reader.parse(input, share));
        let place = |at| reader.as_ref().map_or(Ok(path.into()), |reader| reader.place(input, at));
        let (batches, summary) = engine::read(engine, source, path, parse, place)?;
        let locator = Locator { input: input.clone(), path: path.into(), reader, first_vertices };
        Ok(Self { batches, summary, locator })
    }

    /// Whether the first row is two words that no other edge has, or else the numbers of vertices and edges.
    fn first_row_may_be_header<E: EdgeEngine<Batches = B>>(&self, engine: &mut E) -> Result<bool> {
        let first = &self.locator.first_vertices;
        if self.locator.reader.as_ref().and_then(Reader::ambiguous_row).is_none() {
            return Ok(false);
        } else if self.summary.has_names {
            // URLs, e-mail addresses and serial numbers are not column names.
            let is_word = |name: &Vec<u8>| {
                name.iter().filter(|byte| byte.is_ascii_digit()).count() < 2
                    && !name.iter().any(|byte| b"./@".contains(byte))
            };
            return Ok(first.iter().all(is_word) && !self.has_any(engine, first, 1)?);
        }
        let numbers: Vec<usize> =
            first.iter().filter_map(|text| str::from_utf8(text).ok()?.parse().ok()).collect();
        let &[vertices, edges] = &numbers[..] else { return Ok(false) };
        if edges + 1 != E::total(&self.batches) {
            return Ok(false);
        }
        let largest = engine.survey("find the largest vertex", &self.batches, |batch, first| {
            let columns = batch.vertices().iter().filter_map(Labels::as_numbers);
            columns.flat_map(|column| column.iter().skip(usize::from(first == 0))).copied().max()
        })?;
        let largest = largest.into_iter().flatten().max();
        Ok(largest.is_some_and(|max| (max..=max.saturating_add(1)).contains(&(vertices as u64))))
    }

    /// Whether a row from number `from` on has one of these vertices, or there are none to look for.
    fn has_any(
        &self,
        engine: &mut impl EdgeEngine<Batches = B>,
        wanted: &[Vec<u8>],
        from: usize,
    ) -> Result<bool> {
        let found = engine.survey("look for a header's words", &self.batches, |batch, first| {
            let mut digits = itoa::Buffer::new();
            batch.vertices().iter().any(|labels| {
                let mut rows = from.saturating_sub(first)..labels.len();
                wanted.is_empty()
                    || rows.any(|row| wanted.iter().any(|name| name == labels.get(row, &mut digits)))
            })
        })?;
        Ok(found.contains(&true))
    }
}
