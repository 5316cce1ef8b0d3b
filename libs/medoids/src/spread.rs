//! Points that are spread over ranks or over the splits of MapReduce jobs, behind one interface.

use newt::mapreduce::{Jobs, Source};
use newt::{Comm, Result};
use newt_parallel::fold::{fold, gather};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Points, Share};

/// Some of the points, with their indices, which ascend.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chosen<P> {
    /// The ascending indices of the points in the whole input.
    pub indices: Vec<usize>,
    /// The points, in the order of their indices.
    pub points: P,
}

impl<P: Points> Chosen<P> {
    /// From points in any order.
    pub(super) fn sorted(indices: Vec<usize>, points: &P) -> Self {
        let mut order: Vec<_> = indices.into_iter().zip(0..).collect();
        order.sort_unstable();
        let (indices, places): (_, Vec<_>) = order.into_iter().unzip();
        Chosen { indices, points: points.select(&places) }
    }

    /// The points at these places of a share.
    pub(super) fn within(share: &Share<P>, places: &[usize]) -> Self {
        let indices = places.iter().map(|place| share.first() + place).collect();
        Chosen { indices, points: share.points().select(places) }
    }

    /// These points and then others, whose indices are higher unless the outcome is sorted anew.
    pub(super) fn followed_by(mut self, later: Self) -> Self {
        self.indices.extend(later.indices);
        self.points.append(&later.points);
        self
    }
}

/// A source whose splits, in order, hold one list of points.
pub trait Shares<P>: Source {
    /// The number of points in all splits.
    fn total(&self) -> usize;

    /// A split's points.
    fn share(split: &Self::Split) -> &Share<P>;
}

pub(super) trait Value: Serialize + DeserializeOwned + Send + Sync {}

impl<T: Serialize + DeserializeOwned + Send + Sync> Value for T {}

pub(super) trait Spread<P> {
    fn total(&self) -> usize;

    /// The points with these indices, which must ascend.
    fn fetch(&mut self, indices: &[usize]) -> Result<P>;

    /// The shares' values, merged in their order.
    fn fold<T: Value>(
        &mut self,
        name: &str,
        map: impl Fn(&Share<P>) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T>;

    /// The least of `count` values, which are computed side by side.
    fn least<T: Value + Ord>(
        &mut self,
        name: &str,
        count: usize,
        value: impl Fn(usize) -> T + Sync,
    ) -> Result<Option<T>>;
}

/// Each call is one collective.
pub(super) struct OnRanks<'a, P> {
    pub comm: &'a mut Comm,
    pub share: &'a Share<P>,
}

impl<P: Points> Spread<P> for OnRanks<'_, P> {
    fn total(&self) -> usize {
        self.share.total()
    }

    fn fetch(&mut self, indices: &[usize]) -> Result<P> {
        self.share.fetch(self.comm, indices)
    }

    fn fold<T: Value>(
        &mut self,
        _: &str,
        map: impl Fn(&Share<P>) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        Ok(self.comm.all_reduce(map(self.share), merge)?)
    }

    fn least<T: Value + Ord>(
        &mut self,
        _: &str,
        count: usize,
        value: impl Fn(usize) -> T + Sync,
    ) -> Result<Option<T>> {
        let own = (self.comm.rank()..count).step_by(self.comm.ranks()).map(value).min();
        Ok(self.comm.all_reduce(own, |one, other| one.into_iter().chain(other).min())?)
    }
}

/// Each call is one job.
pub(super) struct InJobs<'a, 'j, S> {
    pub jobs: &'a mut Jobs<'j>,
    pub shares: &'a S,
}

impl<P: Points, S: Shares<P>> Spread<P> for InJobs<'_, '_, S> {
    fn total(&self) -> usize {
        self.shares.total()
    }

    fn fetch(&mut self, indices: &[usize]) -> Result<P> {
        let own = |share: &Share<P>| Chosen::within(share, &share.own(indices));
        Ok(self.fold("fetch points", own, Chosen::followed_by)?.points)
    }

    fn fold<T: Value>(
        &mut self,
        name: &str,
        map: impl Fn(&Share<P>) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        fold(self.jobs, name, self.shares, |split| map(S::share(&split)), merge)
    }

    fn least<T: Value + Ord>(
        &mut self,
        name: &str,
        count: usize,
        value: impl Fn(usize) -> T + Sync,
    ) -> Result<Option<T>> {
        Ok(gather(self.jobs, name, 0..count, |number| Ok(value(number)))?.into_iter().min())
    }
}
