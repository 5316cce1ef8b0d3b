//! The seeded crashes of `--chaos`.
//!
//! The first crash comes within a few steps, and each later one several times further on. So short and long jobs
//! alike meet some crashes and still end. The scheduler decides what a step is.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const MAX_CRASHES: u32 = 6;

pub struct Chaos {
    random: Xoshiro256PlusPlus,
    crashes: u32,
    last_step: u64,
}

impl Chaos {
    pub fn new(seed: u64) -> Chaos {
        Chaos { random: Xoshiro256PlusPlus::seed_from_u64(seed), crashes: 0, last_step: 0 }
    }

    /// Plans the next crash after step `from`. Gives its step, and which of `candidates` workers is to crash.
    pub fn next_crash(&mut self, from: u64, candidates: usize) -> Option<(u64, usize)> {
        self.crashes += 1;
        if self.crashes > MAX_CRASHES {
            return None;
        }
        let later = self.last_step.saturating_mul(self.random.random_range(3..=8));
        self.last_step = later.max(from + self.random.random_range(2..=4));
        Some((self.last_step, self.random.random_range(0..candidates as u64) as usize))
    }
}
