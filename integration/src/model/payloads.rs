//! The data that the checks of the model send.

/// Lengths that travel in different ways: nothing, a cache line, a shared frame, a frame of their own, and
/// more than a socket takes at once.
pub const LENGTHS: [usize; 7] = [0, 1, 4, 5, 300, 5_000, 100_000];

/// Numbers that tell who sent them to whom, and where each belongs.
pub fn pattern(from: usize, to: usize, length: usize) -> Vec<u64> {
    (0..length).map(|index| (from << 48 | to << 32 | index) as u64).collect()
}
