//! Tables in NumPy's `.npy` format.

use super::{assert_says, gzip, read, read_path};
use crate::support::{Files, doubles, npy};

#[test]
fn every_type_and_order_gives_the_same_rows() {
    let (by_row, by_column) = ([1i8, -2, 3, 4, 5, 6], [1i8, 3, 5, -2, 4, 6]);
    let halves = [0x3c00u16, 0xc000, 0x4200, 0x4400, 0x4500, 0x4600];
    for file in [
        doubles("3, 2", &by_row.map(f64::from)),
        npy("'>f4'", "True", "3, 2", by_column.into_iter().flat_map(|value| f32::from(value).to_be_bytes())),
        npy("'<f2'", "False", "3, 2", halves.into_iter().flat_map(u16::to_le_bytes)),
        npy(
            "'<i8'",
            "True",
            "3L, 2L",
            by_column.into_iter().flat_map(|value| i64::from(value).to_le_bytes()),
        ),
        npy("'|i1'", "False", "3, 2", by_row.map(i8::cast_unsigned)),
    ] {
        assert_eq!(read(gzip(&file), "").unwrap().rows, [[1.0, -2.0], [3.0, 4.0], [5.0, 6.0]]);
        assert_eq!(read(&file, "--columns 1").unwrap().rows, [[1.0], [3.0], [5.0]]);
    }
    assert_eq!(read(npy("'|u1'", "False", "2,", [7, 255]), "").unwrap().rows, [[7.0], [255.0]]);
}

#[test]
fn large_arrays_are_read_across_blocks_and_gaps() {
    let (rows, value) = (40_000, |row: usize, column: usize| (3 * row + column) as f64);
    let data = (0..3).flat_map(|column| (0..rows).flat_map(move |row| value(row, column).to_le_bytes()));
    let found = read(npy("'<f8'", "True", &format!("{rows}, 3"), data), "--columns 1,3").unwrap();
    assert!(found.rows.into_iter().eq((0..rows).map(|row| vec![value(row, 0), value(row, 2)])));
}

#[test]
fn parts_are_stacked_and_bad_rows_keep_their_numbers() {
    let files = Files::new();
    files.write("parts/a.npy", doubles("2, 2", &[1.0, 2.0, 3.0, 4.0]));
    files.write("parts/b.npy", doubles("3, 2", &[5.0, 6.0, 7.0, f64::NAN, 8.0, 9.0]));
    let parts = files.path("parts");
    assert_says(read_path(&parts, ""), "b.npy, row 1 (counting from 0), column 2: the value is missing");
    let found = read_path(&parts, "--skip-bad-rows").unwrap();
    assert_eq!(
        (found.rows.concat(), found.numbers),
        (vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 9.0], vec![0, 1, 2, 4])
    );
    files.write("parts/c.npy", doubles("1,", &[1.0]));
    assert_says(read_path(&parts, ""), "c.npy: expected 2 columns");
}

#[test]
fn a_bad_value_is_found_at_any_place_of_a_long_column() {
    for row in 0..19 {
        let mut values = [1.0; 19];
        values[row] = [f64::NAN, -1e101, f64::INFINITY][row % 3];
        assert_eq!(read(doubles("19,", &values), "--skip-bad-rows").unwrap().skipped, [row]);
    }
}

#[test]
fn other_arrays_are_refused() {
    for (file, expected) in [
        (doubles("3, 2", &[1.0; 5]), "truncated"),
        (doubles("9999999999999, 2", &[1.0; 5]), "truncated"),
        (doubles("2, 2", &[1.0; 5]), "more follows"),
        (doubles("0, 2", &[]), "has no rows"),
        (doubles("1, 1, 1", &[1.0]), "1 or 2 dimensions"),
        (doubles("1, 9999999999", &[1.0]), "the limit is"),
        (doubles("1, x", &[1.0]), "damaged"),
        (doubles("1, 1", &[1.0])[..20].to_vec(), "ends within its .npy header"),
        (npy("'<c16'", "False", "1,", [0; 16]), "found the type \"<c16\""),
        (npy("[('a', '<f8')]", "False", "1,", [0; 8]), "records"),
    ] {
        assert_says(read(file, ""), expected);
    }
}
