//! MapReduce jobs that return a small value from every split to the program.

use anyhow::Context;
use newt::Result;
use newt::mapreduce::{Jobs, Pairs, Records, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Maps every split to a value, in one map-only job, and returns the values in split order.
pub fn gather<S: Source, T: Serialize + DeserializeOwned + Send + Sync>(
    jobs: &mut Jobs,
    name: &str,
    source: S,
    map: impl Fn(S::Split) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let values = jobs.map_only(name, source, |_, split, out: &mut Records<T>| out.push(map(split)?))?;
    jobs.collect(&values)
}

/// Maps every split to a value, and merges the values in split order, in one job with one reducer.
pub fn fold<S: Source, T: Serialize + DeserializeOwned + Send + Sync>(
    jobs: &mut Jobs,
    name: &str,
    source: S,
    map: impl Fn(S::Split) -> T + Sync,
    merge: impl Fn(T, T) -> T + Sync,
) -> Result<T> {
    let total = jobs
        .map(name, source, |_, split, out: &mut Pairs<(), T>| out.emit(&(), map(split)))
        .reducers(1)
        .reduce(|_, (), values, out: &mut Records<Option<T>>| out.push(values.reduce(&merge)))?;
    jobs.collect(&total)?.pop().flatten().with_context(|| format!("{name} has no splits"))
}
