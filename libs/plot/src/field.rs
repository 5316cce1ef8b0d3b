//! A field on the unit square, as a colour map.

use std::io::{self, Write};

use crate::axis::{Axis, extent};
use crate::colour::Colour;
use crate::figure::{FRAME_HEIGHT, Figure, TOP, page_y, write_upright_title};

/// The most cells to draw along a side.
pub const MAX_SIDE: usize = 160;

const LEVELS: usize = 128;
const SCALE_WIDTH: f64 = 18.0;

/// What [`field`] draws.
pub struct Field<'a> {
    /// The heading.
    pub title: &'a str,
    /// A second, smaller line. It is not escaped, so it must hold no text from a user.
    pub note: &'a str,
    /// What the values are.
    pub quantity: &'a str,
    /// Where the cells start and end, along both axes.
    pub edges: &'a [f64],
    /// Row after row, from the least y.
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
    let scale = Axis::linear(plot.quantity, low, high);
    let level = |value: &f64| ((scale.fraction(*value) * LEVELS as f64) as usize).min(LEVELS - 1);
    let [x, y] = ["x", "y"].map(|name| Axis::linear(name, 0.0, 1.0));
    let beside_frame = 88.0 + scale.label_width();
    let figure = Figure { title: plot.title, note: plot.note, x, y, frame_width: FRAME_HEIGHT, beside_frame };
    figure.write(out, |out| {
        writeln!(out, r#"<g shape-rendering="crispEdges">"#)?;
        for (row, ends) in plot.values.chunks(plot.edges.len() - 1).zip(plot.edges.windows(2)) {
            let mut start = 0;
            for run in row.chunk_by(|a, b| level(a) == level(b)) {
                let across = [start, start + run.len()].map(|edge| figure.page_x(plot.edges[edge]));
                write_patch(out, across, [ends[0], ends[1]].map(|y| figure.page_y(y)), level(&run[0]))?;
                start += run.len();
            }
        }
        write_scale(out, figure.page_x(1.0) + 24.0, &scale)?;
        writeln!(out, "</g>")
    })
}

fn write_scale(out: &mut dyn Write, left: f64, scale: &Axis) -> io::Result<()> {
    let right = left + SCALE_WIDTH;
    for level in 0..LEVELS {
        let ends = [level, level + 1].map(|edge| TOP + FRAME_HEIGHT * (1.0 - edge as f64 / LEVELS as f64));
        write_patch(out, [left, right], ends, level)?;
    }
    for (value, label) in &scale.ticks {
        let y = page_y(scale, *value);
        writeln!(out, r##"<path d="M{right} {y:.1}h5" stroke="#555"/>"##)?;
        writeln!(out, r#"<text x="{}" y="{:.1}">{label}</text>"#, right + 8.0, y + 4.0)?;
    }
    write_upright_title(out, right + scale.label_width() + 30.0, scale)
}
