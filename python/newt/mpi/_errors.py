"""The errors of MPI calls."""

import contextlib
import sys
from typing import TYPE_CHECKING

from .._native import Error
from ._constants import ERR_OTHER


class MPIException(Error):
    """An MPI call was given what MPI does not allow. Scripts know it as `MPI.Exception`."""

    def __init__(self, error_class: int = ERR_OTHER, message: str = "") -> None:
        super().__init__(error_class, message)
        self.error_code = self.error_class = error_class
        self.error_string = message or f"MPI error of class {error_class}"

    def __str__(self) -> str:
        return self.error_string

    def Get_error_class(self) -> int:
        """The kind of the error, such as `ERR_TRUNCATE`."""
        return self.error_class

    Get_error_code = Get_error_class
    Get_error_string = __str__


class Unsupported(NotImplementedError):
    """The script uses a part of mpi4py that NEWT lacks."""


class _UnsupportedAttribute(Unsupported, AttributeError):
    """Also lets `hasattr` test for a feature."""


def unsupported(name: str) -> Unsupported:
    """The error for a part of mpi4py that NEWT lacks."""
    return _UnsupportedAttribute(
        f"NEWT does not support {name}. It has mpi4py's messages, collectives, groups and Cartesian communicators, but "
        "no windows, spawning, MPI-IO, derived datatypes, graph topologies or handles for C libraries"
    )


class _NamedClass(type):
    if not TYPE_CHECKING:

        def __getattr__(cls, name: str) -> object:
            raise AttributeError(name) if name.startswith("_") else unsupported(f"MPI.{cls.__name__}.{name}")


class Named(metaclass=_NamedClass):
    """A class of mpi4py, whose missing attributes are named as unsupported."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unsupported(f"MPI.{type(self).__name__}.{name}")


def flush_output() -> None:
    """Writes what the script has printed, before its process is ended."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
