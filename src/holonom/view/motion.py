"""Where each body is at each frame, from a result's columns or from a running simulator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from holonom.equations.mechanism import Mechanism
from holonom.methods.contact_stepper import ContactStepper
from holonom.model.model import Model
from holonom.parts.element import Element
from holonom.parts.kind import Force
from holonom.parts.pulleys import route
from holonom.simulation.simulator import Simulator
from holonom.system.assembled import AssembledModel
from holonom.view.geometry import NO_TURN, about_z, rotate, unit
from holonom.view.routes import stations_of

_MOST_ARROWS = 200


class Frame(NamedTuple):
    """The origin and the quaternion of each node, with the ground last, and a (point, force) for each arrow."""

    origins: np.ndarray
    turns: np.ndarray
    arrows: np.ndarray = np.zeros((0, 2, 3))
    stresses: np.ndarray | None = None  # of the beams' elements, where the pose itself would give others

    def world(self, nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.origins[nodes] + rotate(self.turns[nodes], points)


@dataclass
class Motion:
    times: np.ndarray
    frames: list[Frame]
    label: str = ""
    notes: list[str] = field(default_factory=list)


def pose_columns(model: Model) -> list[str]:
    axes, turns = "xyz"[: model.dimensions], ["angle"] if model.dimensions == 2 else ["qw", "qx", "qy", "qz"]
    names = [f"{name}.{axis}" for name in (*model.particles, *model.bodies) for axis in axes]
    return names + [f"{name}.{key}" for name in model.bodies for key in turns]


def from_columns(model: Model, read: Callable[[str], np.ndarray], rows: np.ndarray) -> list[Frame]:
    """At these rows, which need not be whole numbers."""
    table, size, bodies = (
        np.column_stack([read(name) for name in pose_columns(model)]),
        model.dimensions,
        len(model.bodies),
    )
    count, frames = len(model.particles) + bodies, []
    for row in rows.tolist():
        share, (a, b) = row % 1, table[[int(row), min(int(row) + 1, len(table) - 1)]]
        origins, turns = np.zeros((count + 1, 3)), np.tile(NO_TURN, (count + 1, 1))
        origins[:-1, :size] = (a + share * (b - a))[: size * count].reshape(count, size)
        a, b = (x[size * count :].reshape(bodies, 1 if size == 2 else 4) for x in (a, b))
        b = b if size == 2 else b * np.copysign(1, (a * b).sum(axis=1, keepdims=True))
        turns[count - bodies : -1] = about_z((a + share * (b - a))[:, 0]) if size == 2 else unit(a + share * (b - a))
        frames.append(Frame(origins, turns))
    return frames


class StateReader:
    """Frames from Cartesian states."""

    def __init__(self, assembled: AssembledModel) -> None:
        self._layout, self._mechanism = assembled.cartesian.layout, assembled.mechanism
        self.centers = np.array([node.center for node in assembled.mechanism.nodes], float)

    def frame(self, y: np.ndarray) -> Frame:
        layout, size = self._layout, self._layout.dimensions
        starts, bodies = layout.position_start[:-1, None], np.flatnonzero(layout.is_body)
        centers, turns = np.zeros_like(self.centers), np.tile(NO_TURN, (len(self.centers), 1))
        centers[:-1, :size] = y[starts + np.arange(size)]
        turns[bodies] = about_z(y[starts[bodies, 0] + 2]) if size == 2 else y[starts[bodies] + np.arange(3, 7)]
        return Frame(centers - rotate(turns, self.centers), turns)

    def of(self, sim: Simulator, forces: bool = False) -> Frame:
        frame = self.frame(sim._system.to_cartesian(sim._stepper.y))
        return frame._replace(arrows=_arrows(sim, self._mechanism, frame)) if forces else frame


def _arrows(sim: Simulator, mechanism: Mechanism, frame: Frame) -> np.ndarray:
    """What each joint exerts on its second body, each spring and applied force, and the largest contact forces."""
    found, axes = [np.zeros((0, 2, 3))], "xyz"[: mechanism.model.dimensions]
    sim[f"{mechanism.nodes[0].name}.ax"]  # reading a force makes the method work out its contacts
    if isinstance(sim._stepper, ContactStepper):
        found.append(sim._stepper.problem.point_forces())
    for e in [e for e in mechanism.elements if _has_arrow(e)][:_MOST_ARROWS]:
        ends = frame.world(np.array(e.nodes), np.add(e.arms, [mechanism.nodes[i].center for i in e.nodes]))
        force = np.zeros(3)
        if e.is_joint:
            force[: len(axes)] = [sim[f"{e.name}.f{axis}"] for axis in axes]
        elif "fx" in cast(type[Force], e.kind).columns(3):
            force[: len(axes)] = [sim[f"{e.name}.f{axis}"] for axis in axes]
            ends = ends if "arms" in e.data else ends[:1]
        elif key := cast(type[Force], e.kind).arrow:
            force[: len(axes)] = _applied(sim, mechanism, e.data.get(key) or e.live[key])
            force = rotate(frame.turns[e.nodes[0]], force) if "local" in e.variant else force
        else:
            start, end = route(stations_of(mechanism, e, frame)).spans[-1]
            force = sim[f"{e.name}.tension"] * unit(np.subtract(start, end))
        found.append(np.array([[ends[-1], force]]))
    arrows = np.nan_to_num(np.concatenate(found))
    return arrows[np.argsort(-np.linalg.norm(arrows[:, 1], axis=1))[:_MOST_ARROWS]]


def _has_arrow(element: Element) -> bool:
    if element.kind is not None and issubclass(element.kind, Force):
        return bool(element.kind.arrow) or not {"tension", "fx"}.isdisjoint(element.kind.columns(3))
    return element.is_joint


def _applied(sim: Simulator, mechanism: Mechanism, written: object) -> np.ndarray:
    from holonom.equations.tracing import State, on_symbols

    def lookup(name: str) -> float:
        return mechanism.parameters[name] if name in mechanism.parameters else sim[name]

    curves = mechanism.model.parameter_values().curves
    return np.array(
        written(sim.t, State(lookup)) if callable(written) else on_symbols(written, lookup, curves), float
    ).ravel()
