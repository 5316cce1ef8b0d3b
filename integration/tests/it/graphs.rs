//! Graph programs on real YARN and HDFS.

use crate::harness::{Sandbox, assert_says};

#[test]
fn a_graph_from_parquet_on_hdfs_survives_lost_containers() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let (edges, calm, shaken) = (sandbox.hdfs("edges"), sandbox.file("calm"), sandbox.hdfs("shaken"));
    sandbox
        .run("generate graph --count 100000 --output-format parquet --ranks 2")
        .option("output", &edges)
        .exits(0);
    sandbox.run("cdlp --iterations 6 --ranks 1").option("input", &edges).option("output", &calm).exits(0);
    let job = sandbox.submit("cdlp --iterations 6 --ranks 3 --containers 2 --chaos 1");
    let report = job.option("input", &edges).option("output", &shaken).exits(0).json();
    assert!(report["recoveries"].as_u64().unwrap() > 0);
    assert!(sandbox.parts(&shaken).concat() == sandbox.parts(&calm).concat());
}

#[test]
fn a_graph_that_cannot_fit_is_refused_with_its_need() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let edges = sandbox.hdfs("edges");
    sandbox.write(&edges, "1 2 1\n".repeat(12_000_000));
    let job = sandbox
        .submit_plain("sssp --source 1 --containers 1 --ranks 2 --memory 512M --json")
        .option("input", &edges);
    assert_says(&job.exits(1).error(), &["the graph of", "needs at least 274.7 MiB", "--memory"]);
}
