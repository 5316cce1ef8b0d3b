//! A solver's residual by iteration.

use std::io::{self, Write};

use crate::axis::{Axis, extent};
use crate::colour::Colour;
use crate::figure::Figure;

/// Draws relative residuals on a logarithmic scale. `points` are iterations with their residuals, in order.
pub fn convergence(
    out: &mut dyn Write,
    title: &str,
    points: &[(u64, f64)],
    tolerance: f64,
) -> io::Result<()> {
    let (iterations, last) = points.last().copied().unwrap_or_default();
    // A residual of zero has no logarithm, and is drawn at the foot of the axis.
    let (low, high) = extent(points.iter().map(|point| point.1).chain([tolerance, 1.0]).map(libm::log10));
    let mut y = Axis::whole("relative residual", (low - 0.1).floor(), (high + 0.1).ceil());
    y.ticks.iter_mut().for_each(|(_, label)| label.insert_str(0, "1e"));
    let x = Axis::whole("iteration", 0.0, iterations.max(1) as f64);
    let note =
        format!("{last:.2e} at iteration {iterations}. The dashed line is the tolerance, {tolerance:e}.");
    let figure = Figure { title, note: &note, x, y, frame_width: 720.0, beside_frame: 40.0 };
    let place =
        |(iteration, residual)| (figure.page_x(iteration as f64), figure.page_y(libm::log10(residual)));
    figure.write(out, |out| {
        let ((left, level), width, colour) = (place((0, tolerance)), figure.frame_width, Colour::of_group(0));
        writeln!(out, r##"<path d="M{left} {level:.1}h{width}" stroke="#555" stroke-dasharray="6 4"/>"##)?;
        write!(
            out,
            r#"<polyline fill="none" stroke="{colour}" stroke-width="1.5" stroke-linejoin="round" points=""#
        )?;
        points.iter().copied().map(place).try_for_each(|(x, y)| write!(out, "{x:.1},{y:.1} "))?;
        let (x, y) = place((iterations, last));
        writeln!(out, r#""/><circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="{colour}"/>"#)
    })
}
