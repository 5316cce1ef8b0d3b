"""Calls that have started, and the status of a message."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _native
from ._constants import ANY_SOURCE, ANY_TAG, SUCCESS, UNDEFINED
from ._datatype import BYTE, Datatype
from ._errors import Named

# A message's sender, tag, bytes and label.
Received = tuple[int, int, Any, str]


class Status(Named):
    """Who sent a message, with which tag, and how long it is."""

    def __init__(self, status: "Status | None" = None) -> None:
        self._set(ANY_SOURCE, ANY_TAG, 0)
        vars(self).update(vars(status) if status is not None else {})

    def _set(self, source: int, tag: int, count: int) -> None:
        self.source, self.tag, self.count, self.cancelled, self.error = source, tag, count, False, SUCCESS

    def Get_source(self) -> int:
        """The sender's rank."""
        return self.source

    def Get_tag(self) -> int:
        """The message's tag."""
        return self.tag

    def Get_error(self) -> int:
        """`SUCCESS`, since errors are raised."""
        return self.error

    def Get_count(self, datatype: Datatype = BYTE) -> int:
        """The message's length in elements of a type."""
        count, rest = divmod(self.count, datatype.extent)
        return UNDEFINED if rest else count

    Get_elements = Get_count

    def Is_cancelled(self) -> bool:
        """Whether the receive was cancelled."""
        return self.cancelled


class Operation:
    """What a request waits for: the messages of some receives, from which `finish` makes the request's value."""

    def __init__(
        self,
        receives: Sequence[_native.Receive] = (),
        finish: Callable[[list[Received]], Any] | None = None,
        envelope: tuple[int, int, int] | None = (ANY_SOURCE, ANY_TAG, 0),
    ) -> None:
        # Without an envelope, the status is that of the only message.
        self.envelope: tuple[int, int, int] | None = envelope
        self.receives, self._finish = receives, finish
        self.value: Any = None
        self.is_cancelled = False

    def advance(self, waits: bool) -> bool:
        """Finishes the operation if that can be done at once, or if the caller `waits`. Returns whether it is done."""
        if self._finish and (waits or all(receive.test() for receive in self.receives)):
            finish, self._finish = self._finish, None
            messages = [message for receive in self.receives if (message := receive.wait())]
            self.envelope = self.envelope or (messages[0][0], messages[0][1], len(messages[0][2]))
            self.value = finish(messages)
        return not self._finish

    def cancel(self) -> None:
        """Withdraws a receive that no message has matched."""
        if self._finish and not self.envelope and self.receives[0].cancel():
            self._finish, self.envelope, self.is_cancelled = None, (ANY_SOURCE, ANY_TAG, 0), True


class Reduction(Operation):
    """An all-reduce that the runtime carries out."""

    def __init__(self, reduction: _native.Reduction, finish: Callable[[_native.Bytes], None]) -> None:
        super().__init__()
        self._pending: tuple[_native.Reduction, Callable[[_native.Bytes], None]] | None = reduction, finish

    def advance(self, waits: bool) -> bool:
        if self._pending and (result := self._pending[0].take(waits)) is not None:
            self._pending[1](result)
            self._pending = None
        return not self._pending


# The receives that the script has started and not finished.
OPEN_RECEIVES: dict[Operation, None] = {}


def finish_arrived_receives(only_oldest: bool = False) -> None:
    """Fills the buffers of receives that the script has freed, or counts on without a wait, as other MPIs do."""
    if only_oldest:
        while OPEN_RECEIVES and (oldest := next(iter(OPEN_RECEIVES))).advance(False):
            del OPEN_RECEIVES[oldest]
        return
    for operation in [operation for operation in OPEN_RECEIVES if operation.advance(False)]:
        del OPEN_RECEIVES[operation]


