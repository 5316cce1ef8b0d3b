//! What the Python package builds on. Programs do not use it.

use anyhow::Result;
pub use newt_container::script::{Labelled, Part, ScriptRank, in_job};
use newt_protocol::ScriptSpec;

/// The only rank of a script that no job has started.
pub fn alone() -> Result<ScriptRank> {
    let mut spec = newt_client::local_spec("{}".into(), 1, 1)?;
    spec.launch.script = Some(ScriptSpec::default());
    newt_container::script::alone(spec, newt_client::user_storage()?)
}
