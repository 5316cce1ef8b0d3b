//! `invert`, against known inverses and the error that it states.

use newt::testing::Outcome;
use newt_programs::{Cg, Invert};

use crate::support::{Files, assert_near, batch, run, shared_data, solution, succeed};

const BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";
/// Not symmetric, with mixed signs, a stored zero, and a last row that ends a chain.
const SMALL: &str = "3 3 8\n1 1 4\n1 2 -1\n1 3 2\n2 1 1\n2 2 -2\n2 3 0.5\n3 1 0\n3 3 5\n";
const SMALL_INVERSE: [f64; 9] = [2.0 / 7.0, -1.0 / 7.0, -0.1, 1.0 / 7.0, -4.0 / 7.0, 0.0, 0.0, 0.0, 0.2];

fn invert(options: &str, ranks: usize) -> Outcome {
    batch::<Invert>(options).unwrap().ranks(ranks).run().unwrap()
}

fn refusal(options: &str) -> String {
    batch::<Invert>(options).map_or_else(|error| error.to_string(), |job| job.run().unwrap_err().message)
}

/// The output, row after row.
fn dense(outcome: &Outcome) -> Vec<f64> {
    let text = String::from_utf8(outcome.parts.concat()).unwrap();
    let fields = |line: &str| line.split(' ').map(|field| field.parse().unwrap()).collect::<Vec<f64>>();
    let lines: Vec<_> = text.strip_prefix(BANNER).unwrap().lines().map(fields).collect();
    let size = lines[0][0] as usize;
    assert_eq!(lines[0][2] as usize, lines.len() - 1);
    let mut matrix = vec![0.0; size * size];
    for entry in &lines[1..] {
        matrix[(entry[0] as usize - 1) * size + entry[1] as usize - 1] = entry[2];
    }
    matrix
}

#[test]
fn mesh1e1_is_within_the_stated_error_which_halves_with_epsilon() {
    let (Some(data), files) = (shared_data(), Files::new()) else { return };
    let matrix = format!("--matrix {}/matrices/mesh1e1.mtx", data.display());
    let column = |column| {
        let unit: String = (0..48).map(|row| if row == column { "1\n" } else { "0\n" }).collect();
        solution(&succeed::<Cg>(&format!("{matrix} --tolerance 1e-12 --rhs {}", files.write("b", unit)), 1))
    };
    // The inverse is symmetric, so its columns are also its rows.
    let exact: Vec<f64> = (0..48).flat_map(column).collect();
    let [coarse, fine] = [0.04f64, 0.02].map(|epsilon| {
        let outcome = invert(&format!("{matrix} --epsilon {epsilon} --delta 1e-7"), 2);
        let figure = |name: &str| outcome.result[name].as_f64().unwrap();
        assert_eq!(figure("chains"), (0.6745 / (epsilon * (1.0 - figure("norm")))).powi(2).ceil());
        let mut errors: Vec<_> = dense(&outcome).iter().zip(&exact).map(|(a, b)| (a - b).abs()).collect();
        errors.sort_by(f64::total_cmp);
        assert!(errors[errors.len() - 1] < figure("probable_error"));
        errors[errors.len() / 2]
    });
    assert!((1.7..2.3).contains(&(coarse / fine)), "{coarse} and {fine}");
}

#[test]
fn a_row_has_the_same_bits_on_any_ranks_and_among_any_rows() {
    let files = Files::new();
    let options = format!("--matrix {} --epsilon 0.004", files.write("a", format!("{BANNER}{SMALL}")));
    let all = dense(&invert(&options, 1));
    assert_near(&all, &SMALL_INVERSE, 0.002);
    assert_eq!(dense(&invert(&options, 5)), all);
    let some = dense(&invert(&format!("{options} --rows 3,2-3,2"), 2));
    assert_eq!((&some[..3], &some[3..]), (&[0.0; 3][..], &all[3..]));
    assert_ne!(dense(&batch::<Invert>(&options).unwrap().seed(1).run().unwrap()), all);
}

