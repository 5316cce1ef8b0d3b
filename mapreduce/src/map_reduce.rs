//! Describing and running one MapReduce job, on either engine.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::batch::StoredTaskSet;
use crate::block::Segment;
use crate::jobs::Backend;
use crate::shuffle::Routing;
use crate::task::TaskSet;
use crate::{Groups, Jobs, Key, Pairs, Sink, Source, Task, Values};

type Map<'j, K, V> = dyn Fn(&mut Task, &mut Pairs<K, V>) -> Result<()> + Sync + 'j;

/// A job that has its map function, and may be configured further. [`reduce`](Self::reduce) runs it.
#[must_use = "nothing runs until `reduce` is called"]
pub struct MapReduce<'j, 'a, K: ?Sized, V> {
    jobs: &'j mut Jobs<'a>,
    name: &'j str,
    maps: Result<TaskSet>,
    map: Box<Map<'j, K, V>>,
    routing: Routing<'j, K, V>,
}

enum MapOutput {
    Stored(Arc<StoredTaskSet>),
    /// The segments, indexed by reducer. Reducers of other ranks have none.
    Resident(Vec<Vec<Segment>>),
}

impl<'a> Jobs<'a> {
    /// Describes a job by its map function, which is called once for each split of `source`.
    /// [`MapReduce::reduce`] runs the job.
    pub fn map<'j, S: Source + 'j, K: Key + ?Sized, V: Serialize + DeserializeOwned>(
        &'j mut self,
        name: &'j str,
        source: S,
        map: impl Fn(&mut Task, S::Split, &mut Pairs<K, V>) -> Result<()> + Sync + 'j,
    ) -> MapReduce<'j, 'a, K, V> {
        let maps = self.task_set_over(format!("{name} (map)"), &source);
        let map =
            move |task: &mut Task, pairs: &mut Pairs<K, V>| map(task, source.open(task.index())?, pairs);
        let routing = Routing { reducers: self.reducers(), partition: None, combine: None };
        MapReduce { jobs: self, name, maps, map: Box::new(map), routing }
    }

    /// Runs a job without reducers: `map` is called for each split of `source`, and writes to a [`Sink`].
    ///
    /// Cost: on the iterative engine, no superstep.
    pub fn map_only<S: Source, O: Sink>(
        &mut self,
        name: &str,
        source: S,
        map: impl Fn(&mut Task, S::Split, &mut O) -> Result<()> + Sync,
    ) -> Result<O::Kept> {
        let task_set = self.task_set_over(name.into(), &source)?;
        O::run(self, task_set, &|task, out| map(task, source.open(task.index())?, out))
    }
}

impl<'j, 'a, K: Key + ?Sized, V: Serialize + DeserializeOwned> MapReduce<'j, 'a, K, V> {
    /// Sets a combiner, which folds each value into the total for its key within the map task. A reducer may
    /// still get several totals from one task: one for each time that the task's memory filled up.
    pub fn combine(mut self, combine: impl Fn(&mut V, V) + Sync + 'j) -> Self {
        self.routing.combine = Some(Box::new(combine));
        self
    }

    /// Sets the partitioner, which maps a key and the number of reducers to a reducer. The default is a hash.
    pub fn partition(mut self, partition: impl Fn(&K, usize) -> usize + Sync + 'j) -> Self {
        self.routing.partition = Some(Box::new(partition));
        self
    }

    /// Sets the number of reducers, whatever `--reducers` says.
    pub fn reducers(mut self, reducers: usize) -> Self {
        self.routing.reducers = reducers;
        self
    }

    /// Runs the job. `reduce` is called once for each key, and each reducer sees its keys in ascending order.
    ///
    /// Cost: the pairs are written to storage and read once; on the iterative engine, one all-to-all.
    pub fn reduce<O: Sink>(
        self,
        reduce: impl Fn(&mut Task, &K, Values<V>, &mut O) -> Result<()> + Sync,
    ) -> Result<O::Kept> {
        self.reduce_groups(|task, groups, out| {
            while let Some((key, values)) = groups.next_group()? {
                reduce(task, &key, values, out)?;
            }
            Ok(())
        })
    }

    /// Like [`reduce`](Self::reduce), but calls `reduce` once per reducer, even for a reducer without keys.
    pub fn reduce_groups<O: Sink>(
        self,
        reduce: impl Fn(&mut Task, &mut Groups<K, V>, &mut O) -> Result<()> + Sync,
    ) -> Result<O::Kept> {
        let MapReduce { jobs, name, maps, map, routing } = self;
        let (reducers, memory) = (routing.reducers, jobs.sort_memory());
        ensure!(reducers > 0, "{name} has no reducers; a job without them is `map_only`");
        let (maps, reduces) = (maps?, jobs.task_set(format!("{name} (reduce)"), reducers)?);
        let map_into = |task: &mut Task, out: &mut (dyn Write + Send)| {
            let mut pairs = Pairs::new(&routing, memory, out, task.control.clone());
            map(task, &mut pairs)?;
            pairs.finish()
        };
        let mapped = match &mut jobs.backend {
            Backend::Batch(pass) => MapOutput::Stored(pass.run(maps, &|task, attempt| {
                let mut blob = attempt.blob();
                let index = map_into(task, &mut blob)?;
                blob.finish(Some(&index))
            })?),
            Backend::InMemory(rank) => MapOutput::Resident(rank.shuffle(&maps, reducers, map_into)?),
        };
        // The map function owns the source, so dropping it frees memory for the reducers.
        drop(map);
        O::run(jobs, reduces, &|task, out| {
            let segments = match &mapped {
                MapOutput::Stored(task_set) => task_set.segments(task.index(), reducers, &task.control)?,
                MapOutput::Resident(segments) => segments[task.index()].clone(),
            };
            let mut groups = Groups::new(segments, memory, &task.job.scratch, &task.control)?;
            reduce(task, &mut groups, out)
        })
    }
}
