"""Finds the shapes of one robot that overlap where a run starts. Makers of robot files count on their being ignored."""

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Floats, invoke
from holonom.collision.broad_phase import has_rule
from holonom.collision.pair_records import NO_ENTRY, NO_ROBOT, LeftOut, is_left_out
from holonom.collision.records import Scene
from holonom.collision.vectors import load_index


@kernel
def leave_out_overlaps(s: Scene, t: float, frames: Floats) -> None:
    """Begin a run with the nodes at these frames. What an earlier run has left out is forgotten."""
    if s.left_out.find != 0:
        invoke(s.left_out.find, s, t, frames, frames)


@kernel
def _leave_out(left_out: LeftOut, a: int, b: int) -> None:
    entry = left_out.count
    lower = min(left_out.whole[a], left_out.whole[b])
    left_out.count += 1
    left_out.shapes[2 * entry] = lower
    left_out.shapes[2 * entry + 1] = max(left_out.whole[a], left_out.whole[b])
    left_out.following[entry] = left_out.head[lower]
    left_out.head[lower] = entry


@kernel
def _leave_out_found(s: Scene) -> None:
    """Among the scene's points. A pair that has points and a rule is one that the user has listed."""
    left_out, points = s.left_out, s.points
    for k in range(points.count):
        a, b = load_index(points.first, k), load_index(points.second, k)
        in_one_robot = left_out.robot[a] != NO_ROBOT and left_out.robot[a] == left_out.robot[b]
        if not in_one_robot or points.gap[k] >= -left_out.least_depth or has_rule(s, a, b):
            continue
        if left_out.count < left_out.capacity and not is_left_out(left_out, a, b):
            _leave_out(left_out, a, b)


@kernel
def _list_again(s: Scene) -> None:
    if s.pair_list.select != 0:
        invoke(s.pair_list.select, s, 0.0, s.frames, s.frames)


@kernel
def find_left_out(s: Scene, t: float, frames: Floats, _out: Floats) -> int:
    left_out, points = s.left_out, s.points
    copy(frames, left_out.frames, 12 * (s.owners - s.planes))
    for shape in range(s.shapes):
        left_out.head[shape] = NO_ENTRY
    if left_out.count > 0:
        left_out.count = 0
        _list_again(s)
    advances = s.advances
    s.advances = False
    # Points that found no room get it once those before them are left out.
    may_have_more = True
    while may_have_more:
        known = left_out.count
        points.overflowed = False
        call(s, t, frames, left_out.no_travel)
        _leave_out_found(s)
        if left_out.count > known:
            _list_again(s)
        may_have_more = left_out.count > known and points.overflowed != 0
    s.advances = advances
    points.count = 0
    points.overflowed = False
    return 0
