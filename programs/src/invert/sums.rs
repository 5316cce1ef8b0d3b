//! A sparse accumulator for one row of the result.

/// The columns and values of a row's entries that are not zero, in ascending order.
pub type SparseRow = Vec<(u32, f64)>;

/// A dense row of sums. Adding takes constant time, and emptying takes time only for the columns that were touched.
pub struct Sums {
    values: Vec<f64>,
    /// May hold a column twice, if its sum came back to zero.
    touched: Vec<u32>,
}

impl Sums {
    pub fn new(columns: usize) -> Self {
        Self { values: vec![0.0; columns], touched: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, column: usize, value: f64) {
        let sum = &mut self.values[column];
        if *sum == 0.0 {
            self.touched.push(column as u32);
        }
        *sum += value;
    }

    pub fn take(&mut self) -> SparseRow {
        self.touched.sort_unstable();
        let entries =
            self.touched.drain(..).map(|column| (column, std::mem::take(&mut self.values[column as usize])));
        entries.filter(|&(_, value)| value != 0.0).collect()
    }
}
