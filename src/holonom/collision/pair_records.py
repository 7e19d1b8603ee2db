"""The list of the pairs that may collide in a small scene, and the pairs that are left out of a run."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Code, Floats, Ints, Struct

NO_ENTRY = -1
NO_ROBOT = -1
CAPSULE_SIZE = 7  # the start and the span of a segment, and a radius


class PairList(Struct):
    """The arrays over nodes can be read at the ground, which is node −1 and never moves."""

    select: Code  # called on the scene, it fills the list from the candidates
    candidates: int
    candidate_shapes: Ints  # (candidates, 2) the pairs that are within each other's reach
    count: int  # of those that may collide
    shapes: Ints  # (count, 2) with the shape of the lower kind first
    nodes: Ints  # (count, 2) that those move with
    friction: Floats  # (count,)
    restitution: Floats  # (count,)
    apart_until: Floats  # (count,) the two odometers' sum at its last test, plus the distance found then, in m
    due: Ints  # (count,) scratch: the pairs that must be tested in this search
    capsules: Floats  # (shapes, CAPSULE_SIZE) each shape's bounding capsule in its node's frame, in m
    length: float  # of a typical part, in m
    carriers: int
    carrier: Ints  # (carriers,) the nodes that have shapes
    radius: Floats  # (nodes,) turning moves the node's shapes and capsules by at most this times the angle, in m
    last_frames: Floats  # (nodes, 12) at the last search
    odometer: Floats  # (nodes,) a bound on how far its shapes have moved, summed over the searches, in m
    ahead: Floats  # (nodes,) the odometer plus the travel of this search, in m


class LeftOut(Struct):
    """The pairs of shapes of one robot that overlap at the start of a run, as a linked list for each shape.

    The convex pieces of one mesh count as one shape.
    """

    find: Code  # called on the scene with the nodes' frames at the start as `y`. It is 0 if there is no robot
    frames: Floats  # (nodes, 12) that it was last given
    no_travel: Floats  # (nodes,) zeros
    least_depth: float  # shapes that overlap by less than this only touch, in m
    robot: Ints  # (shapes,) a number that the shapes of one robot share, or NO_ROBOT
    whole: Ints  # (shapes,) the first piece of its mesh, or else the shape itself
    count: int
    capacity: int
    head: Ints  # (shapes,) the first entry of the pairs in which it is the lower shape, or NO_ENTRY
    following: Ints  # (count,) the next entry of that list, or NO_ENTRY
    shapes: Ints  # (count, 2) the lower and the higher


@kernel
def is_left_out(left_out: LeftOut, a: int, b: int) -> bool:
    if left_out.count == 0:
        return False
    higher = max(left_out.whole[a], left_out.whole[b])
    entry = left_out.head[min(left_out.whole[a], left_out.whole[b])]
    while entry != NO_ENTRY and left_out.shapes[2 * entry + 1] != higher:
        entry = left_out.following[entry]
    return entry != NO_ENTRY
