//! A table that a MapReduce job has read, with a piece for each split of the input.

use anyhow::Context;
use newt::Result;
use newt::mapreduce::{Dataset, Jobs, Records, Source};
use newt_parallel::partitioned::Record;
use serde::{Deserialize, Serialize};

use super::Rows;
use super::tally::{Census, Tally};

/// The source of the jobs that work on the table. Every task takes a clone of its piece, so that must be cheap.
#[derive(Clone, Serialize, Deserialize)]
pub struct ParsedSplits<T> {
    /// One record in each part.
    parts: Dataset<(T, Tally)>,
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
    pub(super) fn new(parts: Dataset<(T, Tally)>, censuses: &[Census]) -> Self {
        let running = censuses.iter().scan((0, 0), |sums, census| {
            *sums = (sums.0 + census.rows, sums.1 + census.skipped);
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
        let parts = jobs.map_only(name, &self.parts, |_, part, out: &mut Records<(U, Tally)>| {
            part.load()?.iter().try_for_each(|(content, tally)| out.push((convert(content), tally.clone())))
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
        let (content, tally) = part.first().context("a piece of the table is empty")?;
        let (rows, skipped) = self.before[split];
        Ok(ParsedSplit {
            content: content.clone(),
            rows: tally.rows_from(rows, self.total_skipped()),
            first: rows - skipped,
        })
    }
}
