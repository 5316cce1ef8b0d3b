//! Shortest paths as a vertex program.

use newt::prelude::*;
use newt_graph::{Edge, Vertex, VertexProgram};

/// Finds the length of the shortest path from one vertex to each other
#[derive(Args, Serialize, Deserialize)]
struct ShortestPaths {
    /// The vertex to start from
    #[arg(long)]
    source: String,
}

impl VertexProgram for ShortestPaths {
    const COMBINER: Option<fn(f64, f64) -> f64> = Some(f64::min);
    type Value = f64;
    type Message = f64;
    type Aggregate = ();

    fn source(&self) -> Option<&str> {
        Some(&self.source)
    }

    fn initial_value(&self) -> f64 {
        f64::INFINITY
    }

    fn compute(&self, vertex: &mut Vertex<Self>, messages: &[f64]) {
        let offer = if vertex.is_source() { Some(0.0) } else { messages.first().copied() };
        if let Some(distance) = offer.filter(|distance| distance < vertex.value) {
            *vertex.value = distance;
            vertex.send_to_neighbours(distance);
        }
        vertex.vote_to_halt();
    }

    fn along_edge(&self, distance: &f64, edge: Edge) -> Option<f64> {
        Some(distance + edge.weight)
    }
}

fn main() -> ExitCode {
    newt_graph::main::<ShortestPaths>()
}
