//! Made-up words. The word of rank r is 1/r times as frequent as the first, and frequent words are short.

use newt_parallel::random::Random;

const CONSONANTS: &[u8] = b"tnsrldmkpbgfhvwz";
const VOWELS: &[u8] = b"aeiou";
/// The ranks are below two to this power.
const OCTAVES: u64 = 20;
const MOST_WORDS: u64 = 19;

/// Picks an octave of ranks, a rank within it, and keeps that with a chance inverse to the rank.
fn rank(random: &mut Random) -> u64 {
    loop {
        let (first, bits) = (1 << random.below(OCTAVES), random.bits());
        let rank = first + (bits & (first - 1));
        if (bits >> 32) * rank < first << 32 {
            return rank;
        }
    }
}

/// Spells a rank as a number whose digits are syllables. With no digit for zero, all short words get used.
fn push_word(mut rank: usize, text: &mut Vec<u8>) {
    while rank > 0 {
        rank -= 1;
        text.extend_from_slice(&[CONSONANTS[rank % CONSONANTS.len()], VOWELS[rank % VOWELS.len()]]);
        // The two lengths have no common factor, so their remainders tell all syllables apart.
        rank /= CONSONANTS.len() * VOWELS.len();
    }
}

pub(super) fn push(mut random: Random, text: &mut Vec<u8>) {
    for later_words in (0..=random.below(MOST_WORDS)).rev() {
        push_word(rank(&mut random) as usize, text);
        text.push(if later_words == 0 { b'\n' } else { b' ' });
    }
}
