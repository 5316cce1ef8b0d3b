//! Renumbering a matrix by its graph, so that each rank's rows lie close together, and so do neighbouring rows.
//!
//! The graph is contracted to [`clusters`] of some hundred nodes. Rank 0 orders those by recursive [`bisection`], and
//! the ranks then take equal shares of that order. A *node* is a group of consecutive rows that stay together.

pub mod bisection;
mod clusters;
mod rows;

use newt::{Comm, Result};
use newt_parallel::partition::Partition;

use self::clusters::Clusters;
use crate::distributed::{Csr, Permutation};

/// A matrix of this many rows fits in the cache in any order.
const MAX_UNORDERED_ROWS: usize = 8192;
/// The rows of each rank whose accesses to a vector are simulated, and the lines of eight entries in that cache.
const SAMPLED_ROWS: usize = 1 << 15;
const CACHE_LINES: usize = 1 << 10;
/// A grid that is numbered line by line misses at most about once in a row. A mesh that is numbered at random misses
/// for every neighbour.
const MAX_MISSES_PER_ROW: f64 = 1.5;
/// If a greater share of the entries refers to other ranks' rows, a partition by the graph is tried. That is taken if
/// it leaves at most the second share of those entries.
const MAX_CUT: f64 = 0.1;
const MAX_KEPT_CUT: f64 = 0.7;

/// A rank's rows with global column indices, and how they were renumbered.
pub struct Ordered {
    pub owners: Partition,
    pub rows: Csr<f64>,
    /// To be applied one after the other.
    pub permutations: Vec<Permutation>,
    /// False for a graph in which no numbering keeps neighbours close, such as a social network.
    pub has_locality: bool,
}

/// Gives each rank whole nodes of `node_rows` rows, and renumbers the nodes unless their numbering is good already.
///
/// Cost: up to three all-reduces. If rows move, each entry travels about twice, and growing the clusters takes some tens of
/// all-to-alls.
pub fn order(comm: &mut Comm, owners: Partition, rows: Csr<f64>, node_rows: usize) -> Result<Ordered> {
    let even = Partition::in_groups(owners.rows() / node_rows, node_rows, comm.ranks());
    let mut ordered = Ordered { owners, rows, permutations: Vec::new(), has_locality: true };
    if (0..comm.ranks()).any(|rank| !ordered.owners.range(rank).len().is_multiple_of(node_rows)) {
        let indices = Vec::from_iter(ordered.owners.range(comm.rank()).map(|row| row as u32));
        ordered.move_to(comm, even.clone(), &indices)?;
    }
    if even.rows() <= MAX_UNORDERED_ROWS {
        return Ok(ordered);
    }
    let cut = ordered.cut(comm, &ordered.rows.columns, &ordered.owners, ordered.owners.range(comm.rank()))?;
    if ordered.misses_per_row(comm)? > MAX_MISSES_PER_ROW {
        let indices = Clusters::new(comm, &ordered.owners, &ordered.rows, node_rows)?.new_indices(comm)?;
        rows::renumber_columns(comm, &ordered.owners, &mut ordered.rows.columns, &indices)?;
        ordered.move_to(comm, even, &indices)?;
        ordered.has_locality = ordered.misses_per_row(comm)? <= MAX_MISSES_PER_ROW;
    } else if cut > MAX_CUT {
        // A good order is kept within each part, since coarsening in that order gives more regular grids.
        let (parts, owners) =
            Clusters::new(comm, &ordered.owners, &ordered.rows, node_rows)?.merged(comm.ranks());
        let (indices, mut columns) = (parts.new_indices(comm)?, ordered.rows.columns.clone());
        rows::renumber_columns(comm, &ordered.owners, &mut columns, &indices)?;
        if ordered.cut(comm, &columns, &owners, indices.iter().map(|&index| index as usize))?
            < MAX_KEPT_CUT * cut
        {
            ordered.rows.columns = columns;
            ordered.move_to(comm, owners, &indices)?;
        }
    }
    Ok(ordered)
}

impl Ordered {
    /// The share of all entries that refer to another rank's rows, if the matrix had these columns, these owners, and
    /// these indices for this rank's rows.
    fn cut(
        &self,
        comm: &mut Comm,
        columns: &[u32],
        owners: &Partition,
        indices: impl Iterator<Item = usize>,
    ) -> Result<f64> {
        let (mut own, mut cut) = (0..0, 0);
        for (index, span) in indices.zip(self.rows.starts.windows(2)) {
            if !own.contains(&index) {
                own = owners.range(owners.owner(index));
            }
            cut +=
                columns[span[0]..span[1]].iter().filter(|&&column| !own.contains(&(column as usize))).count();
        }
        ratio(comm, [cut, columns.len()])
    }

    /// Simulates a cache for a product's accesses to its operand.
    fn misses_per_row(&self, comm: &mut Comm) -> Result<f64> {
        let (Csr { starts, columns, .. }, sampled) = (&self.rows, self.rows.rows().min(SAMPLED_ROWS));
        let (first, mut cache) = ((self.rows.rows() - sampled) / 2, [u32::MAX; CACHE_LINES]);
        let lines = columns[starts[first]..starts[first + sampled]].iter().map(|column| column / 8);
        let misses =
            lines.filter(|&line| std::mem::replace(&mut cache[line as usize % CACHE_LINES], line) != line);
        ratio(comm, [misses.count(), sampled])
    }

    /// Moves each row to its new global index.
    fn move_to(&mut self, comm: &mut Comm, owners: Partition, indices: &[u32]) -> Result<()> {
        let permutation = Permutation::new(comm, &owners, indices.iter().map(|&index| (index as usize, 1)))?;
        self.rows = rows::send(comm, &self.rows, &permutation, &owners, indices)?;
        self.owners = owners;
        self.permutations.push(permutation);
        Ok(())
    }
}

/// The ratio of two counts' sums over all ranks.
fn ratio(comm: &mut Comm, mut counts: [usize; 2]) -> Result<f64> {
    comm.all_reduce_slice(&mut counts, newt::sum)?;
    Ok(counts[0] as f64 / counts[1].max(1) as f64)
}
