//! `pam --method alternating` and `clara` as MapReduce jobs, against their BSP forms.

use std::fmt::Write;

use newt::testing::{Failure, Job, Outcome};
use newt::{Choice, Program};
use newt_programs::{Clara, Pam};

use crate::clustering::{assert_consistent, parts, samples, sorted_blobs};
use crate::support::{Files, parse, run};

/// Checks that both engines give what BSP does, in all but the number of parts, and returns that.
#[track_caller]
pub fn agreed<P: Program + Choice>(options: &str, split_size: u64) -> Result<Outcome, Failure> {
    let plot = options.split_once("--plot ").map(|(_, rest)| rest.split(' ').next().unwrap());
    let take_plot = || plot.map(|path| (std::fs::read(path).unwrap(), std::fs::remove_file(path).unwrap()));
    let sorted = |mut notices: Vec<String>| {
        notices.sort();
        notices.dedup();
        notices
    };
    let (expected, picture) = (run::<P>(options, 2), take_plot());
    for (engine, ranks, reducers) in [("mapreduce", 2, 3), ("iterative", 3, 2)] {
        let options = format!("{options} --engine {engine}");
        let job = Job::choice(parse::<P>(&options).unwrap()).ranks(ranks).reducers(reducers);
        match (job.split_size(split_size).sort_memory(64 << 10).run(), &expected) {
            (Ok(found), Ok(expected)) => {
                assert_eq!(found.result, expected.result, "{options}");
                assert!(parts(&found) == parts(expected) && found.files == expected.files, "{options}");
                assert_eq!(sorted(found.notices), sorted(expected.notices.clone()), "{options}");
                assert!(take_plot() == picture, "{options}");
            }
            (Err(found), Err(expected)) => assert_eq!(cause(&found), cause(expected), "{options}"),
            (found, _) => panic!("{options}: {:?}, but BSP: {:?}", found.err(), expected.as_ref().err()),
        }
    }
    expected
}

/// A message without the rank and the stage that BSP puts in front.
fn cause(Failure { message, .. }: &Failure) -> &str {
    message.strip_prefix("rank ").and_then(|rest| rest.split_once(": ")).map_or(message, |(_, cause)| cause)
}

#[track_caller]
fn both_succeed(options: &str, split_size: u64) {
    assert_consistent(&agreed::<Pam>(&format!("{options} --method alternating"), split_size).unwrap());
    assert_consistent(
        &agreed::<Clara>(&format!("{options} --samples 5 --sample-size 40"), split_size).unwrap(),
    );
}

#[track_caller]
pub fn both_fail(options: &str, split_size: u64, cause: &str) {
    let pam = agreed::<Pam>(&format!("{options} --method alternating"), split_size);
    for failure in [pam, agreed::<Clara>(options, split_size)].map(Result::unwrap_err) {
        assert!(failure.message.contains(cause), "{options}: {}", failure.message);
    }
}

fn npy(rows: usize, values: impl Iterator<Item = f64>) -> Vec<u8> {
    let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({rows}, 2), }}\n");
    let start = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
    start.into_iter().chain(values.flat_map(f64::to_le_bytes)).collect()
}

#[test]
fn the_public_sets_are_clustered_alike() {
    for sample in samples().iter().take(4) {
        both_succeed(&format!("{} --k {}", sample.options, sample.facts["results"][0]["k"]), 32 << 10);
    }
}

#[test]
fn every_metric_scale_and_plot_is_the_same() {
    let files = Files::new();
    let rows = sorted_blobs(3, 100).replace("7\n", "7\n# note\nNA,1\n");
    let (input, plot) = (files.write("in.csv", format!("x,y\n{rows}")), files.path("plot.svg"));
    for more in
        ["", "--standardize", "--metric manhattan", "--metric cosine", "--metric cosine --standardize"]
    {
        both_succeed(&format!("--input {input} --k 4 --skip-bad-rows --plot {plot} {more}"), 1500);
    }
    let words: String = (0..150).map(|number| format!("{}\n", 9000 + number * 7)).collect();
    let input = files.write("in.txt", words);
    both_succeed(&format!("--input {input} --k 5 --metric levenshtein"), 200);
    both_succeed(&format!("--input {input} --k 5 --metric hamming --skip-bad-rows"), 200);
}

