"""The way into the narrow phase: from two convex shapes to the kernel for their kinds."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import invoke
from holonom.collision.records import CYLINDER, PLANE, ROUND, Scene


@kernel
def collide_pair(s: Scene) -> None:
    """Add the points of `s.pair`, whose margin and coefficients are set. It puts the shape of the lower kind first."""
    pair = s.pair
    if s.kind[pair.first] > s.kind[pair.second]:
        pair.first, pair.second = pair.second, pair.first
    a, b = pair.first, pair.second
    if s.kind[a] == PLANE:
        manifold = s.manifolds.on_plane
    elif s.kind[b] == ROUND:
        manifold = s.manifolds.round_on_convex
    elif s.kind[b] == CYLINDER:
        manifold = s.manifolds.cylinder_on_convex
    else:
        manifold = s.manifolds.polytopes
    invoke(manifold, s, 0.0, s.frames, s.frames)
