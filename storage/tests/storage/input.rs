//! Lines and shares.

use std::io::{Read, Write};

use flate2::write::GzEncoder;
use newt_storage::{Input, InputFile, Lines, Position, Result};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::scratch::{Scratch, assert_says};

const MARK: &[u8] = b"\xef\xbb\xbf";

pub fn input(scratch: &Scratch, files: &[(&str, Vec<u8>)]) -> Input {
    let files = files.iter().enumerate().map(|(index, (name, bytes))| {
        let location = scratch.at(&format!("{index}-{name}"));
        std::fs::write(location.path(), bytes).unwrap();
        InputFile { name: (*name).to_owned(), location, length: bytes.len() as u64 }
    });
    Input::new(scratch.storage.clone(), files.collect())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn collect(mut lines: Lines) -> Result<Vec<(Position, Vec<u8>)>> {
    let mut all = Vec::new();
    while let Some(line) = lines.next_line()? {
        all.push((line.at, line.bytes.to_vec()));
    }
    Ok(all)
}

/// The rules, a byte at a time.
fn plain_split(file: usize, text: &[u8]) -> Vec<(Position, Vec<u8>)> {
    let mut lines = Vec::new();
    let mut start = if text.starts_with(MARK) { MARK.len() } else { 0 };
    while start < text.len() {
        let line: Vec<u8> =
            text[start..].iter().copied().take_while(|byte| !b"\r\n".contains(byte)).collect();
        let end = start + line.len();
        lines.push((Position { file, offset: start as u64 }, line));
        start = end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 };
    }
    lines
}

fn text() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        8 => Just(b"\n".to_vec()),
        8 => Just(b"\r".to_vec()),
        8 => vec(b'a'..=b'z', 1..4),
        2 => Just(MARK.to_vec()),
        // These put line ends at the edges of reads.
        1 => (1020..1028usize).prop_map(|length| vec![b'x'; length]),
        1 => (16_380..16_388usize).prop_map(|length| vec![b'y'; length]),
    ];
    vec(piece, 0..16).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_line_is_in_exactly_one_share(files in vec((text(), 0..8), 0..4), parts in 1..40usize) {
        let stored: Vec<_> = files.iter().map(|(text, form)| match form {
            0 => ("named.gz", gzip(text)),
            1 => ("two-members", [gzip(&text[..text.len() / 2]), gzip(&text[text.len() / 2..])].concat()),
            _ => ("plain", text.clone()),
        }).collect();
        let scratch = Scratch::local();
        let input = input(&scratch, &stored);
        let expected: Vec<_> = files.iter().enumerate().flat_map(|(file, (text, _))| plain_split(file, text)).collect();

        let shared: Vec<_> = (0..parts).flat_map(|part| collect(input.share(part, parts)).unwrap()).collect();
        prop_assert_eq!(&shared, &expected);
        prop_assert_eq!(&collect(input.lines()).unwrap(), &expected);
        for (file, (text, _)) in files.iter().enumerate() {
            let mut whole = Vec::new();
            input.open(file).unwrap().read_to_end(&mut whole).unwrap();
            prop_assert_eq!(&whole, text);
            let (mut rest, offset) = (Vec::new(), text.len() / parts);
            input.open_at(Position { file, offset: offset as u64 }).unwrap().read_to_end(&mut rest).unwrap();
            prop_assert_eq!(&rest, &text[offset..]);
            for (index, (at, _)) in plain_split(file, text).into_iter().enumerate() {
                prop_assert_eq!(input.line_number(at).unwrap(), index as u64 + 1);
            }
        }
    }
}

#[test]
fn shares_are_even() {
    let scratch = Scratch::local();
    let plain = input(&scratch, &[("a", b"123\n".repeat(30)), ("b", b"123\n".repeat(70))]);
    assert!((0..4).all(|part| collect(plain.share(part, 4)).unwrap().len() == 25));
    let packed =
        input(&scratch, &["1\n", "22\n", "3\n", "4444\n"].map(|text| ("a.gz", gzip(text.as_bytes()))));
    assert!((0..4).all(|part| collect(packed.share(part, 4)).unwrap().len() == 1));
}

#[test]
fn unreadable_files_are_errors_that_stay() {
    let scratch = Scratch::local();
    let packed = gzip(&b"some text\n".repeat(1000));
    let mut corrupt = packed.clone();
    corrupt[packed.len() - 6] ^= 1;
    for (name, bytes, cause) in [
        ("wide.txt", b"\xff\xfea\0\n\0".to_vec(), "wide.txt: it is UTF-16"),
        ("chinese.txt", b"\xff\xfe\x60\x4f\x7d\x59".to_vec(), "UTF-16"),
        ("wide.gz", gzip(b"\xfe\xff\0a\0\n"), "UTF-16"),
        ("cut", packed[..packed.len() - 3].to_vec(), "cut: its gzip data is truncated or corrupt"),
        ("corrupt.gz", corrupt, "gzip"),
        ("plain.gz", b"not compressed at all\n".to_vec(), "gzip"),
        ("empty.gz", Vec::new(), "gzip"),
    ] {
        let mut lines = input(&scratch, &[(name, bytes)]).share(0, 1);
        while let Ok(line) = lines.next_line() {
            assert!(line.is_some(), "{name} was read to its end");
        }
        assert_says(lines.next_line(), cause);
    }
}

#[test]
fn only_the_recorded_length_counts() {
    let scratch = Scratch::local();
    let input = input(&scratch, &[("log", b"one\ntwo\n".to_vec())]);
    scratch.put("0-log", "one\ntwo\nthree\n");
    assert_eq!(collect(input.lines()).unwrap().len(), 2);
    scratch.put("0-log", "one\n");
    assert_says(collect(input.share(0, 2)), "had 8 bytes");
}

#[test]
fn a_line_may_hold_64_mib() {
    let scratch = Scratch::local();
    let with_line =
        |length: usize| input(&scratch, &[("long", [b"a\n", &vec![b'x'; length][..], b"\r\nz"].concat())]);
    let lengths: Vec<_> =
        collect(with_line(64 << 20).lines()).unwrap().iter().map(|line| line.1.len()).collect();
    assert_eq!(lengths, [1, 64 << 20, 1]);
    assert_says(collect(with_line((64 << 20) + 1).lines()), "line at byte 2 is longer than 64 MiB");
}

#[test]
fn a_range_belongs_to_the_hosts_that_hold_most_of_it() {
    let blocks = [(0..100, "ab"), (100..200, "bc"), (200..210, "d"), (300..400, "e")];
    let blocks = blocks.into_iter().map(|(bytes, hosts)| (bytes, hosts.chars().map(String::from).collect()));
    let input = Input::new(newt_storage::Storage::new(None, ""), Vec::new()).with_blocks(blocks);
    for (range, hosts) in
        [(0..100, "ab"), (90..200, "bc"), (50..150, "b"), (195..302, "d"), (210..300, ""), (5..5, "")]
    {
        assert_eq!(input.hosts(range).concat(), hosts);
    }
}
