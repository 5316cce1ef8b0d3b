//! Checks the swap search against a brute-force test of every swap.

use newt::rand::RngExt;

use super::*;
use crate::points::all_distances;
use crate::vectors::tests::METRICS;
use crate::{VectorMetric, Vectors};

/// Blobs of different widths. A coarse grid makes ties and duplicates.
fn blobs(count: usize, dimensions: usize, grid: f64, seed: u64) -> Vec<Vec<f64>> {
    let mut random = seeded_rng(seed);
    let blob: Vec<usize> = (0..count).map(|_| random.random_range(0..7)).collect();
    let column = |_| {
        let centres: [f64; 7] = std::array::from_fn(|_| random.random_range(1.0..40.0));
        let value = |&blob: &usize| centres[blob] + random.random::<f64>() * (2 + 4 * blob) as f64;
        blob.iter().map(value).map(|value| (value / grid).ceil() * grid).collect()
    };
    (0..dimensions).map(column).collect()
}

/// Tries every swap, with a full matrix.
fn assert_no_swap_improves<P: Points>(points: &P, medoids: &[usize], case: &str) {
    let count = points.len();
    let matrix = Vec::from_iter((0..count).map(|from| all_distances(points, points, from)));
    let nearest = |medoids: &[usize]| -> Vec<f64> {
        (0..count)
            .map(|point| medoids.iter().map(|&m| matrix[m][point]).fold(f64::INFINITY, f64::min))
            .collect()
    };
    let before = nearest(medoids);
    for gone in 0..medoids.len() {
        let others = nearest(&[&medoids[..gone], &medoids[gone + 1..]].concat());
        for (candidate, row) in matrix.iter().enumerate() {
            let changes = (0..count).map(|point| row[point].min(others[point]) - before[point]);
            let (change, size) = changes.fold((0.0, 0.0), |(sum, size), x| (sum + x, size + x.abs()));
            assert!(change >= -1e-11 * size, "{case}: {candidate} for {} gives {change}", medoids[gone]);
        }
    }
}

/// Simulates all ranks, from the first k points. With `forget`, each step starts as after a recovery.
fn search<P: Points>(points: &P, k: usize, passes: u64, ranks: usize, forget: bool) -> Status {
    let medoids: Vec<_> = (0..k).collect();
    let mut tables = Tables::new(points, &medoids);
    let mut search = Search::new(&tables, medoids, passes, 5);
    while !search.finished() {
        let before = search.status();
        if forget {
            let stored = bincode::serde::encode_to_vec(&search, bincode::config::standard()).unwrap();
            search = bincode::serde::decode_from_slice(&stored, bincode::config::standard()).unwrap().0;
            tables = Tables::new(points, &search.medoids);
        }
        let found = (0..ranks).map(|rank| search.propose(&tables, rank, ranks)).reduce(Proposals::merged);
        search.end_step(&mut tables, points, found.unwrap(), ranks);
        let after = search.status();
        assert!(after.loss <= before.loss * (1.0 + 1e-12) && (before.done..=1.0).contains(&after.done));
    }
    search.status()
}

fn check<P: Points>(points: &P, k: usize, case: &str) {
    let status = search(points, k, 1000, 1, false);
    assert!(status.converged, "{case}");
    assert_no_swap_improves(points, &status.medoids, case);
    assert_eq!(search(points, k, 1000, 3, true), status, "{case}");
    assert_no_swap_improves(points, &solve_locally(points, k, 1), case);
}

#[test]
fn no_single_swap_improves_the_result_on_any_ranks() {
    let mut random = seeded_rng(1);
    for seed in 0..240 {
        let count = random.random_range(1..if seed % 8 == 0 { 900 } else { 90 });
        let k = random.random_range(1..=count.min(if seed % 5 == 0 { 40 } else { 6 }));
        let dimensions = [1, 2, 3, 6, 19][random.random_range(0..5)];
        let columns = blobs(count, dimensions, [1e-9, 1.0, 16.0][random.random_range(0..3)], seed);
        check(&Vectors::new(columns, METRICS[seed as usize % 3]), k, &format!("seed {seed}"));
    }
}

