"""Passes over a large tree as loops. Like links share one block, and hand their results on through `Field`s."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from holonom.codegen.program import Allocator, Mode, Place, Reader, Store
from holonom.codegen.symbols import Scalar, is_number
from holonom.equations.kinematics import Ground, Moving
from holonom.equations.link_frames import LinkFrame, Z
from holonom.equations.tree import LinkMass, Tree
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.rotations import MatrixRotation, PlaneRotation, Rotation

MOST_STRETCHES = 24  # each is compiled on its own, as one link of an unrolled tree is
Nested = TypeVar("Nested", bound=Any)  # a scalar, or tuples of them


def stretches_of(tree: Tree) -> list[list[int]] | None:
    """The links in lists of like ones, each link after its parent. None if kinds alternate too often for that."""
    parents = {link.parent for link in tree.links}
    plain = [(link.kind, link.parent < 0, i in parents) for i, link in enumerate(tree.links)]
    if (found := _in_order(tree, plain)) is None:
        return None
    # Links that also share their zeros make shorter code.
    return _in_order(tree, [(key, _zeros_of(frame)) for key, frame in zip(plain, tree.frames, strict=False)]) or found


def _zeros_of(frame: LinkFrame) -> Hashable:
    return tuple(alg.is_zero(x) for row in (*_matrix_of(frame.tilts), frame.offset) for x in row)


def _in_order(tree: Tree, keys: Sequence[Hashable]) -> list[list[int]] | None:
    """The first link that is left starts a stretch, which takes every like link whose parent has its place."""
    stretches: list[list[int]] = []
    placed, left = {-1}, list(range(len(keys)))
    while left and len(stretches) < MOST_STRETCHES:
        stretches.append([])
        for i in left:
            if keys[i] == keys[left[0]] and tree.links[i].parent in placed:
                stretches[-1].append(i)
                placed.add(i)
        left = [i for i in left if i not in placed]
    return None if left else stretches


def _matrix_of(tilts: Sequence[Rotation]) -> alg.Mat:
    rows = alg.IDENTITY
    for tilt in tilts:
        rows = tuple(map(tilt.unapply, rows))
    return rows


def constants(reader: Reader, values: Sequence[Nested]) -> Nested:
    """A value for each instance, in the same nesting."""
    if isinstance(values[0], tuple):
        return tuple(constants(reader, own) for own in zip(*values, strict=True))  # type: ignore[return-value]
    return reader.constant(values)


def _flat(value: object) -> list[Scalar]:
    return [x for part in value for x in _flat(part)] if isinstance(value, tuple) else [value]


def _nested_as(model: Nested, entries: list[Scalar]) -> Nested:
    """Takes the entries that it needs off the front of the list."""
    if isinstance(model, tuple):
        return tuple([_nested_as(part, entries) for part in model])  # type: ignore[return-value]
    return entries.pop(0)


class Field:
    """A value for each link, in `work`. An entry is read as a literal until a pass has stored something else in it.

    So the zeros of a plane model fold away here too, if the passes are written again until `unknown` stays the same.
    """

    def __init__(self, work: Allocator, count: int, usual: object) -> None:
        self._usual, self._literals = usual, _flat(usual)
        self._width = len(self._literals)
        self._start = work.take(count * self._width)
        self.unknown: set[int] = set()  # the entries that are no literals

    def read(self, reader: Reader, at: np.ndarray) -> Any:
        """The ground has the usual value."""
        if at[0] < 0:
            return self._usual
        own = [reader.read(self._place(at, k)) if k in self.unknown else x for k, x in enumerate(self._literals)]
        return _nested_as(self._usual, own)

    def stores(self, at: np.ndarray, value: object, mode: Mode = "set") -> list[Store]:
        entries = _flat(value)
        self.unknown |= {k for k, x in enumerate(entries) if not (is_number(x) and x == self._literals[k])}
        return [Store(entries[k], self._place(at, k), mode) for k in sorted(self.unknown)]

    def _place(self, at: np.ndarray, entry: int) -> Place:
        return self._start + (self._width * at + entry)


class Stretch:
    """Like links as one, on symbols. Its `reader` serves all its blocks."""

    def __init__(self, tree: Tree, indices: Sequence[int], turns: Field) -> None:
        self.links = np.array(indices)
        links, frames = [tree.links[i] for i in indices], [tree.frames[i] for i in indices]
        self.parents = np.array([link.parent for link in links])
        self.in_turn = bool(np.isin(self.parents, self.links).any())
        self.reader = reader = Reader(len(links))
        axis, lead = constants(reader, [(link.axis, link.lead) for link in links])
        self.link = replace(links[0], axis=axis, lead=lead, q=0, v=0)
        self.positions = [np.array([link.q + k for link in links]) for k in self.link.positions]
        self.speeds = [np.array([link.v + k for link in links]) for k in self.link.speeds]
        self.q = tuple(reader.read(Place("y", at)) for at in self.positions)
        self.v = tuple(reader.read(Place("y", tree.positions + at)) for at in self.speeds)
        self.mass = LinkMass(*constants(reader, [tree.masses[i] for i in indices]))
        offset, own_axis, phase = constants(reader, [(f.offset, f.axis, f.phase) for f in frames])
        own_axis = Z if all(frame.axis is Z for frame in frames) else own_axis
        self._frame = LinkFrame(tilts=self._tilts(frames), offset=offset, axis=own_axis, phase=phase)
        self._turns = turns

    def _tilts(self, frames: Sequence[LinkFrame]) -> tuple[Rotation, ...]:
        """Tilt by tilt where all links have the same sorts, and else their product."""
        sorts = {tuple(getattr(tilt, "axis", None) for tilt in frame.tilts) for frame in frames}
        if len(sorts) > 1:
            return (MatrixRotation(constants(self.reader, [_matrix_of(frame.tilts) for frame in frames])),)
        found: list[Rotation] = []
        for like in zip(*(frame.tilts for frame in frames), strict=True):
            if isinstance(like[0], PlaneRotation):
                found.append(PlaneRotation(like[0].axis, *constants(self.reader, [(t.cosine, t.sine) for t in like])))
            else:
                found.append(MatrixRotation(constants(self.reader, [tilt.matrix for tilt in like])))
        return tuple(found)

    def turn_stores(self) -> list[Store]:
        """Sines and cosines are taken apart from the passes, where they can go four to a vector."""
        turn = Moving(self.link, self._frame, Ground(), self.q, self.v).turn
        return self._turns.stores(self.links, (turn.cosine, turn.sine)) if isinstance(turn, PlaneRotation) else []

    def moving(self, parent: Ground) -> Moving:
        moving = Moving(self.link, self._frame, parent, self.q, self.v)
        if isinstance(moving.turn, PlaneRotation):
            moving.turn = PlaneRotation(moving.turn.axis, *self.read(self._turns))
        return moving

    def read(self, field: Field) -> Any:
        return field.read(self.reader, self.links)

    def along_speeds(self, place: Place) -> Vec:
        return tuple(self.reader.read(place + at) for at in self.speeds)
