//! `solve`: what it chooses, and that its x is right.

use std::fs;

use newt::testing::{Failure, Job, Outcome};
use newt_parallel::random::Random;
use newt_programs::{Cg, Solve};
use proptest::prelude::*;

use crate::support::{Files, assert_near, cases, parse, run, shared_data, solution, succeed};
use crate::systems::{Sparse, random_vector, shuffled, table};

/// The options that name these files.
pub fn system(files: &Files, a: &Sparse, b: &[f64]) -> String {
    format!("--matrix {} --rhs {}", files.write("a.mtx", a.text()), files.write("b", table(&[b], "")))
}

fn attempt(a: &Sparse, b: &[f64], options: &str, ranks: usize) -> Result<Outcome, Failure> {
    let files = Files::new();
    run::<Solve>(&format!("{} {options}", system(&files, a, b)), ranks)
}

/// Solves, checks the residual, and returns the choice and the iterations.
#[track_caller]
fn solved_for(a: &Sparse, b: &[f64], options: &str, ranks: usize) -> (String, u64) {
    let outcome = attempt(a, b, options, ranks).unwrap_or_else(|failure| panic!("{}", failure.message));
    let (residual, result) = (a.relative_residual(&solution(&outcome), b), &outcome.result);
    assert!(residual < 1.1e-8 && result["converged"] == true, "{residual}: {result}");
    let choice = [&result["method"], &result["preconditioner"]].map(|name| name.as_str().unwrap()).join(" ");
    (choice, result["iterations"].as_u64().unwrap())
}

#[track_caller]
fn solved(a: &Sparse, options: &str, ranks: usize) -> (String, u64) {
    solved_for(a, &random_vector(a.size, 1), options, ranks)
}

/// Upwind differences for a flow along x, which turns round halfway.
pub fn convection(side: usize) -> Sparse {
    let mut a = Sparse::poisson([side, side, 1]);
    for cell in 1..side * side - 1 {
        let upwind = if cell < side * side / 2 { cell - 1 } else { cell + 1 };
        a.add(cell, cell, 5.0);
        a.add(cell, upwind, if upwind / side == cell / side { -5.0 } else { 0.0 });
    }
    a
}

/// The options for a truss whose node `n` has the number `order[n]`, and its matrix.
pub fn truss(files: &Files, sides: [usize; 3], order: &[usize]) -> (Sparse, String) {
    let (a, nodes) = Sparse::truss(sides);
    let mut lines = vec![String::new(); nodes.len()];
    nodes.iter().zip(order).for_each(|([x, y, z], &new)| lines[new] = format!("{x} {y} {z}\n"));
    let options = format!("--coordinates {}", files.write("nodes.xyz", lines.concat()));
    (a.renumbered(|row| 3 * order[row / 3] + row % 3), options)
}

#[test]
fn each_kind_of_matrix_gets_its_method_and_few_iterations() {
    let poisson = Sparse::poisson([22, 22, 22]);
    let conductivity = |[x, y, z]: [usize; 3]| {
        10f64.powi((Random::new(2).at((x / 4 + 9 * (y / 4) + 99 * (z / 4)) as u64) % 5) as i32 - 2)
    };
    let jumps = Sparse::diffusion([20, 20, 20], conductivity).with_diagonal(|row| f64::from(row < 400));
    let mut network = Sparse::default();
    (0..60_000).for_each(|edge| {
        network.connect(edge % 20_000, Random::new(3).at(edge as u64) as usize % 20_000, 1.0)
    });
    for (name, a, expected, max_iterations) in [
        ("poisson", poisson.clone(), "cg amg", 18),
        ("negated", poisson.map(|_, _, value| -value), "cg amg", 18),
        ("huge", poisson.map(|_, _, value| 1e200 * value), "cg amg", 18),
        ("tiny", poisson.map(|_, _, value| 1e-200 * value), "cg amg", 18),
        (
            "some rows negated",
            poisson.map(|row, _, value| if row % 3 == 0 { -value } else { value }),
            "cg amg",
            18,
        ),
        ("jumps", jumps, "cg amg", 25),
        ("dominant", poisson.clone().with_diagonal(|_| 2.0), "cg jacobi", 40),
        ("network", network.with_diagonal(|_| 0.01), "cg jacobi", 80),
        ("convection", convection(90), "bicgstab amg", 25),
        ("small", Sparse::poisson([9, 9, 9]), "direct none", 1),
    ] {
        for ranks in [1, 5] {
            let (choice, iterations) = solved(&a, "", ranks);
            assert!(
                choice == expected && iterations <= max_iterations,
                "{name} on {ranks}: {choice}, {iterations}"
            );
        }
    }
}

