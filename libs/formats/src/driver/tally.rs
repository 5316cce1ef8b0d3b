//! Counts one share's good and bad rows, and finds the first fault of all shares.

use std::ops::ControlFlow;

use anyhow::{bail, ensure};
use newt::{Position, Result};
use serde::{Deserialize, Serialize};

use super::Rows;

/// A place, and the text that follows its name in a message.
pub type Fault = (Position, String);

/// Checkpoints and batch jobs store this and [`Census`], so their fields may not change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    skips_bad_rows: bool,
    rows: usize,
    /// Places among this rank's rows.
    skipped: Vec<usize>,
    first_skipped: Option<Fault>,
    fatal: Option<Fault>,
    /// Comments below the first row.
    passed_over: usize,
    pub has_met_open_quote: bool,
}

impl Tally {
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

    /// Forgets the last rows, which were empty.
    pub fn forget_empty_rows(&mut self, count: usize) {
        self.rows -= count;
        self.skipped.truncate(self.skipped.len() - count);
    }

    /// Breaks unless bad rows are skipped.
    pub fn bad_row(&mut self, at: Position, fault: &str) -> ControlFlow<()> {
        if !self.skips_bad_rows {
            return self.fail(at, format!("{fault}. --skip-bad-rows drops such rows"));
        }
        self.empty_row();
        self.first_skipped.get_or_insert_with(|| (at, fault.to_owned()));
        ControlFlow::Continue(())
    }

    /// Notes a fault that dropping a row would not mend, and breaks.
    pub fn fail(&mut self, at: Position, fault: String) -> ControlFlow<()> {
        self.fatal.get_or_insert((at, fault));
        ControlFlow::Break(())
    }

    pub fn pass_over(&mut self) {
        self.passed_over += 1;
    }

    pub fn has_failed(&self) -> bool {
        self.fatal.is_some()
    }

    pub fn census(&self) -> Census {
        let (first_skipped, fatal) = (self.first_skipped.clone(), self.fatal.clone());
        Census {
            rows: self.rows,
            skipped: self.skipped.len(),
            passed_over: self.passed_over,
            first_skipped,
            fatal,
            has_met_open_quote: self.has_met_open_quote,
        }
    }

    pub fn rows_from(&self, first: usize, total_skipped: usize) -> Rows {
        let skipped = self.skipped.iter().map(|place| first + place).collect();
        Rows { first, len: self.rows, skipped, total_skipped }
    }
}

/// What the others need to know of one share's tally.
#[derive(Serialize, Deserialize)]
pub struct Census {
    pub rows: usize,
    pub skipped: usize,
    passed_over: usize,
    first_skipped: Option<Fault>,
    fatal: Option<Fault>,
    has_met_open_quote: bool,
}

impl Census {
    /// If parsing stopped early, whether an open quote was the reason.
    pub fn stopped_at_line_break(&self) -> Option<bool> {
        self.fatal.as_ref().map(|_| self.has_met_open_quote)
    }
}

/// Fails with the first fault of all shares, or gives what the user should know. `describe` also gets the number
/// of the share that has the fault.
pub fn judge(
    all: &[Census],
    path: &str,
    mut describe: impl FnMut(usize, &Fault) -> Result<String>,
) -> Result<Vec<String>> {
    let mut first = |fault: fn(&Census) -> Option<&Fault>| {
        let found = all.iter().enumerate().find_map(|(finder, share)| Some((finder, fault(share)?)));
        found.map(|(finder, fault)| describe(finder, fault)).transpose()
    };
    if let Some(message) = first(|share| share.fatal.as_ref())? {
        bail!(message);
    }
    let sum = |count: fn(&Census) -> usize| all.iter().map(count).sum::<usize>();
    let (total, skipped) = (sum(|share| share.rows), sum(|share| share.skipped));
    let mut notices = Vec::new();
    if let Some(first) = first(|share| share.first_skipped.as_ref())? {
        ensure!(skipped < total, "every row of {path} is bad. The first: {first}");
        notices
            .push(format!("skipped {skipped} of {total} rows as bad or empty. The first bad one: {first}"));
    } else if skipped > 0 {
        notices.push(format!("{skipped} of {total} rows are empty; they keep their numbers"));
    }
    if let count @ 1.. = sum(|share| share.passed_over) {
        notices.push(format!("comments among the rows, not counted: {count}"));
    }
    Ok(notices)
}
