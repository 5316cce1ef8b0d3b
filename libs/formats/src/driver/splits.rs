//! An input that a MapReduce job has parsed, with one stored record for each split.

use anyhow::Context;
use newt::Result;
use newt::mapreduce::{Dataset, Jobs, Records, Source};
use newt_parallel::partitioned::Record;
use serde::{Deserialize, Serialize};

use super::Rows;
use super::counts::{RowCounts, ShareSummary};

/// A parsed input, as a source for further jobs. Every task clones its split's `T`, so cloning must be cheap.
#[derive(Clone, Serialize, Deserialize)]
pub struct ParsedSplits<T> {
    /// One record in each part.
    parts: Dataset<(T, RowCounts)>,
    /// For each split, the number of earlier rows and of the skipped ones among them. The totals come last.
    before: Vec<(usize, usize)>,
}

/// What a map task gets from [`ParsedSplits`].
pub struct ParsedSplit<T> {
    /// What the program made of the split's good rows.
    pub content: T,
    /// The numbers of the split's rows.
    pub rows: Rows,
    /// The number of good rows in all earlier splits.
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

    /// Converts the content of every split, in one map-only job.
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
