//! `bfs`, `sssp`, `wcc`, `cdlp` and `lcc`, against LDBC's answers and against their definitions.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use newt::rand::rngs::Xoshiro256PlusPlus;
use newt::rand::{RngExt, SeedableRng};
use newt::testing::{Job, Outcome};
use newt_graph::GraphJob;
use newt_graph::algorithms::{Bfs, Cdlp, Lcc, Sssp, Wcc};
use serde_json::{Value, json};

use crate::support::{Files, parse, shared_data};

pub fn job(words: &str, ranks: usize) -> Job {
    let (name, options) = words.split_once(' ').unwrap();
    let job = match name {
        "bfs" => Job::new(parse::<GraphJob<Bfs>>(options).unwrap()),
        "sssp" => Job::new(parse::<GraphJob<Sssp>>(options).unwrap()),
        "wcc" => Job::new(parse::<GraphJob<Wcc>>(options).unwrap()),
        "cdlp" => Job::new(parse::<GraphJob<Cdlp>>(options).unwrap()),
        _ => Job::new(parse::<GraphJob<Lcc>>(options).unwrap()),
    };
    job.ranks(ranks)
}

/// The output, and the result without its times.
pub fn answer(Outcome { parts, mut result, .. }: Outcome) -> (String, Value) {
    for time in ["read_seconds", "compute_seconds"] {
        assert!(result.as_object_mut().unwrap().remove(time).unwrap().as_f64().unwrap() > 0.0);
    }
    (String::from_utf8(parts.concat()).unwrap(), result)
}

pub fn by_vertex(text: &str) -> BTreeMap<u64, f64> {
    let value = |text: &str| if text == i64::MAX.to_string() { f64::INFINITY } else { text.parse().unwrap() };
    let pairs = text.lines().map(|line| line.split_once(['\t', ' ']).unwrap());
    pairs.map(|(vertex, text)| (vertex.parse().unwrap(), value(text))).collect()
}

#[test]
fn the_answers_are_those_of_ldbc() {
    let Some(data) = shared_data() else { return };
    let cases: Value = serde_json::from_slice(&fs::read(data.join("cases.json")).unwrap()).unwrap();
    let mut runs = Vec::new();
    for (edges, case) in
        cases["graphs"].as_object().unwrap().iter().filter(|(_, case)| case["kind"] == "ldbc")
    {
        for (name, run) in case["runs"].as_object().unwrap().iter().filter(|(name, _)| *name != "pr") {
            let words = run.get("source").map_or(name.clone(), |source| format!("{name} --source {source}"));
            runs.push((words, edges.replace(".e", ""), run["output"].as_str().unwrap().to_owned()));
        }
    }
    for (example, small) in [("example-directed", "dir"), ("example-undirected", "undir")] {
        for (words, stem, known) in [
            ("cdlp --iterations 2", format!("graphs/ldbc/{example}"), format!("{example}-CDLP")),
            ("lcc", format!("graphs/ldbc/{example}"), format!("{example}-LCC")),
            ("cdlp --iterations 5", format!("graphalytics/cdlp-{small}"), format!("cdlp-{small}-CDLP")),
            ("lcc", format!("graphalytics/lcc-{small}"), format!("lcc-{small}-LCC")),
        ] {
            runs.push((words.into(), stem, format!("graphalytics/{known}")));
        }
    }
    assert_eq!(runs.len(), 17);
    for (words, stem, known) in runs {
        let direction = if stem.contains("undir") { "--undirected" } else { "" };
        let (stem, known) = (data.join(stem), by_vertex(&fs::read_to_string(data.join(known)).unwrap()));
        let words = format!("{words} --input {0}.e --vertices {0}.v {direction}", stem.display());
        for ranks in [1, 3, 12] {
            let found = by_vertex(&answer(job(&words, ranks).run().unwrap()).0);
            let is_near = |(vertex, value): (&u64, &f64)| {
                found[vertex] == *value || (found[vertex] / value - 1.0).abs() < 1e-6
            };
            assert!(
                found.len() == known.len() && known.iter().all(is_near),
                "{words}: {found:?} is not {known:?}"
            );
        }
    }
}

/// A random graph with hubs, loops, repeated edges, long chains and lone vertices, and the algorithms by definition.
pub struct Reference {
    pub vertices: BTreeSet<u64>,
    /// The least weight of each distinct directed edge.
    pub edges: BTreeMap<(u64, u64), f64>,
    pub options: String,
    pub source: u64,
}

impl Reference {
    pub fn new(files: &Files, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (is_undirected, spread) = (seed % 2 == 1, if seed.is_multiple_of(3) { 1 << 50 } else { 400 });
        let ids = Vec::from_iter((0..200).map(|_| random.random_range(0..spread)));
        let mut pairs = Vec::from_iter((120..170).map(|at| (at, at + 1)).chain([(5, 120), (0, 0), (1, 1)]));
        let mut end = |hubs: f64| {
            if random.random_bool(hubs) { random.random_range(0..3) } else { random.random_range(0..120) }
        };
        let hubs = [0.0, 0.3, 0.6][seed as usize / 2 % 3];
        pairs.extend((0..60 + 130 * seed).map(|_| (end(hubs), end(hubs))));
        let (mut edges, mut text) = (BTreeMap::new(), String::new());
        for (from, to) in pairs.into_iter().map(|(from, to)| (ids[from], ids[to])) {
            let weight = f64::from(random.random_range(0..50)) / 7.0;
            text += &format!("{from}\t{to}\t{weight}\n");
            for edge in [(from, to), (to, from)].into_iter().take(1 + usize::from(is_undirected)) {
                edges.entry(edge).and_modify(|least: &mut f64| *least = least.min(weight)).or_insert(weight);
            }
        }
        let listed = files.write("v", ids.iter().map(|id| format!("{id}\n")).collect::<String>());
        let direction = if is_undirected { "--undirected" } else { "" };
        let options =
            format!("--input {} --columns 1,2 --vertices {listed} {direction}", files.write("e", text));
        Reference { source: ids[5], vertices: ids.into_iter().collect(), edges, options }
    }

