//! Points that are lines of text, with the Hamming and Levenshtein distances.

use serde::{Deserialize, Serialize};

use crate::Points;

/// How far apart two texts are, counted in Unicode characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TextMetric {
    /// The number of positions at which the texts differ, including those past the shorter text's end.
    Hamming,
    /// The fewest insertions, deletions and substitutions that turn one text into the other.
    Levenshtein,
}

/// Texts, stored end to end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Texts {
    metric: TextMetric,
    joined: String,
    /// Text `i` is `joined[offsets[i]..offsets[i + 1]]`.
    offsets: Vec<usize>,
    /// Whether each byte is a character.
    ascii: bool,
}

impl Texts {
    /// One point for each line.
    pub fn new(lines: impl IntoIterator<Item: AsRef<str>>, metric: TextMetric) -> Texts {
        let (mut joined, mut offsets) = (String::new(), vec![0]);
        for line in lines {
            joined.push_str(line.as_ref());
            offsets.push(joined.len());
        }
        Texts { metric, ascii: joined.is_ascii(), joined, offsets }
    }

    /// The text of a point.
    pub fn text(&self, index: usize) -> &str {
        &self.joined[self.offsets[index]..self.offsets[index + 1]]
    }

    fn fill(&self, start: usize, out: &mut [f64], mut distance: impl FnMut(&str) -> usize) {
        (start..).zip(out).for_each(|(index, out)| *out = distance(self.text(index)) as f64);
    }
}

impl Points for Texts {
    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    fn select(&self, indices: &[usize]) -> Self {
        Texts::new(indices.iter().map(|&index| self.text(index)), self.metric)
    }

    fn append(&mut self, other: &Self) {
        self.offsets.extend(other.offsets[1..].iter().map(|offset| self.joined.len() + offset));
        self.joined.push_str(&other.joined);
        self.ascii &= other.ascii;
    }

    fn distances(&self, source: &Self, from: usize, start: usize, out: &mut [f64]) {
        let origin = source.text(from);
        match self.metric {
            TextMetric::Hamming if self.ascii && origin.is_ascii() => {
                self.fill(start, out, |text| byte_hamming(origin.as_bytes(), text.as_bytes()));
            }
            TextMetric::Hamming => {
                let origin: Vec<char> = origin.chars().collect();
                self.fill(start, out, |text| hamming(&origin, text));
            }
            TextMetric::Levenshtein => {
                let pattern = Pattern::new(origin);
                if pattern.words == 1 {
                    self.fill(start, out, |text| pattern.distance(text, &mut [Deltas::RISING]));
                } else {
                    let mut column = vec![Deltas::RISING; pattern.words];
                    self.fill(start, out, |text| pattern.distance(text, &mut column));
                }
            }
        }
    }

    fn obeys_triangle(&self) -> bool {
        true
    }

    fn bytes(&self) -> u64 {
        (self.joined.len() + self.len() * size_of::<usize>()) as u64
    }
}

fn hamming(origin: &[char], text: &str) -> usize {
    let (mut length, mut equal) = (0, 0);
    for character in text.chars() {
        equal += usize::from(origin.get(length) == Some(&character));
        length += 1;
    }
    length.max(origin.len()) - equal
}

/// Compares eight ASCII characters at a time.
fn byte_hamming(left: &[u8], right: &[u8]) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let shared = left.len().min(right.len());
    let (left_words, left_rest) = left[..shared].as_chunks();
    let (right_words, right_rest) = right[..shared].as_chunks();
    let in_words = left_words.iter().zip(right_words).map(|(&left, &right)| {
        // Adding 127 sets a byte's top bit unless the byte is zero. The product adds up those bits.
        let differing = (((u64::from_ne_bytes(left) ^ u64::from_ne_bytes(right)) + 127 * ONES) >> 7) & ONES;
        (differing.wrapping_mul(ONES) >> 56) as usize
    });
    let in_rest = left_rest.iter().zip(right_rest).filter(|(left, right)| left != right).count();
    in_words.sum::<usize>() + in_rest + left.len().abs_diff(right.len())
}

/// A text prepared for the bit-parallel edit distance of Myers (1999), which computes 64 rows of the dynamic
/// programming table at a time.
struct Pattern {
    length: usize,
    words: usize,
    /// The pattern's characters beyond ASCII, ascending.
    others: Vec<char>,
    /// `words` words of bits for each symbol, which mark where the symbol occurs in the pattern. The symbols
    /// are the ASCII characters, then `others`, and last one symbol for all remaining characters.
    masks: Vec<u64>,
}

