//! The collectives that combine values: all-reduce, reduce, reduce-scatter and scan. All follow one tree.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{Call, WaitsFor};
use super::handle::Comm;
use super::request::Request;
use super::superstep::{Step, check_length};
use crate::buffer::Buffer;
use crate::collective::{AllReduce, Combine, Outcome, Pipeline, fold, fold_slices};
use crate::panic::catch_panic;
use crate::payload::Payload;
use crate::transport::{Awaited, Endpoint, Header, InlineValue, Kind, Poll, Polled};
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
        self.begin(&Call::of::<T>("all_reduce").with_op(&op))?.all_reduce(value, op)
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
            self.begin(&Call::of::<T>("reduce").with_op(&op).rooted(root))?.all_reduce(value, op)?;
        Ok((self.rank() == root).then_some(reduced))
    }

    /// Reduces slices of equal length element by element, in place, along the same tree as
    /// [`all_reduce`](Self::all_reduce).
    ///
    /// Cost: one all-reduce that carries a short slice. For a long one, a reduce-scatter and an all-gather, in
    /// which each of P ranks sends less than twice the slice, in 2 log2(P) steps. If P is no power of two, the
    /// last few ranks send their share in up to P small frames. Between hosts, a slice is long from 32 KiB on,
    /// or from 256 bytes per rank if that is more.
    pub fn all_reduce_slice<N: Number>(
        &mut self,
        slice: &mut [N],
        op: impl Fn(N, N) -> N,
    ) -> Result<(), CommError> {
        self.begin(&Call::of::<N>("all_reduce_slice").on(slice.len()).with_op(&op))?
            .all_reduce_slice(slice, op)
    }

    /// Like [`all_reduce_slice`](Self::all_reduce_slice), but only `root` gets the result, and `slice` stays as
    /// it is. The other ranks get `None`.
    ///
    /// Cost: one copy, and that of `all_reduce_slice`.
    pub fn reduce_slice<N: Number>(
        &mut self,
        root: usize,
        slice: &[N],
        op: impl Fn(N, N) -> N,
    ) -> Result<Option<Vec<N>>, CommError> {
        let (call, mut reduced) =
            (&Call::of::<N>("reduce_slice").on(slice.len()).with_op(&op).rooted(root), slice.to_vec());
        self.begin(call)?.all_reduce_slice(&mut reduced, op)?;
        Ok((self.rank() == root).then_some(reduced))
    }

    /// Starts an [`all_reduce`](Self::all_reduce), which goes on while the rank computes, and has the same bits.
    /// Every rank must use this form. `op` may run on another thread.
    ///
    /// Cost: that of `all_reduce`, with a pause of up to 2 ms before each further frame while the rank computes.
    pub fn start_all_reduce<T: Serialize + DeserializeOwned + 'static>(
        &mut self,
        value: T,
        op: impl Fn(T, T) -> T + Send + 'static,
    ) -> Result<Request<T>, CommError> {
        let call = Call::of::<T>("start_all_reduce").with_op(&op).waiting(WaitsFor::Few);
        let task = self.begin(&call)?.doubling_task(codec::encode(&value)?, combine_values(op));
        Ok(self.start_task(call, task).map(|result| codec::decode(&result)))
    }

    /// Starts an [`all_reduce_slice`](Self::all_reduce_slice) on a copy of `slice`, as
    /// [`start_all_reduce`](Self::start_all_reduce) does on a value.
    ///
    /// Cost: one copy, and that of `all_reduce_slice`, with the pauses of `start_all_reduce`.
    pub fn start_all_reduce_slice<N: Number>(
        &mut self,
        slice: &[N],
        op: impl Fn(N, N) -> N + Send + 'static,
    ) -> Result<Request<Numbers<N>>, CommError> {
        let call =
            Call::of::<N>("start_all_reduce_slice").on(slice.len()).with_op(&op).waiting(WaitsFor::Few);
        self.enter(&call)?;
        let (members, mut array) =
            (self.scope.members.clone(), Buffer::joined(&[bytemuck::cast_slice(slice)]));
        let request = if members.is_large(array.len()) {
            let mut pipeline = Pipeline::new(self.step(&call).header(Kind::Data), size_of::<N>());
            self.start_task(call, move |endpoint| {
                let plan = members.halving(&endpoint.host);
                let fold = |target: &mut [u8], operands: &[Option<&[u8]>]| {
                    catch_panic(|| fold_slices(target, operands.len(), &|at| operands[at], &op))
                        .map_err(panicked)
                };
                Ok(pipeline.advance(endpoint, plan, &mut array, &fold)?.map(|()| std::mem::take(&mut array)))
            })
        } else {
            let task = self.step(&call).doubling_task(array, combine_slices(op));
            self.start_task(call, task)
        };
        Ok(request.map(|result| Ok(Numbers::new(Payload::Owned(result)))))
    }

    /// Reduces all ranks' `values[r]`, along the same tree as [`all_reduce`](Self::all_reduce), and returns the
    /// result on rank r.
    ///
    /// Cost: that of [`all_to_all`](Self::all_to_all).
    pub fn reduce_scatter<T: Serialize + DeserializeOwned>(
        &mut self,
        values: &[T],
        op: impl Fn(T, T) -> T,
    ) -> Result<T, CommError> {
        let mut operands =
            self.begin(&Call::of::<T>("reduce_scatter").with_op(&op))?.all_to_all(values)?.into_iter();
        fold(0..self.ranks(), &mut |_| operands.next().ok_or(CommError::Interrupted), &op)
    }

    /// Reduces all ranks' `slices[r]` element by element, and returns the result on rank r. The slices for one
    /// rank must have the same length. The bits are those of [`all_reduce_slice`](Self::all_reduce_slice).
    ///
    /// Cost: that of [`all_to_all_slices`](Self::all_to_all_slices), so a rank sends each element once.
    pub fn reduce_scatter_slices<N: Number>(
        &mut self,
        slices: &[impl AsRef<[N]>],
        op: impl Fn(N, N) -> N,
    ) -> Result<Vec<N>, CommError> {
        let operands =
            self.begin(&Call::of::<N>("reduce_scatter_slices").with_op(&op))?.all_to_all_slices(slices)?;
        let (rank, mut reduced) = (self.rank(), operands[0].to_vec());
        if let Some(other) = operands.iter().position(|operand| operand.len() != reduced.len()) {
            return Err(self.break_with(CommError::Mismatch(format!(
                "ranks disagree: in reduce_scatter_slices, rank 0 has {} numbers for rank {rank}, and rank {other} has {}",
                reduced.len(),
                operands[other].len()
            ))));
        }
        let operand = |rank: usize| (rank > 0).then(|| bytemuck::cast_slice(&operands[rank]));
        fold_slices(bytemuck::cast_slice_mut(&mut reduced), operands.len(), &operand, &op);
        Ok(reduced)
    }

    /// Returns on rank r the reduction of the values of ranks 0 to r, with the bits that
    /// [`all_reduce`](Self::all_reduce) would give on just those ranks.
    ///
    /// Cost: among P ranks, log2(P) frames from each, one after the other.
    pub fn scan<T: Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        op: impl Fn(T, T) -> T,
    ) -> Result<T, CommError> {
        let (call, own) =
            (&Call::of::<T>("scan").with_op(&op).waiting(WaitsFor::Few), codec::encode(&value)?);
        let prefix = self.begin(call)?.scan(&own, true, &combine_values(op))?;
        codec::decode(&prefix.unwrap_or(own))
    }

    /// Like [`scan`](Self::scan), but without the rank's own value, so rank 0 gets `None`. On lengths, this gives
    /// each rank's offset.
    ///
    /// Cost: that of `scan`.
    pub fn exclusive_scan<T: Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        op: impl Fn(T, T) -> T,
    ) -> Result<Option<T>, CommError> {
        let call = &Call::of::<T>("exclusive_scan").with_op(&op).waiting(WaitsFor::Few);
        let prefix = self.begin(call)?.scan(&codec::encode(&value)?, false, &combine_values(op))?;
        prefix.map(|prefix| codec::decode(&prefix)).transpose()
    }

    /// Like [`scan`](Self::scan), for slices of equal length, element by element and in place.
    ///
    /// Cost: that of `scan`, and each frame carries the slice.
    pub fn scan_slice<N: Number>(
        &mut self,
        slice: &mut [N],
        op: impl Fn(N, N) -> N,
    ) -> Result<(), CommError> {
        let call = &Call::of::<N>("scan_slice").on(slice.len()).with_op(&op).waiting(WaitsFor::Few);
        if let Some(prefix) =
            self.begin(call)?.scan(bytemuck::cast_slice(slice), true, &combine_slices(op))?
        {
            slice.copy_from_slice(prefix.numbers());
        }
        Ok(())
    }

    fn start_task(
        &mut self,
        call: Call<'static>,
        task: impl FnMut(&mut Endpoint) -> Polled<Buffer> + Send + 'static,
    ) -> Request<Buffer> {
        let collective = (self.scope.members.id, self.scope.sequence);
        let start = |endpoint: &mut Endpoint, number| endpoint.start_task(collective, number, Box::new(task));
        self.request(call, start, |endpoint, number| {
            Ok(endpoint
                .finish_task(number)?
                .map_or(Poll::Pending(Awaited::Any), |result| Poll::Ready(Ok(result))))
        })
    }
}

