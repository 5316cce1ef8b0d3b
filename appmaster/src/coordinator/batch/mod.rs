//! The scheduler of a batch job. Containers come and go, and each gets tasks of the task set that is open.
//!
//! Every worker runs the program from its start, and reports each task set that it reaches. For a finished task set
//! the worker learns where the results are and goes on, and in the first unfinished one it gets tasks to run.

mod history;
mod schedule;

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};
use std::ops::RangeBounds;

use newt_protocol::{
    Crash, Epoch, Event, Progress, RecoveredState, Report, RetryableFailure, TaskCommand, TaskCounts,
    TaskEntry, TaskId, TaskOutcome, TaskReport, TaskSet, WorkerCommand, add_counters,
};

use self::history::History;
use self::schedule::{Locality, Schedule};
use super::core::{Core, Flow, JobEnd, PoolEvents, Position, fail};
use super::{ContainerName, StoreOp};

/// A long chain of jobs must not flood the event log.
const MAX_LOGGED_TASK_SETS: u64 = 1000;
/// A page of the journal is encoded whole, so a backlog is cut into pages of this size.
const MAX_PAGE_ENTRIES: usize = 1024;
/// After this many outages in a row, data that is out of reach is computed again.
const OUTAGES_TO_WAIT_OUT: u32 = 2;
const DETERMINISM_ADVICE: &str =
    "Every container runs it, so it must not depend on a clock, a HashMap's order or its machine";

/// A worker that runs the program.
struct Member {
    /// Marks the reports of the worker's current pass through the program.
    epoch: Epoch,
    /// Whether the worker has reached the open task set.
    is_ready: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    /// The one epoch in storage, which only stages the output.
    epoch: Epoch,
    history: History,
    /// The schedule of the open task set, which is the first unfinished one that a worker has reached.
    schedule: Option<Schedule>,
    members: BTreeMap<ContainerName, Member>,
    /// How many passes through the program were started. Each pass has its number as its epoch.
    passes: u32,
    /// How many attempts at tasks were started.
    attempts: u64,
    /// The attempt that `--chaos` will crash next, and when.
    planned_crash: Option<(u64, Crash)>,
    /// Whether the program reports its progress. If not, the open task set's share of finished tasks is shown.
    has_own_progress: bool,
    counts: TaskCounts,
}

impl Batch {
    pub fn new(core: &mut Core, recovered: RecoveredState) -> Batch {
        let epoch = Epoch { generation: recovered.generation, number: 1 };
        core.store(StoreOp::OpenEpoch(epoch));
        let history = History::from_journal(recovered.tasks);
        let counts = TaskCounts { inherited: history.outcomes().count() as u64, ..TaskCounts::default() };
        Batch { epoch, history, counts, ..Batch::default() }
    }

    pub fn uses(&self, name: &ContainerName) -> bool {
        self.members.contains_key(name)
    }

    /// Adds to the journal what it lacks, unless storage is still busy with earlier pages.
    pub fn write_journal(&mut self, core: &mut Core) {
        if core.pending.is_empty() {
            let mut entries = std::mem::take(&mut self.history.unwritten).into_iter();
            while entries.len() > 0 {
                core.store(StoreOp::RecordTasks(entries.by_ref().take(MAX_PAGE_ENTRIES).collect()));
            }
        }
    }

    pub fn advance(&mut self, core: &mut Core, events: PoolEvents) -> Flow {
        for name in &events.lost {
            if self.remove_member(name) {
                core.note_interruption();
            }
        }
        for exit in &events.exits {
            let is_over_memory = core.memory.has_caused(exit, false);
            core.charge(exit, "", is_over_memory)?;
        }
        if let Some(stop) = &core.stop {
            let awaits_tasks =
                stop.reason.is_limit() && self.schedule.as_ref().is_some_and(Schedule::is_busy);
            self.write_journal(core);
            core.stop_if_due(core.pending.is_empty() && !awaits_tasks, || {
                "some tasks were not finished and recorded in time, and will run again".into()
            })?;
        }
        let is_busy = |name: &ContainerName| self.schedule.as_ref().is_some_and(|it| it.load(name) > 0);
        core.pool.release_reclaimed(is_busy, &mut core.out);
        if core.stop.is_none() && core.can_start_work() {
            self.add_members(core)?;
            self.assign_tasks(core, ..);
        }
        self.update_record(core);
        Continue(())
    }

