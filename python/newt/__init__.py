"""NEWT for Python: scripts that run on many ranks, on one machine or on Hadoop YARN, and survive failures.

`newt run python SCRIPT` and `newt submit python SCRIPT` run a script with one process for each rank. The ranks talk
through `comm`, which has mpi4py's interface. With `fixed`, `state` and `range`, a job goes on from its last checkpoint
after a failure. `run` and `submit` start jobs from a notebook.
"""

from . import _native, _shim
from . import mpi as MPI
from ._input import Table, read_lines, read_table
from ._job import SEED as seed
from ._launch import JobError, Summary, run, submit
from ._loops import Range, fixed, range
from ._native import Error
from ._output import open, save_array
from ._reports import count, notice, progress, result
from ._state import State, state, workspace

__version__ = _native.VERSION
# `range` and `open` are listed for type checkers, so `from newt import *` would hide Python's own.
__all__ = [
    "MPI",
    "Error",
    "JobError",
    "Range",
    "State",
    "Summary",
    "Table",
    "comm",
    "count",
    "fixed",
    "notice",
    "open",
    "progress",
    "range",
    "read_lines",
    "read_table",
    "result",
    "run",
    "save_array",
    "seed",
    "state",
    "submit",
    "workspace",
]

comm = MPI.COMM_WORLD
"""The communicator of all ranks."""

_shim.install_as_fallback()
