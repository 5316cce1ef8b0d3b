//! The order of an input's files: by path, with numbers compared by value.

use crate::Entry;

/// The lengths of a UUID's groups of hexadecimal digits.
const UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];
/// A shorter run of hexadecimal digits may well be letters and a number.
const MIN_ID_DIGITS: usize = 16;

/// Reorders files that are sorted by their paths' bytes, so that numbers compare by value. Paths that differ
/// only in leading zeros keep their order.
pub(crate) fn sort_numerically(files: &mut [Entry]) {
    // Counters of one width are already sorted, and reading hexadecimal ones as decimal would disorder them.
    if !files.windows(2).all(|pair| differ_only_in_digits(pair[0].location.path(), pair[1].location.path())) {
        files.sort_by_cached_key(|file| key(file.location.path().as_bytes()));
    }
}

fn differ_only_in_digits(a: &str, b: &str) -> bool {
    a.len() == b.len()
        && a.bytes().zip(b.bytes()).all(|(a, b)| a == b || a.is_ascii_hexdigit() && b.is_ascii_hexdigit())
}

/// The path with each number replaced by a `0`, its count of significant digits, and those digits.
fn key(mut path: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    while let [first, ..] = path {
        let (id, digits) = (id_length(path), run(path, u8::is_ascii_digit));
        let (token, rest) = path.split_at(if id > 0 { id } else { digits.max(1) });
        if id == 0 && first.is_ascii_digit() {
            let significant = &token[run(token, |&digit| digit == b'0')..];
            key.push(b'0');
            key.extend(significant.len().to_be_bytes());
            key.extend(significant);
        } else {
            key.extend(token);
        }
        path = rest;
    }
    key
}

/// The length of the UUID or hash with which `text` starts, or 0. Digits in an id do not sort by value.
fn id_length(text: &[u8]) -> usize {
    let mut groups =
        text.split(|&byte| byte == b'-').map(|group| (group.len(), run(group, u8::is_ascii_hexdigit)));
    let [inner @ .., last] = UUID_GROUPS;
    if inner.iter().all(|&length| groups.next() == Some((length, length)))
        && groups.next().is_some_and(|(_, digits)| digits == last)
    {
        return UUID_GROUPS.iter().sum::<usize>() + inner.len();
    }
    // One letter before or after a long number, as in `b1700000000000000000`, does not make it a hash.
    let hash = &text[..run(text, u8::is_ascii_hexdigit)];
    let is_mixed = hash.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).count() > 3;
    if hash.len() >= MIN_ID_DIGITS && is_mixed { hash.len() } else { 0 }
}

fn run(text: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(byte)).count()
}
