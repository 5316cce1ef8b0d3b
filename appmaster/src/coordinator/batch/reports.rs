//! What the workers of a batch job say, and what follows from it.

use std::time::Duration;

use newt_protocol::{
    Event, Report, RetryableFailure, Status, Summary, TaskCommand, TaskEntry, TaskId, TaskOutcome,
    TaskReport, TaskSet, WorkerCommand, add_counters,
};

use super::Schedule;
use crate::coordinator::{Coordinator, Name, Phase, StoreOp};

/// A long chain of jobs must not flood the event log.
const MOST_LOGGED_STAGES: u64 = 1000;
/// After this many outages in a row, data that is out of reach is made again.
const OUTAGES_TO_WAIT_OUT: u32 = 2;
const ADVICE: &str =
    "Every container runs it, so it must not depend on a clock, a HashMap's order or its machine";

impl Coordinator {
    pub(in crate::coordinator) fn take_batch_report(&mut self, from: &Name, report: Report) {
        let Phase::Batch(batch) = &mut self.phase else { return };
        let Some(member) = batch.members.get(from) else { return };
        let is_under_way = |attempt: Option<u64>| {
            attempt.is_none_or(|number| {
                batch.schedule.as_ref().is_some_and(|it| it.attempts.contains_key(&number))
            })
        };
        match report {
            Report::Notice(text) => self.out.notice(text),
            Report::Heartbeat(heartbeat) if heartbeat.epoch == member.epoch && member.is_at_stage => {
                batch.has_own_progress |= heartbeat.progress.is_some();
                self.record.progress = heartbeat.progress.or(self.record.progress.take());
            }
            Report::Tasks(epoch, report) if epoch == member.epoch => match report {
                TaskReport::Reached(reached) => self.reach(from, reached),
                TaskReport::Done(attempt, outcome) => self.finish_task(attempt, outcome),
                TaskReport::RetryableFailure(setback) if is_under_way(setback.attempt) => {
                    self.take_setback(from, setback)
                }
                TaskReport::Failed { attempt, message, result } if is_under_way(attempt) => {
                    self.record.result = result.and_then(|json| serde_json::from_str(&json).ok());
                    self.stop(Status::Failed, self.placed(&message, from));
                }
                TaskReport::Ended { result } => self.commit_drafts(result),
                TaskReport::RetryableFailure(_) | TaskReport::Failed { .. } => {}
            },
            _ => {}
        }
    }

    fn reach(&mut self, from: &Name, TaskSet { task_set: number, name, tasks, hosts, unused }: TaskSet) {
        let Phase::Batch(batch) = &mut self.phase else { return };
        let history = &mut batch.history;
        if !history.task_sets.contains_key(&number) {
            history.record(TaskEntry::Opened { task_set: number, name: name.clone(), tasks });
        }
        for unused in unused {
            if history.task_sets.get(&unused).is_some_and(|task_set| !task_set.is_discarded) {
                history.record(TaskEntry::Discarded(unused));
            }
        }
        let task_set = &history.task_sets[&number];
        if (&task_set.name, task_set.outcomes.len()) != (&name, tasks as usize) {
            let (was, had) = (&task_set.name, task_set.outcomes.len());
            let error = format!(
                "the program came to {name} with {tasks} tasks where it had come to {was} with {had} before. {ADVICE}"
            );
            return self.stop(Status::Failed, error);
        }
        if task_set.missing == 0 {
            return self.out.send(from, WorkerCommand::Tasks(TaskCommand::Complete(task_set.descriptors())));
        }
        if batch.schedule.is_none() {
            let missing = (0..).zip(&task_set.outcomes).filter(|(_, outcome)| outcome.is_none());
            batch.schedule = Some(Schedule::new(number, hosts, missing.map(|(task, _)| task)));
            self.place = format!(" in {name}");
            if number < MOST_LOGGED_STAGES {
                self.out.log(Event::StageStarted { name, tasks, done: tasks - task_set.missing as u32 });
            }
        }
        batch.members.entry(from.clone()).and_modify(|member| member.is_at_stage = true);
        self.note_at_work();
    }

