//! The input, read into points by MapReduce jobs.

use std::sync::Arc;

use newt::Result;
use newt::mapreduce::{Jobs, Source};
use newt_formats::Labels;
use newt_parallel::fold::fold;
use newt_parallel::memory;
use newt_parallel::partitioned::Record;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::dataset::{Dataset, Headings, Originals, to_points};
use super::distances::Distances;
use super::matrix;
use super::task::{Kind, Task};
use super::with_key::WithKey;
use crate::table::{self, Column, ParsedSplits, Scales, TableOptions};
use newt_medoids::{Points, Share, Shares, TextMetric, Texts, VectorMetric};

/// A split's points, and what else the output needs of its rows.
type Stored = (Arc<AnyPoints>, Originals);

/// The columns in use, that of the key, and the splits.
type Read<T> = (Vec<Column>, Option<Column>, ParsedSplits<T>);

/// The source that gives each task its [`Dataset`].
#[derive(Serialize, Deserialize)]
pub struct Splits {
    pieces: ParsedSplits<Stored>,
    /// Numbers that are no coordinates are a matrix of distances.
    pub(super) columns: Headings,
    point_bytes: u64,
}

impl Splits {
    /// Reads the input, which must have at least k points.
    pub(super) fn read(jobs: &mut Jobs, task: &Task) -> Result<Splits> {
        let data = match task.kind() {
            Kind::Numbers(metric) => Self::of_numbers(jobs, task, metric)?,
            Kind::Text(metric) => Self::of_text(jobs, task, metric)?,
            Kind::Distances => Self::of_distances(jobs, task)?,
        };
        if task.may_lose_directions() {
            task.refuse_row_of_zeros(fold(
                jobs,
                "check directions",
                &data,
                |own| own.first_row_of_zeros(),
                Option::or,
            )?)?;
        }
        task.require_points(data.total())?;
        Ok(data)
    }

    fn of_text(jobs: &mut Jobs, task: &Task, metric: TextMetric) -> Result<Splits> {
        let same_length = metric == TextMetric::Hamming;
        let keep = |lines| -> Stored {
            (Arc::new(AnyPoints::Texts(Texts::new(lines, metric))), WithKey { value: None, key: None })
        };
        let pieces = table::read_line_splits(jobs, &task.input, same_length, task.table.skip_bad_rows, keep)?;
        let bytes: u64 = jobs.input(&task.input)?.files().iter().map(|file| file.length).sum();
        let point_bytes = bytes.div_ceil((pieces.total() + pieces.total_skipped()) as u64);
        Ok(Splits { pieces, columns: WithKey { value: None, key: None }, point_bytes })
    }

    fn of_numbers(jobs: &mut Jobs, task: &Task, metric: VectorMetric) -> Result<Splits> {
        let (columns, key, pieces) = if task.standardize {
            read_standardized(jobs, task, metric)?
        } else {
            read_table(jobs, task, &task.table, |values, keys| {
                store(values, None, metric, keys.map(Arc::new))
            })?
        };
        let data = Self::new(task, pieces, columns.clone(), key)?;
        if task.suspects_matrix(data.total(), data.pieces.total_skipped(), columns.len()) {
            task.refuse_matrix(matrix::fault_by_jobs(jobs, &data)?, &columns)?;
        }
        Ok(data)
    }

    fn of_distances(jobs: &mut Jobs, task: &Task) -> Result<Splits> {
        let keep =
            |values, keys: Option<Labels>| store(values, None, VectorMetric::Euclidean, keys.map(Arc::new));
        let (columns, key, pieces) = read_table(jobs, task, &task.table.using_all_numbers(), keep)?;
        task.require_square(pieces.total(), columns.len())?;
        let mut data = Self::new(task, pieces, columns, key)?;
        task.require_distances(matrix::fault_by_jobs(jobs, &data)?)?;
        data.columns.value = None;
        Ok(data)
    }

    fn new(
        task: &Task,
        pieces: ParsedSplits<Stored>,
        columns: Vec<Column>,
        key: Option<Column>,
    ) -> Result<Splits> {
        let point_bytes = (columns.len() * size_of::<f64>()) as u64;
        let key = key.map(|key| task.key_name(&key)).transpose()?;
        Ok(Splits { pieces, point_bytes, columns: WithKey { value: Some(columns), key } })
    }

    /// About the least memory that a point takes.
    pub(super) fn point_bytes(&self) -> u64 {
        self.point_bytes
    }

    /// Fails unless `bytes` fit beside the points that a rank or a task holds.
    pub(super) fn require_memory(&self, jobs: &Jobs, task: &Task, bytes: u64, what: &str) -> Result<()> {
        let held = (self.total() / task.engine.shares(jobs, self.splits()?)) as u64 * self.point_bytes;
        memory::require_within(jobs.memory_limit(), bytes.saturating_add(held), what)
    }
}

fn store(
    values: Vec<Vec<f64>>,
    scaled: Option<Vec<Vec<f64>>>,
    metric: VectorMetric,
    keys: Option<Arc<Labels>>,
) -> Stored {
    let (points, unscaled) = to_points(values, scaled, metric);
    (Arc::new(points), WithKey { value: unscaled, key: keys })
}

fn read_table<T: Record + Clone>(
    jobs: &mut Jobs,
    task: &Task,
    options: &TableOptions,
    keep: impl Fn(Vec<Vec<f64>>, Option<Labels>) -> T + Sync,
) -> Result<Read<T>> {
    table::read_splits(jobs, task.engine, &task.input, options, &task.demands(), task.key.as_deref(), keep)
}

fn read_standardized(jobs: &mut Jobs, task: &Task, metric: VectorMetric) -> Result<Read<Stored>> {
    let scale = |scales: &Scales, values: &[Vec<f64>], keys| {
        store(values.to_vec(), Some(scales.apply(values)), metric, keys)
    };
    // Without a key, the stored splits hold nothing but their values.
    if task.key.is_none() {
        let (columns, key, raw) = read_table(jobs, task, &task.table, |values, _| Arc::new(values))?;
        let scales = Scales::of(jobs, &raw)?;
        return Ok((columns, key, raw.convert(jobs, "standardize", |values| scale(&scales, values, None))?));
    }
    let (columns, key, raw) =
        read_table(jobs, task, &task.table, |values, keys| (Arc::new(values), keys.map(Arc::new)))?;
    let values = raw.clone().convert(jobs, "set the keys aside", |(values, _)| values.clone())?;
    let scales = Scales::of(jobs, &values)?;
    Ok((
        columns,
        key,
        raw.convert(jobs, "standardize", |(values, keys)| scale(&scales, values, keys.clone()))?,
    ))
}

impl Source for Splits {
    type Split = Dataset;

    fn splits(&self) -> Result<usize> {
        self.pieces.splits()
    }

    fn open(&self, split: usize) -> Result<Dataset> {
        let piece = self.pieces.open(split)?;
        let (mut points, originals) = piece.content;
        if let (None, Some(matrix)) = (&self.columns.value, points.as_vectors()) {
            let numbers = piece.first..piece.first + matrix.len();
            points = Arc::new(AnyPoints::Distances(Distances::new(matrix.columns(), numbers)));
        }
        let share = Share::placed(points, piece.first, self.total());
        Ok(Dataset { share, rows: piece.rows, columns: self.columns.clone(), originals })
    }
}

impl Shares<AnyPoints> for Splits {
    fn total(&self) -> usize {
        self.pieces.total()
    }

    fn share(split: &Dataset) -> &Share<AnyPoints> {
        &split.share
    }
}
