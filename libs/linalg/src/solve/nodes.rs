//! Matching the coordinates that a caller gives with the rows of the matrix.

use anyhow::anyhow;
use newt::{Comm, Result, ensure};
use newt_parallel::partition::Partition;

use crate::amg::Modes;
use crate::distributed::{Matrix, Permutation};
use crate::krylov::Operator;

/// A row does not resist a motion if its terms cancel to this share. Coordinates often have only six digits.
const MAX_RESISTANCE: f64 = 1e-4;

/// How the given nodes map to the rows.
pub struct Nodes {
    pub node_rows: usize,
    given: usize,
    axes: usize,
    rows: usize,
}

impl Nodes {
    /// Also returns, for each axis, the coordinate of each of this rank's rows. Returns `None` if no rank has
    /// coordinates, or if there is a node for each row.
    ///
    /// Cost: an all-gather, and an all-to-all for each axis.
    pub fn place(
        comm: &mut Comm,
        owners: &Partition,
        coordinates: &[Vec<f64>],
    ) -> Result<Option<(Nodes, Vec<Vec<f64>>)>> {
        let own = coordinates.first().map_or(0, Vec::len);
        ensure!(
            coordinates.iter().all(|axis| axis.len() == own),
            "the axes have different numbers of coordinates"
        );
        let shapes = comm.all_gather(&(own, coordinates.len()))?;
        let shares = Partition::from_lengths(shapes.iter().map(|shape| shape.0));
        let (rows, given) = (owners.rows(), shares.rows());
        let axes = shapes.iter().map(|shape| shape.1).max().unwrap_or(0);
        ensure!(own == 0 || coordinates.len() == axes, "the ranks have different numbers of axes");
        let nodes = Nodes { node_rows: 1, given, axes, rows };
        let node_rows = match (rows.checked_div(given).filter(|count| count * given == rows), axes) {
            (Some(1), _) | (_, 0) => return Ok(None),
            (Some(count @ 2), 2 | 3) | (Some(count @ (3 | 6)), 3) => count,
            // A mesh may go on with the nodes that are held fixed, which have no unknowns.
            (_, 2 | 3) if rows.is_multiple_of(axes) && given * axes > rows => axes,
            _ => return Err(nodes.mismatch()),
        };
        let first = rows.min(shares.range(comm.rank()).start * node_rows);
        let length = (own * node_rows).min(rows - first);
        let to_owners = Permutation::new(comm, owners, [(first, length)].into_iter())?;
        let by_row = |axis: usize| {
            to_owners.apply(comm, (0..length).map(|row| coordinates[axis][row / node_rows]).collect())
        };
        let placed = (0..axes.min(node_rows)).map(by_row).collect::<Result<_>>()?;
        Ok(Some((Nodes { node_rows, ..nodes }, placed)))
    }

    /// Tests that most rows do not resist the rotations. If they do, surplus nodes are an error.
    ///
    /// Cost: a neighbour exchange for each rotation, and one all-reduce.
    pub fn confirm(&self, comm: &mut Comm, a: &Matrix, modes: &Modes) -> Result<()> {
        let mut resists = vec![false; a.rows()];
        for rotation in &modes.vectors[self.node_rows.min(3)..] {
            let mut motion = [&rotation[..], &vec![0.0; a.ghosts.len()]].concat();
            a.halo.update(comm, &mut motion)?;
            for (row, resists) in resists.iter_mut().enumerate() {
                let terms = a.local.row(row).map(|(column, value)| value * motion[column]);
                let (sum, size) =
                    terms.fold((0.0, 0.0), |(sum, size), term: f64| (sum + term, size + term.abs()));
                *resists |= f64::abs(sum) > MAX_RESISTANCE * size;
            }
        }
        let fit =
            2 * comm.all_reduce(resists.iter().filter(|&&resists| resists).count(), newt::sum)? < self.rows;
        let used = self.rows / self.node_rows;
        if used < self.given {
            ensure!(fit, self.mismatch());
            comm.notice(format!(
                "the first {used} of the {} nodes fit the matrix, and the others are left out",
                self.given
            ));
        } else if !fit {
            comm.notice("the matrix resists a rotation of the nodes, so their coordinates may help little");
        }
        Ok(())
    }

    fn mismatch(&self) -> anyhow::Error {
        let Nodes { given, axes, rows, .. } = self;
        anyhow!(
            "there are {given} nodes with {axes} coordinates for {rows} unknowns; expected 2 unknowns for each node with \
             2 coordinates, or 3 or 6 for each node with 3, and any nodes without unknowns only at the end"
        )
    }
}
