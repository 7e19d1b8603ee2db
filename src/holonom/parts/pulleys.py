"""The path of a rope or a spring that runs over pulleys and through eyelets, without friction."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import PlainValidator

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.parts.element import Element
from holonom.parts.keys import LENGTH, PLAIN, Name, NotNegative, Positive, Spin, Vector, Written
from holonom.parts.record import Part, nested_record
from holonom.parts.stages import Checking, Context, Placing
from holonom.parts.terms import TINY, Guard

# A wrap is measured from _BEFORE_ZERO up to a turn later, so that it passes smoothly through zero.
_BEFORE_ZERO = math.radians(30)
_MOST_WRAP = math.radians(315)
_GRAZE = 1e-6  # in rad: a rope that just touches a pulley stays on it
_SHORTEST_SPAN = 0.05  # of the radii at its ends
_CLEARANCE = 0.1  # of a pulley's radius: in space, spans that are further apart pass each other


class Pulley(Part):
    on: Name
    point: Annotated[Vector, "local"] = None
    radius: Annotated[NotNegative, LENGTH, "with none it is an eyelet"] = None
    axis: Annotated[Spin, PLAIN, "local; in 2D it is 1 or -1"] = None
    turns: Annotated[Positive, PLAIN, "it is a drum, on which the first end is wound so many times as written"] = None


def _to_pulleys(value: Written) -> tuple[Pulley, ...]:
    entries = value if isinstance(value, list | tuple) else [value]
    return tuple(nested_record(Pulley, f".{k}", entry) for k, entry in enumerate(entries))


Pulleys = Annotated[tuple[Pulley, ...], PlainValidator(_to_pulleys), "pulleys and eyelets, in order"]


class Station(NamedTuple):
    """An end, an eyelet or a pulley, in the world. Only a pulley has a radius and an axis."""

    center: Vec
    radius: Scalar = 0.0
    axis: Vec | None = None


class Route(NamedTuple):
    length: Scalar
    spans: list[tuple[Vec, Vec]]  # where each straight stretch starts and ends
    wraps: list[Scalar]  # the angle on each pulley or eyelet, in rad
    guards: list[Guard]


def check_route(where: str, between: Sequence[str], points: Written, over: Sequence[Pulley], model: Checking) -> None:
    """Both ends may be on one body, as when a block hangs in a loop of rope from the ceiling."""
    for name, point in zip(between, points or (None, None), strict=True):
        model.check_name(f"{where}.between", name)
        model.check_point(f"{where}.points", name, point)
    for k, pulley in enumerate(over):
        path = f"{where}.over.{k}"
        values = model.checked_values(path, pulley)
        model.check_name(f"{path}.on", pulley.on)
        model.check_point(f"{path}.point", pulley.on, pulley.point)
        if pulley.turns is not None and (k > 0 or pulley.on != between[0] or not pulley.radius):
            raise InputError(
                f"{path}.turns: a drum holds the first end. Give it a radius, and name it first in over and in between."
            )
        if not pulley.radius:
            continue
        axis = values.get("axis")
        if model.dimensions == 2 and axis not in (1, -1):
            raise InputError(f"{path}: needs axis = 1 to be wrapped counter-clockwise, or axis = -1 for clockwise.")
        if model.dimensions == 3 and not any(axis or ()):
            raise InputError(f"{path}: needs the axis about which it is wrapped counter-clockwise, such as [0, 0, 1].")
    if len({*between, *(pulley.on for pulley in over)}) == 1:
        raise InputError(f'{where}: its ends and its pulleys are all on "{between[0]}". Put one on another body.')


def place_route(element: Element, mechanism: Placing, over: Sequence[Pulley], length: Written) -> None:
    """Add the pulleys to an element whose ends are placed, and set `data["length"]`, by default that as written."""
    element.others = tuple(mechanism.index[pulley.on] for pulley in over)
    stations, arms, radii, axes = [Station(element.ends[0])], [], [], []
    for index, pulley in zip(element.others, over, strict=True):
        node, point = mechanism.nodes[index], alg.pad(mechanism.value(pulley.point))
        arms.append(node.arm(point))
        radii.append(mechanism.or_zero(pulley.radius))
        axes.append(_axis_of(pulley, mechanism))
        axis = alg.apply(node.rotation, axes[-1]) if pulley.radius else None
        stations.append(Station(node.to_world(point), radii[-1], axis))
    element.data |= {"pulley_arms": tuple(arms), "pulley_radii": tuple(radii), "pulley_axes": tuple(axes)}
    element.variant += tuple("pulley" if pulley.radius else "eyelet" for pulley in over)
    is_wound = over[0].turns is not None
    written = route([*stations[is_wound:], Station(element.ends[1])])
    wound = _place_drum(element, mechanism, over[0], stations[1], written) if is_wound else 0.0
    element.data["length"] = written.length + wound if length is None else mechanism.value(length)
    # With its own length it need only wrap at the start, which stated joint positions may move.
    for guard in written.guards if length is None else ():
        if alg.is_number(guard.margin) and guard.margin < 0:
            raise InputError(f"{element.path}{guard.fault}")
        element.margins += (guard.margin,)
    for k, (station, wrap) in enumerate(zip(stations[1 + is_wound :], written.wraps, strict=True)):
        if _crosses(written.spans[k], written.spans[k + 1], station.radius, wrap):
            element.warnings += (
                f"{element.path}.over.{k + is_wound}: it wraps this pulley by {math.degrees(wrap):.0f}° and crosses "
                "itself. Unless that is meant, reverse the pulley's axis.",
            )


def _crosses(arriving: tuple[Vec, Vec], leaving: tuple[Vec, Vec], radius: Scalar, wrap: Scalar) -> bool:
    """Past half a turn, the two tangents meet at r tan(π − wrap / 2) from the rim, if the spans reach so far."""
    if not all(map(alg.is_number, (*arriving[0], *leaving[1], radius, wrap))) or wrap <= math.pi:
        return False
    reach = radius * math.tan(math.pi - wrap / 2)
    spans = ((arriving[1], arriving[0]), leaving)
    if reach >= (1 - _GRAZE) * min(math.dist(*span) for span in spans):
        return False
    first, second = (alg.add(rim, alg.scale(reach, alg.unit(alg.sub(far, rim)))) for rim, far in spans)
    return math.dist(first, second) < _CLEARANCE * radius


def _place_drum(element: Element, mechanism: Placing, drum: Pulley, station: Station, written: Route) -> Scalar:
    """Mark where the rope leaves it as written. Its hinge counts the whole turns. Returns the length wound on it."""
    hinges = [name for name, joint in mechanism.joints.items() if joint.repeats and drum.on in joint.between]
    for name in hinges:
        hinge = mechanism.joint(name)
        alike = alg.dot(hinge.axes[2], station.axis or alg.ZERO)
        if not alg.is_number(alike) or abs(alike) > 1 - 1e-6:
            break
    else:
        raise InputError(f"{element.path}.over.0: {drum.on} has no revolute joint about this axis to wind on. Add one.")
    node, outward = mechanism.nodes[element.others[0]], alg.sub(written.spans[0][0], station.center)
    element.couples = (name,)
    element.variant += (f"wound by {name}",)
    element.data["drum_mark"] = node.direction(outward)
    element.data["drum_sense"] = -alike if hinge.nodes[1] == element.others[0] else alike
    element.data["drum_wrap"] = math.tau * mechanism.value(drum.turns)
    return station.radius * element.data["drum_wrap"]


def _axis_of(pulley: Pulley, mechanism: Placing) -> Vec:
    if not pulley.radius:
        return alg.ZERO
    return (0.0, 0.0, mechanism.number(pulley.axis)) if mechanism.flat else alg.unit(mechanism.value(pulley.axis))


def route_of(c: Context) -> Route:
    """That of an element which `place_route` has placed."""
    first, second = (Station(frame.point(arm)) for frame, arm in zip(c.frames, c.data.arms, strict=True))
    kinds = [word for word in c.variant if word in ("pulley", "eyelet")]
    pulleys = zip(kinds, c.other_frames, c.data.pulley_arms, c.data.pulley_radii, c.data.pulley_axes, strict=True)
    between = [
        Station(frame.point(arm), radius, frame.turned(axis) if kind == "pulley" else None)
        for kind, frame, arm, radius, axis in pulleys
    ]
    if not c.elements[0].couples:
        return route([first, *between, second])
    found, drum = route([*between, second]), between[0]
    turned = turn_from_mark(drum, c.other_frames[0].turned(c.data.drum_mark), found)
    roughly = c.data.drum_sense * c.joint_columns(c.elements[0].couples[0])["position"]
    wrap = c.data.drum_wrap + turned + math.tau * alg.floor((roughly - turned) / math.tau + 0.5)
    guard = Guard(wrap, ".over.0: the last turn runs off this drum. Give it more turns, or pay out less.")
    return found._replace(length=found.length + drum.radius * wrap, guards=[*found.guards, guard])


def turn_from_mark(drum: Station, mark: Vec, found: Route) -> Scalar:
    """The angle from a direction on a drum to where the rope leaves it, within half a turn."""
    outward = alg.sub(found.spans[0][0], drum.center)
    return alg.atan2(alg.dot(drum.axis or alg.ZERO, alg.cross(mark, outward)), alg.dot(mark, outward))


def route(stations: Sequence[Station]) -> Route:
    """Straight from rim to rim, and around each rim counter-clockwise about its axis. The first may be a drum."""
    guards: list[Guard] = []
    first = -1 if stations[0].axis is None else 0  # its index in `over`
    spans, normals = [], []
    for k, (start, end) in enumerate(itertools.pairwise(stations)):
        leaving, room_at_start = _normal(start, start, end)
        arriving, room_at_end = _normal(end, start, end)
        normals.append((leaving, arriving))
        spans.append((_on_rim(start, leaving), _on_rim(end, arriving)))
        before = "its first end" if first + k < 0 else f"over.{first + k}"
        after = "its second end" if k == len(stations) - 2 else f"over.{first + k + 1}"
        for index, room, neighbour in ((first + k, room_at_start, after), (first + k + 1, room_at_end, before)):
            if room is not None:
                fault = f"{neighbour} reaches into this pulley, so it can't be wrapped. Keep the two further apart."
                guards.append(Guard(room, f".over.{index}: {fault}"))
    length = sum(alg.sqrt(alg.dot(span, span) + TINY) for span in itertools.starmap(alg.sub, spans))
    wraps: list[Scalar] = [0.0] * (len(stations) - 2)
    for k, station in enumerate(stations[1:-1]):
        if station.axis is not None:
            wraps[k] = _wrap(station.axis, normals[k][1], normals[k + 1][0])
            length += station.radius * wraps[k]
            guards += _wrap_guards(first + k + 1, wraps[k])
    return Route(length, spans, wraps, guards)


def _on_rim(station: Station, normal: Vec) -> Vec:
    return alg.add(station.center, alg.scale(station.radius, normal))


def _normal(own: Station, start: Station, end: Station) -> tuple[Vec, Scalar]:
    """From the centre of one of a span's two stations to where the span touches it, and the room for that, in m².

    In the pulley's plane, with d between the centres, the common tangent has d · n = r₁ − r₂. Each radius counts by the
    cosine between its axis and this one, which is exact for parallel axes and for grooves that line up.
    """
    if own.axis is None:
        return alg.ZERO, None
    apart = alg.sub(end.center, start.center)
    ahead = alg.sub(apart, alg.scale(alg.dot(apart, own.axis), own.axis))
    first, second = (0.0 if s.axis is None else s.radius * alg.dot(s.axis, own.axis) for s in (start, end))
    square = alg.dot(ahead, ahead)
    span_squared = square - (first - second) ** 2
    # Past the guard the root must stay finite, until the run has found where that was.
    span = alg.sqrt(alg.larger(span_squared, 1e-12 * own.radius**2) + TINY)
    normal = alg.add(alg.scale(first - second, ahead), alg.scale(span, alg.cross(ahead, own.axis)))
    room = span_squared - (_SHORTEST_SPAN * (start.radius + end.radius)) ** 2
    return alg.scale(1 / (square + TINY), normal), room


def _wrap(axis: Vec, arriving: Vec, leaving: Vec) -> Scalar:
    cosine, sine = alg.dot(arriving, leaving), alg.dot(axis, alg.cross(arriving, leaving))
    middle = math.pi - _BEFORE_ZERO
    c, s = math.cos(middle), math.sin(middle)
    return middle + alg.atan2(c * sine - s * cosine, c * cosine + s * sine)


def _wrap_guards(index: int, wrap: Scalar) -> list[Guard]:
    lifts = "it passes this pulley without wrapping it. Move the pulley into its way, or reverse the pulley's axis."
    winds = "it wraps this pulley by nearly a whole turn. Reverse the pulley's axis, or move what comes next to it."
    return [Guard(wrap + _GRAZE, f".over.{index}: {lifts}"), Guard(_MOST_WRAP - wrap, f".over.{index}: {winds}")]
