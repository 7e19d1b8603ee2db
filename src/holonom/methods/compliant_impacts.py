"""`ImpactLog`: the impacts of compliant contact, found on the interpolant of each step.

An impact begins when two shapes touch, and its impulse is the integral of their normal force. It ends when they part.
If they stay together, it ends once their rebound is over.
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

# A pair's record: its key; its impact among the events, or _NONE; how long that took to stop the approach, or 0; and
# how fast it opens at the step's end, which is infinite if it has parted.
_KEY, _EVENT, _COMPRESSION, _OPENING = range(4)
_RECORD = 4
_TIME, _KIND, _FIRST, _SECOND, _SPEED, _IMPULSE = range(6)  # as in `Log.events`
_NONE = -1
_AT_REST = 0.01  # of the speed of approach
_GAUSS = ((0.5 - 0.15**0.5, 5 / 18), (0.5, 8 / 18), (0.5 + 0.15**0.5, 5 / 18))  # points and weights on 0 to 1


class ImpactLog(Function):
    """Called with the time up to which the last step holds."""

    stepper: Stepper
    compliant: Compliant
    slowest: float  # a slower approach is no impact, in m/s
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
def _opening_speed(c: Compliant, p: int) -> float:
    k = c.patches.deepest[p]
    return dot(relative_velocity(c, k), load(c.search.scene.points.normal, 3 * k))


@kernel
def _edge(w: ImpactLog, key: float, apart: float, together: float) -> float:
    """When a pair touches or parts, between times when it is apart and overlaps. The search stays there."""
    for _ in range(30):
        middle = (apart + together) / 2
        _search_at(w, middle)
        if _patch_of(w, key) == _NONE:
            apart = middle
        else:
            together = middle
    _search_at(w, together)
    return together


@kernel
def _log(w: ImpactLog, t: float, kind: int, first: float, second: float, speed: float) -> int:
    """Returns the event's place, or _NONE if there is no room."""
    place = w.log.event_count
    w.log.event_count += 1
    if place >= MOST_EVENTS:
        return _NONE
    event = shifted(w.log.events, EVENT_SIZE * place)
    event[_TIME], event[_KIND], event[_FIRST], event[_SECOND], event[_SPEED] = t, kind, first, second, speed
    return place


@kernel
def _begin(w: ImpactLog, pair: Floats, end: float) -> None:
    """Of a pair that is new. It has no impact if it overlapped as the run began."""
    c, start = w.compliant, w.stepper.t_before
    pair[_EVENT], pair[_COMPRESSION] = _NONE, 0.0
    _search_at(w, start)
    if _patch_of(w, pair[_KEY]) != _NONE:
        return
    t = _edge(w, pair[_KEY], start, end)
    p, scene = _patch_of(w, pair[_KEY]), c.search.scene
    if p != _NONE and -_opening_speed(c, p) > w.slowest:
        k = c.patches.deepest[p]
        first, second = scene.owner[scene.points.first[k]], scene.owner[scene.points.second[k]]
        pair[_EVENT] = _log(w, t, IMPACT, first, second, -_opening_speed(c, p))


@kernel
def _go_on(w: ImpactLog, pair: Floats, end: float) -> None:
    """Add the step's share to the impulse of a pair's impact, and end that if it is over."""
    event = shifted(w.log.events, EVENT_SIZE * int(pair[_EVENT]))
    start = max(w.stepper.t_before, event[_TIME])
    if pair[_OPENING] == np.inf:
        end = _edge(w, pair[_KEY], end, start)
        _log(w, end, LIFT_OFF, event[_FIRST], event[_SECOND], 0.0)
    else:
        opening, elapsed = pair[_OPENING] / event[_SPEED], end - event[_TIME]
        if pair[_COMPRESSION] == 0 and opening > -_AT_REST:
            pair[_COMPRESSION] = elapsed
        if 0 < 2 * pair[_COMPRESSION] < elapsed and opening < _AT_REST:
            pair[_EVENT] = _NONE
    for share, weight in _GAUSS:
        _search_at(w, start + share * (end - start))
        p = _patch_of(w, pair[_KEY])
        if p != _NONE:
            event[_IMPULSE] += weight * (end - start) * patch_force(w.compliant, p)


@kernel
def follow_impacts(w: ImpactLog, end: float, _y: Floats, _out: Floats) -> int:
    patches = w.compliant.patches
    old = count = w.count
    _search_at(w, end)
    for p in range(patches.count):
        k = 0
        while k < old and w.pairs[_RECORD * k + _KEY] != patches.key[p]:
            k += 1
        if k == old and patches.depth[p] > 0:
            w.pairs[_RECORD * count + _KEY] = patches.key[p]
            count += 1
    for k in range(count):
        p = _patch_of(w, w.pairs[_RECORD * k + _KEY])
        w.pairs[_RECORD * k + _OPENING] = np.inf if p == _NONE else _opening_speed(w.compliant, p)
    w.count = 0
    for k in range(count):
        pair = shifted(w.pairs, _RECORD * k)
        if k >= old:
            _begin(w, pair, end)
        if pair[_EVENT] != _NONE:
            _go_on(w, pair, end)
        if pair[_OPENING] < np.inf:
            copy(pair, shifted(w.pairs, _RECORD * w.count), _RECORD)
            w.count += 1
    return 0
