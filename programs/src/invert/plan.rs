//! How many chains an accuracy takes, and how they are cut into batches and tasks.

use anyhow::{Result, ensure};

/// Half of a normal distribution lies within this many standard deviations.
const QUARTILE: f64 = 0.6745;
const MAX_CHAINS: f64 = 1e11;
const MAX_STEPS: f64 = 1e15;
/// A batch must do enough work to be worth sending its sums, but a row should have enough batches to fill a cluster.
const MIN_BATCH_STEPS: f64 = 1e6;
const MAX_BATCHES: u64 = 4096;
const TASKS_PER_RANK: usize = 4;
/// A few seconds' work, which is all that a lost task should cost.
const STEPS_PER_TASK: f64 = 2e9;
const MAX_TASKS: usize = 1 << 14;

/// The amount of work. The batches depend on neither the ranks nor `--rows`, and so neither does a row's estimate.
pub struct Plan {
    /// The number of chains for each row.
    pub chains: u64,
    /// The number of batches for each row. Each has its own random stream.
    pub batches: usize,
    /// The most steps that a chain can take.
    pub length: f64,
    rows: usize,
}

impl Plan {
    pub fn new(norm: f64, epsilon: f64, delta: f64, rows: usize) -> Result<Self> {
        let root = QUARTILE / (epsilon * (1.0 - norm));
        let (chains, length) =
            ((root * root).ceil().max(1.0), (libm::log(delta) / libm::log(norm)).floor() + 1.0);
        let steps = chains * length * rows as f64;
        ensure!(
            chains <= MAX_CHAINS && steps <= MAX_STEPS,
            "the norm of C is {norm}, so --epsilon {epsilon:?} needs {chains:.2e} chains for each of {rows} rows, \
             and up to {steps:.2e} steps in all; the limits are {MAX_CHAINS:e} chains and {MAX_STEPS:e} steps: \
             raise --epsilon or --delta, or choose fewer --rows"
        );
        let batches = ((chains * length / MIN_BATCH_STEPS) as u64).clamp(1, MAX_BATCHES.min(chains as u64));
        Ok(Self { chains: chains as u64, batches: batches as usize, length, rows })
    }

    /// The most steps that all chains can take together.
    pub fn steps(&self) -> f64 {
        self.chains as f64 * self.length * self.rows as f64
    }

    pub fn tasks(&self, ranks: usize) -> usize {
        let wanted = (TASKS_PER_RANK * ranks).max((self.steps() / STEPS_PER_TASK) as usize);
        wanted.min(MAX_TASKS).min(self.rows * self.batches)
    }

    pub fn chains_in(&self, batch: usize) -> u64 {
        let batches = self.batches as u64;
        self.chains / batches + u64::from((batch as u64) < self.chains % batches)
    }
}
