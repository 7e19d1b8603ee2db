"""An MJCF file as release 0.1 read it. A snapshot of that release holds the hash and the state of that model.

Each class overrides what is read in another way today. The hash covers every digit, and the order of the parts.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from holonom.formats.importing import Keys
from holonom.formats.mjcf.actuators import Actuators
from holonom.formats.mjcf.contact import Owner, Surfaces
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.equalities import Equalities
from holonom.formats.mjcf.geoms import Geoms
from holonom.formats.mjcf.joints import Joints
from holonom.formats.mjcf.meshes import MeshAsset
from holonom.formats.mjcf.reader import Reader
from holonom.formats.mjcf.skeleton import Carrier, Line, Site, Skeleton, combination
from holonom.formats.xml_files import Outline, Tag, from_outline
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.linalg.pose import Pose
from holonom.model.fingerprint import digest
from holonom.model.inertia import MassProperties
from holonom.model.model import Model
from holonom.names import GROUND
from holonom.parts.shapes.kind import Shape
from holonom.parts.shapes.mesh_files import Moments

_ELEMENTS = {"attach", "replicate", "pair", "sensor"}  # that it left out
_ATTRIBUTES = {"inheritrange", "springdamper", "mpos", "mquat"}
_KEPT_THEIR_NUMBER = {"spatial", "intvelocity", "damper", "cylinder"}  # by which the unnamed ones after them go


def as_released(outline: Outline, keyframe: str | int | None, imported: Model, model: Model) -> Model:
    """`model` is `imported` with whatever the user has changed since, and the result has the same changes."""
    root = from_outline(outline)
    _leave_out(root)
    released = _Reader(Document(root), keyframe).read()
    twin = model.copy()
    twin.notes, twin._imported, twin._released = [], released._imported, None
    twin._tables = released._tables
    for table, entries in model._tables.items():
        before, own = imported._tables[table], twin._tables[table]
        for name in before.keys() - entries.keys():
            own.pop(name, None)
        for name, entry in entries.items():
            if name not in before or (table == "parameters" and name in own):
                own[name] = entry
            elif name in own and entry is not before[name]:
                twin._restate(table, name, _changes(before[name].stated(), entry.stated()))
    twin._contact = released.contact
    if model.contact is not None and model.contact is not imported.contact:
        twin.set_contact(**_changes(imported.contact.stated() if imported.contact else {}, model.contact.stated()))
    twin._changed()
    return twin


def _changes(before: Keys, after: Keys) -> Keys:
    return {key: after.get(key) for key in before | after if digest(before.get(key)) != digest(after.get(key))}


def _leave_out(root: Tag) -> None:
    for tag in root.walk():
        tag.attributes = {key: value for key, value in tag.attributes.items() if key not in _ATTRIBUTES}
        tag.children = [child for child in tag.children if child.tag not in _ELEMENTS]
        if tag.tag in _KEPT_THEIR_NUMBER or "tendon1" in tag.attributes:
            tag.tag = "unknown"
        elif tag.tag == "position":
            tag.attributes.setdefault("timeconst", "0")  # it didn't pass from a class


class _Geoms(Geoms):
    def shape(self, geom: Tag, pose: Pose, body: str, is_fixed: bool) -> Keys:
        if geom.get("mesh") is not None:
            asset = self._asset(geom, "mesh")
            if asset.get("file") is None or asset.get("refpos") or asset.get("refquat"):
                return {}
        keys = super().shape(geom, pose, body, is_fixed=False)
        return keys | {"type": "box"} if keys.get("type") == "ellipsoid" else keys

    def _solid(self, geom: Tag, shape: Shape) -> MassProperties:
        solid = super()._solid(geom, shape)
        if geom.get("mesh") is not None:
            return _mesh_solid(self._mesh(geom))
        if self.kind(geom) != "ellipsoid":
            return solid
        # Beside its box, an ellipsoid has π/6 of the volume and 3/5 of the inertia for each unit of mass.
        return MassProperties(solid.mass * math.pi / 6, alg.ZERO, tuple(alg.scale(0.6, row) for row in solid.inertia))


def _mesh_solid(asset: MeshAsset) -> MassProperties:
    """By trimesh alone. One that isn't closed counts as its hull."""
    import trimesh

    mesh = trimesh.load_mesh(str(asset.file))
    mesh.merge_vertices(merge_tex=True, merge_norm=True)
    if asset.way == "convex" or not (mesh.is_watertight and mesh.is_winding_consistent and mesh.volume):
        mesh = mesh.convex_hull
    inertia = mesh.moment_inertia / mesh.volume
    spread = np.trace(inertia) / 2 * np.eye(3) - inertia
    return Moments(abs(float(mesh.volume)), mesh.center_mass.tolist(), spread.tolist()).solid(asset.scale)


