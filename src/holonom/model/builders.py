"""Many parts at once, from arrays. They are ordinary parts, with numbered names."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from holonom.errors import InputError, tell
from holonom.linalg import algebra as alg
from holonom.linalg.pose import quaternion_of
from holonom.names import GROUND, listing
from holonom.parts.keys import Written


class Builders:
    """The methods of `Model` that add many parts. A number may also be an expression, or a list with one for each."""

    @property
    def dimensions(self) -> int:
        raise NotImplementedError

    def add(self, table: str, name: str, keys: Mapping[str, Written]) -> str:
        raise NotImplementedError

    def add_network(
        self,
        name: str,
        points: ArrayLike,
        edges: ArrayLike,
        *,
        mass: Written,
        fixed: Collection[int] = (),
        **spring: Written,
    ) -> list[str]:
        """Particles NAME0, NAME1, ... and springs NAME_spring0, ... between the pairs of indices in `edges`.

        The `fixed` points become probes on the ground. Returns the name of each point.
        """
        places, pairs = self._points(name, points), np.asarray(edges)
        indices = np.concatenate([pairs.ravel(), list(fixed)])
        if pairs.ndim != 2 or pairs.shape[1] != 2 or not np.isin(indices, np.arange(len(places))).all():
            raise InputError(f"{name}: edges must be pairs, and they and fixed must be indices of the points.")
        held, origin = set(map(int, fixed)), [0.0] * self.dimensions
        masses = _each(name, "mass", mass, len(places))
        keys = {key: _each(name, key, value, len(pairs)) for key, value in spring.items()}
        names = [f"{name}{i}" for i in range(len(places))]
        for i, place in enumerate(places):
            if i in held:
                self.add("probes", names[i], {"on": GROUND, "point": place})
            else:
                self.add("particles", names[i], {"mass": masses[i], "position": place})
        for k, ends in enumerate(pairs.astype(int).tolist()):
            own = {key: values[k] for key, values in keys.items()}
            own |= {"type": "spring", "between": [GROUND if i in held else names[i] for i in ends]}
            if held.intersection(ends):
                own["points"] = [places[i] if i in held else origin for i in ends]
            if not held.issuperset(ends):
                self.add("forces", f"{name}_spring{k}", own)
        return names

    def add_grid(
        self,
        name: str,
        points: ArrayLike,
        *,
        mass: Written,
        fixed: Collection[tuple[int, int]] = (),
        diagonals: int = 1,
        **spring: Written,
    ) -> list[list[str]]:
        """A cloth. `points[i][j]` has springs to its neighbours, and across 0, 1 or 2 diagonals of each cell."""
        grid = np.asarray(points, float)
        if grid.ndim != 3 or diagonals not in (0, 1, 2):
            raise InputError(f"{name}: points needs the shape (rows, columns, dimensions), and diagonals 0, 1 or 2.")
        k = np.arange(grid.shape[0] * grid.shape[1]).reshape(grid.shape[:2])
        pairs = [(k[:-1], k[1:]), (k[:, :-1], k[:, 1:]), (k[:-1, :-1], k[1:, 1:]), (k[1:, :-1], k[:-1, 1:])]
        edges = np.concatenate([np.c_[a.ravel(), b.ravel()] for a, b in pairs[: 2 + diagonals]])
        try:
            held = [int(k[i, j]) for i, j in fixed]
        except (IndexError, TypeError, ValueError):
            raise InputError(f"{name}: fixed must hold (row, column) pairs within the grid.") from None
        mass = np.ravel(mass).tolist() if np.ndim(mass) == 2 else mass
        names = self.add_network(name, grid.reshape(k.size, -1), edges, mass=mass, fixed=held, **spring)
        return np.reshape(names, k.shape).tolist()

    def add_chain(
        self,
        name: str,
        points: ArrayLike,
        *,
        mass: Written,
        inertia: Written = None,
        joint: str = "revolute",
        axis: Written = None,
        attach: str | None = GROUND,
        **keys: Written,
    ) -> list[str]:
        """Rods NAME0, NAME1, ... from each point to the next, each on a joint of the same name. Returns the names.

        The first hangs from `attach`. `axis` is one world axis, or a list that repeats. `keys` go to the joints.
        With `attach=None` the chain is free, and the first rod has no joint.
        """
        places = [alg.pad(tuple(place)) for place in self._points(name, points)]
        count, size, names = len(places) - 1, self.dimensions, [attach]
        masses, axes = _each(name, "mass", mass, count), list(axis) if np.ndim(axis) == 2 else [axis]
        values = {key: _each(name, key, value, count) for key, value in keys.items() if key != "limits"}
        if attach is None:
            unused = [key for key in keys if count == 1 or (key in values and np.ndim(keys[key]) and values[key][0])]
            if unused:
                tell([f"{name}: with attach=None the first rod has no joint, so it takes no {listing(unused)}."])
        for i in range(count):
            span = alg.sub(places[i + 1], places[i])
            if not any(span):
                raise InputError(f"{name}: the points {i} and {i + 1} coincide. Remove one of them.")
            body = {"mass": masses[i], "inertia": inertia, "shape": {"type": "rod", "length": alg.norm(span)}}
            body["position"] = alg.add(places[i], alg.scale(0.5, span))[:size]
            if size == 2:
                body["angle"] = alg.atan2(span[1], span[0])
            elif span[1] or span[2] or span[0] < 0:
                across = alg.cross(alg.IDENTITY[2], span) if span[0] or span[1] else alg.IDENTITY[1]
                body["quaternion"] = quaternion_of(span, across)
            names.append(self.add("bodies", f"{name}{i}", body))
            own = keys | {key: listed[i] for key, listed in values.items()}
            own |= {"type": joint, "between": names[-2:], "at": places[i][:size], "axis": axes[i % len(axes)]}
            if names[-2] is not None:
                self.add("joints", f"{name}{i}", own)
        return [str(link) for link in names[1:]]

    def _points(self, name: str, points: ArrayLike) -> list[list[float]]:
        try:
            array = np.asarray(points, float)
        except (TypeError, ValueError):
            array = np.zeros(0)
        if array.ndim != 2 or array.shape[1] != self.dimensions:
            raise InputError(f"{name}: points must be an array of numbers with {self.dimensions} columns.")
        return array.tolist()


def _each(name: str, key: str, value: Written, count: int) -> list[Written]:
    if np.ndim(value) == 0:
        return [value] * count
    if len(value) != count:
        raise InputError(f"{name}: {key} has {len(value)} entries. Give one value, or {count}.")
    return list(value)
