//! Choosing the points of a coarse level, by the first pass of Ruge and Stüben within each rank.
//!
//! A point *depends* on those neighbours whose entries in its row are among the most negative. Smooth errors vary
//! slowly along such *strong* connections, so a fine point can be interpolated from coarse points that it depends on.

use std::collections::VecDeque;

use crate::distributed::{Csr, Graph};

/// A connection is strong if its entry is at least this share of the row's most negative one.
const STRENGTH: f64 = 0.25;
/// Relaxation alone solves a row if its sum, and its diagonal entry less any one other, are more than this share of
/// that diagonal entry.
const MAX_ROW_SUM: f64 = 0.9;
/// Aggressive coarsening follows no path through a point with more connections, which would join too many pairs.
const MAX_RELAYED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Point {
    Coarse,
    Fine,
    /// A point that depends on no other, and is neither coarse nor interpolated.
    Isolated,
}

pub struct Strength {
    /// For each row, the largest entry that is strong.
    pub limits: Vec<f64>,
    /// The points of this rank that each point depends on.
    pub dependencies: Graph,
}

impl Strength {
    pub fn of(a: &Csr<f64>) -> Strength {
        let (rows, mut limits) = (a.rows(), Vec::with_capacity(a.rows()));
        let (mut starts, mut columns, mut count) =
            (Vec::with_capacity(rows + 1), vec![0; a.entries() + 1], 0);
        starts.push(0);
        for row in 0..rows {
            let (mut diagonal, mut sum, mut least) = (0.0, 0.0, 0.0);
            for (column, value) in a.row(row) {
                diagonal += if column == row { value } else { 0.0 };
                least = if value < least { value } else { least };
                sum += value;
            }
            let is_isolated =
                diagonal <= 0.0 || least == 0.0 || sum.min(diagonal + least) > MAX_ROW_SUM * diagonal;
            let limit = if is_isolated { f64::NEG_INFINITY } else { STRENGTH * least };
            for (column, value) in a.row(row) {
                columns[count] = column as u32;
                count += usize::from((value <= limit) & (column < rows));
            }
            starts.push(count);
            limits.push(limit);
        }
        columns.truncate(count);
        Strength { limits, dependencies: Graph { starts, columns, values: vec![(); count] } }
    }

    /// Divides the points so that a fine one is at most two strong connections away from a coarse one.
    pub fn split(&self) -> Vec<Point> {
        split(&self.dependencies, |point| self.limits[point] == f64::NEG_INFINITY)
    }

    /// Splits the coarse points once more, as if a path of two strong connections were one.
    pub fn thin_out(&self, points: &mut [Point]) {
        let coarse = Vec::from_iter((0..points.len()).filter(|&point| points[point] == Point::Coarse));
        // Index 0 stands for every point that is not coarse. It is marked as seen, as is the start of the paths.
        let mut indices = vec![0; points.len()];
        coarse.iter().zip(1..).for_each(|(&point, index)| indices[point] = index);
        let (mut seen_from, mut found) = (vec![0; coarse.len() + 1], vec![0; coarse.len() + 1]);
        let mut paths = Graph::with_capacity(coarse.len(), self.dependencies.entries());
        for (&point, own) in coarse.iter().zip(1u32..) {
            (seen_from[0], seen_from[own as usize]) = (own, own);
            let mut count = 0;
            for near in self.dependencies.columns_of(point) {
                let beyond = self.dependencies.columns_of(*near as usize);
                let mut visit = |&end: &u32| {
                    let index: u32 = indices[end as usize];
                    found[count] = index.wrapping_sub(1);
                    count += usize::from(std::mem::replace(&mut seen_from[index as usize], own) != own);
                };
                visit(near);
                if beyond.len() <= MAX_RELAYED {
                    beyond.iter().for_each(visit);
                }
            }
            paths.columns.extend_from_slice(&found[..count]);
            paths.end_row();
        }
        paths.values = vec![(); paths.entries()];
        coarse.iter().zip(split(&paths, |_| false)).for_each(|(&point, kind)| points[point] = kind);
    }
}

/// Again and again, makes the point coarse on which most others depend, and those others fine. A fine point counts
/// twice, so that the coarse points grow as a regular pattern.
fn split(dependencies: &Graph, is_isolated: impl Fn(usize) -> bool) -> Vec<Point> {
    let count = dependencies.rows();
    let dependents = dependencies.transposed(count, count, ());
    let mut points = vec![Point::Fine; count];
    let mut queue = Queue::new((0..count).map(|point| dependents.columns_of(point).len() as u32).collect());
    for (point, kind) in points.iter_mut().enumerate() {
        if is_isolated(point) {
            *kind = Point::Isolated;
            queue.remove(point);
        } else if dependents.columns_of(point).is_empty() && !dependencies.columns_of(point).is_empty() {
            queue.remove(point);
            dependencies.columns_of(point).iter().for_each(|&wanted| queue.change(wanted, 1));
        }
    }
    while let Some(point) = queue.pop() {
        points[point] = Point::Coarse;
        for &dependent in dependents.columns_of(point) {
            if queue.remove(dependent as usize) {
                dependencies
                    .columns_of(dependent as usize)
                    .iter()
                    .for_each(|&wanted| queue.change(wanted, 1));
            }
        }
        dependencies.columns_of(point).iter().for_each(|&unwanted| queue.change(unwanted, -1));
    }
    points
}

/// The undecided points by their measures. Among equals, the one that has waited longest comes first.
struct Queue {
    measures: Vec<u32>,
    /// The points that have had each measure. Those whose measure has changed since are skipped.
    buckets: Vec<VecDeque<u32>>,
    top: usize,
}

impl Queue {
    const REMOVED: u32 = u32::MAX;

    fn new(measures: Vec<u32>) -> Queue {
        let top = measures.iter().copied().max().unwrap_or(0) as usize;
        let mut buckets = vec![VecDeque::new(); 2 * top + 1];
        measures.iter().zip(0..).for_each(|(&measure, point)| buckets[measure as usize].push_back(point));
        Queue { measures, buckets, top }
    }

    /// Returns whether the point was undecided.
    #[inline(always)]
    fn remove(&mut self, point: usize) -> bool {
        std::mem::replace(&mut self.measures[point], Self::REMOVED) != Self::REMOVED
    }

    #[inline(always)]
    fn change(&mut self, point: u32, by: i32) {
        let measure = &mut self.measures[point as usize];
        if *measure != Self::REMOVED {
            *measure = measure.saturating_add_signed(by);
            self.buckets[*measure as usize].push_back(point);
            self.top = self.top.max(*measure as usize);
        }
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<usize> {
        loop {
            match self.buckets[self.top].pop_front() {
                Some(point) if self.measures[point as usize] as usize == self.top => {
                    self.remove(point as usize);
                    return Some(point as usize);
                }
                Some(_) => {}
                None => self.top = self.top.checked_sub(1)?,
            }
        }
    }
}