#[test]
fn scales_offsets_and_outliers_hide_no_swap() {
    for (metric, dimensions) in METRICS.into_iter().flat_map(|metric| [(metric, 2), (metric, 8)]) {
        for (scale, offset, outlier) in
            [(1e97, 0.0, 0.0), (1e-90, 0.0, 1.0), (1e-161, 0.0, 0.0), (1.0, 1e12, 1.0), (1.0, 0.0, 1e100)]
        {
            let mut columns = blobs(200, dimensions, 1e-9, 3);
            columns.iter_mut().flatten().for_each(|value| *value = *value * scale + offset);
            columns[0][77] = outlier;
            for k in [1, 2, 5] {
                let case = format!("{metric:?}, {dimensions}-D, k = {k}, {scale:e} {offset:e} {outlier:e}");
                check(&Vectors::new(columns.clone(), metric), k, &case);
            }
        }
    }
}

/// Squared distances on a line, which break the triangle inequality. The points claim so much memory that a
/// batch takes several steps.
#[derive(Clone, Serialize, Deserialize)]
struct Squares(Vec<f64>);

impl Points for Squares {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn select(&self, indices: &[usize]) -> Self {
        Squares(indices.iter().map(|&index| self.0[index]).collect())
    }

    fn append(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    fn distances(&self, source: &Self, from: usize, start: usize, out: &mut [f64]) {
        out.iter_mut().zip(&self.0[start..]).for_each(|(out, x)| *out = (x - source.0[from]).powi(2));
    }

    fn obeys_triangle(&self) -> bool {
        false
    }

    fn bytes(&self) -> u64 {
        self.0.len() as u64 * 4000
    }
}

#[test]
fn any_dissimilarity_will_do() {
    for (count, k) in [(30, 30), (600, 1), (600, 9)] {
        check(&Squares(blobs(count, 1, 0.01, 4).remove(0)), k, &format!("{k} of {count}"));
    }
}

#[test]
fn pruning_drops_most_candidates_and_none_that_improves() {
    let (mut offered, mut kept, mut improving) = (0, 0, 0);
    for seed in 0..90 {
        let (dimensions, k) = ([1, 2, 3, 4, 19][seed % 5], 1 + seed / 15);
        let (scale, offset) = [(1.0, 0.0), (1e97, 0.0), (1e-80, 0.0), (1.0, 1e14)][seed % 4];
        let mut columns = blobs(800, dimensions, 1e-9, seed as u64);
        columns.iter_mut().flatten().for_each(|value| *value = *value * scale + offset);
        let points = Vectors::new(columns, METRICS[seed % 3]);
        // Near an optimum, the improvements are small and easy to miss.
        let medoids = solve_locally(&points.select(&Vec::from_iter(0..100)), k, 0);
        let Tables { clusters, centroid_cache, scaled_cache, .. } = Tables::new(&points, &medoids);
        let mut survivors = Vec::from_iter(0..points.len());
        centroids::prune(&clusters, &centroid_cache, &mut survivors);
        single_precision::prune(&clusters, &scaled_cache, &mut survivors);
        let dropped: Vec<_> =
            (0..points.len()).filter(|position| survivors.binary_search(position).is_err()).collect();
        assert!(evaluate::evaluate(&clusters, &dropped).compatible(&clusters).is_empty(), "seed {seed}");
        improving += evaluate::evaluate(&clusters, &survivors).compatible(&clusters).len();
        (offered, kept) = (offered + points.len(), kept + survivors.len());
    }
    assert!(kept < offered / 2 && improving > 90, "kept {kept} of {offered}, with {improving} swaps");
}

#[test]
fn the_passes_can_be_limited() {
    let points = Vectors::new(blobs(700, 2, 1e-9, 2), VectorMetric::Euclidean);
    let [none, one] = [0, 1].map(|passes| search(&points, 5, passes, 2, false));
    assert_eq!((none.medoids, none.iterations, none.converged), (vec![0, 1, 2, 3, 4], 0, false));
    assert_eq!((one.iterations, one.converged, one.done), (1, false, 1.0));
    assert!(one.loss < none.loss);
}

#[test]
fn medoids_repeat_only_when_the_distinct_points_run_out() {
    let points = Vectors::new(vec![vec![1.0, 1.0, 4.0, 1.0]], VectorMetric::Manhattan);
    let medoids = solve_locally(&points, 6, 0);
    assert!(
        medoids.len() == 6 && medoids.is_sorted() && medoids.contains(&2) && medoids.iter().any(|&m| m != 2)
    );
    assert!(solve_locally(&points.select(&[]), 2, 0).is_empty());
}
