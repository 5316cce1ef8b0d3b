"""Finding what a loop has changed in a script's variables, and making the same changes after a recovery.

After a failure the script runs again from its top, so at the loop's start its objects are equal to those of the first
run. A `Baseline` gives each of them a path from a variable. Changes are pickled with those paths in place of the objects,
and are put back in place, so that aliases, views and closures still refer to the same data.
"""

import contextlib
import importlib
import io
import itertools
import operator
import pickle
import random
import sys
import types
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from . import _arrays, _kinds
from ._kinds import ATOMS, NAMESPACE, OPAQUE, STREAM, Kind, Unsaved
from ._native import Error
from ._state import WORKSPACE_NAMES, State

Key = str | int
Path = tuple[Key, ...]
_ABSENT = object()
# Beyond this many objects, containers are compared by their pickles.
_MAX_NODES = 20_000
# The memory of the arrays of `newt.fixed`. It has paths of its own, so that no view of it is ever copied.
FIXED_MEMORY: dict[str, Any] = {}
# The variables that some loop has made for the use of one pass, and that cannot be pickled.
_TEMPORARY_NAMES: set[str] = set()


class Sink(Protocol):
    """Takes a pickle's bytes."""

    def write(self, data: Any, /) -> object: ...


DISCARD: Sink = types.SimpleNamespace(write=id)


class _Node:
    """An object that existed at the baseline, and what it held then."""

    __slots__ = ("before", "fingerprint", "get", "holders", "key", "kind")

    def __init__(self, value: Any, kind: Kind, fingerprint: object, holder: "_Node | None", key: Key) -> None:
        # The baseline must not keep a large array alive that the loop replaces.
        self.get = weakref.ref(value) if isinstance(value, np.ndarray) else lambda: value
        self.kind, self.fingerprint, self.key = kind, fingerprint, key
        self.holders = [holder] if holder else []
        # The children by name or position, with a node in place of each that has one.
        self.before: Any = ()

    def path(self) -> Path:
        keys, node = [self.key], self
        while node.holders:
            node = node.holders[0]
            keys.append(node.key)
        return tuple(reversed(keys))

    def children(self) -> Iterator["_Node"]:
        held = self.before.values() if isinstance(self.before, dict) else self.before
        return (child for child in held if type(child) is _Node)


def _is_same(before: Any, now: Any) -> bool:
    return before is now or (type(before) is _Node and before.get() is now and now is not None)


def _is_atom(value: object) -> bool:
    return type(value) in ATOMS or (type(value) is tuple and ATOMS.issuperset(map(type, value)))


def _variable(path: Path) -> str:
    """How the script would name an object, as far as attributes lead."""
    names = [str(key) for key in path[1:]]
    return ".".join(names[: next((at for at, key in enumerate(path[1:]) if isinstance(key, int) or key[:2] == "__"), None)])


