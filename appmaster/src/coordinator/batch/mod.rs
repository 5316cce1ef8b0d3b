//! A batch job: containers come and go, and each gets tasks of the stage that the program has reached.

mod history;
mod reports;
mod schedule;

use std::collections::BTreeMap;
use std::time::Duration;

use newt_protocol::{
    Crash, Epoch, Event, Progress, Status, TaskCommand, TaskCounts, TaskEntry, WorkerCommand,
};

use self::history::History;
use self::schedule::Schedule;
use super::pool::Attempts;
use super::{Coordinator, Name, Phase, StoreOp};

/// A container that runs the program.
struct Member {
    /// Marks the reports of its pass through the program.
    epoch: Epoch,
    /// It has reached the stage that is open.
    is_at_stage: bool,
}

pub(super) struct Batch {
    /// Whether the directories for the tasks' files exist.
    pub is_staged: bool,
    history: History,
    /// Of the first stage that is not done, once a worker has reached it.
    schedule: Option<Schedule>,
    members: BTreeMap<Name, Member>,
    /// After a storage outage, nothing starts before then.
    not_before: Duration,
    /// How many attempts at tasks there have been.
    attempts: u64,
    /// For `--chaos`: twice the number of the attempt that is to crash, plus one if at its end.
    crash: Option<u64>,
    /// The program has said how far it is, so the stage's share of finished tasks need not stand for that.
    has_own_progress: bool,
    pub counts: TaskCounts,
}

impl Batch {
    pub fn new(journal: Vec<TaskEntry>) -> Batch {
        let history = History::from_journal(journal);
        Batch {
            is_staged: false,
            counts: TaskCounts { inherited: history.outcomes().count() as u64, ..TaskCounts::default() },
            history,
            schedule: None,
            members: BTreeMap::new(),
            not_before: Duration::ZERO,
            attempts: 0,
            crash: None,
            has_own_progress: false,
        }
    }

    pub fn has_member(&self, name: &Name) -> bool {
        self.members.contains_key(name)
    }

    /// Whether it was a member. Its tasks wait again.
    pub fn lose(&mut self, name: &Name) -> bool {
        self.counts.lost += self.schedule.as_mut().map_or(0, |schedule| schedule.give_up_on(name));
        self.members.remove(name).is_some()
    }

    pub fn is_busy(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| !schedule.attempts.is_empty())
    }
}

impl Coordinator {
    /// Gives the journal what it lacks, unless it is still busy with the last page.
    pub(super) fn write_journal(&mut self) {
        if let Phase::Batch(batch) = &mut self.phase
            && self.pending.is_empty()
            && !batch.history.unwritten.is_empty()
        {
            let entries = std::mem::take(&mut batch.history.unwritten);
            self.store(StoreOp::RecordTasks(entries));
        }
    }

    pub(super) fn steer_batch(&mut self) {
        self.owes_checkpoint = false;
        let Phase::Batch(batch) = &self.phase else { return };
        let is_working =
            |name: &Name| batch.schedule.as_ref().is_some_and(|schedule| schedule.load(name) > 0);
        self.pool.yield_doomed(is_working, &mut self.out);
        if batch.is_staged
            && self.stopping.is_none()
            && self.out.now >= batch.not_before
            && self.pool.news.lost.is_empty()
        {
            self.enlist();
            self.hand_out();
        }
        self.show_batch();
    }

