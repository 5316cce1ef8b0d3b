//! Bad rows, and files that are not tables.

use super::{assert_says, gzip, read, read_path};
use crate::support::Files;

#[test]
fn a_bad_value_is_an_error_wherever_it_is_and_never_makes_a_column_text() {
    let values =
        ["", "NA", "nan", "-inf", "1e999", "1e101", "#N/A", "ca. 5", "5x", "5 cm", "$5", "1 2", "0x10", "1e"];
    for (value, line) in values.into_iter().zip([1, 2, 4].into_iter().cycle()) {
        let mut lines = vec!["1.5,2".to_owned(); 4];
        lines[line - 1] = format!("{value},2");
        let text = lines.join("\n");
        assert_says(read(&text, ""), &format!("in, line {line}, column 1: "));
        let found = read(format!("x,y\n{text}"), "--skip-bad-rows").unwrap();
        assert_eq!((found.rows, found.skipped), (vec![vec![1.5, 2.0]; 3], vec![line - 1]), "{value}");
    }
}

#[test]
fn messages_name_the_place_and_the_cause() {
    for (text, expected) in [
        ("", "is empty"),
        ("\n# nothing\n", "has no rows of data"),
        ("x,y\n", "has no rows of numbers"),
        ("rownames,x\n1,a\n2,b\n", "numbers only as row names"),
        ("x,y\n1,2\n3\n4,5\n", "line 3: expected 2 fields between commas, found 1"),
        ("1,2,3\n4,5\n6,7\n", "line 1: expected 2 fields between commas, found 3"),
        ("1 2 a\n3 4\n5 6 b\n", "line 2: expected 3 fields between blanks, found 2"),
        ("x,y\n1,\n3,4\n", "line 2, column 2 (y): the value is missing"),
        ("x\n1\n\"\"\n2\n", "line 3, column 1 (x): the value is missing"),
        ("x,y\noops,oops\n1,2\n", "line 2, column 1 (x): expected a number, found \"oops\""),
        ("x,y\ncm,kg\n1,2\n", "second header line"),
        ("x,y\n1,5 kg\n2,6 kg\n", "line 2, column 2 (y): expected a number, found \"5 kg\" (write the bare"),
        (
            "x;y\n1,5;2,5\n3.5;4\n",
            "line 3, column 1 (x): expected a number, found \"3.5\" (the table is read",
        ),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 1: the rows have 4 fields, but this header has 2"),
        ("who,x\nA,1\nB,2\nTotal,3\n", "line 4: \"Total\" marks a row of sums"),
        ("x,who\n1,A\n2,\"B\n3,C\n", "line 3: a quote opens a field here"),
        ("x,who\n1,A\n2,\"B\n3,C\n4,\"D\"\n", "line 3: a quote opens a field here"),
        ("x,who\n1,\"A\nB\"\n?,C\n2,\"D\n", "line 4, column 1 (x)"),
        ("PK\x03\x04\x14\0\0\0...", "archive"),
        ("[[1, 2], [3, 4]]", "found JSON"),
        ("1\0,\x002\0\n\0", "found binary data"),
    ] {
        assert_says(read(text, ""), expected);
    }
    assert_says(read(b"\xff\xfe1\0", ""), "UTF-16");
    assert_says(read(&gzip("1,2\n".repeat(99))[..25], ""), "truncated");
    assert_says(read("1,2\n0,-0\n", "--directions"), "line 2: all its values are zero");
    assert_says(read("top speed net weight\n1 2\n3 4\n", "--header yes"), "this header has 4");
    assert_says(read("1,?\n?,2\n", "--skip-bad-rows"), "every row of");
    assert_says(read("x,who\n1,A\n2,\"B\n3,C\n", "--skip-bad-rows"), "a quote opens");
}

#[test]
fn the_first_fault_is_reported_also_past_the_first_rows() {
    let good = "1,2\n".repeat(1500);
    let text = format!("x,y\n{good}3,a\n{good}b,4\n{good}");
    assert_says(read(&text, ""), "line 1502, column 2 (y)");
    let found = read(&text, "--skip-bad-rows").unwrap();
    assert_eq!((&found.skipped[..], found.numbers[3000]), (&[1500, 3001][..], 3002));
    assert!(found.tells("skipped 2 of 4502 rows") && found.tells("line 1502"), "{:?}", found.notices);
}

#[test]
fn a_part_with_another_header_is_refused_even_if_bad_rows_are_skipped() {
    let files = Files::new();
    files.write("parts/a", "x,y\n1,2\n");
    files.write("parts/b", "y,x\n4,3\n");
    assert_says(
        read_path(&files.path("parts"), "--skip-bad-rows"),
        "b, line 1: this part has the header \"y,x\"",
    );
}

#[test]
fn lines_of_text_are_kept_as_they_are() {
    let text = b"# a\r\n\r\nk\xc3\xbch\r\nlong\r\n\xff!!\r\n b \r\n";
    assert_says(read(text, "--lines"), "line 5: expected UTF-8");
    assert_says(
        read(text, "--lines --same-length"),
        "line 4: expected 3 characters, as other lines have, found 4",
    );
    let found = read(text, "--lines --same-length --skip-bad-rows").unwrap();
    assert_eq!((found.texts.join("|").as_str(), found.numbers), ("# a|küh| b ", vec![0, 1, 4]));
    assert_says(read("\n", "--lines"), "has no rows");
}
