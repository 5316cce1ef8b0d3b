//! Has every share of an input parsed, on ranks or by jobs, numbers the rows, and agrees on the first fault.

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

/// What one rank or task is to parse. A format without lines takes an equal range of its rows.
pub struct Share {
    pub index: usize,
    pub count: usize,
    pub lines: Lines,
    /// The lines that follow those.
    pub later: Lines,
    /// If fields may hold line breaks, `lines` are all of the input's, and the share is the rows that start here.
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

    /// `starts` has the first line of every share.
    fn of_records(input: &Input, index: usize, starts: &[Option<Position>]) -> Self {
        let end = starts[index + 1..].iter().flatten().next().copied().unwrap_or(END);
        let records = starts[index].map_or(START..START, |start| start..end);
        let later = input.lines_within(0..0, false);
        Share { index, count: starts.len(), lines: input.lines(), later, records: Some(records) }
    }
}
