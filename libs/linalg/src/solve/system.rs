//! A matrix, prepared for any number of solves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use newt::{Comm, Result, bail, ensure};
use newt_parallel::memory;
use serde::{Deserialize, Serialize};

use super::choice::{self, Attempt};
use super::nodes::Nodes;
use super::options::{Method, Options, Preconditioner};
use super::survey::Survey;
use crate::amg::{self, Hierarchy, Modes};
use crate::cg::{Cube, max_norm};
use crate::direct::Direct;
use crate::distributed::{Csr, Matrix, Permutation};
use crate::geometric::{Laplacian, Multigrid};
use crate::krylov::vectors::dot;
use crate::krylov::{self, Operator, Workspace};
use crate::ordering::{self, Ordered};
use crate::sparse::{Partition, SparseRows};

/// The least memory for each entry and each row of a matrix, without and with a multigrid hierarchy.
const PLAIN_BYTES: [u64; 2] = [12, 64];
const MULTIGRID_BYTES: [u64; 2] = [28, 180];
/// Five vectors in double precision, and three in single precision on each level.
const BYTES_PER_POINT: u64 = 54;
/// The vectors that GMRES keeps between restarts.
const GMRES_BYTES: u64 = 480;
/// A smaller diagonal entry, beside its row's largest, would only magnify rounding errors as that row's weight.
const MIN_DIAGONAL_SHARE: f64 = 1e-6;
/// In a matrix that is singular but for rounding, elimination leaves pivots of up to this times the number of rows.
const MIN_PIVOT: f64 = f64::EPSILON;

/// This rank's part of a square matrix, and of the preconditioner that was chosen for it.
#[derive(Serialize, Deserialize)]
pub struct System {
    /// The caller's partition.
    owners: Partition,
    /// The caller's rows that were negated, and the permutations that lead from the caller's order to the matrix's.
    negated: Vec<u32>,
    permutations: Vec<Permutation>,
    matrix: Stored,
    /// One over the size of each row's diagonal entry, or else of its largest one. The Laplacian needs none.
    pub(super) weights: Option<Vec<f64>>,
    modes: Option<Modes>,
    pub(super) survey: Survey,
    pub(super) tolerance: f64,
    pub(super) max_iterations: u64,
    pub(super) attempts: Vec<Attempt>,
    /// The first attempt that is possible, and its set-up.
    pub(super) first: (usize, Arc<Setup>),
    time: Duration,
}

#[derive(Serialize, Deserialize)]
enum Stored {
    Sparse(Matrix),
    Laplacian(Laplacian),
}

/// A preconditioner that is ready for use.
#[derive(Serialize, Deserialize)]
pub(super) enum Setup {
    Algebraic(Hierarchy),
    Geometric(Multigrid),
    Direct(Direct),
    Jacobi,
    None,
}

/// Multiplies by a diagonal matrix, or else by the identity.
pub(super) struct Diagonal<'a>(pub Option<&'a [f64]>);

impl krylov::Preconditioner for Diagonal<'_> {
    fn apply(&self, _: &mut Comm, _: &mut Workspace, r: &[f64], _: f64, z: &mut [f64]) -> Result<f64> {
        match self.0 {
            Some(weights) => z.iter_mut().zip(r).zip(weights).for_each(|((z, r), weight)| *z = r * weight),
            None => z.copy_from_slice(r),
        }
        Ok(dot(r, z))
    }
}

