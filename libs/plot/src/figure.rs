//! What all plots share: the page, its titles, and a frame with two axes.

use std::fmt;
use std::io::{self, Write};

use crate::axis::Axis;

pub(crate) const TOP: f64 = 70.0;
pub(crate) const FRAME_HEIGHT: f64 = 520.0;
const BELOW_FRAME: f64 = 60.0;
/// The most characters of a title, and of an axis' title.
const LONGEST_TEXT: usize = 72;

/// Text as XML, on one line and cut to a length that fits the page.
struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut characters = self.0.chars();
        for character in characters.by_ref().take(LONGEST_TEXT) {
            match character {
                '&' => out.write_str("&amp;")?,
                '<' => out.write_str("&lt;")?,
                '>' => out.write_str("&gt;")?,
                // XML has no way to write most of these.
                _ if character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') => {
                    write!(out, "{}", character.escape_default())?
                }
                _ => write!(out, "{character}")?,
            }
        }
        characters.next().map_or(Ok(()), |_| out.write_str("…"))
    }
}

pub(crate) struct Figure<'a> {
    pub title: &'a str,
    /// A second, smaller line. It is written as it is, so it holds no user's text.
    pub note: &'a str,
    pub x: Axis,
    pub y: Axis,
    pub frame_width: f64,
    /// The room to the right of the frame.
    pub beside_frame: f64,
}

impl Figure<'_> {
    /// Where the frame starts on the page.
    pub fn left(&self) -> f64 {
        44.0 + self.y.label_width()
    }

    pub fn page_x(&self, value: f64) -> f64 {
        self.left() + self.frame_width * self.x.fraction(value)
    }

    pub fn page_y(&self, value: f64) -> f64 {
        page_y(&self.y, value)
    }

    /// Writes the whole file, with `draw` for what lies in the frame.
    pub fn write(
        &self,
        out: &mut dyn Write,
        draw: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let (left, frame_width, title) = (self.left(), self.frame_width, Text(self.title));
        let (width, height) = (left + frame_width + self.beside_frame, TOP + FRAME_HEIGHT + BELOW_FRAME);
        writeln!(
            out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">
<title>{title}</title>
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="{left}" y="32" font-size="17">{title}</text>
<text x="{left}" y="54" fill="#555">{}</text>"##,
            self.note
        )?;
        self.write_axes(out)?;
        draw(out)?;
        writeln!(
            out,
            r##"<rect x="{left}" y="{TOP}" width="{frame_width}" height="{FRAME_HEIGHT}" fill="none" stroke="#555"/>
</svg>"##
        )
    }

    fn write_axes(&self, out: &mut dyn Write) -> io::Result<()> {
        let (left, bottom) = (self.left(), TOP + FRAME_HEIGHT);
        let label_room = (self.x.label_width() + 8.0) * self.x.ticks.len() as f64;
        let labelled_every = (label_room / self.frame_width).ceil().max(1.0) as usize;
        for (index, (value, label)) in self.x.ticks.iter().enumerate() {
            let x = self.page_x(*value);
            writeln!(out, r##"<path d="M{x:.1} {TOP}V{}" stroke="#e2e2e2"/>"##, bottom + 5.0)?;
            if index.is_multiple_of(labelled_every) {
                writeln!(
                    out,
                    r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#,
                    bottom + 19.0
                )?;
            }
        }
        for (value, label) in &self.y.ticks {
            let (y, right) = (self.page_y(*value), left + self.frame_width);
            writeln!(out, r##"<path d="M{} {y:.1}H{right}" stroke="#e2e2e2"/>"##, left - 5.0)?;
            writeln!(out, r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#, left - 8.0, y + 4.0)?;
        }
        let (x, y, title) = (left + self.frame_width / 2.0, bottom + 44.0, Text(&self.x.title));
        writeln!(out, r#"<text x="{x}" y="{y}" font-size="14" text-anchor="middle">{title}</text>"#)?;
        write_upright_title(out, 22.0, &self.y)
    }
}

/// Where a value of an upright axis is on the page.
pub(crate) fn page_y(axis: &Axis, value: f64) -> f64 {
    TOP + FRAME_HEIGHT * (1.0 - axis.fraction(value))
}

pub(crate) fn write_upright_title(out: &mut dyn Write, x: f64, axis: &Axis) -> io::Result<()> {
    let (y, title) = (TOP + FRAME_HEIGHT / 2.0, Text(&axis.title));
    writeln!(
        out,
        r#"<text transform="translate({x} {y}) rotate(-90)" font-size="14" text-anchor="middle">{title}</text>"#
    )
}
