//! Partitioning and ordering by parts of a key, as Hadoop's `KeyFieldBased` classes do.

use memchr::memmem::Finder;
use newt::{Result, anyhow, bail};

/// The first byte of an encoded field, which orders missing fields before negative numbers, zero and all others.
const MISSING: u8 = 0;
const NEGATIVE: u8 = 1;
const ZERO: u8 = 2;
const PRESENT: u8 = 3;

/// Options in the manner of `sort`: `-k2,2nr -k1.3`.
pub struct KeyFields {
    separator: Finder<'static>,
    specs: Vec<KeySpec>,
}

/// One `-k` option.
#[derive(Clone, Copy)]
struct KeySpec {
    start: KeyPosition,
    /// Here field 0 means the end of the key, and byte 0 the end of the field.
    end: KeyPosition,
    flags: SortFlags,
}

/// A field of a key and a byte within that field, both counted from 1.
#[derive(Clone, Copy)]
struct KeyPosition {
    field: usize,
    byte: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct SortFlags {
    is_numeric: bool,
    is_reversed: bool,
}

impl KeySpec {
    fn parse(text: &str) -> Option<KeySpec> {
        let position = |text: &str, default_byte| {
            let number = |text: &str| text.parse::<u32>().ok().map(|number| number as usize);
            let text = text.trim_end_matches(['n', 'r']);
            let (field, byte) = text.split_once('.').unwrap_or((text, default_byte));
            Some(KeyPosition { field: number(field)?, byte: number(byte)? })
        };
        let (start, end) = text.split_once(',').unwrap_or((text, "0"));
        let start = position(start, "1").filter(|start| start.field > 0 && start.byte > 0)?;
        let flags = SortFlags { is_numeric: text.contains('n'), is_reversed: text.contains('r') };
        Some(KeySpec { start, end: position(end, "0")?, flags })
    }
}

impl KeyFields {
    pub fn parse(options: &str, separator: Finder<'static>) -> Result<KeyFields> {
        let (mut specs, mut general, mut words) =
            (Vec::new(), SortFlags::default(), options.split_whitespace());
        while let Some(word) = words.next() {
            if let Some(rest) = word.strip_prefix("-k") {
                let text = if rest.is_empty() { words.next().unwrap_or_default() } else { rest };
                let expected =
                    || anyhow!("expected -kFIELD[.BYTE][nr][,FIELD[.BYTE][nr]], and found -k{text}");
                specs.push(KeySpec::parse(text).ok_or_else(expected)?);
            } else if matches!(word, "-n" | "-r" | "-nr") {
                general.is_numeric |= word.contains('n');
                general.is_reversed |= word.contains('r');
            } else {
                bail!("expected -k, -n, -r or -nr, and found {word}");
            }
        }
        if specs.is_empty() {
            specs.extend(KeySpec::parse("1"));
        }
        for spec in specs.iter_mut().filter(|spec| spec.flags == SortFlags::default()) {
            spec.flags = general;
        }
        Ok(KeyFields { separator, specs })
    }

    fn field_start(&self, key: &[u8], field: usize) -> Option<usize> {
        let width = self.separator.needle().len();
        (1..field).try_fold(0, |at, _| Some(at + self.separator.find(&key[at..])? + width))
    }

    /// The bytes of `key` that one `-k` selects, or `None` if the key ends before them.
    fn select<'k>(&self, key: &'k [u8], KeySpec { start, end, .. }: &KeySpec) -> Option<&'k [u8]> {
        let from =
            Some(self.field_start(key, start.field)? + start.byte - 1).filter(|&from| from < key.len())?;
        let to = self.field_start(key, end.field).filter(|_| end.field > 0).and_then(|at| match end.byte {
            0 => Some(at + self.separator.find(&key[at..])?),
            byte => Some(at + byte),
        });
        Some(&key[from..to.unwrap_or(key.len()).clamp(from, key.len())])
    }

    /// Appends a sort key: bytes whose plain order is the order that the options ask for.
    pub fn put_sort_key(&self, key: &[u8], into: &mut Vec<u8>) {
        for spec in &self.specs {
            let start = into.len();
            match self.select(key, spec) {
                None => into.push(MISSING),
                Some(number) if spec.flags.is_numeric => put_number(number, into),
                Some(text) => put_text(text, into),
            }
            if spec.flags.is_reversed {
                reverse(&mut into[start..]);
            }
        }
    }
}

