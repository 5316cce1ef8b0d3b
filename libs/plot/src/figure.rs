//! A whole SVG file around a chart: the white page, the titles and the frame.

use std::io::{self, Write};

use crate::axis::Axis;
use crate::chart::{Chart, escape};

/// The height of every figure's chart, in pixels.
pub(crate) const CHART_HEIGHT: f64 = 520.0;

/// The texts and the margin that surround a chart.
pub(crate) struct Figure<'a> {
    pub title: &'a str,
    /// A second, smaller line. It is not escaped, so it must hold no text from a user.
    pub note: &'a str,
    pub axis_titles: [&'a str; 2],
    pub right_margin: f64,
}

impl Figure<'_> {
    /// A chart that leaves room for a figure's titles and for the labels of its ticks.
    pub fn chart(axes: [Axis; 2], width: f64) -> Chart {
        Chart { origin: [44.0 + axes[1].label_width(), 70.0], size: [width, CHART_HEIGHT], axes }
    }

    /// Writes the file. `draw` writes the data, which lies above the grid and below the frame.
    pub fn write(
        &self,
        out: &mut dyn Write,
        chart: &Chart,
        draw: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let ([left, top], [chart_width, chart_height]) = (chart.origin, chart.size);
        let (width, height) = (left + chart_width + self.right_margin, top + chart_height + 60.0);
        let (title, note, grid) = (escape(self.title), self.note, chart.grid());
        let (x, y, x_title) = (left + chart_width / 2.0, height - 16.0, escape(self.axis_titles[0]));
        writeln!(
            out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">
<title>{title}</title>
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="{left}" y="32" font-size="17">{title}</text>
<text x="{left}" y="54" fill="#555">{note}</text>
{grid}<text x="{x}" y="{y}" font-size="14" text-anchor="middle">{x_title}</text>"##
        )?;
        write_vertical_title(out, chart, 22.0, self.axis_titles[1])?;
        draw(out)?;
        writeln!(
            out,
            r##"<rect x="{left}" y="{top}" width="{chart_width}" height="{chart_height}" fill="none" stroke="#555"/>
</svg>"##
        )
    }
}

/// Writes a title that reads upwards, level with the middle of the chart.
pub(crate) fn write_vertical_title(
    out: &mut dyn Write,
    chart: &Chart,
    x: f64,
    title: &str,
) -> io::Result<()> {
    let (y, title) = (chart.y_at(0.5), escape(title));
    writeln!(
        out,
        r#"<text transform="translate({x} {y}) rotate(-90)" font-size="14" text-anchor="middle">{title}</text>"#
    )
}
