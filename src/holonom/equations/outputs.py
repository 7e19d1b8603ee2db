"""Columns and event functions as programs, from the terms of each group."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from holonom.codegen.program import Place, Reader, Stage, Store, column, each, entries
from holonom.codegen.symbols import Scalar
from holonom.equations import compliant_stages
from holonom.equations.compliance import FIRST_FORCE
from holonom.equations.formulation import Formulation
from holonom.equations.groups import Group
from holonom.equations.layout import PAIR_COLUMNS
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec
from holonom.model.columns import ACCELERATIONS, CONTACT_FORCES, Owner, find_column, is_kinematic, is_reaction
from holonom.model.parts import Beam, Pair, Plane
from holonom.parts.beams.element import BeamElement
from holonom.parts.terms import Fault, components

_RATES_OF = {"acceleration": "velocity", **{f"a{k}": f"v{k}" for k in "xyz"}, **{f"alpha{k}": f"w{k}" for k in "xyz"}}
_WITH_POTENTIAL = ("energy.potential", "energy.total")


class Columns:
    """Stages that write the named columns to `out`. What a group works out besides goes to the `spare` entry.

    A name that is None leaves its entry alone.
    """

    def __init__(self, equations: Formulation, names: Sequence[str | None], spare: int) -> None:
        self.equations, self._spare = equations, spare
        mechanism = equations.mechanism
        homes = {e.path: (group, i) for group in equations.groups for i, e in enumerate(group.elements)}
        self.needs_forces = self._needs_multipliers = False
        self._totals: list[tuple[int, str]] = []
        self._copies: list[tuple[int, Place | None]] = []
        self._stresses: dict[str, int] = {}  # the place of each beam's largest
        self._repeats: list[tuple[int, int]] = []  # a node at a beam's end has two names
        self._compliant: list[tuple[int, int]] = []  # the place of a column, and the input that it also has
        self._has_gaps = False
        self._wanted: dict[Group, dict[str, np.ndarray]] = {}
        self._reactions: dict[str, dict[str, int]] = {}  # the places of each part's, by its path
        for place, name in enumerate(names):
            if name is None:
                continue
            owner, part, suffix = find_column(mechanism.model, name)
            if isinstance(part, Plane | Pair) or suffix in CONTACT_FORCES:
                self._copies.append((place, self._contact_input(owner, part, suffix)))
                self._note_compliant(place, owner, part, suffix)
                continue
            if isinstance(part, str):
                self._totals.append((place, name))
                continue
            if isinstance(part, Beam):
                self._stresses[owner] = place
                continue
            self.needs_forces |= not is_kinematic(part, suffix)
            self._needs_multipliers |= is_reaction(part, suffix)
            group, instance = homes[mechanism.element_of(owner, part).path]
            wanted = self._wanted.setdefault(group, {})
            if suffix not in wanted:
                wanted[suffix] = np.full(group.count, spare)
            if wanted[suffix][instance] == spare:
                wanted[suffix][instance] = place
            else:
                self._repeats.append((place, wanted[suffix][instance]))
            if is_reaction(part, suffix):
                self._reactions.setdefault(group.elements[instance].path, {})[suffix] = place

    def _contact_input(self, owner: str, part: Owner, suffix: str) -> Place | None:
        """Where a contact method leaves this column. None if there is no such method, and so no force."""
        layout = self.equations.layout
        if isinstance(part, Plane):
            return layout.plane_forces + 3 * layout.planes.index(owner) + "xyz".index(suffix[1])
        if isinstance(part, Pair):
            return layout.pair_columns + len(PAIR_COLUMNS) * layout.pairs.index(owner) + PAIR_COLUMNS.index(suffix)
        if not layout.has_contact:
            return None
        (node,) = self.equations.mechanism.element_of(owner, part).nodes
        return layout.applied + int(layout.velocity_start[node]) + CONTACT_FORCES.index(suffix)

    def _note_compliant(self, place: int, owner: str, part: Owner, suffix: str) -> None:
        layout = self.equations.layout
        if layout.state.extras.compliance is None:
            return
        if suffix == "gap":
            self._has_gaps = True
        elif suffix in CONTACT_FORCES:
            (node,) = self.equations.mechanism.element_of(owner, part).nodes
            speed = int(layout.velocity_start[node]) + CONTACT_FORCES.index(suffix)
            self._compliant.append((place, layout.compliant.index + FIRST_FORCE + speed))
        elif hard := self._contact_input(owner, part, suffix):
            self._compliant.append((place, layout.compliant_columns.index + hard.index - layout.plane_forces.index))

    def stages(self, source: str = "") -> list[Stage]:
        """`source` is "baumgarte" for stabilised accelerations, or "reported" for a method's own multipliers."""
        equations = self.equations
        gaps = compliant_stages.finding_gaps(equations.layout) if self._has_gaps else []
        if not self.needs_forces:
            feels_contact = self._compliant or any(name in _WITH_POTENTIAL for _, name in self._totals)
            finding = compliant_stages.finding(equations.layout) if feels_contact else []
            return equations.frames + gaps + finding + self.from_solution()
        sharing = equations.saddle.least_norm(equations.solution) if self._needs_multipliers else []
        if source == "reported":
            sharing = each(equations.rows, lambda x: x, equations.solution + equations.velocities, equations.reported)
        solving = equations.accelerations(source == "baumgarte" and equations.rows > 0)
        return solving + gaps + sharing + self.from_solution()

    def from_solution(self) -> list[Stage]:
        """The stages that follow once the frames, the accelerations and the multipliers are in place."""
        gathered = [*(place for place, _ in self._totals), *self._stresses.values()]
        stages = [stage for place in gathered for stage in each(1, lambda: 0.0, Place("out", place))]
        stages += self._copying() + self._adding_compliant()
        for group in self.equations.groups:
            stores = [store for place, name in self._totals for store in _shares(group, name, Place("out", place))]
            dynamic, known = _Dynamic(self.equations, group), group.terms.columns
            for suffix, places in self._wanted.get(group, {}).items():
                stores.append(Store(known[suffix] if suffix in known else dynamic[suffix], Place("out", places)))
            if self._stresses and group.elements[0].kind is BeamElement and "stress" in known:
                stores.append(Store(known["stress"], self._places_of_stress(group), "max"))
            stages += group.reader.block(stores)
        if self._repeats:
            (places, sources), reader = np.array(self._repeats).T, Reader(len(self._repeats))
            stages += reader.block([Store(reader.read(Place("out", sources)), Place("out", places))])
        return stages + [stage for group in self.equations.parts for stage in self._tooth_loads(group)]

    def _tooth_loads(self, group: Group) -> list[Stage]:
        """A gear's row is a pair of torques. Its joints also bear the tooth force, and its moment across their axes."""
        if group.terms.tooth_force is None:
            return []
        stores = []
        for name, sign in zip(group.elements[0].couples, (1.0, -1.0), strict=True):
            joint = self.equations.mechanism.by_path[f"joints.{name}"]
            if not (places := self._reactions.get(joint.path)):
                continue
            force, own = alg.scale(sign, _Dynamic(self.equations, group).tooth_force), group.context.other(joint)
            moment = alg.cross(alg.sub(group.terms.point, own.point), force)
            axis = group.terms.axis
            tilting = alg.sub(moment, alg.scale(alg.dot(moment, axis), axis))
            borne = components("f", force) | components("t", tilting)
            stores += [Store(borne[key], Place("out", place), "add") for key, place in places.items() if key in borne]
        return group.reader.block(stores)

    def _places_of_stress(self, group: Group) -> Place:
        beams = (self.equations.mechanism.nodes[element.nodes[0]].beam for element in group.elements)
        return Place("out", np.array([self._stresses.get(beam, self._spare) for beam in beams]))

    def _adding_compliant(self) -> list[Stage]:
        stages, layout = [], self.equations.layout
        for place in (place for place, name in self._totals if name in _WITH_POTENTIAL):
            stages += compliant_stages.adding_energy(layout, Place("out", place))
        if self._compliant:
            places, sources = np.array(self._compliant).T
            reader = Reader(len(places))
            stages += reader.block([Store(reader.read(Place("inputs", sources)), Place("out", places), "add")])
        return stages

    def _copying(self) -> list[Stage]:
        """One block for all the columns that are inputs, since there may be three for each body."""
        stages: list[Stage] = []
        if zeros := [place for place, source in self._copies if source is None]:
            reader = Reader(len(zeros))
            stages += reader.block([Store(0.0, Place("out", np.array(zeros)))])
        if copies := [(place, source.index) for place, source in self._copies if source is not None]:
            places, sources = np.array(copies).T
            reader = Reader(len(copies))
            stages += reader.block([Store(reader.read(Place("inputs", sources)), Place("out", places))])
        return stages


