//! The sequential model's parts: random numbers that any rank can draw again, and the order of a reduction.

/// SplitMix64.
pub struct Dice(u64);

impl Dice {
    pub fn new(seeds: &[u64]) -> Dice {
        Dice(seeds.iter().fold(0, |state, seed| Dice(state ^ seed).next()))
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.next() % limit as u64) as usize
    }
}

/// Neither commutative nor associative, so any other order of operations gives another result.
pub fn mix(left: u32, right: u32) -> u32 {
    left.wrapping_mul(0x9e37_79b1).rotate_left(5).wrapping_add(right)
}

pub fn mix_all(left: Vec<u32>, right: Vec<u32>) -> Vec<u32> {
    left.into_iter().zip(right).map(|(left, right)| mix(left, right)).collect()
}

/// Combines neighbours, and then neighbouring results, until one array is left.
pub fn reduced(arrays: impl Iterator<Item = Vec<u32>>) -> Vec<u32> {
    let mut level = Vec::from_iter(arrays);
    while level.len() > 1 {
        level = level.chunks(2).filter_map(|pair| pair.iter().cloned().reduce(mix_all)).collect();
    }
    level.pop().unwrap_or_default()
}
