//! The sparse accumulator of Gustavson's matrix product, which sums one row without hashing or sorting.

/// A row under construction. Its columns come out in the order in which they were first touched.
pub struct Accumulator<V> {
    /// For each column, whether the row has it, and its sum.
    slots: Vec<(bool, V)>,
    /// The first `count` are the row's columns. One more has room for a column that turns out to be a repeat.
    touched: Vec<u32>,
    count: usize,
    zero: V,
}

impl<V: Copy> Accumulator<V> {
    pub fn new(width: usize, zero: V) -> Self {
        Accumulator { slots: vec![(false, zero); width], touched: vec![0; width + 1], count: 0, zero }
    }

    /// The column's sum. No branch asks whether the column is new, since the CPU could not predict it.
    #[inline(always)]
    pub fn at(&mut self, column: usize) -> &mut V {
        let (is_touched, sum) = &mut self.slots[column];
        self.touched[self.count] = column as u32;
        self.count += usize::from(!std::mem::replace(is_touched, true));
        sum
    }

    /// Passes each column and its sum to `take`, and starts a new row.
    #[inline(always)]
    pub fn drain(&mut self, mut take: impl FnMut(u32, V)) {
        for &column in &self.touched[..std::mem::take(&mut self.count)] {
            take(column, std::mem::replace(&mut self.slots[column as usize], (false, self.zero)).1);
        }
    }
}
