"""Reading a rank's share of an input."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Table:
    """A rank's share of a table. The shares, in the order of the ranks, are in the order of the input."""

    values: NDArray[np.float64]
    """The numbers, with a row for each of this rank's rows. Each column is contiguous."""
    names: list[str | None]
    """The name of each column of `values`, if the input has a header."""
    rows: NDArray[np.int64]
    """The number of each row within the whole input, from 0."""

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __getitem__(self, names: str | Sequence[str]) -> NDArray[np.float64]:
        """The column with this name, or a matrix of the columns with these names."""
        if isinstance(names, str):
            return self.values[:, self._position(names)]
        return self.values[:, [self._position(name) for name in names]]

    def _position(self, name: str) -> int:
        position = _find(self.names, name)
        if position is None:
            raise KeyError(f"the table has no column {name!r} among {self.names}; `values` takes positions")
        return position


def _find(names: Sequence[str | None], name: str) -> int | None:
    folded = [(each or "").casefold() for each in names]
    return names.index(name) if name in names else folded.index(name.casefold()) if name.casefold() in folded else None


def read_table(
    path: Path,
    columns: Sequence[str | int] | None = None,
    *,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    skip_bad_rows: bool = False,
) -> Table:
    """Reads this rank's share of a table: delimited text, `.npy` or Parquet, from a file, a directory or a glob.

    `columns` has names, or positions from 0; by default all columns of numbers are read. The other arguments are the
    built-in programs' options for tables. All ranks must call this, and bad input raises the same `newt.Error` on all,
    with the file and the line.

    Cost: a pass over the share, and a few small collectives.
    """
    wanted = [columns] if isinstance(columns, str) else list(columns or [])
    given = {"header": header, "separator": separator, "decimal": decimal}
    arguments = [f"--{name}={value}" for name, value in given.items() if value is not None]
    spelled = [column if isinstance(column, str) else str(column + 1) for column in wanted]
    found, first, skipped = _native.read_table(os.fspath(path), spelled, arguments + ["--skip-bad-rows"] * skip_bad_rows)

    names, numbers = [name for _, name, _ in found], [str(number) for number, _, _ in found]
    order = [_find(names, it) if isinstance(it, str) else _find(numbers, str(it + 1)) for it in wanted]
    # The reader gives the columns in the file's order, which stays if one of the wanted is a range such as "x-z".
    positions = [at for at in order if at is not None] if order and None not in order else list(range(len(found)))
    values = np.empty((len(found[0][2]) // 8, len(positions)), order="F")
    while found:
        # Each column is freed once it is copied, so that the table is not in memory twice.
        column = np.frombuffer(found.pop()[2])
        values[:, [at for at, position in enumerate(positions) if position == len(found)]] = column[:, None]
    rows = np.delete(np.arange(first, first + len(values) + len(skipped)), np.array(skipped, np.int64) - first)
    return Table(values, [names[position] for position in positions], rows)


def read_lines(path: Path) -> list[str]:
    """Reads this rank's share of the lines of a file, a directory or a glob, without their ends.

    The text is UTF-8, and may be compressed. The shares, in the order of the ranks, hold every line once.

    Cost: a pass over the share, and no communication.
    """
    return _native.read_lines(os.fspath(path))