impl Step<'_> {
    #[inline]
    fn all_reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        op: impl Fn(T, T) -> T,
    ) -> Result<T, CommError> {
        let mut inline = InlineValue::default();
        let fits =
            bincode::serde::encode_into_slice(&value, bytemuck::bytes_of_mut(&mut inline), codec::CONFIG)
                .is_ok();
        if self.inline_all_reduce(0, fits.then_some(bytemuck::bytes_of(&inline)))?.is_some() {
            let value_of = &mut |rank| codec::decode(self.inline_value(rank, size_of::<InlineValue>()));
            return fold(0..self.members.size, value_of, &op);
        }
        let partial = self.partial(Some(codec::encode(&value)?));
        codec::decode(self.general_all_reduce(partial, &combine_values(op))?.value())
    }

    #[inline]
    fn all_reduce_slice<N: Number>(
        &mut self,
        slice: &mut [N],
        op: impl Fn(N, N) -> N,
    ) -> Result<(), CommError> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(slice);
        if self.fits_inline(bytes.len()) {
            if self.inline_all_reduce(0, Some(bytes))?.is_some() {
                let (own, length) = (self.members.own_index, bytes.len());
                let operand = |rank| (rank != own).then(|| self.inline_value(rank, length));
                fold_slices(bytes, self.members.size, &operand, &op);
            } else {
                // The slots show that the ranks made different calls, and this explains how.
                let partial = self.partial(None);
                self.general_all_reduce(partial, &combine_slices(op))?;
            }
        } else if self.members.is_large(bytes.len()) {
            let (mut pipeline, plan) = (
                Pipeline::new(self.header(Kind::Data), size_of::<N>()),
                self.members.halving(&self.comm.host),
            );
            let fold = |target: &mut [u8], operands: &[Option<&[u8]>]| {
                fold_slices(target, operands.len(), &|at| operands[at], &op);
                Ok(())
            };
            self.wait(|endpoint| pipeline.advance(endpoint, plan, bytes, &fold))?;
        } else {
            let partial = self.partial(Some(Buffer::joined(&[bytes])));
            bytes.copy_from_slice(self.general_all_reduce(partial, &combine_slices(op))?.value());
        }
        Ok(())
    }

    /// An all-reduce that its endpoint advances. If the ranks made different calls, it never ends, and the
    /// search for deadlocks then names each rank's call.
    fn doubling_task<C: Fn(&mut Buffer, Buffer) -> Result<(), CommError> + Send>(
        &self,
        value: Buffer,
        combine: C,
    ) -> impl FnMut(&mut Endpoint) -> Polled<Buffer> + Send + use<C> {
        let members = self.comm.scope.members.clone();
        let mut all_reduce = Some(AllReduce::new(self.header(Kind::AllReduce), self.partial(Some(value))));
        move |endpoint| {
            let combine =
                |left: &mut Buffer, right| catch_panic(|| combine(left, right)).map_err(panicked)?;
            match all_reduce
                .as_mut()
                .map(|it| it.advance(endpoint, members.doubling(), &combine))
                .transpose()?
            {
                Some(Poll::Ready(Outcome { mismatched: true, .. })) => all_reduce = None,
                Some(polled) => return Ok(polled.map(Outcome::into_buffer)),
                None => {}
            }
            Ok(Poll::Pending(Awaited::Any))
        }
    }

    /// Ranks swap the totals of ever larger subtrees, and a rank puts each subtree on its left in front of its
    /// prefix. Returns `None` if the prefix is empty.
    fn scan(
        &mut self,
        own: &[u8],
        is_inclusive: bool,
        combine: Combine,
    ) -> Result<Option<Buffer>, CommError> {
        check_length(own.len())?;
        let (index, size, header) = (self.members.own_index, self.members.size, self.header(Kind::Data));
        let (mut total, mut prefix) = (Buffer::joined(&[own]), is_inclusive.then(|| Buffer::joined(&[own])));
        let combined = |mut left: Buffer, right| combine(&mut left, right).map(|()| left);
        for bit in
            (0..size.next_power_of_two().ilog2()).map(|level| 1 << level).filter(|bit| index ^ bit < size)
        {
            let peer = self.members.rank_at(index ^ bit);
            self.endpoint.send(Header { to: peer, ..header }, &[&total]);
            let theirs = self.wait(|endpoint| {
                let frame = endpoint.arrivals.take_of_same_call(&Header { from: peer, ..header });
                Ok(frame.map_or(Poll::Pending(Awaited::Rank(peer as usize)), |it| {
                    Poll::Ready(it.payload.into_buffer())
                }))
            })?;
            let is_on_left = index & bit != 0;
            if is_on_left {
                let left = Buffer::joined(&[&theirs]);
                prefix = Some(if let Some(right) = prefix { combined(left, right)? } else { left });
            }
            // No prefix needs the total of a subtree that includes the last rank.
            if (index | (2 * bit - 1)) + 1 < size {
                total = if is_on_left { combined(theirs, total) } else { combined(total, theirs) }?;
            }
        }
        Ok(prefix)
    }
}

fn combine_values<T: Serialize + DeserializeOwned>(
    op: impl Fn(T, T) -> T,
) -> impl Fn(&mut Buffer, Buffer) -> Result<(), CommError> {
    move |left, right| {
        let combined = op(codec::decode(left)?, codec::decode(&right)?);
        left.truncate(0);
        codec::encode_into(&combined, left).map(drop)
    }
}

fn combine_slices<N: Number>(
    op: impl Fn(N, N) -> N,
) -> impl Fn(&mut Buffer, Buffer) -> Result<(), CommError> {
    move |left, right| {
        fold_slices(left, 2, &|at| (at == 1).then_some(&right[..]), &op);
        Ok(())
    }
}

/// The error for a panic in a reduction that may have run on the progress thread.
fn panicked(message: String) -> CommError {
    CommError::Misuse(format!("the reduction of an all-reduce {message}"))
}
