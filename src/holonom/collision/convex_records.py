"""What the kernels for any two convex shapes read and write.

Such a shape is the hull of its pieces: a polytope's corners, a cylinder's two rims, the ends of a round shape's
segment, or what a support function gives. With a(n) the first shape's farthest point along n, and b(−n) the second's
along −n, the point a − b lies on their Minkowski difference. The gap is the greatest −n · (a − b) over unit vectors n.
"""

from holonom.codegen.structs import Code, Floats, Function, Ints, Struct

POINT, OVAL, SOLID = range(3)  # the kinds of piece. An oval is flat
NO_INDEX = -1
MOST_CORNERS = 32  # of a face. A hull with more in all is a fine one
MOST_VERTICES = 128  # of the Minkowski difference, that one search keeps
MOST_TRIANGLES = 2 * MOST_VERTICES
MOST_TOUCHES = 256
# A vertex has a − b, then b, then the two pieces, and then its weight in the nearest point.
ON_SECOND, FIRST_PIECE, SECOND_PIECE, WEIGHT, VERTEX_SIZE = 3, 6, 7, 8, 9
CELLS = 16  # along an edge of the cube of directions that starts a climb


class Supports(Struct):
    """The pieces of the hulls that are not polytopes, and the compiled support functions."""

    piece_start: Ints  # (hulls + 1,)
    piece_kind: Ints  # (pieces,) POINT, OVAL or SOLID
    piece_axis: Floats  # (pieces, 3) an oval's normal, or else zeros
    function: Function  # from a hull's arguments to `tips`
    width: int  # of the arguments
    arguments: Floats  # (hulls, width) room for a direction, and then the numbers in the hull's formulas
    tip_start: Ints  # (hulls,) where its pieces begin among the tips
    tips: Floats  # (pieces of all formulas, 3) in m


class Facet(Struct):
    """What one shape turns towards the other: a face, and the line from its top piece that falls least."""

    shape: int
    sign: float  # 1 for the pair's first, and −1 for its second
    top: int  # the piece that lies farthest towards the other shape
    beside: int  # the piece at the other end of the line, or NO_INDEX
    line: Floats  # (2, 3) in the world, in m
    face: int  # counted within the shape, or NO_INDEX
    is_flat: int  # whether the face is square to the pair's normal
    normal: Floats  # (3,) of the face, outwards
    origin: Floats  # (3,) a point of the face's plane, in m
    count: int  # of the face's corners. A plane has none
    corners: Floats  # (count, 3) in the world, in m
    names: Ints  # (count,) numbers that no other corner or piece of the shape has
    is_over: Ints  # (count,) whether the corner lies over the other shape's face


class Touches(Struct):
    """The places where two facets may touch, before the best four are chosen."""

    count: int
    gap: Floats  # (count,) in m
    normal: Floats  # (count, 3) from the first shape to the second
    point: Floats  # (count, 3) on the second shape, in m
    label: Ints  # (count,)
    features: Ints  # (count, 2)
    is_spare: Ints  # (count,) whether it only samples a tilted face, whose lowest point is another
    chosen: Ints  # (4,)


class Convex(Struct):
    """The pair in hand. A round shape counts as its segment here, and its radius is added last."""

    nearest: Code  # called on the scene, it finds the gap, the normal and the point. It returns 0 beyond the margin
    polish: Code  # called on the scene, it makes those exact on curved shapes. It returns 0 if it can't
    may_grow: int  # whether polishing may take in other pieces than it starts with
    size: float  # of the smaller shape, in m
    rounding: float  # of a coordinate, with room to spare, in m
    radius: float  # of the second shape, if it is round, in m
    gap: float  # in m
    normal: Floats  # (3,) from the first shape to the second
    point: Floats  # (3,) on the second shape, in m
    count: int  # of the vertices in use
    vertices: Floats  # (MOST_VERTICES + 3, VERTEX_SIZE), of which the last three are scratch
    triangles: Ints  # (MOST_TRIANGLES, 3) vertices, anticlockwise from outside
    planes: Floats  # (MOST_TRIANGLES, 4) the outward normal n, and d in m, with n · x = d on the triangle
    horizon: Ints  # (3 MOST_TRIANGLES, 2) scratch: the edges around the triangles that a new vertex hides
    first: Facet
    second: Facet
    touches: Touches
