//! The collectives that move values without combining them: broadcast, gather, scatter and all-to-all.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{Call, WaitsFor};
use super::handle::Comm;
use super::superstep::{Arrival, Step, check_length};
use crate::buffer::Buffer;
use crate::collective::{Broadcast, Members, take, window_bytes};
use crate::payload::Payload;
use crate::transport::{Frame, Kind};
use crate::{CommError, Number, Numbers, codec};

/// A smaller value rides on the all-reduce that would otherwise announce its length.
const MIN_ANNOUNCED_BYTES: usize = 16 << 10;
/// What a smaller broadcast counts as in the window, so that the number of frames under way is bounded too.
const MIN_WINDOW_SHARE_BYTES: usize = 32 << 10;

impl Comm {
    /// Returns the `value` of rank `root` on every rank. The other ranks may pass `None`; theirs is ignored.
    ///
    /// Cost: one all-reduce, which carries a small value. A large one follows as in
    /// [`broadcast_slice`](Self::broadcast_slice), once to each container.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &mut self,
        root: usize,
        value: Option<T>,
    ) -> Result<T, CommError> {
        let call = &Call::of::<T>("broadcast").rooted(root);
        let mut step = self.begin(call)?;
        let value = step.at_root(value)?;
        let mut encoded = value.as_ref().map(codec::encode).transpose()?.unwrap_or_default();
        check_length(encoded.len())?;
        let announced = if encoded.len() >= MIN_ANNOUNCED_BYTES { encoded.len() } else { 0 };
        let carried = if announced == 0 { std::mem::take(&mut encoded) } else { Buffer::default() };
        let outcome = step.concatenate(carried, announced as u64)?;
        if outcome.flag == 0 {
            return value.map_or_else(|| codec::decode(outcome.value()), Ok);
        }
        let received = step.broadcast_to_containers(root, encoded, outcome.flag as usize)?;
        value.map_or_else(|| codec::decode(&received), Ok)
    }

    /// Overwrites every rank's `slice` with that of rank `root`. The slices must have the same length.
    ///
    /// Cost: log2(H) frames in a row among H hosts, and no rank sends a large slice more than once. Most calls
    /// need no all-reduce, but any call may wait for all ranks, so that the root cannot run far ahead.
    pub fn broadcast_slice<N: Number>(&mut self, root: usize, slice: &mut [N]) -> Result<(), CommError> {
        let call = &Call::of::<N>("broadcast_slice").on(slice.len()).rooted(root).waiting(WaitsFor::Few);
        self.enter(call)?;
        let bytes = size_of_val(slice).max(MIN_WINDOW_SHARE_BYTES);
        let is_window_full = self.scope.broadcast_bytes + bytes > window_bytes(&self.scope.members);
        self.scope.broadcast_bytes = bytes + if is_window_full { 0 } else { self.scope.broadcast_bytes };
        let mut step = self.step(call);
        if is_window_full {
            step.synchronize(Arrival::default())?;
        }
        step.broadcast_bytes(root, bytemuck::cast_slice_mut(slice))
    }

    /// Returns the values of all ranks, in rank order, on every rank.
    ///
    /// Cost: one all-reduce, in which each value reaches each host once.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&mut self, value: &T) -> Result<Vec<T>, CommError> {
        self.all_gather_values(&Call::of::<T>("all_gather"), value)
    }

    /// Like [`all_gather`](Self::all_gather), for slices of numbers, which may differ in length.
    ///
    /// Cost: one all-reduce, in which each slice reaches each host once.
    pub fn all_gather_slice<N: Number>(&mut self, slice: &[N]) -> Result<Vec<Numbers<N>>, CommError> {
        let call = &Call::of::<N>("all_gather_slice");
        let mut step = self.begin(call)?;
        let mut own =
            Buffer::joined(&[&(size_of_val(slice) as u64).to_ne_bytes(), bytemuck::cast_slice(slice)]);
        own.align();
        let (all, mut end) = step.concatenate(own, 0)?.into_shared();
        let next = || {
            let start = end.next_multiple_of(8) + 8;
            end = start + *all.numbers::<u64>().get(start / 8 - 1)? as usize;
            Some(Numbers::within(Payload::Shared(all.clone()), start..end))
        };
        Ok(std::iter::from_fn(next).collect())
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
        let frames = self.begin(call)?.transfer_values([(root, value)])?;
        (self.rank() == root).then(|| decode_all(&frames)).transpose()
    }

    /// Like [`gather`](Self::gather), for slices of numbers, which may differ in length.
    ///
    /// Cost: one all-reduce, and a frame and one copy for each slice that is not empty.
    pub fn gather_slice<N: Number>(
        &mut self,
        root: usize,
        slice: &[N],
    ) -> Result<Option<Vec<Numbers<N>>>, CommError> {
        let call = &Call::of::<N>("gather_slice").rooted(root);
        let frames = self.begin(call)?.transfer_slices([(root, slice)].into_iter())?;
        Ok((self.rank() == root).then(|| by_sender(frames, self.ranks())))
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
        let mut step = self.begin(call)?;
        let values = step.at_root(values)?;
        values.map_or(Ok(()), |values| step.one_per_rank(values.len()))?;
        let frames = step.transfer_values(values.unwrap_or_default().iter().enumerate())?;
        codec::decode(frames.first().map_or(&[], |(_, frame)| &frame.payload))
    }

    /// Returns the root's `slices[r]` on each rank r. The root must pass one slice per rank, and they may
    /// differ in length. The other ranks may pass `&[]`; their `slices` are ignored.
    ///
    /// Cost: one all-reduce, and a frame and one copy for each slice that is not empty.
    pub fn scatter_slices<N: Number>(
        &mut self,
        root: usize,
        slices: &[&[N]],
    ) -> Result<Numbers<N>, CommError> {
        let call = &Call::of::<N>("scatter_slices").rooted(root);
        let mut step = self.begin(call)?;
        let slices = step.at_root(Some(slices))?;
        slices.map_or(Ok(()), |slices| step.one_per_rank(slices.len()))?;
        let mut frames = step.transfer_slices(slices.unwrap_or_default().iter().copied().enumerate())?;
        Ok(Numbers::new(frames.pop().map(|(_, frame)| frame.payload).unwrap_or_default()))
    }

    /// Sends `values[r]` to each rank r, and returns the values that all ranks sent here, in rank order.
    ///
    /// Cost: one all-reduce, and a frame between every pair of ranks.
    pub fn all_to_all<T: Serialize + DeserializeOwned>(&mut self, values: &[T]) -> Result<Vec<T>, CommError> {
        let call = &Call::of::<T>("all_to_all");
        self.begin(call)?.all_to_all(values)
    }

    /// Sends `slices[r]` to each rank r as raw bytes, and returns the slices sent here, in rank order.
    ///
    /// Cost: one all-reduce, and a frame and one copy for each slice that is not empty.
    pub fn all_to_all_slices<N: Number>(
        &mut self,
        slices: &[impl AsRef<[N]>],
    ) -> Result<Vec<Numbers<N>>, CommError> {
        let call = &Call::of::<N>("all_to_all_slices");
        self.begin(call)?.all_to_all_slices(slices)
    }

    pub(super) fn all_gather_values<T: Serialize + DeserializeOwned>(
        &mut self,
        call: &Call,
        value: &T,
    ) -> Result<Vec<T>, CommError> {
        let outcome = self.begin(call)?.concatenate(codec::encode(value)?, 0)?;
        let mut encoded = outcome.value();
        (0..self.ranks()).map(|_| codec::take(&mut encoded)).collect()
    }
}

