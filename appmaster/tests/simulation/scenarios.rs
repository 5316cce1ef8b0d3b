//! One short scenario for each policy, under the same checks as the seeded runs.

use std::time::Duration;

use newt_appmaster::coordinator::{Exit, Input, StopReason};
use newt_protocol::{CheckpointEvery, Event, Status};

use crate::faults::Fault;
use crate::setup::Setup;
use crate::world::{SECOND, World};

fn world(containers: u32, change: impl FnOnce(&mut Setup)) -> World {
    let mut setup = Setup::without_faults(containers);
    change(&mut setup);
    World::new(setup, 1)
}

impl World {
    fn at(&mut self, second: u64) -> &mut World {
        self.run_until(second * SECOND);
        self
    }

    fn member(&self) -> usize {
        *self.masters[self.newest()].members.last().expect("a live epoch")
    }

    /// The second, the containers and the first superstep of each epoch that ran.
    fn epochs(&self) -> Vec<(u64, usize, u64)> {
        let epochs = self.log.iter().filter_map(|(time, event)| match event {
            Event::EpochStarted { containers, superstep } => {
                Some((time / SECOND, containers.len(), *superstep))
            }
            _ => None,
        });
        epochs.collect()
    }

    fn notices(&self, words: &str) -> usize {
        let is_it = |event: &Event| matches!(event, Event::Notice { message } if message.contains(words));
        self.log.iter().filter(|(_, event)| is_it(event)).count()
    }

    fn checkpoint_seconds(&self) -> Vec<u64> {
        let commits = self.log.iter().filter(|(_, event)| matches!(event, Event::CheckpointCommitted { .. }));
        commits.map(|(time, _)| time / SECOND).collect()
    }

    /// Runs to a successful end, and gives the recoveries and failures.
    fn succeed(&mut self) -> (u64, u32) {
        let summary = self.finish();
        assert_eq!(summary.status, Status::Succeeded, "{:?}", summary.error);
        (summary.recoveries.unwrap(), summary.failures.unwrap())
    }

    fn fail_with(&mut self, words: &[&str]) {
        let error = self.finish().error.expect("an error");
        assert!(words.iter().all(|words| error.contains(words)), "{error}");
    }
}

#[test]
fn auto_checkpoints_first_after_30_seconds_and_then_by_the_cost() {
    let mut world = world(3, |_| {});
    world.succeed();
    let seconds = world.checkpoint_seconds();
    assert!((30..=32).contains(&(seconds[0] - world.epochs()[0].0)), "{seconds:?}");
    // The square root of 2 x 21 ms x one day.
    assert_eq!(world.finish().checkpoint_interval.map(f64::round), Some(60.0));
    assert!((60..=63).contains(&(seconds[1] - seconds[0])), "{seconds:?}");
}

#[test]
fn chaos_does_not_hold_up_timed_checkpoints() {
    let mut world = world(2, |setup| (setup.options.chaos, setup.supersteps) = (Some(1), 600));
    let (recoveries, failures) = world.succeed();
    assert!(recoveries > 0 && failures == 0);
    let seconds = [world.checkpoint_seconds(), vec![world.now / SECOND]].concat();
    assert!(seconds.windows(2).all(|pair| pair[1] - pair[0] < 75), "{seconds:?}");
}

#[test]
fn long_stages_get_one_warning_and_are_not_taken_for_failures() {
    let mut world = world(2, |setup| (setup.supersteps, setup.superstep_time) = (4, 200 * SECOND));
    assert_eq!(world.succeed(), (0, 0));
    assert_eq!((world.notices("overdue"), world.notices("overdue, because stage Step(0)")), (1, 1));
}

#[test]
fn starts_with_fewer_after_the_start_timeout() {
    let mut world = world(4, |setup| (setup.capacity, setup.options.min_containers) = (3, 3));
    world.succeed();
    assert_eq!(world.epochs(), [(60, 3, 0)]);
}

#[test]
fn gives_back_too_few_and_reports_both_counts() {
    world(4, |setup| (setup.capacity, setup.options.min_containers) = (2, 3))
        .fail_with(&["got 2 of 4", "--min-containers is 3"]);
}

