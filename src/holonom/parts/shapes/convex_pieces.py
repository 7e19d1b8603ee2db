"""A concave mesh as convex pieces, by CoACD (Wei, Liu, Ling and Su 2022), cached by the mesh's content."""

import hashlib
import io
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from holonom.codegen import cache
from holonom.parts.shapes.mesh_files import MeshFile
from holonom.parts.shapes.repair import winding_number
from holonom.parts.shapes.surface import Triangles, hull_of, is_flat

# The threshold is the concavity that a piece may keep, in halves of the mesh's size. The search is shallower than
# CoACD's default, and so several times quicker.
_SETTINGS = {"threshold": 0.04, "mcts_nodes": 10, "mcts_iterations": 40, "mcts_max_depth": 2, "seed": 0}
_SAMPLES = 1500  # on the pieces, at which the error is measured


class Split(NamedTuple):
    pieces: list[Triangles]
    error: float  # the farthest that the pieces were found to stand out from the mesh, in m before any scale


@lru_cache(maxsize=128)
def split(mesh: MeshFile) -> Split:
    """Raises an ImportError if the pieces are not in the cache and CoACD is not installed."""
    surface = mesh.surface if mesh.solid is None else mesh.solid.surface
    content = surface.vertices.tobytes() + surface.faces.tobytes()
    key = hashlib.sha256(f"convex pieces {_SETTINGS}".encode() + content).hexdigest()
    if stored := cache.read(key):
        error, *corners = np.load(io.BytesIO(stored)).values()
        return Split([hull_of(points) for points in corners], float(error))
    corners = _corners_of_pieces(surface, is_closed=mesh.solid is not None)
    pieces = [hull_of(points) for points in corners]
    error = _error(surface, pieces, is_closed=mesh.solid is not None)
    stream = io.BytesIO()
    np.savez(stream, error, *corners)
    cache.write(key, stream.getvalue())
    return Split(pieces, error)


def _corners_of_pieces(surface: Triangles, is_closed: bool) -> list[np.ndarray]:
    """An open surface is first given a thickness, by CoACD's voxels."""
    import coacd

    coacd.set_log_level("off")
    mesh = coacd.Mesh(surface.vertices, surface.faces)
    found = coacd.run_coacd(mesh, preprocess_mode="auto" if is_closed else "on", **_SETTINGS)
    corners = [vertices for vertices, faces in found if len(vertices) > 3 and not is_flat(Triangles(vertices, faces))]
    # Its threads finish in any order.
    return sorted(corners, key=lambda points: points.mean(axis=0).tolist())


def _error(surface: Triangles, pieces: list[Triangles], is_closed: bool) -> float:
    from scipy.spatial import KDTree
    from trimesh.triangles import closest_point

    rng = np.random.default_rng(0)
    points, _ = _scattered(np.vstack([piece.vertices[piece.faces] for piece in pieces]), _SAMPLES, rng)
    triangles = surface.vertices[surface.faces]
    marks, face_of_mark = _scattered(triangles, 50 * _SAMPLES, rng)
    near_faces = face_of_mark[KDTree(marks).query(points, k=8)[1]]
    offsets = [closest_point(triangles[faces], points) - points for faces in near_faces.T]
    distances = np.linalg.norm(offsets, axis=2).min(axis=0)
    for k in np.argsort(-distances):
        if not is_closed or winding_number(surface, points[k]) < 0.5:
            return float(distances[k])
    return 0.0


def _scattered(triangles: np.ndarray, count: int, rng: "np.random.Generator") -> tuple[np.ndarray, np.ndarray]:
    """Points that lie evenly on triangles, (triangles, 3, 3), and the triangle of each."""
    areas = np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1)
    chosen = rng.choice(len(triangles), count, p=areas / areas.sum())
    return np.einsum("ij,ijk->ik", rng.dirichlet((1, 1, 1), count), triangles[chosen]), chosen