/// The rows at which a column of the table rises or falls by one from the row above.
#[derive(Clone, Copy)]
struct Deltas {
    up: u64,
    down: u64,
}

impl Deltas {
    const RISING: Deltas = Deltas { up: u64::MAX, down: 0 };
}

impl Pattern {
    const ASCII: usize = 128;

    fn new(text: &str) -> Pattern {
        let length = text.chars().count();
        let words = length.div_ceil(64);
        let mut others: Vec<char> = text.chars().filter(|character| !character.is_ascii()).collect();
        others.sort_unstable();
        others.dedup();
        let masks = vec![0; (Self::ASCII + others.len() + 1) * words];
        let mut pattern = Pattern { length, words, others, masks };
        for (position, character) in text.chars().enumerate() {
            let word = pattern.symbol(character) * words + position / 64;
            pattern.masks[word] |= 1 << (position % 64);
        }
        pattern
    }

    #[inline(always)]
    fn symbol(&self, character: char) -> usize {
        if character.is_ascii() {
            return character as usize;
        }
        Self::ASCII + self.others.binary_search(&character).unwrap_or(self.others.len())
    }

    /// The edit distance from the pattern to `text`. `column` is scratch space with one entry per word.
    #[inline(always)]
    fn distance(&self, text: &str, column: &mut [Deltas]) -> usize {
        column.fill(Deltas::RISING);
        let (words, mut top) = (column.len(), 0);
        for character in text.chars() {
            top += 1;
            let masks = &self.masks[self.symbol(character) * words..][..words];
            // Whether the row above a word grew or shrank since the last column. The top row always grows.
            let (mut grew_above, mut shrank_above) = (1, 0);
            for (Deltas { up, down }, &equal) in column.iter_mut().zip(masks) {
                let start = equal | shrank_above;
                let diagonal = ((start & *up).wrapping_add(*up) ^ *up) | start;
                let (grew, shrank) = (*down | !(diagonal | *up), *up & diagonal);
                let (grew_before, shrank_before) = (grew << 1 | grew_above, shrank << 1 | shrank_above);
                (grew_above, shrank_above) = (grew >> 63, shrank >> 63);
                (*up, *down) =
                    (shrank_before | !(equal | *down | grew_before), grew_before & (equal | *down));
            }
        }
        column.iter().enumerate().fold(top, |value, (word, deltas)| {
            let rows = u64::MAX >> (64 * (word + 1)).saturating_sub(self.length);
            value + (deltas.up & rows).count_ones() as usize - (deltas.down & rows).count_ones() as usize
        })
    }
}

#[cfg(test)]
mod tests {
    use newt::rand::RngExt;

    use super::*;

    fn textbook(metric: TextMetric, left: &str, right: &str) -> usize {
        let (left, right): (Vec<_>, Vec<_>) = (left.chars().collect(), right.chars().collect());
        if metric == TextMetric::Hamming {
            return (0..left.len().max(right.len())).filter(|&i| left.get(i) != right.get(i)).count();
        }
        let mut above: Vec<usize> = (0..=right.len()).collect();
        for (i, a) in left.iter().enumerate() {
            let mut row = vec![i + 1];
            for (j, b) in right.iter().enumerate() {
                row.push((above[j] + usize::from(a != b)).min(above[j + 1] + 1).min(row[j] + 1));
            }
            above = row;
        }
        above[right.len()]
    }

    #[test]
    fn distances_match_the_textbook_at_every_length_and_alphabet() {
        let mut random = crate::random::seeded_rng(1);
        for alphabet in ["a", "ab", "\0\x7fACGT", "aõäя語🦎"] {
            let alphabet: Vec<char> = alphabet.chars().collect();
            let mut lines = vec!["kitten".to_owned()];
            for length in [0, 1, 2, 7, 8, 9, 30, 63, 64, 65, 127, 128, 129, 300] {
                let line: String =
                    (0..length).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
                lines.extend([line.chars().skip(1).chain(['x']).collect(), line]);
            }
            for metric in [TextMetric::Hamming, TextMetric::Levenshtein] {
                let mut texts = Texts::new(&lines[..2], metric);
                texts.append(&Texts::new(&lines[2..], metric));
                for (from, line) in lines.iter().enumerate() {
                    assert_eq!(texts.text(from), line);
                    let mut found = vec![0.0; lines.len() - 1];
                    texts.distances(&texts.select(&[from]), 0, 1, &mut found);
                    let expected = lines[1..].iter().map(|other| textbook(metric, line, other) as f64);
                    assert_eq!(found, expected.collect::<Vec<_>>(), "{metric:?} from {line}");
                }
            }
        }
    }
}
