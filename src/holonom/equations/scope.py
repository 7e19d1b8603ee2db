"""The symbols that a group of like elements works with, and their rates of change."""

from collections.abc import Sequence
from types import SimpleNamespace

import casadi as ca
import numpy as np

from holonom.codegen.program import Place, Reader, column, entries
from holonom.codegen.symbols import Scalar, Symbol
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Datum, Element
from holonom.parts.frame import Frame


class Scope:
    """The entries of a rotation count as coordinates, with Ṙ = R [ω]×, which keeps every derivative short."""

    def __init__(self, mechanism: Mechanism, layout: Layout, count: int) -> None:
        self.mechanism, self.layout, self.flat = mechanism, layout, mechanism.flat
        self.reader = Reader(count)
        self.time = self.reader.read(Place("t", 0))
        self.frames: dict[bytes, Frame] = {}
        self.user_states: dict[bytes, tuple[Scalar, np.ndarray]] = {}  # each symbol, and its index for each instance
        self._coordinates: list[Scalar] = [self.time]
        self._rates: list[Scalar] = [1.0]

    @property
    def speeds(self) -> list[Scalar]:
        return [speed for frame in self.frames.values() for speed in frame.speeds]

    @property
    def speed_indices(self) -> list[np.ndarray]:
        """For each of `speeds`, its index in v for each instance."""
        return [frame.first_speed + k for frame in self.frames.values() for k in range(len(frame.speeds))]

    def rate(self, values: Sequence[Scalar]) -> list[Scalar]:
        """The time derivatives of `values`, with v held."""
        return entries(ca.jtimes(column(values), column(self._coordinates), column(self._rates))) if values else []

    def slopes(self, values: Symbol) -> Symbol:
        """How a column of values changes with a small move along each speed."""
        coordinates, rates = column(self._coordinates[1:]), column(self._rates[1:])
        return ca.jacobian(values, coordinates) @ ca.jacobian(rates, column(self.speeds))

    def data(self, elements: Sequence[Element]) -> SimpleNamespace:
        def symbols(values: Sequence[Datum]) -> Datum:
            if not isinstance(values[0], tuple):
                return self.reader.constant(values)
            return tuple(map(symbols, zip(*values, strict=True)))

        return SimpleNamespace(**{key: symbols([e.data[key] for e in elements]) for key in elements[0].data})

    def frame(self, nodes: np.ndarray) -> Frame:
        kind = self.mechanism.nodes[nodes[0]].kind
        if kind == "ground":
            return Frame()
        if nodes.tobytes() not in self.frames:
            size = self.layout.dimensions
            center, velocity = self.read(self.layout.pose(nodes), size), self.read(self.layout.twist(nodes), size)
            frame = self.frames[nodes.tobytes()] = Frame(nodes, alg.pad(center), alg.pad(velocity), speeds=[*velocity])
            frame.first_speed = self.layout.velocity_start[nodes]
            self._moves(center, velocity)
            if kind == "body":
                self._add_rotation(frame, self.layout.pose(nodes) + size, self.layout.twist(nodes) + size)
            frame.pose = center + frame.attitude if frame.turns else center
            frame.pose_rate = velocity + frame.attitude_rate
        return self.frames[nodes.tobytes()]

    def coordinate(self, joints: Sequence[str]) -> Vec:
        """The position and the rate of joints that are in the tree."""
        index = np.array([self.layout.tree[name] for name in joints])
        position, rate = self.read(self.layout.coordinates + 2 * index, 2)
        if (key := b"joint" + index.tobytes()) not in self.frames:
            self.frames[key] = Frame(speeds=[rate], first_speed=self.layout.velocities + index)
            self._moves((position,), (rate,))
        return position, rate

    def user_state(self, names: Sequence[str]) -> Scalar:
        """One of the user's states for each instance. Like the speeds, it is held in `rate`."""
        index = np.array([self.layout.state.user_state_of[name] for name in names])
        return self.user_states.setdefault(index.tobytes(), (self.reader.read(self.layout.y + index), index))[0]

    def read(self, place: Place, size: int) -> Vec:
        return tuple(self.reader.read(place + k) for k in range(size))

    def _moves(self, coordinates: Vec, rates: Vec) -> None:
        self._coordinates += coordinates
        self._rates += rates

    def _add_rotation(self, frame: Frame, attitude: Place, spin: Place) -> None:
        stored = self.layout.rotation(frame.nodes)
        if self.flat:
            (c, s), (w,) = self.read(stored, 2), self.read(spin, 1)
            frame.rotation, frame.local_spin = ((c, -s, 0.0), (s, c, 0.0), (0.0, 0.0, 1.0)), (0.0, 0.0, w)
            frame.attitude, frame.attitude_rate = self.read(attitude, 1), (w,)
            frame.speeds.append(w)
            self._moves((c, s), (-s * w, c * w))
        else:
            frame.rotation = tuple(self.read(stored + 3 * i, 3) for i in range(3))
            frame.local_spin, frame.attitude = self.read(spin, 3), self.read(attitude, 4)
            frame.attitude_rate = alg.compose(frame.attitude, (0.0, *alg.scale(0.5, frame.local_spin)))
            frame.speeds += frame.local_spin
            for row in frame.rotation:
                self._moves(row, alg.cross(row, frame.local_spin))
        self._moves(frame.attitude, frame.attitude_rate)
