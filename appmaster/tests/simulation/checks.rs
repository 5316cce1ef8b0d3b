//! What must hold of the coordinator's assignments, the containers that it holds, and the job's end. Commits are checked in `storage`.

use std::collections::BTreeSet;

use newt_appmaster::coordinator::{Action, Input};
use newt_protocol::{EpochAssignment, Event, Report, Status, Summary, WorkerCommand};

use crate::master::id_of;
use crate::workers::data_address;
use crate::world::{Millis, SECOND, World};

const MAX_SURPLUS_TIME: Millis = 10 * SECOND;

/// The faults that the model has injected, against which the coordinator's account of the job is checked.
#[derive(Default)]
pub struct InjectedFaults {
    /// The most failures that may be counted. Preemption and chaos do not add to this bound.
    pub countable_failures: u32,
    /// The containers whose process crashed.
    pub crashed: Vec<usize>,
    pub went_over_memory: bool,
    pub storage_failed: bool,
    pub was_stopped: bool,
    surplus_for: Millis,
}

impl World {
    /// Notes what a coordinator is about to learn.
    pub fn observe_input(&mut self, master: usize, input: &Input) {
        let master = &mut self.masters[master];
        match input {
            Input::Granted { name, .. } | Input::Survived { name, .. } => {
                _ = master.known.insert(id_of(name))
            }
            Input::Disconnected(name) | Input::Exited(name, ..) => _ = master.members.remove(&id_of(name)),
            Input::Report(name, Report::Heartbeat(beat)) if !master.knows_memory => {
                master.knows_memory = beat.epoch == master.epoch
                    && beat.peak_memory > 0
                    && master.members.contains(&id_of(name));
            }
            _ => {}
        }
    }

    pub fn check_actions(&mut self, master: usize, actions: &[Action]) {
        let mut rest = actions;
        while let Some(action) = rest.first() {
            let assignments: Vec<_> = rest
                .iter()
                .map_while(|action| match action {
                    Action::Send(name, WorkerCommand::Begin(assignment)) => {
                        Some((id_of(name), &**assignment))
                    }
                    _ => None,
                })
                .collect();
            rest = &rest[assignments.len().max(1)..];
            match action {
                Action::Send(_, WorkerCommand::Begin(_)) => self.check_epoch(master, &assignments),
                Action::Send(name, WorkerCommand::Halt | WorkerCommand::Exit) => {
                    self.masters[master].members.remove(&id_of(name));
                }
                Action::End(_) => assert!(rest.is_empty(), "something follows the end"),
                _ => {}
            }
        }
    }

    fn check_epoch(&mut self, master: usize, assignments: &[(usize, &EpochAssignment)]) {
        let (first, is_in_charge) = (assignments[0].1, master == self.newest());
        let members: Vec<_> = assignments.iter().map(|(id, _)| *id).collect();
        let state = &mut self.masters[master];
        assert!(state.members.is_empty(), "two epochs are live: {:?} were never halted", state.members);
        assert!(first.epoch > state.epoch && first.epoch.generation as usize == master + 1);
        assert!(!is_in_charge || self.storage.open_epoch == Some(first.epoch), "the epoch is not staged");
        (state.epoch, state.members) = (first.epoch, members.iter().copied().collect());
        assert_eq!(state.members.len(), assignments.len(), "a container has two parts");
        let min = (self.setup.options.min_containers as usize).min(self.setup.wanted());
        assert!((min..=self.setup.wanted()).contains(&assignments.len()), "it runs on {}", assignments.len());
        assert!(first.members.iter().copied().eq(members.iter().map(|&id| data_address(id))));
        assert_eq!(first.placement.len(), self.setup.ranks as usize, "not every rank is placed");
        let mut shares = vec![BTreeSet::new(); assignments.len()];
        (0..)
            .zip(first.placement.iter())
            .for_each(|(rank, &member)| _ = shares[member as usize].insert(rank));
        let max_ranks = (self.setup.ranks as usize).div_ceil(assignments.len());
        let limit = self.setup.options.memory_mb.filter(|_| state.knows_memory).unwrap_or(u64::MAX);
        assert!(
            max_ranks as u64 * self.setup.mib_per_rank <= limit,
            "{max_ranks} ranks do not fit in a container"
        );

        let restores = first.restore.as_ref().map(|restore| restore.id);
        for (member, ((_, assignment), share)) in assignments.iter().zip(&shares).enumerate() {
            assert_eq!((assignment.epoch, assignment.member as usize), (first.epoch, member));
            assert!(assignment.placement == first.placement, "members disagree on the placement");
            assert!(
                share.len() <= max_ranks && share.len() + 1 >= max_ranks && !share.is_empty(),
                "uneven shares"
            );
            assert_eq!(assignment.restore.as_ref().map(|restore| restore.id), restores);
            assert!(assignment.restore.iter().all(|restore| restore.files.keys().eq(share)));
        }
        // A zombie's epoch can commit nothing, so it does not matter where it starts.
        let mut newest_first = self.storage.committed.iter().rev();
        let from = newest_first.find(|m| Some(m.id) == restores || self.storage.is_good(m.id));
        let from = from.map(|manifest| (manifest.id, manifest.superstep));
        assert!(
            !is_in_charge || from.map(|from| from.0) == restores,
            "it restores {restores:?}, not {from:?}"
        );
        self.start_run(first.epoch, members, from);
        if assignments.len() < self.setup.wanted() {
            self.note("an epoch on fewer containers");
        }
    }

