//! The direct solver: rank 0 gathers a matrix and factorises it.

mod lu;

use newt::{Comm, Result};
use newt_parallel::memory;
use newt_parallel::partition::Partition;
use serde::{Deserialize, Serialize};

use self::lu::{Band, Factors};
use crate::distributed::{Csr, Matrix};
use crate::krylov::vectors::dot;
use crate::krylov::{Preconditioner, Workspace};

/// The most entries that the factors may have, which take 400 MB.
const MAX_FACTOR_ENTRIES: u64 = 50_000_000;
/// A larger matrix is not even gathered, since only the narrowest of bands would do.
const MAX_GATHERED_ROWS: usize = 500_000;
const MAX_GATHERED_ENTRIES: u64 = 25_000_000;
/// An entry in transit, in its row, and twice in the graph that is ordered.
const GATHERED_BYTES: u64 = 40;
const FACTORISING: &str = "a direct factorisation";

#[derive(Serialize, Deserialize)]
pub struct Direct {
    owners: Partition,
    /// Only rank 0 has them.
    factors: Option<Factors>,
    /// How many rows depend on the others.
    pub rank_deficiency: usize,
}

impl Direct {
    /// Returns `None` if the factorisation might take more than `max_work` multiplications, or too much memory. A
    /// pivot counts as zero if it is at most `min_pivot` in the equilibrated matrix.
    ///
    /// Cost: three gathers and a broadcast, and the ranks wait for rank 0.
    pub fn new(comm: &mut Comm, a: &Matrix, max_work: f64, min_pivot: f64) -> Result<Option<Direct>> {
        if a.entries > MAX_GATHERED_ENTRIES || a.owners.rows() > MAX_GATHERED_ROWS {
            return Ok(None);
        }
        memory::require(comm, a.entries * GATHERED_BYTES, FACTORISING)?;
        let mut factors = None;
        if let Some(band) = gather(comm, a)?.map(Band::new) {
            let (work, entries) = band.cost();
            if work <= max_work && entries <= MAX_FACTOR_ENTRIES {
                memory::require(comm, entries * size_of::<f64>() as u64, FACTORISING)?;
                factors = Some(band.factorize(min_pivot, || comm.check())?);
            }
        }
        let deficiency = (comm.rank() == 0).then(|| factors.as_ref().map(Factors::rank_deficiency));
        let direct = |rank_deficiency| Direct { owners: a.owners.clone(), factors, rank_deficiency };
        Ok(comm.broadcast(0, deficiency)?.map(direct))
    }

    /// This rank's entries of a solution. If the matrix is singular, the equations that depend on others are ignored.
    ///
    /// Cost: one gather and one scatter.
    pub fn solve(&self, comm: &mut Comm, b: &[f64]) -> Result<newt::Numbers<f64>> {
        let (mut x, mut shares) = (Vec::new(), Vec::new());
        if let Some((b, factors)) = comm.gather_slice(0, b)?.zip(self.factors.as_ref()) {
            x.extend(factors.solve(&Vec::from_iter(b.iter().flat_map(|share| share.iter().copied()))));
            shares.extend((0..comm.ranks()).map(|rank| &x[self.owners.range(rank)]));
        }
        Ok(comm.scatter_slices(0, &shares)?)
    }
}

impl Preconditioner for Direct {
    fn apply(&self, comm: &mut Comm, _: &mut Workspace, r: &[f64], _: f64, z: &mut [f64]) -> Result<f64> {
        z.copy_from_slice(&self.solve(comm, r)?);
        Ok(dot(r, z))
    }
}

/// The whole matrix, on rank 0.
fn gather(comm: &mut Comm, a: &Matrix) -> Result<Option<Csr<f64>>> {
    let (own, Csr { starts, columns, values }) = (a.owners.range(comm.rank()), &a.local);
    let global = |&local: &u32| match (local as usize).checked_sub(own.len()) {
        Some(ghost) => a.ghosts[ghost],
        None => own.start as u32 + local,
    };
    let lengths = comm.gather_slice(0, &Vec::from_iter(starts.windows(2).map(|span| span[1] - span[0])))?;
    let columns = comm.gather_slice(0, &Vec::from_iter(columns.iter().map(global)))?;
    let values = comm.gather_slice(0, values)?;
    Ok(lengths.zip(columns).zip(values).map(|((lengths, columns), values)| {
        let ends = lengths.iter().flat_map(|share| share.iter()).scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Csr {
            starts: [0].into_iter().chain(ends).collect(),
            columns: columns.iter().flat_map(|share| share.iter().copied()).collect(),
            values: values.iter().flat_map(|share| share.iter().copied()).collect(),
        }
    }))
}
