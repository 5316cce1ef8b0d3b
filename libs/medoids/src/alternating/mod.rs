//! The alternating method: assign each point, move each medoid to the centre of its cluster, and repeat.

mod bins;
mod bounds;
mod jobs;
mod moments;
mod regroup;
mod search;
#[cfg(test)]
mod tests;

use newt::{Comm, Result, ensure};
use serde::{Deserialize, Serialize};

use super::total::add_distances;
use super::{Points, Share, Status};
pub use jobs::AlternatingJobs;
use newt_parallel::exact_sum::ExactSum;
use search::Search;
pub use search::most_central;

/// The bytes of points that a rank measures in one call of `advance`, alone and again with the others.
const SLICE: u64 = 1 << 28;
/// The passes that the estimate of progress expects, until there have been nearly as many.
const USUAL_PASSES: u64 = 10;

/// A search for medoids that are each the [`most_central`] member of their cluster.
///
/// The points stay spread. Each pass sends a small cluster to one rank, and deals a large one out to all ranks,
/// which search it together. A cluster whose members are those of the last pass is left alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alternating<P> {
    medoids: Vec<usize>,
    max_iterations: u64,
    iterations: u64,
    converged: bool,
    loss: f64,
    bytes_per_point: u64,
    /// The cluster that each of this rank's points had in the last pass.
    clusters: Vec<u32>,
    pass: Option<Pass<P>>,
}

/// A pass that has assigned the points, and looks for the centres.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pass<P> {
    /// The unfinished searches that this rank does alone.
    alone: Vec<Search<P>>,
    /// This rank's parts of the unfinished searches that all ranks do together.
    together: Vec<Search<P>>,
    /// The clusters that any rank has finished, with their centres.
    found: Vec<(usize, usize)>,
    /// The share of all points that are still candidates.
    left: f64,
}

impl<P: Points> Alternating<P> {
    /// Starts from the points with these indices, which must ascend and be the same on all ranks.
    ///
    /// Cost: one all-reduce of a number.
    pub fn new(comm: &mut Comm, share: &Share<P>, medoids: Vec<usize>, max_iterations: u64) -> Result<Self> {
        ensure!(
            medoids.is_sorted_by(|a, b| a < b) && medoids.last().is_some_and(|&last| last < share.total()),
            "the medoids must be one or more ascending indices below {}",
            share.total()
        );
        let bytes = comm.all_reduce(share.points().bytes(), |a, b| a + b)?;
        Ok(Alternating {
            medoids,
            max_iterations,
            iterations: 0,
            converged: false,
            loss: 0.0,
            bytes_per_point: bytes.div_ceil(share.total() as u64).max(1),
            clusters: Vec::new(),
            pass: None,
        })
    }

    /// About the memory that this rank needs beyond its share.
    pub fn bytes_needed(share: &Share<P>, k: usize) -> u64 {
        let (points, bytes) = (share.points().len() as u64, share.points().bytes());
        // Regrouping holds the points as parcels, as frames and as clusters, each with their indices.
        let regrouping = 3 * bytes + 32 * points;
        regrouping.saturating_add((k as u64).saturating_mul(2 * bytes / points.max(1) + 64))
    }

    /// Does a slice of work that is short enough for checkpoints to fit between calls, and at most one pass.
    ///
    /// Cost: to begin a pass, an all-gather of the medoids, an all-reduce of 2k numbers and an all-to-all of the
    /// changed clusters. Then two all-reduces for each batch of the large clusters' candidates,
    /// and an all-gather of the centres.
    pub fn advance(&mut self, comm: &mut Comm, share: &Share<P>) -> Result<()> {
        self.advance_by(comm, share, SLICE)
    }

    /// How far the search has come. The loss is that of the medoids with which the last pass began.
    pub fn status(&self) -> Status {
        let finished = self.finished();
        let passes = self.iterations as f64 - self.pass.as_ref().map_or(0.0, |pass| pass.left);
        Status {
            medoids: self.medoids.clone(),
            loss: self.loss,
            iterations: self.iterations,
            converged: self.converged,
            finished,
            done: if finished { 1.0 } else { share_done(passes, self.max_iterations) },
        }
    }