#[test]
fn a_right_hand_side_gives_the_solution() {
    let files = Files::new();
    let matrix = files.write("a", format!("{BANNER}{SMALL}"));
    for b in ["8\r\n-1.5\r\n15", "%%MatrixMarket matrix array real general\n1 3\n8\n-1.5\n15\n"] {
        let options = format!("--matrix {matrix} --epsilon 0.004 --rhs {}", files.write("b", b));
        let outcome = invert(&options, 2);
        assert_near(
            &solution(&outcome),
            &[1.0, 2.0, 3.0],
            outcome.result["probable_error"].as_f64().unwrap(),
        );
        assert_eq!(solution(&invert(&format!("{options} --rows 2"), 3)), [solution(&outcome)[1]]);
    }
    let outcome = invert(&format!("--matrix {matrix} --rhs {}", files.write("b", "load\n8\n-1.5\n15\n")), 2);
    assert!(
        outcome.notices.iter().any(|notice| notice.starts_with("using column 1 (load) of")),
        "{:?}",
        outcome.notices
    );
}

#[test]
fn a_chain_adds_its_last_weight_and_a_diagonal_matrix_is_exact() {
    let files = Files::new();
    let array =
        |values| files.write("a", format!("%%MatrixMarket matrix array real symmetric\n2 2\n{values}"));
    let outcome = invert(&format!("--matrix {} --delta 0.25", array("2\n1\n2\n")), 1);
    assert_eq!(dense(&outcome), [0.625, -0.3125, -0.3125, 0.625]);
    assert_eq!(dense(&invert(&format!("--matrix {}", array("2\n0\n-4\n")), 3)), [0.5, 0.0, 0.0, -0.25]);
}

#[test]
fn what_cannot_be_estimated_is_refused_with_the_figures() {
    let files = Files::new();
    let short = format!("--rhs {}", files.write("b", "1\n2\n"));
    for (entries, options, expected) in [
        (
            "2 2 3\n1 1 1\n2 1 -3\n2 2 3\n",
            "",
            "in row 2, the diagonal entry is 3.0 and the sizes of the others add up to 3.0",
        ),
        ("2 2 2\n1 1 1\n1 1 1\n", "", "in row 2, the diagonal entry is 0.0"),
        ("4000000000 4000000000 1\n1 1 1\n", "", "cannot fill the diagonal"),
        ("2 3 0\n", "", "line 2: the matrix is not square"),
        ("1 1 1\n1 1 1e-320\n", "", "range of double precision"),
        (SMALL, "--epsilon 1e-9", "the norm of C is 0.75, so --epsilon 1e-9 needs 7.28e18 chains"),
        (SMALL, "--epsilon 0", "must be a positive number"),
        (SMALL, "--delta 1", "below 1"),
        (SMALL, "--rows 0", "counted from 1"),
        (SMALL, "--rows 2-4", "names row 4, but the matrix has 3"),
        (SMALL, short.as_str(), "expected 3 values, found 2"),
    ] {
        let message =
            refusal(&format!("--matrix {} {options}", files.write("a", format!("{BANNER}{entries}"))));
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn faulty_files_get_the_messages_that_cg_gives() {
    let files = Files::new();
    for entries in [
        "1 1 2\n2 2 x\n",
        "1 1 2\n2 2 2\n",
        "1 1 2\n2 2 2\n2 1 1\n1 1 1\n",
        "1 2 1\n1 1 2\n2 1 1\n",
        "1 1 1e308\n1 1 1e308\n2 2 1\n",
    ] {
        let text = format!("%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n{entries}");
        let options = format!("--matrix {}", files.write("a", text));
        let (message, expected) = (refusal(&options), run::<Cg>(&options, 1).unwrap_err().message);
        assert!(expected.ends_with(&message), "{message:?} is not {expected:?}");
    }
}
