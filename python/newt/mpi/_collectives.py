"""The collectives that move buffers without combining them."""

from collections.abc import Callable, Sequence
from typing import Any

from ._base import Base
from ._buffers import NO_BYTES, Bytes, Spec, buffer, equal_blocks, fill, is_in_place, varying_blocks
from ._request import OPEN_RECEIVES, Reduction, Request, finish_arrived_receives

Split = Callable[[Spec, int], list[Bytes]]
Finish = Callable[[Sequence[Any]], None]


def _filling(blocks: Sequence[Bytes]) -> Finish:
    def finish(received: Sequence[Any]) -> None:
        for block, data in zip(blocks, received, strict=True):
            fill(block, data)

    return finish


class Collectives(Base):
    """Broadcast, gather, scatter and all-to-all.

    A blocking call costs one all-reduce, and a frame for each block; `Bcast` costs log2(H) frames in a row among H hosts.
    A call that starts with `I` sends each block straight to each of its receivers.
    """

    def Barrier(self) -> None:
        """Waits for all ranks."""
        self._channel.barrier()
        if OPEN_RECEIVES:
            finish_arrived_receives()

    barrier = Barrier

    def Ibarrier(self) -> Request:
        """Starts a barrier."""
        reduction = self._channel.start_all_reduce("Ibarrier", b"\0", "BOR")
        return Request(reduction and Reduction(reduction, lambda _: None))

    def Bcast(self, buf: Spec, root: int = 0) -> None:
        """Overwrites every rank's buffer with the root's."""
        self._channel.broadcast("Bcast", buffer(buf).bytes, root, self._is_root(root))

    def Ibcast(self, buf: Spec, root: int = 0) -> Request:
        """Starts a `Bcast`."""
        memory = buffer(buf).bytes
        if self._is_root(root):
            return self._start_exchange({to: memory for to in range(self.size) if to != root}, [], _filling([]))
        return self._start_exchange({}, [root], _filling([memory]))

    def _gathering(self, sendbuf: Spec, recvbuf: Spec, split: Split, receives: bool) -> tuple[Bytes, list[Bytes]]:
        """This rank's block, and the places for all ranks' blocks if it `receives` them."""
        blocks = split(recvbuf, self.size) if receives else []
        return blocks[self.rank] if receives and is_in_place(sendbuf) else buffer(sendbuf).bytes, blocks

    def _gather(self, name: str, sendbuf: Spec, recvbuf: Spec, root: int, split: Split) -> None:
        own, blocks = self._gathering(sendbuf, recvbuf, split, self._is_root(root))
        _filling(blocks)(self._channel.gather(name, own, root) or [])

    def _start_gather(self, sendbuf: Spec, recvbuf: Spec, root: int, split: Split) -> Request:
        own, blocks = self._gathering(sendbuf, recvbuf, split, self._is_root(root))
        return self._start_exchange({root: own}, range(len(blocks)), _filling(blocks))

    def Gather(self, sendbuf: Spec, recvbuf: Spec, root: int = 0) -> None:
        """Fills the root's `recvbuf` with an equal block from each rank."""
        self._gather("Gather", sendbuf, recvbuf, root, equal_blocks)

    def Gatherv(self, sendbuf: Spec, recvbuf: Spec, root: int = 0) -> None:
        """Like `Gather`, with counts and displacements."""
        self._gather("Gatherv", sendbuf, recvbuf, root, varying_blocks)

    def Igather(self, sendbuf: Spec, recvbuf: Spec, root: int = 0) -> Request:
        """Starts a `Gather`."""
        return self._start_gather(sendbuf, recvbuf, root, equal_blocks)

    def Igatherv(self, sendbuf: Spec, recvbuf: Spec, root: int = 0) -> Request:
        """Starts a `Gatherv`."""
        return self._start_gather(sendbuf, recvbuf, root, varying_blocks)

    def _all_gather(self, name: str, sendbuf: Spec, recvbuf: Spec, split: Split) -> None:
        own, blocks = self._gathering(sendbuf, recvbuf, split, True)
        _filling(blocks)(self._channel.all_gather(name, own))

    def _start_all_gather(self, sendbuf: Spec, recvbuf: Spec, split: Split) -> Request:
        own, blocks = self._gathering(sendbuf, recvbuf, split, True)
        return self._start_exchange(dict.fromkeys(range(self.size), own), range(self.size), _filling(blocks))

    def Allgather(self, sendbuf: Spec, recvbuf: Spec) -> None:
        """Fills every rank's `recvbuf` with an equal block from each rank."""
        self._all_gather("Allgather", sendbuf, recvbuf, equal_blocks)

    def Allgatherv(self, sendbuf: Spec, recvbuf: Spec) -> None:
        """Like `Allgather`, with counts and displacements."""
        self._all_gather("Allgatherv", sendbuf, recvbuf, varying_blocks)

    def Iallgather(self, sendbuf: Spec, recvbuf: Spec) -> Request:
        """Starts an `Allgather`."""
        return self._start_all_gather(sendbuf, recvbuf, equal_blocks)

    def Iallgatherv(self, sendbuf: Spec, recvbuf: Spec) -> Request:
        """Starts an `Allgatherv`."""
        return self._start_all_gather(sendbuf, recvbuf, varying_blocks)

    def _scattering(self, sendbuf: Spec, recvbuf: Spec, root: int, split: Split) -> tuple[list[Bytes], Bytes]:
        """The blocks that this rank sends, and the place for its own."""
        blocks = split(sendbuf, self.size) if self._is_root(root) else []
        if blocks and is_in_place(recvbuf):
            blocks[root] = NO_BYTES
            return blocks, NO_BYTES
        return blocks, buffer(recvbuf).bytes

    def _scatter(self, name: str, sendbuf: Spec, recvbuf: Spec, root: int, split: Split) -> None:
        blocks, own = self._scattering(sendbuf, recvbuf, root, split)
        fill(own, self._channel.scatter(name, blocks, root))

    def _start_scatter(self, sendbuf: Spec, recvbuf: Spec, root: int, split: Split) -> Request:
        blocks, own = self._scattering(sendbuf, recvbuf, root, split)
        return self._start_exchange(dict(enumerate(blocks)), [root], _filling([own]))

    def Scatter(self, sendbuf: Spec, recvbuf: Spec, root: int = 0) -> None:
        """Gives each rank an equal block of the root's `sendbuf`."""
        self._scatter("Scatter", sendbuf, recvbuf, root, equal_blocks)

    def Scatterv(self, sendbuf: Spec, recvbuf: Spec, root: int = 0) -> None:
        """Like `Scatter`, with counts and displacements."""
        self._scatter("Scatterv", sendbuf, recvbuf, root, varying_blocks)

    def Iscatter(self, sendbuf: Spec, recvbuf: Spec, root: int = 0) -> Request:
        """Starts a `Scatter`."""
        return self._start_scatter(sendbuf, recvbuf, root, equal_blocks)

    def Iscatterv(self, sendbuf: Spec, recvbuf: Spec, root: int = 0) -> Request:
        """Starts a `Scatterv`."""
        return self._start_scatter(sendbuf, recvbuf, root, varying_blocks)

    def _swapping(self, sendbuf: Spec, recvbuf: Spec, split: Split) -> tuple[list[Bytes], Finish]:
        places = split(recvbuf, self.size)
        return places if is_in_place(sendbuf) else split(sendbuf, self.size), _filling(places)

    def _all_to_all(self, name: str, sendbuf: Spec, recvbuf: Spec, split: Split) -> None:
        blocks, finish = self._swapping(sendbuf, recvbuf, split)
        finish(self._channel.all_to_all(name, blocks))

    def _start_all_to_all(self, sendbuf: Spec, recvbuf: Spec, split: Split) -> Request:
        blocks, finish = self._swapping(sendbuf, recvbuf, split)
        return self._start_exchange(dict(enumerate(blocks)), range(self.size), finish)

    def Alltoall(self, sendbuf: Spec, recvbuf: Spec) -> None:
        """Sends an equal block to each rank, and receives one from each."""
        self._all_to_all("Alltoall", sendbuf, recvbuf, equal_blocks)

    def Alltoallv(self, sendbuf: Spec, recvbuf: Spec) -> None:
        """Like `Alltoall`, with counts and displacements."""
        self._all_to_all("Alltoallv", sendbuf, recvbuf, varying_blocks)

    def Ialltoall(self, sendbuf: Spec, recvbuf: Spec) -> Request:
        """Starts an `Alltoall`."""
        return self._start_all_to_all(sendbuf, recvbuf, equal_blocks)

    def Ialltoallv(self, sendbuf: Spec, recvbuf: Spec) -> Request:
        """Starts an `Alltoallv`."""
        return self._start_all_to_all(sendbuf, recvbuf, varying_blocks)
