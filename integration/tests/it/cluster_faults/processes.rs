//! Jobs that lose their own processes or a DataNode, or that are stopped. The cases run one after another on a
//! cluster of their own.

use super::hosts::{Case, cases, on_hosts};
use super::{app_master, containers, datanodes, resume};

#[test]
#[ignore = "starts a cluster with three nodes"]
fn jobs_outlive_lost_processes_and_stops() {
    let cases: &[Case] = cases![
        app_master::the_next_attempt_adopts_the_containers_and_can_replace_them,
        app_master::orphans_exit_and_a_late_attempt_starts_new_workers,
        containers::killed_and_frozen_containers_are_replaced_while_the_others_stay,
        containers::a_spare_takes_over_and_is_itself_replaced,
        containers::chaos_kills_containers_and_spends_no_failure,
        containers::a_repeated_crash_ends_the_job_with_the_end_of_its_stderr,
        datanodes::checkpoints_and_output_pass_a_dead_datanode,
        datanodes::a_batch_job_loses_only_running_tasks_with_a_datanode_and_a_container,
        datanodes::a_batch_job_makes_again_what_only_a_dead_datanode_had,
        resume::a_killed_job_goes_on_as_a_new_application_but_a_running_one_is_refused,
        resume::a_job_stops_at_its_time_limit_and_moves_to_a_laptop,
        resume::a_job_moves_from_a_laptop_to_the_cluster,
    ];
    on_hosts("--hosts 3", &[], cases);
}
