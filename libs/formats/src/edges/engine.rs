//! What reading a graph needs from an engine, for MapReduce jobs and for BSP ranks.

use std::sync::Arc;

use newt::mapreduce::{Jobs, Splits};
use newt::{Comm, Input, InputPath, Lines, Position, Result};
use newt_parallel::fold::gather;
use newt_parallel::partitioned::Record;

use super::batch::{Batch, ListSummary};
use crate::driver::{self, ParsedSplits, RowCounts, Share};
use crate::selection::Block;

/// The share of a list that one rank has read.
pub struct RankBatch {
    /// The rank's edges or vertices.
    pub batch: Batch,
    first: usize,
    total: usize,
}

/// An engine that can read a list of edges: [`Jobs`], or a rank's [`Comm`]. No other type can implement this.
pub trait EdgeEngine: Steps<<Self as EdgeEngine>::Batches> {
    /// How the engine holds the parsed shares.
    type Batches;
}

impl EdgeEngine for Jobs<'_> {
    type Batches = ParsedSplits<Batch>;
}

impl EdgeEngine for Comm {
    type Batches = RankBatch;
}

/// Every container or rank makes the same calls, and gets the same answers. A `name` is that of a job.
pub trait Steps<B> {
    type Source;

    fn open(&mut self, path: &InputPath) -> Result<Self::Source>;
    fn input_of(source: &Self::Source) -> &Input;
    fn tell(&self, notice: &str);
    /// The memory limit of a rank or task, and among how many the edges are divided.
    fn room(&self) -> (Option<u64>, usize);
    /// The count of each share's lines.
    fn count_lines(
        &mut self,
        source: &Self::Source,
        count: impl Fn(Lines) -> Result<u64> + Sync,
    ) -> Result<Vec<u64>>;
    fn parse(
        &mut self,
        source: &Self::Source,
        path: &str,
        parse: impl Fn(Share) -> Result<(Batch, RowCounts)> + Sync,
        place: impl Fn(Position) -> Result<String> + Sync,
    ) -> Result<B>;
    fn total(batches: &B) -> usize;
    /// What `find` makes of each batch and the number of the rows before it.
    fn survey<T: Record>(
        &mut self,
        name: &str,
        batches: &B,
        find: impl Fn(&Batch, usize) -> T + Sync,
    ) -> Result<Vec<T>>;
}

impl Steps<ParsedSplits<Batch>> for Jobs<'_> {
    type Source = Splits;

    fn open(&mut self, path: &InputPath) -> Result<Splits> {
        self.lines(path)
    }

    fn input_of(splits: &Splits) -> &Input {
        splits.input()
    }

    fn tell(&self, notice: &str) {
        self.notice(notice);
    }

    fn room(&self) -> (Option<u64>, usize) {
        (self.memory_limit(), self.reducers())
    }

    fn count_lines(
        &mut self,
        splits: &Splits,
        count: impl Fn(Lines) -> Result<u64> + Sync,
    ) -> Result<Vec<u64>> {
        gather(self, "count the lines", splits, count)
    }

    fn parse(
        &mut self,
        splits: &Splits,
        path: &str,
        parse: impl Fn(Share) -> Result<(Batch, RowCounts)> + Sync,
        place: impl Fn(Position) -> Result<String> + Sync,
    ) -> Result<ParsedSplits<Batch>> {
        driver::jobs::read(self, splits, path, parse, place)
    }

    fn total(batches: &ParsedSplits<Batch>) -> usize {
        batches.total()
    }

    fn survey<T: Record>(
        &mut self,
        name: &str,
        batches: &ParsedSplits<Batch>,
        find: impl Fn(&Batch, usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        gather(self, name, batches, |split| Ok(find(&split.content, split.first)))
    }
}

impl Steps<RankBatch> for Comm {
    type Source = Input;

    fn open(&mut self, path: &InputPath) -> Result<Input> {
        self.input(path)
    }

    fn input_of(input: &Input) -> &Input {
        input
    }

    fn tell(&self, notice: &str) {
        driver::ranks::show_notices(self, &[notice.into()]);
    }

    fn room(&self) -> (Option<u64>, usize) {
        (self.memory_limit(), self.ranks())
    }

    fn count_lines(
        &mut self,
        input: &Input,
        count: impl Fn(Lines) -> Result<u64> + Sync,
    ) -> Result<Vec<u64>> {
        Ok(self.all_gather(&count(input.share(self.rank(), self.ranks()))?)?)
    }

    fn parse(
        &mut self,
        input: &Input,
        path: &str,
        parse: impl Fn(Share) -> Result<(Batch, RowCounts)> + Sync,
        place: impl Fn(Position) -> Result<String> + Sync,
    ) -> Result<RankBatch> {
        let (batch, _, total) = driver::ranks::read(self, input, path, parse, place)?;
        let first = self.exclusive_scan(batch.vertices()[0].len(), newt::sum)?.unwrap_or(0);
        Ok(RankBatch { batch, first, total })
    }

    fn total(share: &RankBatch) -> usize {
        share.total
    }

    fn survey<T: Record>(
        &mut self,
        _: &str,
        share: &RankBatch,
        find: impl Fn(&Batch, usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        Ok(self.all_gather(&find(&share.batch, share.first))?)
    }
}

/// Parses every share into a batch, and summarizes the batches.
pub(super) fn read<E: EdgeEngine>(
    engine: &mut E,
    source: &E::Source,
    path: &str,
    parse: impl Fn(Share) -> Result<(Block, RowCounts)> + Sync,
    place: impl Fn(Position) -> Result<String> + Sync,
) -> Result<(E::Batches, ListSummary)> {
    let parse = |share| parse(share).map(|(block, counts)| (Batch(Arc::new(block)), counts));
    let batches = engine.parse(source, path, parse, place)?;
    let found = engine.survey("look for names and weights", &batches, |batch, _| ListSummary::of(batch))?;
    Ok((batches, found.into_iter().fold(ListSummary::default(), ListSummary::merge)))
}