class Baseline:
    """The variables of the user's modules, and of the user's functions from `frame` outwards, at one moment."""

    def __init__(self, frame: types.FrameType) -> None:
        _kinds.LOOPING_PACKAGES.add(str(frame.f_globals.get("__name__")).partition(".")[0])
        frames = []
        caller: types.FrameType | None = frame
        while caller:
            if caller.f_locals is not caller.f_globals and _kinds.is_users(caller.f_globals.get("__name__")):
                frames.append(caller)
            caller = caller.f_back
        modules = {name: module for name, module in list(sys.modules.items()) if _kinds.is_users(name)}
        self._modules = set(sys.modules)
        roots: dict[Key, Any] = dict(itertools.chain(enumerate(frames), modules.items()))
        # Objects of libraries, such as SciPy's distributions, refer to the global generators.
        roots["global generators"] = types.SimpleNamespace(python=random.random, numpy=vars(np.random.mtrand)["_rand"])
        self._nodes: dict[int, _Node] = {}
        self._roots = {key: self._nodes.setdefault(id(it), _Node(it, NAMESPACE, None, None, key)) for key, it in roots.items()}
        self._root_set = set(self._roots.values())
        unvisited = deque(self._nodes.values())
        for key, memory in FIXED_MEMORY.items():
            self._roots[key] = self._nodes[id(memory)] = _Node(memory, _kinds.INERT, None, None, key)
        while unvisited:
            self._visit(unvisited.popleft(), unvisited)
        self._state = self._nodes_of_state()

    def _visit(self, node: _Node, unvisited: deque[_Node]) -> None:
        def note(key: Key, value: Any) -> Any:
            if _is_atom(value):
                return value
            child = self._nodes.get(id(value))
            if child and child.get() is value:
                if child.holders:
                    child.holders.append(node)
                return child
            kind, fingerprint = _kinds.classify(value, key in WORKSPACE_NAMES and node in self._root_set)
            child = self._nodes[id(value)] = _Node(value, kind, fingerprint, node, key)
            unvisited.append(child)
            return child

        value = node.get()
        children = () if value is None else node.kind.children(value)
        if isinstance(children, dict):
            node.before = {key: note(key, child) for key, child in children.items()}
        else:
            is_flat = ATOMS.issuperset(map(type, children))
            is_crowded = not is_flat and node.kind is _kinds.CONTAINER and len(self._nodes) > _MAX_NODES
            if is_crowded and (fingerprint := _kinds.LARGE_CONTAINER.fingerprint(value)):
                node.kind, node.fingerprint = _kinds.LARGE_CONTAINER, fingerprint
                return
            node.before = children if is_flat else [note(key, child) for key, child in enumerate(children)]

    def has(self, value: object) -> bool:
        """Whether the object existed at the baseline."""
        node = self._nodes.get(id(value))
        return node is not None and node.get() is value

    def _nodes_of_state(self) -> set[_Node]:
        """What `newt.state` holds. It is saved even if the loop leaves it as it is, so its first value may be random."""
        found = {node for node in self._nodes.values() if isinstance(node.get(), State)}
        unvisited = list(found)
        while unvisited:
            for child in unvisited.pop().children():
                is_code = isinstance(child.get(), type | types.ModuleType | types.FunctionType)
                if child not in found and child.kind not in (_kinds.INERT, _kinds.WORKSPACE) and not is_code:
                    found.add(child)
                    unvisited.append(child)
        return found

    def check_state(self) -> None:
        """Raises an error that names any value of a `newt.state` that cannot be pickled."""
        for node in self._nodes.values():
            for name, value in vars(node.get()).items() if isinstance(node.get(), State) else ():
                try:
                    _StatePickler(DISCARD, 5, buffer_callback=lambda _: None).dump(value)
                except Exception as error:  # noqa: BLE001 - an object's own pickling code may raise anything.
                    cause = f"{type(error).__name__}: {error}"
                    raise Error(f"the state `{_variable((*node.path(), name))}` cannot be pickled ({cause})") from None

    def _differs(self, node: _Node, value: Any) -> bool:
        if node.kind.fingerprint(value) != node.fingerprint:
            return True
        now = node.kind.children(value)
        if isinstance(now, dict):
            return now.keys() != node.before.keys() or not all(_is_same(node.before[key], now[key]) for key in now)
        if isinstance(node.kind, _kinds.Holder):
            return False
        is_identical = len(now) == len(node.before) and all(map(operator.is_, node.before, now))
        return not is_identical and (len(now) != len(node.before) or not all(map(_is_same, node.before, now)))

    def _compare(self) -> tuple[list[_Node], set[_Node]]:
        """The objects that have changed in place, and those that a recovery has to replace with copies."""
        alive = ((node, node.get()) for node in self._nodes.values())
        changed = [node for node, value in alive if value is not None and self._differs(node, value)]
        for node in changed:
            self._refuse_if_unrestorable(node)
        changed += [node for node in self._state if node.get() is not None and (node.kind.is_mutable or node.kind is OPAQUE)]
        in_place: dict[_Node, None] = {}
        replaced = set()
        while changed:
            node = changed.pop()
            if node.kind.is_mutable:
                in_place[node] = None
            elif node not in replaced and node.kind is not STREAM:
                replaced.add(node)
                changed += node.holders
        return list(in_place), replaced

    @staticmethod
    def _refuse_if_unrestorable(node: _Node) -> None:
        if getattr(node.kind is STREAM and node.get(), "closed", False):
            return
        owner: _Node | None = node
        while owner:
            if owner.kind is STREAM:
                raise _unsaveable(owner.path(), "it is a generator, a hash or an open file")
            if owner.kind is _kinds.FOREIGN:
                raise _unsaveable(owner.path(), "it has state in C code")
            owner = owner.holders[0] if owner.holders else None

    def _edits(self, node: _Node, replaced: set[_Node]) -> Iterator[tuple[str | None, Any]]:
        """An object's new contents, or each of its changed names with its new value."""
        if node.kind is not NAMESPACE:
            try:
                yield None, node.kind.contents(node.get())
            except OSError as error:
                raise _unsaveable(node.path(), f"it is an open file: {error}") from None
            return
        now = NAMESPACE.children(node.get())
        for name in {**node.before, **now}:
            before, value = node.before.get(name, _ABSENT), now.get(name, _ABSENT)
            if not _is_same(before, value) or node in self._state or (type(before) is _Node and before in replaced):
                yield name, Unsaved(name) if value is _ABSENT else value

    def save(self, extras: object, sink: Sink | None = None) -> memoryview:
        """Pickles the changes since the baseline, and `extras`. Returns the bytes, unless a `sink` takes them."""
        in_place, replaced = self._compare()
        kept = {key: node for key, node in self._nodes.items() if node not in replaced}
        # The objects that are saved only if something saved refers to them, or to one of their items.
        on_demand = {id(node.get()): node for node in kept.values() if node.kind is _kinds.WORKSPACE}
        for node in (node for node in kept.values() if node.kind is _kinds.LARGE_CONTAINER):
            on_demand |= {id(item): node for item in _kinds.CONTAINER.children(node.get()) if not _is_atom(item)}
        edits, unsaved, seen = list(self._late_modules(kept)), deque(in_place), set(in_place)
        while unsaved:
            node = unsaved.popleft()
            for name, value in self._edits(node, replaced):
                if name in WORKSPACE_NAMES and node in self._root_set:
                    edits += [(node.path(), name, value)] if self.has(value) and id(value) in kept else []
                    continue
                trial = _Pickler(DISCARD, kept, on_demand)
                try:
                    trial.dump(value)
                except Exception as error:  # noqa: BLE001 - an object's own pickling code may raise anything.
                    value = self._instead_of(node, name, value, error)
                edits.append((node.path(), name, value))
                unsaved.extend(demanded for demanded in trial.demanded if demanded not in seen)
                seen.update(trial.demanded)
        buffer = io.BytesIO()
        _Pickler(sink or buffer, kept, {}).dump((extras, edits))
        return buffer.getbuffer()

    def _instead_of(self, node: _Node, name: str | None, value: Any, error: Exception) -> Unsaved:
        """Leaves out a pass's own temporary object, such as a lambda or a file that it has closed, and refuses others."""
        if name and node in self._root_set and not (issubclass(type(value), io.IOBase) and not value.closed):
            before: Any = node.before.get(name, _ABSENT)
            before = before.get() if type(before) is _Node else before
            was_closed = issubclass(type(before), io.IOBase) and before.closed
            if before is _ABSENT or was_closed or type(before) is Unsaved or name in _TEMPORARY_NAMES:
                _TEMPORARY_NAMES.add(name)
                return Unsaved(name)
        raise _unsaveable((*node.path(), *filter(None, [name])), f"{type(error).__name__}: {error}") from None

    def _late_modules(self, kept: dict[int, _Node]) -> Iterator[tuple[Path, str | None, Any]]:
        """The data of the user's modules that were first imported since the baseline, whose changes cannot be told."""
        for name, module in list(sys.modules.items()):
            for variable, value in (
                NAMESPACE.children(module).items() if name not in self._modules and _kinds.is_users(name) else ()
            ):
                with contextlib.suppress(Exception):
                    _Pickler(DISCARD, kept, {}).dump(value)
                    yield (name,), variable, value

    def restore(self, saved: Any) -> Any:
        """Makes the changes that `save` has pickled, and returns its `extras`."""
        extras, edits = _Unpickler(saved, self).load()
        # All objects are looked up before any changes, since a change may free an array.
        targets = [self._target(path) for path, _, _ in edits]
        for (kind, target), (path, name, value) in zip(targets, edits, strict=True):
            if not kind.is_mutable or (kind is NAMESPACE) != (name is not None):
                raise _not_as_before(path)
            try:
                kind.put(target, value if name is None else {name: value})
            except (TypeError, ValueError, AttributeError) as error:
                raise _not_as_before(path) from error
        return extras

    def _target(self, path: Path) -> tuple[Kind, Any]:
        if len(path) == 1 and isinstance(path[0], str) and path[0] not in self._roots:
            return NAMESPACE, importlib.import_module(path[0])
        node = self.find(path)
        return node.kind, node.get()

    def find(self, path: Path) -> _Node:
        """The object that had this path at the baseline."""
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            node = self._roots[path[0]]
            for key in path[1:]:
                node = node.before[key]
            if type(node) is _Node:
                return node
        raise _not_as_before(path)