    /// Gives tasks to one worker, without visiting the others. Returns false, and does nothing, if the job or that
    /// worker is in a state that only [`Batch::advance`] handles.
    pub fn advance_alone(&mut self, core: &mut Core, name: &ContainerName) -> bool {
        let is_kept = core.pool.get(name).is_some_and(|container| container.reclaim.is_none());
        let is_routine = is_kept && core.is_working() && core.stop.is_none() && core.can_start_work();
        if is_routine {
            self.assign_tasks(core, name..=name);
            self.update_record(core);
        }
        is_routine
    }

    /// Queues a worker's tasks again, and says whether the worker was a member.
    fn remove_member(&mut self, name: &ContainerName) -> bool {
        self.counts.lost += self.schedule.as_mut().map_or(0, |schedule| schedule.abandon_all_in(name));
        self.members.remove(name).is_some()
    }

    /// Has idle workers run the program.
    fn add_members(&mut self, core: &mut Core) -> Flow {
        if let Some(objection) = core.objection_by_min_containers() {
            core.pool.stop_backing_off();
            let is_first_start = self.passes == 0 && !core.has_run();
            return if is_first_start { core.enforce_start_timeout(&objection) } else { Continue(()) };
        }
        let idle = core.pool.ready().map(|(name, _)| name).filter(|name| !self.uses(name));
        for name in Vec::from_iter(idle.take(core.wanted - self.members.len()).cloned()) {
            self.passes += 1;
            let epoch = Epoch { number: self.passes, ..self.epoch };
            let staging = core.paths.task_parts.clone();
            core.pool.note_alive_in(&name, epoch.number);
            core.out.send(&name, WorkerCommand::Tasks(TaskCommand::Replay { epoch, staging }));
            core.program_started_at.get_or_insert(core.out.now);
            self.members.insert(name, Member { epoch, is_ready: false });
        }
        core.record.containers = Some(self.members.len() as u32);
        Continue(())
    }

    /// Fills the free cores of the workers in `names`: first with tasks whose input is local, then with any, then with
    /// speculative attempts.
    fn assign_tasks(&mut self, core: &mut Core, names: impl RangeBounds<ContainerName> + Clone) {
        let (Some(schedule), now) = (&mut self.schedule, core.out.now) else { return };
        match &schedule.locality {
            Locality::Known => {}
            Locality::AskedOf(name) if self.members.contains_key(name) => return,
            Locality::AskedOf(_) | Locality::Unknown => {
                if let Some((name, _)) = self.members.iter().find(|(_, member)| member.is_ready) {
                    core.out.send(name, WorkerCommand::Tasks(TaskCommand::Locate));
                    schedule.locality = Locality::AskedOf(name.clone());
                }
                return;
            }
        }
        for is_local_pass in [true, false] {
            for (name, _) in self.members.range(names.clone()).filter(|(_, member)| member.is_ready) {
                while schedule.load(name) < core.options.cores
                    && let Some(container) = core.pool.get(name).filter(|it| it.reclaim.is_none())
                    && let Some(task) = match is_local_pass {
                        true => schedule.take_local(&container.host),
                        false => schedule.take_any().or_else(|| {
                            schedule.straggler(name, now).inspect(|_| self.counts.speculative += 1)
                        }),
                    }
                {
                    self.planned_crash = self.planned_crash.or_else(|| {
                        // Each attempt is two steps at which to crash: its start and its end.
                        let (step, _) = core.chaos.as_mut()?.next_crash(2 * self.attempts, 1)?;
                        Some((step / 2, if step % 2 == 0 { Crash::Before } else { Crash::After }))
                    });
                    self.attempts += 1;
                    let attempt = self.attempts;
                    schedule.start(attempt, task, name, &container.host, now);
                    let crash = self.planned_crash.take_if(|(at, _)| *at <= attempt).map(|(_, crash)| crash);
                    crash.inspect(|_| core.pool.note_chaos_victim(name));
                    core.out.send(name, WorkerCommand::Tasks(TaskCommand::Run { task, attempt, crash }));
                }
            }
        }
    }

