//! A table that a MapReduce job has read, with a piece for each split of the input.

use anyhow::Context;
use newt::Result;
use newt::mapreduce::{Dataset, Jobs, Records, Source};
use newt_parallel::partitioned::Record;
use serde::{Deserialize, Serialize};

use super::Rows;
use super::counts::{RowCounts, ShareSummary};

/// The source of the jobs that work on the table. Every task takes a clone of its piece, so that must be cheap.
#[derive(Clone, Serialize, Deserialize)]
pub struct ParsedSplits<T> {
    /// One record in each part.
    parts: Dataset<(T, RowCounts)>,
    /// The rows, and the skipped ones among them, before each piece and in all.
    before: Vec<(usize, usize)>,
}

/// What a task gets.
pub struct ParsedSplit<T> {
    /// What the program made of the split's good rows.
    pub content: T,
    /// Which rows those are.
    pub rows: Rows,
    /// The good rows of the earlier pieces.
    pub first: usize,
}

impl<T: Record + Clone> ParsedSplits<T> {
    pub(super) fn new(parts: Dataset<(T, RowCounts)>, summaries: &[ShareSummary]) -> Self {
        let running = summaries.iter().scan((0, 0), |sums, summary| {
            *sums = (sums.0 + summary.rows, sums.1 + summary.skipped);
            Some(*sums)
        });
        ParsedSplits { parts, before: [(0, 0)].into_iter().chain(running).collect() }
    }

    /// The number of good rows.
    pub fn total(&self) -> usize {
        self.before.last().map_or(0, |(rows, skipped)| rows - skipped)
    }

    /// The number of skipped rows.
    pub fn total_skipped(&self) -> usize {
        self.before.last().map_or(0, |&(_, skipped)| skipped)
    }

    /// The same rows in another form, made by a job.
    pub fn convert<U: Record + Clone>(
        self,
        jobs: &mut Jobs,
        name: &str,
        convert: impl Fn(&T) -> U + Sync,
    ) -> Result<ParsedSplits<U>> {
        let parts = jobs.map_only(name, &self.parts, |_, part, out: &mut Records<(U, RowCounts)>| {
            part.load()?.iter().try_for_each(|(content, counts)| out.push((convert(content), counts.clone())))
        })?;
        Ok(ParsedSplits { parts, before: self.before })
    }
}

impl<T: Record + Clone> Source for ParsedSplits<T> {
    type Split = ParsedSplit<T>;

    fn splits(&self) -> Result<usize> {
        self.parts.splits()
    }

    fn open(&self, split: usize) -> Result<ParsedSplit<T>> {
        let part = self.parts.open(split)?.load()?;
        let (content, counts) = part.first().context("a piece of the table is empty")?;
        let (rows, skipped) = self.before[split];
        let (first, rows) = (rows - skipped, counts.rows_from(rows, self.total_skipped()));
        Ok(ParsedSplit { content: content.clone(), rows, first })
    }
}