def _unsaveable(path: Path, cause: str) -> Error:
    name = _variable(path)
    return Error(
        f"newt.range or newt.fixed changes `{name}`, which a checkpoint cannot save ({cause}), so it would be wrong after a recovery. "
        f"Keep what it stands for in newt.state. If no pass needs what earlier ones did to it, "
        f"call newt.workspace({name.partition('.')[0]!r}) before the loop"
    )


def _not_as_before(path: Path) -> Error:
    return Error(
        f"`{_variable(path)}` is not what it was when the job first got here, so the checkpoint does not fit; the code "
        "before a loop must make the same variables in every run"
    )


class _StatePickler(pickle.Pickler):
    """Tries a value of `newt.state`. Its class may be defined within a function, since a path can name that."""

    def persistent_id(self, value: Any) -> str | None:
        return "a class" if isinstance(value, type) else None


class _Pickler(pickle.Pickler):
    def __init__(self, sink: Sink, nodes: dict[int, _Node], on_demand: dict[int, _Node]) -> None:
        super().__init__(sink, 5)
        self._nodes, self._on_demand = nodes, on_demand
        self.demanded: dict[_Node, None] = {}

    def persistent_id(self, value: Any) -> Path | None:
        if id(value) in self._on_demand:
            self.demanded[self._on_demand[id(value)]] = None
        node = self._nodes.get(id(value))
        return node.path() if node and node.get() is value else None

    def reducer_override(self, value: Any) -> Any:
        if _arrays.is_plain(value):
            return _arrays.reduce_changing(value)
        if isinstance(value, types.ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, type | types.FunctionType) and value.__module__ == "__main__":
            raise pickle.PicklingError(f"{value.__qualname__} is defined within the loop")
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, saved: Any, baseline: Baseline) -> None:
        super().__init__(io.BytesIO(saved))
        self._baseline = baseline

    def persistent_load(self, path: Path) -> Any:
        return self._baseline.find(path).get()
