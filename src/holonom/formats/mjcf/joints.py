"""MJCF joints, with their springs, dampers and limits, and their start from a keyframe."""

import itertools
import math
from collections.abc import Iterator

from holonom.formats.importing import Importer, Keys, direction, pose_keys
from holonom.formats.mjcf.document import Document, choice
from holonom.formats.mjcf.skeleton import Carrier, Line, Scalar, Skeleton, Speed, combination, restoring
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import Pose

_COORDINATES = {"hinge": (1, 1), "slide": (1, 1), "ball": (4, 3), "free": (7, 6)}  # entries of qpos and of qvel


class Joints:
    def __init__(self, document: Document, importer: Importer, skeleton: Skeleton, key: Tag) -> None:
        self.document, self.importer, self.skeleton, self.key = document, importer, skeleton, key
        self._state: dict[str, Iterator[float]] = {x: iter(key.numbers(x, range(10**9), ())) for x in ("qpos", "qvel")}
        self._moves = any(key.numbers("qvel", range(10**9), ()))
        self._tuned: list[tuple[str, Vec, tuple[int, ...]]] = []  # each joint with a springdamper, and its speeds

    def hang(self, carrier: Carrier, joint: Tag, offset: Pose, name: str, keys: Keys, source: Tag) -> None:
        """Move `carrier` across one joint, and add the joint and the body that is there."""
        kind = "free" if joint.tag == "freejoint" else choice(joint, "type", *_COORDINATES)
        pivot = Pose(offset.moved(joint.numbers("pos", 3, alg.ZERO)))
        parent, first_speed = carrier.name, len(self.skeleton.speeds)
        if kind in ("hinge", "slide"):
            own = self._cross_scalar(carrier, joint, kind, offset, pivot)
        else:
            own, stated = self._cross_ball(carrier, joint, kind, pivot)
            keys = keys | stated
        speeds = tuple(range(first_speed, len(self.skeleton.speeds)))
        carrier.speeds += speeds
        carrier.name = self.importer.add("bodies", name, source, keys | pose_keys(carrier.written))
        own |= {"between": [parent, carrier.name], "at": alg.tidy(carrier.written.moved(pivot.point))}
        wanted = joint.get("name") or carrier.name
        if kind == "free":
            self._add_free(joint, wanted, carrier.name)
            return
        added = self._add_ball(joint, wanted, own) if kind == "ball" else self._add_scalar(joint, wanted, own)
        tuning = joint.numbers("springdamper", 2, (0.0, 0.0))
        if min(tuning) > 0:
            self._tuned.append((added, tuning, speeds))

    def finish(self) -> None:
        """Once every body has its mass."""
        if any(next(values, None) is not None for values in self._state.values()):
            raise self.key.error("has more numbers in qpos or qvel than the model has coordinates. Correct it.")
        for name, (time, ratio), speeds in self._tuned:
            inertia = 1 / float(self.skeleton.mobility[list(speeds)].mean())
            keys = {"stiffness": inertia / (time * ratio) ** 2 if self.document.is_on("passive", "spring") else None}
            keys["damping"] = 2 * inertia / time if self.document.is_on("passive", "damper") else None
            self.importer.model.update("joints", name, keys)

    def _take(self, key: str, defaults: Vec) -> Vec:
        """The keyframe's next values, if it has any. A list that ends early leaves the rest at their defaults."""
        values = tuple(itertools.islice(self._state[key], len(defaults)))
        return () if self.key.get(key) is None else values + defaults[len(values) :]

    def _cross_scalar(self, carrier: Carrier, joint: Tag, kind: str, offset: Pose, pivot: Pose) -> Keys:
        axis = offset.turned(direction(joint, "axis", joint.numbers("axis", 3, alg.IDENTITY[2])))
        unit = self.document.radians(joint) if kind == "hinge" else 1.0
        reference, rest = (joint.number(key, 0.0) * unit for key in ("ref", "springref"))
        position, velocity = self._take("qpos", (reference,)), self._take("qvel", (0.0,))

        def moved(pose: Pose, way: float) -> Pose:
            step = Pose(alg.scale(way, axis)) if kind == "slide" else Pose(alg.ZERO, alg.turn(axis, way))
            return pose @ pivot @ step @ pivot.inverse() if way else pose

        carrier.written = moved(carrier.written, -reference)
        carrier.relaxed = moved(carrier.relaxed, rest - reference)
        carrier.start = moved(carrier.start, position[0] - reference if position else 0.0)
        if kind == "hinge" and velocity:
            carrier.spin = alg.add(carrier.spin, alg.scale(velocity[0], carrier.start.turned(axis)))
        along, point = carrier.reference.turned(axis), carrier.reference.moved(pivot.point)
        slide, turn = (along, alg.ZERO) if kind == "slide" else (alg.ZERO, along)
        self.skeleton.speeds.append(Speed(slide, turn, point, joint.number("armature", 0.0)))
        own: Keys = {"type": "prismatic" if kind == "slide" else kind, "axis": alg.tidy(carrier.written.turned(axis))}
        own |= {"position": position[0] if position else reference or None, "rest_position": rest or None}
        return own | {"velocity": velocity[0] if velocity else None}

    def _cross_ball(self, carrier: Carrier, joint: Tag, kind: str, pivot: Pose) -> tuple[Keys, Keys]:
        """Or a free joint. Returns the joint's keys so far, and the body's velocities."""
        joint.read("axis", "ref", "springref", "actuatorfrcrange", "actuatorfrclimited")  # as in MuJoCo, no effect
        is_free, own, stated = kind == "free", Keys(), Keys()
        position = self._take(
            "qpos", (*carrier.reference.point, *carrier.reference.quaternion) if is_free else alg.NO_TURN
        )
        velocity = self._take("qvel", (0.0,) * _COORDINATES[kind][1])
        if position:
            turn = Pose(quaternion=direction(self.key, "quaternion in qpos", position[-4:]))
            if is_free:
                carrier.written = carrier.start = turn._replace(point=position[:3])
            else:
                carrier.written, carrier.start = (
                    x @ pivot @ turn @ pivot.inverse() for x in (carrier.written, carrier.start)
                )
                back = carrier.written.turned(_rotation_vector(alg.conjugate(turn.quaternion)))
                own["rest_turn"] = back if any(back) else None
        if velocity:
            carrier.spin = alg.add(carrier.spin, carrier.start.turned(velocity[-3:]))
            stated = {"velocity": velocity[:3]} if is_free else {}
            stated["angular_velocity"] = carrier.spin if is_free or self._moves else None
        point, armature = carrier.reference.moved(pivot.point), joint.number("armature", 0.0)
        self.skeleton.speeds += [Speed(axis, alg.ZERO, point, 0.0) for axis in (alg.IDENTITY if is_free else ())]
        self.skeleton.speeds += [Speed(alg.ZERO, carrier.reference.turned(x), point, armature) for x in alg.IDENTITY]
        return own, stated

    def _resistances(self, joint: Tag) -> tuple[Vec, Vec, Keys]:
        """The coefficients of its spring and of its damper, and the keys that it states of its linear ones."""
        document = self.document
        stiffness = document.coefficients(joint, "stiffness", "spring")
        damping = document.coefficients(joint, "damping", "damper")
        keys = {"armature": joint.number("armature", 0.0), "stiffness": stiffness[0], "damping": damping[0]}
        keys["friction"] = document.number_if_on(joint, "frictionloss", "constraint", "frictionloss")
        return (0.0, *stiffness[1:]), (0.0, *damping[1:]), {key: value for key, value in keys.items() if value}

    def _limits(self, joint: Tag, unit: float) -> tuple[float, float] | None:
        limits = self.document.limited(joint, "limited", "range")
        return limits and (limits[0] * unit, limits[1] * unit)

    def _add_scalar(self, joint: Tag, wanted: str, keys: Keys) -> str:
        document = self.document
        unit = document.radians(joint) if keys["type"] == "hinge" else 1.0
        stiffness, damping, own = self._resistances(joint)
        limits = self._limits(joint, unit)
        own["limits"] = limits if document.is_on("constraint", "limit") else None
        line = Line(self.importer.add("joints", wanted, joint, keys | own, "name" in joint.attributes))
        rest, most = keys["rest_position"] or 0.0, document.limited(joint, "actuatorfrclimited", "actuatorfrcrange")
        scalar = Scalar(line, joint.number("ref", 0.0) * unit, rest, limits, most, len(self.skeleton.speeds) - 1)
        self.skeleton.scalars[joint.get("name", f"joint {scalar.speed} has no name")] = scalar
        position, velocity = line.columns
        if terms := restoring(stiffness, f"({position} - {rest!r})", damping, velocity):
            self.skeleton.passive[line] = terms
        return line.name

    def _add_ball(self, joint: Tag, wanted: str, keys: Keys) -> str:
        stiffness, damping, own = self._resistances(joint)
        if own.pop("friction", None) or any((*stiffness, *damping)):
            self.importer.remark("On ball joints, frictionloss and terms of higher order are not honoured", wanted)
        limits = self._limits(joint, self.document.radians(joint))
        if limits is not None and limits[1] < math.pi and self.document.is_on("constraint", "limit"):
            own["max_turn"] = limits[1]
        resists = bool(own) or any(joint.numbers("springdamper", 2, ()))
        own |= {"type": "socket"} if resists else {"type": "spherical", "rest_turn": None}
        self.skeleton.balls[wanted] = tuple(keys["between"])
        return self.importer.add("joints", wanted, joint, keys | own, "name" in joint.attributes)

    def _add_free(self, joint: Tag, wanted: str, body: str) -> None:
        self.skeleton.frees[wanted] = body
        stiffness, higher_damping, own = self._resistances(joint.read("limited", "range"))
        damping = own.pop("damping", 0.0)
        for way, letter in (("torque", "w"), ("force", "v")) if damping else ():
            value = [combination([(-damping, f"`{body}`.{letter}{axis}")]) for axis in "xyz"]
            self.importer.add("forces", f"{wanted}_damping", joint, {"type": way, "on": body, "value": value}, False)
        for key in [*own, *(["terms of higher order"] if any((*stiffness, *higher_damping)) else [])]:
            self.importer.remark(f"Not honoured on free joints is {key}", wanted)


def _rotation_vector(quaternion: Vec) -> Vec:
    w, *axis = quaternion
    sine = math.hypot(*axis)
    return alg.scale(math.copysign(2, w) * math.atan2(sine, abs(w)) / sine, tuple(axis)) if sine else alg.ZERO
