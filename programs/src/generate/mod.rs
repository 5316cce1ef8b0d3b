//! `generate`: seeded inputs of any size for the other programs.
//!
//! Each item, such as a point or a matrix row, depends only on the seed and the item's number. So the joined
//! parts have the same bytes on any number of ranks.

mod graph;
mod matrix;
mod numbers;
mod points;
mod records;
mod text;

use std::io::{self, Write};

use anyhow::ensure;
use clap::{Args, ValueEnum};
use newt::{Blocks, Comm, Next, Output, Program, Result};
use newt_formats::output::{Column, OutputFormat, ParquetWriter, Value};
use newt_parallel::random::Random;
use serde::{Deserialize, Serialize};

use self::graph::Graph;
use self::matrix::Matrix;
use self::numbers::push_integer;
use self::points::Points;
use newt_linalg::sparse::MAX_DIMENSION;

/// A line of this many numbers is well within the maximum length that the table reader accepts.
const MAX_DIMENSIONS: usize = 1_000_000;
/// A Parquet file's footer, which is kept in memory, grows with the columns of each row group.
const MAX_PARQUET_DIMENSIONS: usize = 2048;
const MAX_SPREAD: f64 = 1e30;
const EDGES_PER_VERTEX: usize = 16;
/// The ranks pass a barrier after this many items, about a second's work, so that they learn of a failure.
const ITEMS_PER_SUPERSTEP: usize = 1 << 22;
const BATCH_BYTES: usize = 1 << 17;

/// Writes seeded input of any size for other programs.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub struct Generate {
    /// What to write
    #[arg(value_enum)]
    kind: Kind,

    /// How many points, matrix rows, lines, records or edges
    #[arg(long, value_name = "N")]
    count: usize,

    /// The coordinates of a point [default: 2]
    #[arg(long, value_name = "D")]
    dimensions: Option<usize>,

    /// The blobs that the points lie in, with centres from 0 to 1000 [default: 8]
    #[arg(long, value_name = "K")]
    clusters: Option<u64>,

    /// A blob's standard deviation; at 400 the blobs overlap [default: 20]
    #[arg(long, value_name = "S")]
    spread: Option<f64>,

    /// The vertices of a graph [default: one for 16 edges]
    #[arg(long, value_name = "V")]
    vertices: Option<u64>,

    /// The format of the output; parquet is for points and graphs
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    #[serde(default)]
    output_format: OutputFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
enum Kind {
    /// Gaussian blobs as CSV, for pam and clara
    Points,
    /// A sparse symmetric positive definite matrix in Matrix Market form, for cg
    Matrix,
    /// Lines of words with Zipf's frequencies
    Text,
    /// Lines of 100 bytes that start with a random key of 10, for sorting
    Records,
    /// The edges of a directed graph with skewed degrees
    Graph,
}

#[derive(Serialize)]
struct Summary {
    count: usize,
    bytes: u64,
}

