"""Messages from one rank to another.

A send never waits for its receive. A message's label has an "s" if the sender wants it confirmed, and then the lengths of
any arrays that follow its pickle.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ._base import Base
from ._buffers import Bytes, Spec, buffer, fill, writable
from ._constants import ANY_SOURCE, ANY_TAG, ERR_TAG, MAX_TAG, PROC_NULL
from ._errors import MPIException, Named
from ._pickle import copies, pickle
from ._request import OPEN_RECEIVES, Operation, Prequest, Received, Request, Status, SynchronousSend, finish_arrived_receives

_FROM_NOBODY: Received = (PROC_NULL, ANY_TAG, b"", "")


def _tag(tag: int) -> int:
    if not 0 <= tag <= MAX_TAG:
        raise MPIException(ERR_TAG, f"MPI_ERR_TAG: a tag is from 0 to {MAX_TAG}, not {tag}")
    return int(tag)


def _bytes(buf: Spec, peer: int) -> Bytes:
    """A buffer's memory. At the edge of a grid, a script may pass anything."""
    return np.empty(0, np.uint8) if peer == PROC_NULL else buffer(buf).bytes


def _encode(value: object) -> tuple[list[Any], str]:
    data, buffers = pickle.split(value)
    return [data, *buffers], " ".join([str(len(it)) for it in buffers])


def _decode(message: Received) -> Any:
    _, _, data, label = message
    if not len(data):
        return None
    lengths = list(map(int, label.lstrip("s").split()))
    if not lengths:
        return pickle.loads(data)
    memory = memoryview(data)
    ends = list(itertools.accumulate(lengths, initial=len(memory) - sum(lengths)))
    return pickle.join(memory[: ends[0]], copies(memory[start:end] for start, end in itertools.pairwise(ends)))


def _into(memory: Bytes) -> Callable[[Received], None]:
    return lambda message: fill(memory, message[2])


class Message(Named):
    """A message that a matching probe has taken, and that no other receive can get."""

    def __init__(self, received: Received | None = None) -> None:
        self._received = received

    def __bool__(self) -> bool:
        return self._received is not None

    def _start(self, read: Callable[[Received], Any]) -> Request:
        message, self._received = self._received or _FROM_NOBODY, None
        return Request(Operation((), lambda _: read(message), (message[0], message[1], len(message[2]))))

    def Irecv(self, buf: Spec) -> Request:
        """Starts to receive the message into a buffer."""
        return self._start(_into(buffer(buf).bytes))

    def Recv(self, buf: Spec, status: Status | None = None) -> None:
        """Receives the message into a buffer."""
        self.Irecv(buf).Wait(status)

    def irecv(self) -> Request:
        """Starts to receive the message's object."""
        return self._start(_decode)

    def recv(self, status: Status | None = None) -> Any:
        """The message's object."""
        return self.irecv().wait(status)


