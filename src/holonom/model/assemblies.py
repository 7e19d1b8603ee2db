"""Assemblies: the parts of another file, under a prefix and in a place of their own.

They become ordinary parts of the model, so nothing after this knows of assemblies.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from holonom import reading
from holonom.errors import InputError
from holonom.expressions import parse, substituted
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model import columns, parts, placing, rules
from holonom.model.beam_parts import BeamNode
from holonom.model.formulas import Formula, angles_of
from holonom.model.model import Model
from holonom.model.placing import Placement
from holonom.model.prefixing import changed, each_record, prefixed, rewritten
from holonom.model.records import make_record
from holonom.model.unit_kinds import check_units
from holonom.names import GROUND, RESERVED, listing, suggest
from holonom.parts.keys import Form, Written
from holonom.parts.kind import Force
from holonom.parts.record import rules_of, units_of

POSE_KEYS = ("position", "angle", "rpy")
_Parts = dict[tuple[str, str], parts.Part]  # by table and name


class Member(NamedTuple):
    """An assembly in a model."""

    keys: parts.Assembly
    own: Model  # its parts with their prefix, in its own frame
    placed: _Parts  # and as they went into the model


def add_assembly(
    model: Model, name: str, written: Mapping[str, Written], read: Callable[..., Model] = reading.read_model
) -> None:
    where = f"assemblies.{name}"
    if not isinstance(name, str) or not name.strip() or "`" in name or name.lower() in RESERVED:
        raise InputError(f"assemblies: {name!r:.60} can't be a name. Use some text that is not reserved.")
    if name in model._assemblies:
        raise InputError(f"{where}: the model has one of this name already. Rename one of them.")
    file = written.get("file")
    keys = make_record(parts.Assembly, where, {**written, "file": os.fspath(file) if isinstance(file, Path) else file})
    _check(model, where, keys)
    try:
        inner = read(Path(keys.file), keys.floating, keys.keyframe)
        own = _own_model(inner, name, keys, model.dimensions)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None

    trial = model.copy()  # so that a name that is taken leaves the model as it was
    placed = _placed(trial, name, keys, own)
    for parameter, value in own.parameters.items():
        trial.add_parameter(parameter, value)
    for (table, part_name), part in placed.items():
        trial.add(table, part_name, part.stated())
    trial._assemblies[name] = Member(keys, own, placed)
    trial._imported |= own._imported
    if own.contact is not None:
        trial.set_contact()
    trial._told |= {f"{where}: {note}" for note in inner._told}
    trial.notes += [f"{where}: {note}" for note in (*inner.notes, *_remarks(inner, keys, own))]
    vars(model).update(vars(trial))


def with_their_pairs(model: Model, contact: parts.Contact) -> parts.Contact:
    """With the assemblies' rules for contact, and then the model's own, which so win over them."""
    theirs = [pair for member in model._assemblies.values() if member.own.contact for pair in member.own.contact.pairs]
    known = set(theirs)
    return changed(contact, {"pairs": (*theirs, *(pair for pair in contact.pairs if pair not in known)) or None})


def restate_pair(model: Model, old: parts.Pair, new: parts.Pair) -> None:
    """In the assembly that brought it, which would otherwise bring the old one back."""
    for name, member in model._assemblies.items():
        if member.own.contact is not None and old in member.own.contact.pairs:
            own = member.own.copy()
            own.set_contact(pairs=[new if pair == old else pair for pair in member.own.contact.pairs])
            model._assemblies[name] = member._replace(own=own)


def find_assembly(model: Model, path: str) -> tuple[str, list[str]] | None:
    """The assembly of whose own keys this is the path, and the steps after its name."""
    for name in model._assemblies:
        for head in (f"assemblies.{name}.", f"{name}."):
            steps = path.replace("`", "").removeprefix(head).split(".")
            if path.replace("`", "").startswith(head) and steps[0] in parts.Assembly.model_fields:
                return name, steps
    return None


def move_assembly(model: Model, name: str, pose: Mapping[str, Written]) -> None:
    """Place it again with these of its keys changed."""
    where, (old_keys, own, before) = f"assemblies.{name}", model._assemblies[name]
    for key in pose.keys() - POSE_KEYS:
        raise InputError(
            f"{where}.{key}: can't be changed once the file is read. Remove the assembly and add it again."
        )
    keys = make_record(parts.Assembly, where, old_keys.stated() | dict(pose))
    _check(model, where, keys)
    trial = model.copy()
    placed = _placed(trial, name, keys, own)
    for (table, part_name), part in placed.items():
        if (present := model._tables[table].get(part_name)) is None:
            continue
        old, new, now = before[table, part_name].stated(), part.stated(), present.stated()
        moved = {key: new.get(key) for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
        for key in sorted(key for key in moved if now.get(key) != old.get(key)):
            raise InputError(
                f"{where}: can't be moved, since {part_name}.{key} was changed in the world. Move the assembly first, "
                "or put that change in its parameters."
            )
        trial._restate(table, part_name, moved)
    trial._assemblies[name] = Member(keys, own, placed)
    vars(model).update(vars(trial))


def remove_assembly(model: Model, name: str) -> None:
    member = model._assemblies.pop(name)
    for table, part_name in member.placed:
        model._tables[table].pop(part_name, None)
    for parameter in [x for x in model.parameters if x in member.own.parameters or x.startswith(f"{name}'s ")]:
        del model._tables["parameters"][parameter]
    if model.contact is not None and member.own.contact is not None:
        model.set_contact(pairs=[pair for pair in model.contact.pairs if pair not in member.own.contact.pairs])
    model._changed()


def _check(model: Model, where: str, keys: parts.Assembly) -> None:
    _check_sizes(where, keys, model.dimensions)
    if keys.on == GROUND:
        return
    if model.beams and isinstance(model.bodies.get(keys.on), BeamNode):
        raise InputError(f"{where}.on: {keys.on} is a node of a beam. Fix a body to that node, and name the body.")
    carriers = {**model.bodies, **model.particles}
    if keys.on not in carriers:
        raise InputError(f'{where}.on: there is no body "{keys.on}". {suggest(keys.on, [*carriers, GROUND])}')
    _check_sizes(
        f"{'bodies' if keys.on in model.bodies else 'particles'}.{keys.on}", carriers[keys.on], model.dimensions
    )


def _check_sizes(where: str, part: parts.Part, dimensions: int) -> None:
    """Of the keys that placing works on. The rest is checked with the whole model."""
    for key, written in part.stated().items():
        if (found := placing.geometric_keys(type(part)).get(key)) is not None:
            rules.check_size(dimensions, f"{where}.{key}", found.form, written)
            if unit := units_of(type(part)).get(key):
                check_units(f"{where}.{key}", written, [unit.si])
            if found.form is Form.QUATERNION:
                part.at_most_one(where, "quaternion", "rpy")
            if found.form is Form.QUATERNION and not any(written):
                raise InputError(f"{where}.{key}: has no length. Make an entry other than zero.")
        for inner in written if isinstance(written, tuple) else ():
            if isinstance(inner, parts.Part):
                _check_sizes(f"{where}.{key}", inner, dimensions)


def _own_model(inner: Model, name: str, keys: parts.Assembly, dimensions: int) -> Model:
    """With the prefix, and with the assembly's `parameters`, whose values may use those of the outer model."""
    if inner.dimensions != dimensions:
        raise InputError(
            f"{Path(keys.file).name} has {inner.dimensions} dimensions, and this model {dimensions}. Make them agree."
        )
    own = prefixed(inner, name, frozenset({"t", *_whole_model_columns(inner)}))
    for path, value in _by_path(keys.parameters or {}):
        is_of_pair = path.rpartition(".")[0] in inner.named_pairs
        if path in inner.parameters or is_of_pair or any(steps for _, _, steps in inner._matches(path)):
            own.set(f"{name}.{path}", value)
        else:
            raise InputError(f'{Path(keys.file).name} has no parameter "{path}". {suggest(path, inner.parameters)}')
    for table, part_name, part in own.parts():
        _check_sizes(f"{table}.{part_name}", part, dimensions)
    return own


