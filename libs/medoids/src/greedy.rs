//! A quick start for a search among points that one rank holds.

use newt::rand::{Rng, RngExt};

use super::Points;
use super::lanes::sum_of;

/// Adds medoids one by one, each the best of a few points drawn in proportion to their distance from the medoids
/// so far (as greedy k-means++ does). Once no point is left at any distance, the first medoid repeats.
///
/// There must be a point.
pub(super) fn greedy_medoids<P: Points>(points: &P, k: usize, random: &mut impl Rng) -> Vec<usize> {
    let mut medoids = vec![random.random_range(0..points.len())];
    let mut nearest = vec![0.0; points.len()];
    points.distances(points, medoids[0], 0, &mut nearest);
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
        let (mut least_loss, mut choice) = (f64::INFINITY, 0);
        for _ in 0..tries {
            let drawn = (random.random::<f64>() * total).min(total.next_down());
            let candidate = cumulative.partition_point(|&sum| sum <= drawn);
            points.distances(points, candidate, 0, &mut tried);
            let loss = sum_of(&tried, &nearest, |new, old| if new < old { new } else { old });
            if loss < least_loss {
                (least_loss, choice) = (loss, candidate);
                std::mem::swap(&mut tried, &mut best);
            }
        }
        nearest.iter_mut().zip(&best).for_each(|(old, &new)| *old = old.min(new));
        medoids.push(choice);
    }
    medoids
}
