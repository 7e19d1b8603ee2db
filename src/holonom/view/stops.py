"""The limits of joints and the ends of ropes, for a pose that is set by hand while no method is stepping."""

import numpy as np

from holonom.equations.outputs import Columns
from holonom.system.assembled import AssembledModel

_NUDGE = 1e-7  # in typical moves, for a forward difference


class Stops:
    """A stop's gap is side * (column - limit), which is negative beyond it."""

    def __init__(self, assembled: AssembledModel) -> None:
        self._manifold, self._layout = assembled.manifold, assembled.cartesian.layout
        stops = [(e, stop) for e in assembled.mechanism.elements for stop in e.stop_settings if stop.column]
        self._nodes = [(*element.nodes, *element.others) for element, _ in stops]
        self._sides = np.array([stop.side for _, stop in stops], float)
        self._limits = np.array([stop.limit for _, stop in stops], float)
        hinges = self._layout.state.angle_of
        of_stops = [f"{element.name}.{stop.column}" for element, stop in stops]
        of_hinges = [f"{name}.position" for name in hinges]
        names = list(dict.fromkeys(of_stops + of_hinges))
        place_of = {name: place for place, name in enumerate(names)}
        self._stop_places = [place_of[name] for name in of_stops]
        self._hinge_places = [place_of[name] for name in of_hinges]
        self._angles = list(hinges.values())
        self._stages = Columns(assembled.cartesian, names, len(names)).stages() if names else []
        self._width = len(names) + 1  # the last entry takes what no column wants

    def gaps(self, y: np.ndarray) -> np.ndarray:
        return self._sides * (self._columns(y)[self._stop_places] - self._limits)

    def slopes(self, y: np.ndarray, stop: int) -> np.ndarray:
        """How its gap changes with a move along each speed."""
        starts, gap = self._layout.velocity_start, self.gaps(y)[stop]
        slopes = np.zeros(self._layout.velocities)
        moving = {node for node in self._nodes[stop] if 0 <= node < len(starts) - 1}
        for speed in (speed for node in moving for speed in range(starts[node], starts[node + 1])):
            move = np.zeros(len(slopes))
            move[speed] = _NUDGE * self._manifold.unit[speed]
            slopes[speed] = (self.gaps(self._manifold.moved(y, move))[stop] - gap) / move[speed]
        return slopes

    def update_angles(self, y: np.ndarray) -> None:
        """Bring the hinges' running angles, which count their whole turns, up to the pose."""
        y[self._angles] = self._columns(y)[self._hinge_places]

    def _columns(self, y: np.ndarray) -> np.ndarray:
        out = np.zeros(self._width)
        self._manifold.run(self._stages, y, out)
        return out
