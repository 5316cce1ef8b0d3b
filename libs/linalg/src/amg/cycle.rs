//! The multigrid cycle. It is symmetric if the matrix is, so that CG can use it.

use newt::{Comm, Result};
use pulp::Arch;
use serde::{Deserialize, Serialize};

use super::sliced::{LANES, Sliced, lanes_of};
use super::smoother::{Layout, Smoother};
use crate::cg::scale_for;
use crate::direct::Direct;
use crate::distributed::Halo;
use crate::krylov::vectors::dot;
use crate::krylov::{Preconditioner, Workspace};

#[derive(Serialize, Deserialize)]
pub struct Level {
    pub smoother: Smoother,
    /// The length of the level's vectors.
    pub width: usize,
    /// How the level's equations are solved beyond relaxation.
    pub correction: Correction,
}

#[derive(Serialize, Deserialize)]
pub enum Correction {
    /// By the next level. The halo is that of the interpolation's columns, in the next level's vectors.
    Coarse {
        interpolation: Sliced,
        halo: Halo,
    },
    /// By factors of the unscaled matrix, which make relaxation needless.
    Direct(Direct, Layout),
    None,
}

#[derive(Serialize, Deserialize)]
pub struct Hierarchy {
    /// From the finest to the coarsest.
    pub(super) levels: Vec<Level>,
    /// The finest level's layout, and its largest scale on any rank.
    pub(super) layout: Layout,
    pub(super) max_scale: f64,
    /// The entries of all levels' matrices on all ranks.
    pub entries: u64,
}

impl Preconditioner for Hierarchy {
    fn apply(
        &self,
        comm: &mut Comm,
        work: &mut Workspace,
        r: &[f64],
        norm: f64,
        z: &mut [f64],
    ) -> Result<f64> {
        let vectors = work.levels(self.levels.iter().map(|level| [level.width, level.width, 0]));
        // The factor keeps the vectors within the range of single precision.
        let (Layout { places, scales }, factor) = (&self.layout, scale_for(norm * self.max_scale));
        let b = &mut vectors[0][0];
        r.iter()
            .zip(places)
            .zip(scales)
            .for_each(|((r, &place), scale)| b[place as usize] = (r * scale * factor) as f32);
        cycle(comm, &self.levels, vectors)?;
        let (x, inverse, mut sum) = (&vectors[0][1], factor.recip(), 0.0);
        for (((z, r), places), scales) in
            z.chunks_mut(512).zip(r.chunks(512)).zip(places.chunks(512)).zip(scales.chunks(512))
        {
            for ((z, &place), scale) in z.iter_mut().zip(places).zip(scales) {
                *z = f64::from(x[place as usize]) * scale * inverse;
            }
            sum += dot(r, z);
        }
        Ok(sum)
    }
}

/// Sets the first level's x to an approximate solution for its b.
fn cycle(comm: &mut Comm, levels: &[Level], vectors: &mut [[Vec<f32>; 3]]) -> Result<()> {
    let ([Level { smoother, correction, .. }, coarser @ ..], [[b, x, _], coarse @ ..]) = (levels, vectors)
    else {
        return Ok(());
    };
    let (b, x, arch) = (&mut b[..], &mut x[..], Arch::new());
    if let Correction::Direct(direct, Layout { places, scales }) = correction {
        let unscaled = Vec::from_iter(
            places.iter().zip(scales).map(|(&place, scale)| f64::from(b[place as usize]) / scale),
        );
        for ((value, &place), scale) in direct.solve(comm, &unscaled)?.iter().zip(places).zip(scales) {
            x[place as usize] = (value / scale) as f32;
        }
        return Ok(());
    }
    arch.dispatch(
        #[inline(always)]
        || smoother.sweep_from_zero(b, x),
    );
    smoother.halo.update(comm, x)?;
    if let Correction::Coarse { interpolation, halo } = correction {
        let coarse_b = &mut coarse[0][0][..];
        coarse_b.fill(0.0);
        arch.dispatch(
            #[inline(always)]
            || {
                for slice in 0..smoother.slices() {
                    interpolation.add_transposed(slice, smoother.residual(slice, x), coarse_b);
                }
            },
        );
        halo.add_to_owners(comm, coarse_b)?;
        cycle(comm, coarser, coarse)?;
        let coarse_x = &mut coarse[0][1][..];
        halo.update(comm, coarse_x)?;
        arch.dispatch(
            #[inline(always)]
            || {
                for slice in 0..smoother.slices() {
                    let (x, change) = (lanes_of(x, slice), interpolation.multiply(slice, coarse_x));
                    (0..LANES).for_each(|lane| x[lane] += change[lane]);
                }
            },
        );
        smoother.halo.update(comm, x)?;
    }
    arch.dispatch(
        #[inline(always)]
        || {
            for slice in (0..smoother.slices()).rev() {
                smoother.relax(slice, b, x);
            }
        },
    );
    Ok(())
}