#[test]
fn every_pass_from_every_start_is_the_same_with_clusters_that_spill() {
    let files = Files::new();
    let input = files.write("in.csv", sorted_blobs(2, 6000));
    for (init, passes) in [("first", 0), ("first", 1), ("first", 3), ("random", 100)] {
        let options =
            format!("--input {input} --k 3 --method alternating --init {init} --max-iterations {passes}");
        assert_consistent(&agreed::<Pam>(&options, 128 << 10).unwrap());
    }
}

#[test]
fn arrays_parts_and_quoted_line_breaks_are_read_alike() {
    let files = Files::new();
    let values = (0..200).map(|place| if place == 151 { f64::NAN } else { f64::from(place * 37 % 101) });
    let array = files.write("in.npy", npy(100, values));
    both_succeed(&format!("--input {array} --k 3 --skip-bad-rows"), 500);
    both_fail(&format!("--input {array} --k 3"), 500, "row 75");

    for (name, text) in [("a", "x,y\r\n1,2\r\n3,4\r\n"), ("b", ""), ("c", "x,y\n5,6\n9,9"), ("_SUCCESS", "?")]
    {
        files.write(&format!("parts/{name}"), text);
    }
    both_succeed(&format!("--input {} --k 2", files.path("parts")), 5);

    let mut quoted = String::from("name,x,y\n");
    (0..12).for_each(|row| writeln!(quoted, "\"a\nb,7,7\nc\",{},{}", row * row % 7, row * 5 % 11).unwrap());
    both_succeed(&format!("--input {} --k 2", files.write("quoted.csv", quoted)), 25);
}

#[test]
fn repeated_points_are_handled_alike() {
    let files = Files::new();
    let input = files.write("in.csv", format!("{}5,5\n{}9,9\n", "1,1\n".repeat(200), "1,1\n".repeat(99)));
    for init in ["build", "random", "first"] {
        let options = format!("--input {input} --k 3 --init {init}");
        let alternating = agreed::<Pam>(&format!("{options} --method alternating"), 300).unwrap();
        for outcome in [alternating, run::<Pam>(&options, 3).unwrap()] {
            assert_eq!(outcome.result["loss"], 0.0, "{init}");
        }
    }
    agreed::<Clara>(&format!("--input {input} --k 3 --samples 3 --sample-size 4"), 300).unwrap();
    both_fail(&format!("--input {input} --k 4"), 300, "3 distinct");
}

#[test]
fn bad_input_gets_the_same_message() {
    let files = Files::new();
    let good = "1,2\n3,5\n".repeat(10);
    for (text, options, cause) in [
        (format!("{good}1,x\n{good}y,1\n"), "--k 2", "line 21"),
        (format!("{good}\"1,2\n{good}"), "--k 2", "quote"),
        (format!("{good}0,0\n"), "--k 2 --metric cosine", "no direction"),
        (format!("{good}2,3.5\n"), "--k 2 --metric cosine --standardize", "row 20"),
        (format!("{good}1,22\n"), "--k 2 --metric hamming", "line 21"),
        (good.clone(), "--k 21", "20 points"),
        ("x,y\n".into(), "--k 1", "in.csv"),
        (String::new(), "--k 1", "empty"),
        (String::new(), "--k 1 --metric levenshtein", "no rows"),
    ] {
        both_fail(&format!("--input {} {options}", files.write("in.csv", text)), 50, cause);
    }
}

#[test]
fn swapping_and_what_cannot_fit_are_refused() {
    let files = Files::new();
    let input = files.write("in.csv", sorted_blobs(2, 2000));
    for engine in ["mapreduce", "iterative"] {
        let options = format!("--input {input} --k 2000 --engine {engine}");
        let failure = Job::choice(parse::<Pam>(&options).unwrap()).run().unwrap_err();
        assert!(failure.message.contains("--method alternating"), "{failure}");
        let huge = parse::<Clara>(&format!("{options} --sample-size 2000 --samples 4000000000")).unwrap();
        assert!(Job::choice(huge).run().unwrap_err().message.contains("needs"));
    }
}
