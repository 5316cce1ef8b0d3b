//! Generates records of the sort benchmark's size: a key, a tab, the record's number and filler.

use newt_parallel::random::Random;

const RECORD_BYTES: usize = 100;
const KEY_BYTES: usize = 10;
/// The offset at which the record's number ends. The field has room for any `u64`.
const NUMBER_END: usize = KEY_BYTES + 1 + 20;
/// The number of visible ASCII characters, which start at `!`.
const VISIBLE: u64 = 94;
/// The filler is runs of one letter, so it compresses as real values do.
const RUN_BYTES: usize = 4;

pub(super) fn push(mut random: Random, number: u64, text: &mut Vec<u8>) {
    let mut line = [b'0'; RECORD_BYTES];
    line[..KEY_BYTES].fill_with(|| b'!' + random.below(VISIBLE) as u8);
    line[KEY_BYTES] = b'\t';
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number).as_bytes();
    line[NUMBER_END - digits.len()..NUMBER_END].copy_from_slice(digits);
    for run in line[NUMBER_END..RECORD_BYTES - 1].chunks_exact_mut(RUN_BYTES) {
        run.fill(b'A' + random.below(26) as u8);
    }
    line[RECORD_BYTES - 1] = b'\n';
    text.extend_from_slice(&line);
}
