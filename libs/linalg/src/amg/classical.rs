//! The interpolations of classical AMG, whose coarse points are some of the fine level's.

use newt::{Comm, Result};

use super::coarse_grid::CoarseGrid;
use super::coarsening::{Point, Strength};
use super::galerkin::Interpolation;
use super::weights::{MAX_WEIGHTS, Weights};
use crate::distributed::{Accumulator, Csr, Matrix, Numbering};
use crate::krylov::Operator;

/// Aggressive coarsening leaves a fine point at most this many connections away from a coarse one.
const MAX_PASSES: usize = 6;
/// Weights in single precision whose sum is this close to one are meant to reproduce a constant.
const ROUNDING: f64 = 4e-7;

/// The interpolation under construction, for this rank's points and their ghosts.
struct Builder<'a> {
    a: &'a Matrix,
    limits: Vec<f64>,
    points: Vec<Point>,
    numbering: Numbering,
    rows: Vec<Weights>,
    terms: Accumulator<f64>,
}

/// Coarsens `a`. An aggressive coarsening keeps far fewer points, at the price of a less accurate interpolation.
///
/// Cost: one all-gather, and up to eight neighbour exchanges and six all-reduces.
pub fn interpolation(comm: &mut Comm, a: &Matrix, is_aggressive: bool) -> Result<Interpolation<1>> {
    let strength = Strength::of(&a.local);
    let mut points = strength.split();
    if is_aggressive {
        strength.thin_out(&mut points);
    }
    let Strength { limits, dependencies } = strength;
    drop(dependencies);
    let count = points.iter().filter(|&&point| point == Point::Coarse).count();
    let grid = CoarseGrid::new(comm, count, 1)?;

    let mut kinds = Vec::from_iter(points.iter().map(|&point| point as u8));
    kinds.resize(a.width(), 0);
    a.halo.update(comm, &mut kinds)?;
    points.extend(
        kinds[a.rows()..].iter().map(|&kind| [Point::Coarse, Point::Fine, Point::Isolated][kind as usize]),
    );
    let mut rows = vec![Weights::default(); a.width()];
    let coarse = rows.iter_mut().zip(&points[..a.rows()]).filter(|(_, point)| **point == Point::Coarse);
    coarse.zip(0..).for_each(|((row, _), column)| *row = Weights::unit(column));
    let numbering = Numbering::new(grid.first as usize..grid.first as usize + count);
    let mut builder = Builder { a, limits, points, numbering, rows, terms: Accumulator::new(0, 0.0) };
    builder.share(comm)?;
    if is_aggressive {
        builder.multipass(comm)?;
    } else {
        builder.extended(comm)?;
    }
    Ok(Interpolation { rows: builder.finish(), nodes: grid.owners })
}

