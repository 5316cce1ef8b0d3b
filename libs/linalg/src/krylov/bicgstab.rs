//! BiCGStab, for any matrix. It keeps few vectors, but its residual may rise, and it may break down.

use newt::Result;
use serde::{Deserialize, Serialize};

use super::context::{Context, Health, Iterate, Operator};
use super::vectors::{advance, dot, zeros};

/// The method is preconditioned from the right, so M need not be the same in each step.
#[derive(Clone, Serialize, Deserialize)]
pub struct BiCgStab {
    /// The first residual.
    shadow: Vec<f64>,
    /// The direction less ω times its product, which is the part of the next direction that is not r.
    direction: Vec<f64>,
    product: Vec<f64>,
    /// α / (ω ρ) in the last step, where ρ is the inner product of the shadow and r.
    factor: f64,
}

impl BiCgStab {
    pub fn new(a: &dyn Operator, iterate: &Iterate) -> BiCgStab {
        let zero = || zeros(a.rows());
        BiCgStab { shadow: iterate.r.clone(), direction: zero(), product: zero(), factor: 0.0 }
    }

    /// Takes a step, or its first half if that brings the residual's norm down to `target`.
    ///
    /// Cost: two products, two applications of M, and five all-reduces.
    pub fn step(&mut self, context: &mut Context, iterate: &mut Iterate, target: f64) -> Result<Health> {
        let (Iterate { x, r, norm }, rows) = (iterate, self.shadow.len());
        let (p, v) = (&mut self.direction, &mut self.product);
        let rho = context.sum(dot(&self.shadow, r))?;
        p.iter_mut().zip(&*r).for_each(|(p, r)| *p = r + self.factor * rho * *p);
        context.m.apply(context.comm, context.work, p, *norm, &mut context.spare[..rows])?;
        context.a.multiply(context.comm, context.spare, v)?;
        let alpha = rho / context.sum(dot(&self.shadow, v))?;
        if !alpha.is_normal() {
            return Ok(Health::BrokenDown);
        }
        *norm = context.sum(advance(x, r, alpha, context.spare, v))?.sqrt();
        if *norm <= target {
            // The caller may yet want a further step, which then starts afresh.
            self.factor = 0.0;
            return Ok(Health::Sound);
        }

        let mut t = vec![0.0; rows];
        context.m.apply(context.comm, context.work, r, *norm, &mut context.spare[..rows])?;
        context.a.multiply(context.comm, context.spare, &mut t)?;
        let mut sums = [dot(&t, r), dot(&t, &t)];
        context.comm.all_reduce_slice(&mut sums, newt::sum)?;
        let omega = sums[0] / sums[1];
        if !omega.is_normal() {
            return Ok(Health::BrokenDown);
        }
        *norm = context.sum(advance(x, r, omega, context.spare, &t))?.sqrt();
        p.iter_mut().zip(&*v).for_each(|(p, v)| *p -= omega * v);
        self.factor = alpha / (omega * rho);
        Ok(Health::Sound)
    }
}
