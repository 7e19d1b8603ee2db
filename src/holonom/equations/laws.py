"""The laws of the parts that have no kinds: particles, bodies, probes, events and states."""

import casadi as ca

from holonom.codegen.symbols import Scalar
from holonom.equations.context import Context, Law
from holonom.equations.scope import Frame
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.terms import Load, Row, Terms, components


def _point_columns(frame: Frame, arm: Vec) -> dict[str, Scalar]:
    return components("", frame.point(arm)) | components("v", frame.point_velocity(arm))


def _angle(y: Scalar, x: Scalar) -> Scalar:
    """atan2, except that rounding can't turn a half turn into −π."""
    return alg.atan2(y + 1e-14 * ca.fmax(-x, 0), x)


def particle(c: Context) -> Terms:
    (frame,), mass = c.frames, c.data.mass
    momentum, weight = alg.scale(mass, frame.velocity), alg.scale(mass, c.data.gravity)
    return Terms(
        loads=[Load(speed, elastic=force) for speed, force in zip(frame.velocity, weight, strict=True)],
        inertias=list(zip(momentum, frame.velocity, strict=True)),
        potential=-alg.dot(weight, frame.center),
        columns=_point_columns(frame, alg.ZERO),
        momentum=components("", momentum) | components("l", alg.cross(frame.center, momentum)),
        center_of_mass={key: alg.times(c.data.share, x) for key, x in _point_columns(frame, alg.ZERO).items()},
    )


def body(c: Context) -> Terms:
    terms, (frame,) = particle(c), c.frames
    own = alg.apply(c.data.inertia, frame.local_spin)
    gyroscopic = alg.cross(own, frame.local_spin)
    terms.loads += [Load(speed, inertial=torque) for speed, torque in zip(frame.local_spin, gyroscopic, strict=True)]
    terms.inertias += zip(own, frame.local_spin, strict=True)
    for key, value in components("l", frame.turned(own)).items():
        terms.momentum[key] += value
    terms.columns = _point_columns(frame, c.data.arm) | components("w", frame.spin)
    if c.flat:
        terms.columns["angle"] = frame.attitude[0]
        return terms
    r = frame.rotation
    yaw = _angle(r[1][0], r[0][0])
    # Roll is taken once yaw is undone, so the three angles still give the rotation when pitch is ±90°.
    s, k = alg.sin(yaw), alg.cos(yaw)
    roll = _angle(s * r[0][2] - k * r[1][2], k * r[1][1] - s * r[0][1])
    terms.columns |= {"roll": roll, "pitch": alg.atan2(-r[2][0], k * r[0][0] + s * r[1][0]), "yaw": yaw}
    terms.columns |= dict(zip(("qw", "qx", "qy", "qz"), frame.attitude, strict=True))
    return terms


def probe(c: Context) -> Terms:
    return Terms(columns=_point_columns(c.frames[0], c.data.arm))


def event(c: Context) -> Terms:
    return Terms(columns={"when": c.live("when")})


def state(c: Context) -> Terms:
    return Terms(columns={"": c.scope.user_state([element.name for element in c.elements])}, state_rate=c.live("rate"))


def all_states(c: Context) -> Terms:
    """The rate of each state that its variant names, in one scope. Only the step of the states has it."""
    return Terms(
        columns={name: c.in_full(c.scope.mechanism.by_path[f"states.{name}"]).state_rate for name in c.variant}
    )


def readings(c: Context) -> Terms:
    """The columns that its variant names. Only the switches' programs have it."""
    return Terms(columns={name: c.lookup(name) for name in c.variant})


def stated_velocity(c: Context) -> Terms:
    """Rows for the velocities that a body states. Only the assembly has them, and it supplies their values."""
    (frame,), rates = c.frames, []
    if "velocity" in c.variant:
        rates += [Row(rate=x) for x in frame.point_velocity(c.data.arm)[: 2 if c.flat else 3]]
    if "angular_velocity" in c.variant:
        rates += [Row(rate=x, unit="rad") for x in frame.spin[2 if c.flat else 0 :]]
    return Terms(rows=rates)


_ALL = (particle, body, probe, event, state, all_states, readings, stated_velocity)
LAWS: dict[str, Law] = {law.__name__: law for law in _ALL}
