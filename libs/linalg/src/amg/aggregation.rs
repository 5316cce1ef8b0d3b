//! Smoothed aggregation, after Vaněk, Mandel and Brezina. It suits systems such as elasticity, in which several
//! *modes*, and not only a constant, have little energy.
//!
//! Each rank groups its nodes into *aggregates*, and each of those becomes a coarse node with a row for each mode.

use newt::{Comm, Result};
use newt_parallel::partition::Partition;
use newt_parallel::random::Random;
use serde::{Deserialize, Serialize};

use super::coarse_grid::CoarseGrid;
use super::galerkin::{Interpolation, multiply};
use crate::distributed::{Accumulator, Csr, Graph, Matrix, Numbering, Permutation};
use crate::krylov::Operator;
use crate::krylov::vectors::{add_multiple, dot};
use crate::ordering::bisection::banded;

/// Two nodes are joined if the norm of their block is at least this share of the mean of their diagonal blocks.
const STRENGTH: f64 = 0.01;
/// The steps of the power method that estimates the largest eigenvalue, and how far that may fall short.
const POWER_STEPS: usize = 6;
const POWER_SHORTFALL: f64 = 1.15;
/// Within an aggregate, a mode depends on the earlier ones if less than this share of it is new.
const MIN_NEW_PART: f64 = 1e-10;
const UNGROUPED: u32 = u32::MAX;

/// The vectors of little energy, which the coarse levels must reproduce.
#[derive(Clone, Serialize, Deserialize)]
pub struct Modes {
    /// How many consecutive rows belong to one node.
    pub node_rows: usize,
    /// This rank's entries of each mode.
    pub vectors: Vec<Vec<f64>>,
}

impl Modes {
    /// The translations, and the rotations if each row has its node's `coordinates`, given by axis. A node's rows
    /// are its displacements, and then any angles about the same three axes.
    pub fn rigid_body(rows: usize, node_rows: usize, coordinates: &[Vec<f64>]) -> Modes {
        let axes = if coordinates.is_empty() { node_rows } else { coordinates.len() };
        let translation = |axis| Vec::from_iter((0..rows).map(|row| f64::from(row % node_rows == axis)));
        let mut vectors = Vec::from_iter((0..axes).map(translation));
        for [from, to, angle] in [[0, 1, 5], [1, 2, 3], [2, 0, 4]] {
            let entry = |row: usize| match row % node_rows {
                component if component == from => -coordinates[to][row],
                component if component == to => coordinates[from][row],
                component => f64::from(component == angle),
            };
            vectors.extend((from.max(to) < coordinates.len()).then(|| (0..rows).map(entry).collect()));
        }
        Modes { node_rows, vectors }
    }
}

/// Coarsens `a`, for which there are `M` modes. Also returns the coarse level's modes.
///
/// Cost: seven neighbour exchanges, as many all-reduces, and an all-to-all for each mode.
pub fn interpolation<const M: usize>(
    comm: &mut Comm,
    a: &Matrix,
    modes: &Modes,
) -> Result<(Interpolation<M>, Modes)> {
    let (aggregates, count) = aggregate(&strong_connections(&a.local, modes.node_rows));
    let grid = CoarseGrid::new(comm, count, M)?;
    let (mut tentative, coarse_modes) = orthonormalize::<M>(&aggregates, count, modes);

    let mut numbering = Numbering::new(grid.first as usize..grid.first as usize + count);
    let write = |row, record: &mut Vec<u64>| {
        for (column, values) in tentative.row(row) {
            record
                .extend([u64::from(grid.first) + column as u64].into_iter().chain(values.map(f64::to_bits)));
        }
    };
    for (_, record) in a.halo.records_to_ghosts(comm, write)? {
        if let [column, values @ ..] = &record[..] {
            tentative
                .push(numbering.local(*column as u32), std::array::from_fn(|at| f64::from_bits(values[at])));
        }
        tentative.end_row();
    }
    // One step of damped Jacobi, P = (I - ωD⁻¹A)T, smooths the steps between the aggregates.
    let inverse = |row| Some(a.diagonal(row).recip()).filter(|it| it.is_normal() && *it > 0.0).unwrap_or(0.0);
    let inverse_diagonal = Vec::from_iter((0..a.rows()).map(inverse));
    let damping = 4.0 / 3.0 / largest_eigenvalue(comm, a, &inverse_diagonal)?;
    let mut rows = multiply(&a.local, &tentative, numbering.width(), usize::MAX);
    for (row, inverse) in inverse_diagonal.iter().enumerate() {
        let (span, own) = (rows.starts[row]..rows.starts[row + 1], tentative.row(row).next());
        for (column, values) in rows.columns[span.clone()].iter_mut().zip(&mut rows.values[span]) {
            let plain = own.filter(|own| own.0 == *column as usize).map_or([0.0; M], |own| own.1);
            *values = std::array::from_fn(|at| plain[at] - damping * inverse * values[at]);
            *column = numbering.global(*column);
        }
    }

    let owners = Partition::from_lengths((0..comm.ranks()).map(|rank| M * grid.owners.range(rank).len()));
    let to_owners = Permutation::new(comm, &owners, [(M * grid.first as usize, M * count)].into_iter())?;
    let vectors = coarse_modes.into_iter().map(|mode| to_owners.apply(comm, mode)).collect::<Result<_>>()?;
    Ok((Interpolation { rows, nodes: grid.owners }, Modes { node_rows: M, vectors }))
}