    fn each(&self, value: impl Fn(u64) -> f64) -> BTreeMap<u64, f64> {
        self.vertices.iter().map(|&vertex| (vertex, value(vertex))).collect()
    }

    pub fn distances(&self, length: impl Fn(f64) -> f64) -> BTreeMap<u64, f64> {
        let mut distances = self.each(|vertex| if vertex == self.source { 0.0 } else { f64::INFINITY });
        for _ in &self.vertices {
            for (&(from, to), &weight) in &self.edges {
                distances.insert(to, distances[&to].min(distances[&from] + length(weight)));
            }
        }
        distances
    }

    /// Each vertex's neighbours, once for each direction.
    fn around(&self) -> BTreeMap<u64, Vec<u64>> {
        let mut around: BTreeMap<_, _> = self.vertices.iter().map(|&vertex| (vertex, Vec::new())).collect();
        for &(from, to) in self.edges.keys().filter(|(from, to)| from != to) {
            around.get_mut(&from).unwrap().push(to);
            around.get_mut(&to).unwrap().push(from);
        }
        around
    }

    /// Each vertex starts as its own label, and `choose` gets that label and those of the neighbours.
    fn propagate(&self, rounds: usize, choose: impl Fn(f64, &[f64]) -> f64) -> BTreeMap<u64, f64> {
        let around = self.around();
        (0..rounds).fold(self.each(|vertex| vertex as f64), |labels, _| {
            self.each(|vertex| {
                choose(labels[&vertex], &Vec::from_iter(around[&vertex].iter().map(|it| labels[it])))
            })
        })
    }

    fn coefficients(&self) -> BTreeMap<u64, f64> {
        let around = self.around();
        self.each(|vertex| {
            let around = BTreeSet::from_iter(&around[&vertex]);
            let closing =
                self.edges.keys().filter(|(a, b)| a != b && around.contains(a) && around.contains(b)).count();
            closing as f64 / (around.len() * around.len().saturating_sub(1)).max(1) as f64
        })
    }
}

#[test]
fn random_graphs_follow_the_definitions_on_any_ranks_and_after_crashes() {
    let commonest = |own: f64, labels: &[f64]| {
        let votes = |label: &f64| (labels.iter().filter(|other| *other == label).count(), -*label as i64);
        labels.iter().copied().max_by_key(votes).unwrap_or(own)
    };
    for seed in 0..8 {
        let files = Files::new();
        let graph = Reference::new(&files, seed);
        for (words, expected) in [
            (format!("bfs --source {}", graph.source), graph.distances(|_| 1.0)),
            (format!("sssp --source {}", graph.source), graph.distances(|weight| weight)),
            ("wcc".into(), graph.propagate(200, |own, labels| labels.iter().copied().fold(own, f64::min))),
            ("cdlp --iterations 4".into(), graph.propagate(4, commonest)),
            ("lcc".into(), graph.coefficients()),
        ] {
            let words = format!("{words} {}", graph.options);
            let alone = answer(job(&words, 1).run().unwrap());
            assert_eq!(by_vertex(&alone.0), expected, "{words}");
            assert_eq!([&alone.1["vertices"], &alone.1["edges"]], [graph.vertices.len(), graph.edges.len()]);
            for job in [job(&words, 2), job(&words, 7), job(&words, 4).containers(2).crash_at(1 + seed % 2)] {
                assert_eq!(answer(job.run().unwrap()), alone, "seed {seed}: {words}");
            }
        }
    }
}

#[test]
fn the_results_answer_the_first_questions() {
    let files = Files::new();
    let input = files.write("e", "from,to,km\nb,c,1\nc,d,2.5\nb,d,9\nd,e,1\nx,y,1\n");
    for (words, expected) in [
        ("bfs --source b", json!({"reached": 4, "max_depth": 2})),
        ("sssp --source b", json!({"reached": 4, "max_distance": 4.5})),
        ("wcc", json!({"components": 2, "largest_size": 4, "largest_label": "b"})),
        (
            "cdlp --iterations 1",
            json!({"communities": 5, "largest_size": 2, "largest_label": "b", "iterations": 1, "changed": 6}),
        ),
        ("lcc --undirected", json!({"triangles": 1, "average": (2.0 + 1.0 / 3.0) / 6.0})),
    ] {
        let (_, mut found) = answer(job(&format!("{words} --input {input}"), 3).run().unwrap());
        found.as_object_mut().unwrap().retain(|name, _| name != "vertices" && name != "edges");
        assert_eq!(found, expected);
    }
}

#[test]
fn a_shuffled_path_needs_few_rounds_of_hooking() {
    let (files, vertex) = (Files::new(), |at: u64| at * 7919 % 20_011);
    let path = files
        .write("e", (0..20_010).map(|at| format!("{} {}\n", vertex(at), vertex(at + 1))).collect::<String>());
    let outcome = job(&format!("wcc --input {path}"), 4).run().unwrap();
    assert!(outcome.result["components"] == 1 && outcome.supersteps < 300, "{}", outcome.supersteps);
}
