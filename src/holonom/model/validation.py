"""Checks of a whole model: keys that go together, and names that must lead somewhere."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.model import parts
from holonom.model.controllers import check_drivable
from holonom.model.inertia import mass_properties
from holonom.model.model import Model
from holonom.model.names import GROUND, suggest
from holonom.model.parameters import evaluate
from holonom.model.rules import check_magnitude, check_size, checked_values

_DRIVE_KEYS = {"position", "velocity", "limits", "restitution", "friction", "armature"}
_DRIVE_KEYS |= {"stiffness", "rest_position", "damping", "effort", "motion"}
# For each type: the keys that it needs, and those that it may have besides.
_JOINT_KEYS: dict[str, tuple[set[str], set[str]]] = {
    "revolute": ({"axis"}, _DRIVE_KEYS),
    "prismatic": ({"axis"}, _DRIVE_KEYS),
    "screw": ({"axis", "pitch"}, _DRIVE_KEYS),
    "cylindrical": ({"axis"}, set()),
    "planar": ({"axis"}, set()),
    "universal": ({"axes"}, set()),
    "spherical": (set(), set()),
    "fixed": (set(), set()),
    "distance": (set(), {"length"}),
    "rope": (set(), {"max_length", "min_length", "restitution", "grip"}),
}
_POINT_JOINTS = ("spherical", "fixed", "distance", "rope")
_PLANE_JOINTS = ("revolute", "prismatic", *_POINT_JOINTS)
_SHAPE_KEYS = {
    "box": {"size"},
    "sphere": {"radius"},
    "cylinder": {"radius", "length"},
    "capsule": {"radius", "length"},
    "rod": {"length"},
    "mesh": {"file"},
}


def validate(model: Model) -> list[str]:
    """Raise an InputError for the first mistake. Return warnings about what is odd but can be simulated."""
    if not model.bodies and not model.particles:
        raise InputError("The model has no bodies or particles. Add one, such as [particles.bob] with mass = 1.")
    checker = _Checker(model, model.parameter_values())
    if model.gravity is not None:
        check_size(model.dimensions, "gravity", "gravity", None, model.gravity)
        check_magnitude("gravity", evaluate(model.gravity, checker.parameters, "gravity"))
    for where, settings in (("run", model.run), ("contact", model.contact)):
        if settings is not None:
            checked_values(model, checker.parameters, where, settings)
    for table, name, part in model.parts():
        checker.check(f"{table}.{name}", part)
    for pair in model.contact.pairs if model.contact else ():
        checked_values(model, checker.parameters, "contact.pairs", pair)
        for name in set(pair.between) - model.planes.keys():
            if name not in model.bodies and name not in model.particles:
                known = [*model.bodies, *model.particles, *model.planes]
                raise InputError(f'contact.pairs: there is no body, particle or plane "{name}". {suggest(name, known)}')
    driven: dict[str, str] = {}
    for name, controller in model.controllers.items():
        check_drivable(f"controllers.{name}.joints", model.joints, controller.joints)
        for joint in controller.joints:
            if driven.setdefault(joint, name) != name:
                raise InputError(
                    f"controllers.{name}: {driven[joint]} drives {joint} too. Add their laws in one function."
                )
    return checker.warnings


def contact_needs(model: Model) -> list[str]:
    """The parts of a model that only a contact method can honour."""
    needs = ["contact"] if model.contact is not None else []
    needs += [f"planes.{name}" for name in model.planes]
    for name, joint in model.joints.items():
        needs += [f"joints.{name} (a rope)"] if joint.type == "rope" else []
        needs += [f"joints.{name}.friction"] if joint.friction not in (None, 0.0) else []
    return needs


def drivable_joints(model: Model) -> tuple[str, ...]:
    """Those that an effort can move."""
    return tuple(n for n, joint in model.joints.items() if joint.type in parts.SCALAR_JOINTS and joint.motion is None)


def may_touch(model: Model) -> bool:
    """Whether it needs contact, or would once a joint reaches a limit."""
    return bool(contact_needs(model)) or any(joint.limits for joint in model.joints.values())


class _Checker:
    def __init__(self, model: Model, parameters: Mapping[str, float]) -> None:
        self.model, self.parameters = model, parameters
        self.bodies, self.particles = model.bodies, model.particles
        self.warnings: list[str] = []

    def check(self, where: str, part: Any) -> None:
        values = checked_values(self.model, self.parameters, where, part)
        kind = type(part)
        if kind is parts.Joint or kind is parts.Spring:
            self.check_between(where, part)
        elif "on" in part.model_fields_set:
            self.check_on(where, part)
        for key in ("damping", "linear", "quadratic", "stiffness"):
            if values.get(key, 0) < 0:
                self.warnings.append(f"{where}.{key} is negative, so it drives the motion instead of resisting it.")
        if kind is parts.Particle and values["mass"] == 0:
            raise InputError(f"{where}.mass: is zero, so nothing decides how the particle moves. Give it a mass.")
        if kind is parts.Body:
            self.check_body(where, part)
        elif kind is parts.Joint:
            self.check_joint(where, part, values)
        elif kind is parts.Gear:
            self.check_gear(where, part)
        elif kind is parts.Spring and part.stiffness is None and part.damping is None:
            raise InputError(f"{where}: has neither stiffness nor damping. Add one of them.")
        elif kind is parts.Drag and part.linear is None and part.quadratic is None:
            raise InputError(f"{where}: has neither linear nor quadratic. Add one of them.")
        elif kind is parts.Rolling and (values["radius"] == 0 or (self.model.dimensions == 3 and part.axis is None)):
            raise InputError(f"{where}: needs a radius above zero and, in 3D, the disc's local axis.")

    def check_name(self, path: str, name: str) -> None:
        if name != GROUND and name not in self.bodies and name not in self.particles:
            known = [*self.bodies, *self.particles, GROUND]
            raise InputError(f'{path}: there is no body or particle "{name}". {suggest(name, known)}')

    def check_point(self, path: str, name: str, point: Any) -> None:
        if name in self.particles and point is not None and any(x != 0 for x in point):
            raise InputError(f"{path}: {name} is a particle, which has no points but its own. Write zeros for it.")

    def check_between(self, where: str, part: Any) -> None:
        for name, point in zip(part.between, part.points or (None, None), strict=True):
            self.check_name(f"{where}.between", name)
            self.check_point(f"{where}.points", name, point)
        if part.between[0] == part.between[1]:
            raise InputError(f'{where}.between: joins "{part.between[0]}" to itself. Name two different bodies.')

    def check_on(self, where: str, part: Any) -> None:
        self.check_name(f"{where}.on", part.on)
        if part.on == GROUND and not isinstance(part, parts.Probe):
            raise InputError(f"{where}.on: the ground doesn't move, so this has no effect. Name a body.")
        if part.on in self.particles and isinstance(part, parts.Torque | parts.Rolling):
            raise InputError(f"{where}.on: {part.on} is a particle, which can't turn. Make it a body.")
        if isinstance(part, parts.Force | parts.Probe):
            self.check_point(f"{where}.point", part.on, part.point)

    def check_body(self, where: str, body: parts.Body) -> None:
        _at_most_one(where, body, "mass", "density")
        _at_most_one(where, body, "quaternion", "rpy")
        for key in ("shape", "visual"):
            for shape in getattr(body, key):
                self.check_shape(f"{where}.{key}", shape)
        weighed = [shape.mass is not None or shape.density is not None for shape in body.shape]
        if body.mass is None and not (body.shape and (body.density is not None or all(weighed))):
            raise InputError(f"{where}: has no mass. Give it mass, or a shape and density.")
        if body.inertia is None and not body.shape:
            raise InputError(f"{where}: has no inertia. Give it a shape or inertia (0 for a point mass).")
        if body.mass is not None and body.inertia is None and any(weighed):
            raise InputError(f"{where}: both the body and a shape state a mass. State it on one or the other.")
        rods = {shape.type == "rod" for shape, own in zip(body.shape, weighed, strict=True) if not own}
        if len(rods) == 2 and (body.mass is None or body.inertia is None):
            raise InputError(f"{where}: a rod has no volume to share the mass by. Give each shape a mass of its own.")
        try:
            found = mass_properties(body, self.model.dimensions, lambda value: evaluate(value, self.parameters))
        except InputError as error:
            raise InputError(f"{where}.shape: {error}") from None
        if body.inertia is not None:
            self.check_inertia(f"{where}.inertia", found.inertia, body.check_inertia)

    def check_inertia(self, path: str, inertia: Any, strict: bool) -> None:
        moments = sorted(inertia[i][i] for i in range(3))
        slack = 1e-9 * abs(moments[2])
        if any(inertia[i][j] for i in range(3) for j in range(3) if i != j):
            matrix = np.array(inertia)
            if abs(matrix - matrix.T).max() > slack:
                raise InputError(f"{path}: is not symmetric. Make each entry equal its mirror image.")
            moments = np.linalg.eigvalsh(matrix).tolist()
        if moments[0] < -slack:
            if strict:
                raise InputError(f"{path}: has the negative principal moment {moments[0]:g}. Check its entries.")
            self.warnings.append(f"{path}: has the negative principal moment {moments[0]:g}. Used as written.")
        elif self.model.dimensions == 3 and moments[0] + moments[1] < moments[2] * (1 - 1e-6):
            self.warnings.append(f"{path}: no real body has one moment above the sum of the others. Used as written.")

    def check_shape(self, where: str, shape: parts.Shape) -> None:
        values = checked_values(self.model, self.parameters, where, shape)
        _at_most_one(where, shape, "mass", "density")
        _at_most_one(where, shape, "quaternion", "rpy")
        needed, flat = _SHAPE_KEYS[shape.type], self.model.dimensions == 2
        optional = {"position", "angle", "quaternion", "rpy", "mass", "density", "type", "color"}
        optional |= {"scale"} if shape.type == "mesh" else set()
        if flat and shape.type == "cylinder":
            needed, optional = {"radius"}, optional | {"length"}
        _check_keys(where, shape, needed, optional)
        if flat and shape.type == "mesh":
            raise InputError(f"{where}: a mesh needs dimensions = 3. In 2D, build the body from boxes and discs.")
        if values.get("radius") == 0:
            raise InputError(f"{where}.radius: is zero. Give it a size, or use a rod or a particle.")

    def check_joint(self, where: str, joint: parts.Joint, values: dict[str, Any]) -> None:
        needed, optional = _JOINT_KEYS[joint.type]
        if self.model.dimensions == 2:
            if joint.type not in _PLANE_JOINTS:
                raise InputError(f"{where}: a {joint.type} joint needs 3D. In 2D use: {', '.join(_PLANE_JOINTS)}.")
            axis = (*values.get("axis", ()), 0.0, 0.0, 0.0)
            if joint.axis is not None and (any(axis[:2]) if joint.type == "revolute" else axis[2]):
                remedy = "leave axis out: it turns about z" if joint.type == "revolute" else "give x and y only"
                raise InputError(f"{where}.axis: would take the body out of the plane. In 2D, {remedy}.")
            needed, optional = (set(), optional | {"axis"}) if joint.type == "revolute" else (needed, optional)
        for name in joint.between:
            if name in self.particles and joint.type not in _POINT_JOINTS:
                raise InputError(
                    f"{where}: {name} is a particle, which has no orientation for a {joint.type} joint to hold. "
                    "Use a spherical or distance joint, or make it a body."
                )
        _check_keys(where, joint, needed, optional | {"type", "between", "at", "points"})
        _at_most_one(where, joint, "at", "points")
        for other in ("effort", "position", "velocity"):
            _at_most_one(where, joint, "motion", other)
        if joint.at is not None and joint.type in ("distance", "rope"):
            raise InputError(f"{where}.at: a {joint.type} joint has two ends. Give them as points = [first, second].")
        if values.get("min_length", 0) > values.get("max_length", np.inf):
            raise InputError(f"{where}: min_length is above max_length. Swap them.")
        cosine = abs(alg.dot(*map(alg.unit, values["axes"]))) if "axes" in values else 0.0
        if cosine > 1 - 1e-10:
            raise InputError(f"{where}.axes: are parallel. Give the two crossed axes of the joint.")
        if cosine > 1e-3:
            self.warnings.append(f"{where}.axes: are not at right angles. The joint keeps the angle as written.")

    def check_gear(self, where: str, gear: parts.Gear) -> None:
        usable = self.model.joints
        for name in gear.between:
            if name not in usable:
                raise InputError(f'{where}.between: there is no joint "{name}". {suggest(name, usable)}')
            if usable[name].type not in parts.SCALAR_JOINTS:
                raise InputError(f"{where}.between: {name} has no one position. Use revolute, prismatic or screw.")
        if gear.between[0] == gear.between[1]:
            raise InputError(f'{where}.between: couples "{gear.between[0]}" to itself. Name two different joints.')


def _at_most_one(where: str, part: parts.Part, first: str, second: str) -> None:
    if getattr(part, first) is not None and getattr(part, second) is not None:
        raise InputError(f"{where}: has both {first} and {second}. Keep one of them.")


def _check_keys(where: str, part: parts.Joint | parts.Shape, needed: set[str], optional: set[str]) -> None:
    for key in sorted(part.model_fields_set - needed - optional):
        raise InputError(f"{where}.{key}: the type {part.type} has no {key}. Remove it, or change the type.")
    for key in sorted(needed - part.model_fields_set):
        raise InputError(f"{where}: the type {part.type} needs {key}. Add it.")
