"""What a run writes in a controller object is undone when the next run starts.

The object is read before and after a run, and the differences are kept. A value that is still as the run left it goes
back to what it was. Any other was set by the user, and stays. The differences are kept by object and not by model,
since one controller may serve many models, and they go when their object does.
"""

import copy
import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from holonom.model.controllers import Law
from holonom.model.model import Model
from holonom.model.object_stores import (
    AnyStore,
    Attributes,
    Contents,
    Numbers,
    Series,
    as_bytes,
    fixed_parts,
    not_plain,
    stores_of,
)

Reference = Callable[[], object]
Unwritten = tuple[AnyStore, object, Contents]  # a store, its owner, and its contents without what runs wrote
_ABSENT = object()


@dataclass(frozen=True)
class _Writes:
    """What runs wrote in one store."""

    holder: Reference
    owner: Reference  # the object that the store is part of
    earlier: dict[Hashable, Reference] = field(default_factory=dict)  # the values before the run, by key
    left: dict[Hashable, Callable[[object], bool]] = field(default_factory=dict)  # whether a value is the run's
    # A series whose length changed is a log. It is known by its length alone, so that a step costs no more as it grows.
    log_before: tuple[object, ...] | None = None
    log_length: int = 0
    bytes_before: bytes = b""  # of an array of numbers, whose entries are compared one by one
    bytes_left: bytes = b""


_written: dict[tuple[int, type], _Writes] = {}
_lock = threading.RLock()


def laws_of(model: Model) -> list[Law]:
    return [controller.law for controller in model.controllers.values()]


def start_afresh(laws: Sequence[Law]) -> None:
    """Undo what runs have written in these."""
    if not laws:
        return
    with _lock:
        for store, owner in _walk(laws):
            if writes := _writes_in(store, owner):
                store.write(_before_runs(store, writes))
            _written.pop(store.key, None)
        _forget_the_unused()


@contextmanager
def noting_writes(laws: Sequence[Law]) -> Iterator[None]:
    """What changes in these meanwhile is a run's doing, whether or not the run fails."""
    with _lock:
        found = [(store, owner, _before_runs(store, _writes_in(store, owner))) for store, owner in _walk(laws)]
    try:
        yield
    finally:
        note_as_written(found)


def before_runs(laws: Sequence[Law]) -> list[Unwritten]:
    """What runs wrote over in these. Copied or pickled in one go with them, it describes the copies."""
    with _lock:
        own = [(store, owner) for store, owner in _walk(laws) if not inspect.isclass(owner)]
        return [(store, owner, _before_runs(store, w)) for store, owner in own if (w := _writes_in(store, owner))]


def note_as_written(unwritten: Sequence[Unwritten]) -> None:
    """Take the differences from what `before_runs` gave as a run's doing."""
    with _lock:
        for store, owner, before in unwritten:
            _note(store, owner, before)


class Saved:
    """Controller objects as they are at present."""

    def __init__(self, laws: Sequence[Law]) -> None:
        with _lock:
            self._stores = [(store, store.read(), _written.get(store.key)) for store, _ in _walk(laws)]

    def has_changed(self) -> bool:
        return any(_differences(contents, store.read()) for store, contents, _ in self._stores)

    def restore(self) -> None:
        with _lock:
            for store, contents, writes in self._stores:
                if _differences(contents, store.read()):
                    store.write(contents)
                if writes is not None:
                    _written[store.key] = writes


@contextmanager
def leaving_no_trace(laws: Sequence[Law]) -> Iterator[None]:
    """After the runs inside, the objects show the run before them again."""
    saved = Saved(laws)
    try:
        yield
    finally:
        start_afresh(laws)
        saved.restore()


def own_copy(law: Law) -> Law:
    """A copy for one run among many. What can't be copied, such as a file or a lock, is shared."""
    shared: dict[int, object] = {}
    try:
        return copy.deepcopy(law)
    except TypeError:
        inside = [value for store, _ in _walk([law]) for value in not_plain(store.read().values())]
    for value in [*inside, *fixed_parts(law)]:
        if not stores_of(value) and not inspect.ismethod(value):
            try:
                copy.deepcopy(value)
            except TypeError:
                shared[id(value)] = value
    try:
        return copy.deepcopy(law, shared)
    except TypeError:
        return law


