//! Chooses the k distinct points from which a search starts.

use newt::rand::{Rng, RngExt};
use newt::{Comm, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::distributed::{Distributed, OnRanks};
use crate::greedy::greedy_medoids;
use crate::random::{draw, seeded_rng};
use crate::swap::solve;
use crate::{Points, Share, Subset};

/// [`Init::Build`] solves a sample with this many points per medoid, within the two limits that follow.
const POINTS_PER_MEDOID: usize = 40;
const MIN_SAMPLE_POINTS: usize = 1000;
const MAX_SAMPLE_POINTS: usize = 4000;
/// The sample exceeds its limit rather than have fewer points per medoid. It is then only seeded greedily.
const MIN_POINTS_PER_MEDOID: usize = 4;
/// Small samples are cheap and have more poor local optima, so they are solved from more starts.
const POINTS_IN_ALL_STARTS: usize = 4000;
const MAX_STARTS: usize = 24;

/// How the first medoids are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[non_exhaustive]
pub enum Init {
    /// The best medoids found in a random sample
    #[default]
    Build,
    /// Random rows
    Random,
    /// The first k rows that differ
    First,
}

/// The ascending indices of k distinct points, the same for any number of ranks.
///
/// Fails unless k is between one and the number of distinct points.
///
/// Cost: at most four supersteps, which carry a sample of up to 4,000 or 4k points.
pub fn initial_medoids<P: Points>(
    comm: &mut Comm,
    share: &Share<P>,
    k: usize,
    init: Init,
    seed: u64,
) -> Result<Vec<usize>> {
    Ok(choose(&mut OnRanks { comm, share }, k, init, false, seed)?.indices)
}

/// [`initial_medoids`] for any engine. With `may_repeat`, equal medoids are not replaced by distinct points.
pub(super) fn choose<P: Points>(
    input: &mut impl Distributed<P>,
    k: usize,
    init: Init,
    may_repeat: bool,
    seed: u64,
) -> Result<Subset<P>> {
    let total = input.total();
    ensure!(k > 0, "k must be at least 1");
    ensure!(k <= total, "k is {k}, but the input has only {total} point{}", plural(total));
    let mut random = seeded_rng(seed);
    let medoids = match init {
        Init::Build => build(input, k, &mut random)?,
        Init::Random => draw(total, k, &mut random),
        Init::First => (0..k).collect(),
    };
    let points = input.fetch(&medoids)?;
    let mut distinct = Distinct { points: points.select(&[]), indices: Vec::new(), wanted: k };
    distinct.extend(&points, medoids.iter().copied());
    if distinct.indices.len() < k {
        distinct = distinct.completed(input)?;
    }
    let found = distinct.indices.len();
    ensure!(found == k, too_few_distinct(k, found));
    let distinct = Subset { indices: distinct.indices, points: distinct.points };
    Ok(if may_repeat { Subset { indices: medoids, points } } else { distinct.sorted() })
}

pub(super) fn too_few_distinct(k: usize, found: usize) -> String {
    format!("k is {k}, but the input has only {found} distinct point{}", plural(found))
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// [`Init::Build`]: the ranks or tasks solve one sample from different starts, and the lowest loss wins.
fn build<P: Points>(input: &mut impl Distributed<P>, k: usize, random: &mut impl Rng) -> Result<Vec<usize>> {
    let size =
        (POINTS_PER_MEDOID * k).clamp(MIN_SAMPLE_POINTS, MAX_SAMPLE_POINTS).max(MIN_POINTS_PER_MEDOID * k);
    let indices = draw(input.total(), size.min(input.total()), random);
    let sample = input.fetch(&indices)?;
    let mut positions = if size > MAX_SAMPLE_POINTS {
        greedy_medoids(&sample, k, random)
    } else {
        let starts = (POINTS_IN_ALL_STARTS / sample.len()).clamp(2, MAX_STARTS) / 2 * 2;
        let seeds: Vec<u64> = (0..starts).map(|_| random.random()).collect();
        let best = input.min_of("starts", starts, |start| {
            let status = solve(&sample, k, seeds[start]);
            // Losses are not negative, so their bits sort in the same order as their values.
            (status.loss.to_bits(), status.medoids)
        })?;
        best.map(|(_, positions)| positions).unwrap_or_default()
    };
    positions.sort_unstable();
    Ok(positions.into_iter().map(|position| indices[position]).collect())
}

/// Collects up to `wanted` points, each of which differs from all that were collected before.
#[derive(Clone, Serialize, Deserialize)]
struct Distinct<P> {
    points: P,
    indices: Vec<usize>,
    wanted: usize,
}

impl<P: Points> Distinct<P> {
    fn extend(&mut self, points: &P, indices: impl IntoIterator<Item = usize>) {
        let mut distances = vec![0.0; self.wanted];
        for (position, index) in indices.into_iter().enumerate() {
            if self.indices.len() == self.wanted {
                break;
            }
            let distances = &mut distances[..self.indices.len()];
            self.points.distances(points, position, 0, distances);
            if !distances.contains(&0.0) {
                self.points.append(&points.select(&[position]));
                self.indices.push(index);
            }
        }
    }

    /// Completes the collection with the first distinct points of the whole input.
    fn completed(&self, input: &mut impl Distributed<P>) -> Result<Self> {
        let with_share = |share: &Share<P>| {
            let mut more = self.clone();
            more.extend(share.points(), (share.first()..).take(share.points().len()));
            more
        };
        input.fold("distinct points", with_share, |mut earlier, later| {
            earlier.extend(&later.points, later.indices);
            earlier
        })
    }
}

#[cfg(test)]
mod tests {
    use newt::testing::Job;
    use newt::{Next, Output, Program};

    use super::*;
    use crate::{VectorMetric, Vectors};

    /// A program whose result is the initial medoids of some points on a line.
    #[derive(clap::Args, Serialize, Deserialize)]
    struct Start {
        values: Vec<f64>,
        k: usize,
        init: Init,
    }

    impl Program for Start {
        type Fixed = Vec<usize>;
        type State = ();
        type Stage = ();

        fn start(&self, comm: &mut Comm) -> Result<(Vec<usize>, (), ())> {
            let [from, to] = [0, 1].map(|next| self.values.len() * (comm.rank() + next) / comm.ranks());
            let points = Vectors::new(vec![self.values[from..to].to_vec()], VectorMetric::Euclidean);
            let share = Share::new(comm, points)?;
            Ok((initial_medoids(comm, &share, self.k, self.init, 7)?, (), ()))
        }

        fn step(&self, _: (), _: &Vec<usize>, _: &mut (), _: &mut Comm) -> Result<Next<()>> {
            Ok(Next::Finish)
        }

        fn finish(&self, medoids: &Vec<usize>, _: &(), _: &mut Comm, out: &mut Output) -> Result<()> {
            out.result(medoids)
        }
    }

    /// Runs [`Start`], and checks that the number of ranks makes no difference.
    fn start(values: &[f64], k: usize, init: Init) -> Result<Vec<usize>, String> {
        let [one, many] = [1, 5].map(|ranks| {
            let outcome = Job::new(Start { values: values.to_vec(), k, init }).ranks(ranks).run();
            outcome.map(|outcome| outcome.result_as().unwrap()).map_err(|failure| failure.message)
        });
        assert_eq!(one.as_ref().ok(), many.as_ref().ok());
        many
    }

    #[test]
    fn rare_points_are_found_though_the_sample_lacks_them() {
        let mut values = vec![1.0; 50_000];
        (values[20_000], values[49_999]) = (2.0, 3.0);
        for init in [Init::Build, Init::Random] {
            let medoids = start(&values, 3, init).unwrap();
            assert!(medoids.is_sorted() && medoids.contains(&20_000) && medoids.contains(&49_999));
        }
        assert_eq!(start(&values, 3, Init::First).unwrap(), [0, 20_000, 49_999]);
    }

    #[test]
    fn k_cannot_exceed_the_distinct_points() {
        for init in [Init::Build, Init::Random, Init::First] {
            assert_eq!(start(&[4.0, 1.0, 2.0], 3, init).unwrap(), [0, 1, 2]);
            assert!(start(&[4.0, 1.0, 4.0], 3, init).unwrap_err().contains("only 2 distinct points"));
            assert!(start(&[4.0], 2, init).unwrap_err().contains("only 1 point"));
        }
    }

    #[test]
    fn a_large_k_is_built_too() {
        let values: Vec<f64> = (0..4500).map(f64::from).collect();
        let medoids = start(&values, 1100, Init::Build).unwrap();
        assert!(
            medoids.len() == 1100 && medoids.windows(2).all(|pair| (1..40).contains(&(pair[1] - pair[0])))
        );
    }
}