#[test]
fn a_choice_that_fails_is_followed_by_a_sturdier_one() {
    let poisson = Sparse::poisson([70, 70, 1]);
    // Alternating scales hide from the survey that a smooth vector is nearly in the null space.
    let scaled = poisson.map(|row, column, value| value * [1.0, 1.5][row % 2] * [1.0, 1.5][column % 2]);
    let indefinite = poisson.clone().with_diagonal(|_| -1.3);
    let mut saddle = poisson.clone();
    for constraint in 0..500 {
        saddle.add(poisson.size + constraint, 7 * constraint, 1.0);
        saddle.add(7 * constraint, poisson.size + constraint, 1.0);
    }
    for (a, expected, has_turned) in
        [(scaled, "cg amg", true), (indefinite, "direct none", true), (saddle, "direct none", false)]
    {
        assert_eq!(solved(&a, "", 3).0, expected);
        let notices = attempt(&a, &random_vector(a.size, 1), "", 3).unwrap().notices;
        assert_eq!(notices.iter().any(|notice| notice.contains("going on with")), has_turned, "{notices:?}");
    }
}

#[test]
fn the_options_override_the_choice() {
    let a = Sparse::poisson([12, 12, 12]);
    for method in ["cg", "bicgstab", "gmres"] {
        for preconditioner in ["amg", "aggregation", "jacobi", "none"] {
            let options = format!("--method {method} --preconditioner {preconditioner}");
            assert_eq!(solved(&a, &options, 3).0, format!("{method} {preconditioner}"));
            assert_near(
                &solution(&succeed::<Solve>(&format!("--laplace 9 {options}"), 3)),
                &[1.0; 729],
                1e-6,
            );
        }
    }
    assert_eq!(solved(&Sparse::poisson([70, 70, 1]), "--method direct", 3).0, "direct none");
    let indefinite = a.with_diagonal(|_| -1.3);
    let failure = attempt(&indefinite, &random_vector(indefinite.size, 1), "--method cg", 2).unwrap_err();
    assert!(failure.message.contains("broke down"), "{}", failure.message);
    assert!(parse::<Solve>("--matrix a --preconditioner geometric").is_err());
    assert!(parse::<Solve>("--matrix a --method direct --preconditioner amg").is_err());
}

#[test]
fn iterations_barely_grow_with_the_size_the_ranks_or_a_random_numbering() {
    let (small, large) = (Sparse::poisson([60, 60, 1]), Sparse::poisson([190, 190, 1]));
    let (base, order) = (solved(&small, "", 2).1, shuffled(large.size));
    let random = large.renumbered(|row| order[row]);
    for (a, ranks) in [(&large, 2), (&large, 64), (&random, 2), (&random, 7)] {
        let iterations = solved(a, "", ranks).1;
        assert!(2 * iterations <= 3 * base, "{iterations} on {ranks} ranks, against {base}");
    }
}

#[test]
fn coordinates_speed_up_elasticity_in_any_numbering() {
    let (files, sides) = (Files::new(), [7, 7, 61]);
    for (order, ranks) in [(Vec::from_iter(0..2989), 2), (shuffled(2989), 4)] {
        let (a, options) = truss(&files, sides, &order);
        let [with, without] = [&options[..], ""].map(|options| solved(&a, options, ranks));
        assert!(with.0 == "cg aggregation" && without.0 == with.0, "{with:?}, {without:?}");
        assert!(with.1 <= 30 && 2 * with.1 < without.1, "{with:?}, {without:?}");
    }
}

