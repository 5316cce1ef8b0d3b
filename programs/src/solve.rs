//! `solve`: solves a linear system by whichever method suits it.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use clap::{ArgGroup, Args};
use newt::{Comm, InputPath, Next, Output, OutputPath, Program, Result};
use newt_formats::output::{self, OutputFormat};
use newt_formats::table::{self, Demands, TableOptions};
use newt_formats::vector::{self, VectorOptions};
use newt_linalg::cg::Cube;
use newt_linalg::matrix_market::MatrixFile;
use newt_linalg::solve::{Method, Options, Preconditioner, Solver, System};
use newt_linalg::sparse::Partition;
use serde::{Deserialize, Serialize};

use crate::plot_option::svg_path;

/// Where a solve that fails leaves its x and its plot, within the job directory's files.
const BEST_X: &str = "best-x";
const PLOT: &str = "convergence.svg";

/// Solves Ax = b for any square sparse A, and chooses the method itself.
#[derive(Args, Clone, Debug, Serialize, Deserialize)]
#[command(group(ArgGroup::new("system").required(true).args(["matrix", "laplace"])))]
pub struct Solve {
    /// A, as a Matrix Market file
    #[arg(long, value_name = "FILE")]
    matrix: Option<InputPath>,

    /// A is the 7-point Laplacian on N x N x N points
    #[arg(long, value_name = "N")]
    laplace: Option<usize>,

    /// b, as a table or a Matrix Market file with a column for each right-hand side [default: A times a vector of ones]
    #[arg(long, value_name = "FILE")]
    rhs: Option<InputPath>,

    #[command(flatten)]
    rhs_format: VectorOptions,

    /// The first guess for x, with one column or one for each right-hand side [default: zero]
    #[arg(long, value_name = "FILE")]
    initial: Option<InputPath>,

    /// For elasticity, the positions of the nodes, one node a line
    #[arg(long, value_name = "FILE", conflicts_with = "laplace")]
    coordinates: Option<InputPath>,

    /// Stop when |b - Ax| is at most this fraction of |b|, and also small once each row is divided by its diagonal entry
    #[arg(long, value_name = "T", default_value = "1e-8")]
    tolerance: f64,

    /// Fail after this many iterations [default: 100 times the unknowns]
    #[arg(long, value_name = "N")]
    max_iterations: Option<u64>,

    /// Use only this method [default: chosen from the matrix]
    #[arg(long, value_enum, ignore_case = true)]
    method: Option<Method>,

    /// Use only this preconditioner [default: chosen from the matrix]
    #[arg(long, value_enum, ignore_case = true)]
    preconditioner: Option<Preconditioner>,

    /// Draw the relative residual of each iteration
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    plot: Option<OutputPath>,

    /// The format of the output
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    output_format: OutputFormat,
}

/// One rank's rows of A, and of the right-hand sides and guesses that no solve has taken in `start`.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    system: System,
    later_sides: Vec<Vec<f64>>,
    guesses: Vec<Vec<f64>>,
}

/// The solve of the current right-hand side, and what the earlier ones have given.
#[derive(Clone, Serialize, Deserialize)]
pub struct Solves {
    solver: Solver,
    solutions: Vec<Arc<Vec<f64>>>,
    iterations: u64,
    worst_residual: f64,
    /// The residuals of the solve that failed first, or else of the one that took the most iterations.
    history: Vec<(u64, f64)>,
    failure: Option<String>,
    setup_time: Duration,
    solve_time: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Iterate,
}

#[derive(Serialize)]
struct Summary {
    unknowns: usize,
    right_hand_sides: usize,
    iterations: u64,
    converged: bool,
    relative_residual: f64,
    method: Method,
    preconditioner: Preconditioner,
    setup_seconds: f64,
    solve_seconds: f64,
}

impl Problem {
    fn guess(&self, side: usize) -> Option<Vec<f64>> {
        self.guesses.get(side).or(self.guesses.first()).cloned()
    }
}

impl Solve {
    /// This rank's entries of the right-hand sides and of the guesses. Either may be none.
    fn read_vectors(&self, comm: &mut Comm, owners: &Partition) -> Result<[Vec<Vec<f64>>; 2]> {
        let sides = self.rhs.as_ref().map(|path| vector::read_columns(comm, path, owners, &self.rhs_format));
        let sides = sides.transpose()?.unwrap_or_default();
        let Some(path) = &self.initial else { return Ok([sides, Vec::new()]) };
        let guesses = vector::read_columns(comm, path, owners, &VectorOptions::default())?;
        let (found, wanted) = (guesses.len(), sides.len().max(1));
        ensure!(
            found == 1 || found == wanted,
            "{path}: expected one column or {wanted}, as b has, but found {found}"
        );
        Ok([sides, guesses])
    }

