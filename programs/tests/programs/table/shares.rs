//! What must not depend on how the input is cut into parts and shares.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{gzip, read, read_path};
use crate::support::{Files, cases};

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn written_values_read_back_to_their_bits(
        rows in vec((-1e9..1e9f64, -1e-9..1e-9f64, select(&["a", "\"b c\"", "\"d\n1,2;3\t4 5\n\"\"\""][..])), 1..30),
        (separator, mark) in select(&[(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("  ", ".")][..]),
        rows_per_part in 1..30usize,
    ) {
        let files = Files::new();
        for (part, rows) in rows.chunks(rows_per_part).enumerate() {
            let mut text = ["x", "note", "y\n"].join(separator);
            for (x, y, note) in rows {
                text += &format!("{x}{separator}{note}{separator}{y:e}\n").replace('.', mark);
            }
            files.write(&format!("parts/{part:02}"), if part % 3 == 1 { gzip(text) } else { text.into() });
        }
        let expected: Vec<_> = rows.iter().map(|&(x, y, _)| vec![x, y]).collect();
        prop_assert_eq!(read_path(&files.path("parts"), "").map(|found| found.rows), Ok(expected));
    }
}

proptest! {
    #![proptest_config(cases(150))]

    #[test]
    fn any_text_has_one_outcome_on_any_ranks_and_accounts_for_its_rows(
        pieces in vec(select(&["1", "2.5", "0", "x", ",", ",", ";", " ", "\t", "\n", "\n", "\"", "#", "NA"][..]), 0..30),
        options in select(&["", "--skip-bad-rows", "--skip-bad-rows --header yes", "--header no --columns 2"][..]),
    ) {
        match read(pieces.concat(), options) {
            Ok(found) => {
                let mut numbers = [found.numbers, found.skipped].concat();
                numbers.sort_unstable();
                prop_assert!(!found.rows.is_empty() && numbers.iter().copied().eq(0..numbers.len()));
            }
            Err(message) => prop_assert!(message.contains("/in") && !message.contains("panic"), "{message}"),
        }
    }
}

#[test]
fn parts_may_repeat_a_header_of_numbers() {
    let files = Files::new();
    files.write("parts/a", "");
    files.write("parts/b", "0,1\n5,6\n0,1\n");
    files.write("parts/c", "0,1\n7,8\n");
    assert_eq!(
        read_path(&files.path("parts"), "--header yes").unwrap().rows,
        [[5.0, 6.0], [0.0, 1.0], [7.0, 8.0]]
    );
}

#[test]
fn standardized_columns_have_mean_0_and_mean_absolute_deviation_1() {
    let found = read("1,0.1,1e90\n2,0.1,3\n6,0.1,-1e90\n", "--standardize").unwrap();
    assert_eq!(
        found.rows.iter().map(|row| [row[0], row[1]]).collect::<Vec<_>>(),
        [[-1.0, 0.0], [-0.5, 0.0], [1.5, 0.0]]
    );
    assert!((found.rows[0][2] - 1.5).abs() < 1e-15 && found.rows[1][2] > 0.0);
}
