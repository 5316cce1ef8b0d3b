//! Collects a superstep's messages, and delivers them.

use anyhow::bail;
use newt::{Comm, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Graph, VertexId};

pub type Combiner<M> = fn(M, M) -> M;

/// An edge along which a message travels.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Edge {
    /// The vertex that sends.
    pub from: VertexId,
    /// The vertex that receives.
    pub to: VertexId,
    /// The weight, which is 1 unless the graph has weights.
    pub weight: f64,
}

/// The messages for a rank's vertices, sorted by the local index of their targets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Inbox<M> {
    pub targets: Vec<u32>,
    pub messages: Vec<M>,
}

/// It is empty between supersteps, and is only kept so that a small superstep need not make `combined` anew.
pub struct Outbox<M> {
    /// With a combiner, the message for each local index, and the local indices that have one.
    combined: Vec<Option<M>>,
    filled: Vec<u32>,
    /// The other messages, each with its target and its place in that target's messages: twice the sender's id, plus 1
    /// unless it follows an edge.
    pub direct: Vec<(VertexId, (u32, M))>,
    /// What hubs send to their neighbours.
    pub of_hubs: Vec<(usize, M)>,
}

impl<M> Default for Outbox<M> {
    fn default() -> Self {
        Outbox { combined: Vec::new(), filled: Vec::new(), direct: Vec::new(), of_hubs: Vec::new() }
    }
}

impl<M> Clone for Outbox<M> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<M: Serialize + DeserializeOwned + 'static> Outbox<M> {
    pub fn prepare(&mut self, graph: &Graph, combiner: Option<Combiner<M>>) {
        self.combined.resize_with(if combiner.is_some() { graph.local_count() } else { 0 }, || None);
    }

    #[inline(always)]
    fn combine(&mut self, to: usize, message: M, combiner: Combiner<M>) {
        let slot = &mut self.combined[to];
        *slot = Some(match slot.take() {
            Some(earlier) => combiner(earlier, message),
            None => {
                self.filled.push(to as u32);
                message
            }
        });
    }

    /// Sends a message along those edges of a vertex that this rank holds.
    #[inline(always)]
    pub fn spread(
        &mut self,
        graph: &Graph,
        local: usize,
        along: impl Fn(Edge) -> Option<M>,
        combiner: Option<Combiner<M>>,
    ) {
        let from = graph.id(local);
        for (to, weight) in graph.weighted_neighbours(local) {
            match (along(Edge { from, to: graph.id(to), weight }), combiner) {
                (Some(message), Some(combiner)) => self.combine(to, message, combiner),
                (Some(message), None) => self.direct.push((graph.id(to), (2 * from.0, message))),
                (None, _) => {}
            }
        }
    }

    /// Sends all messages but those of hubs, which must have been spread.
    pub fn deliver(
        &mut self,
        graph: &Graph,
        comm: &mut Comm,
        combiner: Option<Combiner<M>>,
    ) -> Result<Inbox<M>> {
        let mut sent = std::mem::take(&mut self.direct);
        if let Some((to, _)) = sent.iter().find(|(to, _)| u64::from(to.0) >= graph.vertex_count()) {
            bail!(
                "a vertex sent a message to id {}, and the graph has {} vertices",
                to.0,
                graph.vertex_count()
            );
        }
        let Some(combiner) = combiner else {
            let mut received = Vec::from_iter(graph.send_to_owners(comm, sent)?);
            received.sort_by_key(|&(to, (place, _))| (to, place));
            let (targets, messages) =
                received.into_iter().map(|(to, (_, message))| (to as u32, message)).unzip();
            return Ok(Inbox { targets, messages });
        };
        let for_ghosts = self.filled.extract_if(.., |to| !graph.owned().contains(&(*to as usize)));
        let taken = |to: u32| Some((graph.id(to as usize), (0, self.combined[to as usize].take()?)));
        sent.extend(for_ghosts.filter_map(taken));
        // The stable sort keeps the order of one rank's messages to a vertex.
        sent.sort_by_key(|(to, _)| *to);
        let mut merged = Vec::<(VertexId, M)>::with_capacity(sent.len());
        for (to, (_, message)) in sent {
            let earlier = merged.pop_if(|(last, _)| *last == to);
            merged.push((
                to,
                earlier.into_iter().fold(message, |later, (_, earlier)| combiner(earlier, later)),
            ));
        }
        graph.send_to_owners(comm, merged)?.for_each(|(to, message)| self.combine(to, message, combiner));
        let mut targets = std::mem::take(&mut self.filled);
        targets.sort_unstable();
        let messages = targets.iter().filter_map(|&to| self.combined[to as usize].take()).collect();
        Ok(Inbox { targets, messages })
    }
}