class _Joints(Joints):
    def _cross_ball(self, carrier: Carrier, joint: Tag, kind: str, pivot: Pose) -> tuple[Keys, Keys]:
        _, velocities = super()._cross_ball(carrier, joint, kind, pivot)
        return {}, velocities if kind == "free" else {}

    def _add_ball(self, joint: Tag, wanted: str, keys: Keys) -> str:
        """Its damping was a torque on each side."""
        name = self.importer.add("joints", wanted, joint, keys | {"type": "ball"})
        damping = self.document.coefficients(joint, "damping", "damper")[0]
        ends = [(sign, body) for sign, body in zip((1.0, -1.0), keys["between"][::-1], strict=True) if body != GROUND]
        for side, on in ends if damping else ():
            value = [combination((-damping * side * sign, f"`{body}`.w{k}") for sign, body in ends) for k in "xyz"]
            self.importer.add("forces", f"{wanted}_damping", joint, {"type": "torque", "on": on, "value": value}, False)
        return name


class _Actuators(Actuators):
    def _fault(self, tag: Tag) -> str:
        is_plain = tag.get("dyntype", "none") == "none" and tag.get("gaintype", "fixed") == "fixed"
        is_spatial = tag.get("site") is not None or tag.get("joint") in self.skeleton.frees
        return super()._fault(tag) if is_plain and not is_spatial else "release 0.1 didn't read them"

    def _damping(self, name: str, moved: list[tuple[float, Line]], stiffness: float, ratio: float) -> float:
        return 0.0


class _Equalities(Equalities):
    def _in_plane(self, name: str, first: Site, second: Site) -> Vec:
        return second.local.point


class _Surfaces(Surfaces):
    """It decided by bodies, each with the masks of all its geoms and the friction of its roughest."""

    def add(self, geom: Tag, offset: Pose, body: str, carrier: Carrier, place: int | None) -> None:
        super().add(geom, offset, body, carrier, 0 if self.collides(geom) else None)

    def _state_frictions(self, owner: Owner) -> None:
        model = self.importer.model
        model.update("planes" if owner.name in model.planes else "bodies", owner.name, {"friction": _friction(owner)})

    def _rules(self, skeleton: Skeleton) -> Iterator[Keys]:
        known = [pair for pair in self.excluded if pair <= skeleton.bodies.keys()]
        excluded = {frozenset(skeleton.bodies[name].name for name in pair) for pair in known}
        for one, other in itertools.combinations(self.owners.values(), 2):
            between = [one.name, other.name]
            meet = any(x.against(y) is not None for x in one.surfaces for y in other.surfaces)
            if not meet or frozenset(between) in excluded:
                yield {"between": between, "collide": False}
            elif _friction(one) != _friction(other):
                yield {"between": between, "friction": max(_friction(one), _friction(other))}


def _friction(owner: Owner) -> float:
    return max(surface.own_friction for surface in owner.surfaces)


class _Reader(Reader):
    geom_reader, joint_reader, surface_reader = _Geoms, _Joints, _Surfaces
    actuator_reader, equality_reader = _Actuators, _Equalities

    def _counterweight(self, body: str, share: float) -> Keys:
        part = self.model.bodies[body]
        if not self.model.gravity:
            return {}
        lift = alg.scale(-share * part.mass, self.model.gravity)
        return {"type": "force", "on": body, "point": part.center_of_mass, "value": lift}
