//! `cg` as MapReduce jobs. An iteration is one that carries the direction to the neighbouring parts and multiplies
//! there, and one that brings back the inner products.

use anyhow::bail;
use newt::Result;
use newt::mapreduce::{Iterative, Jobs, Round, Text};
use newt_formats::{output, vector};
use newt_parallel::engine::EngineName;
use newt_parallel::memory;
use newt_parallel::partitioned::Partitioned;
use serde::{Deserialize, Serialize};

use super::{Cg, Matrix, STATE_VERSION, System, conclude, refuse_for, require_square};
use newt_linalg::cg::{
    self, CgState, CgVectors, Cube, Operator, Product, ScaledResidual, Stencil, StoredMatrix, Vectors, Wanted,
};
use newt_linalg::matrix_market::MatrixFile;
use newt_linalg::sparse::{Partition, SparseRows, checks};

/// Evaluates an expression with a system's matrix as its own type of operator.
macro_rules! with_operator {
    ($system:expr, |$operator:ident| $expression:expr) => {
        match &$system.matrix {
            Matrix::Stored($operator) => $expression,
            Matrix::Stencil($operator) => $expression,
        }
    };
}

#[derive(Serialize, Deserialize)]
pub struct Problem {
    unknowns: usize,
    blocks: Partitioned<Block>,
    /// Apart from the blocks, so that a map need not load the matrix.
    borders: Partitioned<Vec<Border>>,
}

#[derive(Serialize, Deserialize)]
struct Block {
    system: System,
    wanted: Wanted,
}

/// The rows of a part that one neighbour needs, each with its preconditioner.
#[derive(Serialize, Deserialize)]
struct Border {
    neighbour: usize,
    rows: Vec<(u32, f64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Solve {
    course: CgState,
    pieces: Partitioned<Piece>,
}

/// One part's vectors, and its terms of the last sweep's inner products.
#[derive(Clone, Serialize, Deserialize)]
struct Piece {
    vectors: Vectors,
    s: Product,
    terms: [f64; 5],
}

enum Origin {
    Rows(Partitioned<SparseRows>),
    Laplacian(Cube),
}

struct Parts<'a, 'j> {
    program: &'a Cg,
    jobs: &'a mut Jobs<'j>,
    problem: &'a Problem,
    pieces: &'a mut Partitioned<Piece>,
}

impl Parts<'_, '_> {
    /// Makes new pieces: each is a copy that is `prepare`d, gets `entry` of its neighbours' rows as the ghosts of
    /// p, and is `finish`ed.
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
                    post(
                        *neighbour,
                        rows.iter().map(|&(row, weight)| entry(&piece, row as usize, weight)).collect(),
                    )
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
            |system, piece| with_operator!(system, |a| piece.vectors.load(a, system.b())),
            |system, piece| {
                with_operator!(system, |a| piece.vectors.subtract_product(a, scale, &mut piece.s))
            },
        )
    }

    fn sweep(&mut self, alpha: f64, beta: f64) -> Result<[f64; 5]> {
        self.step(
            "update and multiply",
            |piece, row, weight| piece.vectors.next_direction((alpha, beta), &piece.s, row, weight),
            |_, _| {},
            |system, piece| {
                piece.terms = with_operator!(system, |a| piece.vectors.sweep(a, (alpha, beta), &mut piece.s));
            },
        )?;
        let terms = self.pieces.map_collect(self.jobs, "sum the inner products", |piece| piece.terms)?;
        Ok(std::array::from_fn(|product| terms.iter().map(|terms| terms[product]).sum()))
    }

    fn scaled_residual(&mut self, scale: f64) -> Result<Option<ScaledResidual>> {
        let Cg { laplace, assembled, engine, journals_scaled_residual, .. } = *self.program;
        if (laplace.is_some() && !assembled) || (engine == EngineName::Mapreduce && !journals_scaled_residual)
        {
            return Ok(None);
        }
        let (blocks, pieces) = (&self.problem.blocks, &*self.pieces);
        let parts = Partitioned::from_fn(self.jobs, "scale the residual", |part| {
            let (system, vectors) = (&blocks.get(part)?.system, &pieces.get(part)?.vectors);
            Ok(with_operator!(system, |a| vectors.scaled_residual(a, system.b(), scale)))
        })?;
        Ok(parts.collect(self.jobs)?.into_iter().flatten().reduce(ScaledResidual::merge))
    }
}

impl Cg {
    fn origin(&self, jobs: &mut Jobs) -> Result<(Origin, Partition)> {
        match (&self.matrix, self.laplace) {
            (Some(path), _) => {
                let file = MatrixFile::open_for_jobs(jobs, path)?;
                require_square(&file)?;
                let (rows, owners) = file.read_by_jobs(jobs, path)?;
                refuse_for(&file, checks::by_jobs(jobs, &rows, &owners, file.is_declared_symmetric())?)?;
                Ok((Origin::Rows(rows), owners))
            }
            (None, Some(side)) => {
                let cube = Cube { side };
                let (bytes, what) = self.laplacian_need(cube, jobs.reducers());
                memory::require_within(jobs.memory_limit(), bytes, &what)?;
                Ok((Origin::Laplacian(cube), cube.partition(jobs.reducers())))
            }
            (None, None) => bail!("give --matrix or --laplace"),
        }
    }

