//! `sort`: the parts are in order and of even size, for any input.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use newt::testing::Outcome;
use newt_programs::Sort;

use crate::support::{Files, batch};

fn sort(path: &str, reducers: usize) -> Outcome {
    let job = batch::<Sort>(&format!("--input {path}")).unwrap();
    job.ranks(2).reducers(reducers).split_size(1 << 20).sort_memory(1 << 20).run().unwrap()
}

fn scrambled(count: u64) -> Vec<String> {
    (0..count).map(|line| format!("{:039x}\n", line.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect()
}

fn gzip(lines: &[String]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(lines.concat().as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_sorted_evenly(path: &str, mut lines: Vec<String>, tolerance: f64) {
    let outcome = sort(path, 4);
    lines.sort();
    let expected = lines.concat();
    assert!(outcome.parts.concat() == expected.as_bytes(), "the lines differ");
    assert_eq!(outcome.counters["lines"], lines.len() as u64);
    let shares: Vec<_> =
        outcome.parts.iter().map(|part| 4.0 * part.len() as f64 / expected.len() as f64).collect();
    assert!(shares.iter().all(|share| (share - 1.0).abs() < tolerance), "{shares:?}");
}

#[test]
fn parts_are_ordered_and_even_whatever_the_order_of_the_input() {
    let files = Files::new();
    let random = scrambled(150_000);
    let mut ascending = random.clone();
    ascending.sort();
    let descending = ascending.iter().rev().cloned().collect();
    let equal = vec![random[1].clone(); random.len()];
    let mostly_equal =
        (0..random.len()).map(|line| random[if line % 5 == 0 { line } else { 1 }].clone()).collect();
    for lines in [random, ascending, descending, equal, mostly_equal] {
        assert_sorted_evenly(&files.write("lines", lines.concat()), lines, 0.1);
    }
}

#[test]
fn gzip_files_weigh_as_much_as_their_lines() {
    let (files, mut lines) = (Files::new(), scrambled(150_000));
    lines.sort();
    files.write("in/a.gz", gzip(&lines[..40_000]));
    files.write("in/b", lines[40_000..110_000].concat());
    files.write("in/c", gzip(&lines[110_000..]));
    assert_sorted_evenly(&files.path("in"), lines, 0.1);
}

#[test]
fn lines_longer_than_a_window_of_the_sample_are_spread_too() {
    let lines: Vec<_> = scrambled(100).iter().map(|line| line.trim().repeat(3000) + "\n").collect();
    let files = Files::new();
    assert_sorted_evenly(&files.write("lines", lines.concat()), lines, 0.1);
}

#[test]
fn any_bytes_and_line_ends_are_sorted() {
    let files = Files::new();
    let (odd, empty) = (files.write("odd", b"b\r\n\xff\n\na\0\na\n\nB\na\tz"), files.write("empty", ""));
    for reducers in [1, 3, 20] {
        assert_eq!(sort(&odd, reducers).parts.concat(), b"\n\nB\na\na\0\na\tz\nb\n\xff\n");
        assert_eq!(sort(&empty, reducers).parts, vec![Vec::<u8>::new(); reducers]);
    }
}
