//! Gaussian elimination with partial pivoting, on a matrix that is ordered to have a narrow band.
//!
//! The libraries that offer this fuse and reorder operations as the CPU allows, and so give other bits on each.

use std::ops::Range;

use pulp::Arch;
use serde::{Deserialize, Serialize};

use crate::cg::{max_norm, scale_for};
use crate::distributed::{Csr, Graph};
use crate::krylov::vectors::{add_multiple, dot};
use crate::ordering::bisection::banded;

/// A matrix, and the order in which its columns will be eliminated.
pub struct Band {
    matrix: Csr<f64>,
    /// Each column's place in the order.
    places: Vec<u32>,
    /// The rows that have entries, each with the places that those span, by their first place.
    spans: Vec<(usize, Range<usize>)>,
}

/// A row of L and U, without gaps. Its multipliers lie before its pivot.
#[derive(Serialize, Deserialize)]
struct Row {
    /// The row's number in the matrix, and the factor that equilibrates it.
    index: usize,
    scale: f64,
    first_place: usize,
    values: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Factors {
    places: Vec<u32>,
    column_scales: Vec<f64>,
    /// The pivot row of each place, unless that column depends on earlier ones.
    pivots: Vec<Option<Row>>,
}

impl Band {
    pub fn new(matrix: Csr<f64>) -> Band {
        let size = matrix.rows();
        let edges =
            (0..size).flat_map(|row| matrix.columns_of(row).iter().map(move |&column| (row as u32, column)));
        let mut places = vec![0; size];
        banded(&Graph::undirected(size, edges))
            .into_iter()
            .zip(0..)
            .for_each(|(at, place)| places[at as usize] = place);
        let span = |row| {
            let places = matrix.row(row).map(|(column, _)| places[column] as usize);
            Some((row, places.clone().min()?..places.max()? + 1))
        };
        let mut spans = Vec::from_iter((0..size).filter_map(span));
        spans.sort_by_key(|(_, span)| span.start);
        Band { matrix, places, spans }
    }

    /// Upper bounds for the multiplications and for the factors' entries, if the matrix is not singular.
    pub fn cost(&self) -> (f64, u64) {
        let (mut begun, mut end, mut work, mut entries) = (0, 0, 0.0, 0);
        for place in 0..self.places.len() {
            while let Some((_, span)) = self.spans.get(begun).filter(|(_, span)| span.start == place) {
                (begun, end) = (begun + 1, end.max(span.end));
            }
            let (height, width) = (begun.saturating_sub(place + 1), end.saturating_sub(place));
            work += (height * width) as f64;
            entries += (height + width) as u64;
        }
        (work, entries)
    }

    /// `check` is called now and then, and its error ends the work.
    pub fn factorize<E>(self, min_pivot: f64, check: impl Fn() -> Result<(), E>) -> Result<Factors, E> {
        let Band { matrix, places, spans } = self;
        let row_scales =
            Vec::from_iter((0..matrix.rows()).map(|row| scale_for(max_norm(matrix.values_of(row)))));
        let mut column_scales = vec![0.0; places.len()];
        for (row, scale) in row_scales.iter().enumerate() {
            matrix
                .row(row)
                .for_each(|(at, value)| column_scales[at] = (value * scale).abs().max(column_scales[at]));
        }
        column_scales.iter_mut().for_each(|largest| *largest = scale_for(*largest));

        let (mut waiting, mut active, mut pivots) = (spans.into_iter().peekable(), Vec::new(), Vec::new());
        for place in 0..places.len() {
            check()?;
            while let Some((index, span)) = waiting.next_if(|(_, span)| span.start == place) {
                let (scale, mut values) = (row_scales[index], vec![0.0; span.len()]);
                for (column, value) in matrix.row(index) {
                    values[places[column] as usize - place] = value * scale * column_scales[column];
                }
                active.push(Row { index, scale, first_place: place, values });
            }
            // A row that has no entries left depends on the pivot rows so far.
            active.retain(|row| row.first_place + row.values.len() > place);
            pivots.push(eliminate(&mut active, place, min_pivot));
        }
        Ok(Factors { places, column_scales, pivots })
    }
}

/// Takes the row with the largest entry at `place` out of `active`, and subtracts it from the others.
fn eliminate(active: &mut Vec<Row>, place: usize, min_pivot: f64) -> Option<Row> {
    let size = |at: &usize| active[*at].values[place - active[*at].first_place].abs();
    let best = (0..active.len()).rev().max_by(|one, other| size(one).total_cmp(&size(other)));
    let mut pivot = active.remove(best.filter(|best| size(best) > min_pivot)?);
    pivot.values.shrink_to_fit();
    let (value, rest) = pivot.values[place - pivot.first_place..].split_first()?;
    Arch::new().dispatch(
        #[inline(always)]
        || {
            for Row { first_place, values, .. } in active {
                let at = place - *first_place;
                let multiplier = values[at] / value;
                if multiplier != 0.0 {
                    values[at] = multiplier;
                    values.resize(values.len().max(at + 1 + rest.len()), 0.0);
                    add_multiple(&mut values[at + 1..], -multiplier, rest);
                }
            }
        },
    );
    Some(pivot)
}

impl Factors {
    pub fn rank_deficiency(&self) -> usize {
        self.pivots.iter().filter(|pivot| pivot.is_none()).count()
    }

    /// The solution that is zero in the columns without a pivot.
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        let mut x = vec![0.0; b.len()];
        let rows = self.pivots.iter().enumerate().filter_map(|(place, row)| Some((place, row.as_ref()?)));
        for (place, row) in rows.clone() {
            x[place] = b[row.index] * row.scale - dot(&row.values, &x[row.first_place..place]);
        }
        for (place, row) in rows.rev() {
            let upper = &row.values[place - row.first_place..];
            x[place] = (x[place] - dot(&upper[1..], &x[place + 1..])) / upper[0];
        }
        self.places.iter().zip(&self.column_scales).map(|(&place, scale)| x[place as usize] * scale).collect()
    }
}
