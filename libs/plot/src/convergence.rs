//! The plot of a solver's residual by iteration.

use std::io::{self, Write};

use crate::axis::Axis;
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
    let y = Axis::decades(points.iter().map(|point| point.1).chain([tolerance, 1.0]));
    let chart = Figure::chart([Axis::whole(0.0, iterations.max(1) as f64), y], 720.0);
    let note =
        &format!("{last:.2e} at iteration {iterations}. The dashed line is the tolerance, {tolerance:e}.");
    let figure = Figure { title, note, axis_titles: ["iteration", "relative residual"], right_margin: 40.0 };
    figure.write(out, &chart, |out| {
        let (left, y, width, colour) = (chart.x(0.0), chart.y(tolerance), chart.size[0], Colour::of_group(0));
        writeln!(out, r##"<path d="M{left} {y:.1}h{width}" stroke="#555" stroke-dasharray="6 4"/>"##)?;
        let line = chart.line(points.iter().map(|&(x, y)| (x as f64, y)), colour);
        writeln!(out, "{line}{}", chart.marker((iterations as f64, last), colour))
    })
}
