"""The pairs of a scene: their list, the shapes' bounding capsules, and the robots whose overlaps are left out."""

from collections.abc import Sequence

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.codegen.structs import invoke
from holonom.collision.left_out import find_left_out
from holonom.collision.pair_list import select_pairs
from holonom.collision.pair_records import CAPSULE_SIZE, NO_ENTRY, NO_ROBOT, LeftOut, PairList
from holonom.collision.records import CYLINDER, POLYTOPES, ROUND, Scene
from holonom.contact.colliders import Collider
from holonom.contact.nodes import with_ground
from holonom.contact.reach import within_reach
from holonom.equations.mechanism import Mechanism
from holonom.equations.topology import Components
from holonom.names import listing
from holonom.parts.element import GROUND_INDEX

MOST_LISTED = 100  # shapes. Beyond that a grid is quicker
LEFT_OUT = "Shapes of one robot that overlap at the start pass through each other"
_TOUCHING = 1e-4  # of a typical part's size


def list_pairs(scene: Scene, mechanism: Mechanism) -> None:
    """Give its list to a scene that is otherwise complete."""
    count, nodes = scene.shapes, mechanism.node_count
    # By the later shape, and then by the earlier.
    later, earlier = np.nonzero(np.tril(within_reach(scene, mechanism), -1))
    is_lower = scene.kind[later] < scene.kind[earlier]
    candidates = np.where(is_lower, [later, earlier], [earlier, later]).T
    pairs = PairList(select=compiled(select_pairs), length=mechanism.length)
    pairs.candidates = len(candidates)
    pairs.candidate_shapes = candidates
    pairs.shapes, pairs.nodes = np.zeros((2, 2 * len(candidates)))
    pairs.friction, pairs.restitution, pairs.apart_until, pairs.due = np.zeros((4, len(candidates)))
    capsules, radius = np.zeros((count, CAPSULE_SIZE)), np.zeros(nodes)
    for shape in range(scene.planes, count):
        start, end, capsules[shape, 6] = _bounding_capsule(scene, shape)
        local = scene.local.reshape(-1, 4, 3)[shape]
        ends = local[0] + np.array([start, end]) @ local[1:]
        capsules[shape, :3] = ends[0]
        capsules[shape, 3:6] = ends[1] - ends[0]
        node = scene.node[shape]
        radius[node] = max(radius[node], *np.linalg.norm(ends, axis=1))
    pairs.capsules = capsules
    pairs.radius = radius
    pairs.carrier = np.array(sorted(set(scene.node[scene.planes : count].tolist())))
    pairs.carriers = len(pairs.carrier)
    pairs.last_frames = np.zeros(12 * nodes)
    pairs.odometer = with_ground(np.zeros(nodes))
    pairs.ahead = with_ground(np.zeros(nodes))
    scene.pair_list = pairs
    invoke(pairs.select, scene, 0.0, None, None)


def _bounding_capsule(scene: Scene, shape: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The two ends of its segment in the shape's own axes, and its radius."""
    kind = scene.kind[shape]
    if kind in (ROUND, CYLINDER):
        radius, half, skin = scene.size.reshape(-1, 3)[shape]
        return np.array([0, 0, -half]), np.array([0, 0, half]), radius + skin
    if kind not in POLYTOPES:
        return np.zeros(3), np.zeros(3), scene.reach[shape]
    first, last = scene.hulls.corner_start[scene.hull[shape] :][:2]
    corners = scene.hulls.corners.reshape(-1, 3)[first:last]
    return _capsule_around(corners * [1, 1, 0] if scene.flat else corners)


def _capsule_around(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Along their longest principal axis: the least radius, and then the shortest segment."""
    spread = points - points.mean(axis=0)
    axes = np.linalg.eigh(spread.T @ spread)[1]
    turned = points @ axes
    middle = (turned[:, :2].min(axis=0) + turned[:, :2].max(axis=0)) / 2
    aside = ((turned[:, :2] - middle) ** 2).sum(axis=1)
    cap = np.sqrt(aside.max() - aside)  # how far each point may lie beyond an end
    low, high = (turned[:, 2] + cap).min(), (turned[:, 2] - cap).max()
    return axes @ [*middle, min(low, high)], axes @ [*middle, high], float(np.sqrt(aside.max()))


def make_left_out(scene: Scene, mechanism: Mechanism, colliders: Sequence[Collider]) -> LeftOut:
    """A robot is what joints connect, other than through the ground, a rope or a distance joint."""
    robots = Components(mechanism.node_count)
    for element in mechanism.elements:
        if element.is_joint and GROUND_INDEX not in element.nodes and not element.joint.ends_apart:
            robots.join(*element.nodes)
    for first, second in (element.nodes for mesh in mechanism.meshes.values() for element in mesh.elements):
        robots.join(first, second)
    robot = [robots.find(collider.node) for collider in colliders]
    clusters = set(zip(robot, scene.cluster[scene.planes : scene.shapes].tolist(), strict=True))
    if len(clusters) == len(set(robot)):
        return LeftOut()
    left_out = LeftOut(find=compiled(find_left_out), least_depth=_TOUCHING * mechanism.length)
    left_out.frames = np.zeros(12 * mechanism.node_count)
    left_out.no_travel = np.zeros(mechanism.node_count)
    left_out.robot = np.array([NO_ROBOT] * scene.planes + robot)
    pieces = [0] * scene.planes + [collider.geometry.piece or 0 for collider in colliders]
    left_out.whole = np.arange(scene.shapes) - pieces
    left_out.capacity = scene.points.capacity
    left_out.head = np.full(scene.shapes, NO_ENTRY)
    left_out.following = np.zeros(left_out.capacity)
    left_out.shapes = np.zeros(2 * left_out.capacity)
    return left_out


def left_out_notes(scene: Scene, names: Sequence[str]) -> list[str]:
    """`names` are those of the owners."""
    left_out = scene.left_out
    if not left_out.count:
        return []
    owners = scene.owner[left_out.shapes[: 2 * left_out.count]].reshape(-1, 2)
    pairs = [f"{names[a]} with {names[b]}" for a, b in np.unique(owners, axis=0)]
    return [f"{LEFT_OUT}: {listing(pairs, 3)}. To keep a pair's contact, list it in contact.pairs."]
