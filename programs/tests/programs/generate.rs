//! `generate`: each kind of input has the promised properties, on any number of ranks.

use std::collections::{BTreeMap, BTreeSet};

use newt::testing::Job;
use newt_programs::{Cg, Generate};

use crate::support::{Files, assert_near, assert_refused, parse, solution, succeed};

fn generate(options: &str) -> String {
    String::from_utf8(succeed::<Generate>(options, 2).parts.concat()).unwrap()
}

fn rows(text: &str, separator: char) -> Vec<Vec<f64>> {
    text.lines().map(|line| line.split(separator).map(|field| field.parse().unwrap()).collect()).collect()
}

/// How often each item occurs, most frequent first.
fn frequencies<T: Ord>(items: impl Iterator<Item = T>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts: Vec<usize> = counts.into_values().collect();
    counts.sort_by(|a, b| b.cmp(a));
    counts
}

#[test]
fn the_bytes_depend_on_the_seed_and_not_on_the_ranks() {
    for kind in ["points", "matrix", "text", "records", "graph"] {
        for count in [3, 5000] {
            let run = |ranks, seed| {
                let program = parse::<Generate>(&format!("{kind} --count {count}")).unwrap();
                let outcome = Job::new(program).ranks(ranks).seed(seed).run().unwrap();
                assert_eq!(outcome.result["bytes"], outcome.parts.concat().len());
                String::from_utf8(outcome.parts.concat()).unwrap()
            };
            let text = run(1, 0);
            assert!(text == run(7, 0) && (count == 3 || text != run(1, 1)), "{kind}");
            assert!(kind == "matrix" || text.lines().count() == count, "{kind}");
        }
    }
    assert_eq!(generate("graph --count 0"), "");
}

#[test]
fn a_share_of_several_supersteps_is_written_whole() {
    let options = "points --count 9 --dimensions 500000";
    let (long, short) = (succeed::<Generate>(options, 1), succeed::<Generate>(options, 2));
    assert!(long.supersteps > short.supersteps && long.parts.concat() == short.parts.concat());
}

#[test]
fn points_lie_around_their_centres_with_the_spread_asked_for() {
    let options = "points --count 6000 --dimensions 3 --clusters 5 --spread";
    let (centres, points) = (generate(&format!("{options} 0")), generate(&format!("{options} 30")));
    let sizes = frequencies(centres.lines());
    assert!(sizes.len() == 5 && sizes.iter().all(|size| (1050..1350).contains(size)), "{sizes:?}");
    let (centres, points) = (rows(&centres, ',').concat(), rows(&points, ',').concat());
    assert!(points.len() == 18_000 && centres.iter().all(|value| (0.0..=1000.0).contains(value)));
    let moment = |power| {
        points.iter().zip(&centres).map(|(point, centre)| ((point - centre) / 30.0).powi(power)).sum::<f64>()
    };
    assert_near(&[moment(1), moment(2), moment(4) / 3.0].map(|sum| sum / 18_000.0), &[0.0, 1.0, 1.0], 0.06);
}

#[test]
fn a_matrix_is_irregular_and_strictly_diagonally_dominant() {
    let text = generate("matrix --count 1500");
    let lines = rows(text.strip_prefix("%%MatrixMarket matrix coordinate real symmetric\n").unwrap(), ' ');
    assert_eq!(lines[0], [1500.0, 1500.0, (lines.len() - 1) as f64]);
    assert!(lines[1..].is_sorted_by(|a, b| a[..2] < b[..2]));
    let (mut margins, mut lengths) = (vec![0.0; 1500], vec![0; 1500]);
    for entry in &lines[1..] {
        assert!(entry[1] <= entry[0] && (entry[2] > 0.0) == (entry[0] == entry[1]), "{entry:?}");
        for row in BTreeSet::from([entry[0] as usize - 1, entry[1] as usize - 1]) {
            margins[row] += entry[2];
            lengths[row] += 1;
        }
    }
    assert!(margins.iter().all(|margin| (0.0009..0.0101).contains(margin)));
    assert!(frequencies(lengths.iter()).len() >= 8);
}

