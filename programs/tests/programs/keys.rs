//! Clusters that join back: `--key` and `--output-format` of `pam` and `clara`.

use newt::testing::Job;
use newt_programs::{Clara, Pam};
use parquet::record::Field;
use serde_json::json;

use crate::clustering::{assert_fails, parts};
use crate::medoid_engines::agreed;
use crate::output_format::rows;
use crate::support::{Files, parse, succeed};

#[test]
fn keys_stand_for_rows_exactly_as_given_and_are_no_feature() {
    let files = Files::new();
    let input = files
        .write("in.csv", "x,who\n0,007\n1,=1+1\nNA,gap\n2,\"a\tb\"\n10,9\n11,-4\n12,\"say \"\"hi\"\"\"\n");
    let options = format!("--input {input} --k 2 --key who --skip-bad-rows");
    let outcome = agreed::<Pam>(&format!("{options} --method alternating"), 16).unwrap();
    let expected = "007\t0\t1.0\n=1+1\t0\t0.0\ngap\t-1\tNaN\n\"a\tb\"\t0\t1.0\n9\t1\t1.0\n-4\t1\t0.0\n\"say \"\"hi\"\"\"\t1\t1.0\n";
    assert_eq!(parts(&outcome), expected);
    assert_eq!(outcome.files["_medoids.tsv"], b"cluster\twho\tx\n0\t'=1+1\t1\n1\t-4\t11\n");
    assert_eq!((&outcome.result["medoids"], &outcome.result["columns"]), (&json!([1, 5]), &json!([1])));
    assert_eq!(agreed::<Clara>(&format!("{options} --standardize"), 16).unwrap().files, outcome.files);

    assert_fails::<Pam>(&format!("--input {input} --k 2 --key nobody"), &["nobody"]);
    assert!(parse::<Pam>("--input a --k 2 --metric hamming --key 1").is_err());
}

#[test]
fn a_matrix_of_distances_has_keys_too() {
    let files = Files::new();
    let input = files.write("d.csv", "city,a,b,c\na,0,1,5\nb,1,0,3\nc,5,3,0\n");
    let outcome =
        agreed::<Clara>(&format!("--input {input} --k 1 --metric precomputed --key city"), 10).unwrap();
    assert_eq!(parts(&outcome), "a\t0\t1.0\nb\t0\t0.0\nc\t0\t3.0\n");
    assert_eq!(outcome.files["_medoids.tsv"], b"cluster\tcity\n0\tb\n");
}

#[test]
fn all_parquet_parts_have_the_same_types() {
    let files = Files::new();
    let text = |key: &str| Field::Str(key.into());
    for (last, option, first_column, keys) in [
        ("9", "--columns x", "row", [0, 1, 2].map(Field::Long)),
        ("-9", "--key id", "id", [7, 8, -9].map(Field::Long)),
        ("09", "--key id", "id", ["7", "8", "09"].map(text)),
    ] {
        let input = files.write("in.csv", format!("id,x\n7,0.5\n8,1.5\n{last},4.5\n"));
        let options = format!("--input {input} --k 1 {option} --output-format parquet");
        let row = |(key, distance)| vec![key, Field::Long(0), Field::Double(distance)];
        let expected: Vec<_> = keys.into_iter().zip([1.0, 0.0, 3.0]).map(row).collect();
        let columns = format!("{first_column} cluster distance");
        assert_eq!(rows(&succeed::<Pam>(&options, 5).parts, &columns), expected);
        for engine in ["mapreduce", "iterative"] {
            let job = Job::choice(parse::<Clara>(&format!("{options} --engine {engine}")).unwrap());
            assert_eq!(rows(&job.ranks(2).split_size(6).run().unwrap().parts, &columns), expected);
        }
    }
    let input = files.write("in.csv", "Cluster,x\na,1\nb,2\n");
    assert_fails::<Pam>(&format!("--input {input} --k 1 --key Cluster --output-format parquet"), &["rename"]);
}

#[test]
fn a_key_from_parquet_keeps_its_type() {
    let input = concat!(env!("CARGO_MANIFEST_DIR"), "/../libs/formats/tests/data/parquet/types.parquet");
    for (key, first, last) in [
        ("uint64", Field::ULong(u64::MAX), Field::ULong(7)),
        ("double", Field::Double(-7.0), Field::Double(1e17)),
        ("date", Field::Date(-1), Field::Date(19_782)),
        ("utc", Field::TimestampMicros(-1_500_000), Field::TimestampMicros(1_709_164_800_000_000)),
        ("nanos", Field::Long(1), Field::Long(-1000)),
    ] {
        let options = format!(
            "--input {input} --k 1 --columns int8 --skip-bad-rows --key {key} --output-format parquet"
        );
        let found = rows(&succeed::<Pam>(&options, 5).parts, &format!("{key} cluster distance"));
        assert_eq!(Vec::from_iter(found.into_iter().map(|row| row[0].clone())), [first, Field::Null, last]);
    }
}
