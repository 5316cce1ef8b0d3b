//! Parses an input on BSP ranks. Every rank must make the same calls.

use newt::{Comm, Input, Position, Result};

use super::counts::{RowCounts, ShareSummary, has_line_breaks, report};
use super::{Rows, Share};

/// Parses this rank's share. Returns the result, the numbers of its rows, and the number of rows on all ranks.
///
/// Cost: an all-gather, and a broadcast for a bad row. If a quoted field holds a line break, two more all-gathers,
/// and each rank scans the input before its share for quotes.
pub fn read<T>(
    comm: &mut Comm,
    input: &Input,
    path: &str,
    parse: impl Fn(Share) -> Result<(T, RowCounts)>,
    place: impl Fn(Position) -> Result<String>,
) -> Result<(T, Rows, usize)> {
    let (index, count) = (comm.rank(), comm.ranks());
    let mut parsed = parse(Share::of_bytes(input, index, count, input.share_of_bytes(index, count)))?;
    let mut all = comm.all_gather(&parsed.1.summary())?;
    if has_line_breaks(&all) {
        drop(parsed);
        let starts = comm.all_gather(&input.share(index, count).next_line()?.map(|line| line.at))?;
        parsed = parse(Share::of_records(input, index, &starts))?;
        all = comm.all_gather(&parsed.1.summary())?;
    }
    check_shares(comm, &all, path, place)?;
    let rows = |shares: &[ShareSummary]| shares.iter().map(|share| share.rows).sum();
    let skipped = all.iter().map(|share| share.skipped).sum();
    Ok((parsed.0, parsed.1.rows_from(rows(&all[..index]), skipped), rows(&all)))
}

/// Fails on every rank with the first fault, or shows any notices. Only the rank that found a fault calls `place`.
pub fn check_shares(
    comm: &mut Comm,
    all: &[ShareSummary],
    path: &str,
    place: impl Fn(Position) -> Result<String>,
) -> Result<()> {
    let notices = report(all, path, |finder, (at, fault)| {
        let message = (comm.rank() == finder).then(|| place(*at).map(|place| place + fault));
        Ok(comm.broadcast(finder, message.transpose()?)?)
    })?;
    show_notices(comm, &notices);
    Ok(())
}

/// Shows notices that all ranks have, once.
pub fn show_notices(comm: &Comm, notices: &[String]) {
    notices.iter().filter(|_| comm.rank() == 0).for_each(|notice| comm.notice(notice));
}
