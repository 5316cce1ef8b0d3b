//! The inputs of a job, each cut into splits for its map tasks.

use std::ops::Range;

use anyhow::{Result, ensure};
use newt_storage::{Input, Lines};

/// A job's input, cut into *splits*: one for each map task. A source is [`Splits`] of lines, a
/// [`Dataset`](crate::Dataset), a range of numbers, or a tuple of sources. The sources in a tuple must have
/// equally many splits, and a task gets one split of each.
pub trait Source: Sync {
    /// What a map task gets.
    type Split;

    /// The number of splits.
    fn splits(&self) -> Result<usize>;

    /// Opens the split with this number.
    fn open(&self, split: usize) -> Result<Self::Split>;

    /// The hosts that store a split. The batch engine prefers to run the split's task there.
    fn hosts(&self, _split: usize) -> Vec<String> {
        Vec::new()
    }
}

/// The lines of some files, cut into splits. In order, the splits hold every line once.
#[derive(Clone, Debug)]
pub struct Splits {
    input: Input,
    /// Byte ranges within the concatenation of the files.
    ranges: Vec<Range<u64>>,
    /// The size in bytes that was asked for, or 0.
    size: u64,
}

impl Splits {
    /// The most splits that a job may have.
    #[doc(hidden)]
    pub const MAX_COUNT: usize = newt_protocol::MAX_TASKS as usize;

    /// Splits of about `bytes` each, whatever `--split-size` says. Small files are packed together, and a
    /// compressed file is not cut.
    pub fn of_size(input: Input, bytes: u64) -> Splits {
        Splits { ranges: input.splits(bytes, bytes), input, size: bytes }
    }

    /// The splits with these byte ranges, which must be consecutive.
    #[doc(hidden)]
    pub fn of_ranges(input: Input, ranges: Vec<Range<u64>>) -> Splits {
        Splits { input, ranges, size: 0 }
    }

    /// Cuts large files again, into pieces whose size `piece_size` computes from the present split size.
    /// Small files are not packed into larger splits than before.
    #[doc(hidden)]
    pub fn recut(self, piece_size: impl FnOnce(u64) -> u64) -> Splits {
        let piece_size = piece_size(self.size);
        Splits { ranges: self.input.splits(self.size.min(piece_size), piece_size), ..self }
    }

    /// Each split's byte range within the concatenation of the files as they are stored.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    /// The input files, which can name a line's file and number in an error message.
    pub fn input(&self) -> &Input {
        &self.input
    }
}

impl Source for Splits {
    type Split = Lines;

    fn splits(&self) -> Result<usize> {
        Ok(self.ranges.len())
    }

    fn open(&self, split: usize) -> Result<Lines> {
        ensure!(split < self.ranges.len(), "there is no split {split}");
        Ok(self.input.lines_within(self.ranges[split].clone(), split == 0))
    }

    fn hosts(&self, split: usize) -> Vec<String> {
        self.ranges.get(split).map_or_else(Vec::new, |range| self.input.hosts(range.clone()))
    }
}

impl Source for Range<usize> {
    type Split = usize;

    fn splits(&self) -> Result<usize> {
        Ok(self.len())
    }

    fn open(&self, split: usize) -> Result<usize> {
        Ok(self.start + split)
    }
}

impl<S: Source> Source for &S {
    type Split = S::Split;

    fn splits(&self) -> Result<usize> {
        S::splits(self)
    }

    fn open(&self, split: usize) -> Result<S::Split> {
        S::open(self, split)
    }

    fn hosts(&self, split: usize) -> Vec<String> {
        S::hosts(self, split)
    }
}

macro_rules! tuple {
    ($($source:ident $place:tt),*) => {
        impl<$($source: Source),*> Source for ($($source,)*) {
            type Split = ($($source::Split,)*);

            fn splits(&self) -> Result<usize> {
                let counts = [$(self.$place.splits()?),*];
                ensure!(counts.iter().all(|&count| count == counts[0]), "the sources have {counts:?} splits, and need equally many");
                Ok(counts[0])
            }

            fn open(&self, split: usize) -> Result<Self::Split> {
                Ok(($(self.$place.open(split)?,)*))
            }

            fn hosts(&self, split: usize) -> Vec<String> {
                self.0.hosts(split)
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
