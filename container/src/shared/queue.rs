//! A bounded queue in shared memory, with many writers and one reader.
//!
//! A writer claims a position, fills its cell, and then stamps the cell with the position. A cell whose
//! writer died is never stamped, so the reader sees nothing of it, and waits until the epoch ends.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::mapping::Mapping;

/// The words of a line that remain beside the stamp.
pub(crate) const CELL_WORDS: usize = 15;
pub(crate) type Cell = [u64; CELL_WORDS];

const CELLS: u64 = 128;
/// A line for the writers' position, one for the reader's, and the cells.
pub(super) const QUEUE_LINES: usize = 2 + CELLS as usize;

#[derive(Clone, Copy)]
pub(crate) struct Queue<'a> {
    pub(super) mapping: &'a Mapping,
    pub(super) first_line: usize,
}

impl Queue<'_> {
    /// Appends a cell that starts with `words`, unless the queue is full. `known_head` is the writer's copy
    /// of the reader's position, which spares it a cache miss while there is room.
    #[inline]
    pub fn push(self, words: &[u64], known_head: &mut u64) -> bool {
        let claimed = self.mapping.line(self.first_line)[0].fetch_update(Relaxed, Relaxed, |tail| {
            if tail >= *known_head + CELLS {
                *known_head = self.mapping.line(self.first_line + 1)[0].load(Acquire);
            }
            (tail < *known_head + CELLS).then_some(tail + 1)
        });
        let Ok(position) = claimed else { return false };
        let [stamp, cell @ ..] = self.mapping.line(self.first_line + 2 + (position % CELLS) as usize);
        cell.iter().zip(words).for_each(|(word, &value)| word.store(value, Relaxed));
        stamp.store(position + 1, Release);
        true
    }

    /// Removes the cell at `head`, the reader's position, if it is stamped. `used` tells from the first
    /// cache line how many words count, so that a short cell costs one cache miss.
    #[inline]
    pub fn pop(self, head: &mut u64, used: impl FnOnce(&Cell) -> usize) -> Option<Cell> {
        const FIRST_WORDS: usize = 7;
        let [stamp, words @ ..] = self.mapping.line(self.first_line + 2 + (*head % CELLS) as usize);
        if stamp.load(Acquire) != *head + 1 {
            return None;
        }
        let mut cell = Cell::default();
        (0..FIRST_WORDS).for_each(|at| cell[at] = words[at].load(Relaxed));
        (FIRST_WORDS..used(&cell).min(CELL_WORDS)).for_each(|at| cell[at] = words[at].load(Relaxed));
        *head += 1;
        self.mapping.line(self.first_line + 1)[0].store(*head, Release);
        Some(cell)
    }

    /// How many cells writers have claimed so far, stamped or not.
    #[inline]
    pub fn claimed(self) -> u64 {
        self.mapping.line(self.first_line)[0].load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_writers_cells_arrive_whole_and_in_order() {
        const EACH: u64 = 2000;
        let mapping = Mapping::private(QUEUE_LINES).unwrap();
        let queue = Queue { mapping: &mapping, first_line: 0 };
        std::thread::scope(|scope| {
            for writer in 0..3 {
                scope.spawn(move || {
                    let mut known_head = 0;
                    for number in 0..EACH {
                        while !queue.push(&[number * 3 + writer; CELL_WORDS], &mut known_head) {
                            std::thread::yield_now();
                        }
                    }
                });
            }
            let (mut head, mut next) = (0, [0; 3]);
            while next != [EACH; 3] {
                let Some(cell) = queue.pop(&mut head, |_| CELL_WORDS) else {
                    std::thread::yield_now();
                    continue;
                };
                let writer = (cell[0] % 3) as usize;
                assert_eq!(cell, [next[writer] * 3 + writer as u64; CELL_WORDS]);
                next[writer] += 1;
            }
        });
    }

    #[test]
    fn a_cell_whose_writer_died_is_never_read() {
        let mapping = Mapping::private(QUEUE_LINES).unwrap();
        let queue = Queue { mapping: &mapping, first_line: 0 };
        mapping.line(0)[0].store(1, Relaxed);
        mapping.line(2)[1].store(99, Relaxed);
        assert!(queue.push(&[1], &mut 0));
        assert_eq!(queue.pop(&mut 0, |_| 1), None);
    }
}
