//! `heat`, against exact solutions, and its snapshots.

use std::f64::consts::PI;

use newt::testing::Job;
use newt_programs::Heat;

use crate::support::{Files, assert_near, parse, run, solution, succeed, values};

#[test]
fn a_sine_wave_decays_at_the_exact_discrete_rate() {
    assert_decays_exactly(10);
    // On this cube, the longer steps are solved by multigrid.
    assert_decays_exactly(25);
}

fn assert_decays_exactly(size: usize) {
    let steps = 6;
    let h = 1.0 / (size + 1) as f64;
    let wave = |i: usize| (PI * (i % size + 1) as f64 * h).sin();
    let eigenvalue = 12.0 / (h * h) * (PI * h / 2.0).sin().powi(2);
    for (option, dt) in [("", h * h), ("--dt 0.05", 0.05), ("--dt 1000", 1000.0)] {
        let decay = (1.0 + dt * eigenvalue).powi(-steps);
        let expected: Vec<f64> =
            (0..size.pow(3)).map(|i| decay * wave(i) * wave(i / size) * wave(i / size / size)).collect();
        for ranks in [1, 3, 13] {
            let outcome =
                succeed::<Heat>(&format!("--size {size} --steps {steps} --initial sine {option}"), ranks);
            assert_near(&solution(&outcome), &expected, 1e-8 * decay);
            assert_eq!(outcome.result["steps"], steps);
            assert_eq!(outcome.result["max_temperature"], solution(&outcome).into_iter().fold(0.0, f64::max));
        }
    }
}

#[test]
fn long_steps_take_few_iterations_and_may_decay_to_zero() {
    let outcome = succeed::<Heat>("--size 30 --steps 4 --dt 0.1 --snapshot-every 2", 3);
    assert!(outcome.result["cg_iterations"].as_u64() <= Some(4 * 8), "{}", outcome.result);
    let last = outcome.files.iter().filter(|(name, _)| name.starts_with("snapshot-000004"));
    assert!(last.map(|(_, part)| part).eq(&outcome.parts));
    assert_eq!(succeed::<Heat>("--size 24 --steps 9 --dt 1e40", 2).result["max_temperature"], 0.0);
}

#[test]
fn tiny_steps_change_the_field_as_their_summed_time_does() {
    let files = Files::new();
    let path = files.write("field", (0..64).map(|i| format!("{}\n", i * i % 17)).collect::<String>());
    for initial in ["sine", "spot", &path] {
        let field =
            |options: &str| solution(&succeed::<Heat>(&format!("--size 4 --initial {initial} {options}"), 2));
        let first = field("--steps 0");
        // Over so short a time, the field changes at its first rate.
        let rate = |i: usize| {
            let pair = |stride: usize| {
                let at = i / stride % 4;
                (if at > 0 { first[i - stride] } else { 0.0 }) + if at < 3 { first[i + stride] } else { 0.0 }
            };
            25.0 * (pair(1) + pair(4) + pair(16) - 6.0 * first[i])
        };
        for (dt, steps, more) in [
            (1e-10, 100u64, ""),
            (1e-12, 1001, ""),
            (1e-20, 100_000_000_007, ""),
            (1e-9, 10, "--tolerance 0.01"),
        ] {
            let last = field(&format!("--dt {dt:e} --steps {steps} {more}"));
            let rates: Vec<f64> =
                last.iter().zip(&first).map(|(new, old)| (new - old) / (dt * steps as f64)).collect();
            assert_near(&rates, &(0..64).map(rate).collect::<Vec<_>>(), 0.01);
        }
    }
}

#[test]
fn merged_steps_end_at_each_snapshot() {
    let whole = succeed::<Heat>("--size 3 --dt 1e-13 --steps 2500 --snapshot-every 1000", 1);
    assert_eq!(whole.files.len(), 2);
    assert_eq!(
        whole.files["snapshot-001000/part-00000"],
        succeed::<Heat>("--size 3 --dt 1e-13 --steps 1000", 1).parts[0]
    );
}

#[test]
fn the_spot_fills_the_central_half() {
    let hot = |i: usize| (2..6).contains(&(i % 8));
    let expected: Vec<f64> = (0..512).map(|i| f64::from(hot(i) && hot(i / 8) && hot(i / 64))).collect();
    assert_eq!(solution(&succeed::<Heat>("--size 8 --steps 0", 3)), expected);
}

#[test]
fn a_step_solves_the_backward_euler_equation() {
    let old: Vec<f64> = (0..729).map(|i| f64::from(i * i % 17)).collect();
    let files = Files::new();
    let path = files.write("field", old.iter().map(|value| format!("{value}\n")).collect::<String>());
    let new = solution(&succeed::<Heat>(&format!("--size 9 --steps 1 --dt 0.03 --initial {path}"), 4));
    let undone = |i: usize| {
        let pair = |stride: usize| {
            let at = i / stride % 9;
            (if at > 0 { new[i - stride] } else { 0.0 }) + if at < 8 { new[i + stride] } else { 0.0 }
        };
        new[i] + 3.0 * (6.0 * new[i] - pair(1) - pair(9) - pair(81))
    };
    assert_near(&(0..729).map(undone).collect::<Vec<_>>(), &old, 1e-5);
}

#[test]
fn a_run_goes_on_from_a_snapshot_with_the_same_bits() {
    let whole = succeed::<Heat>("--size 9 --steps 7 --snapshot-every 3", 2);
    let names: Vec<_> = whole.files.keys().collect();
    let expected = [3, 6].map(|step| [0, 1].map(|rank| format!("snapshot-00000{step}/part-0000{rank}")));
    assert_eq!(names, expected.iter().flatten().collect::<Vec<_>>());
    assert_eq!(values(&whole.files[names[0]]).len() + values(&whole.files[names[1]]).len(), 729);

    let files = Files::new();
    for (name, content) in &whole.files {
        files.write(name, content);
    }
    let rest: Heat =
        parse(&format!("--size 9 --steps 4 --initial {}", files.path("snapshot-000003"))).unwrap();
    assert!(Job::new(rest).ranks(2).containers(2).run().unwrap().parts == whole.parts);

    // The output directory holds the snapshots too, but stands for the last field.
    files.write("part-00000", &whole.parts[0]);
    files.write("part-00001", &whole.parts[1]);
    let again = succeed::<Heat>(&format!("--size 9 --steps 0 --initial {}", files.path("")), 3);
    assert_eq!(solution(&again), solution(&whole));
}

#[test]
fn a_field_may_cool_to_nothing() {
    let outcome = succeed::<Heat>("--size 3 --steps 200 --dt 100", 2);
    assert_eq!(solution(&outcome), [0.0; 27]);
}

#[test]
fn bad_options_and_fields_are_refused() {
    for options in
        ["--size 0", "--size 9999", "--size 4 --dt 0", "--size 4 --dt nan", "--size 4 --snapshot-every 0"]
    {
        assert!(parse::<Heat>(&format!("{options} --steps 1")).is_err(), "{options}");
    }
    let files = Files::new();
    let failure =
        run::<Heat>(&format!("--size 2 --steps 1 --initial {}", files.write("f", "1\n")), 2).unwrap_err();
    assert!(failure.message.contains("expected 8 values, found 1"), "{}", failure.message);
}
