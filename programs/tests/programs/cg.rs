//! `cg` on BSP ranks: convergence, failures, and restoring a solve from a checkpoint.

use std::fmt::Write;

use newt::{Comm, Next, Output, Program, Result};
use newt_programs::{Cg, Heat};
use serde::{Deserialize, Serialize};

use crate::support::{Files, assert_near, assert_refused, parse, run, solution, succeed};

const SYMMETRIC: &str = "%%MatrixMarket matrix coordinate real symmetric\n";

#[test]
fn the_laplacian_takes_the_textbook_iterations() {
    for (options, ranks, expected) in [
        ("32", 1, 81),
        ("32", 7, 81),
        ("32 --assembled", 3, 81),
        ("64", 2, 158),
        ("64 --assembled --preconditioner none", 2, 158),
    ] {
        let outcome = succeed::<Cg>(&format!("--laplace {options}"), ranks);
        assert!(outcome.result["iterations"].as_u64().unwrap().abs_diff(expected) <= 1, "{}", outcome.result);
        assert_eq!(outcome.result["converged"], true);
        let unknowns = outcome.result["unknowns"].as_u64().unwrap() as usize;
        assert_near(&solution(&outcome), &vec![1.0; unknowns], 1e-6);
    }
}

#[test]
fn ranks_may_outnumber_planes_and_rows() {
    let files = Files::new();
    for side in [1usize, 2, 3, 9] {
        let b: String = (0..side.pow(3)).map(|row| format!("{}\n", row % 5 + 1)).collect();
        let options = format!("--laplace {side} --tolerance 1e-13 --rhs {}", files.write("b", b));
        let expected = solution(&succeed::<Cg>(&format!("{options} --assembled"), 1));
        for form in ["", "--assembled"] {
            assert_near(&solution(&succeed::<Cg>(&format!("{options} {form}"), 11)), &expected, 1e-10);
        }
    }
}

#[test]
fn a_large_uneven_matrix_is_solved() {
    // The matrix has several batches of entries to route, one full row, and columns too far apart for 16 bits.
    let (size, mut body) = (90_000usize, String::new());
    writeln!(body, "1 1 {size}").unwrap();
    for row in 2..=size {
        let other = 1 + row * 7919 % size % (row - 1);
        writeln!(body, "{row} 1 -0.25\n{row} {other} -0.5\n{row} {row} 4\n{other} {other} 0.5").unwrap();
    }
    let files = Files::new();
    let path = files.write("a.mtx", format!("{SYMMETRIC}{size} {size} {}\n{body}", 4 * size - 3));
    // b is computed here, since the default b would agree even with a matrix that was misread.
    let x = |row: usize| (row % 10) as f64;
    let mut b = vec![0.0; size];
    for line in body.lines() {
        let fields: Vec<f64> = line.split(' ').map(|field| field.parse().unwrap()).collect();
        let (i, j) = (fields[0] as usize - 1, fields[1] as usize - 1);
        b[i] += fields[2] * x(j);
        b[j] += if i == j { 0.0 } else { fields[2] * x(i) };
    }
    let b = files.write("b", b.iter().map(|value| format!("{value}\n")).collect::<String>());
    for ranks in [1, 3] {
        let outcome = succeed::<Cg>(&format!("--matrix {path} --rhs {b} --tolerance 1e-12"), ranks);
        assert_near(&solution(&outcome), &(0..size).map(x).collect::<Vec<_>>(), 1e-6);
    }
}

#[test]
fn an_exact_count_of_iterations_runs_short_of_convergence_and_past_it() {
    let short = succeed::<Cg>("--laplace 12 --iterations 5", 2).result;
    assert_eq!((&short["iterations"], &short["converged"]), (&5.into(), &false.into()));
    for options in ["--laplace 1", "--laplace 2", "--laplace 5", "--laplace 5 --assembled"] {
        let outcome = succeed::<Cg>(&format!("{options} --iterations 2500"), 2);
        assert_eq!(
            (&outcome.result["iterations"], &outcome.result["converged"]),
            (&2500.into(), &true.into())
        );
        assert!(solution(&outcome).iter().all(|x| (x - 1.0).abs() < 1e-13), "{options}");
    }
}

#[test]
fn not_converging_fails_and_reports_how_far_it_got() {
    let failure = run::<Cg>("--laplace 12 --max-iterations 5", 3).unwrap_err();
    assert!(failure.message.contains("did not converge in 5 iterations"), "{}", failure.message);
    let result = failure.result;
    assert_eq!((&result["iterations"], &result["converged"]), (&5.into(), &false.into()));
    assert!((0.01..1.0).contains(&result["relative_residual"].as_f64().unwrap()));
}

#[test]
fn only_the_true_residual_counts() {
    let files = Files::new();
    let b =
        files.write("b", (0..1000).map(|row| format!("{}\n", 1.0 / f64::from(row + 3))).collect::<String>());
    for tolerance in ["1e-18", "1e-200"] {
        assert_refused(&format!("--laplace 10 --rhs {b} --tolerance {tolerance}"), "stagnates");
    }
}