impl System {
    /// Examines and reorders a matrix, chooses a method, and sets up its preconditioner.
    ///
    /// Cost: for multigrid, about that of a solve. If the numbering is poor, each entry also travels about twice.
    pub fn new(comm: &mut Comm, rows: SparseRows, options: &Options) -> Result<System> {
        let started = Instant::now();
        ensure!(
            options.preconditioner != Some(Preconditioner::Geometric),
            "geometric multigrid is only for the Laplacian on a cube"
        );
        let (owners, mut rows) = rows.into_parts();
        let (mut survey, negated) =
            Survey::take(comm, &mut rows, owners.range(comm.rank()).start, owners.rows())?;
        let (nodes, coordinates) = Nodes::place(comm, &owners, &options.coordinates)?.unzip();
        let node_rows = nodes.as_ref().map_or(survey.node_rows, |nodes| nodes.node_rows);
        let mut coordinates = coordinates.unwrap_or_default();
        let Ordered { owners: ordered, rows, permutations, has_locality } =
            ordering::order(comm, owners.clone(), rows, node_rows)?;
        // A graph without locality is so well connected that even a balanced matrix may be well conditioned.
        survey.is_balanced &= has_locality;
        for permutation in &permutations {
            coordinates =
                coordinates.into_iter().map(|axis| permutation.apply(comm, axis)).collect::<Result<_>>()?;
        }
        let modes = (node_rows > 1).then(|| Modes::rigid_body(rows.rows(), node_rows, &coordinates));
        let matrix = Matrix::new(comm, ordered, rows)?;
        if let Some((nodes, modes)) = nodes.zip(modes.as_ref()) {
            nodes.confirm(comm, &matrix, modes)?;
        }
        survey.has_zero_column_sums = survey.has_zero_column_sums && matrix.has_zero_column_sums(comm)?;
        let weight = |row| {
            let (diagonal, largest) = (matrix.diagonal(row).abs(), max_norm(matrix.local.values_of(row)));
            let weight = if diagonal >= MIN_DIAGONAL_SHARE * largest { diagonal } else { largest }.recip();
            if weight.is_finite() { weight } else { 1.0 }
        };
        let weights = Some((0..matrix.rows()).map(weight).collect());
        let system = System::unprepared(owners, permutations, Stored::Sparse(matrix), survey);
        let multigrid = if node_rows > 1 { Preconditioner::Aggregation } else { Preconditioner::Amg };
        System { negated, weights, modes, ..system }.prepare(comm, multigrid, options, started)
    }

    /// The 7-point Laplacian on `side` cubed points with a zero boundary, plus `shift` times the identity. The points
    /// are numbered with x fastest. The matrix is stored only if the options ask for what needs that.
    ///
    /// Cost: an all-to-all for each halving of the side.
    pub fn laplacian(comm: &mut Comm, side: usize, shift: f64, options: &Options) -> Result<System> {
        let (started, cube) = (Instant::now(), Cube { side });
        ensure!((1..=Cube::MAX_SIDE).contains(&side), "the side must be from 1 to {}", Cube::MAX_SIDE);
        ensure!((0.0..=1e30).contains(&shift), "the shift must be from 0 to 1e30");
        let (owners, what) = (cube.partition(comm.ranks()), format!("the Laplacian on {side} cubed points"));
        let (own, points) = (owners.range(comm.rank()), (cube.points() / comm.ranks()) as u64);
        if options.method == Some(Method::Direct)
            || matches!(options.preconditioner, Some(Preconditioner::Amg | Preconditioner::Aggregation))
        {
            memory::require(comm, points * (7 * MULTIGRID_BYTES[0] + MULTIGRID_BYTES[1]), &what)?;
            let (mut rows, mut entries) = (Csr::with_capacity(own.len(), 7 * own.len()), Vec::new());
            for point in own {
                cube.laplacian_row(point, &mut entries);
                entries
                    .drain(..)
                    .for_each(|(at, value)| rows.push(at, if value > 0.0 { value + shift } else { value }));
                rows.end_row();
            }
            return System::new(comm, SparseRows::from_parts(owners, comm.rank(), rows), options);
        }
        memory::require(comm, points * BYTES_PER_POINT, &what)?;
        let matrix = Laplacian::new(comm, side, shift)?;
        let permutations = vec![matrix.blocks.permutation(comm, own)?];
        let system = System::unprepared(owners, permutations, Stored::Laplacian(matrix), Survey::LAPLACIAN);
        system.prepare(comm, Preconditioner::Geometric, options, started)
    }

