//! Vertex programs, as in Pregel.

mod mail;
mod program;
mod superstep;

use std::any::type_name;
use std::process::ExitCode;

use newt::Programs;

pub use self::mail::Edge;
pub use self::program::{Aggregate, Vertex, VertexProgram};
pub use self::superstep::Pregel;
use crate::GraphJob;

/// Runs an executable that has one vertex program, with the options of [`GraphInput`](crate::GraphInput) and its own.
/// Beside other programs, add it with `Programs::bsp::<GraphJob<Pregel<P>>>`.
pub fn main<P: VertexProgram>() -> ExitCode {
    let name =
        type_name::<P>().split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or_default();
    Programs::new().bsp::<GraphJob<Pregel<P>>>(&name.to_lowercase()).main()
}
