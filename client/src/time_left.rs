//! Estimates a job's remaining time from its progress so far.

use std::time::Duration;

/// A rate that is measured over less time than this is mostly noise.
const MIN_OBSERVED_SECONDS: f64 = 0.5;

/// Assumes that a job keeps the rate that it has had since it was first observed. The time before that is
/// ignored, since the job may have been reading its input, or may have been resumed.
#[derive(Default)]
pub(crate) struct TimeLeft {
    /// The job's running time and the fraction done, at the first observation.
    first: Option<(f64, f64)>,
}

impl TimeLeft {
    /// Records that the fraction `done` is complete after `seconds`, and estimates the remaining time if
    /// possible.
    pub fn estimate(&mut self, seconds: f64, done: f64) -> Option<Duration> {
        // After a rollback to before the first observation, the measurement starts again.
        let first = self.first.filter(|&(then, done_then)| then <= seconds && done_then <= done);
        let (then, done_then) = *self.first.insert(first.unwrap_or((seconds, done)));
        if seconds - then < MIN_OBSERVED_SECONDS || done >= 1.0 {
            return None;
        }
        Duration::try_from_secs_f64((seconds - then) * (1.0 - done) / (done - done_then)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimates<const N: usize>(observations: [(f64, f64); N]) -> [Option<u64>; N] {
        let mut left = TimeLeft::default();
        observations.map(|(seconds, done)| left.estimate(seconds, done).map(|left| left.as_secs()))
    }

    #[test]
    fn the_rate_is_measured_from_the_first_observation() {
        assert_eq!(estimates([(100.0, 0.5), (100.1, 0.6), (110.0, 0.75)]), [None, None, Some(10)]);
    }

    #[test]
    fn there_is_no_estimate_without_progress_or_at_the_end() {
        assert_eq!(estimates([(0.0, 0.25), (60.0, 0.25), (70.0, 1.0)]), [None; 3]);
    }

    #[test]
    fn a_rollback_restarts_the_measurement() {
        assert_eq!(estimates([(0.0, 0.5), (10.0, 0.25), (14.0, 0.5)]), [None, None, Some(8)]);
    }
}
