"""Checks of a whole model: keys that go together, and names that must lead somewhere."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from holonom.errors import InputError
from holonom.expressions import FLOAT_FUNCTIONS
from holonom.linalg.algebra import Mat
from holonom.model import parts
from holonom.model.columns import default_columns
from holonom.model.compliance import about_untouched_beams, check_compliance, hard_pairs, has_compliance
from holonom.model.controllers import check_drivable, check_scalar
from holonom.model.inertia import mass_properties
from holonom.model.model import Model
from holonom.model.parameters import evaluate
from holonom.model.rules import check_magnitude, check_size, checked_values
from holonom.model.unit_kinds import check_units
from holonom.names import FIXED_NAMES, GROUND, RESERVED, suggest
from holonom.parts.element import Datum
from holonom.parts.keys import Bounds, Form, Written
from holonom.parts.kind import Typed
from holonom.parts.record import rules_of
from holonom.parts.registry import JOINTS


def validate(model: Model) -> list[str]:
    """Raise an InputError for the first mistake. Return warnings about what is odd but can be simulated."""
    if not model.bodies and not model.particles:
        raise InputError("The model has no bodies or particles. Add one, such as [particles.bob] with mass = 1.")
    checker = Checker(model, model.parameter_values())
    if model.gravity is not None:
        check_size(model.dimensions, "gravity", Form.VECTOR, model.gravity)
        check_units("gravity", model.gravity, ["m/s^2"])
        check_magnitude("gravity", evaluate(model.gravity, checker.parameters, "gravity"))
    for where, settings in (("run", model.run), ("contact", model.contact)):
        if settings is not None:
            checked_values(model, checker.parameters, where, settings)
    for table, name, part in model.parts():
        checker.check(f"{table}.{name}", part)
    for pair in model.contact.pairs if model.contact else ():
        checked_values(model, checker.parameters, "contact.pairs", pair)
        for name in set(pair.between) - model.planes.keys() - model.beams.keys():
            if name not in model.bodies and name not in model.particles:
                known = [*model.bodies, *model.particles, *model.planes]
                raise InputError(f'contact.pairs: there is no body, particle or plane "{name}". {suggest(name, known)}')
        _check_shapes_of(model, pair)
    _check_named_pairs(model)
    _check_names_of_nodes(model)
    checker.warnings += check_compliance(model)
    if model.beams and not contact_needs(model):
        checker.warnings += about_untouched_beams(model)
    _check_state_names(model)
    for name in model.tables:
        if name.lower() in FLOAT_FUNCTIONS:
            raise InputError(f'tables.{name}: "{name}" is a function of expressions already. Rename the table.')
    _check_fixed_shapes(model)
    driven: dict[str, str] = {}
    for name, controller in model.controllers.items():
        check_drivable(f"controllers.{name}.joints", model.joints, controller.joints)
        for joint in controller.joints:
            if driven.setdefault(joint, name) != name:
                raise InputError(
                    f"controllers.{name}: {driven[joint]} drives {joint} too. Add their laws in one function."
                )
    return checker.warnings


def _check_state_names(model: Model) -> None:
    """A state's name is a column, and a name in expressions."""
    taken = set(default_columns(model)[len(model.states) :]) if any("." in name for name in model.states) else set()
    for name in model.states:
        if name in FIXED_NAMES or name in model.parameters or name in taken:
            raise InputError(f'states.{name}: "{name}" has another meaning in expressions. Rename the state.')


def _check_names_of_nodes(model: Model) -> None:
    """The nodes and elements of a beam have names that no table shows."""
    taken = {name: beam for beam in model.beams for name, _ in model._beam_parts.of(beam)}
    for table, name, _ in model.parts() if taken else ():
        if name in taken:
            raise InputError(f'{table}.{name}: the name "{name}" is taken by a node of beams.{taken[name]}. Rename it.')


def _check_shapes_of(model: Model, pair: parts.Pair) -> None:
    if pair.shapes is None:
        return
    where = f"contact.pairs between {' and '.join(pair.between)}"
    for key in sorted(pair.model_fields_set - {"between", "shapes", "collide", "friction", "restitution"}):
        raise InputError(f"{where}: has both shapes and {key}. Give {key} to a pair that has no shapes.")
    for name, place in zip(pair.between, pair.shapes, strict=True):
        count = len(model.bodies[name].shape) if name in model.bodies else 0 if name in model.beams else 1
        if place >= count:
            raise InputError(f"{where}: {name} has {count} shape(s), so there is no shape {place}. Count from 0.")