class SynchronousSend(Operation):
    """A send that is done when its receiver has confirmed it, which a rank does when it finishes its receive."""

    def advance(self, waits: bool) -> bool:
        # The receiver may itself be waiting for this rank to confirm a message.
        while not super().advance(False):
            unfinished = [operation for operation in list(OPEN_RECEIVES) if not operation.advance(False)]
            if not waits:
                return False
            _wait_for_news([self, *unfinished])
        return True


def _wait_for_news(operations: Sequence[Operation]) -> None:
    """Waits until a message has come for one of the operations, unless one can also finish without."""
    awaited = [[receive for receive in operation.receives if not receive.test()] for operation in operations]
    if all(awaited):
        _native.wait_any([receive for receives in awaited for receive in receives])


class Request(Named):
    """A call that has started. The methods in lower case also return the object that was received."""

    def __init__(self, request: "Request | Operation | None" = None) -> None:
        self._operation: Operation | None = request._operation if isinstance(request, Request) else request

    def __bool__(self) -> bool:
        return self._operation is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and (self is other or not (self or other))

    def __hash__(self) -> int:
        return id(self)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._operation and not self._operation.advance(False):
            raise TypeError("a request that has not finished cannot be pickled")
        return Request, ()

    def _complete(self, waits: bool, status: Status | None) -> tuple[bool, Any]:
        operation = self._operation or Operation()
        if not operation.advance(waits):
            return False, None
        self._operation = None
        OPEN_RECEIVES.pop(operation, None)
        finish_arrived_receives(only_oldest=True)
        if status is not None and operation.envelope:
            status._set(*operation.envelope)
            status.cancelled = operation.is_cancelled
        return True, operation.value

    def wait(self, status: Status | None = None) -> Any:
        """Waits for the call to finish."""
        return self._complete(True, status)[1]

    def Wait(self, status: Status | None = None) -> bool:
        """Waits for the call to finish."""
        return self._complete(True, status)[0]

    def test(self, status: Status | None = None) -> tuple[bool, Any]:
        """Finishes the call if that needs no wait, and says whether it did."""
        return self._complete(False, status)

    def Test(self, status: Status | None = None) -> bool:
        """Finishes the call if that needs no wait, and says whether it did."""
        return self._complete(False, status)[0]

    def Get_status(self, status: Status | None = None) -> bool:
        """Like `Test`, but the request stays active."""
        return Request(self).Test(status)

    get_status = Get_status

    def Cancel(self) -> None:
        """Withdraws a receive that no message has matched. Any other call goes on."""
        if self._operation:
            self._operation.cancel()
            if self._operation.is_cancelled:
                OPEN_RECEIVES.pop(self._operation, None)

    cancel = Cancel

    def Free(self) -> None:
        """Gives up the request. A send is still delivered, and a receive still fills its buffer."""
        self._operation = None

    free = Free

    @staticmethod
    def _finished(requests: Sequence["Request"], waits: bool) -> list[int] | None:
        """The indices of the active requests that are done, or `None` if none is active."""
        active = {index: request._operation for index, request in enumerate(requests) if request._operation}
        while active:
            done = [index for index, operation in active.items() if operation.advance(False)]
            if done or not waits:
                return done
            others = OPEN_RECEIVES if any(isinstance(it, SynchronousSend) for it in active.values()) else ()
            _wait_for_news([*active.values(), *(it for it in list(others) if not it.advance(False))])
        return None

    @staticmethod
    def _values(requests: Sequence["Request"], statuses: list[Status] | None) -> list[Any]:
        if statuses is None:
            return [request.wait() for request in requests]
        statuses.extend(Status() for _ in range(len(requests) - len(statuses)))
        return [request.wait(status) for request, status in zip(requests, statuses, strict=False)]

    @classmethod
    def waitall(cls, requests: Sequence["Request"], statuses: list[Status] | None = None) -> list[Any]:
        """Waits for all of the calls."""
        return cls._values(requests, statuses)

    @classmethod
    def Waitall(cls, requests: Sequence["Request"], statuses: list[Status] | None = None) -> bool:
        """Waits for all of the calls."""
        cls._values(requests, statuses)
        return True

    @classmethod
    def testall(cls, requests: Sequence["Request"], statuses: list[Status] | None = None) -> tuple[bool, list[Any] | None]:
        """Finishes all of the calls if that needs no wait, and otherwise none."""
        is_done = len(cls._finished(requests, False) or ()) == sum(request._operation is not None for request in requests)
        return is_done, cls._values(requests, statuses) if is_done else None

    @classmethod
    def Testall(cls, requests: Sequence["Request"], statuses: list[Status] | None = None) -> bool:
        """Finishes all of the calls if that needs no wait, and otherwise none."""
        return cls.testall(requests, statuses)[0]

    @classmethod
    def _any(cls, requests: Sequence["Request"], waits: bool, status: Status | None) -> tuple[int, bool, Any]:
        done = cls._finished(requests, waits)
        if done:
            return done[0], True, requests[done[0]].wait(status)
        return UNDEFINED, done is None and Request().Wait(status), None

    @classmethod
    def waitany(cls, requests: Sequence["Request"], status: Status | None = None) -> tuple[int, Any]:
        """Waits for one of the calls, and gives its index, or `UNDEFINED` if none is active."""
        index, _, value = cls._any(requests, True, status)
        return index, value

    @classmethod
    def Waitany(cls, requests: Sequence["Request"], status: Status | None = None) -> int:
        """Waits for one of the calls, and gives its index, or `UNDEFINED` if none is active."""
        return cls._any(requests, True, status)[0]

    @classmethod
    def testany(cls, requests: Sequence["Request"], status: Status | None = None) -> tuple[int, bool, Any]:
        """Finishes one of the calls if that needs no wait. Gives its index, and whether there was one."""
        return cls._any(requests, False, status)

    @classmethod
    def Testany(cls, requests: Sequence["Request"], status: Status | None = None) -> tuple[int, bool]:
        """Finishes one of the calls if that needs no wait. Gives its index, and whether there was one."""
        return cls._any(requests, False, status)[:2]

    @classmethod
    def _some(cls, requests: Sequence["Request"], waits: bool, statuses: list[Status] | None) -> tuple[Any, Any]:
        done = cls._finished(requests, waits)
        return done, None if done is None else cls._values([requests[index] for index in done], statuses)

    @classmethod
    def waitsome(cls, requests: Sequence["Request"], statuses: list[Status] | None = None) -> tuple[Any, Any]:
        """Waits for at least one of the calls, and gives the indices of those that are done."""
        return cls._some(requests, True, statuses)

    @classmethod
    def Waitsome(cls, requests: Sequence["Request"], statuses: list[Status] | None = None) -> Any:
        """Waits for at least one of the calls, and gives the indices of those that are done."""
        return cls._some(requests, True, statuses)[0]

    @classmethod
    def testsome(cls, requests: Sequence["Request"], statuses: list[Status] | None = None) -> tuple[Any, Any]:
        """Finishes the calls that need no wait, and gives their indices."""
        return cls._some(requests, False, statuses)

    @classmethod
    def Testsome(cls, requests: Sequence["Request"], statuses: list[Status] | None = None) -> Any:
        """Finishes the calls that need no wait, and gives their indices."""
        return cls._some(requests, False, statuses)[0]


class Prequest(Request):
    """A send or a receive that can be started again and again."""

    def __init__(self, start: Callable[[], Request]) -> None:
        super().__init__()
        self._start = start

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return Prequest, (self._start,)

    def Start(self) -> None:
        """Starts the call."""
        self._operation = self._start()._operation

    @staticmethod
    def Startall(requests: Sequence["Prequest"]) -> None:
        """Starts each of the calls."""
        for request in requests:
            request.Start()


REQUEST_NULL = Request()
