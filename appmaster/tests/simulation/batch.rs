//! The coordinator of a batch job, against workers whose every step comes in a seeded order.
//!
//! Each task set reads all files of the one before, and the last one stages the output.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use newt_appmaster::coordinator::{Action, ClusterRequest, ContainerName, Coordinator, Exit, Input, StoreOp};
use newt_protocol::{
    Descriptors, Epoch, Execution, Hello, JobSpec, RecoveredState, Report, RetryableFailure, StagedFile,
    StagedTarget, Status, Summary, TaskCommand, TaskEntry, TaskId, TaskOutcome, TaskReport, TaskSet,
    WorkerCommand,
};

use crate::setup::{Setup, paths};
use crate::world::Random;

const FAULTY_STEPS: u64 = 1500;

#[derive(Default)]
struct Worker {
    commands: VecDeque<WorkerCommand>,
    reports: VecDeque<Report>,
    /// The pass through the program, and the task set that the worker has reached.
    pass: Option<(Epoch, usize)>,
    /// The output descriptors of the task set before.
    inputs: Descriptors,
    /// The running attempts, each with its task. A cancelled attempt may still finish.
    attempts: BTreeMap<u64, u32>,
}

struct Model {
    random: Random,
    spec: JobSpec,
    /// The hosts of each task of each task set.
    task_sets: Vec<Vec<Vec<String>>>,
    coordinator: Coordinator,
    generation: u32,
    now: Duration,
    requested: usize,
    granted: u32,
    host_reports: u32,
    workers: BTreeMap<ContainerName, Worker>,
    store: VecDeque<StoreOp>,
    journal: Vec<TaskEntry>,
    /// By task set and name.
    files: BTreeSet<(u64, Arc<str>)>,
    committed: Option<Vec<StagedFile>>,
    ended: Option<Summary>,
}

fn host(number: u32) -> String {
    format!("host-{}", number % 3)
}

impl Model {
    fn new(random: Random, containers: u32, cores: u32, task_sets: Vec<Vec<Vec<String>>>) -> Model {
        let mut spec = JobSpec { execution: Execution::Batch, ..Setup::without_faults(containers).spec() };
        (spec.run.cores, spec.run.max_failures, spec.run.heartbeat_timeout) =
            (cores, 9999, Duration::from_secs(9999));
        let coordinator =
            Coordinator::new(&spec, paths(""), RecoveredState { generation: 1, ..Default::default() });
        let (now, requested, granted, workers, store, journal, files, committed, ended) = Default::default();
        let generation = 1;
        Model {
            random,
            spec,
            task_sets,
            coordinator,
            generation,
            now,
            requested,
            granted,
            host_reports: 0,
            workers,
            store,
            journal,
            files,
            committed,
            ended,
        }
    }

    fn tell(&mut self, input: Input) {
        for action in self.coordinator.handle(self.now, input) {
            match action {
                Action::Cluster(ClusterRequest::Want(count)) => self.requested = count,
                Action::Cluster(ClusterRequest::Launch(name)) => self.connect(name),
                Action::Cluster(ClusterRequest::Release { name, .. }) => _ = self.workers.remove(&name),
                Action::Send(name, command) => {
                    _ = self.workers.entry(name).and_modify(|it| it.commands.push_back(command))
                }
                Action::Store(op) => self.store.push_back(op),
                Action::End(summary) => self.ended = Some(*summary),
                Action::Cluster(ClusterRequest::Avoid(_)) | Action::Log(_) => {}
            }
        }
    }

    fn connect(&mut self, name: ContainerName) {
        let (container, address) = (name.to_string(), ([127, 0, 0, 1], 0).into());
        let hello = Hello { container, host: String::new(), pid: 0, address, ranks: Vec::new() };
        self.workers.insert(name, Worker { reports: [Report::Hello(hello)].into(), ..Worker::default() });
    }

    fn grant(&mut self) {
        if self.requested > 0 {
            (self.requested, self.granted) = (self.requested - 1, self.granted + 1);
            self.tell(Input::Granted { name: self.granted.to_string().into(), host: host(self.granted) });
        }
    }

    fn perform(&mut self) {
        let Some(op) = self.store.pop_front() else { return };
        match op {
            StoreOp::RecordTasks(entries) => {
                self.files.retain(|(task_set, _)| !entries.contains(&TaskEntry::Discarded(*task_set)));
                self.journal.extend(entries);
            }
            StoreOp::CommitOutput(_, staging, _) => assert!(self.committed.replace(staging).is_none()),
            _ => {}
        }
        self.tell(Input::Stored(Ok(())));
    }

