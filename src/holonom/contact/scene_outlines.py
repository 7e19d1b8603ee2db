"""The outlines of a plane model that has polygons, laid out for the collision kernels."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.collision import outline_tree
from holonom.collision.outline_records import DEEPEST_TREE, MOST_TOUCHES, OUTLINE, Outlines, Touches
from holonom.collision.outline_tree import Loop, Tree
from holonom.collision.outlines import collide_outlines
from holonom.collision.records import BOX, PLANE, ROUND, Scene
from holonom.contact.colliders import Collider
from holonom.parts.shapes.kind import Geometry
from holonom.parts.shapes.outline import Outline, flattened, pieces

_MOST_SLOTS = 509  # a prime, so that few pairs share one
_X_AXIS, _Z_AXIS = 3, 9  # within a frame


def reach_and_thickness(geometry: Geometry) -> tuple[float, float]:
    """A polygon's bounding radius about its origin, and its area over its perimeter, which is half a strip's width."""
    tree = _polygon(geometry)
    leaves = tree.left < 0
    ends = np.abs(tree.cubic[leaves, 0]).max()
    reach = (np.abs(tree.center) + tree.radius)[leaves].max() if geometry.smooth else ends
    chains = [flattened(outline, geometry.smooth)[0] @ [1, 1j] for outline in geometry.outlines]
    whole, *holes = (abs(_area(chain)) for chain in chains)
    return float(reach), float((whole - sum(holes)) / sum(np.abs(chain - np.roll(chain, 1)).sum() for chain in chains))


def outlines_of(scene: Scene, colliders: Sequence[Collider]) -> Outlines | None:
    """For a scene whose shapes are its planes and these colliders. None if it has no polygon."""
    kinds, sizes = scene.kind[: scene.shapes], scene.size.reshape(-1, 3)[: scene.shapes]
    if OUTLINE not in kinds:
        return None
    geometries = [None] * scene.planes + [collider.geometry for collider in colliders]
    numbers: dict[Geometry | None, int] = {}
    trees: list[Tree] = []
    for kind, size, geometry in zip(kinds, sizes, geometries, strict=True):
        if geometry not in numbers:
            numbers[geometry] = len(trees)
            is_polygon = geometry is not None and kind == OUTLINE
            trees.append(_polygon(geometry) if is_polygon else _plain(kind, size, 4 * scene.reach.max()))
    outlines = Outlines(collide=compiled(collide_outlines), slots=min(scene.shapes**2, _MOST_SLOTS))
    outlines.trees, roots = outline_tree.pack(trees)
    outlines.root = roots[[numbers[geometry] for geometry in geometries]]
    is_round = kinds == ROUND
    # A plane's normal and a segment lie along z, which is then in the model's plane.
    z_is_upright = np.abs(scene.local[: scene.shapes, _Z_AXIS + 2]) > 0.5
    outlines.along = np.where(z_is_upright, _X_AXIS, _Z_AXIS)
    outlines.skin = np.where(is_round, sizes[:, 0] + sizes[:, 2], 0.0)
    outlines.is_solid = (kinds == BOX) | (kinds == OUTLINE)
    outlines.is_smooth = np.array([geometry is not None and geometry.smooth for geometry in geometries])
    outlines.found, outlines.tracks = _touches(1), _touches(outlines.slots)
    outlines.stack, outlines.near_stack = np.zeros(4 * DEEPEST_TREE), np.zeros(DEEPEST_TREE)
    return outlines


def _plain(kind: int, size: np.ndarray, plane_length: float) -> Tree:
    """Of a plane, a box or a round shape."""
    if kind == PLANE:
        return outline_tree.tree_of([outline_tree.lone_side(plane_length)])
    x, y, _ = size
    if kind == BOX:
        corners = [complex(x, y), complex(-x, y), complex(-x, -y), complex(x, -y)]
    else:
        corners = [complex(-y), complex(y)] if y else [0j]
    return outline_tree.tree_of([outline_tree.straight_loop(np.array(corners))])


@lru_cache(maxsize=64)
def _polygon(geometry: Geometry) -> Tree:
    loops = [_loop(outline, geometry.smooth, is_hole=k > 0) for k, outline in enumerate(geometry.outlines)]
    return outline_tree.tree_of(loops)


def _loop(outline: Outline, smooth: bool, is_hole: bool) -> Loop:
    """With the solid on its left: counter-clockwise, or clockwise around a hole."""
    if (_area(flattened(outline, smooth)[0] @ [1, 1j]) < 0) != is_hole:
        outline = outline[::-1]
    cubics = pieces(outline, smooth)
    return outline_tree.curved_loop(cubics) if smooth else outline_tree.straight_loop(cubics[:, 0])


def _area(corners: np.ndarray) -> float:
    """Positive if they run counter-clockwise."""
    arms = corners - corners[0]
    return float((arms.conj() * np.roll(arms, -1)).imag.sum() / 2)


def _touches(pairs: int) -> Touches:
    touches = Touches(pair=np.zeros(pairs), count=np.zeros(pairs))
    for name in ("point", "normal", "gap", "pieces", "label"):
        setattr(touches, name, np.zeros(MOST_TOUCHES * pairs))
    return touches
