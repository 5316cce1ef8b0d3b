//! Scales, ticks and SVG figures.