impl Builder<'_> {
    fn fine(&self) -> Vec<u32> {
        Vec::from_iter((0..self.a.rows() as u32).filter(|&row| self.points[row as usize] == Point::Fine))
    }

    /// Brings the ghosts' rows up to date.
    fn share(&mut self, comm: &mut Comm) -> Result<()> {
        let write = |row: usize, record: &mut _| self.rows[row].write(&self.numbering, record);
        for (row, record) in self.a.halo.records_to_ghosts(comm, write)? {
            self.rows[row] = Weights::read(&mut self.numbering, &record);
        }
        self.terms = Accumulator::new(self.numbering.width(), 0.0);
        Ok(())
    }

    /// Computes these rows anew, all from the rows as they were.
    #[inline(always)]
    fn replace(&mut self, rows: &[u32], compute: impl Fn(&mut Self, usize) -> Weights) {
        let computed = Vec::from_iter(rows.iter().map(|&row| compute(self, row as usize)));
        rows.iter().zip(computed).for_each(|(&row, weights)| self.rows[row as usize] = weights);
    }

    /// Stüben's multipass interpolation: in each pass, points take theirs from neighbours that already have one. A last
    /// pass over all fine points is a Jacobi step, which makes it about as accurate as one without aggressive coarsening.
    fn multipass(&mut self, comm: &mut Comm) -> Result<()> {
        let mut waiting = self.fine();
        for _ in 0..MAX_PASSES {
            self.replace(&waiting, Self::average);
            waiting.retain(|&row| self.rows[row as usize].is_empty());
            self.share(comm)?;
            if comm.all_reduce(waiting.len(), newt::max)? == 0 {
                break;
            }
        }
        self.replace(&self.fine(), Self::average);
        Ok(())
    }

    /// The average of the strong neighbours' rows, which stands in for the other neighbours too.
    #[inline(always)]
    fn average(&mut self, row: usize) -> Weights {
        let (limit, mut diagonal, mut all, mut used) = (self.limits[row], 0.0, 0.0, 0.0);
        for (column, value) in self.a.local.row(row) {
            diagonal += if column == row { value } else { 0.0 };
            all += if column == row || self.points[column] == Point::Isolated { 0.0 } else { value };
            if value <= limit && !self.rows[column].is_empty() {
                used += value;
                self.rows[column]
                    .iter()
                    .for_each(|(coarse, weight)| *self.terms.at(coarse as usize) += value * weight);
            }
        }
        if used == 0.0 {
            return Weights::default();
        }
        Weights::largest(&mut self.terms, (-all / diagonal).clamp(0.0, 1.0) / used)
    }

    /// The interpolation "ext+e" of Li, Sjögreen and Yang, which reaches coarse points through fine neighbours.
    fn extended(&mut self, comm: &mut Comm) -> Result<()> {
        let fine = self.fine();
        self.replace(&fine, Self::relay);
        self.share(comm)?;
        self.replace(&fine, Self::eliminate);
        Ok(())
    }

    /// A fine point's value as its neighbours see it. What the weights lack to a sum of one is such a neighbour's own
    /// share, which is taken to be that of the mean strong fine neighbour.
    #[inline(always)]
    fn relay(&mut self, row: usize) -> Weights {
        let (limit, mut to_coarse, mut to_fine, mut fine) = (self.limits[row], 0.0, 0.0, 0.0f64);
        for (column, value) in self.a.local.row(row).filter(|&(_, value)| value <= limit) {
            match self.points[column] {
                Point::Coarse => {
                    to_coarse += value;
                    *self.terms.at(self.rows[column].first() as usize) += value;
                }
                Point::Fine => (to_fine, fine) = (to_fine + value, fine + 1.0),
                Point::Isolated => {}
            }
        }
        Weights::largest(&mut self.terms, 1.0 / (to_coarse + to_fine / fine.max(1.0)))
    }

    /// Solves the row's equation for its own point. Weak neighbours are taken to have that point's value.
    #[inline(always)]
    fn eliminate(&mut self, row: usize) -> Weights {
        let (limit, mut sum, mut strong) = (self.limits[row], 0.0, 0.0);
        for (column, value) in self.a.local.row(row) {
            sum += if self.points[column] == Point::Isolated { 0.0 } else { value };
            if value <= limit {
                strong -= value * self.rows[column].sum();
                self.rows[column]
                    .iter()
                    .for_each(|(coarse, weight)| *self.terms.at(coarse as usize) -= value * weight);
            }
        }
        Weights::largest(&mut self.terms, 1.0 / (strong + sum.max(0.0)))
    }

    fn finish(self) -> Csr<[f64; 1]> {
        let mut p = Csr::with_capacity(self.a.width(), MAX_WEIGHTS * self.a.width());
        for weights in &self.rows[..self.a.rows()] {
            let scale =
                Some(weights.sum()).filter(|sum| (sum - 1.0).abs() < ROUNDING).map_or(1.0, f64::recip);
            weights
                .iter()
                .for_each(|(column, weight)| p.push(self.numbering.global(column), [scale * weight]));
            p.end_row();
        }
        p
    }
}