def _walk(laws: Iterable[object]) -> Iterator[tuple[AnyStore, object]]:
    """Each store within reach, with its owner. What is in a store is looked at after the caller has had the store."""
    waiting: list[tuple[object, object]] = [(law, law) for law in laws]
    seen: dict[int, object] = {}
    while waiting:
        thing, owner = waiting.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        stores = stores_of(thing)
        if inspect.isclass(thing) or (stores and isinstance(stores[0], Attributes)):
            owner = thing
        inside = list(fixed_parts(thing))
        for store in stores:
            yield store, owner
            writes = _writes_in(store, owner)
            if writes and writes.log_before is not None:
                inside += writes.log_before
            elif not isinstance(store, Numbers):
                inside += store.holder if isinstance(store, Series) else store.read().values()
        waiting += [(value, owner) for value in not_plain(inside)]


def _writes_in(store: AnyStore, owner: object) -> _Writes | None:
    """A list that the user hands on to a new controller is part of that one's start."""
    writes = _written.get(store.key)
    return writes if writes and (writes.owner() is owner or writes.owner() is None) else None


def _before_runs(store: AnyStore, writes: _Writes | None) -> Contents:
    """The contents without what runs wrote, and with what the user has set since."""
    if writes is None:
        return store.read()
    if isinstance(store, Series) and writes.log_before is not None:
        if len(store.holder) < writes.log_length:
            return store.read()
        added = [store.holder[k] for k in range(writes.log_length, len(store.holder))]
        return dict(enumerate([*writes.log_before, *added]))
    contents = store.read()
    if isinstance(store, Numbers):
        versions = writes.bytes_before, writes.bytes_left, as_bytes(contents)
        earlier, left, present = (np.frombuffer(version, f"V{store.holder.itemsize}") for version in versions)
        return (
            {"bytes": np.where(present == left, earlier, present).tobytes()} if len(left) == len(present) else contents
        )
    for key, earlier_value in writes.earlier.items():
        if writes.left[key](contents.get(key, _ABSENT)):
            contents[key] = earlier_value()
    return {key: value for key, value in contents.items() if value is not _ABSENT}


def _note(store: AnyStore, owner: object, before: Contents) -> None:
    """Keep how the store differs from `before`."""
    key = store.key
    known = _writes_in(store, owner)
    writes = _Writes(_reference(store.holder, key), _reference(owner, key) if _can_be_weak(owner) else lambda: None)
    was_log = known is not None and known.log_before is not None
    if isinstance(store, Series) and (was_log or len(store.holder) != len(before)):
        _written[key] = replace(writes, log_before=tuple(before.values()), log_length=len(store.holder))
        return
    after = store.read()
    changed = _differences(before, after)
    if not changed:
        _written.pop(key, None)
    elif isinstance(store, Numbers):
        _written[key] = replace(writes, bytes_before=as_bytes(before), bytes_left=as_bytes(after))
    else:
        earlier = {entry: _keep(before.get(entry, _ABSENT), owner) for entry in changed}
        left = {entry: _recognizer(after.get(entry, _ABSENT)) for entry in changed}
        _written[key] = replace(writes, earlier=earlier, left=left)


def _differences(first: Contents, second: Contents) -> list[Hashable]:
    return [key for key in first | second if not _same(first.get(key, _ABSENT), second.get(key, _ABSENT))]


def _same(first: object, second: object) -> bool:
    return first is second or (type(first) is bytes and type(second) is bytes and first == second)


def _recognizer(value: object) -> Callable[[object], bool]:
    """A test for this very value, which doesn't keep it alive. An array that was edited in place fails it."""
    if isinstance(value, np.ndarray):
        array, data = weakref.ref(value), value.tobytes()
        return lambda found: isinstance(found, np.ndarray) and found is array() and found.tobytes() == data
    if _can_be_weak(value):
        reference = weakref.ref(value)
        return lambda found: found is not None and found is reference()
    return partial(_same, value)


def _keep(value: object, owner: object) -> Reference:
    """A state machine may hold one of its own methods, which must not keep it alive."""
    if inspect.ismethod(value) and value.__self__ is owner and _can_be_weak(owner):
        return weakref.WeakMethod(value)
    return lambda: value


def _can_be_weak(thing: object) -> bool:
    return type(thing).__weakrefoffset__ != 0


def _reference(thing: object, key: tuple[int, type]) -> Reference:
    if _can_be_weak(thing):
        return weakref.ref(thing, partial(_forget, _written, key))
    return lambda: thing


def _forget(written: dict[tuple[int, type], _Writes], key: tuple[int, type], _reference: object) -> None:
    written.pop(key, None)


def _forget_the_unused() -> None:
    """Lists and objects with `__slots__` take no weak reference, so drop those that nothing else refers to."""
    for key, writes in _written.copy().items():
        is_strong = not isinstance(writes.holder, weakref.ref)
        if is_strong and sys.getrefcount(writes.holder()) <= 2:  # the reference here, and the argument
            _written.pop(key, None)
