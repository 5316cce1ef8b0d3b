//! From the medoids to everything that a job gives.

use std::io::Write;

use newt::mapreduce::{Jobs, Text};
use newt::{Comm, Output, Result};
use newt_parallel::exact_sum::ExactSum;
use newt_parallel::fold::fold;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::dataset::{Dataset, names};
use super::picture::Sample;
use super::splits::Splits;
use super::task::Task;
use super::{labels, medoids_file};
use crate::medoids::{Assignment, Chosen, Points, Shares, Status};
use crate::table::Column;

#[derive(Serialize)]
struct Summary<'a> {
    points: usize,
    skipped_rows: usize,
    columns: Option<Vec<usize>>,
    loss: f64,
    medoids: &'a [usize],
    sizes: &'a [usize],
    iterations: u64,
    converged: bool,
}

/// What some of the input adds to the result, the medoids' file and the plot.
#[derive(Serialize, Deserialize)]
struct Findings {
    skipped_rows: usize,
    loss: ExactSum,
    sizes: Vec<usize>,
    /// The medoids' rows, and their values in the file.
    rows: Vec<usize>,
    values: AnyPoints,
    sample: Option<Sample>,
}

impl Findings {
    fn of(task: &Task, data: &Dataset, found: &Assignment, medoids: &[usize], seed: u64) -> Findings {
        let (mut loss, mut sizes, own) =
            (ExactSum::default(), vec![0; medoids.len()], data.share.own(medoids));
        loss.add_slice(&found.distances);
        found.clusters.iter().for_each(|&cluster| sizes[cluster as usize] += 1);
        Findings {
            skipped_rows: data.rows.skipped().len(),
            loss,
            sizes,
            rows: own.iter().map(|&place| data.rows.number_of(place)).collect(),
            values: data.as_read().select(&own),
            sample: task.plot.as_ref().map(|_| Sample::of(data, &found.clusters, medoids, seed)),
        }
    }

    fn followed_by(mut self, later: Findings) -> Findings {
        self.skipped_rows += later.skipped_rows;
        self.loss.merge(&later.loss);
        self.sizes.iter_mut().zip(later.sizes).for_each(|(size, more)| *size += more);
        self.rows.extend(later.rows);
        self.values.append(&later.values);
        self.sample = self.sample.into_iter().chain(later.sample).reduce(Sample::followed_by);
        self
    }

    fn points(&self) -> usize {
        self.sizes.iter().sum()
    }

    fn summary(&self, columns: Option<&[Column]>, status: &Status) -> Summary<'_> {
        Summary {
            points: self.points(),
            skipped_rows: self.skipped_rows,
            columns: columns.map(|columns| columns.iter().map(|column| column.number).collect()),
            loss: self.loss.value(),
            medoids: &self.rows,
            sizes: &self.sizes,
            iterations: status.iterations,
            converged: status.converged,
        }
    }

    fn write_medoids(&self, file: &mut dyn Write, columns: Option<&[Column]>) -> Result<()> {
        Ok(medoids_file::write(file, &names(columns), &self.rows, &self.values)?)
    }
}

/// Assigns every point to one of the medoids, and gives the result, the files and the plot.
pub(super) fn write(
    comm: &mut Comm,
    out: &mut Output,
    task: &Task,
    data: &Dataset,
    status: &Status,
) -> Result<()> {
    let (medoids, columns) = (&status.medoids, data.columns.as_deref());
    let found = data.share.assign(medoids, &data.share.fetch(comm, medoids)?);
    let mut own = Findings::of(task, data, &found, medoids, comm.seed());
    // A reduction would carry the sample to every container.
    let samples = own.sample.take().map(|sample| comm.gather(0, &sample)).transpose()?;
    let sample = samples.into_iter().flatten().flatten().reduce(Sample::followed_by);
    if let Some(all) = comm.reduce(0, own, Findings::followed_by)? {
        out.result(&all.summary(columns, status))?;
        out.file(medoids_file::NAME, |file| all.write_medoids(file, columns))?;
        if let (Some(path), Some(sample)) = (&task.plot, sample) {
            out.write_to(path, |svg| sample.draw(svg, task, &names(columns), all.points()))?;
        }
    }
    if out.wanted() {
        labels::write(out, &data.rows, &found, medoids.len())?;
    }
    Ok(())
}

/// Does the same in one job, and a second for the parts.
pub(super) fn write_in_jobs(
    jobs: &mut Jobs,
    task: &Task,
    data: &Splits,
    medoids: &Chosen<AnyPoints>,
    status: &Status,
) -> Result<()> {
    let (Chosen { indices, points }, columns, seed) = (medoids, data.columns.as_deref(), jobs.seed());
    let find = |own: Dataset| Findings::of(task, &own, &own.share.assign(indices, points), indices, seed);
    let all = fold(jobs, "sum up", data, find, Findings::followed_by)?;
    jobs.result(&all.summary(columns, status))?;
    if let (Some(path), Some(sample)) = (&task.plot, &all.sample) {
        jobs.write_to(path, |svg| sample.draw(svg, task, &names(columns), data.total()))?;
    }
    if jobs.has_output() {
        jobs.file(medoids_file::NAME, |file| all.write_medoids(file, columns))?;
        jobs.map_only("label rows", data, |_, own, out: &mut Text| {
            Ok(labels::write(out, &own.rows, &own.share.assign(indices, points), indices.len())?)
        })?;
    }
    Ok(())
}
