//! Cheap tests of a square matrix. Each names the same fault however the rows are spread.

use newt::mapreduce::Jobs;
use newt::{Comm, Result};
use newt_parallel::partitioned::{Partitioned, Record};
use newt_parallel::ranks::first_of_ranks;
use serde::{Deserialize, Serialize};

use super::route::{self, Entry};
use super::{Partition, SparseRows};

/// How far an entry may differ from its mirror image, relative to the larger of them or to the smaller of
/// their diagonal entries. Assembling the two in different orders leaves differences well below this.
const ROUNDING: f64 = 1e-12;

const NEGATIVE_DEFINITE: &str = "the matrix is not positive definite: every diagonal entry is negative, so it \
    appears to be negative definite; multiply both A and b by -1, which leaves x as it is";

/// Describes why a matrix on BSP ranks is not symmetric and positive definite, if these tests show it.
pub fn on_ranks(comm: &mut Comm, matrix: &SparseRows, is_declared_symmetric: bool) -> Result<Option<String>> {
    let owners = matrix.partition();
    if !is_declared_symmetric {
        let mut mirror = Mirror::default();
        route::route(comm, owners, route::from_iter(images(matrix)), |_, images| {
            mirror.judge(matrix, images)
        })?;
        let answers = std::mem::take(&mut mirror.answers).into_iter();
        route::route(comm, owners, route::from_iter(answers), |_, images| mirror.judge(matrix, images))?;
        if let Some(pair) = first_of_ranks(comm, mirror.first)? {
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
        first = diagonal.exceeded(bounds).chain(first).min();
    })?;
    Ok(first_of_ranks(comm, first)?.map(nonpositive_minor))
}

/// The same tests, as MapReduce jobs.
pub fn by_jobs(
    jobs: &mut Jobs,
    matrix: &Partitioned<SparseRows>,
    owners: &Partition,
    is_declared_symmetric: bool,
) -> Result<Option<String>> {
    let owner = |entry: &Entry| owners.owner(entry.row as usize);
    let judged = |part, mut mirror: Mirror, batches: Vec<Vec<Entry>>| -> Result<Mirror> {
        let rows = matrix.get(part)?;
        batches.iter().for_each(|images| mirror.judge(&rows, images));
        Ok(mirror)
    };
    if !is_declared_symmetric {
        let asked = Partitioned::scatter(
            jobs,
            "compare the triangles",
            |part, outbox| {
                images(&*matrix.get(part)?).try_for_each(|image| outbox.push(owner(&image), image))
            },
            |part, batches| judged(part, Mirror::default(), batches),
        )?;
        let answered = Partitioned::scatter(
            jobs,
            "compare the lone entries",
            |part, outbox| {
                asked.get(part)?.answers.iter().try_for_each(|image| outbox.push(owner(image), *image))
            },
            |part, batches| {
                Ok(judged(part, Mirror { first: asked.get(part)?.first, answers: Vec::new() }, batches)?
                    .first)
            },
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
    let exceeded = Partitioned::scatter(
        jobs,
        "check the minors",
        |part, outbox| {
            let rows = matrix.get(part)?;
            Diagonal::of(&rows).bounds(&rows).try_for_each(|bound| outbox.push(owner(&bound), bound))
        },
        |part, batches: Vec<Vec<Entry>>| {
            Ok(Diagonal::of(&*matrix.get(part)?).exceeded(&batches.concat()).min())
        },
    )?;
    Ok(first_of_parts(jobs, &exceeded)?.map(nonpositive_minor))
}

fn first_of_parts<T: Record>(jobs: &mut Jobs, found: &Partitioned<Option<T>>) -> Result<Option<T>> {
    Ok(found.collect(jobs)?.into_iter().flatten().next())
}

/// A place, its entry, and that of its mirror image.
type Pair = (u32, u32, f64, f64);

/// Compares some rows' entries with their mirror images. A pair is judged in both of its rows, each by its own
/// diagonal entry.
#[derive(Default, Serialize, Deserialize)]
struct Mirror {
    /// The first pair that differs by more than rounding.
    first: Option<Pair>,
    /// Nothing was sent from these places, so the other row has yet to see the pair.
    answers: Vec<Entry>,
}

impl Mirror {
    fn judge(&mut self, matrix: &SparseRows, images: &[Entry]) {
        for image in images {
            let (row, there) = (image.row as usize, image.value);
            let here = matrix.get(row, image.column as usize);
            let scale = || here.abs().max(there.abs()).max(matrix.get(row, row).abs());
            if here != there && (here - there).abs() > ROUNDING * scale() {
                if self.first.is_none_or(|(row, column, ..)| (image.row, image.column) < (row, column)) {
                    self.first = Some((image.row, image.column, here, there));
                }
            } else if here == 0.0 {
                self.answers.push(Entry { value: 0.0, ..image.transposed() });
            }
        }
    }
}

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

    /// What other rows' diagonal entries must exceed. a(i,j)^2 >= a(i,i) a(j,j) needs a(i,j) to reach the smaller
    /// diagonal entry, so few entries travel.
    fn bounds(&self, matrix: &SparseRows) -> impl Iterator<Item = Entry> {
        let suspects = matrix.entries().filter(|e| e.row != e.column && e.value.abs() >= self.at(e.row));
        suspects.map(|e| Entry { value: e.value / self.at(e.row) * e.value, ..e.transposed() })
    }

    fn exceeded(&self, bounds: &[Entry]) -> impl Iterator<Item = (u32, u32)> {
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
