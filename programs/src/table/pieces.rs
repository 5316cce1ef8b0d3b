//! A table that a MapReduce job has read, with a piece for each split of the input.

use anyhow::Context;
use newt::mapreduce::{Dataset, Jobs, Records, Source};
use newt::{Position, Result};
use newt_parallel::fold::gather;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Rows;
use super::tally::{Census, Tally, judge};

/// What a program has made of a split's good rows. Every task that reads it takes a clone, so that must be cheap.
pub trait Content: Clone + Serialize + DeserializeOwned + Send + Sync {}

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync> Content for T {}

/// The source of the jobs that work on the table.
#[derive(Serialize, Deserialize)]
pub struct Pieces<T> {
    /// One record in each part.
    parts: Dataset<(T, Tally)>,
    /// The rows, and the skipped ones among them, before each piece and in all.
    before: Vec<(usize, usize)>,
}

/// What a task gets.
pub struct Piece<T> {
    pub content: T,
    pub rows: Rows,
    /// The good rows of the earlier pieces.
    pub first: usize,
}

impl<T: Content> Pieces<T> {
    /// Numbers the rows and gives the user any notices, or fails with the first fault.
    pub(super) fn numbered(
        jobs: &mut Jobs,
        parts: Dataset<(T, Tally)>,
        censuses: &[Census],
        path: &str,
        locate: impl Fn(Position) -> Result<String> + Sync,
    ) -> Result<Self> {
        // Finding a line's number reads its file up to there, which one task does for all containers.
        let notices = judge(censuses, path, |_, (at, fault)| {
            Ok(gather(jobs, "find a bad row", 0..1, |_| locate(*at))?.concat() + fault)
        })?;
        notices.into_iter().for_each(|notice| jobs.notice(notice));
        let running = censuses.iter().scan((0, 0), |sums, census| {
            *sums = (sums.0 + census.rows, sums.1 + census.skipped);
            Some(*sums)
        });
        Ok(Pieces { parts, before: [(0, 0)].into_iter().chain(running).collect() })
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
    pub fn convert<U: Content>(
        self,
        jobs: &mut Jobs,
        name: &str,
        convert: impl Fn(&T) -> U + Sync,
    ) -> Result<Pieces<U>> {
        let parts = jobs.map_only(name, &self.parts, |_, part, out: &mut Records<(U, Tally)>| {
            part.load()?.iter().try_for_each(|(content, tally)| out.push((convert(content), tally.clone())))
        })?;
        Ok(Pieces { parts, before: self.before })
    }
}

impl<T: Content> Source for Pieces<T> {
    type Split = Piece<T>;

    fn splits(&self) -> Result<usize> {
        self.parts.splits()
    }

    fn open(&self, split: usize) -> Result<Piece<T>> {
        let part = self.parts.open(split)?.load()?;
        let (content, tally) = part.first().context("a piece of the table is empty")?;
        let (rows, skipped) = self.before[split];
        Ok(Piece {
            content: content.clone(),
            rows: tally.rows_from(rows, self.total_skipped()),
            first: rows - skipped,
        })
    }
}
