"""The places in a user's object where values are kept, each of which can be read and written back."""

import array
import functools
import inspect
import pickle
import random
import sys
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Mapping
from types import MemberDescriptorType, SimpleNamespace
from typing import Generic, TypeVar

import numpy as np

Contents = dict[Hashable, object]
Holder = TypeVar("Holder")

# The objects of these packages are files, locks, figures, models and tables, whose insides are not ours to change.
_CLOSED = {"holonom", "casadi", "numpy", "scipy", "numba", "matplotlib", "pandas", *sys.stdlib_module_names}
_OPEN = ("queue", "collections", "argparse")
_PLAIN = {float, int, bool, complex, str, bytes, type(None), np.float64}


class Store(Generic[Holder]):
    """Values by key. A subclass is one kind of `holder`."""

    def __init__(self, holder: Holder) -> None:
        self.holder = holder

    @property
    def key(self) -> tuple[int, type]:
        return id(self.holder), type(self)

    def read(self) -> Contents:
        raise NotImplementedError

    def write(self, contents: Contents) -> None:
        raise NotImplementedError


class Attributes(Store[object]):
    """Those in `__dict__` by name, and those in `__slots__` by their descriptors."""

    def read(self) -> Contents:
        contents: Contents = dict(getattr(self.holder, "__dict__", {}))
        for slot in self._slots():
            try:
                contents[slot] = slot.__get__(self.holder)
            except AttributeError:  # it has no value yet
                continue
        return contents

    def write(self, contents: Contents) -> None:
        present = self.read()
        for key in present.keys() - contents.keys():
            if isinstance(key, MemberDescriptorType):
                key.__delete__(self.holder)
            else:
                del vars(self.holder)[str(key)]
        for key, value in contents.items():
            if isinstance(key, MemberDescriptorType):
                key.__set__(self.holder, value)
            else:
                vars(self.holder)[str(key)] = value

    def _slots(self) -> list[MemberDescriptorType]:
        slotted = [kind for kind in type(self.holder).__mro__ if "__slots__" in vars(kind)]
        return [member for kind in slotted for member in vars(kind).values() if type(member) is MemberDescriptorType]


class Dictionary(Store[Contents]):
    def read(self) -> Contents:
        return dict(self.holder)

    def write(self, contents: Contents) -> None:
        self.holder.clear()
        for key, value in contents.items():
            self.holder[key] = value


class Members(Store[set[Hashable]]):
    def read(self) -> Contents:
        return dict.fromkeys(self.holder, True)

    def write(self, contents: Contents) -> None:
        self.holder.clear()
        self.holder.update(contents)


class Series(Store[list[object] | deque[object]]):
    def read(self) -> Contents:
        return dict(enumerate(self.holder))

    def write(self, contents: Contents) -> None:
        self.holder.clear()
        self.holder.extend(contents.values())


class Objects(Store[np.ndarray]):
    def read(self) -> Contents:
        return dict(enumerate(self.holder.flat))

    def write(self, contents: Contents) -> None:
        for index, value in enumerate(contents.values()):
            self.holder[np.unravel_index(index, self.holder.shape)] = value


class Numbers(Store[np.ndarray]):
    """One entry holds all the bytes."""

    def read(self) -> Contents:
        return {"bytes": self.holder.tobytes()}

    def write(self, contents: Contents) -> None:
        self.holder[...] = np.frombuffer(as_bytes(contents), self.holder.dtype).reshape(self.holder.shape)


class Buffer(Store["array.array[float]"]):
    def read(self) -> Contents:
        return {"bytes": self.holder.tobytes()}

    def write(self, contents: Contents) -> None:
        self.holder[:] = array.array(self.holder.typecode, as_bytes(contents))


class Randomness(Store["random.Random | np.random.RandomState | np.random.Generator"]):
    """The state of a generator of random numbers."""

    def read(self) -> Contents:
        source = self.holder
        if isinstance(source, np.random.Generator):
            return {"bytes": pickle.dumps(source.bit_generator.state)}
        return {"bytes": pickle.dumps(source.__getstate__())}

    def write(self, contents: Contents) -> None:
        source, state = self.holder, pickle.loads(as_bytes(contents))
        if isinstance(source, np.random.Generator):
            source.bit_generator.state = state
        elif isinstance(source, random.Random):
            source.setstate(state)
        else:
            source.set_state(state)


AnyStore = Attributes | Dictionary | Members | Series | Objects | Numbers | Buffer | Randomness


def as_bytes(contents: Mapping[Hashable, object]) -> bytes:
    found = contents["bytes"]
    assert isinstance(found, bytes)
    return found


def stores_of(thing: object) -> list[AnyStore]:
    """Its own stores, without those of the things inside it. A function has none."""
    stores: list[AnyStore] = [Attributes(thing)] if _is_open(thing) else []
    if isinstance(thing, dict):
        stores.append(Dictionary(thing))
    elif isinstance(thing, list | deque):
        stores.append(Series(thing))
    elif isinstance(thing, set):
        stores.append(Members(thing))
    elif isinstance(thing, np.ndarray):
        if thing.flags.writeable and thing.size and not isinstance(thing, np.memmap):
            stores.append(Objects(thing) if thing.dtype == object else Numbers(thing))
    elif isinstance(thing, array.array):
        stores.append(Buffer(thing))
    elif type(thing) in (random.Random, np.random.RandomState, np.random.Generator):
        assert isinstance(thing, random.Random | np.random.RandomState | np.random.Generator)
        stores.append(Randomness(thing))
    return stores


def fixed_parts(thing: object) -> Iterable[object]:
    """What it holds outside any store."""
    if isinstance(thing, tuple):
        return thing
    if isinstance(thing, functools.partial):
        return (thing.func, *thing.args, *thing.keywords.values())
    if inspect.ismethod(thing):
        return (thing.__self__,)
    if inspect.isclass(thing) and _package(thing) not in _CLOSED:
        # A list that is written in the body of a class serves its objects as their own.
        shared = [value for name, value in vars(thing).items() if not name.startswith("_") or name[-1] != "_"]
        return (*thing.__bases__, *shared)
    return (type(thing),) if _is_open(thing) else ()


def not_plain(values: Collection[object]) -> list[object]:
    """Those that may hold something."""
    return [value for value in values if type(value) not in _PLAIN]


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _is_open(thing: object) -> bool:
    package = _package(type(thing))
    is_ours_to_change = package not in _CLOSED or package in _OPEN or isinstance(thing, SimpleNamespace)
    return is_ours_to_change and not inspect.isclass(thing)
