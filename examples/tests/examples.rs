//! Each example gives its known answer on 1 and 3 ranks, and the same bits while its containers are killed.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

struct Ran {
    result: Value,
    /// The joined parts.
    output: String,
    messages: String,
    recoveries: u64,
}

fn run(executable: &str, directory: &Path, options: &str) -> Ran {
    let mut command = Command::new(executable);
    command.args(["run", "--json", "--output", "out", "--overwrite"]).args(options.split_whitespace());
    let ended = command.current_dir(directory).env("XDG_STATE_HOME", directory).output().unwrap();
    let messages = String::from_utf8(ended.stderr).unwrap();
    assert!(ended.status.success(), "{options}: {messages}");
    let summary: Value = serde_json::from_slice(&ended.stdout).unwrap();
    let parts =
        (0..).map_while(|part| fs::read_to_string(directory.join(format!("out/part-{part:05}"))).ok());
    let (mut result, recoveries) = (summary["result"].clone(), summary["recoveries"].as_u64().unwrap());
    result
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, _| !name.ends_with("_seconds")));
    Ran { result, output: parts.collect(), messages, recoveries }
}

fn run_every_way(executable: &str, directory: &Path, options: &str) -> [Ran; 3] {
    let ways = ["--ranks 1", "--ranks 3", "--ranks 3 --containers 3 --chaos 1"];
    let [alone, three, shaken] = ways.map(|way| run(executable, directory, &format!("{options} {way}")));
    assert!(shaken.recoveries > 0, "{}", shaken.messages);
    assert_eq!((&shaken.result, &shaken.output), (&three.result, &three.output));
    [alone, three, shaken]
}

/// The numbers in each row of the tables that follow a heading of the benchmarks' public constants.
fn npb_constants(heading: &str) -> Vec<(String, Vec<f64>)> {
    let Some(data) = newt_test_support::shared_data() else { return Vec::new() };
    let text = fs::read_to_string(data.join("npb-constants.md")).unwrap();
    let section = text.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let row = |class: &str| {
        let line = section.lines().find(|line| line.starts_with(&format!("| {class} |"))).unwrap();
        (class.into(), line.split('|').filter_map(|cell| cell.trim().parse().ok()).collect())
    };
    ["S", "W", "A"].map(row).into()
}

/// Class S runs every way, and the larger ones on 3 ranks.
fn npb_results(executable: &str, class: &str) -> Vec<Value> {
    let (directory, options) = (TempDir::new().unwrap(), format!("--class {class}"));
    match class {
        "S" => run_every_way(executable, directory.path(), &options).map(|ran| ran.result).into(),
        _ => vec![run(executable, directory.path(), &format!("{options} --ranks 3")).result],
    }
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() <= tolerance, "{found} is not {expected}");
}

#[test]
fn hello_greets_once_per_rank_and_round_in_25_lines() {
    assert!(include_str!("../hello.rs").lines().count() <= 25);
    let runs = run_every_way(env!("CARGO_BIN_EXE_hello"), TempDir::new().unwrap().path(), "");
    assert_eq!(runs.map(|ran| ran.messages.matches(" from rank ").count()), [3, 9, 9]);
}

#[test]
fn jacobi_gives_one_field_on_any_grid_and_a_quarter_as_its_mean() {
    let (jacobi, directory, options) =
        (env!("CARGO_BIN_EXE_jacobi"), TempDir::new().unwrap(), "--size 13 --tolerance 1e-12");
    let square = run(jacobi, directory.path(), &format!("{options} --ranks 4"));
    let sorted = |ran: &Ran| BTreeSet::from_iter(ran.output.lines().map(String::from));
    assert_eq!(sorted(&square).len(), 13 * 13);
    for ran in run_every_way(jacobi, directory.path(), options) {
        // The four rotations of the plate add up to one that is 1 everywhere.
        assert_near(&ran.result["mean"], 0.25, 1e-9);
        assert_eq!(sorted(&ran), sorted(&square));
    }
}

#[test]
fn the_halo_solver_matches_a_plain_loop_with_and_without_overlap() {
    const SIDE: usize = 7;
    let mut cells = [[0.0; SIDE + 2]; SIDE + 2];
    cells[0] = [1.0; SIDE + 2];
    for _ in 0..250 {
        let old = cells;
        for (y, x) in (1..=SIDE).flat_map(|y| (1..=SIDE).map(move |x| (y, x))) {
            cells[y][x] = 0.2 * (old[y][x - 1] + old[y][x] + old[y][x + 1] + old[y - 1][x] + old[y + 1][x]);
        }
    }
    let expected = String::from_iter(cells[1..=SIDE].iter().map(|row| format!("{:?}\n", &row[1..=SIDE])));
    let (halo, directory, options) =
        (env!("CARGO_BIN_EXE_halo"), TempDir::new().unwrap(), "--width 7 --height 7 --steps 250");
    let others = ["--blocking --ranks 3", "--ranks 7"]
        .map(|way| run(halo, directory.path(), &format!("{options} {way}")));
    for ran in run_every_way(halo, directory.path(), options).into_iter().chain(others) {
        assert_eq!(ran.output, expected);
    }
}

