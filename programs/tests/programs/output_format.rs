//! `--output-format parquet` gives the rows of the text output, in named and typed columns.

use newt::testing::Outcome;
use newt_programs::{Cg, Generate, Heat, Invert, WordCount};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use crate::support::{Files, batch, cg_by_jobs, parse, solution, succeed, values};

const PARQUET: &str = "--output-format parquet";

/// The rows of all parts, each of which must be a Parquet file with these columns.
#[track_caller]
pub fn rows(parts: &[Vec<u8>], columns: &str) -> Vec<Vec<Field>> {
    let mut rows = Vec::new();
    for part in parts {
        let reader = SerializedFileReader::new(bytes::Bytes::from(part.clone())).unwrap();
        let found = reader.metadata().file_metadata().schema_descr().columns().iter();
        assert_eq!(found.map(|column| column.name()).collect::<Vec<_>>().join(" "), columns);
        for row in reader.get_row_iter(None).unwrap() {
            rows.push(row.unwrap().into_columns().into_iter().map(|(_, field)| field).collect());
        }
    }
    rows
}

/// The lines of a text output after the first `skipped`, with each field converted according to its place.
fn text_rows(outcome: &Outcome, skipped: usize, field: impl Fn(usize, &str) -> Field) -> Vec<Vec<Field>> {
    let text = String::from_utf8(outcome.parts.concat()).unwrap();
    let row = |line: &str| line.split([',', '\t', ' ']).enumerate().map(|(at, it)| field(at, it)).collect();
    text.lines().skip(skipped).map(row).collect()
}

fn vector(first_row: i64, values: Vec<f64>) -> Vec<Vec<Field>> {
    (first_row..).zip(values).map(|(row, value)| vec![Field::Long(row), Field::Double(value)]).collect()
}

#[test]
fn wordcount_writes_a_valid_part_even_for_a_reducer_without_words() {
    let files = Files::new();
    let options = format!("--input {} {PARQUET}", files.write("text", b"caf\xe9 a\na"));
    let outcome = batch::<WordCount>(&options).unwrap().reducers(5).run().unwrap();
    let mut found = rows(&outcome.parts, "word count");
    found.sort_by_key(|row| row[0].to_string());
    let expected =
        [("a", 2), ("caf\\xe9", 1)].map(|(word, count)| [Field::Str(word.into()), Field::Long(count)]);
    assert_eq!(found, expected);
    assert_eq!((outcome.parts.len(), outcome.counters["words"]), (5, 3));
}

#[test]
fn invert_counts_rows_and_columns_from_zero() {
    let files = Files::new();
    let matrix = files.write("a", "%%MatrixMarket matrix array real general\n2 2\n4\n1\n1\n3\n");
    let run =
        |more: &str| batch::<Invert>(&format!("--matrix {matrix} {more}")).unwrap().ranks(3).run().unwrap();
    let entry = |place, text: &str| match place {
        2 => Field::Double(text.parse().unwrap()),
        _ => Field::Long(text.parse::<i64>().unwrap() - 1),
    };
    assert_eq!(rows(&run(PARQUET).parts, "row column value"), text_rows(&run(""), 2, entry));
    let second = format!("--rows 2 --rhs {}", files.write("b", "1\n2\n"));
    assert_eq!(
        rows(&run(&format!("{second} {PARQUET}")).parts, "row value"),
        vector(1, solution(&run(&second)))
    );
}

#[test]
fn generate_writes_the_numbers_of_its_text() {
    let double: fn(usize, &str) -> Field = |_, text| Field::Double(text.parse().unwrap());
    let long: fn(usize, &str) -> Field = |_, text| Field::Long(text.parse().unwrap());
    let kinds = [
        ("points --count 2 --dimensions 3", "x1 x2 x3", double),
        ("graph --count 99", "source target", long),
    ];
    for (options, columns, field) in kinds {
        let outcome = succeed::<Generate>(&format!("{options} {PARQUET}"), 3);
        assert_eq!(rows(&outcome.parts, columns), text_rows(&succeed::<Generate>(options, 1), 0, field));
        assert_eq!(outcome.result["bytes"], outcome.parts.concat().len());
    }
}

#[test]
fn generate_refuses_what_parquet_cannot_hold() {
    for kind in
        ["matrix", "text", "records", "points --dimensions 2049", "graph --vertices 9223372036854775809"]
    {
        let error = parse::<Generate>(&format!("{kind} --count 1 {PARQUET}")).unwrap_err();
        assert!(error.to_string().contains(PARQUET), "{error}");
    }
}

#[test]
fn cg_numbers_its_rows_across_the_parts_on_every_engine() {
    // Four lines of the grid leave one of five ranks without rows.
    let options = "--laplace 2 --iterations 1";
    let on_ranks = |options: &str| succeed::<Cg>(options, 5);
    let by_jobs = |options: &str| cg_by_jobs("iterative", &format!("{options} --assembled"), 5).unwrap();
    for run in [&on_ranks as &dyn Fn(&str) -> Outcome, &by_jobs] {
        let outcome = run(&format!("{options} {PARQUET}"));
        assert_eq!(rows(&outcome.parts, "row value"), vector(0, solution(&run(options))));
        assert_eq!(outcome.parts.len(), 5);
    }
}

#[test]
fn heat_keeps_its_snapshots_where_readers_of_the_last_field_skip_them() {
    let options = "--size 3 --steps 3 --snapshot-every 2";
    let (text, outcome) = (succeed::<Heat>(options, 2), succeed::<Heat>(&format!("{options} {PARQUET}"), 2));
    assert_eq!(rows(&outcome.parts, "row value"), vector(0, solution(&text)));
    let (names, snapshot): (Vec<_>, Vec<_>) = outcome.files.into_iter().unzip();
    assert_eq!(names, ["_snapshot-000002/part-00000.parquet", "_snapshot-000002/part-00001.parquet"]);
    let expected = text.files.values().flat_map(|part| values(part)).collect();
    assert_eq!(rows(&snapshot, "row value"), vector(0, expected));
}
