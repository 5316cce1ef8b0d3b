//! MapReduce over data in a few large parts, such as the blocks of a matrix, with one record for each part.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::ensure;
use newt::Result;
use newt::mapreduce::{Dataset, Groups, Jobs, Pairs, Records, Source};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// How many small items travel as one value.
const BATCH_ITEMS: usize = 4096;

/// What a dataset or a shuffle can hold.
pub trait Record: Serialize + DeserializeOwned + Send + Sync {}

impl<T: Serialize + DeserializeOwned + Send + Sync> Record for T {}

/// Sends a value to a part.
pub type Emit<'a, M> = dyn FnMut(usize, M) -> Result<()> + 'a;

/// A dataset with one record in each part. Task `i` of a later job may read part `i` with [`Self::get`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Partitioned<T>(Dataset<T>);

/// The record of one part.
pub struct PartRef<T>(Arc<Vec<T>>);

impl<T> Deref for PartRef<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0[0]
    }
}

impl<T: Record> Partitioned<T> {
    /// The number of parts.
    pub fn parts(&self) -> usize {
        self.0.parts()
    }

    /// The record of a part. On the iterative engine the part must be one of this rank's.
    pub fn get(&self, part: usize) -> Result<PartRef<T>> {
        let records = self.0.open(part)?.load()?;
        ensure!(records.len() == 1, "part {part} has {} records instead of one", records.len());
        Ok(PartRef(records))
    }

    /// Makes each part's record in a map-only job. There are as many parts as reducers.
    pub fn from_fn(jobs: &mut Jobs, name: &str, make: impl Fn(usize) -> Result<T> + Sync) -> Result<Self> {
        let parts = 0..jobs.reducers();
        jobs.map_only(name, parts, |_, part, out: &mut Records<T>| out.push(make(part)?)).map(Partitioned)
    }

    /// Maps each part's record to a small value in a map-only job, and returns the values in part order.
    pub fn map_collect<U: Record>(
        &self,
        jobs: &mut Jobs,
        name: &str,
        map: impl Fn(&T) -> U + Sync,
    ) -> Result<Vec<U>> {
        Partitioned::from_fn(jobs, name, |part| Ok(map(&*self.get(part)?)))?.collect(jobs)
    }

    /// Every part's record, in part order.
    pub fn collect(&self, jobs: &mut Jobs) -> Result<Vec<T>> {
        jobs.collect(&self.0)
    }

    /// A job in which each part sends values to others. `build` gets a part's values in order, with their senders.
    pub fn exchange<M: Record>(
        jobs: &mut Jobs,
        name: &str,
        send: impl Fn(usize, &mut Emit<M>) -> Result<()> + Sync,
        build: impl Fn(usize, Vec<(usize, M)>) -> Result<T> + Sync,
    ) -> Result<Self> {
        let parts = 0..jobs.reducers();
        Self::shuffle(jobs, name, parts, |_, part, emit| send(part, emit), build)
    }

    /// Like [`Self::exchange`], for many small items.
    pub fn scatter<I: Record>(
        jobs: &mut Jobs,
        name: &str,
        send: impl Fn(usize, &mut Outbox<I>) -> Result<()> + Sync,
        build: impl Fn(usize, Vec<Vec<I>>) -> Result<T> + Sync,
    ) -> Result<Self> {
        let parts = 0..jobs.reducers();
        Self::scatter_from(jobs, name, parts, send, build)
    }

    /// Like [`Self::scatter`], with a sender for each split of `source`.
    pub fn scatter_from<S: Source, I: Record>(
        jobs: &mut Jobs,
        name: &str,
        source: S,
        send: impl Fn(S::Split, &mut Outbox<I>) -> Result<()> + Sync,
        build: impl Fn(usize, Vec<Vec<I>>) -> Result<T> + Sync,
    ) -> Result<Self> {
        let parts = jobs.reducers();
        Self::shuffle(
            jobs,
            name,
            source,
            |_, split, emit| Outbox::fill(parts, emit, |outbox| send(split, outbox)),
            |part, batches| build(part, batches.into_iter().map(|(_, batch)| batch).collect()),
        )
    }

    /// Like [`Self::exchange`], with a sender for each numbered split of `source`.
    pub fn shuffle<S: Source, M: Record>(
        jobs: &mut Jobs,
        name: &str,
        source: S,
        send: impl Fn(usize, S::Split, &mut Emit<M>) -> Result<()> + Sync,
        build: impl Fn(usize, Vec<(usize, M)>) -> Result<T> + Sync,
    ) -> Result<Self> {
        jobs.map(name, source, |task, split, out: &mut Pairs<usize, M>| {
            let sender = task.index();
            send(sender, split, &mut |part, value| out.emit_to(part, &sender, value))
        })
        .reduce_groups(|task, groups: &mut Groups<usize, M>, out: &mut Records<T>| {
            let mut received = Vec::new();
            while let Some((sender, values)) = groups.next_group()? {
                received.extend(values.map(|value| (*sender, value)));
            }
            out.push(build(task.index(), received)?)
        })
        .map(Partitioned)
    }
}

/// Collects items into a batch for each part, so that the shuffle handles few large values.
pub struct Outbox<'a, I> {
    batches: Vec<Vec<I>>,
    emit: &'a mut Emit<'a, Vec<I>>,
}

impl<I> Outbox<'_, I> {
    /// Lets `fill` push items for `parts` parts, and emits the items in batches.
    pub fn fill<R>(
        parts: usize,
        emit: &mut Emit<Vec<I>>,
        fill: impl FnOnce(&mut Outbox<I>) -> Result<R>,
    ) -> Result<R> {
        let mut outbox = Outbox { batches: (0..parts).map(|_| Vec::new()).collect(), emit };
        let outcome = fill(&mut outbox)?;
        for (part, batch) in outbox.batches.into_iter().enumerate().filter(|(_, batch)| !batch.is_empty()) {
            (outbox.emit)(part, batch)?;
        }
        Ok(outcome)
    }

    /// Sends an item to a part.
    #[inline]
    pub fn push(&mut self, part: usize, item: I) -> Result<()> {
        let batch = &mut self.batches[part];
        batch.push(item);
        if batch.len() == BATCH_ITEMS {
            (self.emit)(part, std::mem::replace(batch, Vec::with_capacity(BATCH_ITEMS)))?;
        }
        Ok(())
    }
}
