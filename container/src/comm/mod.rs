//! A rank's handle on the job.

mod call;
mod collectives;
mod exchange;
mod meeting;
mod messages;
mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use newt_protocol::SavedFiles;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use self::meeting::Arrivals;
use self::messages::Outbox;
pub use self::messages::Tagged;
use crate::context::{Activity, Context};
use crate::fabric::Fabric;
use crate::{CommError, Inbox};

/// What the runtime keeps for a rank, and rolls back with the program's state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub superstep: u64,
    pub inbox: Inbox,
    pub random: Xoshiro256PlusPlus,
    pub counters: BTreeMap<String, u64>,
    pub saved_files: BTreeSet<String>,
    /// Of the saved files. A checkpoint keeps them in its manifest, where the coordinator can read them.
    #[serde(skip)]
    pub fingerprints: SavedFiles,
}

impl Ledger {
    fn new(rank: usize, seed: u64) -> Ledger {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        (0..rank).for_each(|_| random.jump());
        let inbox = Inbox { receiver: rank as u32, batches: Vec::new() };
        let (counters, saved_files, fingerprints) = Default::default();
        Ledger { superstep: 0, inbox, random, counters, saved_files, fingerprints }
    }
}

/// A rank's way to the other ranks, its input, its random numbers and the user.
///
/// Every rank must call the same collectives in the same order; where they do not, the job ends with a message
/// that names them. Each collective is one superstep.
///
/// The costs below count P containers. A *round* is one all-reduce among them: log2(P) frames from each, one
/// after the other. Within a container it is a few writes to shared memory.
pub struct Comm {
    rank: usize,
    fabric: Arc<Fabric>,
    pub(crate) context: Arc<Context>,
    pub(crate) ledger: Ledger,
    outbox: Outbox,
    arrivals: Arrivals,
    /// The glances, rounds and deliveries of this epoch so far.
    glances: u64,
    rounds: u64,
    deliveries: u64,
    crash_at: u64,
    /// Once ranks have disagreed, they are out of step for good.
    mismatch: Option<String>,
}

impl Comm {
    pub(crate) fn new(rank: usize, context: Arc<Context>, activity: Arc<Activity>) -> Comm {
        Comm {
            rank,
            fabric: context.fabric.clone(),
            ledger: Ledger::new(rank, context.job.spec.seed),
            outbox: Outbox::default(),
            arrivals: Arrivals::new(rank, activity),
            glances: 0,
            rounds: 0,
            deliveries: 0,
            crash_at: context.plan.crash_at.unwrap_or(u64::MAX),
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
        self.fabric.ranks()
    }

    /// The supersteps so far: collectives and stage ends.
    pub fn superstep(&self) -> u64 {
        self.ledger.superstep
    }

    /// Fails if a peer was lost. Call it now and then in a long computation, so that recovery need not wait.
    #[inline]
    pub fn check(&self) -> Result<(), CommError> {
        match &self.mismatch {
            Some(message) => Err(CommError::Mismatch(message.clone())),
            None => self.fabric.check(),
        }
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.ledger.superstep >= self.crash_at
    }

    #[inline]
    fn check_rank(&self, rank: usize) -> Result<(), CommError> {
        if rank < self.ranks() { Ok(()) } else { Err(CommError::NoSuchRank { rank, ranks: self.ranks() }) }
    }
}
