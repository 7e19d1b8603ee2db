"""Moving the base of a robot file, with all that hangs from it.

A model holds every body's pose in the world. So each body and joint of the robot is written again, in numbers where the
base's pose is given in numbers, and in expressions where it is not.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model.formulas import Formula, as_written, attitude_of, values_of
from holonom.model.parts import Body, Part
from holonom.model.placing import geometric_keys
from holonom.model.records import make_part
from holonom.names import GROUND
from holonom.parts.keys import Form, Written

if TYPE_CHECKING:
    from holonom.model.model import Model

Change = tuple[str, str, dict[str, Written]]  # a table, the name of a part in it, and its new keys
Unmoved = dict[tuple[str, str], Part]  # by table and name. Copies of a model share it, so it is never changed in place
_TURN = re.compile(r"turn \d+ of ")  # the parameters that `_named` adds


def is_base(model: "Model", body: str) -> bool:
    """Whether it is a robot file's, and hangs from none of that file's bodies but ones with no mass or shape."""
    if body not in model._imported:
        return False
    return all(model.bodies[name].mass == 0 and not model.bodies[name].shape for name in _lineage(model, body)[1:])


def _hangings(model: "Model") -> Iterator[tuple[str, str, str]]:
    """Each joint that is placed in the world, with its first and its second side. The others follow their bodies."""
    for name, joint in model.joints.items():
        if joint.points is None and not joint.ends_apart and joint.between[1] != GROUND:
            yield name, joint.between[0], joint.between[1]


def _lineage(model: "Model", body: str) -> list[str]:
    """The body, and then those of its file that it hangs from."""
    parents = {child: parent for _, parent, child in reversed(list(_hangings(model)))}
    found = [body]
    while (parent := parents.get(found[-1])) in model._imported and parent in model.bodies and parent not in found:
        found.append(parent)
    return found


def take_along(model: "Model", base: str, old: Body) -> None:
    """Moves the rest of the robot, and remembers where it was."""
    changes = _following(model, base, old)
    model._unmoved = {(table, name): model._tables[table][name] for table, name, _ in changes} | model._unmoved
    for change in changes:
        model._restate(*change)


def restate_unmoved(model: "Model", table: str, name: str, keys: Mapping[str, Written]) -> None:
    if (part := model._unmoved.get((table, name))) is not None:
        model._unmoved = model._unmoved | {(table, name): make_part(table, name, part.stated() | dict(keys), part)}


def left_behind(model: "Model") -> "Model":
    """As in release 0.1, where a base moved alone. A snapshot of that release holds the hash of such a model."""
    twin = model.copy()
    for (table, name), part in model._unmoved.items():
        if name in twin._tables[table]:
            twin._tables[table][name] = part
    for name in filter(_TURN.match, model.parameters):
        del twin._tables["parameters"][name]
    twin._unmoved = {}
    twin._changed()
    return twin


def _following(model: "Model", base: str, old: Body) -> list[Change]:
    """What moves the rest of the robot as its base has moved since it was `old`."""
    new = model.bodies[base]
    if not all(map(_is_well_posed, (old, new))):
        return []  # validation will say what is wrong
    turns = (old.quaternion, old.rpy) != (new.quaternion, new.rpy)
    if not turns and old.position == new.position:
        return []
    turn = _named(model, base, alg.compose(_attitude(new), alg.conjugate(_attitude(old)))) if turns else alg.NO_TURN
    rotation, was, now = alg.rotation_of(turn), values_of(old.position), values_of(new.position)

    def point(written: Written) -> Written:
        if turns:
            return as_written(alg.add(now, alg.apply(rotation, alg.sub(values_of(written), was))))
        shifted = zip(values_of(written), was, now, strict=True)
        return as_written(tuple(x if str(a) == str(b) else alg.plus(alg.minus(x, a), b) for x, a, b in shifted))

    def direction(written: Written) -> Written:
        return as_written(alg.apply(rotation, values_of(written)))

    members, joints = _robot(model, base)
    changes: list[Change] = []
    for name in members:
        table = "bodies" if name in model.bodies else "particles"
        part = model._tables[table].get(name)
        if name != base and part is not None:
            keys = {"position": point(part.position)}
            if turns and isinstance(part, Body):
                keys |= {"quaternion": as_written(alg.compose(turn, _attitude(part))), "rpy": None}
            changes.append((table, name, keys))
    return changes + [
        ("joints", name, _joint_keys(model, name, point, direction if turns else None)) for name in joints
    ]


def _robot(model: "Model", base: str) -> tuple[list[str], list[str]]:
    """The bodies that move with a base, and the joints that they hang from."""
    below: dict[str, list[str]] = {}
    for _, parent, child in _hangings(model):
        below.setdefault(parent, []).append(child)
    members = _lineage(model, base)[-1:]
    for name in members:
        members += [child for child in dict.fromkeys(below.get(name, ())) if child not in members]
    return members, [name for name, _, child in _hangings(model) if child in members]


def _joint_keys(
    model: "Model", name: str, point: Callable[[Written], Written], direction: Callable[[Written], Written] | None
) -> dict[str, Written]:
    stated = model.joints[name].stated()
    keys = {}
    # With no `at`, a joint ties its bodies' origins together, and the ground's can't move.
    if "at" in stated or stated["between"][0] == GROUND:
        keys["at"] = point(stated.get("at"))
    for key, found in geometric_keys(type(model.joints[name])).items():
        if direction is not None and key in stated and not (found.is_local or found.is_point):
            keys[key] = tuple(map(direction, stated[key])) if found.form is Form.VECTORS else direction(stated[key])
    return keys


def _is_well_posed(body: Body) -> bool:
    sizes = ((body.position, 3), (body.rpy, 3), (body.quaternion, 4))
    has_one_attitude = body.rpy is None or body.quaternion is None
    fits = all(written is None or len(written) == size for written, size in sizes)
    return fits and has_one_attitude and (body.quaternion is None or any(body.quaternion))


def _attitude(body: Body) -> Vec:
    return attitude_of(body.quaternion, body.rpy)


def _named(model: "Model", base: str, turn: Vec) -> Vec:
    """A turn's formulas become parameters, which keeps those of the bodies short."""
    if all(map(alg.is_number, turn)):
        return alg.unit(turn)
    found: list[Scalar] = []
    for entry in turn:
        if not alg.is_number(entry):
            name = f"turn {len(model.parameters)} of {base}"
            model.add_parameter(name, str(entry))
            entry = Formula(f"`{name}`")
        found.append(entry)
    return tuple(found)


def as_rpy(quaternion: Vec) -> Vec:
    """The roll, pitch and yaw of a quaternion in plain numbers."""
    r = alg.rotation_of(quaternion)
    level = alg.norm((r[0][0], r[1][0]))
    if level < 1e-9:  # roll and yaw turn about one axis
        return 0.0, alg.atan2(-r[2][0], level), alg.atan2(-r[0][1], r[1][1])
    return alg.atan2(r[2][1], r[2][2]), alg.atan2(-r[2][0], level), alg.atan2(r[1][0], r[0][0])
