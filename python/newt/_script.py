"""Running a job's script in a rank's process, as `python SCRIPT` would."""

import atexit
import contextlib
import faulthandler
import io
import json
import linecache
import os
import random
import sys
import traceback
from types import ModuleType
from typing import Any

import numpy as np

from . import _native, _output, _shim
from ._job import RANK, SEED
from ._loops import RECOVERY
from ._native import Error
from .mpi._errors import flush_output

_PACKAGE = os.path.dirname(__file__) + os.sep
_MAX_MESSAGE_CHARACTERS = 100_000


def run(spec_json: str) -> None:
    """Runs the script. If it ends well, the rank finishes once the interpreter has shut down."""
    spec = json.loads(spec_json)
    script, pid = spec["launch"]["script"], os.getpid()
    try:
        main = _prepare(script)
        if script["environment"]:
            atexit.register(_keep_working_files, os.getcwd(), pid)
        RECOVERY.restore(_native.start())
        code = compile(script["source"], str(main.__file__), "exec", dont_inherit=True)
        exec(code, vars(main))  # noqa: S102 - running the user's script is this module's job.
    except BaseException as error:
        if os.getpid() != pid:
            raise
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            _fail(error)
    if os.getpid() == pid:
        _native.finish_at_exit()


def _prepare(script: dict[str, Any]) -> ModuleType:
    faulthandler.enable()
    os.register_at_fork(after_in_child=_native.note_fork)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    for file, stamp in script["stamps"].items():
        stat = os.stat(file)
        if [stat.st_size, stat.st_mtime_ns] != stamp:
            raise Error(f"{file} was changed while the job ran; `newt resume` goes on with the new version")

    shipped = os.environ.get("NEWT_FILES")
    path = os.path.join(shipped, os.path.basename(script["path"])) if shipped and script["shipped"] else script["path"]
    sys.argv[:] = script["argv"]
    sys.path[:0] = dict.fromkeys(filter(None, [os.path.dirname(os.path.realpath(path)), shipped]))
    # Tracebacks show the text that runs, whatever the file holds by now.
    linecache.cache[path] = (len(script["source"]), None, io.StringIO(script["source"]).readlines(), path)
    main = ModuleType("__main__")
    main.__file__ = path
    sys.modules["newt._rank_main"], sys.modules["__main__"] = sys.modules["__main__"], main
    _shim.install()
    # `multiprocessing` passes the path on to the interpreters that it starts, which import the script again.
    sys.path.insert(1, os.path.join(_PACKAGE, "_on_path"))
    seed_generators()
    return main


def seed_generators() -> None:
    """Gives each rank its own stream from the global generators, which is the same in every run with this seed."""
    random.seed(f"{SEED} {RANK}")
    np.random.seed(np.random.SeedSequence([SEED, RANK]).generate_state(4))


def _keep_working_files(directory: str, pid: int) -> None:
    try:
        if os.getpid() == pid:
            _output.keep_working_files(directory)
    except Exception as error:  # noqa: BLE001 - Python would only print an error in an exit handler.
        _fail(error)


def _fail(error: BaseException) -> None:
    if isinstance(error, SystemExit):
        message = f"the script called sys.exit({error.code!r})"
    else:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)]
        message = "".join(traceback.format_exception_only(error)).partition("\n")[0][:200] + "\n"
        message = "".join(report.format()) if not report.stack else message + "".join(report.format())
    flush_output()
    with contextlib.suppress(Error):
        _native.fail(message.rstrip()[:_MAX_MESSAGE_CHARACTERS].encode(errors="backslashreplace").decode())
    # Another thread is within a call, so only the worker can report the failure.
    print(message, file=sys.stderr, flush=True)
    os._exit(1)
