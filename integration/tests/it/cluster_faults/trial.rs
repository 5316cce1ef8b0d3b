//! A `churn` job that a test disturbs.

use std::time::Duration;

use newt_protocol::{Event, Summary};
use newt_storage::Location;

use crate::harness::{Ended, Invocation, Running, Sandbox, wait_for};

pub const RANKS: u32 = 4;

/// Writes the input of `churn` below `directory`.
pub fn input(sandbox: &Sandbox, directory: Location) -> Location {
    let input = directory.join("input");
    if !sandbox.exists(&input) {
        sandbox.write(&input, (0..100).map(|number| format!("line {number}\n")).collect::<String>());
    }
    input
}

/// `submit churn`, with its input and its output on HDFS.
pub fn churn<'a>(sandbox: &'a Sandbox, words: &str) -> Invocation<'a> {
    let job = sandbox.submit("churn").words(words).option("ranks", RANKS);
    job.option("input", input(sandbox, sandbox.hdfs(""))).option("output", sandbox.hdfs("out"))
}

/// Compares a job's output with that of an undisturbed local run of as many rounds, given `words`.
#[track_caller]
pub fn assert_same_bytes(sandbox: &Sandbox, summary: &Summary, output: &Location, words: &str) {
    let calm = sandbox.run("churn --output calm --overwrite").words(words).option("ranks", RANKS);
    let calm = calm.option("input", input(sandbox, sandbox.file("")));
    let calm = calm.option("rounds", summary.result.as_ref().unwrap()).exits(0).summary();
    assert_eq!((calm.recoveries, calm.supersteps), (Some(0), summary.supersteps));
    let parts = sandbox.parts(output);
    assert_eq!(parts.len(), RANKS as usize);
    assert!(parts == sandbox.parts(&sandbox.file("calm")), "the parts differ from a calm run's");
}

/// A job that runs until the test releases it, with a cursor into its event log.
pub struct Trial<'a> {
    sandbox: &'a Sandbox,
    pub client: Running<'a>,
    pub job_dir: Location,
    /// The log as it was last read.
    pub events: Vec<Event>,
    /// How many of the events the cursor has passed.
    passed: usize,
}

impl<'a> Trial<'a> {
    pub fn submit(sandbox: &'a Sandbox, words: &str) -> Trial<'a> {
        Trial::start(sandbox, churn(sandbox, words))
    }

    pub fn start(sandbox: &'a Sandbox, job: Invocation<'a>) -> Trial<'a> {
        let client = job.until_released().start();
        Trial { sandbox, job_dir: client.job_dir(), client, events: Vec::new(), passed: 0 }
    }

    /// Resumes a stopped job, with the cursor after its events so far.
    pub fn resume(sandbox: &'a Sandbox, job_dir: &Location, words: &str) -> Trial<'a> {
        let events = sandbox.events(job_dir);
        let client = sandbox.newt("resume --json").arg(job_dir).words(words).start();
        Trial { sandbox, client, job_dir: job_dir.clone(), passed: events.len(), events }
    }

    /// Waits for the next event that `pick` takes, and moves past it.
    #[track_caller]
    pub fn next<T>(&mut self, what: &str, pick: impl Fn(&Event) -> Option<T>) -> T {
        loop {
            let found = self.events.get(self.passed).map(|event| (event, pick(event)));
            self.passed += usize::from(found.is_some());
            match found {
                Some((_, Some(found))) => return found,
                Some((Event::JobEnded { .. }, _)) => panic!("{what} never came: {}", self.client.end()),
                Some(_) => {}
                None => self.await_news(what),
            }
        }
    }

    #[track_caller]
    fn await_news(&mut self, what: &str) {
        self.events = wait_for(&format!("{what}, after {:#?}", self.events), || {
            std::thread::sleep(Duration::from_millis(100));
            Some(self.sandbox.events(&self.job_dir)).filter(|events| events.len() > self.passed)
        });
    }

    /// The next coordinator's process id.
    #[track_caller]
    pub fn coordinator(&mut self) -> u32 {
        self.next("a coordinator", |event| match event {
            Event::CoordinatorStarted { pid, .. } => Some(*pid),
            _ => None,
        })
    }

    /// The next epoch's process ids, and the superstep that it goes on from.
    #[track_caller]
    pub fn epoch(&mut self) -> (Vec<u32>, u64) {
        let (members, superstep) = self.next("an epoch", |event| match event {
            Event::EpochStarted { containers, superstep } => Some((containers.clone(), *superstep)),
            _ => None,
        });
        let pid_of = |name: &String| {
            self.events.iter().find_map(|event| match event {
                Event::ContainerStarted { container, pid, .. } if container == name => Some(*pid),
                _ => None,
            })
        };
        (members.iter().map(|name| pid_of(name).unwrap()).collect(), superstep)
    }

    /// The next checkpoint's superstep.
    #[track_caller]
    pub fn checkpoint(&mut self) -> u64 {
        self.next("a checkpoint", committed_superstep)
    }

    /// The cause of the next loss.
    #[track_caller]
    pub fn loss(&mut self) -> String {
        self.next("a loss", |event| match event {
            Event::ContainerLost { cause, .. } => Some(cause.clone()),
            _ => None,
        })
    }

    /// The process ids of the next epoch, which must go on from the newest checkpoint.
    #[track_caller]
    pub fn restored_epoch(&mut self) -> Vec<u32> {
        let (members, superstep) = self.epoch();
        let newest = self.events[..self.passed].iter().rev().find_map(committed_superstep).unwrap();
        // A coordinator can die between a commit and its line in the log.
        assert!(superstep >= newest && superstep > 0, "went back to {superstep}: {:#?}", self.events);
        members
    }

    /// Lets the job finish, and checks its output.
    #[track_caller]
    pub fn finish_at(&mut self, output: &Location, words: &str) -> Ended {
        self.sandbox.release();
        let ended = self.client.exits(0);
        assert_same_bytes(self.sandbox, &ended.summary(), output, words);
        ended
    }

    #[track_caller]
    pub fn finish(&mut self) -> Summary {
        self.finish_at(&self.sandbox.hdfs("out"), "").summary()
    }
}

fn committed_superstep(event: &Event) -> Option<u64> {
    match event {
        Event::CheckpointCommitted { superstep, .. } => Some(*superstep),
        _ => None,
    }
}

/// Waits until none of these processes runs.
#[track_caller]
pub fn await_exit(pids: &[u32]) {
    let is_alive = |pid: &u32| std::fs::read_link(format!("/proc/{pid}/exe")).is_ok();
    wait_for("the processes to exit", || (!pids.iter().any(is_alive)).then_some(()));
}

/// The processes of `now` that are also in `before`.
pub fn survivors(before: &[u32], now: &[u32]) -> Vec<u32> {
    before.iter().copied().filter(|pid| now.contains(pid)).collect()
}