def _by_path(values: Mapping[str, Written]) -> Iterator[tuple[str, Written]]:
    """TOML reads a key with dots as tables within tables."""
    for key, value in values.items():
        if isinstance(value, dict) and "type" not in value:
            yield from ((f"{key}.{path}", entry) for path, entry in _by_path(value))
        else:
            yield key, value


def _whole_model_columns(model: Model) -> list[str]:
    """Those that its live keys use."""
    live = (getattr(part, key) for _, _, part in model.parts() for key, x in rules_of(type(part)).items() if x.live)
    texts = (x for written in live for x in (written if isinstance(written, tuple) else (written,)))
    names = {name for text in texts if isinstance(text, str) for name in parse(text).names}
    return sorted(name for name in names if isinstance(_owner_of(model, name), str))


def _owner_of(model: Model, name: str) -> columns.Owner | None:
    """None unless the name is a column."""
    owner = name.rpartition(".")[0]
    if not owner or name in model.parameters:
        return None
    try:
        return columns.find_column(model, name)[1]
    except InputError:  # a name of the outer model's, or a mistake that validation will word
        return None


def _remarks(inner: Model, keys: parts.Assembly, own: Model) -> list[str]:
    said = []
    if whole := _whole_model_columns(inner):
        said.append(f"Its expressions now read these columns of the whole model: {listing(whole)}.")
    anchored = [name for table, name, part in own.parts() if keys.on != GROUND and _is_anchored(table, part)]
    if anchored:
        said.append(f"These stay fixed in the world, and don't move with {keys.on}: {listing(anchored)}.")
    return said


