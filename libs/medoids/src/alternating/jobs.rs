//! The alternating method as one MapReduce job per pass: maps assign points, and reducers find centres.

use anyhow::Context;
use newt::Result;
use newt::mapreduce::{Jobs, Pairs, Records, Task, Values};
use serde::{Deserialize, Serialize};

use super::search::Search;
use super::{BYTES_PER_CALL, fraction_done};
use crate::distributed::InJobs;
use crate::{Init, PointSource, Points, Share, Status, Subset, init};

/// The size of one value of the shuffle. A merge holds a value of every sorted run, so values must be small.
const MAX_CHUNK_BYTES: u64 = 64 << 10;

/// Members of one cluster, and the sum of their distances from its medoid.
type Chunk<P> = (Subset<P>, f64);

/// The alternating method in jobs. Each pass gives the same medoids as [`Alternating`](super::Alternating).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlternatingJobs<P> {
    medoids: Subset<P>,
    max_iterations: u64,
    iterations: u64,
    converged: bool,
    loss: f64,
}

impl<P: Points> AlternatingJobs<P> {
    /// Chooses the initial medoids. `may_repeat` keeps equal medoids, for jobs that version 0.1.0 began.
    ///
    /// Cost: up to four jobs.
    pub fn new(
        jobs: &mut Jobs,
        source: &impl PointSource<P>,
        k: usize,
        init: Init,
        may_repeat: bool,
        max_iterations: u64,
    ) -> Result<Self> {
        let seed = jobs.seed();
        let medoids = init::choose(&mut InJobs { jobs, source }, k, init, may_repeat, seed)?;
        Ok(AlternatingJobs { medoids, max_iterations, iterations: 0, converged: false, loss: 0.0 })
    }

    /// Makes a pass, unless the search has finished.
    ///
    /// Cost: one job, which shuffles all points.
    pub fn advance<S: PointSource<P>>(&mut self, jobs: &mut Jobs, source: &S) -> Result<()> {
        if self.status().finished {
            return Ok(());
        }
        let medoids = &self.medoids;
        let centres = jobs
            .map("move medoids", source, |_, split, out| send_members(S::share(&split), medoids, out))
            .partition(|cluster, reducers| cluster % reducers)
            .reduce(|task, &cluster, chunks, out: &mut Records<Chunk<P>>| {
                out.push(centre(task, medoids.indices[cluster], chunks)?)
            })?;
        let (centres, loss) = joined(jobs.collect(&centres)?.into_iter())?;
        let moved = centres.sorted();
        self.converged = moved.indices == medoids.indices;
        (self.medoids, self.loss) = (moved, loss);
        self.iterations += 1;
        Ok(())
    }

    /// The medoids so far.
    pub fn medoids(&self) -> &Subset<P> {
        &self.medoids
    }

    /// How far the search has come. The loss is that of the last pass's initial medoids, up to rounding.
    pub fn status(&self) -> Status {
        let Self { max_iterations, iterations, converged, loss, .. } = *self;
        let finished = converged || iterations >= max_iterations;
        let done = if finished { 1.0 } else { fraction_done(iterations as f64, max_iterations) };
        Status { medoids: self.medoids.indices.clone(), loss, iterations, converged, finished, done }
    }
}

fn send_members<P: Points>(
    share: &Share<P>,
    medoids: &Subset<P>,
    out: &mut Pairs<usize, Chunk<P>>,
) -> Result<()> {
    let found = share.assign(&medoids.indices, &medoids.points);
    let mut members = vec![Vec::new(); medoids.indices.len()];
    for (position, &cluster) in found.clusters.iter().enumerate() {
        members[cluster as usize].push(position);
    }
    for (cluster, positions) in members.iter().enumerate() {
        for positions in positions.chunks(points_in(MAX_CHUNK_BYTES, share.points())) {
            let loss = positions.iter().map(|&position| found.distances[position]).sum();
            out.emit(&cluster, (share.subset(positions), loss))?;
        }
    }
    Ok(())
}

/// A cluster's most central member, and the loss that the cluster had with `medoid`.
fn centre<P: Points>(task: &Task, medoid: usize, chunks: Values<Chunk<P>>) -> Result<Chunk<P>> {
    let (members, loss) = joined(chunks)?;
    let (indices, distances) = (members.indices.clone(), points_in(BYTES_PER_CALL, &members.points));
    let mut search = Search::new(0, members, indices.len(), medoid, loss / indices.len() as f64);
    loop {
        task.check()?;
        if let Some(index) = search.advance(&mut { distances }) {
            let points = search.members.select(&[indices.partition_point(|&other| other < index)]);
            return Ok((Subset { indices: vec![index], points }, loss));
        }
    }
}

fn joined<P: Points>(chunks: impl Iterator<Item = Chunk<P>>) -> Result<Chunk<P>> {
    chunks.reduce(|all, next| (all.0.concat(next.0), all.1 + next.1)).context("a cluster is empty")
}

/// The number of these points that take about so many bytes, but at least one.
fn points_in(bytes: u64, points: &impl Points) -> usize {
    (bytes / (points.bytes() / points.len().max(1) as u64).max(1)).max(1) as usize
}