    fn draw(&self, svg: &mut dyn Write, state: &Solves, summary: &Summary) -> Result<()> {
        let title = format!("Solving for {} unknowns by {}", summary.unknowns, summary.method);
        Ok(newt_plot::convergence(svg, &title, &state.history, self.tolerance)?)
    }
}

/// This rank's entries of A times a vector of ones, which is b by default.
fn row_sums(comm: &mut Comm, system: &System) -> Result<Vec<f64>> {
    let rows = system.partition().range(comm.rank()).len();
    if !system.has_zero_row_sums() {
        return system.multiply(comm, vec![1.0; rows]);
    }
    // The computed sums would be rounding errors, which no x fits.
    comm.notice("every row of the matrix sums to zero, so without --rhs both b and x are zero");
    Ok(vec![0.0; rows])
}

/// This rank's share of the nodes' coordinates, by axis. A first column that counts the nodes is left out, and columns
/// named x, y and z may have any order.
fn read_coordinates(comm: &mut Comm, path: &InputPath, unknowns: usize) -> Result<Vec<Vec<f64>>> {
    let mut table =
        table::read(comm, path, &TableOptions::default().using_all_numbers(), &Demands::default())?;
    let differs_from =
        |base| table.values[0].iter().zip(table.rows.first() + base..).any(|(&at, row)| at != row as f64);
    let mut differs = [0, 1].map(|base| u8::from(differs_from(base)));
    comm.all_reduce_slice(&mut differs, newt::max)?;
    // The nodes of a straight beam may lie at x = 0, 1, 2 and so on, and then have more than two unknowns.
    let nodes = comm.all_reduce(table.values[0].len(), newt::sum)?;
    if differs.contains(&0) && table.values.len() > if unknowns > 2 * nodes { 3 } else { 2 } {
        table.values.remove(0);
        table.columns.remove(0);
    }
    let axes = table.values.len();
    ensure!((2..=3).contains(&axes), "{path}: expected 2 or 3 coordinates on each line, found {axes}");
    let position = |axis: &&str| {
        table
            .columns
            .iter()
            .position(|column| column.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(axis)))
    };
    Ok(match Option::<Vec<usize>>::from_iter(["x", "y", "z"][..axes].iter().map(position)) {
        Some(order) => order.into_iter().map(|column| std::mem::take(&mut table.values[column])).collect(),
        None => table.values,
    })
}

impl Program for Solve {
    type Fixed = Problem;
    type State = Solves;
    type Stage = Stage;

    fn validate(&self) -> Result<()> {
        let sides = 1..=Cube::MAX_SIDE;
        ensure!(
            self.laplace.is_none_or(|side| sides.contains(&side)),
            "--laplace must be from 1 to {}",
            sides.end()
        );
        ensure!(self.tolerance > 0.0 && self.tolerance < 1.0, "--tolerance must be above 0 and below 1");
        ensure!(
            self.laplace.is_some() || self.preconditioner != Some(Preconditioner::Geometric),
            "--preconditioner geometric needs --laplace"
        );
        ensure!(
            self.method != Some(Method::Direct)
                || self.preconditioner.is_none_or(|it| it == Preconditioner::None),
            "--method direct takes no --preconditioner"
        );
        Ok(())
    }

    fn start(&self, comm: &mut Comm) -> Result<(Problem, Solves, Stage)> {
        let mut options = Options::default();
        (options.tolerance, options.max_iterations) = (self.tolerance, self.max_iterations);
        (options.method, options.preconditioner) = (self.method, self.preconditioner);
        let (system, [mut sides, guesses], setup_time) = match (&self.matrix, self.laplace) {
            (Some(path), _) => {
                let file = MatrixFile::open(comm, path)?;
                file.require_square()?;
                let rows = file.read(comm)?;
                let started = Instant::now();
                let (rows, balancing) = (rows.balanced(comm)?, started.elapsed());
                let vectors = self.read_vectors(comm, rows.partition())?;
                if let Some(path) = &self.coordinates {
                    options.coordinates = read_coordinates(comm, path, file.rows())?;
                }
                (System::new(comm, rows, &options)?, vectors, balancing)
            }
            (None, Some(side)) => {
                let system = System::laplacian(comm, side, 0.0, &options)?;
                let vectors = self.read_vectors(comm, system.partition())?;
                (system, vectors, Duration::ZERO)
            }
            (None, None) => bail!("give --matrix or --laplace"),
        };
        let started = Instant::now();
        let b = if sides.is_empty() { row_sums(comm, &system)? } else { sides.remove(0) };
        let setup_time = setup_time + system.setup_time() + started.elapsed();
        let problem = Problem { system, later_sides: sides, guesses };
        let solver = Solver::new(comm, &problem.system, b, problem.guess(0))?;
        comm.notice(match solver.choice(&problem.system) {
            (method @ Method::Direct, _) => format!("solving by {method}"),
            (method, preconditioner) => format!("solving by {method} and {preconditioner}"),
        });
        let (solutions, iterations, worst_residual, history, failure, solve_time) = Default::default();
        let solves = Solves {
            solver,
            solutions,
            iterations,
            worst_residual,
            history,
            failure,
            setup_time,
            solve_time,
        };
        Ok((problem, solves, Stage::Iterate))
    }

