"""Communicators, and making new ones."""

import math
import os
import socket
import sys
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from .. import _native
from .._job import IS_IN_JOB, RANK, SIZE
from . import _contexts
from ._base import FIRST_NEIGHBOUR_TAG, GROUP_TAG
from ._buffers import Spec, buffer, equal_blocks, fill, varying_blocks
from ._collectives import Collectives
from ._constants import CART, CONGRUENT, ERR_ARG, ERR_DIMS, IDENT, MAX_TAG, PROC_NULL, TAG_UB, UNDEFINED
from ._errors import MPIException, flush_output
from ._group import Group
from ._messages import Messages
from ._objects import ObjectCollectives
from ._pickle import pickle
from ._reductions import Reductions
from ._request import Operation, Request


class Comm(Messages, Collectives, Reductions, ObjectCollectives):
    """A communicator: some of the job's ranks, whose messages and collectives are apart from all others.

    Making one costs an `allgather`.
    """

    name = ""
    is_intra, is_inter = True, False
    topology = UNDEFINED

    def __reduce__(self) -> str | tuple[Any, ...]:
        if not self:
            return Comm, ()
        if self is COMM_WORLD or self is COMM_SELF:
            return "COMM_WORLD" if self is COMM_WORLD else "COMM_SELF"
        derived = ("rank", "size", "_context", "_ranks", "_channel", "_hidden")
        return self._of, (self._context, self._ranks), {name: it for name, it in vars(self).items() if name not in derived}

    @classmethod
    def Get_parent(cls) -> "Comm":
        """`COMM_NULL`, since no rank was spawned."""
        return COMM_NULL

    def Get_rank(self) -> int:
        """This rank's number within the communicator."""
        return self.rank

    def Get_size(self) -> int:
        """The number of ranks."""
        return self.size

    def Get_group(self) -> Group:
        """The communicator's ranks."""
        return Group(self._ranks)

    group = property(Get_group)

    def Get_name(self) -> str:
        """The name that `Set_name` has given."""
        return self.name

    def Set_name(self, name: str) -> None:
        """Names the communicator on this rank."""
        self.name = name

    def Is_intra(self) -> bool:
        """Always true, as there are no intercommunicators."""
        return True

    def Is_inter(self) -> bool:
        """Always false, as there are no intercommunicators."""
        return False

    def Get_topology(self) -> int:
        """`CART` or `UNDEFINED`."""
        return self.topology

    def Get_attr(self, keyval: int) -> int | None:
        """The highest tag for `TAG_UB`, and otherwise `None`."""
        return MAX_TAG if keyval == TAG_UB else None

    def Set_errhandler(self, errhandler: object) -> None:
        """Does nothing. An error is always raised, and ends the job unless the script catches it."""

    def Compare(self, comm: "Comm") -> int:
        """`IDENT`, `CONGRUENT` for the same ranks in the same order, `SIMILAR` or `UNEQUAL`."""
        groups = self.Get_group().Compare(comm.Get_group())
        return IDENT if self == comm else CONGRUENT if groups == IDENT else groups

    def Abort(self, errorcode: int = 0) -> NoReturn:
        """Fails the job, which is not retried."""
        flush_output()
        if IS_IN_JOB:
            caller = sys._getframe(1)
            _native.fail(f"the script called Abort({errorcode}) at {caller.f_code.co_filename}:{caller.f_lineno}")
        os._exit(errorcode % 256 or 1)

    def Free(self) -> None:
        """Frees the communicator, which then equals `COMM_NULL`."""
        if self and self is not COMM_WORLD and self is not COMM_SELF:
            self._channel.free()
            self._hidden.free()
            vars(self).clear()

    free = Disconnect = Free

    def _split(self, name: str, color: int, key: int) -> tuple[int, list[int]]:
        """The context and the ranks of this rank's part. Parts share a context, since they share no rank."""
        own = np.array([color, key, _contexts.next_free], np.int64)
        rows = np.array([np.frombuffer(row, np.int64) for row in self._channel.all_gather(name, own)])
        context = int(rows[:, 2].max())
        _contexts.next_free = context + 1
        chosen = np.flatnonzero(rows[:, 0] == color)
        return context, [self._ranks[at] for at in chosen[np.argsort(rows[chosen, 1], kind="stable")]]

    def Split(self, color: int = 0, key: int = 0) -> "Intracomm":
        """A communicator for each color, with its ranks in the order of their keys. `UNDEFINED` gives `COMM_NULL`."""
        context, ranks = self._split("Split", color, key)
        return Intracomm() if color == UNDEFINED else Intracomm._of(context, ranks)

    def Split_type(self, split_type: int, key: int = 0, info: object = None) -> "Intracomm":
        """A communicator for each host. Which ranks share a host can change with every recovery."""
        return self.Split(UNDEFINED if split_type == UNDEFINED else zlib.crc32(socket.gethostname().encode()), key)

    def Dup(self, info: object = None) -> Self:
        """A communicator of the same ranks, with messages of its own."""
        copy = self._of(*self._split("Dup", 0, 0))
        vars(copy).update({name: it for name, it in vars(self).items() if name in ("dims", "periods")})
        return copy

    Clone = Dup_with_info = Dup

    def Idup(self, info: object = None) -> tuple[Self, Request]:
        """Like `Dup`, and waits for all ranks as that does."""
        return self.Dup(), Request(Operation())

    def Create(self, group: Group) -> "Intracomm":
        """A communicator of the group's ranks, and `COMM_NULL` on the others. All ranks must call it."""
        return self.Split(UNDEFINED, 0) if group.rank == UNDEFINED else self.Split(group._ranks[0], group.rank)


