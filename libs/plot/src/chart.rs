//! The line chart: a rectangle with two axes, and the SVG elements that are drawn on it.

use std::fmt::Display;

use crate::axis::Axis;

/// Longer text is cut, so that a title fits the page.
const MAX_TEXT_CHARS: usize = 72;

/// A rectangle within an SVG image, in which two axes place the data. Lengths are in pixels.
pub struct Chart {
    /// The horizontal and the vertical axis.
    pub axes: [Axis; 2],
    /// The left and the top edge. The labels of the ticks lie to the left of the rectangle and below it.
    pub origin: [f64; 2],
    /// The width and the height.
    pub size: [f64; 2],
}

impl Chart {
    /// Where a value of the horizontal axis lies in the image.
    pub fn x(&self, value: f64) -> f64 {
        self.origin[0] + self.size[0] * self.axes[0].fraction(value)
    }

    /// Where a value of the vertical axis lies in the image.
    pub fn y(&self, value: f64) -> f64 {
        self.y_at(self.axes[1].fraction(value))
    }

    /// Where a fraction of the rectangle's height, measured from its bottom, lies in the image.
    pub(crate) fn y_at(&self, fraction: f64) -> f64 {
        self.origin[1] + self.size[1] * (1.0 - fraction)
    }

    /// A `path` and a label for each tick. Some horizontal labels are left out if they would overlap.
    pub fn grid(&self) -> String {
        let Chart { axes: [x, y], origin: [left, top], size: [width, height] } = self;
        let (right, bottom, mut svg) = (left + width, top + height, String::new());
        let label_every = ((x.label_width() + 8.0) * x.ticks.len() as f64 / width).ceil().max(1.0) as usize;
        for (index, (fraction, label)) in x.ticks.iter().enumerate() {
            let (x, y, label) = (left + width * fraction, bottom + 19.0, escape(label));
            svg += &format!("<path d=\"M{x:.1} {top}V{}\" stroke=\"#e2e2e2\"/>\n", bottom + 5.0);
            if index.is_multiple_of(label_every) {
                svg += &format!("<text x=\"{x:.1}\" y=\"{y}\" text-anchor=\"middle\">{label}</text>\n");
            }
        }
        for (fraction, label) in &y.ticks {
            let (x, y, label) = (left - 8.0, self.y_at(*fraction), escape(label));
            svg += &format!("<path d=\"M{} {y:.1}H{right}\" stroke=\"#e2e2e2\"/>\n", left - 5.0);
            svg += &format!("<text x=\"{x}\" y=\"{:.1}\" text-anchor=\"end\">{label}</text>\n", y + 4.0);
        }
        svg
    }

    /// A `polyline` through the points. `colour` is not escaped.
    pub fn line(&self, points: impl Iterator<Item = (f64, f64)>, colour: impl Display) -> String {
        let points: String = points.map(|(x, y)| format!("{:.1},{:.1} ", self.x(x), self.y(y))).collect();
        format!(
            r#"<polyline fill="none" stroke="{colour}" stroke-width="1.5" stroke-linejoin="round" points="{points}"/>"#
        )
    }

    /// A `circle` that marks a point. `colour` is not escaped.
    pub fn marker(&self, (x, y): (f64, f64), colour: impl Display) -> String {
        format!(r#"<circle cx="{:.1}" cy="{:.1}" r="3.5" fill="{colour}"/>"#, self.x(x), self.y(y))
    }
}

/// Escapes text for XML, and cuts it to one line of [`MAX_TEXT_CHARS`].
pub(crate) fn escape(text: &str) -> String {
    let (mut characters, mut xml) = (text.chars(), String::new());
    for character in characters.by_ref().take(MAX_TEXT_CHARS) {
        match character {
            '&' => xml += "&amp;",
            '<' => xml += "&lt;",
            '>' => xml += "&gt;",
            // XML cannot represent most control characters, even as entities.
            _ if character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') => {
                xml.extend(character.escape_default())
            }
            _ => xml.push(character),
        }
    }
    xml + characters.next().map_or("", |_| "…")
}
