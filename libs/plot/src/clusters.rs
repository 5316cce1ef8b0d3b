//! The scatter plot of a clustering: points in the colours of their clusters.

use std::io::{self, Write};

use crate::axis::Axis;
use crate::colour::Colour;
use crate::figure::Figure;
use crate::projection::Projection;

/// The most points that a caller should give [`clusters`]. Of more, it should give a sample.
pub const MAX_POINTS: usize = 10_000;

/// With more clusters than this, their numbers would hide the points.
const MAX_NUMBERED_CLUSTERS: usize = 64;

/// What [`clusters`] draws.
#[derive(Clone, Copy, Debug)]
pub struct Clusters<'a> {
    /// The heading.
    pub title: &'a str,
    /// The name of each column.
    pub names: &'a [String],
    /// The points to show, as `[column][point]`.
    pub columns: &'a [Vec<f64>],
    /// The cluster of each of those points.
    pub clusters: &'a [u32],
    /// The medoids, as `[column][cluster]`.
    pub medoids: &'a [Vec<f64>],
    /// How many points the sample was drawn from.
    pub total_points: u64,
}

/// The points and the medoids in two dimensions, each as `[dimension][point]`, and the titles of those dimensions.
fn flatten(plot: &Clusters) -> ([Vec<f64>; 2], [Vec<f64>; 2], [String; 2]) {
    let name = |column: usize| plot.names.get(column).cloned().unwrap_or_default();
    match (plot.columns, plot.medoids) {
        ([x], [medoid_x]) => {
            let y = plot.clusters.iter().copied().map(f64::from).collect();
            let medoid_y = (0..medoid_x.len()).map(|cluster| cluster as f64).collect();
            ([x.clone(), y], [medoid_x.clone(), medoid_y], [name(0), "cluster".into()])
        }
        ([x, y], [medoid_x, medoid_y]) => {
            ([x.clone(), y.clone()], [medoid_x.clone(), medoid_y.clone()], [0, 1].map(name))
        }
        (columns, medoids) => {
            let projection = Projection::of(columns);
            let title = |i: usize| {
                let percent = 100.0 * projection.shares[i];
                format!("principal component {} ({percent:.0}% of the variance)", i + 1)
            };
            (projection.apply(columns), projection.apply(medoids), [0, 1].map(title))
        }
    }
}

fn note(plot: &Clusters) -> String {
    let (shown, total) = (plot.clusters.len() as u64, plot.total_points);
    let points = if shown < total { format!("A sample of {shown} of {total}") } else { total.to_string() };
    let noun = if total == 1 { "point" } else { "points" };
    let projected = match plot.columns.len() {
        0..=2 => String::new(),
        columns => format!(", projected from {columns} columns on two principal components"),
    };
    format!("{points} {noun}{projected}. Diamonds are medoids.")
}

/// Draws clusters and their medoids. One column is drawn against the cluster's number, and more than two are
/// projected on their first two principal components.
pub fn clusters(out: &mut dyn Write, plot: &Clusters) -> io::Result<()> {
    let (points, medoids, [x_title, y_title]) = flatten(plot);
    let mut axes = [0, 1].map(|i| Axis::around(points[i].iter().chain(&medoids[i]).copied()));
    if let ([_], [medoid_x]) = (plot.columns, plot.medoids) {
        axes[1] = Axis::whole(-0.5, medoid_x.len() as f64 - 0.5);
    }
    let (chart, note) = (Figure::chart(axes, 720.0), &note(plot));
    let figure = Figure { title: plot.title, note, axis_titles: [&x_title, &y_title], right_margin: 40.0 };
    let places = |[x, y]: &[Vec<f64>; 2]| -> Vec<_> {
        x.iter().zip(y).map(|(&x, &y)| (chart.x(x), chart.y(y))).collect()
    };
    figure.write(out, &chart, |out| {
        let radius = if plot.clusters.len() > 1000 { 1.8 } else { 3.2 };
        writeln!(out, r#"<g fill-opacity="0.75">"#)?;
        for ((x, y), &cluster) in places(&points).into_iter().zip(plot.clusters) {
            let colour = Colour::of_group(cluster as usize);
            writeln!(out, r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" fill="{colour}"/>"#)?;
        }
        writeln!(out, "</g>")?;
        write_medoids(out, &places(&medoids))
    })
}

fn write_medoids(out: &mut dyn Write, places: &[(f64, f64)]) -> io::Result<()> {
    for (cluster, (x, y)) in places.iter().enumerate() {
        let colour = Colour::of_group(cluster);
        writeln!(
            out,
            r##"<path class="medoid" d="M{x:.1} {y:.1}m0 -7l7 7 -7 7 -7 -7z" fill="{colour}" stroke="#000" stroke-width="1.5"/>"##
        )?;
        if places.len() <= MAX_NUMBERED_CLUSTERS {
            let text = format!(r#"<text x="{:.1}" y="{:.1}" font-weight="bold""#, x + 8.0, y - 6.0);
            writeln!(
                out,
                r##"{text} stroke="#fff" stroke-width="3">{cluster}</text>{text}>{cluster}</text>"##
            )?;
        }
    }
    Ok(())
}
