"""Starting jobs from Python, as from a notebook."""

import ctypes
import importlib.metadata
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._native import Error

_PR_SET_PDEATHSIG = 1
# These options take a truth value. Any other that is given one is a flag.
_TAKE_TRUTH = ("encrypt", "header", "shared-memory")


class Summary(dict[str, Any]):
    """A job's summary, as `--json` prints it. Its keys are attributes too, such as `summary.result`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self and name not in ("result", "error"):
            raise AttributeError(name)
        return self.get(name)


class JobError(Error):
    """A job has failed, was stopped, or could not start."""

    summary: Summary


def run(program: str | os.PathLike[str], /, *arguments: object, **options: object) -> Summary:
    """Runs a script or a built-in program on this machine, and returns the job's summary. Raises `JobError` if it fails.

    `program` is the path of a script, or a name such as "solve". Each keyword is an option of `newt run`, with `_` for
    `-`: `True` gives a flag, a list repeats the option, and a dict gives `NAME=VALUE` pairs, as for `env`. In place of
    an input's path, pass a NumPy array, a DataFrame or a SciPy sparse matrix.
    """
    return _start("run", program, arguments, options)


def submit(program: str | os.PathLike[str], /, *arguments: object, **options: object) -> Summary:
    """Like `run`, on the YARN cluster of `HADOOP_CONF_DIR`. Data that is passed as an input is uploaded."""
    return _start("submit", program, arguments, options)


def _start(verb: str, program: str | os.PathLike[str], arguments: tuple[object, ...], options: dict[str, object]) -> Summary:
    with tempfile.TemporaryDirectory(prefix="newt-") as directory:
        inputs = _Inputs(Path(directory), "file://" if verb == "submit" else "")
        is_script = not isinstance(program, str) or not program.isidentifier()
        options = {"python": sys.executable, **options} if is_script else options
        words = [inputs.word(f"argument-{number}", value) for number, value in enumerate(arguments, 1)]
        flags = ["--json", *(word for name, value in options.items() for word in _option(name, value, inputs))]
        rest = ["python", *flags, "--", os.fspath(program), *words] if is_script else [str(program), *words, *flags]
        return _follow([_executable(), verb, *rest])


def _option(name: str, value: object, inputs: "_Inputs") -> Iterator[str]:
    name = name.replace("_", "-")
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, bool | np.bool_):
        yield from [f"--{name}={str(value).lower()}"] if name in _TAKE_TRUTH else [f"--{name}"] * bool(value)
    elif value is not None:
        for item in value if isinstance(value, list | tuple) else [value]:
            yield ("-D" if name == "D" else f"--{name}=") + inputs.word(name, item)


class _Inputs:
    """Writes the data that stands for input files."""

    def __init__(self, directory: Path, scheme: str) -> None:
        self.directory, self.scheme = directory, scheme

    def word(self, name: str, value: Any) -> str:
        is_data = hasattr(value, "tocoo") or (hasattr(value, "__array__") and np.ndim(value) > 0)
        if not is_data:
            return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        return self.scheme + str(_write(Path(tempfile.mkdtemp(dir=self.directory), name), value))


def _write(stem: Path, data: Any) -> Path:
    if hasattr(data, "tocoo") or stem.name == "matrix":
        _write_matrix_market(stem.with_suffix(".mtx"), data)
        return stem.with_suffix(".mtx")
    if hasattr(data, "to_parquet"):
        table = data.rename(columns=str)
        if importlib.util.find_spec("pyarrow"):
            table.to_parquet(stem.with_suffix(".parquet"), index=False)
            return stem.with_suffix(".parquet")
        # A header of numbers, which is what unnamed columns give, would be read as a row.
        table.to_csv(stem.with_suffix(".csv"), index=False, header=any(isinstance(it, str) for it in data.columns))
        return stem.with_suffix(".csv")
    np.save(stem.with_suffix(".npy"), np.asarray(data), allow_pickle=False)
    return stem.with_suffix(".npy")


def _write_matrix_market(path: Path, matrix: Any) -> None:
    if hasattr(matrix, "tocoo"):
        # It comes with the package that has made the matrix, and is much quicker than NumPy's text.
        importlib.import_module("scipy.io").mmwrite(path, matrix, precision=17)
        return
    dense = np.asarray(matrix).astype(np.float64, casting="same_kind")
    if dense.ndim != 2:
        raise ValueError(f"a matrix has two axes, and this has the shape {dense.shape}")
    banner = "%%MatrixMarket matrix array real general\n{} {}".format(*dense.shape)
    np.savetxt(path, dense.ravel("F"), "%.17g", header=banner, comments="")


def _executable() -> str:
    for distribution in importlib.metadata.distributions(name="newt-yarn"):
        for file in distribution.files or []:
            if file.name == "newt" and Path(file.locate()).is_file():
                return os.path.normpath(file.locate())
    if found := shutil.which("newt"):
        return found
    raise Error("the executable `newt` is neither part of this installation nor on PATH")


def _follow(command: list[str]) -> Summary:
    """Runs the command, and copies its messages to `sys.stderr`, which is where a notebook shows them."""
    interruption = None
    with tempfile.TemporaryFile() as output:
        # In a group of its own, it gets each Ctrl-C once, whether that comes from a terminal or from a notebook. It also
        # gets one if this process dies, as when a notebook's kernel is restarted.
        prctl = ctypes.CDLL(None).prctl
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            errors="replace",
            process_group=0,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGINT),  # noqa: PLW1509 - the one C call takes no lock.
        )
        with process:
            while process.returncode is None:
                try:
                    for line in process.stderr or []:
                        print(line, end="", file=sys.stderr, flush=True)
                    process.wait()
                except BaseException as error:  # noqa: BLE001 - it is raised again once the job has stopped.
                    interruption = error
                    process.send_signal(signal.SIGINT)
        output.seek(0)
        printed = output.read()
    if interruption:
        raise interruption
    summary = Summary(json.loads(printed) if printed.startswith(b"{") else {})
    if process.returncode != 0:
        failure = JobError(summary.error or f"newt ended with status {process.returncode}")
        failure.summary = summary
        raise failure
    return summary
