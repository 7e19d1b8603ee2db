"""Keeps a method with error control from stepping over a compliant contact.

Error control sees only the forces at a step's stages. So the interpolant is searched for a pair that overlaps within
the step and at neither of its ends, and the step is then taken again, so short that it can't miss the force.
"""

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, Function, invoke, shifted
from holonom.collision.vectors import dot, load, load_index
from holonom.contact.compliant import CompliantContact
from holonom.contact.compliant_law import (
    EXPONENT,
    LAW_SIZE,
    NOT_WATCHING,
    STIFFNESS,
    Compliant,
    find_points,
    gather_patches,
    is_known,
    pair_key,
    relative_velocity,
)
from holonom.contact.nodes import surface_speed
from holonom.methods.implicit import Implicit
from holonom.methods.stepper import OK, Stepper
from holonom.system.joint_system import JointSystem
from holonom.system.system import System

_MOST_RETAKES = 50
_MOST_RADIANS = 4.0  # of a contact's vibration, in a step that enters it
_MISSED = -1.0


class CarefulStep(Function):
    """Called with the limit of a step as its time, it takes that step, and returns how it ended."""

    stepper: Stepper
    compliant: Compliant
    thinnest: float  # how far two shapes may move between two searches, in m
    thickness: Floats  # (shapes,) half the least width of each, in m
    lightness: Floats  # (shapes,) one over the mass that each moves with, in 1/kg
    first_depth: Floats  # (known,) of the pairs that overlap at the start of the step, in m
    least_depth: float  # an overlap below this is rounding, in m
    is_implicit: int  # then a long step that ends in an overlap damps the impact away, and reports no error
    ends_abruptly: int  # whether the last step was such a one, or didn't resolve its contact
    has_let_go: int  # whether a pair overlapped somewhere in the last step, and not at its end
    in_joint_coordinates: int
    to_cartesian: Function
    start: Floats  # (size,) y before the step
    state: Floats  # (size,) y within it
    cartesian: Floats  # the Cartesian state of that, in joint coordinates


def careful_step(system: System, stepper: Stepper) -> CarefulStep:
    contact = system.extras.compliance
    assert isinstance(contact, CompliantContact)
    w = CarefulStep(code=compiled(step), stepper=stepper, compliant=contact.forces, thinnest=contact.thinnest)
    w.thickness = np.array([shape.thickness for shape in contact.shapes.shapes])
    masses = np.array([node.mass for node in system.assembled.mechanism.nodes])
    moves = np.append(~contact.shapes.fixed_nodes(), False)
    lightness = moves / np.maximum(masses, masses[masses > 0].min(initial=np.inf))
    scene = contact.forces.search.scene
    w.lightness = lightness[scene.node] if scene.shapes else np.zeros(0)
    w.first_depth = np.zeros(len(contact.forces.known_key))
    w.least_depth = 1e-13 * system.length
    w.is_implicit = isinstance(stepper, Implicit)
    w.start, w.state = np.zeros((2, stepper.flow.size))
    if isinstance(system, JointSystem):
        w.in_joint_coordinates, w.to_cartesian = True, system.lift
        w.cartesian = np.zeros(system.equations.layout.size)
    return w


@kernel
def _search(w: CarefulStep, t: float, y: Floats, margin: float) -> int:
    if w.in_joint_coordinates:
        call(w.to_cartesian, t, y, w.cartesian)
        return find_points(w.compliant, t, w.cartesian, margin)
    return find_points(w.compliant, t, y, margin)


@kernel
def _note_overlaps(w: CarefulStep, t: float, y: Floats) -> tuple[float, float]:
    """Make the pairs that overlap known. Returns the fastest surface's speed, and the greatest depth that is new."""
    c = w.compliant
    patches = c.patches
    _search(w, t, y, 0.0)
    gather_patches(c)
    speed, depth = 1e-300, 0.0
    for p in range(patches.count):
        if not is_known(c, int(patches.key[p])):
            c.known_key[c.known] = patches.key[p]
            w.first_depth[c.known] = patches.depth[p]
            c.known += 1
            depth = max(depth, patches.depth[p])
    for node in range(c.search.rows.nodes.count):
        speed = max(speed, surface_speed(c.search.rows.nodes, node))
    return speed, depth


@kernel
def _is_unresolved(w: CarefulStep, h: float, first_new: int) -> bool:
    """Whether a pair of the last search has sunk in far during a step that is long against its period.

    DOP853 may accept such a step: a force on its early stages throws the later ones clear, and has no weight itself.
    """
    c = w.compliant
    patches, points = c.patches, c.search.scene.points
    for p in range(patches.count):
        depth, before = patches.depth[p], w.least_depth
        for old in range(first_new):
            if c.known_key[old] == patches.key[p]:
                before = max(before, w.first_depth[old])
        law, k = shifted(c.laws, LAW_SIZE * patches.law[p]), patches.deepest[p]
        stiffness = law[EXPONENT] * law[STIFFNESS] * depth ** (law[EXPONENT] - 1)
        lightness = w.lightness[points.first[k]] + w.lightness[points.second[k]]
        if depth > 4 * before and stiffness * lightness * h * h > _MOST_RADIANS**2:
            return True
    return False


