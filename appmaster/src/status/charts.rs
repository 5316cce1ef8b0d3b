//! The status page's two charts, as inline SVG with one time axis: the program's figure, and the ranks' timeline.

use maud::{Markup, PreEscaped, html};
use newt_plot::{Axis, Chart, Scale, extent};
use newt_protocol::{Activity, Event, RankTimeline};

use super::{Snapshot, figure_text};

const LEFT: f64 = 84.0;
const WIDTH: f64 = 700.0;
const CURVE_HEIGHT: f64 = 150.0;
const LANE_HEIGHT: f64 = 15.0;
const TOP: f64 = 10.0;
/// A rank is a straggler if it computes for this many times as long as the median rank.
const STRAGGLER_RATIO: f64 = 1.25;

impl Snapshot {
    /// The figure that the program reports with its progress, such as a residual, over time.
    pub(super) fn curve(&self) -> Markup {
        let curve = &self.activity.curve;
        let (low, high) = extent(curve.iter().map(|sample| sample.value));
        let (scale, middle) = match low > 0.0 && high / low > 100.0 {
            true => (Scale::Logarithmic, low.sqrt() * high.sqrt()),
            false => (Scale::Linear, low.midpoint(high)),
        };
        let y = Axis::new(scale, low, high).with_ticks(&[low, middle, high], figure_text);
        let chart = self.chart(y, CURVE_HEIGHT);
        let line = chart.line(curve.iter().map(|sample| (sample.seconds, sample.value)), "currentColor");
        html! {
            h2 { (self.activity.figure) @if scale == Scale::Logarithmic { small { " on a logarithmic scale" } } }
            (self.svg("The program's figure over time", &chart, PreEscaped(line)))
        }
    }

    /// A row for each rank, shaded by the share of each time slot that the rank spent computing.
    pub(super) fn timeline(&self) -> Markup {
        let Activity { lanes, slot_seconds, .. } = &self.activity;
        let mut times: Vec<_> = lanes.iter().map(|lane| lane.computing).collect();
        times.sort_by(f64::total_cmp);
        let median = times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
        let straggles = |lane: &RankTimeline| lane.computing > STRAGGLER_RATIO * median + slot_seconds;
        let chart = self.chart(Axis::new(Scale::Linear, 0.0, 1.0), lanes.len() as f64 * LANE_HEIGHT);
        let width = WIDTH * slot_seconds / self.span();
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
            (self.svg("Each rank's share of computing over time", &chart, drawing))
        }
    }

    /// A chart with the shared time axis.
    fn chart(&self, y: Axis, height: f64) -> Chart {
        let span = self.span();
        let ticks = [0.0, 0.25, 0.5, 0.75, 1.0].map(|fraction| fraction * span);
        let label = |seconds| format!("{seconds:.*} s", usize::from(span < 40.0));
        let time = Axis::new(Scale::Linear, 0.0, span).with_ticks(&ticks, label);
        Chart { axes: [time, y], origin: [LEFT, TOP], size: [WIDTH, height] }
    }

    /// The chart's grid, then `drawing`, and then a mark for each checkpoint and each lost container.
    fn svg(&self, label: &str, chart: &Chart, drawing: Markup) -> Markup {
        let (span, bottom) = (self.span(), TOP + chart.size[1]);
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
                g.grid { (PreEscaped(chart.grid())) }
                (drawing)
                @for (class, seconds) in marks {
                    path class=(class) d=(format!("M{:.1},{}V{}", chart.x(seconds), if class == "loss" { 0.0 } else { bottom }, bottom + 7.0)) {
                        title { (class) }
                    }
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
}
