//! From the medoids to everything that a job gives.

use std::io::Write;

use newt::mapreduce::{Jobs, Text};
use newt::{Comm, Output, Result};
use newt_formats::output::OutputFormat;
use newt_formats::{LabelType, Labels};
use newt_parallel::exact_sum::ExactSum;
use newt_parallel::fold::fold;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::dataset::{Dataset, Headings, names};
use super::labels::Form;
use super::picture::Sample;
use super::splits::Splits;
use super::task::Task;
use super::with_key::WithKey;
use super::{labels, medoids_file};
use newt_medoids::{Assignment, Chosen, Points, Shares, Status};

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
    /// The sample for the plot, and the medoids' keys.
    shown: WithKey<Sample, Labels>,
}

impl Findings {
    fn of(task: &Task, data: &Dataset, found: &Assignment, medoids: &[usize], seed: u64) -> Findings {
        let (mut loss, mut sizes, own) =
            (ExactSum::default(), vec![0; medoids.len()], data.share.own(medoids));
        loss.add_slice(&found.distances);
        found.clusters.iter().for_each(|&cluster| sizes[cluster as usize] += 1);
        let rows: Vec<usize> = own.iter().map(|&place| data.rows.number_of(place)).collect();
        let key = data.keys().map(|keys| keys.select(rows.iter().map(|row| row - data.rows.first())));
        let sample = task.plot.as_ref().map(|_| Sample::of(data, &found.clusters, medoids, seed));
        Findings {
            skipped_rows: data.rows.skipped().len(),
            loss,
            sizes,
            rows,
            values: data.as_read().select(&own),
            shown: WithKey { value: sample, key },
        }
    }

    fn followed_by(mut self, later: Findings) -> Findings {
        self.skipped_rows += later.skipped_rows;
        self.loss.merge(&later.loss);
        self.sizes.iter_mut().zip(later.sizes).for_each(|(size, more)| *size += more);
        self.rows.extend(later.rows);
        self.values.append(&later.values);
        self.shown.value = self.shown.value.into_iter().chain(later.shown.value).reduce(Sample::followed_by);
        if let (Some(keys), Some(more)) = (&mut self.shown.key, &later.shown.key) {
            keys.append(more);
        }
        self
    }

    fn points(&self) -> usize {
        self.sizes.iter().sum()
    }

    fn summary(&self, columns: &Headings, status: &Status) -> Summary<'_> {
        Summary {
            points: self.points(),
            skipped_rows: self.skipped_rows,
            columns: columns
                .value
                .as_ref()
                .map(|columns| columns.iter().map(|column| column.number).collect()),
            loss: self.loss.value(),
            medoids: &self.rows,
            sizes: &self.sizes,
            iterations: status.iterations,
            converged: status.converged,
        }
    }

    fn write_medoids(&self, file: &mut dyn Write, columns: &Headings) -> Result<()> {
        let keys = columns.key.as_deref().zip(self.shown.key.as_ref());
        Ok(medoids_file::write(file, &coordinates(columns), &self.rows, keys, &self.values)?)
    }
}

fn coordinates(columns: &Headings) -> Vec<String> {
    names(columns.value.as_deref().unwrap_or_default())
}

/// The form of the parts. `agree` finds whether all of them have integer keys, and is called only if that matters.
fn form_of_parts(task: &Task, agree: impl FnOnce() -> Result<Option<LabelType>>) -> Result<Form> {
    let is_needed = task.key.is_some() && task.output_format == OutputFormat::Parquet;
    let key_type = is_needed.then(agree).transpose()?.flatten().unwrap_or(LabelType::Text);
    Ok(Form { format: task.output_format, k: task.k(), key_type })
}

fn key_type(data: &Dataset) -> Option<LabelType> {
    data.keys()?.label_type()
}

/// Assigns every point to one of the medoids, and gives the result, the files and the plot.
pub(super) fn write(
    comm: &mut Comm,
    out: &mut Output,
    task: &Task,
    data: &Dataset,
    status: &Status,
) -> Result<()> {
    let (medoids, columns) = (&status.medoids, &data.columns);
    let found = data.share.assign(medoids, &data.share.fetch(comm, medoids)?);
    let mut own = Findings::of(task, data, &found, medoids, comm.seed());
    // A reduction would carry the sample to every container.
    let samples = own.shown.value.take().map(|sample| comm.gather(0, &sample)).transpose()?;
    let sample = samples.into_iter().flatten().flatten().reduce(Sample::followed_by);
    if let Some(all) = comm.reduce(0, own, Findings::followed_by)? {
        out.result(&all.summary(columns, status))?;
        out.file(medoids_file::NAME, |file| all.write_medoids(file, columns))?;
        if let (Some(path), Some(sample)) = (&task.plot, sample) {
            out.write_to(path, |svg| sample.draw(svg, task, &coordinates(columns), all.points()))?;
        }
    }
    if out.wanted() {
        let form = form_of_parts(task, || Ok(comm.all_reduce(key_type(data), LabelType::merge)?))?;
        out.set_part_suffix(form.format.suffix())?;
        labels::write(out, form, data, &found)?;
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
    let (Chosen { indices, points }, columns, seed) = (medoids, &data.columns, jobs.seed());
    let find = |own: Dataset| Findings::of(task, &own, &own.share.assign(indices, points), indices, seed);
    let all = fold(jobs, "sum up", data, find, Findings::followed_by)?;
    jobs.result(&all.summary(columns, status))?;
    if let (Some(path), Some(sample)) = (&task.plot, &all.shown.value) {
        jobs.write_to(path, |svg| sample.draw(svg, task, &coordinates(columns), data.total()))?;
    }
    if jobs.has_output() {
        jobs.file(medoids_file::NAME, |file| all.write_medoids(file, columns))?;
        let agree = || fold(jobs, "check the keys", data, |own| key_type(&own), LabelType::merge);
        let form = form_of_parts(task, agree)?;
        jobs.set_part_suffix(form.format.suffix())?;
        jobs.map_only("label rows", data, |_, own, out: &mut Text| {
            labels::write(out, form, &own, &own.share.assign(indices, points))
        })?;
    }
    Ok(())
}
