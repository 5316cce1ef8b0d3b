//! [`Array`], an n-dimensional array that all ranks write together as Zarr, without gathering it.

mod chunks;
mod redistribute;
mod region;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::Result;
use serde_json::Value;

use self::chunks::Chunks;
use self::redistribute::{Block, Redistribution};
use self::region::Region;
use crate::zarr::{self, Group};
use crate::{Comm, CommError, Number, Output};

/// NumPy 1 allows no more.
const MAX_AXES: usize = 32;
const MAX_NAME_BYTES: usize = 200;

/// One rank's share of an n-dimensional array, for [`Output::write_array`] and [`Comm::save_array`].
///
/// All ranks give the same name, type, shape and axes. Each rank adds any number of blocks, or none, and the blocks
/// of all ranks must hold every element exactly once. The last axis varies fastest, as in C and NumPy.
#[derive(Debug)]
#[must_use]
pub struct Array<'a, N> {
    name: String,
    shape: Vec<usize>,
    axes: Vec<String>,
    shares: Vec<(Place, &'a [N])>,
}

/// Where some values lie in the array, as the program said it.
#[derive(Debug)]
enum Place {
    Block(Region),
    From(usize),
}

impl<'a, N: Number> Array<'a, N> {
    /// An array of 1 to 32 axes with these lengths. `name` becomes a directory in the output. It starts with a
    /// letter or a digit, and may also have `_`, `-` and `.`.
    pub fn new(name: &str, shape: &[usize]) -> Self {
        let axes = (0..shape.len()).map(|axis| format!("{name}_{axis}")).collect();
        Array { name: name.into(), shape: shape.to_vec(), axes, shares: Vec::new() }
    }

    /// Names the axes, which xarray calls dimensions. By default they are `NAME_0`, `NAME_1` and so on.
    pub fn axes(self, names: &[&str]) -> Self {
        Array { axes: names.iter().map(|&name| name.into()).collect(), ..self }
    }

    /// Adds the values of a box, which has a range of indices along each axis.
    pub fn block(mut self, ranges: &[Range<usize>], values: &'a [N]) -> Self {
        self.shares.push((Place::Block(Region(ranges.to_vec())), values));
        self
    }

    /// Adds consecutive values of the flattened array, from its element number `first` on.
    pub fn flat(mut self, first: usize, values: &'a [N]) -> Self {
        self.shares.push((Place::From(first), values));
        self
    }

    /// Checks what all ranks must give alike.
    fn check_description(&self) -> Result<(), String> {
        let Array { name, shape, axes, .. } = self;
        let is_plain = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
        let bytes = shape.iter().try_fold(size_of::<N>(), |bytes, &length| bytes.checked_mul(length.max(1)));
        Err(if !is_plain || name.len() > MAX_NAME_BYTES {
            format!(
                "a name starts with a letter or a digit, may also have `_`, `-` and `.`, and has at most \
                 {MAX_NAME_BYTES} bytes"
            )
        } else if name.starts_with("part-") || name == zarr::METADATA {
            "that name is taken by the runtime".into()
        } else if !(1..=MAX_AXES).contains(&shape.len()) {
            format!("it has {} axes, and must have from 1 to {MAX_AXES}", shape.len())
        } else if bytes.is_none_or(|bytes| isize::try_from(bytes).is_err()) {
            format!("the shape {shape:?} is too large")
        } else if axes.len() != shape.len() || (1..axes.len()).any(|at| axes[..at].contains(&axes[at])) {
            format!("the shape {shape:?} needs a name of its own for each axis, not {axes:?}")
        } else {
            return Ok(());
        })
    }

