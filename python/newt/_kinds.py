"""The kinds of objects in a script's variables: how to see what each holds, notice a change, and put contents back."""

import argparse
import collections
import contextlib
import ctypes
import functools
import gc
import io
import os
import pickle
import random
import site
import sys
import sysconfig
import types
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _arrays, _native, mpi
from ._state import is_workspace

# These cannot change, and hold nothing that can.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, slice, type(...), np.ufunc})
ATOMS |= {kind for kind in np.sctypeDict.values() if kind not in (np.void, np.object_)}
# A container with more objects than this is compared by its pickle, which is far quicker than visiting each of them.
_MAX_VISITED_ITEMS = 2000
_INSTALLED = tuple(
    os.path.join(directory, "")
    for directory in [
        sysconfig.get_path("stdlib"),
        os.path.dirname(__file__),
        site.getusersitepackages(),
        *site.getsitepackages(),
        *(entry for entry in sys.path if entry.endswith(("-packages", "lib-dynload"))),
    ]
)
_SEQUENCES = (list, collections.deque)
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_HANDLES = (mpi.Comm, mpi.Request, mpi.Op, mpi.Datatype, mpi.Group)
_INERT = (types.ModuleType, type, types.CodeType, types.TracebackType, weakref.ref, np.dtype, *_HANDLES)
# Services whose internals change as they are used, and which a script starts again when it runs again.
_SERVICES = {"logging.Handler", "concurrent.futures._base.Executor", "multiprocessing.pool.Pool", "threading.Thread"}
# The packages that have a loop over `newt.range`, which count as the user's code wherever they are installed.
LOOPING_PACKAGES = {"__main__"}


class Unsaved:
    """The value, after a recovery, of a variable that the loop had deleted or that could not be pickled."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return Unsaved, (self._name,)

    def _refuse(self, *_: object) -> Any:
        raise _native.Error(f"`{self._name}` was made within a loop and cannot be pickled, so the recovery has lost it")

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name.startswith("_") else self._refuse()

    __call__ = __iter__ = __next__ = __bool__ = __len__ = __getitem__ = __str__ = _refuse


def is_users(module_name: object) -> bool:
    """Whether a module is the script, or is not installed."""
    if not isinstance(module_name, str):
        return False
    module = sys.modules.get(module_name)
    file = vars(module).get("__file__") if type(module) is types.ModuleType else None
    is_local = isinstance(file, str) and file.endswith(".py") and not file.startswith(_INSTALLED)
    return is_local or module_name.partition(".")[0] in LOOPING_PACKAGES


class Kind:
    """An object that cannot be changed in place, or whose changes are not looked for."""

    is_mutable = False

    def children(self, value: Any) -> dict[str, Any] | Sequence[Any]:
        """The objects that the value holds."""
        return ()

    def fingerprint(self, value: Any) -> object:
        """What changes with the value's contents, beside its children."""
        return None

    def contents(self, value: Any) -> object:
        """What `put` needs to make another object of this kind equal to the value."""
        return list(self.children(value))

    def put(self, value: Any, contents: Any) -> None:
        """Changes the value in place."""


class Holder(Kind):
    """An object that always holds the same children, such as a tuple or a bound method."""

    def children(self, value: Any) -> Sequence[Any]:
        if isinstance(value, np.ndarray):
            return [_arrays.root_of(value)]
        if isinstance(value, np.random.Generator):
            return [value.bit_generator]
        return value if isinstance(value, tuple) else gc.get_referents(value)


class Foreign(Holder):
    """An object of a C library that has no pickle. Nothing within it can be put back without breaking it."""


class Opaque(Kind):
    """An object of a library. If its pickle changes, a recovery puts an unpickled copy in its place."""

    def fingerprint(self, value: Any) -> object:
        return _pickle_digest(value)


class Stream(Kind):
    """A generator, a hash or an open file, whose progress can be noticed but not restored."""

    def children(self, value: Any) -> Sequence[Any]:
        return gc.get_referents(value) if isinstance(value, types.GeneratorType) else ()

    def fingerprint(self, value: Any) -> object:
        if isinstance(value, types.GeneratorType):
            return value.gi_frame and value.gi_frame.f_lasti
        if hasattr(value, "hexdigest"):
            return value.hexdigest() if value.digest_size else value.hexdigest(16)
        # A text file does not tell its position while it is being iterated over.
        for file in (value, getattr(value, "buffer", value)):
            with contextlib.suppress(OSError, ValueError):
                return file.tell()
        return None