    fn held_and_known(&self) -> Vec<usize> {
        self.cluster.held.intersection(&self.masters[self.newest()].known).copied().collect()
    }

    pub fn check_held_containers(&mut self) {
        let has_surplus = self.is_master_awake() && self.held_and_known().len() > self.setup.target();
        // Each new fault may rightly leave the coordinator with one container too many for a moment.
        let is_healed = self.now > self.setup.healed_at;
        self.injected.surplus_for =
            if has_surplus && is_healed { self.injected.surplus_for + SECOND } else { 0 };
        assert!(self.injected.surplus_for <= MAX_SURPLUS_TIME, "it holds too many: {:?}", self.cluster.held);
        self.after(SECOND, World::check_held_containers);
    }

    pub fn check_end(&mut self, summary: &Summary) {
        assert_eq!(self.held_and_known(), [0; 0], "containers leak");
        assert!(summary.status.is_over() && summary.warning.is_none(), "{summary:?} is not final");
        assert_eq!(self.cluster.requested, 0, "requests stay open");
        assert_eq!(self.storage.output.is_some(), summary.status == Status::Succeeded);
        let (failures, countable_failures) =
            (summary.failures.unwrap_or(0), self.injected.countable_failures);
        assert!(
            failures <= countable_failures,
            "{failures} failures are counted, but only {countable_failures} happened"
        );
        let recovered = self.log.iter().filter(|(_, event)| matches!(event, Event::Recovered { .. }));
        assert_eq!(summary.recoveries, Some(recovered.count() as u64));
        let outcome = self.explain_end(summary).unwrap_or_else(|| panic!("nothing justifies {summary:?}"));
        self.note(outcome);
    }

    /// In how many epochs a container that had been given ranks crashed.
    pub fn crashed_epochs(&self) -> usize {
        let epochs = self.injected.crashed.iter().filter_map(|&id| self.workers[id].given_epoch);
        epochs.collect::<BTreeSet<_>>().len()
    }

    /// Names the way in which the job ended, if there was a reason for it.
    fn explain_end(&self, summary: &Summary) -> Option<&'static str> {
        let (options, injected, master) = (&self.setup.options, &self.injected, &self.masters[self.newest()]);
        let says = |words| summary.error.as_deref().is_some_and(|error| error.contains(words));
        let (outcome, has_reason) = match summary.status {
            Status::Succeeded => (
                "ended: success",
                summary.counters["ranks"] == u64::from(self.setup.ranks)
                    && summary.supersteps == Some(self.setup.supersteps)
                    && summary.result == Some(0.into())
                    && summary.failures <= Some(options.max_failures),
            ),
            Status::Killed if says("--time-limit") => (
                "ended: time limit",
                summary.seconds.run.or(summary.seconds.total)? >= options.time_limit?.as_secs_f64(),
            ),
            Status::Killed => ("ended: stopped", injected.was_stopped),
            _ if says("own error") => ("ended: program error", self.setup.fails_at.is_some()),
            _ if says("times in a row") => ("ended: repeated crash", self.crashed_epochs() >= 3),
            _ if says("--max-failures") => {
                ("ended: too many failures", summary.failures? > options.max_failures)
            }
            _ if says("--start-timeout") => (
                "ended: too few containers",
                self.now - master.started >= options.start_timeout.as_millis() as u64
                    && master.epoch.number == 0
                    && !self.setup.faults.is_empty() | (self.setup.capacity < self.setup.wanted()),
            ),
            _ if says("has appeared") => (
                "ended: failed commit",
                self.storage.keeps_output
                    && summary.result == Some(0.into())
                    && summary.counters.contains_key("ranks"),
            ),
            _ if says("memory limit of") => ("ended: over memory", injected.went_over_memory),
            _ => ("ended: storage failure", says("storage failed") && injected.storage_failed),
        };
        has_reason.then_some(outcome)
    }
}
