"""What all calls on a communicator share: its ranks, and its two channels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from .._job import RANK
from .._native import Channel
from ._constants import ERR_COMM, ERR_RANK, ERR_ROOT, MAX_TAG
from ._errors import MPIException, Named, unsupported
from ._request import Operation, Request

# The tags on a communicator's second channel. A confirmation has its message's tag plus one.
COLLECTIVE_TAG = 0
GROUP_TAG = MAX_TAG + 2
FIRST_NEIGHBOUR_TAG = MAX_TAG + 3


class Base(Named):
    """A communicator without its calls."""

    rank: int
    """This rank's number within the communicator."""
    size: int
    """The number of ranks."""
    _context: int
    _ranks: Sequence[int]
    _channel: Channel
    # Carries the messages that make up other calls, apart from the script's own.
    _hidden: Channel

    # A script's subclass expects the copy in `__new__`, where mpi4py makes it.
    def __new__(cls, comm: "Base | None" = None, *_: object, **__: object) -> Self:
        self = super().__new__(cls)
        vars(self).update(vars(comm) if isinstance(comm, Base) else {})
        return self

    def __init__(self, comm: "Base | None" = None) -> None:
        pass

    @classmethod
    def _of(cls, context: int, ranks: Sequence[int]) -> Self:
        comm = Base.__new__(cls)
        comm._context, comm._ranks, comm.rank, comm.size = context, ranks, ranks.index(RANK), len(ranks)
        comm._channel, comm._hidden = Channel(2 * context, ranks), Channel(2 * context + 1, ranks)
        return comm

    def __bool__(self) -> bool:
        return "_context" in vars(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Base) and vars(self).get("_context") == vars(other).get("_context")

    def __hash__(self) -> int:
        return hash(vars(self).get("_context"))

    def __getattr__(self, name: str) -> object:
        if name in ("rank", "size", "_channel", "_hidden", "_ranks"):
            raise MPIException(ERR_COMM, "MPI_ERR_COMM: the communicator is COMM_NULL, or was freed")
        raise AttributeError(name) if name.startswith("_") else unsupported(f"MPI.Comm.{name}")

    def _peer(self, rank: int) -> int:
        if not 0 <= rank < self.size:
            raise MPIException(ERR_RANK, f"MPI_ERR_RANK: there is no rank {rank} among the communicator's {self.size}")
        return int(rank)

    def _is_root(self, root: int) -> bool:
        if not 0 <= root < self.size:
            raise MPIException(ERR_ROOT, f"MPI_ERR_ROOT: there is no rank {root} among the communicator's {self.size}")
        return bool(root == self.rank)

    def _start_exchange(self, sent: Mapping[int, Any], senders: Sequence[int], finish: Callable[[list[Any]], Any]) -> Request:
        """Sends bytes to some ranks at once. The request passes those of the `senders` to `finish`."""
        for to, data in sent.items():
            self._hidden.send(to, COLLECTIVE_TAG, [data], "", False)
        receives = [self._hidden.start_receive(sender, COLLECTIVE_TAG) for sender in senders]
        return Request(Operation(receives, lambda messages: finish([message[2] for message in messages])))
