//! Axes with round ticks.

/// Values beyond this are drawn at the edge, so that no span overflows.
const LARGEST: f64 = 1e300;
/// A span is at least this share of its values' size, which keeps the labels short.
const NARROWEST: f64 = 1e-9;
const MOST_STEPS: f64 = 8.0;
const DIGIT_WIDTH: f64 = 8.0;

pub(crate) struct Axis {
    pub title: String,
    low: f64,
    high: f64,
    /// Each tick's value and label.
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis from exactly `low` to `high`, unless those are too close to tell apart.
    pub fn linear(title: &str, low: f64, high: f64) -> Axis {
        Axis::stepped(title, low, high, 0.0)
    }

    /// An axis whose ticks are whole numbers.
    pub fn whole(title: &str, low: f64, high: f64) -> Axis {
        Axis::stepped(title, low, high, 1.0)
    }

    /// An axis that holds `values` with a margin.
    pub fn around(title: &str, values: impl Iterator<Item = f64>) -> Axis {
        let (low, high) = extent(values);
        let margin = 0.04 * (high - low);
        Axis::linear(title, low - margin, high + margin)
    }

    fn stepped(title: &str, low: f64, high: f64, least_step: f64) -> Axis {
        let size = low.abs().max(high.abs());
        let (low, high) = match high - low {
            _ if size < 1.0 / LARGEST => (-1.0, 1.0),
            0.0 => (low - size / 10.0, high + size / 10.0),
            span if span < size * NARROWEST => (low - size * NARROWEST, high + size * NARROWEST),
            _ => (low, high),
        };
        let least = ((high - low) / MOST_STEPS).max(least_step);
        let exponent = libm::log10(least).floor() as i32;
        let steps = [(1.0, exponent), (2.0, exponent), (5.0, exponent)];
        let value = |(digit, exponent): (f64, i32)| digit * libm::exp10(exponent.into());
        let step = steps.into_iter().find(|&step| value(step) >= least).unwrap_or((1.0, exponent + 1));
        // The slack keeps a tick that rounding has put just outside.
        let multiples = (low / value(step) - 1e-4).ceil() as i64..=(high / value(step) + 1e-4).floor() as i64;
        let is_plain = (1e-3..1e7).contains(&low.abs().max(high.abs()));
        let ticks = multiples.map(|multiple| {
            let digits = multiple * step.0 as i64;
            // Parsing gives the double nearest to the round number, which then prints short.
            let at: f64 = format!("{digits}e{}", step.1).parse().unwrap_or_default();
            let decimals = (-step.1).max(0) as usize;
            (at, if is_plain { format!("{at:.decimals$}") } else { scientific(at) })
        });
        Axis { title: title.into(), low, high, ticks: ticks.collect() }
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub fn fraction(&self, value: f64) -> f64 {
        let fraction = (value - self.low) / (self.high - self.low);
        if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) }
    }

    /// The room that the longest label takes on the page.
    pub fn label_width(&self) -> f64 {
        DIGIT_WIDTH * self.ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0) as f64
    }
}

fn scientific(value: f64) -> String {
    if value == 0.0 { "0".into() } else { format!("{value:e}") }
}

/// The least and the greatest of the finite values, or zeros.
pub(crate) fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let values = values.filter(|value| value.is_finite()).map(|value| value.clamp(-LARGEST, LARGEST));
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(Axis::linear("", 0.0, 1.0)), "0.0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(Axis::linear("", -7.0, 117.0)), "0 20 40 60 80 100");
        assert_eq!(labels(Axis::linear("", -1e-20, 2e-20)), "-1e-20 -5e-21 0 5e-21 1e-20 1.5e-20 2e-20");
        assert_eq!(labels(Axis::whole("", -0.5, 2.5)), "0 1 2");
    }

    #[test]
    fn any_values_get_a_few_short_distinct_ticks() {
        let values = [0.0, 5e-324, -1e-299, 1.0, 1.0 + f64::EPSILON, -3e9, f64::MAX, f64::MIN, f64::NAN];
        for pair in values.iter().flat_map(|&a| values.map(|b| [a, b])) {
            let axis = Axis::around("", pair.into_iter());
            assert!(
                (2..=9).contains(&axis.ticks.len()) && axis.label_width() <= 19.0 * DIGIT_WIDTH,
                "{pair:?}"
            );
            assert!(axis.ticks.is_sorted_by(|a, b| axis.fraction(a.0) < axis.fraction(b.0) && a.1 != b.1));
        }
    }
}
