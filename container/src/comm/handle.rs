//! The fields of [`Comm`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use newt_protocol::SavedFiles;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use super::call::Alias;
use super::progress::SharedEndpoint;
use crate::CommError;
use crate::collective::Members;
use crate::context::{Activity, Context};
use crate::inbox::{Inbox, Outbox};
use crate::transport::{Endpoint, Host};

/// The runtime's own state for a rank, which is checkpointed and rolled back with the program's state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RuntimeState {
    pub superstep: u64,
    pub inbox: Inbox,
    pub random: Xoshiro256PlusPlus,
    pub counters: BTreeMap<String, u64>,
    pub saved_files: BTreeSet<String>,
    /// The saved files' fingerprints. They are stored in the manifest, where the coordinator reads them.
    #[serde(skip)]
    pub fingerprints: SavedFiles,
}

impl RuntimeState {
    fn new(rank: usize, seed: u64) -> RuntimeState {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        (0..rank).for_each(|_| random.jump());
        let inbox = Inbox { receiver: rank as u32, batches: Vec::new() };
        let (counters, saved_files, fingerprints) = Default::default();
        RuntimeState { superstep: 0, inbox, random, counters, saved_files, fingerprints }
    }
}

/// A rank's state of communication within one group. A subgroup's lasts for a stage, so no checkpoint has it.
pub(super) struct Scope {
    pub members: Arc<Members>,
    /// The number of the group's latest collective. For the whole job, that is the superstep.
    pub sequence: u64,
    /// The number of barriers that have delivered messages.
    pub deliveries: u64,
    pub outbox: Outbox,
    /// A subgroup's inbox. That of the whole job is in the `RuntimeState`.
    pub inbox: Inbox,
    /// The bytes that count against the window of `broadcast_slice`.
    pub broadcast_bytes: usize,
}

impl Scope {
    pub fn new(members: Members) -> Scope {
        let inbox = Inbox { receiver: members.own_index as u32, batches: Vec::new() };
        let (sequence, deliveries, outbox, broadcast_bytes) = Default::default();
        Scope { members: Arc::new(members), sequence, deliveries, outbox, inbox, broadcast_bytes }
    }
}

/// A rank's communicator: its access to the other ranks, the input, random numbers and the user.
///
/// A *rank* is one participant in a BSP program. A *collective*, such as [`barrier`](Self::barrier), is a
/// call that all ranks make together, and counts as one *superstep*. Every rank must call the same
/// collectives in the same order. Otherwise the job fails with a message that says which ranks differ. The
/// same holds if ranks wait for each other in any other way, so no sequence of calls hangs.
///
/// Costs are given in *frames* (messages of the transport) and *all-reduces*. An all-reduce goes within each
/// host first, through shared memory. Among H hosts, it then takes log2(H) frames from each, one after the other.
pub struct Comm {
    /// This rank's number within the whole job.
    pub(crate) job_rank: usize,
    pub(crate) context: Arc<Context>,
    pub(crate) state: RuntimeState,
    pub(super) host: Arc<Host>,
    pub(super) activity: Arc<Activity>,
    pub(super) endpoint: SharedEndpoint,
    /// The group that calls apply to.
    pub(super) scope: Scope,
    /// The other groups that this stage has used, by their ids.
    pub(super) other_scopes: BTreeMap<u64, Scope>,
    /// The superstep that ended the previous stage.
    pub(super) stage_start: u64,
    /// The number of the latest request, and for each request that is still open, the call that made it.
    pub(super) last_request: u64,
    pub(super) open_requests: BTreeMap<u64, &'static str>,
    pub(super) has_warned_of_timing: bool,
    pub(super) alias: Alias,
    /// The superstep at which `--chaos` or a test wants a crash, and whether the process is to survive it.
    pub(super) crash_at: u64,
    pub(crate) simulates_crash: bool,
    /// Why the ranks are out of step, if they are. They cannot get back, so every later call fails too.
    pub(super) broken: OnceLock<CommError>,
}

impl Comm {
    pub(crate) fn new(rank: usize, context: Arc<Context>, host: Arc<Host>, activity: Arc<Activity>) -> Comm {
        Comm {
            job_rank: rank,
            state: RuntimeState::new(rank, context.job.spec.seed),
            activity,
            endpoint: SharedEndpoint::new(Endpoint::new(rank, context.transport.clone(), host.clone())),
            scope: Scope::new(Members::of_job(&host, rank, context.transport.local.ranks())),
            other_scopes: BTreeMap::new(),
            stage_start: 0,
            last_request: 0,
            open_requests: BTreeMap::new(),
            has_warned_of_timing: false,
            alias: Alias::default(),
            crash_at: context.assignment.crash_at.unwrap_or(u64::MAX),
            simulates_crash: false,
            broken: OnceLock::new(),
            context,
            host,
        }
    }

    /// This rank's number, from 0. [Within a group](Self::within), it is the rank's position in the group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.scope.members.own_index
    }

    /// The number of ranks. It stays the same however many containers the job has.
    /// [Within a group](Self::within), it is the group's size.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.scope.members.size
    }

    /// The number of supersteps so far. Each collective of all ranks is one, and so is the end of each stage.
    pub fn superstep(&self) -> u64 {
        self.state.superstep
    }

    /// Fails if a peer was lost. Call this regularly in a long computation, so that recovery need not wait.
    #[inline]
    pub fn check(&self) -> Result<(), CommError> {
        self.broken.get().map_or_else(|| self.context.transport.local.check(), |error| Err(error.clone()))
    }

    /// Whether a simulated crash has happened.
    pub(crate) fn has_crashed(&self) -> bool {
        matches!(self.broken.get(), Some(CommError::Interrupted))
    }

    #[inline]
    pub(super) fn check_rank(&self, rank: usize) -> Result<(), CommError> {
        if rank < self.ranks() { Ok(()) } else { Err(CommError::NoSuchRank { rank, ranks: self.ranks() }) }
    }

    /// Makes every later call fail, for an error after which the other ranks would wait for this one in vain.
    #[cold]
    pub(super) fn break_with(&self, error: CommError) -> CommError {
        if !matches!(error, CommError::Interrupted) {
            self.broken.get_or_init(|| CommError::Mismatch(error.to_string()));
        }
        error
    }

    /// Makes another group, which this stage has used, the one that calls apply to.
    pub(super) fn switch_to(&mut self, group: u64) {
        if let Some(scope) = self.other_scopes.remove(&group) {
            let left = std::mem::replace(&mut self.scope, scope);
            self.other_scopes.insert(left.members.id, left);
        }
    }
}