impl Step<'_> {
    #[inline]
    fn broadcast_bytes(&mut self, root: usize, bytes: &mut [u8]) -> Result<(), CommError> {
        let (header, root) = (self.header(Kind::Data), self.members.rank_at(root));
        for (number, window) in bytes.chunks_mut(window_bytes(self.members)).enumerate() {
            if number > 0 {
                self.synchronize(Arrival::default())?;
            }
            let mut broadcast = Broadcast::new(&self.endpoint, self.members, header, root, window.len());
            self.wait(|endpoint| broadcast.advance(endpoint, window))?;
        }
        Ok(())
    }

    /// Broadcasts the root's `encoded` value to one rank of each container, whose other ranks read that copy.
    fn broadcast_to_containers(
        &mut self,
        root: usize,
        mut encoded: Buffer,
        bytes: usize,
    ) -> Result<Payload, CommError> {
        let (header, root) = (self.header(Kind::Data), self.members.rank_at(root));
        let local = &self.comm.context.transport.local;
        let others =
            (0..self.members.size).map(|index| self.members.rank_at(index)).filter(|&rank| rank != root);
        let (ranks, mut containers) = ([root].into_iter().chain(others), HashSet::new());
        let here =
            Vec::from_iter(ranks.clone().filter(|&rank| local.member_of(rank as usize) == local.member));
        let firsts = ranks.filter(|&rank| containers.insert(local.member_of(rank as usize))).collect();
        let Some(firsts) = Members::of_subgroup(&self.comm.host, self.comm.job_rank, header.group, &firsts)
        else {
            return self.wait(|endpoint| take(endpoint, header, here[0], bytes));
        };
        if header.from != root {
            encoded = Buffer::with_len(bytes);
        }
        let mut broadcast = Broadcast::new(&self.endpoint, &firsts, header, root, bytes);
        self.wait(|endpoint| broadcast.advance(endpoint, &mut encoded))?;
        let encoded = Arc::new(encoded);
        self.endpoint.share(header, &here[1..], &encoded);
        Ok(Payload::Shared(encoded))
    }

    pub fn all_to_all<T: Serialize + DeserializeOwned>(&mut self, values: &[T]) -> Result<Vec<T>, CommError> {
        self.one_per_rank(values.len())?;
        decode_all(&self.transfer_values(values.iter().enumerate())?)
    }

    pub fn all_to_all_slices<N: Number>(
        &mut self,
        slices: &[impl AsRef<[N]>],
    ) -> Result<Vec<Numbers<N>>, CommError> {
        self.one_per_rank(slices.len())?;
        Ok(by_sender(self.transfer_slices(slices.iter().map(AsRef::as_ref).enumerate())?, slices.len()))
    }

    fn transfer_values<'a, T: Serialize + 'a>(
        &mut self,
        values: impl IntoIterator<Item = (usize, &'a T)>,
    ) -> Result<Vec<(usize, Frame)>, CommError> {
        self.transfer(codec::encode_each(values)?.iter().map(|(to, bytes)| (*to, &bytes[..])))
    }

    fn transfer_slices<'a, N: Number>(
        &mut self,
        slices: impl Iterator<Item = (usize, &'a [N])>,
    ) -> Result<Vec<(usize, Frame)>, CommError> {
        self.transfer(
            slices
                .filter(|(_, slice)| !slice.is_empty())
                .map(|(to, slice)| (to, bytemuck::cast_slice(slice))),
        )
    }
}

/// A slice for each of the ranks, which is empty if that rank sent no frame.
fn by_sender<N: Number>(frames: Vec<(usize, Frame)>, ranks: usize) -> Vec<Numbers<N>> {
    let mut slices = Vec::from_iter((0..ranks).map(|_| Numbers::new(Payload::default())));
    frames.into_iter().for_each(|(from, frame)| slices[from] = Numbers::new(frame.payload));
    slices
}

fn decode_all<T: DeserializeOwned>(frames: &[(usize, Frame)]) -> Result<Vec<T>, CommError> {
    frames.iter().map(|(_, frame)| codec::decode(&frame.payload)).collect()
}
