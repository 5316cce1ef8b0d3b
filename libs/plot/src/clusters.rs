//! Points in the colours of their clusters.

use std::io::{self, Write};

use crate::axis::Axis;
use crate::colour::Colour;
use crate::figure::Figure;
use crate::projection::Projection;

/// How large a sample to bring to [`clusters`].
pub const MAX_POINTS: usize = 10_000;

/// With more clusters than this, their numbers would hide the points.
const MOST_NUMBERED: usize = 64;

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
    /// How many points the sample stands for.
    pub total_points: u64,
}

/// The points and the medoids in two dimensions.
struct View {
    points: [Vec<f64>; 2],
    medoids: [Vec<f64>; 2],
    axes: [Axis; 2],
}

impl View {
    fn framed(points: [Vec<f64>; 2], medoids: [Vec<f64>; 2], titles: [String; 2]) -> View {
        let axes = [0, 1].map(|i| Axis::around(&titles[i], points[i].iter().chain(&medoids[i]).copied()));
        View { points, medoids, axes }
    }

    fn of(plot: &Clusters) -> View {
        let name = |column: usize| plot.names.get(column).cloned().unwrap_or_default();
        match (plot.columns, plot.medoids) {
            ([x], [centres]) => {
                let rows = plot.clusters.iter().copied().map(f64::from).collect();
                let medoids = [centres.clone(), (0..centres.len()).map(|cluster| cluster as f64).collect()];
                let mut view = View::framed([x.clone(), rows], medoids, [0, 1].map(name));
                view.axes[1] = Axis::whole("cluster", -0.5, centres.len() as f64 - 0.5);
                view
            }
            ([x, y], [centre_x, centre_y]) => {
                View::framed([x.clone(), y.clone()], [centre_x.clone(), centre_y.clone()], [0, 1].map(name))
            }
            (columns, medoids) => {
                let projection = Projection::of(columns);
                let titles = [0, 1].map(|i| {
                    format!(
                        "principal component {} ({:.0}% of the variance)",
                        i + 1,
                        100.0 * projection.shares[i]
                    )
                });
                View::framed(projection.apply(columns), projection.apply(medoids), titles)
            }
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
    let View { points, medoids, axes: [x, y] } = View::of(plot);
    let figure =
        Figure { title: plot.title, note: &note(plot), x, y, frame_width: 720.0, beside_frame: 40.0 };
    let places = |[x, y]: &[Vec<f64>; 2]| -> Vec<_> {
        x.iter().zip(y).map(|(&x, &y)| (figure.page_x(x), figure.page_y(y))).collect()
    };
    figure.write(out, |out| {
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
        if places.len() <= MOST_NUMBERED {
            let text = format!(r#"<text x="{:.1}" y="{:.1}" font-weight="bold""#, x + 8.0, y - 6.0);
            writeln!(
                out,
                r##"{text} stroke="#fff" stroke-width="3">{cluster}</text>{text}>{cluster}</text>"##
            )?;
        }
    }
    Ok(())
}
