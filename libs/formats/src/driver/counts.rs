//! Counts one share's good and bad rows, and finds the first fault of all shares.

use std::ops::ControlFlow;

use anyhow::{bail, ensure};
use newt::{Position, Result};
use serde::{Deserialize, Serialize};

use super::Rows;

/// Where the input is bad, and the text that follows the file and line in the message.
pub type Fault = (Position, String);

/// The error for an input without rows. It has a type because an edge list may be empty beside a list of vertices.
#[derive(Debug, thiserror::Error)]
#[error("{0} has no rows of data")]
pub struct NoRows(pub String);

/// The good and bad rows of one share. Stored jobs hold this type and [`ShareSummary`], so their fields may not change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RowCounts {
    skips_bad_rows: bool,
    rows: usize,
    /// The indices of the skipped rows within the share.
    skipped: Vec<usize>,
    first_skipped: Option<Fault>,
    fatal: Option<Fault>,
    /// The number of comments below the first row.
    comments: usize,
    pub has_met_open_quote: bool,
}

impl RowCounts {
    pub fn new(skips_bad_rows: bool) -> Self {
        Self { skips_bad_rows, ..Self::default() }
    }

    #[inline]
    pub fn good_rows(&mut self, count: usize) {
        self.rows += count;
    }

    /// Counts a row without any value, which keeps its number and is no fault.
    pub fn empty_row(&mut self) {
        self.skipped.push(self.rows);
        self.rows += 1;
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Forgets the last `count` rows, which must have been empty.
    pub fn forget_empty_rows(&mut self, count: usize) {
        self.rows -= count;
        self.skipped.truncate(self.skipped.len() - count);
    }

    /// Skips a bad row if the user allows that, and otherwise records the fault and stops the parser.
    pub fn bad_row(&mut self, at: Position, fault: &str) -> ControlFlow<()> {
        if !self.skips_bad_rows {
            return self.fail(at, format!("{fault}. --skip-bad-rows drops such rows"));
        }
        self.empty_row();
        self.first_skipped.get_or_insert_with(|| (at, fault.to_owned()));
        ControlFlow::Continue(())
    }

    /// Records a fault that skipping the row would not mend, and stops the parser.
    pub fn fail(&mut self, at: Position, fault: String) -> ControlFlow<()> {
        self.fatal.get_or_insert((at, fault));
        ControlFlow::Break(())
    }

    pub fn count_comment(&mut self) {
        self.comments += 1;
    }

    pub fn has_failed(&self) -> bool {
        self.fatal.is_some()
    }

    pub fn summary(&self) -> ShareSummary {
        ShareSummary {
            rows: self.rows,
            skipped: self.skipped.len(),
            comments: self.comments,
            first_skipped: self.first_skipped.clone(),
            fatal: self.fatal.clone(),
            has_met_open_quote: self.has_met_open_quote,
        }
    }

    /// Numbers the share's rows from `first` on.
    pub fn rows_from(&self, first: usize, total_skipped: usize) -> Rows {
        let skipped = self.skipped.iter().map(|index| first + index).collect();
        Rows { first, len: self.rows, skipped, total_skipped }
    }
}

/// What the other ranks or tasks need to know of one share's [`RowCounts`].
#[derive(Serialize, Deserialize)]
pub struct ShareSummary {
    pub rows: usize,
    pub skipped: usize,
    comments: usize,
    first_skipped: Option<Fault>,
    fatal: Option<Fault>,
    has_met_open_quote: bool,
}

/// Whether the shares must be parsed again, following the quotes. A share may begin inside a quoted field, so only
/// the first share that stopped can be trusted.
pub fn has_line_breaks(all: &[ShareSummary]) -> bool {
    all.iter().find(|share| share.fatal.is_some()).is_some_and(|share| share.has_met_open_quote)
}

/// Fails with the first fault of all shares, or returns notices about skipped rows. `describe` words a fault, given the
/// index of the share that has it.
pub fn report(
    all: &[ShareSummary],
    path: &str,
    mut describe: impl FnMut(usize, &Fault) -> Result<String>,
) -> Result<Vec<String>> {
    let mut first = |fault: fn(&ShareSummary) -> Option<&Fault>| {
        let found = all.iter().enumerate().find_map(|(finder, share)| Some((finder, fault(share)?)));
        found.map(|(finder, fault)| describe(finder, fault)).transpose()
    };
    if let Some(message) = first(|share| share.fatal.as_ref())? {
        bail!(message);
    }
    let sum = |count: fn(&ShareSummary) -> usize| all.iter().map(count).sum::<usize>();
    let (total, skipped) = (sum(|share| share.rows), sum(|share| share.skipped));
    let mut notices = Vec::new();
    if let Some(first) = first(|share| share.first_skipped.as_ref())? {
        ensure!(skipped < total, "every row of {path} is bad. The first: {first}");
        let notice = format!("skipped {skipped} of {total} rows as bad or empty. The first bad one: {first}");
        notices.push(notice);
    } else if skipped > 0 {
        notices.push(format!("{skipped} of {total} rows are empty; they keep their numbers"));
    }
    if let count @ 1.. = sum(|share| share.comments) {
        notices.push(format!("comments among the rows, not counted: {count}"));
    }
    Ok(notices)
}
