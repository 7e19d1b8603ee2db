"""The laws of bodies, forces and constraints. Those of joints are in `joint_laws`."""

import casadi as ca

from holonom.codegen.program import column
from holonom.codegen.symbols import Scalar
from holonom.equations.context import Context, Law
from holonom.equations.joint_laws import joint
from holonom.equations.scope import Frame
from holonom.equations.terms import Load, Row, Terms, components
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec

_TINY = 1e-200  # under a root, it keeps the direction of a vector of no length at zero instead of NaN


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


def spring(c: Context) -> Terms:
    (first, second), (a, b) = c.frames, c.data.arms
    span = alg.sub(second.point(b), first.point(a))
    length = alg.sqrt(alg.dot(span, span) + _TINY)
    rate = alg.dot(alg.scale(1 / length, span), alg.sub(second.point_velocity(b), first.point_velocity(a)))
    stretch = length - c.data.length
    load = Load(rate, elastic=-c.data.stiffness * stretch, damper=-c.data.damping * rate, carried=c.carried())
    columns = {"length": length, "tension": -load.force}
    return Terms(loads=[load], potential=c.data.stiffness * stretch**2 / 2, columns=columns)


def _drive(c: Context, velocity: Vec, value: Vec) -> Terms:
    world = c.frames[0].turned(value) if "local" in c.variant else value
    return Terms(loads=[Load(speed, drive=push) for speed, push in zip(velocity, world, strict=True)])


def force(c: Context) -> Terms:
    return _drive(c, c.frames[0].point_velocity(c.data.arm), alg.pad(c.live("value", 2 if c.flat else 3)))


def torque(c: Context) -> Terms:
    return _drive(c, c.frames[0].spin, (0.0, 0.0, c.live("value")) if c.flat else c.live("value", 3))


def drag(c: Context) -> Terms:
    velocity = c.frames[0].velocity
    through_air = alg.sub(velocity, alg.pad(c.live("wind", 2 if c.flat else 3)))
    resistance = c.data.linear + c.data.quadratic * alg.sqrt(alg.dot(through_air, through_air) + _TINY)
    return Terms(loads=[Load(v, damper=-resistance * u) for v, u in zip(velocity, through_air, strict=True)])


def equation(c: Context) -> Terms:
    residual = c.live("equation")
    speeds = column(c.scope.speeds)
    if not c.scope.speeds or not ca.depends_on(column([residual, *c.scope.rate([residual])]), speeds):
        raise InputError(f"{c.path}.equation: no position or velocity changes it. Use columns such as bob.x in it.")
    if not ca.depends_on(residual, speeds):
        return Terms(rows=[Row(residual, unit="")])
    slopes = ca.jacobian(residual, speeds)
    if ca.depends_on(slopes, speeds) or slopes.is_zero():
        raise InputError(
            f"{c.path}.equation: is not linear in the velocities, so it doesn't say which force holds it. "
            "Rewrite it as linear in them, or hold it with a force."
        )
    return Terms(rows=[Row(rate=residual, unit="")])


def rolling(c: Context) -> Terms:
    (frame,), (along, across, normal) = c.frames, c.data.triad
    axle = frame.turned(c.data.axis)
    up = normal if c.flat else alg.unit(alg.sub(normal, alg.scale(alg.dot(normal, axle), axle)))
    lever = alg.sub(frame.turned(c.data.arm), alg.scale(c.data.radius, up))
    slip = alg.add(frame.velocity, alg.cross(frame.spin, lever))
    height = alg.dot(normal, alg.sub(alg.add(frame.center, lever), c.data.point))
    tangents = [along] if c.flat else [along, across]
    return Terms(rows=[Row(height, alg.dot(normal, slip)), *(Row(rate=alg.dot(way, slip)) for way in tangents)])


def gear(c: Context) -> Terms:
    first, second = (c.other(c.scope.mechanism.by_path[f"joints.{name}"]).columns for name in c.variant)
    position, rate = (second[key] - c.data.ratio * first[key] for key in ("position", "velocity"))
    return Terms(rows=[Row(position - c.data.offset, rate, unit="")])


def stated_velocity(c: Context) -> Terms:
    """Rows for the velocities that a body states. Only the assembly has them, and it supplies their values."""
    (frame,), rates = c.frames, []
    if "velocity" in c.variant:
        rates += [Row(rate=x) for x in frame.point_velocity(c.data.arm)[: 2 if c.flat else 3]]
    if "angular_velocity" in c.variant:
        rates += [Row(rate=x, unit="rad") for x in frame.spin[2 if c.flat else 0 :]]
    return Terms(rows=rates)


_ALL = (particle, body, probe, event, joint, spring, force, torque, drag, equation, rolling, gear, stated_velocity)
LAWS: dict[str, Law] = {law.__name__: law for law in _ALL}
