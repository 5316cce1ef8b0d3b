"""Turning objects into messages. A large array travels beside its pickle, straight from its own memory."""

import pickle as standard
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

# A smaller buffer is copied into the pickle, which costs less than sending it apart.
_MIN_SEPARATE_BYTES = 32 << 10


class Pickle:
    """How objects are serialized. `MPI.pickle.__init__(dill.dumps, dill.loads)` chooses another library."""

    def __init__(
        self,
        dumps: Callable[..., bytes] | None = None,
        loads: Callable[[Any], Any] | None = None,
        protocol: int | None = None,
        threshold: int | None = None,
    ) -> None:
        self._dumps, self._loads = dumps, loads
        self.PROTOCOL = 5 if protocol is None and dumps is None else protocol
        self.THRESHOLD = _MIN_SEPARATE_BYTES if threshold is None else threshold

    def dumps(self, value: object) -> bytes:
        """The object as bytes."""
        if self._dumps is None:
            return standard.dumps(value, self.PROTOCOL)
        return self._dumps(value) if self.PROTOCOL is None else self._dumps(value, self.PROTOCOL)

    def loads(self, data: Any) -> Any:
        """The object in these bytes."""
        return standard.loads(data) if self._loads is None else self._loads(bytes(data))

    def split(self, value: object) -> tuple[bytes, list[memoryview]]:
        """The object's pickle, and the memory of its large arrays."""
        buffers: list[memoryview] = []
        if self._dumps or self.PROTOCOL != 5:
            return self.dumps(value), buffers

        def is_small(buffer: standard.PickleBuffer) -> bool:
            memory = buffer.raw()
            if len(memory) >= self.THRESHOLD:
                buffers.append(memory)
            return len(memory) < self.THRESHOLD

        return standard.dumps(value, 5, buffer_callback=is_small), buffers

    def join(self, data: Any, buffers: list[Any]) -> Any:
        """The object of `split`, whose arrays use the given buffers."""
        return standard.loads(data, buffers=buffers) if buffers else self.loads(data)


def copies(buffers: Iterable[Any]) -> list[Any]:
    """Each buffer in writable memory of its own."""
    return [np.frombuffer(buffer, np.uint8).copy() for buffer in buffers]


pickle = Pickle()
