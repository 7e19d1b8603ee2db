"""The meshes and the height fields among an MJCF file's assets."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np

from holonom.errors import InputError
from holonom.formats.files import read_bytes
from holonom.formats.importing import Importer, Keys, direction, shape_keys
from holonom.formats.mjcf.document import Document
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.parts.shapes import surface
from holonom.parts.shapes.height_files import read_heights
from holonom.parts.shapes.hull import spans_a_volume
from holonom.parts.shapes.kind import MassProperties
from holonom.parts.shapes.mesh_files import mesh_file, moments_of
from holonom.parts.shapes.repair import NoSolid, repaired


class MeshAsset:
    """MuJoCo takes refpos from each vertex, then undoes refquat, and then scales."""

    def __init__(self, tag: Tag, name: str, document: Document, importer: Importer) -> None:
        self.tag, self.name, self.remark = tag.read(), name, importer.remark
        self.file = None if tag.get("file") is None else document.asset_file(tag)
        self.way = tag.get("inertia", "legacy")  # of weighing it
        self.scale = tag.numbers("scale", 3, (1.0, 1.0, 1.0))
        turn = direction(tag, "refquat", tag.numbers("refquat", 4, alg.NO_TURN))
        self.back = Pose(tag.numbers("refpos", 3, alg.ZERO), turn).inverse()
        # A shape stretches its file before it turns it, so it can't do the two the other way round.
        self.is_listed = self.file is None or (turn != alg.NO_TURN and len(set(self.scale)) > 1)

    def shape(self, pose: Pose) -> Keys:
        """Empty if it has neither a file nor vertices."""
        if self.file is None and self.tag.get("vertex") is None:
            return {}
        if self.is_listed:
            return shape_keys(pose, type="hull", vertices=surface.hull_of(self._triangles.vertices).vertices)
        if not os.path.isfile(str(self.file)):
            self.remark("Meshes that were not found", self.tag.text("file"))
        if self.back != Pose():
            pose = pose @ self.back._replace(
                point=tuple(k * x for k, x in zip(self.scale, self.back.point, strict=True))
            )
        return shape_keys(
            pose, type="mesh", file=self.file, scale=self.tag.numbers("scale", 3, ()) or None, convex=True
        )

    @cached_property
    def solid(self) -> MassProperties:
        """As `Shape.solid` gives it."""
        hull, exact, is_repaired = self._listed_solids() if self.is_listed else self._solids_of_file()
        if self.way == "convex":
            return hull
        if exact is None:
            self.remark("Meshes that aren't closed have the mass of their convex hull", self.name)
            return hull
        if is_repaired:
            self.remark("Meshes that were repaired to be weighed, or whose solids overlap", self.name)
        if self.way == "shell" or (self.way == "legacy" and exact.mass < 0.999 * hull.mass):
            self.remark(f'Meshes with inertia="{self.way}" have that of the exact solid', self.name)
        return exact

    def _solids_of_file(self) -> tuple[MassProperties, MassProperties | None, bool]:
        mesh = mesh_file(str(self.file))
        hull = mesh.hull_moments.solid(self.scale)
        if self.way == "convex" or mesh.solid is None:
            return hull, None, False
        return hull, mesh.moments.solid(self.scale), bool(mesh.mass_remarks)

    def _listed_solids(self) -> tuple[MassProperties, MassProperties | None, bool]:
        vertices, faces = self._triangles
        hull = moments_of(surface.hull_of(vertices)).solid()
        if not len(faces):
            return hull, hull, False
        try:
            closed = repaired(surface.welded(vertices, faces))
        except NoSolid:
            return hull, None, False
        return hull, moments_of(closed.surface).solid(), closed.had_holes

    @cached_property
    def _triangles(self) -> surface.Triangles:
        tag = self.tag
        if self.file is not None:
            try:
                vertices, faces = mesh_file(self.file).written
            except InputError as error:
                raise tag.error(f"needs its vertices for refquat and scale, but {error}") from None
        else:
            vertices = np.reshape(tag.numbers("vertex", range(12, 10**9, 3)), (-1, 3))
            faces = np.reshape(tag.numbers("face", range(0, 10**9, 3), ()), (-1, 3)).astype(np.int64)
        if not spans_a_volume(vertices) or faces.min(initial=0) < 0 or faces.max(initial=0) >= len(vertices):
            raise tag.error("is flat, or has faces whose vertices are missing. Correct vertex and face.")
        moved = vertices @ np.array(alg.rotation_of(self.back.quaternion)).T + self.back.point
        return surface.Triangles(moved, faces).scaled(self.scale)


def terrain(asset: Tag, document: Document) -> Keys:
    """MuJoCo stretches the heights from 0 to size[2]. Empty if they can't be read, or are to be set by a program."""
    asset.read("nrow", "ncol")
    half_x, half_y, top, _ = asset.numbers("size", 4)
    if asset.get("file") is not None:
        try:
            heights = _heights_in(document.asset_file(asset))
        except InputError:
            return {}
    elif asset.get("elevation") is not None:
        rows, columns = int(asset.number("nrow")), int(asset.number("ncol"))
        heights = np.reshape(asset.numbers("elevation", rows * columns), (rows, columns))[::-1]
    else:
        return {}
    heights = (heights - heights.min()) * top / (np.ptp(heights) or 1.0)
    return {"type": "heightfield", "heights": heights, "size": (2 * half_x, 2 * half_y)}


def _heights_in(file: str) -> np.ndarray:
    """A PNG, or MuJoCo's own format: the counts of rows and columns as int32, and then the heights as float32."""
    if file.lower().endswith(".png"):
        return read_heights(file)
    data = read_bytes(Path(file))
    rows, columns = (int.from_bytes(data[at : at + 4], "little") for at in (0, 4))
    if min(rows, columns) < 2 or len(data) != 8 + 4 * rows * columns:
        raise InputError(f"{file} is not a height field.")
    return np.frombuffer(data, "<f4", offset=8).reshape(rows, columns).astype(float)
