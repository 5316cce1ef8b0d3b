//! Collectives that give all ranks the result of one rank.

use anyhow::anyhow;
use newt::{Comm, Result, StorageError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The value of the lowest rank that has one, on every rank.
///
/// Cost: one all-reduce.
pub fn first_of_ranks<T: Serialize + DeserializeOwned>(
    comm: &mut Comm,
    mine: Option<T>,
) -> Result<Option<T>> {
    let mine = mine.map(|value| (comm.rank(), value));
    let first = comm.all_reduce(mine, |a, b| a.into_iter().chain(b).min_by_key(|(rank, _)| *rank))?;
    Ok(first.map(|(_, value)| value))
}

/// Gives every rank the outcome of work that rank 0 does.
///
/// Cost: one broadcast.
pub fn on_first_rank<T: Serialize + DeserializeOwned>(
    comm: &mut Comm,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let outcome = match (comm.rank() == 0).then(work) {
        // A storage error keeps its type, since the runtime recovers from an outage.
        Some(Err(error)) if StorageError::find(error.as_ref()).is_some() => return Err(error),
        outcome => outcome.map(|outcome| outcome.map_err(|error| format!("{error:#}"))),
    };
    comm.broadcast(0, outcome)?.map_err(|message: String| anyhow!(message))
}
