//! Records of the sort benchmark's size: a key, a tab, the record's number and filler.

use newt_parallel::random::Random;

const LENGTH: usize = 100;
const KEY: usize = 10;
/// Where the number ends. It has room for any `u64`.
const NUMBER_END: usize = KEY + 1 + 20;
/// The visible ASCII characters start at `!`.
const VISIBLE: u64 = 94;
/// The filler is runs of one letter, so it compresses as real values do.
const RUN: usize = 4;

pub(super) fn push(mut random: Random, number: u64, text: &mut Vec<u8>) {
    let mut line = [b'0'; LENGTH];
    line[..KEY].fill_with(|| b'!' + random.below(VISIBLE) as u8);
    line[KEY] = b'\t';
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number).as_bytes();
    line[NUMBER_END - digits.len()..NUMBER_END].copy_from_slice(digits);
    for run in line[NUMBER_END..LENGTH - 1].chunks_exact_mut(RUN) {
        run.fill(b'A' + random.below(26) as u8);
    }
    line[LENGTH - 1] = b'\n';
    text.extend_from_slice(&line);
}
