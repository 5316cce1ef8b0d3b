"""Pickling NumPy arrays so that they keep their layout in memory, on which the order of a sum depends.

Checkpoints name the functions `owned`, `view` and `frozen`, so their names and arguments must stay.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Reduced = tuple[Callable[..., Any], tuple[Any, ...]]


def is_plain(value: object) -> bool:
    """Whether the value is an array that is wholly described by its bytes and their layout."""
    return type(value) in (np.ndarray, np.memmap) and isinstance(value, np.ndarray) and not value.dtype.hasobject


def bytes_of(array: Array) -> NDArray[np.uint8] | None:
    """An array's memory as it lies, unless there are gaps in it."""
    if not array.flags.c_contiguous:
        array = array.transpose(np.argsort(array.strides)[::-1])
    return np.asarray(array).reshape(-1).view(np.uint8) if array.flags.c_contiguous else None


def root_of(array: Array) -> Array:
    """The array whose memory this one is a view of, or else itself."""
    root, base = array, array.base
    while base is not None:
        if is_plain(base) and bytes_of(base) is not None:
            root = base
        base = getattr(base, "base", None)
    return root


def _compact(array: Array) -> tuple[Array, NDArray[np.uint8]]:
    memory = bytes_of(array)
    return (array, memory) if memory is not None else _compact(array.copy("K"))


def _strides(array: Array) -> Shape | None:
    return None if array.flags.c_contiguous else array.strides


def reduce_contents(array: Array) -> Reduced:
    """Pickles an array's values, to come back in memory of their own."""
    compact, memory = _compact(array)
    return owned, (pickle.PickleBuffer(memory.data), array.shape, array.dtype, _strides(compact), array.flags.writeable)


def reduce_changing(array: Array) -> Reduced:
    """Pickles an array that may change. A view comes back as a view of the same array."""
    root = root_of(array)
    if root is array or not array.size:
        return reduce_contents(array)
    offset = array.__array_interface__["data"][0] - root.__array_interface__["data"][0]
    return view, (root, offset, array.shape, array.dtype, array.strides, array.flags.writeable)


def reduce_fixed(array: Array) -> Reduced:
    """Makes an array read-only, and pickles it without a copy if it has no gaps."""
    compact, _ = _compact(array)
    compact.flags.writeable = root_of(compact).flags.writeable = False
    return frozen, (pickle.PickleBuffer(_compact(compact)[1].data), array.shape, array.dtype, _strides(compact))


def owned(memory: Any, shape: Shape, dtype: np.dtype[Any], strides: Shape | None, is_writable: bool) -> Array:
    array: Array = np.ndarray(shape, dtype, strides=strides)
    _compact(array)[1][:] = np.frombuffer(memory, np.uint8)
    array.flags.writeable = is_writable
    return array


def view(root: Array, offset: int, shape: Shape, dtype: np.dtype[Any], strides: Shape, is_writable: bool) -> Array:
    array: Array = np.ndarray(shape, dtype, _compact(root)[1], offset, strides)
    array.flags.writeable &= is_writable
    return array


def frozen(memory: Any, shape: Shape, dtype: np.dtype[Any], strides: Shape | None) -> Array:
    return np.ndarray(shape, dtype, np.asarray(memory), 0, strides)
