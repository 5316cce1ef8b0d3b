//! How long a program has read its graph, and how long it has computed.

use std::time::Instant;

use serde::{Deserialize, Serialize};

/// The two times of a graph program's result. As part of a program's state, they leave out the time in which a
/// resumed job was not running.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    read_seconds: f64,
    compute_seconds: f64,
    #[serde(skip)]
    updated: Option<Instant>,
}

impl Timing {
    /// Ends the reading, which began at `start`, and begins the computing.
    pub fn after_reading(start: Instant) -> Self {
        Timing {
            read_seconds: start.elapsed().as_secs_f64(),
            compute_seconds: 0.0,
            updated: Some(Instant::now()),
        }
    }

    /// Adds the time since the last update. Call this before and after each stage's work.
    #[must_use]
    pub fn updated(self) -> Self {
        let elapsed = self.updated.map_or(0.0, |updated| updated.elapsed().as_secs_f64());
        Timing { compute_seconds: self.compute_seconds + elapsed, updated: Some(Instant::now()), ..self }
    }
}
