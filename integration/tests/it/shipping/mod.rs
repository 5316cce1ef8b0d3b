//! What a job brings along: variables, files, archives and shared libraries.

mod files;
mod libraries;
mod refusals;

use crate::harness::Ended;

/// What the ranks of a `shell` job have printed, which must be the same in all.
#[track_caller]
fn printed(ended: &Ended) -> String {
    let mut all: Vec<String> = serde_json::from_value(ended.summary().result.unwrap()).unwrap();
    all.dedup();
    assert_eq!(all.len(), 1, "{ended}");
    all.remove(0)
}