    fn finish_task(&mut self, attempt: u64, outcome: TaskOutcome) {
        let Phase::Batch(batch) = &mut self.phase else { return };
        let Some(schedule) = &mut batch.schedule else { return };
        let Some((winner, twin)) = schedule.finish(attempt, self.out.now) else { return };
        twin.inspect(|(number, on)| self.out.send(on, WorkerCommand::Tasks(TaskCommand::Cancel(*number))));
        batch.counts.finished += 1;
        batch.counts.local_reads += u64::from(winner.is_local == Some(true));
        batch.counts.remote_reads += u64::from(winner.is_local == Some(false));
        batch
            .history
            .record(TaskEntry::Done(TaskId { task_set: schedule.task_set, task: winner.task }, outcome));
        self.budget.note_progress(0);
        self.memory.note_progress();
        self.outages = 0;

        let task_set = &batch.history.task_sets[&schedule.task_set];
        if task_set.missing == 0 {
            let descriptors = task_set.descriptors();
            for (name, member) in &mut batch.members {
                if std::mem::take(&mut member.is_at_stage) {
                    self.out.send(name, WorkerCommand::Tasks(TaskCommand::Complete(descriptors.clone())));
                }
            }
            (batch.schedule, batch.counts.stage_done) = (None, batch.counts.stage_tasks);
        }
        self.note_at_work();
    }

    fn take_setback(
        &mut self,
        from: &Name,
        RetryableFailure { attempt, lost_task, is_outage, detail }: RetryableFailure,
    ) {
        let Phase::Batch(batch) = &mut self.phase else { return };
        self.interrupted_at.get_or_insert(self.out.now);
        if let Some(lost_task) = lost_task.filter(|_| !is_outage || self.outages >= OUTAGES_TO_WAIT_OUT) {
            let was_discarded = batch
                .history
                .task_sets
                .get(&lost_task.task_set)
                .is_some_and(|task_set| task_set.is_discarded);
            let lost = batch.history.forget(lost_task);
            // Every worker has to go back to that task's stage.
            std::mem::take(&mut batch.members)
                .keys()
                .for_each(|name| self.out.send(name, WorkerCommand::Halt));
            batch.schedule = None;
            if was_discarded {
                return;
            }
            batch.counts.lost += lost;
            let others = if lost > 1 { ", and so do the others of its stage" } else { "" };
            self.out.notice(format!("{detail}; that task runs again{others}"));
        } else {
            match (attempt, &mut batch.schedule) {
                (Some(attempt), Some(schedule)) => schedule.give_up(attempt),
                _ => _ = batch.lose(from),
            }
            // One outage strikes many tasks at once.
            if self.out.now < batch.not_before {
                return;
            }
            batch.not_before = self.out.now + Duration::from_secs(1 << self.outages.min(6));
            self.outages += 1;
            self.out.notice(format!("storage is out of reach, so the job will try again: {detail}"));
        }
        if let Err(error) = self.budget.count_failure(&format!("that {detail}"), "", &self.options) {
            self.stop(Status::Failed, error);
        }
    }

    fn commit_drafts(&mut self, result: Option<String>) {
        self.note_at_work();
        let Phase::Batch(batch) = &self.phase else { return };
        if let Some(task_set) = batch.history.task_sets.values().find(|task_set| task_set.missing > 0) {
            let error = format!("the program ended where it had come to {} before. {ADVICE}", task_set.name);
            return self.stop(Status::Failed, error);
        }
        let staging = batch.history.outcomes().filter_map(|outcome| outcome.staged_file.clone()).collect();
        batch
            .history
            .outcomes()
            .for_each(|outcome| add_counters(&mut self.record.counters, outcome.counters.clone()));
        self.record.result = result.and_then(|json| serde_json::from_str(&json).ok());
        (self.record.progress, self.record.tasks) = (None, Some(batch.counts.clone()));
        let summary = Box::new(Summary { status: Status::Succeeded, warning: None, ..self.summary() });
        self.phase = Phase::Committing(summary.clone());
        self.pool.close(&mut self.out);
        self.store(StoreOp::CommitDrafts(self.epoch, staging, summary));
    }
}
