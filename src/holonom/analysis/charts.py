"""Independent coordinates with names, about one state."""

from collections.abc import Callable

import casadi as ca
import numpy as np

from holonom.analysis.freedoms import Freedoms, independent
from holonom.codegen.program import column, entries
from holonom.codegen.symbols import Scalar
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.state import StateLayout
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model.columns import VELOCITY_OF
from holonom.parts.element import Node


class Chart:
    """`positions` fix the pose. `speeds` are the rates of those among them that rolling leaves free, listed in `free`.

    Joints are preferred to the bodies' angles, and those to positions.
    """

    def __init__(self, freedoms: Freedoms) -> None:
        model, s, y = freedoms.model, freedoms.s, freedoms.start
        joints = [f"{name}.position" for name in freedoms.scalar_joints]
        points = [f"{name}.{axis}" for name in (*model.particles, *model.bodies) for axis in "xyz"[: model.dimensions]]
        angles = [f"{name}.angle" for name in model.bodies if model.dimensions == 2]
        known = dict(zip(joints + angles, entries(s.columns(joints + angles)), strict=True))
        if model.dimensions == 3:
            for index in np.flatnonzero(freedoms.system.equations.layout.is_body).tolist():
                known |= _turns(freedoms, index)
        known |= dict(zip(points, entries(s.columns(points)), strict=True))
        (slopes,) = freedoms.function([s.slopes(column(list(known.values())))])(0.0, y)
        chosen = independent(slopes, freedoms.split(y).free, freedoms.unit)
        self.free = independent(slopes[chosen], freedoms.split(y, rolling=True).free, freedoms.unit)
        self.coordinates = [list(known)[i] for i in chosen]
        self.positions = column([known[name] for name in self.coordinates])
        self.rates = s.change(self.positions)
        self.speeds = self.rates[self.free, :]
        self.states = self.coordinates + [_rate_name(self.coordinates[i]) for i in self.free] + list(model.states)
        self.values = ca.vertcat(self.positions, self.speeds, s.z)  # of the states


def _rate_name(name: str) -> str:
    owner, _, suffix = name.rpartition(".")
    return f"{owner}.{VELOCITY_OF.get(suffix, suffix + '_rate')}"


def _turns(freedoms: Freedoms, index: int) -> dict[str, Scalar]:
    """Changes of three angles, R = Rot(up, a) Rot(across, b) Rot(axis, c) R₀.

    With the body's own x for the axis, they are those of yaw, pitch and roll. A spinning body takes its axis of spin,
    since only then is a steady spin, roll or precession steady in the angles too.
    """
    mechanism, layout, y = freedoms.assembled.mechanism, freedoms.system.equations.layout, freedoms.start
    node = mechanism.nodes[index]
    at = int(layout.position_start[index]) + 3  # where its quaternion lies
    first = alg.rotation_of(tuple(y[at : at + 4].tolist()))
    spin = y[layout.state.speeds][layout.velocity_start[index] + 3 : layout.velocity_start[index + 1]]
    spins = np.linalg.norm(spin) > 1e-9 * freedoms.assembled.pace
    axis = alg.apply(first, _spin_axis(node, spin) if spins else alg.IDENTITY[0])
    names = ("roll", "pitch", "yaw")
    up = alg.IDENTITY[2]
    if spins or abs(axis[2]) > 0.99:
        names = ("spin", "nutation", "precession")
        if any(mechanism.gravity):
            up = alg.scale(-1.0, alg.unit(mechanism.gravity))
        if abs(alg.dot(up, axis)) >= 0.9999:
            up = alg.normals(axis, axis)[0]
    turn = alg.product(alg.rotation_of(tuple(entries(freedoms.s.y[at : at + 4]))), alg.transpose(first))
    moved = alg.apply(turn, axis)
    back = alg.unapply(turn, up)
    cosine = alg.dot(up, axis)
    about_up = alg.atan2(alg.dot(up, alg.cross(axis, moved)), alg.dot(axis, moved) - cosine * alg.dot(up, moved))
    about_axis = -alg.atan2(alg.dot(axis, alg.cross(up, back)), alg.dot(up, back) - cosine * alg.dot(axis, back))
    angles = (about_axis, ca.acos(alg.dot(up, moved)) - np.arccos(cosine), about_up)
    return {f"{node.name}.{name}": angle for name, angle in zip(names, angles, strict=True)}


def _spin_axis(node: Node, spin: np.ndarray) -> Vec:
    """The axis of symmetry if the body has one and spins about it, or else that of the spin. In local axes."""
    moments, axes = np.linalg.eigh(np.array(node.inertia, float))
    alike = np.diff(moments) < 1e-9 * moments[2]
    symmetry = axes[:, 2 if alike[0] else 0]
    usable = alike.sum() == 1 and abs(symmetry @ spin) > 1e-6 * np.linalg.norm(spin)
    return alg.unit(tuple((symmetry if usable else spin).tolist()))


def state_from_columns(
    mechanism: Mechanism, layout: Layout, read: Callable[[str], Scalar], moving: bool = True
) -> list[Scalar]:
    """The Cartesian state that a row's columns describe, on floats or on symbols."""
    size = layout.dimensions
    poses: list[Scalar] = []
    twists: list[Scalar] = []

    def vector(name: str, prefix: str, axes: str = "xyz"[:size]) -> Vec:
        return tuple(
            read(f"{name}.{prefix}{axis}") if axis in axes and (moving or not prefix) else 0.0 for axis in "xyz"
        )

    for node in mechanism.nodes[:-1]:
        point, velocity = vector(node.name, ""), vector(node.name, "v")
        attitude: alg.Vec = ()
        spin: alg.Vec = ()
        if node.kind == "body":
            attitude = tuple(
                read(f"{node.name}.{key}") for key in (["angle"] if size == 2 else ["qw", "qx", "qy", "qz"])
            )
            rotation = alg.rotation_of(attitude) if size == 3 else alg.rotation_about(alg.IDENTITY[2], attitude[0])
            arm = alg.apply(rotation, node.center)
            world = vector(node.name, "w", "z" if size == 2 else "xyz")
            point = alg.add(point, arm)
            velocity = alg.add(velocity, alg.cross(world, arm))
            spin = world[2:] if size == 2 else alg.unapply(rotation, world)
        poses += [*point[:size], *attitude]
        twists += [*velocity[:size], *spin]
    return state_of(layout.state, poses, twists, read)


def state_of(
    state: StateLayout, positions: list[Scalar], speeds: list[Scalar], read: Callable[[str], Scalar]
) -> list[Scalar]:
    """A whole state with these q and v. The user's states and the hinges' angles are read, and the rest is zero."""
    y: list[Scalar] = [0.0] * state.size
    y[state.positions] = positions
    y[state.speeds] = speeds
    y[state.user_states] = [read(name) for name in state.user_state_of]
    y[state.angles] = [read(f"{name}.position") for name in state.angle_of]
    return y
