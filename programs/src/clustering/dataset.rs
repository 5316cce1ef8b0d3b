//! The input, read into points.

use std::sync::Arc;

use newt::{Comm, Result};
use newt_formats::Labels;
use serde::{Deserialize, Serialize};

use super::any_points::AnyPoints;
use super::distances::Distances;
use super::matrix::{self, Strip};
use super::task::{Kind, Task};
use super::with_key::WithKey;
use crate::table::{self, Column, Keys, Rows, Table};
use newt_medoids::{Points, Share, TextMetric, Texts, VectorMetric, Vectors};

/// The columns that are the points' coordinates, of which text and distances have none, and the key's heading.
pub(super) type Headings = WithKey<Vec<Column>, String>;

/// The values of the file where the points are scaled ones, and the key of each row, skipped or not.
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
    pub(super) fn read(comm: &mut Comm, task: &Task) -> Result<Dataset> {
        let data = match task.kind() {
            Kind::Numbers(metric) => Self::of_numbers(comm, task, metric)?,
            Kind::Text(metric) => Self::of_text(comm, task, metric)?,
            Kind::Distances => Self::of_distances(comm, task)?,
        };
        task.require_points(data.share.total())?;
        Ok(data)
    }

    fn of_text(comm: &mut Comm, task: &Task, metric: TextMetric) -> Result<Dataset> {
        let same_length = metric == TextMetric::Hamming;
        let (lines, rows) = table::read_lines(comm, &task.input, same_length, task.table.skip_bad_rows)?;
        let share = Share::new(comm, AnyPoints::Texts(Texts::new(lines, metric)))?;
        Ok(Dataset::new(share, rows, None, None, None))
    }

    fn of_distances(comm: &mut Comm, task: &Task) -> Result<Dataset> {
        let (options, key) = (task.table.using_all_numbers(), task.key.as_deref());
        let Table { values, rows, keys, .. } =
            table::read_keyed(comm, &task.input, &options, &task.demands(), key)?;
        let keys = named(task, keys)?;
        task.require_square(comm.all_reduce(rows.len(), newt::sum)?, values.len())?;
        task.require_distances(matrix::fault_on_ranks(
            comm,
            Strip { columns: &values, first_row: rows.first() },
        )?)?;
        let points =
            AnyPoints::Distances(Distances::in_place_of(values, rows.first()..rows.first() + rows.len()));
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

    fn of_numbers(comm: &mut Comm, task: &Task, metric: VectorMetric) -> Result<Dataset> {
        let Table { columns, values, rows, keys, .. } =
            table::read_keyed(comm, &task.input, &task.table, &task.demands(), task.key.as_deref())?;
        let keys = named(task, keys)?;
        let scaled = task.standardize.then(|| table::standardized(comm, &values)).transpose()?;
        let (points, unscaled) = to_points(values, scaled, metric);
        let data = Dataset::new(Share::new(comm, points)?, rows, Some(columns.clone()), unscaled, keys);
        if task.suspects_matrix(data.share.total(), data.rows.total_skipped(), columns.len()) {
            task.refuse_matrix(matrix::fault_on_ranks(comm, data.strip())?, &columns)?;
        }
        if task.may_lose_directions() {
            task.refuse_row_of_zeros(comm.all_reduce(data.first_row_of_zeros(), Option::or)?)?;
        }
        Ok(data)
    }

    pub(super) fn first_row_of_zeros(&self) -> Option<usize> {
        let columns = self.share.points().as_vectors()?.columns();
        let place = (0..columns[0].len()).find(|&place| columns.iter().all(|column| column[place] == 0.0));
        place.map(|place| self.rows.number_of(place))
    }

    /// These points, with the values that the file has.
    pub(super) fn as_read(&self) -> &AnyPoints {
        self.originals.value.as_deref().unwrap_or(self.share.points())
    }

    /// These rows of a table of numbers.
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

/// The keys' heading, and their labels.
fn named(task: &Task, keys: Option<Keys>) -> Result<Option<(String, Arc<Labels>)>> {
    keys.map(|keys| Ok((task.key_name(&keys.column)?, Arc::new(keys.labels)))).transpose()
}

/// The points to cluster, and the file's values if those differ. `scaled` is what `--standardize` makes of `values`.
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

/// A heading for each coordinate of a point.
pub(super) fn names(columns: &[Column]) -> Vec<String> {
    let name = |column: &Column| column.name.clone().unwrap_or_else(|| format!("column {}", column.number));
    columns.iter().map(name).collect()
}
