//! Carrying out a coordinator's orders: one set of rank threads per epoch.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;

use newt_net::Tls;
use newt_net::wire;
use newt_protocol::{
    EpochAssignment, Heartbeat, Interruption, RankPhase, Report, WorkerCommand, add_counters,
};
use parking_lot::Mutex;

use super::{Service, Site};
use crate::checkpoint::{Shelf, upload_all};
use crate::context::{Activity, Context, Job};
use crate::fabric::{Cores, Fabric, Switchboard};
use crate::rank::{Engine, Rank};
use crate::threads;

type Activities = Vec<(usize, Arc<Activity>)>;

/// A container's ranks and their snapshots.
pub(crate) struct Host {
    job: Arc<Job>,
    engine: Engine,
    cores: Cores,
    board: Arc<Switchboard>,
    shelf: Arc<Shelf>,
    /// The epoch that is going on.
    context: Option<Arc<Context>>,
    began: Instant,
    /// The ranks of the last epoch.
    activities: Activities,
    /// Ends when the last epoch's ranks have.
    supervisor: Option<JoinHandle<()>>,
    pub is_rehearsal: bool,
}

impl Host {
    /// Starts listening for other containers.
    pub fn new(site: &Site, job: Arc<Job>, engine: Engine) -> io::Result<Host> {
        let options = &job.spec.run;
        let listener = wire::listen(&site.host, options.ports)?;
        let board = Switchboard::open(
            listener,
            site.secret.clone(),
            Tls::for_job(options, &site.secret)?,
            options.heartbeat_timeout,
        )?;
        let given = options.cores as usize;
        let cores = Cores { free: given.min(site.free_cores), most: options.is_on_yarn().then_some(given) };
        let (shelf, activities) = Default::default();
        Ok(Host {
            job,
            engine,
            cores,
            board,
            shelf,
            context: None,
            began: Instant::now(),
            activities,
            supervisor: None,
            is_rehearsal: false,
        })
    }

    fn halt(&mut self) {
        self.context.take().inspect(|context| _ = context.fabric.abort());
    }

    fn begin(&mut self, plan: EpochAssignment) -> io::Result<()> {
        self.halt();
        let (job, epoch) = (self.job.clone(), plan.epoch);
        let on_loss = move |member, detail| {
            (job.report)(Report::Interrupted(epoch, Interruption::Peer { member: member as u32, detail }));
        };
        let fabric = Fabric::open(&plan, self.cores, &self.board, Box::new(on_loss))?;
        self.activities = fabric.local_ranks().map(|rank| (rank, Arc::default())).collect();
        let ticket = Mutex::new(plan.checkpoint);
        let (job, progress, is_rehearsal) = (self.job.clone(), Mutex::default(), self.is_rehearsal);
        let context = Arc::new(Context { job, plan, fabric, ticket, progress, is_rehearsal });
        (self.context, self.began) = (Some(context.clone()), Instant::now());

        let (previous, activities) = (self.supervisor.take(), self.activities.clone());
        let (engine, shelf) = (self.engine.clone(), self.shelf.clone());
        self.supervisor = Some(threads::spawn_for_program("supervisor".into(), move || {
            // The old ranks' state must be gone before the new ranks make theirs.
            previous.map(JoinHandle::join);
            if context.fabric.check().is_ok()
                && let Err(error) = supervise(&context, &activities, &engine, &shelf)
            {
                // Only a process that is out of threads or memory gets here, and it cannot serve the job.
                tracing::error!("cannot start a thread for a rank: {error}; use fewer ranks per container");
                std::process::exit(1);
            }
        })?);
        Ok(())
    }
}

impl Service for Host {
    fn obey(&mut self, order: WorkerCommand) -> io::Result<()> {
        match order {
            WorkerCommand::Begin(plan) => self.begin(*plan)?,
            WorkerCommand::Halt | WorkerCommand::Exit => self.halt(),
            WorkerCommand::Checkpoint(epoch, ticket) => {
                if let Some(context) = self.context.as_ref().filter(|context| context.plan.epoch == epoch) {
                    *context.ticket.lock() = Some(ticket);
                }
            }
            WorkerCommand::Committed(committed) => self.shelf.retain(|_, id| id.number >= committed.number),
            WorkerCommand::Heartbeat | WorkerCommand::Tasks(_) => {}
        }
        Ok(())
    }