@kernel
def _was_found(c: Compliant, known: int) -> bool:
    """Whether the last search found a point of this one of the known pairs."""
    k = c.search.scene.points.count - 1
    while k >= 0 and pair_key(c, k) != c.known_key[known]:
        k -= 1
    return k >= 0


@kernel
def _has_let_go(c: Compliant, first_new: int) -> bool:
    old = 0
    while old < first_new and _was_found(c, old):
        old += 1
    return old < first_new


@kernel
def _is_abrupt(w: CarefulStep, start: float, first_new: int, depth: float) -> bool:
    """Whether a pair that overlaps only at the end of the step began it over ten times that depth apart."""
    c = w.compliant
    if depth <= w.least_depth:
        return False
    _search(w, start, w.start, 5 * depth)
    new = first_new
    while new < c.known and _was_found(c, new):
        new += 1
    return new < c.known


@kernel
def _safe_time(w: CarefulStep, speed: float, longest: float) -> float:
    """For how long none of the points that were found can come and go unseen, or _MISSED if one has come.

    Twice the time that its tangent gives a gap never leads past the deepest point of a graze.
    """
    c = w.compliant
    scene, nodes = c.search.scene, c.search.rows.nodes
    points = scene.points
    safe = np.inf
    for k in range(points.count):
        if is_known(c, pair_key(c, k)):
            continue
        gap = points.gap[k] + w.least_depth
        if gap < 0:
            return _MISSED
        a, b = points.first[k], points.second[k]
        passing = surface_speed(nodes, load_index(scene.node, a)) + surface_speed(nodes, load_index(scene.node, b))
        stride = min(longest, 0.5 * (w.thickness[a] + w.thickness[b]) / (passing + 1e-300))
        closing = -dot(relative_velocity(c, k), load(points.normal, 3 * k))
        along_tangent = max(1.9 * gap / closing, stride / 1024) if closing > 0 else stride
        safe = min(safe, max(gap / (2 * speed), min(along_tangent, stride)))
    return safe


@kernel
def _first_missed(w: CarefulStep, start: float, speed: float) -> tuple[float, float]:
    """A time within the last step at which a pair overlaps that isn't known, or infinity; and the last clear time."""
    s, c = w.stepper, w.compliant
    stride = max(min((s.t - start) / 6, 0.4 * w.thinnest / speed), 1e-15 * abs(s.t))
    clear, t, ahead = start, start, s.t - start
    copy(w.start, w.state, s.flow.size)
    while True:
        # An interpolant has stages of its own, and is wild if one of them has met a force that the step missed.
        if start < c.first_overlap < s.t and not is_known(c, c.first_pair) and not w.ends_abruptly:
            return c.first_overlap, start
        # The search finds all that could close within the time `ahead`.
        if _search(w, t, w.state, speed * ahead) and ahead > stride:
            ahead = max(ahead / 4, stride)
            continue
        safe = _safe_time(w, speed, (s.t - start) / 6)
        if safe == _MISSED:
            return t, clear
        advance = max(min(safe, ahead), 1e-15 * abs(s.t))
        clear, t, ahead = t, t + advance, max(2 * advance, stride)
        if not t < s.t:
            return (s.t if w.ends_abruptly and clear > start else np.inf), clear
        invoke(s.interpolate, s, t, s.y, w.state)


@kernel
def step(w: CarefulStep, limit: float, _y: Floats, _out: Floats) -> int:
    s, c = w.stepper, w.compliant
    start, end, next_step, status = s.t, limit, np.inf, OK
    copy(s.y, w.start, s.flow.size)
    c.known = 0
    first_speed = _note_overlaps(w, start, w.start)[0]
    at_start = c.known
    # A Jacobian that still holds a contact's stiffness would hide the errors of Newton's method in free flight.
    s.restarted |= w.is_implicit & w.has_let_go
    w.has_let_go = False
    for retakes in range(_MOST_RETAKES + 1):
        c.known, c.first_overlap = at_start, np.inf
        status = invoke(s.step, s, end, s.y, s.y)
        if status != OK or retakes == _MOST_RETAKES:
            break
        last_speed, depth = _note_overlaps(w, s.t, s.y)
        has_met_another = c.first_overlap < np.inf and not is_known(c, c.first_pair)
        if w.is_implicit and (has_met_another or _has_let_go(c, at_start)):
            w.has_let_go = True
        is_unresolved = _is_unresolved(w, s.t - start, at_start)
        w.ends_abruptly = is_unresolved or (w.is_implicit != 0 and _is_abrupt(w, start, at_start, depth))
        if w.ends_abruptly:
            c.known = at_start
        missed, clear = _first_missed(w, start, 1.5 * max(first_speed, last_speed))
        if is_unresolved and not missed < s.t:
            missed, clear = start + (s.t - start) / 4, start
        if not start < missed <= s.t:
            break
        copy(w.start, s.y, s.flow.size)
        s.t = s.t_before = start
        s.h = missed - start
        s.restarted = 1
        s.steps -= 1
        s.rejected += 1
        # Up to the last clear time the step is smooth, and the next is short enough to end in the overlap.
        stops_short = clear - start > missed - clear or (w.ends_abruptly != 0 and clear > start)
        end, next_step = (clear, missed - clear) if stops_short else (missed, np.inf)
    if s.t == end:
        s.h = min(s.h, next_step)
    c.known = NOT_WATCHING
    return status
