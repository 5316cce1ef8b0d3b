"""The collectives that combine buffers. All follow the runtime's fixed tree over the ranks."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._base import Base
from ._buffers import Buffer, Bytes, Spec, buffer, fill, is_in_place
from ._constants import IN_PLACE
from ._datatype import Datatype
from ._op import SUM, Op
from ._request import Reduction, Request


def _operands(sendbuf: Spec, recvbuf: Spec) -> tuple[Buffer, Buffer]:
    target = buffer(recvbuf)
    source = target if is_in_place(sendbuf) else buffer(sendbuf)
    if source.datatype.dtype != target.datatype.dtype:
        raise ValueError(f"mismatch in send and receive MPI datatypes: {source.datatype.name} and {target.datatype.name}")
    if len(source.bytes) != len(target.bytes):
        raise ValueError(f"mismatch in send count {len(source.values())} and receive count {len(target.values())}")
    return source, target


def _fold_locally(operands: Sequence[Any], op: Op, datatype: Datatype) -> Any:
    """Combines one operand per rank along the runtime's tree, whose left subtree has a power of two of ranks."""
    if len(operands) == 1:
        return operands[0]
    middle = 1 << (len(operands) - 1).bit_length() - 1
    return op._on_bytes(_fold_locally(operands[:middle], op, datatype), _fold_locally(operands[middle:], op, datatype), datatype)


