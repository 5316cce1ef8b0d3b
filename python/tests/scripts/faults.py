"""Faults that a test's script brings about itself. Files mark what has happened, since no variable outlives a failure."""

import os
import signal
import time
from pathlib import Path

import newt

HERE = Path(os.environ.get("MARKS", "."))


def mark(name):
    """Notes that rank 0 has come by, each time that it does."""
    if newt.comm.rank == 0:
        with (HERE / "marks").open("a") as marks:
            marks.write(f"{name}\n")


def crash_once(name="crash", number=signal.SIGKILL):
    """Kills the last rank's process the first time."""
    if "CRASHES" in os.environ and newt.comm.rank == newt.comm.size - 1 and not (HERE / name).exists():
        (HERE / name).touch()
        os.kill(os.getpid(), number)


def pace():
    """Lets checkpoints keep up with the passes."""
    time.sleep(0.01 * ("CRASHES" in os.environ))