#[test]
fn a_preemption_does_not_cut_the_start_timeout_short() {
    let mut world = world(4, |setup| (setup.capacity, setup.options.min_containers) = (3, 4));
    world.at(5).end_container(0, Exit::Preempted);
    world.at(40).cluster.capacity = 4;
    assert_eq!(world.succeed(), (0, 0));
}

#[test]
fn spreads_lost_ranks_only_if_their_memory_allows() {
    for (memory_mb, fits) in [(300, true), (299, false)] {
        let mut world = world(4, |setup| setup.options.memory_mb = Some(memory_mb));
        world.at(40).cluster.capacity = 3;
        world.fail(world.member(), Exit::Killed);
        assert_eq!(world.at(100).epochs().last().unwrap().1 == 3, fits);
        assert_eq!(world.notices("3 ranks in one would need about 300"), usize::from(!fits));
        world.cluster.capacity = 4;
        assert_eq!(world.succeed(), (1, 1));
        assert_eq!(world.epochs().last().unwrap().1, 4);
    }
}

#[test]
fn shrinks_and_grows_back_at_checkpoints_and_backs_off_longer_each_time() {
    let mut world = world(4, |_| {});
    for (second, backoff) in [(10, 15), (100, 30)] {
        let victim = world.at(second).member();
        world.preempt(victim, 15 * SECOND);
        let epochs = world.at(second + 60).epochs();
        let [.., (shrank, 3, from), (grew, 4, later)] = epochs[..] else { panic!("{epochs:?}") };
        assert!(shrank <= second + 3 && from + 5 >= second, "{epochs:?}");
        assert!(
            (backoff..backoff + 6).contains(&(grew - shrank)) && later + 1 >= from + backoff,
            "{epochs:?}"
        );
    }
    assert_eq!(world.succeed(), (2, 0));
}

#[test]
fn a_spare_steps_in_at_once_and_is_replaced() {
    let mut world = world(3, |setup| setup.options.spares = 1);
    world.at(40).cluster.capacity = 0;
    world.fail(world.member(), Exit::Killed);
    assert!(matches!(world.at(41).epochs()[..], [_, (40, 3, 1..)]));
    world.cluster.capacity = 9;
    assert_eq!(world.at(50).cluster.held.len(), 4);
    assert_eq!(world.succeed(), (1, 1));
}

#[test]
fn a_crash_that_repeats_ends_the_job_in_the_third_epoch() {
    let mut world = world(4, |setup| (setup.crashes_at, setup.options.spares) = (Some(10), 4));
    world.fail_with(&["crashed 3 times in a row", "stage Step"]);
    // Recovery does not wait for the cause of a loss, so the spares may have begun a fourth.
    assert_eq!(world.crashed_epochs(), 3);
}

#[test]
fn broken_connections_are_not_taken_for_crashes() {
    let mut world = world(2, |setup| setup.options.checkpoint_every = CheckpointEvery::Never);
    for second in [10, 20, 30, 40] {
        let victim = world.at(second).member();
        world.reset_connection(victim);
    }
    assert_eq!(world.succeed(), (4, 4));
}

#[test]
fn a_programs_error_is_not_retried_whichever_report_comes_first() {
    for seed in 0..50 {
        let mut world = World::new(Setup { fails_at: Some(3), ..Setup::without_faults(4) }, seed);
        world.fail_with(&["the program's own error"]);
        assert_eq!(world.epochs().len(), 1, "seed {seed}");
    }
}

#[test]
fn going_over_memory_ends_the_job_and_names_the_option() {
    let mut world = world(2, |setup| setup.options.memory_mb = Some(512));
    world.at(10).fail(0, Exit::OverMemory);
    world.fail_with(&["512", "raise --memory"]);
}

#[test]
fn survives_exactly_max_failures() {
    let mut world = world(2, |setup| setup.options.max_failures = 2);
    for second in [10, 20, 30] {
        let victim = world.at(second).member();
        assert!(world.outcome.is_none());
        world.fail(victim, Exit::Killed);
    }
    world.fail_with(&["--max-failures 2"]);
}

