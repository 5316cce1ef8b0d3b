//! Generates made-up words by Zipf's law: word n has 1/n of word 1's frequency. Frequent words are short.

use newt_parallel::random::Random;

const CONSONANTS: &[u8] = b"tnsrldmkpbgfhvwz";
const VOWELS: &[u8] = b"aeiou";
/// The words' numbers are below two to this power.
const OCTAVES: u64 = 20;
const MAX_WORDS_PER_LINE: u64 = 19;

/// Rejection sampling: picks an octave and a number in it, and accepts with a chance inverse to the number.
fn draw_word(random: &mut Random) -> u64 {
    loop {
        let (first, bits) = (1 << random.below(OCTAVES), random.bits());
        let word = first + (bits & (first - 1));
        if (bits >> 32) * word < first << 32 {
            return word;
        }
    }
}

/// Spells a number with syllables as digits. There is no digit for zero, so that all short words get used.
fn push_word(mut word: usize, text: &mut Vec<u8>) {
    while word > 0 {
        word -= 1;
        text.extend_from_slice(&[CONSONANTS[word % CONSONANTS.len()], VOWELS[word % VOWELS.len()]]);
        // The two lengths have no common factor, so their remainders tell all syllables apart.
        word /= CONSONANTS.len() * VOWELS.len();
    }
}

pub(super) fn push(mut random: Random, text: &mut Vec<u8>) {
    for later_words in (0..=random.below(MAX_WORDS_PER_LINE)).rev() {
        push_word(draw_word(&mut random) as usize, text);
        text.push(if later_words == 0 { b'\n' } else { b' ' });
    }
}
