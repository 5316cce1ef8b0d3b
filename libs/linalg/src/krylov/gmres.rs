//! Restarted flexible GMRES, for any matrix. Its residual never rises.

use newt::Result;

use super::context::{Context, Iterate};
use super::vectors::{add_multiple, dot};

/// The steps between restarts. Each keeps two vectors.
const MAX_STEPS: u64 = 30;
/// A product whose new part is this small beside its norm lies in the span of the earlier ones.
const MIN_NEW_PART: f64 = 1e-13;

/// Takes steps until the residual's norm is at most `target`, or the method must restart. Updates x, but not r. Returns
/// the norm after each step, and so nothing if no step is possible.
///
/// Cost of a step: one product, one application of M, and three all-reduces.
pub fn gmres_cycle(
    context: &mut Context,
    iterate: &mut Iterate,
    target: f64,
    max_steps: u64,
) -> Result<Vec<f64>> {
    let (rows, mut norms) = (iterate.r.len(), Vec::new());
    let (mut basis, mut directions) =
        (vec![Vec::from_iter(iterate.r.iter().map(|r| r / iterate.norm))], Vec::new());
    // The least-squares problem, made triangular by Givens rotations: its columns, and its right-hand side.
    let (mut columns, mut rotations, mut wanted) = (Vec::new(), Vec::<[f64; 2]>::new(), vec![iterate.norm]);
    for step in 0..MAX_STEPS.min(max_steps) as usize {
        let (mut z, mut w) = (vec![0.0; context.a.width()], vec![0.0; rows]);
        context.m.apply(context.comm, context.work, &basis[step], 1.0, &mut z[..rows])?;
        context.a.multiply(context.comm, &mut z, &mut w)?;
        let mut column = orthogonalize(context, &basis, &mut w)?;
        let rest = context.sum(dot(&w, &w))?.sqrt();
        let size = column.iter().copied().fold(rest, libm::hypot);
        for (at, [cos, sin]) in rotations.iter().enumerate() {
            (column[at], column[at + 1]) =
                (cos * column[at] + sin * column[at + 1], cos * column[at + 1] - sin * column[at]);
        }
        let pivot = libm::hypot(column[step], rest);
        if !pivot.is_finite() || pivot <= MIN_NEW_PART * size {
            break;
        }
        let [cos, sin] = [column[step] / pivot, rest / pivot];
        column[step] = pivot;
        wanted.push(-sin * wanted[step]);
        wanted[step] *= cos;
        rotations.push([cos, sin]);
        columns.push(column);
        directions.push(z);
        norms.push(wanted[step + 1].abs());
        if norms[step] <= target || rest <= MIN_NEW_PART * size {
            break;
        }
        w.iter_mut().for_each(|w| *w /= rest);
        basis.push(w);
    }
    for (step, (column, direction)) in columns.iter().zip(&directions).enumerate().rev() {
        let length = wanted[step] / column[step];
        add_multiple(&mut wanted[..step], -length, column);
        add_multiple(&mut iterate.x[..rows], length, direction);
    }
    Ok(norms)
}

/// Removes the basis' parts from `w`, and returns their sizes. Classical Gram-Schmidt needs a second pass to be
/// accurate, but only one all-reduce for each.
fn orthogonalize(context: &mut Context, basis: &[Vec<f64>], w: &mut [f64]) -> Result<Vec<f64>> {
    let mut sizes = vec![0.0; basis.len()];
    for _ in 0..2 {
        let mut parts = Vec::from_iter(basis.iter().map(|vector| dot(vector, w)));
        context.comm.all_reduce_slice(&mut parts, newt::sum)?;
        basis.iter().zip(&parts).for_each(|(vector, part)| add_multiple(w, -part, vector));
        add_multiple(&mut sizes, 1.0, &parts);
    }
    Ok(sizes)
}