    fn execute(&mut self, name: &ContainerName) {
        let Some(worker) = self.workers.get_mut(name) else { return };
        match (worker.commands.pop_front(), worker.pass) {
            (Some(WorkerCommand::Tasks(TaskCommand::Replay { epoch, .. })), _) => {
                (worker.pass, worker.inputs) = (Some((epoch, 0)), Arc::default());
            }
            (Some(WorkerCommand::Tasks(TaskCommand::Complete(descriptors))), Some((epoch, task_set))) => {
                let tasks = descriptors.iter().map(|descriptor| descriptor.rsplit_once(' ').unwrap().0);
                assert!(
                    tasks.eq((0..self.task_sets[task_set].len()).map(|task| format!("{task_set} {task}")))
                );
                (worker.pass, worker.inputs) = (Some((epoch, task_set + 1)), descriptors);
            }
            (Some(WorkerCommand::Tasks(TaskCommand::Locate)), Some((epoch, task_set))) => {
                let hosts = TaskReport::Hosts(self.task_sets[task_set].clone());
                self.host_reports += 1;
                return worker.reports.push_back(Report::Tasks(epoch, hosts));
            }
            (Some(WorkerCommand::Tasks(TaskCommand::Run { task, attempt, .. })), _) => {
                return assert!(worker.attempts.insert(attempt, task).is_none());
            }
            _ => return,
        }
        worker.attempts.clear();
        let (epoch, task_set) = worker.pass.unwrap();
        let reached = self.task_sets.get(task_set).map(|hosts| TaskSet {
            task_set: task_set as u64,
            name: task_set.to_string(),
            tasks: hosts.len() as u32,
            has_hosts: hosts.iter().any(|hosts| !hosts.is_empty()),
            unused: (task_set as u64).checked_sub(2).into_iter().collect(),
        });
        let report = reached.map_or(TaskReport::Ended { result: None }, TaskReport::Reached);
        worker.reports.push_back(Report::Tasks(epoch, report));
    }

    fn finish_attempt(&mut self, name: &ContainerName, is_outage: bool) {
        let Some(worker) = self.workers.get_mut(name) else { return };
        let Some(((attempt, task), (epoch, task_set))) = worker.attempts.pop_first().zip(worker.pass) else {
            return;
        };
        let before = (task_set as u64).wrapping_sub(1);
        let missing = worker.inputs.iter().position(|input| !self.files.contains(&(before, input.clone())));
        let lost_task = missing.map(|task| TaskId { task_set: before, task: task as u32 });
        let report = if is_outage || lost_task.is_some() {
            TaskReport::RetryableFailure(RetryableFailure {
                attempt: Some(attempt),
                lost_task,
                is_outage,
                detail: String::new(),
            })
        } else {
            let descriptor = Arc::<str>::from(format!("{task_set} {task} {}-{attempt}", self.generation));
            self.files.insert((task_set as u64, descriptor.clone()));
            let staged_file = StagedFile {
                name: descriptor.to_string(),
                target: StagedTarget::Output(task.to_string()),
                fingerprint: None,
            };
            let (staged_file, counters) =
                ((task_set + 1 == self.task_sets.len()).then_some(staged_file), [("tasks".into(), 1)].into());
            TaskReport::Done(attempt, TaskOutcome { descriptor, has_file: true, staged_file, counters })
        };
        worker.reports.push_back(Report::Tasks(epoch, report));
    }

    fn deliver(&mut self, name: &ContainerName) {
        if let Some(report) = self.workers.get_mut(name).and_then(|worker| worker.reports.pop_front()) {
            self.tell(Input::Report(name.clone(), report));
        }
    }

    /// Starts a new coordinator. What the old one had not yet stored is lost.
    fn replace_coordinator(&mut self) {
        (self.generation, self.now, self.requested) = (self.generation + 1, Duration::ZERO, 0);
        self.store.clear();
        let recovered =
            RecoveredState { generation: self.generation, tasks: self.journal.clone(), ..Default::default() };
        self.coordinator = Coordinator::new(&self.spec, paths(""), recovered);
        for name in std::mem::take(&mut self.workers).into_keys() {
            self.connect(name.clone());
            self.tell(Input::Survived { host: host(name.parse().unwrap()), name });
        }
    }

    fn step(&mut self, has_faults: bool) {
        let index = self.random.range(0..=self.workers.len() as u64) as usize;
        let name = self.workers.keys().nth(index).cloned().unwrap_or_default();
        match self.random.range(if has_faults { 0..=405 } else { 0..=399 }) {
            0..20 => self.grant(),
            20..50 => self.perform(),
            50..80 => {
                self.now += Duration::from_millis(self.random.range(0..=1000));
                self.tell(Input::Tick);
            }
            80..200 => self.execute(&name),
            200..330 => self.deliver(&name),
            330..400 => self.finish_attempt(&name, false),
            400 => self.finish_attempt(&name, true),
            401 => self.tell(Input::PreemptionNotice(name)),
            402 => self.replace_coordinator(),
            403 => {
                self.workers.remove(&name);
                self.tell(Input::Exited(name, Exit::Killed, String::new()));
            }
            _ => self.files.retain(|_| !self.random.one_in(10)),
        }
    }
}

