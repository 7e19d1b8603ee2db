"""Where ropes and springs run, from their ends over their pulleys."""

import math
from typing import TYPE_CHECKING

import numpy as np

from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.parts.element import Element
from holonom.parts.pulleys import Station, route
from holonom.view.geometry import rotate

if TYPE_CHECKING:
    from holonom.view.motion import Frame

_PIECES, _ARC_PIECES = 12, 20


def stations_of(mechanism: Mechanism, element: Element, frame: "Frame") -> list[Station]:
    nodes = np.array([element.nodes[0], *element.others, element.nodes[1]])
    arms = [element.arms[0], *element.data.get("pulley_arms", ()), element.arms[1]]
    centers = frame.world(nodes, np.add(arms, [mechanism.nodes[node].center for node in nodes]))
    stations = [Station(tuple(center)) for center in centers.tolist()]
    for k, radius in enumerate(element.data.get("pulley_radii", ()), 1):
        if radius:
            axis = rotate(frame.turns[nodes[k]], element.data["pulley_axes"][k - 1])
            stations[k] = Station(stations[k].center, radius, tuple(axis.tolist()))
    return stations


def stretches(stations: list[Station], length: float, up: np.ndarray) -> list[np.ndarray]:
    """The points along each span, and then along each arc. What the rope has to spare hangs as a parabola."""
    found, share = route(stations), np.linspace(0, 1, _PIECES + 1)[:, None]
    lines = [np.add(start, share * np.subtract(end, start)) for start, end in found.spans]
    slack, gaps = max(length - found.length, 0.0), [math.dist(*span) for span in found.spans]
    gap = max(gaps)
    lines[gaps.index(gap)] -= up * 4 * share * (1 - share) * math.sqrt(slack * (3 * gap + 2 * slack) / 8)
    for station, (_, arrival), wrap in zip(stations[1:-1], found.spans, found.wraps, strict=False):
        if station.axis is not None:
            outward, angles = alg.sub(arrival, station.center), np.linspace(0, wrap, _ARC_PIECES + 1)[:, None]
            lines.append(station.center + np.cos(angles) * outward + np.sin(angles) * np.cross(station.axis, outward))
    return lines
