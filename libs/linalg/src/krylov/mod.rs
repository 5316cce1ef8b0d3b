//! Preconditioned Krylov methods on BSP ranks, for any [`Operator`] and [`Preconditioner`].
//!
//! A method only takes steps. When to stop, to restart or to give up is the caller's decision.

mod bicgstab;
mod cg;
mod context;
mod gmres;
pub mod vectors;

pub use bicgstab::BiCgStab;
pub use cg::Cg;
pub use context::{Context, Health, Iterate, Operator, Preconditioner, Workspace};
pub use gmres::gmres_cycle;
