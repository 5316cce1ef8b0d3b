//! The alternating method as one MapReduce job per pass: maps assign the points, and reducers find the centres.

use anyhow::Context;
use newt::Result;
use newt::mapreduce::{Jobs, Pairs, Records, Task, Values};
use serde::{Deserialize, Serialize};

use super::search::Search;
use super::{SLICE, share_done};
use crate::spread::InJobs;
use crate::{Chosen, Init, Points, Share, Shares, Status, init};

/// The points in one value of the shuffle. A merge holds a value of every run, so they must stay small.
const PARCEL_BYTES: u64 = 64 << 10;

/// Members of one cluster, and the sum of their distances from its medoid.
type Parcel<P> = (Chosen<P>, f64);

/// The search of [`Alternating`](super::Alternating), with the same medoids after every pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlternatingJobs<P> {
    medoids: Chosen<P>,
    max_iterations: u64,
    iterations: u64,
    converged: bool,
    loss: f64,
}

impl<P: Points> AlternatingJobs<P> {
    /// Chooses the first medoids. With `may_repeat`, equal ones stay, as in the journals of jobs that 0.1.0 began.
    ///
    /// Cost: up to four jobs.
    pub fn new(
        jobs: &mut Jobs,
        shares: &impl Shares<P>,
        k: usize,
        init: Init,
        may_repeat: bool,
        max_iterations: u64,
    ) -> Result<Self> {
        let seed = jobs.seed();
        let medoids = init::choose(&mut InJobs { jobs, shares }, k, init, may_repeat, seed)?;
        Ok(AlternatingJobs { medoids, max_iterations, iterations: 0, converged: false, loss: 0.0 })
    }

    /// Makes a pass, unless the search has finished.
    ///
    /// Cost: one job, which shuffles all points.
    pub fn advance<S: Shares<P>>(&mut self, jobs: &mut Jobs, shares: &S) -> Result<()> {
        if self.status().finished {
            return Ok(());
        }
        let medoids = &self.medoids;
        let centres = jobs
            .map("move medoids", shares, |_, split, out| send_members(S::share(&split), medoids, out))
            .partition(|cluster, reducers| cluster % reducers)
            .reduce(|task, &cluster, parcels, out: &mut Records<Parcel<P>>| {
                out.push(centre(task, medoids.indices[cluster], parcels)?)
            })?;
        let (centres, loss) = joined(jobs.collect(&centres)?.into_iter())?;
        let moved = Chosen::sorted(centres.indices, &centres.points);
        self.converged = moved.indices == medoids.indices;
        (self.medoids, self.loss) = (moved, loss);
        self.iterations += 1;
        Ok(())
    }

    /// The medoids so far.
    pub fn medoids(&self) -> &Chosen<P> {
        &self.medoids
    }

    /// How far the search has come. The loss is about that of the medoids with which the last pass began.
    pub fn status(&self) -> Status {
        let Self { max_iterations, iterations, converged, loss, .. } = *self;
        let finished = converged || iterations >= max_iterations;
        let done = if finished { 1.0 } else { share_done(iterations as f64, max_iterations) };
        Status { medoids: self.medoids.indices.clone(), loss, iterations, converged, finished, done }
    }
}

fn send_members<P: Points>(
    share: &Share<P>,
    medoids: &Chosen<P>,
    out: &mut Pairs<usize, Parcel<P>>,
) -> Result<()> {
    let found = share.assign(&medoids.indices, &medoids.points);
    let mut members = vec![Vec::new(); medoids.indices.len()];
    found.clusters.iter().enumerate().for_each(|(place, &cluster)| members[cluster as usize].push(place));
    for (cluster, places) in members.iter().enumerate() {
        for places in places.chunks(points_in(PARCEL_BYTES, share.points())) {
            let loss = places.iter().map(|&place| found.distances[place]).sum();
            out.emit(&cluster, (Chosen::within(share, places), loss))?;
        }
    }
    Ok(())
}

/// A cluster's most central member, and the loss that the cluster had with `medoid`.
fn centre<P: Points>(task: &Task, medoid: usize, parcels: Values<Parcel<P>>) -> Result<Parcel<P>> {
    let (Chosen { indices, points }, loss) = joined(parcels)?;
    let (size, distances) = (indices.len(), points_in(SLICE, &points));
    let mut search = Search::new(0, points, indices.clone(), size, medoid, loss / size as f64);
    loop {
        task.check()?;
        if let Some(index) = search.advance(&mut { distances }) {
            let points = search.members().select(&[indices.partition_point(|&other| other < index)]);
            return Ok((Chosen { indices: vec![index], points }, loss));
        }
    }
}

fn joined<P: Points>(parcels: impl Iterator<Item = Parcel<P>>) -> Result<Parcel<P>> {
    parcels.reduce(|all, next| (all.0.followed_by(next.0), all.1 + next.1)).context("a cluster is empty")
}

/// How many of these points take about so many bytes, and at least one.
fn points_in(bytes: u64, points: &impl Points) -> usize {
    (bytes / (points.bytes() / points.len().max(1) as u64).max(1)).max(1) as usize
}
