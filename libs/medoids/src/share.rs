//! Parts of the input's points that know their indices: a contiguous share, or any subset.

use std::sync::Arc;

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use crate::{Assignment, Points, assign};

/// The points of one rank or split. All shares in order form one list, in which an *index* counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share<P> {
    points: Arc<P>,
    first: usize,
    total: usize,
}

impl<P: Points> Share<P> {
    /// Numbers the points that the ranks bring. A rank may bring none.
    ///
    /// Cost: one all-gather of a number.
    pub fn new(comm: &mut Comm, points: P) -> Result<Self> {
        let counts = comm.all_gather(&points.len())?;
        Ok(Share::from_parts(Arc::new(points), counts[..comm.rank()].iter().sum(), counts.iter().sum()))
    }

    /// A share that begins at the index `first` of a list of `total` points, as a MapReduce split does.
    pub fn from_parts(points: Arc<P>, first: usize, total: usize) -> Self {
        Share { points, first, total }
    }

    /// This rank's points.
    pub fn points(&self) -> &P {
        &self.points
    }

    /// The index of this rank's first point.
    pub fn first(&self) -> usize {
        self.first
    }

    /// The number of points on all ranks.
    pub fn total(&self) -> usize {
        self.total
    }

    /// The positions in [`points`](Self::points) of those indices that this rank holds.
    pub fn own(&self, indices: &[usize]) -> Vec<usize> {
        let positions = indices.iter().filter_map(|index| index.checked_sub(self.first));
        positions.filter(|&position| position < self.points.len()).collect()
    }

    /// Assigns this share's points to the `medoids`, which have these ascending `indices`. A medoid always
    /// joins its own cluster, which would otherwise be empty if an earlier medoid were an equal point.
    pub fn assign(&self, indices: &[usize], medoids: &P) -> Assignment {
        let mut found = assign(self.points(), medoids);
        let earlier = indices.partition_point(|&index| index < self.first) as u32;
        (earlier..).zip(self.own(indices)).for_each(|(cluster, position)| found.clusters[position] = cluster);
        found
    }

    /// Gives every rank the points with these indices, which must ascend and be the same on all ranks.
    ///
    /// Cost: one all-gather of those points.
    pub fn fetch(&self, comm: &mut Comm, indices: &[usize]) -> Result<P> {
        debug_assert!(indices.is_sorted());
        Ok(self.join(comm.all_gather(&self.points.select(&self.own(indices)))?))
    }

    /// Gives every rank all points.
    ///
    /// Cost: one all-gather of all points.
    pub fn fetch_all(&self, comm: &mut Comm) -> Result<P> {
        Ok(self.join(comm.all_gather(self.points())?))
    }

    pub(crate) fn join(&self, pieces: impl IntoIterator<Item = P>) -> P {
        let mut joined = self.points.select(&[]);
        pieces.into_iter().for_each(|piece| joined.append(&piece));
        joined
    }

    pub(crate) fn subset(&self, positions: &[usize]) -> Subset<P> {
        let indices = positions.iter().map(|position| self.first + position).collect();
        Subset { indices, points: self.points.select(positions) }
    }
}

/// Some of the input's points, with their indices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subset<P> {
    /// The points' indices, which ascend in every subset that a solver returns.
    pub indices: Vec<usize>,
    /// The points, in the order of `indices`.
    pub points: P,
}

impl<P: Points> Subset<P> {
    pub(crate) fn select(&self, positions: &[usize]) -> Self {
        let indices = positions.iter().map(|&position| self.indices[position]).collect();
        Subset { indices, points: self.points.select(positions) }
    }

    pub(crate) fn sorted(&self) -> Self {
        let mut order = Vec::from_iter(0..self.indices.len());
        order.sort_by_key(|&position| self.indices[position]);
        self.select(&order)
    }

    pub(crate) fn concat(mut self, later: Self) -> Self {
        self.indices.extend(later.indices);
        self.points.append(&later.points);
        self
    }
}