class Reductions(Base):
    """Reduce, scan and reduce-scatter.

    `Allreduce` and `Reduce` cost one all-reduce, in which a rank sends less than twice a long array. A scan costs log2(P)
    frames in a row among P ranks, and a reduce-scatter what `Alltoall` does.
    """

    def _fold(self, name: str, source: Buffer, op: Op, prefix: bool | None) -> Any:
        """Reduces in Python, for the operations and types that the runtime lacks."""
        datatype = source.datatype
        described = f"{name} of {datatype.dtype} with {op._name} on {len(source.values())} elements"
        return self._channel.fold(described, source.bytes.tobytes(), lambda a, b: op._on_bytes(a, b, datatype), prefix)

    def _all_reduce(self, name: str, source: Buffer, target: Buffer, op: Op) -> None:
        # Whether the runtime reduces must not depend on a rank's alignment, or the ranks would disagree.
        aligned = target.values() if target.values().flags.aligned else np.empty_like(target.values())
        if not self._channel.all_reduce(name, np.require(source.values(), requirements="A"), aligned, op._name):
            fill(target.bytes, self._fold(name, source, op, None))
        elif aligned.base is None:
            fill(target.bytes, aligned.view(np.uint8))

    def Allreduce(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM) -> None:
        """Combines all ranks' buffers element by element, into every rank's `recvbuf`."""
        is_plain = type(recvbuf) is np.ndarray and (type(sendbuf) is np.ndarray or sendbuf is IN_PLACE)
        if not (is_plain and self._channel.all_reduce("Allreduce", None if sendbuf is IN_PLACE else sendbuf, recvbuf, op._name)):
            self._all_reduce("Allreduce", *_operands(sendbuf, recvbuf), op)

    def _rooted(self, sendbuf: Spec, recvbuf: Spec, root: int) -> tuple[Buffer, Buffer]:
        if self._is_root(root):
            return _operands(sendbuf, recvbuf)
        source = buffer(sendbuf)
        return source, Buffer(np.empty_like(source.bytes), source.datatype)

    def Reduce(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM, root: int = 0) -> None:
        """Like `Allreduce`, but only the root's `recvbuf` is used."""
        self._all_reduce(f"Reduce to root {root}", *self._rooted(sendbuf, recvbuf, root), op)

    def _start_all_reduce(self, name: str, source: Buffer, target: Buffer, op: Op) -> Request:
        if reduction := self._channel.start_all_reduce(name, np.require(source.values(), requirements="A"), op._name):
            return Request(Reduction(reduction, lambda result: fill(target.bytes, result)))
        return self._start_folding(dict.fromkeys(range(self.size), source.bytes), self.size, target, op)

    def _start_folding(self, sent: dict[int, Bytes], senders: int, target: Buffer, op: Op) -> Request:
        def finish(operands: list[Any]) -> None:
            if operands:
                fill(target.bytes, _fold_locally(operands, op, target.datatype))

        return self._start_exchange(sent, range(senders), finish)

    def Iallreduce(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM) -> Request:
        """Starts an `Allreduce`, which goes on while the rank computes."""
        return self._start_all_reduce("Iallreduce", *_operands(sendbuf, recvbuf), op)

    def Ireduce(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM, root: int = 0) -> Request:
        """Starts a `Reduce`."""
        return self._start_all_reduce(f"Ireduce to root {root}", *self._rooted(sendbuf, recvbuf, root), op)

    def Scan(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM) -> None:
        """Combines the buffers of the ranks up to this one."""
        source, target = _operands(sendbuf, recvbuf)
        fill(target.bytes, self._fold("Scan", source, op, True))

    def Exscan(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM) -> None:
        """Combines the buffers of the ranks before this one. Rank 0's `recvbuf` stays as it is."""
        source, target = _operands(sendbuf, recvbuf)
        fill(target.bytes, self._fold("Exscan", source, op, False) or b"")

    def Iscan(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM) -> Request:
        """Starts a `Scan`, in which a rank sends its buffer to all ranks from its own on."""
        source, target = _operands(sendbuf, recvbuf)
        return self._start_folding(dict.fromkeys(range(self.rank, self.size), source.bytes), self.rank + 1, target, op)

    def Iexscan(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM) -> Request:
        """Starts an `Exscan`, in which a rank sends its buffer to all later ranks."""
        source, target = _operands(sendbuf, recvbuf)
        return self._start_folding(dict.fromkeys(range(self.rank + 1, self.size), source.bytes), self.rank, target, op)

    def _shares(self, sendbuf: Spec, recvbuf: Spec, counts: Sequence[int] | None) -> tuple[list[Bytes], Buffer]:
        """The operand for each rank, and the place for this rank's result."""
        blocks = self.size if counts is None else 1
        target = buffer(recvbuf, blocks if is_in_place(sendbuf) else 1)
        source = target if is_in_place(sendbuf) else buffer(sendbuf, blocks)
        total, extent = len(source.values()), source.datatype.extent
        lengths = [total // self.size] * self.size if counts is None else [int(count) for count in counts]
        is_fitting = source is target or lengths[self.rank : self.rank + 1] == [len(target.values())]
        if len(lengths) != self.size or sum(lengths) != total or not is_fitting:
            raise ValueError(f"mismatch in send count {total} and receive counts {lengths}")
        if source.datatype.dtype != target.datatype.dtype:
            raise ValueError("mismatch in send and receive MPI datatypes")
        ends = itertools.accumulate(lengths, initial=0)
        return [source.bytes[start * extent : end * extent] for start, end in itertools.pairwise(ends)], target

    def _counts(self, sendbuf: Spec, recvbuf: Spec, counts: Sequence[int] | None) -> Sequence[int] | None:
        if counts is not None or is_in_place(sendbuf):
            return counts
        gathered = self._channel.all_gather("Reduce_scatter", np.array(len(buffer(recvbuf).values()), np.int64))
        return [int(np.frombuffer(count, np.int64)[0]) for count in gathered]

    def _reduce_scatter(self, name: str, shares: list[Bytes], target: Buffer, op: Op) -> None:
        fill(target.bytes, _fold_locally(self._channel.all_to_all(f"{name} with {op._name}", shares), op, target.datatype))

    def Reduce_scatter(self, sendbuf: Spec, recvbuf: Spec, recvcounts: Sequence[int] | None = None, op: Op = SUM) -> None:
        """Combines all ranks' buffers, and gives each rank its count of the result's elements."""
        self._reduce_scatter("Reduce_scatter", *self._shares(sendbuf, recvbuf, self._counts(sendbuf, recvbuf, recvcounts)), op)

    def Reduce_scatter_block(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM) -> None:
        """Like `Reduce_scatter`, with equal counts."""
        self._reduce_scatter("Reduce_scatter_block", *self._shares(sendbuf, recvbuf, None), op)

    def Ireduce_scatter(self, sendbuf: Spec, recvbuf: Spec, recvcounts: Sequence[int] | None = None, op: Op = SUM) -> Request:
        """Starts a `Reduce_scatter`. Without `recvcounts`, it first waits for all ranks."""
        shares, target = self._shares(sendbuf, recvbuf, self._counts(sendbuf, recvbuf, recvcounts))
        return self._start_folding(dict(enumerate(shares)), self.size, target, op)

    def Ireduce_scatter_block(self, sendbuf: Spec, recvbuf: Spec, op: Op = SUM) -> Request:
        """Starts a `Reduce_scatter_block`."""
        shares, target = self._shares(sendbuf, recvbuf, None)
        return self._start_folding(dict(enumerate(shares)), self.size, target, op)