    fn unprepared(
        owners: Partition,
        permutations: Vec<Permutation>,
        matrix: Stored,
        survey: Survey,
    ) -> System {
        let (negated, weights, modes, tolerance, max_iterations, attempts, time) = Default::default();
        let first = (0, Arc::new(Setup::None));
        System {
            owners,
            negated,
            permutations,
            matrix,
            weights,
            modes,
            survey,
            tolerance,
            max_iterations,
            attempts,
            first,
            time,
        }
    }

    fn prepare(
        mut self,
        comm: &mut Comm,
        multigrid: Preconditioner,
        options: &Options,
        started: Instant,
    ) -> Result<System> {
        ensure!(
            options.tolerance > 0.0 && options.tolerance < 1.0,
            "the tolerance must be above 0 and below 1"
        );
        self.tolerance = options.tolerance;
        self.max_iterations = options.max_iterations.unwrap_or(100 * self.owners.rows() as u64);
        self.attempts = choice::attempts(&self.survey, self.owners.rows(), multigrid, options);
        for (index, attempt) in self.attempts.iter().enumerate().filter(|(_, it)| !it.keeps_tiny_pivots) {
            self.require_memory(comm, attempt)?;
            if let Some(setup) = self.set_up(comm, attempt)? {
                return Ok(System { first: (index, Arc::new(setup)), time: started.elapsed(), ..self });
            }
        }
        bail!(
            "the matrix is too large for a direct factorisation, which takes at most 500,000 rows and 25 million \
             entries, and whose factors may have 50 million"
        )
    }

    /// Refuses an attempt that cannot fit in a rank's memory.
    pub(super) fn require_memory(&self, comm: &Comm, attempt: &Attempt) -> Result<()> {
        let (entries, [per_entry, per_row]) = match (&self.matrix, attempt.preconditioner) {
            (Stored::Laplacian(_), _) => (0, [0, BYTES_PER_POINT]),
            (Stored::Sparse(a), Preconditioner::Amg | Preconditioner::Aggregation) => {
                (a.entries, MULTIGRID_BYTES)
            }
            (Stored::Sparse(a), _) => (a.entries, PLAIN_BYTES),
        };
        let per_row = per_row + if attempt.method == Method::Gmres { GMRES_BYTES } else { 0 };
        let bytes = (entries * per_entry + self.owners.rows() as u64 * per_row) / comm.ranks() as u64;
        memory::require(comm, bytes, &format!("solving by {attempt}"))
    }

    /// About the norm of the rounding errors in Ax. The ghosts of `x` must be up to date.
    pub(super) fn rounding_error(&self, comm: &mut Comm, x: &[f64]) -> Result<f64> {
        let squares = match &self.matrix {
            Stored::Sparse(a) => {
                let size =
                    |row| a.local.row(row).map(|(column, value)| (value * x[column]).abs()).sum::<f64>();
                (0..a.rows()).map(size).map(|size| size * size).sum()
            }
            Stored::Laplacian(a) => (12.0 + a.shift) * (12.0 + a.shift) * dot(&x[..a.rows()], x),
        };
        Ok(f64::EPSILON * comm.all_reduce(squares, newt::sum)?.sqrt())
    }

