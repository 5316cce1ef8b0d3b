//! Runs a vertex program's supersteps.

use clap::{ArgMatches, Args, Command, FromArgMatches};
use newt::{Comm, Result};
use serde::{Deserialize, Serialize};

use super::mail::{Inbox, Outbox};
use super::program::{Aggregate, Surroundings, Vertex, VertexProgram};
use crate::{Algorithm, Edges, Graph, Values, VertexId, VertexValue};

/// A [`VertexProgram`] as an [`Algorithm`].
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pregel<P>(pub P);

impl<P: Args> Args for Pregel<P> {
    fn augment_args(command: Command) -> Command {
        P::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        P::augment_args_for_update(command)
    }
}

impl<P: FromArgMatches> FromArgMatches for Pregel<P> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        P::from_arg_matches(matches).map(Pregel)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Vertices<V, M, A> {
    values: Vec<V>,
    /// The local indices of the vertices that have not voted to halt, in ascending order.
    active: Vec<u32>,
    inbox: Inbox<M>,
    #[serde(skip, default = "Outbox::default")]
    outbox: Outbox<M>,
    aggregated: A,
    supersteps: u64,
}

#[derive(Serialize)]
struct Summary<A> {
    supersteps: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    aggregate: Option<A>,
}

impl<P: VertexProgram> Algorithm for Pregel<P> {
    const EDGES: Edges = P::EDGES;
    const STATE_VERSION: u32 = P::STATE_VERSION;
    /// The source.
    type Fixed = Option<VertexId>;
    type State = Vertices<P::Value, P::Message, P::Aggregate>;

    fn validate(&self) -> Result<()> {
        self.0.validate()
    }

    fn start(&self, graph: &Graph, comm: &mut Comm) -> Result<(Self::Fixed, Self::State)> {
        let vertices = Vertices {
            values: vec![self.0.initial_value(); graph.owned().len()],
            active: graph.owned().map(|local| local as u32).collect(),
            inbox: Inbox { targets: Vec::new(), messages: Vec::new() },
            outbox: Outbox::default(),
            aggregated: P::Aggregate::default(),
            supersteps: 0,
        };
        Ok((self.0.source().map(|name| graph.source(comm, name)).transpose()?, vertices))
    }

    fn step(
        &self,
        graph: &Graph,
        &source: &Self::Fixed,
        state: &mut Self::State,
        comm: &mut Comm,
    ) -> Result<bool> {
        let Vertices { values, active, inbox, outbox, aggregated, supersteps } = state;
        let (program, mut aggregate) = (&self.0, P::Aggregate::default());
        let surroundings = &Surroundings {
            program,
            graph,
            source,
            superstep: *supersteps,
            aggregated: std::mem::take(aggregated),
        };
        outbox.prepare(graph, P::COMBINER);
        let (mut waiting, mut read) = (std::mem::take(active).into_iter().peekable(), 0);
        while let Some(next) = waiting.peek().into_iter().chain(inbox.targets.get(read)).copied().min() {
            waiting.next_if_eq(&next);
            let (local, count) =
                (next as usize, inbox.targets[read..].iter().take_while(|&&to| to == next).count());
            let value = &mut values[local - graph.owned().start];
            let mut vertex =
                Vertex { value, local, has_voted: false, surroundings, outbox, aggregate: &mut aggregate };
            program.compute(&mut vertex, &inbox.messages[read..read + count]);
            active.extend((!vertex.has_voted).then_some(next));
            read += count;
        }
        inbox.messages = Vec::new();
        for (hub, message) in graph.share_for_hubs(comm, std::mem::take(&mut outbox.of_hubs))? {
            outbox.spread(graph, hub, |edge| program.along_edge(&message, edge), P::COMBINER);
        }
        *inbox = outbox.deliver(graph, comm, P::COMBINER)?;
        let own = (!active.is_empty() || !inbox.targets.is_empty(), aggregate);
        let (goes_on, aggregate) = comm.all_reduce(own, |mut a, b| {
            a.1.merge(b.1);
            (a.0 | b.0, a.1)
        })?;
        (*aggregated, *supersteps) = (aggregate, *supersteps + 1);
        Ok(goes_on)
    }

    fn values(&self, _: &Graph, state: &Self::State) -> Result<Values> {
        P::Value::output(&state.values)
    }

    fn summary(&self, _: &Graph, state: &Self::State, _: &mut Comm) -> Result<impl Serialize> {
        let aggregate = (size_of::<P::Aggregate>() > 0).then(|| state.aggregated.clone());
        Ok(Summary { supersteps: state.supersteps, aggregate })
    }
}
