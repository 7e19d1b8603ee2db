"""`Crowding`: tells when events come too thick to be taken one by one. Until then only what moves counts.

A pace is one over the time in which something moves by a typical part's size, and at least the contacts' frequency.
"""

import numpy as np

from holonom.codegen.kernels import fill, kernel
from holonom.codegen.structs import Floats, Ints, Struct
from holonom.collision.records import KEYS_PER_PAIR
from holonom.contact.contacts import Contacts
from holonom.contact.islands import find_islands
from holonom.contact.nodes import surface_speed, with_ground
from holonom.contact.rows import velocity
from holonom.methods.contact_modes import OPEN, Modes, contact_pace, find_near_contacts, rest_speed_at

FEW_MOVING = 8  # so many shapes that have moved are never a crowd, and so many moving bodies end one
_CHATTER_STEPS = 600  # more steps than this are too many
_CHATTER_WINDOW = 0.05  # within this time, over the pace
_CROWD_WORK = 10_000  # more work than this is too much
_CROWD_WINDOW = 0.5  # within this time, over the pace
_CROWD_TRIES = 24  # unless it took no more tries at a step than this, where time-stepping would take as many
_TRIES_AFTER_CROWD = 3  # the same, once the run is of first order anyway
_CONTACT_WORK = 20  # of a closed contact's exact solve, where that of a moving body is 1
_COMING_IMPACTS = 48  # and so are more impacts than this
_INSTANTS = 1024  # into which that window is cut. Impacts within one count once


class Crowding(Struct):
    modes: Modes
    chatter_start: float  # of the present window, in s
    chatter_steps: int  # since then
    last_hit: Floats  # (nodes,) when each node last had an event, in s
    crowd_start: float  # of the present window, in s
    crowd_work: float  # since then; see `_step_work`
    crowd_tries: int  # at a step since then, of which some were rejected
    has_crowded: int  # whether time-stepping has taken over from a crowd in this run
    has_moved: Ints  # (shapes,) whether it has in this run
    taken_instants: Floats  # (_INSTANTS,) scratch: 1 where an impact is to come

    def clear(self, t: float) -> None:
        self.chatter_start = self.crowd_start = t
        self.chatter_steps = self.crowd_tries = 0
        self.crowd_work = 0.0
        self.has_crowded = False
        self.has_moved[:] = False
        self.last_hit[:] = -np.inf


def make_crowding(modes: Modes) -> Crowding:
    last_hit = with_ground(np.zeros(modes.contacts.rows.nodes.count), np.inf)
    has_moved = np.zeros(modes.contacts.search.scene.shapes)
    return Crowding(modes=modes, last_hit=last_hit, has_moved=has_moved, taken_instants=np.zeros(_INSTANTS))


@kernel
def _moves(m: Modes, node: int) -> bool:
    return surface_speed(m.contacts.rows.nodes, node) > 10 * m.rest_speed


@kernel
def moving_nodes(m: Modes) -> int:
    moving = 0
    for node in range(m.contacts.rows.nodes.count):
        if _moves(m, node):
            moving += 1
    return moving


@kernel
def many_have_moved(crowding: Crowding) -> bool:
    """Whether more than a few shapes have moved so far. Those of a heap come to rest and start again by turns."""
    scene = crowding.modes.contacts.search.scene
    moved = 0
    for shape in range(scene.planes, scene.shapes):
        if crowding.has_moved[shape] or _moves(crowding.modes, scene.node[shape]):
            crowding.has_moved[shape] = True
            moved += 1
    return moved > FEW_MOVING


@kernel
def fastest_pace(c: Contacts) -> float:
    """That of the fastest among the rows' contacts."""
    pace = c.frequency
    for i in range(c.rows.count):
        pace = max(pace, contact_pace(c, i))
    return pace


@kernel
def note_event(crowding: Crowding, t: float, i: int) -> None:
    """An event at contact i that reaches a new body is a row of impacts running on, and is no chatter."""
    rows = crowding.modes.contacts.rows
    for node in (rows.first[i], rows.second[i]):
        if node >= 0:
            if crowding.last_hit[node] < crowding.chatter_start:
                crowding.chatter_steps -= 1
            crowding.last_hit[node] = t


@kernel
def chatters(crowding: Crowding, t: float) -> bool:
    """Count a step that starts at t. Returns whether there have been too many in a short time."""
    if not 0 <= t - crowding.chatter_start <= _CHATTER_WINDOW / fastest_pace(crowding.modes.contacts):
        crowding.chatter_start = t
        crowding.chatter_steps = 0
    crowding.chatter_steps += 1
    return crowding.chatter_steps > _CHATTER_STEPS


@kernel
def _step_work(m: Modes, moving: int, with_resting: bool) -> float:
    """The moving bodies, and the square of the closed contacts in each island that counts. The modes list the rows."""
    rows, islands = m.contacts.rows, m.contacts.solver.islands
    for i in range(rows.count):
        rows.active[i] = m.mode[i] != OPEN
    find_islands(islands, rows)
    work, start = float(moving), 0
    for root in range(rows.nodes.count):
        end = islands.end[root]
        for member in range(start, end):
            i = islands.members[member]
            if with_resting or _moves(m, rows.first[i]) or _moves(m, rows.second[i]):
                work += _CONTACT_WORK * float(end - start) ** 2
                break
        start = end
    return work


@kernel
def _coming_impacts(crowding: Crowding, t: float, y: Floats) -> int:
    """At how many separate instants of the next window two shapes would meet, at their present velocities."""
    c = crowding.modes.contacts
    rows = c.rows
    window = _CROWD_WINDOW / fastest_pace(c)
    find_near_contacts(c, t, y, 0.0, window)
    c.search.scene.points.overflowed = False
    fill(crowding.taken_instants, _INSTANTS)
    count, counted_pair = 0, -1.0
    for i in range(rows.stops, rows.count):
        approach = -velocity(rows, i)[0]
        reach = approach * window
        pair = (rows.key[i] - rows.stops) // KEYS_PER_PAIR
        if 0 < rows.gap[i] < reach and approach > 100 * rest_speed_at(crowding.modes, i) and pair != counted_pair:
            counted_pair = pair
            instant = min(int(rows.gap[i] / reach * _INSTANTS), _INSTANTS - 1)
            if crowding.taken_instants[instant] == 0:
                crowding.taken_instants[instant] = 1.0
                count += 1
    return count


@kernel
def is_costly(crowding: Crowding) -> bool:
    least_tries = _TRIES_AFTER_CROWD if crowding.has_crowded else _CROWD_TRIES
    return crowding.crowd_work > _CROWD_WORK and crowding.crowd_tries > least_tries


@kernel
def is_crowded(crowding: Crowding, t: float, y: Floats, tries: int) -> bool:
    """Count a step that took so many tries to reach (t, y), whose contacts are classified. The rows are not kept."""
    m = crowding.modes
    if not many_have_moved(crowding):
        return False
    moving = moving_nodes(m)
    # A fast machine has many steps in the time that gravity takes to move a part.
    pace = max(m.contacts.frequency, 0.1 * fastest_pace(m.contacts))
    if not 0 <= t - crowding.crowd_start <= _CROWD_WINDOW / pace:
        crowding.crowd_start = t
        crowding.crowd_work = 0.0
        crowding.crowd_tries = 0
    crowding.crowd_work += tries * _step_work(m, moving, crowding.has_crowded != 0)
    crowding.crowd_tries += tries
    if is_costly(crowding):
        return True
    return moving > _COMING_IMPACTS and _coming_impacts(crowding, t, y) > _COMING_IMPACTS
