//! The options that `pam` and `clara` share.

use anyhow::{bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use newt::{InputPath, OutputPath, Result};
use newt_parallel::engine::EngineName;
use serde::{Deserialize, Serialize};

use crate::medoids::{TextMetric, VectorMetric, Vectors};
use crate::plot;
use crate::table::{Demands, TableOptions};

#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub(super) struct Task {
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

    /// Scale each column to mean 0 and a common spread first
    #[arg(long)]
    pub standardize: bool,

    /// Draw the clusters; for a large input, a random sample of them
    #[arg(long, value_name = "FILE.svg", value_parser = plot::svg_path)]
    pub plot: Option<OutputPath>,

    /// What runs the search; all give the same answer
    #[arg(long, value_enum, default_value = "bsp")]
    #[serde(default)]
    pub engine: EngineName,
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
}

/// What a row of the input is, and how two are compared.
pub(super) enum Kind {
    Numbers(VectorMetric),
    Text(TextMetric),
}

impl Task {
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
        }
    }

    /// What a row of numbers must be like.
    pub fn demands(&self) -> Demands {
        let not_all_zero = matches!(self.metric, Metric::Cosine) && !self.standardize;
        Demands { largest: Vectors::MAX_COORDINATE, not_all_zero }
    }

    /// Whether scaling can leave a row without the direction that the metric needs.
    pub fn may_lose_directions(&self) -> bool {
        matches!(self.metric, Metric::Cosine) && self.standardize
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
        if let (Kind::Text(_), Some(option)) = (self.kind(), self.table.option_for_numbers().or(own)) {
            bail!("{option} is for tables of numbers, and this --metric compares whole lines");
        }
        Ok(())
    }
}
