//! Points that are spread over the ranks.

use std::sync::Arc;

use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::{Assignment, Points, assign};

/// One rank's points. The ranks' shares, in rank order, form one list, and an *index* is a place in that.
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
        Ok(Share::placed(Arc::new(points), counts[..comm.rank()].iter().sum(), counts.iter().sum()))
    }

    /// Points whose place in the list is known.
    pub fn placed(points: Arc<P>, first: usize, total: usize) -> Self {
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

    /// The places in [`points`](Self::points) of those indices that this rank holds.
    pub fn own(&self, indices: &[usize]) -> Vec<usize> {
        let places = indices.iter().filter_map(|index| index.checked_sub(self.first));
        places.filter(|&place| place < self.points.len()).collect()
    }

    /// Assigns these points to the medoids, which have these ascending indices. A medoid is in its own cluster, which
    /// a twin among the others would otherwise leave empty.
    pub fn assign(&self, indices: &[usize], medoids: &P) -> Assignment {
        let mut found = assign(self.points(), medoids);
        let earlier = indices.partition_point(|&index| index < self.first) as u32;
        (earlier..).zip(self.own(indices)).for_each(|(cluster, place)| found.clusters[place] = cluster);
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

    /// The pieces as one list.
    pub(super) fn join(&self, pieces: impl IntoIterator<Item = P>) -> P {
        let mut joined = self.points.select(&[]);
        pieces.into_iter().for_each(|piece| joined.append(&piece));
        joined
    }
}
