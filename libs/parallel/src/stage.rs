//! How much a loop may do in one stage, so that checkpoints, which fall between stages, are not held up.
//!
//! The limits shrink as the ranks grow in number, because each collective then takes longer, and because many ranks
//! may share few cores. They depend on neither a clock nor the containers, so a job's supersteps are reproducible.

/// The iterations of all ranks together in one stage, unless the two limits that follow say otherwise.
const RANK_ITERATIONS: u64 = 2048;
/// With this many iterations, the barrier that ends a stage is still a small part of its communication.
const MIN_ITERATIONS: u64 = 8;
const MAX_ITERATIONS: u64 = 1000;
/// Each of up to this many ranks does a full stage's work. More ranks share that many stages' worth.
const MAX_RANKS_AT_FULL_WORK: u64 = 16;
/// A rank does at least this part of a full stage's work, to outweigh the stage's collectives.
const MAX_WORK_DIVISOR: u64 = 32;

/// The most iterations for one stage, where an iteration has a few collectives and any amount of computing.
pub fn max_iterations(ranks: usize) -> u64 {
    (RANK_ITERATIONS / ranks.max(1) as u64).clamp(MIN_ITERATIONS, MAX_ITERATIONS)
}

/// The most work for one rank in one stage, given the `full` amount that takes a core some tenths of a second.
pub fn max_work(full: u64, ranks: usize) -> u64 {
    full.div_ceil((ranks as u64).div_ceil(MAX_RANKS_AT_FULL_WORK).clamp(1, MAX_WORK_DIVISOR))
}