#[test]
fn avoids_a_failing_host_but_never_the_last() {
    for hosts in [1, 2] {
        let mut world = world(6, |setup| {
            (setup.hosts, setup.faults, setup.healed_at) = (hosts, vec![(Fault::BadHost, 1)], 10 * SECOND);
            setup.options.max_failures = 1000;
        });
        assert!(world.succeed().1 >= 3);
        assert_eq!(world.notices("avoiding the node host0") as u64, hosts - 1);
    }
}

#[test]
fn a_paused_coordinator_does_not_blame_its_workers() {
    let mut world = world(3, |_| {});
    assert!(world.at(10).pause_master(100 * SECOND));
    assert_eq!(world.succeed(), (0, 0));
}

#[test]
fn a_paused_coordinator_still_waits_for_the_cause_of_a_loss() {
    let mut world = world(3, |_| {});
    world.at(10).end_container(0, Exit::Preempted);
    world.run_until(10 * SECOND + 25);
    assert!(world.pause_master(20 * SECOND));
    assert_eq!(world.succeed(), (1, 0));
}

#[test]
fn a_frozen_worker_is_found_within_the_heartbeat_timeout() {
    let mut world = world(3, |_| {});
    world.at(40).freeze(1, 500 * SECOND);
    assert!(world.at(51).log.iter().any(|(_, event)| matches!(event, Event::ContainerLost { .. })));
    assert_eq!(world.succeed(), (1, 1));
}

#[test]
fn a_successor_adopts_the_survivors_and_goes_on_from_the_checkpoint() {
    let mut world = world(3, |setup| setup.options.checkpoint_every = CheckpointEvery::Supersteps(25));
    assert!(world.at(40).replace_master(false));
    assert_eq!(world.succeed(), (1, 0));
    assert_eq!(
        (world.workers.iter().filter(|worker| worker.was_launched).count(), world.epochs()[1].2),
        (3, 25)
    );
}

#[test]
fn the_time_limit_checkpoints_and_stops() {
    let mut world = world(2, |setup| {
        setup.options.time_limit = Some(Duration::from_secs(20));
        setup.options.checkpoint_every = CheckpointEvery::Never;
    });
    world.fail_with(&["--time-limit 20s"]);
    assert!(world.storage.committed[0].superstep >= 20);
}

#[test]
fn endless_timeouts_do_not_overflow() {
    let mut world = world(2, |setup| {
        (setup.options.heartbeat_timeout, setup.options.start_timeout) = (Duration::MAX, Duration::MAX);
        setup.options.checkpoint_every = CheckpointEvery::Interval(Duration::MAX);
    });
    assert!(world.at(10).replace_master(false));
    assert_eq!(world.succeed(), (1, 0));
}

fn every_20_seconds(setup: &mut Setup) {
    setup.options.checkpoint_every = CheckpointEvery::Interval(Duration::from_secs(20));
}

#[test]
fn the_time_limit_holds_when_storage_is_full_or_silent_or_a_stage_hangs() {
    let troubles: [fn(&mut World); 3] = [
        |world| world.storage.room = Some(0),
        |world| world.storage.silent_until = 9999 * SECOND,
        |world| world.setup.superstep_time = 9999 * SECOND,
    ];
    for trouble in troubles {
        let mut world = world(2, |setup| setup.options.time_limit = Some(Duration::from_secs(8)));
        trouble(world.at(4));
        world.fail_with(&["--time-limit 8s"]);
        assert!(world.now < 22 * SECOND, "it ran for {} ms", world.now);
        assert_eq!(world.notices("no last checkpoint came in time"), 1);
    }
}

#[test]
fn with_room_for_two_checkpoints_the_older_one_makes_room() {
    let mut world = world(3, every_20_seconds);
    world.storage.room = Some(2);
    assert_eq!(world.succeed(), (0, 0));
    let seconds = world.checkpoint_seconds();
    assert!(seconds.len() >= 12 && seconds.windows(2).all(|pair| pair[1] - pair[0] < 30), "{seconds:?}");
    assert_eq!(world.notices("keeps one checkpoint"), 1);
}

