"""Joints: the rows that hold them, and the drives, springs and stops along their one coordinate."""

import math
from collections.abc import Callable
from functools import cached_property

import casadi as ca

from holonom.codegen.symbols import Scalar
from holonom.equations.context import Context
from holonom.equations.terms import Load, Row, Stop, Terms
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model.parts import SCALAR_JOINTS

TURN = 2 * math.pi


class _Geometry:
    """Each side carries a triad (b, c, axis), and the two coincide in the pose as written."""

    def __init__(self, c: Context) -> None:
        self.c, (self.first, self.second) = c, c.frames
        self.point = self.second.point(c.data.arms[1])
        self.span = alg.sub(self.point, self.first.point(c.data.arms[0]))

    @cached_property
    def triads(self) -> list[list[Vec]]:
        pairs = zip(self.c.frames, self.c.data.triads, strict=True)
        return [list(map(frame.turned, triad)) for frame, triad in pairs]

    def same_point(self) -> list[Row]:
        return [Row(x) for x in self.span[: 2 if self.c.flat else 3]]

    def on_line(self) -> list[Row]:
        return [Row(alg.dot(normal, self.span)) for normal in self.triads[0][: 1 if self.c.flat else 2]]

    def same_axis(self) -> list[Row]:
        normals, axis = self.triads[0][:2], self.triads[1][2]
        return [] if self.c.flat else [Row(alg.dot(normal, axis), unit="rad") for normal in normals]

    def no_twist(self) -> list[Row]:
        return [Row(self.plane_angle() if self.c.flat else alg.dot(self.triads[0][1], self.triads[1][0]), unit="rad")]

    def plane_angle(self) -> Scalar:
        return self.second.attitude[0] - self.first.attitude[0] - self.c.data.twist

    def slide(self) -> Scalar:
        return alg.dot(self.triads[0][2], self.span) - self.c.data.offset

    def turn(self) -> tuple[Scalar, Scalar]:
        """The angle about the axis, never wrapped, and its rate."""
        (b, c, axis), mark = self.triads[0], self.triads[1][0]
        rate = alg.dot(axis, alg.sub(self.second.spin, self.first.spin))
        if self.c.flat:
            return axis[2] * self.plane_angle(), rate
        wrapped = alg.atan2(alg.dot(c, mark), alg.dot(b, mark))
        return wrapped + TURN * alg.floor((self.c.winding() - wrapped) / TURN + 0.5), rate


def joint(c: Context) -> Terms:
    if c.elements[0].name in c.scope.layout.tree:
        terms = Terms()
        add_drive(c, terms, *c.scope.coordinate([element.name for element in c.elements]))
        return terms
    g, kind = _Geometry(c), c.variant[0]
    terms = Terms(rows=_rows(g, kind), point=g.point)
    if kind in ("distance", "rope"):
        terms.columns["length"] = alg.norm(g.span)
    if kind == "rope":
        _add_rope(c, terms, g.span)
    if kind in SCALAR_JOINTS:
        position, velocity = (g.slide(), c.scope.rate([g.slide()])[0]) if kind == "prismatic" else g.turn()
        add_drive(c, terms, position, velocity)
    return terms


def _add_rope(c: Context, terms: Terms, span: Vec) -> None:
    length = alg.sqrt(alg.dot(span, span) + 1e-200)
    (x, y, z), velocity = alg.scale(1 / length, span), tuple(c.scope.rate(span))
    rate, across = alg.dot((x, y, z), velocity), [0.0, 0.0]
    if "grip" in c.variant:
        # Two directions across the rope with no branch (Duff et al. 2017).
        sign = 1.0 if c.flat else ca.copysign(1, z)
        k = -1 / (sign + z)
        ways = (
            [(-y, x, 0.0), alg.ZERO]
            if c.flat
            else [(1 + sign * x * x * k, sign * x * y * k, -sign * x), (x * y * k, sign + y * y * k, -y)]
        )
        across = [alg.dot(way, velocity) for way in ways]
    known = {
        "taut": Stop(c.data.length - length, (-rate, *across)),
        "short": Stop(length - c.data.least, (rate, 0.0, 0.0)),
    }
    names = c.elements[0].stops
    forces = c.add_stops(terms, [known[name] for name in names])
    terms.columns["tension"] = sum(
        force if name == "taut" else -force for name, force in zip(names, forces, strict=False)
    )


def _rows(g: _Geometry, kind: str) -> list[Row]:
    data = g.c.data
    if kind == "distance":
        return [Row(alg.norm(g.span) - data.length)]
    if kind == "universal":
        crossing = alg.dot(g.first.turned(data.axes[0]), g.second.turned(data.axes[1]))
        return [*g.same_point(), Row(crossing - data.cosine, unit="rad")]
    if kind == "spherical" or any(frame.nodes is not None and not frame.turns for frame in g.c.frames):
        return [] if kind == "rope" else g.same_point()
    rows: dict[str, Callable[[], list[Row]]] = {
        "rope": list,
        "revolute": lambda: g.same_point() + g.same_axis(),
        "fixed": lambda: g.same_point() + g.same_axis() + g.no_twist(),
        "cylindrical": lambda: g.on_line() + g.same_axis(),
        "prismatic": lambda: g.on_line() + g.same_axis() + g.no_twist(),
        "screw": lambda: [*g.on_line(), *g.same_axis(), Row(g.slide() - data.pitch / TURN * g.turn()[0])],
        "planar": lambda: [Row(alg.dot(g.triads[0][2], g.span)), *g.same_axis()],
    }
    return rows[kind]()


def add_drive(c: Context, terms: Terms, position: Scalar, velocity: Scalar) -> None:
    """What acts along the joint's coordinate. A prescribed motion is the joint's last row."""
    data, unit = c.data, "m" if c.variant[0] == "prismatic" else "rad"
    stretch, effort = position - data.rest_position, alg.plus(c.live("effort"), c.control())
    inertial = 0.0
    if "armature" in c.variant:
        terms.inertias.append((data.armature * velocity, velocity))
        inertial = -data.armature * c.scope.rate([velocity])[0]
    terms.loads.append(
        Load(velocity, -data.stiffness * stretch, -data.damping * velocity, effort, inertial, c.carried())
    )
    terms.potential = data.stiffness * stretch**2 / 2
    terms.columns |= {"position": position, "velocity": velocity}
    low, high = (
        Stop(position - data.limits[0], (velocity, 0.0, 0.0)),
        Stop(data.limits[1] - position, (-velocity, 0.0, 0.0)),
    )
    known = {"low": low, "high": high, "friction": Stop(0.0, (0.0, velocity, 0.0))}
    if not c.add_stops(terms, [known[name] for name in c.elements[0].stops]) and "limits" in c.variant:
        terms.gaps += [low.gap, high.gap]
    if "motion" in c.variant:
        motion = c.live("motion")
        terms.rows.append(Row(position - motion, velocity - c.scope.rate([motion])[0], unit))
    elif "held" in c.variant:
        terms.rows.append(Row(position, velocity, unit))
