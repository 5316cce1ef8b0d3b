//! Conjugate gradients, for a symmetric positive definite A and M.

use newt::Result;
use serde::{Deserialize, Serialize};

use super::context::{Context, Health, Iterate, Operator};
use super::vectors::{advance, zeros};
use crate::cg::MIN_BETA;

#[derive(Clone, Serialize, Deserialize)]
pub struct Cg {
    direction: Vec<f64>,
    /// r·M⁻¹r in the last step.
    rz: f64,
}

impl Cg {
    pub fn new(a: &dyn Operator) -> Cg {
        Cg { direction: zeros(a.width()), rz: f64::INFINITY }
    }

    /// Cost: one product, one application of M, and three all-reduces.
    pub fn step(&mut self, context: &mut Context, Iterate { x, r, norm }: &mut Iterate) -> Result<Health> {
        let Context { comm, a, m, work, spare } = context;
        let (p, z) = (&mut self.direction, &mut spare[..r.len()]);
        let terms = m.apply(comm, work, r, *norm, z)?;
        let rz = comm.all_reduce(terms, newt::sum)?;
        let beta =
            Some(rz / std::mem::replace(&mut self.rz, rz)).filter(|&beta| beta >= MIN_BETA).unwrap_or(0.0);
        p.iter_mut().zip(&*z).for_each(|(p, z)| *p = z + beta * *p);
        let product = z;
        let terms = a.multiply(comm, p, product)?;
        let alpha = rz / comm.all_reduce(terms, newt::sum)?;
        if !(rz > 0.0 && alpha > 0.0 && alpha.is_finite()) {
            return Ok(Health::BrokenDown);
        }
        *norm = comm.all_reduce(advance(x, r, alpha, p, product), newt::sum)?.sqrt();
        Ok(Health::Sound)
    }
}
