//! `solve` as a command, locally and on YARN.

use std::fmt::Write;

use crate::harness::{Load, Sandbox, assert_says};

/// The Laplacian on a square, whose points are numbered so that the solver has to reorder them.
pub fn scattered_laplacian() -> String {
    const SIDE: usize = 100;
    let (mut lines, mut count) = (String::new(), 0);
    let number = |point: usize| point * 7919 % (SIDE * SIDE) + 1;
    for point in 0..SIDE * SIDE {
        let before = [(point % SIDE > 0).then(|| point - 1), point.checked_sub(SIDE)].into_iter().flatten();
        for (other, value) in before.map(|other| (other, -1)).chain([(point, 4)]) {
            writeln!(lines, "{} {} {value}", number(point), number(other)).unwrap();
            count += 1;
        }
    }
    format!("%%MatrixMarket matrix coordinate real symmetric\n{0} {0} {count}\n{lines}", SIDE * SIDE)
}

fn assert_all_ones(parts: &[String]) {
    let text = parts.concat();
    assert!(
        text.lines().count() == 10_000
            && text.lines().all(|x| (x.parse::<f64>().unwrap() - 1.0).abs() < 1e-6)
    );
}

/// The path that a line of the error ends with.
fn path_after<'a>(error: &'a str, words: &str) -> &'a str {
    error.lines().find_map(|line| line.split_once(words)).unwrap_or_else(|| panic!("{error}")).1
}

#[test]
fn a_failed_solve_leaves_its_x_and_its_plot_and_can_be_continued() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("a.mtx"), scattered_laplacian());
    let job = || sandbox.run("solve --matrix a.mtx --ranks 3 --containers 2 --output out --overwrite");
    let failed = job().words("--max-iterations 6").exits(1);
    let (error, result) = (failed.error(), failed.summary().result.unwrap());
    assert_says(&error, &["did not converge in 6 iterations"]);
    assert!(result["converged"] == false && result["iterations"] == 6, "{result}");
    assert_says(
        &sandbox.read(&path_after(&error, "are drawn in ").parse().unwrap()),
        &["<svg", "at iteration 6"],
    );

    let iterations =
        |ended: crate::harness::Ended| ended.summary().result.unwrap()["iterations"].as_u64().unwrap();
    let from_zero = iterations(job().exits(0));
    assert!(
        iterations(job().option("initial", path_after(&error, "give --initial ")).exits(0)) + 3 < from_zero
    );
    assert_all_ones(&sandbox.parts(&sandbox.file("out")));
}

#[test]
fn on_yarn_it_survives_losses_continues_a_failed_solve_and_refuses_what_cannot_fit() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (matrix, output) = (sandbox.hdfs("a.mtx"), sandbox.hdfs("x"));
    [&matrix, &sandbox.file("a.mtx")].into_iter().for_each(|at| sandbox.write(at, scattered_laplacian()));
    let job =
        sandbox.submit("solve --ranks 4 --containers 2 --memory 512M --chaos 1 --checkpoint-every 50steps");
    let ended = job.option("matrix", &matrix).option("output", &output).exits(0);
    assert!(ended.summary().recoveries >= Some(1));
    sandbox.run("solve --matrix a.mtx --ranks 4 --output out").exits(0);
    assert_all_ones(&sandbox.parts(&output));
    assert!(sandbox.parts(&output) == sandbox.parts(&sandbox.file("out")));

    let job = || sandbox.submit("solve --ranks 4 --containers 2 --memory 512M").option("matrix", &matrix);
    let error = job().words("--max-iterations 6").exits(1).error();
    assert_says(&sandbox.read(&path_after(&error, "are drawn in ").parse().unwrap()), &["<svg"]);
    let best_x = path_after(&error, "give --initial ");
    assert!(best_x.starts_with("hdfs://"), "{error}");
    let continued = job().option("initial", best_x).exits(0).summary().result.unwrap();
    assert!(continued["iterations"].as_u64() < ended.summary().result.unwrap()["iterations"].as_u64());

    let refused = sandbox.submit("solve --laplace 500 --containers 2 --memory 512M").exits(1);
    assert_says(&refused.error(), &["needs at least", "raise --memory"]);
}
