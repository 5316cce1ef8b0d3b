"""MPI's functions that belong to no communicator. A rank has joined its job before its script starts."""

import math
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence

from .. import _native
from ._constants import ERR_DIMS, SUBVERSION, THREAD_MULTIPLE, THREAD_SERIALIZED, VERSION
from ._errors import MPIException

_START = time.perf_counter()
_initialized, _finalized = threading.Event(), threading.Event()
_attached: list[object] = []


def Wtime() -> float:
    """The seconds since some moment in this process's past."""
    return time.perf_counter() - _START


def Wtick() -> float:
    """The resolution of `Wtime`, in seconds."""
    return time.get_clock_info("perf_counter").resolution


def Get_processor_name() -> str:
    """The name of this rank's host."""
    return socket.gethostname()


def Init() -> None:
    """Only makes `Is_initialized` true."""
    _initialized.set()


def Query_thread() -> int:
    """`THREAD_SERIALIZED`: any thread may make calls, but only one at a time."""
    return THREAD_SERIALIZED


def Init_thread(required: int = THREAD_MULTIPLE) -> int:
    """The level of thread support, whatever is asked for."""
    Init()
    return Query_thread()


def Is_thread_main() -> bool:
    """Whether this is the script's first thread."""
    return threading.current_thread() is threading.main_thread()


def Is_initialized() -> bool:
    """True, unless the script has turned `mpi4py.rc.initialize` off and has not called `Init`."""
    return _initialized.is_set() or getattr(sys.modules.get("mpi4py.rc"), "initialize", True)


def Finalize() -> None:
    """Only makes `Is_finalized` true. The rank finishes when its script ends."""
    _finalized.set()


def Is_finalized() -> bool:
    """Whether the script has called `Finalize`."""
    return _finalized.is_set()


def Get_version() -> tuple[int, int]:
    """The version of the MPI standard whose calls these are."""
    return VERSION, SUBVERSION


def Get_library_version() -> str:
    """NEWT's name and version."""
    return f"NEWT {_native.VERSION}"


def get_vendor() -> tuple[str, tuple[int, ...]]:
    """NEWT's name and version."""
    return "NEWT", tuple(map(int, _native.VERSION.split(".")))


def Attach_buffer(buf: object) -> None:
    """Only keeps the buffer for `Detach_buffer`, as every send is buffered."""
    _attached[:] = [buf]


def Detach_buffer() -> object:
    """Gives the attached buffer back."""
    return _attached.pop() if _attached else None


def _factorings(number: int, factors: int, largest: int) -> Iterator[list[int]]:
    """The ways to write a number as a product of descending factors, those with the smallest first factor first."""
    if not factors:
        yield from [[]] if number == 1 else []
        return
    for first in (it for it in range(1, min(number, largest) + 1) if number % it == 0):
        yield from ([first, *rest] for rest in _factorings(number // first, factors - 1, first))


def Compute_dims(nnodes: int, dims: int | Sequence[int]) -> list[int]:
    """The lengths of a grid of `nnodes` ranks, as equal as possible. `dims` is their number, or has 0 for each free one."""
    lengths = [int(length) for length in dims] if hasattr(dims, "__len__") else [0] * dims  # type: ignore[union-attr]
    free, rest = divmod(nnodes, math.prod(filter(None, lengths)))
    found = next(_factorings(free, lengths.count(0), free), None)
    if rest or found is None:
        raise MPIException(ERR_DIMS, f"MPI_ERR_DIMS: no grid of {nnodes} ranks has the lengths {lengths}")
    return [length or found.pop(0) for length in lengths]
