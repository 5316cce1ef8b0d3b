//! The built-in kernels, and the registry of all kernels in this executable.

use std::sync::{PoisonError, RwLock};

use newt::rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{DataType, Kernel, Objects};

type Named = (String, &'static dyn Kernel);

/// The user's kernels, newest first. The list is global because only a program's options reach its workers.
static ADDED: RwLock<Vec<Named>> = RwLock::new(Vec::new());

const BUILT_IN: [(&str, &dyn Kernel); 5] = [
    ("DoubleDistance", &DoubleDistance),
    ("StringDistance", &StringDistance),
    ("DoubleDot", &DoubleDot),
    ("DoubleRandom", &DoubleRandom),
    ("StringRandom", &StringRandom),
];

pub(crate) fn register(name: String, kernel: &'static dyn Kernel) {
    ADDED.write().unwrap_or_else(PoisonError::into_inner).insert(0, (name, kernel));
}

/// Lists all kernels. If two have the same name, the earlier one in the list is used.
pub(crate) fn all() -> Vec<Named> {
    let added = ADDED.read().unwrap_or_else(PoisonError::into_inner);
    added.iter().cloned().chain(BUILT_IN.map(|(name, kernel)| (name.into(), kernel))).collect()
}

pub(crate) fn find(name: &str) -> Option<&'static dyn Kernel> {
    let added = ADDED.read().unwrap_or_else(PoisonError::into_inner);
    let mut all = added.iter().map(|(name, kernel)| (name.as_str(), *kernel)).chain(BUILT_IN);
    all.find(|(other, _)| *other == name).map(|(_, kernel)| kernel)
}

/// Sums `measure` over `operations` pairs: one object with every object, then the next with every object.
fn over_pairs<T: Copy>(
    objects: impl ExactSizeIterator<Item = T> + Clone,
    mut operations: u64,
    seed: u64,
    mut measure: impl FnMut(T, T) -> f64,
) -> u64 {
    let (count, mut total) = (objects.len() as u64, 0.0);
    let first = objects.clone().skip((seed % count) as usize);
    for pivot in first.chain(objects.clone().cycle()) {
        if operations == 0 {
            break;
        }
        let others = operations.min(count);
        total += objects.clone().take(others as usize).map(|other| measure(pivot, other)).sum::<f64>();
        operations -= others;
    }
    total.to_bits()
}

/// For each pair of objects, sums `term` over their elements and applies `finish`. Returns the total's bits.
fn over_numbers(
    objects: Objects,
    (operations, seed): (u64, u64),
    term: impl Fn(f64, f64) -> f64,
    finish: impl Fn(f64) -> f64,
) -> u64 {
    if objects.data_type() == DataType::Long {
        over_pairs(objects.longs(), operations, seed, |a, b| {
            finish(a.iter().zip(b).map(|(&a, &b)| term(a as f64, b as f64)).sum())
        })
    } else {
        over_pairs(objects.doubles(), operations, seed, |a, b| {
            finish(a.iter().zip(b).map(|(&a, &b)| term(a, b)).sum())
        })
    }
}

struct DoubleDistance;

impl Kernel for DoubleDistance {
    fn accepts(&self, data: DataType) -> bool {
        data != DataType::String
    }

    fn run(&self, objects: Objects, operations: u64, seed: u64) -> u64 {
        over_numbers(objects, (operations, seed), |a, b| (a - b) * (a - b), f64::sqrt)
    }
}

struct DoubleDot;

impl Kernel for DoubleDot {
    fn accepts(&self, data: DataType) -> bool {
        data != DataType::String
    }

    fn run(&self, objects: Objects, operations: u64, seed: u64) -> u64 {
        over_numbers(objects, (operations, seed), |a, b| a * b, |sum| sum)
    }
}

struct StringDistance;

impl Kernel for StringDistance {
    fn accepts(&self, data: DataType) -> bool {
        data == DataType::String
    }

    fn run(&self, objects: Objects, operations: u64, seed: u64) -> u64 {
        over_pairs(objects.strings(), operations, seed, |a, b| {
            strsim::generic_levenshtein(&Letters(a), &Letters(b)) as f64
        })
    }
}

/// `strsim` takes a reference to a sized collection, which `[u8]` is not.
struct Letters<'a>(&'a [u8]);

impl<'a> IntoIterator for &Letters<'a> {
    type Item = &'a u8;
    type IntoIter = std::slice::Iter<'a, u8>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

struct DoubleRandom;

impl Kernel for DoubleRandom {
    fn accepts(&self, _: DataType) -> bool {
        true
    }

    fn run(&self, _: Objects, operations: u64, seed: u64) -> u64 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        (0..operations).map(|_| random.random::<f64>()).sum::<f64>().to_bits()
    }
}

struct StringRandom;

impl Kernel for StringRandom {
    fn accepts(&self, _: DataType) -> bool {
        true
    }

    fn run(&self, objects: Objects, operations: u64, seed: u64) -> u64 {
        let (mut random, mut text) = (Xoshiro256PlusPlus::seed_from_u64(seed), vec![0; objects.size()]);
        (0..operations).fold(seed, |digest, _| {
            crate::work::fill_with_letters(&mut text, &mut random);
            xxhash_rust::xxh3::xxh3_64_with_seed(&text, digest)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_does_exactly_the_operations_that_it_is_asked_for() {
        let words = [0.0f64, 0.0, 3.0, 4.0, 6.0, 8.0].map(f64::to_bits);
        let objects = Objects { words: &words, width: 2, size: 2, data_type: DataType::Double };
        let sums = [0, 2, 3, 4, 9, 11].map(|count| f64::from_bits(DoubleDistance.run(objects, count, 0)));
        assert_eq!(sums, [0.0, 5.0, 15.0, 20.0, 40.0, 45.0]);
        assert_eq!(f64::from_bits(DoubleDot.run(objects, 3, 1)), 75.0);

        let words = [*b"kitten\0\0", *b"sittin\0\0"].map(u64::from_ne_bytes);
        let objects = Objects { words: &words, width: 1, size: 6, data_type: DataType::String };
        assert_eq!(f64::from_bits(StringDistance.run(objects, 4, 0)), 4.0);
    }
}
