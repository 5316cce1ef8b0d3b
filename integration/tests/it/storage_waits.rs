//! A rank that waits for real HDFS lets another rank have its core.

use crate::harness::Sandbox;

#[test]
fn ranks_on_one_core_wait_for_hdfs_together_as_far_as_memory_allows() {
    let Some(sandbox) = Sandbox::on_shared_cluster() else { return };
    let input = sandbox.hdfs("input");
    sandbox.write(&input, "line\n");
    let job =
        sandbox.submit("overlap --containers 1 --cores 1 --ranks 8 --memory 512M").option("input", &input);
    let ended = job.option("output", sandbox.hdfs("output")).exits(0);
    let most = |activity| ended.json()["result"][activity].as_u64().unwrap();
    assert_eq!(most("compute"), 1, "{ended}");
    for activity in ["read", "save", "write"] {
        assert!((2..=3).contains(&most(activity)), "{ended}");
    }
}
