"""`fixed` and `range`: the regions of a script that a recovery skips, and the checkpoints that let it."""

import ast
import builtins
import io
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _arrays, _native, _reports, _syntax
from ._changes import DISCARD, FIXED_MEMORY, Baseline
from ._job import IS_IN_JOB
from ._native import Error
from .mpi import COMM_WORLD, Intracomm, _contexts

T = TypeVar("T")

# The version of what a script's checkpoint holds.
_FORMAT = 1
# A checkpoint keeps this much of earlier loops, or four times its own loop's state. A recovery repeats the other loops.
_MAX_EARLIER_BYTES = 256 << 20
# Saving a loop's end costs a copy that no checkpoint may ever need, so it is done only up to this size.
_MAX_END_BYTES = 64 << 20


class _Place(NamedTuple):
    """A place in a loop, which is the same on all ranks."""

    number: int
    """How many loops began before this one."""
    start: int
    step: int
    passes: int
    is_break: bool
    superstep: int


class _Record(NamedTuple):
    """What a loop had changed at a place."""

    place: _Place
    changes: Any
    # The messages that the rank had sent, less those that it had received.
    balance: int = 0


class _Recovery:
    """What this rank has of a checkpoint, and keeps for the next."""

    def __init__(self) -> None:
        self.is_within_region = False
        self.loops_begun = 0
        self.fixed_begun = 0
        # The pickles and buffers of the values of `fixed`, by the order of the calls, and those in the fixed files.
        self.fixed: dict[int, tuple[Any, list[Any], Any, int]] = {}
        self.stored_fixed: set[int] = set()
        # By the loop's number: its last checkpoint, and its end if no checkpoint has followed.
        self.records: dict[int, _Record] = {}
        self.ends: dict[int, _Record] = {}
        # The number of the loop in which the restored checkpoint was taken, until the script gets there.
        self.resumed_loop: int | None = None
        # The ranks agree on a checkpoint's contents apart from the script's own collectives.
        self.comm = Intracomm._of(_contexts.CHECKPOINTS, COMM_WORLD._ranks)

    def restore(self, parts: tuple[list[_native.Bytes], list[_native.Bytes]] | None) -> None:
        """Takes the job's checkpoint, if it has one."""
        if parts:
            stored, (version, later, records) = (pickle.loads(it[0], buffers=it[1:]) for it in parts)
            if version != _FORMAT:
                raise Error(f"the checkpoint has format {version}, and this version of NEWT reads format {_FORMAT}")
            self.fixed, self.stored_fixed = stored | later, set(stored)
            self.records = {place[0]: _Record(_Place(*place), changes) for place, changes in records}
            self.resumed_loop = max(self.records)

    def save(self, record: _Record, with_fixed: bool) -> None:
        """Stores a checkpoint. An earlier loop's record counts only if all ranks have it, with no message under way."""
        offered, room = {}, max(_MAX_EARLIER_BYTES, 4 * len(record.changes))
        for earlier in [*self.ends.values(), *self.records.values()]:
            if earlier.place.number != record.place.number and len(earlier.changes) <= room:
                offered[earlier.place], room = earlier, room - len(earlier.changes)
        balances = self.comm.allreduce({place: it.balance for place, it in offered.items()}, _common_sums)
        agreed = sorted(place for place, balance in balances.items() if balance == 0)
        self.records = {place.number: offered[place]._replace(balance=0) for place in agreed}
        self.records[record.place.number], self.ends = record, {}
        self.stored_fixed = set(self.fixed) if with_fixed else self.stored_fixed
        stored, later = (
            {key: self._shared(key) for key in keys} for keys in (self.stored_fixed, self.fixed.keys() - self.stored_fixed)
        )
        records = [(tuple(it.place), pickle.PickleBuffer(it.changes)) for it in self.records.values()]
        _native.save(_parts(stored) if with_fixed else [], _parts((_FORMAT, later, records)))

    def _shared(self, key: int) -> tuple[Any, ...]:
        data, buffers, changes, superstep = self.fixed[key]
        return pickle.PickleBuffer(data), list(map(pickle.PickleBuffer, buffers)), pickle.PickleBuffer(changes), superstep


