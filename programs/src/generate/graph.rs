//! R-MAT edges: each falls into one quarter of the adjacency matrix, then into a quarter of that, and so on.

use newt_parallel::random::Random;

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

    fn candidate(&self, random: &mut Random) -> [u64; 2] {
        let (mut source, mut target) = (0, 0);
        for _ in 0..self.levels {
            let draw = random.below(100);
            let quarter: u64 = QUARTERS.iter().map(|&end| u64::from(draw >= end)).sum();
            (source, target) = (2 * source + quarter / 2, 2 * target + quarter % 2);
        }
        [source, target].map(|vertex| self.shuffled(vertex))
    }

    /// An edge's source and target.
    pub fn edge(&self, mut random: Random) -> [u64; 2] {
        loop {
            let [source, target] = self.candidate(&mut random);
            if source != target && source.max(target) < self.vertices {
                return [source, target];
            }
        }
    }
}
