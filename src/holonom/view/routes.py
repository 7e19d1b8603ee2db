"""Where ropes and springs run, from their ends over their pulleys."""

import math
from typing import TYPE_CHECKING

import numpy as np

from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.parts.element import Element
from holonom.parts.pulleys import Station, route, turn_from_mark
from holonom.view.geometry import rotate

if TYPE_CHECKING:
    from holonom.view.motion import Frame

_PIECES, _ARC_PIECES = 12, 32


def stations_of(mechanism: Mechanism, element: Element, frame: "Frame") -> list[Station]:
    nodes = np.array([element.nodes[0], *element.others, element.nodes[1]])
    arms = [element.arms[0], *element.data.get("pulley_arms", ()), element.arms[1]]
    centers = frame.world(nodes, np.add(arms, [mechanism.nodes[node].center for node in nodes]))
    stations = [Station(tuple(center)) for center in centers.tolist()]
    for k, radius in enumerate(element.data.get("pulley_radii", ()), 1):
        if radius:
            axis = rotate(frame.turns[nodes[k]], element.data["pulley_axes"][k - 1])
            stations[k] = Station(stations[k].center, radius, tuple(axis.tolist()))
    return stations[1:] if "drum_mark" in element.data else stations


def slack_of(element: Element, frame: "Frame", stations: list[Station], length: float) -> float:
    """What a rope has to spare. A frame doesn't tell a drum's whole turns, so with one it is within half of a turn."""
    found = route(stations)
    if "drum_mark" not in element.data:
        return max(length - found.length, 0.0)
    drum, mark = stations[0], rotate(frame.turns[element.others[0]], element.data["drum_mark"])
    wrap = element.data["drum_wrap"] + turn_from_mark(drum, tuple(mark.tolist()), found)
    return max(math.remainder(length - found.length - drum.radius * wrap, math.tau * drum.radius), 0.0)


def stretches(stations: list[Station], slack: float, up: np.ndarray) -> list[np.ndarray]:
    """The points along each span, and then along each arc. What the rope has to spare hangs as a parabola."""
    found, share = route(stations), np.linspace(0, 1, _PIECES + 1)[:, None]
    lines = [np.add(start, share * np.subtract(end, start)) for start, end in found.spans]
    gaps = [math.dist(*span) for span in found.spans]
    gap = max(gaps)
    lines[gaps.index(gap)] -= up * 4 * share * (1 - share) * math.sqrt(slack * (3 * gap + 2 * slack) / 8)
    arrivals = [found.spans[0][0], *(end for _, end in found.spans)]
    for station, arrival, wrap in zip(stations, arrivals, [math.tau, *found.wraps], strict=False):
        if station.axis is not None:
            outward, angles = alg.sub(arrival, station.center), np.linspace(0, wrap, _ARC_PIECES + 1)[:, None]
            lines.append(station.center + np.cos(angles) * outward + np.sin(angles) * np.cross(station.axis, outward))
    return lines