class Reader(Stream):
    """A file that is open only for reading, and can be put back to a position."""

    is_mutable = True

    def contents(self, value: Any) -> object:
        return None if value.closed else value.tell()

    def put(self, value: Any, contents: Any) -> None:
        value.close() if contents is None else value.seek(contents)


class Memory(Kind):
    """An array that owns its memory, or a `bytearray`."""

    is_mutable = True

    def fingerprint(self, value: Any) -> object:
        memory = _arrays.bytes_of(value) if isinstance(value, np.ndarray) else value
        return _native.digest(value.tobytes() if memory is None else memory)

    def contents(self, value: Any) -> object:
        return Reducible(_arrays.reduce_contents(value)) if isinstance(value, np.ndarray) else bytes(value)

    def put(self, value: Any, contents: Any) -> None:
        value[... if isinstance(value, np.ndarray) else slice(None)] = contents


class Workspace(Memory):
    """An array of `newt.workspace`. It is saved only if another variable has come to refer to it, as after a swap."""

    def fingerprint(self, value: Any) -> object:
        return None


class SpecialArray(Opaque):
    """A masked array, an array of objects, or another kind that has views, and so must be put back in place."""

    is_mutable = True

    def contents(self, value: Any) -> object:
        return value.copy()

    def put(self, value: Any, contents: Any) -> None:
        np.asarray(value)[...] = np.asarray(contents)
        if hasattr(type(value), "mask"):
            value.mask = contents.mask


class Reducible:
    """Is pickled as the given call."""

    def __init__(self, reduced: _arrays.Reduced) -> None:
        self.reduced = reduced

    def __reduce__(self) -> _arrays.Reduced:
        return self.reduced


class Generator(Kind):
    """A source of random numbers."""

    is_mutable = True

    def fingerprint(self, value: Any) -> object:
        return _pickle_digest(self.contents(value))

    def contents(self, value: Any) -> object:
        return value.__getstate__()

    def put(self, value: Any, contents: Any) -> None:
        value.__setstate__(contents)


class Container(Kind):
    """A list, a dict or a set. A dict's keys and values alternate."""

    is_mutable = True

    def children(self, value: Any) -> Sequence[Any]:
        return _items(value)

    def contents(self, value: Any) -> object:
        return _items(value)

    def put(self, value: Any, contents: Any) -> None:
        value.clear()
        if isinstance(value, dict):
            for key, item in zip(contents[::2], contents[1::2], strict=True):
                value[key] = item
        else:
            (value.update if isinstance(value, set) else value.extend)(contents)


class LargeContainer(Container):
    """A container whose items have no place of their own, as there are too many, or their order is not fixed."""

    def children(self, value: Any) -> Sequence[Any]:
        return ()

    def fingerprint(self, value: Any) -> object:
        return _pickle_digest(value)


def _items(container: Any) -> list[Any]:
    if not isinstance(container, dict):
        return list(container)
    items: list[Any] = [None] * (2 * len(container))
    items[::2], items[1::2] = container.keys(), container.values()
    return items


class Namespace(Kind):
    """The variables of a frame or a module, or the attributes of a class, an instance, a function or a cell."""

    is_mutable = True

    def children(self, value: Any) -> dict[str, Any]:
        if isinstance(value, types.FrameType):
            return dict(value.f_locals)
        exact: Any = type(value)
        if exact is types.FunctionType:
            names: Iterable[str] = ("__defaults__", "__kwdefaults__", "__closure__")
        else:
            names = ("cell_contents",) if isinstance(value, types.CellType) else _slots(exact)
        found = {name: item for name, item in getattr(value, "__dict__", {}).items() if not _is_special(name)}
        for name in names:
            with contextlib.suppress(AttributeError, ValueError):
                found[name] = object.__getattribute__(value, name)
        return found

    def put(self, value: Any, contents: dict[str, Any]) -> None:
        if isinstance(value, types.FrameType):
            value.f_locals.update(contents)
            if sys.version_info < (3, 13):
                # Until then, `f_locals` is a copy.
                ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(value), ctypes.c_int(0))
            return
        owner: Any = type if isinstance(value, type) else object
        for name, item in contents.items():
            if not isinstance(item, Unsaved) or isinstance(value, types.ModuleType):
                owner.__setattr__(value, name, item)
            elif name in self.children(value):
                owner.__delattr__(value, name)


def _is_special(name: object) -> bool:
    return not isinstance(name, str) or (name.startswith("__") and name.endswith("__")) or name == "_abc_impl"


