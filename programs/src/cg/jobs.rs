//! `cg` as MapReduce jobs. An iteration takes two jobs. The first sends the direction to the neighbouring parts and
//! multiplies there, and the second collects the inner products.

use newt::Result;
use newt::mapreduce::{Iterative, Jobs, Round, Text};
use newt_formats::output;
use newt_formats::vector::{self, VectorOptions};
use newt_linalg::cg::{
    self, CgState, CgVectors, GhostRequests, Operator, Product, ScaledResidual, SweepKind, Vectors,
};
use newt_linalg::matrix_market::MatrixFile;
use newt_linalg::sparse::{Partition, SparseRows, checks};
use newt_parallel::engine::EngineName;
use newt_parallel::partitioned::Partitioned;
use serde::{Deserialize, Serialize};

use super::{Cg, Matrix, STATE_VERSION, System, conclude, refuse_for, with_operator};

/// The data that stays the same during the solve.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    unknowns: usize,
    blocks: Partitioned<Block>,
    /// Kept apart from the blocks, so that a map task need not load the matrix.
    borders: Partitioned<Vec<Border>>,
}

/// One part's rows, and the ghosts that they need.
#[derive(Serialize, Deserialize)]
struct Block {
    system: System,
    requests: GhostRequests,
}

/// The rows of a part that one neighbour needs, each with its entry of the preconditioner.
#[derive(Serialize, Deserialize)]
struct Border {
    neighbour: usize,
    rows: Vec<(u32, f64)>,
}

/// The data that each round changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Solve {
    state: CgState,
    pieces: Partitioned<Piece>,
}

/// One part's vectors, and its terms of the last sweep's inner products.
#[derive(Clone, Serialize, Deserialize)]
struct Piece {
    vectors: Vectors,
    s: Product,
    terms: [f64; 5],
}

/// The vectors in all parts, on which each operation is a job.
struct Parts<'a, 'j> {
    program: &'a Cg,
    jobs: &'a mut Jobs<'j>,
    problem: &'a Problem,
    pieces: &'a mut Partitioned<Piece>,
}

impl Parts<'_, '_> {
    /// Runs a job that replaces the pieces. Each part sends `entry(piece, row, weight)` for the rows on its borders.
    /// It then copies its piece, calls `prepare`, stores what it received as the ghosts of p, and calls `finish`.
    fn step(
        &mut self,
        name: &str,
        entry: impl Fn(&Piece, usize, f64) -> f64 + Sync,
        prepare: impl Fn(&System, &mut Piece) + Sync,
        finish: impl Fn(&System, &mut Piece) + Sync,
    ) -> Result<()> {
        let (Problem { blocks, borders, .. }, pieces) = (self.problem, &*self.pieces);
        *self.pieces = Partitioned::exchange(
            self.jobs,
            name,
            |part, post| {
                let piece = pieces.get(part)?;
                borders.get(part)?.iter().try_for_each(|Border { neighbour, rows }| {
                    let values = rows.iter().map(|&(row, weight)| entry(&piece, row as usize, weight));
                    post(*neighbour, values.collect())
                })
            },
            |part, ghosts: Vec<(usize, Vec<f64>)>| {
                let (block, mut piece) = (blocks.get(part)?, Piece::clone(&*pieces.get(part)?));
                prepare(&block.system, &mut piece);
                for (neighbour, values) in ghosts {
                    block.system.layout().store(neighbour, &values, &mut piece.vectors.p)?;
                }
                finish(&block.system, &mut piece);
                Ok(piece)
            },
        )?;
        Ok(())
    }
}

impl CgVectors for Parts<'_, '_> {
    fn compute_residual(&mut self, scale: f64) -> Result<()> {
        self.step(
            "compute the residual",
            |piece, row, _| piece.vectors.x()[row],
            |system, piece| with_operator!(&system.matrix, |a| piece.vectors.load(a, system.b())),
            |system, piece| {
                with_operator!(&system.matrix, |a| piece.vectors.subtract_product(a, scale, &mut piece.s))
            },
        )
    }

