//! One interface to points that are distributed over ranks or over the splits of MapReduce jobs.

use newt::mapreduce::{Jobs, Source};
use newt::{Comm, Result};
use newt_parallel::fold::{fold, gather};
use newt_parallel::partitioned::Record;

use crate::{Points, Share, Subset};

/// A source whose splits, in order, hold one list of points.
pub trait PointSource<P>: Source {
    /// The number of points in all splits.
    fn total(&self) -> usize;

    /// A split's points.
    fn share(split: &Self::Split) -> &Share<P>;
}

/// What an algorithm needs in order to run on every engine. A `name` is that of the MapReduce job.
pub(super) trait Distributed<P> {
    fn total(&self) -> usize;

    /// The points with these indices, which must ascend.
    fn fetch(&mut self, indices: &[usize]) -> Result<P>;

    /// Maps each share to a value, and merges the values in the order of the shares.
    fn fold<T: Record>(
        &mut self,
        name: &str,
        map: impl Fn(&Share<P>) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T>;

    /// The minimum of `count` values, which are computed in parallel.
    fn min_of<T: Record + Ord>(
        &mut self,
        name: &str,
        count: usize,
        value: impl Fn(usize) -> T + Sync,
    ) -> Result<Option<T>>;
}

/// Points on ranks, where each operation is one collective.
pub(super) struct OnRanks<'a, P> {
    pub comm: &'a mut Comm,
    pub share: &'a Share<P>,
}

impl<P: Points> Distributed<P> for OnRanks<'_, P> {
    fn total(&self) -> usize {
        self.share.total()
    }

    fn fetch(&mut self, indices: &[usize]) -> Result<P> {
        self.share.fetch(self.comm, indices)
    }

    fn fold<T: Record>(
        &mut self,
        _: &str,
        map: impl Fn(&Share<P>) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        Ok(self.comm.all_reduce(map(self.share), merge)?)
    }

    fn min_of<T: Record + Ord>(
        &mut self,
        _: &str,
        count: usize,
        value: impl Fn(usize) -> T + Sync,
    ) -> Result<Option<T>> {
        let own = (self.comm.rank()..count).step_by(self.comm.ranks()).map(value).min();
        Ok(self.comm.all_reduce(own, |one, other| one.into_iter().chain(other).min())?)
    }
}

/// Points in splits, where each operation is one job.
pub(super) struct InJobs<'a, 'j, S> {
    pub jobs: &'a mut Jobs<'j>,
    pub source: &'a S,
}

impl<P: Points, S: PointSource<P>> Distributed<P> for InJobs<'_, '_, S> {
    fn total(&self) -> usize {
        self.source.total()
    }

    fn fetch(&mut self, indices: &[usize]) -> Result<P> {
        let own = |share: &Share<P>| share.subset(&share.own(indices));
        Ok(self.fold("fetch points", own, Subset::concat)?.points)
    }

    fn fold<T: Record>(
        &mut self,
        name: &str,
        map: impl Fn(&Share<P>) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        fold(self.jobs, name, self.source, |split| map(S::share(&split)), merge)
    }

    fn min_of<T: Record + Ord>(
        &mut self,
        name: &str,
        count: usize,
        value: impl Fn(usize) -> T + Sync,
    ) -> Result<Option<T>> {
        Ok(gather(self.jobs, name, 0..count, |number| Ok(value(number)))?.into_iter().min())
    }
}
