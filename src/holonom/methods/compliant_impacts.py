"""`ImpactLog`: the impacts of compliant contact, found on the interpolant of each step.

An impact begins when two shapes meet, or meet at a further point as a rocking box does. Its impulse is the integral of
their normal force. It ends when they part. If they stay together, it ends once their rebound is over.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.structs import Floats, Function, invoke, shifted
from holonom.collision.vectors import dot, load
from holonom.contact.compliant import CompliantContact
from holonom.contact.compliant_law import Compliant, find_points, gather_patches, patch_force, relative_velocity
from holonom.contact.log import EVENT_SIZE, IMPACT, LIFT_OFF, MOST_EVENTS, Log, make_log
from holonom.methods.stepper import Stepper
from holonom.system.joint_system import JointSystem
from holonom.system.system import System

# A pair's record: its key and its two parts; its impact among the events, or _NONE; how long that took to stop the
# approach, or 0; how fast it opens at the step's end; and at how many points it overlaps before and after the step.
_KEY, _FIRST_PART, _SECOND_PART, _EVENT, _COMPRESSION, _OPENING, _POINTS_BEFORE, _POINTS = range(8)
_RECORD = 8
_TIME, _KIND, _FIRST, _SECOND, _SPEED, _IMPULSE = range(6)  # as in `Log.events`
_NONE = -1
_AT_REST = 0.01  # of the speed of approach
_GAUSS = ((0.5 - 0.15**0.5, 5 / 18), (0.5, 8 / 18), (0.5 + 0.15**0.5, 5 / 18))  # points and weights on 0 to 1


class ImpactLog(Function):
    """Called with the time up to which the last step holds."""

    stepper: Stepper
    compliant: Compliant
    slowest: float  # a slower approach is no impact, in m/s
    acceleration: float  # typical of the motion, such as g, in m/s²
    in_joint_coordinates: int
    to_cartesian: Function
    state: Floats  # (size,) y within the step
    cartesian: Floats  # the Cartesian state of that, in joint coordinates
    log: Log
    count: int
    pairs: Floats  # (count, _RECORD) those that overlapped at the end of the last step, or do at the end of this one

    names = cast(Sequence[str], ())  # of the parts

    def merged_with(self, hard: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """One table of these events and those of hard contact, in the order of time."""
        own = self.log.table(self.names)
        both = {key: np.concatenate([hard.get(key, values[:0]), values]) for key, values in own.items()}
        order = np.argsort(both["t"], kind="stable")
        return {key: values[order] for key, values in both.items()}


def make_impact_log(system: System, stepper: Stepper) -> ImpactLog:
    contact = system.extras.compliance
    assert isinstance(contact, CompliantContact)
    w = ImpactLog(code=compiled(follow_impacts), stepper=stepper, compliant=contact.forces, log=make_log())
    w.slowest = 1e-6 * system.length * system.assembled.pace
    w.acceleration = system.length * system.assembled.pace**2
    w.state = np.zeros(stepper.flow.size)
    w.pairs = np.zeros(_RECORD * len(contact.forces.known_key))
    w.names = contact.shapes.names
    if isinstance(system, JointSystem):
        w.in_joint_coordinates, w.to_cartesian = True, system.lift
        w.cartesian = np.zeros(system.equations.layout.size)
    return w


@kernel
def _search_at(w: ImpactLog, t: float) -> None:
    s = w.stepper
    if t < s.t:
        invoke(s.interpolate, s, t, s.y, w.state)
    else:
        copy(s.y, w.state, s.flow.size)
    if w.in_joint_coordinates:
        call(w.to_cartesian, t, w.state, w.cartesian)
    find_points(w.compliant, t, w.cartesian if w.in_joint_coordinates else w.state, 0.0)
    gather_patches(w.compliant)


@kernel
def _patch_of(w: ImpactLog, key: float) -> int:
    """Among those of the last search, or _NONE if that pair doesn't overlap."""
    patches = w.compliant.patches
    for p in range(patches.count):
        if patches.key[p] == key and patches.depth[p] > 0:
            return p
    return _NONE


@kernel
def _measure(w: ImpactLog, key: float) -> tuple[int, float, float]:
    """Of a pair in the last search: its number of points, its depth, and the least speed at which a point opens."""
    c, p = w.compliant, _patch_of(w, key)
    if p == _NONE:
        return 0, 0.0, np.inf
    points = c.search.scene.points
    count, opening = 0, np.inf
    for k in range(points.count):
        if c.patches.of_point[k] == p:
            count += 1
            opening = min(opening, dot(relative_velocity(c, k), load(points.normal, 3 * k)))
    return count, c.patches.depth[p], opening


