//! What a program needs of a graph's input, and the refusal of a graph that cannot fit.

use newt::{Lines, Result};
use newt_parallel::memory;

use super::EdgeEngine;
use crate::reader::Reader;

/// The lines are counted if this many times the estimate from the first rows would not fit.
const ESTIMATE_MARGIN: u64 = 8;

/// What a program does with an edge list's weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// It uses the column that the header or `--weights` names, if there is one.
    #[default]
    Named,
    /// Like `Named`, but otherwise it uses the first column other than the vertices.
    Expected,
    /// It has no use for them, so they are not even checked.
    Ignored,
}

/// What a program needs of a list of edges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// Which weights to read.
    pub weights: Weights,
    /// The program's peak memory for an edge without a weight, or 0 for no check. A weight doubles it.
    pub bytes_per_edge: u64,
}

impl Needs {
    pub(super) fn require(
        self,
        engine: &impl EdgeEngine,
        edges: u64,
        is_weighted: bool,
        path: &str,
    ) -> Result<()> {
        let (limit, shares) = engine.room();
        let bytes =
            edges.div_ceil(shares as u64).saturating_mul(self.bytes_per_edge << u8::from(is_weighted));
        memory::require_within(limit, bytes, &format!("the graph of {path}"))
    }

    /// Refuses before parsing, which may itself not fit. Near the limit, the lines of a text file are counted first.
    pub(super) fn check<E: EdgeEngine>(
        self,
        engine: &mut E,
        source: &E::Source,
        reader: &Reader,
        path: &str,
    ) -> Result<()> {
        if self.bytes_per_edge == 0 {
            return Ok(());
        }
        let (mut edges, is_weighted) =
            (reader.min_rows(E::input_of(source)), !reader.selection.numbers.is_empty());
        let is_near = self.require(engine, edges.saturating_mul(ESTIMATE_MARGIN), is_weighted, path).is_err();
        if is_near && reader.is_text() && engine.room().0.is_some() {
            edges = engine.count_lines(source, count_filled)?.iter().sum();
        }
        self.require(engine, edges, is_weighted, path)
    }
}

fn count_filled(mut lines: Lines) -> Result<u64> {
    let mut count = 0;
    while let Some(line) = lines.next_line()? {
        count += u64::from(!line.bytes.trim_ascii().is_empty());
    }
    Ok(count)
}