def _common_sums(one: dict[_Place, int], other: dict[_Place, int]) -> dict[_Place, int]:
    return {place: one[place] + other[place] for place in one if place in other}


def _parts(value: object) -> list[Any]:
    buffers: list[pickle.PickleBuffer] = []
    return [pickle.dumps(value, 5, buffer_callback=buffers.append), *buffers]


RECOVERY = _Recovery()


def _extras() -> tuple[Any, ...]:
    """What a script can change although it has no variable for it."""
    return random.getstate(), np.random.get_state(legacy=False), _contexts.next_free, _reports.last_result


def _restore(baseline: Baseline, changes: Any) -> None:
    python_generator, numpy_generator, _contexts.next_free, _reports.last_result[:] = baseline.restore(changes)
    for text in _reports.last_result:
        _native.set_result(text)
    random.setstate(python_generator)
    np.random.set_state(numpy_generator)


class _FixedPickler(pickle.Pickler):
    baseline: Baseline | None = None

    def reducer_override(self, value: Any) -> Any:
        if _arrays.is_plain(value):
            # Memory that the script had before stays its own to change.
            root = _arrays.root_of(value)
            is_scripts = root.flags.writeable and (not self.baseline or self.baseline.has(root))
            return _arrays.reduce_fixed(value.copy("K") if is_scripts else value)
        if type(value).__module__.startswith("scipy.sparse") and getattr(value, "format", "") in ("csr", "csc"):
            # SciPy would otherwise sort the indices in place later, when they are read-only.
            value.sum_duplicates()
        return NotImplemented


def _freeze(value: object, baseline: Baseline | None) -> tuple[memoryview, list[Any]]:
    data, buffers = io.BytesIO(), list[Any]()

    def share(buffer: pickle.PickleBuffer) -> bool:
        # Memory that can still change is copied into the pickle.
        buffers.extend([buffer.raw()] if buffer.raw().readonly else [])
        return not buffer.raw().readonly

    pickler = _FixedPickler(data, 5, buffer_callback=share)
    pickler.baseline = baseline
    try:
        pickler.dump(value)
    except Exception as error:  # noqa: BLE001 - an object's own pickling code may raise anything.
        raise Error(f"the value of newt.fixed cannot be pickled ({type(error).__name__}: {error})") from None
    return data.getbuffer(), buffers


def fixed(compute: Callable[[], T]) -> T:
    """Returns `compute()`, which is called once. After a failure the value comes from the checkpoint instead.

    Use it for data that is costly to load or is random, such as a rank's share of the input. The value must be
    picklable, and its arrays are read-only. If `compute` calls a collective, all ranks must call `fixed` alike.
    """
    if not callable(compute):
        raise TypeError("newt.fixed takes a function without arguments, as in newt.fixed(lambda: load(path))")
    # The value always comes out of its pickle, so that its arrays have the same layout with and without a recovery.
    if RECOVERY.is_within_region:
        data, buffers = _freeze(compute(), None)
        return pickle.loads(data, buffers=buffers)  # type: ignore[no-any-return]
    key, baseline = RECOVERY.fixed_begun, Baseline(sys._getframe(1))
    RECOVERY.fixed_begun += 1
    if key in RECOVERY.fixed:
        data, buffers, changes, superstep = RECOVERY.fixed[key]
        _restore(baseline, changes)
        _native.skip_to(superstep, False)
    else:
        RECOVERY.is_within_region = True
        try:
            data, buffers = _freeze(compute(), baseline)
        finally:
            RECOVERY.is_within_region = False
        RECOVERY.fixed[key] = data, buffers, baseline.save(_extras()), _native.position()[0]
    memory = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
    FIXED_MEMORY.update({f"fixed {key} {number}": array for number, array in enumerate(memory)})
    return pickle.loads(data, buffers=memory)  # type: ignore[no-any-return]


