"""What the collision kernels read and write."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Function, Ints, Struct
from holonom.collision.vectors import V, store

# In a pair, the shape of the lower kind comes first. A round shape is a segment along z with a radius.
PLANE, BOX, HULL, CYLINDER, ROUND = range(5)
FEATURES = 4096  # a contact's key is its pair of shapes times this, plus a number for its features


class Hulls(Struct):
    """Convex polytopes. An edge is its two corners and its two faces, and a face's corners run anticlockwise."""

    corner_start: Ints
    corners: Floats
    face_start: Ints
    planes: Floats
    ring_start: Ints
    rings: Ints
    edge_start: Ints
    edges: Ints


class Points(Struct):
    """Contact points. Each normal points from the first shape to the second, and each point lies on the second."""

    count: int
    capacity: int
    overflowed: int
    first: Ints
    second: Ints
    key: Floats
    gap: Floats
    normal: Floats
    point: Floats
    friction: Floats
    restitution: Floats


class Scene(Function):
    """Called with the nodes' frames as `y` and how far each may move as `out`, it finds `points`."""

    points: Points
    hulls: Hulls
    flat: int
    shapes: int
    planes: int  # the first shapes
    kind: Ints
    node: Ints
    owner: Ints  # the node, or a number after the nodes for a plane
    cluster: Ints  # shapes that are welded together share one
    hull: Ints
    local: Floats
    size: Floats  # a box's half edges; or a radius, a half length and a skin
    reach: Floats
    friction: Floats
    restitution: Floats
    owners: int
    rules: int  # pairs with coefficients of their own, sorted by key. A negative friction means no contact
    rule_key: Floats
    rule_values: Floats
    frames: Floats
    margin: Floats
    cell: float
    buckets: int
    bucket_head: Ints
    bucket_next: Ints
    cells: Ints
    polygon: Floats
    # The pair at hand.
    a: int
    b: int
    within: float
    pair_friction: float
    pair_restitution: float


@kernel
def add_point(s: Scene, feature: int, gap: float, normal: V, point: V) -> None:
    p, at = s.points, s.points.count
    # A plane model's boxes are prisms, whose contacts come in pairs above and below the plane.
    if not gap < s.within or (s.flat and point[2] < -1e-3 * s.reach[s.b]):
        return
    if at == p.capacity:
        p.overflowed = 1
        return
    p.count, p.first[at], p.second[at], p.gap[at] = at + 1, s.a, s.b, gap
    p.key[at] = (s.a * s.shapes + s.b) * FEATURES + feature % FEATURES
    p.friction[at], p.restitution[at] = s.pair_friction, s.pair_restitution
    store(p.normal, 3 * at, normal)
    store(p.point, 3 * at, (point[0], point[1], 0.0 if s.flat else point[2]))