/// The strong connections among this rank's nodes, with their strengths.
fn strong_connections(a: &Csr<f64>, node_rows: usize) -> Csr<f64> {
    let nodes = a.rows() / node_rows;
    let (mut norms, mut diagonals) = (Csr::with_capacity(nodes, a.entries() / node_rows), vec![0.0; nodes]);
    // Ghosts are left out, by giving them all one spare node.
    let node_of = Vec::from_iter((0..=a.rows()).map(|row| (row / node_rows) as u32));
    let mut sums = Accumulator::new(nodes + 1, 0.0);
    for (node, diagonal) in diagonals.iter_mut().enumerate() {
        let span = a.starts[node * node_rows]..a.starts[(node + 1) * node_rows];
        for (&column, value) in a.columns[span.clone()].iter().zip(&a.values[span]) {
            *sums.at(node_of[a.rows().min(column as usize)] as usize) += value.abs();
        }
        sums.drain(|other, norm| match other as usize {
            other if other == node => *diagonal = norm.sqrt(),
            other if other < nodes => norms.push(other as u32, norm),
            _ => {}
        });
        norms.end_row();
    }
    let mut strong = Csr::with_capacity(nodes, norms.entries());
    for node in 0..nodes {
        let strengths =
            norms.row(node).map(|(other, norm)| (other, norm / diagonals[node] / diagonals[other]));
        strengths
            .filter(|&(_, strength)| strength >= STRENGTH)
            .for_each(|(other, it)| strong.push(other as u32, it));
        strong.end_row();
    }
    strong
}

/// Each node's aggregate, and the number of aggregates. A node without strong connections joins none.
fn aggregate(strong: &Csr<f64>) -> (Vec<u32>, usize) {
    let (mut aggregates, mut count) = (vec![UNGROUPED; strong.rows()], 0);
    // Aggregates that are formed along a front pack more tightly than scattered ones.
    for node in banded(strong).into_iter().rev().map(|node| node as usize) {
        let members = strong.row(node).map(|(other, _)| other).chain([node]);
        if !strong.columns_of(node).is_empty()
            && members.clone().all(|member| aggregates[member] == UNGROUPED)
        {
            members.for_each(|member| aggregates[member] = count);
            count += 1;
        }
    }
    let joined = |node: usize| {
        let grouped = strong.row(node).filter(|&(other, _)| aggregates[other] != UNGROUPED);
        grouped
            .max_by(|one, other| one.1.total_cmp(&other.1))
            .map_or(UNGROUPED, |(other, _)| aggregates[other])
    };
    let all =
        aggregates.iter().enumerate().map(|(node, &own)| if own == UNGROUPED { joined(node) } else { own });
    (all.collect(), count as usize)
}

/// The QR factorisation of the modes within each aggregate. Q is the tentative interpolation, and R has the coarse modes.
fn orthonormalize<const M: usize>(
    aggregates: &[u32],
    count: usize,
    modes: &Modes,
) -> (Csr<[f64; M]>, Vec<Vec<f64>>) {
    let (rows, mut pattern) = (aggregates.len() * modes.node_rows, Graph::with_capacity(0, 0));
    for aggregate in (0..rows).map(|row| aggregates[row / modes.node_rows]) {
        if aggregate != UNGROUPED {
            pattern.push(aggregate, ());
        }
        pattern.end_row();
    }
    let members = pattern.transposed(rows, count, ());
    let mut q =
        Csr { values: vec![[0.0; M]; pattern.entries()], starts: pattern.starts, columns: pattern.columns };
    let mut r = vec![vec![0.0; M * count]; M];
    for aggregate in 0..count {
        let mut basis: Vec<Vec<f64>> = Vec::new();
        for (mode, (vector, coarse)) in modes.vectors.iter().zip(&mut r).enumerate() {
            let mut new = Vec::from_iter(members.row(aggregate).map(|(row, ())| vector[row]));
            let (whole, coarse) = (dot(&new, &new).sqrt(), &mut coarse[M * aggregate..]);
            for (earlier, part) in basis.iter().zip(&mut *coarse) {
                *part = dot(earlier, &new);
                add_multiple(&mut new, -*part, earlier);
            }
            coarse[mode] =
                Some(dot(&new, &new).sqrt()).filter(|&rest| rest > MIN_NEW_PART * whole).unwrap_or(0.0);
            new.iter_mut()
                .for_each(|entry| *entry = if coarse[mode] > 0.0 { *entry / coarse[mode] } else { 0.0 });
            members
                .row(aggregate)
                .zip(&new)
                .for_each(|((row, ()), &entry)| q.values[q.starts[row]][mode] = entry);
            basis.push(new);
        }
    }
    (q, r)
}

/// An estimate of the largest eigenvalue of D⁻¹A, by the power method.
fn largest_eigenvalue(comm: &mut Comm, a: &Matrix, inverse_diagonal: &[f64]) -> Result<f64> {
    let mut random = Random::new(a.owners.range(comm.rank()).start as u64);
    let mut x =
        Vec::from_iter(inverse_diagonal.iter().map(|inverse| (random.fraction() - 0.5) * inverse.sqrt()));
    x.resize(a.width(), 0.0);
    let (mut product, mut estimate) = (vec![0.0; a.rows()], 1.0);
    for _ in 0..POWER_STEPS {
        let mut sums = [a.multiply(comm, &mut x, &mut product)?, 0.0];
        x.iter_mut()
            .zip(&product)
            .zip(inverse_diagonal)
            .for_each(|((x, product), inverse)| *x = product * inverse);
        sums[1] = dot(&x, &product);
        comm.all_reduce_slice(&mut sums, newt::sum)?;
        estimate = sums[1] / sums[0];
    }
    Ok(if estimate.is_finite() { (POWER_SHORTFALL * estimate).max(1.0) } else { 2.0 })
}
