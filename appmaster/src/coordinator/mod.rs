//! The job's one decision maker, as a pure state machine: inputs and time go in, actions come out.
//!
//! `core` holds what every job needs: containers, the failure budget, storage operations and the job's end. A
//! scheduler, `bsp` or `batch`, decides what the workers do. This file routes each input to those two parts.

mod batch;
mod bsp;
mod core;
mod interface;

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use newt_protocol::{Execution, JobSpec, RecoveredState, Report, StorageFailure, Summary, TaskReport};

use self::batch::Batch;
use self::bsp::Bsp;
use self::core::{Core, Flow, LossCause, Pending, Phase, fail};
pub use self::interface::{
    Action, ClusterRequest, ContainerName, Exit, Input, JobPaths, StopReason, StoreOp,
};

/// Decides everything about one job, from one coordinator's start to its end.
pub struct Coordinator {
    core: Core,
    scheduler: Scheduler,
}

enum Scheduler {
    Bsp(Box<Bsp>),
    Batch(Box<Batch>),
}

impl Coordinator {
    /// Takes charge of a job at time zero. The first actions come with the first input.
    pub fn new(spec: &JobSpec, paths: JobPaths, recovered: RecoveredState) -> Coordinator {
        let mut core = Core::new(spec, paths, &recovered);
        let scheduler = match spec.execution {
            Execution::Bsp => Scheduler::Bsp(Box::new(Bsp::new(&mut core, spec, recovered))),
            Execution::Batch => Scheduler::Batch(Box::new(Batch::new(&mut core, recovered))),
        };
        Coordinator { core, scheduler }
    }

    /// Takes one input at time `now`, which never goes back, and says what to do.
    pub fn handle(&mut self, now: Duration, input: Input) -> Vec<Action> {
        self.core.out.now = now;
        if !matches!(self.core.phase, Phase::Ended)
            && let Break(end) = self.step(input)
        {
            self.core.finish(end, self.summary());
        }
        self.core.out.take_actions()
    }

    /// How the job stands as of the last input.
    pub fn summary(&self) -> Summary {
        match &self.scheduler {
            Scheduler::Bsp(bsp) => bsp.summary(&self.core),
            Scheduler::Batch(_) => self.core.summary(),
        }
    }

    fn step(&mut self, input: Input) -> Flow {
        // Heartbeats and finished tasks are most of a large job's inputs, and `advance` visits every container. So
        // those inputs affect only their sender at once, and the next tick draws any other consequences.
        let is_heartbeat = matches!(input, Input::Report(_, Report::Heartbeat(_)));
        let idle_worker = match &input {
            Input::Report(name, Report::Tasks(_, TaskReport::Done(..) | TaskReport::Reached(_))) => {
                Some(name.clone())
            }
            _ => None,
        };
        self.on_input(input)?;
        if let (Some(name), Scheduler::Batch(batch)) = (&idle_worker, &mut self.scheduler)
            && batch.advance_alone(&mut self.core, name)
        {
            return Continue(());
        }
        if is_heartbeat { Continue(()) } else { self.advance() }
    }

    fn on_input(&mut self, input: Input) -> Flow {
        let Coordinator { core, scheduler } = self;
        let (target, is_working) = (core.target(), core.is_working());
        match input {
            Input::Tick => self.on_tick(),
            Input::Granted { name, host } => core.pool.add(name, host, false, target, &mut core.out),
            Input::Survived { name, host } => core.pool.add(name, host, true, target, &mut core.out),
            Input::Report(name, Report::Hello(hello)) => core.pool.on_hello(name, hello, &mut core.out),
            Input::Report(name, report) if core.pool.get(&name).is_some() => {
                core.on_report(&name, &report);
                match scheduler {
                    Scheduler::Bsp(bsp) => bsp.on_report(core, &name, report)?,
                    Scheduler::Batch(batch) => batch.on_report(core, &name, report)?,
                }
            }
            Input::Refused(why) if is_working => fail(why)?,
            Input::Report(..) | Input::Refused(_) => {}
            Input::LaunchFailed(name, why) => {
                core.pool.evict(&name, LossCause::LaunchFailed(why), &mut core.out)
            }
            Input::Disconnected(name) => core.pool.on_disconnect(&name, &mut core.out),
            Input::Exited(name, exit, how) => core.pool.on_exit(name, exit, how, &mut core.out),
            Input::PreemptionNotice(name) => {
                core.pool.note_preemption(&name);
                if let Scheduler::Bsp(bsp) = scheduler {
                    bsp.on_preemption_notice(name);
                }
            }
            Input::Decommissioning(host) => {
                core.pool.note_decommissioning(&host);
                if let Scheduler::Bsp(bsp) = scheduler {
                    bsp.owe_checkpoint();
                }
            }
            Input::Stored(outcome) => self.on_stored(outcome)?,
            Input::LogFailure(failure) => {
                if let Scheduler::Bsp(bsp) = scheduler
                    && is_working
                    && failure.as_ref().is_some_and(|failure| failure.is_full)
                {
                    bsp.on_full_job_dir(core);
                }
                core.on_log_failure(failure);
            }
            Input::Stop(reason) => self.request_stop(reason),
        }
        Continue(())
    }

    fn on_tick(&mut self) {
        self.core.on_tick();
        if let Some(reason) = self.core.expired_limit() {
            self.request_stop(reason);
        }
        match &mut self.scheduler {
            _ if !self.core.is_working() => {}
            Scheduler::Bsp(bsp) => bsp.on_tick(&mut self.core),
            Scheduler::Batch(batch) => batch.write_journal(&mut self.core),
        }
    }

    fn request_stop(&mut self, reason: StopReason) {
        match &self.scheduler {
            Scheduler::Bsp(bsp) => bsp.request_stop(&mut self.core, reason),
            Scheduler::Batch(_) => self.core.request_stop(reason, Duration::ZERO),
        }
    }

    fn on_stored(&mut self, outcome: Result<(), StorageFailure>) -> Flow {
        let core = &mut self.core;
        match (core.pending.pop_front(), &mut self.scheduler, outcome) {
            (Some(Pending::Checkpoint), Scheduler::Bsp(bsp), outcome) => bsp.on_commit(core, outcome),
            (Some(Pending::Journal), _, Err(StorageFailure { message, .. })) => core.out.notice(format!(
                "finished tasks could not be recorded, and may have to run again: {message}"
            )),
            (Some(Pending::Epoch | Pending::Output), _, Err(failure)) => fail(failure.message)?,
            (Some(Pending::Output), _, Ok(())) => core.on_output_committed(),
            // A failed deletion needs no answer, because the next commit deletes what is left.
            _ => {}
        }
        Continue(())
    }

    /// Draws the consequences of whatever has changed. A scheduler may evict containers, which takes another pass.
    fn advance(&mut self) -> Flow {
        let Coordinator { core, scheduler } = self;
        while core.is_working() {
            let events = core.pool.take_events();
            match scheduler {
                Scheduler::Bsp(bsp) => bsp.advance(core, events)?,
                Scheduler::Batch(batch) => batch.advance(core, events)?,
            }
            if !core.pool.has_new_losses() {
                break;
            }
        }
        let is_in_use = |name: &ContainerName| match &scheduler {
            Scheduler::Bsp(bsp) => bsp.uses(name),
            Scheduler::Batch(batch) => batch.uses(name),
        };
        core.pool.balance(core.target(), is_in_use, &mut core.out);
        Continue(())
    }
}
