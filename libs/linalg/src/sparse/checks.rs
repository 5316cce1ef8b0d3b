//! Cheap tests that a square matrix is symmetric and positive definite. A matrix that passes may still be indefinite.
//!
//! The tests report the same fault however the rows are partitioned.

use newt::mapreduce::Jobs;
use newt::{Comm, Result};
use newt_parallel::partition::Partition;
use newt_parallel::partitioned::{Partitioned, Record};
use newt_parallel::ranks::first_of_ranks;
use newt_parallel::route::{self, Entry};
use serde::{Deserialize, Serialize};

use super::rows::SparseRows;

/// How far an entry may differ from its mirror image, relative to the larger of them or to the smaller of
/// their diagonal entries. Assembling the two in different orders leaves differences well below this.
const SYMMETRY_TOLERANCE: f64 = 1e-12;

const NEGATIVE_DEFINITE: &str = "the matrix is not positive definite: every diagonal entry is negative, so it \
    appears to be negative definite; multiply both A and b by -1, which leaves x as it is";

/// Describes why a matrix on BSP ranks is not symmetric and positive definite, if these tests show it.
///
/// Cost: a few all-reduces. Unless the matrix is declared symmetric, each entry also travels to its column's owner.
pub fn on_ranks(comm: &mut Comm, matrix: &SparseRows, is_declared_symmetric: bool) -> Result<Option<String>> {
    let owners = matrix.partition();
    if !is_declared_symmetric {
        let (mut check, transposed) = (SymmetryCheck::default(), route::from_iter(images(matrix)));
        route::route(comm, owners, transposed, |_, images| check.compare(matrix, images))?;
        let replies = std::mem::take(&mut check.replies).into_iter();
        route::route(comm, owners, route::from_iter(replies), |_, images| check.compare(matrix, images))?;
        if let Some(pair) = first_of_ranks(comm, check.first)? {
            return Ok(Some(not_symmetric(pair)));
        }
    }
    let diagonal = Diagonal::of(matrix);
    if let Some(fault) = first_of_ranks(comm, diagonal.fault())? {
        let is_negative = comm.all_reduce(diagonal.is_negative(), |one, other| one && other)?;
        return Ok(Some(if is_negative { NEGATIVE_DEFINITE.into() } else { fault }));
    }
    let mut first = None;
    route::route(comm, owners, route::from_iter(diagonal.bounds(matrix)), |_, bounds| {
        first = diagonal.violations(bounds).chain(first).min();
    })?;
    Ok(first_of_ranks(comm, first)?.map(nonpositive_minor))
}

/// The tests of [`on_ranks`], as MapReduce jobs.
pub fn by_jobs(
    jobs: &mut Jobs,
    matrix: &Partitioned<SparseRows>,
    owners: &Partition,
    is_declared_symmetric: bool,
) -> Result<Option<String>> {
    let owner = |entry: &Entry| owners.owner(entry.row as usize);
    let compared = |part, first, batches: Vec<Vec<Entry>>| -> Result<SymmetryCheck> {
        let (rows, mut check) = (matrix.get(part)?, SymmetryCheck { first, replies: Vec::new() });
        batches.iter().for_each(|images| check.compare(&rows, images));
        Ok(check)
    };
    if !is_declared_symmetric {
        let asked = Partitioned::scatter(
            jobs,
            "compare the triangles",
            |part, outbox| {
                images(&*matrix.get(part)?).try_for_each(|image| outbox.push(owner(&image), image))
            },
            |part, batches| compared(part, None, batches),
        )?;
        let answered = Partitioned::scatter(
            jobs,
            "compare the lone entries",
            |part, outbox| {
                asked.get(part)?.replies.iter().try_for_each(|image| outbox.push(owner(image), *image))
            },
            |part, batches| Ok(compared(part, asked.get(part)?.first, batches)?.first),
        )?;
        if let Some(pair) = first_of_parts(jobs, &answered)? {
            return Ok(Some(not_symmetric(pair)));
        }
    }
    let faults = matrix.map_collect(jobs, "check the diagonal", |rows| Diagonal::of(rows).fault())?;
    if let Some(fault) = faults.into_iter().flatten().next() {
        let signs =
            matrix.map_collect(jobs, "check the diagonal's sign", |rows| Diagonal::of(rows).is_negative())?;
        return Ok(Some(if signs.contains(&false) { fault } else { NEGATIVE_DEFINITE.into() }));
    }
    let violations = Partitioned::scatter(
        jobs,
        "check the minors",
        |part, outbox| {
            let rows = matrix.get(part)?;
            Diagonal::of(&rows).bounds(&rows).try_for_each(|bound| outbox.push(owner(&bound), bound))
        },
        |part, batches: Vec<Vec<Entry>>| {
            Ok(Diagonal::of(&*matrix.get(part)?).violations(&batches.concat()).min())
        },
    )?;
    Ok(first_of_parts(jobs, &violations)?.map(nonpositive_minor))
}

