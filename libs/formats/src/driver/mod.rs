//! Runs a parser over every share of an input, on ranks or by jobs, numbers the rows, and agrees on the first fault.

mod counts;
pub mod jobs;
pub mod ranks;
mod rows;
mod splits;

use std::ops::Range;

use newt::{Input, Lines, Position};

pub use self::counts::{Fault, NoRows, RowCounts, report};
pub use self::rows::Rows;
pub use self::splits::{ParsedSplit, ParsedSplits};

const START: Position = Position { file: 0, offset: 0 };
const END: Position = Position { file: usize::MAX, offset: 0 };

/// The part of an input that one rank or task parses: share number `index` of `count`. A columnar format ignores the
/// lines, and takes an equal range of its rows.
pub struct Share {
    pub index: usize,
    pub count: usize,
    pub lines: Lines,
    /// The lines after `lines`, which show whether empty rows at the share's end also end the input.
    pub later: Lines,
    /// Set if fields may hold line breaks. `lines` is then the whole input, and the share is the rows that start here.
    pub records: Option<Range<Position>>,
}

impl Share {
    /// The lines that start in a range of the files' bytes.
    fn of_bytes(input: &Input, index: usize, count: usize, bytes: Range<u64>) -> Self {
        let later = input.lines_within(bytes.end..u64::MAX, false);
        Share { index, count, lines: input.lines_within(bytes, index == 0), later, records: None }
    }

    /// The whole input, for one thread.
    pub fn whole(input: &Input) -> Self {
        Self::of_records(input, 0, &[Some(START)])
    }

    /// The rows from the first line of share `index` to that of the next share. `starts` has each share's first line.
    fn of_records(input: &Input, index: usize, starts: &[Option<Position>]) -> Self {
        let end = starts[index + 1..].iter().flatten().next().copied().unwrap_or(END);
        let records = starts[index].map_or(START..START, |start| start..end);
        let later = input.lines_within(0..0, false);
        Share { index, count: starts.len(), lines: input.lines(), later, records: Some(records) }
    }
}
