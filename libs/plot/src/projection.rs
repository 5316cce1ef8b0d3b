//! The first two principal components of a sample, by power iteration.

use crate::axis::extent;
use crate::colour::GOLDEN;

/// Iteration is slow only between directions of almost equal variance, and a picture may use either.
const MAX_ITERATIONS: usize = 60;
/// Iteration stops when the variance changes by less than this fraction.
const TOLERANCE: f64 = 1e-10;
/// A direction with less than this share of the variance shows only rounding errors.
const MIN_VARIANCE_SHARE: f64 = 1e-14;

/// The map from any number of columns to the two principal components.
pub(crate) struct Projection {
    means: Vec<f64>,
    /// The largest distance from a mean. Dividing by it keeps squares in range.
    scale: f64,
    /// Unit vectors, or zero where the sample has no further direction.
    directions: [Vec<f64>; 2],
    /// The share of the variance along each direction.
    pub shares: [f64; 2],
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The sum of the columns, each times its weight.
fn combine(columns: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; columns.first().map_or(0, Vec::len)];
    for (column, weight) in columns.iter().zip(weights) {
        sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += weight * value);
    }
    sums
}

/// The direction of greatest variance that is orthogonal to `earlier`, and its share of the variance.
fn component(centred: &[Vec<f64>], earlier: &[f64]) -> (Vec<f64>, f64) {
    let total: f64 = centred.iter().map(|column| dot(column, column)).sum();
    let offset = if earlier.is_empty() { 0.25 } else { 0.5 };
    let mut direction: Vec<f64> = (1..=centred.len()).map(|i| (i as f64 * GOLDEN).fract() - offset).collect();
    let mut variance = 0.0;
    for _ in 0..MAX_ITERATIONS {
        let scores = combine(centred, &direction);
        let mut next: Vec<f64> = centred.iter().map(|column| dot(column, &scores)).collect();
        let overlap = dot(&next, earlier);
        next.iter_mut().zip(earlier).for_each(|(next, earlier)| *next -= overlap * earlier);
        let length = dot(&next, &next).sqrt();
        if length <= MIN_VARIANCE_SHARE * total {
            return (vec![0.0; centred.len()], 0.0);
        }
        direction = next.iter().map(|value| value / length).collect();
        if (length - std::mem::replace(&mut variance, length)).abs() <= TOLERANCE * length {
            break;
        }
    }
    (direction, variance / total)
}

impl Projection {
    pub fn of(columns: &[Vec<f64>]) -> Projection {
        let mean = |column: &Vec<f64>| column.iter().map(|value| value / column.len() as f64).sum();
        let means: Vec<f64> = columns.iter().map(mean).collect();
        let offsets =
            columns.iter().zip(&means).flat_map(|(column, mean)| column.iter().map(move |x| x - mean));
        let scale = extent(offsets.map(f64::abs)).1.max(f64::MIN_POSITIVE);
        let centring = Projection { means, scale, directions: Default::default(), shares: [0.0; 2] };
        let centred = centring.centred(columns);
        let first = component(&centred, &[]);
        let second = component(&centred, &first.0);
        Projection { directions: [first.0, second.0], shares: [first.1, second.1], ..centring }
    }

    fn centred(&self, columns: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let centre =
            |(column, mean): (&Vec<f64>, &f64)| column.iter().map(|x| (x - mean) / self.scale).collect();
        columns.iter().zip(&self.means).map(centre).collect()
    }

    /// The points' places along the two components, in the columns' units.
    pub fn apply(&self, columns: &[Vec<f64>]) -> [Vec<f64>; 2] {
        let centred = self.centred(columns);
        self.directions
            .each_ref()
            .map(|direction| combine(&centred, direction).iter().map(|x| x * self.scale).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tilted_rectangle_is_laid_flat_at_any_scale() {
        let (long, short) = ([2.0 / 3.0, 2.0 / 3.0, 1.0 / 3.0], [1.0 / 3.0, -2.0 / 3.0, 2.0 / 3.0]);
        for unit in [1.0, 1e-200, 1e200] {
            let corners = [(3.0, 1.0), (3.0, -1.0), (-3.0, 1.0), (-3.0, -1.0)];
            let column =
                |i: usize| corners.iter().map(|(a, b)| unit * (7.0 + a * long[i] + b * short[i])).collect();
            let columns: Vec<Vec<f64>> = (0..3).map(column).collect();
            let projection = Projection::of(&columns);
            assert!((projection.shares[0] - 0.9).abs() < 1e-6 && (projection.shares[1] - 0.1).abs() < 1e-6);
            for (places, half_side) in projection.apply(&columns).iter().zip([3.0, 1.0]) {
                assert!(
                    places.iter().all(|place| (place.abs() / unit - half_side).abs() < 1e-3),
                    "{places:?}"
                );
            }
        }
    }

    #[test]
    fn points_on_a_line_have_no_second_component() {
        let columns = [vec![1.0, 2.0, 4.0], vec![2.0, 4.0, 8.0], vec![5.0; 3]];
        assert_eq!(Projection::of(&columns).apply(&columns)[1], [0.0; 3]);
    }
}
