"""Makes `import mpi4py` give NEWT's interface."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from . import mpi
from .mpi._errors import unsupported

# The version of mpi4py whose interface this follows.
_VERSION = "4.1.0"


class _Settings:
    """Takes the settings of `mpi4py.rc`, which are about starting an MPI library, and so have no effect."""

    initialize, threads, thread_level, finalize = True, True, "multiple", None
    fast_reduce, recv_mprobe, errors = True, True, "exception"

    def __call__(self, **settings: object) -> None:
        vars(self).update(settings)


def _lacking(name: str) -> Any:
    raise unsupported(f"mpi4py.{name}")


_CONTENTS: dict[str, dict[str, object]] = {
    "mpi4py": {
        "MPI": mpi,
        "rc": _Settings(),
        "__version__": _VERSION,
        "get_config": dict,
        "get_include": lambda: _lacking("get_include"),
    },
    "mpi4py.util": {},
    "mpi4py.util.dtlib": {
        "from_numpy_dtype": mpi.Datatype.of_dtype,
        "to_numpy_dtype": lambda datatype: datatype.dtype,
    },
    # These classes exist in mpi4py to send large arrays beside their pickles, which NEWT's own do.
    "mpi4py.util.pkl5": {"Comm": mpi.Comm, "Intracomm": mpi.Intracomm, "Request": mpi.Request},
}


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "mpi4py":
            return None
        if name not in _CONTENTS:
            raise ImportError(str(unsupported(name)), name=name)
        return importlib.util.spec_from_loader(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_CONTENTS[module.__name__])
        if module.__name__ == "mpi4py":
            sys.modules.update({"mpi4py.MPI": mpi, "mpi4py.rc": module.rc})


def install() -> None:
    """Hides any real mpi4py, with which each rank would be a world of its own."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "mpi4py"]:
        del sys.modules[name]
    sys.meta_path[:] = [_Finder(), *(finder for finder in sys.meta_path if not isinstance(finder, _Finder))]


def install_as_fallback() -> None:
    """Stands in for mpi4py only if that is not installed."""
    if "mpi4py" not in sys.modules and not importlib.util.find_spec("mpi4py"):
        install()
