//! A Cartesian grid of ranks in one, two or three dimensions, and the halo exchange between neighbours in it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Blocks, Comm, CommError, Group, Number, Numbers, Request};

/// An arrangement of the ranks in a box of one to three dimensions. Rank numbers vary fastest along axis 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    shape: Vec<usize>,
    periodic: Vec<bool>,
}

/// The edges that a rank's two neighbours along an axis sent. `None` means that the grid ends there.
#[derive(Debug)]
pub struct Halo<N: Number> {
    /// The upper edge of the neighbour below.
    pub below: Option<Numbers<N>>,
    /// The lower edge of the neighbour above.
    pub above: Option<Numbers<N>>,
}

impl<N: Number> Halo<N> {
    fn new(below: Option<usize>, above: Option<usize>, mut received: Vec<Numbers<N>>) -> Halo<N> {
        if below == above {
            // The same rank is on both sides. It sent its lower edge first, and that edge lies above ours.
            received.reverse();
        }
        let mut received = received.into_iter();
        Halo { below: below.and_then(|_| received.next()), above: above.and_then(|_| received.next()) }
    }
}

impl Grid {
    /// Arranges `ranks` as near to a cube as their number allows. `periodic` has an entry per axis, and says
    /// whether that axis wraps around.
    pub fn new(ranks: usize, periodic: &[bool]) -> Result<Grid, CommError> {
        Grid::with_shape(&squarest(ranks, periodic.len().min(3)), periodic)
    }

    /// A grid with this many ranks along each axis.
    pub fn with_shape(shape: &[usize], periodic: &[bool]) -> Result<Grid, CommError> {
        if !(1..=3).contains(&shape.len()) || shape.len() != periodic.len() || shape.contains(&0) {
            return Err(CommError::Misuse(format!(
                "a grid has 1 to 3 axes of at least one rank, each periodic or not; got {shape:?} and {periodic:?}"
            )));
        }
        Ok(Grid { shape: shape.to_vec(), periodic: periodic.to_vec() })
    }

    /// The number of ranks along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// A rank's position along each axis.
    pub fn coordinates(&self, rank: usize) -> Vec<usize> {
        (0..self.shape.len()).map(|axis| rank / self.stride(axis) % self.shape[axis]).collect()
    }

    /// The rank at these coordinates, one for each axis. A coordinate past the end of a periodic axis wraps
    /// around. Returns `None` if there is no such rank.
    ///
    /// Cost: no communication.
    pub fn rank_at(&self, coordinates: &[usize]) -> Option<usize> {
        let offset = |axis: usize| {
            let (position, length) = (coordinates[axis], self.shape[axis]);
            (position < length || self.periodic[axis]).then(|| position % length * self.stride(axis))
        };
        (coordinates.len() == self.shape.len()).then(|| (0..self.shape.len()).map(offset).sum())?
    }

    /// A rank's share of `total` cells along an axis, or all cells if the grid lacks that axis.
    pub fn block(&self, rank: usize, axis: usize, total: usize) -> Range<usize> {
        let Some(&length) = self.shape.get(axis) else { return 0..total };
        Blocks::new(total, length).range(rank / self.stride(axis) % length)
    }

    /// The ranks below and above `rank` along an axis.
    pub fn neighbours(&self, rank: usize, axis: usize) -> (Option<usize>, Option<usize>) {
        let Some(&length) = self.shape.get(axis) else { return (None, None) };
        let (stride, wraps) = (self.stride(axis), self.periodic[axis]);
        let position = rank / stride % length;
        let at = |other: usize| rank - position * stride + other % length * stride;
        (
            (wraps || position > 0).then(|| at(position + length - 1)),
            (wraps || position + 1 < length).then(|| at(position + 1)),
        )
    }

    /// Sends this rank's lower edge to the neighbour below and its upper edge to the neighbour above, and
    /// returns their edges. Every rank must call this.
    ///
    /// Cost: that of [`Comm::exchange_slices`] with two neighbours.
    pub fn exchange<N: Number>(
        &self,
        comm: &mut Comm,
        axis: usize,
        lower_edge: &[N],
        upper_edge: &[N],
    ) -> Result<Halo<N>, CommError> {
        let (below, above) = self.neighbours_in(comm, axis)?;
        let edges = [below.zip(Some(lower_edge)), above.zip(Some(upper_edge))];
        Ok(Halo::new(below, above, comm.exchange_slices(edges.into_iter().flatten())?))
    }