    fn plan(&self, origin: &Origin, owners: &Partition, part: usize) -> Result<(Matrix, Wanted)> {
        let (matrix, wanted) = match origin {
            Origin::Rows(rows) => {
                let rows = rows.get(part)?;
                StoredMatrix::plan(part, owners.clone(), self.jacobi(), |row, to| rows.copy_row(row, to))
            }
            Origin::Laplacian(cube) if self.assembled => {
                StoredMatrix::plan(part, owners.clone(), self.jacobi(), |row, to| cube.laplacian_row(row, to))
            }
            Origin::Laplacian(cube) => {
                let (stencil, wanted) = Stencil::plan(part, owners.ranks(), *cube, 0.0);
                return Ok((Matrix::Stencil(stencil), wanted));
            }
        };
        Ok((Matrix::Stored(matrix), wanted))
    }

    fn problem(&self, jobs: &mut Jobs) -> Result<Problem> {
        let (origin, owners) = self.origin(jobs)?;
        let b = self
            .rhs
            .as_ref()
            .map(|path| vector::read_by_jobs(jobs, path, &owners, &self.rhs_format))
            .transpose()?;
        let blocks = Partitioned::from_fn(jobs, "store the matrix", |part| {
            let (matrix, wanted) = self.plan(&origin, &owners, part)?;
            let b = b.as_ref().map(|b| b.get(part)).transpose()?.map(|b| b.to_vec());
            Ok(Block { system: System { matrix, b, read_seconds: None }, wanted })
        })?;
        let borders = Partitioned::exchange(
            jobs,
            "find the neighbours",
            |part, post| {
                let block = blocks.get(part)?;
                let wanted = block.wanted.iter().enumerate().filter(|(_, rows)| !rows.is_empty());
                { wanted }.try_for_each(|(owner, rows)| post(owner, rows.clone()))
            },
            |part, requests: Vec<(usize, Vec<u32>)>| {
                let block = blocks.get(part)?;
                let weights = with_operator!(block.system, |a| a.inverse_diagonal());
                let weighted = |&row: &u32| (row, weights.map_or(1.0, |weights| weights[row as usize]));
                let border = |(neighbour, rows): (_, Vec<_>)| Border {
                    neighbour,
                    rows: rows.iter().map(weighted).collect(),
                };
                Ok(requests.into_iter().map(border).collect())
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
            with_operator!(system, |a| vectors.load(a, system.b()));
            Ok(Piece { vectors, s: Product::default(), terms: [0.0; 5] })
        })?;
        let largest = pieces.map_collect(jobs, "scale b", |piece| piece.vectors.largest_of_r())?;
        let scale = cg::scale_for(cg::largest(&largest));
        let squares = pieces.map_collect(jobs, "measure b", |piece| piece.vectors.squares_of_r(scale))?;

        let mut course = CgState::new(self.goal(problem.unknowns));
        let b_norm = squares.iter().sum::<f64>().sqrt();
        course.begin(
            &mut Parts { program: self, jobs, problem: &problem, pieces: &mut pieces },
            scale,
            b_norm,
        )?;
        self.check_row_sums(&course)?;
        if self.plot.is_some() {
            course.keep_history();
        }
        Ok((problem, Solve { course, pieces }))
    }

    fn round(
        &self,
        problem: &Problem,
        Solve { course, pieces }: &mut Solve,
        jobs: &mut Jobs,
    ) -> Result<Round> {
        let outcome = course.advance(&mut Parts { program: self, jobs, problem, pieces }, 1)?;
        jobs.progress(self.fraction_done(course), "residual", course.relative_residual());
        Ok(if outcome.is_some() { Round::Finish } else { Round::Again })
    }

    fn finish(&self, problem: &Problem, Solve { course, pieces }: &Solve, jobs: &mut Jobs) -> Result<()> {
        let inverse = course.inverse_scale();
        let largest =
            pieces.map_collect(jobs, "measure x", |piece| cg::largest(piece.vectors.x()) * inverse)?;
        let most = [cg::largest(&largest), course.time().as_secs_f64()];
        conclude(course, problem.unknowns, most, None, |summary| jobs.result(summary))?;
        if let Some(path) = &self.plot {
            jobs.write_to(path, |svg| self.draw(svg, course, problem.unknowns))?;
        }
        if !jobs.has_output() {
            return Ok(());
        }
        jobs.set_part_suffix(self.output_format.suffix())?;
        jobs.map_only("write x", 0..pieces.parts(), |_, part, out: &mut Text| {
            let x: Vec<f64> = pieces.get(part)?.vectors.x().iter().map(|x| x * inverse).collect();
            output::write_vector(
                out,
                self.output_format,
                problem.blocks.get(part)?.system.first_row(part),
                &x,
            )
        })
    }
}
