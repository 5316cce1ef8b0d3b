//! Which lines are rows, and which columns are measurements.

use newt_formats::output::{Column, Value};

use super::{assert_says, read, read_path};
use crate::support::{Files, parquet, shared_data};

const ROWS: [[f64; 2]; 3] = [[1.5, -2.0], [30.0, 4.25], [0.5, 1600.0]];

/// The three rows, each between two more fields of which either may be left empty.
fn table(header: &str, before: [&str; 3], after: [&str; 3]) -> String {
    let rows = (0..3).map(|row| format!("{}{},{}{}\n", before[row], ROWS[row][0], ROWS[row][1], after[row]));
    header.to_owned() + &rows.collect::<String>()
}

#[test]
fn a_line_with_the_fields_is_a_row_whatever_it_starts_with() {
    for (header, names) in [
        ("name,x,y\n", ["#1 Fan", "b", "%off"]),
        ("name,x,y\n# a note, with two commas, too\n", ["a", "# of items", "% off"]),
        ("name,x,y\n", ["#f00", "#0f0", "#00f"]),
        ("#name,x,y\n", ["#1", "#2", "#3"]),
        ("", ["#1", "#2", "c"]),
        ("", ["#1", "#2", "#3"]),
        ("id,x,y\n", ["#7", "8", "9"]),
    ] {
        let text = table(header, names.map(|name| &*format!("{name},").leak()), [""; 3]);
        let found = read(&text, "--key 1").expect(&text);
        assert_eq!(
            (found.rows, found.numbers, found.keys),
            (ROWS.map(Vec::from).into(), vec![0, 1, 2], names.map(String::from).into()),
            "{text}"
        );
        assert_eq!(read(&text, "").expect(&text).rows, ROWS, "{text}");
    }
    let found = read("x name y\n1.5 #a -2\n# 7 7\n30 b 4.25 #note\n.5 #c 1600\n", "--key name").unwrap();
    assert_eq!((found.rows, found.keys.join(" ")), (ROWS.map(Vec::from).into(), "#a b #c".into()));
    assert_says(read("name,x,y\na,1,2\n#b,NA,3\n", ""), "line 3, column 2 (x)");
}

#[test]
fn an_empty_row_keeps_its_number() {
    for text in
        ["x,y\n,\n1,2\n\n , \n3,4\n", "x\ty\r\n\t\r\n1\t2\r\n\t\r\n3\t4\r\n", ";\n1;2\n\"\";\"\"\n3;4\n"]
    {
        let found = read(text, "").unwrap();
        assert!(found.tells("2 of 4 rows are empty"), "{:?}", found.notices);
        assert_eq!(
            (found.rows.concat(), found.numbers, found.skipped),
            (vec![1.0, 2.0, 3.0, 4.0], vec![1, 3], vec![0, 2])
        );
    }
}

#[test]
fn empty_rows_below_the_table_are_no_rows() {
    for name in ["a", "\"a\nb\""] {
        let found =
            read(format!("name,x\n{name},1\n{}b,2\n{}", ",\n".repeat(9), ",\n\n".repeat(20)), "--key name")
                .unwrap();
        assert_eq!(
            (found.numbers, found.skipped, found.keys.len()),
            (vec![0, 10], Vec::from_iter(1..10), 11)
        );
    }
}

#[test]
fn every_row_has_its_key_as_it_was_written() {
    let text = "x,who\n1,007\n,\nNA,\"a, \"\"b\"\"\"\n4,Fan #1\n5\n6,-3\n";
    let found = read(text, "--key who --skip-bad-rows").unwrap();
    assert_eq!((found.keys.join("|").as_str(), found.numbers), ("007||a, \"b\"|Fan #1||-3", vec![0, 3, 5]));
    assert_eq!(read("n,x\n7,1\n9,2\n", "--key n --columns 1-2").unwrap().rows, [[1.0], [2.0]]);
    assert_eq!(read("k,x\n\" a\",\" 1 \"\n a ,2\n", "--key k").unwrap().keys, [" a", "a"]);
    let range =
        read(include_bytes!("../../../../libs/formats/tests/data/parquet/range.parquet"), "--key customer")
            .unwrap();
    assert_eq!((range.keys.join(" ").as_str(), range.rows.concat()), ("1001 1003 1005", vec![0.5, 1.5, 9.0]));
    assert_says(read(text, "--key whom"), "--key: ");
}

