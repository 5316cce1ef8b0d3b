//! Lower bounds for sums of Euclidean distances in many dimensions, where tangents and the triangle
//! inequality prune nothing.
//!
//! By Hölder's inequality, (Σd)² ≥ (Σd²)³ / Σd⁴, which is tight when the distances d are alike, as in many
//! dimensions. With the pivot as origin, the squared distance from p to y is (p, |p|², 1) · (-2y, 1, |y|²).
//! So the sums of products of the left vector's entries, the *moments*, give Σd² and Σd⁴ for any y.

use crate::simd::{lane_sum, vectorized};
use crate::{Points, Vectors};

const TILE_POINTS: usize = 256;
/// An upper bound for what underflow can take from a sum of fourth powers.
const UNDERFLOW: f64 = 1e-200;

/// The moments and their bounds cost about as much as evaluating one candidate per dimension.
pub(super) fn is_worthwhile(dimensions: usize, size: usize) -> bool {
    (4..=1024).contains(&dimensions) && size >= 4 * dimensions
}

/// The lower triangle of the matrix of the members' moments about a pivot, row by row.
pub(super) fn compute(members: &Vectors, pivots: &Vectors, pivot: usize) -> Vec<f64> {
    let order = members.columns().len() + 2;
    let (mut moments, mut rows) = (vec![0.0; order * (order + 1) / 2], vec![Vec::new(); order]);
    for start in (0..members.len()).step_by(TILE_POINTS) {
        fill(&mut rows, members, start, pivots, pivot);
        vectorized!({
            for (a, left) in rows.iter().enumerate() {
                for (moment, right) in moments[a * (a + 1) / 2..].iter_mut().zip(&rows[..=a]) {
                    *moment += lane_sum::<16>(left, right, |left, right| left * right);
                }
            }
        });
    }
    moments
}

/// A lower bound for each candidate's cost, or NaN after an overflow. `error` is a sum's relative error.
pub(super) fn bounds(moments: &[f64], candidates: &Vectors, pivot: &Vectors, error: f64) -> Vec<f64> {
    let dimensions = candidates.columns().len();
    let row = |a: usize| &moments[a * (a + 1) / 2..][..=a];
    let (fourths, plain) = (row(dimensions)[dimensions], row(dimensions + 1));
    let (squares, size) = (plain[dimensions], plain[dimensions + 1]);
    let (mut bounds, mut rows) = (Vec::with_capacity(candidates.len()), vec![Vec::new(); dimensions + 2]);
    for start in (0..candidates.len()).step_by(TILE_POINTS) {
        fill(&mut rows, candidates, start, pivot, 0);
        rows[..dimensions].iter_mut().flatten().for_each(|value| *value *= -2.0);
        rows.swap(dimensions, dimensions + 1);
        let (mut second, mut fourth) = ([0.0; TILE_POINTS], [0.0; TILE_POINTS]);
        vectorized!({
            for (a, left) in rows.iter().enumerate() {
                add_multiple(&mut second, plain[a], left);
                let mut inner = [0.0; TILE_POINTS];
                for (b, (&moment, right)) in row(a).iter().zip(&rows).enumerate() {
                    add_multiple(&mut inner, if a == b { moment } else { 2.0 * moment }, right);
                }
                for ((sum, inner), left) in fourth.iter_mut().zip(&inner).zip(left) {
                    *sum += inner * left;
                }
            }
        });
        let sums = rows[dimensions + 1].iter().zip(second).zip(fourth);
        bounds.extend(sums.map(|((square, second), fourth)| {
            let second = (second - 2.0 * error * (squares + size * square)).max(0.0);
            let fourth = fourth + 8.0 * error * (fourths + size * square * square) + UNDERFLOW;
            second * (second / fourth).sqrt()
        }));
    }
    bounds
}

/// Sets the rows to the entries of (p, |p|², 1), for a tile of points p.
fn fill(rows: &mut [Vec<f64>], points: &Vectors, start: usize, pivots: &Vectors, pivot: usize) {
    let count = TILE_POINTS.min(points.len() - start);
    rows.iter_mut().for_each(Vec::clear);
    let (coordinates, rest) = rows.split_at_mut(points.columns().len());
    rest[0].resize(count, 0.0);
    rest[1].resize(count, 1.0);
    for ((row, column), origin) in coordinates.iter_mut().zip(points.columns()).zip(pivots.columns()) {
        let origin = origin[pivot];
        row.extend(column[start..][..count].iter().map(|value| value - origin));
        rest[0].iter_mut().zip(&*row).for_each(|(square, diff)| *square += diff * diff);
    }
}

#[inline(always)]
fn add_multiple(sums: &mut [f64], factor: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}
