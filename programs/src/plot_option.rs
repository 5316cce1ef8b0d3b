//! The `--plot` option, which several programs have.

use newt::OutputPath;

/// Parses the option's value, which must name an SVG file.
pub fn svg_path(given: &str) -> Result<OutputPath, &'static str> {
    let is_svg = given.to_ascii_lowercase().ends_with(".svg");
    is_svg.then(|| given.into()).ok_or("plots are SVG, so the name must end in .svg")
}