#[test]
fn the_size_of_b_does_not_matter() {
    let files = Files::new();
    let a = files.write("a.mtx", format!("{SYMMETRIC}2 2 3\n1 1 2\n2 1 1\n2 2 3\n"));
    for size in [0.0, 1e-300, 1.0, 1e300] {
        let b = files.write("b", format!("{:e}\n{:e}\n", 4.0 * size, 7.0 * size));
        let outcome = succeed::<Cg>(&format!("--matrix {a} --rhs {b}"), 3);
        assert_near(&solution(&outcome), &[size, 2.0 * size], 1e-12 * size);
    }
}

#[test]
fn overflow_is_an_error() {
    let files = Files::new();
    let a = files.write("a.mtx", format!("{SYMMETRIC}2 2 2\n1 1 1e-200\n2 2 3e-200\n"));
    assert_refused(&format!("--matrix {a} --rhs {}", files.write("b", "1e200\n1e200\n")), "double precision");
    let a = files.write("a.mtx", format!("{SYMMETRIC}2 2 2\n1 1 1e200\n2 2 3e200\n"));
    assert_refused(&format!("--matrix {a} --preconditioner none"), "double precision");
    assert_near(&solution(&succeed::<Cg>(&format!("--matrix {a}"), 2)), &[1.0, 1.0], 1e-12);
}

#[test]
fn indefinite_matrices_that_pass_the_cheap_tests_are_refused() {
    let files = Files::new();
    let a =
        files.write("a.mtx", format!("{SYMMETRIC}3 3 6\n1 1 1\n2 2 1\n3 3 1\n2 1 -.9\n3 1 -.8\n3 2 -.7\n"));
    for preconditioner in ["jacobi", "none"] {
        assert_refused(
            &format!("--matrix {a} --preconditioner {preconditioner}"),
            "not positive definite: iteration",
        );
    }
    let a = files.write("a.mtx", format!("{SYMMETRIC}3 3 6\n1 1 2\n2 2 2\n3 3 2\n2 1 -1\n3 1 -1\n3 2 -1\n"));
    assert_refused(&format!("--matrix {a}"), "not positive definite: every row sums to zero");
}

#[test]
fn a_negative_diagonal_gets_advice_only_if_all_of_it_is_negative() {
    let files = Files::new();
    for (last, expected) in
        [(-4, "negative definite; multiply both A and b by -1"), (4, "entry (1, 1) is -4.0")]
    {
        let a = files.write("a.mtx", format!("{SYMMETRIC}3 3 4\n1 1 -4\n2 1 1\n2 2 -4\n3 3 {last}\n"));
        assert_refused(&format!("--matrix {a}"), expected);
    }
}

#[test]
fn bad_options_are_refused_before_the_job_starts() {
    for options in [
        "",
        "--laplace 0",
        "--laplace 100000",
        "--laplace 4 --matrix a",
        "--matrix a --assembled",
        "--laplace 4 --tolerance 0",
        "--laplace 4 --tolerance nan",
        "--laplace 4 --iterations 3 --max-iterations 4",
    ] {
        assert!(parse::<Cg>(options).is_err(), "{options}");
    }
}

/// Runs a program as if it were restored from a checkpoint before every stage.
#[derive(clap::Args, Serialize, Deserialize)]
struct Restored<P: clap::Args> {
    #[command(flatten)]
    program: P,
}

fn round_trip<T: Serialize + serde::de::DeserializeOwned>(value: &T) -> Result<T> {
    let format = bincode::config::standard();
    Ok(bincode::serde::decode_from_slice(&bincode::serde::encode_to_vec(value, format)?, format)?.0)
}

impl<P: Program> Program for Restored<P> {
    type Fixed = P::Fixed;
    type State = (P::State, u32);
    type Stage = P::Stage;

    fn start(&self, comm: &mut Comm) -> Result<(P::Fixed, Self::State, P::Stage)> {
        let (fixed, state, stage) = self.program.start(comm)?;
        Ok((round_trip(&fixed)?, (state, 0), stage))
    }

    fn step(
        &self,
        stage: P::Stage,
        fixed: &P::Fixed,
        state: &mut Self::State,
        comm: &mut Comm,
    ) -> Result<Next<P::Stage>> {
        *state = (round_trip(&state.0.clone())?, state.1 + 1);
        self.program.step(stage, fixed, &mut state.0, comm)
    }

    fn finish(&self, fixed: &P::Fixed, state: &Self::State, comm: &mut Comm, out: &mut Output) -> Result<()> {
        anyhow::ensure!(state.1 > 1, "the job is too short to be restored midway");
        self.program.finish(fixed, &state.0, comm, out)
    }
}

#[test]
fn a_restored_solver_gives_the_same_bits() {
    let files = Files::new();
    let entries: String = (2..=2500).map(|row| format!("{row} {row} 2\n{row} {} -1\n", row - 1)).collect();
    let a = files.write("a.mtx", format!("{SYMMETRIC}2500 2500 4999\n1 1 3\n{entries}"));
    let options = format!("--matrix {a}");
    assert!(succeed::<Restored<Cg>>(&options, 2).parts == succeed::<Cg>(&options, 2).parts);
    let options = "--size 11 --steps 400";
    assert!(succeed::<Restored<Heat>>(options, 2).parts == succeed::<Heat>(options, 2).parts);
}
