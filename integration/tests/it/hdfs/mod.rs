//! HDFS as real clusters have it, with Hadoop's own client as the measure.

mod data_nodes;
mod files;
mod identity;
mod name_nodes;
mod tools;
mod zones;

use std::process::Command;

use crate::cluster_faults::hosts::{Case, cases, on_hosts};
use crate::harness::skip;

#[test]
#[ignore = "starts a cluster with three nodes"]
fn storage_copes_where_hadoops_client_does() {
    tools::key_server_jars();
    let cases: &[Case] = cases![
        files::open_files_are_read_as_far_as_they_are_flushed,
        files::modes_and_acls_are_those_of_hadoops_client,
        files::the_trash_is_laid_out_as_by_hadoops_shell,
        files::quotas_are_reported_as_full,
        identity::spellings_of_one_hdfs_are_seen_through,
        identity::bind_mounts_are_seen_through_and_never_emptied,
        zones::a_job_runs_in_a_zone,
        name_nodes::a_restart_is_an_outage_that_an_open_file_outlasts,
        data_nodes::a_lost_block_is_told_from_an_outage,
        data_nodes::transfers_go_around_dead_nodes,
    ];
    on_hosts("--hosts 3", &[("MINI_HADOOP_SETTINGS", tools::KEY_PROVIDER)], cases);
}

#[test]
#[ignore = "starts a cluster with Kerberos and two NameNodes"]
fn storage_copes_under_kerberos_and_with_two_name_nodes() {
    if Command::new("klist").arg("-V").output().is_err() {
        return skip("MIT Kerberos is not installed").unwrap_or(());
    }
    tools::key_server_jars();
    let cases: &[Case] = cases![
        files::open_files_are_read_as_far_as_they_are_flushed,
        name_nodes::every_login_works_and_the_server_is_checked,
        name_nodes::a_name_service_has_other_spellings,
        zones::containers_are_kept_out_of_a_zone_under_kerberos,
        name_nodes::observers_and_frozen_name_nodes_are_passed_over,
    ];
    let settings =
        [tools::KEY_PROVIDER, "hadoop.proxyuser.guest.hosts=*", "hadoop.proxyuser.guest.users=ann"];
    on_hosts("--hosts 2 --ha --secure", &[("MINI_HADOOP_SETTINGS", &settings.join("\n"))], cases);
}
