//! SIMD arithmetic on eight numbers at a time, with the same roundings on every CPU.
//!
//! A CPU with narrower registers uses several of them. Nothing here fuses a multiplication with an addition.
//! Code that uses [`Lanes`] must be `#[inline(always)]`, so that it is compiled for the chosen instructions.

use std::cell::Cell;
use std::ops::{Add, Mul, Sub};

use pulp::Simd;

pub const LANES: usize = 8;

/// A vector that a matrix product and the vector updates use at the same time, in different rows.
pub type SharedVector = [Cell<f64>];

#[inline(always)]
pub fn share(vector: &mut [f64]) -> &SharedVector {
    Cell::from_mut(vector).as_slice_of_cells()
}

/// `count` groups of eight numbers, from `first` on. A loop over several such slices needs no bounds checks.
#[inline(always)]
pub fn groups_of(vector: &SharedVector, first: usize, count: usize) -> &[[Cell<f64>; LANES]] {
    &vector[first..].as_chunks().0[..count]
}

/// Eight numbers, and the instruction set that works on them.
#[derive(Clone, Copy)]
pub struct Lanes<S> {
    simd: S,
    pub values: [f64; LANES],
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn new(simd: S, values: [f64; LANES]) -> Self {
        Self { simd, values }
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self::new(simd, [value; LANES])
    }

    /// The eight numbers from `at` on.
    #[inline(always)]
    pub fn load(simd: S, source: &SharedVector, at: usize) -> Self {
        let mut values = [0.0; LANES];
        for (value, cell) in values.iter_mut().zip(&source[at..at + LANES]) {
            *value = cell.get();
        }
        Self::new(simd, values)
    }

    #[inline(always)]
    pub fn gather<I: Copy + Into<u32>>(simd: S, source: &SharedVector, indices: &[I; LANES]) -> Self {
        let mut values = [0.0; LANES];
        for (value, &index) in values.iter_mut().zip(indices) {
            *value = source[index.into() as usize].get();
        }
        Self::new(simd, values)
    }

    #[inline(always)]
    pub fn store(self, target: &SharedVector, at: usize) {
        for (cell, value) in target[at..at + LANES].iter().zip(self.values) {
            cell.set(value);
        }
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        let [a, b, c, d, e, f, g, h] = self.values;
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

macro_rules! lanewise {
    ($operator:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $operator for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                const { assert!(size_of::<[f64; LANES]>().is_multiple_of(size_of::<S::f64s>())) };
                let (left, _) = S::as_mut_simd_f64s(&mut self.values);
                let (right, _) = S::as_simd_f64s(&other.values);
                for (left, right) in left.iter_mut().zip(right) {
                    *left = self.simd.$instruction(*left, *right);
                }
                self
            }
        }
    };
}

lanewise!(Add, add, add_f64s);
lanewise!(Sub, sub, sub_f64s);
lanewise!(Mul, mul, mul_f64s);