/// Reverses the order of an encoded field. Inverting the bits suffices, because no encoding is a prefix of another.
fn reverse(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

fn put_text(text: &[u8], into: &mut Vec<u8>) {
    into.push(PRESENT);
    for &byte in text {
        if byte < 2 { into.extend([1, byte]) } else { into.push(byte) }
    }
    into.push(0);
}

/// Encodes a decimal number of any length. Text after the number is ignored, and a field without digits is zero.
fn put_number(text: &[u8], into: &mut Vec<u8>) {
    fn digits(text: &[u8]) -> (&[u8], &[u8]) {
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
    }
    let (mut whole, rest) = digits(text.strip_prefix(b"-").unwrap_or(text));
    let (mut fraction, _) = digits(rest.strip_prefix(b".").unwrap_or_default());
    while let [b'0', rest @ ..] = whole {
        whole = rest;
    }
    while let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    if whole.is_empty() && fraction.is_empty() {
        return into.push(ZERO);
    }
    let is_negative = text.starts_with(b"-");
    into.push(if is_negative { NEGATIVE } else { PRESENT });
    let start = into.len();
    into.extend(std::iter::repeat_n(u8::MAX, whole.len() / 255));
    into.push((whole.len() % 255) as u8);
    into.extend(whole.iter().chain(fraction).chain(&[0]));
    if is_negative {
        reverse(&mut into[start..]);
    }
}

/// What is hashed to find a key's reducer. The hashes are Java's, so that each part file is Hadoop's.
pub enum Partitioner {
    /// `HashPartitioner`.
    Bytes,
    /// `HashPartitioner` on a line's offset, whose hash is its lower 32 bits. The key is its decimal digits.
    Offset,
    /// `KeyFieldBasedPartitioner` without options, which hashes the key as a Java string.
    JavaString,
    /// `KeyFieldBasedPartitioner`.
    Fields(Box<KeyFields>),
}

impl Partitioner {
    pub fn reducer(&self, key: &[u8], reducers: usize) -> usize {
        let step = |hash: i32, unit: i32| hash.wrapping_mul(31).wrapping_add(unit);
        let add = |hash, bytes: &[u8]| bytes.iter().map(|&byte| i32::from(byte as i8)).fold(hash, step);
        let hash = match self {
            _ if reducers == 1 => return 0,
            Partitioner::Bytes => add(1, key),
            Partitioner::Offset => key
                .iter()
                .fold(0, |hash: i32, digit| hash.wrapping_mul(10).wrapping_add(i32::from(digit - b'0'))),
            Partitioner::JavaString => {
                String::from_utf8_lossy(key).encode_utf16().map(i32::from).fold(0, step)
            }
            Partitioner::Fields(fields) => {
                let key = String::from_utf8_lossy(key);
                fields.specs.iter().filter_map(|spec| fields.select(key.as_bytes(), spec)).fold(0, add)
            }
        };
        (hash & i32::MAX) as usize % reducers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sort_keys(options: &str, keys: &[&str]) -> Vec<Vec<u8>> {
        let fields = KeyFields::parse(options, Finder::new("::")).unwrap();
        let sort_key = |key: &&str| {
            let mut sort_key = Vec::new();
            fields.put_sort_key(key.as_bytes(), &mut sort_key);
            sort_key
        };
        keys.iter().map(sort_key).collect()
    }

    #[test]
    fn numbers_sort_by_value_whatever_their_length_and_spelling() {
        let [long, longer] = ["9".repeat(254), "1".repeat(255)];
        let keys = ["", "-10", "-9.51", "-9.5", "-.1", "0", ".05", "0.5", "007", "10", &long, &longer];
        assert!(sort_keys("-n", &keys).is_sorted_by(|a, b| a < b));
        assert!(sort_keys("-nr", &keys).is_sorted_by(|a, b| a > b));
        for equal in [["0", "-0.00", "word"], ["10", "010.0", "10 apples"]] {
            assert!(sort_keys("-n", &equal).is_sorted_by(|a, b| a == b));
        }
    }

    #[test]
    fn a_missing_field_comes_first_and_no_field_leaks_into_the_next() {
        let keys =
            ["z", "z::::x", "z::a", "y::a\0", "x::a\0\0", "w::a\x01", "v::a\x02", "a::b::z", "b::b::a"];
        assert!(sort_keys("-k2,2 -k1,1", &keys).is_sorted_by(|a, b| a < b));
    }
}
