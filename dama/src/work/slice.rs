//! A slice's side of each step. A slice is one partition of the model's data.

use std::io::{Read, Seek, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use newt::rand::{Rng, RngExt, SeedableRng};
use newt::{Blocks, Result};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use super::{Words, fill_with_letters, hash};
use crate::model::{Combine, Data, FinalResults, Local};
use crate::{DataType, Objects, kernels};

/// A slice of the data. Jobs use the same type for the records that a slice emits, with the sender's index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub index: usize,
    pub digest: u64,
    pub words: Words,
}

impl Slice {
    pub fn generate(data: &Data, index: usize) -> Slice {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(index as u64);
        let mut words = vec![0; data.share(data.objects, index..index + 1).len()];
        match data.data_type {
            DataType::Double => words.fill_with(|| random.random::<f64>().to_bits()),
            DataType::Long => words.fill_with(|| random.next_u64() >> 33),
            DataType::String => fill_with_letters(bytemuck::cast_slice_mut(&mut words), &mut random),
        }
        Slice::new(index, words)
    }

    /// Makes a slice with the digest that it has before the first step.
    pub fn new(index: usize, words: Vec<u64>) -> Slice {
        Slice { index, digest: index as u64, words: words.into() }
    }

    /// Makes a slice with this one's index and digest, but other words.
    pub fn with_words(&self, words: Vec<u64>) -> Slice {
        Slice { words: words.into(), ..*self }
    }

    /// Mixes `value` into the digest.
    pub fn absorb(&mut self, value: u64) {
        self.digest = hash(&[value], self.digest);
    }

    pub fn work(&mut self, data: &Data, step: &Local, scratch: &Path) -> Result<()> {
        let objects = data.objects_in(&self.words);
        let value = match step {
            Local::Compute { .. } if objects.count() == 0 => 0,
            Local::Compute { kernel, .. } => {
                let missing = || format!("this executable has no kernel {kernel}");
                let found = kernels::find(kernel).with_context(missing)?;
                found.run(objects, step.operations(objects.count()), self.digest)
            }
            Local::Store => {
                self.read_back(scratch).with_context(|| format!("storing data in {}", scratch.display()))?
            }
        };
        self.absorb(value);
        Ok(())
    }

    /// Rewrites every object, by rotating the objects by one place.
    pub fn update(&mut self, data: &Data) {
        let by = data.width().min(self.words.len());
        self.words.to_mut().rotate_left(by);
        self.absorb(self.words.first().copied().unwrap_or_default());
    }

    fn read_back(&self, scratch: &Path) -> std::io::Result<u64> {
        let (mut file, mut words) = (tempfile::tempfile_in(scratch)?, vec![0; self.words.len()]);
        file.write_all(self.words.bytes())?;
        file.rewind()?;
        file.read_exact(bytemuck::cast_slice_mut(&mut words))?;
        Ok(hash(&words, 0))
    }

    /// Appends a message to `to`: the digest, and `words` words of objects, repeated if the slice is shorter.
    pub fn write_message(&self, mut words: usize, to: &mut Vec<u64>) {
        to.push(self.digest);
        let source = if self.words.is_empty() { &[0][..] } else { &self.words };
        while words > 0 {
            let part = words.min(source.len());
            to.extend_from_slice(&source[..part]);
            words -= part;
        }
    }

    /// Merges this slice's part of a gather or reduce into `combined`, which has the earlier slices' parts.
    pub fn contribute(&self, data: &Data, combine: Combine, combined: &mut Vec<u64>) {
        let mut message = Vec::new();
        let words = match combine {
            Combine::Gather(all) => data.share(all, self.index..self.index + 1).len(),
            Combine::Reduce(each) => each * data.width(),
        };
        self.write_message(words, &mut message);
        combine.merge(combined, &message);
    }

    /// Lists the receiver and the words of each part in an all-to-all. `percent` of the objects are divided
    /// evenly among the other slices, and the rest stay.
    pub fn partition(&self, data: &Data, percent: f64) -> impl Iterator<Item = (usize, &[u64])> {
        let (objects, width, slices) = (self.words.len() / data.width(), data.width(), data.slices);
        let moved = if slices == 1 { 0 } else { (objects as f64 * percent / 100.0).round() as usize };
        let (moving, staying) = self.words.split_at(moved * width);
        let part = move |nth| {
            let Range { start, end } = Blocks::new(moved, slices - 1).range(nth);
            ((self.index + 1 + nth) % slices, &moving[start * width..end * width])
        };
        (0..moved.min(slices - 1)).map(part).chain([(self.index, staying)])
    }

    /// Makes the slice that consists of the `parts` received in an all-to-all. Each part's length and first
    /// word go into the digest, because an exchange that a later one reverses would otherwise leave no trace.
    pub fn merged(&self, parts: &[&[u64]]) -> Slice {
        let mut slice = self.with_words(parts.concat());
        parts.iter().for_each(|part| slice.absorb(hash(&part[..part.len().min(1)], part.len() as u64)));
        slice
    }

    /// The record for the root at the end: the whole slice, or its checksum and the objects that may be
    /// printed.
    pub fn final_record(&self, data: &Data, final_results: &FinalResults) -> Slice {
        if final_results.gather {
            return self.clone();
        }
        let head = &self.words[..self.words.len().min(final_results.print * data.width())];
        Slice { digest: self.checksum(), ..self.with_words(head.to_vec()) }
    }

    pub(super) fn checksum(&self) -> u64 {
        hash(&self.words, self.digest)
    }
}

impl Combine {
    /// Merges one slice's part into the parts before it, by adding (reduce) or by appending (gather).
    pub fn merge(self, earlier: &mut Vec<u64>, later: &[u64]) {
        match self {
            Combine::Reduce(_) if !earlier.is_empty() => {
                earlier.iter_mut().zip(later).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
            }
            _ => earlier.extend_from_slice(later),
        }
    }
}

impl Data {
    pub(super) fn objects_in<'a>(&self, words: &'a [u64]) -> Objects<'a> {
        Objects { words, width: self.width(), size: self.object_size, data_type: self.data_type }
    }
}
