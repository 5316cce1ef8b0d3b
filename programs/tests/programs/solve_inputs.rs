//! Several right-hand sides, first guesses and coordinates, in `solve`, in `cg` and in the library.

use newt::prelude::*;
use newt::testing::Job;
use newt_linalg::linear;
use newt_linalg::solve::{Options, Solver, System};
use newt_linalg::sparse::SparseRows;
use newt_programs::{Cg, Solve};

use crate::solve::system;
use crate::support::{Files, assert_near, cg_by_jobs, doubles, run, solution, succeed};
use crate::systems::{Sparse, random_vector, table};

fn columns_of(parts: &[Vec<u8>]) -> Vec<Vec<f64>> {
    let text = String::from_utf8(parts.concat()).unwrap();
    let rows = Vec::from_iter(
        text.lines().map(|line| Vec::from_iter(line.split('\t').map(|it| it.parse::<f64>().unwrap()))),
    );
    (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column]).collect()).collect()
}

#[test]
fn each_column_of_b_gets_the_x_that_it_would_get_alone() {
    let files = Files::new();
    let solve = |name: &str, content: Vec<u8>, more: &str| {
        let options = format!("--laplace 4 --rhs {} {more}", files.write(name, content));
        columns_of(&succeed::<Solve>(&options, 3).parts)
    };
    let sides = [1, 2, 3, 4, 5].map(|seed| random_vector(64, seed));
    let alone = sides.each_ref().map(|b| solve("b", table(&[b], "").into(), "").remove(0));
    let (all, numbers) = (sides.each_ref().map(|b| &b[..]), Vec::from_iter((0..64).map(f64::from)));
    let by_row = Vec::from_iter((0..64).flat_map(|row| [all[0][row], all[1][row]]));
    let indexed: String =
        table(&all[..2], ",").lines().zip(&numbers).map(|(line, row)| format!("{row},{line}\n")).collect();
    for (count, name, content) in [
        (2, "b", table(&all[..2], " ").into_bytes()),
        (5, "b", table(&all, " ").into()),
        (
            3,
            "b.csv",
            format!("\u{feff}wind;snow;dead\r\n{}", table(&all[..3], ";").replace('\n', "\r\n")).into(),
        ),
        (2, "b.csv", format!(",0,1\n{indexed}").into()),
        (
            2,
            "b.mtx",
            format!("%%MatrixMarket matrix array real general\n64 2\n{}", table(&[&all[..2].concat()], ""))
                .into(),
        ),
        (2, "b.npy", doubles("64, 2", &by_row)),
    ] {
        assert!(solve(name, content, "") == alone[..count], "{count} columns in {name}");
    }
    assert!(solve("b", table(&all, ",").into(), "--columns 2,4-5") == [1, 3, 4].map(|at| alone[at].clone()));
    let as_r_writes: String =
        all[0].chunks(5).map(|five| table(&[five], "").replace('\n', " ") + "\n").collect();
    assert!(solve("b", as_r_writes.into(), "") == alone[..1]);
}

#[test]
fn an_output_serves_as_the_first_guess() {
    let files = Files::new();
    let b = files.write("b", table(&[&random_vector(512, 1), &random_vector(512, 2)], "\t"));
    for (format, suffix) in [("text", ""), ("parquet", ".parquet")] {
        let first = succeed::<Solve>(&format!("--laplace 8 --rhs {b} --output-format {format}"), 2);
        for (rank, part) in first.parts.iter().enumerate() {
            files.write(&format!("{format}/part-{rank:05}{suffix}"), part);
        }
        let again = succeed::<Solve>(&format!("--laplace 8 --rhs {b} --initial {}", files.path(format)), 3);
        assert!(first.result["iterations"].as_u64() > Some(3) && again.result["iterations"] == 1, "{format}");
    }
    let failure = run::<Solve>(&format!("--laplace 8 --initial {b}"), 2).unwrap_err();
    assert!(
        failure.message.contains("expected one column or 1, as b has, but found 2"),
        "{}",
        failure.message
    );
}

#[test]
fn cg_starts_from_a_guess_on_every_engine() {
    let (files, a) = (Files::new(), Sparse::poisson([6, 6, 1]));
    let x = Vec::from_iter(random_vector(a.size, 1).into_iter().map(|x| 1e6 * x));
    let options =
        format!("{} --initial {}", system(&files, &a, &a.multiply(&x)), files.write("x", table(&[&x], "")));
    let by_jobs = ["iterative", "mapreduce"].map(|engine| cg_by_jobs(engine, &options, 3).unwrap());
    for outcome in by_jobs.into_iter().chain([succeed::<Cg>(&options, 3)]) {
        assert!(outcome.result["iterations"].as_u64() <= Some(1), "{}", outcome.result);
        assert_near(&solution(&outcome), &x, 1e-6);
    }
}

