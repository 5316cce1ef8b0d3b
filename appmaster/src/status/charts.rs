//! The page's two charts, as inline SVG with one time axis.

use maud::{Markup, html};
use newt_protocol::{Activity, Event, RankTimeline};

use super::{Snapshot, figure_text};

const LEFT: f64 = 84.0;
const WIDTH: f64 = 700.0;
const CURVE_HEIGHT: f64 = 150.0;
const LANE_HEIGHT: f64 = 15.0;
const TOP: f64 = 10.0;
/// A rank that computes this much more than the median holds the others up.
const STRAGGLING: f64 = 1.25;

impl Snapshot {
    pub(super) fn curve(&self) -> Markup {
        let curve = &self.activity.curve;
        let (low, high) = curve
            .iter()
            .fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it.value), high.max(it.value)));
        let is_logarithmic = low > 0.0 && high / low > 100.0;
        let scale = |value: f64| if is_logarithmic { value.ln() } else { value / 2.0 };
        let range = (scale(high) - scale(low)).max(f64::MIN_POSITIVE);
        let y = |value| TOP + CURVE_HEIGHT * (scale(high) - scale(value)) / range;
        let points: String =
            curve.iter().map(|it| format!("{:.1},{:.1} ", self.x(it.seconds), y(it.value))).collect();
        let middle = if is_logarithmic { low.sqrt() * high.sqrt() } else { low.midpoint(high) };
        let drawing = html! {
            @for value in [low, middle, high] {
                path.grid d=(format!("M{LEFT},{:.1}h{WIDTH}", y(value))) {}
                text x=(LEFT - 8.0) y=(y(value) + 4.0) text-anchor="end" { (figure_text(value)) }
            }
            polyline.curve points=(points) {}
        };
        html! {
            h2 { (self.activity.figure) @if is_logarithmic { small { " on a logarithmic scale" } } }
            (self.chart("The program's figure over time", CURVE_HEIGHT, drawing))
        }
    }

    pub(super) fn timeline(&self) -> Markup {
        let Activity { lanes, slot_seconds, .. } = &self.activity;
        let mut times: Vec<_> = lanes.iter().map(|lane| lane.computing).collect();
        times.sort_by(f64::total_cmp);
        let median = times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
        let straggles = |lane: &RankTimeline| lane.computing > STRAGGLING * median + slot_seconds;
        let width = self.x(*slot_seconds) - LEFT;
        let drawing = html! {
            @for (row, lane) in lanes.iter().enumerate() {
                @let y = TOP + row as f64 * LANE_HEIGHT;
                g.straggler[straggles(lane)] {
                    title { (format!("{}: {:.1} s computing, {:.1} s waiting", lane.container, lane.computing, lane.waiting)) }
                    text x=(LEFT - 8.0) y=(y + 11.0) text-anchor="end" { "rank " (lane.rank) }
                    @for (slot, percent) in lane.slots.iter().enumerate() {
                        @if let Some(percent) = percent {
                            rect x=(format!("{:.1}", LEFT + slot as f64 * width)) y=(y) width=(format!("{:.1}", width - 0.5))
                                height=(LANE_HEIGHT - 2.0) fill-opacity=(format!("{:.2}", 0.08 + 0.0092 * f64::from(*percent))) {}
                        }
                    }
                    text x=(LEFT + WIDTH + 8.0) y=(y + 11.0) {
                        (format!("{:.0}%", 100.0 * lane.computing / (lane.computing + lane.waiting).max(f64::MIN_POSITIVE)))
                        @if straggles(lane) { " straggler" }
                    }
                }
            }
        };
        html! {
            h2 { "Ranks" small {
                " dark where they compute, light where they wait"
                @if self.summary.ranks.is_some_and(|ranks| ranks as usize > lanes.len()) { "; the busiest of each group" }
            } }
            (self.chart("Each rank's share of computing over time", lanes.len() as f64 * LANE_HEIGHT, drawing))
        }
    }

    fn chart(&self, label: &str, height: f64, drawing: Markup) -> Markup {
        let (span, bottom) = (self.span(), TOP + height);
        let marks = self.events.iter().filter_map(|logged| {
            let class = match logged.event {
                Event::CheckpointCommitted { .. } => "checkpoint",
                Event::ContainerLost { .. } => "loss",
                _ => return None,
            };
            Some((class, logged.time - self.activity.since))
                .filter(|(_, seconds)| (0.0..=span).contains(seconds))
        });
        html! {
            svg viewBox=(format!("0 0 890 {}", bottom + 26.0)) role="img" aria-label=(label) {
                (drawing)
                @for (class, seconds) in marks {
                    path class=(class) d=(format!("M{:.1},{}V{}", self.x(seconds), if class == "loss" { 0.0 } else { bottom }, bottom + 7.0)) {
                        title { (class) }
                    }
                }
                @for seconds in (0..=4).map(|quarter| span * f64::from(quarter) / 4.0) {
                    text x=(self.x(seconds)) y=(bottom + 20.0) text-anchor="middle" { (format!("{seconds:.*} s", usize::from(span < 40.0))) }
                }
            }
        }
    }

    /// The seconds that the charts cover.
    fn span(&self) -> f64 {
        let Activity { lanes, slot_seconds, curve, .. } = &self.activity;
        let ends = lanes.iter().map(|lane| lane.slots.len() as f64 * slot_seconds);
        ends.chain(curve.last().map(|last| last.seconds)).fold(0.25, f64::max)
    }

    fn x(&self, seconds: f64) -> f64 {
        LEFT + WIDTH * seconds / self.span()
    }
}
