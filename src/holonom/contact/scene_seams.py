"""Which of a scene's fixed shapes touch each other, and which of their faces continue each other in one plane."""

import itertools

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.collision.records import PLANE, POLYTOPES, Scene
from holonom.collision.seams import mend_seams
from holonom.collision.surface_records import ALONE, SURFACE, Seams
from holonom.contact.scene_surfaces import corners_of
from holonom.equations.mechanism import Mechanism
from holonom.equations.topology import Components
from holonom.linalg.pattern import offsets

_FLUSH = 1e-6  # of a shape's size, or of a typical part's; and in rad


def seams_of(scene: Scene, fixed: np.ndarray, mechanism: Mechanism) -> Seams:
    """Among the shapes that are `fixed`, in their poses as written."""
    placed = np.flatnonzero(fixed & np.isin(scene.kind[: scene.shapes], (PLANE, *POLYTOPES, SURFACE))).tolist()
    frames = {shape: _world_frame(scene, shape, mechanism) for shape in placed}
    tolerance = _FLUSH * np.maximum(scene.reach[: scene.shapes], mechanism.length)
    neighbours = _neighbours(scene, frames, tolerance)
    if not any(neighbours):
        return Seams()
    seams = Seams(mend=compiled(mend_seams), tolerance=tolerance, neighbours=list(itertools.chain(*neighbours)))
    seams.neighbour_start = offsets(np.array([len(own) for own in neighbours]))
    faces = [_faces(scene, shape, frames.get(shape)) for shape in range(scene.shapes)]
    seams.face_start = offsets(np.array([len(own) for own in faces]))
    seams.leader = _leaders(faces, seams.face_start, neighbours, tolerance)
    return seams


def is_continued(seams: Seams, shape: int) -> bool:
    """Whether a body could pass from a face of this shape to that of another, and meet no edge."""
    return bool(seams.mend and (seams.leader[seams.face_start[shape] : seams.face_start[shape + 1]] != ALONE).any())


def _world_frame(scene: Scene, shape: int, mechanism: Mechanism) -> np.ndarray:
    """(4, 3): its origin and its axes."""
    node = mechanism.nodes[scene.node[shape]]
    frame = scene.local.reshape(-1, 4, 3)[shape] @ np.transpose(node.rotation)
    frame[0] += node.to_world(node.center)
    return frame


def _neighbours(scene: Scene, frames: dict[int, np.ndarray], tolerance: np.ndarray) -> list[list[int]]:
    """For each solid, the planes that it reaches, and the polytopes whose bounding boxes meet its own."""
    solids = np.array([shape for shape in frames if shape >= scene.planes], int)
    corners = [frames[shape][0] + corners_of(scene, shape) @ frames[shape][1:] for shape in solids]
    slack = 2 * tolerance[solids, None]
    low = np.reshape([own.min(axis=0) for own in corners], (-1, 3)) - slack
    high = np.reshape([own.max(axis=0) for own in corners], (-1, 3)) + slack
    planes, is_polytope = scene.local.reshape(-1, 4, 3)[: scene.planes], scene.kind[solids] != SURFACE
    neighbours: list[list[int]] = [[] for _ in range(scene.shapes)]
    for k, shape in enumerate(solids):
        lowest = np.einsum("pck,pk->pc", corners[k] - planes[:, :1], planes[:, 3]).min(axis=1)
        meets = ((low <= high[k]) & (high >= low[k])).all(axis=1) & is_polytope & (solids != shape)
        neighbours[shape] = np.flatnonzero(lowest <= slack[k]).tolist() + solids[meets].tolist()
    return neighbours


def _faces(scene: Scene, shape: int, frame: np.ndarray | None) -> np.ndarray:
    """(faces, 4): n and d, with n · x = d in the world. A surface has none, nor has a shape that isn't placed."""
    if frame is None or scene.kind[shape] == SURFACE:
        return np.zeros((0, 4))
    planes = np.array([[0.0, 0.0, 1.0, 0.0]])
    if scene.kind[shape] != PLANE:
        start, hull = scene.hulls.face_start, scene.hull[shape]
        planes = scene.hulls.planes.reshape(-1, 4)[start[hull] : start[hull + 1]]
    normals = planes[:, :3] @ frame[1:]
    return np.column_stack([normals, planes[:, 3] + normals @ frame[0]])


def _leaders(
    faces: list[np.ndarray], face_start: np.ndarray, neighbours: list[list[int]], tolerance: np.ndarray
) -> np.ndarray:
    """See `Seams.leader`."""
    from scipy.spatial import KDTree

    owner = np.repeat(np.arange(len(faces)), np.diff(face_start))
    in_tolerances = np.concatenate(faces) / [_FLUSH, _FLUSH, _FLUSH, tolerance[owner].max()]
    # Faces of one plane share a number, so that only neighbours need to be compared.
    distinct, plane = np.unique(np.rint(8 * in_tolerances) / 8, axis=0, return_inverse=True)
    alike = Components(len(distinct))
    for one, other in KDTree(distinct).query_pairs(1.0):
        alike.join(one, other)
    face_in = [dict[int, int]() for _ in faces]
    for face, number in enumerate(plane.ravel().tolist()):
        face_in[owner[face]][alike.find(number)] = face
    floors = Components(len(owner))
    for shape, own in enumerate(neighbours):
        for neighbour in own:
            for shared in face_in[shape].keys() & face_in[neighbour].keys():
                floors.join(face_in[shape][shared], face_in[neighbour][shared])
    roots = [floors.find(face) for face in range(len(owner))]
    _, first, floor, size = np.unique(roots, return_index=True, return_inverse=True, return_counts=True)
    return np.where(size[floor] > 1, owner[first[floor]], ALONE)
