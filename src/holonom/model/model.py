"""`Model`: a mechanism as the user describes it."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any

from holonom import limits
from holonom.errors import InputError
from holonom.model import bases, parts
from holonom.model.beam_parts import BeamParts
from holonom.model.builders import Builders
from holonom.model.controllers import Controller, Law, make_controller
from holonom.model.parameters import Values, evaluate, resolve_parameters
from holonom.model.pickles import rebuilt
from holonom.model.records import TABLES, make_part, make_record
from holonom.model.tables import Table
from holonom.model.unit_kinds import warn_of_namesakes, with_angle_rates
from holonom.names import FIXED_NAMES, RESERVED, as_mapping, suggest
from holonom.notebook import html_of
from holonom.parts.keys import Written, to_plain
from holonom.parts.kind import Constraint, Force, Sensor

if TYPE_CHECKING:
    import numpy as np

    from holonom.model.assemblies import Member


_POSE_KEYS = frozenset({"position", "quaternion", "rpy"})


def _table(name: str) -> Any:
    return property(lambda model: MappingProxyType(model._tables[name]), doc=f"The {name} by name. Read only.")


def _assemblies() -> ModuleType:
    """Imported when first used, since it builds on `Model`."""
    from holonom.model import assemblies

    return assemblies


class Model(Builders):
    """Particles, bodies, joints, forces and constraints. The `add_` methods take the keys of the model file.

    A key marked live also takes a Python function `f(t, state)`, where `state["bob.x"]` is a column or a parameter.
    """

    particles: Mapping[str, parts.Particle] = _table("particles")
    beams: Mapping[str, parts.Beam] = _table("beams")
    joints: Mapping[str, parts.Joint] = _table("joints")
    forces: Mapping[str, Force] = _table("forces")
    constraints: Mapping[str, Constraint] = _table("constraints")
    planes: Mapping[str, parts.Plane] = _table("planes")
    probes: Mapping[str, parts.Probe] = _table("probes")
    sensors: Mapping[str, Sensor] = _table("sensors")
    events: Mapping[str, parts.Event] = _table("events")
    tables: Mapping[str, Table] = _table("tables")
    states: Mapping[str, parts.State] = _table("states")
    parameters: Mapping[str, float | str] = _table("parameters")

    def __init__(
        self,
        name: str = "model",
        dimensions: int = 3,
        gravity: Written = None,
        parameters: Mapping[str, float | str] | None = None,
    ) -> None:
        if str(dimensions) not in ("2", "3", "2.0", "3.0"):
            raise InputError(f"dimensions: {dimensions!r} is not possible. Write 2 or 3.")
        self.name = str(name)
        self.notes: list[str] = []  # what an import changed or could not honour
        self._told: frozenset[str] = frozenset()  # the messages that loading gave, which a run need not repeat
        self._dimensions = int(float(dimensions))
        self._tables: dict[str, dict[str, Any]] = {table: {} for table in (*TABLES, "parameters")}
        self._run = parts.RunSettings.model_construct()
        self._contact: parts.Contact | None = None
        self._controllers: dict[str, Controller] = {}
        self._actuated: tuple[str, ...] = ()  # the joints whose effort is an input of the compiled code
        self._controls: tuple[str, ...] = ()  # and the parameters that are, in live keys
        self._varied: tuple[str, ...] = ()  # the parameters that differ among runs which share one set-up
        # In place of the assembled start: the names of the nodes, their Cartesian state, and the keyword that gave it.
        self._start: tuple[list[str], np.ndarray, str] | None = None
        self._imported: frozenset[str] = frozenset()  # the bodies that came from a robot file
        self._assemblies: dict[str, Member] = {}
        self._halved = False  # whether each element of a beam is taken as two, to verify a run
        self._known_beam_parts: BeamParts | None = None
        self._released: Callable[[Model], Model] | None = None  # gives it as release 0.1 read its MJCF file
        self._unmoved: bases.Unmoved = {}  # the parts that a base took along, as release 0.1 would have left them
        self._revision = 0  # the assembled equations are kept for as long as this count stands
        self.gravity = gravity
        for key, value in as_mapping(parameters, "parameters").items():
            self.add_parameter(key, value)

    @property
    def dimensions(self) -> int:
        return self._dimensions

    @property
    def bodies(self) -> Mapping[str, parts.Body]:
        """The bodies by name, and then the nodes of the beams. Read only."""
        return self._beam_parts if self._tables["beams"] else MappingProxyType(self._tables["bodies"])

    @property
    def _beam_parts(self) -> BeamParts:
        if self._known_beam_parts is None:
            numbers = self.parameter_values() if self.beams else {}
            self._known_beam_parts = BeamParts(self._tables["bodies"], self.beams, numbers, self._halved)
        return self._known_beam_parts

    @property
    def run(self) -> parts.RunSettings:
        """Defaults for `simulate`. Change them with `set_run`."""
        return self._run

    @property
    def contact(self) -> parts.Contact | None:
        return self._contact

    @property
    def named_pairs(self) -> dict[str, parts.Pair]:
        """The entries of `contact.pairs` that have names, and so columns."""
        return {pair.name: pair for pair in self._contact.pairs if pair.name} if self._contact else {}

    @property
    def controllers(self) -> Mapping[str, Controller]:
        return MappingProxyType(self._controllers)

    @property
    def gravity(self) -> Written:
        return self._gravity

    @gravity.setter
    def gravity(self, value: Written) -> None:
        try:
            self._gravity = None if value is None else parts.to_vector(value)
        except ValueError as error:
            raise InputError(f"gravity: {error}") from None
        self._changed()

    def add_parameter(self, name: str, value: float | str) -> None:
        if not isinstance(name, str) or not 0 < len(name) <= limits.NAME_LENGTH:
            raise InputError(f"parameters: {name!r:.60} can't be a name. Use up to {limits.NAME_LENGTH:,} characters.")
        if len(self.parameters) >= limits.PARAMETERS:
            raise InputError(f"parameters.{name}: the model has {limits.PARAMETERS:,} already, which is the limit.")
        if name in self.parameters:
            raise InputError(f'parameters.{name} exists already. Change it with set("{name}", value).')
        if name in FIXED_NAMES:
            raise InputError(f'parameters.{name}: "{name}" has a fixed meaning in expressions. Choose another name.')
        self._set_parameter(name, value)

    def add_particle(self, name: str, /, **keys: Written) -> str:
        """Add a point mass. Like the other `add_` methods, this returns the name."""
        return self.add("particles", name, keys)

    def add_body(self, name: str, /, **keys: Written) -> str:
        return self.add("bodies", name, keys)

    def add_beam(self, name: str, /, **keys: Written) -> str:
        return self.add("beams", name, keys)

    def add_joint(self, name: str, /, type: str | None = None, **keys: Written) -> str:
        return self.add("joints", name, {"type": type, **keys})

    def add_force(self, name: str, /, type: str = "force", **keys: Written) -> str:
        return self.add("forces", name, {"type": type, **keys})

    def add_spring(self, name: str, /, **keys: Written) -> str:
        return self.add("forces", name, {"type": "spring", **keys})

    def add_constraint(self, name: str, /, type: str = "equation", **keys: Written) -> str:
        return self.add("constraints", name, {"type": type, **keys})

    def add_plane(self, name: str, /, **keys: Written) -> str:
        return self.add("planes", name, keys)

    def add_probe(self, name: str, /, **keys: Written) -> str:
        return self.add("probes", name, keys)

    def add_sensor(self, name: str, /, type: str | None = None, **keys: Written) -> str:
        return self.add("sensors", name, {"type": type, **keys})

    def add_event(self, name: str, /, **keys: Written) -> str:
        return self.add("events", name, keys)

    def add_assembly(self, name: str, /, **keys: Written) -> str:
        """Add the parts of a model file or a robot file, each as `name.PART`."""
        _assemblies().add_assembly(self, name, keys)
        return name

    def add_table(self, name: str, /, **keys: Written) -> str:
        """Add a curve through points, which any expression may call by this name."""
        return self.add("tables", name, keys)

    def add_state(self, name: str, /, **keys: Written) -> str:
        return self.add("states", name, keys)

    def add_controller(
        self,
        name: str,
        law: Law,
        joints: str | Sequence[str] | None = None,
        *,
        period: float | None = None,
        limit: Any = None,
        delay: float = 0.0,
        compile: bool = True,
    ) -> str:
        """`law(t, state)` returns an effort for each of `joints`, which adds to the joint's own.

        With a `period` it is called at just those times, and its efforts are held. They are clipped to `limit`, and act
        after `delay`. The law is compiled if it can be traced and `compile` is left on, and is called back if not.
        """
        if not isinstance(name, str) or name in self._controllers:
            raise InputError(f"controllers: {name!r} is taken, or is not text. Choose another name.")
        self._controllers[name] = make_controller(f"controllers.{name}", law, joints, period, limit, delay, compile)
        self._changed()
        return name

    def add(self, table: str, name: str, keys: Mapping[str, Written]) -> str:
        """Add a part to any table of the model file."""
        if table == "assemblies":
            return self.add_assembly(name, **keys)
        if table not in TABLES:
            raise InputError(f'There is no table "{table}". {suggest(table, TABLES)}')
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{table}: {name!r} can't be a name. Use some text.")
        if len(name) > limits.NAME_LENGTH:
            raise InputError(f"{table}.{name[:40]}...: has over {limits.NAME_LENGTH:,} characters. Shorten the name.")
        if sum(map(len, self._tables.values())) >= limits.PARTS:
            raise InputError(f"{table}.{name}: the model has {limits.PARTS:,} parts already, which is the limit.")
        if name.lower() in RESERVED:
            raise InputError(f'{table}.{name}: the name "{name}" is reserved. Choose another.')
        for other in TABLES:
            if name in self._tables[other] and {table, other} != {"joints", "bodies"}:
                raise InputError(f'{table}.{name}: the name "{name}" is taken by {other}.{name}. Rename one of them.')
        self._tables[table][name] = make_part(table, name, with_angle_rates(keys, self._tables["parameters"]))
        self._changed()
        return name

    def update(self, table: str, name: str, keys: Mapping[str, Written]) -> None:
        """Add a part, or change these keys of the one that has this name. A robot file's base takes the robot along."""
        if name in self._tables.get(table, ()):
            old = self._tables[table][name]
            is_base = table == "bodies" and not _POSE_KEYS.isdisjoint(keys) and bases.is_base(self, name)
            if is_base and ("rpy" in keys or "quaternion" in keys):
                keys = {"rpy": None, "quaternion": None, **keys}  # the file's own attitude gives way
            self._restate(table, name, keys)
            bases.restate_unmoved(self, table, name, keys)
            if is_base:
                bases.take_along(self, name, old)
        elif table == "assemblies" and name in self._assemblies:
            _assemblies().move_assembly(self, name, keys)
        else:
            self.add(table, name, keys)

    def remove(self, path: str) -> None:
        """Take out a part, given as `name` or as `table.name`."""
        if self._controllers.pop(path.removeprefix("controllers."), None):
            self._changed()
            return
        for table, name, rest in self._matches(path):
            if not rest:
                del self._tables[table][name]
                self._changed()
                return
        if path.removeprefix("assemblies.") in self._assemblies:
            _assemblies().remove_assembly(self, path.removeprefix("assemblies."))
            return
        raise InputError(f'The model has no part "{path}". {suggest(path, (name for _, name, _ in self.parts()))}')

    def set_run(self, **keys: Written) -> None:
        """Set defaults for runs: the keys of the `run` table."""
        self._run = make_record(parts.RunSettings, "run", {**self._run.stated(), **keys})

    def set_contact(self, **keys: Written) -> None:
        """Turn contact on, with these default coefficients."""
        self._contact = make_record(parts.Contact, "contact", {**(self._contact or parts.Contact()).stated(), **keys})
        if self._assemblies:
            self._contact = _assemblies().with_their_pairs(self, self._contact)
        self._changed()

    def set(self, path: str, value: Written) -> None:
        """Change a parameter, or any value by its path: `crank.mass`, `bob.position.x`, `crank.shape.length`."""
        head, *rest = path.split(".")
        if path in self.parameters:
            self._set_parameter(path, value)
        elif head == "parameters" and ".".join(rest) in self.parameters:
            self._set_parameter(".".join(rest), value)
        elif head == "gravity":
            self.gravity = _replaced(self.gravity, rest, value, self.dimensions, path)
        elif head in ("run", "contact") and len(rest) == 1 and not list(self._matches(path)):
            (self.set_run if head == "run" else self.set_contact)(**{rest[0]: value})
        elif (owner := path.rpartition("."))[0] in self.named_pairs:
            self._set_pair_key(owner[0], owner[2], value)
        else:
            self._set_key(path, value)

    def copy(self) -> "Model":
        """A model that can be changed without changing this one."""
        twin = copy.copy(self)
        twin._tables = {table: dict(entries) for table, entries in self._tables.items()}
        twin._assemblies = dict(self._assemblies)
        twin.notes, twin._controllers = list(self.notes), dict(self._controllers)
        return twin

    def parts(self) -> Iterator[tuple[str, str, parts.Part]]:
        """Every part, as (table, name, part)."""
        return ((table, name, part) for table in TABLES for name, part in self._tables[table].items())

    def parameter_values(self) -> Values:
        curves = {name: table.curve(f"tables.{name}") for name, table in self.tables.items()}
        return resolve_parameters(self.parameters, curves)

    def __repr__(self) -> str:
        counts = ", ".join(f"{table}: {len(self._tables[table])}" for table in TABLES if self._tables[table])
        return f"<Model {self.name!r}, {self.dimensions}D, {counts or 'empty'}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_imported" not in state:
            state = vars(rebuilt(Model(), state))
        vars(self).update(state)

    def _repr_html_(self) -> str:
        return html_of(self)

    def _changed(self) -> None:
        self._revision += 1
        self._known_beam_parts = None

    def _restate(self, table: str, name: str, keys: Mapping[str, Written]) -> None:
        old = self._tables[table][name]
        keys = with_angle_rates(keys, self.parameters)
        self._tables[table][name] = make_part(table, name, old.stated() | dict(keys), old)
        self._changed()

    def _set_parameter(self, name: str, value: Written) -> None:
        try:
            number = to_plain(with_angle_rates(value, self.parameters))
        except ValueError as error:
            raise InputError(f"parameters.{name}: {error}") from None
        warn_of_namesakes(name, value, self.parameters)
        self._tables["parameters"][name] = number
        self._changed()

    def _matches(self, path: str) -> Iterator[tuple[str, str, list[str]]]:
        """Each way to read the start of `path` as a part, whose name may itself hold dots."""
        steps = path.split(".")
        for start in (0, 1):
            for end in range(len(steps), start, -1):
                name = ".".join(steps[start:end]).replace("`", "")
                # Where a joint shares a body's name, `name.position` is the joint's, as in the columns.
                for table in ("joints", *(other for other in TABLES if other != "joints")):
                    if name in self._tables[table] and (start == 0 or steps[0] == table):
                        yield table, name, steps[end:]

    def _set_key(self, path: str, value: Written) -> None:
        found = [match for match in self._matches(path) if match[2]]
        with_key = [match for match in found if self._has_key(*match, value)]
        if not with_key and self._assemblies and (assembly := _assemblies().find_assembly(self, path)):
            name, steps = assembly
            self._set_assembly_key(name, steps, value, path)
            return
        if not found:
            known = [*self.parameters, *(f"{name}.{key}" for _, name, part in self.parts() for key in part.stated())]
            raise InputError(f'"{path}" is neither a parameter nor the path of a value. {suggest(path, known)}')
        table, name, rest = (with_key or found)[0]
        part = self._tables[table][name]
        if table == "bodies" and rest[0] == "rpy" and part.quaternion and bases.is_base(self, name):
            part = part.model_copy(update={"rpy": bases.as_rpy(evaluate(part.quaternion, self.parameter_values()))})
        unmoved = self._unmoved.get((table, name))
        self.update(table, name, {rest[0]: _replaced(part, rest, value, self.dimensions, path)[rest[0]]})
        if unmoved is not None and rest[0] != "rpy":  # the key's other entries stay behind too
            bases.restate_unmoved(self, table, name, _replaced(unmoved, rest, value, self.dimensions, path))

    def _set_pair_key(self, name: str, key: str, value: Written) -> None:
        old, pairs = self.named_pairs[name], self._contact.pairs if self._contact else ()
        new = make_record(parts.Pair, f"contact.pairs.{name}", old.stated() | {key: value})
        if self._assemblies:
            _assemblies().restate_pair(self, old, new)
        self.set_contact(pairs=[new if pair is old else pair for pair in pairs])

    def _set_assembly_key(self, name: str, steps: list[str], value: Written, path: str) -> None:
        if steps[0] == "parameters" and len(steps) > 1:
            self.set(".".join([name, *steps[1:]]), value)
        else:
            keys = _replaced(self._assemblies[name].keys, steps, value, self.dimensions, path)
            self.update("assemblies", name, {steps[0]: keys[steps[0]]})

    def _has_key(self, table: str, name: str, steps: list[str], value: Written) -> bool:
        """A joint's position and velocity are single numbers, so with entries they are those of its namesake body."""
        has_entries = len(steps) > 1 or (isinstance(value, Sized) and not isinstance(value, str))
        if table == "joints" and steps[0] in ("position", "velocity") and has_entries:
            return False
        return steps[0] in type(self._tables[table][name]).model_fields


def _replaced(old: Written, steps: list[str], value: Written, dimensions: int, path: str) -> Written:
    """`old` with the entry that `steps` lead to replaced by `value`."""
    if not steps:
        return value
    step, *rest = steps
    if isinstance(old, parts.Part):
        return {**old.stated(), step: _replaced(getattr(old, step, None), rest, value, dimensions, path)}
    entries = list(old) if isinstance(old, tuple) else [0.0] * dimensions if old is None else []
    if len(entries) == 1 and isinstance(entries[0], parts.Shape) and not step.isdigit():
        return _replaced(entries[0], steps, value, dimensions, path)
    index = {"x": 0, "y": 1, "z": 2}.get(step, int(step) if step.isdecimal() else len(entries))
    if index >= len(entries):
        raise InputError(f'"{path}": there is no entry "{step}". Use x, y, z, or an index that counts from 0.')
    entries[index] = _replaced(entries[index], rest, value, dimensions, path)
    return entries


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not {str(model)[:60]!r}. For a file or an example, use holonom.load(...).")
