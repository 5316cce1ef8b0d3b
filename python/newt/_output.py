"""Writing files and arrays into a job's output directory."""

import builtins
import contextlib
import gc
import io
import os
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._job import HAS_OUTPUT, RANK, SCRATCH
from ._loops import RECOVERY
from ._native import Error
from .mpi import COMM_WORLD

_MAX_LISTED_NAMES = 5


@contextlib.contextmanager
def open(name: str | None = None, mode: str = "w", *, encoding: str | None = None) -> Iterator[IO[Any]]:
    """Opens a file that becomes `name` in the output directory, for use in a `with` statement. `mode` is "w" or "wb".

    Each name may be used once, by one rank. Without a name, it is the rank's part file, such as `part-00003`, which
    cannot be written within `range` or `fixed`. The output directory appears whole when the job succeeds.
    """
    if mode not in ("w", "wt", "wb"):
        raise ValueError(f"newt.open writes a whole file, so its mode is 'w' or 'wb', not {mode!r}")
    if name is None and RECOVERY.is_within_region:
        raise Error("a recovery may skip this code, so it cannot write the rank's part file; give the file a name")
    _note_missing_output()
    as_text = {} if mode == "wb" else {"encoding": encoding or "utf-8", "newline": ""}
    with tempfile.TemporaryFile(dir=SCRATCH) as scratch:
        with builtins.open(scratch.fileno(), mode, closefd=False, **as_text) as file:  # type: ignore[call-overload]
            yield file
        scratch.seek(0)
        _native.save_file(name, f"/dev/fd/{scratch.fileno()}")


def save_array(
    name: str,
    block: ArrayLike | None,
    *,
    shape: Sequence[int] | None = None,
    start: Sequence[int] | None = None,
    axes: Sequence[str] | None = None,
) -> None:
    """Writes an array from all ranks into the output directory, as Zarr and without gathering it. All ranks must call it.

    By default the ranks' blocks are stacked along the first axis, and a rank without one passes `None`. Otherwise give
    the whole array's `shape`, and the index at which this rank's block has its `start`. `axes` names the axes.

    Cost: a few small collectives, and each value moves at most once.
    """
    if (shape is None) != (start is None):
        raise ValueError("newt.save_array takes `shape` and `start` together")
    _note_missing_output()
    values = None if block is None else np.ascontiguousarray(block)
    own = None if values is None else (values.shape, values.dtype.name)
    described = [pickle.loads(it) for it in COMM_WORLD._channel.all_gather("newt.save_array", pickle.dumps(own))]
    first = next(filter(None, described), None)
    if first is None:
        raise ValueError(f"no rank has a block of the array {name!r}")
    values = np.empty((0, *first[0][1:]), first[1]) if values is None else np.require(values, values.dtype.name, "A")
    if shape is None or start is None:
        lengths = [it[0][0] if it else 0 for it in described]
        shape, start = (sum(lengths), *values.shape[1:]), (sum(lengths[:RANK]), *[0] * (values.ndim - 1))
    ranges = [(at, at + length) for at, length in zip(start, values.shape, strict=True)]
    _native.save_array(name, values.dtype.name, shape, axes, ranges, values)


def _note_missing_output() -> None:
    if not HAS_OUTPUT:
        _native.notice("there is no --output, so the script's output files and arrays are not kept")


def keep_working_files(directory: str) -> None:
    """Moves what a script has written into its containers' working directories to the output, as YARN deletes those.

    A name that several containers have written goes into a directory for each, which is named after its first rank.
    """
    # A file that is still open may be incomplete. Text and compressed files go first, since they wrap the plain ones.
    streams = [it for it in gc.get_objects() if issubclass(type(it), io.IOBase)]
    for stream in sorted(streams, key=lambda it: (not isinstance(it, io.TextIOBase), type(it).__module__ == "_io")):
        with contextlib.suppress(OSError, ValueError):
            if stream.writable() and stream.fileno() > 2:
                stream.close()
    containers = list(map(bytes, COMM_WORLD._channel.all_gather("exit", os.environ["CONTAINER_ID"].encode())))
    # The shipped files are links.
    paths = [Path(parent, name) for parent, _, names in os.walk(directory) for name in names]
    files = [path for path in paths if path.is_file() and not path.is_symlink() and "__pycache__" not in path.parts]
    names = sorted(str(path.relative_to(directory)) for path in files if containers.index(containers[RANK]) == RANK)
    writers = Counter(name for theirs in COMM_WORLD.allgather(names) for name in theirs)
    if writers and not HAS_OUTPUT:
        listed = ", ".join(list(writers)[:_MAX_LISTED_NAMES]) + ", ..." * (len(writers) > _MAX_LISTED_NAMES)
        _native.notice(f"there is no --output, so the files that the script wrote are deleted with its containers: {listed}")
    for name in names:
        is_free = writers[name] == 1 and not name.startswith(("part-", "_", "."))
        _native.save_file(name if is_free else f"rank-{RANK}/{name}", os.path.join(directory, name))
