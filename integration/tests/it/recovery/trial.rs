//! A harness that steps the `relay` program from gate to gate, so that a fault comes at a known place.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use newt_protocol::{Event, Summary};
use newt_storage::Location;

use super::outcome::Outcome;
use crate::harness::process::{self, Signal};
use crate::harness::{Ended, Gates, Invocation, Load, Running, Sandbox, wait_for};

pub const RANKS: usize = 6;
pub const RELAY: &str = "relay --input in.txt --rounds 60 --ranks 6 --seed 7";
/// The first checkpoint falls after round 5, at superstep 11.
pub const OFTEN: &str = "--checkpoint-every 10steps";

/// A sandbox with `relay`'s input, gates and undisturbed outcome.
pub struct Trial {
    pub sandbox: Sandbox,
    gates: Gates,
    expected: Outcome,
    /// The round whose gate is closed.
    round: Cell<u64>,
}

/// The supersteps before a checkpoint that follows this round.
pub fn superstep_after(round: u64) -> u64 {
    1 + 2 * round
}

/// Kills processes so that none of them sees another one die.
pub fn kill(pids: &[u32]) {
    for signal in [Signal::STOP, Signal::KILL] {
        pids.iter().for_each(|&pid| process::signal(pid, signal));
    }
}

impl Deref for Trial {
    type Target = Gates;

    fn deref(&self) -> &Gates {
        &self.gates
    }
}

impl Trial {
    pub fn new() -> Trial {
        Trial::with_load(Load::Light)
    }

    pub fn with_load(load: Load) -> Trial {
        let sandbox = Sandbox::local(load);
        sandbox.write(&sandbox.file("in.txt"), String::from_iter((0..50).map(|n| format!("line {n}\n"))));
        let expected = Outcome::undisturbed(&sandbox, RELAY);
        Trial { gates: Gates::install(&sandbox), sandbox, expected, round: Cell::new(0) }
    }