@functools.cache
def _slots(owner: Any) -> list[str]:
    members = (item for base in owner.__mro__ if "__slots__" in vars(base) for item in vars(base).values())
    return [member.__name__ for member in members if isinstance(member, types.MemberDescriptorType)]


def _pickle_digest(value: object) -> object:
    """A hash of the value's pickle without its read-only arrays, or `None` if it has no pickle."""
    digests: list[int] = []
    sink = types.SimpleNamespace(write=lambda data: digests.append(_native.digest(data)))
    try:
        pickle.Pickler(sink, 5, buffer_callback=lambda it: None if it.raw().readonly else sink.write(it.raw())).dump(value)
    except Exception:  # noqa: BLE001 - an object's own pickling code may raise anything.
        return None
    return digests


INERT, HOLDER, OPAQUE, STREAM, MEMORY = Kind(), Holder(), Opaque(), Stream(), Memory()
FOREIGN, READER, WORKSPACE, SPECIAL_ARRAY = Foreign(), Reader(), Workspace(), SpecialArray()
GENERATOR, CONTAINER, LARGE_CONTAINER, NAMESPACE = Generator(), Container(), LargeContainer(), Namespace()


def classify(value: Any, is_declared_workspace: bool) -> tuple[Kind, object]:
    """An object's kind, and its fingerprint."""
    if is_declared_workspace or is_workspace(value):
        is_owner = _arrays.is_plain(value) and value.flags.writeable
        return WORKSPACE if is_owner else INERT, None
    kind = _first_choice(value)
    fingerprint = kind.fingerprint(value)
    if fingerprint is None and kind is LARGE_CONTAINER:
        return CONTAINER, None
    if fingerprint is None and kind is OPAQUE:
        return NAMESPACE if hasattr(value, "__dict__") and not callable(value) else FOREIGN, None
    return kind, fingerprint


def _first_choice(value: Any) -> Kind:
    exact: Any = type(value)
    if _arrays.is_plain(value):
        return HOLDER if _arrays.root_of(value) is not value else MEMORY if value.flags.writeable else INERT
    if issubclass(exact, np.ndarray) and value.flags.writeable:
        return SPECIAL_ARRAY
    if exact in _SEQUENCES or exact in _MAPPINGS or exact is set:
        items = _items(value)
        is_few = len(items) <= _MAX_VISITED_ITEMS and exact is not set
        return CONTAINER if is_few or ATOMS.issuperset(map(type, items)) else LARGE_CONTAINER
    if isinstance(value, tuple | types.MethodType | np.random.Generator | functools.partial):
        return OPAQUE if isinstance(value, tuple) and len(value) > _MAX_VISITED_ITEMS else HOLDER
    if exact is types.BuiltinMethodType:
        return INERT if isinstance(value.__self__, types.ModuleType) else HOLDER
    if exact in (types.CellType, types.FunctionType):
        return NAMESPACE if exact is types.CellType or is_users(value.__module__) or value.__closure__ else INERT
    if isinstance(value, _INERT) or exact is types.FrameType:
        owner = value.__name__ if exact is types.ModuleType else value.__module__ if isinstance(value, type) else None
        return NAMESPACE if is_users(owner) else INERT
    if exact is random.Random or isinstance(value, np.random.BitGenerator | np.random.RandomState):
        return GENERATOR
    if exact is bytearray:
        return MEMORY
    if exact is types.GeneratorType:
        return INERT if value.gi_running else STREAM
    if exact.__module__ in ("_hashlib", "_blake2") and hasattr(exact, "hexdigest"):
        return STREAM
    if issubclass(exact, io.IOBase) and not isinstance(value, io.BytesIO | io.StringIO):
        is_standard = any(value is it or value is getattr(it, "buffer", None) for it in (sys.stdout, sys.stderr))
        if is_standard or value.closed:
            return INERT
        return READER if not value.writable() and value.seekable() else STREAM
    if any(f"{base.__module__}.{base.__qualname__}" in _SERVICES for base in exact.__mro__):
        return INERT
    return NAMESPACE if _is_plain_class(exact) else OPAQUE


@functools.cache
def _is_plain_class(owner: type) -> bool:
    """Whether an instance's attributes are all that it has."""
    if issubclass(owner, types.SimpleNamespace | argparse.Namespace | mpi.Status):
        return True
    return all(is_users(base.__module__) or base.__module__ in ("abc", "typing") for base in owner.__mro__[:-1])
