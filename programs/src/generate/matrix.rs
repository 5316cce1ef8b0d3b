//! Generates a strictly diagonally dominant matrix: the Laplacian of an irregular weighted graph, plus a
//! positive *leak* on the diagonal.
//!
//! At each level, the rows fall into blocks of twice the previous level's size, and the rows of a block's two
//! halves are paired at random. Some pairs are linked. Either row of a pair can compute the link from the
//! seed, so a rank finds its diagonal entries without communication.

use newt_parallel::random::Random;

use super::numbers::{push_float, push_integer};

const BANNER: &[u8] = b"%%MatrixMarket matrix coordinate real symmetric\n";
/// Values are integers divided by this unit, so their sums are exact in the decimal text.
const UNIT: f32 = 1000.0;
const MAX_WEIGHT: u64 = 1000;
const MAX_LEAK: u64 = 10;
/// At this level, links are half as likely as between neighbouring rows.
const HALVING_LEVEL: u64 = 16;

pub(super) struct Matrix {
    rows: u64,
    /// Gives each row its leak and its propensity to link, which makes some rows much longer than others.
    nodes: Random,
    /// For each level, one random stream that pairs a block's rows, and one that decides on the links.
    levels: Vec<[Random; 2]>,
}

impl Matrix {
    pub fn new(random: Random, rows: u64) -> Matrix {
        let level = |level: u32| [0, 1].map(|stream| random.branch(1 + u64::from(level)).branch(stream));
        let levels = (0..rows.next_power_of_two().ilog2()).map(level).collect();
        Matrix { rows, nodes: random.branch(0), levels }
    }

    /// The row that `row` is linked to at a level, if any, and the weight of the link.
    fn link(&self, row: u64, level: usize) -> Option<(u64, u64)> {
        let ([pairing, pairs], half) = (self.levels[level], 1 << level);
        let partner = row ^ half ^ (pairing.at(row >> (level + 1)) & (half - 1));
        let propensity = (self.nodes.at(row) >> 48) + (self.nodes.at(partner) >> 48);
        let draw = pairs.at(row.min(partner));
        let is_linked = (draw >> 47) * (HALVING_LEVEL + level as u64) < propensity * HALVING_LEVEL;
        (is_linked && partner < self.rows).then_some((partner, 1 + u64::from(draw as u32) % MAX_WEIGHT))
    }

    /// The links of a row. The links to earlier rows come in ascending order.
    fn links(&self, row: u64) -> impl Iterator<Item = (u64, u64)> {
        (0..self.levels.len()).rev().filter_map(move |level| self.link(row, level))
    }

    /// The number of the row's entries in the lower triangle.
    pub fn entries_in(&self, row: u64) -> u64 {
        1 + self.links(row).filter(|&(partner, _)| partner < row).count() as u64
    }

    /// Writes a row of the lower triangle, and before row 0 the header with the count of all `entries`.
    pub fn push(&self, row: u64, entries: u64, text: &mut Vec<u8>) {
        if row == 0 {
            text.extend_from_slice(BANNER);
            text.extend_from_slice(format!("{0} {0} {entries}\n", self.rows).as_bytes());
        }
        let mut push_entry = |column: u64, value: f32| {
            push_integer(text, row + 1, b' ');
            push_integer(text, column + 1, b' ');
            push_float(text, value / UNIT, b'\n');
        };
        let mut diagonal = 1 + u64::from(self.nodes.at(row) as u32) % MAX_LEAK;
        for (partner, weight) in self.links(row) {
            diagonal += weight;
            if partner < row {
                push_entry(partner, -(weight as f32));
            }
        }
        push_entry(row, diagonal as f32);
    }
}
