"""Stands for mpi4py in an interpreter that a rank has started, and gives it NEWT's `MPI`, with one rank."""

import importlib

from newt import _shim

_shim.install()
importlib.import_module("mpi4py")
