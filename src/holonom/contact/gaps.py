"""The gap of each named pair at one state, however far apart the two are, and whether or not they may collide."""

from collections.abc import Sequence

import numpy as np

from holonom.codegen.kernels import call, compiled, kernel
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Call, Place, Stage
from holonom.codegen.structs import Floats, Function
from holonom.collision.records import NO_CONTACT, Scene
from holonom.contact.beam_owners import owners_named
from holonom.contact.contacts import Contacts
from holonom.contact.nodes import Nodes
from holonom.contact.pair_rules import rules_record
from holonom.contact.response import Response, read_speeds
from holonom.contact.rows import make_rows
from holonom.contact.scene import SceneBuilder
from holonom.contact.search import Search, make_search
from holonom.equations.layout import PAIR_COLUMNS
from holonom.system.system import System

_MOST_SEARCHES = 60
_LEAST_MARGIN = 1e-4  # of a typical part's size. It is small, since a wide search of a fine mesh is costly


class Gap(Function):
    """Called with a state, it writes the least gap between the shapes of two owners to out[0], in m."""

    response: Response
    search: Search  # of a scene of its own, in which only those two collide
    least_margin: float  # in m
    last: float  # the gap that it last found, in m


def make_gaps(system: System, contacts: Contacts, shapes: SceneBuilder) -> Function:
    """Called with a state and `Forces.inputs`, it writes each named pair's gap there."""
    return system.bind(gap_stages(contacts.response, shapes, contacts.forces.of_pairs))


def gap_stages(response: Response, shapes: SceneBuilder, start: int) -> list[Stage]:
    """They write each gap among its pair's columns, which lie in `out` from `start` on."""
    stages: list[Stage] = []
    for k, pair in enumerate(shapes.model.named_pairs.values()):
        first, second = sorted((owners_named(shapes.mechanism, name) for name in pair.between), key=min)
        gap = Gap(code=compiled(measure_gap), response=response)
        gap.search = _search_between(response.nodes, shapes, first, second)
        gap.least_margin = _LEAST_MARGIN * shapes.mechanism.length
        place = start + len(PAIR_COLUMNS) * k + PAIR_COLUMNS.index("gap")
        stages.append(Call(gap, Place("y", 0), Place("out", place)))
    return stages


def search_for_points(nodes: Nodes, scene: Scene) -> Search:
    """One that has no stops."""
    no_stops = Compiled([]).bind(np.zeros(0), np.zeros(0))
    return make_search(make_rows(nodes, [], scene.points.capacity), scene, no_stops)


def _search_between(nodes: Nodes, shapes: SceneBuilder, first: Sequence[int], second: Sequence[int]) -> Search:
    builder = SceneBuilder(shapes.mechanism, (*first, *second), shapes.surface_maker)
    scene = builder.build(most_listed=0)
    scene.cluster = np.select([np.isin(scene.owner, x) for x in (first, second)], [first[0], second[0]], scene.owner)
    other_planes = set(range(builder.count, scene.owners)) - set(second)
    others = [(node, plane) for node in (*first, *second) for plane in other_planes]
    scene.rules = rules_record(dict.fromkeys(others, (NO_CONTACT, 0.0)), scene.owners)
    scene.shape_rules = rules_record({}, scene.shapes)
    return search_for_points(nodes, scene)


@kernel
def measure_gap(gap: Gap, t: float, y: Floats, out: Floats) -> int:
    """The margin grows until some point lies within it, and shrinks again if more do than there is room for."""
    search = gap.search
    points = search.scene.points
    cartesian = read_speeds(gap.response, y)
    least = np.inf
    too_small, too_large = 0.0, np.inf
    # Both shapes have the margin, so this finds a gap that has grown by a tenth.
    search.margin = max(gap.least_margin, 0.55 * gap.last)
    for _ in range(_MOST_SEARCHES):
        points.overflowed = False
        call(search, t, cartesian, cartesian)
        for k in range(points.count):
            least = min(least, points.gap[k])
        if points.overflowed:
            too_large = search.margin
        elif points.count == 0:
            too_small = search.margin
        else:
            break
        search.margin = min(2 * search.margin, (too_small + too_large) / 2)
    out[0] = least
    gap.last = least if least < np.inf else 0.0
    return 0