def _is_anchored(table: str, part: parts.Part) -> bool:
    """Whether it has a point in the world that no body carries along."""
    declared = placing.geometric_keys(type(part)).values()
    is_carried = table in ("particles", "bodies", "beams") or "between" in part.stated()
    return not is_carried and any(found.is_point and not found.is_local for found in declared)


def _placed(model: Model, name: str, keys: parts.Assembly, own: Model) -> _Parts:
    """The parts in the model's frame. Where the pose is not in numbers, the model gains parameters for its rotation."""

    def shorten(owner: str, label: str, values: Vec) -> Vec:
        names = [f"{name}'s {owner} {label} {k}" for k in range(len(values))]
        for parameter, value in zip(names, values, strict=True):
            if not alg.is_number(value):
                model._set_parameter(parameter, str(value))
        return tuple(x if alg.is_number(x) else Formula(f"`{n}`") for n, x in zip(names, values, strict=True))

    pose = on_carrier = Placement.of(keys, model.dimensions, partial(shorten, "own"))
    if keys.on != GROUND:
        carrier = {**model.bodies, **model.particles}[keys.on]
        carrier_pose = Placement.of(carrier, model.dimensions, partial(shorten, "carrier's"))
        on_carrier = pose.seen_from(carrier_pose, partial(shorten, "relative"))

    def in_own_frame(text: str) -> str:
        return substituted(text, partial(_column_in_frame, own, pose)) if pose.moves else text

    def moved(part: parts.Part) -> parts.Part:
        if isinstance(part, parts.Shape):  # it lies in its body's axes
            return part
        inner = {key: each_record(value, moved) for key, value in part.stated().items()}
        return changed(part, inner | placing.in_world(part, pose) | placing.on_ground(part, GROUND, on_carrier))

    def carried(part: parts.Part) -> parts.Part:
        part = moved(rewritten(_with_its_point(part, own) if on_carrier.moves else part, str, in_own_frame))
        return rewritten(part, lambda side: keys.on if side == GROUND else side, str)

    placed = {}
    for table, part_name, part in own.parts():
        try:
            placed[table, part_name] = carried(part)
        except InputError as error:  # such as a key that takes only numbers, under a pose in parameters
            raise InputError(f"assemblies.{name}: can't be placed as written. {table}.{part_name}{error}") from None
    return placed


def _with_its_point(part: parts.Part, own: Model) -> parts.Part:
    """A joint that ties a body at the origin to the ground gets that point as `at`, so a robot's base can be moved."""
    if isinstance(part, parts.Joint) and part.pins_points and part.at is None and part.points is None:
        body = own.bodies.get(part.between[1])
        if part.between[0] == GROUND and body is not None and not any(body.position or ()):
            return changed(part, {"at": alg.ZERO[: own.dimensions]})
    return part


def _column_in_frame(own: Model, pose: Placement, column: str) -> str | None:
    """A column in world axes, as the assembly's file means it: measured in the assembly's frame."""
    owner = _owner_of(own, column)
    if not isinstance(owner, parts.Particle | parts.Body | parts.Probe | Force):
        return None
    name, _, suffix = column.rpartition(".")
    known = columns.suffixes(owner, own.dimensions)

    def read(prefix: str, axes: str) -> Vec:
        return tuple(Formula(f"`{name}.{prefix}{axis}`") if prefix + axis in known else 0.0 for axis in axes)

    if suffix == "angle":
        return str(alg.minus(Formula(f"`{column}`"), pose.angle))
    if suffix in ("qw", "qx", "qy", "qz", "roll", "pitch", "yaw"):
        turn = alg.compose(alg.conjugate(pose.quaternion), read("q", "wxyz"))
        roll, pitch, yaw = angles_of(turn)
        wrapped = (f"atan2(sin({angle}), cos({angle}))" for angle in (roll, yaw))
        found = dict(zip(("qw", "qx", "qy", "qz", "pitch", "roll", "yaw"), (*turn, pitch, *wrapped), strict=True))
        return str(found[suffix]) if pose.turns else None
    prefix, axis = suffix[:-1], suffix[-1:]
    if prefix not in ("", "v", "w", "f", "t") or axis not in ("x", "y", "z"):
        return None
    vector = read(prefix, "xyz") if prefix else alg.sub(read("", "xyz"), pose.origin)
    return f"({alg.unapply(pose.rotation, vector)['xyz'.index(axis)]})"
