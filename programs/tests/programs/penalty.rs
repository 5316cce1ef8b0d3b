//! `cg` on systems whose boundary values are set by a penalty.

use std::fmt::Write;

use newt::testing::Job;
use newt_programs::Cg;

use crate::library::Solve;
use crate::support::{Files, assert_near, cg_by_jobs, run, solution, succeed};

/// The second difference on `size` points, with `penalty` on the diagonal at both ends.
fn chain(files: &Files, size: usize, penalty: f64) -> String {
    let mut text =
        format!("%%MatrixMarket matrix coordinate real symmetric\n{size} {size} {}\n", 2 * size - 1);
    writeln!(text, "1 1 {penalty:e}").unwrap();
    for row in 2..=size {
        writeln!(text, "{row} {} -1\n{row} {row} {:e}", row - 1, if row == size { penalty } else { 2.0 })
            .unwrap();
    }
    files.write("a.mtx", text)
}

/// The options for a chain with these values at its ends and this load between them, and its solution.
fn system(
    files: &Files,
    size: usize,
    penalty: f64,
    [left, right]: [f64; 2],
    load: f64,
) -> (String, Vec<f64>) {
    let b = format!("{:e}\n{}{:e}\n", left * penalty, format!("{load}\n").repeat(size - 2), right * penalty);
    let last = (size - 1) as f64;
    let x =
        (0..size).map(|i| i as f64).map(|i| left + (right - left) * i / last + load * i * (last - i) / 2.0);
    (format!("--matrix {} --rhs {}", chain(files, size, penalty), files.write("b", b)), x.collect())
}

#[test]
fn the_rows_without_a_penalty_are_solved_too() {
    let files = Files::new();
    for penalty in [1e7, 1e10, 1e30, 1e60] {
        for (ends, load) in [([1.1, 2.3], 0.0), ([0.0, 0.0], 0.01), ([0.0, -0.7], 0.01), ([1e-16, 0.0], 0.01)]
        {
            let (options, expected) = system(&files, 30, penalty, ends, load);
            assert_near(&solution(&succeed::<Cg>(&options, 3)), &expected, 1e-5);
        }
        let without_b = format!("--matrix {}", chain(&files, 30, penalty));
        assert_near(&solution(&succeed::<Cg>(&without_b, 2)), &[1.0; 30], 1e-5);
    }
}

#[test]
fn every_engine_and_preconditioner_solves_them() {
    let files = Files::new();
    let (options, expected) = system(&files, 8, 1e10, [1.0, 2.0], 0.0);
    for preconditioner in ["jacobi", "none"] {
        let options = format!("{options} --preconditioner {preconditioner}");
        assert_near(&solution(&succeed::<Cg>(&options, 2)), &expected, 1e-6);
        for engine in ["iterative", "mapreduce"] {
            assert_near(&solution(&cg_by_jobs(engine, &options, 2).unwrap()), &expected, 1e-6);
        }
    }
}

#[test]
fn a_solve_that_is_cut_short_has_not_converged() {
    let files = Files::new();
    let (options, _) = system(&files, 30, 1e30, [1.0, 2.0], 0.0);
    assert_eq!(succeed::<Cg>(&format!("{options} --iterations 3"), 2).result["converged"], false);
    let failure = run::<Cg>(&format!("{options} --max-iterations 3"), 2).unwrap_err();
    assert!(failure.result["relative_residual"].as_f64().unwrap() > 0.01, "{}", failure.message);
}

#[test]
fn the_library_solves_them() {
    let files = Files::new();
    let matrix = Some(chain(&files, 5, 1e30).as_str().into());
    let outcome = Job::new(Solve { matrix, row_sums: true }).ranks(2).run().unwrap();
    assert_near(&solution(&outcome), &[1.0; 5], 1e-10);
}
