//! `--chaos`, on the built-in programs and on `relay`.

use super::outcome::Outcome;
use super::trial::{History, Trial};
use crate::harness::{Load, Sandbox};
use crate::{medoids, solve};

fn survives_chaos(program: &str) -> Outcome {
    survives_chaos_in(&Sandbox::local(Load::Light), program)
}

fn survives_chaos_in(sandbox: &Sandbox, program: &str) -> Outcome {
    let expected = Outcome::undisturbed(sandbox, program);
    for containers in [1, 3] {
        for (seed, every) in [(1, "auto"), (2, "auto"), (3, "20steps"), (4, "never")] {
            let job = sandbox.run(program).words("--output out --overwrite --max-failures 0");
            let ended = job
                .option("containers", containers)
                .option("chaos", seed)
                .option("checkpoint-every", every)
                .exits(0);
            Outcome::of(sandbox, &ended, "out").assert_same_as(&expected);
            assert_struck(&History::of(sandbox, ended));
        }
    }
    expected
}

#[track_caller]
fn assert_struck(history: &History) {
    assert!(!history.lost.is_empty() && history.summary.recoveries >= Some(1), "{history:#?}");
    assert!(history.lost.values().all(|cause| cause.contains("--chaos")), "{history:#?}");
}

#[test]
pub fn cg() {
    survives_chaos("cg --laplace 20 --assembled --ranks 4");
}

#[test]
fn solve_with_algebraic_and_geometric_multigrid() {
    let sandbox = Sandbox::local(Load::Light);
    sandbox.write(&sandbox.file("a.mtx"), solve::scattered_laplacian());
    sandbox.write(
        &sandbox.file("b"),
        String::from_iter((0..10_000).map(|row| format!("0.5 {} 1.5\n", row % 7))),
    );
    survives_chaos_in(&sandbox, "solve --matrix a.mtx --rhs b --ranks 4");
    survives_chaos("solve --laplace 20 --ranks 4");
}

#[test]
fn heat_with_snapshots() {
    let outcome = survives_chaos("heat --size 12 --steps 12 --snapshot-every 3 --ranks 4");
    assert!(outcome.files.keys().any(|name| name.to_string_lossy().starts_with("snapshot-")));
}

#[test]
fn pam_and_clara() {
    for program in medoids::PROGRAMS {
        let sandbox = Sandbox::local(Load::Light);
        medoids::write_points(&sandbox, &sandbox.file("in.csv"), 2000);
        survives_chaos_in(&sandbox, &format!("{program} --input in.csv"));
    }
}

#[test]
pub fn relay() {
    let trial = Trial::new();
    for seed in 1..=3 {
        assert_struck(&trial.finish(&mut trial.job("--overwrite").option("chaos", seed).start()));
    }
}
