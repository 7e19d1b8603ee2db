"""A part's keys, written again for another frame. What a key is, is read from its declaration, so no kind is named.

As in the reference, a vector or an attitude is in world axes unless its meaning calls it local. A local one belongs to
the body that the part is `on`, or else to the first that it is `between`. Of a pair of points, each body has one.
"""

import re
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from pydantic.fields import FieldInfo

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec
from holonom.model.formulas import angles_of, as_written, attitude_of, call, value_of, values_of
from holonom.parts.beams.beam import BeamKeys
from holonom.parts.keys import Axes, Bounds, Form, Name, Rule, Written
from holonom.parts.record import Part, rules_of

Shorten = Callable[[str, Vec], Vec]  # gives each formula a parameter, whose name ends in this label
_VECTORS = (Form.VECTOR, Form.AXIS, Form.SPIN, Form.VECTORS, Form.WAYPOINTS)
_ATTITUDES = (Form.ANGLE, Form.RPY, Form.QUATERNION)
_NAME = typing.get_args(Name)[1]


@dataclass(frozen=True)
class Placement:
    """The pose of one frame in another, in numbers or in formulas."""

    dimensions: int
    origin: Vec = alg.ZERO
    rotation: Mat = alg.IDENTITY
    quaternion: Vec = alg.NO_TURN  # in space, of any length
    angle: Scalar = 0.0  # in the plane

    @classmethod
    def of(cls, part: Part, dimensions: int, shorten: Shorten) -> "Placement":
        """That of a part which has the keys of a body's pose, or some of them."""
        keys = part.stated()
        origin = alg.pad(values_of(keys.get("position")))
        if dimensions == 2:
            angle = value_of(keys.get("angle"))
            c, s = call("cos", angle), call("sin", angle)
            rows = (alg.tidy((c, -s, 0.0)), alg.tidy((s, c, 0.0)), alg.IDENTITY[2])
            return cls(2, origin, rows, angle=angle)
        quaternion = shorten("quaternion", attitude_of(keys.get("quaternion"), keys.get("rpy")))
        turned = (shorten(f"row {i}", alg.tidy(row)) for i, row in enumerate(alg.rotation_of(quaternion)))
        return cls(3, origin, tuple(turned), quaternion)

    @property
    def turns(self) -> bool:
        return self.rotation != alg.IDENTITY or self.angle != 0

    @property
    def moves(self) -> bool:
        return self.turns or self.origin != alg.ZERO

    def seen_from(self, other: "Placement", shorten: Shorten) -> "Placement":
        """Both are given in the same frame."""
        origin = alg.tidy(alg.unapply(other.rotation, alg.offset(other.origin, self.origin)))
        rows = alg.product(alg.transpose(other.rotation), self.rotation)
        rotation = tuple(shorten(f"row {i}", alg.tidy(row)) for i, row in enumerate(rows))
        quaternion = alg.compose(alg.conjugate(other.quaternion), self.quaternion)
        return Placement(self.dimensions, origin, rotation, quaternion, alg.minus(self.angle, other.angle))

    def point(self, written: Written) -> Written:
        """None is the origin."""
        moved = alg.add(self.origin, alg.apply(self.rotation, alg.pad(values_of(written))))
        return as_written(moved)[: self.dimensions]

    def vector(self, written: Written) -> Written:
        """One number stands for a vector along the normal of a plane model."""
        if not isinstance(written, tuple) or not self.turns:
            return written
        return as_written(alg.apply(self.rotation, alg.pad(values_of(written))))[: len(written)]

    def attitude(self, part: Part) -> dict[str, Written]:
        """The keys that turn the part's own axes along with the frame."""
        keys, known = part.stated(), type(part).model_fields
        if not self.turns:
            return {}
        if self.dimensions == 2:
            return {"angle": as_written((alg.plus(self.angle, value_of(keys.get("angle"))),))[0]}
        quaternion = alg.compose(self.quaternion, attitude_of(keys.get("quaternion"), keys.get("rpy")))
        if "quaternion" in known:
            return {"quaternion": as_written(quaternion), "rpy": None}
        return {"rpy": as_written(angles_of(quaternion))}


class Geometric(NamedTuple):
    """A key that changes with the frame."""

    form: Form
    is_local: bool
    is_point: bool


