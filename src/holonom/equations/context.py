"""What a law is given: its frames, its data, and its live keys. `parts.stages.Context` says what each method does."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce

import casadi as ca
import numpy as np

from holonom.codegen.program import Place
from holonom.codegen.symbols import Scalar, is_number
from holonom.equations.live import Traced
from holonom.equations.live_keys import CONTROLLER
from holonom.equations.scope import Frame, Scope
from holonom.equations.state import force_key
from holonom.equations.tracing import ADVICE, Untraceable
from holonom.errors import InputError
from holonom.linalg.algebra import Vec
from holonom.model.columns import find_column
from holonom.model.parts import Beam, State
from holonom.model.rules import check_live_name
from holonom.parts.element import Datum, Element
from holonom.parts.kind import Force
from holonom.parts.terms import Load, Stop, Terms

Law = Callable[["Context"], Terms]


class Context:
    """With `geometry_only`, live keys count as zero. That lets a joint's effort use the joint's own position."""

    def __init__(self, scope: Scope, laws: Mapping[str, Law], elements: Sequence[Element], geometry_only: bool = False):
        self.scope, self.elements, self.flat = scope, elements, scope.flat
        self.path, self.variant = elements[0].path, elements[0].variant
        self.data = scope.data(elements)
        self._laws, self._geometry_only = laws, geometry_only
        self._others: dict[str, Terms] = {}
        self._is_in_a_row = False  # whether the key that is being worked out is part of a constraint
        self._waiting: tuple[str, ...] = ()  # the paths of the parts whose live keys have asked for these terms

    @cached_property
    def frames(self) -> list[Frame]:
        return [self.scope.frame(nodes) for nodes in np.array([e.nodes for e in self.elements], int).T]

    def frame_of(self, node: int) -> Frame:
        return self.scope.frame(np.full(len(self.elements), node))

    @cached_property
    def other_frames(self) -> list[Frame]:
        return [self.scope.frame(nodes) for nodes in np.array([e.others for e in self.elements], int).T]

    def terms(self) -> Terms:
        first = self.elements[0]
        return self._laws[first.law](self) if first.kind is None else first.kind.law(self)

    @property
    def speeds(self) -> list[Scalar]:
        return self.scope.speeds

    def rate(self, values: Sequence[Scalar]) -> list[Scalar]:
        return self.scope.rate(values)

    def tree_coordinate(self) -> Vec | None:
        if self.elements[0].name not in self.scope.layout.tree:
            return None
        return self.scope.coordinate([element.name for element in self.elements])

    def joint_columns(self, name: str) -> dict[str, Scalar]:
        return self.other(self.scope.mechanism.by_path[f"joints.{name}"]).columns

    def running_angle(self) -> Scalar:
        return self.scope.reader.read(self.scope.layout.winding([element.name for element in self.elements]))

    def spring_force(self, load: int = 0) -> Scalar:
        """The state that holds a very stiff spring's force, if this part has one."""
        places = self.scope.layout.state.spring_force_of
        if force_key(self.path, load) not in places:
            return None
        return self.scope.reader.read(Place("y", np.array([places[force_key(e.path, load)] for e in self.elements])))

    def implicit_step(self) -> Scalar:
        return self.scope.reader.constant([self.scope.layout.state.extras.beam_step] * len(self.elements))

    def add_stops(self, terms: Terms, stops: list[Stop]) -> list[Scalar]:
        """Returns the normal force of each. Their work is the contact method's to count."""
        layout, normals = self.scope.layout, []
        for k, stop in enumerate(stops if layout.has_contact else ()):
            index = np.array([layout.first_stop[element.path] for element in self.elements]) + k
            forces = self.scope.read(layout.stop_forces + 3 * index, 3)
            terms.stops.append(stop)
            terms.loads += [Load(rate, inertial=force) for rate, force in zip(stop.rates, forces, strict=True)]
            normals.append(forces[0])
        return normals

    def live(self, key: str, size: int = 0) -> Datum:
        """A live key's value: a scalar, or a tuple of `size` of them."""
        written = self.elements[0].live.get(key)
        if written is None:
            return getattr(self.data, key)
        if self._geometry_only:
            return (0.0,) * size if size else 0.0
        if self.elements[0].constrains:
            self._is_in_a_row = key == "motion" or not self.elements[0].is_joint
        try:
            values = self._values(f"{self.path}.{key}", self.scope.mechanism.live_keys.key(written))
        except Untraceable as error:
            raise InputError(f"{self.path}.{key}: the function can't be compiled ({error}). {ADVICE}") from None
        except ZeroDivisionError:
            raise InputError(f"{self.path}.{key}: divides by zero. Change the expression or its parameters.") from None
        except InputError as error:
            raise InputError(f"{self.path}.{key}: {error}") from None
        if len(values) != max(size, 1):
            raise InputError(f"{self.path}.{key}: the function returns {len(values)} values. Return {max(size, 1)}.")
        return tuple(values) if size else values[0]

    def control(self) -> Scalar:
        """What a controller and the inputs add to a joint's effort."""
        effort: Scalar = 0.0
        self._is_in_a_row = False
        if "actuated" in self.variant and not self._geometry_only:
            effort = self.scope.reader.read(self.scope.layout.effort([element.name for element in self.elements]))
        if CONTROLLER in self.elements[0].live and not self._geometry_only:
            name, place = self.elements[0].live[CONTROLLER]
            law = self.scope.mechanism.live_keys.controller(name)
            try:
                effort = effort + self._value(f"controllers.{name}", law, place)
            except InputError as error:
                raise InputError(f"controllers.{name}: {error}") from None
        return effort

    def _value(self, owner: str, traced: Traced, place: int) -> Scalar:
        """A controller of n joints would take n² lookups if each joint worked out all of its values."""
        if self._is_frozen(owner):
            return self._values(owner, traced)[place]
        return traced.entry(place).values(self.lookup)[0]

    def _is_frozen(self, owner: str) -> bool:
        if not self.scope.layout.state.extras.modes:
            return False
        frozen = self.scope.mechanism.live_keys.switches.frozen
        return owner in frozen and frozen[owner].is_switched

    def _values(self, owner: str, traced: Traced) -> list[Scalar]:
        """With the switches frozen if the state has modes, and otherwise as written."""
        values = traced.values(self.lookup)
        if not self._is_frozen(owner):
            return values
        layout, switches = self.scope.layout, self.scope.mechanism.live_keys.switches
        modes = layout.y + layout.state.modes.start
        return switches.substituted(
            switches.frozen[owner].values, self.lookup, lambda k: self.scope.reader.read(modes + k)
        )

    def lookup(self, name: str) -> Scalar:
        mechanism = self.scope.mechanism
        if name == "t":
            return self.scope.time
        if name in self.scope.layout.control_of:
            return self.scope.reader.read(Place("inputs", self.scope.layout.control_of[name]))
        if name in mechanism.parameters:
            return self.scope.reader.constant([mechanism.parameters[name]] * len(self.elements))
        check_live_name(mechanism.model, name)
        owner, part, suffix = find_column(mechanism.model, name)
        if isinstance(part, str):
            sources = (e for e in mechanism.elements if e.table in ("particles", "bodies", "joints", "forces"))
            shares = [self.other(element).share_of(name) for element in sources]
            return sum(share for share in shares if not is_number(share) or share)
        if isinstance(part, Beam):
            return reduce(ca.fmax, (self.other(x).columns[suffix] for x in mechanism.meshes[owner].elements))
        element = mechanism.element_of(owner, part)
        if isinstance(part, State) and self._is_in_a_row:
            raise InputError(f'a constraint can\'t use the state "{name}". Let the state drive a force or an effort.')
        if isinstance(part, Force) and element.live and suffix not in part.geometric_columns:
            if element.path in (self.path, *self._waiting):
                raise InputError(f'"{name}" depends on this very key. Use positions, velocities or a state instead.')
            return self.in_full(element).columns[suffix]
        return self.other(element).columns[suffix]

    def in_full(self, element: Element) -> Terms:
        """The terms of another part with its live keys, in this scope's symbols."""
        context = Context(self.scope, self._laws, [element] * len(self.elements))
        context._waiting = (*self._waiting, self.path)
        context._is_in_a_row = self._is_in_a_row
        return context.terms()

    def other(self, element: Element) -> Terms:
        """The geometry of another part, in this scope's symbols."""
        if element.path not in self._others:
            context = Context(self.scope, self._laws, [element] * len(self.elements), geometry_only=True)
            self._others[element.path] = context.terms()
        return self._others[element.path]
