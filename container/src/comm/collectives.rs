//! The collectives that wait for all ranks: reductions, broadcast, gather, scatter and all-to-all.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Comm;
use super::call::Call;
use super::superstep::{Step, check_length};
use crate::buffer::Buffer;
use crate::collective::{InlineValue, Partial, fold};
use crate::transport::{Frame, Kind};
use crate::{CommError, Number, Numbers, codec};

impl Comm {
    /// Combines one value per rank with `op`, such as [`sum`](crate::sum). Every rank gets the result.
    ///
    /// Values are combined along a fixed binary tree over rank numbers, with the lower rank on the left. The
    /// result is therefore deterministic: its bits do not depend on where the ranks run.
    ///
    /// Cost: one all-reduce that carries the value.
    pub fn all_reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        op: impl Fn(T, T) -> T,
    ) -> Result<T, CommError> {
        self.reduce_everywhere(&Call::of::<T>("all_reduce").with_op(&op), value, op)
    }

    /// Like [`all_reduce`](Self::all_reduce), but only `root` gets the result. The other ranks get `None`.
    ///
    /// Cost: one all-reduce that carries the value.
    pub fn reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        root: usize,
        value: T,
        op: impl Fn(T, T) -> T,
    ) -> Result<Option<T>, CommError> {
        let reduced =
            self.reduce_everywhere(&Call::of::<T>("reduce").with_op(&op).rooted(root), value, op)?;
        Ok((self.rank == root).then_some(reduced))
    }

    /// Reduces slices of equal length element by element, in place, along the same tree as
    /// [`all_reduce`](Self::all_reduce).
    ///
    /// Cost: one all-reduce that carries the slice.
    pub fn all_reduce_slice<N: Number>(
        &mut self,
        slice: &mut [N],
        op: impl Fn(N, N) -> N,
    ) -> Result<(), CommError> {
        let call = &Call { length: Some(slice.len()), ..Call::of::<N>("all_reduce_slice").with_op(&op) };
        let step = self.begin(call)?;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(slice);
        let length = bytes.len();
        check_length(length)?;
        let combine = |left: &mut [N], right: &[N]| {
            left.iter_mut().zip(right).for_each(|(left, &right)| *left = op(*left, right));
        };
        let mut inline = InlineValue::default();
        let fits =
            bytemuck::bytes_of_mut(&mut inline).get_mut(..length).map(|room| room.copy_from_slice(bytes));
        if self.inline_all_reduce(step, 0, fits.map(|()| &inline))?.is_some() {
            let value_of =
                |rank| Ok::<_, CommError>(self.context.slots.inline_value(rank, self.inline_sequence));
            let reduced = fold(0..self.ranks(), &value_of, &|mut left: InlineValue, right: InlineValue| {
                combine(
                    &mut bytemuck::cast_slice_mut(&mut left)[..length / size_of::<N>()],
                    bytemuck::cast_slice(&right),
                );
                left
            })?;
            bytes.copy_from_slice(&bytemuck::bytes_of(&reduced)[..length]);
        } else {
            let partial = Partial::of_rank(self.rank, step.signature, Some(Buffer::joined(&[bytes])));
            let reduced = self.general_all_reduce(step, partial, &|left, right| {
                combine(left.numbers_mut(), right.numbers());
                Ok(())
            })?;
            bytes.copy_from_slice(reduced.value());
        }
        Ok(())
    }

    /// Returns the `value` of rank `root` on every rank. The other ranks may pass `None`; theirs is ignored.
    ///
    /// Cost: one all-reduce, in which the value reaches each container once.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &mut self,
        root: usize,
        value: Option<T>,
    ) -> Result<T, CommError> {
        let call = &Call::of::<T>("broadcast").rooted(root);
        let step = self.begin(call)?;
        let value = self.at_root(call, value)?;
        let encoded = value.as_ref().map(codec::encode).transpose()?;
        let outcome = self.concatenate(step, encoded.unwrap_or_default())?;
        value.map_or_else(|| codec::decode(outcome.value()), Ok)
    }

    /// Returns the values of all ranks, in rank order, on every rank.
    ///
    /// Cost: one all-reduce, in which each value reaches each container once.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&mut self, value: &T) -> Result<Vec<T>, CommError> {
        let call = &Call::of::<T>("all_gather");
        let step = self.begin(call)?;
        let outcome = self.concatenate(step, codec::encode(value)?)?;
        let mut encoded = outcome.value();
        (0..self.ranks()).map(|_| codec::take(&mut encoded)).collect()
    }

    /// Returns the values of all ranks, in rank order, on `root`. The other ranks get `None`.
    ///
    /// Cost: one all-reduce, and a frame from every rank to the root.
    pub fn gather<T: Serialize + DeserializeOwned>(
        &mut self,
        root: usize,
        value: &T,
    ) -> Result<Option<Vec<T>>, CommError> {
        let call = &Call::of::<T>("gather").rooted(root);
        let step = self.begin(call)?;
        let frames = self.transfer_values(step, [(root, value)])?;
        (self.rank == root).then(|| decode_all(&frames)).transpose()
    }

    /// Returns the root's `values[r]` on each rank r. The root must pass one value per rank. The other ranks
    /// may pass `None`; their `values` are ignored.
    ///
    /// Cost: one all-reduce, and a frame from the root to every rank.
    pub fn scatter<T: Serialize + DeserializeOwned>(
        &mut self,
        root: usize,
        values: Option<&[T]>,
    ) -> Result<T, CommError> {
        let call = &Call::of::<T>("scatter").rooted(root);
        let step = self.begin(call)?;
        let values = self.at_root(call, values)?;
        values.map_or(Ok(()), |values| self.one_per_rank(call, values.len()))?;
        let frames = self.transfer_values(step, values.unwrap_or_default().iter().enumerate())?;
        codec::decode(frames.first().map_or(&[], |frame| &frame.payload))
    }

    /// Sends `values[r]` to each rank r, and returns the values that all ranks sent here, in rank order.
    ///
    /// Cost: one all-reduce, and a frame between every pair of ranks.
    pub fn all_to_all<T: Serialize + DeserializeOwned>(&mut self, values: &[T]) -> Result<Vec<T>, CommError> {
        let call = &Call::of::<T>("all_to_all");
        let step = self.begin(call)?;
        self.one_per_rank(call, values.len())?;
        decode_all(&self.transfer_values(step, values.iter().enumerate())?)
    }

    /// Sends `slices[r]` to each rank r as raw bytes, and returns the slices sent here, in rank order.
    ///
    /// Cost: one all-reduce, and a frame and one copy for each slice that is not empty.
    pub fn all_to_all_slices<N: Number>(
        &mut self,
        slices: &[impl AsRef<[N]>],
    ) -> Result<Vec<Numbers<N>>, CommError> {
        let call = &Call::of::<N>("all_to_all_slices");
        let step = self.begin(call)?;
        self.one_per_rank(call, slices.len())?;
        let parts: Vec<&[u8]> = slices.iter().map(|slice| bytemuck::cast_slice(slice.as_ref())).collect();
        let mut by_sender: Vec<_> = parts.iter().map(|_| Numbers::new(Buffer::default())).collect();
        for frame in
            self.transfer(step, parts.into_iter().enumerate().filter(|(_, part)| !part.is_empty()))?
        {
            by_sender[frame.header.from as usize] = Numbers::new(frame.payload);
        }
        Ok(by_sender)
    }

    #[inline]
    fn reduce_everywhere<T: Serialize + DeserializeOwned>(
        &mut self,
        call: &Call,
        value: T,
        op: impl Fn(T, T) -> T,
    ) -> Result<T, CommError> {
        let step = self.begin(call)?;
        let mut inline = InlineValue::default();
        let fits =
            bincode::serde::encode_into_slice(&value, bytemuck::bytes_of_mut(&mut inline), codec::CONFIG)
                .is_ok();
        if self.inline_all_reduce(step, 0, fits.then_some(&inline))?.is_some() {
            let value_of = |rank| {
                codec::decode(bytemuck::bytes_of(
                    &self.context.slots.inline_value(rank, self.inline_sequence),
                ))
            };
            return fold(0..self.ranks(), &value_of, &op);
        }
        let partial = Partial::of_rank(self.rank, step.signature, Some(codec::encode(&value)?));
        let outcome = self.general_all_reduce(step, partial, &|left, right| {
            let combined = op(codec::decode(left)?, codec::decode(&right)?);
            left.truncate(0);
            codec::encode_into(&combined, left).map(drop)
        })?;
        codec::decode(outcome.value())
    }

    fn transfer_values<'a, T: Serialize + 'a>(
        &mut self,
        step: Step,
        values: impl IntoIterator<Item = (usize, &'a T)>,
    ) -> Result<Vec<Frame>, CommError> {
        self.transfer(step, codec::encode_each(values)?.iter().map(|(to, bytes)| (*to, &bytes[..])))
    }

    /// Sends each part directly to its rank, waits for all ranks, and returns the parts received, by sender.
    fn transfer<'a>(
        &mut self,
        step: Step,
        parts: impl Iterator<Item = (usize, &'a [u8])>,
    ) -> Result<Vec<Frame>, CommError> {
        let mut counts = Vec::new();
        for (to, part) in parts {
            check_length(part.len())?;
            self.transport.post(self.header(Kind::Part, to, self.superstep(), step.signature), &[part]);
            counts.extend(self.transport.local.remote_member(to).map(|_| (to as u32, 1)));
        }
        let (_, remote_frames) = self.synchronize(step, 0, counts)?;
        self.receive(Kind::Part, self.superstep(), remote_frames)
    }

    /// Checks an argument that only the root must pass, and returns `Some` on the root and `None` elsewhere.
    fn at_root<T>(&self, call: &Call, argument: Option<T>) -> Result<Option<T>, CommError> {
        match argument {
            _ if call.root != Some(self.rank) => Ok(None),
            None => Err(CommError::Misuse(format!("the root of {} must give a value, not None", call.name))),
            given => Ok(given),
        }
    }

    fn one_per_rank(&self, call: &Call, given: usize) -> Result<(), CommError> {
        let (name, ranks) = (call.name, self.ranks());
        let message = || format!("{name} needs one item for each of {ranks} ranks, not {given}");
        if ranks == given { Ok(()) } else { Err(CommError::Misuse(message())) }
    }
}

fn decode_all<T: DeserializeOwned>(frames: &[Frame]) -> Result<Vec<T>, CommError> {
    frames.iter().map(|frame| codec::decode(&frame.payload)).collect()
}
