//! R-MAT edges: each falls into one quarter of the adjacency matrix, then into a quarter of that, and so on.

use newt_parallel::random::Random;

use super::push_integer;

/// Where the chances of the first three quarters end, in hundredths: Graph 500's 57, 19, 19 and 5.
const QUARTERS: [u64; 3] = [57, 76, 95];

pub(super) struct Graph {
    vertices: u64,
    /// The bits of a vertex's number.
    levels: u32,
}

impl Graph {
    /// There must be at least two vertices.
    pub fn new(vertices: u64) -> Graph {
        Graph { vertices, levels: (vertices - 1).ilog2() + 1 }
    }

    /// Renumbers the vertices, or else the low and the even numbers would have most edges.
    fn shuffled(&self, vertex: u64) -> u64 {
        (0..2).fold(vertex, |vertex, _| {
            let vertex = vertex.wrapping_mul(0xd134_2543_de82_ef95).wrapping_add(1);
            let vertex = vertex & (u64::MAX >> (u64::BITS - self.levels));
            vertex ^ (vertex >> self.levels.div_ceil(2))
        })
    }

    fn edge(&self, random: &mut Random) -> [u64; 2] {
        let (mut source, mut target) = (0, 0);
        for _ in 0..self.levels {
            let draw = random.below(100);
            let quarter: u64 = QUARTERS.iter().map(|&end| u64::from(draw >= end)).sum();
            (source, target) = (2 * source + quarter / 2, 2 * target + quarter % 2);
        }
        [source, target].map(|vertex| self.shuffled(vertex))
    }

    pub fn push(&self, mut random: Random, text: &mut Vec<u8>) {
        loop {
            let [source, target] = self.edge(&mut random);
            if source != target && source.max(target) < self.vertices {
                push_integer(text, source, b'\t');
                return push_integer(text, target, b'\n');
            }
        }
    }
}
