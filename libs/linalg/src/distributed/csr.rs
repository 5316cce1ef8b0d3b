//! A rank's rows in compressed sparse row (CSR) form, with values of any type.

use serde::{Deserialize, Serialize};

/// Rows whose entries may be in any order.
#[derive(Clone, Serialize, Deserialize)]
pub struct Csr<V> {
    /// Where each row starts, and then the number of entries.
    pub starts: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<V>,
}

/// Each vertex's neighbours.
pub type Graph = Csr<()>;

impl<V: Copy> Csr<V> {
    /// No rows yet, and room for this many.
    pub fn with_capacity(rows: usize, entries: usize) -> Self {
        let mut starts = Vec::with_capacity(rows + 1);
        starts.push(0);
        Csr { starts, columns: Vec::with_capacity(entries), values: Vec::with_capacity(entries) }
    }

    /// Rows of these lengths, whose entries are yet to be set.
    pub fn with_lengths(lengths: impl ExactSizeIterator<Item = usize>, filler: V) -> Self {
        let (mut starts, mut end) = (Vec::with_capacity(lengths.len() + 1), 0);
        starts.push(0);
        starts.extend(lengths.map(|length| {
            end += length;
            end
        }));
        Csr { starts, columns: vec![0; end], values: vec![filler; end] }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn entries(&self) -> usize {
        self.columns.len()
    }

    #[inline(always)]
    pub fn columns_of(&self, row: usize) -> &[u32] {
        &self.columns[self.starts[row]..self.starts[row + 1]]
    }

    #[inline(always)]
    pub fn values_of(&self, row: usize) -> &[V] {
        &self.values[self.starts[row]..self.starts[row + 1]]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, V)> + Clone {
        self.columns_of(row).iter().zip(self.values_of(row)).map(|(&column, &value)| (column as usize, value))
    }

    /// Adds an entry to the row that [`Csr::end_row`] will complete.
    #[inline(always)]
    pub fn push(&mut self, column: u32, value: V) {
        self.columns.push(column);
        self.values.push(value);
    }

    #[inline(always)]
    pub fn end_row(&mut self) {
        self.starts.push(self.columns.len());
    }

    /// The transpose of the first `rows` rows, which have `width` columns. Its rows are sorted by column.
    pub fn transposed(&self, rows: usize, width: usize, filler: V) -> Self {
        let mut lengths = vec![0u32; width];
        self.columns[..self.starts[rows]].iter().for_each(|&column| lengths[column as usize] += 1);
        let mut transposed = Self::with_lengths(lengths.iter().map(|&length| length as usize), filler);
        // Each start serves as its row's write position, and so ends as the start of the next row.
        let Csr { starts, columns, values } = &mut transposed;
        for row in 0..rows {
            for (column, value) in self.row(row) {
                (columns[starts[column]], values[starts[column]]) = (row as u32, value);
                starts[column] += 1;
            }
        }
        starts.rotate_right(1);
        starts[0] = 0;
        transposed
    }
}

impl Graph {
    /// The graph that has each of these edges in both directions.
    pub fn undirected(vertices: usize, edges: impl Iterator<Item = (u32, u32)>) -> Graph {
        let mut edges = Vec::from_iter(edges.flat_map(|(from, to)| [(from, to), (to, from)]));
        edges.sort_unstable();
        edges.dedup();
        let (mut graph, mut rest) = (Graph::with_capacity(vertices, edges.len()), &edges[..]);
        for vertex in 0..vertices as u32 {
            while let [(from, to), later @ ..] = rest
                && *from == vertex
            {
                graph.push(*to, ());
                rest = later;
            }
            graph.end_row();
        }
        graph
    }
}