#[test]
fn summa_gives_the_product_on_any_grid() {
    let entry = |i: i64, j: i64| format!("{i}\t{j}\t{}", (0..23).map(|k| (i + k) * (k - j)).sum::<i64>());
    let expected = BTreeSet::from_iter((0..23).flat_map(|i| (0..23).map(move |j| entry(i, j))));
    let (summa, directory, options) =
        (env!("CARGO_BIN_EXE_summa"), TempDir::new().unwrap(), "--size 23 --panel 2");
    let ways = ["--ranks 6 --containers 4 --chaos 2", "--ranks 29"];
    let others = ways.map(|way| run(summa, directory.path(), &format!("{options} {way}")));
    assert!(others[0].recoveries > 0, "{}", others[0].messages);
    for ran in run_every_way(summa, directory.path(), options).into_iter().chain(others) {
        assert_eq!(BTreeSet::from_iter(ran.output.lines().map(String::from)), expected);
    }
}

#[test]
fn kmeans_finds_the_means_of_separate_groups() {
    let directory = TempDir::new().unwrap();
    fs::write(
        directory.path().join("points"),
        "x;y\r\n".to_owned() + &"0;0\r\n2;0\r\n1;3\r\n20;20\r\n22;24\r\n".repeat(200),
    )
    .unwrap();
    for ran in
        run_every_way(env!("CARGO_BIN_EXE_kmeans"), directory.path(), "--input points --k 2 --split-size 1K")
    {
        assert_eq!(ran.result["centres"], json!([[1.0, 1.0], [21.0, 22.0]]));
    }
}

#[test]
fn the_index_lists_each_words_files_once() {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("a.txt"), "To be, or not\nto be\n".repeat(900)).unwrap();
    fs::write(directory.path().join("b.txt"), "Not now").unwrap();
    for ran in
        run_every_way(env!("CARGO_BIN_EXE_inverted-index"), directory.path(), "--input *.txt --split-size 1K")
    {
        let output =
            ran.output.replace(&format!("{}/", directory.path().canonicalize().unwrap().display()), "");
        let mut lines = Vec::from_iter(output.lines());
        lines.sort();
        assert_eq!(lines, ["be\ta.txt", "not\ta.txt\tb.txt", "now\tb.txt", "or\ta.txt", "to\ta.txt"]);
    }
}

#[test]
fn npb_ep_verifies() {
    for (class, constants) in npb_constants("EP") {
        for result in npb_results(env!("CARGO_BIN_EXE_npb-ep"), &class) {
            (0..4).for_each(|sum| assert_near(&result["sums"][sum], constants[1 + sum], 1e-8));
            let pairs: f64 = result["rings"].as_array().unwrap().iter().filter_map(Value::as_f64).sum();
            assert_eq!(pairs, constants[5]);
        }
    }
}

#[test]
fn npb_cg_verifies() {
    for (class, constants) in npb_constants("CG") {
        npb_results(env!("CARGO_BIN_EXE_npb-cg"), &class)
            .iter()
            .for_each(|zeta| assert_near(zeta, constants[4], 1e-10));
    }
}

#[test]
fn a_main_gets_the_typed_result_of_its_job_here_and_on_yarn() {
    let directory = TempDir::new().unwrap();
    for place in ["here", "yarn"] {
        if place == "yarn" && newt_test_support::hadoop().is_none() {
            return;
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_library"));
        let ended = command.arg(place).env("XDG_STATE_HOME", directory.path()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&ended.stdout), "00:00\n12:00\n", "{ended:?}");
    }
}

#[test]
fn shortest_paths_take_many_light_edges_rather_than_a_heavy_one() {
    let directory = TempDir::new().unwrap();
    let edges = (1..60).map(|vertex| format!("{},{vertex},0.5\n0,{vertex},20\n", vertex - 1));
    fs::write(directory.path().join("edges"), format!("from,to,km\n{}60,0,1\n", edges.collect::<String>()))
        .unwrap();
    let distances = (0..60).map(|vertex| format!("{vertex}\t{:?}\n", f64::from(vertex.min(40)) / 2.0));
    let expected = distances.collect::<String>() + "60\tinf\n";
    for ran in
        run_every_way(env!("CARGO_BIN_EXE_shortest-paths"), directory.path(), "--input edges --source 0")
    {
        assert_eq!(ran.output, expected);
    }
}
