//! A model describes an algorithm's data, computation and communication. This module defines models, and
//! parses their two file formats: flat `KEY=value` lines, and TOML with phases.

mod fields;
mod flat;
mod phased;
mod settings;
mod source;
mod values;

use std::ops::Range;
use std::time::Duration;

use newt::Blocks;
use serde::{Deserialize, Serialize};

pub(crate) use self::fields::ModelError;
pub(crate) use self::source::{ModelOptions, PRESETS, Source};
pub(crate) use self::values::scale;
use crate::DataType;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Model {
    pub data: Data,
    pub phases: Vec<Phase>,
    pub final_results: FinalResults,
}

/// The generated data: `objects` objects of `object_size` elements, partitioned into `slices` slices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Data {
    pub slices: usize,
    pub objects: usize,
    pub data_type: DataType,
    pub object_size: usize,
    pub generated_locally: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Phase {
    pub iterations: u64,
    /// The steps of one iteration.
    pub steps: Vec<Step>,
    pub sleep: Duration,
}

/// One step of an iteration. Communication runs between slices and a root, not between processes, so that the
/// outcome does not depend on the number of processes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Step {
    Local(Local),
    /// Rewrites every object in place.
    Update,
    /// Sends this number of objects along each link.
    Exchange(Links, usize),
    /// Moves this percentage of each slice's objects to the other slices.
    AllToAll(f64),
    /// A gather or reduce at the root. With `everywhere`, an all-gather or all-reduce.
    Collect {
        combine: Combine,
        everywhere: bool,
    },
    /// The root divides this number of objects among the slices.
    Scatter(usize),
    Broadcast(usize),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Local {
    /// Runs a kernel for `base` operations per object or, with a power, `base` + n^power per slice of n
    /// objects.
    Compute { kernel: String, base: u64, power: Option<f64> },
    /// Writes the slice to disk, and reads it back.
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Links {
    /// Each slice sends to this number of its nearest neighbours on a ring.
    Ring(usize),
    Grid {
        dimensions: usize,
        periodic: bool,
    },
    Single {
        from: usize,
        to: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Combine {
    /// Concatenates this number of objects, taken from all slices together.
    Gather(usize),
    /// Adds up this number of objects from each slice.
    Reduce(usize),
}

/// What a run does with the data after its last iteration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FinalResults {
    pub gather: bool,
    pub store: bool,
    /// How many objects to print.
    pub print: usize,
}

impl Data {
    /// The number of 64-bit words in one object.
    pub fn width(&self) -> usize {
        if self.data_type == DataType::String { self.object_size.div_ceil(8) } else { self.object_size }
    }

    pub fn bytes(&self) -> u64 {
        self.objects as u64 * self.width() as u64 * 8
    }

    /// The range of words that belongs to `slices` when `objects` objects are divided evenly among all
    /// slices.
    pub fn share(&self, objects: usize, slices: Range<usize>) -> Range<usize> {
        let start = |slice| Blocks::new(objects, self.slices).range(slice).start * self.width();
        start(slices.start)..start(slices.end)
    }
}

impl Local {
    /// The number of operations that this step performs on a slice of `objects` objects.
    pub fn operations(&self, objects: usize) -> u64 {
        match *self {
            Local::Compute { base, power: None, .. } => base.saturating_mul(objects as u64),
            Local::Compute { base, power: Some(power), .. } => {
                base.saturating_add(libm::pow(objects as f64, power).round() as u64)
            }
            Local::Store => objects as u64,
        }
    }
}

impl Model {
    /// The total number of iterations in all phases.
    pub fn iterations(&self) -> u64 {
        self.phases.iter().map(|phase| phase.iterations).sum()
    }

    /// The phase that `iteration` belongs to, where iterations are numbered from 0 across all phases.
    pub fn phase_of(&self, iteration: u64) -> Option<&Phase> {
        let mut end = 0;
        self.phases.iter().find(|phase| {
            end += phase.iterations;
            iteration < end
        })
    }
}

#[cfg(test)]
mod tests;
