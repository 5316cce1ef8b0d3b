//! A rank may recover on another CPU, so every kernel must give the same bits on one without AVX or FMA.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fmt::Write;
use std::process::Command;
use std::{env, fs};

use newt::testing::{Job, Outcome};
use newt_programs::{Cg, Clara, Factor, Generate, Heat, Invert, PageRank, Pam, Solve};

use crate::solve::{convection, truss};
use crate::support::{Files, arguments, batch, succeed};

/// Names the file that the emulated run writes.
const REPORT: &str = "NEWT_TEST_EMULATED_REPORT";

fn outputs() -> String {
    let files = Files::new();
    let generated = |name, options| files.write(name, succeed::<Generate>(options, 1).parts.concat());
    let matrix = generated("matrix", "matrix --count 600");
    let flat = generated("flat", "points --count 700");
    let wide = generated("wide", "points --count 300 --dimensions 19 --spread 300");
    let graph = generated("graph", "graph --count 2000");
    let dominant = files.write("dominant", "%%MatrixMarket matrix array real general\n2 2\n3\n1\n-1\n4\n");

    let mut all = String::new();
    let mut note = |mut outcome: Outcome| {
        let is_a_time = |name: &str| name == "ms_per_iteration" || name.ends_with("_seconds");
        outcome.result.as_object_mut().unwrap().retain(|name, _| !is_a_time(name));
        writeln!(all, "{}\n{}", outcome.result, String::from_utf8(outcome.parts.concat()).unwrap()).unwrap();
    };
    for options in ["--laplace 11", "--laplace 11 --assembled", &format!("--matrix {matrix}")] {
        note(succeed::<Cg>(options, 2));
    }
    let flow = files.write("flow", convection(30).text());
    let (beam, coordinates) = truss(&files, [4, 4, 12], &Vec::from_iter(0..192));
    let beam = format!("{} {coordinates}", files.write("beam", beam.text()));
    for options in [
        "--laplace 11".into(),
        format!("--matrix {flow}"),
        format!("--matrix {flow} --method bicgstab"),
        format!("--matrix {beam} --method gmres"),
    ] {
        note(succeed::<Solve>(&options, 2));
    }
    note(succeed::<Heat>("--size 9 --steps 2 --initial sine", 2));
    for points in [&flat, &wide] {
        for metric in ["euclidean", "manhattan", "cosine"] {
            let options = format!("--input {points} --k 5 --metric {metric}");
            note(succeed::<Pam>(&options, 2));
            note(succeed::<Pam>(&format!("{options} --method alternating"), 2));
            note(succeed::<Clara>(&options, 2));
        }
    }
    let pagerank = Job::iterative(arguments::<PageRank>(&format!("--input {graph}")).unwrap());
    let invert = batch::<Invert>(&format!("--matrix {dominant}")).unwrap();
    for job in [pagerank, invert, batch::<Factor>("1000036000099").unwrap()] {
        note(job.ranks(2).run().unwrap());
    }
    all
}

#[test]
fn the_same_bits_as_on_this_cpu() {
    if let Some(report) = env::var_os(REPORT) {
        assert!(!is_x86_feature_detected!("avx") && !is_x86_feature_detected!("fma"));
        return fs::write(report, outputs()).unwrap();
    }
    let files = Files::new();
    let emulated = Command::new("qemu-x86_64")
        .args(["-cpu", "Nehalem"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", "old_cpu::the_same_bits_as_on_this_cpu"])
        .env(REPORT, files.path("report"))
        .output();
    let Ok(emulated) = emulated else {
        return newt_test_support::skip("qemu-x86_64 is missing (Debian: qemu-user)").unwrap_or(());
    };
    assert!(emulated.status.success(), "{}", String::from_utf8_lossy(&emulated.stdout));
    let (theirs, ours) = (fs::read_to_string(files.path("report")).unwrap(), outputs());
    assert_eq!(theirs.lines().zip(ours.lines()).find(|(theirs, ours)| theirs != ours), None);
    assert_eq!(theirs.len(), ours.len());
}