class Intracomm(Comm):
    """A communicator within one group of ranks, which every communicator of NEWT is."""

    def Create_group(self, group: Group, tag: int = 0) -> "Intracomm":
        """Like `Create`, but only the group's ranks need to call it. It costs two messages for each of them."""
        if group.rank == UNDEFINED:
            return Intracomm()
        first, *others = group.Translate_ranks(None, self.Get_group())

        def send(to: int) -> None:
            self._hidden.send(to, GROUP_TAG, [], str(_contexts.next_free), False)

        def take_highest(senders: Iterable[int]) -> None:
            theirs = [int(self._hidden.receive(sender, GROUP_TAG)[3]) for sender in senders]
            _contexts.next_free = max([_contexts.next_free, *theirs])

        if self.rank == first:
            take_highest(others)
            for other in others:
                send(other)
        else:
            send(first)
            take_highest([first])
        _contexts.next_free += 1
        return Intracomm._of(_contexts.next_free - 1, group._ranks)

    def Create_cart(self, dims: Sequence[int], periods: Sequence[bool] | None = None, reorder: bool = False) -> "Cartcomm":
        """A grid of the first ranks, which keep their numbers. The other ranks get `COMM_NULL`."""
        lengths = [int(length) for length in dims]
        wraps = [int(bool(it)) for it in np.broadcast_to(False if periods is None else periods, len(lengths))]
        if min(lengths, default=1) < 1 or math.prod(lengths) > self.size:
            raise MPIException(ERR_DIMS, f"MPI_ERR_DIMS: {self.size} ranks cannot fill a grid of {lengths}")
        is_inside = self.rank < math.prod(lengths)
        context, ranks = self._split("Create_cart", is_inside, 0)
        return Cartcomm._with_grid(context, ranks, lengths, wraps) if is_inside else Cartcomm()


