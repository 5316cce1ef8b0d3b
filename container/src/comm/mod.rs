//! [`Comm`], a rank's handle on the job. This file has its fields, and the submodules have its methods.

mod arrivals;
mod call;
mod collectives;
mod exchange;
mod messages;
mod services;
mod superstep;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use newt_protocol::SavedFiles;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use self::arrivals::Arrivals;
pub use self::messages::Tagged;
use crate::context::{Activity, Context};
use crate::inbox::Outbox;
use crate::transport::Transport;
use crate::{CommError, Inbox};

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

/// A rank's communicator: its access to the other ranks, the input, random numbers and the user.
///
/// A *rank* is one participant in a BSP program. A *collective*, such as [`barrier`](Self::barrier), is a
/// call that all ranks make together, and counts as one *superstep*. Every rank must call the same
/// collectives in the same order. Otherwise the job fails with a message that says which ranks differ.
///
/// Costs are given in *frames* (network messages) and *all-reduces*. Among P containers, an all-reduce takes
/// log2(P) frames from each, one after the other. Within a container it takes a few writes to shared memory.
pub struct Comm {
    rank: usize,
    transport: Arc<Transport>,
    pub(crate) context: Arc<Context>,
    pub(crate) state: RuntimeState,
    outbox: Outbox,
    arrivals: Arrivals,
    /// The numbers of inline all-reduces, general all-reduces and message deliveries so far in this epoch.
    inline_sequence: u64,
    general_sequence: u64,
    deliveries: u64,
    /// The superstep at which `--chaos` or a test wants a crash, and the function that causes the crash.
    crash_at: u64,
    pub(crate) crash: fn(),
    /// How the ranks disagreed, if they did. They cannot get back in step, so every later call fails too.
    mismatch: Option<String>,
}

impl Comm {
    pub(crate) fn new(rank: usize, context: Arc<Context>, activity: Arc<Activity>) -> Comm {
        Comm {
            rank,
            transport: context.transport.clone(),
            state: RuntimeState::new(rank, context.job.spec.seed),
            outbox: Outbox::default(),
            arrivals: Arrivals { rank, activity, ..Arrivals::default() },
            inline_sequence: 0,
            general_sequence: 0,
            deliveries: 0,
            crash_at: context.assignment.crash_at.unwrap_or(u64::MAX),
            crash: crate::threads::crash,
            mismatch: None,
            context,
        }
    }

    /// This rank's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks. It stays the same however many containers the job has.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.transport.local.ranks()
    }

    /// The number of supersteps so far. Each collective is one, and so is the end of each stage.
    pub fn superstep(&self) -> u64 {
        self.state.superstep
    }

    /// Fails if a peer was lost. Call this regularly in a long computation, so that recovery need not wait.
    #[inline]
    pub fn check(&self) -> Result<(), CommError> {
        match &self.mismatch {
            Some(message) => Err(CommError::Mismatch(message.clone())),
            None => self.transport.local.check(),
        }
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.state.superstep >= self.crash_at
    }

    #[inline]
    fn check_rank(&self, rank: usize) -> Result<(), CommError> {
        if rank < self.ranks() { Ok(()) } else { Err(CommError::NoSuchRank { rank, ranks: self.ranks() }) }
    }
}