@cache
def geometric_keys(record: type[Part]) -> dict[str, Geometric]:
    rules = {key: rule for key, rule in rules_of(record).items() if rule.form in (*_VECTORS, *_ATTITUDES)}
    local = {key for key in rules if _is_called_local(record.model_fields[key])}
    attitudes = {key for key, rule in rules.items() if rule.form in _ATTITUDES}
    if local & attitudes:  # they are ways to write one thing
        local |= attitudes
    return {key: Geometric(rule.form, key in local, _is_point(rule)) for key, rule in rules.items()}


def _is_called_local(field: FieldInfo) -> bool:
    return any(isinstance(entry, str) and re.search(r"\blocal\b", entry) for entry in field.metadata)


def _is_point(rule: Rule) -> bool:
    return (
        rule.form in (Form.VECTOR, Form.VECTORS, Form.WAYPOINTS)
        and rule.bounds is Bounds.ANY
        and not (rule.live or rule.is_free)
    )


@cache
def name_keys(record: type[Part]) -> frozenset[str]:
    """The keys that name other parts."""
    pairs = {key for key, rule in rules_of(record).items() if rule.form is Form.NAMES}
    return frozenset(pairs | {key for key, field in record.model_fields.items() if _holds_a_name(field)})


def _holds_a_name(field: FieldInfo) -> bool:
    return _NAME in field.metadata or Name in typing.get_args(field.annotation)


def in_world(part: Part, placement: Placement) -> dict[str, Written]:
    """The keys in world axes that change when the part is carried from the world's frame to this one."""
    if isinstance(part, BeamKeys):
        return _moved_beam(part, placement)
    declared = {key: found for key, found in geometric_keys(type(part)).items() if not found.is_local}
    if _follows_its_body(part):
        declared = {key: found for key, found in declared.items() if not rules_of(type(part))[key].live}
    if _takes_local_ends(part):
        declared = {key: found for key, found in declared.items() if not found.is_point or key in part.stated()}
    return _moved(part, declared, placement)


def _moved_beam(beam: BeamKeys, placement: Placement) -> dict[str, Written]:
    """The default of `up` belongs to the frame that the beam was written in, so a turn has to state it."""
    changed = {key: placement.point(x) for key, x in beam.stated().items() if key in ("start", "end")}
    if beam.points is not None:
        changed["points"] = tuple(map(placement.point, beam.points))
    if placement.dimensions == 3 and placement.turns and (up := beam.up or beam.usual_up()) is not None:
        changed["up"] = placement.vector(up)
    return changed


def on_ground(part: Part, ground: str, placement: Placement) -> dict[str, Written]:
    """The local keys that change when what lay on the `ground` lies on a body, in whose axes the placement is given."""
    stated = part.stated()
    sides = stated.get("between", ())
    declared = {key: found for key, found in geometric_keys(type(part)).items() if found.is_local}
    pairs = [key for key, found in declared.items() if found.form is Form.VECTORS]
    changed = {}
    if stated.get("on", sides[0] if sides else None) == ground:
        changed = _moved(part, {key: found for key, found in declared.items() if key not in pairs}, placement)
    for key in pairs if ground in sides and not has_world_point(part) else ():
        move = placement.point if declared[key].is_point else placement.vector
        if key in stated or declared[key].is_point:
            entries = stated.get(key, (alg.ZERO[: placement.dimensions],) * 2)
            changed[key] = tuple(move(x) if side == ground else x for side, x in zip(sides, entries, strict=True))
    return changed


def has_world_point(part: Part) -> bool:
    declared = geometric_keys(type(part))
    return any(key in declared and declared[key].is_point and not declared[key].is_local for key in part.stated())


def _takes_local_ends(part: Part) -> bool:
    """Then a world point that is left out is not the origin: the ends say where the part is."""
    return any(found.form is Form.VECTORS and found.is_point for found in geometric_keys(type(part)).values())


def _follows_its_body(part: Part) -> bool:
    """Whether a key of the type `Axes` makes its live vectors local."""
    choices = typing.get_args(Axes)[0]
    fields = type(part).model_fields.items()
    return any(field.annotation == choices and getattr(part, key) == "local" for key, field in fields)


def _moved(part: Part, declared: dict[str, Geometric], placement: Placement) -> dict[str, Written]:
    stated, changed = part.stated(), dict[str, Written]()
    for key, found in declared.items() if placement.moves else ():
        move = placement.point if found.is_point else placement.vector
        if found.form in _ATTITUDES:
            changed |= placement.attitude(part)
        elif found.form in (Form.VECTORS, Form.WAYPOINTS) and key in stated:
            changed[key] = tuple(map(move, stated[key]))
        elif key in stated or (found.is_point and found.form is Form.VECTOR):
            changed[key] = move(stated.get(key))
    return changed
