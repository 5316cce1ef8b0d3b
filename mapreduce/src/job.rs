//! One job with reducers, from its description to its end.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::batch::StoredStage;
use crate::block::Segment;
use crate::jobs::{Backend, Stage};
use crate::shuffle::Routing;
use crate::{Groups, Jobs, Key, Pairs, Sink, Task, Values};

type Map<'j, K, V> = dyn Fn(&mut Task, &mut Pairs<K, V>) -> Result<()> + Sync + 'j;

/// A job that has a map function, and runs once it has a reduce function.
#[must_use = "nothing runs until `reduce` is called"]
pub struct MapReduce<'j, 'a, K: ?Sized, V> {
    jobs: &'j mut Jobs<'a>,
    name: &'j str,
    maps: Result<Stage>,
    map: Box<Map<'j, K, V>>,
    routing: Routing<'j, K, V>,
}

enum MapOutput {
    Stored(Arc<StoredStage>),
    /// By reducer. Those of other ranks are empty.
    Resident(Vec<Vec<Segment>>),
}

impl<'j, 'a, K: Key + ?Sized, V: Serialize + DeserializeOwned> MapReduce<'j, 'a, K, V> {
    pub(crate) fn new(
        jobs: &'j mut Jobs<'a>,
        name: &'j str,
        maps: Result<Stage>,
        map: Box<Map<'j, K, V>>,
    ) -> Self {
        let routing = Routing { reducers: jobs.reducers(), partition: None, combine: None };
        MapReduce { jobs, name, maps, map, routing }
    }

    /// Folds each value into the total of the earlier ones with its key, within the map task. The reducer gets one
    /// such total for each time that a task's memory was full.
    pub fn combine(mut self, combine: impl Fn(&mut V, V) + Sync + 'j) -> Self {
        self.routing.combine = Some(Box::new(combine));
        self
    }

    /// Chooses each key's reducer, given their number. The default is a hash of the key.
    pub fn partition(mut self, partition: impl Fn(&K, usize) -> usize + Sync + 'j) -> Self {
        self.routing.partition = Some(Box::new(partition));
        self
    }

    /// Sets the number of reducers, whatever `--reducers` says.
    pub fn reducers(mut self, reducers: usize) -> Self {
        self.routing.reducers = reducers;
        self
    }

    /// Runs the job. `reduce` is called for each key, and within a reducer in ascending order.
    ///
    /// Cost: the pairs are written to the job directory and read once; on the iterative engine, one all-to-all.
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

    /// Like [`reduce`](Self::reduce), but calls its function once for each reducer, also for one without keys.
    pub fn reduce_groups<O: Sink>(
        self,
        reduce: impl Fn(&mut Task, &mut Groups<K, V>, &mut O) -> Result<()> + Sync,
    ) -> Result<O::Kept> {
        let MapReduce { jobs, name, maps, map, routing } = self;
        let (reducers, memory) = (routing.reducers, jobs.sort_memory());
        ensure!(reducers > 0, "{name} has no reducers; a job without them is `map_only`");
        let (maps, reduces) = (maps?, jobs.stage(format!("{name} (reduce)"), reducers)?);
        let map_into = |task: &mut Task, out: &mut (dyn Write + Send)| {
            let mut pairs = Pairs::new(&routing, memory, out, task.control.clone());
            map(task, &mut pairs)?;
            pairs.finish()
        };
        let mapped = match &mut jobs.backend {
            Backend::Batch(chain) => MapOutput::Stored(chain.run(maps, &|task, attempt| {
                let mut blob = attempt.blob();
                let index = map_into(task, &mut blob)?;
                blob.finish_with(&index)
            })?),
            Backend::InMemory(rank) => MapOutput::Resident(rank.shuffle(&maps, reducers, map_into)?),
        };
        // The map function owns its source, whose memory the reducers can use.
        drop(map);
        O::run(jobs, reduces, &|task, out| {
            let segments = match &mapped {
                MapOutput::Stored(stage) => stage.segments(task.index(), reducers)?,
                MapOutput::Resident(segments) => segments[task.index()].clone(),
            };
            let mut groups = Groups::new(segments, memory, &task.job.scratch, &task.control)?;
            reduce(task, &mut groups, out)
        })
    }
}
