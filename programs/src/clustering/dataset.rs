//! Reads the input into points on ranks. A MapReduce task gets the same [`Dataset`] for its split.

use std::sync::Arc;

use newt::{Comm, Result};
use newt_formats::Labels;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::args::{CommonArgs, Kind};
use super::distances::Distances;
use super::matrix::{self, Strip};
use super::with_key::WithKey;
use crate::table::{self, Column, Keys, Rows, Table};
use newt_medoids::{Points, Share, TextMetric, Texts, VectorMetric, Vectors};

/// The columns that are the points' coordinates, if the points have any, and the heading of the key.
pub(super) type Headings = WithKey<Vec<Column>, String>;

/// The file's own values, if the points are scaled, and the key of every row, including skipped rows.
pub(super) type Originals = WithKey<Arc<AnyPoints>, Arc<Labels>>;

/// One rank's or one task's part of the input.
#[derive(Serialize, Deserialize)]
pub struct Dataset {
    pub(super) share: Share<AnyPoints>,
    pub(super) rows: Rows,
    pub(super) columns: Headings,
    pub(super) originals: Originals,
}

impl Dataset {
    /// Reads the input, which must have at least k points.
    pub(super) fn read(comm: &mut Comm, args: &CommonArgs) -> Result<Dataset> {
        let data = match args.kind() {
            Kind::Numbers(metric) => Self::of_numbers(comm, args, metric)?,
            Kind::Text(metric) => Self::of_text(comm, args, metric)?,
            Kind::Distances => Self::of_distances(comm, args)?,
        };
        args.require_points(data.share.total())?;
        Ok(data)
    }

    fn of_text(comm: &mut Comm, args: &CommonArgs, metric: TextMetric) -> Result<Dataset> {
        let same_length = metric == TextMetric::Hamming;
        let (lines, rows) = table::read_lines(comm, &args.input, same_length, args.table.skip_bad_rows)?;
        let share = Share::new(comm, AnyPoints::Texts(Texts::new(lines, metric)))?;
        Ok(Dataset::new(share, rows, None, None, None))
    }

    fn of_distances(comm: &mut Comm, args: &CommonArgs) -> Result<Dataset> {
        let (format, key) = (args.table.using_all_numbers(), args.key.as_deref());
        let Table { values, rows, keys, .. } =
            table::read_keyed(comm, &args.input, &format, &args.demands(), key)?;
        let keys = named_keys(args, keys)?;
        args.require_square(comm.all_reduce(rows.len(), newt::sum)?, values.len())?;
        let strip = Strip { columns: &values, first_row: rows.first() };
        args.require_distances(matrix::check_on_ranks(comm, strip)?)?;
        let numbers = rows.first()..rows.first() + rows.len();
        let points = AnyPoints::Distances(Distances::consuming(values, numbers));
        Ok(Dataset::new(Share::new(comm, points)?, rows, None, None, keys))
    }

    fn new(
        share: Share<AnyPoints>,
        rows: Rows,
        columns: Option<Vec<Column>>,
        unscaled: Option<Arc<AnyPoints>>,
        keys: Option<(String, Arc<Labels>)>,
    ) -> Dataset {
        let (name, labels) = keys.unzip();
        let originals = WithKey { value: unscaled, key: labels };
        Dataset { share, rows, columns: WithKey { value: columns, key: name }, originals }
    }

    fn of_numbers(comm: &mut Comm, args: &CommonArgs, metric: VectorMetric) -> Result<Dataset> {
        let Table { columns, values, rows, keys, .. } =
            table::read_keyed(comm, &args.input, &args.table, &args.demands(), args.key.as_deref())?;
        let keys = named_keys(args, keys)?;
        let scaled = args.standardize.then(|| table::standardized(comm, &values)).transpose()?;
        let (points, unscaled) = to_points(values, scaled, metric);
        let data = Dataset::new(Share::new(comm, points)?, rows, Some(columns.clone()), unscaled, keys);
        if args.may_be_matrix(data.share.total(), data.rows.total_skipped(), columns.len()) {
            args.refuse_matrix(matrix::check_on_ranks(comm, data.strip())?, &columns)?;
        }
        if args.may_scale_to_zero() {
            args.refuse_row_of_zeros(comm.all_reduce(data.first_row_of_zeros(), Option::or)?)?;
        }
        Ok(data)
    }

    pub(super) fn first_row_of_zeros(&self) -> Option<usize> {
        let columns = self.share.points().as_vectors()?.columns();
        let position = (0..columns[0].len()).find(|&at| columns.iter().all(|column| column[at] == 0.0));
        position.map(|position| self.rows.number_of(position))
    }

    /// The points with the values that the file has, before any scaling.
    pub(super) fn as_read(&self) -> &AnyPoints {
        self.originals.value.as_deref().unwrap_or(self.share.points())
    }

    /// The rows as a strip of a table that may be a matrix of distances.
    pub(super) fn strip(&self) -> Strip<'_> {
        let columns = self.as_read().as_vectors().map(Vectors::columns).unwrap_or_default();
        Strip { columns, first_row: self.share.first() }
    }

    pub(super) fn keys(&self) -> Option<&Labels> {
        self.originals.key.as_deref()
    }

    /// The memory that this rank needs for its points, and at the end for their clusters and distances.
    pub(super) fn bytes(&self) -> u64 {
        let points = self.share.points();
        let assignment = points.len() * (size_of::<u32>() + size_of::<f64>());
        let unscaled = self.originals.value.as_deref().map_or(0, Points::bytes);
        let keys = self.keys().map_or(0, |keys| keys.len() * size_of::<u64>());
        points.bytes() + points.shared_bytes() + unscaled + (assignment + keys) as u64
    }
}

/// The heading of the key column in the output, and the rows' keys.
fn named_keys(args: &CommonArgs, keys: Option<Keys>) -> Result<Option<(String, Arc<Labels>)>> {
    keys.map(|keys| Ok((args.key_name(&keys.column)?, Arc::new(keys.labels)))).transpose()
}

/// The points to cluster, and the file's values if they differ. `scaled` is the result of `--standardize`.
pub(super) fn to_points(
    values: Vec<Vec<f64>>,
    scaled: Option<Vec<Vec<f64>>>,
    metric: VectorMetric,
) -> (AnyPoints, Option<Arc<AnyPoints>>) {
    let vectors = |columns, metric| AnyPoints::Vectors(Vectors::new(columns, metric));
    match scaled.or_else(|| (metric == VectorMetric::Cosine).then(|| values.clone())) {
        Some(scaled) => (vectors(scaled, metric), Some(Arc::new(vectors(values, VectorMetric::Euclidean)))),
        None => (vectors(values, metric), None),
    }
}
