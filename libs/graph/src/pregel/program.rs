//! What a user writes, and what a vertex can do.

use newt::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::mail::{Combiner, Edge, Outbox};
use crate::{Edges, Graph, VertexId, VertexValue};

/// What each vertex of a graph does in a superstep. The type's fields are the program's own options.
///
/// In superstep 0 all vertices compute. In a later one, those compute that have messages or have not voted to halt.
/// The program ends when none is left. A superstep costs an all-to-all and an all-reduce, an all-gather more if the
/// graph has hubs, and time in proportion to the vertices that compute and the messages that they send.
pub trait VertexProgram: clap::Args + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Which edges lead to a vertex's neighbours.
    const EDGES: Edges = Edges::Weighted;
    /// Merges two messages for one vertex, so that a rank sends it at most one, and the vertex gets one. The order of
    /// merging depends on the number of ranks, and on nothing else. Without a combiner, a vertex gets its messages in
    /// the order of their senders' ids, and all of a superstep's messages must fit in memory.
    const COMBINER: Option<Combiner<Self::Message>> = None;
    /// Raise this number when a saved type changes, so that `resume` refuses older checkpoints.
    const STATE_VERSION: u32 = 1;

    /// What a vertex keeps between supersteps, and what the output shows.
    type Value: VertexValue + Clone + Serialize + DeserializeOwned + Send + Sync;
    /// What vertices send to each other. It arrives in the next superstep.
    type Message: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;
    /// What all vertices add up in a superstep, and all see in the next, or `()`.
    type Aggregate: Aggregate;

    /// Checks the options before anything is started.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// The vertex that `--source` names, if the program has that option. It is an error if the graph lacks it.
    fn source(&self) -> Option<&str> {
        None
    }

    /// The value of every vertex before superstep 0.
    fn initial_value(&self) -> Self::Value;

    /// One vertex's work in one superstep, with the messages that were sent to it in the one before.
    fn compute(&self, vertex: &mut Vertex<Self>, messages: &[Self::Message]);

    /// What a message of [`Vertex::send_to_neighbours`] becomes along one edge, or `None` to skip that edge. By default
    /// it is copied. This may run on another rank than `compute`, since a hub's edges are spread over all ranks.
    #[allow(unused_variables)]
    fn along_edge(&self, message: &Self::Message, edge: Edge) -> Option<Self::Message> {
        Some(message.clone())
    }
}

/// A value that the vertices of a superstep reduce together. The default is the value of no vertices.
///
/// Numbers are summed. For another operation, or for several aggregators, implement this for a struct.
pub trait Aggregate: Default + Clone + Serialize + DeserializeOwned + Send + Sync {
    /// Merges the contributions of later vertices into this value.
    fn merge(&mut self, later: Self);
}

impl Aggregate for () {
    fn merge(&mut self, (): ()) {}
}

macro_rules! sums {
    ($($type:ty),*) => {$(
        impl Aggregate for $type {
            fn merge(&mut self, later: Self) {
                *self += later;
            }
        }
    )*};
}

sums!(f64, i64, u64);

/// A vertex while it computes.
pub struct Vertex<'a, P: VertexProgram> {
    /// The vertex's value.
    pub value: &'a mut P::Value,
    pub(super) local: usize,
    pub(super) has_voted: bool,
    pub(super) surroundings: &'a Surroundings<'a, P>,
    pub(super) outbox: &'a mut Outbox<P::Message>,
    pub(super) aggregate: &'a mut P::Aggregate,
}

/// What is the same for all vertices of a superstep.
pub(super) struct Surroundings<'a, P: VertexProgram> {
    pub program: &'a P,
    pub graph: &'a Graph,
    pub source: Option<VertexId>,
    pub superstep: u64,
    pub aggregated: P::Aggregate,
}

impl<P: VertexProgram> Vertex<'_, P> {
    /// This vertex's id.
    pub fn id(&self) -> VertexId {
        self.surroundings.graph.id(self.local)
    }

    /// Whether this is the vertex of [`VertexProgram::source`].
    pub fn is_source(&self) -> bool {
        self.surroundings.source == Some(self.id())
    }

    /// The number of this vertex's neighbours.
    pub fn degree(&self) -> u64 {
        self.surroundings.graph.degree(self.local)
    }

    /// The number of the graph's vertices. Their ids are the numbers below it.
    pub fn vertex_count(&self) -> u64 {
        self.surroundings.graph.vertex_count()
    }

    /// The number of this superstep, from 0.
    pub fn superstep(&self) -> u64 {
        self.surroundings.superstep
    }

    /// Sends a message along each of this vertex's edges, through [`VertexProgram::along_edge`].
    pub fn send_to_neighbours(&mut self, message: P::Message) {
        let Surroundings { program, graph, .. } = *self.surroundings;
        if graph.is_hub(self.local) {
            self.outbox.of_hubs.push((self.local, message));
        } else {
            self.outbox.spread(graph, self.local, |edge| program.along_edge(&message, edge), P::COMBINER);
        }
    }

    /// Sends a message to any vertex. An id that no vertex has fails the job.
    pub fn send(&mut self, to: VertexId, message: P::Message) {
        self.outbox.direct.push((to, (2 * self.id().0 + 1, message)));
    }

    /// Contributes to this superstep's aggregate. That of the last superstep is in the job's result.
    pub fn aggregate(&mut self, contribution: P::Aggregate) {
        self.aggregate.merge(contribution);
    }

    /// The aggregate of the superstep before.
    pub fn aggregated(&self) -> &P::Aggregate {
        &self.surroundings.aggregated
    }

    /// Stops computing until a message arrives.
    pub fn vote_to_halt(&mut self) {
        self.has_voted = true;
    }
}