    fn sweep(&mut self, alpha: f64, beta: f64) -> Result<[f64; 5]> {
        self.step(
            "update and multiply",
            |piece, row, weight| piece.vectors.next_direction((alpha, beta), &piece.s, row, weight),
            |_, _| {},
            |System { matrix, .. }, Piece { vectors, s, terms }| {
                *terms = with_operator!(matrix, |a| vectors.sweep(a, (alpha, beta), s, SweepKind::Whole));
            },
        )?;
        let terms = self.pieces.map_collect(self.jobs, "sum the inner products", |piece| piece.terms)?;
        Ok(std::array::from_fn(|product| terms.iter().map(|terms| terms[product]).sum()))
    }

    fn scaled_residual(&mut self, scale: f64) -> Result<Option<ScaledResidual>> {
        let Cg { laplace, assembled, engine, journals_scaled_residual, .. } = *self.program;
        // A stencil has no scaled residual, and a resumed batch job must run only the jobs that its journal has.
        let is_stencil = laplace.is_some() && !assembled;
        if is_stencil || (engine == EngineName::Mapreduce && !journals_scaled_residual) {
            return Ok(None);
        }
        let (blocks, pieces) = (&self.problem.blocks, &*self.pieces);
        let parts = Partitioned::from_fn(self.jobs, "scale the residual", |part| {
            let (system, vectors) = (&blocks.get(part)?.system, &pieces.get(part)?.vectors);
            Ok(with_operator!(&system.matrix, |a| vectors.scaled_residual(a, system.b(), scale)))
        })?;
        Ok(parts.collect(self.jobs)?.into_iter().flatten().reduce(ScaledResidual::merge))
    }
}

impl Cg {
    /// Reads and checks the rows of `--matrix`, if it is given, and partitions the unknowns.
    fn read_rows(&self, jobs: &mut Jobs) -> Result<(Option<Partitioned<SparseRows>>, Partition)> {
        let Some(path) = &self.matrix else {
            return Ok((None, self.partition_laplacian(jobs.memory_limit(), jobs.reducers())?));
        };
        let file = MatrixFile::open_for_jobs(jobs, path)?;
        file.require_square()?;
        let (rows, owners) = (file.read_by_jobs(jobs, path)?, Partition::even(file.rows(), jobs.reducers()));
        refuse_for(&file, checks::by_jobs(jobs, &rows, &owners, file.is_declared_symmetric())?)?;
        Ok((Some(rows), owners))
    }

    fn problem(&self, jobs: &mut Jobs) -> Result<Problem> {
        let (rows, owners) = self.read_rows(jobs)?;
        let b = self.rhs.as_ref().map(|path| vector::read_by_jobs(jobs, path, &owners, &self.rhs_format));
        let b = b.transpose()?;
        let blocks = Partitioned::from_fn(jobs, "store the matrix", |part| {
            let rows = rows.as_ref().map(|rows| rows.get(part)).transpose()?;
            let (matrix, requests) = self.plan(rows.as_deref(), &owners, part)?;
            let b = b.as_ref().map(|b| b.get(part)).transpose()?.map(|b| b.to_vec());
            Ok(Block { system: System { matrix, b, read_seconds: None }, requests })
        })?;
        let borders = Partitioned::exchange(
            jobs,
            "find the neighbours",
            |part, post| {
                let block = blocks.get(part)?;
                let mut requests = block.requests.iter().enumerate().filter(|(_, rows)| !rows.is_empty());
                requests.try_for_each(|(owner, rows)| post(owner, rows.clone()))
            },
            |part, received: Vec<(usize, Vec<u32>)>| {
                let block = blocks.get(part)?;
                let weights = with_operator!(&block.system.matrix, |a| a.inverse_diagonal());
                let weighted = |&row: &u32| (row, weights.map_or(1.0, |weights| weights[row as usize]));
                let border =
                    |neighbour, rows: &[u32]| Border { neighbour, rows: rows.iter().map(weighted).collect() };
                Ok(received.iter().map(|(neighbour, rows)| border(*neighbour, rows)).collect())
            },
        )?;
        Ok(Problem { unknowns: owners.rows(), blocks, borders })
    }
}

