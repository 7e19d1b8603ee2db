"""Pulling on a mechanism. The pull acts through the constraints, so that it never opens a joint."""

from functools import cached_property

import numpy as np

from holonom.assembly.newton import Newton
from holonom.assembly.sparse import close_pose
from holonom.system.assembled import AssembledModel
from holonom.view.geometry import inverse, rotate
from holonom.view.motion import StateReader
from holonom.view.stops import Stops

_FRAMES_TO_ARRIVE = 4
_LONGEST_MOVE = 0.3  # in typical moves, for each frame
_WITHIN_A_FRAME = Newton(goal=1e-13, most_steps=20)
_MOST_ROUNDS = 8  # of pushing a pose back to its stops
_ON_A_STOP = 1e-10  # in m or rad


class Hand:
    """It holds one point of one node. `target` is where the mouse is."""

    def __init__(self, assembled: AssembledModel, y: np.ndarray, nodes: np.ndarray, point: np.ndarray) -> None:
        self._assembled = assembled
        self._reader = StateReader(assembled)
        self.target = point
        frame = self._reader.frame(y)
        nodes = nodes[nodes >= 0]
        self.node = int(nodes[np.linalg.norm(frame.origins[nodes] - point, axis=1).argmin()])
        self._local = rotate(inverse(frame.turns[self.node]), point - frame.origins[self.node])

    def pulled(self, y: np.ndarray, t: float, span: float) -> np.ndarray:
        """The state after the least impulse that sends the point towards the target. `span` is the time of a frame."""
        y = y.copy()
        speeds = y[self._assembled.cartesian.state.speeds]
        slopes, way = self._reach(y)
        most = _LONGEST_MOVE * max(self._assembled.mechanism.length, np.linalg.norm(way) / 4)
        wanted = way * min(1 / _FRAMES_TO_ARRIVE, most / (np.linalg.norm(way) + 1e-300)) / span
        speeds += self._response(y, t, slopes, wanted - slopes @ speeds)
        return y

    def moved(self, y: np.ndarray, t: float) -> np.ndarray:
        """The pose nearer to the target and within the stops, at rest: for while time stands still."""
        manifold, layout = self._assembled.manifold, self._assembled.cartesian.layout
        move = self._response(y, t, *self._reach(y))
        manifold.mask *= manifold.equations.numbering.holonomic
        move *= min(0.7, _LONGEST_MOVE / (manifold.size(move) + 1e-300))
        trial = self._within_stops(y, move)
        if trial is None:
            return y
        self._stops.update_angles(trial)
        trial[layout.state.speeds] = 0.0
        manifold.mask[:] = self._assembled.redundancy.mask
        trial[layout.state.speeds] = manifold.solve(-manifold.row_rates(trial) * manifold.mask)
        return trial

    @cached_property
    def _stops(self) -> Stops:
        return Stops(self._assembled)

    def _within_stops(self, y: np.ndarray, move: np.ndarray) -> np.ndarray | None:
        """y ⊕ move, closed, and pushed back to each stop that it passes by the least move. None if that fails."""
        manifold, stops = self._assembled.manifold, self._stops
        least = np.minimum(stops.gaps(y), 0.0)  # a joint that is already beyond a stop goes no further
        held = np.zeros(len(least), bool)
        for _ in range(_MOST_ROUNDS):
            y, closed = close_pose(manifold, manifold.moved(y, move), newton=_WITHIN_A_FRAME)
            if not closed:
                break
            depths = least - stops.gaps(y)
            if not (depths > _ON_A_STOP).any():
                return y
            held |= depths > _ON_A_STOP
            slopes = np.array([stops.slopes(y, stop) for stop in np.flatnonzero(held).tolist()])
            manifold.factor(y)
            responses = np.array([manifold.solve(0.0, row) for row in slopes]).T
            move = responses @ np.linalg.lstsq(slopes @ responses, depths[held], rcond=1e-10)[0]
        return None

    def _reach(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point's velocity for a unit of each speed, and the way from it to the target."""
        layout, node = self._assembled.cartesian.layout, self.node
        frame = self._reader.frame(y)
        first, end = layout.velocity_start[node : node + 2]
        size = layout.dimensions
        spins = rotate(frame.turns[node], np.cross(np.eye(3), self._local - self._reader.centers[node]))
        slopes = np.zeros((size, layout.velocities))
        slopes[:, first:end] = np.hstack([np.eye(size), spins[3 - (end - first - size) :, :size].T])
        return slopes, (self.target - frame.world(np.array(node), self._local))[:size]

    def _response(self, y: np.ndarray, t: float, slopes: np.ndarray, change: np.ndarray) -> np.ndarray:
        """By damped least squares, since the point can't move every way."""
        manifold = self._assembled.manifold
        manifold.t = t
        manifold.mask[:] = self._assembled.redundancy.mask
        manifold.factor(y)
        responses = np.array([manifold.solve(0.0, row) for row in slopes]).T
        mobility = slopes @ responses
        if_free = manifold.equations.weights.mobility[manifold.layout.velocity_start[self.node]]
        floor = 0.02 * np.trace(mobility) + 1e-6 * if_free
        return responses @ np.linalg.solve(mobility + floor * np.eye(len(slopes)), change)
