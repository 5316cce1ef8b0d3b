//! The medoids that a search starts from.

use std::collections::BTreeSet;

use newt::rand::rngs::Xoshiro256PlusPlus;
use newt::rand::{Rng, RngExt, SeedableRng};
use newt::{Comm, Result, ensure};
use serde::{Deserialize, Serialize};

use super::greedy::greedy_medoids;
use super::spread::{OnRanks, Spread};
use super::swap::solve;
use super::{Chosen, Points, Share};

/// The sample that [`Init::Build`] swaps in has this many points for each medoid, within these limits.
const SAMPLE_PER_MEDOID: usize = 40;
const SMALLEST_SAMPLE: usize = 1000;
const LARGEST_SAMPLE: usize = 4000;
/// With fewer points for each medoid, the sample grows instead, and the choice is only greedy.
const LEAST_PER_MEDOID: usize = 4;
/// Small samples are cheap and have more poor optima, so they are solved from more starts.
const POINTS_IN_ALL_STARTS: usize = 4000;
const MOST_STARTS: usize = 24;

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
/// Cost: at most four rounds, which carry a sample of up to 4,000 or 4k points.
pub fn initial_medoids<P: Points>(
    comm: &mut Comm,
    share: &Share<P>,
    k: usize,
    init: Init,
    seed: u64,
) -> Result<Vec<usize>> {
    Ok(choose(&mut OnRanks { comm, share }, k, init, false, seed)?.indices)
}

/// What [`initial_medoids`] does, on any engine. With `may_repeat`, equal medoids are not replaced.
pub(super) fn choose<P: Points>(
    spread: &mut impl Spread<P>,
    k: usize,
    init: Init,
    may_repeat: bool,
    seed: u64,
) -> Result<Chosen<P>> {
    let total = spread.total();
    ensure!(k > 0, "k must be at least 1");
    ensure!(k <= total, "k is {k}, but the input has only {total} point{}", plural(total));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let medoids = match init {
        Init::Build => build(spread, k, &mut random)?,
        Init::Random => draw(total, k, &mut random),
        Init::First => (0..k).collect(),
    };
    let points = spread.fetch(&medoids)?;
    let mut distinct = Distinct { points: points.select(&[]), indices: Vec::new(), wanted: k };
    distinct.extend(&points, medoids.iter().copied());
    if distinct.indices.len() < k {
        distinct = distinct.completed(spread)?;
    }
    let found = distinct.indices.len();
    ensure!(found == k, too_few_distinct(k, found));
    Ok(if may_repeat {
        Chosen { indices: medoids, points }
    } else {
        Chosen::sorted(distinct.indices, &distinct.points)
    })
}

pub(super) fn too_few_distinct(k: usize, found: usize) -> String {
    format!("k is {k}, but the input has only {found} distinct point{}", plural(found))
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// The ranks or tasks solve one sample from different starts.
fn build<P: Points>(spread: &mut impl Spread<P>, k: usize, random: &mut impl Rng) -> Result<Vec<usize>> {
    let size = (SAMPLE_PER_MEDOID * k).clamp(SMALLEST_SAMPLE, LARGEST_SAMPLE).max(LEAST_PER_MEDOID * k);
    let indices = draw(spread.total(), size.min(spread.total()), random);
    let sample = spread.fetch(&indices)?;
    let mut places = if size > LARGEST_SAMPLE {
        greedy_medoids(&sample, k, random)
    } else {
        let starts = (POINTS_IN_ALL_STARTS / sample.len()).clamp(2, MOST_STARTS) / 2 * 2;
        let seeds: Vec<u64> = (0..starts).map(|_| random.random()).collect();
        let best = spread.least("starts", starts, |start| {
            let status = solve(&sample, k, seeds[start]);
            // Losses are not negative, so their bits have the same order.
            (status.loss.to_bits(), status.medoids)
        })?;
        best.map(|(_, places)| places).unwrap_or_default()
    };
    places.sort_unstable();
    Ok(places.into_iter().map(|place| indices[place]).collect())
}

/// `count` different indices below `total`, ascending, by Floyd's method.
pub(super) fn draw(total: usize, count: usize, random: &mut impl Rng) -> Vec<usize> {
    let mut drawn = BTreeSet::new();
    for last in total - count..total {
        if !drawn.insert(random.random_range(0..=last)) {
            drawn.insert(last);
        }
    }
    drawn.into_iter().collect()
}

/// The first points, of those offered, that differ from all before them.
#[derive(Clone, Serialize, Deserialize)]
struct Distinct<P> {
    points: P,
    indices: Vec<usize>,
    wanted: usize,
}

impl<P: Points> Distinct<P> {
    fn extend(&mut self, points: &P, indices: impl IntoIterator<Item = usize>) {
        let mut distances = vec![0.0; self.wanted];
        for (place, index) in indices.into_iter().enumerate() {
            if self.indices.len() == self.wanted {
                break;
            }
            let distances = &mut distances[..self.indices.len()];
            self.points.distances(points, place, 0, distances);
            if !distances.contains(&0.0) {
                self.points.append(&points.select(&[place]));
                self.indices.push(index);
            }
        }
    }

    /// Adds the first points of the whole input that differ.
    fn completed(&self, spread: &mut impl Spread<P>) -> Result<Self> {
        let with_share = |share: &Share<P>| {
            let mut more = self.clone();
            more.extend(share.points(), (share.first()..).take(share.points().len()));
            more
        };
        spread.fold("distinct points", with_share, |mut earlier, later| {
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

    /// Gives the first medoids of some points on a line.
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

    /// Also checks that the ranks make no difference.
    fn start(values: &[f64], k: usize, init: Init) -> Result<Vec<usize>, String> {
        let [one, many] = [1, 5].map(|ranks| {
            let outcome = Job::new(Start { values: values.to_vec(), k, init }).ranks(ranks).run();
            outcome
                .map(|outcome| serde_json::from_value(outcome.result).unwrap())
                .map_err(|failure| failure.message)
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
