//! The [`Kernel`] trait, which is the computation in a model, and the view of the data that a kernel gets.

use serde::{Deserialize, Serialize};

/// The type of the elements that a model's objects consist of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DataType {
    /// Floating-point numbers from 0 up to 1.
    #[default]
    Double,
    /// Integers from 0 up to 2³¹.
    Long,
    /// The letters from a to z.
    String,
}

/// The computation of a model. Every engine calls the same code.
pub trait Kernel: Send + Sync + 'static {
    /// Whether the kernel can work on data of this type. By default, it accepts only [`DataType::Double`].
    fn accepts(&self, data: DataType) -> bool {
        data == DataType::Double
    }

    /// Performs `operations` operations on `objects`, which is never empty, and returns a value that depends
    /// on all of the operations. The value goes into the run's checksum, so it must depend only on the
    /// arguments.
    fn run(&self, objects: Objects, operations: u64, seed: u64) -> u64;
}

/// The objects of one slice. A slice is a partition of the model's data.
#[derive(Clone, Copy, Debug)]
pub struct Objects<'a> {
    pub(crate) words: &'a [u64],
    /// The number of 64-bit words per object.
    pub(crate) width: usize,
    pub(crate) size: usize,
    pub(crate) data_type: DataType,
}

impl<'a> Objects<'a> {
    /// The number of objects.
    pub fn count(&self) -> usize {
        self.words.len() / self.width
    }

    /// The number of elements (numbers or letters) in each object.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The elements' type, which says whether to call [`Self::doubles`], [`Self::longs`] or
    /// [`Self::strings`].
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// Iterates over objects of [`DataType::Double`].
    pub fn doubles(&self) -> impl ExactSizeIterator<Item = &'a [f64]> + Clone + use<'a> {
        bytemuck::cast_slice(self.words).chunks_exact(self.width)
    }

    /// Iterates over objects of [`DataType::Long`].
    pub fn longs(&self) -> impl ExactSizeIterator<Item = &'a [i64]> + Clone + use<'a> {
        bytemuck::cast_slice(self.words).chunks_exact(self.width)
    }

    /// Iterates over objects of [`DataType::String`].
    pub fn strings(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone + use<'a> {
        let size = self.size;
        bytemuck::cast_slice(self.words)
            .chunks_exact(self.width * 8)
            .map(move |object: &[u8]| &object[..size])
    }
}
