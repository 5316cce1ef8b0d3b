//! The plot of a field on the unit square, as a colour map.

use std::io::{self, Write};

use crate::axis::{Axis, extent};
use crate::chart::Chart;
use crate::colour::Colour;
use crate::figure::{CHART_HEIGHT, Figure, write_vertical_title};

/// The most cells to draw along a side.
pub const MAX_SIDE_CELLS: usize = 160;

/// How many colours the map has.
const LEVELS: usize = 128;
const SCALE_WIDTH: f64 = 18.0;

/// What [`field`] draws.
pub struct Field<'a> {
    /// The heading.
    pub title: &'a str,
    /// A second, smaller line. It is not escaped, so it must hold no text from a user.
    pub note: &'a str,
    /// The title of the colour scale.
    pub quantity: &'a str,
    /// Where the cells start and end, along both axes.
    pub edges: &'a [f64],
    /// The cells' values, row after row from the bottom.
    pub values: &'a [f64],
}

fn write_patch(
    out: &mut dyn Write,
    [left, right]: [f64; 2],
    [bottom, top]: [f64; 2],
    level: usize,
) -> io::Result<()> {
    let colour = Colour::of_heat(level as f64 / (LEVELS - 1) as f64);
    writeln!(out, r#"<path d="M{left:.1} {top:.1}H{right:.1}V{bottom:.1}H{left:.1}z" fill="{colour}"/>"#)
}

/// Draws a field as a colour map, with its scale beside it.
pub fn field(out: &mut dyn Write, plot: &Field) -> io::Result<()> {
    let (low, high) = extent(plot.values.iter().copied());
    let scale = Axis::linear(low, high);
    let level = |value: &f64| ((scale.fraction(*value) * LEVELS as f64) as usize).min(LEVELS - 1);
    let chart = Figure::chart([Axis::linear(0.0, 1.0), Axis::linear(0.0, 1.0)], CHART_HEIGHT);
    let right_margin = 88.0 + scale.label_width();
    Figure { title: plot.title, note: plot.note, axis_titles: ["x", "y"], right_margin }.write(
        out,
        &chart,
        |out| {
            writeln!(out, r#"<g shape-rendering="crispEdges">"#)?;
            for (row, ends) in plot.values.chunks(plot.edges.len() - 1).zip(plot.edges.windows(2)) {
                let mut start = 0;
                for run in row.chunk_by(|a, b| level(a) == level(b)) {
                    let across = [start, start + run.len()].map(|edge| chart.x(plot.edges[edge]));
                    write_patch(out, across, [ends[0], ends[1]].map(|y| chart.y(y)), level(&run[0]))?;
                    start += run.len();
                }
            }
            write_scale(out, &chart, &scale, plot.quantity)?;
            writeln!(out, "</g>")
        },
    )
}

fn write_scale(out: &mut dyn Write, chart: &Chart, scale: &Axis, title: &str) -> io::Result<()> {
    let left = chart.x(1.0) + 24.0;
    let right = left + SCALE_WIDTH;
    for level in 0..LEVELS {
        let ends = [level, level + 1].map(|edge| chart.y_at(edge as f64 / LEVELS as f64));
        write_patch(out, [left, right], ends, level)?;
    }
    for (fraction, label) in &scale.ticks {
        let y = chart.y_at(*fraction);
        writeln!(out, r##"<path d="M{right} {y:.1}h5" stroke="#555"/>"##)?;
        writeln!(out, r#"<text x="{}" y="{:.1}">{label}</text>"#, right + 8.0, y + 4.0)?;
    }
    write_vertical_title(out, chart, right + scale.label_width() + 30.0, title)
}