    /// Returns `None` for a factorisation that would take too long.
    pub(super) fn set_up(&self, comm: &mut Comm, attempt: &Attempt) -> Result<Option<Setup>> {
        Ok(Some(match (&self.matrix, attempt.preconditioner) {
            (Stored::Sparse(a), _) if attempt.method == Method::Direct => {
                let min_pivot =
                    if attempt.keeps_tiny_pivots { 0.0 } else { MIN_PIVOT * a.owners.rows() as f64 };
                return Ok(Direct::new(comm, a, attempt.max_work, min_pivot)?.map(Setup::Direct));
            }
            (Stored::Sparse(a), Preconditioner::Amg) => Setup::Algebraic(amg::ruge_stueben(comm, a)?),
            (Stored::Sparse(a), Preconditioner::Aggregation) => Setup::Algebraic(match &self.modes {
                Some(modes) => amg::aggregated(comm, a, modes)?,
                None => amg::aggregated(comm, a, &Modes::rigid_body(a.rows(), 1, &[]))?,
            }),
            (Stored::Laplacian(a), Preconditioner::Geometric) => Setup::Geometric(Multigrid::new(comm, a)?),
            (_, Preconditioner::Jacobi) => Setup::Jacobi,
            _ => Setup::None,
        }))
    }

    /// Which rank owns which rows, and so which entries of b and x. It is that of the rows that were given.
    pub fn partition(&self) -> &Partition {
        &self.owners
    }

    /// The time that this rank took for the set-up.
    pub fn setup_time(&self) -> Duration {
        self.time
    }

    /// Whether every row sums to zero but for rounding, so that any constant can be added to a solution.
    pub fn has_zero_row_sums(&self) -> bool {
        self.survey.has_zero_row_sums
    }

    /// This rank's entries of Ax, given those of x.
    ///
    /// Cost: one neighbour exchange, and two all-to-alls if the matrix was reordered.
    pub fn multiply(&self, comm: &mut Comm, x: Vec<f64>) -> Result<Vec<f64>> {
        let (mut x, mut product) = (self.operand(comm, x)?, vec![0.0; self.operator().rows()]);
        self.operator().multiply(comm, &mut x, &mut product)?;
        drop(x);
        Ok(self.with_signs(self.to_callers_order(comm, product)?))
    }

    pub(super) fn sparse(&self) -> Option<&Matrix> {
        if let Stored::Sparse(a) = &self.matrix { Some(a) } else { None }
    }

    pub(super) fn operator(&self) -> &dyn Operator {
        match &self.matrix {
            Stored::Sparse(a) => a,
            Stored::Laplacian(a) => a,
        }
    }

    /// About how many multiplications an iteration with this set-up takes on all ranks together.
    pub(super) fn work(&self, setup: &Setup) -> u64 {
        let product = self.sparse().map_or(0, |a| a.entries) + 8 * self.owners.rows() as u64;
        match setup {
            Setup::Algebraic(hierarchy) => product + 3 * hierarchy.entries,
            Setup::Geometric(_) => 2 * product,
            Setup::Direct(_) | Setup::Jacobi | Setup::None => product,
        }
    }

    /// A caller's x in the matrix's order, with room for ghosts.
    pub(super) fn operand(&self, comm: &mut Comm, x: Vec<f64>) -> Result<Vec<f64>> {
        let (given, rows) = (x.len(), self.owners.range(comm.rank()).len());
        ensure!(given == rows, "a vector has {given} entries here, but this rank owns {rows} rows");
        ensure!(
            x.iter().fold(true, |all, value| all & value.is_finite()),
            "a vector has an entry that is not finite"
        );
        let mut x = self.permutations.iter().try_fold(x, |x, permutation| permutation.apply(comm, x))?;
        x.reserve_exact(self.operator().width() - x.len());
        x.resize(self.operator().width(), 0.0);
        Ok(x)
    }

    pub(super) fn to_callers_order(&self, comm: &mut Comm, x: Vec<f64>) -> Result<Vec<f64>> {
        self.permutations.iter().rev().try_fold(x, |x, permutation| permutation.revert(comm, x))
    }

    /// Negates those of the caller's entries of b whose rows were negated.
    pub(super) fn with_signs(&self, mut b: Vec<f64>) -> Vec<f64> {
        for &row in &self.negated {
            b.get_mut(row as usize).into_iter().for_each(|entry| *entry = -*entry);
        }
        b
    }
}
