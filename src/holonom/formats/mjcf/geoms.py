"""MJCF geoms as shapes, and the mass of a body from its <inertial> or from those."""

import math
import os
from pathlib import Path
from typing import TypeVar

import numpy as np

from holonom.errors import InputError
from holonom.formats.importing import Importer, Keys, shape_keys
from holonom.formats.mjcf.document import Document, choice
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.model.inertia import MassProperties, combine, placed
from holonom.names import suggest
from holonom.parts.registry import SHAPES
from holonom.parts.shapes.height_files import read_heights
from holonom.parts.shapes.mesh import Mesh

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
        self.remark = importer.remark
        compiler = document.compiler
        meshes = [document.with_defaults(tag) for tag in document.merged("asset").all("mesh")]
        self.meshes = {tag.get("name", Path(tag.get("file", "")).stem): tag for tag in meshes}
        self.fields = {
            tag.get("name", Path(tag.get("file", "")).stem): tag for tag in document.merged("asset").all("hfield")
        }
        self.folder = document.root.file.parent / compiler.get("meshdir", compiler.get("assetdir", ""))

    def kind(self, geom: Tag) -> str:
        return choice(geom, "type", *_SIZES)

    def shape(self, geom: Tag, pose: Pose, body: str) -> Keys:
        """Empty if Holonom has no such shape."""
        kind = self.kind(geom)
        color = geom.numbers("rgba", 4, ()) or None
        if geom.get("mesh") is not None:
            if kind != "mesh":
                self.remark("Primitives that are fitted to a mesh are taken as the mesh itself", body)
            return self._mesh(geom, pose, body)
        if kind in ("plane", "hfield", "sdf", "mesh"):
            return {}
        size = self._size(geom)
        keys = {"radius": size[0]} if kind == "sphere" else {"radius": size[0], "length": 2 * size[1]}
        if kind == "ellipsoid":
            self.remark("Ellipsoids have their true inertia, but the shape of their box", body)
        if kind in ("box", "ellipsoid"):
            return shape_keys(pose, type="box", size=alg.scale(2.0, size), color=color)
        return shape_keys(pose, type=kind, color=color, **keys)

    def terrain(self, geom: Tag, pose: Pose) -> Keys:
        """A height field. MuJoCo stretches its heights from 0 to size[2]. Empty if they aren't in the file or a PNG."""
        if (name := geom.text("hfield")) not in self.fields:
            raise geom.error(f'uses the hfield "{name}", which <asset> doesn\'t have. {suggest(name, self.fields)}')
        asset = self.fields[name]
        if asset.get("file", "").lower().endswith(".png"):
            try:
                heights = read_heights(str(self.folder / asset.text("file").replace("\\", "/")))
            except InputError:
                return {}
        elif asset.get("elevation") is not None:
            rows, columns = int(asset.number("nrow")), int(asset.number("ncol"))
            heights = np.reshape(asset.numbers("elevation", rows * columns), (rows, columns))[::-1]
        else:
            return {}
        half_x, half_y, top, _ = asset.numbers("size", 4)
        heights = (heights - heights.min()) * top / (np.ptp(heights) or 1.0)
        color = geom.numbers("rgba", 4, ()) or None
        return shape_keys(pose, type="heightfield", heights=heights, size=(2 * half_x, 2 * half_y), color=color)

    def mass(self, body: Tag, name: str, geoms: list[tuple[Tag, Keys]]) -> MassProperties:
        compiler, inertial = self.document.compiler, body.first("inertial")
        source = choice(compiler, "inertiafromgeom", "auto", "true", "false")
        low, high = compiler.numbers("inertiagrouprange", 2, (0, 5))
        found = self._stated(inertial) if inertial.attributes else NO_MASS
        if source == "true" or (source == "auto" and not inertial.attributes):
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

    def _stated(self, inertial: Tag) -> MassProperties:
        pose = self.document.pose(inertial)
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

    def _mesh(self, geom: Tag, pose: Pose, body: str) -> Keys:
        if (name := geom.text("mesh")) not in self.meshes:
            raise geom.error(f'uses the mesh "{name}", which <asset> doesn\'t have. {suggest(name, self.meshes)}')
        asset = self.meshes[name]
        if asset.get("file") is None or asset.get("refpos") or asset.get("refquat"):
            self.remark("Meshes left out, since they have no file, or have refpos or refquat", body)
            return {}
        file = Path(asset.text("file").replace("\\", "/"))
        path = os.path.abspath(self.folder / (file.name if self.document.compiler.get("strippath") == "true" else file))
        if not os.path.isfile(path):
            self.remark("Meshes that were not found", asset.text("file"))
        color = geom.numbers("rgba", 4, ()) or None
        scale = asset.numbers("scale", 3, ()) or None
        return shape_keys(pose, type="mesh", file=path, scale=scale, convex=True, color=color)

    def _weigh(self, geom: Tag, keys: Keys, body: str) -> MassProperties:
        density = geom.number("density", 1000.0)
        if geom.number("mass", density) == 0 or self.kind(geom) in ("plane", "hfield"):
            return NO_MASS
        if not keys:
            raise geom.error(f"gives {body} its mass, but its shape can't be read. Give the body an <inertial>.")
        if geom.get("shellinertia") == "true":
            self.remark("Shells are taken as solids", body)
        shape = SHAPES.make("geom", keys)
        solid = self._mesh_solid(geom, shape) if isinstance(shape, Mesh) else shape.solid(3, _plain)
        if self.kind(geom) == "ellipsoid":
            # Beside its box, an ellipsoid has π/6 of the volume and 3/5 of the inertia for each unit of mass.
            solid = MassProperties(solid.mass * math.pi / 6, alg.ZERO, tuple(alg.scale(0.6, r) for r in solid.inertia))
        return placed(shape, solid, geom.number("mass", density * solid.mass), _plain)

    def _mesh_solid(self, geom: Tag, shape: Mesh) -> MassProperties:
        way = self.meshes[geom.text("mesh")].get("inertia", "legacy")
        try:
            hull = shape.solid(3, _plain, hull=True)
        except InputError as error:
            raise geom.error(f"gives its body mass, but {error}") from None
        try:
            exact = hull if way == "convex" else shape.solid(3, _plain)
        except InputError:
            self.remark("Meshes that aren't closed have the mass of their convex hull", geom.text("mesh"))
            return hull
        if way != "convex" and shape.mass_remarks():
            self.remark("Meshes that were repaired to be weighed, or whose solids overlap", geom.text("mesh"))
        if way == "shell" or (way == "legacy" and exact.mass < 0.999 * hull.mass):
            self.remark(f'Meshes with inertia="{way}" have that of the exact solid', geom.text("mesh"))
        return exact