#[test]
fn coordinates_may_have_a_header_and_numbers_and_must_fit_the_matrix() {
    let (files, (a, nodes)) = (Files::new(), Sparse::truss([4, 4, 12]));
    let options = format!("{} --method cg", system(&files, &a, &random_vector(a.size, 1)));
    let solve =
        |text: String| run::<Solve>(&format!("{options} --coordinates {}", files.write("nodes", text)), 2);
    let lines = |line: fn(usize, &[f64; 3]) -> String| {
        String::from_iter(nodes.iter().enumerate().map(|(at, node)| line(at, node)))
    };
    let plain = lines(|_, [x, y, z]| format!("{x} {y} {z}\n"));
    let expected = solve(plain.clone()).unwrap().parts;
    assert!(
        solve(format!("node,Z,X,Y\r\n{}", lines(|at, [x, y, z]| format!("{},{z},{x},{y}\r\n", at + 1))))
            .unwrap()
            .parts
            == expected
    );
    assert!(solve(format!("{plain}9 9 9\n")).unwrap().parts == expected);
    let by_row = solve(lines(|_, [x, y, z]| format!("{x} {y} {z}\n").repeat(3))).unwrap();
    assert_eq!(by_row.result["preconditioner"], "aggregation");
    for (text, message) in [
        (plain.replacen("1 0 0\n", "", 1), "191 nodes with 3 coordinates for 576 unknowns"),
        (format!("1 1 1\n{plain}"), "193 nodes with 3 coordinates for 576 unknowns"),
        (plain.replacen("1 0 0", "1 0 ?", 1), "line 2"),
        (lines(|_, [x, ..]| format!("{x}\n")), "expected 2 or 3 coordinates"),
    ] {
        let failure = solve(text).unwrap_err();
        assert!(failure.message.contains(message), "{}", failure.message);
    }
}

/// Takes implicit time steps of diffusion along a line, all with one set-up.
#[derive(Args, Serialize, Deserialize)]
struct Diffuse {}

const POINTS: usize = 5000;
const SHIFT: f64 = 1e-3;

fn wave(row: usize) -> f64 {
    (std::f64::consts::PI * (row + 1) as f64 / (POINTS + 1) as f64).sin()
}

impl Program for Diffuse {
    type Fixed = System;
    type State = Vec<f64>;
    type Stage = u32;

    fn start(&self, comm: &mut Comm) -> Result<(System, Vec<f64>, u32)> {
        let rows = SparseRows::from_fn(comm, POINTS, |row| {
            let neighbours = [row + 1, row.wrapping_sub(1)].into_iter().filter(|&column| column < POINTS);
            neighbours.map(|column| (column, -1.0)).chain([(row, 2.0 + SHIFT)])
        })?;
        let field = Vec::from_iter(rows.own().map(wave));
        // The plain solver takes a guess too, and has nothing left to do if that is the solution.
        let plain = linear::Matrix::new(comm, &rows, linear::Preconditioner::Jacobi)?;
        let guess = Vec::from_iter(rows.own().map(|row| (row % 7) as f64));
        let product = |row| {
            rows.row(row).0.iter().zip(rows.row(row).1).map(|(at, value)| f64::from(at % 7) * value).sum()
        };
        let b = rows.own().map(product).collect();
        let mut solver =
            linear::Solver::with_initial(comm, &plain, b, &guess, linear::Stop::Tolerance(1e-8))?;
        assert_near(solver.solve(comm, &plain)?, &guess, 1e-9);
        assert!(solver.iterations() <= 1);
        Ok((System::new(comm, rows, &Options::default())?, field, 1))
    }

    fn step(&self, step: u32, a: &System, field: &mut Vec<f64>, comm: &mut Comm) -> Result<Next<u32>> {
        let b = field.iter().map(|value| SHIFT * value).collect();
        *field = Solver::new(comm, a, b, Some(field.clone()))?.solve(comm, a)?;
        Ok(Next::stage_if(step < 5, step + 1))
    }

    fn finish(&self, _: &System, field: &Vec<f64>, _: &mut Comm, out: &mut Output) -> Result<()> {
        Ok(field.iter().try_for_each(|value| writeln!(out, "{value}"))?)
    }
}

#[test]
fn a_program_keeps_one_set_up_for_its_time_steps() {
    let eigenvalue = 4.0 * (std::f64::consts::FRAC_PI_2 / (POINTS + 1) as f64).sin().powi(2);
    let expected = Vec::from_iter((0..POINTS).map(|row| wave(row) * (1.0 + eigenvalue / SHIFT).powi(-5)));
    assert_near(&solution(&Job::new(Diffuse {}).ranks(3).run().unwrap()), &expected, 1e-6);
}
