"""What the kernels for surfaces of triangles, and for the seams between fixed shapes, read and write."""

from holonom.codegen.structs import Code, Floats, Ints, Struct

SURFACE = -1  # the kind of a fixed shape that collides as its triangles. It is the lowest, so it comes first in a pair
NO_SIDE = -1  # across the rim of a surface, or across an edge that more than two triangles share
MOST_POINTS = 16  # of a shape on a surface
MOST_CANDIDATES = 128  # that are held before the best are chosen
TRACKS_PER_SHAPE = 4  # the surfaces that a shape can be followed on at once
NO_SURFACE = -1
ALONE = -1  # as the leader of a face that no other continues


class Meshes(Struct):
    """Triangles in their shapes' own axes, numbered through all meshes. Side k of triangle i has the index 3 i + k.

    Each mesh has a complete binary tree of boxes. Its root is node 1, and node n has the children 2 n and 2 n + 1.
    """

    vertices: Floats  # (vertices, 3) in m
    faces: Ints  # (triangles, 3) vertices. Side k runs from corner k to the next
    across: Ints  # (triangles, 3) the neighbour's side along each side, or NO_SIDE
    is_terrain: Ints  # (meshes,) whether what lies below it, along its z, is solid
    node_start: Ints  # (meshes + 1,)
    boxes: Floats  # (nodes, 6) the centre and the half edges, in m
    spans: Ints  # (nodes, 2) a leaf's first triangle, and the one after its last


class Candidates(Struct):
    """The points of a shape on a surface, before the best are chosen."""

    count: int
    gap: Floats  # (count,) in m
    normal: Floats  # (count, 3) from the surface to the shape, in the world
    point: Floats  # (count, 3) on the shape, in the world, in m
    on_surface: Ints  # (count,) the feature
    on_shape: Ints  # (count,) the feature
    identity: Floats  # (count,) a whole number for the two features, which triangles of one plane share
    label: Ints  # (count,) within the pair's keys
    room: Floats  # (count,) scratch: how far it lies from those that are chosen, in m


class Tracks(Struct):
    """How each shape stood on the surfaces near it at the last step. Shape i has the tracks from TRACKS_PER_SHAPE i."""

    clock: int  # counts the writings
    surface: Ints  # (tracks,) its shape, or NO_SURFACE
    written: Floats  # (tracks,) the clock at its last writing
    center: Floats  # (tracks, 3) of the shape, in the world, in m
    viewpoint: Floats  # (tracks, 3) that centre, brought back to its own side of the surface, in m
    count: Ints  # (tracks,) of its points
    identity: Floats  # (tracks, MOST_POINTS) as in the candidates
    label: Ints  # (tracks, MOST_POINTS)
    gap: Floats  # (tracks, MOST_POINTS) in m
    normal: Floats  # (tracks, MOST_POINTS, 3)
    arm: Floats  # (tracks, MOST_POINTS, 3) from the centre to the point, in the world, in m

    def clear(self) -> None:
        self.surface[:] = NO_SURFACE
        self.written[:] = self.clock = 0


class Surfaces(Struct):
    collide: Code  # called on the scene, whose pair is a surface and a convex shape
    meshes: Meshes
    candidates: Candidates
    tracks: Tracks
    plane: int  # a spare shape that stands for a triangle's plane
    rod: int  # a spare shape that stands for an edge
    middle: Floats  # (shapes, 3) the centre of a convex shape, within it and in its own axes, in m
    extent: Floats  # (shapes, 4) the half edges of a box about that centre, and the radius of a ball, in m
    # The pair in hand.
    surface: int
    shape: int
    track: int  # or NO_TRACK
    margin: float  # points with a gap below this are kept, in m
    center: Floats  # (3,) of the shape, in the world, in m
    viewpoint: Floats  # (3,) triangles face this point
    bounds: Floats  # (16,) a frame in the surface's axes, the half edges of a box there, and a ball's radius, in m
    refused_gap: float  # of the deepest point on an edge from which a triangle rises, in m
    refused_side: int  # that edge, or NO_SIDE
    refused: Floats  # (2, 3) that point on the edge, in m, and its normal
    near: Ints  # the triangles near the shape
    probed: Ints  # the triangles near a point or a segment


class Seams(Struct):
    """The fixed shapes that touch each other."""

    mend: Code  # called on the scene once it has its points. It is 0 if there is no seam
    neighbour_start: Ints  # (shapes + 1,)
    neighbours: Ints  # the planes and polytopes that each shape touches
    tolerance: Floats  # (shapes,) within which they are flush, in m
    face_start: Ints  # (shapes + 1,) of the fixed planes and polytopes
    leader: Ints  # (faces,) the first of the shapes whose faces join this one in one plane, or ALONE
