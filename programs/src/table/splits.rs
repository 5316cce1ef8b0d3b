//! Reads a table by MapReduce jobs: one parses the splits, and one brings their counts together.

use std::sync::Arc;

use anyhow::Context;
use newt::mapreduce::{Dataset, Jobs, Records, Source, Splits};
use newt::{InputPath, Lines, Result};
use newt_parallel::engine::EngineName;
use newt_parallel::fold::gather;
use newt_parallel::memory;

use super::lines::{parse_share, usual_length};
use super::npy::row_of;
use super::parser::Parser;
use super::pieces::{Content, Pieces};
use super::tally::{Census, Tally};
use super::{Column, Demands, Format, TableOptions, line_of, parse_records, sniff};

/// Reads a table as [`read`](super::read) does, for a MapReduce program: each record is a row, in input order.
///
/// Cost: three jobs.
pub fn read_rows(
    jobs: &mut Jobs,
    path: &InputPath,
    options: &TableOptions,
    demands: &Demands,
) -> Result<Dataset<Vec<f64>>> {
    let (_, pieces) = read_splits(jobs, EngineName::Mapreduce, path, options, demands, Arc::new)?;
    jobs.map_only("make rows", &pieces, |_, piece, out: &mut Records<Vec<f64>>| {
        let (columns, rows) = (&piece.content, piece.content.first().map_or(0, Vec::len));
        (0..rows).try_for_each(|row| out.push(columns.iter().map(|column| column[row]).collect()))
    })
}

/// What [`read`](super::read) does. `keep` gets each split's values, by column.
///
/// Cost: two jobs. If a quoted field holds a line break, three more, in which each task also scans the input before
/// its split for quotes.
pub fn read_splits<T: Content>(
    jobs: &mut Jobs,
    engine: EngineName,
    path: &InputPath,
    options: &TableOptions,
    demands: &Demands,
    keep: impl Fn(Vec<Vec<f64>>) -> T + Sync,
) -> Result<(Vec<Column>, Pieces<T>)> {
    let (splits, path, mut notices) = (jobs.lines(path)?, path.as_str(), Vec::new());
    let (input, count) = (splits.input(), splits.splits()?);
    let format = sniff(input, path, options, &mut notices)?;
    notices.into_iter().for_each(|notice| jobs.notice(notice));
    let shares = engine.shares(jobs, count);
    let kept = |(values, tally)| (keep(values), tally);
    match format {
        Format::Npy(arrays) => {
            memory::require_within(
                jobs.memory_limit(),
                arrays.bytes_of(input, &arrays.share(0, shares)),
                path,
            )?;
            let (parts, censuses) = parse(jobs, &splits, |split, _| {
                arrays.parse(input, arrays.share(split, count), options, demands).map(kept)
            })?;
            let pieces = Pieces::numbered(jobs, parts, &censuses, path, |at| Ok(row_of(input, at)))?;
            Ok((arrays.columns, pieces))
        }
        Format::Text(layout) => {
            let expected_rows = |shares| layout.expected_rows(input, shares);
            memory::require_within(jobs.memory_limit(), layout.least_bytes(expected_rows(shares)), path)?;
            let parser = || Parser::new(&layout, options, demands, expected_rows(count) as usize);
            let mut read = parse(jobs, &splits, |_, lines| Ok(kept(parser().parse_lines(lines)?.finish())))?;
            // Up to the first field with a line break, lines are rows. So what the first split to stop saw is true.
            if read.1.iter().find_map(Census::stopped_at_line_break) == Some(true) {
                drop(read);
                let starts = gather(jobs, "find first lines", &splits, |mut lines| {
                    Ok(lines.next_line()?.map(|line| line.at))
                })?;
                read = parse(jobs, &splits, |split, _| {
                    Ok(kept(parse_records(parser(), input, &starts[split..])?.finish()))
                })?;
            }
            let pieces = Pieces::numbered(jobs, read.0, &read.1, path, |at| line_of(input, at))?;
            Ok((layout.columns, pieces))
        }
    }
}

/// What [`read_lines`](super::read_lines) does. `keep` gets each split's lines.
///
/// Cost: two jobs.
pub fn read_line_splits<T: Content>(
    jobs: &mut Jobs,
    path: &InputPath,
    same_length: bool,
    skip_bad_rows: bool,
    keep: impl Fn(Vec<String>) -> T + Sync,
) -> Result<Pieces<T>> {
    let splits = jobs.lines(path)?;
    let length = if same_length { usual_length(splits.input())? } else { None };
    let (parts, censuses) = parse(jobs, &splits, |_, lines| {
        parse_share(lines, length, skip_bad_rows).map(|(texts, tally)| (keep(texts), tally))
    })?;
    Pieces::numbered(jobs, parts, &censuses, path.as_str(), |at| line_of(splits.input(), at))
}

type Parsed<T> = (Dataset<(T, Tally)>, Vec<Census>);

fn parse<T: Content>(
    jobs: &mut Jobs,
    splits: &Splits,
    parse: impl Fn(usize, Lines) -> Result<(T, Tally)> + Sync,
) -> Result<Parsed<T>> {
    let parts = jobs.map_only("read", splits, |task, lines, out: &mut Records<(T, Tally)>| {
        out.push(parse(task.index(), lines)?)
    })?;
    let censuses = gather(jobs, "count rows", &parts, |mut part| {
        Ok(part.next_record()?.context("a piece of the table is empty")?.1.census())
    })?;
    Ok((parts, censuses))
}
