//! The libraries under their paths in `newt_programs`, which programs written for version 0.1.0 use.

use newt::mapreduce::{Batch, Jobs};
use newt::prelude::*;
use newt::testing::Job;
use newt_programs::linear::{Matrix, Preconditioner, Solver, Stop};
use newt_programs::matrix_market::{MatrixFile, read_vector};
use newt_programs::medoids::{Alternating, Distance, Init, Sampling, Share, Swap, initial_medoids};
use newt_programs::sparse::SparseRows;
use newt_programs::table::{self, Demands, TableOptions};

use crate::support::{Files, arguments, assert_near};

const COLUMN: &str = "1\n2\n3\n21\n22\n23\n";

#[derive(Clone, Serialize, Deserialize)]
struct Number(f64);

impl Distance for Number {
    const OBEYS_TRIANGLE: bool = true;

    fn distance(&self, other: &Number) -> f64 {
        (self.0 - other.0).abs()
    }
}

/// Uses each library on a column of six numbers.
#[derive(Args, Serialize, Deserialize)]
struct UseLibraries {
    #[arg(long)]
    input: InputPath,
    #[arg(long)]
    matrix: Option<InputPath>,
    #[command(flatten)]
    table: TableOptions,
}

impl UseLibraries {
    /// The two medoids that each method finds.
    fn cluster(&self, comm: &mut Comm) -> Result<[Vec<usize>; 3]> {
        let table = table::read(comm, &self.input, &self.table, &Demands::default())?;
        let share = Share::new(comm, Vec::from_iter(table.values[0].iter().copied().map(Number)))?;
        let (all, first) = (share.fetch_all(comm)?, initial_medoids(comm, &share, 2, Init::First, 1)?);
        let mut swap = Swap::new(comm, &all, first.clone(), 100, 1)?;
        let mut alternating = Alternating::new(comm, &share, first, 100)?;
        let mut sampling = Sampling::new(comm, &share, 2, 1, 6, 1)?;
        loop {
            swap.advance(comm, &all)?;
            alternating.advance(comm, &share)?;
            sampling.advance(comm, &share)?;
            let statuses = [swap.status(), alternating.status(), sampling.status()];
            if statuses.iter().all(|status| status.finished) {
                return Ok(statuses.map(|status| status.medoids));
            }
        }
    }

    /// Solves with the file's matrix, or else with twice the identity.
    fn solve(&self, comm: &mut Comm) -> Result<Vec<f64>> {
        let rows = match &self.matrix {
            Some(path) => MatrixFile::open(comm, path)?.read(comm)?,
            None => SparseRows::from_fn(comm, 6, |row| [(row, 2.0)])?,
        };
        let b = read_vector(comm, &self.input, rows.partition())?;
        let matrix = Matrix::new(comm, &rows, Preconditioner::None)?;
        let mut solver = Solver::new(comm, &matrix, b, Stop::Tolerance(1e-12))?;
        let own = solver.solve(comm, &matrix)?.to_vec();
        Ok(comm.all_gather(&own)?.concat())
    }
}

impl Program for UseLibraries {
    type Fixed = ();
    type State = ();
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), (), ())> {
        Ok(((), (), ()))
    }

    fn step(&self, _: (), _: &(), _: &mut (), _: &mut Comm) -> Result<Next<()>> {
        Ok(Next::Finish)
    }

    fn finish(&self, _: &(), _: &(), comm: &mut Comm, out: &mut Output) -> Result<()> {
        out.result(&(self.cluster(comm)?, self.solve(comm)?))
    }
}

impl Batch for UseLibraries {
    fn run(&self, jobs: &mut Jobs) -> Result<()> {
        let rows = table::read_rows(jobs, &self.input, &self.table, &Demands::default())?;
        let rows = jobs.collect(&rows)?;
        jobs.result(&rows.concat())
    }
}

#[test]
fn ranks_read_cluster_and_solve() {
    let files = Files::new();
    let entries: String = (1..=6).map(|row| format!("{row} {row} 2\n")).collect();
    let matrix =
        files.write("a.mtx", format!("%%MatrixMarket matrix coordinate real general\n6 6 6\n{entries}"));
    let input = format!("--input {}", files.write("column", COLUMN));
    for options in [format!("{input} --matrix {matrix}"), input] {
        let outcome = Job::new(arguments::<UseLibraries>(&options).unwrap()).ranks(2).run().unwrap();
        let (medoids, x): ([[usize; 2]; 3], Vec<f64>) = outcome.result_as().unwrap();
        assert_eq!(medoids, [[1, 4]; 3]);
        assert_near(&x, &[0.5, 1.0, 1.5, 10.5, 11.0, 11.5], 1e-10);
    }
}

#[test]
fn jobs_read_a_table() {
    let files = Files::new();
    let program: UseLibraries = arguments(&format!("--input {}", files.write("column", COLUMN))).unwrap();
    let values: Vec<f64> = Job::batch(program).run().unwrap().result_as().unwrap();
    assert_eq!(values, [1.0, 2.0, 3.0, 21.0, 22.0, 23.0]);
}
