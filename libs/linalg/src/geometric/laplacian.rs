//! The operator, in double precision.

use newt::{Comm, Result};
use pulp::Arch;
use serde::{Deserialize, Serialize};

use super::blocks::Blocks;
use crate::distributed::Halo;
use crate::krylov::Operator;
use crate::krylov::vectors::dot;

/// A rank's block of the Laplacian with a zero boundary, plus `shift` times the identity.
///
/// An operand has the block's points and then its six faces: the lower and the upper one across x, y and z. A face
/// outside the cube stays zero.
#[derive(Serialize, Deserialize)]
pub struct Laplacian {
    pub blocks: Blocks,
    pub shift: f64,
    lengths: [usize; 3],
    halo: Halo,
}

impl Laplacian {
    /// Cost: one all-to-all.
    pub fn new(comm: &mut Comm, side: usize, shift: f64) -> Result<Laplacian> {
        let blocks = Blocks::new(side, comm.ranks());
        let (block, mut ghosts) = (blocks.block(comm.rank()), Vec::new());
        let lengths = block.each_ref().map(|range| range.len());
        for axis in 0..3 {
            for beyond in [block[axis].start, block[axis].end + 1] {
                let mut face = block.each_ref().map(|range| range.start + 1..range.end + 1);
                face[axis] = beyond..beyond + 1;
                for z in face[2].clone() {
                    face[1].clone().for_each(|y| ghosts.extend(face[0].clone().map(|x| [x, y, z])));
                }
            }
        }
        let halo = blocks.halo(comm, ghosts.into_iter().zip(lengths.iter().product()..), |local| local)?;
        Ok(Laplacian { blocks, shift, lengths, halo })
    }

    #[inline(always)]
    fn multiply_block(&self, operand: &[f64], product: &mut [f64]) -> f64 {
        let ([nx, ny, nz], diagonal) = (self.lengths, 6.0 + self.shift);
        let (own, faces) = operand.split_at(self.rows());
        let (x_faces, faces) = faces.split_at(2 * ny * nz);
        let (y_faces, z_faces) = faces.split_at(2 * nx * nz);
        let (mut row, mut sum) = (vec![0.0; nx + 2], 0.0);
        for (line, product) in product.chunks_exact_mut(nx.max(1)).enumerate() {
            let (y, z) = (line % ny, line / ny);
            let centre = &own[line * nx..][..nx];
            let south = &if y > 0 { &own[(line - 1) * nx..] } else { &y_faces[z * nx..] }[..nx];
            let north = &if y + 1 < ny { &own[(line + 1) * nx..] } else { &y_faces[(nz + z) * nx..] }[..nx];
            let below = &if z > 0 { &own[(line - ny) * nx..] } else { &z_faces[y * nx..] }[..nx];
            let above = &if z + 1 < nz { &own[(line + ny) * nx..] } else { &z_faces[(ny + y) * nx..] }[..nx];
            row[1..=nx].copy_from_slice(centre);
            (row[0], row[nx + 1]) = (x_faces[line], x_faces[ny * nz + line]);
            let (west, east, product) = (&row[..nx], &row[2..][..nx], &mut product[..nx]);
            for x in 0..nx {
                let around = (west[x] + east[x]) + (south[x] + north[x]) + (below[x] + above[x]);
                product[x] = diagonal * centre[x] - around;
            }
            sum += dot(centre, product);
        }
        sum
    }
}

impl Operator for Laplacian {
    fn rows(&self) -> usize {
        self.lengths.iter().product()
    }

    fn width(&self) -> usize {
        let [nx, ny, nz] = self.lengths;
        self.rows() + 2 * (ny * nz + nx * nz + nx * ny)
    }

    fn multiply(&self, comm: &mut Comm, x: &mut [f64], product: &mut [f64]) -> Result<f64> {
        self.halo.update(comm, x)?;
        Ok(Arch::new().dispatch(
            #[inline(always)]
            || self.multiply_block(x, product),
        ))
    }
}
