//! A line per engine on two logarithmic axes, as inline SVG.

use maud::{Markup, html};

use crate::runs::EngineName;

const LEFT: f64 = 56.0;
const TOP: f64 = 10.0;
const WIDTH: f64 = 350.0;
const HEIGHT: f64 = 220.0;
const MARGIN: f64 = 20.0;

pub(super) struct Point {
    pub engine: EngineName,
    pub x: f64,
    pub y: f64,
}

/// `points` are positive, and ascend within each engine.
pub(super) fn chart(title: &str, x_name: &str, points: &[Point]) -> Markup {
    let mut xs: Vec<_> = points.iter().map(|point| point.x).collect();
    xs.sort_by(f64::total_cmp);
    xs.dedup();
    let (Some(first), Some(last)) = (xs.first(), xs.last()) else { return html! {} };
    let x = |value: f64| {
        let share = if xs.len() == 1 { 0.5 } else { (value / first).ln() / (last / first).ln() };
        (LEFT + MARGIN + (WIDTH - 2.0 * MARGIN) * share).round()
    };
    let ys = ticks(points.iter().map(|point| point.y));
    let (low, high) = (ys[0], ys[ys.len() - 1]);
    let y = |value: f64| (TOP + HEIGHT * (high / value).ln() / (high / low).ln()).round();
    let mut engines: Vec<_> = points.iter().map(|point| point.engine).collect();
    engines.sort();
    engines.dedup();
    html! {
        figure {
            figcaption { (title) }
            svg role="img" aria-label=(title) viewBox=(format!("0 0 {} {}", LEFT + WIDTH + 10.0, TOP + HEIGHT + 40.0)) {
                @for &tick in &ys {
                    path.grid d=(format!("M{LEFT},{}h{WIDTH}", y(tick))) {}
                    text x=(LEFT - 6.0) y=(y(tick) + 4.0) text-anchor="end" { (tick) }
                }
                @for &tick in &xs {
                    text x=(x(tick)) y=(TOP + HEIGHT + 17.0) text-anchor="middle" { (tick) }
                }
                text x=(LEFT + WIDTH / 2.0) y=(TOP + HEIGHT + 35.0) text-anchor="middle" { (x_name) }
                @for engine in engines {
                    @let own = || points.iter().filter(|point| point.engine == engine);
                    g class=(engine) {
                        polyline points=(String::from_iter(own().map(|it| format!("{},{} ", x(it.x), y(it.y))))) {}
                        @for point in own() {
                            circle cx=(x(point.x)) cy=(y(point.y)) r="4" { title { (engine) ": " (super::figure(point.y)) } }
                        }
                    }
                }
            }
        }
    }
}

/// At least two round numbers, from below the least value to above the greatest.
fn ticks(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let (low, high) = values.fold((f64::MAX, 0.0f64), |(low, high), value| (low.min(value), high.max(value)));
    let digits: &[u8] = if high / low > 100.0 { &[1] } else { &[1, 2, 5] };
    let round = (-12..12)
        .flat_map(|power| digits.iter().flat_map(move |digit| format!("{digit}e{power}").parse::<f64>()));
    let round: Vec<_> = round.collect();
    let first = round.partition_point(|&tick| tick <= low).clamp(1, round.len() - 1) - 1;
    round[first..=round.partition_point(|&tick| tick < high).clamp(first + 1, round.len() - 1)].to_vec()
}
