//! Building the hierarchy, level by level. Only two levels at a time exist in double precision.

use newt::{Comm, Result, bail};

use super::aggregation::{self, Modes};
use super::classical;
use super::cycle::{Correction, Hierarchy, Level};
use super::galerkin::{self, Interpolation, LocalInterpolation};
use super::sliced::{LANES, Sliced, narrowed};
use super::smoother::{Layout, Smoother, first_ghost};
use crate::cg::max_norm;
use crate::direct::Direct;
use crate::distributed::{Halo, Matrix};
use crate::krylov::Operator;

/// A level with at most this many rows is factorised.
const MAX_COARSEST_ROWS: usize = 300;
/// A larger level that cannot be coarsened is factorised within these limits, and otherwise only relaxed.
const MAX_COARSEST_WORK: f64 = 1e9;
const MAX_STALLED_ROWS: usize = 5000;
/// On the coarsest level of a singular matrix, the rounding errors of all finer ones leave a pivot of up to this size.
const MIN_PIVOT: f64 = 1e-10;
/// Coarsening has stalled if it keeps more than this share of the rows.
const MAX_KEPT_SHARE: f64 = 0.8;
/// The finest level is coarsened aggressively, and so is the next after a coarsening that has kept more than this share.
const MIN_SHARE_FOR_AGGRESSION: f64 = 0.2;
/// No level is added once all have this many times the finest one's entries.
const MAX_COMPLEXITY: u64 = 6;

/// Classical AMG, which suits scalar problems.
///
/// Cost: about ten neighbour exchanges and ten collectives for each level.
pub fn ruge_stueben(comm: &mut Comm, a: &Matrix) -> Result<Hierarchy> {
    let mut is_aggressive = true;
    build(comm, a, |comm, a| {
        let p = classical::interpolation(comm, a, is_aggressive)?;
        is_aggressive &= p.nodes.rows() as f64 > MIN_SHARE_FOR_AGGRESSION * a.owners.rows() as f64;
        Ok(p)
    })
}

/// Smoothed aggregation, at a similar cost.
pub fn aggregated(comm: &mut Comm, a: &Matrix, modes: &Modes) -> Result<Hierarchy> {
    fn with<const M: usize>(comm: &mut Comm, a: &Matrix, modes: &Modes) -> Result<Hierarchy> {
        let mut coarse_modes = None;
        build::<M>(comm, a, |comm, a| {
            let (interpolation, next) =
                aggregation::interpolation(comm, a, coarse_modes.as_ref().unwrap_or(modes))?;
            coarse_modes = Some(next);
            Ok(interpolation)
        })
    }
    match modes.vectors.len() {
        1 => with::<1>(comm, a, modes),
        2 => with::<2>(comm, a, modes),
        3 => with::<3>(comm, a, modes),
        6 => with::<6>(comm, a, modes),
        count => bail!("aggregation cannot take {count} modes"),
    }
}

fn build<const M: usize>(
    comm: &mut Comm,
    finest: &Matrix,
    mut interpolation: impl FnMut(&mut Comm, &Matrix) -> Result<Interpolation<M>>,
) -> Result<Hierarchy> {
    let (mut levels, mut entries, mut finest_layout) = (Vec::<Level>::new(), 0, None);
    // The finer level's interpolation is stored once this level's layout is known.
    let (mut coarse, mut finer): (Option<Matrix>, Option<(_, Layout, Vec<u32>)>) = (None, None);
    loop {
        let a = coarse.as_ref().unwrap_or(finest);
        let rows = a.owners.rows();
        entries += a.entries;
        let mut next = None;
        if rows > MAX_COARSEST_ROWS && entries <= MAX_COMPLEXITY * finest.entries {
            let p = interpolation(comm, a)?;
            if (1..=(MAX_KEPT_SHARE * rows as f64) as usize).contains(&(M * p.nodes.rows())) {
                next = galerkin::coarsen(comm, a, p)?;
            }
        }
        let (smoother, mut layout, order) = Smoother::new(comm, a)?;
        let mut width = first_ghost(a.rows()) + a.ghosts.len();
        layout.places.truncate(a.rows());
        layout.scales.truncate(a.rows());
        if let Some(((p, fine, order), level)) = finer.take().zip(levels.last_mut()) {
            let ghosts;
            (level.correction, ghosts) = store_interpolation(comm, &p, (&fine, &order), a, &layout)?;
            width = width.max(first_ghost(a.rows()) + ghosts);
            finest_layout.get_or_insert(fine);
        }
        let Some((p, next)) = next else {
            let direct = if rows <= MAX_STALLED_ROWS {
                Direct::new(comm, a, MAX_COARSEST_WORK, MIN_PIVOT)?
            } else {
                None
            };
            let correction =
                direct.map_or(Correction::None, |direct| Correction::Direct(direct, layout.clone()));
            levels.push(Level { smoother, width, correction });
            let layout = finest_layout.unwrap_or(layout);
            let max_scale = comm.all_reduce(max_norm(&layout.scales), f64::max)?;
            return Ok(Hierarchy { levels, layout, max_scale, entries });
        };
        levels.push(Level { smoother, width, correction: Correction::None });
        (coarse, finer) = (Some(next), Some((p, layout, order)));
    }
}

/// Scales and slices an interpolation. Also returns how many ghosts the coarse vectors need for it.
fn store_interpolation<const M: usize>(
    comm: &mut Comm,
    p: &LocalInterpolation<M>,
    (fine, order): (&Layout, &[u32]),
    coarse: &Matrix,
    Layout { places, scales }: &Layout,
) -> Result<(Correction, usize)> {
    let ghosts = Vec::from_iter(p.ghosts.iter().flat_map(|node| node * M as u32..(node + 1) * M as u32));
    let halo = Halo::new(comm, &coarse.owners, &ghosts)?;
    let ghost_places = (first_ghost(coarse.rows()) as u32..).take(ghosts.len());
    let places = Vec::from_iter(places.iter().copied().chain(ghost_places));
    let mut scales = scales.clone();
    scales.resize(places.len(), 0.0);
    halo.update(comm, &mut scales)?;

    let mut interpolation = Sliced::with_capacity(2 * M * p.rows.entries());
    let mut rows: [Vec<(u32, f32)>; LANES] = Default::default();
    for members in order.chunks(LANES) {
        rows.iter_mut().for_each(Vec::clear);
        for (entries, &row) in rows.iter_mut().zip(members) {
            let inverse = fine.scales[row as usize].recip();
            for (node, weights) in p.rows.row(row as usize) {
                let columns = (M * node..).zip(weights);
                entries.extend(
                    columns.map(|(at, weight)| (places[at], narrowed(weight * inverse * scales[at]))),
                );
            }
        }
        interpolation.push(&rows, rows.each_ref().map(Vec::len));
    }
    Ok((Correction::Coarse { interpolation, halo: halo.moved(|local| places[local as usize]) }, ghosts.len()))
}
