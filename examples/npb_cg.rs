//! CG of the NAS Parallel Benchmarks: inverse iteration for an eigenvalue, on the library's solver.

mod npb;

use newt::prelude::*;
use newt_linalg::linear::{Matrix, Preconditioner, Solver, Stop};
use newt_linalg::sparse::SparseRows;

use crate::npb::{Class, Random};

/// The conjugate gradient NAS benchmark
#[derive(Args, Serialize, Deserialize)]
struct Cg {
    /// The size
    #[arg(long, ignore_case = true, default_value = "S")]
    class: Class,
}

#[derive(Clone, Serialize, Deserialize)]
struct Estimate {
    /// This rank's entries.
    x: Vec<f64>,
    zeta: f64,
    iterations: u32,
}

const MIN_WEIGHT: f64 = 0.1;
const OUTER_ITERATIONS: u32 = 15;
const INNER_ITERATIONS: u64 = 25;

impl Cg {
    /// The rows, the random entries of each outer product's vector, and the shift.
    fn shape(&self) -> (usize, usize, f64) {
        match self.class {
            Class::S => (1400, 7, 10.0),
            Class::W => (7000, 8, 12.0),
            Class::A => (14000, 11, 20.0),
        }
    }

    /// The sparse vectors whose weighted outer products add up to the matrix.
    fn vectors(&self) -> Vec<Vec<(usize, f64)>> {
        let ((size, entries, _), mut random) = (self.shape(), Random::new(314_159_265, 1));
        let vector = |own| {
            let mut vector: Vec<(usize, f64)> = Vec::new();
            while vector.len() < entries {
                let (value, place) =
                    (random.fraction(), (size.next_power_of_two() as f64 * random.fraction()) as usize);
                if place < size && vector.iter().all(|entry| entry.0 != place) {
                    vector.push((place, value));
                }
            }
            vector.retain(|entry| entry.0 != own);
            vector.push((own, 0.5));
            vector
        };
        (0..size).map(vector).collect()
    }
}

impl Program for Cg {
    type Fixed = Matrix;
    type State = Estimate;
    type Stage = ();

    /// The benchmark's shifted matrix is negative definite, so this makes its negative.
    fn start(&self, comm: &mut Comm) -> Result<(Matrix, Estimate, ())> {
        let (size, _, shift) = self.shape();
        let own = Blocks::new(size, comm.ranks()).range(comm.rank());
        let mut rows = Vec::from_iter(own.clone().map(|row| vec![(row, shift - MIN_WEIGHT)]));
        for (index, vector) in self.vectors().iter().enumerate() {
            let weight = libm::pow(MIN_WEIGHT, index as f64 / size as f64);
            for &(row, left) in vector.iter().filter(|entry| own.contains(&entry.0)) {
                rows[row - own.start]
                    .extend(vector.iter().map(|&(column, right)| (column, -weight * (left * right))));
            }
        }
        let rows = SparseRows::from_fn(comm, size, |row| std::mem::take(&mut rows[row - own.start]))?;
        let matrix = Matrix::new(comm, &rows, Preconditioner::None)?;
        Ok((matrix, Estimate { x: vec![1.0; own.len()], zeta: 0.0, iterations: 0 }, ()))
    }

    fn step(&self, _: (), matrix: &Matrix, estimate: &mut Estimate, comm: &mut Comm) -> Result<Next<()>> {
        let b = estimate.x.iter().map(|x| -x).collect();
        let mut solver = Solver::new(comm, matrix, b, Stop::Iterations(INNER_ITERATIONS))?;
        let z = solver.solve(comm, matrix)?;
        let mut products =
            [&estimate.x[..], z].map(|left| left.iter().zip(z).map(|(a, b)| a * b).sum::<f64>());
        comm.all_reduce_slice(&mut products, newt::sum)?;
        estimate.zeta = self.shape().2 + 1.0 / products[0];
        estimate.x = z.iter().map(|z| z / products[1].sqrt()).collect();
        estimate.iterations += 1;
        Ok(Next::stage_if(estimate.iterations < OUTER_ITERATIONS, ()))
    }

    fn finish(&self, _: &Matrix, estimate: &Estimate, _: &mut Comm, out: &mut Output) -> Result<()> {
        out.result(&estimate.zeta)
    }
}

fn main() -> ExitCode {
    newt::main::<Cg>()
}
