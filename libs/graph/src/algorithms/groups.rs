//! Counts the groups of vertices that share a label.

use std::cmp::Reverse;

use newt::{Comm, Result};

use crate::{Graph, VertexId, VertexName};

pub struct Groups {
    pub count: u64,
    pub largest_size: u64,
    /// Of groups with equal sizes, the one with the smallest label.
    pub largest_label: VertexName,
}

impl Groups {
    /// `labels` has the id of a vertex for each owned vertex.
    pub fn of(graph: &Graph, labels: &[u32], comm: &mut Comm) -> Result<Groups> {
        let mut labels = labels.to_vec();
        labels.sort_unstable();
        let runs = labels.chunk_by(u32::eq).map(|run| (VertexId(run[0]), run.len() as u32));
        let mut sizes = vec![0; graph.local_count()];
        graph.send_to_owners(comm, runs)?.for_each(|(local, size)| sizes[local] += size);
        let groups = graph.owned().filter(|&at| sizes[at] > 0).map(|at| (sizes[at], Reverse(graph.id(at))));
        let own = (groups.clone().count() as u64, groups.max());
        let (count, largest) = comm.all_reduce(own, |a, b| (a.0 + b.0, a.1.max(b.1)))?;
        let (size, Reverse(label)) = largest.unwrap_or_default();
        Ok(Groups { count, largest_size: size.into(), largest_label: graph.name(comm, label)? })
    }
}
