"""What the kernels for outlines read and write. A point or a direction in the plane is the complex number x + i y.

Where a model has a polygon, each of its other shapes has an outline too. A box has four sides, and a plane is one long
side. A disc is a lone corner with a skin, and a capsule is two sides back to back with a skin.
"""

from holonom.codegen.structs import Code, Complexes, Floats, Ints, Struct

OUTLINE = 16  # the kind of a polygon. It is the highest, so it comes second in a pair
CORNER, STRAIGHT, CURVED = range(3)  # the forms of a piece. Only convex corners are pieces
NO_NODE = -1
MOST_TOUCHES = 24  # the nearest so many points of a pair are kept
DEEPEST_TREE = 64


class OutlineTrees(Struct):
    """The pieces of each outline as the leaves of a binary tree, in its shape's own axes, with the solid on their left.

    A node bounds its pieces by a circle, and their outward normals by a sector. Nodes are numbered through all trees.
    """

    center: Complexes  # (nodes,) in m
    radius: Floats  # (nodes,) in m
    facing: Complexes  # (nodes,) the middle of the sector, of unit length
    spread: Floats  # (nodes,) half its angle, in rad
    left: Ints  # (nodes,) a child, or NO_NODE for a leaf
    right: Ints  # (nodes,)
    # The rest holds for the leaves only.
    form: Ints  # (nodes,) CORNER, STRAIGHT or CURVED
    cubic: Complexes  # (nodes, 4) the piece is Σ cₖ sᵏ for s from 0 to 1, in m
    before: Ints  # (nodes,) the piece that it follows
    after: Ints  # (nodes,) the piece that follows it


class Touches(Struct):
    """Up to MOST_TOUCHES points for each of some pairs of shapes."""

    pair: Floats  # (pairs,) the first shape times the number of shapes, plus the second
    count: Ints  # (pairs,)
    point: Complexes  # (pairs, MOST_TOUCHES) on the second shape, in its axes, in m
    normal: Complexes  # (pairs, MOST_TOUCHES) from the first shape to the second, in the second's axes
    gap: Floats  # (pairs, MOST_TOUCHES) in m
    pieces: Floats  # (pairs, MOST_TOUCHES) one number for the two pieces that touch
    label: Ints  # (pairs, MOST_TOUCHES)


class Outlines(Struct):
    collide: Code  # adds the points of the scene's pair
    trees: OutlineTrees
    root: Ints  # (shapes,) of its tree
    along: Ints  # (shapes,) where in its frame the x axis of its outline lies
    skin: Floats  # (shapes,) the radius of a round shape, in m
    is_solid: Ints  # (shapes,) whether its outline has an inside
    is_smooth: Ints  # (shapes,) whether all its pieces are curved
    found: Touches  # of the present pair
    tracks: Touches  # as each pair last had them, so that a point keeps its label while it slides
    slots: int  # the pairs that `tracks` has room for
    stack: Ints  # (4 DEEPEST_TREE,) of the pairs of nodes that wait
    near_stack: Ints  # (DEEPEST_TREE,) of the nodes that wait, in the search for a nearest piece
