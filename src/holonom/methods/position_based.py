"""Position-based dynamics (Müller et al. 2007), and XPBD (Macklin, Müller and Chentanez 2016; for rigid bodies, Müller
et al. 2020).

A substep moves every node freely, corrects the positions one constraint after another, and takes the velocities from
the whole move. The rows of one joint are corrected together. Velocities are kept up to date with each correction, so
that damping and non-holonomic rows can use them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import casadi as ca
import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.program import Allocator, Call, Place, Reader, Stage, Store, column, each, entries
from holonom.codegen.structs import Floats
from holonom.codegen.symbols import Scalar, Symbol
from holonom.contact.problem import ContactProblem
from holonom.equations import compliant_stages, stepping
from holonom.equations.cartesian import accelerated
from holonom.equations.formulation import turned_by
from holonom.equations.groups import Group
from holonom.equations.scope import Frame
from holonom.linalg import algebra as alg
from holonom.methods.contact_stepper import ANTICIPATING
from holonom.methods.explicit import StepRequest
from holonom.methods.method import Feature, JointCoordinates, Method, Option, Options, Stabilization
from holonom.methods.position_contact import PositionStepper, Sweeps, advance
from holonom.methods.splitting import with_split_attempt
from holonom.methods.stepper import Stepper
from holonom.methods.time_stepping import time_stepper
from holonom.parts.element import Datum, Element
from holonom.parts.terms import Load
from holonom.system.flow import Flow
from holonom.system.system import System

_ITERATIONS = 20
_SLENDER = 1e-6  # the least moment of inertia, over the largest

_Law = Callable[[Group, Symbol, Symbol], Symbol]  # Δλ, from G M⁻¹ Gᵀ and the multipliers so far


class Attempt(Sweeps):
    request: StepRequest
    flow: Flow


@kernel
def attempt(m: Attempt, t: float, y: Floats, out: Floats) -> int:
    h = m.memory[0] = m.request.h / m.substeps
    copy(y, out, m.flow.size)
    for substep in range(m.substeps):
        call(m.predict, t + substep * h, out, m.memory)
        for _ in range(m.iterations):
            call(m.sweep, t + (substep + 1) * h, out, m.memory)
        call(m.finish, t + (substep + 1) * h, out, m.memory)
    return m.substeps * m.iterations


class _Programs:
    """The multipliers are impulses times the step, so a force is one over h² of its multiplier."""

    def __init__(self, system: System, extended: bool, options: Options) -> None:
        self.system = system
        self.eq = eq = system.cartesian
        self.extended = extended  # XPBD, and not PBD
        self.options = options
        self.memory = Allocator("out")
        self.h = self.memory.take(1)  # the substep
        self.before = self.memory.take(eq.positions)  # the positions at its start
        self.force = self.memory.take(eq.velocities)
        self.springs = [g for g in eq.parts if self._is_sprung(g)]
        self.multipliers = self.memory.take(eq.rows)
        self.tensions = {group: self.memory.take(group.count) + np.arange(group.count) for group in self.springs}

    def _is_sprung(self, group: Group) -> bool:
        """Whether it has a spring that is taken as a constraint. XPBD takes a damper as one too."""
        kind = group.elements[0].kind
        if kind is None or not kind.is_spring:
            return False
        forces = (load.elastic + load.damper if self.extended else load.elastic for load in group.terms.loads)
        return not all(map(alg.is_zero, forces))

    def _outside(self, group: Group, load: Load) -> Scalar:
        """The forces that are not constraints here."""
        if group not in self.springs:
            return load.force
        return load.drive if self.extended else load.drive + load.damper

    def _mobile(self, group: Group, frame: Frame, forces: Iterable[Scalar]) -> alg.Vec:
        own = [self.eq.mechanism.elements[node] for node in frame.nodes]
        node = group.scope.data([_inertial(element, self.eq.weights.deficient[element.nodes[0]]) for element in own])
        return accelerated(node, tuple(forces), self.eq.layout.dimensions)

    def _moved(self, frame: Frame, move: Sequence[Scalar], velocity: Sequence[Scalar]) -> list[Store]:
        layout, size = self.eq.layout, self.eq.layout.dimensions
        pose = [q + step for q, step in zip(frame.pose, move, strict=False)]
        rotation: alg.Vec = ()
        if len(frame.pose) == 7:
            pose[3:] = turned_by(frame.attitude, tuple(move[3:]))
            rotation = sum(alg.rotation_of(tuple(pose[3:])), ())
        elif frame.turns:
            rotation = (alg.cos(pose[size]), alg.sin(pose[size]))
        written = ((pose, layout.pose), (rotation, layout.rotation), (velocity, layout.twist))
        return [Store(x, place(frame.nodes) + k) for values, place in written for k, x in enumerate(values)]

    def predict(self) -> list[Stage]:
        eq = self.eq
        stages = each(eq.positions, lambda q: q, self.before, Place("y", 0))
        stages += each(self.memory.size - self.multipliers.index, lambda: 0.0, self.multipliers)
        stages.append(Call(self.system.bind(stepping.forces(eq, self._outside)), Place("y", 0), self.force))
        for group in eq.nodes:
            frame, h = group.context.frames[0], group.reader.read(self.h)
            rates = self._mobile(group, frame, (group.reader.read(self.force + i) for i in group.speed_indices))
            velocity = tuple(v + h * rate for v, rate in zip(frame.speeds, rates, strict=True))
            stages += group.reader.block(self._moved(frame, alg.scale(h, velocity), velocity))
        return stages

    def sweep(self) -> list[Stage]:
        stages, options = [], self.options
        for group in self.eq.parts:
            h, rows = group.reader.read(self.h), group.terms.rows
            if group in self.springs:
                stages += self._correct(group, [group.terms.loads[0].velocity], [self.tensions[group]], self._spring)
            if rows:
                places = [self.multipliers + (group.first_row + k) for k in range(len(rows))]
                errors = [
                    h * rate if row.position is None else row.position
                    for row, rate in zip(rows, group.rates, strict=True)
                ]
                given = {
                    key: group.reader.constant([options.get(key, 0.0)] * group.count)
                    for key in ("compliance", "damping")
                }
                stages += self._correct(
                    group, group.rates, places, partial(self._rows, errors, SimpleNamespace(**given))
                )
        return stages

    def _rows(
        self, errors: list[Scalar], given: SimpleNamespace, group: Group, coupling: Symbol, held: Symbol
    ) -> Symbol:
        """((1 + γ) G M⁻¹ Gᵀ + α / h²) Δλ = −C − α λ / h² − γ h G v, with the compliance α and γ = α damping / h."""
        h = group.reader.read(self.h)
        soft, viscous = given.compliance / h**2, given.compliance * given.damping / h
        wanted = -column(errors) - soft * held - viscous * h * column(group.rates)
        matrix = (1 + viscous) * coupling + (soft + 1e-100) * ca.SX.eye(len(errors))
        return ca.ldl_solve(wanted, *ca.ldl(ca.tril2symm(ca.tril(matrix)), False)) * self._share(group, 1.0)

    def _spring(self, group: Group, coupling: Symbol, held: Symbol) -> Symbol:
        load, data, h = group.terms.loads[0], group.context.data, group.reader.read(self.h)
        if self.extended:
            # The paper's equation 26, times k h², so that it also holds for a damper with no spring.
            return (h**2 * (load.elastic + load.damper) - held) / (
                (data.stiffness * h + data.damping) * h * coupling + 1
            )
        # PBD knows only the share of a stretch that a step takes out. This is the share of implicit Euler.
        hardness = data.stiffness * h**2 * coupling + 1e-100
        return h**2 * load.elastic / hardness * self._share(group, 1 / (1 + 1 / hardness))

    def _share(self, group: Group, whole: Scalar) -> Scalar:
        """The share of one iteration, such that all of them take out `whole` of an error (the paper's k')."""
        if self.extended or (alg.is_number(whole) and "stiffness" not in self.options):
            return 1.0
        whole = (
            group.reader.constant([self.options["stiffness"]] * group.count) if "stiffness" in self.options else whole
        )
        power = group.reader.constant([1 / self.options.get("iterations", _ITERATIONS)] * group.count)
        return 1 - (1 - whole) ** power

    def _correct(self, group: Group, rates: list[Scalar], places: list[Place], law: _Law) -> list[Stage]:
        """Move the nodes by M⁻¹ Gᵀ Δλ, with the Δλ of `law`."""
        slopes, frames = ca.jacobian(column(rates), group.speeds), list(group.scope.frames.values())
        ends = np.cumsum([len(frame.speeds) for frame in frames]).tolist()
        spans = [(frame, slice(end - len(frame.speeds), end)) for frame, end in zip(frames, ends, strict=True)]
        spans = [(frame, span) for frame, span in spans if slopes[:, span].nnz()]
        responses = ca.SX(group.speeds.numel(), len(rates))
        for frame, span in spans:
            for k in range(len(rates)):
                responses[span, k] = column(self._mobile(group, frame, entries(slopes[k, span].T)))
        held, h = column([group.reader.read(place) for place in places]), group.reader.read(self.h)
        change = law(group, slopes @ responses, held)
        moves, stores = entries(responses @ change), list(map(Store, entries(held + change), places))
        for frame, span in spans:
            stores += self._moved(
                frame, moves[span], [v + x / h for v, x in zip(frame.speeds, moves[span], strict=True)]
            )
        return group.reader.block(stores, in_turn=True)

    def finish(self) -> list[Stage]:
        """The velocities of the whole move, the work done in it, and the multipliers as forces."""
        eq, stages = self.eq, []
        for group in eq.nodes:
            frame, h = group.context.frames[0], group.reader.read(self.h)
            if len(frame.pose) == 7:
                before = group.scope.read(self.before + (eq.layout.position_start[frame.nodes] + 3), 4)
                turn, place = alg.compose(alg.conjugate(before), frame.attitude), eq.layout.twist(frame.nodes) + 3
                stages += group.reader.block([Store(2 / h * x / turn[0], place + k) for k, x in enumerate(turn[1:])])
        reader, steps = Reader(eq.rows), np.arange(eq.rows)
        pull = reader.read(self.multipliers + steps) / reader.read(self.h) ** 2
        stages += reader.block([Store(-pull, eq.reported + steps)])
        for group in eq.parts:
            h, loads, works = group.reader.read(self.h), group.terms.loads, Place("y", eq.state.work.start)
            drive = sum(alg.times(load.drive, load.velocity) for load in loads)
            for k, moving in enumerate(group.at_rest(group.rates) if group.rates else ()):
                drive += alg.times(moving, group.reader.read(eq.reported + (group.first_row + k)))
            damper = sum(alg.times(load.damper, load.velocity) for load in loads)
            stages += group.reader.block([Store(h * drive, works, "add"), Store(h * damper, works + 1, "add")])
        return stages + compliant_stages.adding_loss(eq.layout, Place("y", eq.state.work.start + 1), self.h)


def _inertial(element: Element, slender: bool) -> Element:
    data: dict[str, Datum] = {key: element.data[key] for key in ("mass", "inertia") if key in element.data}
    if slender:
        least = _SLENDER * sum(data["inertia"][i][i] for i in range(3)) / 2
        data["inertia"] = alg.add_matrices(
            tuple(alg.scale(1 - _SLENDER, r) for r in data["inertia"]), alg.diagonal((least,) * 3)
        )
    return replace(element, data=data)


def _build(extended: bool, system: System, flow: Flow, options: Options) -> Stepper:
    programs = _Programs(system, extended, options)
    m = Attempt(flow=flow, memory=np.zeros(programs.memory.size))
    m.substeps, m.iterations = int(options.get("substeps", 1)), int(options.get("iterations", _ITERATIONS))
    m.predict, m.sweep, m.finish = map(system.bind, (programs.predict(), programs.sweep(), programs.finish()))
    if not system.equations.layout.has_contact:
        m.code = compiled(attempt)
        stepper = with_split_attempt(system, flow, m)
        m.request = stepper.request
        return stepper
    s = time_stepper(ContactProblem(system), flow, ANTICIPATING, kind=PositionStepper, entry=advance)
    s.programs, s.frames = m, system.bind(system.equations.frames)
    return s


def _doubts(system: System, _options: Options) -> list[str]:
    if system.cartesian.weights.deficient.any():
        return [f"This method needs a whole inertia, so slender rods get {_SLENDER:g} of their other moment."]
    return []


_COUNTS = {
    "iterations": Option(f"sweeps over the constraints in a substep, {_ITERATIONS} by default", 1, 1e6, whole=True),
    "substeps": Option("how many substeps make a step, 1 by default", 1, 1e6, whole=True),
}
_PBD = {"stiffness": Option("the share of each constraint's error that a step takes out, springs included", high=1)}
_XPBD = {
    "compliance": Option("the compliance of the joints in m/N, 0 by default"),
    "damping": Option("the damping of compliant joints, in N s/m"),
}
POSITION_BASED_METHODS = tuple(
    Method(
        name,
        "position-based",
        (1, 1, 1),
        False,
        partial(_build, name == "xpbd"),
        _COUNTS | options,
        honours=frozenset({Feature.CONTACT, Feature.RESTITUTION}),
        joint_coordinates=JointCoordinates.NEVER,
        stabilization=Stabilization.BUILT_IN,
        solves_odes=False,
        needs_only_flow=False,
        reports_multipliers=True,
        doubts=_doubts,
    )
    for name, options in (("pbd", _PBD), ("xpbd", _XPBD))
)
