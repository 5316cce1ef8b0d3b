//! `pagerank`, against the scores of LDBC and NetworkX and against the definition.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use newt::rand::rngs::Xoshiro256PlusPlus;
use newt::rand::{RngExt, SeedableRng};
use newt::testing::{Job, Outcome};
use newt_programs::PageRank;

use crate::support::{Files, arguments, shared_data};

fn job(options: &str, ranks: usize) -> Job {
    Job::iterative(arguments::<PageRank>(options).unwrap()).ranks(ranks)
}

fn by_vertex(text: &[u8]) -> BTreeMap<u64, f64> {
    let pairs = str::from_utf8(text).unwrap().lines().map(|line| line.split_once(['\t', ' ']).unwrap());
    pairs.map(|(vertex, rank)| (vertex.parse().unwrap(), rank.parse().unwrap())).collect()
}

#[track_caller]
fn assert_scores(outcome: &Outcome, expected: &BTreeMap<u64, f64>, tolerance: f64) {
    let found = by_vertex(&outcome.parts.concat());
    assert!(found.keys().eq(expected.keys()));
    assert_eq!(outcome.result["vertices"], expected.len());
    for (vertex, rank) in expected {
        assert!(
            (found[vertex] - rank).abs() <= tolerance * rank,
            "{vertex}: {} is not {rank}",
            found[vertex]
        );
    }
}

#[test]
fn the_scores_are_those_of_ldbc() {
    let Some(data) = shared_data() else { return };
    for (name, options) in [
        ("example-directed", "--iterations 2"),
        ("example-undirected", "--iterations 2 --undirected"),
        ("pr-dir", "--iterations 14"),
    ] {
        let stem = format!("{}/graphs/ldbc/{name}", data.display());
        for ranks in [1, 3, 12] {
            let outcome =
                job(&format!("--input {stem}.e --vertices {stem}.v {options}"), ranks).run().unwrap();
            assert_scores(&outcome, &by_vertex(&fs::read(format!("{stem}-PR")).unwrap()), 1e-4);
        }
    }
}

#[test]
fn the_highest_scores_of_snap_graphs_are_those_of_networkx() {
    let Some(data) = shared_data() else { return };
    let known: serde_json::Value =
        serde_json::from_slice(&fs::read(data.join("expected.json")).unwrap()).unwrap();
    // The first lists both directions of each edge.
    for (name, options) in [("ca-GrQc", ""), ("ca-GrQc", "--undirected"), ("C-elegans-frontal", "")] {
        let file = format!("graphs/{name}.txt");
        let options = format!("--input {} --tolerance 1e-13 {options}", data.join(&file).display());
        let (result, known) = (job(&options, 3).run().unwrap().result, &known["graphs"][&file]);
        assert_eq!((&result["vertices"], &result["edges"]), (&known["vertices"], &known["edges"]));
        for place in 0..10 {
            let (found, known) = (&result["top"][place], &known["pagerank"]["top10"][place]);
            assert_eq!(found["vertex"], known[0]);
            assert!((found["rank"].as_f64().unwrap() - known[1].as_f64().unwrap()).abs() < 1e-10, "{found}");
        }
    }
}

#[test]
fn loops_repeats_sinks_and_lone_vertices_follow_the_definition() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let ids: Vec<u64> = (0..900).map(|_| random.random()).chain([0, u64::MAX]).collect();
    let edges: Vec<_> = (0..30_000)
        .map(|_| (ids[random.random_range(200..902)], ids[random.random_range(50..902)]))
        .collect();
    let distinct: BTreeSet<_> = edges.iter().copied().collect();
    let degree = |source: u64| distinct.range((source, 0)..=(source, u64::MAX)).count();
    let degrees: BTreeMap<_, _> = ids.iter().map(|&id| (id, degree(id))).collect();
    let mut scores: BTreeMap<_, _> = ids.iter().map(|&id| (id, 1.0 / 902.0)).collect();
    for _ in 0..4 {
        let in_sinks: f64 = ids.iter().filter(|id| degrees[id] == 0).map(|id| scores[id]).sum();
        let mut next: BTreeMap<_, _> = ids.iter().map(|&id| (id, (0.4 + 0.6 * in_sinks) / 902.0)).collect();
        for (source, target) in &distinct {
            *next.get_mut(target).unwrap() += 0.6 * scores[source] / degrees[source] as f64;
        }
        scores = next;
    }

    let files = Files::new();
    let input =
        files.write("e", edges.iter().map(|(from, to)| format!("{from}\t{to}\n")).collect::<String>());
    let vertices = files.write("v", ids.iter().map(|id| format!("{id}\n")).collect::<String>());
    let options = format!("--input {input} --vertices {vertices} --damping 0.6 --iterations 4");
    let outcome = job(&options, 3).run().unwrap();
    assert_scores(&outcome, &scores, 1e-12);
    assert_eq!(outcome.result["edges"], distinct.len());
    let spread = job(&options, 2).containers(2).reducers(3).split_size(50_000).run().unwrap();
    assert!(spread.parts.concat() == outcome.parts.concat());
}

#[test]
fn options_out_of_range_are_refused() {
    for (options, expected) in
        [("--damping 1", "--damping must be"), ("--tolerance 0", "--tolerance must be")]
    {
        assert!(job(&format!("--input edges {options}"), 1).run().unwrap_err().message.contains(expected));
    }
}

#[test]
fn a_tolerance_below_rounding_ends() {
    let edges: String = (0..3000u32).map(|n| format!("{} {}\n", n % 701, n * n % 997)).collect();
    let files = Files::new();
    let failure =
        job(&format!("--input {} --tolerance 1e-300", files.write("e", edges)), 2).run().unwrap_err();
    assert!(failure.message.contains("stagnates"), "{}", failure.message);
    assert!(failure.result["change"].as_f64().unwrap() < 1e-14);
}
