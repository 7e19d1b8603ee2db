"""What the collision kernels read and write."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Code, Floats, Function, Ints, Struct
from holonom.collision.convex_records import Convex, Supports
from holonom.collision.outline_records import Outlines
from holonom.collision.pair_records import LeftOut, PairList
from holonom.collision.surface_records import Seams, Surfaces
from holonom.collision.vectors import Vec3, store

# In a pair, the shape of the lower kind comes first. A round shape is a segment along z with a radius.
# A fine hull has many corners, and a shape of the kind SUPPORT is known only by its support function.
PLANE, BOX, HULL, FINE_HULL, CYLINDER, SUPPORT, ROUND = range(7)
POLYTOPES = (BOX, HULL, FINE_HULL)
KEYS_PER_PAIR = 4096  # a point's key is its pair of shapes times this, plus its label within the pair
NO_CONTACT = -1.0  # as a pair's friction
FROM_SHAPES = -2.0  # as a pair's friction or restitution: the lesser of its two shapes'

# The features at which a shape can touch. Each comes with an index, which is 0 where none is given here.
FACE = 0  # a plane; a polytope's face, by its index; or a cylinder's flat end
EDGE = 1  # of a polytope
VERTEX = 2  # a polytope's corner, by its index; or a point that is fixed to a cylinder's rim
END = 3  # the ball around the lower (0) or upper (1) end of a round shape's segment
SIDE = 4  # the curved side of a round shape or a cylinder
RIM = 5  # the lower (0) or upper (1) circle of a cylinder, at its point that lies farthest along the normal
PATCH = 6  # any other curved part
FEATURE_KINDS = 7


class Hulls(Struct):
    """Convex polytopes, each in its shape's own axes. Corners, faces and edges are numbered through all of them.

    A curved shape has only its flat faces here, with their corners.
    """

    corner_start: Ints  # (hulls + 1,)
    corners: Floats  # (corners, 3) in m
    face_start: Ints  # (hulls + 1,)
    planes: Floats  # (faces, 4) the outward normal n, and d in m, with n · x = d on the face
    ring_start: Ints  # (faces + 1,)
    rings: Ints  # each face's corners, anticlockwise from outside
    edge_start: Ints  # (hulls + 1,)
    edges: Ints  # (edges, 4) its two corners and its two faces
    spoke_start: Ints  # (corners + 1,)
    spokes: Ints  # the edges that meet at each corner
    summit_start: Ints  # (hulls + 1,)
    summits: Ints  # of a fine hull, its highest corner in the direction of each cell of a cube


class Points(Struct):
    """Contact points. Those of one pair of shapes, its manifold, follow each other."""

    count: int
    capacity: int
    overflowed: int  # whether a point has found no room
    first: Ints  # (count,) a shape
    second: Ints  # (count,) the other shape
    first_feature: Ints  # (count,) where the first shape touches; see `feature`
    second_feature: Ints  # (count,)
    key: Floats  # (count,) a whole number that stays the same while the same features touch
    gap: Floats  # (count,) negative in an overlap, in m
    normal: Floats  # (count, 3) from the first shape to the second, in the world
    point: Floats  # (count, 3) on the second shape, in the world, in m
    friction: Floats  # (count,) Coulomb's coefficient
    restitution: Floats  # (count,)


class PairRules(Struct):
    """The pairs of owners that have coefficients of their own, or that never collide."""

    count: int
    key: Floats  # (count,) the lower owner times the number of owners, plus the higher one; sorted
    friction: Floats  # (count,) or NO_CONTACT, or FROM_SHAPES
    restitution: Floats  # (count,) or FROM_SHAPES


class Grid(Struct):
    """The broad phase's hashed grid, with a linked list of shapes for each bucket."""

    least_cell: float  # the edge of a cell when nothing moves, in m
    buckets: int  # a power of two
    head: Ints  # (buckets,) the first shape of the list, or −1
    following: Ints  # (shapes,) the next shape of the list, or −1
    fits: Ints  # (shapes,) whether it is small enough for a cell
    cell: Ints  # (shapes, 3) the cell of its centre
    seen_by: Ints  # (buckets,) the last shape that has searched it
    queue: Ints  # (shapes,) scratch: the shapes in the cells about one shape
    near: Ints  # (shapes,) scratch: those whose bounds meet its own


class Pair(Struct):
    """The two shapes that the narrow phase is working on, and its scratch memory."""

    first: int
    second: int
    margin: float  # points with a gap below this are kept, in m
    friction: float
    restitution: float
    polygons: Floats  # two polygons for clipping


class Manifolds(Struct):
    """The narrow phase's kernels, each called on the scene. One is compiled only if some pair of shapes needs it."""

    on_plane: Code
    round_on_convex: Code
    boxes: Code
    convex_on_plane: Code  # for the kinds that have no closed form
    convex: Code


class Scene(Function):
    """Called with the nodes' frames as `y` and how far each may move as `out`, it finds `points`."""

    points: Points
    hulls: Hulls
    supports: Supports  # only if some pair has no closed form
    convex: Convex  # likewise
    rules: PairRules
    shape_rules: PairRules  # the same for pairs of shapes. They win over those of their owners
    grid: Grid
    pair_list: PairList  # empty if the grid is used
    left_out: LeftOut
    pair: Pair
    manifolds: Manifolds
    surfaces: Surfaces  # only if it has any
    outlines: Outlines  # only if it has a polygon
    seams: Seams
    advances: int  # whether this search follows the last such one along the motion, and is not a trial
    flat: int  # whether it is a plane model
    shapes: int
    planes: int  # so many of the first shapes are planes
    owners: int  # the nodes, and then the planes
    kind: Ints  # (shapes,) PLANE, BOX, ...
    node: Ints  # (shapes,) that it moves with
    owner: Ints  # (shapes,)
    cluster: Ints  # (shapes,) those that are welded together share one
    hull: Ints  # (shapes,) its polytope, or its flat faces
    local: Floats  # (shapes, 12) its frame in its node's
    size: Floats  # (shapes, 3) the half edges of a box, or of one about it; or a radius, a half length and a skin; in m
    reach: Floats  # (shapes,) the radius of its bounding sphere, in m
    friction: Floats  # (shapes,)
    restitution: Floats  # (shapes,)
    frames: Floats  # (shapes, 12) in the world
    margin: Floats  # (shapes,) how far it may move, in m


@kernel
def feature(kind: int, index: int) -> int:
    """One number for both. `divmod` by FEATURE_KINDS gives the index and the kind back."""
    return kind + FEATURE_KINDS * index


@kernel
def add_point(s: Scene, label: int, gap: float, normal: Vec3, point: Vec3, on_first: int, on_second: int) -> None:
    """Add a point to the pair's manifold if it is within the margin, with the features that touch there."""
    points, pair = s.points, s.pair
    # A plane model's boxes are prisms, whose contacts come in pairs above and below the plane.
    if not gap < pair.margin or (s.flat and point[2] < -1e-3 * s.reach[pair.second]):
        return
    at = points.count
    if at == points.capacity:
        points.overflowed = True
        return
    points.count += 1
    points.first[at] = pair.first
    points.second[at] = pair.second
    points.first_feature[at] = on_first
    points.second_feature[at] = on_second
    points.key[at] = (pair.first * s.shapes + pair.second) * KEYS_PER_PAIR + label % KEYS_PER_PAIR
    points.gap[at] = gap
    points.friction[at] = pair.friction
    points.restitution[at] = pair.restitution
    store(points.normal, 3 * at, normal)
    store(points.point, 3 * at, (point[0], point[1], 0.0 if s.flat else point[2]))
