"""What a script tells its user: its result, its progress, counters and notices."""

import json
import math
import operator
from typing import Any

import numpy as np

from . import _native
from ._job import IS_IN_JOB

# The result so far, as JSON. Checkpoints hold it, since a recovery may skip the pass that set it.
last_result: list[str] = []


def result(value: object) -> None:
    """Sets the job's result, which `newt` prints and keeps in the summary. If several ranks set one, the lowest's counts.

    The value is JSON's kind of data, of at most 16 MiB, and may hold NumPy's numbers and arrays. A number that is not
    finite becomes `null`. Outside a job, the result is printed.
    """
    text = json.dumps(_plain(value))
    if IS_IN_JOB:
        _native.set_result(text)
        last_result[:] = [text]
    else:
        print(text)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def progress(done: float, figure: str = "", value: float = math.nan) -> None:
    """Reports how much is `done`, from 0 to 1, and the name and value of a figure to watch, such as a loss.

    Only rank 0's report is shown. The call is cheap enough for every pass of a loop.
    """
    _native.progress(done, figure, value)


def count(name: str, amount: int = 1) -> None:
    """Adds to a counter. The summary shows each counter's sum over the ranks, and a recovery rolls counters back."""
    if operator.index(amount) < 0:
        raise ValueError(f"the counter {name!r} can only grow, so it cannot take {amount}")
    _native.count(name, amount)


def notice(text: object) -> None:
    """Shows the user a line of text, from any rank and even from a cluster. Repeats of a text are dropped."""
    _native.notice(str(text))
