"""What a script declares about its variables: state that is saved, and workspace that is not."""

import weakref
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from ._arrays import root_of

T = TypeVar("T")

WORKSPACE_NAMES: set[str] = set()
_workspace: dict[int, object] = {}


class State(SimpleNamespace):
    """Values that every checkpoint saves, as attributes."""


def state(**values: Any) -> State:
    """Makes the state of a loop over `range`, as in `s = newt.state(w=np.zeros(30))`.

    Every checkpoint saves the attributes by pickle, and a value that cannot be pickled fails the job after the loop's
    first pass. After a failure, the values are put back when the script reaches the loop again.
    """
    return State(**values)


def workspace(value: T) -> T:
    """Declares that no pass of a loop needs what earlier passes left in `value`, and returns it.

    Checkpoints then leave it out, as in `buffer = newt.workspace(np.empty(n))`. After a failure it is as it was before
    the loop. A string declares the variables of that name, but no attribute.
    """
    if isinstance(value, str):
        WORKSPACE_NAMES.add(value)
    elif isinstance(value, np.ndarray):
        # An array's changes are noticed in the array that owns its memory, and a part must not hide the rest.
        root = root_of(value)
        owner = root if root.nbytes == value.nbytes else value
        key = id(owner)
        _workspace[key] = weakref.ref(owner, lambda _: _workspace.pop(key, None))
    else:
        _workspace[id(value)] = value
    return value


def is_workspace(value: object) -> bool:
    """Whether the script has declared this very object as workspace."""
    return id(value) in _workspace
