//! Graphs that are spread over a job's ranks, and programs on them.
//!
//! A [`VertexProgram`] says what one vertex does in one superstep, as in Pregel, and [`main`] makes it an executable.
//! This one gives each vertex the number of edges that lead to it:
//!
//! ```no_run
//! use newt::prelude::*;
//! use newt_graph::{Edges, Vertex, VertexProgram};
//!
//! #[derive(Args, Serialize, Deserialize)]
//! struct InDegree {}
//!
//! impl VertexProgram for InDegree {
//!     const EDGES: Edges = Edges::Outgoing;
//!     const COMBINER: Option<fn(u64, u64) -> u64> = Some(|a, b| a + b);
//!     type Value = u64;
//!     type Message = u64;
//!     type Aggregate = ();
//!
//!     fn initial_value(&self) -> u64 {
//!         0
//!     }
//!
//!     fn compute(&self, vertex: &mut Vertex<Self>, messages: &[u64]) {
//!         if vertex.superstep() == 0 {
//!             vertex.send_to_neighbours(1);
//!         }
//!         *vertex.value = messages.iter().sum();
//!         vertex.vote_to_halt();
//!     }
//! }
//!
//! fn main() -> ExitCode {
//!     newt_graph::main::<InDegree>()
//! }
//! ```
//!
//! An [`Algorithm`] works on a rank's whole part of the [`Graph`] instead, as those in [`algorithms`] do.

pub mod algorithms;
mod exchange;
mod graph;
mod job;
mod local;
mod names;
mod pregel;
mod read;
mod timing;
mod values;

pub use graph::{Graph, VertexId};
pub use job::{Algorithm, GraphJob};
pub use names::VertexName;
pub use pregel::{Aggregate, Edge, Pregel, Vertex, VertexProgram, main};
pub use read::{Edges, GraphInput};
pub use timing::Timing;
pub use values::{Values, VertexValue};