    fn step(&self, _: Stage, problem: &Problem, state: &mut Solves, comm: &mut Comm) -> Result<Next<Stage>> {
        let (system, solver, side) = (&problem.system, &mut state.solver, state.solutions.len());
        let (has_ended, residual) = (solver.advance(comm, system)?, solver.relative_residual());
        let done = side as f64 + (libm::log(residual) / libm::log(self.tolerance)).clamp(0.0, 1.0);
        comm.progress(done / (1 + problem.later_sides.len()) as f64, "residual", residual);
        if !has_ended {
            return Ok(Next::Stage(Stage::Iterate));
        }
        let started = Instant::now();
        state.solutions.push(Arc::new(solver.x(comm, system)?));
        state.setup_time += solver.times().0;
        state.solve_time += solver.times().1 + started.elapsed();
        state.worst_residual = newt::max(state.worst_residual, residual);
        if state.failure.is_none() && (solver.failure().is_some() || solver.iterations() >= state.iterations)
        {
            let place =
                if problem.later_sides.is_empty() { String::new() } else { format!("column {}: ", side + 1) };
            (state.history, state.failure) =
                (solver.history(), solver.failure_message().map(|text| place + &text));
        }
        state.iterations = state.iterations.max(solver.iterations());
        let Some(b) = problem.later_sides.get(side) else { return Ok(Next::Finish) };
        solver.next(comm, system, b.clone(), problem.guess(side + 1))?;
        Ok(Next::Stage(Stage::Iterate))
    }

    fn finish(&self, problem: &Problem, state: &Solves, comm: &mut Comm, out: &mut Output) -> Result<()> {
        let (owners, rank, format) = (problem.system.partition(), comm.rank(), self.output_format);
        let mut seconds = [state.setup_time, state.solve_time].map(|time| time.as_secs_f64());
        // The ranks wait for each other, so the slowest one's times, taken together, are those of the job.
        seconds =
            comm.all_reduce(
                seconds,
                |one, other| if other[0] + other[1] > one[0] + one[1] { other } else { one },
            )?;
        let (method, preconditioner) = state.solver.choice(&problem.system);
        let summary = Summary {
            unknowns: owners.rows(),
            right_hand_sides: state.solutions.len(),
            iterations: state.iterations,
            converged: state.failure.is_none(),
            relative_residual: state.worst_residual,
            method,
            preconditioner,
            setup_seconds: seconds[0],
            solve_seconds: seconds[1],
        };
        out.result(&summary)?;
        let columns = Vec::from_iter(state.solutions.iter().map(|x| &x[..]));
        let write = |file: &mut dyn Write| {
            output::write_columns(file, format, owners.range(rank).start as u64, &columns)
        };
        if let Some(failure) = &state.failure {
            let x = comm.leave_file(&format!("{BEST_X}/part-{rank:05}{}", format.suffix()), write)?;
            let x = x.rsplit_once('/').map_or(&x[..], |(directory, _)| directory);
            let plot = (rank == 0)
                .then(|| comm.leave_file(PLOT, |svg| self.draw(svg, state, &summary)))
                .transpose()?;
            // Every rank has written its part once this all-gather ends.
            let plot = String::from_iter(comm.all_gather(&plot)?.into_iter().flatten());
            bail!(
                "{failure}\nthe residuals are drawn in {plot}\nthe best x is kept; to go on from it, give --initial {x}"
            );
        }
        if let Some(path) = self.plot.as_ref().filter(|_| rank == 0) {
            out.write_to(path, |svg| self.draw(svg, state, &summary))?;
        }
        if out.wanted() {
            out.set_part_suffix(format.suffix())?;
            write(out)?;
        }
        Ok(())
    }
}
