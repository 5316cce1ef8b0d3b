"""The start of a rank's process. A worker runs this file by its path, since the job's Python may not have the package."""

import importlib.machinery
import importlib.util
import os
import sys
import warnings
from types import ModuleType


def _load(name: str, spec: importlib.machinery.ModuleSpec | None) -> ModuleType:
    if not spec or not spec.loader:
        sys.exit(f"the Python package newt-yarn is incomplete: it lacks {name}")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _main() -> None:
    package = os.path.dirname(os.path.abspath(__file__))
    if not sys.flags.safe_path:
        del sys.path[0]
    # The rank joins its job first, so that it ends with its worker, and can report a failing import.
    native = _load("newt._native", importlib.machinery.PathFinder.find_spec("newt._native", [package]))
    spec = native.join()
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    try:
        with warnings.catch_warnings():
            # NumPy warns of the names in NPY_DISABLE_CPU_FEATURES that only its other versions have.
            warnings.simplefilter("ignore")
            importlib.import_module("numpy")
        _load("newt", importlib.util.spec_from_file_location("newt", os.path.join(package, "__init__.py")))
        script = importlib.import_module("newt._script")
    except Exception as error:  # noqa: BLE001 - whatever it is, it is the job's failure.
        native.fail(f"{sys.executable} cannot import NumPy and newt: {type(error).__name__}: {error}")
    script.run(spec)


if __name__ == "__main__":
    _main()
