"""The operations of reductions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._buffers import Spec, buffer
from ._constants import ERR_OP
from ._datatype import Datatype
from ._errors import MPIException, Named

__all__ = ["BAND", "BOR", "BXOR", "LAND", "LOR", "LXOR", "MAX", "MAXLOC", "MIN", "MINLOC", "NO_OP", "OP_NULL", "PROD", "REPLACE"]
__all__ += ["SUM", "Op"]

Array = NDArray[Any]
Binary = Callable[[Any, Any], Any]
_STANDARD: dict[str, "Op"] = {}


class Op(Named):
    """An operation on two objects, or on two buffers. The left operand always comes from the lower ranks."""

    def __init__(self, name: str, on_objects: Binary, on_arrays: Binary | None, is_commutative: bool = True) -> None:
        self._name, self._on_objects, self._on_arrays = name, on_objects, on_arrays
        self._function: Callable[[Any, Any, Any], Any] | None = None
        self.is_commutative = is_commutative

    @staticmethod
    def Create(function: Callable[[Any, Any, Any], Any], commute: bool = False) -> "Op":
        """A user's operation. On buffers, `function(left, right, datatype)` leaves its result in `right`."""
        op = Op("a user's operation", lambda left, right: function(left, right, None), None, commute)
        op._function = function
        return op

    def __call__(self, left: Any, right: Any) -> Any:
        return self._on_objects(left, right)

    def __reduce__(self) -> tuple[Any, ...]:
        return (Op.Create, (self._function, self.is_commutative)) if self._function else (_standard, (self._name,))

    def _on_bytes(self, left: Any, right: Any, datatype: Datatype) -> bytes:
        if self._function:
            result = bytearray(right)
            self._function(memoryview(bytearray(left)), memoryview(result), datatype)
            return bytes(result)
        try:
            operands = np.frombuffer(left, datatype.dtype), np.frombuffer(right, datatype.dtype)
            with np.errstate(all="ignore"):
                return np.asarray((self._on_arrays or self._on_objects)(*operands), datatype.dtype).tobytes()
        except (TypeError, IndexError):
            raise MPIException(ERR_OP, f"MPI_ERR_OP: {self._name} is not defined on {datatype.name}") from None

    def Reduce_local(self, inbuf: Spec, inoutbuf: Spec) -> None:
        """Combines two buffers of this rank, and leaves the result in the second."""
        left, right = buffer(inbuf), buffer(inoutbuf)
        right.bytes.data[:] = self._on_bytes(left.bytes, right.bytes, right.datatype)

    def Is_commutative(self) -> bool:
        """What the operation's maker has said. NEWT keeps the order of the ranks either way."""
        return self.is_commutative

    def Free(self) -> None:
        """Does nothing, as Python frees the operation."""

    free = Free


def _standard(name: str) -> Op:
    return _STANDARD[name]


def _define(name: str, on_objects: Binary, on_arrays: Binary | None = None) -> Op:
    return _STANDARD.setdefault(name, Op(name, on_objects, on_arrays))


def _with_location(name: str, beats: Binary) -> Op:
    """An operation on pairs of a value and an index. Among equal values, the lowest index wins."""

    def on_objects(left: Any, right: Any) -> Any:
        (value, index), (other, other_index) = left, right
        takes_right = beats(other, value) or (not beats(value, other) and other_index < index)
        return (other, other_index) if takes_right else (value, index)

    def on_arrays(left: Array, right: Array) -> Array:
        is_tie = (right["f0"] == left["f0"]) & (right["f1"] < left["f1"])
        return np.where(beats(right["f0"], left["f0"]) | is_tie, right, left)

    return _define(name, on_objects, on_arrays)


SUM, PROD = _define("SUM", operator.add), _define("PROD", operator.mul)
MAX, MIN = _define("MAX", max, np.maximum), _define("MIN", min, np.minimum)
LAND = _define("LAND", lambda left, right: bool(left) and bool(right), np.logical_and)
LOR = _define("LOR", lambda left, right: bool(left) or bool(right), np.logical_or)
LXOR = _define("LXOR", lambda left, right: bool(left) != bool(right), np.logical_xor)
BAND, BOR, BXOR = _define("BAND", operator.and_), _define("BOR", operator.or_), _define("BXOR", operator.xor)
MAXLOC, MINLOC = _with_location("MAXLOC", operator.gt), _with_location("MINLOC", operator.lt)
REPLACE, NO_OP = _define("REPLACE", lambda _, right: right), _define("NO_OP", lambda left, _: left)
OP_NULL = None
