//! Carrying out a renumbering of a matrix, in batches of bounded size.

use newt::{Comm, Result};
use newt_parallel::partition::Partition;

use crate::distributed::{Csr, Permutation};

/// About how many entries a rank sends in one all-to-all.
const BATCH_ENTRIES: usize = 1 << 16;

fn batches(comm: &mut Comm, entries: usize) -> Result<usize> {
    Ok(comm.all_reduce(entries.div_ceil(BATCH_ENTRIES).max(1), newt::max)?)
}

/// Replaces each column by its new index. `indices` has those of this rank's rows.
///
/// Cost: two all-to-alls for each batch.
pub fn renumber_columns(
    comm: &mut Comm,
    owners: &Partition,
    columns: &mut [u32],
    indices: &[u32],
) -> Result<()> {
    let (batches, first) = (batches(comm, columns.len())?, owners.range(comm.rank()).start);
    let mut questions = vec![Vec::new(); comm.ranks()];
    let mut answers = questions.clone();
    for batch in 0..batches {
        let [start, end] = [batch, batch + 1].map(|batch| columns.len().min(batch * BATCH_ENTRIES));
        questions.iter_mut().chain(&mut answers).for_each(Vec::clear);
        // Until its answer comes, each column holds the rank that was asked.
        for column in &mut columns[start..end] {
            let owner = owners.owner(*column as usize);
            questions[owner].push(std::mem::replace(column, owner as u32));
        }
        for (asked, answers) in comm.all_to_all_slices(&questions)?.iter().zip(&mut answers) {
            answers.extend(asked.iter().map(|&row| indices[row as usize - first]));
        }
        let received = comm.all_to_all_slices(&answers)?;
        let mut received = Vec::from_iter(received.iter().map(|answers| answers.iter()));
        for column in &mut columns[start..end] {
            *column = received[*column as usize].next().copied().unwrap_or_default();
        }
    }
    Ok(())
}

/// Sends each row to its new global index, which `indices` and `permutation` both give.
///
/// Cost: two all-to-alls for each batch.
pub fn send(
    comm: &mut Comm,
    rows: &Csr<f64>,
    permutation: &Permutation,
    owners: &Partition,
    indices: &[u32],
) -> Result<Csr<f64>> {
    let lengths = Vec::from_iter(rows.starts.windows(2).map(|span| (span[1] - span[0]) as u32));
    let lengths = permutation.apply(comm, lengths)?;
    let mut moved = Csr::with_lengths(lengths.iter().map(|&length| length as usize), 0.0);
    let (batches, first) = (batches(comm, rows.entries())?, owners.range(comm.rank()).start);
    // A row travels as its new index, its length and its columns, and apart from these its values.
    let (mut patterns, mut values) = (vec![Vec::new(); comm.ranks()], vec![Vec::new(); comm.ranks()]);
    for batch in 0..batches {
        patterns.iter_mut().for_each(Vec::clear);
        values.iter_mut().for_each(Vec::clear);
        let [start, end] = [batch, batch + 1].map(|batch| rows.rows() * batch / batches);
        for (&index, row) in indices[start..end].iter().zip(start..) {
            let (owner, columns) = (owners.owner(index as usize), rows.columns_of(row));
            patterns[owner].extend([index, columns.len() as u32]);
            patterns[owner].extend_from_slice(columns);
            values[owner].extend_from_slice(rows.values_of(row));
        }
        for (patterns, values) in
            comm.all_to_all_slices(&patterns)?.iter().zip(comm.all_to_all_slices(&values)?)
        {
            let (mut patterns, mut values) = (&patterns[..], &values[..]);
            while let [index, length, rest @ ..] = patterns {
                let (start, length) = (moved.starts[*index as usize - first], *length as usize);
                moved.columns[start..start + length].copy_from_slice(&rest[..length]);
                moved.values[start..start + length].copy_from_slice(&values[..length]);
                (patterns, values) = (&rest[length..], &values[length..]);
            }
        }
    }
    Ok(moved)
}
