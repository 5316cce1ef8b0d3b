//! Matrices and vectors in the forms in which people save them, and the errors for broken ones.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use newt_formats::output::{Column, Value};
use newt_programs::Cg;

use crate::support::{Files, assert_near, assert_refused, cg_by_jobs, doubles, parquet, solution, succeed};

const GENERAL: &str = "%%MatrixMarket matrix coordinate real general\n";
const SYMMETRIC: &str = "%%MatrixMarket matrix coordinate real symmetric\n";

/// With this matrix, b = (6, 13, 16) gives x = (1, 2, 2).
const CLEAN: &str =
    "%%MatrixMarket matrix coordinate real symmetric\n3 3 5\n1 1 4\n2 1 1\n2 2 4\n3 2 2\n3 3 6\n";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_solved(matrix: &str, b: &str) {
    let options = format!("--matrix {matrix} --rhs {b}");
    let on_ranks = [1, 2, 7].map(|ranks| succeed::<Cg>(&options, ranks));
    for outcome in on_ranks.into_iter().chain([cg_by_jobs("iterative", &options, 2).unwrap()]) {
        assert_near(&solution(&outcome), &[1.0, 2.0, 2.0], 1e-12);
    }
}

#[test]
fn every_form_of_a_matrix_gives_the_same_solution() {
    let files = Files::new();
    let b = files.write("b", "6\n13\n16\n");
    for text in [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace(' ', " \t").to_uppercase(),
        CLEAN.replace("%%", "\n% a title\n%"),
        CLEAN.replace('\n', "\n\n%\n  % 1 1 9\n \t\n"),
        CLEAN.replace("4\n", "0.4D+01 % four\n").replace("3 2 2", "3.0e+00 +2 2."),
        CLEAN.replace("real", "integer").replace("2 1 1", "1 2 1"),
        CLEAN.replace("3 3 5\n", "3 3 8\n3 3 1e16\n3 3 -1e16\n3 3 1\n").replace("3 3 6", "3 3 5"),
        format!(
            "{GENERAL}3 3 8\n3 3 6\n1 2 1.00000000000001\n2 3 2\n2 1 1\n1 3 1e-17\n2 2 4\n3 2 2\n1 1 4\n"
        ),
        "%%MatrixMarket matrix array real symmetric\n3 3\n4\n1\n0\n% next\n4\n2\n\n6\n".to_owned(),
        "%%MatrixMarket matrix array integer general\n3 3\n4\n1\n0\n1\n4\n2\n0\n2\n6\n".to_owned(),
    ] {
        println!("{text}");
        assert_solved(&files.write("a.mtx", &text), &b);
        assert_solved(&files.write("a.mtx.gz", gzip(&text)), &b);
    }
}

#[test]
fn every_form_of_a_vector_gives_the_same_solution() {
    let files = Files::new();
    let a = files.write("a.mtx", CLEAN);
    for text in [
        "6\n13\n16",
        "\u{feff}# b\r\n 6.0 \r\n\r\n1.3D1\r\n+16\r\n\r\n",
        "6 13 16\n",
        "6,13,16",
        "0\n6.0\n13.0\n16.0\n",
        "load\n6\n13\n16\n",
        "Loads of May\n\n\"b\"\r\n6\r\n13\r\n16\r\n",
        ",0\n0,6.0\n1,13.0\n2,16.0\n",
        "\"\",\"x\"\n\"1\",6\n\"2\",13\n\"3\",16\n",
        "node;note;load\n1;\"a\nb\";6,0\n2;c;13,0\n;;\n3;d;16,0\n",
        "%%MatrixMarket vector array real general\n3\n6\n13\n16\n",
        "%%MatrixMarket vector coordinate real general\n3 3\n3 16\n1 6\n2 13\n",
        "%%MatrixMarket matrix array real general\n3 1\n6\n13\n16\n",
        "%%MatrixMarket matrix array real general\n1 3\n6\n13\n16\n",
        "%%MatrixMarket matrix coordinate real general\n3 1 4\n3 1 16\n1 1 6\n2 1 10\n2 1 3\n",
    ] {
        assert_solved(&a, &files.write("b", text));
    }
    assert_solved(&a, &files.write("b", doubles("3,", &[6.0, 13.0, 16.0])));
    assert_solved(&a, &files.write("b", doubles("1, 3", &[6.0, 13.0, 16.0])));
    let rows =
        [(0, 6.0), (1, 13.0), (2, 16.0)].map(|(row, value)| vec![Value::Int64(row), Value::Double(value)]);
    assert_solved(&a, &files.write("b", parquet(&[Column::int64("row"), Column::double("value")], rows)));
    assert_solved(&a, &format!("{} --columns load", files.write("b", "x,load\n7,6\n7,13\n7,16\n")));
    files.write("parts/part-00000", "6\n");
    files.write("parts/part-00001", "");
    files.write("parts/part-00002.gz", gzip("13\n"));
    files.write("parts/part-00003", "16\n");
    files.write("parts/_summary.json", "{}");
    assert_solved(&a, &files.path("parts"));
}

