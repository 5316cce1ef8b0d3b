//! Scales, ticks and SVG figures. The same data gives the same bytes on any machine.
//!
//! [`convergence()`], [`field()`] and [`clusters()`] write whole SVG files. An HTML page draws a [`Chart`] inline.

mod axis;
mod chart;
mod clusters;
mod colour;
mod convergence;
mod field;
mod figure;
mod projection;

pub use self::axis::{Axis, Scale, extent};
pub use self::chart::Chart;
pub use self::clusters::{Clusters, MAX_POINTS, clusters};
pub use self::convergence::convergence;
pub use self::field::{Field, MAX_SIDE_CELLS, field};