    /// Starts an [`exchange`](Self::exchange), so that the rank can work on its interior while the edges travel.
    ///
    /// Cost: that of [`Comm::start_exchange_slices`] with two neighbours.
    pub fn start_exchange<N: Number>(
        &self,
        comm: &mut Comm,
        axis: usize,
        lower_edge: &[N],
        upper_edge: &[N],
    ) -> Result<Request<Halo<N>>, CommError> {
        let (below, above) = self.neighbours_in(comm, axis)?;
        let edges = [below.zip(Some(lower_edge)), above.zip(Some(upper_edge))];
        let request = comm.start_exchange_slices(edges.into_iter().flatten())?;
        Ok(request.map(move |received| Ok(Halo::new(below, above, received))))
    }

    /// The group of the ranks that differ from this one only along `axis`, in the order of that coordinate.
    ///
    /// Cost: no communication.
    pub fn line(&self, comm: &Comm, axis: usize) -> Result<Group, CommError> {
        self.check_fit(comm, axis)?;
        let (stride, length) = (self.stride(axis), self.shape[axis]);
        let first = comm.rank() - comm.rank() / stride % length * stride;
        // The name has four words, and so differs from that of any split.
        let name = [axis, first, stride, length].map(|word| word as u64);
        Ok(comm.group_of(&name, (0..length).map(|position| first + position * stride)))
    }

    /// This rank's row: its [`line`](Self::line) along axis 0, whose ranks have consecutive numbers.
    ///
    /// Cost: no communication.
    pub fn row(&self, comm: &Comm) -> Result<Group, CommError> {
        self.line(comm, 0)
    }

    /// This rank's column: its [`line`](Self::line) along axis 1.
    ///
    /// Cost: no communication.
    pub fn column(&self, comm: &Comm) -> Result<Group, CommError> {
        self.line(comm, 1)
    }

    fn neighbours_in(&self, comm: &Comm, axis: usize) -> Result<(Option<usize>, Option<usize>), CommError> {
        self.check_fit(comm, axis).map(|()| self.neighbours(comm.rank(), axis))
    }

    fn check_fit(&self, comm: &Comm, axis: usize) -> Result<(), CommError> {
        let (shape, ranks) = (&self.shape, comm.ranks());
        if axis < shape.len() && self.stride(shape.len()) == ranks {
            return Ok(());
        }
        Err(CommError::Misuse(format!("axis {axis} of a {shape:?} grid does not fit {ranks} ranks")))
    }

    fn stride(&self, axis: usize) -> usize {
        self.shape[..axis].iter().product()
    }
}

/// Factors `ranks` with the smallest sum, in ascending order. That shape has the least surface to exchange.
fn squarest(ranks: usize, axes: usize) -> Vec<usize> {
    if axes <= 1 {
        return vec![ranks; axes];
    }
    let firsts = (1..=ranks.isqrt()).filter(|&first| ranks.is_multiple_of(first));
    let shapes = firsts.map(|first| [vec![first], squarest(ranks / first, axes - 1)].concat());
    shapes.min_by_key(|shape| shape.iter().sum::<usize>()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grids_are_as_square_as_can_be() {
        assert_eq!(Grid::new(12, &[false; 2]).unwrap().shape(), [3, 4]);
        assert_eq!(Grid::new(24, &[false; 3]).unwrap().shape(), [2, 3, 4]);
        assert_eq!(Grid::new(7, &[false; 3]).unwrap().shape(), [1, 1, 7]);
        assert!(Grid::new(0, &[false; 2]).is_err() && Grid::new(16, &[false; 4]).is_err());
    }

    #[test]
    fn only_periodic_axes_wrap() {
        let grid = Grid::with_shape(&[3, 2], &[true, false]).unwrap();
        assert_eq!(grid.coordinates(5), [2, 1]);
        let ranks = [&[2, 1][..], &[5, 1], &[2, 2], &[2]].map(|coordinates| grid.rank_at(coordinates));
        assert_eq!(ranks, [Some(5), Some(5), None, None]);
        assert_eq!([0, 1, 2].map(|axis| grid.block(5, axis, 10)), [7..10, 5..10, 0..10]);
        assert_eq!(grid.neighbours(5, 0), (Some(4), Some(3)));
        assert_eq!(grid.neighbours(5, 1), (Some(2), None));
    }
}
