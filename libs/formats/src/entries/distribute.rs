//! Parses entries and sends them to the owners of their rows: on ranks, by jobs, or all to one thread.

use anyhow::bail;
use newt::mapreduce::{Jobs, Source, Splits};
use newt::{Comm, Input, Position, Result};
use newt_parallel::fold::gather;
use newt_parallel::partition::Partition;
use newt_parallel::partitioned::{Outbox, Partitioned, Record};
use newt_parallel::route::{self, Entry, Produced};

use super::{Cursor, Entries, Form, Format, running_sums};
use crate::driver::{self, Fault, RowCounts};

impl Cursor<'_> {
    /// The fault that stopped the cursor, in the form that the driver reports.
    pub fn counts(self) -> RowCounts {
        let mut counts = RowCounts::new(false);
        _ = self.fault.map(|(at, fault)| counts.fail(at, format!(": {fault}")));
        counts
    }
}

impl Entries {
    /// The entries that this rank's rows need, in the file's order, as one list per sender. `orient` maps each first.
    ///
    /// Cost: an all-to-all and an all-reduce for every 65,536 entries of the largest share, and up to four small
    /// collectives. Values without coordinates are counted first, in a further pass.
    pub fn on_ranks(
        &self,
        comm: &mut Comm,
        input: &Input,
        owners: &Partition,
        orient: impl Fn(Entry) -> Entry,
    ) -> Result<Vec<Vec<Entry>>> {
        let (rank, ranks, is_mirrored) = (comm.rank(), comm.ranks(), self.header.mirror().is_some());
        let sums = |comm: &mut Comm, count: u64| -> Result<(u64, u64)> {
            let counts = comm.all_gather(&count)?;
            Ok((counts[..rank].iter().sum(), counts.iter().sum()))
        };
        let (before, total) = if self.header.format == Format::Array {
            let is_needed = rank + 1 < ranks || matches!(self.form, Form::List(list) if list.may_have_header);
            sums(comm, if is_needed { self.count(input.share(rank, ranks))? } else { 0 })?
        } else {
            (0, 0)
        };
        let mut cursor = self.cursor(input.share(rank, ranks), before, total);
        let lists = route::collect(
            comm,
            owners,
            #[inline(always)]
            || {
                Ok(match cursor.next()? {
                    Some(entry) if is_mirrored => Produced::Mirrored(orient(entry)),
                    Some(entry) => Produced::Entry(orient(entry)),
                    None if cursor.fault.is_some() => Produced::Fault,
                    None => Produced::End,
                })
            },
        )?;
        let own = cursor.count - before;
        let (before, total) = sums(comm, own)?;
        if (before..before + own).contains(&self.header.entries) {
            // The input has too many entries, and the first surplus one is in this share. A second pass finds its line.
            cursor = self.cursor(input.share(rank, ranks), before, total);
            while cursor.next()?.is_some() {}
        }
        let all = comm.all_gather(&cursor.counts().summary())?;
        driver::ranks::check_shares(comm, &all, &self.name, |at| Ok(input.place(at)?))?;
        if total != self.header.entries {
            newt_parallel::ranks::on_first_rank(comm, || self.check_total(input, total))?;
        }
        Ok(lists)
    }

    /// Has `build` make each part from the entries that its rows need. `orient` maps each entry first.
    ///
    /// Cost: three jobs.
    pub fn by_jobs<T: Record>(
        &self,
        jobs: &mut Jobs,
        splits: &Splits,
        owners: &Partition,
        orient: impl Fn(Entry) -> Entry + Sync,
        build: impl Fn(usize, Vec<Vec<Entry>>) -> T + Sync,
    ) -> Result<Partitioned<T>> {
        let before = running_sums(gather(jobs, "count the lines", splits, |lines| self.count(lines))?);
        let is_mirrored = self.header.mirror().is_some();
        let total = before[before.len() - 1];
        // The header of a truncated file must not size any allocation, so fail before `build`. A bad line comes first.
        if total < self.header.entries {
            let faults = gather(jobs, "find a bad line", 0..splits.splits()?, |split| {
                let mut cursor = self.cursor(splits.open(split)?, before[split], total);
                while cursor.next()?.is_some() {}
                Ok(cursor.fault)
            })?;
            self.check_all(splits.input(), faults.into_iter().flatten().next(), total)?;
        }
        let parse = |split: usize, lines, outbox: &mut Outbox<Entry>| {
            let mut cursor = self.cursor(lines, before[split], total);
            while let Some(entry) = cursor.next()?.map(&orient) {
                let own = owners.owner(entry.row as usize);
                outbox.push(own, entry)?;
                if is_mirrored && let Some(other) = entry.mirror_owner(owners, own) {
                    outbox.push(other, entry)?;
                }
            }
            Ok(cursor.fault)
        };
        let parts = driver::jobs::scatter(jobs, "read the entries", splits, parse, build)?;
        self.check_total(splits.input(), total).map(|()| parts)
    }

    /// Calls `take` on this thread with every entry and the position of its line.
    pub fn for_each(&self, input: &Input, mut take: impl FnMut(Position, Entry)) -> Result<()> {
        let total = if matches!(self.form, Form::List(_)) { self.count(input.lines())? } else { 0 };
        let mut cursor = self.cursor(input.lines(), 0, total);
        while let Some(entry) = cursor.next()? {
            take(cursor.at, entry);
        }
        self.check_all(input, cursor.fault, cursor.count)
    }

    /// Fails with the input's first fault, or else if `total` is not the expected number of entries.
    fn check_all(&self, input: &Input, first: Option<Fault>, total: u64) -> Result<()> {
        first.map_or_else(
            || self.check_total(input, total),
            |(at, fault)| bail!("{}: {fault}", input.place(at)?),
        )
    }
}