#[test]
fn cg_solves_a_matrix_in_parts_and_names_the_part_with_a_fault() {
    for count in [1, 2, 700] {
        let (files, parts) = (Files::new(), succeed::<Generate>(&format!("matrix --count {count}"), 3).parts);
        let write = |part: usize, bytes: &[u8]| files.write(&format!("a/part-{part:05}"), bytes);
        parts.iter().enumerate().for_each(|(part, bytes)| _ = write(part, bytes));
        let options = format!("--matrix {} --tolerance 1e-12", files.path("a"));
        for ranks in [1, 4] {
            assert_near(&solution(&succeed::<Cg>(&options, ranks)), &vec![1.0; count], 1e-6);
        }
        if count == 700 {
            write(2, b"700 700 1\n700 x 1\n");
            assert_refused(&options, "part-00002, line 2: expected a column index");
            write(2, b"700 700 1\n");
            assert_refused(&options, "part-00002, line 1: the file is truncated");
            files.write("b/part-00000", &parts[0]);
            files.write("b/part-00002", &parts[2]);
            assert_refused(&format!("--matrix {}", files.path("b")), "all parts of a job's output");
            write(2, &[&parts[2][..], &parts[0]].concat());
            assert_refused(&options, "but more follow");
        }
    }
}

#[test]
fn words_follow_zipfs_law() {
    let text = generate("text --count 40000");
    assert!(text.lines().all(|line| (1..=19).contains(&line.split(' ').count())));
    assert!(text.bytes().all(|byte| byte.is_ascii_lowercase() || b" \n".contains(&byte)));
    let counts = frequencies(text.split_whitespace());
    let relative = [2, 3, 7, 30].map(|rank| (rank * counts[rank - 1]) as f64 / counts[0] as f64);
    assert_near(&relative, &[1.0; 4], 0.08);
    assert!(counts.len() > 50_000);
}

#[test]
fn records_have_100_bytes_a_distinct_key_and_their_number() {
    let text = generate("records --count 2000");
    for (number, line) in text.lines().enumerate() {
        assert!(line.len() == 99 && line[10..31] == format!("\t{number:020}"), "{line}");
    }
    assert_eq!(frequencies(text.lines().map(|line| &line[..10])).len(), 2000);
    let characters: BTreeSet<u8> = text.lines().map(|line| line.as_bytes()[0]).collect();
    assert!(characters.into_iter().eq(b'!'..=b'~'));
}

#[test]
fn a_graph_has_hubs_no_loops_and_only_the_vertices_asked_for() {
    for vertices in [2, 3, 5, 1025, u64::MAX] {
        for line in generate(&format!("graph --count 500 --vertices {vertices}")).lines() {
            let ends: Vec<u64> = line.split('\t').map(|end| end.parse().unwrap()).collect();
            assert!(ends.len() == 2 && ends[0] != ends[1] && ends[0].max(ends[1]) < vertices, "{line}");
        }
    }
    let edges = rows(&generate("graph --count 48000"), '\t');
    for end in [0, 1] {
        let degrees = frequencies(edges.iter().map(|edge| edge[end] as u64));
        assert!((1500..=3000).contains(&degrees.len()) && degrees[0] > 50 * degrees[degrees.len() / 2]);
    }
}

#[test]
fn options_out_of_range_or_for_another_kind_are_refused() {
    for (options, why) in [
        ("matrix --count 0", "--count must be from 1"),
        ("matrix --count 4000000001", "--count must be from 1"),
        ("points --count 1 --dimensions 0", "--dimensions must be"),
        ("points --count 1 --clusters 0", "--clusters must be"),
        ("points --count 1 --spread nan", "--spread must be"),
        ("graph --count 1 --vertices 1", "--vertices must be"),
        ("text --count 1 --clusters 2", "only for points"),
        ("points --count 1 --vertices 2", "only for a graph"),
    ] {
        let error = parse::<Generate>(options).unwrap_err().to_string();
        assert!(error.contains(why), "{options}: {error}");
    }
}