#[test]
fn geometric_multigrid_takes_any_side_on_any_ranks() {
    let files = Files::new();
    for (side, ranks) in [(1, 3), (2, 1), (3, 40), (8, 8), (13, 6), (16, 27), (31, 7), (34, 64)] {
        let b = files.write("b", table(&[&random_vector(side * side * side, 1)], ""));
        let options = format!("--laplace {side} --rhs {b} --tolerance 1e-10");
        let outcome = succeed::<Solve>(&options, ranks);
        assert!(
            outcome.result["preconditioner"] == "geometric"
                && outcome.result["iterations"].as_u64() <= Some(11)
        );
        assert_near(&solution(&outcome), &solution(&succeed::<Cg>(&options, 1)), 1e-7);
    }
}

#[test]
fn a_singular_system_is_solved_only_if_it_is_consistent() {
    for sides in [[7, 7, 7], [18, 18, 18]] {
        let a = Sparse::diffusion(sides, |[x, ..]| 1.0 + x as f64 / 7.0);
        let (files, x) = (Files::new(), random_vector(a.size, 1));
        solved_for(&a, &a.multiply(&x), "", 3);
        let failure = attempt(&a, &x, "", 3).unwrap_err();
        assert!(failure.message.contains("the system has no solution"), "{}", failure.message);

        let outcome = succeed::<Solve>(&format!("--matrix {}", files.write("a.mtx", a.text())), 2);
        assert!(solution(&outcome).iter().all(|&x| x == 0.0) && outcome.notices[0].contains("sums to zero"));
    }
}

#[test]
fn a_system_that_only_looks_singular_or_inconsistent_is_solved() {
    let mut regularised = Sparse::default();
    for (row, column, value) in
        [(0, 0, 1.0), (1, 1, 1.0), (2, 2, -1e-12), (0, 2, 0.3), (2, 0, 0.3), (1, 2, 0.7), (2, 1, 0.7)]
    {
        regularised.add(row, column, value);
    }
    solved_for(&regularised, &[1.0, 2.0, 0.0], "", 2);
    for sides in [[1, 1000, 1], [70, 70, 1]] {
        solved(
            &Sparse::poisson(sides).map(|_, column, value| if column == 500 { 1e14 * value } else { value }),
            "",
            2,
        );
    }
    // This b is consistent only as far as the tolerance asks.
    for side in [50, 70] {
        let a = Sparse::diffusion([side, side, 1], |_| 1.0);
        let b = Vec::from_iter(a.multiply(&random_vector(a.size, 1)).iter().map(|b| b + 3e-9));
        solved_for(&a, &b, "", 2);
    }
    let mut with_unused_node = Sparse::poisson([70, 70, 1]);
    with_unused_node.add(4900, 4900, 0.0);
    let b = with_unused_node.multiply(&random_vector(4901, 1));
    assert_eq!(solved_for(&with_unused_node, &b, "", 2).0, "cg amg");
}

#[test]
fn rounding_errors_that_cancel_by_luck_do_not_pass_for_a_solution() {
    // Each row is the mean of its neighbours, but for rounding. That of b is off by a little.
    for step in 1..=40 {
        let mut a = Sparse::default();
        (0..9).for_each(|at| a.add(at / 3, at % 3, (at + step) as f64 / 10.0));
        let outcome = attempt(&a, &[1000.0, 2000.0, 3001.0], "", 1);
        assert!(outcome.is_err(), "{step}: {:?}", outcome.map(|outcome| solution(&outcome)));
    }
}

#[test]
fn a_tolerance_below_rounding_is_named_as_that() {
    for sides in [[20, 20, 1], [70, 70, 1]] {
        let a = Sparse::poisson(sides);
        let failure = attempt(&a, &random_vector(a.size, 1), "--tolerance 1e-17", 2).unwrap_err();
        assert!(
            failure.message.contains("rounding errors put the tolerance out of reach"),
            "{}",
            failure.message
        );
    }
}

