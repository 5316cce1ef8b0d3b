//! Converts between vertices' ids and the input's spelling of them.

use anyhow::Context;
use newt::{Comm, Result};
use newt_formats::Labels;
use newt_parallel::ranks::first_of_ranks;
use serde::Serialize;

use crate::exchange::distinct;
use crate::{Graph, VertexId};

/// A vertex as a job's result shows it: as a number if all of the graph's vertices are numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum VertexName {
    /// A number below 0.
    Negative(i64),
    /// Any other number.
    Number(u64),
    /// Text.
    Text(String),
}

impl VertexName {
    /// The vertex with this spelling, in a graph whose vertices `are_numbers` or not.
    pub fn new(label: String, are_numbers: bool) -> Self {
        let number = label.parse().map(Self::Number).or_else(|_| label.parse().map(Self::Negative));
        number.ok().filter(|_| are_numbers).unwrap_or(Self::Text(label))
    }
}

impl Graph {
    /// The vertex that the input spells in this way, if there is one.
    ///
    /// Cost: one all-reduce, after a search through each rank's own vertices.
    pub fn find(&self, comm: &mut Comm, name: &str) -> Result<Option<VertexId>> {
        let (labels, mut digits) = (&self.names.labels, itoa::Buffer::new());
        // Among numbers, the input's `12.0` is 12 too.
        let name = name.strip_suffix(".0").filter(|_| self.names.are_numbers).unwrap_or(name);
        let number = name.parse::<u64>().ok().filter(|number| number.to_string() == name);
        let found = match labels.as_numbers().filter(|_| self.names.are_numbers) {
            Some(numbers) => number.and_then(|number| numbers.binary_search(&number).ok()),
            None => (0..labels.len()).find(|&at| labels.get(at, &mut digits) == name.as_bytes()),
        };
        first_of_ranks(comm, found.map(|at| self.id(self.owned().start + at)))
    }

    /// Like [`find`](Self::find) and at its cost, for the value of `--source`, which must be a vertex.
    pub fn source(&self, comm: &mut Comm, name: &str) -> Result<VertexId> {
        self.find(comm, name)?.with_context(|| format!("--source: the graph has no vertex {name:?}"))
    }

    /// The name of a vertex that all ranks ask for.
    ///
    /// Cost: one broadcast.
    pub fn name(&self, comm: &mut Comm, id: VertexId) -> Result<VertexName> {
        let (owner, mut digits) = (self.owner(id), itoa::Buffer::new());
        let at = (owner == self.rank).then(|| id.0 as usize - self.owners.range(owner).start);
        let label = at.map(|at| String::from_utf8_lossy(self.names.labels.get(at, &mut digits)).into_owned());
        Ok(VertexName::new(comm.broadcast(owner, label)?, self.names.are_numbers))
    }

    /// The labels of the distinct ones among any vertices, and the index of each vertex's label.
    pub(crate) fn labels_of(&self, comm: &mut Comm, ids: &[VertexId]) -> Result<(Labels, Vec<u32>)> {
        let (wanted, first) = (distinct(ids.iter()), self.owners.range(self.rank).start);
        let asked = comm.all_to_all_slices(&self.by_owner(&wanted))?;
        let select = |ids: &[u32]| self.names.labels.select(ids.iter().map(|&id| id as usize - first));
        let mut labels = Labels::default();
        let answers = comm.all_to_all(&Vec::from_iter(asked.iter().map(|ids| select(ids))))?;
        answers.iter().for_each(|answer| labels.append(answer));
        Ok((labels, ids.iter().map(|id| wanted.partition_point(|&other| other < id.0) as u32).collect()))
    }
}
