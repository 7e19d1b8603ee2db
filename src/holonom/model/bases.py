"""Moving the base of a robot file, with all that hangs from it.

A model holds every body's pose in the world. So each body and joint of the robot is written again, in numbers where the
base's pose is given in numbers, and in expressions where it is not.
"""

from collections.abc import Callable, Iterator
from functools import partialmethod
from typing import TYPE_CHECKING

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model.parts import Body
from holonom.names import GROUND
from holonom.parts.keys import Written

if TYPE_CHECKING:
    from holonom.model.model import Model

Change = tuple[str, str, dict[str, Written]]  # a table, the name of a part in it, and its new keys


class _Formula:
    """An expression of the model's parameters, on which arithmetic writes a longer one."""

    def __init__(self, text: str) -> None:
        self.text = text

    def _before(self, sign: str, other: Scalar) -> "_Formula":
        return _Formula(f"({self} {sign} {other})")

    def _after(self, sign: str, other: Scalar) -> "_Formula":
        return _Formula(f"(({other}) {sign} {self})")

    __add__, __radd__ = partialmethod(_before, "+"), partialmethod(_after, "+")
    __sub__, __rsub__ = partialmethod(_before, "-"), partialmethod(_after, "-")
    __mul__, __rmul__ = partialmethod(_before, "*"), partialmethod(_after, "*")
    __truediv__, __rtruediv__ = partialmethod(_before, "/"), partialmethod(_after, "/")

    def __neg__(self) -> "_Formula":
        return _Formula(f"(-{self})")

    def __str__(self) -> str:
        return self.text

    def is_zero(self) -> bool:
        return False


def is_base(model: "Model", body: str) -> bool:
    """Whether it is a robot file's, and hangs from none of that file's bodies but ones with no mass or shape."""
    if body not in model._imported:
        return False
    return all(model.bodies[name].mass == 0 and not model.bodies[name].shape for name in _lineage(model, body)[1:])


def _hangings(model: "Model") -> Iterator[tuple[str, str, str]]:
    """Each joint that is placed in the world, with its first and its second side. The others follow their bodies."""
    for name, joint in model.joints.items():
        if joint.points is None and not joint.ends_apart and joint.between[1] != GROUND:
            yield name, *joint.between


def _lineage(model: "Model", body: str) -> list[str]:
    """The body, and then those of its file that it hangs from."""
    parents = {child: parent for _, parent, child in reversed(list(_hangings(model)))}
    found = [body]
    while (parent := parents.get(found[-1])) in model._imported and parent in model.bodies and parent not in found:
        found.append(parent)
    return found


def following(model: "Model", base: str, old: Body) -> list[Change]:
    """What moves the rest of the robot as its base has moved since it was `old`."""
    new = model.bodies[base]
    if not all(map(_is_well_posed, (old, new))):
        return []  # validation will say what is wrong
    turns = (old.quaternion, old.rpy) != (new.quaternion, new.rpy)
    if not turns and old.position == new.position:
        return []
    turn = _named(model, base, alg.compose(_attitude(new), alg.conjugate(_attitude(old)))) if turns else alg.NO_TURN
    rotation, was, now = alg.rotation_of(turn), _values(old.position), _values(new.position)

    def point(written: Written) -> Written:
        if turns:
            return _written(alg.add(now, alg.apply(rotation, alg.sub(_values(written), was))))
        shifted = zip(_values(written), was, now, strict=True)
        return _written(tuple(x if str(a) == str(b) else alg.plus(alg.minus(x, a), b) for x, a, b in shifted))

    def direction(written: Written) -> Written:
        return _written(alg.apply(rotation, _values(written)))

    members, joints = _robot(model, base)
    changes: list[Change] = []
    for name in members:
        table = "bodies" if name in model.bodies else "particles"
        part = model._tables[table].get(name)
        if name != base and part is not None:
            keys = {"position": point(part.position)}
            if turns and isinstance(part, Body):
                keys |= {"quaternion": _written(alg.compose(turn, _attitude(part))), "rpy": None}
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
    if direction is not None and "axis" in stated:
        keys["axis"] = direction(stated["axis"])
    if direction is not None and "axes" in stated:
        keys["axes"] = tuple(map(direction, stated["axes"]))
    return keys


def _is_well_posed(body: Body) -> bool:
    sizes = ((body.position, 3), (body.rpy, 3), (body.quaternion, 4))
    has_one_attitude = body.rpy is None or body.quaternion is None
    fits = all(written is None or len(written) == size for written, size in sizes)
    return fits and has_one_attitude and (body.quaternion is None or any(body.quaternion))


def _values(written: Written) -> Vec:
    return alg.ZERO if written is None else tuple(_Formula(f"({x})") if isinstance(x, str) else x for x in written)


def _written(values: Vec) -> Written:
    if all(map(alg.is_number, values)):
        return alg.tidy(values)
    return tuple(x if alg.is_number(x) else str(x) for x in values)


def _attitude(body: Body) -> Vec:
    """Its quaternion, of any length."""
    if body.rpy is None:
        return alg.NO_TURN if body.quaternion is None else _values(body.quaternion)
    x, y, z = (_turn(axis, angle) for axis, angle in zip(alg.IDENTITY, _values(body.rpy), strict=True))
    return alg.compose(z, alg.compose(y, x))


def _turn(axis: Vec, angle: Scalar) -> Vec:
    if alg.is_number(angle):
        return alg.turn(axis, angle)
    return (_Formula(f"cos({angle} / 2)"), *alg.scale(_Formula(f"sin({angle} / 2)"), axis))


def _named(model: "Model", base: str, turn: Vec) -> Vec:
    """A turn's formulas become parameters, which keeps those of the bodies short."""
    if all(map(alg.is_number, turn)):
        return alg.unit(turn)
    found: list[Scalar] = []
    for entry in turn:
        if not alg.is_number(entry):
            name = f"turn {len(model.parameters)} of {base}"
            model.add_parameter(name, str(entry))
            entry = _Formula(f"`{name}`")
        found.append(entry)
    return tuple(found)


def as_rpy(quaternion: Vec) -> Vec:
    """The roll, pitch and yaw of a quaternion in plain numbers."""
    r = alg.rotation_of(quaternion)
    level = alg.norm((r[0][0], r[1][0]))
    if level < 1e-9:  # roll and yaw turn about one axis
        return 0.0, alg.atan2(-r[2][0], level), alg.atan2(-r[0][1], r[1][1])
    return alg.atan2(r[2][1], r[2][2]), alg.atan2(-r[2][0], level), alg.atan2(r[1][0], r[0][0])
