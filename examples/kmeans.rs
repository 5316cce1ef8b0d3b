//! k-means on the iterative MapReduce engine: the points stay in memory, and each round is one job.

use newt::mapreduce::{Dataset, Iterative, Jobs, Pairs, Records, Round};
use newt::prelude::*;
use newt_formats::table::{self, Demands, TableOptions};

type Point = Vec<f64>;

/// Finds k centres, starting from the first k rows
#[derive(Args, Serialize, Deserialize)]
struct KMeans {
    /// A table of numbers
    #[arg(long)]
    input: InputPath,
    #[command(flatten)]
    table: TableOptions,
    /// The number of clusters
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    k: u16,
    /// Stop after this many rounds, even if the centres still move
    #[arg(long, default_value_t = 100)]
    max_rounds: u32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Clustering {
    centres: Vec<Point>,
    rounds: u32,
}

/// The sum of some points, and their number.
type Total = (Point, u64);

fn add((sum, count): &mut Total, (point, more): Total) {
    sum.iter_mut().zip(point).for_each(|(sum, value)| *sum += value);
    *count += more;
}

fn nearest(centres: &[Point], point: &Point) -> usize {
    let distance = |centre: &Point| centre.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
    centres.iter().map(distance).enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
}

impl Iterative for KMeans {
    type Cached = Dataset<Point>;
    type State = Clustering;

    fn start(&self, jobs: &mut Jobs) -> Result<(Dataset<Point>, Clustering)> {
        let (points, k) =
            (table::read_rows(jobs, &self.input, &self.table, &Demands::default())?, self.k.into());
        let firsts = jobs.map_only("first points", &points, |_, part, out: &mut Records<Point>| {
            part.load()?.iter().take(k).try_for_each(|point| out.push(point.clone()))
        })?;
        let mut centres = jobs.collect(&firsts)?;
        ensure!(centres.len() >= k, "--k is {k}, but the input has only {} rows", centres.len());
        centres.truncate(k);
        Ok((points, Clustering { centres, rounds: 0 }))
    }

    fn round(&self, points: &Dataset<Point>, state: &mut Clustering, jobs: &mut Jobs) -> Result<Round> {
        let means = jobs
            .map("move centres", points, |_, part, out: &mut Pairs<usize, Total>| {
                part.load()?
                    .iter()
                    .try_for_each(|point| out.emit(&nearest(&state.centres, point), (point.clone(), 1)))
            })
            .combine(add)
            .reduce(|_, &cluster, totals, out: &mut Records<(usize, Point)>| {
                let mut all = (vec![0.0; state.centres[cluster].len()], 0);
                totals.for_each(|total| add(&mut all, total));
                out.push((cluster, all.0.iter().map(|sum| sum / all.1 as f64).collect()))
            })?;
        let before = state.centres.clone();
        jobs.collect(&means)?.into_iter().for_each(|(cluster, mean)| state.centres[cluster] = mean);
        state.rounds += 1;
        Ok(if state.centres != before && state.rounds < self.max_rounds {
            Round::Again
        } else {
            Round::Finish
        })
    }

    fn finish(&self, _: &Dataset<Point>, state: &Clustering, jobs: &mut Jobs) -> Result<()> {
        jobs.result(state)
    }
}

fn main() -> ExitCode {
    newt::Programs::new().iterative::<KMeans>("kmeans").example("--input points.csv --k 3").main()
}