def _check_named_pairs(model: Model) -> None:
    pairs = [pair for pair in model.contact.pairs if pair.name is not None] if model.contact else []
    taken = {name for _, name, _ in model.parts()} if pairs else set()
    for pair in pairs:
        name, where = str(pair.name), f'contact.pairs "{pair.name}"'
        if not name.strip() or name in taken or name.lower() in RESERVED:
            raise InputError(f"{where}: the name is empty, reserved or taken. Choose another.")
        taken.add(name)
        if pair.between[0] == pair.between[1] or set(pair.between) <= model.planes.keys():
            raise InputError(f"{where}: needs two different parts, of which at most one is a plane.")
        for owner in pair.between:
            body, particle = model._tables["bodies"].get(owner), model.particles.get(owner) or model.beams.get(owner)
            if (body and not body.colliding_shapes()) or (particle and not particle.collide):
                raise InputError(f"{where}: {owner} has no shape that collides. Give it one, or remove the name.")


def fixed_bodies(model: Model) -> set[str]:
    """Those that fixed joints weld to the ground, directly or through each other."""
    welded: dict[str, list[str]] = {}
    for joint in model.joints.values():
        if joint.welds and not any(name in model.particles for name in joint.between):
            first, second = joint.between
            welded.setdefault(first, []).append(second)
            welded.setdefault(second, []).append(first)
    found, waiting = {GROUND}, [GROUND]
    while waiting:
        reached = set(welded.get(waiting.pop(), ())) - found
        found |= reached
        waiting += reached
    return found - {GROUND}


def _check_fixed_shapes(model: Model) -> None:
    held = [(name, shape) for name, body in model.bodies.items() for shape in body.shape if not shape.may_move]
    fixed = fixed_bodies(model) if held else set()
    for name, shape in held:
        if name not in fixed:
            raise InputError(
                f"bodies.{name}.shape: a {shape.name} can't move. Add a fixed joint between ground and {name}."
            )


def contact_needs(model: Model) -> list[str]:
    """The parts of a model that only a contact method can honour."""
    needs = ["contact"] if model.contact is not None else []
    needs += [f"planes.{name}" for name in model.planes]
    if has_compliance(model):
        needs = [f"{a} with {b}, which has no stiffness" for a, b in itertools.islice(hard_pairs(model), 1)]
    for table, kinds in (("joints", model.joints), ("constraints", model.constraints)):
        needs += [f"{table}.{name}{what}" for name, part in kinds.items() for what in part.needs_contact()]
    return needs


def drivable_joints(model: Model) -> tuple[str, ...]:
    """Those that an effort can move."""
    return tuple(n for n, joint in model.joints.items() if joint.has_position and joint.motion is None)


def may_touch(model: Model) -> bool:
    """Whether it needs contact, or would once a joint reaches a limit."""
    return bool(contact_needs(model)) or any(joint.has_limits() for joint in model.joints.values())


