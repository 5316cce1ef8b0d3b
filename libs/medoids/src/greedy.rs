//! Greedy k-means++ seeding, which gives quick initial medoids for points that one rank holds.

use newt::rand::{Rng, RngExt};

use crate::points::{Points, all_distances};
use crate::simd::{lane_sum, smaller};

/// Adds medoids one by one, each the best of a few points drawn in proportion to their distance from the
/// medoids so far. Once all those distances are zero, the first medoid repeats. `points` must not be empty.
pub(super) fn greedy_medoids<P: Points>(points: &P, k: usize, random: &mut impl Rng) -> Vec<usize> {
    let mut medoids = vec![random.random_range(0..points.len())];
    let mut nearest = all_distances(points, points, medoids[0]);
    let (mut cumulative, mut tried, mut best) = (nearest.clone(), nearest.clone(), nearest.clone());
    let tries = 2 + k.ilog2().min(4);
    while medoids.len() < k {
        let mut total = 0.0;
        for (sum, distance) in cumulative.iter_mut().zip(&nearest) {
            total += distance;
            *sum = total;
        }
        if total == 0.0 {
            medoids.resize(k, medoids[0]);
            break;
        }
        let (mut min_loss, mut choice) = (f64::INFINITY, 0);
        for _ in 0..tries {
            let drawn = (random.random::<f64>() * total).min(total.next_down());
            let candidate = cumulative.partition_point(|&sum| sum <= drawn);
            points.distances(points, candidate, 0, &mut tried);
            let loss = lane_sum::<8>(&tried, &nearest, smaller);
            if loss < min_loss {
                (min_loss, choice) = (loss, candidate);
                std::mem::swap(&mut tried, &mut best);
            }
        }
        nearest.iter_mut().zip(&best).for_each(|(old, &new)| *old = old.min(new));
        medoids.push(choice);
    }
    medoids
}
