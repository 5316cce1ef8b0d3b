//! Sorts a file's entries into one rank's rows.

use newt_parallel::partition::Partition;
use newt_parallel::route::Entry;
use serde::{Deserialize, Serialize};

use super::rows::SparseRows;

/// A row and a column at which entries do not make a matrix. The least flaw is reported, whatever the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Flaw {
    /// The sum of the entries there is not finite.
    Overflow((u32, u32)),
    /// A symmetric file gives both this entry and its mirror image.
    BothTriangles((u32, u32)),
}

type Row = Vec<(u32, f64)>;

impl SparseRows {
    /// Builds `rank`'s rows, and ignores entries of other rows. Repeated entries are summed in the order given. With
    /// a `mirror`, each entry off the diagonal also appears at its mirror image, multiplied by `mirror`.
    pub(crate) fn assemble(
        partition: Partition,
        rank: usize,
        lists: Vec<Vec<Entry>>,
        mirror: Option<f64>,
    ) -> Result<Self, Flaw> {
        let own = partition.range(rank);
        let local = |row: u32| Some((row as usize).wrapping_sub(own.start)).filter(|&row| row < own.len());
        let image_row =
            |entry: &Entry| local(entry.column).filter(|_| mirror.is_some() && entry.row != entry.column);

        // This is a counting sort. Row i is counted at i + 2, so that after the prefix sum `starts[i + 1]` is the
        // row's write position, and after filling it is the start of the next row.
        let mut starts = vec![0; own.len() + 2];
        for entry in lists.iter().flatten() {
            local(entry.row).inspect(|row| starts[row + 2] += 1);
            image_row(entry).inspect(|row| starts[row + 2] += 1);
        }
        for row in 1..starts.len() {
            starts[row] += starts[row - 1];
        }
        let count = starts[own.len() + 1];
        let (mut columns, mut values) = (vec![0; count], vec![0.0; count]);
        let mut put = |next: &mut usize, column, value| {
            (columns[*next], values[*next]) = (column, value);
            *next += 1;
        };
        for entry in lists.iter().flatten() {
            local(entry.row).inspect(|row| put(&mut starts[row + 1], entry.column, entry.value));
        }
        let first_images = mirror.map(|_| starts[1..].to_vec());
        for (list, sign) in lists.into_iter().zip(mirror.into_iter().cycle()) {
            for entry in &list {
                image_row(entry).inspect(|row| put(&mut starts[row + 1], entry.row, sign * entry.value));
            }
        }
        starts.pop();
        let mut rows = Self { partition, own, starts, columns, values };
        rows.sort_and_sum(first_images.as_deref()).map_or(Ok(rows), Err)
    }

    /// Sorts each row, sums repeated entries, and returns the least flaw. A row holds its given entries and then its
    /// mirror images, which start at the row's index in `first_images`.
    fn sort_and_sum(&mut self, first_images: Option<&[usize]>) -> Option<Flaw> {
        let (mut given, mut images) = (Row::new(), Row::new());
        let (mut start, mut kept, mut flaw) = (0, 0, None);
        for (local, end) in self.starts[1..].iter_mut().enumerate() {
            let span = start..*end;
            start = *end;
            if kept == span.start && self.columns[span.clone()].is_sorted_by(|a, b| a < b) {
                kept = span.end;
                continue;
            }
            let middle = first_images.map_or(span.end, |first| first[local]);
            for (part, span) in [(&mut given, span.start..middle), (&mut images, middle..span.end)] {
                part.clear();
                part.extend(span.map(|at| (self.columns[at], self.values[at])));
                sum_repeats(part);
            }
            let row = (self.own.start + local) as u32;
            let overflow = given.iter().find(|(_, value)| !value.is_finite());
            let overflow = overflow.map(|&(column, _)| Flaw::Overflow((row, column)));
            given.append(&mut images);
            given.sort_by_key(|&(column, _)| column);
            let clash = given.windows(2).find(|pair| pair[0].0 == pair[1].0);
            flaw = [flaw, overflow, clash.map(|pair| Flaw::BothTriangles((row, pair[0].0)))]
                .into_iter()
                .flatten()
                .min();
            for &(column, value) in &given {
                (self.columns[kept], self.values[kept]) = (column, value);
                kept += 1;
            }
            *end = kept;
        }
        self.columns.truncate(kept);
        self.values.truncate(kept);
        flaw
    }
}

fn sum_repeats(row: &mut Row) {
    row.sort_by_key(|&(column, _)| column);
    row.dedup_by(|later, kept| {
        if later.0 == kept.0 {
            kept.1 += later.1;
        }
        later.0 == kept.0
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second_rank(entries: &[(u32, u32, f64)], mirror: Option<f64>) -> Result<SparseRows, Flaw> {
        let lists = entries.iter().map(|&(row, column, value)| vec![Entry { row, column, value }]).collect();
        SparseRows::assemble(Partition::from_lengths([2, 3]), 1, lists, mirror)
    }

    #[test]
    fn duplicates_are_summed_in_the_order_given() {
        let entries = [(2, 5, 1e16), (2, 1, 7.0), (4, 0, 3.0), (2, 5, -1e16), (2, 5, 1.0)];
        let rows = second_rank(&entries, None).unwrap();
        assert_eq!(rows.row(2), (&[1, 5][..], &[7.0, 1.0][..]));
        assert!(rows.row(3).0.is_empty());
        assert_eq!(rows.row(4), (&[0][..], &[3.0][..]));
    }

    #[test]
    fn images_come_from_either_triangle_and_any_rank() {
        let rows =
            second_rank(&[(3, 4, 1.0), (0, 3, 2.0), (3, 3, 4.0), (0, 3, 8.0), (3, 2, 16.0)], Some(-1.0))
                .unwrap();
        assert_eq!(rows.row(2), (&[3][..], &[-16.0][..]));
        assert_eq!(rows.row(3), (&[0, 2, 3, 4][..], &[-10.0, 16.0, 4.0, 1.0][..]));
        assert_eq!(rows.row(4), (&[3][..], &[-1.0][..]));
    }

    #[test]
    fn an_overflow_is_reported_before_a_clash() {
        let entries = [(2, 0, 1.0), (0, 2, 1.0), (4, 3, f64::MAX), (4, 3, f64::MAX)];
        assert_eq!(second_rank(&entries[..3], Some(1.0)).unwrap_err(), Flaw::BothTriangles((2, 0)));
        assert_eq!(second_rank(&entries, Some(1.0)).unwrap_err(), Flaw::Overflow((4, 3)));
    }
}