#[test]
fn a_vector_may_have_five_values_a_line_as_r_writes_it() {
    let files = Files::new();
    let entries: String = (1..=12).map(|row| format!("{row} {row} 1\n")).collect();
    let a = files.write("a.mtx", format!("{GENERAL}12 12 12\n{entries}"));
    let options = format!("--matrix {a} --rhs {}", files.write("b", "0 1 2 3 4\n5 6 7 8 9\n10 11\n"));
    for outcome in [succeed::<Cg>(&options, 3), cg_by_jobs("mapreduce", &options, 2).unwrap()] {
        assert_near(&solution(&outcome), &Vec::from_iter((0..12).map(f64::from)), 1e-12);
    }
}

#[test]
fn a_bad_matrix_is_refused_with_its_first_fault() {
    let files = Files::new();
    let array = "%%MatrixMarket matrix array real symmetric\n2 2\n";
    for (text, expected) in [
        (String::new(), "line 1: the file ends without a Matrix Market banner"),
        ("3 3 1\n1 1 1\n".to_owned(), "line 1: expected a banner"),
        (format!("{GENERAL}% only\n"), "line 2: the file ends without its size line"),
        (CLEAN.replace("real", "complex"), "line 1: the matrix is complex"),
        (CLEAN.replace("symmetric", "symetric"), "line 1: expected general, symmetric or skew-symmetric"),
        (CLEAN.replace("3 3 5", "3 3"), "line 2: expected the number of entries"),
        (CLEAN.replace("3 3 5", "3 4 5"), "line 2: the matrix is declared symmetric but is not square"),
        (
            CLEAN.replace("3 3 5", "1000000000000 1000000000000 5"),
            "line 2: the header declares 1000000000000 rows",
        ),
        (
            CLEAN.replace("3 3 5", "3000000000 3000000000 5"),
            "line 2: the header declares 3000000000 rows but only 5",
        ),
        (CLEAN.replace("3 3 5", "3000000000 3000000000 1000000000000"), "line 7: the file is truncated"),
        (CLEAN.replace("3 3 6\n", ""), "line 6: the file is truncated: it ends after 4 of the 5 entries"),
        (CLEAN.replace(" 6\n", ""), "line 7: expected a number, found the end of the line"),
        (
            CLEAN.replace("3 3 5", "3 3 3").replace("3 3 6", "x"),
            "line 6: the header on line 2 declares 3 entries",
        ),
        (CLEAN.replace("2 1 1", "4 1 1").replace("3 3 6", "x"), "line 4: 4 is out of range for a row index"),
        (CLEAN.replace("2 1 1", "2 0 1"), "line 4: 0 is out of range for a column index"),
        (
            CLEAN.replace("3 2 2", "3 2 NaN").replace("3 3 6", "3 3 inf"),
            "line 6: expected a finite number, found \"NaN\"",
        ),
        (CLEAN.replace("3 2 2", "3 2 2,5"), "line 6: expected a number, found \"2,5\""),
        (CLEAN.replace("3 2 2", "3 2 2 0"), "line 6: expected the end of the line"),
        (
            CLEAN.replace("3 3 5", "3 3 6") + "1 2 1\n",
            "line 8: entry (1, 2) is also given as (2, 1) on line 4",
        ),
        (format!("{array}1\n0\n"), "line 4: the file is truncated"),
        (format!("{array}1\n0\n1\n1\n1\n"), "line 6: the header on line 2 declares 3 entries"),
    ] {
        assert_refused(&format!("--matrix {}", files.write("a.mtx", &text)), &format!("a.mtx, {expected}"));
        assert_refused(
            &format!("--matrix {}", files.write("a.gz", gzip(&text))),
            &format!("a.gz, {expected}"),
        );
    }
}

