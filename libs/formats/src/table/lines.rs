//! Reads an input whose rows are lines of text.

use anyhow::ensure;
use newt::mapreduce::Jobs;
use newt::{Comm, Input, InputPath, Lines, Result};
use newt_parallel::partitioned::Record;
use newt_parallel::ranks::on_first_rank;

use crate::driver::{self, NoRows, ParsedSplits, RowCounts, Rows, Share};
use crate::text::head::{HEAD_BYTES, HEAD_LINES, most_common};

/// Reads this rank's share of the lines that are not blank, exactly as they are. There is no header or comment.
///
/// A line is a bad row if it is not UTF-8, or, with `same_length`, if it has another number of characters than
/// most of the first lines. An input without a good row is an error.
///
/// Cost: a pass over the share and up to three small collectives.
pub fn read_lines(
    comm: &mut Comm,
    path: &InputPath,
    same_length: bool,
    skip_bad_rows: bool,
) -> Result<(Vec<String>, Rows)> {
    let input = comm.input(path)?;
    let length = if same_length { on_first_rank(comm, || usual_length(&input))? } else { None };
    let parse = |share: Share| parse_share(share.lines, length, skip_bad_rows);
    let (texts, rows, total) =
        driver::ranks::read(comm, &input, path.as_str(), parse, |at| Ok(input.place(at)?))?;
    ensure!(total > 0, NoRows(path.to_string()));
    Ok((texts, rows))
}

/// Like [`read_lines`], by MapReduce jobs. `keep` gets each split's lines.
///
/// Cost: two jobs.
pub fn read_line_splits<T: Record + Clone>(
    jobs: &mut Jobs,
    path: &InputPath,
    same_length: bool,
    skip_bad_rows: bool,
    keep: impl Fn(Vec<String>) -> T + Sync,
) -> Result<ParsedSplits<T>> {
    let splits = jobs.lines(path)?;
    let length = if same_length { usual_length(splits.input())? } else { None };
    let parse = |share: Share| {
        parse_share(share.lines, length, skip_bad_rows).map(|(texts, counts)| (keep(texts), counts))
    };
    let parsed =
        driver::jobs::read(jobs, &splits, path.as_str(), parse, |at| Ok(splits.input().place(at)?))?;
    ensure!(parsed.total() > 0, NoRows(path.to_string()));
    Ok(parsed)
}

fn parse_share(
    mut share: Lines,
    length: Option<usize>,
    skip_bad_rows: bool,
) -> Result<(Vec<String>, RowCounts)> {
    let (mut texts, mut counts) = (Vec::new(), RowCounts::new(skip_bad_rows));
    while let Some(line) = share.next_line()? {
        match text_of(line.bytes, length) {
            Ok(None) => {}
            Ok(Some(text)) => {
                texts.push(text.to_owned());
                counts.good_rows(1);
            }
            Err(fault) if counts.bad_row(line.at, &fault).is_break() => break,
            Err(_) => {}
        }
    }
    Ok((texts, counts))
}

fn text_of(line: &[u8], length: Option<usize>) -> Result<Option<&str>, String> {
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let text = str::from_utf8(line).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or(": expected UTF-8 text; save the file in that encoding")?;
    match length.map(|expected| (expected, text.chars().count())) {
        Some((expected, found)) if expected != found => {
            Err(format!(": expected {expected} characters, as other lines have, found {found}"))
        }
        _ => Ok(Some(text)),
    }
}

fn usual_length(input: &Input) -> Result<Option<usize>> {
    let (mut lines, mut lengths, mut bytes) = (input.lines(), Vec::new(), 0);
    while lengths.len() < HEAD_LINES && bytes < HEAD_BYTES {
        let Some(line) = lines.next_line()? else { break };
        if let Ok(Some(text)) = text_of(line.bytes, None) {
            lengths.push(text.chars().count());
            bytes += text.len();
        }
    }
    Ok(most_common(&lengths))
}
