//! Compressed files, whole and damaged.

use std::io::Write;

use newt_storage::{Codec, Result};

use crate::input::{collect, input};
use crate::scratch::{Scratch, assert_says, pattern};

pub const CODECS: [Codec; 6] =
    [Codec::Gzip, Codec::Deflate, Codec::Bzip2, Codec::Zstd, Codec::Snappy, Codec::Lz4];

pub fn compress(codec: Codec, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = codec.encoder(Vec::new()).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn lz4_frame(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
    for block in bytes.chunks(40) {
        encoder.write_all(block).unwrap();
        encoder.flush().unwrap();
    }
    encoder.finish().unwrap()
}

fn snappy_frames(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = snap::write::FrameEncoder::new(Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.into_inner().unwrap()
}

/// One block in Hadoop's framing.
fn block(length: usize, chunks: &[Vec<u8>]) -> Vec<u8> {
    let prefix = |length: usize| (length as u32).to_be_bytes();
    let chunks = chunks.iter().flat_map(|chunk| [&prefix(chunk.len())[..], chunk].concat());
    prefix(length).into_iter().chain(chunks).collect()
}

fn snappy(bytes: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(bytes).unwrap()
}

fn numbers(count: usize) -> Vec<u8> {
    (0..count).flat_map(|number| format!("line {number}\n").into_bytes()).collect()
}

/// The lines of one file, from three shares.
pub fn text(scratch: &Scratch, name: &str, stored: &[u8]) -> Result<Vec<u8>> {
    let (input, mut text) = (input(scratch, &[(name, stored.to_vec())]), Vec::new());
    for part in 0..3 {
        collect(input.share(part, 3))?
            .into_iter()
            .for_each(|(_, line)| text.extend(line.into_iter().chain(*b"\n")));
    }
    Ok(text)
}

#[test]
fn each_suffix_is_decoded_in_any_case_and_streams_may_be_joined() {
    let (scratch, plain) = (Scratch::local(), numbers(30_000));
    let names =
        ["a.gz a.GZ a.gzip", "a.deflate a.Deflate", "a.bz2 a.BZ2", "a.zst a.ZSTD", "a.Snappy", "a.LZ4"];
    for (codec, names) in CODECS.into_iter().zip(names) {
        let stored =
            [&[][..], &plain[..5], &[], &plain[5..], &[]].map(|piece| compress(codec, piece)).concat();
        for name in names.split(' ') {
            assert!(text(&scratch, name, &stored).unwrap() == plain, "{name}");
            assert_eq!(text(&scratch, name, &compress(codec, b"")).unwrap(), b"");
            assert_eq!(input(&scratch, &[(name, stored.clone())]).splits(10, 10).len(), 1);
        }
    }
}

#[test]
fn magic_bytes_are_decoded_under_any_name() {
    let (scratch, plain) = (Scratch::local(), numbers(50));
    let skippable_frame = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    for stored in [
        compress(Codec::Gzip, &plain),
        compress(Codec::Bzip2, &plain),
        compress(Codec::Zstd, &plain),
        [skippable_frame, compress(Codec::Zstd, &plain)].concat(),
        lz4_frame(&plain),
        snappy_frames(&plain),
    ] {
        for name in ["part", "a.txt", "a.lz4", "a.snappy"] {
            assert_eq!(text(&scratch, name, &stored.repeat(2)).unwrap(), plain.repeat(2), "{name}");
        }
    }
}

#[test]
fn a_file_that_is_cut_at_any_byte_is_an_error_that_names_it() {
    let (scratch, plain) = (Scratch::local(), numbers(12));
    let halves = [&plain[..30], &plain[30..]];
    let mut files = Vec::from(CODECS.map(|codec| (codec.suffix(), compress(codec, &plain))));
    files.extend([
        (".snappy", block(plain.len(), &halves.map(snappy))),
        (".lz4", block(plain.len(), &halves.map(lz4_flex::block::compress))),
        (".lz4", lz4_frame(&plain)),
    ]);
    for (suffix, stored) in files {
        let (name, twice) = (format!("cut{suffix}"), stored.repeat(2));
        assert_eq!(text(&scratch, &name, &twice).unwrap(), plain.repeat(2));
        for length in (1..twice.len()).filter(|&length| length != stored.len()) {
            let outcome = text(&scratch, &name, &twice[..length]);
            assert!(outcome.is_err(), "{name} was read with {length} of {} bytes", twice.len());
            assert_says(outcome, &format!("{name}: its "));
        }
    }
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let (scratch, plain) = (Scratch::local(), numbers(2000));
    for codec in CODECS {
        let (name, stored) = (format!("bad{}", codec.suffix()), compress(codec, &plain));
        let mut overwritten = stored.clone();
        overwritten[stored.len() / 2..][..64].fill(0xff);
        for stored in
            [overwritten, [&stored[..], b"more"].concat(), [stored, vec![0; 4096]].concat(), plain.clone()]
        {
            assert_says(text(&scratch, &name, &stored), &format!("{name}: its "));
        }
        // Hadoop writes no bytes for an empty file in its block framing.
        assert_eq!(text(&scratch, &name, b"").is_ok(), matches!(codec, Codec::Snappy | Codec::Lz4), "{name}");
    }
}

#[test]
fn the_lengths_in_a_block_are_not_trusted() {
    let scratch = Scratch::local();
    for (name, stored, cause) in [
        ("a.snappy", vec![0xff; 20], "a chunk claims 4294967295 bytes"),
        ("a.snappy", block(0xffff_ffff, &[b"\xff\xff\xff\xff\x07x".to_vec()]), "may hold 1530"),
        ("a.snappy", block(2, &[snappy(b"abc")]), "may hold 2"),
        ("a.lz4", block(2, &[lz4_flex::block::compress(b"abc")]), "truncated or corrupt"),
        ("a.lz4", block(0xffff_ffff, &[lz4_flex::block::compress(b"abc")]), "ends inside a block"),
    ] {
        assert_says(text(&scratch, name, &stored), cause);
    }
}

#[test]
fn chunks_may_be_larger_than_hadoops_default() {
    let (scratch, plain) = (Scratch::local(), numbers(100_000));
    for (name, chunk) in [("a.snappy", snappy(&plain)), ("a.lz4", lz4_flex::block::compress(&plain))] {
        assert!(text(&scratch, name, &block(plain.len(), &[chunk])).unwrap() == plain);
    }
}

#[test]
fn only_the_share_that_owns_a_compressed_file_decodes_it() {
    let scratch = Scratch::local();
    for name in ["a.gz", "a"] {
        let input = input(&scratch, &[(name, [&b"\x1f\x8b"[..], &pattern(100)].concat())]);
        assert_eq!([0, 1, 2].map(|part| collect(input.share(part, 3)).is_err()), [false, true, false]);
    }
}
