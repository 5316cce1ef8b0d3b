//! The ways in which people save one table.

use super::{assert_says, read, read_path};
use crate::support::shared_data;

const ROWS: [[f64; 2]; 3] = [[1.5, -2.0], [30.0, 4.25], [0.5, 1600.0]];

#[test]
fn every_form_gives_the_same_rows() {
    let (named, bare, second) = ("1 (x) 2 (y)", "1 2", "2 (x) 3 (y)");
    let forms = [
        ("x,y\n1.5,-2\n30,4.25\n.5,1.6e3", named),
        ("1.5\x01-2\n30\x014.25\n.5\x011600\n", bare),
        ("1.5,-2\n30,4.25\n.5,1600\n", bare),
        ("\u{feff}x,y\r\n1.5,-2\r\n\r\n30,4.25\r\n  \r\n.5,1600\r\n,\r\n\x1a", named),
        ("x;y\r1,5;-2\r30;4,25\r0,5;1,6E+03\r", named),
        ("1,5;-2\n30;4,25\n0,5;1.600,0\n", bare),
        ("x;y\n1.5;-2\n30;4.25\n0.5;1600\n", named),
        ("x\ty\n1,5\t−2\n30\t4,25\n0,5\t1\u{a0}600\n", named),
        ("x|y\n1.5|-2\n30|4.25\n.5|1600\n", named),
        ("  x    y\n 1.5  -2 \n\t30 4.25 # checked\n .5\t0.16D+04\n", named),
        ("1,5 -2\n30 4,25\n0,5 1600\n", bare),
        ("1.5,\t-2\n30,\t4.25\n.5,\t1600\n", bare),
        ("x , y \n1.5 , -2\n30, 4.25 # checked\n +.5,1600 \n", named),
        ("\"x\",\"y\"\n\"1.5\",\"-2\"\n\"30\",\"4.25\"\n\"0.5\",\"1,600.0\"\n", named),
        ("x,y\n\"1,5\",-2\n30,\"4,25\"\n\"0,5\",1600\n", named),
        ("x,y,\n1.5,-2,\n30,4.25,\n.5,1600\n", named),
        ("x,y\n1.5,-2,\n30,4.25,\n.5,1600,\n", named),
        ("# x y\n1.5 -2\n% 7 7\n30 4.25\n.5 1600\n", named),
        ("Trial 7\n\nx,y\n1.5,-2\n#7,7\n30,4.25\n.5,1600\n", named),
        ("Trial,\nx,y\n1.5,-2\n30,4.25\n.5,1600\n", named),
        ("Exported by,Lab\nRows,3\n\nx,y\n1.5,-2\n30,4.25\n.5,1600\n", named),
        ("Some points\n\n1.5,-2\n30,4.25\n.5,1600\n", bare),
        ("sep=;\nx;y\n1,5;-2\n30;4,25\n0,5;1600\n", named),
        ("x,y\n1.5,-2\n\u{feff}x,y\n30,4.25\n\"X\",\"Y\"\n.5,1600\n", named),
        (",x,y\n0,1.5,-2\n1,30,4.25\n2,.5,1600\n", second),
        (",0,1\n0,1.5,-2\n1,30,4.25\n,0,1\n2,.5,1600\n", "2 (0) 3 (1)"),
        ("\"\",\"x\",\"y\"\n\"7\",1.5,-2\n\"3\",30,4.25\n\"9\",.5,1600\n", second),
        ("\"x\" \"y\"\n\"7\" 1.5 -2\n\"3\" 30 4.25\n\"9\" .5 1600\n", second),
        ("x\ty\n1\t1.5\t-2\n2\t30\t4.25\n3\t.5\t1600\n", second),
        ("index,x,y\n1,1.5,-2\n2,30,4.25\n3,.5,1600\n", second),
        ("ID,x,y\n17,1.5,-2\n2,30,4.25\n9,.5,1600\n", second),
        ("who\tx\ty\nRoute 66\t1.5\t-2\nRoute 9\t30\t4.25\nA, B\t.5\t1600\n", second),
        ("who,x,y\n\"A, \"\"B\"\"\",1.5,-2\n5\" disk,30,4.25\n\"C \\\"D\\\"\",.5,1600\n", second),
        ("\"who\nelse\",x,y\n\"A\n7,7,7\n\n# B\",1.5,-2\n\"Big\" C,30,4.25\n\"D\r\n\",.5,1600\n", second),
        ("who,x,y\nA,1.5,-2\n007,30,4.25\nB,.5,1600\n", second),
        ("a,1.5,-2\nb,30,4.25\nc,.5,1600\n", "2 3"),
        ("Title,,\na,1.5,-2\nb,30,4.25\nc,.5,1600\n", "2 3"),
    ];
    for (text, columns) in forms {
        let found = read(text, "").unwrap_or_else(|message| panic!("{text:?}: {message}"));
        assert_eq!(found.rows, ROWS, "{text:?}");
        assert_eq!(
            (found.columns.join(" ").as_str(), &found.numbers[..]),
            (columns, &[0, 1, 2][..]),
            "{text:?}"
        );
    }
}