class Messages(Base):
    """The point-to-point calls of a communicator. Each message costs one frame, and a copy on either side."""

    def _send(self, pieces: list[Any], label: str, dest: int, tag: int, waits: bool) -> None:
        if dest != PROC_NULL:
            self._channel.send(self._peer(dest), _tag(tag), pieces, label, waits)

    def _start_synchronous(self, pieces: list[Any], label: str, dest: int, tag: int) -> Request:
        self._send(pieces, "s" + label, dest, tag, False)
        confirmations = [self._hidden.start_receive(int(dest), int(tag) + 1)] if dest != PROC_NULL else []
        return Request(SynchronousSend(confirmations, lambda _: None))

    def _pattern(self, source: int, tag: int) -> tuple[int | None, int | None]:
        return None if source == ANY_SOURCE else self._peer(source), None if tag == ANY_TAG else _tag(tag)

    def _confirmed(self, message: Received) -> Received:
        if message[3][:1] == "s":
            self._hidden.send(message[0], message[1] + 1, [], "", False)
        return message

    def _receive(self, source: int, tag: int, status: Status | None) -> Received:
        message = _FROM_NOBODY if source == PROC_NULL else self._confirmed(self._channel.receive(*self._pattern(source, tag)))
        if OPEN_RECEIVES:
            finish_arrived_receives()
        if status is not None:
            status._set(message[0], message[1], len(message[2]))
        return message

    def _start_receive(self, source: int, tag: int, read: Callable[[Received], Any]) -> Request:
        if source == PROC_NULL:
            return Request(Operation(envelope=(PROC_NULL, ANY_TAG, 0)))
        receive = self._channel.start_receive(*self._pattern(source, tag))
        operation = Operation([receive], lambda messages: read(self._confirmed(messages[0])), None)
        OPEN_RECEIVES[operation] = None
        return Request(operation)

    def Send(self, buf: Spec, dest: int, tag: int = 0) -> None:
        """Sends a buffer."""
        self._send([_bytes(buf, dest)], "", dest, tag, True)

    def send(self, obj: object, dest: int, tag: int = 0) -> None:
        """Sends an object."""
        self._send(*_encode(obj), dest, tag, True)

    def Isend(self, buf: Spec, dest: int, tag: int = 0) -> Request:
        """Sends a buffer without waiting for room. The buffer may be changed at once."""
        self._send([_bytes(buf, dest)], "", dest, tag, False)
        return Request(Operation())

    def isend(self, obj: object, dest: int, tag: int = 0) -> Request:
        """Sends an object without waiting for room."""
        self._send(*_encode(obj), dest, tag, False)
        return Request(Operation())

    Ssend = Bsend = Rsend = Send
    ssend = bsend = send
    Ibsend = Irsend = Isend
    ibsend = isend

    def Issend(self, buf: Spec, dest: int, tag: int = 0) -> Request:
        """Starts a send that finishes when the receiver has finished its receive."""
        return self._start_synchronous([_bytes(buf, dest)], "", dest, tag)

    def issend(self, obj: object, dest: int, tag: int = 0) -> Request:
        """Like `Issend`, for an object."""
        return self._start_synchronous(*_encode(obj), dest, tag)

    def Recv(self, buf: Spec, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None) -> None:
        """Receives into a buffer, which may be longer than the message."""
        fill(writable(_bytes(buf, source)), self._receive(source, tag, status)[2])

    def recv(self, buf: object = None, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None) -> Any:
        """Receives an object of any size. `buf` is not needed."""
        return _decode(self._receive(source, tag, status))

    def Irecv(self, buf: Spec, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Request:
        """Starts a receive. The buffer is filled when the request finishes."""
        return self._start_receive(source, tag, _into(writable(_bytes(buf, source))))

    def irecv(self, buf: object = None, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Request:
        """Starts to receive an object of any size. `buf` is not needed."""
        return self._start_receive(source, tag, _decode)

    def Sendrecv(
        self,
        sendbuf: Spec,
        dest: int,
        sendtag: int = 0,
        recvbuf: Spec = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> None:
        """Sends a buffer, and receives into another."""
        self._send([_bytes(sendbuf, dest)], "", dest, sendtag, False)
        self.Recv(recvbuf, source, recvtag, status)

    def Sendrecv_replace(
        self,
        buf: Spec,
        dest: int,
        sendtag: int = 0,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> None:
        """Sends a buffer, and receives into the same."""
        self.Sendrecv(buf, dest, sendtag, buf, source, recvtag, status)

    def sendrecv(
        self,
        sendobj: object,
        dest: int,
        sendtag: int = 0,
        recvbuf: object = None,
        source: int = ANY_SOURCE,
        recvtag: int = ANY_TAG,
        status: Status | None = None,
    ) -> Any:
        """Sends an object, and receives one."""
        self._send(*_encode(sendobj), dest, sendtag, False)
        return self.recv(recvbuf, source, recvtag, status)

    def Send_init(self, buf: Spec, dest: int, tag: int = 0) -> Prequest:
        """A send that `Start` repeats."""
        return Prequest(functools.partial(self.Isend, buf, dest, tag))

    Bsend_init = Rsend_init = Send_init

    def Ssend_init(self, buf: Spec, dest: int, tag: int = 0) -> Prequest:
        """An `Issend` that `Start` repeats."""
        return Prequest(functools.partial(self.Issend, buf, dest, tag))

    def Recv_init(self, buf: Spec, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Prequest:
        """A receive that `Start` repeats."""
        return Prequest(functools.partial(self.Irecv, buf, source, tag))

    def _probe(self, source: int, tag: int, status: Status | None, waits: bool) -> tuple[int, int, int] | None:
        found = (PROC_NULL, ANY_TAG, 0) if source == PROC_NULL else self._channel.probe(*self._pattern(source, tag), waits)
        if found and status is not None:
            status._set(*found)
        return found

    def Probe(self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None) -> bool:
        """Waits for a message, and describes it without taking it."""
        return bool(self._probe(source, tag, status, True))

    def Iprobe(self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None) -> bool:
        """Whether such a message has arrived."""
        return bool(self._probe(source, tag, status, False))

    def Mprobe(self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None) -> Message:
        """Waits for a message, and takes it for a later receive."""
        return Message(self._receive(source, tag, status))

    def Improbe(self, source: int = ANY_SOURCE, tag: int = ANY_TAG, status: Status | None = None) -> Message | None:
        """Like `Mprobe`, but gives `None` if no such message has arrived."""
        found = self._probe(source, tag, None, False)
        return self.Mprobe(found[0], found[1], status) if found else None

    probe, iprobe, mprobe, improbe = Probe, Iprobe, Mprobe, Improbe
