//! The distributed conjugate gradient method (CG), and the operators that it runs on.
//!
//! [`CgState`] makes the method's decisions and has a [`CgVectors`] do the arithmetic. [`Solver`] joins the two on
//! BSP ranks. A MapReduce program implements [`CgVectors`] with the same [`Vectors`], and each part acts as a rank.
//! The names follow the textbook: r is the residual, z = M⁻¹r for a preconditioner M, p is the direction, and s = Ap.

mod aligned;
mod history;
mod lanes;
mod layout;
mod line_sweep;
mod lines;
mod mirror;
mod operator;
mod pass;
mod prefetch;
mod scaled;
mod slices;
mod solver;
mod state;
mod stencil;
mod stored;
mod sweep;
#[cfg(test)]
mod tests;
mod vectors;

pub(crate) use history::History;
pub use layout::{GhostRequests, Layout};
pub use lines::Lines;
pub use operator::{Extent, Operator};
pub use scaled::ScaledResidual;
pub use solver::{Solver, iterations_per_stage};
pub use state::{CgState, CgVectors, Outcome, StoppingCriteria, scale_for};
pub(crate) use state::{MAX_STALLS, MIN_BETA, MIN_RESIDUAL};
pub use stencil::{Cube, Stencil};
pub use stored::StoredMatrix;
pub use sweep::SweepKind;
pub use vectors::{Product, RightHandSide, Vectors, max_norm};
