//! Plots, as SVG files that need nothing else. The same data gives the same bytes on any machine.

mod axis;
mod clusters;
mod colour;
mod convergence;
mod field;
mod figure;
mod projection;

pub use self::clusters::{Clusters, MAX_POINTS, clusters};
pub use self::convergence::convergence;
pub use self::field::{Field, MAX_SIDE, field};