    fn finished(&self) -> bool {
        self.pass.is_none() && (self.converged || self.iterations >= self.max_iterations)
    }

    fn advance_by(&mut self, comm: &mut Comm, share: &Share<P>, bytes: u64) -> Result<()> {
        if self.finished() {
            return Ok(());
        }
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None => self.begin_pass(comm, share)?,
        };
        let distances = (bytes / self.bytes_per_point).max(1) as usize;
        pass.found.extend(search::advance_together(comm, &mut pass.together, distances)?);
        let centres = search::advance_alone(&mut pass.alone, distances);

        let candidates: usize = pass.alone.iter().chain(&pass.together).map(Search::candidates).sum();
        let busy = !(pass.alone.is_empty() && pass.together.is_empty());
        let reports = comm.all_gather(&(busy, candidates, centres))?;
        pass.left = reports.iter().map(|report| report.1).sum::<usize>() as f64 / share.total() as f64;
        let busy = reports.iter().any(|report| report.0);
        pass.found.extend(reports.into_iter().flat_map(|report| report.2));
        if busy {
            self.pass = Some(pass);
        } else {
            self.move_medoids(&pass.found);
        }
        Ok(())
    }

    fn begin_pass(&mut self, comm: &mut Comm, share: &Share<P>) -> Result<Pass<P>> {
        let k = self.medoids.len();
        let found = share.assign(&self.medoids, &share.fetch(comm, &self.medoids)?);

        let (mut sizes, mut changed) = (vec![0; k], vec![self.iterations == 0; k]);
        found.clusters.iter().for_each(|&cluster| sizes[cluster as usize] += 1);
        for (&old, &new) in self.clusters.iter().zip(&found.clusters).filter(|(old, new)| old != new) {
            (changed[old as usize], changed[new as usize]) = (true, true);
        }
        let mut loss = ExactSum::default();
        add_distances(&mut loss, &found.distances);
        let census: Vec<(usize, bool)> = sizes.into_iter().zip(changed).collect();
        let (census, loss) = comm.all_reduce((census, loss), |(left, mut loss), (right, more)| {
            loss.merge(&more);
            (left.iter().zip(right).map(|(a, b)| (a.0 + b.0, a.1 || b.1)).collect(), loss)
        })?;
        (self.clusters, self.loss) = (found.clusters, loss.value());
        drop(found.distances);
        self.iterations += 1;

        let sizes: Vec<usize> =
            census.iter().map(|&(size, changed)| if changed { size } else { 0 }).collect();
        let (mut alone, mut together) = (Vec::new(), Vec::new());
        let spread = self.loss / share.total() as f64;
        for part in regroup::regroup(comm, share, &self.clusters, &sizes)? {
            let (cluster, searches) = (part.cluster, if part.dealt { &mut together } else { &mut alone });
            let (size, medoid) = (sizes[cluster], self.medoids[cluster]);
            searches.push(Search::new(cluster, part.points, part.indices, size, medoid, spread));
        }
        Ok(Pass { alone, together, found: Vec::new(), left: 1.0 })
    }

    /// Numbers the clusters anew, so that the medoids still ascend.
    fn move_medoids(&mut self, centres: &[(usize, usize)]) {
        let mut moved = self.medoids.clone();
        centres.iter().for_each(|&(cluster, centre)| moved[cluster] = centre);
        self.converged = moved == self.medoids;
        self.medoids.clone_from(&moved);
        self.medoids.sort_unstable();
        let numbers: Vec<_> =
            moved.iter().map(|new| self.medoids.partition_point(|m| m < new) as u32).collect();
        self.clusters.iter_mut().for_each(|cluster| *cluster = numbers[*cluster as usize]);
    }
}

fn share_done(passes: f64, max_iterations: u64) -> f64 {
    passes / (passes + 2.0).max(USUAL_PASSES as f64).min(max_iterations as f64)
}