impl Iterative for Cg {
    const STATE_VERSION: u32 = STATE_VERSION;

    type Cached = Problem;
    type State = Solve;

    fn validate(&self) -> Result<()> {
        self.check_options()
    }

    fn start(&self, jobs: &mut Jobs) -> Result<(Problem, Solve)> {
        let problem = self.problem(jobs)?;
        let mut pieces = Partitioned::from_fn(jobs, "load b", |part| {
            let system = &problem.blocks.get(part)?.system;
            let mut vectors = Vectors::zero(system.layout());
            with_operator!(&system.matrix, |a| vectors.load(a, system.b()));
            Ok(Piece { vectors, s: Product::default(), terms: [0.0; 5] })
        })?;
        let norms = pieces.map_collect(jobs, "scale b", |piece| piece.vectors.r_max_norm())?;
        let scale = cg::scale_for(cg::max_norm(&norms));
        let squares = pieces.map_collect(jobs, "measure b", |piece| piece.vectors.r_sum_of_squares(scale))?;

        let mut state = CgState::new(self.criteria(problem.unknowns));
        let b_norm = squares.iter().sum::<f64>().sqrt();
        if let Some(path) = self.initial.as_ref().filter(|_| b_norm > 0.0) {
            let owners =
                problem.blocks.map_collect(jobs, "find the parts", |it| it.system.layout().rows())?;
            let guess = vector::read_by_jobs(
                jobs,
                path,
                &Partition::from_lengths(owners),
                &VectorOptions::default(),
            )?;
            pieces = Partitioned::from_fn(jobs, "load the guess", |part| {
                let mut piece = Piece::clone(&*pieces.get(part)?);
                piece
                    .vectors
                    .x_mut()
                    .iter_mut()
                    .zip(&*guess.get(part)?)
                    .for_each(|(x, guess)| *x = scale * guess);
                Ok(piece)
            })?;
        }
        let mut parts = Parts { program: self, jobs, problem: &problem, pieces: &mut pieces };
        state.begin(&mut parts, scale, b_norm)?;
        self.check_row_sums(&state)?;
        if self.plot.is_some() {
            state.keep_history();
        }
        Ok((problem, Solve { state, pieces }))
    }

    fn round(&self, problem: &Problem, solve: &mut Solve, jobs: &mut Jobs) -> Result<Round> {
        let Solve { state, pieces } = solve;
        let outcome = state.advance(&mut Parts { program: self, jobs, problem, pieces }, 1)?;
        jobs.progress(self.fraction_done(state), "residual", state.relative_residual());
        Ok(if outcome.is_some() { Round::Finish } else { Round::Again })
    }

    fn finish(&self, problem: &Problem, Solve { state, pieces }: &Solve, jobs: &mut Jobs) -> Result<()> {
        let inverse = state.inverse_scale();
        let norms =
            pieces.map_collect(jobs, "measure x", |piece| cg::max_norm(piece.vectors.x()) * inverse)?;
        let maxima = [cg::max_norm(&norms), state.time().as_secs_f64()];
        conclude(state, problem.unknowns, maxima, None, |summary| jobs.result(summary))?;
        if let Some(path) = &self.plot {
            jobs.write_to(path, |svg| self.draw(svg, state, problem.unknowns))?;
        }
        if !jobs.has_output() {
            return Ok(());
        }
        jobs.set_part_suffix(self.output_format.suffix())?;
        jobs.map_only("write x", 0..pieces.parts(), |_, part, out: &mut Text| {
            let x: Vec<f64> = pieces.get(part)?.vectors.x().iter().map(|x| x * inverse).collect();
            let first_row = problem.blocks.get(part)?.system.first_row(part);
            output::write_vector(out, self.output_format, first_row, &x)
        })
    }
}
