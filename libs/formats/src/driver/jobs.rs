//! Parses an input by MapReduce jobs. A resumed job compares the jobs' names with its journal, so they may not change.

use anyhow::{Context, bail};
use newt::mapreduce::{Dataset, Jobs, Records, Source, Splits};
use newt::{Lines, Position, Result};
use newt_parallel::fold::gather;
use newt_parallel::partitioned::{Emit, Outbox, Partitioned, Record};

use super::counts::{Fault, RowCounts, ShareSummary, has_line_breaks, report};
use super::{ParsedSplits, Share};

/// Parses every split and stores the results, or fails with the first fault. `place` names a position in a message.
///
/// Cost: two jobs. If a quoted field holds a line break, three more, in which each task also scans the input before
/// its split for quotes.
pub fn read<T: Record + Clone>(
    jobs: &mut Jobs,
    splits: &Splits,
    path: &str,
    parse: impl Fn(Share) -> Result<(T, RowCounts)> + Sync,
    place: impl Fn(Position) -> Result<String> + Sync,
) -> Result<ParsedSplits<T>> {
    let count = splits.splits()?;
    let mut read = parse_all(jobs, splits, |index| {
        parse(Share::of_bytes(splits.input(), index, count, splits.ranges()[index].clone()))
    })?;
    if has_line_breaks(&read.1) {
        drop(read);
        let starts =
            gather(jobs, "find first lines", splits, |mut lines| Ok(lines.next_line()?.map(|line| line.at)))?;
        read = parse_all(jobs, splits, |index| parse(Share::of_records(splits.input(), index, &starts)))?;
    }
    // Finding a line's number reads the file up to that line, so one task does it for all containers.
    let notices = report(&read.1, path, |_, (at, fault)| {
        Ok(gather(jobs, "find a bad row", 0..1, |_| place(*at))?.concat() + fault)
    })?;
    notices.into_iter().for_each(|notice| jobs.notice(notice));
    Ok(ParsedSplits::new(read.0, &read.1))
}

type Parsed<T> = (Dataset<(T, RowCounts)>, Vec<ShareSummary>);

fn parse_all<T: Record>(
    jobs: &mut Jobs,
    splits: &Splits,
    parse: impl Fn(usize) -> Result<(T, RowCounts)> + Sync,
) -> Result<Parsed<T>> {
    let parts = jobs.map_only("read", splits, |task, _, out: &mut Records<(T, RowCounts)>| {
        out.push(parse(task.index())?)
    })?;
    let summaries = gather(jobs, "count rows", &parts, |mut part| {
        Ok(part.next_record()?.context("a piece of the table is empty")?.1.summary())
    })?;
    Ok((parts, summaries))
}

/// Parses every split into items, and has `build` make each part from the items that were sent to it, in input order.
/// No task holds all items of a split. Fails with the first fault in the input.
///
/// Cost: two jobs.
pub fn scatter<I: Record, T: Record>(
    jobs: &mut Jobs,
    name: &str,
    splits: &Splits,
    parse: impl Fn(usize, Lines, &mut Outbox<I>) -> Result<Option<Fault>> + Sync,
    build: impl Fn(usize, Vec<Vec<I>>) -> T + Sync,
) -> Result<Partitioned<T>> {
    let parts = jobs.reducers();
    let send = |split, lines, emit: &mut Emit<Result<Vec<I>, Fault>>| {
        let mut emit_batch = |part, batch| emit(part, Ok(batch));
        let fault = Outbox::fill(parts, &mut emit_batch, |outbox| parse(split, lines, outbox))?;
        fault.map_or(Ok(()), |fault| emit(0, Err(fault)))
    };
    let read = Partitioned::shuffle(jobs, name, splits, send, |part, batches| {
        match batches.into_iter().map(|(_, batch)| batch).collect() {
            Ok(batches) => Ok(build(part, batches)),
            Err((at, fault)) => bail!("{}: {fault}", splits.input().place(at)?),
        }
    })?;
    // On the iterative engine the other ranks would run ahead, and might fail first for a lesser reason.
    Partitioned::from_fn(jobs, "await all parts", |_| Ok(()))?.collect(jobs)?;
    Ok(read)
}
