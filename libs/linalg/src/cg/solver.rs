//! The solver on BSP ranks, as a value that can be saved between any two iterations.

use newt::{Comm, Result};
use newt_parallel::stage;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::operator::Operator;
use super::scaled::ScaledResidual;
use super::state::{CgState, CgVectors, Outcome, StoppingCriteria, scale_for};
use super::sweep::SweepKind;
use super::vectors::{Product, RightHandSide, Vectors};

/// Buffers that clones and checkpoints leave out, since they can be rebuilt without communication.
#[derive(Default)]
struct Scratch {
    s: Product,
    outgoing: Vec<f64>,
}

impl Clone for Scratch {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// One rank's part of a solve. Every rank must make the same calls, with the same operator and b throughout.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Solver {
    /// The solve's progress.
    pub state: CgState,
    vectors: Vectors,
    #[serde(skip)]
    scratch: Scratch,
}

/// How many iterations make a stage of at most some tens of milliseconds, unless one iteration takes longer.
pub fn iterations_per_stage(operator: &impl Operator) -> u64 {
    let partition = operator.layout().partition();
    let work_per_rank = (operator.work() + 4 * partition.rows() as u64) / partition.ranks() as u64;
    (100_000_000 / work_per_rank.max(1)).clamp(1, stage::max_iterations(partition.ranks()))
}

impl Solver {
    /// A solver whose first guess is zero.
    pub fn new(layout: &Layout, criteria: StoppingCriteria) -> Self {
        Self { state: CgState::new(criteria), vectors: Vectors::zero(layout), scratch: Scratch::default() }
    }

    /// Starts a solve, with [`Solver::x`] as the first guess.
    ///
    /// Cost: about that of two iterations.
    pub fn begin(&mut self, comm: &mut Comm, operator: &impl Operator, b: RightHandSide) -> Result<()> {
        let Self { state, vectors, scratch } = self;
        vectors.load(operator, b);
        let largest = comm.all_reduce(vectors.r_max_norm(), f64::max)?;
        let scale = scale_for(largest);
        let b_norm = comm.all_reduce(vectors.r_sum_of_squares(scale), newt::sum)?.sqrt();
        for x in vectors.x_mut() {
            *x = if largest == 0.0 { 0.0 } else { *x * scale };
        }
        state.begin(&mut Ranks { comm, operator, b, vectors, scratch }, scale, b_norm)
    }

    /// Runs at most `budget` iterations. Returns the outcome if the solve has ended.
    ///
    /// Cost per iteration: one neighbour exchange and one all-reduce.
    pub fn advance(
        &mut self,
        comm: &mut Comm,
        operator: &impl Operator,
        b: RightHandSide,
        budget: u64,
    ) -> Result<Option<Outcome>> {
        let Self { state, vectors, scratch } = self;
        if state.outcome().is_some() {
            return Ok(state.outcome());
        }
        if scratch.s.is_empty() {
            vectors.multiply(operator, &mut scratch.s);
        }
        let outcome = state.advance(&mut Ranks { comm, operator, b, vectors, scratch }, budget)?;
        if outcome.is_some() {
            let inverse = state.inverse_scale();
            vectors.x_mut().iter_mut().for_each(|x| *x *= inverse);
        }
        Ok(outcome)
    }

    /// This rank's entries of the first guess before a solve, and of the solution after it.
    pub fn x(&self) -> &[f64] {
        self.vectors.x()
    }

    /// The same entries, for setting a first guess.
    pub fn x_mut(&mut self) -> &mut [f64] {
        self.vectors.x_mut()
    }
}

/// The vectors on BSP ranks, as one rank sees them.
struct Ranks<'a, A> {
    comm: &'a mut Comm,
    operator: &'a A,
    b: RightHandSide<'a>,
    vectors: &'a mut Vectors,
    scratch: &'a mut Scratch,
}

impl<A: Operator> CgVectors for Ranks<'_, A> {
    fn compute_residual(&mut self, scale: f64) -> Result<()> {
        let (layout, Scratch { s, outgoing }) = (self.operator.layout(), &mut *self.scratch);
        self.vectors.load(self.operator, self.b);
        let x = self.vectors.x();
        layout.pack(outgoing, |row| x[row]);
        layout.exchange(self.comm, outgoing, &mut self.vectors.p)?;
        self.vectors.subtract_product(self.operator, scale, s);
        Ok(())
    }

    fn sweep(&mut self, alpha: f64, beta: f64) -> Result<[f64; 5]> {
        let (layout, weights) = (self.operator.layout(), self.operator.inverse_diagonal());
        let (vectors, Scratch { s, outgoing }) = (&mut *self.vectors, &mut *self.scratch);
        // The neighbours need the new p before they multiply. Computing the rows to send in advance keeps the sweep
        // in one piece, but visits those rows twice, which pays only while they are few.
        let rest = if layout.sent() * 4 < layout.rows() {
            layout.pack(outgoing, |row| {
                vectors.next_direction((alpha, beta), s, row, weights.map_or(1.0, |weights| weights[row]))
            });
            SweepKind::Whole
        } else {
            vectors.sweep(self.operator, (alpha, beta), s, SweepKind::Updates);
            let p = &vectors.p[layout.own()];
            layout.pack(outgoing, |row| p[row]);
            SweepKind::Products
        };
        layout.exchange(self.comm, outgoing, &mut vectors.p)?;
        let mut sums = vectors.sweep(self.operator, (alpha, beta), s, rest);
        // Without a preconditioner, z·r equals r·r and is sent once.
        let distinct = if weights.is_some() { 5 } else { 4 };
        self.comm.all_reduce_slice(&mut sums[..distinct], newt::sum)?;
        sums[4] = sums[distinct - 1];
        Ok(sums)
    }

    fn scaled_residual(&mut self, scale: f64) -> Result<Option<ScaledResidual>> {
        let own = self.vectors.scaled_residual(self.operator, self.b, scale);
        Ok(own.map(|own| self.comm.all_reduce(own, ScaledResidual::merge)).transpose()?)
    }
}