@kernel
def _edge(w: ImpactLog, key: float, points: float, without: float, beyond: float) -> float:
    """When a pair has just over so many points, between times when it hasn't and has. The search stays there."""
    for _ in range(30):
        middle = (without + beyond) / 2
        _search_at(w, middle)
        if _measure(w, key)[0] > points:
            beyond = middle
        else:
            without = middle
    _search_at(w, beyond)
    return beyond


@kernel
def _log(w: ImpactLog, t: float, kind: int, pair: Floats, speed: float) -> int:
    """Returns the event's place, or _NONE if there is no room."""
    place = w.log.event_count
    w.log.event_count += 1
    if place >= MOST_EVENTS:
        return _NONE
    event = shifted(w.log.events, EVENT_SIZE * place)
    event[_TIME], event[_KIND], event[_SPEED] = t, kind, speed
    event[_FIRST], event[_SECOND] = pair[_FIRST_PART], pair[_SECOND_PART]
    return place


@kernel
def _least_blow(w: ImpactLog, depth: float) -> float:
    """A pair that overlaps rings at about the speed of a fall through its depth, and that is no impact."""
    return max(w.slowest, 3 * np.sqrt(w.acceleration * depth))


@kernel
def _begin(w: ImpactLog, pair: Floats, end: float) -> None:
    """Of a pair that has gained a point. One that overlapped as the run began is taken to meet then."""
    t = w.stepper.t_before
    _search_at(w, t)
    if _measure(w, pair[_KEY])[0] <= pair[_POINTS_BEFORE]:
        t = _edge(w, pair[_KEY], pair[_POINTS_BEFORE], t, end)
    _, depth, opening = _measure(w, pair[_KEY])
    if -opening > _least_blow(w, depth):
        pair[_EVENT], pair[_COMPRESSION] = _log(w, t, IMPACT, pair, -opening), 0.0


@kernel
def _part(w: ImpactLog, pair: Floats, end: float) -> float:
    """Returns when a pair parted. One that only touched within rounding has no lift-off."""
    t = _edge(w, pair[_KEY], 0.0, end, w.stepper.t_before)
    if pair[_EVENT] != _NONE or _measure(w, pair[_KEY])[2] > w.slowest:
        _log(w, t, LIFT_OFF, pair, 0.0)
    return t


@kernel
def _go_on(w: ImpactLog, pair: Floats, end: float) -> None:
    """Add the step's share to the impulse of a pair's impact, and end that if its rebound is over."""
    event = shifted(w.log.events, EVENT_SIZE * int(pair[_EVENT]))
    start = max(w.stepper.t_before, event[_TIME])
    for share, weight in _GAUSS:
        _search_at(w, start + share * (end - start))
        p = _patch_of(w, pair[_KEY])
        if p != _NONE:
            event[_IMPULSE] += weight * (end - start) * patch_force(w.compliant, p)
    opening, elapsed = pair[_OPENING] / event[_SPEED], end - event[_TIME]
    if pair[_COMPRESSION] == 0 and opening > -_AT_REST:
        pair[_COMPRESSION] = elapsed
    if 0 < 2 * pair[_COMPRESSION] < elapsed and opening < _AT_REST:
        pair[_EVENT] = _NONE


@kernel
def _add_new_pairs(w: ImpactLog) -> None:
    patches, scene, old = w.compliant.patches, w.compliant.search.scene, w.count
    for p in range(patches.count):
        k = 0
        while k < old and w.pairs[_RECORD * k + _KEY] != patches.key[p]:
            k += 1
        if k == old and patches.depth[p] > 0:
            pair, point = shifted(w.pairs, _RECORD * w.count), patches.deepest[p]
            pair[_KEY], pair[_EVENT], pair[_POINTS] = patches.key[p], _NONE, 0
            pair[_FIRST_PART] = scene.owner[scene.points.first[point]]
            pair[_SECOND_PART] = scene.owner[scene.points.second[point]]
            w.count += 1


@kernel
def follow_impacts(w: ImpactLog, end: float, _y: Floats, _out: Floats) -> int:
    _search_at(w, end)
    _add_new_pairs(w)
    for k in range(w.count):
        pair = shifted(w.pairs, _RECORD * k)
        pair[_POINTS_BEFORE] = pair[_POINTS]
        pair[_POINTS], _, pair[_OPENING] = _measure(w, pair[_KEY])
    kept = 0
    for k in range(w.count):
        pair = shifted(w.pairs, _RECORD * k)
        if pair[_EVENT] == _NONE and pair[_POINTS] > pair[_POINTS_BEFORE]:
            _begin(w, pair, end)
        together_until = end if pair[_POINTS] > 0 else _part(w, pair, end)
        if pair[_EVENT] != _NONE:
            _go_on(w, pair, together_until)
        if pair[_POINTS] > 0:
            copy(pair, shifted(w.pairs, _RECORD * kept), _RECORD)
            kept += 1
    w.count = kept
    return 0
