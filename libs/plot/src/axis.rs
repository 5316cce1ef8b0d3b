//! Linear and logarithmic axes, and the choice of their ticks.

/// Values of a greater magnitude are drawn at the edge, so that no span overflows.
const MAX_MAGNITUDE: f64 = 1e300;
/// An axis spans at least this fraction of its values' magnitude, which keeps the labels short.
const MIN_RELATIVE_SPAN: f64 = 1e-9;
const MAX_TICK_INTERVALS: f64 = 8.0;
const DIGIT_WIDTH: f64 = 8.0;

/// How values are spaced along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// Equal differences have equal lengths.
    Linear,
    /// Equal ratios have equal lengths. Zero and negative values lie at the low end.
    Logarithmic,
}

impl Scale {
    fn apply(self, value: f64) -> f64 {
        if self == Scale::Logarithmic { libm::log10(value) } else { value }
    }
}

/// A range of values, with labelled ticks.
pub struct Axis {
    scale: Scale,
    /// The low and the high end, after [`Scale::apply`].
    ends: [f64; 2],
    /// Each tick's [fraction](Axis::fraction) and label.
    pub(crate) ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis from `low` to `high`, without ticks.
    pub fn new(scale: Scale, low: f64, high: f64) -> Axis {
        Axis { scale, ends: [scale.apply(low), scale.apply(high)], ticks: Vec::new() }
    }

    /// Gives the axis a tick at each of `values`.
    pub fn with_ticks(self, values: &[f64], label: impl Fn(f64) -> String) -> Axis {
        Axis { ticks: values.iter().map(|&value| (self.fraction(value), label(value))).collect(), ..self }
    }

    /// A linear axis with round ticks, from exactly `low` to `high` unless they are too close to tell apart.
    pub(crate) fn linear(low: f64, high: f64) -> Axis {
        Axis::with_round_ticks(low, high, 0.0)
    }

    /// A linear axis whose ticks are whole numbers.
    pub(crate) fn whole(low: f64, high: f64) -> Axis {
        Axis::with_round_ticks(low, high, 1.0)
    }

    /// A linear axis that holds `values` with a margin.
    pub(crate) fn around(values: impl Iterator<Item = f64>) -> Axis {
        let (low, high) = extent(values);
        let margin = 0.04 * (high - low);
        Axis::linear(low - margin, high + margin)
    }

    /// A logarithmic axis that holds `values` with a margin. Its ends and ticks are powers of ten.
    pub(crate) fn decades(values: impl Iterator<Item = f64>) -> Axis {
        let (low, high) = extent(values.map(libm::log10));
        let mut exponents = Axis::whole((low - 0.1).floor(), (high + 0.1).ceil());
        exponents.ticks.iter_mut().for_each(|(_, label)| label.insert_str(0, "1e"));
        Axis { scale: Scale::Logarithmic, ..exponents }
    }

    /// A logarithmic axis between round numbers that enclose `values`. Its ticks are powers of ten, and also
    /// twice and five times those if the values span no more than two decades.
    pub fn logarithmic(values: impl Iterator<Item = f64>) -> Axis {
        let (low, high) = extent(values);
        let digits: &[i64] = if high / low > 100.0 { &[1] } else { &[1, 2, 5] };
        let ticks = (-12..12).flat_map(|exponent| digits.iter().map(move |&digit| decimal(digit, exponent)));
        let ticks = Vec::from_iter(ticks);
        let first = ticks.partition_point(|&tick| tick <= low).clamp(1, ticks.len() - 1) - 1;
        let last = ticks.partition_point(|&tick| tick < high).clamp(first + 1, ticks.len() - 1);
        let axis = Axis::new(Scale::Logarithmic, ticks[first], ticks[last]);
        axis.with_ticks(&ticks[first..=last], |tick| tick.to_string())
    }