#[test]
fn tabs_may_line_up_columns() {
    let found = read("1\t\t2\n123456789\t3\n".repeat(5), "").unwrap();
    assert_eq!((found.rows.len(), &found.rows[1]), (10, &vec![123456789.0, 3.0]));
}

#[test]
fn the_user_is_told_what_was_used_and_left_out() {
    let found = read("Trial\n\n,x,kind,,y\n0,1,a,,2\n# 1,5,c\n1,3,b,,4\n", "").unwrap();
    for words in [
        "passed over the line \"Trial\"",
        "left out column 1: row names",
        "left out column 3 (kind): text",
        "left out column 4: no values",
        "using columns 2 (x), 5 (y) of",
        "not counted: 1",
    ] {
        assert!(found.tells(words), "{:?} lack {words:?}", found.notices);
    }
    let counted: String = (1..20).map(|row| format!("{row},5\n")).collect();
    assert!(read(counted, "").unwrap().tells("column 1 seems to count the rows"));
}

#[test]
fn columns_are_chosen_by_name_number_or_range() {
    let text = "a,b-c,Top_Speed,d,d,note\n1,2,3,4,5,x\n6,7,8,9,10,y\n";
    let first_row = |list: &str| read(text, &format!("--columns {list}")).map(|found| found.rows[0].clone());
    assert_eq!(first_row("5,a,1"), Ok(vec![1.0, 5.0]));
    assert_eq!(first_row("2-4"), Ok(vec![2.0, 3.0, 4.0]));
    assert_eq!(first_row("b-c"), Ok(vec![2.0]));
    assert_eq!(first_row("a-top.speed"), Ok(vec![1.0, 2.0, 3.0]));
    assert_eq!(read("1 2 3\n", "--columns 2-").unwrap().rows, [[2.0, 3.0]]);
    for (list, expected) in [
        ("0", "has no column \"0\"; it has columns 1 (a), 2 (b-c)"),
        ("2-7", "has no column \"2-7\""),
        ("3-1", "runs backwards"),
        ("d", "has columns 4 (d), 5 (d); choose by number"),
        ("note", "line 2, column 6 (note): expected a number, found \"x\""),
    ] {
        assert_says(read(text, &format!("--columns {list}")), expected);
    }
}

#[test]
fn an_ambiguous_file_needs_an_option() {
    let (pandas, years) =
        (format!("0,1\n{}", "0.5,0.25\n".repeat(9)), format!("land,1990,2000\n{}", "A,7,8\n".repeat(9)));
    for (text, option, first_row) in [
        ("x\ty\n1,234\t5\n", "--decimal point", &[1234.0, 5.0][..]),
        ("x\ty\n1,234\t5\n", "--decimal comma", &[1.234, 5.0]),
        ("x;y\n1.234;5\n", "--decimal comma", &[1234.0, 5.0]),
        ("x,y\n\"1,234\",5.5\n", "--decimal point", &[1234.0, 5.5]),
        ("x\n1,5\n2,25\n3,5\n", "--separator semicolon", &[1.5]),
        ("Wine, 1991, Italy\n1,2\n3,4\n", "--header no", &[1.0, 2.0]),
        ("x,2020\n1,2\n3,4\n", "--header yes", &[1.0, 2.0]),
        ("x y\n9 1 2\n4 1 2\n7 1 2\n", "--header yes", &[1.0, 2.0]),
        (&pandas, "--header yes", &[0.5, 0.25]),
        (&pandas, "--header no", &[0.0, 1.0]),
        (&years, "--header yes", &[7.0, 8.0]),
    ] {
        assert_says(read(text, ""), option);
        assert_eq!(read(text, option).unwrap().rows[0], first_row, "{text:?} {option}");
    }
}

#[test]
fn public_files_have_their_known_shapes() {
    let Some(data) = shared_data() else { return };
    for (name, rows, columns, first) in [
        ("iris.csv", 150, 4, 5.1),
        ("ruspini.csv", 75, 2, 4.0),
        ("wine.csv", 178, 14, 14.23),
        ("optdigits.tes", 1797, 65, 0.0),
        ("s1.txt", 5000, 2, 664159.0),
    ] {
        let found = read_path(data.join("points").join(name).to_str().unwrap(), "").unwrap();
        assert_eq!(
            (found.rows.len(), found.columns.len(), found.rows[0][0]),
            (rows, columns, first),
            "{name}"
        );
    }
}