    /// The job, on three containers of two ranks.
    pub fn job(&self, options: &str) -> Invocation<'_> {
        self.sandbox.run(RELAY).words("--containers 3 --output out").words(options)
    }

    /// Starts the job and holds it in round 8, with its first checkpoint committed. Gives each rank's process.
    pub fn start_past_a_checkpoint<'a>(&'a self, job: Invocation<'a>) -> (Running<'a>, Vec<u32>) {
        self.hold_in(8);
        let mut job = job.words(OFTEN).start();
        self.await_checkpoint(&mut job, 5);
        let pids = self.await_round(&mut job);
        (job, pids)
    }

    pub fn path(&self, at: &Location) -> PathBuf {
        at.as_local().unwrap().into()
    }

    /// Lets the ranks run up to this round. There is no round 0.
    pub fn hold_in(&self, round: u64) {
        self.close(&format!("round-{round}"));
        let before = self.round.replace(round);
        if before != round {
            let _ = fs::remove_file(self.gates.0.join(format!("round-{before}")));
        }
    }

    /// Waits until all ranks have come to a place, and gives each one's process.
    #[track_caller]
    pub fn await_all(&self, job: &mut Running, place: &str) -> Vec<u32> {
        job.await_that(place, || {
            let latest = BTreeMap::from_iter(self.visits(place));
            (latest.len() == RANKS).then(|| latest.into_values().collect())
        })
    }

    /// Waits until all ranks are in the round that holds them, and gives each one's process.
    #[track_caller]
    pub fn await_round(&self, job: &mut Running) -> Vec<u32> {
        self.await_all(job, &format!("round-{}", self.round.get()))
    }

    /// Lets the ranks go on round by round until they copy their state, and gives the round that they did it after.
    /// `before` sees each round before it can end.
    #[track_caller]
    pub fn lead_to_a_copy(&self, job: &mut Running, before: impl Fn(u64)) -> u64 {
        let (first, mut pause) = (self.round.get(), Duration::from_millis(1));
        for round in first.. {
            before(round);
            self.hold_in(round + 1);
            // A limit on time can stop the job at the end of `start`.
            let copied = || [0, round].into_iter().find(|at| !self.visits(&format!("copy-{at}")).is_empty());
            let have_arrived = || self.visitors(&format!("round-{}", round + 1)).len() == RANKS;
            job.await_that("the next round", || (have_arrived() || copied().is_some()).then_some(()));
            if let Some(round) = copied() {
                return round;
            }
            // The coordinator's request is on its way. However slow it is, the rounds must not run out first.
            std::thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_secs(1));
        }
        unreachable!()
    }

    /// Lets the ranks go on to their next checkpoint, waits for its commit, and gives its round.
    #[track_caller]
    pub fn lead_to_a_checkpoint(&self, job: &mut Running) -> u64 {
        let round = self.lead_to_a_copy(job, |_| {});
        self.await_checkpoint(job, round);
        self.await_round(job);
        round
    }

    #[track_caller]
    pub fn await_checkpoint(&self, job: &mut Running, round: u64) {
        let wanted = superstep_after(round);
        job.await_event(|event| {
            matches!(event, Event::CheckpointCommitted { superstep, .. } if superstep == wanted).then_some(())
        });
    }

    /// Kills workers, waits until the ranks are back in the round that holds them, and gives each one's process.
    #[track_caller]
    pub fn kill_and_recover(&self, job: &mut Running, pids: &[u32]) -> Vec<u32> {
        self.forget_visits();
        kill(pids);
        self.await_round(job)
    }

    /// Kills the coordinator, and waits until its workers are gone too.
    pub fn kill_coordinator(&self, mut job: Running) -> Location {
        job.signal(Signal::KILL);
        assert_eq!(job.end().code, None);
        self.await_no_workers(&job.job_dir());
        self.forget_visits();
        job.job_dir()
    }

    pub fn await_no_workers(&self, job_dir: &Location) {
        let is_alive = |pid| process::works_in(pid, self.sandbox.path());
        wait_for("the workers' end", || {
            (!self.sandbox.workers(job_dir).into_iter().any(is_alive)).then_some(())
        });
    }

    #[track_caller]
    pub fn assert_undisturbed(&self, outcome: &Outcome) {
        outcome.assert_same_as(&self.expected);
    }

    /// Lets the job run to its end, which must be that of the undisturbed one, with nothing left behind.
    #[track_caller]
    pub fn finish(&self, job: &mut Running) -> History {
        self.hold_in(0);
        let ended = job.exits(0);
        Outcome::of(&self.sandbox, &ended, "out").assert_same_as(&self.expected);
        self.await_no_workers(&job.job_dir());
        assert_eq!(self.sandbox.list(&job.job_dir()), ["events.jsonl", "summary.json"]);
        let names = self.sandbox.list(&self.sandbox.file(""));
        assert!(!names.iter().any(|name| name.starts_with('.')), "staging is left: {names:?}");
        History::of(&self.sandbox, ended)
    }
}

/// What happened to a job, according to its event log.
#[derive(Debug, Default)]
pub struct History {
    pub summary: Summary,
    pub stderr: String,
    /// Each lost worker's process, and the cause.
    pub lost: BTreeMap<u32, String>,
    /// The superstep that each epoch went on from.
    pub epochs: Vec<u64>,
    /// The superstep that each recovery went back to.
    pub rollbacks: Vec<u64>,
    pub notices: Vec<String>,
}

impl History {
    pub fn of(sandbox: &Sandbox, ended: Ended) -> History {
        let (mut history, mut pids) = (History::default(), BTreeMap::new());
        for event in sandbox.events(&ended.job_dir()) {
            match event {
                Event::ContainerStarted { container, pid, .. } => _ = pids.insert(container, pid),
                Event::ContainerLost { container, cause, .. } => {
                    _ = history.lost.insert(pids[&container], cause)
                }
                Event::EpochStarted { superstep, .. } => history.epochs.push(superstep),
                Event::Recovered { superstep, .. } => history.rollbacks.push(superstep),
                Event::Notice { message } => history.notices.push(message),
                _ => {}
            }
        }
        History { summary: ended.summary(), stderr: ended.stderr, ..history }
    }

    /// Asserts that just these workers were lost, and that the job went back to just these supersteps.
    #[track_caller]
    pub fn assert_recovered(&self, lost: &[u32], rollbacks: &[u64]) {
        assert_eq!(BTreeSet::from_iter(self.lost.keys()), BTreeSet::from_iter(lost), "{self:#?}");
        assert_eq!(self.rollbacks, rollbacks, "{self:#?}");
        assert_eq!(self.summary.recoveries, Some(rollbacks.len() as u64), "{self:#?}");
    }
}