#[test]
fn with_room_for_one_the_job_keeps_it_and_warns_until_there_is_more() {
    let mut world = world(3, every_20_seconds);
    world.storage.room = Some(1);
    assert!(world.at(100).summary().warning.unwrap().contains("the disk is full"));
    assert_eq!((world.storage.committed.len(), world.notices("the disk is full")), (1, 1));
    world.storage.room = None;
    assert_eq!(world.at(110).summary().warning, None);
    assert_eq!(world.succeed(), (0, 0));
}

#[test]
fn a_checkpoint_that_stays_out_of_reach_gives_way_to_the_older_one() {
    let mut world = world(3, every_20_seconds);
    assert!(world.at(50).cut_off_checkpoint(9999 * SECOND));
    let older = world.storage.committed[0].superstep;
    world.fail(world.member(), Exit::Killed);
    assert_eq!(world.succeed(), (1, 3));
    assert_eq!((world.epochs()[1].2, world.notices("checkpoint 2 stays out of reach")), (older, 1));
}

#[test]
fn an_outage_of_both_checkpoints_loses_neither() {
    let mut world = world(3, every_20_seconds);
    world.at(30).cut_off_checkpoint(200 * SECOND);
    world.at(50).cut_off_checkpoint(180 * SECOND);
    world.fail(world.member(), Exit::Killed);
    world.succeed();
    assert!(world.epochs()[1].2 > 0, "{:?}", world.epochs());
}

#[test]
fn ranks_that_do_not_fit_when_crowded_at_the_start_wait_for_room() {
    let mut world = world(4, |setup| (setup.capacity, setup.options.memory_mb) = (2, Some(250)));
    assert_eq!(world.at(500).notices("4 ranks do not fit into one container"), 1);
    world.cluster.capacity = 3;
    assert_eq!(world.at(1000).notices("3 ranks do not fit into one container"), 1);
    assert_eq!((world.runs.len(), world.epochs()), (2, vec![]));
    world.cluster.capacity = 4;
    assert_eq!(world.succeed().1, 0);
}

#[test]
fn sigkills_close_to_the_memory_limit_are_named_as_memory() {
    for (memory_mb, ends) in [(220, true), (2000, false)] {
        let mut world = world(2, |setup| {
            (setup.options.memory_mb, setup.options.checkpoint_every) =
                (Some(memory_mb), CheckpointEvery::Never)
        });
        for second in [10, 20, 30] {
            let victim = world.at(second).member();
            world.fail(victim, Exit::Sigkill);
        }
        match ends {
            true => world.fail_with(&["raise --memory", "Cgroups", "last seen with 200.0 MiB"]),
            false => assert_eq!(world.succeed(), (3, 3)),
        }
    }
}

#[test]
fn the_kill_command_checkpoints_and_stops() {
    let mut world = world(2, |setup| setup.superstep_time = 20 * SECOND);
    world.injected.was_stopped = true;
    (0..2).for_each(|_| world.at(5).tell_newest(Input::Stop(StopReason::KillCommand)));
    world.fail_with(&["the kill command"]);
    assert_eq!((world.storage.committed.len(), world.notices("no last checkpoint")), (1, 0));
}

#[test]
fn a_node_that_is_decommissioned_gets_a_checkpoint_first() {
    let mut world = world(4, |_| {});
    world.at(20).decommission("host1".into(), 15 * SECOND);
    assert_eq!(world.succeed(), (1, 0));
    assert!(world.epochs()[1].2 >= 18, "{:?}", world.epochs());
    let is_it = |event: &Event| matches!(event, Event::ContainerLost { cause, .. } if cause.contains("decommissioned"));
    assert!(world.log.iter().any(|(_, event)| is_it(event)));
}

#[test]
fn one_event_that_kills_many_full_containers_is_not_named_as_memory() {
    let mut world = world(4, |setup| setup.options.memory_mb = Some(220));
    for victim in world.at(10).masters[0].members.clone() {
        world.fail(victim, Exit::Sigkill);
    }
    assert_eq!(world.succeed().1, 4);
}

#[test]
fn a_damaged_checkpoint_makes_room_too() {
    let mut world = world(3, every_20_seconds);
    assert!(world.at(50).damage_checkpoint());
    world.storage.room = Some(2);
    world.fail(world.member(), Exit::Killed);
    world.succeed();
    assert!(world.checkpoint_seconds().len() >= 12, "{:?}", world.checkpoint_seconds());
}