    /// This rank's blocks, without the empty ones.
    fn blocks(&self, rank: usize) -> Result<Vec<Block<'a, N>>, String> {
        self.check_description()?;
        let (shape, mut blocks) = (&self.shape, Vec::new());
        for (place, values) in &self.shares {
            let (mut values, count) = (*values, values.len());
            let regions = match place {
                Place::Block(region @ Region(ranges)) => {
                    let fits = |(range, &length): (&Range<usize>, _)| range.is_empty() || range.end <= length;
                    if ranges.len() != shape.len() || !ranges.iter().zip(shape).all(fits) {
                        return Err(format!(
                            "rank {rank}'s block {ranges:?} does not fit the shape {shape:?}"
                        ));
                    } else if region.len() != count {
                        let needed = region.len();
                        return Err(format!(
                            "rank {rank}'s block {ranges:?} needs {needed} values, not {count}"
                        ));
                    }
                    vec![region.clone()]
                }
                Place::From(first) if count > Region::whole(shape).len().saturating_sub(*first) => {
                    return Err(format!(
                        "rank {rank}'s {count} values from element {first} on do not fit the shape {shape:?}"
                    ));
                }
                Place::From(first) => Region::covering(shape, *first..first + count),
            };
            for region in regions.into_iter().filter(|region| region.len() > 0) {
                let (own, rest) = values.split_at(region.len());
                blocks.push((region, own));
                values = rest;
            }
        }
        Ok(blocks)
    }

    /// Returns this rank's blocks if all ranks describe the same, valid array. Otherwise all fail alike.
    fn agreed_blocks(&self, comm: &mut Comm) -> Result<Vec<Block<'a, N>>, CommError> {
        let Array { name, shape, axes, .. } = self;
        if comm.ranks() != comm.context.job.spec.ranks as usize {
            return Err(CommError::Misuse(self.refusal("all of the job's ranks must write it together")));
        }
        let blocks = self.blocks(comm.rank()).map_err(|cause| self.refusal(&cause));
        let description = format!("{name:?} of {} with the shape {shape:?} and the axes {axes:?}", N::NAME);
        let own = blocks.as_ref().map(|_| (comm.rank(), description)).map_err(Clone::clone);
        let agreed = comm.all_reduce(own, |left, right| match (left?, right?) {
            (left, right) if left.1 == right.1 => Ok(left),
            ((one, this), (other, that)) => Err(format!(
                "the ranks write different arrays: rank {one} has {this}, and rank {other} has {that}"
            )),
        })?;
        agreed.and(blocks).map_err(CommError::Misuse)
    }

    fn refusal(&self, cause: &str) -> String {
        format!("cannot write the array {:?}: {cause}", self.name)
    }

    /// Checks the array, passes this rank's files to `store` if the job has an output, and returns the metadata.
    fn write(
        &self,
        comm: &mut Comm,
        group: &Group,
        mut store: impl FnMut(&mut Comm, &str, &[u8]) -> Result<()>,
    ) -> Result<Value> {
        let (name, blocks) = (&self.name, self.agreed_blocks(comm)?);
        let chunks = Chunks::new(&self.shape, size_of::<N>());
        let metadata = zarr::array::<N>(&self.shape, &chunks.stored_shape(), &self.axes);
        let plan = Redistribution::plan(comm, &chunks, &blocks)?;
        let fault = group.conflict(name, &metadata).or_else(|| plan.fault(comm));
        if let Some(cause) = comm.all_reduce(fault, Option::or)? {
            return Err(CommError::Misuse(self.refusal(&cause)).into());
        }
        if comm.has_output() {
            plan.run(comm, |comm, chunk, values| {
                let file = zarr::chunk_file(&chunks.position(chunk));
                store(comm, &format!("{name}/{file}"), bytemuck::cast_slice(values))
            })?;
            if comm.rank() == 0 {
                store(comm, &format!("{name}/{}", zarr::METADATA), &serde_json::to_vec_pretty(&metadata)?)?;
            }
        }
        Ok(metadata)
    }
}

impl Output {
    /// Writes an array from all ranks. The output directory becomes a Zarr group that holds it, and keeps only the
    /// part files that are not empty. Without an output directory, the array is checked and nothing is written.
    ///
    /// This is a collective. If blocks overlap or leave a gap, it fails on every rank before it writes anything.
    ///
    /// Cost: two all-reduces and an all-to-all of the blocks' corners. Each value then moves at most once, in
    /// all-to-alls that each bring a rank one chunk. A chunk has up to 4 MiB, or 64 MiB in the largest arrays. A
    /// rank needs memory for two chunks and at most two copies of its own blocks.
    pub fn write_array<N: Number>(&mut self, comm: &mut Comm, array: &Array<N>) -> Result<()> {
        let mut group = std::mem::take(&mut self.arrays);
        let written =
            array.write(comm, &group, |_, name, bytes| self.file(name, |file| Ok(file.write_all(bytes)?)));
        let added = written.map(|metadata| group.add(&array.name, metadata));
        self.arrays = group;
        added
    }
}

impl Comm {
    /// Like [`Output::write_array`], but during a stage, as for a snapshot. The array's files are saved as by
    /// [`save_file`](Self::save_file), and join the output's Zarr group when the job ends.
    ///
    /// Cost: that of [`Output::write_array`].
    pub fn save_array<N: Number>(&mut self, array: &Array<N>) -> Result<()> {
        let save = |comm: &mut Comm, name: &str, bytes: &[u8]| {
            comm.save_file(name, |file| Ok(file.write_all(bytes)?))
        };
        array.write(self, &Group::default(), save).map(drop)
    }
}
