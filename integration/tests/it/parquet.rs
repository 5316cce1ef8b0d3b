//! Parquet files on real HDFS.

use crate::harness::Sandbox;

#[test]
fn parts_written_to_hdfs_are_read_back_from_the_middle_of_a_row_group() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (parquet, text) = (sandbox.hdfs("edges"), sandbox.file("edges"));
    let generate = "generate graph --count 300000 --ranks 2";
    sandbox.run(generate).words("--output-format parquet").option("output", &parquet).exits(0);
    sandbox.run(generate).option("output", &text).exits(0);
    let mut parts = sandbox.list(&parquet);
    parts.retain(|name| !name.starts_with('_'));
    assert_eq!(parts, ["part-00000.parquet", "part-00001.parquet"]);

    // With three ranks for two parts, two ranks skip pages before their first row.
    let read = |input| {
        let report = sandbox.run("read-table --ranks 3 --columns 1,2").option("input", input).exits(0).json();
        ["values", "sum"].map(|field| report["result"][field].as_f64().unwrap())
    };
    let found = read(&parquet);
    assert_eq!((found[0], found), (600_000.0, read(&text)));
}