/// Counts the bytes that pass to the output.
struct Counted<'a> {
    out: &'a mut Output,
    bytes: u64,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes).inspect(|&count| self.bytes += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl Generate {
    /// Calls `visit` with each of this rank's items, and shows their count as the progress `figure`.
    fn each_item(
        &self,
        comm: &mut Comm,
        figure: &str,
        mut visit: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let shares = Blocks::new(self.count, comm.ranks());
        let own = shares.range(comm.rank());
        let supersteps = shares.range(0).len().div_ceil(ITEMS_PER_SUPERSTEP / self.dimensions.unwrap_or(1));
        for step in 0..supersteps {
            let mut items = Blocks::new(own.len(), supersteps).range(step);
            items.try_for_each(|item| visit((own.start + item) as u64))?;
            comm.barrier()?;
            let done = (step + 1) as f64 / supersteps as f64;
            comm.progress(done, figure, (done * self.count as f64).round());
        }
        Ok(())
    }

    /// Writes this rank's items as text, and returns the size in bytes.
    fn write(&self, comm: &mut Comm, out: &mut Output, push: impl Fn(u64, &mut Vec<u8>)) -> Result<u64> {
        let (mut text, mut bytes) = (Vec::new(), 0);
        self.each_item(comm, "written", |item| {
            push(item, &mut text);
            if text.len() >= BATCH_BYTES {
                out.write_all(&text)?;
                bytes += text.len() as u64;
                text.clear();
            }
            Ok(())
        })?;
        out.write_all(&text)?;
        Ok(bytes + text.len() as u64)
    }

    /// Writes this rank's items as the rows of a Parquet file, and returns the size in bytes.
    fn write_rows(
        &self,
        comm: &mut Comm,
        out: &mut Output,
        columns: &[Column],
        push: impl Fn(u64, &mut Vec<Value>),
    ) -> Result<u64> {
        out.set_part_suffix(OutputFormat::Parquet.suffix())?;
        let (mut out, mut row) = (Counted { out, bytes: 0 }, Vec::new());
        let mut writer = ParquetWriter::new(&mut out, columns)?;
        self.each_item(comm, "written", |item| {
            row.clear();
            push(item, &mut row);
            writer.write_row(&row)
        })?;
        writer.finish()?;
        Ok(out.bytes)
    }
}

impl Program for Generate {
    type Fixed = ();
    /// The number of a matrix's entries, which its header has to state.
    type State = u64;
    type Stage = ();

    fn validate(&self) -> Result<()> {
        let shapes_points = self.dimensions.is_some() || self.clusters.is_some() || self.spread.is_some();
        ensure!(
            self.kind == Kind::Points || !shapes_points,
            "--dimensions, --clusters and --spread are only for points"
        );
        ensure!(self.kind == Kind::Graph || self.vertices.is_none(), "--vertices is only for a graph");
        ensure!(
            self.kind != Kind::Matrix || (1..=MAX_DIMENSION).contains(&self.count),
            "--count must be from 1 to {MAX_DIMENSION} for a matrix"
        );
        ensure!(
            self.dimensions.is_none_or(|dimensions| (1..=MAX_DIMENSIONS).contains(&dimensions)),
            "--dimensions must be from 1 to {MAX_DIMENSIONS}"
        );
        ensure!(self.clusters != Some(0), "--clusters must be at least 1");
        ensure!(
            self.spread.is_none_or(|spread| (0.0..=MAX_SPREAD).contains(&spread)),
            "--spread must be from 0 to {MAX_SPREAD:e}"
        );
        ensure!(self.vertices.is_none_or(|vertices| vertices >= 2), "--vertices must be at least 2");
        if self.output_format == OutputFormat::Parquet {
            ensure!(
                matches!(self.kind, Kind::Points | Kind::Graph),
                "--output-format parquet is only for points and a graph"
            );
            ensure!(
                self.dimensions.is_none_or(|dimensions| dimensions <= MAX_PARQUET_DIMENSIONS),
                "--dimensions must be at most {MAX_PARQUET_DIMENSIONS} with --output-format parquet"
            );
            ensure!(
                self.vertices.is_none_or(|vertices| vertices <= 1 << 63),
                "--vertices must be at most 2^63 with --output-format parquet"
            );
        }
        Ok(())
    }

    fn needs_output(&self) -> Option<&str> {
        Some("generate")
    }

    fn start(&self, _: &mut Comm) -> Result<((), u64, ())> {
        Ok(((), 0, ()))
    }

    fn step(&self, _: (), _: &(), entries: &mut u64, comm: &mut Comm) -> Result<Next<()>> {
        if self.kind == Kind::Matrix {
            let (matrix, mut own) = (Matrix::new(Random::new(comm.seed()), self.count as u64), 0);
            self.each_item(comm, "counted", |row| {
                own += matrix.entries_in(row);
                Ok(())
            })?;
            *entries = comm.all_reduce(own, newt::sum)?;
        }
        Ok(Next::Finish)
    }

    fn finish(&self, _: &(), entries: &u64, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let random = Random::new(comm.seed());
        let bytes = match self.kind {
            Kind::Points => {
                let points = Points {
                    random,
                    dimensions: self.dimensions.unwrap_or(2),
                    clusters: self.clusters.unwrap_or(8),
                    spread: self.spread.unwrap_or(20.0),
                };
                match self.output_format {
                    OutputFormat::Text => self.write(comm, out, |point, text| points.push(point, text)),
                    OutputFormat::Parquet => {
                        let names: Vec<_> = (1..=points.dimensions).map(|axis| format!("x{axis}")).collect();
                        let columns: Vec<_> = names.iter().map(|name| Column::double(name)).collect();
                        self.write_rows(comm, out, &columns, |point, row| points.push_values(point, row))
                    }
                }
            }
            Kind::Matrix => {
                let matrix = Matrix::new(random, self.count as u64);
                self.write(comm, out, |row, text| matrix.push(row, *entries, text))
            }
            Kind::Text => self.write(comm, out, |line, text| text::push(random.branch(line), text)),
            Kind::Records => {
                self.write(comm, out, |record, text| records::push(random.branch(record), record, text))
            }
            Kind::Graph => {
                let default = (self.count / EDGES_PER_VERTEX).max(2) as u64;
                let graph = Graph::new(self.vertices.unwrap_or(default));
                let ends = |edge| graph.edge(random.branch(edge));
                match self.output_format {
                    OutputFormat::Text => self.write(comm, out, |edge, text| {
                        let [source, target] = ends(edge);
                        push_integer(text, source, b'\t');
                        push_integer(text, target, b'\n');
                    }),
                    OutputFormat::Parquet => {
                        self.write_rows(comm, out, &["source", "target"].map(Column::int64), |edge, row| {
                            row.extend(ends(edge).map(|vertex| Value::Int64(vertex as i64)));
                        })
                    }
                }
            }
        }?;
        out.result(&Summary { count: self.count, bytes: comm.all_reduce(bytes, newt::sum)? })
    }
}
