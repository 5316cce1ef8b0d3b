//! Generates points in Gaussian blobs of about equal size, in random order.

use newt_formats::output::Value;
use newt_parallel::random::Random;

use super::numbers::push_float;

/// The centres are uniform in a cube with this side.
const SIDE: f64 = 1000.0;

pub(super) struct Points {
    pub random: Random,
    pub dimensions: usize,
    pub clusters: u64,
    pub spread: f64,
}

impl Points {
    pub fn push(&self, point: u64, text: &mut Vec<u8>) {
        self.each_coordinate(point, |coordinate| push_float(text, coordinate, b','));
        text.pop();
        text.push(b'\n');
    }

    /// Adds the doubles that a reader makes of the point's text, so that both formats give the same clusters.
    pub fn push_values(&self, point: u64, row: &mut Vec<Value>) {
        let mut digits = zmij::Buffer::new();
        self.each_coordinate(point, |coordinate| {
            row.push(Value::Double(digits.format(coordinate).parse().unwrap_or(coordinate.into())));
        });
    }

    fn each_coordinate(&self, point: u64, mut visit: impl FnMut(f32)) {
        let mut own = self.random.branch(0).branch(point);
        // Drawing the centre anew for each point is cheap, and needs no table of the clusters.
        let mut centre = self.random.branch(1).branch(own.below(self.clusters));
        for left in (1..=self.dimensions).rev().step_by(2) {
            for offset in own.normal_pair().into_iter().take(left) {
                visit((SIDE * centre.fraction() + self.spread * offset) as f32);
            }
        }
    }
}
