//! Lower bounds for sums of Manhattan distances, from a histogram of each coordinate.
//!
//! A bin's count and sum give its members' exact contribution to a candidate's cost. Only for the bin that
//! the candidate falls into do they give a mere lower bound.

use crate::{Points, Vectors};

const BINS: usize = 64;
/// The numbers in one coordinate's histogram: a count and a sum for each bin.
pub(super) const VALUES_PER_COORDINATE: usize = 2 * BINS;

pub(super) fn is_worthwhile(dimensions: usize, size: usize) -> bool {
    dimensions >= 3 && size >= 2 * BINS
}

/// The bin of a difference from the pivot. Bins widen with that difference, and half lie within `scale`.
fn bin(diff: f64, scale: f64) -> usize {
    (((diff / (diff.abs() + scale) + 1.0) * (BINS / 2) as f64) as usize).min(BINS - 1)
}

/// The histograms of the members' differences from a pivot. `spread` is a typical distance.
pub(super) fn compute(members: &Vectors, pivots: &Vectors, pivot: usize, spread: f64) -> Vec<f64> {
    let scale = spread / members.columns().len() as f64;
    let histograms = members.columns().iter().zip(pivots.columns()).flat_map(|(column, origin)| {
        let mut histogram = [[0.0; 2]; BINS];
        for diff in column.iter().map(|value| value - origin[pivot]) {
            let [count, sum] = &mut histogram[bin(diff, scale)];
            (*count, *sum) = (*count + 1.0, *sum + diff);
        }
        histogram
    });
    histograms.flatten().collect()
}

/// A lower bound for each candidate's cost, up to rounding.
pub(super) fn bounds(histograms: &[f64], candidates: &Vectors, pivot: &Vectors, spread: f64) -> Vec<f64> {
    let scale = spread / candidates.columns().len() as f64;
    let mut bounds = vec![0.0; candidates.len()];
    let columns = candidates.columns().iter().zip(pivot.columns());
    for ((column, origin), histogram) in columns.zip(histograms.chunks(VALUES_PER_COORDINATE)) {
        let histogram: &[[f64; 2]] = histogram.as_chunks().0;
        // A bin's balance is the count and sum of the bins below it, minus those of the bins above it.
        let mut balance = histogram.iter().fold([0.0; 2], |all, bin| [all[0] - bin[0], all[1] - bin[1]]);
        let balances: [[f64; 2]; BINS] = std::array::from_fn(|bin| {
            let [count, sum] = histogram[bin];
            balance = [balance[0] + 2.0 * count, balance[1] + 2.0 * sum];
            [balance[0] - count, balance[1] - sum]
        });
        for (bound, diff) in bounds.iter_mut().zip(column.iter().map(|value| value - origin[0])) {
            let bin = bin(diff, scale);
            let shortfall = |[count, sum]: [f64; 2]| count * diff - sum;
            *bound += shortfall(balances[bin]) + shortfall(histogram[bin]).abs();
        }
    }
    bounds
}