class Range:
    """The numbers of a loop whose passes are stages. See `range`."""

    def __init__(self, numbers: builtins.range) -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return f"newt.{self._numbers!r}"

    def __iter__(self) -> Iterator[int]:
        if RECOVERY.is_within_region:
            return iter(self._numbers)
        frame = sys._getframe(1)
        where = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        if statement := _syntax.for_statement(frame):
            return _Loop(self._numbers, frame, statement).passes(where)
        if IS_IN_JOB:
            _native.notice(
                f"newt.range at {where} takes no checkpoints, because it does not stand alone in a `for` statement "
                "outside a generator; a recovery repeats the whole loop"
            )
        return iter(self._numbers)


def range(*bounds: int) -> Range:
    """Counts like Python's `range`, in a `for` statement that goes on from its last checkpoint after a failure.

    Each pass ends in a barrier, so all ranks must make the same passes, and must have received all messages by then. A
    checkpoint saves `state`, the global random generators, and whatever else the loop has changed in the script's
    variables. A loop within another one is a plain loop.

    Cost: a barrier for each pass. At the loop's start, after its first pass, at its end and at each checkpoint, the
    script's variables are hashed, except for `fixed` arrays and `workspace`.
    """
    return Range(builtins.range(*bounds))


class _TooLarge(Exception):
    pass


class _BoundedBuffer(io.BytesIO):
    def write(self, data: Any, /) -> int:
        if self.tell() + memoryview(data).nbytes + sum(len(it.changes) for it in RECOVERY.ends.values()) > _MAX_END_BYTES:
            raise _TooLarge
        return super().write(data)


class _Loop:
    def __init__(self, numbers: builtins.range, frame: FrameType, statement: ast.For) -> None:
        self.numbers, self.frame, self.statement = numbers, frame, statement
        self.number = RECOVERY.loops_begun
        RECOVERY.loops_begun += 1

    def passes(self, where: str) -> Iterator[int]:
        end_stage, number = _native.end_stage, self.number
        due = end_stage(number, 0)
        _native.name_stage(f"loop at {where}")
        self.baseline, done = Baseline(self.frame), 0
        RECOVERY.is_within_region = True
        try:
            if record := RECOVERY.records.get(number):
                self._go_to(record)
                if record.place.is_break:
                    return
                done = record.place.passes
            elif due is not None:
                self._save(0, due)
            first = done + 1
            for value in self.numbers[done:]:
                yield value
                done += 1
                due = end_stage(number, done)
                if done == first:
                    self.baseline.check_state()
                if due is not None:
                    self._save(done, due)
                elif done == first:
                    self.baseline.save(None, DISCARD)
            if done >= first:
                self._record_end(done, is_break=False)
        except GeneratorExit:
            # After any other way out, a recovery repeats the loop from its last checkpoint, and so leaves it alike.
            if _syntax.is_plain_break(self.frame, self.statement):
                self._record_end(done, is_break=True)
            raise
        finally:
            RECOVERY.is_within_region = False
            if not sys.is_finalizing():
                _native.name_stage(f"after the loop at {where}")

    def _place(self, passes: int, is_break: bool) -> _Place:
        return _Place(self.number, self.numbers.start, self.numbers.step, passes, is_break, _native.position()[0])

    def _go_to(self, record: _Record) -> None:
        place = record.place
        if (place.start, place.step) != (self.numbers.start, self.numbers.step) or place.passes > len(self.numbers):
            raise Error(
                f"the checkpoint has {place.passes} passes from {place.start} in steps of {place.step}, which does not "
                f"fit newt.{self.numbers}; after a failure the script must run the same loops as before"
            )
        _restore(self.baseline, record.changes)
        _native.skip_to(place.superstep, self.number == RECOVERY.resumed_loop)

    def _save(self, passes: int, with_fixed: bool) -> None:
        RECOVERY.save(_Record(self._place(passes, False), self.baseline.save(_extras())), with_fixed)

    def _record_end(self, passes: int, is_break: bool) -> None:
        """Lets a recovery skip the whole loop. If that is not possible, it repeats the passes since the last checkpoint."""
        balance, buffer = _native.position()[1], _BoundedBuffer()
        if IS_IN_JOB and balance is not None:
            try:
                self.baseline.save(_extras(), buffer)
            except (_TooLarge, Error):
                return
            RECOVERY.ends[self.number] = _Record(self._place(passes, is_break), buffer.getvalue(), balance)
