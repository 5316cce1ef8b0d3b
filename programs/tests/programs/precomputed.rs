//! `pam` and `clara` on a matrix of distances.

use newt_programs::{Clara, Pam};

use crate::clustering::{assert_fails, loss, numbers, parts};
use crate::medoid_engines::{agreed, both_fail};
use crate::support::{Files, parse, succeed};

const THREE: &str = "0,1,5\n1,0,3\n5,3,0\n";

fn csv(size: usize, entry: impl Fn(usize, usize) -> f64) -> String {
    let row = |i| (0..size).map(|j| entry(i, j).to_string()).collect::<Vec<_>>().join(",") + "\n";
    (0..size).map(row).collect()
}

fn position(i: usize) -> f64 {
    (i * i * 7919 % 10_007) as f64
}

fn gap(i: usize, j: usize) -> f64 {
    (position(i) - position(j)).abs()
}

#[test]
fn distances_give_the_clusters_of_their_points_on_every_engine() {
    let files = Files::new();
    let points = files.write("points", (0..150).map(|i| format!("{}\n", position(i))).collect::<String>());
    let matrix = format!("--input {} --metric precomputed --k 4", files.write("d.csv", csv(150, gap)));
    let points = format!("--input {points} --metric manhattan --k 4");
    let alternating = "--method alternating --init random";
    let found = agreed::<Pam>(&format!("{matrix} {alternating}"), 30_000).unwrap();
    assert_eq!(parts(&found), parts(&succeed::<Pam>(&format!("{points} {alternating}"), 1)));
    let medoids: String =
        (0..).zip(numbers(&found.result["medoids"])).map(|(c, row)| format!("{c}\t{row}\n")).collect();
    assert_eq!(found.files["_medoids.tsv"], format!("cluster\trow\n{medoids}").as_bytes());

    let sampled = agreed::<Clara>(&format!("{matrix} --samples 4 --sample-size 40"), 30_000).unwrap();
    let medoids = numbers(&sampled.result["medoids"]);
    let nearest = |i| medoids.iter().map(|&medoid| gap(i, medoid)).fold(f64::INFINITY, f64::min);
    assert_eq!(loss(&sampled), (0..150).map(nearest).sum::<f64>());
}

#[test]
fn no_swap_is_missed_without_the_triangle_inequality() {
    let entry =
        |i: usize, j: usize| if i == j { 0.0 } else { (1 + (i * j * 31 + i + j) % 101).pow(3) as f64 };
    let files = Files::new();
    let options =
        format!("--input {} --metric precomputed --k 3 --init first", files.write("d.csv", csv(60, entry)));
    let outcome = succeed::<Pam>(&options, 1);
    assert_eq!(parts(&succeed::<Pam>(&options, 7)), parts(&outcome));
    let total = |medoids: &[usize]| -> f64 {
        (0..60).map(|i| medoids.iter().map(|&medoid| entry(i, medoid)).fold(f64::INFINITY, f64::min)).sum()
    };
    let medoids = numbers(&outcome.result["medoids"]);
    assert_eq!(total(&medoids), loss(&outcome));
    for (place, other) in (0..3).flat_map(|place| (0..60).map(move |other| (place, other))) {
        let mut swapped = medoids.clone();
        swapped[place] = other;
        assert!(total(&swapped) >= loss(&outcome), "{swapped:?}");
    }
}

#[test]
fn names_and_rounding_change_nothing() {
    let files = Files::new();
    for text in [
        THREE,
        ",a,b,c\na,0,1,5\nb,1,0,3\nc,5,3,0\n",
        ",0,1,2\n0,0.0,1.0,5.0\n1,1.0,0.0,3.0\n2,5.0,3.0,0.0\n",
        "label,class,zip\n0,1,5\n1,0,3\n5,3,0\n",
        "\"a\" \"b\" \"c\"\n\"a\" 0 1 5\n\"b\" 1 0 3\n\"c\" 5 3 0\n",
        "-2e-16,1.0000000001,5\n1,2e-16,3\n5,3,0\n",
    ] {
        let outcome =
            succeed::<Pam>(&format!("--input {} --metric precomputed --k 1", files.write("d.csv", text)), 4);
        assert_eq!(parts(&outcome), "0\t0\t1.0\n1\t0\t0.0\n2\t0\t3.0\n", "{text}");
    }
}

#[test]
fn a_matrix_that_holds_no_distances_is_refused_with_the_place() {
    let files = Files::new();
    let refused = |text: &str, cause| {
        let options = format!("--input {} --metric precomputed --k 1", files.write("d.csv", text));
        both_fail(&options, text.len() as u64 / 3, cause);
    };
    refused("0,1,5\n1,0,3\n", "not square: it has 2 rows and 3 columns");
    refused("0,1,5\n1,0.01,3\n5,3,0\n", "not zero on the diagonal: row 2, column 2 is 0.01");
    refused("0,1,5\n1,0,3\n5,-3,0\n", "negative entry: row 3, column 2 is -3.0");
    let lopsided = csv(140, |i, j| if (i, j) == (135, 7) { 1.001 } else { f64::from(i != j) });
    refused(&lopsided, "not symmetric: row 8, column 136 is 1.0, but row 136, column 8 is 1.001");
    for option in ["--standardize", "--skip-bad-rows", "--plot a.svg"] {
        assert!(parse::<Pam>(&format!("--input d --k 1 --metric precomputed {option}")).is_err(), "{option}");
    }
}

#[test]
fn distances_are_not_taken_for_points_unasked() {
    let files = Files::new();
    let options = |text| format!("--input {} --k 2", files.write("d.csv", text));
    both_fail(&options(THREE), 8, "matrix of distances");
    assert_fails::<Pam>(
        &format!("{} --standardize", options(THREE)),
        &["--metric precomputed", "--columns 1-3"],
    );
    assert_eq!(succeed::<Pam>(&format!("{} --columns 1-3", options(THREE)), 2).result["points"], 3);
    for points in ["0,1,5\n1,0,3\n5,4,0\n", "1,1,5\n1,0,3\n5,3,0\n", "0,-1,5\n-1,0,3\n5,3,0\n", "0,7\n7,0\n"]
    {
        assert_eq!(succeed::<Pam>(&options(points), 2).result["points"], points.lines().count());
    }
}
