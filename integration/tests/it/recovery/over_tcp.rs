//! Killed and frozen processes again, with containers that talk over TCP instead of shared memory.

use super::{chaos, kills, silence};
use crate::harness::over_tcp;

macro_rules! over_tcp {
    ($($module:ident::$test:ident,)*) => {$(
        #[test]
        fn $test() {
            over_tcp($module::$test);
        }
    )*};
}

over_tcp! {
    chaos::cg,
    chaos::relay,
    kills::survivors_stay_up_and_roll_back_from_memory,
    kills::several_and_all_containers_at_once,
    kills::one_loss_after_another_from_the_same_and_from_later_checkpoints,
    kills::a_second_failure_during_recovery,
    kills::a_failure_during_an_upload_goes_back_to_the_checkpoint_before,
    kills::a_failure_before_the_first_checkpoint_has_committed_starts_again,
    kills::a_failure_while_writing_output,
    kills::a_spare_takes_over_and_is_replaced,
    silence::a_frozen_worker_is_replaced_and_cannot_wake,
    silence::a_job_that_froze_in_an_upload_changes_nothing_when_it_wakes_beside_its_successor,
    silence::a_coordinator_that_froze_before_its_commit_changes_nothing_when_it_wakes_after_its_successor,
}