#[test]
fn a_fault_late_in_one_share_comes_before_one_early_in_the_next() {
    let mut lines = vec!["1 1 1\n"; 300_000];
    (lines[149_000], lines[151_000]) = ("1 1 x\n", "1 1 y\n");
    let files = Files::new();
    let path = files.write("a.mtx", format!("{GENERAL}1 1 300000\n{}", lines.concat()));
    assert_refused(&format!("--matrix {path}"), "line 149003: expected a number, found \"x\"");
}

#[test]
fn an_unsuitable_matrix_is_refused_with_the_entries_at_fault() {
    let files = Files::new();
    for (text, expected) in [
        (
            CLEAN.replace("symmetric", "general"),
            "not symmetric: entry (1, 2) is 0.0, but entry (2, 1) is 1.0",
        ),
        (
            format!("{GENERAL}2 2 4\n1 1 2\n1 2 1\n2 1 1.000001\n2 2 2\n"),
            "not symmetric: entry (1, 2) is 1.0",
        ),
        (format!("{GENERAL}2 2 3\n1 1 1\n2 1 0.5\n2 2 1e20\n"), "not symmetric"),
        (format!("{GENERAL}2 2 3\n1 1 1\n1 2 0.5\n2 2 1e20\n"), "not symmetric"),
        (
            "%%MatrixMarket matrix array real skew-symmetric\n2 2\n5\n".to_owned(),
            "(1, 2) is -5.0, but entry (2, 1) is 5.0",
        ),
        (CLEAN.replace("2 2 4", "2 2 -4"), "not positive definite: diagonal entry (2, 2) is -4.0"),
        (CLEAN.replace("3 2 2", "3 2 5"), "not positive definite: the square of entry (3, 2)"),
        (format!("{SYMMETRIC}1 1 2\n1 1 1e308\n1 1 1e308\n"), "the sum of the entries at (1, 1) overflows"),
    ] {
        assert_refused(&format!("--matrix {}", files.write("a.mtx", text)), expected);
    }
}

#[test]
fn a_bad_vector_is_refused() {
    let files = Files::new();
    let a = files.write("a.mtx", CLEAN);
    for (text, expected) in [
        ("", "expected 3 values, found 0"),
        ("1\n2\n", "expected 3 values, found 2"),
        ("1\n2\n3\n4\n5\n", "expected 3 values, found 5"),
        ("0\n1\n2\n3\n", "expected 3 values, found 4"),
        ("load\n1\n2\n", "expected 3 values, found 2"),
        ("load\n1\nNA\n3\n", "b, line 3, column 1 (load): expected a number, found \"NA\""),
        ("x,load\n7,1\n7,2\n7,3\n", "choose one with --columns"),
        (",load\n2,1\n0,2\n1,3\n", "column 1 does not count the rows in their order"),
        ("1,5\n2,5\n3,5\n", "decimal commas"),
        ("1\n\n2 3\n", "b, line 3: expected the end of the line"),
        ("1\n2\nnan\n", "b, line 3: expected a finite number"),
        ("%%MatrixMarket matrix array real general\n2 1\n1\n2\n", "b, line 2: expected 3 values, found 2"),
        (CLEAN, "b, line 2: expected a vector, found a 3 x 3 matrix"),
    ] {
        assert_refused(&format!("--matrix {a} --rhs {}", files.write("b", text)), expected);
    }
}
