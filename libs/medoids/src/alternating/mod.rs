//! The alternating method, or Voronoi iteration: assign each point to its nearest medoid, move each medoid to
//! the most central member of its cluster, and repeat.

mod bounds;
mod histograms;
mod jobs;
mod moments;
mod regroup;
mod search;
#[cfg(test)]
mod tests;

use newt::{Comm, Result, ensure};
use newt_parallel::exact_sum::ExactSum;
use newt_parallel::stage;
use serde::{Deserialize, Serialize};

pub use self::jobs::AlternatingJobs;
use self::search::Search;
pub use self::search::most_central;
use crate::summation::add_distances;
use crate::{Points, Share, Status};

/// In one call of `advance`, a rank scans up to this much for its local searches, and again for distributed ones.
const BYTES_PER_CALL: u64 = 1 << 28;
/// The estimate of progress expects this many passes, until the search has made nearly as many.
const EXPECTED_PASSES: u64 = 10;

/// A search for medoids that are each the [`most_central`] member of their cluster.
///
/// The points stay distributed. Each pass sends a small cluster to one rank, and distributes a large cluster
/// over all ranks, which search it together. A cluster whose members have not changed is skipped.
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

/// A pass that has assigned the points, and is searching for the most central member of each cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pass<P> {
    /// The unfinished searches that this rank does alone.
    local: Vec<Search<P>>,
    /// This rank's parts of the unfinished searches that all ranks do together.
    distributed: Vec<Search<P>>,
    /// The clusters that any rank has finished, with their centres.
    found: Vec<(usize, usize)>,
    /// The fraction of all points that are still candidates.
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

    /// The approximate memory that this rank needs beyond its share.
    pub fn bytes_needed(share: &Share<P>, k: usize) -> u64 {
        let (points, bytes) = (share.points().len() as u64, share.points().bytes());
        // Regrouping holds the points and their indices three times: to send, encoded, and received.
        let regrouping = 3 * bytes + 32 * points;
        regrouping.saturating_add((k as u64).saturating_mul(2 * bytes / points.max(1) + 64))
    }

    /// Does at most one pass, and little enough work that checkpoints fit between the calls.
    ///
    /// Cost: to begin a pass, an all-gather of the medoids, an all-reduce of 2k numbers and an all-to-all of
    /// the changed clusters. Then two all-reduces for each batch of the large clusters' candidates, and an
    /// all-gather of the centres.
    pub fn advance(&mut self, comm: &mut Comm, share: &Share<P>) -> Result<()> {
        self.advance_by(comm, share, stage::max_work(BYTES_PER_CALL, comm.ranks()))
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
            done: if finished { 1.0 } else { fraction_done(passes, self.max_iterations) },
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
        pass.found.extend(search::advance_distributed(comm, &mut pass.distributed, distances)?);
        let centres = search::advance_local(&mut pass.local, distances);

        let candidates: usize = pass.local.iter().chain(&pass.distributed).map(Search::candidates).sum();
        let busy = !(pass.local.is_empty() && pass.distributed.is_empty());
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
        let counts: Vec<(usize, bool)> = sizes.into_iter().zip(changed).collect();
        let (counts, loss) = comm.all_reduce((counts, loss), |(left, mut loss), (right, more)| {
            loss.merge(&more);
            (left.iter().zip(right).map(|(a, b)| (a.0 + b.0, a.1 || b.1)).collect(), loss)
        })?;
        (self.clusters, self.loss) = (found.clusters, loss.value());
        drop(found.distances);
        self.iterations += 1;

        let sizes = Vec::from_iter(counts.iter().map(|&(size, changed)| if changed { size } else { 0 }));
        let (mut local, mut distributed) = (Vec::new(), Vec::new());
        let spread = self.loss / share.total() as f64;
        for part in regroup::regroup(comm, share, &self.clusters, &sizes)? {
            let searches = if part.is_distributed { &mut distributed } else { &mut local };
            let (size, medoid) = (sizes[part.cluster], self.medoids[part.cluster]);
            searches.push(Search::new(part.cluster, part.members, size, medoid, spread));
        }
        Ok(Pass { local, distributed, found: Vec::new(), left: 1.0 })
    }

    /// Moves the medoids to the `centres`, and renumbers the clusters so that the medoids' indices ascend.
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

fn fraction_done(passes: f64, max_iterations: u64) -> f64 {
    passes / (passes + 2.0).max(EXPECTED_PASSES as f64).min(max_iterations as f64)
}