fn first_of_parts<T: Record>(jobs: &mut Jobs, found: &Partitioned<Option<T>>) -> Result<Option<T>> {
    Ok(found.collect(jobs)?.into_iter().flatten().next())
}

/// A row, a column, the entry there, and the entry at its mirror image.
type Pair = (u32, u32, f64, f64);

/// Compares some rows' entries with their mirror images. A pair is compared in both of its rows, since each row's
/// diagonal entry sets its own tolerance.
#[derive(Default, Serialize, Deserialize)]
struct SymmetryCheck {
    /// The first pair that differs by more than rounding.
    first: Option<Pair>,
    /// Zeros to send back for entries whose mirror image is not stored, since the sender has not yet seen those pairs.
    replies: Vec<Entry>,
}

impl SymmetryCheck {
    fn compare(&mut self, matrix: &SparseRows, images: &[Entry]) {
        for image in images {
            let (row, there) = (image.row as usize, image.value);
            let here = matrix.get(row, image.column as usize);
            let scale = || here.abs().max(there.abs()).max(matrix.get(row, row).abs());
            if here != there && (here - there).abs() > SYMMETRY_TOLERANCE * scale() {
                if self.first.is_none_or(|(row, column, ..)| (image.row, image.column) < (row, column)) {
                    self.first = Some((image.row, image.column, here, there));
                }
            } else if here == 0.0 {
                self.replies.push(Entry { value: 0.0, ..image.transposed() });
            }
        }
    }
}

/// The nonzero entries off the diagonal, each moved to its mirror image.
fn images(matrix: &SparseRows) -> impl Iterator<Item = Entry> {
    matrix.entries().filter(|entry| entry.row != entry.column && entry.value != 0.0).map(Entry::transposed)
}

fn not_symmetric((row, column, here, there): Pair) -> String {
    let (i, j) = (row + 1, column + 1);
    format!("the matrix is not symmetric: entry ({i}, {j}) is {here:?}, but entry ({j}, {i}) is {there:?}")
}

/// Some rows' diagonal entries, for testing the principal minors of order one and two.
struct Diagonal {
    first_row: usize,
    values: Vec<f64>,
}

impl Diagonal {
    fn of(matrix: &SparseRows) -> Self {
        Self { first_row: matrix.own().start, values: matrix.own().map(|row| matrix.get(row, row)).collect() }
    }

    fn at(&self, row: u32) -> f64 {
        self.values[row as usize - self.first_row]
    }

    fn fault(&self) -> Option<String> {
        let (i, value) = (self.first_row + 1..).zip(&self.values).find(|&(_, &value)| value <= 0.0)?;
        Some(format!("the matrix is not positive definite: diagonal entry ({i}, {i}) is {value:?}"))
    }

    fn is_negative(&self) -> bool {
        self.values.iter().all(|&value| value < 0.0)
    }

    /// Lower bounds for other rows' diagonal entries: a(j,j) must exceed a(i,j)² / a(i,i). That can fail only if
    /// |a(i,j)| reaches the smaller of the two diagonal entries, so few bounds need to be sent.
    fn bounds(&self, matrix: &SparseRows) -> impl Iterator<Item = Entry> {
        let suspects = matrix.entries().filter(|e| e.row != e.column && e.value.abs() >= self.at(e.row));
        suspects.map(|e| Entry { value: e.value / self.at(e.row) * e.value, ..e.transposed() })
    }

    /// The rows and columns of the bounds that these diagonal entries do not exceed.
    fn violations(&self, bounds: &[Entry]) -> impl Iterator<Item = (u32, u32)> {
        bounds.iter().filter(|bound| bound.value >= self.at(bound.row)).map(|bound| (bound.row, bound.column))
    }
}

fn nonpositive_minor((row, column): (u32, u32)) -> String {
    let (i, j) = (row + 1, column + 1);
    format!(
        "the matrix is not positive definite: the square of entry ({i}, {j}) is at least \
         the product of the diagonal entries ({i}, {i}) and ({j}, {j})"
    )
}