#[test]
fn a_dense_row_and_column_do_not_fill_the_coarse_levels() {
    let mut a = Sparse::poisson([150, 150, 1]);
    (1..a.size).for_each(|other| a.connect(0, other, 1e-3));
    assert!(solved(&a, "", 2).1 < 20);
    solved(&a, "--preconditioner aggregation", 2);
}

#[test]
fn rows_with_a_penalty_do_not_hide_the_others() {
    for plain in [Sparse::poisson([70, 70, 1]), convection(70), Sparse::poisson([20, 20, 1])] {
        let a = plain.with_diagonal(|row| if row % 70 == 0 { 1e30 } else { 0.0 });
        let x = random_vector(a.size, 1);
        assert_near(&solution(&attempt(&a, &a.multiply(&x), "", 3).unwrap()), &x, 1e-5);
    }
}

#[test]
fn the_public_matrices_are_solved() {
    let Some(data) = shared_data() else { return };
    let matrices = "494_bus LFAT5 Trefethen_20b bcsstk01 bcsstk08 bcsstk13 can_24_pattern gr_30_30 mesh1e1 orsirr_1 \
        pts5ldd03 tumorAntiAngiogenesis_2 west0067";
    let systems = "bar cryg2500 olm1000 recirc_flow unit_square";
    for (folder, names) in [("matrices", matrices), ("systems", systems)] {
        for name in names.split_whitespace() {
            let path = data.join(folder).join(format!("{name}.mtx"));
            let (a, files) = (Sparse::parse(&fs::read_to_string(&path).unwrap()), Files::new());
            let b = a.multiply(&random_vector(a.size, 1));
            let options = format!("--matrix {} --rhs {}", path.display(), files.write("b", table(&[&b], "")));
            assert!(a.relative_residual(&solution(&succeed::<Solve>(&options, 3)), &b) < 1e-8, "{name}");
        }
    }
    let [bar, nodes] =
        ["bar.mtx", "bar.xyz"].map(|name| data.join("systems").join(name).display().to_string());
    let outcome = succeed::<Solve>(&format!("--matrix {bar} --coordinates {nodes} --method cg"), 2);
    assert!(
        outcome.result["preconditioner"] == "aggregation"
            && outcome.result["iterations"].as_u64() <= Some(20)
    );
    assert_near(&solution(&outcome), &[1.0; 600], 1e-5);
}

#[test]
fn a_crash_in_the_set_up_or_in_any_stage_changes_nothing() {
    let (files, order) = (Files::new(), shuffled(9025));
    let scaled = Sparse::poisson([95, 95, 1])
        .map(|row, column, value| value * [1.0, 1.5][row % 2] * [1.0, 1.5][column % 2]);
    let (a, b) = (scaled.renumbered(|row| order[row]), [1, 2].map(|seed| random_vector(9025, seed)));
    let (a, b) = (files.write("a.mtx", a.text()), files.write("b", table(&[&b[0], &b[1]], "\t")));
    for options in [format!("--matrix {a} --rhs {b}"), "--laplace 12".into()] {
        let job = || Job::new(parse::<Solve>(&options).unwrap()).ranks(6);
        let plain = job().run().unwrap();
        for superstep in (1..=plain.supersteps).step_by(plain.supersteps as usize / 9) {
            let crashed = job().containers(3).hosts(2).crash_at(superstep).run().unwrap();
            assert!(crashed.parts == plain.parts && crashed.supersteps == plain.supersteps, "at {superstep}");
        }
    }
}

proptest! {
    #![proptest_config(cases(40))]

    /// A permutation plus smaller entries is not singular, but has zeros on its diagonal.
    #[test]
    fn no_small_nonsingular_system_fails(size in 1..120usize, extra in 0..5usize, ranks in 1..6usize, seed: u64) {
        let (mut random, mut a) = (Random::new(seed), Sparse::default());
        for (row, column) in shuffled(size).into_iter().enumerate() {
            let scale = 10f64.powi(random.below(7) as i32 - 3);
            a.add(row, column, scale);
            (0..extra).for_each(|_| a.add(row, random.below(size as u64) as usize, scale * (random.fraction() - 0.5) / 3.0));
        }
        solved(&a, "", ranks);
    }
}