    /// Has idle containers run the program.
    fn enlist(&mut self) {
        let (wanted, ready) = (self.wanted(), self.pool.ready().count());
        let Phase::Batch(batch) = &mut self.phase else { return };
        let fewest = (self.options.min_containers as usize).clamp(1, wanted);
        if ready < fewest {
            self.pool.stop_backing_off();
            let (patience, are_some_starting) =
                (self.options.start_timeout, ready < self.pool.containers.len());
            let is_first_start = self.attempts == 0 && self.record.seconds.startup.is_none();
            if is_first_start && self.out.now >= patience && !are_some_starting {
                let waited = humantime::format_duration(patience);
                let error = format!(
                    "got {ready} of {wanted} containers within --start-timeout {waited}: --min-containers is {fewest}"
                );
                self.stop(Status::Failed, error);
            }
            return;
        }
        for (name, container) in &mut self.pool.containers {
            if batch.members.len() < wanted && container.hello.is_some() && !batch.has_member(name) {
                self.attempts += 1;
                container.attempts = Some(Attempts { first: self.attempts, last: self.attempts });
                let epoch = Epoch { number: self.attempts, ..self.epoch };
                batch.members.insert(name.clone(), Member { epoch, is_at_stage: false });
                // The driver knows where drafts go.
                self.out.send(name, WorkerCommand::Tasks(TaskCommand::Replay { epoch, staging: None }));
            }
        }
        self.record.containers = Some(batch.members.len() as u32);
    }

    /// Fills free cores: first with tasks whose input is there, then with any, then with twins of stragglers.
    fn hand_out(&mut self) {
        let Phase::Batch(batch) = &mut self.phase else { return };
        let Some(schedule) = &mut batch.schedule else { return };
        let now = self.out.now;
        for is_near in [true, false] {
            for (name, _) in batch.members.iter().filter(|(_, member)| member.is_at_stage) {
                let Some(container) = self.pool.containers.get_mut(name) else { continue };
                while schedule.load(name) < self.options.cores && container.reclaim.is_none() {
                    let task = match is_near {
                        true => schedule.take_near(&container.host),
                        false => schedule.take_any().or_else(|| {
                            schedule.straggler(name, now).inspect(|_| batch.counts.speculative += 1)
                        }),
                    };
                    let Some(task) = task else { break };
                    batch.crash = batch
                        .crash
                        .or_else(|| Some(self.chaos.as_mut()?.next(2 * batch.attempts, 1)?.superstep));
                    batch.attempts += 1;
                    let crash = batch.crash.take_if(|moment| *moment / 2 <= batch.attempts);
                    let crash =
                        crash.map(|moment| if moment % 2 == 0 { Crash::Before } else { Crash::After });
                    container.is_chaos_victim |= crash.is_some();
                    schedule.start(batch.attempts, task, name, &container.host, now);
                    self.out.send(
                        name,
                        WorkerCommand::Tasks(TaskCommand::Run { task, attempt: batch.attempts, crash }),
                    );
                }
            }
        }
    }

    fn show_batch(&mut self) {
        let Phase::Batch(batch) = &mut self.phase else { return };
        if let Some(task_set) =
            batch.schedule.as_ref().and_then(|schedule| batch.history.task_sets.get(&schedule.task_set))
        {
            let counts = &mut batch.counts;
            counts.stage.clone_from(&task_set.name);
            (counts.stage_tasks, counts.stage_done) =
                (task_set.outcomes.len() as u64, (task_set.outcomes.len() - task_set.missing) as u64);
            if !batch.has_own_progress {
                let done = counts.stage_done as f64 / counts.stage_tasks as f64;
                self.record.progress = Some(Progress { done, figure: String::new(), value: None });
            }
        }
        self.record.tasks = Some(batch.counts.clone());
    }

    /// Notes that a worker has got as far as the job has.
    fn note_at_work(&mut self) {
        let (elapsed, now) = (self.elapsed(), self.out.now);
        let Phase::Batch(batch) = &self.phase else { return };
        self.record.status = Status::Running;
        if self.record.seconds.startup.is_none() {
            self.record.seconds.startup = Some(elapsed);
            let containers = batch.members.keys().map(ToString::to_string).collect();
            self.out.log(Event::EpochStarted { containers, superstep: 0 });
        }
        if let Some(since) = self.interrupted_at.take() {
            let (containers, kept) = (batch.members.len() as u32, batch.history.outcomes().count() as u64);
            self.note_recovery(now - since, containers, Some(kept));
        }
    }
}
