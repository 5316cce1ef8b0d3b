//! The options that `pam` and `clara` share, and the checks of the input whose messages name those options.

use anyhow::{bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use newt::{InputPath, OutputPath, Result};
use newt_formats::output::OutputFormat;
use newt_parallel::engine::EngineName;
use serde::{Deserialize, Serialize};

use super::matrix::Violation;
use crate::plot_option::svg_path;
use crate::table::{Column, Demands, TableOptions};
use newt_medoids::{TextMetric, VectorMetric, Vectors};

/// The columns of the output that follow the row's number or key.
pub(super) const OUTPUT_COLUMNS: [&str; 2] = ["cluster", "distance"];
/// A smaller table looks like a matrix of distances too easily by chance.
const MIN_MATRIX_ROWS: usize = 3;

#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub(super) struct CommonArgs {
    /// The points: a table or lines of text, in a file, a directory of parts or a glob
    #[arg(long, value_name = "FILE")]
    pub input: InputPath,

    /// The number of clusters
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..))]
    k: u32,

    /// How far apart two rows are
    #[arg(long, value_enum, default_value = "euclidean")]
    metric: Metric,

    #[command(flatten)]
    pub table: TableOptions,

    /// The column, by name or 1-based number, whose values stand for the rows in the output; it is not clustered on
    #[arg(long, value_name = "COLUMN")]
    #[serde(default)]
    pub key: Option<String>,

    /// The format of the output
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    #[serde(default)]
    pub output_format: OutputFormat,

    /// Scale each column to mean 0 and a common spread first
    #[arg(long)]
    pub standardize: bool,

    /// Draw the clusters; for a large input, a random sample of them
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    pub plot: Option<OutputPath>,

    /// What runs the search; all give the same answer
    #[arg(long, value_enum, default_value = "bsp")]
    #[serde(default)]
    pub engine: EngineName,

    /// False only for jobs that version 0.1.0 began, which must resume with the stages in their journals.
    #[arg(skip = true)]
    #[serde(default)]
    pub has_current_stages: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ValueEnum)]
enum Metric {
    /// The straight line between rows of numbers
    Euclidean,
    /// The sum of the differences between rows of numbers
    Manhattan,
    /// One minus the cosine of the angle between rows of numbers
    Cosine,
    /// The characters that differ between lines of one length
    Hamming,
    /// The fewest edits that turn one line into another
    Levenshtein,
    /// The input is a square matrix of distances
    Precomputed,
}

/// What a row of the input is, and how two are compared.
pub(super) enum Kind {
    Numbers(VectorMetric),
    Text(TextMetric),
    Distances,
}

impl CommonArgs {
    pub fn k(&self) -> usize {
        self.k as usize
    }

    pub fn kind(&self) -> Kind {
        match self.metric {
            Metric::Euclidean => Kind::Numbers(VectorMetric::Euclidean),
            Metric::Manhattan => Kind::Numbers(VectorMetric::Manhattan),
            Metric::Cosine => Kind::Numbers(VectorMetric::Cosine),
            Metric::Hamming => Kind::Text(TextMetric::Hamming),
            Metric::Levenshtein => Kind::Text(TextMetric::Levenshtein),
            Metric::Precomputed => Kind::Distances,
        }
    }

    /// The conditions that every row of numbers must meet.
    pub fn demands(&self) -> Demands {
        let not_all_zero = matches!(self.metric, Metric::Cosine) && !self.standardize;
        Demands { largest: Vectors::MAX_COORDINATE, not_all_zero }
    }

    /// Whether `--standardize` can turn a row into zeros, for which the cosine is undefined.
    pub fn may_scale_to_zero(&self) -> bool {
        matches!(self.metric, Metric::Cosine) && self.standardize
    }

    /// The heading of the key's column in the output.
    pub fn key_name(&self, key: &Column) -> Result<String> {
        let name = key.name.as_deref().filter(|name| !name.is_empty()).unwrap_or("key");
        let is_taken = OUTPUT_COLUMNS.iter().any(|own| own.eq_ignore_ascii_case(name));
        ensure!(
            !is_taken || self.output_format == OutputFormat::Text,
            "--key names the column {name:?}, and the Parquet output has its own of that name; \
             rename the column in {}",
            self.input
        );
        Ok(name.into())
    }

    /// Whether a table of points with this shape must be tested for being a matrix of distances.
    pub fn may_be_matrix(&self, points: usize, skipped_rows: usize, columns: usize) -> bool {
        let is_square = points == columns && skipped_rows == 0 && points >= MIN_MATRIX_ROWS;
        is_square && self.table.columns.is_empty() && self.has_current_stages
    }

    /// Fails if the table, which was to be read as points, has passed the test for a matrix of distances.
    pub fn refuse_matrix(&self, violation: Option<Violation>, columns: &[Column]) -> Result<()> {
        let (None, [first, .., last]) = (violation, columns) else { return Ok(()) };
        let is_run = last.number - first.number + 1 == columns.len();
        let list = if is_run { format!("{}-{}", first.number, last.number) } else { "LIST".into() };
        bail!(
            "{} looks like a matrix of distances: it is square, symmetric and zero on the diagonal. \
             Give --metric precomputed to cluster by those distances, or --columns {list} to take its rows as points",
            self.input
        )
    }

    pub fn require_square(&self, rows: usize, columns: usize) -> Result<()> {
        ensure!(
            rows == columns,
            "{}: the matrix of distances is not square: it has {rows} rows and {columns} columns of numbers; \
             if some are names, set them apart with --header yes, --key or --columns, and expand a \
             condensed matrix with SciPy's squareform",
            self.input
        );
        Ok(())
    }

    /// Fails if the input of `--metric precomputed` is not a matrix of distances.
    pub fn require_distances(&self, violation: Option<Violation>) -> Result<()> {
        let Some(violation) = violation else { return Ok(()) };
        bail!("{}: {violation}", self.input)
    }

    pub fn require_points(&self, points: usize) -> Result<()> {
        let (input, k, noun) = (&self.input, self.k(), if points == 1 { "point" } else { "points" });
        ensure!(k <= points, "--k is {k}, but {input} has only {points} {noun}");
        Ok(())
    }

    /// Fails if there is a row that scaling has made all zeros.
    pub fn refuse_row_of_zeros(&self, row: Option<usize>) -> Result<()> {
        let Some(row) = row else { return Ok(()) };
        bail!(
            "{}: row {row}, counting data rows from 0, is at the mean of every column, \
             so --standardize leaves it no direction for the cosine",
            self.input
        )
    }

    pub fn validate(&self) -> Result<()> {
        let own = self.standardize.then_some("--standardize").or(self.plot.as_ref().map(|_| "--plot"));
        let for_tables = self.table.option_for_numbers().or(own).or(self.key.as_ref().map(|_| "--key"));
        if let (Kind::Text(_), Some(option)) = (self.kind(), for_tables) {
            bail!("{option} is for tables of numbers, and this --metric compares whole lines");
        }
        let for_points = own.or(self.table.skip_bad_rows.then_some("--skip-bad-rows"));
        if let (Kind::Distances, Some(option)) = (self.kind(), for_points) {
            bail!("{option} is for tables of points, and --metric precomputed reads a matrix of distances");
        }
        Ok(())
    }
}
