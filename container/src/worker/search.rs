//! How an orphan looks in the job directory for a new coordinator, or for the job's end.

use std::time::{Duration, Instant};

use newt_jobdir::JobDir;
use newt_protocol::{Claim, RunOptions};

/// The shortest pause between two polls, before jitter.
const MIN_PAUSE: Duration = Duration::from_millis(200);
/// The pause is at least this long for each container, since all of a job's workers are orphaned together.
const PAUSE_PER_CONTAINER: Duration = Duration::from_millis(4);
/// The pause grows as this fraction of the wait so far, so that it adds little to any wait.
const WAITED_PER_PAUSE: u32 = 3;
/// A job rarely ends without a coordinator, so only one in this many polls reads the summary.
const POLLS_PER_SUMMARY: u32 = 4;

/// One search, from the loss of a coordinator until a worker has found the next. It backs off with jitter.
pub(super) struct Search<'a> {
    job_dir: &'a JobDir,
    started: Instant,
    min_pause: Duration,
    max_pause: Duration,
    polls: u32,
    /// When the next poll may be made.
    pub due: Instant,
    /// The newest claim that a poll has found.
    pub claim: Option<Claim>,
}

impl<'a> Search<'a> {
    pub fn new(job_dir: &'a JobDir, options: &RunOptions, now: Instant) -> Search<'a> {
        // A new coordinator waits twice the heartbeat timeout for the survivors.
        let max_pause = (options.heartbeat_timeout / 2).max(MIN_PAUSE);
        let min_pause =
            (PAUSE_PER_CONTAINER * (options.containers + options.spares)).clamp(MIN_PAUSE, max_pause);
        Search { job_dir, started: now, min_pause, max_pause, polls: 0, due: now, claim: None }
    }

    /// Lists the claims, reads the newest if it is new, and sets the time of the next poll.
    pub fn poll(&mut self, now: Instant) -> Result<(), newt_jobdir::Error> {
        let pause = ((now - self.started) / WAITED_PER_PAUSE).clamp(self.min_pause, self.max_pause);
        (self.due, self.polls) = (now + pause.mul_f64(rand::random_range(0.5..=1.0)), self.polls + 1);
        let known = self.claim.as_ref().map_or(0, |claim| claim.generation);
        self.claim = self.job_dir.claim_after(known)?.or(self.claim.take());
        Ok(())
    }

    /// Polls, and says whether the coordinator of this generation has a successor, or the job is over.
    pub fn has_moved_on(&mut self, generation: u32, now: Instant) -> bool {
        let is_polled = self.poll(now).is_ok();
        (is_polled && self.claim.as_ref().is_some_and(|claim| claim.generation > generation))
            || self.job_is_over()
    }

    /// Whether the summary says that the job has ended, or the job directory is gone. After most polls, the answer
    /// is no without a look.
    pub fn job_is_over(&self) -> bool {
        self.polls % POLLS_PER_SUMMARY == 1
            && match self.job_dir.summary() {
                Ok(Some(summary)) => summary.status.is_over(),
                _ => matches!(self.job_dir.storage().stat(self.job_dir.location()), Ok(None)),
            }
    }
}

#[cfg(test)]
mod tests {
    use newt_storage::Storage;

    use super::*;

    /// The seconds at which an orphan polls, during the default `--orphan-timeout`.
    fn polls(containers: u32) -> Vec<f64> {
        let directory = tempfile::tempdir().unwrap();
        let job_dir =
            JobDir::new(Storage::new(None, ""), directory.path().to_str().unwrap().parse().unwrap());
        let (options, start, mut times) = (RunOptions::new(containers, 1), Instant::now(), Vec::new());
        let mut search = Search::new(&job_dir, &options, start);
        while search.due - start < options.orphan_timeout {
            times.push((search.due - start).as_secs_f64());
            search.poll(search.due).unwrap();
        }
        times
    }

    #[test]
    fn a_thousand_orphans_spread_their_polls() {
        let mut per_tenth = [0; 3000];
        (0..1000)
            .flat_map(|_| polls(1000).split_off(1))
            .for_each(|time| per_tenth[(time * 10.0) as usize] += 1);
        // Five polls a second would be 500 in each tenth, and without jitter some tenths would have 1,000.
        assert!(per_tenth.iter().all(|&polls| polls < 120), "{per_tenth:?}");
        assert!(per_tenth.iter().sum::<u32>() < 85 * 1000);
    }

    #[test]
    fn a_successor_is_found_soon_after_a_short_wait_and_in_time_after_any() {
        let gaps = |containers| Vec::from_iter(polls(containers).windows(2).map(|it| (it[0], it[1] - it[0])));
        assert!(gaps(4).iter().all(|&(waited, gap)| gap < (waited / 3.0).clamp(0.2, 5.0) + 1e-6));
        assert!(gaps(4096).iter().all(|&(_, gap)| gap < 5.0 + 1e-6));
        assert!(polls(4).len() < 120);
    }
}
