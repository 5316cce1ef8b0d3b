"""The collectives on Python objects, which are pickled."""

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from ._base import Base
from ._op import SUM, Binary, Op
from ._pickle import copies, pickle


class ObjectCollectives(Base):
    """The collectives in lower case. Each costs what the same call on buffers does, and the pickling."""

    def _one_for_each(self, objects: Iterable[object] | None) -> list[bytes]:
        items = [None] * self.size if objects is None else list(objects)
        if len(items) != self.size:
            raise ValueError(f"expecting {self.size} items, got {len(items)}")
        return [pickle.dumps(item) for item in items]

    def bcast(self, obj: object = None, root: int = 0) -> Any:
        """The root's object, on every rank."""
        is_root = self._is_root(root)
        data, buffers = pickle.split(obj) if is_root else (b"", [])
        # The lengths of the large arrays follow the pickle, and their number comes last.
        trailer = struct.pack(f"<{len(buffers) + 1}Q", *map(len, buffers), len(buffers))
        announced = memoryview(self._channel.announce("bcast", data + trailer if is_root else None, root))
        (count,) = struct.unpack("<Q", announced[-8:])
        lengths = struct.unpack(f"<{count}Q", announced[-8 * count - 8 : -8])
        arrays = copies(buffers) if is_root else [np.empty(length, np.uint8) for length in lengths]
        for array in arrays:
            self._channel.broadcast("bcast", array, root, is_root)
        return pickle.join(announced[: -8 * count - 8], arrays)

    def gather(self, sendobj: object, root: int = 0) -> Any:
        """The list of all ranks' objects on the root, and `None` elsewhere."""
        self._is_root(root)
        gathered = self._channel.gather("gather", pickle.dumps(sendobj), root)
        return gathered and list(map(pickle.loads, gathered))

    def scatter(self, sendobj: Iterable[object] | None = None, root: int = 0) -> Any:
        """This rank's item of the root's sequence."""
        return pickle.loads(self._channel.scatter("scatter", self._one_for_each(sendobj) if self._is_root(root) else [], root))

    def allgather(self, sendobj: object) -> list[Any]:
        """The list of all ranks' objects."""
        return list(map(pickle.loads, self._channel.all_gather("allgather", pickle.dumps(sendobj))))

    def alltoall(self, sendobj: Iterable[object] | None) -> list[Any]:
        """Sends each rank its item, and gives the items that all ranks have sent here."""
        return list(map(pickle.loads, self._channel.all_to_all("alltoall", self._one_for_each(sendobj))))

    def _fold_objects(self, name: str, value: object, op: Binary, prefix: bool | None) -> Any:
        dumps, loads = pickle.dumps, pickle.loads
        function, op_name = (op._on_objects, op._name) if isinstance(op, Op) else (op, "a function")
        return self._channel.fold(
            f"{name} with {op_name}", dumps(value), lambda left, right: dumps(function(loads(left), loads(right))), prefix
        )

    def allreduce(self, sendobj: object, op: Binary = SUM) -> Any:
        """All ranks' objects, combined along a fixed tree. `op` may be any function of two objects."""
        return pickle.loads(self._fold_objects("allreduce", sendobj, op, None))

    def reduce(self, sendobj: object, op: Binary = SUM, root: int = 0) -> Any:
        """Like `allreduce`, but ranks other than the root get `None`."""
        is_root = self._is_root(root)
        reduced = self._fold_objects(f"reduce to root {root}", sendobj, op, None)
        return pickle.loads(reduced) if is_root else None

    def scan(self, sendobj: object, op: Binary = SUM) -> Any:
        """The objects of the ranks up to this one, combined."""
        return pickle.loads(self._fold_objects("scan", sendobj, op, True))

    def exscan(self, sendobj: object, op: Binary = SUM) -> Any:
        """The objects of the ranks before this one, combined. Rank 0 gets `None`."""
        reduced = self._fold_objects("exscan", sendobj, op, False)
        return None if reduced is None else pickle.loads(reduced)
