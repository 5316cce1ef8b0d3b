//! The history of a solve's residual, in bounded memory.

use serde::{Deserialize, Serialize};

/// When this many residuals are kept, every second one is dropped.
const CAPACITY: usize = 2048;

/// The residuals of evenly spaced iterations, from iteration 0.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    residuals: Vec<f64>,
    /// The spacing is two to this power.
    halvings: u32,
}

impl History {
    /// Must be called for every iteration, in order.
    pub fn record(&mut self, iteration: u64, residual: f64) {
        if iteration != (self.residuals.len() as u64) << self.halvings {
            return;
        }
        self.residuals.push(residual);
        if self.residuals.len() == CAPACITY {
            self.residuals = self.residuals.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }

    /// The iterations that were kept, with their residuals.
    pub fn points(&self) -> impl Iterator<Item = (u64, f64)> {
        (0..).zip(&self.residuals).map(|(index, &residual)| (index << self.halvings, residual))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_solve_is_thinned_evenly() {
        let mut history = History::default();
        (0..100_000).for_each(|iteration| history.record(iteration, iteration as f64));
        assert!(history.points().eq((0..100_000).step_by(64).map(|iteration| (iteration, iteration as f64))));
    }
}
