"""The way into the narrow phase: from two convex shapes to the kernel for their kinds."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import invoke
from holonom.collision.records import BOX, FINE_HULL, PLANE, ROUND, SUPPORT, Scene


@kernel
def is_simple(kind: int) -> bool:
    """Whether it has closed forms against a plane and against a round shape."""
    return kind != FINE_HULL and kind != SUPPORT


@kernel
def collide_pair(s: Scene) -> None:
    """Add the points of `s.pair`, whose margin and coefficients are set. It puts the shape of the lower kind first."""
    pair = s.pair
    if s.kind[pair.first] > s.kind[pair.second]:
        pair.first, pair.second = pair.second, pair.first
    a, b = s.kind[pair.first], s.kind[pair.second]
    if a == PLANE:
        manifold = s.manifolds.on_plane if is_simple(b) else s.manifolds.convex_on_plane
    elif b == BOX:
        manifold = s.manifolds.boxes
    elif b == ROUND and is_simple(a):
        manifold = s.manifolds.round_on_convex
    else:
        manifold = s.manifolds.convex
    invoke(manifold, s, 0.0, s.frames, s.frames)
