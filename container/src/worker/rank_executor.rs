//! The executor of a BSP job: it runs one thread per local rank, and starts new threads for each epoch.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use newt_net::{Tls, wire};
use newt_protocol::{
    BlockedRank, EpochAssignment, Heartbeat, Idle, Interruption, JobSpec, RankPhase, Report, RunOptions,
    WorkerCommand, add_counters,
};
use parking_lot::Mutex;

use super::{Executor, WorkerConfig, WorkerError, serve};
use crate::checkpoint::{SnapshotCache, upload_all};
use crate::context::{Activity, Context};
use crate::job::Job;
use crate::rank::{Engine, Rank};
use crate::threads::program_thread;
use crate::transport::{Connector, Cores, PeerListener, Transport};

/// Serves a BSP job until a coordinator tells this worker to exit, the job ends, or no coordinator is found.
pub fn work(config: &WorkerConfig, spec: JobSpec, engine: Engine) -> Result<(), WorkerError> {
    serve(config, spec, |job| RankExecutor::new(config, job, Some(engine)))
}

/// Heartbeats list the ranks that have waited this long, a little less than the minute after which users are told.
const MIN_STALL: Duration = Duration::from_secs(55);

type Activities = Vec<(usize, Arc<Activity>)>;

pub(crate) struct RankExecutor {
    job: Arc<Job>,
    /// `None` in the process of a script's rank, which drives its rank itself.
    engine: Option<Engine>,
    cores: Cores,
    listener: Arc<PeerListener>,
    cache: Arc<SnapshotCache>,
    /// The running epoch.
    context: Option<Arc<Context>>,
    began: Instant,
    /// The ranks of the last epoch.
    activities: Activities,
    /// The thread that waits for the last epoch's ranks.
    supervisor: Option<JoinHandle<()>>,
}

impl RankExecutor {
    /// Starts listening for other containers.
    pub fn new(config: &WorkerConfig, job: Arc<Job>, engine: Option<Engine>) -> io::Result<RankExecutor> {
        let options = &job.spec.run;
        let (secret, tls) = (config.secret.clone(), Tls::for_job(options, &config.secret)?);
        let connector = Connector { secret, tls, timeout: options.heartbeat_timeout };
        let listener = PeerListener::open(wire::listen(&config.host, options.ports)?, connector)?;
        let given = options.cores as usize;
        let cores = Cores { free: given.min(config.free_cores), max: options.is_on_yarn().then_some(given) };
        let (began, (cache, context, activities, supervisor)) = (Instant::now(), Default::default());
        Ok(RankExecutor { job, engine, cores, listener, cache, context, began, activities, supervisor })
    }

    fn halt(&mut self) {
        self.context.take().inspect(|context| _ = context.transport.local.abort());
    }

    /// The answer to a probe for a deadlock.
    pub fn probe(&self) -> Option<(Idle, Vec<BlockedRank>)> {
        let mut ranks = Vec::new();
        Some((self.idle(|rank| ranks.push(rank.clone()))?, ranks))
    }

    /// The container's state if all of its ranks are blocked. Each of them is then passed to `visit`.
    fn idle(&self, mut visit: impl FnMut(&BlockedRank)) -> Option<Idle> {
        let transport = &self.context.as_ref()?.transport;
        self.activities.iter().try_fold(Idle::default(), |idle, (rank, activity)| {
            let blocked = activity.blocked.lock();
            let (description, balance) = blocked.now.as_ref().filter(|_| transport.is_asleep(*rank))?;
            visit(description);
            Some(Idle { times: idle.times + blocked.times, balance: idle.balance.wrapping_add(*balance) })
        })
    }

    /// Leaves the running epoch, and opens the transport of the next.
    pub fn open_epoch(&mut self, assignment: EpochAssignment) -> io::Result<(Arc<Context>, Activities)> {
        self.halt();
        let (job, epoch) = (self.job.clone(), assignment.epoch);
        let on_loss = move |member, detail| {
            (job.report)(Report::Interrupted(epoch, Interruption::Peer { member: member as u32, detail }));
        };
        let transport =
            Transport::open(&assignment, self.cores, self.listener.connector.clone(), Box::new(on_loss))?;
        self.listener.route_to(&transport);
        self.activities = transport.local.iter().map(|rank| (rank, Arc::default())).collect();
        let job = self.job.clone();
        let (checkpoint_request, progress) = (Mutex::new(assignment.checkpoint), Mutex::default());
        let context = Arc::new(Context { job, assignment, transport, checkpoint_request, progress });
        (self.context, self.began) = (Some(context.clone()), Instant::now());
        Ok((context, self.activities.clone()))
    }

    fn begin(&mut self, assignment: EpochAssignment) -> io::Result<()> {
        let Some(engine) = self.engine.clone() else { return Ok(()) };
        let (context, activities) = self.open_epoch(assignment)?;
        let (previous, cache) = (self.supervisor.take(), self.cache.clone());
        self.supervisor = Some(program_thread("supervisor").spawn(move || {
            // The old ranks must free their memory before the new ranks allocate theirs.
            previous.map(JoinHandle::join);
            if context.transport.local.check().is_ok()
                && let Err(error) = supervise(&context, &activities, &engine, &cache)
            {
                // Only a process that is out of threads or memory gets here, and it cannot serve the job.
                tracing::error!(
                    "cannot get a thread or memory for a rank: {error}; use fewer ranks per container"
                );
                std::process::exit(1);
            }
        })?);
        Ok(())
    }
}