    fn heartbeat(&self) -> Heartbeat {
        let mut heartbeat = Heartbeat::default();
        let superstep = |activity: &Activity| activity.superstep.load(Ordering::Relaxed);
        let slowest =
            self.activities.iter().map(|(_, activity)| activity).min_by_key(|activity| superstep(activity));
        if let Some((context, slowest)) = self.context.as_ref().zip(slowest) {
            let waits = |(rank, activity): &(usize, Arc<Activity>)| {
                Some((*rank as u32, (*activity.waiting_in.lock())?.into()))
            };
            heartbeat.epoch = context.plan.epoch;
            heartbeat.superstep = superstep(slowest);
            heartbeat.checkpoint = slowest.checkpoint.load(Ordering::Relaxed);
            heartbeat.phase = common_phase(&self.activities, slowest);
            heartbeat.waiting = self.activities.iter().filter_map(waits).collect();
            heartbeat.progress = context.progress.lock().clone();
            heartbeat.seconds = self.began.elapsed().as_secs_f64();
            heartbeat.bytes_sent = context.fabric.network_use().bytes;
            for (rank, activity) in &self.activities {
                heartbeat.waited.push((*rank as u32, activity.waited.read().as_secs_f64()));
                add_counters(&mut heartbeat.counters, activity.counters.lock().clone());
                activity.wants_counters.store(true, Ordering::Relaxed);
            }
        }
        heartbeat
    }

    fn introduction(&self) -> (SocketAddr, Vec<u32>) {
        (self.board.address(), self.activities.iter().map(|&(rank, _)| rank as u32).collect())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.halt();
    }
}

/// The stage that a container is in: that of its slowest rank, until one of them finishes. The last stage has then
/// ended for the others too, which only wait for a core.
fn common_phase(activities: &Activities, slowest: &Activity) -> RankPhase {
    let mut stages = activities.iter().map(|(_, activity)| activity.phase.lock().clone());
    stages.find(|phase| *phase == RankPhase::Finish).unwrap_or_else(|| slowest.phase.lock().clone())
}

/// Runs an epoch's ranks, and reports if all of them finish.
fn supervise(
    context: &Arc<Context>,
    activities: &Activities,
    engine: &Engine,
    shelf: &Arc<Shelf>,
) -> io::Result<()> {
    let restore = context.plan.restore.as_ref();
    shelf.retain(|rank, id| {
        restore.is_some_and(|restore| restore.id == id && restore.files.contains_key(&rank))
    });
    let (uploads, to_upload) = mpsc::channel();
    let uploading = context.clone();
    threads::spawn_for_program("upload".into(), move || upload_all(&uploading, to_upload))?;

    let spawn = |(number, activity): &(usize, Arc<Activity>)| {
        let rank = Rank::new(*number, context.clone(), activity.clone(), shelf.clone(), uploads.clone());
        let engine = engine.clone();
        Ok((
            *number as u32,
            threads::spawn_for_program(format!("rank {number}"), move || rank.live(&engine))?,
        ))
    };
    let ranks = activities.iter().map(spawn).collect::<io::Result<Vec<_>>>()?;
    let (mut supersteps, mut result, mut counters, mut all_finished) = (0, None, BTreeMap::new(), true);
    for (number, thread) in ranks {
        let Ok(Some(finished)) = thread.join() else {
            all_finished = false;
            continue;
        };
        supersteps = finished.supersteps;
        result = result.or(finished.result.map(|json| (number, json)));
        add_counters(&mut counters, finished.counters);
    }
    if all_finished {
        (context.job.report)(Report::Finished { epoch: context.plan.epoch, supersteps, result, counters });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_wait_for_a_core_to_finish_on_are_not_in_their_last_stage() {
        let stage = |name: &str| RankPhase::Stage(name.into());
        let activity = |phase| Arc::new(Activity { phase: Mutex::new(phase), ..Activity::default() });
        for (other, reported) in [(stage("Check"), stage("Iterate")), (RankPhase::Finish, RankPhase::Finish)]
        {
            let activities = vec![(0, activity(stage("Iterate"))), (1, activity(other))];
            assert_eq!(common_phase(&activities, &activities[0].1), reported);
        }
    }
}
