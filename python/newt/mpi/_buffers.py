"""mpi4py's ways to name a buffer, such as `[array, count, MPI.DOUBLE]`, as views of bytes."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._constants import ERR_TRUNCATE, IN_PLACE
from ._datatype import BYTE, Datatype
from ._errors import MPIException

Bytes = NDArray[np.uint8]
# A buffer, or a list of a buffer with its counts, displacements and datatype.
Spec = Any
NO_BYTES: Bytes = np.empty(0, np.uint8)


class Buffer(NamedTuple):
    """A message's memory."""

    bytes: Bytes
    datatype: Datatype

    def values(self) -> NDArray[Any]:
        """The memory as elements of the datatype."""
        return self.bytes.view(self.datatype.dtype)


def is_in_place(spec: Spec) -> bool:
    """Whether a collective is to use its other buffer for this one."""
    return spec is IN_PLACE or spec is None or (isinstance(spec, list | tuple) and len(spec) > 0 and spec[0] is IN_PLACE)


def _parse(spec: Spec) -> tuple[Bytes, Any, Any, Datatype]:
    counts = displacements = datatype = None
    if isinstance(spec, list | tuple):
        if len(spec) == 4:
            spec, counts, displacements, datatype = spec
        elif len(spec) in (2, 3):
            has_type = len(spec) == 3 or isinstance(spec[1], Datatype | str)
            spec, counts, datatype = spec[0], spec[1] if len(spec) == 3 or not has_type else None, spec[-1] if has_type else None
            counts, displacements = counts if isinstance(counts, tuple) and len(counts) == 2 else (counts, None)
        else:
            raise ValueError("message: expecting 2 to 4 items")
    if spec is None:
        array: NDArray[Any] = NO_BYTES
    elif isinstance(spec, np.ndarray):
        array = np.asarray(spec)
    else:
        try:
            array = np.asarray(memoryview(spec))
        except TypeError:
            if not hasattr(spec, "__dlpack__"):
                raise TypeError(
                    f"message: expecting buffer or list/tuple, not {type(spec).__name__}; the methods in lower case, such "
                    "as send and bcast, take any object"
                ) from None
            array = np.from_dlpack(spec)
    if not array.flags.forc:
        raise BufferError("ndarray is not contiguous")
    if not isinstance(datatype, Datatype):
        datatype = BYTE if spec is None and datatype is None else Datatype.of_dtype(datatype or array.dtype)
    return array.reshape(-1, order="A").view(np.uint8), counts, displacements, datatype


def _slice(memory: Bytes, start: int, count: int, datatype: Datatype) -> Bytes:
    start, length = start * datatype.extent, count * datatype.extent
    if count < 0 or start < 0 or (count and start + length > len(memory)):
        raise ValueError(
            f"message: {count} elements from element {start // datatype.extent} on do not fit a buffer of "
            f"{len(memory) // datatype.extent} of {datatype.name}"
        )
    return memory[start : start + length]


def _elements(memory: Bytes, datatype: Datatype) -> int:
    count, rest = divmod(len(memory), datatype.extent)
    if rest:
        raise ValueError(f"message: buffer length {len(memory)} is not a multiple of datatype extent {datatype.extent}")
    return count


def buffer(spec: Spec, blocks: int = 1) -> Buffer:
    """A buffer that consists of this many equal blocks. A count is that of one block."""
    memory, count, displacement, datatype = _parse(spec)
    start = int(displacement or 0)
    if count is None:
        count, rest = divmod(_elements(memory, datatype) - start, blocks)
        if rest:
            raise ValueError(
                f"message: cannot infer count, number of entries {count * blocks + rest} is not a multiple of required "
                f"number of blocks {blocks}"
            )
    return Buffer(_slice(memory, start, int(count) * blocks, datatype), datatype)


def equal_blocks(spec: Spec, ranks: int) -> list[Bytes]:
    """A buffer's block for each rank."""
    memory = buffer(spec, ranks).bytes
    return list(memory.reshape(ranks, len(memory) // ranks))


def varying_blocks(spec: Spec, ranks: int) -> list[Bytes]:
    """The block for each rank of the buffer of a collective's `v` form."""
    memory, counts, starts, datatype = _parse(spec)
    if counts is None:
        share, larger = divmod(_elements(memory, datatype), ranks)
        counts = [share + (rank < larger) for rank in range(ranks)]
    counts = [int(counts)] * ranks if np.ndim(counts) == 0 else _integers(counts, ranks)
    if starts is None:
        starts = [0, *itertools.accumulate(counts[:-1])]
    starts = [int(starts) * rank for rank in range(ranks)] if np.ndim(starts) == 0 else _integers(starts, ranks)
    return [_slice(memory, start, count, datatype) for start, count in zip(starts, counts, strict=True)]


def _integers(values: Sequence[Any], ranks: int) -> list[int]:
    if len(values) != ranks:
        raise ValueError(f"expecting {ranks} items, got {len(values)}")
    return [int(value) for value in values]


def writable(memory: Bytes) -> Bytes:
    """Checks that a receive can fill the memory, before it takes a message."""
    if not memory.flags.writeable and len(memory):
        raise ValueError("buffer source array is read-only")
    return memory


def fill(target: Bytes, received: Any) -> None:
    """Copies a message to the start of a buffer."""
    length = len(received)
    if length > len(target):
        raise MPIException(
            ERR_TRUNCATE, f"MPI_ERR_TRUNCATE: a message of {length} bytes does not fit a buffer of {len(target)} bytes"
        )
    if length:
        writable(target).data[:length] = received
