//! What becomes of an old output that `--overwrite` has moved aside.

use newt_storage::{Location, Storage};

/// Disposes of the old output at `replaced`, if there is one, so that the directory which holds it may be removed.
///
/// If no new output has come to `target`, the old one goes back there. Otherwise it goes to the trash, where that is
/// on. If the trash does not take it, it stays beside the target, as Hadoop's shell would not delete it either.
pub fn settle_replaced(
    storage: &Storage,
    replaced: &Location,
    target: &Location,
    job_id: &str,
) -> newt_storage::Result<()> {
    match storage.rename(replaced, target) {
        Err(error) if error.is_already_exists() && storage.stat(replaced)?.is_some() => {}
        Err(error) if !error.is_not_found() && !error.is_already_exists() => return Err(error),
        _ => return Ok(()),
    }
    match storage.move_to_trash(replaced, target) {
        Err(error) if !error.is_transient() => {
            let beside = target.join(format!("../{}.replaced-by-{job_id}", target.name()));
            tracing::warn!("the old output is kept as {beside}, since the trash does not take it: {error}");
            storage.rename(replaced, &beside)
        }
        outcome => outcome.map(drop),
    }
}
