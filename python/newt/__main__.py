"""`python -m newt SCRIPT [ARGUMENTS]` runs an mpi4py script as one rank, on NEWT's `MPI` and without a job."""

import os
import runpy
import sys

from . import _script, _shim

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit("usage: python -m newt SCRIPT [ARGUMENTS]\nTo start a job, use `newt run python` instead.")
    del sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    _shim.install()
    _script.seed_generators()
    runpy.run_path(sys.argv[0], run_name="__main__")