class Checker:
    """The kinds see it as `parts.stages.Checking`."""

    def __init__(self, model: Model, parameters: Mapping[str, float]) -> None:
        self.model, self.parameters, self.dimensions = model, parameters, model.dimensions
        self.bodies, self.joints = model.bodies, model.joints
        self.particles: Mapping[str, object] = model.particles
        self.warnings: list[str] = []

    def check(self, where: str, part: parts.Part) -> None:
        if isinstance(part, parts.Joint) and self.dimensions == 2 and not part.in_plane:
            plane_joints = ", ".join(kind.name for kind in JOINTS if kind.in_plane)
            raise InputError(f"{where}: a {part.name} joint needs 3D. In 2D use: {plane_joints}.")
        values = checked_values(self.model, self.parameters, where, part)
        rules = rules_of(type(part))
        for key in sorted(key for key in values if rules[key].bounds is Bounds.RESISTING and values[key] < 0):
            self.warnings.append(f"{where}.{key} is negative, so it drives the motion instead of resisting it.")
        if isinstance(part, Typed):
            part.check_keys(where, self.dimensions)
            part.check(where, values, self)
        elif isinstance(part, parts.Body):
            self.check_body(where, part)
        elif isinstance(part, parts.Beam):
            self.check_beam(where, part, values)
        elif isinstance(part, parts.Probe):
            self.check_name(f"{where}.on", part.on)
            self.check_point(f"{where}.point", part.on, part.point)
        elif isinstance(part, parts.Particle) and values["mass"] == 0:
            raise InputError(f"{where}.mass: is zero, so nothing decides how the particle moves. Give it a mass.")

    def checked_values(self, where: str, part: parts.Part) -> dict[str, Datum]:
        return checked_values(self.model, self.parameters, where, part)

    def check_beam(self, where: str, beam: parts.Beam, values: Mapping[str, Datum]) -> None:
        if beam.section is not None:
            path = f"{where}.section"
            beam.section.check(path, self.checked_values(path, beam.section))
        self.warnings += beam.check(where, values, self.dimensions)

    def check_name(self, path: str, name: str) -> None:
        if (beam := name if name in self.model.beams else name.rpartition(".")[0]) in self.model.beams:
            nodes = self.model._beam_parts.nodes[beam]
            if name not in self.bodies and name not in self.particles:
                choice = f"Name {beam}.start, {beam}.end, or {nodes[0]} to {nodes[-1]}."
                raise InputError(f'{path}: "{name}" is no node of the beam. {choice}')
        if name != GROUND and name not in self.bodies and name not in self.particles:
            known = [*self.bodies, *self.particles, GROUND]
            raise InputError(f'{path}: there is no body or particle "{name}". {suggest(name, known)}')

    def check_point(self, path: str, name: str, point: Written) -> None:
        if name in self.particles and point is not None and any(x != 0 for x in point):
            raise InputError(f"{path}: {name} is a particle, which has no points but its own. Write zeros for it.")

    def check_between(self, where: str, between: Sequence[str], points: Written) -> None:
        for name, point in zip(between, points or (None, None), strict=True):
            self.check_name(f"{where}.between", name)
            self.check_point(f"{where}.points", name, point)
        aliases = self.model._beam_parts.aliases if self.model.beams else {}
        if len({aliases.get(name, name) for name in between}) == 1:
            raise InputError(f'{where}.between: joins "{between[0]}" to itself. Name two different bodies.')

    def check_on(self, where: str, name: str, point: Written = None, turns: bool = False) -> None:
        self.check_name(f"{where}.on", name)
        if name == GROUND:
            raise InputError(f"{where}.on: the ground doesn't move, so this has no effect. Name a body.")
        if turns and name in self.particles:
            raise InputError(f"{where}.on: {name} is a particle, which can't turn. Make it a body.")
        self.check_point(f"{where}.point", name, point)

    def check_scalar_joint(self, where: str, name: str) -> None:
        check_scalar(where, self.joints, name)

    def check_body(self, where: str, body: parts.Body) -> None:
        body.at_most_one(where, "mass", "density")
        body.at_most_one(where, "quaternion", "rpy")
        for key in ("shape", "visual"):
            for shape in getattr(body, key):
                self.check(f"{where}.{key}", shape)
        weighed = [shape.mass is not None or shape.density is not None for shape in body.shape]
        if body.mass is None and not (body.shape and (body.density is not None or all(weighed))):
            raise InputError(f"{where}: has no mass. Give it mass, or a shape and density.")
        if body.inertia is None and not body.shape:
            raise InputError(f"{where}: has no inertia. Give it a shape or inertia (0 for a point mass).")
        if body.mass is not None and body.inertia is None and any(weighed):
            raise InputError(f"{where}: both the body and a shape state a mass. State it on one or the other.")
        volumes = {shape.has_volume for shape, own in zip(body.shape, weighed, strict=True) if not own}
        if len(volumes) == 2 and (body.mass is None or body.inertia is None):
            raise InputError(f"{where}: a rod has no volume to share the mass by. Give each shape a mass of its own.")
        try:
            found = mass_properties(body, self.model.dimensions, lambda value: evaluate(value, self.parameters))
        except InputError as error:
            raise InputError(f"{where}.shape: {error}") from None
        if body.mass is None or body.inertia is None:
            self.warnings += [f"{where}.shape: {remark}" for shape in body.shape for remark in shape.mass_remarks()]
        if body.inertia is not None:
            self.check_inertia(f"{where}.inertia", found.inertia, body.check_inertia)

    def check_inertia(self, path: str, inertia: Mat, strict: bool) -> None:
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