def _shares(group: Group, name: str, place: Place) -> list[Store]:
    if name == "drift.position":
        return [Store(row.position, place, "max") for row in group.terms.rows if row.position is not None]
    if name == "drift.velocity":
        return [Store(rate, place, "max") for rate in group.rates]
    return [Store(group.terms.share_of(name), place, "add")]


class _Dynamic:
    """The columns of a group that need the accelerations or the multipliers."""

    def __init__(self, equations: Formulation, group: Group) -> None:
        self.group, self.terms = group, group.terms
        self.accelerations = column([group.reader.read(equations.x + index) for index in group.speed_indices])
        self.multipliers = [-group.reader.read(equations.row_place(group, k)) for k in range(len(group.terms.rows))]
        self._wrench: dict[str, Scalar] = {}

    def __getitem__(self, suffix: str) -> Scalar:
        if self.terms.accelerated is not None:
            return self.terms.accelerated(self._rates)[suffix]
        if suffix in ACCELERATIONS:
            return self._rates((self.terms.columns[_RATES_OF[suffix]],))[0]
        if suffix == "effort":
            return self.multipliers[-1] if "motion" in self.group.context.variant else self.terms.loads[0].drive
        if suffix in ("multiplier", "tension"):
            return self.multipliers[0] if suffix == "multiplier" else -self.multipliers[0]
        if suffix == "force":
            return alg.norm(self.tooth_force)
        self._wrench = self._wrench or self._reaction()
        if suffix == "load":
            return alg.norm(alg.cross(self.terms.axis, tuple(self._wrench[f"f{axis}"] for axis in "xyz")))
        return self._wrench[suffix]

    def _rates(self, velocities: Vec) -> Vec:
        return tuple(self.group.scope.rate([x])[0] + self._by_acceleration(x) for x in velocities)

    @property
    def tooth_force(self) -> alg.Vec:
        assert self.terms.tooth_force is not None
        return self.terms.tooth_force(self.multipliers[0] if self.multipliers else self.terms.columns["multiplier"])

    def _by_acceleration(self, value: Scalar) -> Scalar:
        return 0.0 if alg.is_number(value) else entries(ca.jtimes(value, self.group.speeds, self.accelerations))[0]

    def _reaction(self) -> dict[str, Scalar]:
        """The virtual power of all that acts through the part, per twist of its last body."""
        group, frames = self.group, self.group.context.frames
        pairs = [*zip(self.multipliers, group.rates, strict=True), *((x.force, x.velocity) for x in self.terms.loads)]
        pairs += [(-self._by_acceleration(momentum), velocity) for momentum, velocity in self.terms.inertias]
        # The ground has no twist, but takes the opposite of what the other side does.
        frame, sign = (frames[0], -1.0) if frames[-1].nodes is None else (frames[-1], 1.0)
        forces = dict(zip(map(id, group.scope.speeds), group.generalized(pairs), strict=True))
        own = tuple(sign * forces[id(speed)] for speed in frame.speeds)
        size = group.scope.layout.dimensions
        force, torque = alg.pad(own[:size]), (*alg.ZERO, *own[size:])[-3:]
        lever = alg.sub(frame.center, self.terms.point) if frame.turns else alg.ZERO
        return components("f", force) | components("t", alg.add(frame.turned(torque), alg.cross(lever, force)))


def watchers(equations: Formulation) -> tuple[list[str], list[Stage]]:
    """Stages that write each event's function, limit's gap and guard's margin to `out`, and the path behind each."""
    paths: list[str] = []
    stages: list[Stage] = []
    for group in equations.parts:
        stores = []
        for value in [group.terms.columns["when"]] if group.law == "event" else group.terms.gaps:
            stores.append(Store(value, Place("out", len(paths) + np.arange(group.count))))
            paths += [element.path for element in group.elements]
        for margin, fault in group.terms.guards:
            stores.append(Store(margin, Place("out", len(paths) + np.arange(group.count))))
            paths += [Fault(element.path + fault) for element in group.elements]
        stages += group.reader.block(stores)
    return paths, equations.frames + stages if stages else []
