"""MPI's predefined datatypes."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._errors import Named, unsupported

_BY_NAME: dict[str, "Datatype"] = {}
_BY_DTYPE: dict[np.dtype[Any], "Datatype"] = {}


class Datatype(Named):
    """The type of a buffer's elements."""

    def __init__(self, name: str, dtype: DTypeLike) -> None:
        self.name, self.dtype = f"MPI_{name}", np.dtype(dtype, align=True)
        self.extent = self.dtype.itemsize
        self.size = sum(self.dtype[field].itemsize for field in self.dtype.names) if self.dtype.names else self.extent
        self.typechar, self.typestr = self.dtype.char, self.dtype.str[1:]
        _BY_NAME[self.name] = self
        _BY_DTYPE.setdefault(self.dtype, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def __repr__(self) -> str:
        return f"<Datatype {self.name}>"

    @staticmethod
    def of_dtype(dtype: DTypeLike) -> "Datatype":
        """The datatype for a NumPy type."""
        found = _BY_DTYPE.get(np.dtype(dtype))
        if found is None:
            raise unsupported(f"a derived datatype, which {np.dtype(dtype)} would need; send it as [array, MPI.BYTE]")
        return found

    fromcode = of_dtype

    def Get_size(self) -> int:
        """The bytes of data in one element."""
        return self.size

    def Get_extent(self) -> tuple[int, int]:
        """The lower bound, and the bytes from one element to the next."""
        return 0, self.extent

    def Get_name(self) -> str:
        """MPI's name for the type."""
        return self.name

    def Commit(self) -> "Datatype":
        """Does nothing, as the type is predefined."""
        return self

    Dup = Commit

    def Free(self) -> None:
        """Does nothing, as the type is predefined."""

    free = Free


def _named(name: str) -> Datatype:
    return _BY_NAME[name]


def _pair(name: str, code: str) -> Datatype:
    return Datatype(name, [("f0", code), ("f1", "i")])


DOUBLE, FLOAT, LONG_DOUBLE = Datatype("DOUBLE", "d"), Datatype("FLOAT", "f"), Datatype("LONG_DOUBLE", "g")
SIGNED_CHAR, UNSIGNED_CHAR = Datatype("SIGNED_CHAR", "b"), Datatype("UNSIGNED_CHAR", "B")
SHORT, UNSIGNED_SHORT = Datatype("SHORT", "h"), Datatype("UNSIGNED_SHORT", "H")
INT, UNSIGNED = Datatype("INT", "i"), Datatype("UNSIGNED", "I")
LONG, UNSIGNED_LONG = Datatype("LONG", "l"), Datatype("UNSIGNED_LONG", "L")
LONG_LONG, UNSIGNED_LONG_LONG = Datatype("LONG_LONG_INT", "q"), Datatype("UNSIGNED_LONG_LONG", "Q")
BYTE, CHAR, WCHAR = Datatype("BYTE", "B"), Datatype("CHAR", "S1"), Datatype("WCHAR", "U1")
C_BOOL, FLOAT16_T = Datatype("C_BOOL", "?"), Datatype("FLOAT16_T", "e")
C_FLOAT_COMPLEX, C_DOUBLE_COMPLEX = Datatype("C_FLOAT_COMPLEX", "F"), Datatype("C_DOUBLE_COMPLEX", "D")
C_LONG_DOUBLE_COMPLEX = Datatype("C_LONG_DOUBLE_COMPLEX", "G")
FLOAT_INT, DOUBLE_INT, LONG_INT = _pair("FLOAT_INT", "f"), _pair("DOUBLE_INT", "d"), _pair("LONG_INT", "l")
SHORT_INT, TWOINT = _pair("SHORT_INT", "h"), _pair("2INT", "i")

INT8_T = SINT8_T = INTEGER1 = SIGNED_CHAR
INT16_T = SINT16_T = INTEGER2 = SIGNED_SHORT = SHORT
INT32_T = SINT32_T = INTEGER4 = INTEGER = LOGICAL = SIGNED_INT = F_INT = INT
INT64_T = SINT64_T = INTEGER8 = SIGNED_LONG = AINT = COUNT = OFFSET = LONG
UINT8_T, UINT16_T, UINT32_T, UINT64_T = UNSIGNED_CHAR, UNSIGNED_SHORT, UNSIGNED, UNSIGNED_LONG
UNSIGNED_INT, SIGNED_LONG_LONG, INT_INT, CHARACTER, PACKED = UNSIGNED, LONG_LONG, TWOINT, CHAR, BYTE
REAL = REAL4 = F_FLOAT = FLOAT
DOUBLE_PRECISION = REAL8 = F_DOUBLE = DOUBLE
BOOL = CXX_BOOL = C_BOOL
COMPLEX = COMPLEX8 = C_COMPLEX = CXX_FLOAT_COMPLEX = F_COMPLEX = F_FLOAT_COMPLEX = C_FLOAT_COMPLEX
DOUBLE_COMPLEX = COMPLEX16 = CXX_DOUBLE_COMPLEX = F_DOUBLE_COMPLEX = C_DOUBLE_COMPLEX
DATATYPE_NULL = None
