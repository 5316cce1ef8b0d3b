//! Simulated time, and the state that all parts of the model share.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use newt_protocol::{Epoch, Event, Summary};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::checks::InjectedFaults;
use crate::cluster::Cluster;
use crate::master::Master;
use crate::program::Run;
use crate::setup::Setup;
use crate::storage::Storage;
use crate::workers::Worker;

/// Simulated time.
pub type Millis = u64;
pub const SECOND: Millis = 1000;
/// How long a job may take once nothing goes wrong any more.
const MAX_TIME_AFTER_FAULTS: Millis = 1800 * SECOND;

pub struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn range(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0.random_range(range)
    }

    pub fn one_in(&mut self, count: u64) -> bool {
        self.range(1..=count) == 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.range(0..=choices.len() as u64 - 1) as usize]
    }
}

type Callback = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub setup: Setup,
    pub random: Random,
    pub now: Millis,
    queue: BTreeMap<(Millis, u64), Callback>,
    scheduled: u64,
    /// Every ApplicationMaster that was ever started. The last one is in charge.
    pub masters: Vec<Master>,
    pub cluster: Cluster,
    /// One for each container ever granted, whose name is its index here.
    pub workers: Vec<Worker>,
    pub runs: BTreeMap<Epoch, Run>,
    pub storage: Storage,
    pub injected: InjectedFaults,
    /// The faults that occurred and the situations that arose.
    pub seen: BTreeSet<String>,
    pub log: Vec<(Millis, Event)>,
    pub outcome: Option<Summary>,
    pub is_traced: bool,
}

impl World {
    pub fn new(setup: Setup, seed: u64) -> World {
        let mut world = World {
            cluster: Cluster::new(setup.capacity),
            setup,
            random: Random::new(!seed),
            now: 0,
            queue: BTreeMap::new(),
            scheduled: 0,
            masters: Vec::new(),
            workers: Vec::new(),
            runs: BTreeMap::new(),
            storage: Storage::default(),
            injected: InjectedFaults::default(),
            seen: BTreeSet::new(),
            log: Vec::new(),
            outcome: None,
            is_traced: false,
        };
        world.after(0, World::start_master);
        world.after(0, World::check_held_containers);
        world.schedule_faults();
        world
    }

    pub fn after(&mut self, delay: Millis, callback: impl FnOnce(&mut World) + 'static) {
        self.scheduled += 1;
        self.queue.insert((self.now + delay, self.scheduled), Box::new(callback));
    }

    pub fn within(&mut self, delay: RangeInclusive<Millis>, callback: impl FnOnce(&mut World) + 'static) {
        let delay = self.random.range(delay);
        self.after(delay, callback);
    }

    pub fn note(&mut self, what: &str) {
        self.trace(format_args!("** {what}"));
        if !self.seen.contains(what) {
            self.seen.insert(what.into());
        }
    }

    pub fn trace(&self, line: std::fmt::Arguments) {
        if self.is_traced {
            println!("{:9.3} {line}", self.now as f64 / 1000.0);
        }
    }

    /// Lets time pass, unless the job ends first.
    pub fn run_until(&mut self, time: Millis) {
        while self.outcome.is_none()
            && let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= time)
        {
            self.now = next.key().0;
            next.remove()(self);
        }
        if self.outcome.is_none() {
            self.now = time;
        }
    }

    pub fn finish(&mut self) -> Summary {
        self.run_until(self.now.max(self.setup.healed_at) + MAX_TIME_AFTER_FAULTS);
        self.outcome.clone().expect("the job never ended")
    }
}