#[test]
fn identifiers_are_left_out_and_doubtful_columns_stop_the_job() {
    let with = |name: &str, values: [&str; 3]| {
        read(table(&format!("x,y,{name}\n"), [""; 3], values.map(|value| &*format!(",{value}").leak())), "")
    };
    for name in ["customer_id", "Customer ID", "userId", "ID", "id_cliente", "notes"] {
        let values = if name == "notes" { ["", "NA", ""] } else { ["101", "101", "205.0"] };
        assert_eq!(with(name, values).unwrap().rows, ROWS, "{name}");
    }
    for name in ["label", "Class", "true_label", "target", "cluster", "userid", "zip_code", "Order No."] {
        assert_says(with(name, ["0", "1", "20"]), "--columns 1,2");
    }
    for (name, values) in
        [("humid", ["1", "2", "2"]), ("target_temp", ["1", "2", "2"]), ("price_index", ["1", "2.5", "2"])]
    {
        assert_eq!(with(name, values).unwrap().rows[2], [0.5, 1600.0, 2.0], "{name}");
    }
    for values in [
        ["1kg", "2kg", "70g"],
        ["5 miles", "7 miles", "1 mile"],
        ["3m2", "4m2", "5m2"],
        ["<0.5", "<0.5", "2"],
    ] {
        assert_says(with("mass", values), "line 2, column 3 (mass): expected a number");
    }
    for values in [["True", "False", "True"], ["TRUE", "false", "1"]] {
        assert_eq!(
            Vec::from_iter(with("member", values).unwrap().rows.iter().map(|row| row[2])),
            [1.0, 0.0, 1.0]
        );
    }
    assert_eq!(read("a,b\nTrue,False\nFalse,False\n", "").unwrap().rows, [[1.0, 0.0], [0.0, 0.0]]);
    assert_says(with("z", ["1", "2", "True"]), "line 4, column 3 (z)");
    assert_eq!(read(",,x\n900,5,1.0\n100,700,1.5\n", "").unwrap().rows, [[1.0], [1.5]]);
    assert_says(read(format!("1,2\n{}", "0.5,0.25\n".repeat(9)), ""), "--header");
    assert_says(read("customer,x\n101,.5\n102,1\n103,1\n204,1\n205,1\n206,1\n", ""), "--columns 2");
    let counted: String = (0..12).map(|row| format!("{row},{row}.5\n")).collect();
    assert_says(read(&counted, ""), "column 1 seems to hold the numbers of the rows");
    assert_says(read(format!("patient,x\n{counted}"), ""), "--columns 2");
    for text in ["0,1\n10,15\n90,95\n", "0\t1\t2\n1\t1\t1\n", "0\n1.5\n2.0\n"] {
        assert_says(read(text, ""), "--header");
    }
}

#[test]
fn a_matrix_of_distances_shows_its_header_of_numbers() {
    for text in [
        "0,1,2\n1,0,1\n2,1,0\n",
        "0,1,2\n0.0,1.0,2.0\n1.0,0.0,1.0\n2.0,1.0,0.0\n",
        ",17,5,9\n17,0,1,2\n5,1,0,1\n9,2,1,0\n",
        "customer,17,5,9\n17,0,1,2\n5,1,0,1\n9,2,1,0\n",
    ] {
        assert_eq!(
            read(text, "").expect(text).rows.concat(),
            [0.0, 1.0, 2.0, 1.0, 0.0, 1.0, 2.0, 1.0, 0.0],
            "{text}"
        );
    }
}

