//! Colours that are readable on white.

use std::fmt;

/// The fractional part of the golden ratio. Its multiples, modulo one, stay far apart.
pub(crate) const GOLDEN: f64 = 0.618_033_988_749_895;

/// Red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Colour([u8; 3]);

impl Colour {
    /// One of any number of colours that tell groups apart.
    pub fn of_group(group: usize) -> Colour {
        let hue = (0.58 + group as f64 * GOLDEN).fract();
        let (min, max) = [(25.0, 200.0), (70.0, 225.0), (20.0, 150.0)][group % 3];
        Colour([0.0, 2.0, 1.0].map(|third: f64| {
            let strength = (6.0 * (hue + third / 3.0).fract() - 3.0).abs() - 1.0;
            (min + (max - min) * strength.clamp(0.0, 1.0)) as u8
        }))
    }

    /// From dark blue at 0 through red to pale yellow at 1. Lightness rises throughout, so the map survives grey print.
    pub fn of_heat(fraction: f64) -> Colour {
        const STOPS: [[f64; 3]; 5] = [
            [15.0, 15.0, 70.0],
            [105.0, 25.0, 130.0],
            [205.0, 55.0, 75.0],
            [245.0, 145.0, 30.0],
            [250.0, 235.0, 130.0],
        ];
        let place = fraction * (STOPS.len() - 1) as f64;
        let below = (place as usize).min(STOPS.len() - 2);
        let (from, to, blend) = (STOPS[below], STOPS[below + 1], place - below as f64);
        Colour([0, 1, 2].map(|part| (from[part] + blend * (to[part] - from[part])) as u8))
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(out, "#{red:02x}{green:02x}{blue:02x}")
    }
}
