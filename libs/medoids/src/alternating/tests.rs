//! Compares the alternating method with a naive implementation, pass by pass.

use newt::testing::Job;
use newt::{Next, Output, Program};

use super::*;
use crate::points::all_distances;
use crate::vectors::tests::{METRICS, cloud};
use crate::{TextMetric, Texts, VectorMetric};

fn sum(values: &[f64]) -> f64 {
    let mut sum = ExactSum::default();
    sum.add_slice(values);
    sum.value()
}

fn first_min(values: &[f64]) -> Option<usize> {
    (0..values.len()).min_by(|&a, &b| values[a].total_cmp(&values[b]))
}

fn textbook_centre<P: Points>(points: &P) -> Option<usize> {
    first_min(&(0..points.len()).map(|from| sum(&all_distances(points, points, from))).collect::<Vec<_>>())
}

/// The loss of the medoids, and those of the next pass.
fn textbook_pass<P: Points>(points: &P, medoids: &[usize]) -> (f64, Vec<usize>) {
    let (mut clusters, mut nearest) = (vec![Vec::new(); medoids.len()], Vec::new());
    for point in 0..points.len() {
        let row = all_distances(&points.select(medoids), points, point);
        let cluster = medoids.binary_search(&point).ok().or(first_min(&row)).unwrap();
        clusters[cluster].push(point);
        nearest.push(row[cluster]);
    }
    let centre = |members: &Vec<usize>| members[textbook_centre(&points.select(members)).unwrap()];
    let mut next: Vec<usize> = clusters.iter().map(centre).collect();
    next.sort_unstable();
    (sum(&nearest), next)
}

/// Runs from the first k points, and checks each pass against the textbook's.
#[derive(clap::Args, Serialize, Deserialize)]
#[serde(bound = "")]
struct Check<P: Points> {
    #[arg(skip)]
    points: Vec<P>,
    #[arg(skip)]
    passes: Vec<(f64, Vec<usize>)>,
    k: usize,
    max_iterations: u64,
    slice: u64,
}

impl<P: Points + 'static> Program for Check<P> {
    type Fixed = Share<P>;
    type State = Alternating<P>;
    type Stage = ();

    fn start(&self, comm: &mut Comm) -> Result<(Share<P>, Alternating<P>, ())> {
        // The shares are uneven, and the first ones may be empty.
        let edge = |rank: usize| self.points[0].len() * rank.pow(4) / comm.ranks().pow(4);
        let own: Vec<usize> = (edge(comm.rank())..edge(comm.rank() + 1)).collect();
        let share = Share::new(comm, self.points[0].select(&own))?;
        let search = Alternating::new(comm, &share, (0..self.k).collect(), self.max_iterations)?;
        Ok((share, search, ()))
    }

    fn step(
        &self,
        (): (),
        share: &Share<P>,
        search: &mut Alternating<P>,
        comm: &mut Comm,
    ) -> Result<Next<()>> {
        let before = search.status().done;
        search.advance_by(comm, share, self.slice)?;
        let status = search.status();
        assert!((before..=1.0).contains(&status.done));
        if search.pass.is_none() && status.iterations > 0 {
            assert_eq!((status.loss, status.medoids), self.passes[status.iterations as usize - 1]);
        }
        // The state passes through its stored form, as it does in a recovery.
        let saved = bincode::serde::encode_to_vec(&*search, bincode::config::standard())?;
        *search = bincode::serde::decode_from_slice(&saved, bincode::config::standard())?.0;
        Ok(if status.finished { Next::Finish } else { Next::Stage(()) })
    }

    fn finish(&self, _: &Share<P>, search: &Alternating<P>, _: &mut Comm, _: &mut Output) -> Result<()> {
        let (status, needed) = (search.status(), self.passes.len() as u64);
        assert_eq!(status.iterations, needed.min(self.max_iterations));
        assert_eq!(status.converged, needed <= self.max_iterations);
        Ok(())
    }
}

fn check<P: Points + 'static>(points: &P, k: usize, max_iterations: u64) {
    let (mut medoids, mut passes): (Vec<usize>, _) = ((0..k).collect(), Vec::new());
    loop {
        let (loss, next) = textbook_pass(points, &medoids);
        passes.push((loss, next.clone()));
        if std::mem::replace(&mut medoids, next) == medoids {
            break;
        }
    }
    for (ranks, slice) in [(1, 50_000), (2, BYTES_PER_CALL), (5, 200_000)] {
        let program =
            Check { points: vec![points.clone()], passes: passes.clone(), k, max_iterations, slice };
        Job::new(program).ranks(ranks).run().unwrap();
    }
}

#[test]
fn vectors_match_the_textbook_pass_for_pass() {
    for metric in METRICS {
        for (count, dimensions, values, k) in
            [(900, 2, 1 << 30, 2), (1200, 2, 1 << 30, 12), (700, 2, 5, 3), (600, 9, 1000, 1), (800, 5, 3, 2)]
        {
            check(&cloud(k as u64, count, dimensions, values, 0.1, metric), k, 100);
        }
    }
}

#[test]
fn texts_match_the_textbook_pass_for_pass() {
    for (metric, k) in [(TextMetric::Hamming, 2), (TextMetric::Levenshtein, 1), (TextMetric::Levenshtein, 7)]
    {
        check(&Texts::new((0..600).map(|number| (number * number % 9973).to_string()), metric), k, 100);
    }
}

#[test]
fn equal_medoids_tiny_inputs_and_limits_match_the_textbook() {
    for (count, values, k, max_iterations) in
        [(1, 9, 1, 9), (3, 9, 3, 9), (300, 1, 2, 9), (40, 2, 9, 9), (200, 99, 5, 0), (200, 99, 5, 1)]
    {
        check(&cloud(1, count, 2, values, 1.0, VectorMetric::Euclidean), k, max_iterations);
    }
}

#[test]
fn no_bound_hides_the_centre_at_any_scale() {
    for seed in 0..600 {
        let pick = |every: u64, of: u64| (seed / every % of) as usize;
        let unit = [0.1, 1e-165, 1e-142, 1e-80, 1e90][pick(3, 5)];
        let (dimensions, values) = ([1, 2, 4, 11][pick(15, 4)], [2, 7, 1 << 20][pick(60, 3)]);
        let points = cloud(seed, pick(1, 211), dimensions, values, unit, METRICS[pick(1, 3)]);
        assert_eq!(most_central(&points), textbook_centre(&points), "seed {seed}");
    }
}
