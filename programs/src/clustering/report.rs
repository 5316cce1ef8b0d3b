//! Turns the final medoids into the job's result, its parts, `_medoids.tsv` and the plot.

use std::io::Write;

use newt::mapreduce::{Jobs, Text};
use newt::{Comm, Output, Result};
use newt_formats::output::OutputFormat;
use newt_formats::table::Column;
use newt_formats::{LabelType, Labels};
use newt_parallel::exact_sum::ExactSum;
use newt_parallel::fold::fold;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::args::CommonArgs;
use super::dataset::{Dataset, Headings};
use super::parts::Layout;
use super::plot::Sample;
use super::splits::Splits;
use super::with_key::WithKey;
use super::{medoids_file, parts};
use newt_medoids::{Assignment, PointSource, Points, Status, Subset};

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

/// What one part of the input contributes to the result, the medoids' file and the plot.
#[derive(Serialize, Deserialize)]
struct Totals {
    skipped_rows: usize,
    loss: ExactSum,
    sizes: Vec<usize>,
    /// The medoids' rows, and their values in the file.
    rows: Vec<usize>,
    values: AnyPoints,
    /// The sample for the plot, and the medoids' keys.
    shown: WithKey<Sample, Labels>,
}

impl Totals {
    fn of(args: &CommonArgs, data: &Dataset, found: &Assignment, medoids: &[usize], seed: u64) -> Totals {
        let (mut loss, mut sizes) = (ExactSum::default(), vec![0; medoids.len()]);
        let own = data.share.own(medoids);
        loss.add_slice(&found.distances);
        found.clusters.iter().for_each(|&cluster| sizes[cluster as usize] += 1);
        let rows: Vec<usize> = own.iter().map(|&position| data.rows.number_of(position)).collect();
        let key = data.keys().map(|keys| keys.select(rows.iter().map(|row| row - data.rows.first())));
        let sample = args.plot.as_ref().map(|_| Sample::of(data, &found.clusters, medoids, seed));
        let (values, shown) = (data.as_read().select(&own), WithKey { value: sample, key });
        Totals { skipped_rows: data.rows.skipped().len(), loss, sizes, rows, values, shown }
    }

    fn merge(mut self, later: Totals) -> Totals {
        self.skipped_rows += later.skipped_rows;
        self.loss.merge(&later.loss);
        self.sizes.iter_mut().zip(later.sizes).for_each(|(size, more)| *size += more);
        self.rows.extend(later.rows);
        self.values.append(&later.values);
        self.shown.value = self.shown.value.into_iter().chain(later.shown.value).reduce(Sample::merge);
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
            columns: columns.value.as_ref().map(|list| list.iter().map(|column| column.number).collect()),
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

/// A heading for each coordinate of a point.
fn coordinates(columns: &Headings) -> Vec<String> {
    let name = |column: &Column| column.name.clone().unwrap_or_else(|| format!("column {}", column.number));
    columns.value.iter().flatten().map(name).collect()
}

/// `agree` finds the common type of all parts' keys. It communicates, so only Parquet with `--key` calls it.
fn layout_of_parts(args: &CommonArgs, agree: impl FnOnce() -> Result<Option<LabelType>>) -> Result<Layout> {
    let is_needed = args.key.is_some() && args.output_format == OutputFormat::Parquet;
    let key_type = is_needed.then(agree).transpose()?.flatten().unwrap_or(LabelType::Text);
    Ok(Layout { format: args.output_format, k: args.k(), key_type })
}

fn key_type(data: &Dataset) -> Option<LabelType> {
    data.keys()?.label_type()
}

/// Assigns every point to its medoid, and writes the result, the files and the plot.
pub(super) fn write(
    comm: &mut Comm,
    out: &mut Output,
    args: &CommonArgs,
    data: &Dataset,
    status: &Status,
) -> Result<()> {
    let (medoids, columns) = (&status.medoids, &data.columns);
    let found = data.share.assign(medoids, &data.share.fetch(comm, medoids)?);
    let mut own = Totals::of(args, data, &found, medoids, comm.seed());
    // The sample is gathered separately, since a reduction would carry it to every container.
    let samples = own.shown.value.take().map(|sample| comm.gather(0, &sample)).transpose()?;
    let sample = samples.into_iter().flatten().flatten().reduce(Sample::merge);
    if let Some(all) = comm.reduce(0, own, Totals::merge)? {
        out.result(&all.summary(columns, status))?;
        out.file(medoids_file::NAME, |file| all.write_medoids(file, columns))?;
        if let (Some(path), Some(sample)) = (&args.plot, sample) {
            out.write_to(path, |svg| sample.draw(svg, args, &coordinates(columns), all.points()))?;
        }
    }
    if out.wanted() {
        let layout = layout_of_parts(args, || Ok(comm.all_reduce(key_type(data), LabelType::merge)?))?;
        out.set_part_suffix(layout.format.suffix())?;
        parts::write(out, layout, data, &found)?;
    }
    Ok(())
}

/// Like [`write()`], with one job for the result and another for the parts.
pub(super) fn write_in_jobs(
    jobs: &mut Jobs,
    args: &CommonArgs,
    data: &Splits,
    medoids: &Subset<AnyPoints>,
    status: &Status,
) -> Result<()> {
    let (Subset { indices, points }, columns, seed) = (medoids, &data.columns, jobs.seed());
    let find = |own: Dataset| Totals::of(args, &own, &own.share.assign(indices, points), indices, seed);
    let all = fold(jobs, "sum up", data, find, Totals::merge)?;
    jobs.result(&all.summary(columns, status))?;
    if let (Some(path), Some(sample)) = (&args.plot, &all.shown.value) {
        jobs.write_to(path, |svg| sample.draw(svg, args, &coordinates(columns), data.total()))?;
    }
    if jobs.has_output() {
        jobs.file(medoids_file::NAME, |file| all.write_medoids(file, columns))?;
        let agree = || fold(jobs, "check the keys", data, |own| key_type(&own), LabelType::merge);
        let layout = layout_of_parts(args, agree)?;
        jobs.set_part_suffix(layout.format.suffix())?;
        jobs.map_only("label rows", data, |_, own, out: &mut Text| {
            parts::write(out, layout, &own, &own.share.assign(indices, points))
        })?;
    }
    Ok(())
}
