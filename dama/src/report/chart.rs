//! The report's charts: a line for each engine on two logarithmic axes, as inline SVG.

use std::collections::BTreeSet;

use maud::{Markup, PreEscaped, html};
use newt_plot::{Axis, Chart, Scale};

use crate::runs::EngineName;

/// One measurement of one engine.
pub(super) struct Point {
    pub engine: EngineName,
    pub x: f64,
    pub y: f64,
}

/// Draws `points`, which must be positive. Each engine's points must ascend in x.
pub(super) fn chart(title: &str, x_name: &str, points: &[Point]) -> Markup {
    let mut xs: Vec<_> = points.iter().map(|point| point.x).collect();
    xs.sort_by(f64::total_cmp);
    xs.dedup();
    let (Some(first), Some(last)) = (xs.first(), xs.last()) else { return html! {} };
    let margin = (last / first).powf(0.07).max(1.01);
    let x = Axis::new(Scale::Logarithmic, first / margin, last * margin).with_ticks(&xs, |x| x.to_string());
    let y = Axis::logarithmic(points.iter().map(|point| point.y));
    let chart = Chart { axes: [x, y], origin: [56.0, 10.0], size: [350.0, 220.0] };
    html! {
        figure {
            figcaption { (title) }
            svg role="img" aria-label=(title) viewBox="0 0 416 270" {
                g.grid { (PreEscaped(chart.grid())) }
                text x="231" y="265" text-anchor="middle" { (x_name) }
                @for engine in BTreeSet::from_iter(points.iter().map(|point| point.engine)) {
                    @let own = points.iter().filter(|point| point.engine == engine).map(|point| (point.x, point.y));
                    g class=(engine) {
                        (PreEscaped(chart.line(own.clone(), "currentColor")))
                        @for (x, y) in own {
                            g { title { (engine) ": " (super::figure(y)) } (PreEscaped(chart.marker((x, y), "currentColor"))) }
                        }
                    }
                }
            }
        }
    }
}
