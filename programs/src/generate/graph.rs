//! Generates R-MAT graphs: an edge falls into a quadrant of the adjacency matrix, and so on recursively.

use newt_parallel::random::Random;

/// The cumulative percentages of the first three quadrants, from Graph 500's 57, 19, 19 and 5.
const QUADRANTS: [u64; 3] = [57, 76, 95];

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

    /// Permutes the vertices' numbers, since otherwise the low and the even numbers would have most edges.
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
            let quadrant: u64 = QUADRANTS.iter().map(|&end| u64::from(draw >= end)).sum();
            (source, target) = (2 * source + quadrant / 2, 2 * target + quadrant % 2);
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