class Cartcomm(Intracomm):
    """A communicator whose ranks form a grid, in which the last axis varies fastest."""

    topology = CART
    dims: list[int]
    periods: list[int]

    @classmethod
    def _with_grid(cls, context: int, ranks: Sequence[int], dims: list[int], periods: list[int]) -> Self:
        comm = cls._of(context, ranks)
        comm.dims, comm.periods = dims, periods
        return comm

    def Get_dim(self) -> int:
        """The number of axes."""
        return len(self.dims)

    def Get_topo(self) -> tuple[list[int], list[int], list[int]]:
        """The lengths of the axes, whether each wraps around, and this rank's coordinates."""
        return list(self.dims), list(self.periods), self.Get_coords(self.rank)

    dim = ndim = property(Get_dim)
    topo = property(Get_topo)
    coords = property(lambda self: self.Get_coords(self.rank))

    def Get_coords(self, rank: int) -> list[int]:
        """A rank's coordinates."""
        self._peer(rank)
        return [rank // math.prod(self.dims[axis + 1 :]) % length for axis, length in enumerate(self.dims)]

    def _rank_at(self, coords: Sequence[int]) -> int:
        rank = 0
        for coordinate, length, wraps in zip(coords, self.dims, self.periods, strict=True):
            if not (wraps or 0 <= coordinate < length):
                return PROC_NULL
            rank = rank * length + int(coordinate) % length
        return rank

    def Get_cart_rank(self, coords: Sequence[int]) -> int:
        """The rank at these coordinates."""
        rank = self._rank_at(coords)
        if rank == PROC_NULL:
            raise MPIException(ERR_ARG, f"MPI_ERR_ARG: {list(coords)} lies outside the grid of {self.dims}")
        return rank

    def Shift(self, direction: int, disp: int) -> tuple[int, int]:
        """The ranks that lie `disp` before and after this one along an axis, or `PROC_NULL` beyond an edge."""
        if not 0 <= direction < len(self.dims):
            raise MPIException(ERR_DIMS, f"MPI_ERR_DIMS: the grid of {self.dims} has no axis {direction}")
        own = self.Get_coords(self.rank)
        source, dest = ([*own[:direction], own[direction] + by, *own[direction + 1 :]] for by in (-disp, disp))
        return self._rank_at(source), self._rank_at(dest)

    def Sub(self, remain_dims: Sequence[bool]) -> "Cartcomm":
        """The grids that have only the chosen axes."""
        axes = list(zip(remain_dims, self.dims, self.periods, self.Get_coords(self.rank), strict=True))
        context, ranks = self._split("Sub", self._rank_at([0 if remains else at for remains, *_, at in axes]), 0)
        kept = [axis for axis in axes if axis[0]]
        return Cartcomm._with_grid(context, ranks, [axis[1] for axis in kept], [axis[2] for axis in kept])

    def _neighbours(self) -> list[int]:
        return [rank for axis in range(len(self.dims)) for rank in self.Shift(axis, 1)]

    inedges = outedges = property(_neighbours)
    indegree = outdegree = property(lambda self: 2 * len(self.dims))

    def _swap(self, blocks: Sequence[Any]) -> list[Any]:
        """Sends a block to each neighbour, and gives theirs. The tags tell two sides apart that have one neighbour."""
        sides = [(side, rank) for side, rank in enumerate(self._neighbours()) if rank != PROC_NULL]
        for side, rank in sides:
            self._hidden.send(rank, FIRST_NEIGHBOUR_TAG + (side ^ 1), [blocks[side]], "", False)
        received = {side: self._hidden.receive(rank, FIRST_NEIGHBOUR_TAG + side)[2] for side, rank in sides}
        return [received.get(side, b"") for side in range(2 * len(self.dims))]

    def _swap_into(self, blocks: Sequence[Any], places: Sequence[Any]) -> None:
        for place, data in zip(places, self._swap(blocks), strict=True):
            fill(place, data)

    def Neighbor_allgather(self, sendbuf: Spec, recvbuf: Spec) -> None:
        """Sends a buffer to the two neighbours along each axis, and receives a block from each."""
        self._swap_into([buffer(sendbuf).bytes] * self.indegree, equal_blocks(recvbuf, self.indegree))

    def Neighbor_allgatherv(self, sendbuf: Spec, recvbuf: Spec) -> None:
        """Like `Neighbor_allgather`, with counts and displacements."""
        self._swap_into([buffer(sendbuf).bytes] * self.indegree, varying_blocks(recvbuf, self.indegree))

    def Neighbor_alltoall(self, sendbuf: Spec, recvbuf: Spec) -> None:
        """Sends a block to each neighbour, and receives one from each."""
        self._swap_into(equal_blocks(sendbuf, self.indegree), equal_blocks(recvbuf, self.indegree))

    def Neighbor_alltoallv(self, sendbuf: Spec, recvbuf: Spec) -> None:
        """Like `Neighbor_alltoall`, with counts and displacements."""
        self._swap_into(varying_blocks(sendbuf, self.indegree), varying_blocks(recvbuf, self.indegree))

    def neighbor_alltoall(self, sendobj: Iterable[object]) -> list[Any]:
        """Sends an object to each neighbour, and gives theirs, with `None` beyond an edge."""
        return [pickle.loads(it) if len(it) else None for it in self._swap(list(map(pickle.dumps, sendobj)))]

    def neighbor_allgather(self, sendobj: object) -> list[Any]:
        """Sends one object to all neighbours, and gives theirs, with `None` beyond an edge."""
        return self.neighbor_alltoall([sendobj] * self.indegree)


COMM_WORLD = Intracomm._of(_contexts.WORLD, range(SIZE))
COMM_SELF = Intracomm._of(_contexts.SELF, [RANK])
COMM_NULL = Comm()
COMM_WORLD.name, COMM_SELF.name = "MPI_COMM_WORLD", "MPI_COMM_SELF"
