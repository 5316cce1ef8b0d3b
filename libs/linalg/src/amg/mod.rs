//! Algebraic multigrid (AMG), distributed in both set-up and cycle.
//!
//! The set-up works in double precision. From each level's matrix A it derives an *interpolation* P, by [`classical`]
//! coarsening or by [`aggregation`], and the next level's matrix PᵀAP. The [`cycle`] runs in single precision, on copies
//! of those matrices that are scaled to a unit diagonal and stored in slices.

mod aggregation;
mod classical;
mod coarse_grid;
mod coarsening;
mod cycle;
mod galerkin;
mod setup;
mod sliced;
mod smoother;
mod weights;

pub use aggregation::Modes;
pub use cycle::Hierarchy;
pub use setup::{aggregated, ruge_stueben};