#[test]
fn every_task_counts_once_and_the_job_ends() {
    let (mut speculative, mut lost, mut inherited) = (0, 0, 0);
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let task_sets = Vec::from_iter(
            (0..random.range(1..=5)).map(|_| vec![vec![host(0)]; random.range(1..=8) as usize]),
        );
        let (containers, cores) = (random.range(1..=4) as u32, random.range(1..=3) as u32);
        let mut model = Model::new(random, containers, cores, task_sets.clone());
        for step in 0..200 * FAULTY_STEPS {
            model.step(step < FAULTY_STEPS);
            if model.ended.is_some() {
                break;
            }
        }
        let summary = model.ended.unwrap_or_else(|| panic!("seed {seed} never ends"));
        assert_eq!(summary.status, Status::Succeeded, "seed {seed}: {:?}", summary.error);
        assert_eq!(summary.counters["tasks"], task_sets.concat().len() as u64, "seed {seed}");
        let targets = model.committed.unwrap().into_iter().map(|staged_file| staged_file.target);
        let parts =
            (0..task_sets[task_sets.len() - 1].len()).map(|task| StagedTarget::Output(task.to_string()));
        assert!(targets.eq(parts) && model.workers.is_empty(), "seed {seed}");
        let tasks = summary.tasks.unwrap();
        (speculative, lost, inherited) =
            (speculative + tasks.speculative, lost + tasks.lost, inherited + tasks.inherited);
    }
    assert!(speculative > 0 && lost > 0 && inherited > 0, "the faults were too few");
}

#[test]
fn a_hung_task_or_program_does_not_outlast_the_time_limit() {
    // A worker that executes no command never reaches a task set. Its clock starts after five minutes.
    for (reaches_tasks, deadline) in [(true, 30), (false, 330)] {
        let mut model = Model::new(Random::new(0), 1, 1, vec![vec![Vec::new()]]);
        model.spec.run.time_limit = Some(Duration::from_secs(8));
        model.replace_coordinator();
        while model.ended.is_none() {
            assert!(model.now < Duration::from_secs(deadline), "the limit does not hold");
            model.now += Duration::from_secs(1);
            model.tell(Input::Tick);
            model.grant();
            model.perform();
            model.deliver(&"1".into());
            if reaches_tasks {
                model.execute(&"1".into());
            }
        }
        assert_eq!(model.ended.unwrap().error.as_deref(), Some("stopped at --time-limit 8s"));
    }
}

#[test]
fn tasks_go_to_the_hosts_of_their_input() {
    // The three containers are on hosts 1, 2 and 0. None is on the host of the last task.
    let mut hosts =
        Vec::from_iter([0, 0, 0, 2, 2, 2, 1, 1, 1].map(|number| vec![host(number), "far".into()]));
    hosts.push(vec!["far".into()]);
    let mut model = Model::new(Random::new(0), 3, 1, vec![hosts]);
    model.tell(Input::Tick);
    (0..3).for_each(|_| model.grant());
    let names = Vec::from_iter(model.workers.keys().cloned());
    for _ in 0..100 {
        model.perform();
        for act in [Model::deliver, Model::execute, |model: &mut Model, name: &ContainerName| {
            model.finish_attempt(name, false)
        }] {
            names.iter().for_each(|name| act(&mut model, name));
        }
    }
    let tasks = model.ended.unwrap().tasks.unwrap();
    assert_eq!((tasks.local_reads, tasks.remote_reads, model.host_reports), (9, 1, 1));
}

#[test]
fn the_coordinators_container_grows_with_the_job() {
    let size = |execution, containers, ranks, finished_tasks| {
        let mut spec = JobSpec { execution, ranks, ..Setup::without_faults(1).spec() };
        spec.run.containers = containers;
        newt_appmaster::coordinator_memory_mb(&spec, finished_tasks)
    };
    for execution in [Execution::Bsp, Execution::Batch] {
        assert_eq!([size(execution, 2, 2, 0), size(execution, 64, 256, 0)], [512; 2]);
    }
    assert_eq!(size(Execution::Batch, 4096, 16_384, 0), 896);
    assert_eq!(size(Execution::Batch, 2, 2, 500_000), 2432);
    assert_eq!(size(Execution::Bsp, 4096, 16_384, 0), 2176);
}
