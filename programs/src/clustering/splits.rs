//! Reads the input into points with MapReduce jobs, and serves those points to later jobs.

use std::sync::Arc;

use newt::Result;
use newt::mapreduce::{Jobs, Source};
use newt_formats::Labels;
use newt_parallel::fold::fold;
use newt_parallel::memory;
use newt_parallel::partitioned::Record;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::args::{CommonArgs, Kind};
use super::dataset::{Dataset, Headings, Originals, to_points};
use super::distances::Distances;
use super::matrix;
use super::with_key::WithKey;
use crate::table::{self, Column, ParsedSplits, Scales, TableOptions};
use newt_medoids::{PointSource, Points, Share, TextMetric, Texts, VectorMetric};

/// A split's points, and what else the output needs of its rows.
type Stored = (Arc<AnyPoints>, Originals);

/// The columns in use, the key's column, and the parsed splits.
type ParsedTable<T> = (Vec<Column>, Option<Column>, ParsedSplits<T>);

/// The source that gives each task its [`Dataset`].
#[derive(Serialize, Deserialize)]
pub struct Splits {
    pieces: ParsedSplits<Stored>,
    /// If the splits hold numbers but there are no columns of coordinates, the numbers are a distance matrix.
    pub(super) columns: Headings,
    /// About the minimum memory that a point takes.
    pub(super) point_bytes: u64,
}

impl Splits {
    /// Reads the input, which must have at least k points.
    pub(super) fn read(jobs: &mut Jobs, args: &CommonArgs) -> Result<Splits> {
        let data = match args.kind() {
            Kind::Numbers(metric) => Self::of_numbers(jobs, args, metric)?,
            Kind::Text(metric) => Self::of_text(jobs, args, metric)?,
            Kind::Distances => Self::of_distances(jobs, args)?,
        };
        if args.may_scale_to_zero() {
            let row = fold(jobs, "check directions", &data, |own| own.first_row_of_zeros(), Option::or)?;
            args.refuse_row_of_zeros(row)?;
        }
        args.require_points(data.total())?;
        Ok(data)
    }

    fn of_text(jobs: &mut Jobs, args: &CommonArgs, metric: TextMetric) -> Result<Splits> {
        let same_length = metric == TextMetric::Hamming;
        let texts = |lines| Arc::new(AnyPoints::Texts(Texts::new(lines, metric)));
        let keep = |lines| -> Stored { (texts(lines), WithKey { value: None, key: None }) };
        let pieces = table::read_line_splits(jobs, &args.input, same_length, args.table.skip_bad_rows, keep)?;
        let bytes: u64 = jobs.input(&args.input)?.files().iter().map(|file| file.length).sum();
        let point_bytes = bytes.div_ceil((pieces.total() + pieces.total_skipped()) as u64);
        Ok(Splits { pieces, columns: WithKey { value: None, key: None }, point_bytes })
    }

    fn of_numbers(jobs: &mut Jobs, args: &CommonArgs, metric: VectorMetric) -> Result<Splits> {
        let (columns, key, pieces) = if args.standardize {
            read_standardized(jobs, args, metric)?
        } else {
            read_table(jobs, args, &args.table, unscaled(metric))?
        };
        let data = Self::new(args, (columns.clone(), key, pieces))?;
        if args.may_be_matrix(data.total(), data.pieces.total_skipped(), columns.len()) {
            args.refuse_matrix(matrix::check_in_jobs(jobs, &data, Dataset::strip)?, &columns)?;
        }
        Ok(data)
    }

    fn of_distances(jobs: &mut Jobs, args: &CommonArgs) -> Result<Splits> {
        let keep = unscaled(VectorMetric::Euclidean);
        let (columns, key, pieces) = read_table(jobs, args, &args.table.using_all_numbers(), keep)?;
        args.require_square(pieces.total(), columns.len())?;
        let mut data = Self::new(args, (columns, key, pieces))?;
        args.require_distances(matrix::check_in_jobs(jobs, &data, Dataset::strip)?)?;
        data.columns.value = None;
        Ok(data)
    }

    fn new(args: &CommonArgs, (columns, key, pieces): ParsedTable<Stored>) -> Result<Splits> {
        let point_bytes = (columns.len() * size_of::<f64>()) as u64;
        let key = key.map(|key| args.key_name(&key)).transpose()?;
        Ok(Splits { pieces, point_bytes, columns: WithKey { value: Some(columns), key } })
    }

    /// Fails unless `bytes` fit beside the points that a rank or a task holds.
    pub(super) fn require_memory(
        &self,
        jobs: &Jobs,
        args: &CommonArgs,
        bytes: u64,
        what: &str,
    ) -> Result<()> {
        let held = (self.total() / args.engine.shares(jobs, self.splits()?)) as u64 * self.point_bytes;
        memory::require_within(jobs.memory_limit(), bytes.saturating_add(held), what)
    }
}

/// Stores a split's values and keys as they were read.
fn unscaled(metric: VectorMetric) -> impl Fn(Vec<Vec<f64>>, Option<Labels>) -> Stored + Sync {
    move |values, keys| {
        let (points, value) = to_points(values, None, metric);
        (Arc::new(points), WithKey { value, key: keys.map(Arc::new) })
    }
}

fn read_table<T: Record + Clone>(
    jobs: &mut Jobs,
    args: &CommonArgs,
    format: &TableOptions,
    keep: impl Fn(Vec<Vec<f64>>, Option<Labels>) -> T + Sync,
) -> Result<ParsedTable<T>> {
    table::read_splits(jobs, args.engine, &args.input, format, &args.demands(), args.key.as_deref(), keep)
}

fn read_standardized(
    jobs: &mut Jobs,
    args: &CommonArgs,
    metric: VectorMetric,
) -> Result<ParsedTable<Stored>> {
    let scale = |scales: &Scales, values: &[Vec<f64>], key| -> Stored {
        let (points, value) = to_points(values.to_vec(), Some(scales.apply(values)), metric);
        (Arc::new(points), WithKey { value, key })
    };
    // Without a key, the splits hold nothing but values, since resumed jobs have stored them in that form.
    if args.key.is_none() {
        let (columns, key, raw) = read_table(jobs, args, &args.table, |values, _| Arc::new(values))?;
        let scales = Scales::of(jobs, &raw)?;
        return Ok((columns, key, raw.convert(jobs, "standardize", |values| scale(&scales, values, None))?));
    }
    let keep = |values, keys: Option<Labels>| (Arc::new(values), keys.map(Arc::new));
    let (columns, key, raw) = read_table(jobs, args, &args.table, keep)?;
    let values = raw.clone().convert(jobs, "set the keys aside", |(values, _)| values.clone())?;
    let scales = Scales::of(jobs, &values)?;
    let scaled = raw.convert(jobs, "standardize", |(values, keys)| scale(&scales, values, keys.clone()))?;
    Ok((columns, key, scaled))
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
        let share = Share::from_parts(points, piece.first, self.total());
        Ok(Dataset { share, rows: piece.rows, columns: self.columns.clone(), originals })
    }
}

impl PointSource<AnyPoints> for Splits {
    fn total(&self) -> usize {
        self.pieces.total()
    }

    fn share(split: &Dataset) -> &Share<AnyPoints> {
        &split.share
    }
}