impl Executor for RankExecutor {
    fn handle(&mut self, command: WorkerCommand) -> io::Result<()> {
        match command {
            WorkerCommand::Begin(assignment) => self.begin(*assignment)?,
            WorkerCommand::Halt | WorkerCommand::Exit => self.halt(),
            WorkerCommand::Checkpoint(epoch, request) => {
                if let Some(context) = self.context.as_ref().filter(|it| it.assignment.epoch == epoch) {
                    *context.checkpoint_request.lock() = Some(request);
                }
            }
            WorkerCommand::Committed(committed) => self.cache.retain(|_, id| id.number >= committed.number),
            WorkerCommand::Probe(epoch) => (self.job.report)(Report::Probed(epoch, self.probe())),
            WorkerCommand::Heartbeat | WorkerCommand::Peers(..) | WorkerCommand::Tasks(_) => {}
        }
        Ok(())
    }

    fn heartbeat(&self) -> Heartbeat {
        let superstep = |activity: &Activity| activity.superstep.load(Ordering::Relaxed);
        let slowest = self.activities.iter().map(|(_, activity)| activity).min_by_key(|it| superstep(it));
        let Some((context, slowest)) = self.context.as_ref().zip(slowest) else {
            return Heartbeat::default();
        };
        let mut heartbeat = Heartbeat {
            epoch: context.assignment.epoch,
            superstep: superstep(slowest),
            checkpoint: slowest.checkpoint.load(Ordering::Relaxed),
            phase: common_phase(&self.activities, slowest),
            progress: context.progress.lock().clone(),
            seconds: self.began.elapsed().as_secs_f64(),
            bytes_sent: context.transport.network_use().bytes,
            idle: self.idle(|_| {}),
            ..Heartbeat::default()
        };
        for (rank, activity) in &self.activities {
            let stalled = activity.blocked.lock().stalled.filter(|(since, _)| since.elapsed() > MIN_STALL);
            heartbeat.waiting.extend(stalled.map(|(_, call)| (*rank as u32, call.into())));
            heartbeat.waited.push((*rank as u32, activity.waited.read().as_secs_f64()));
            add_counters(&mut heartbeat.counters, activity.counters.lock().clone());
            activity.wants_counters.store(true, Ordering::Relaxed);
        }
        heartbeat
    }

    fn introduction(&self) -> (SocketAddr, Vec<u32>) {
        (self.listener.address, self.activities.iter().map(|&(rank, _)| rank as u32).collect())
    }
}

impl Drop for RankExecutor {
    fn drop(&mut self) {
        self.halt();
    }
}

/// The phase of the container's slowest rank, or `Finish` once any rank is finishing. By then the last stage
/// has ended for the other ranks too, and they only wait for a core.
fn common_phase(activities: &Activities, slowest: &Activity) -> RankPhase {
    let mut phases = activities.iter().map(|(_, activity)| activity.phase.lock().clone());
    phases.find(|phase| *phase == RankPhase::Finish).unwrap_or_else(|| slowest.phase.lock().clone())
}

/// The shared memory for the heaps of one host's ranks, unless the job wants none. Every container of the host
/// maps all of it, and YARN counts the part that a container has touched against that container's limit.
fn heap_bytes(options: &RunOptions) -> Option<usize> {
    const MAX_BYTES: usize = 128 << 20;
    let by_limit = options.memory_mb.map_or(MAX_BYTES, |limit| ((limit as usize) << 20) / 16);
    (!options.tcp_only).then_some(by_limit.min(MAX_BYTES))
}

/// Finds the container's host, and makes its ranks. Returns none of them if the epoch ends first.
pub(crate) fn make_ranks(
    context: &Arc<Context>,
    activities: &Activities,
    cache: &Arc<SnapshotCache>,
) -> io::Result<Option<Vec<Rank>>> {
    let Some(host) = context.transport.join_host(heap_bytes(&context.job.spec.run))? else { return Ok(None) };
    let (uploads, to_upload) = mpsc::channel();
    let uploading = context.clone();
    program_thread("upload").spawn(move || upload_all(&uploading, to_upload))?;
    let rank = |(number, activity): &(usize, Arc<Activity>)| {
        Rank::new(*number, context.clone(), host.clone(), activity.clone(), cache.clone(), uploads.clone())
    };
    Ok(Some(activities.iter().map(rank).collect()))
}

/// Runs an epoch's ranks, and reports if all of them finish.
fn supervise(
    context: &Arc<Context>,
    activities: &Activities,
    engine: &Engine,
    cache: &Arc<SnapshotCache>,
) -> io::Result<()> {
    let restore = context.assignment.restore.as_ref();
    cache.retain(|rank, id| {
        restore.is_some_and(|restore| restore.id == id && restore.files.contains_key(&rank))
    });
    let Some(ranks) = make_ranks(context, activities, cache)? else { return Ok(()) };
    let spawn = |rank: Rank| {
        let (number, engine) = (rank.comm.job_rank, engine.clone());
        Ok((number as u32, program_thread(format!("rank {number}")).spawn(move || rank.run(&engine))?))
    };
    let ranks = ranks.into_iter().map(spawn).collect::<io::Result<Vec<_>>>()?;
    let joined: Vec<_> = ranks.into_iter().map(|(rank, thread)| (rank, thread.join())).collect();
    let (mut supersteps, mut result, mut counters) = (0, None, BTreeMap::new());
    for (rank, outcome) in joined {
        let Ok(Some(finished)) = outcome else { return Ok(()) };
        supersteps = finished.supersteps;
        result = result.or(finished.result.map(|json| (rank, json)));
        add_counters(&mut counters, finished.counters);
    }
    (context.job.report)(Report::Finished { epoch: context.assignment.epoch, supersteps, result, counters });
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
