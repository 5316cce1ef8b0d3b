//! Puts columns on a common scale.

use std::sync::Arc;

use anyhow::{Context, Result};
use newt::Comm;
use newt::mapreduce::{Jobs, Pairs, Records};
use newt_parallel::exact_sum::ExactSum;
use serde::{Deserialize, Serialize};

use super::ParsedSplits;

/// The columns in one all-reduce. Each column's sum takes 2 KiB.
const BATCH_COLUMNS: usize = 512;

#[derive(Serialize, Deserialize)]
struct ColumnStats {
    sum: ExactSum,
    count: usize,
    min: f64,
    max: f64,
}

impl ColumnStats {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let (mut sum, mut count, mut min, mut max) =
            (ExactSum::default(), 0, f64::INFINITY, f64::NEG_INFINITY);
        for value in values {
            sum.add(value);
            (count, min, max) = (count + 1, min.min(value), max.max(value));
        }
        Self { sum, count, min, max }
    }

    fn merge(mut self, other: Self) -> Self {
        self.sum.merge(&other.sum);
        let (min, max) = (self.min.min(other.min), self.max.max(other.max));
        Self { sum: self.sum, count: self.count + other.count, min, max }
    }

    /// The mean, unless the sum overflows. Equal values give exactly that value, and adding zero turns -0 into 0.
    fn mean(&self) -> Option<f64> {
        let sum = Some(self.sum.value()).filter(|sum| sum.is_finite())?;
        Some(if self.min < self.max { sum / self.count as f64 } else { self.min + 0.0 })
    }
}

fn finite(means: impl IntoIterator<Item = Option<f64>>) -> Result<Vec<f64>> {
    means.into_iter().collect::<Option<_>>().context("the values are too large to standardize")
}

fn means(comm: &mut Comm, mine: Vec<ColumnStats>) -> Result<Vec<f64>> {
    let all = comm.all_reduce(mine, |a, b| a.into_iter().zip(b).map(|(a, b)| a.merge(b)).collect())?;
    finite(all.iter().map(ColumnStats::mean))
}

/// Each column's mean and mean absolute deviation.
pub struct Scales {
    centres: Vec<f64>,
    spreads: Vec<f64>,
}

impl Scales {
    /// Measures a table in two jobs.
    pub fn of(jobs: &mut Jobs, table: &ParsedSplits<Arc<Vec<Vec<f64>>>>) -> Result<Scales> {
        let mut means = |name: &str, stats: &(dyn Fn(usize, &[f64]) -> ColumnStats + Sync)| {
            let means = jobs
                .map(name, table, |_, split, out: &mut Pairs<usize, ColumnStats>| {
                    let mut columns = split.content.iter().enumerate();
                    columns.try_for_each(|(index, column)| out.emit(&index, stats(index, column)))
                })
                .reducers(1)
                .reduce(|_, _, parts, out: &mut Records<Option<f64>>| {
                    out.push(parts.reduce(ColumnStats::merge).and_then(|all| all.mean()))
                })?;
            finite(jobs.collect(&means)?)
        };
        let centres = means("means", &|_, column| ColumnStats::of(column.iter().copied()))?;
        let spreads = means("spreads", &|index, column| deviations(column, centres[index]))?;
        Ok(Scales { centres, spreads })
    }

    /// Scales a split's columns to the same bits as [`standardized`] does.
    pub fn apply(&self, columns: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let scaled = |(column, (centre, &spread)): (&Vec<f64>, (&f64, &f64))| {
            column.iter().map(|value| if spread > 0.0 { (value - centre) / spread } else { 0.0 }).collect()
        };
        columns.iter().zip(self.centres.iter().zip(&self.spreads)).map(scaled).collect()
    }
}

fn deviations(column: &[f64], centre: f64) -> ColumnStats {
    ColumnStats::of(column.iter().map(|value| (value - centre).abs()))
}

/// This rank's values, by column, with each column scaled to mean 0 and mean absolute deviation 1 over all
/// ranks, as `stand = TRUE` does in R's `cluster`. A constant column becomes zeros.
///
/// The bits do not depend on how the rows are spread over the ranks.
///
/// Cost: two all-reduces for every 512 columns, of 2 KiB a column.
pub fn standardized(comm: &mut Comm, columns: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
    let mut scaled = Vec::with_capacity(columns.len());
    for batch in columns.chunks(BATCH_COLUMNS) {
        let centres =
            means(comm, batch.iter().map(|column| ColumnStats::of(column.iter().copied())).collect())?;
        let gaps = batch.iter().zip(&centres).map(|(column, &centre)| deviations(column, centre));
        let spreads = means(comm, gaps.collect())?;
        scaled.extend(Scales { centres, spreads }.apply(batch));
    }
    Ok(scaled)
}