    /// A linear axis whose ticks are the multiples of a step, which is 1, 2 or 5 times a power of ten.
    fn with_round_ticks(low: f64, high: f64, min_step: f64) -> Axis {
        let size = low.abs().max(high.abs());
        let min_span = size * MIN_RELATIVE_SPAN;
        let (low, high) = match high - low {
            _ if size < 1.0 / MAX_MAGNITUDE => (-1.0, 1.0),
            0.0 => (low - size / 10.0, high + size / 10.0),
            span if span < min_span => (low - min_span, high + min_span),
            _ => (low, high),
        };
        let min_step = ((high - low) / MAX_TICK_INTERVALS).max(min_step);
        let exponent = libm::log10(min_step).floor() as i32;
        let steps = [(1, exponent), (2, exponent), (5, exponent)];
        let value = |(digit, exponent): (i64, i32)| digit as f64 * libm::exp10(exponent.into());
        let step = steps.into_iter().find(|&step| value(step) >= min_step).unwrap_or((1, exponent + 1));
        // The slack of 1e-4 keeps a tick that rounding has put just outside the axis.
        let multiples = (low / value(step) - 1e-4).ceil() as i64..=(high / value(step) + 1e-4).floor() as i64;
        let ticks = Vec::from_iter(multiples.map(|multiple| decimal(multiple * step.0, step.1)));
        let (is_plain, decimals) =
            ((1e-3..1e7).contains(&low.abs().max(high.abs())), (-step.1).max(0) as usize);
        let label = |tick: f64| if is_plain { format!("{tick:.decimals$}") } else { scientific(tick) };
        Axis::new(Scale::Linear, low, high).with_ticks(&ticks, label)
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub(crate) fn fraction(&self, value: f64) -> f64 {
        let fraction = (self.scale.apply(value) - self.ends[0]) / (self.ends[1] - self.ends[0]);
        if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) }
    }

    /// The width of the longest label, in pixels.
    pub(crate) fn label_width(&self) -> f64 {
        DIGIT_WIDTH * self.ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0) as f64
    }
}

/// `digits` times ten to the `exponent`. Unlike multiplying, parsing gives the nearest double, which prints short.
fn decimal(digits: i64, exponent: i32) -> f64 {
    format!("{digits}e{exponent}").parse().unwrap_or_default()
}

fn scientific(value: f64) -> String {
    if value == 0.0 { "0".into() } else { format!("{value:e}") }
}

/// The least and the greatest of the finite values, or zeros if there are none.
pub fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let values =
        values.filter(|value| value.is_finite()).map(|value| value.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE));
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
        assert_eq!(labels(Axis::linear(0.0, 1.0)), "0.0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(Axis::linear(-7.0, 117.0)), "0 20 40 60 80 100");
        assert_eq!(labels(Axis::linear(-1e-20, 2e-20)), "-1e-20 -5e-21 0 5e-21 1e-20 1.5e-20 2e-20");
        assert_eq!(labels(Axis::whole(-0.5, 2.5)), "0 1 2");
        assert_eq!(labels(Axis::decades([0.0, 0.02, 1.0].into_iter())), "1e-2 1e-1 1e0 1e1");
        assert_eq!(labels(Axis::logarithmic([0.3, 4.0].into_iter())), "0.2 0.5 1 2 5");
    }

    #[test]
    fn any_values_get_a_few_short_distinct_ticks() {
        let values = [0.0, 5e-324, -1e-299, 1.0, 1.0 + f64::EPSILON, -3e9, f64::MAX, f64::MIN, f64::NAN];
        for pair in values.iter().flat_map(|&a| values.map(|b| [a, b])) {
            let axis = Axis::around(pair.into_iter());
            assert!(
                (2..=9).contains(&axis.ticks.len()) && axis.label_width() <= 19.0 * DIGIT_WIDTH,
                "{pair:?}"
            );
            assert!(axis.ticks.is_sorted_by(|a, b| a.0 < b.0 && a.1 != b.1));
        }
    }
}
