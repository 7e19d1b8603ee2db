"""MJCF geoms as shapes, and the mass of a body from its <inertial> or from those."""

import math
from typing import TypeVar

import numpy as np

from holonom.errors import InputError
from holonom.formats.importing import Importer, Keys, shape_keys
from holonom.formats.mjcf.copies import asset_name
from holonom.formats.mjcf.document import Document, choice
from holonom.formats.mjcf.meshes import MeshAsset, terrain
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.model.inertia import MassProperties, combine, placed
from holonom.names import suggest
from holonom.parts.registry import SHAPES
from holonom.parts.shapes.kind import Shape

_SIZES = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3, "mesh": 0}
_SIZES |= {"plane": 0, "hfield": 0, "sdf": 0}  # how many numbers of `size` each type needs
NO_MASS = MassProperties(0.0, alg.ZERO, alg.diagonal(alg.ZERO))


Value = TypeVar("Value")


def _plain(value: Value) -> Value:
    """A geom's keys are numbers already, with no expression to work out."""
    return value


class Geoms:
    def __init__(self, document: Document, importer: Importer) -> None:
        self.document = document
        self.importer, self.remark = importer, importer.remark
        self._assets = {(tag.tag, asset_name(tag)): tag for tag in document.entries("asset")}
        self._meshes: dict[Tag, MeshAsset] = {}

    def kind(self, geom: Tag) -> str:
        return choice(geom, "type", *_SIZES)

    def shape(self, geom: Tag, pose: Pose, body: str, is_fixed: bool) -> Keys:
        """Empty for a plane, and for what Holonom has no shape for."""
        kind, keys = self.kind(geom), Keys()
        if kind == "plane":
            return {}
        if geom.get("mesh") is not None:
            if kind != "mesh":
                self.remark("Primitives that are fitted to a mesh are taken as the mesh itself", body)
            keys = self._mesh(geom.read("size")).shape(pose)
        elif kind == "hfield" and is_fixed:
            keys = terrain(self._asset(geom.read("size"), "hfield"), self.document)
            keys = keys and shape_keys(pose, **keys)
        elif kind in ("box", "ellipsoid"):
            keys = shape_keys(pose, type=kind, size=alg.scale(2.0, self._size(geom)))
        elif _SIZES[kind]:
            radius, half, _ = self._size(geom)
            keys = shape_keys(pose, type=kind, radius=radius, length=None if kind == "sphere" else 2 * half)
        if not keys:
            self.remark("Geoms left out, since their shapes can't be read", body)
            geom.dismiss()
        return keys and keys | self._color(geom)

    def dismiss_spare_assets(self) -> None:
        """Those that no geom uses have no effect in MuJoCo either."""
        for (kind, _), tag in self._assets.items():
            if kind in ("mesh", "hfield", "model") and not tag.is_read:
                tag.dismiss()

    def _asset(self, geom: Tag, kind: str) -> Tag:
        if (kind, name := geom.text(kind)) not in self._assets:
            known = [other for own, other in self._assets if own == kind]
            raise geom.error(f'uses the {kind} "{name}", which <asset> doesn\'t have. {suggest(name, known)}')
        return self._assets[kind, name].read()

    def _mesh(self, geom: Tag) -> MeshAsset:
        if (asset := self._asset(geom, "mesh")) not in self._meshes:
            self._meshes[asset] = MeshAsset(asset, geom.text("mesh"), self.document, self.importer)
        return self._meshes[asset]

    def _color(self, geom: Tag) -> Keys:
        material = self._assets.get(("material", geom.get("material", "")), geom).read()
        color = geom.numbers("rgba", 4, material.numbers("rgba", 4, ()))
        return {"color": color} if color else {}

    def mass(
        self, body: Tag, name: str, inertial: tuple[Tag, Pose] | None, geoms: list[tuple[Tag, Keys]]
    ) -> MassProperties:
        """`inertial` comes with the offset of the <frame> elements around it."""
        compiler = self.document.compiler_of(body)
        source = choice(compiler, "inertiafromgeom", "auto", "true", "false")
        low, high = compiler.numbers("inertiagrouprange", 2, (0, 5))
        is_stated = inertial is not None and bool(inertial[0].attributes)
        found = self._stated(*inertial) if inertial and is_stated else NO_MASS
        for geom, _ in geoms:
            geom.read("mass", "density", "shellinertia")
        if source == "true" or (source == "auto" and not is_stated):
            counted = [(geom, keys) for geom, keys in geoms if low <= geom.number("group", 0.0) <= high]
            pieces = [piece for geom, keys in counted if (piece := self._weigh(geom, keys, name)).mass > 0]
            found = combine(pieces) if pieces else found
        least = compiler.number("boundinertia", 0.0)
        balance = compiler.get("balanceinertia") == "true"
        if least or balance:
            moments, axes = np.linalg.eigh(np.array(found.inertia))
            mended = np.maximum(moments, least)
            if balance and mended[0] + mended[1] < mended[2]:
                mended = np.full(3, mended.mean())
            found = found._replace(inertia=tuple(map(tuple, (axes * mended @ axes.T).tolist())))
        return found._replace(mass=max(found.mass, compiler.number("boundmass", 0.0)))

    def _stated(self, inertial: Tag, offset: Pose) -> MassProperties:
        pose = self.document.pose(inertial)
        pose = pose if offset == Pose() else offset @ pose
        if inertial.get("fullinertia") is None:
            rows = alg.diagonal(inertial.numbers("diaginertia", 3, alg.ZERO))
        else:
            xx, yy, zz, xy, xz, yz = inertial.numbers("fullinertia", 6)
            rows = ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))
        return MassProperties(
            inertial.number("mass"), pose.point, alg.rotate_tensor(alg.rotation_of(pose.quaternion), rows)
        )

    def _size(self, geom: Tag) -> alg.Vec:
        kind = self.kind(geom)
        size = (*geom.numbers("size", (1, 2, 3), ()), 0.0, 0.0, 0.0)[:3]
        if geom.get("fromto") is not None:
            ends = geom.numbers("fromto", 6)
            half = math.dist(ends[:3], ends[3:]) / 2
            size = (size[0], half, 0.0) if _SIZES[kind] == 2 else (size[0], size[0], half)
        if min(size[: _SIZES[kind]]) <= 0:
            raise geom.error(f"is a {kind}, so it needs {_SIZES[kind]} positive number(s) in size.")
        return size

    def _weigh(self, geom: Tag, keys: Keys, body: str) -> MassProperties:
        density = geom.number("density", 1000.0)
        if geom.number("mass", density) == 0 or self.kind(geom) in ("plane", "hfield"):
            return NO_MASS
        if not keys:
            raise geom.error(f"gives {body} its mass, but its shape can't be read. Give the body an <inertial>.")
        if geom.get("shellinertia") == "true":
            self.remark("Shells are taken as solids", body)
        shape = SHAPES.make("geom", keys)
        solid = self._solid(geom, shape)
        return placed(shape, solid, geom.number("mass", density * solid.mass), _plain)

    def _solid(self, geom: Tag, shape: Shape) -> MassProperties:
        try:
            return shape.solid(3, _plain) if geom.get("mesh") is None else self._mesh(geom).solid
        except InputError as error:
            raise geom.error(f"gives its body mass, but {error}") from None