    /// Brings the summary's counts and progress up to date.
    fn update_record(&mut self, core: &mut Core) {
        if let Some(open) = self.schedule.as_ref().and_then(|it| self.history.task_sets.get(&it.task_set)) {
            let (tasks, done) = (open.outcomes.len() as u64, (open.outcomes.len() - open.missing) as u64);
            (self.counts.stage, self.counts.stage_tasks, self.counts.stage_done) =
                (open.name.clone(), tasks, done);
            if !self.has_own_progress {
                let done = done as f64 / tasks as f64;
                core.record.progress = Some(Progress { done, figure: String::new(), value: None });
            }
        }
        core.record.tasks = Some(self.counts.clone());
    }

    /// Notes that a worker has got as far as the job has, which ends the startup or a recovery.
    fn note_running(&self, core: &mut Core) {
        if !core.has_run() {
            let containers = self.members.keys().map(ToString::to_string).collect();
            core.out.log(Event::EpochStarted { containers, superstep: 0 });
        }
        let kept_tasks = core.interrupted_at.map(|_| self.history.outcomes().count() as u64);
        core.note_running(self.members.len(), 0, kept_tasks);
    }

    pub fn on_report(&mut self, core: &mut Core, from: &ContainerName, report: Report) -> Flow {
        let Some(member) = self.members.get(from) else { return Continue(()) };
        // A failure counts only if it happened outside any attempt, or in an attempt that is still wanted.
        let counts = |attempt: Option<u64>| {
            attempt.is_none_or(|number| self.schedule.as_ref().is_some_and(|it| it.is_running(number)))
        };
        match report {
            Report::Notice(text) => core.out.notice(text),
            Report::Heartbeat(heartbeat) if heartbeat.epoch == member.epoch && member.is_ready => {
                self.has_own_progress |= heartbeat.progress.is_some();
                core.record.progress = heartbeat.progress.or(core.record.progress.take());
            }
            Report::Tasks(epoch, report) if epoch == member.epoch => match report {
                TaskReport::Reached(reached) => self.on_reached(core, from, reached)?,
                TaskReport::Hosts(hosts) => _ = self.schedule.as_mut().map(|it| it.set_hosts(hosts)),
                TaskReport::Done(attempt, outcome) => self.on_task_done(core, attempt, outcome),
                TaskReport::RetryableFailure(failure) if counts(failure.attempt) => {
                    self.on_retryable_failure(core, from, failure)?
                }
                TaskReport::Failed { attempt, message, result } if counts(attempt) => {
                    core.set_result(result.as_ref());
                    core.fail_in(from, &message)?
                }
                TaskReport::Ended { result } => self.on_ended(core, result)?,
                TaskReport::RetryableFailure(_) | TaskReport::Failed { .. } => {}
            },
            _ => {}
        }
        Continue(())
    }

    fn on_reached(&mut self, core: &mut Core, from: &ContainerName, reached: TaskSet) -> Flow {
        let TaskSet { task_set: number, name, tasks, has_hosts, unused } = reached;
        let task_set = self.history.reach(number, &name, tasks, unused);
        if (&task_set.name, task_set.outcomes.len()) != (&name, tasks as usize) {
            let (was, had) = (&task_set.name, task_set.outcomes.len());
            return fail(format!(
                "the program came to {name} with {tasks} tasks where it had come to {was} with {had} before. \
                 {DETERMINISM_ADVICE}"
            ));
        }
        if task_set.missing == 0 {
            core.out.send(from, WorkerCommand::Tasks(TaskCommand::Complete(task_set.descriptors())));
            return Continue(());
        }
        if self.schedule.is_none() {
            let missing = (0..).zip(&task_set.outcomes).filter(|(_, outcome)| outcome.is_none());
            self.schedule = Some(Schedule::new(number, has_hosts, missing.map(|(task, _)| task)));
            core.budget.position = Position::TaskSet(name.clone());
            if number < MAX_LOGGED_TASK_SETS {
                core.out.log(Event::StageStarted { name, tasks, done: tasks - task_set.missing as u32 });
            }
        }
        self.members.entry(from.clone()).and_modify(|member| member.is_ready = true);
        self.note_running(core);
        Continue(())
    }