#[test]
fn a_column_whose_values_start_late_stops_the_job() {
    let text = format!("x,y,z\n{}1,2.5,3\n", "1,,3\n1,NA,3\n".repeat(600));
    for options in ["", "--skip-bad-rows"] {
        assert_says(
            read(&text, options),
            "line 1202, column 2: it has a value here, but none in the first rows, from line 2 on",
        );
    }
    assert_eq!(read(&text, "--columns 1-3 --skip-bad-rows").unwrap().rows, [[1.0, 2.5, 3.0]]);
    assert_eq!(read(text.replace("2.5", "see note 2"), "").unwrap().columns, ["1 (x)", "3 (z)"]);
}

#[test]
fn partition_folders_are_columns() {
    let files = Files::new();
    for (folder, x) in [("year=2024/land=a%2Fb", 1), ("year=1999/land=c", 2)] {
        files.write(&format!("run=7/text/{folder}/part-0.csv"), format!("x\n{x}\n"));
        files.write(
            &format!("run=7/typed/{folder}/part-0"),
            parquet(&[Column::int64("x")], [vec![Value::Int64(x)]]),
        );
    }
    for form in ["run=7/text", "run=7/typed"] {
        let found = read_path(&files.path(form), "--key land").unwrap();
        assert_eq!(
            (found.columns.join(" "), found.keys.join(" ")),
            ("1 (x) 2 (year)".into(), "c a/b".into())
        );
        assert_eq!(found.rows, [[2.0, 1999.0], [1.0, 2024.0]]);
        assert_eq!(read_path(&files.path(&format!("{form}/year=2024")), "").unwrap().rows, [[1.0]]);
    }
    files.write("run=7/text/year=__HIVE_DEFAULT_PARTITION__/land=d/part-0.csv", "x\n3\n");
    assert_says(read_path(&files.path("run=7/text"), ""), "line 2, column 2 (year): the value is missing");
    files.write("run=7/text/loose.csv", "x\n3\n");
    assert_says(read_path(&files.path("run=7/text"), ""), "its folders give the columns");
}

#[test]
fn parquet_parts_are_matched_by_name_and_a_null_is_a_missing_value() {
    let files = Files::new();
    let [id, who, x] = [Column::int64("user_id"), Column::string("who"), Column::double("x").nullable()];
    let row = |id, who, x| vec![Value::Int64(id), Value::String(who), x];
    files
        .write("t/0", parquet(&[id, who, x], [row(-7, b"a", Value::Double(1.5)), row(8, b"b", Value::Null)]));
    files.write("t/1", parquet(&[id, who, x], []));
    files.write("t/2", parquet(&[Column::int64("x"), who, id], [row(3, b"c", Value::Int64(9))]));
    let path = files.path("t");
    assert_says(read_path(&path, ""), "0, row 1 (counting from 0), column 3 (x): the value is missing");
    let found = read_path(&path, "--skip-bad-rows --key user_id").unwrap();
    assert_eq!(
        (found.rows.concat(), found.keys.join(" "), found.skipped),
        (vec![1.5, 3.0], "-7 8 9".into(), vec![1])
    );
    files.write("t/3", parquet(&[id], [vec![Value::Int64(1)]]));
    assert_says(read_path(&path, "--skip-bad-rows"), "3 lacks column 3 (x)");
    let whole = parquet(&[x], [vec![Value::Double(1.0)]]);
    assert_says(read(&whole[..whole.len() - 3], ""), "/in");
}

#[test]
fn public_parquet_files_are_tables() {
    let Some(data) = shared_data() else { return };
    let read = |name: &str, options| read_path(data.join("parquet").join(name).to_str().unwrap(), options);
    let found = read("alltypes_plain.parquet", "--key id").unwrap();
    assert_eq!(
        (found.keys.concat().as_str(), &found.rows[1][..]),
        ("45672301", &[0.0, 1.0, 1.0, 1.0, 10.0, 1.1f32.into(), 10.1][..])
    );
    assert_says(read("nested_lists.snappy.parquet", ""), "lists or records");
    assert_eq!(read("nested_lists.snappy.parquet", "--columns b").unwrap().rows, [[1.0]; 3]);
}
