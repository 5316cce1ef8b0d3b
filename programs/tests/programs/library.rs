//! The library, as users' programs and their tests call it.

use newt::prelude::*;
use newt::testing::Job;
use newt_programs::linear::{Matrix, Preconditioner, Solver, Stop};
use newt_programs::matrix_market::MatrixFile;
use newt_programs::sparse::SparseRows;
use newt_programs::{Heat, PageRank};

use crate::support::{Files, arguments, assert_near, solution};

/// Solves for b = 1, with a file's matrix or else the second difference.
#[derive(Args, Serialize, Deserialize)]
pub struct Solve {
    #[arg(long)]
    pub matrix: Option<InputPath>,
    /// Solve for x = 1 instead.
    #[arg(long)]
    pub row_sums: bool,
}

impl Program for Solve {
    type Fixed = Matrix;
    type State = Solver;
    type Stage = ();

    fn start(&self, comm: &mut Comm) -> Result<(Matrix, Solver, ())> {
        let rows = match &self.matrix {
            Some(path) => MatrixFile::open(comm, path)?.read(comm)?,
            None => SparseRows::from_fn(comm, 5, |row| {
                let neighbours = [row + 1, row.wrapping_sub(1)].into_iter().filter(|&column| column < 5);
                neighbours.map(|column| (column, -1.0)).chain([(row, 1.5), (row, 0.5)])
            })?,
        };
        let a = Matrix::new(comm, &rows, Preconditioner::Jacobi)?;
        let b = rows.own().map(|row| if self.row_sums { rows.row(row).1.iter().sum() } else { 1.0 });
        let solver = Solver::new(comm, &a, b.collect(), Stop::Tolerance(1e-12))?;
        Ok((a, solver, ()))
    }

    fn step(&self, _: (), a: &Matrix, solver: &mut Solver, comm: &mut Comm) -> Result<Next<()>> {
        Ok(Next::stage_if(solver.advance(comm, a)?.is_none(), ()))
    }

    fn finish(&self, _: &Matrix, solver: &Solver, _: &mut Comm, out: &mut Output) -> Result<()> {
        Ok(solver.solution().into_iter().flatten().try_for_each(|x| writeln!(out, "{x}"))?)
    }
}

#[test]
fn a_program_solves_with_a_matrix_from_its_code_or_from_a_file() {
    for ranks in [1, 3, 7] {
        let outcome = Job::new(Solve { matrix: None, row_sums: false }).ranks(ranks).run().unwrap();
        assert_near(&solution(&outcome), &[2.5, 4.0, 4.5, 4.0, 2.5], 1e-10);
    }
    let files = Files::new();
    let solve = |entries: &str| {
        let path = files.write("a.mtx", format!("%%MatrixMarket matrix coordinate real general\n{entries}"));
        Job::new(Solve { matrix: Some(path.as_str().into()), row_sums: false }).ranks(2).run()
    };
    assert_near(&solution(&solve("2 2 2\n1 1 2\n2 2 4").unwrap()), &[0.5, 0.25], 1e-12);
    assert!(solve("2 2 3\n1 1 2\n2 2 4\n1 2 1").unwrap_err().message.contains("not symmetric"));
    assert!(solve("2 3 3\n1 1 2\n2 2 4\n1 3 1").unwrap_err().message.contains("not square"));
}

#[test]
fn a_crash_at_any_superstep_changes_nothing() {
    let files = Files::new();
    let graph = format!("--input {} --iterations 3", files.write("graph", "1 2\n2 3\n3 1\n1 3\n"));
    let heat = || Job::new(arguments::<Heat>("--size 2 --steps 2 --snapshot-every 1").unwrap());
    let pagerank = || Job::iterative(arguments::<PageRank>(&graph).unwrap());
    for job in [&heat as &dyn Fn() -> Job, &pagerank] {
        let job = || job().ranks(3).containers(2);
        let untimed = |job: Job| {
            let mut outcome = job.run().unwrap();
            outcome.result.as_object_mut().unwrap().retain(|name, _| !name.ends_with("_seconds"));
            outcome
        };
        let plain = untimed(job());
        for superstep in 1..=plain.supersteps {
            assert_eq!(untimed(job().crash_at(superstep)), plain, "at {superstep}");
        }
        assert!(job().crash_at(plain.supersteps + 1).run().unwrap_err().message.contains("cannot crash at"));
    }
}

/// Keeps a count where no checkpoint has it.
#[derive(Args, Serialize, Deserialize)]
struct Forgetful {}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Counts {
    saved: u32,
    #[serde(skip)]
    forgotten: u32,
}

impl Program for Forgetful {
    type Fixed = ();
    type State = Counts;
    type Stage = ();

    fn start(&self, _: &mut Comm) -> Result<((), Counts, ())> {
        Ok(((), Counts::default(), ()))
    }

    fn step(&self, _: (), _: &(), counts: &mut Counts, _: &mut Comm) -> Result<Next<()>> {
        (counts.saved, counts.forgotten) = (counts.saved + 1, counts.forgotten + 1);
        Ok(Next::stage_if(counts.saved < 5, ()))
    }

    fn finish(&self, _: &(), counts: &Counts, _: &mut Comm, out: &mut Output) -> Result<()> {
        out.result(&counts.forgotten)
    }
}

#[test]
fn a_crash_shows_state_that_is_not_saved() {
    let count = |job: Job| job.ranks(2).run().unwrap().result_as::<u32>().unwrap();
    assert_eq!((count(Job::new(Forgetful {})), count(Job::new(Forgetful {}).crash_at(5))), (5, 2));
}