    fn on_task_done(&mut self, core: &mut Core, attempt: u64, outcome: TaskOutcome) {
        let Some(schedule) = &mut self.schedule else { return };
        let Some((winner, loser)) = schedule.finish(attempt, core.out.now) else { return };
        loser.inspect(|(number, on)| core.out.send(on, WorkerCommand::Tasks(TaskCommand::Cancel(*number))));
        self.counts.finished += 1;
        self.counts.local_reads += u64::from(winner.is_local == Some(true));
        self.counts.remote_reads += u64::from(winner.is_local == Some(false));
        self.history
            .record(TaskEntry::Done(TaskId { task_set: schedule.task_set, task: winner.task }, outcome));
        // Workers' passes overlap, so a crash in any pass may come after this progress.
        core.note_progress(0);

        let task_set = &self.history.task_sets[&schedule.task_set];
        if task_set.missing == 0 {
            let descriptors = task_set.descriptors();
            for (name, member) in &mut self.members {
                if std::mem::take(&mut member.is_ready) {
                    core.out.send(name, WorkerCommand::Tasks(TaskCommand::Complete(descriptors.clone())));
                }
            }
            (self.schedule, self.counts.stage_done) = (None, self.counts.stage_tasks);
        }
        self.note_running(core);
    }

    fn on_retryable_failure(
        &mut self,
        core: &mut Core,
        from: &ContainerName,
        failure: RetryableFailure,
    ) -> Flow {
        let RetryableFailure { attempt, lost_task, is_outage, detail } = failure;
        let description = format!("that {detail}");
        core.note_interruption();
        let Some(lost_task) = lost_task.filter(|_| !is_outage || core.outages >= OUTAGES_TO_WAIT_OUT) else {
            match (attempt, &mut self.schedule) {
                (Some(attempt), Some(schedule)) => schedule.abandon(attempt),
                _ => _ = self.remove_member(from),
            }
            // One outage fails many tasks at once, and counts only once.
            let is_known = core.out.now < core.retry_at;
            return if is_known { Continue(()) } else { core.wait_out_outage(&description, &detail) };
        };
        let was_discarded = self.history.task_sets.get(&lost_task.task_set).is_some_and(|it| it.is_discarded);
        let lost = self.history.forget(lost_task);
        // Every worker has to run the program again, to get back to the lost task's task set.
        std::mem::take(&mut self.members).keys().for_each(|name| core.out.send(name, WorkerCommand::Halt));
        self.schedule = None;
        // Files that the job itself has deleted are computed again without counting as a failure.
        if was_discarded {
            return Continue(());
        }
        self.counts.lost += lost;
        let others = if lost > 1 { ", and so do the others of its stage" } else { "" };
        core.out.notice(format!("{detail}; that task runs again{others}"));
        core.budget.count_failure(&description, Position::Unknown)
    }

    fn on_ended(&mut self, core: &mut Core, result: Option<String>) -> Flow {
        self.note_running(core);
        if let Some(open) = self.history.task_sets.values().find(|task_set| task_set.missing > 0) {
            let name = &open.name;
            return fail(format!(
                "the program ended where it had come to {name} before. {DETERMINISM_ADVICE}"
            ));
        }
        self.history.outcomes().for_each(|it| add_counters(&mut core.record.counters, it.counters()));
        core.set_result(result.as_ref());
        core.record.tasks = Some(self.counts.clone());
        Break(JobEnd::Finished(
            self.epoch,
            self.history.outcomes().filter_map(|it| it.staged_file.as_deref().cloned()).collect(),
        ))
    }
}
