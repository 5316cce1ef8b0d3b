//! The input, read into points by MapReduce jobs.

use std::sync::Arc;

use newt::Result;
use newt::mapreduce::{Jobs, Source};
use newt_parallel::fold::fold;
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::dataset::{Dataset, to_points};
use super::task::{Kind, Task};
use crate::medoids::{Share, Shares, TextMetric, Texts, VectorMetric};
use crate::table::{self, Column, Pieces, Scales};

/// A split's points, and the values of the file where those differ.
type Stored = (Arc<AnyPoints>, Option<Arc<AnyPoints>>);

/// The source that gives each task its [`Dataset`].
#[derive(Serialize, Deserialize)]
pub struct Splits {
    pieces: Pieces<Stored>,
    /// The columns used. Text has none.
    pub(super) columns: Option<Vec<Column>>,
    point_bytes: u64,
}

impl Splits {
    /// Reads the input, which must have at least k points.
    pub(super) fn read(jobs: &mut Jobs, task: &Task) -> Result<Splits> {
        let data = match task.kind() {
            Kind::Numbers(metric) => Self::of_numbers(jobs, task, metric)?,
            Kind::Text(metric) => Self::of_text(jobs, task, metric)?,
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
        let keep = |lines| -> Stored { (Arc::new(AnyPoints::Texts(Texts::new(lines, metric))), None) };
        let pieces = table::read_line_splits(jobs, &task.input, same_length, task.table.skip_bad_rows, keep)?;
        let bytes: u64 = jobs.input(&task.input)?.files().iter().map(|file| file.length).sum();
        let point_bytes = bytes.div_ceil((pieces.total() + pieces.total_skipped()) as u64);
        Ok(Splits { pieces, columns: None, point_bytes })
    }

    fn of_numbers(jobs: &mut Jobs, task: &Task, metric: VectorMetric) -> Result<Splits> {
        let Task { engine, input, table: options, .. } = task;
        let store = |values, scaled| -> Stored {
            let (points, unscaled) = to_points(values, scaled, metric);
            (Arc::new(points), unscaled)
        };
        let (columns, _, pieces) = if task.standardize {
            let (columns, key, raw) =
                table::read_splits(jobs, *engine, input, options, &task.demands(), None, |values, _| {
                    Arc::new(values)
                })?;
            let scales = Scales::of(jobs, &raw)?;
            (
                columns,
                key,
                raw.convert(jobs, "standardize", |values| {
                    store(values.to_vec(), Some(scales.apply(values)))
                })?,
            )
        } else {
            table::read_splits(jobs, *engine, input, options, &task.demands(), None, |values, _| {
                store(values, None)
            })?
        };
        Ok(Splits { pieces, point_bytes: (columns.len() * size_of::<f64>()) as u64, columns: Some(columns) })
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

impl Source for Splits {
    type Split = Dataset;

    fn splits(&self) -> Result<usize> {
        self.pieces.splits()
    }

    fn open(&self, split: usize) -> Result<Dataset> {
        let piece = self.pieces.open(split)?;
        let (points, unscaled) = piece.content;
        let share = Share::placed(points, piece.first, self.total());
        Ok(Dataset { share, rows: piece.rows, columns: self.columns.clone(), unscaled })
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
