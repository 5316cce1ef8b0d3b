//! The Galerkin product PᵀAP, which is the matrix of the next coarser level.
//!
//! A coarse *node* has `M` consecutive rows. P holds the `M` entries for a node as one value, so that the product finds
//! their place only once.

use newt::{Comm, Result};
use newt_parallel::partition::Partition;

use crate::distributed::{Accumulator, Csr, Halo, Matrix, Numbering};
use crate::krylov::Operator;

/// If AP has this many times the entries of A, the graph has no locality, and each coarser level would be denser.
const MAX_FILL: u64 = 3;

/// This rank's rows of P, whose columns are global indices of coarse nodes.
pub struct Interpolation<const M: usize> {
    pub rows: Csr<[f64; M]>,
    pub nodes: Partition,
}

/// The same rows with local indices.
pub struct LocalInterpolation<const M: usize> {
    pub rows: Csr<[f64; M]>,
    /// The global index of each coarse node that is a ghost.
    pub ghosts: Vec<u32>,
}

type Block<const M: usize> = [[f64; M]; M];

/// Returns `None` if the coarse matrix would be too dense to be worth its cost.
///
/// Cost: two neighbour exchanges of rows, two all-to-alls and two all-reduces.
pub fn coarsen<const M: usize>(
    comm: &mut Comm,
    a: &Matrix,
    Interpolation { rows: mut p, nodes }: Interpolation<M>,
) -> Result<Option<(LocalInterpolation<M>, Matrix)>> {
    let own = nodes.range(comm.rank());
    let mut numbering = Numbering::new(own.clone());
    p.columns.iter_mut().for_each(|column| *column = numbering.local(*column));
    let ghosts = numbering.ghosts.clone();
    let write = |row, record: &mut _| {
        p.row(row).for_each(|(at, values)| write(&numbering, at as u32, &values, record))
    };
    for (_, record) in a.halo.records_to_ghosts(comm, write)? {
        for entry in record.chunks(1 + M) {
            p.push(numbering.local(entry[0] as u32), std::array::from_fn(|at| f64::from_bits(entry[1 + at])));
        }
        p.end_row();
    }
    // A dense row and column can make AP dense, so a rank stops early that is far beyond its share of the limit.
    let own_limit = 2 * MAX_FILL as usize * a.local.entries().max(a.entries as usize / comm.ranks());
    let ap = multiply(&a.local, &p, numbering.width(), own_limit);
    let entries = if ap.rows() == a.rows() { ap.entries() as u64 } else { u64::MAX };
    if comm.all_reduce(entries, u64::saturating_add)? > MAX_FILL * a.entries {
        return Ok(None);
    }
    let restriction = p.transposed(a.rows(), own.len() + ghosts.len(), [0.0; M]);

    // The terms of other ranks' coarse rows go to those ranks first.
    let mut sums = Accumulator::new(numbering.width(), [[0.0; M]; M]);
    let foreign = Halo::new(comm, &nodes, &ghosts)?.records_to_owners(comm, |node, record| {
        add_row(&mut sums, restriction.row(node), &ap);
        sums.drain(|column, block| self::write(&numbering, column, block.as_flattened(), record));
    })?;
    for entry in foreign.iter().flat_map(|(_, record)| record.chunks(1 + M * M)) {
        numbering.local(entry[0] as u32);
    }
    let (mut sums, mut blocks) = (Accumulator::new(numbering.width(), [[0.0; M]; M]), Vec::new());
    let (mut coarse, mut foreign) =
        (Csr::with_capacity(M * own.len(), a.local.entries()), foreign.into_iter().peekable());
    for node in 0..own.len() {
        add_row(&mut sums, restriction.row(node), &ap);
        while let Some((_, record)) = foreign.next_if(|&(target, _)| target == node) {
            for entry in record.chunks(1 + M * M) {
                let block = sums.at(numbering.local(entry[0] as u32) as usize).as_flattened_mut();
                block.iter_mut().zip(&entry[1..]).for_each(|(sum, &bits)| *sum += f64::from_bits(bits));
            }
        }
        blocks.clear();
        sums.drain(|column, block| blocks.push((numbering.global(column) * M as u32, block)));
        for row in 0..M {
            for (first, block) in &blocks {
                (*first..).zip(block[row]).for_each(|(column, value)| coarse.push(column, value));
            }
            coarse.end_row();
        }
    }
    drop((ap, restriction));
    p.starts.truncate(a.rows() + 1);
    let owners = Partition::from_lengths((0..comm.ranks()).map(|rank| M * nodes.range(rank).len()));
    Ok(Some((LocalInterpolation { rows: p, ghosts }, Matrix::new(comm, owners, coarse)?)))
}

fn write(numbering: &Numbering, column: u32, values: &[f64], record: &mut Vec<u64>) {
    record.push(numbering.global(column).into());
    record.extend(values.iter().map(|value| value.to_bits()));
}

/// AP, where P has a row for each of A's local columns, and `width` columns. The rows end early once they have more than
/// `max_entries`.
pub fn multiply<const M: usize>(
    a: &Csr<f64>,
    p: &Csr<[f64; M]>,
    width: usize,
    max_entries: usize,
) -> Csr<[f64; M]> {
    let (mut product, mut sums) =
        (Csr::with_capacity(a.rows(), 2 * a.entries() / M), Accumulator::new(width, [0.0; M]));
    for row in 0..a.rows() {
        for (middle, value) in a.row(row) {
            for (&column, weights) in p.columns_of(middle).iter().zip(p.values_of(middle)) {
                let sum = sums.at(column as usize);
                (0..M).for_each(|at| sum[at] += value * weights[at]);
            }
        }
        sums.drain(|column, sum| product.push(column, sum));
        product.end_row();
        if product.entries() > max_entries {
            break;
        }
    }
    product
}

/// Adds the product of one node's rows of Pᵀ with AP.
#[inline(always)]
fn add_row<const M: usize>(
    sums: &mut Accumulator<Block<M>>,
    restriction: impl Iterator<Item = (usize, [f64; M])>,
    ap: &Csr<[f64; M]>,
) {
    for (middle, weights) in restriction {
        for (&column, values) in ap.columns_of(middle).iter().zip(ap.values_of(middle)) {
            let values = *values;
            for (sum, weight) in sums.at(column as usize).iter_mut().zip(weights) {
                (0..M).for_each(|at| sum[at] += weight * values[at]);
            }
        }
    }
}
