//! The test's side of gates, which are the places where a test program can be observed and held.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use super::{Running, Sandbox};

pub struct Gates(pub PathBuf);

impl Gates {
    /// From now on, the sandbox's jobs log their visits.
    pub fn install(sandbox: &Sandbox) -> Gates {
        let gates = Gates(sandbox.path().join("gates"));
        fs::create_dir(&gates.0).unwrap();
        gates
    }

    pub fn close(&self, place: &str) {
        fs::write(self.0.join(place), "").unwrap();
    }

    pub fn open(&self, place: &str) {
        fs::remove_file(self.0.join(place)).unwrap();
    }

    /// The rank and process of each visit to a place, since the last [`Gates::forget_visits`].
    pub fn visits(&self, place: &str) -> Vec<(usize, u32)> {
        let log = fs::read_to_string(self.0.join("log")).unwrap_or_default();
        let visit = |line: &str| {
            let (rank, pid) =
                line.strip_suffix('\n')?.strip_prefix(place)?.strip_prefix(' ')?.split_once(' ')?;
            Some((rank.parse().unwrap(), pid.parse().unwrap()))
        };
        log.split_inclusive('\n').filter_map(visit).collect()
    }

    pub fn visitors(&self, place: &str) -> BTreeSet<usize> {
        self.visits(place).into_iter().map(|(rank, _)| rank).collect()
    }

    pub fn forget_visits(&self) {
        fs::write(self.0.join("log"), "").unwrap();
    }

    /// Waits until a rank has come to a place, and gives its process.
    #[track_caller]
    pub fn await_rank(&self, job: &mut Running, place: &str, rank: usize) -> u32 {
        job.await_that(place, || BTreeMap::from_iter(self.visits(place)).remove(&rank))
    }
}
