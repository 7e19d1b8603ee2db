"""Derivatives through contact: the variational equations of each mode, and a saltation at each located event.

The `event-driven` method runs alongside, and supplies the modes and the events. With τ the derivative of an event's
time and Δ the impact law, S⁺ = Δ'(S⁻ + f⁻ τ) − f⁺ τ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import casadi as ca
import numpy as np

from holonom.analysis.contact_geometry import Features, Geometry, Touch, features_of
from holonom.analysis.tangent_flow import SPARE_INPUTS, NotDifferentiable, Phase, Response, TangentFlow
from holonom.codegen.program import column, entries
from holonom.codegen.structs import invoke
from holonom.codegen.symbols import Scalar, Symbol
from holonom.contact.log import IMPACT, STICK
from holonom.contact.problem import ContactProblem
from holonom.equations import stepping
from holonom.linalg.dense import independent_rows, least
from holonom.methods.contact_modes import OPEN, SLIDING
from holonom.methods.event_driven import EventDriven
from holonom.methods.explicit import Explicit
from holonom.methods.stepper import StepSettings
from holonom.model.model import Model
from holonom.simulation import setup
from holonom.simulation.settings import resolve_settings

Key = Features | int  # an int is one of the joints' stops
SMOOTH, GRIPPING, SLIPPING = range(3)  # what a closed contact does across its normal


class Closed(NamedTuple):
    key: Key
    mode: int  # SMOOTH, GRIPPING or SLIPPING


class Reading(NamedTuple):
    """A contact's `Touch` at one state."""

    gap: float
    normal_velocity: float
    slip: np.ndarray  # (2,)
    friction: float
    restitution: float
    dry_friction: float
    slopes: np.ndarray  # of the gap and the three velocities, by t, y and p


class ContactTangents:
    def __init__(self, flow: TangentFlow) -> None:
        self.flow, self.s, self.eq = flow, flow.s, flow.system.equations
        layout, mechanism = self.eq.layout, self.eq.mechanism
        self.geometry, self.applied = (
            Geometry(mechanism, layout, entries(self.s.y)),
            self.s.inputs[layout.applied.index :][: layout.velocities],
        )
        self._touches: dict[Key, tuple[Touch, ca.Function]] = {}
        self._phases: dict[tuple[Closed, ...], Phase] = {}
        self._jumps: dict[tuple[tuple[Closed, ...], tuple[bool, ...]], ca.Function] = {}
        self._closed: list[Key] = []
        self._directions = ca.Function("directions", [self.s.y], [self.s.directions])
        self._stops = entries(self.s.out(stepping.stop_terms(self.eq), 4 * layout.stops))
        self._stop_settings = [setting for element in mechanism.elements for setting in element.stop_settings]

    def run(self, model: Model, state: np.ndarray, times: np.ndarray, steps: StepSettings) -> Response:
        settings = resolve_settings(model, "event-driven", until=times[-1], tol=steps.tol, coordinates="cartesian")
        system = setup.take_system(model, settings)
        nominal = setup.start_stepper(system, settings)
        assert isinstance(nominal, EventDriven) and isinstance(nominal.smooth, Explicit)
        self.nominal, self.problem = nominal, ContactProblem(system)
        size, pieces, delay = self.eq.size, list[Response](), np.zeros(self.flow.count)
        while nominal.t < times[-1] and not (pieces and pieces[-1].stopped):
            began, before, hit = nominal.t, state[0].copy(), bool(pieces) and nominal.event_kind == IMPACT
            if invoke(nominal.step, nominal, times[-1], nominal.y, nominal.y) or nominal.was_stepped:
                raise NotDifferentiable("events crowd, so that time-stepping takes over")
            if nominal.chained_impacts:
                raise NotDifferentiable("an impact sets off another at the same instant")
            first, last = nominal.smooth.y_before.copy(), np.zeros(size)
            invoke(nominal.smooth.interpolate, nominal.smooth, nominal.t, last, last)
            jump = np.abs(first - before)[self.eq.state.speeds] / self.eq.unit[self.eq.positions :]
            if hit or jump.max() * system.length >= 10 * nominal.modes.rest_speed:
                self._impact(began, before, first, state[1:], delay)
            state[0], state[1:] = first, state[1:] - np.outer(delay, nominal.smooth.first_rate[:size])
            phase, within = self._phase(began, first), times[(times <= nominal.t) & ((times > began) | (not pieces))]
            self._close_gaps(began, first, state[1:])
            pieces.append(self.flow.run(phase, began, state, within, nominal.t, steps))
            scale = self.eq.unit * (
                1 + self.nominal.contacts.frequency + np.abs(last[: len(self.eq.unit)] / self.eq.unit).max()
            )
            if not pieces[-1].stopped and not (np.abs(state[0] - last)[: len(scale)] < 1e-5 * scale).all():
                raise NotDifferentiable("its contacts share their loads in a way that the laws leave open")
            state[0], rate = last, self._last_rate(phase, last)
            delay = self._delay(state, first, rate)
            state[1:] += np.outer(delay, rate)
        events = {
            name: tuple(np.concatenate([p.events[name][k] for p in pieces]) for k in (0, 1))
            for name in pieces[0].events
        }
        return Response(*(np.concatenate([piece[k] for piece in pieces]) for k in (0, 1)), events, pieces[-1].stopped)  # type: ignore[arg-type, call-arg]

    def _last_rate(self, phase: Phase, last: np.ndarray) -> np.ndarray:
        """Where a slip ends its heading is lost in rounding, so the rate is carried on from just before."""
        nominal, rates = self.nominal, []
        if nominal.event_kind != STICK:
            return self.flow.rates(phase, nominal.t, last)[0]
        for back in (1e-4, 2e-4):
            t, y = nominal.t - back * (nominal.t - nominal.t_before), np.zeros(len(last))
            invoke(nominal.smooth.interpolate, nominal.smooth, t, y, y)
            rates.append(self.flow.rates(phase, t, y)[0])
        return 2 * rates[0] - rates[1]

    def _search(self, t: float, y: np.ndarray) -> Geometry:
        self.problem.search(t, y)
        return Geometry(self.problem.system.assembled.mechanism, self.eq.layout, y.tolist())

    def _key(self, numbers: Geometry, i: int) -> Key:
        key: Key = i if i < self.eq.layout.stops else features_of(self.problem, numbers, i)
        if key not in self._touches:
            touch, s = self.geometry.touch(key) if isinstance(key, Features) else self._stop(key), self.s
            values = column([touch.gap, *touch.velocities, touch.friction, touch.restitution, touch.dry_friction])
            slopes = ca.jacobian(values[:4], ca.vertcat(s.t, s.y, s.p))
            self._touches[key] = touch, ca.Function("touch", [s.t, s.y, s.p], [values, slopes])
        return key

    def _stop(self, index: int) -> Touch:
        setting = self._stop_settings[index]
        if setting.grips:
            raise NotDifferentiable("a rope grips")
        if setting.bound_per_load is not None:
            raise NotDifferentiable("the friction of a bearing follows its load")
        gap, *rates = self._stops[4 * index : 4 * index + 4]
        return Touch(gap, tuple(rates), 0.0, setting.restitution, setting.bound)

    def _at(self, key: Key, t: float, y: np.ndarray) -> Reading:
        values, slopes = self._touches[key][1](t, y, self.flow.values)
        gap, normal, along, across, friction, restitution, dry_friction = values.full().ravel()
        return Reading(gap, normal, np.array([along, across]), friction, restitution, dry_friction, slopes.full())

    def _forces(self, closed: Sequence[Closed], headings: Symbol, is_impact: bool) -> tuple[Symbol, Symbol, Symbol]:
        """The contacts' unknown forces, the velocities that those hold, and the force on each speed."""
        unknowns: list[Scalar] = []
        held: list[Scalar] = []
        pairs: list[tuple[Scalar, Scalar]] = []
        for k, (key, mode) in enumerate(closed):
            touch = self._touches[key][0]
            own = entries(ca.SX.sym("force", 3 if mode == GRIPPING else 1))
            unknowns += own
            held += touch.velocities[: len(own)]
            if mode == SLIPPING:
                slip = column(touch.velocities[1:])
                # Friction keeps its heading through the instant at which the slip ends.
                way = slip / (
                    ca.sqrt(ca.sumsqr(slip) + 1e-60) * ca.copysign(1, ca.dot(slip, headings[2 * k : 2 * k + 2]))
                )
                dry_friction = 0.0 if is_impact else touch.dry_friction
                own += entries(-(touch.friction * own[0] + dry_friction) * way)
            pairs += zip(own, touch.velocities, strict=False)
        forces, velocities = (column([pair[k] for pair in pairs]) for k in (0, 1))
        return column(unknowns), column(held), ca.densify(ca.jacobian(velocities, self.s.v).T @ forces)

    def _phase(self, t: float, y: np.ndarray) -> Phase:
        """The equations of the present modes, with the forces that keep the closed contacts closed."""
        modes, s = self.nominal.modes, self.s
        numbers = self._search(t, y)
        closed: list[Closed] = []
        if 2 * modes.closed > SPARE_INPUTS:
            raise NotDifferentiable("it has too many contacts")
        for i in np.flatnonzero(modes.mode[: modes.count] != OPEN).tolist():
            key = self._key(numbers, i)
            reading = self._at(key, t, y)
            self.flow.spare[2 * len(closed) :][:2] = reading.slip
            if modes.mode[i] == SLIDING:
                closed.append(Closed(key, SLIPPING))
            else:
                closed.append(Closed(key, GRIPPING if reading.friction or reading.dry_friction else SMOOTH))
        self._closed = [key for key, _ in closed if not self._at(key, t, y).dry_friction]
        if (known := tuple(closed)) not in self._phases:
            headings, rate = ca.SX.sym("heading", 2 * len(closed)), s.rate
            if closed:
                unknowns, held, forces = self._forces(closed, headings, is_impact=False)
                rate = ca.substitute(rate, self.applied, forces)
                changes = s.change(held, rate[self.eq.state.speeds])
                matrix, sides = (
                    ca.jacobian(changes, unknowns),
                    ca.substitute(changes, unknowns, ca.SX.zeros(unknowns.shape)),
                )
                function = ca.Function("matrix", [s.t, s.y, s.inputs, s.p, headings], [matrix])
                found = function(t, y, self.eq.inputs, self.flow.values, self.flow.spare[: 2 * len(closed)]).full()
                chosen, solved = independent_rows(found / (np.abs(found).max() + 1e-300)), ca.SX.zeros(unknowns.shape)
                if chosen:
                    solved[chosen] = -ca.solve(ca.densify(matrix[chosen, chosen]), sides[chosen])
                rate = ca.substitute(rate, unknowns, solved)
            self._phases[known] = self.flow.phase(rate, headings)
        return self._phases[known]

    def _delay(self, state: np.ndarray, first: np.ndarray, rate: np.ndarray) -> np.ndarray:
        """The derivative of the time of the event that ended the step. At lift-off and slip the rate has no jump."""
        nominal, size = self.nominal, self.eq.size
        if nominal.event_kind not in (IMPACT, STICK):
            return np.zeros(self.flow.count)
        key = self._key(self._search(nominal.t, state[0]), nominal.event_contact)
        slopes = self._at(key, nominal.t, state[0]).slopes
        row = slopes[0] if nominal.event_kind == IMPACT else self._at(key, nominal.t_before, first).slip @ slopes[2:4]
        speed = row[0] + row[1 : 1 + size] @ rate
        return (
            -(state[1:] @ row[1 : 1 + size] + row[1 + size :][self.flow.varied]) / speed if speed else 0 * state[1:, 0]
        )

    def _impact(self, t: float, before: np.ndarray, after: np.ndarray, slopes: np.ndarray, delay: np.ndarray) -> None:
        """Carry the derivatives through the impact law, in place."""
        eq, still, c = self.eq, self.nominal.modes.rest_speed, self.problem.contacts
        speeds = eq.state.speeds
        numbers = self._search(t, before)
        closed, bounces, headings = list[Closed](), list[bool](), list[float]()
        rows = c.rows
        touches = (rows.gap < 3 * still / c.frequency) & (rows.dry_friction == 0)
        for i in np.flatnonzero(touches[: rows.count]).tolist():
            key = self._key(numbers, i)
            was, now = self._at(key, t, before), self._at(key, t, after)
            leaving = now.normal_velocity
            off_newtons_law = abs(leaving + was.restitution * was.normal_velocity)
            bounce = bool(leaving > still and off_newtons_law < still + 1e-7 * leaving)
            if bounce or abs(leaving) <= still:
                rough_mode = SLIPPING if np.hypot(*now.slip) > still else GRIPPING
                closed.append(Closed(key, rough_mode if was.friction else SMOOTH))
                bounces.append(bounce)
                headings.extend(now.slip)
        if (known := (tuple(closed), tuple(bounces))) not in self._jumps:
            self._jumps[known] = self._impact_law(closed, bounces)
        law, n = self._jumps[known], eq.velocities
        arguments = [t, before, eq.inputs, self.flow.values, headings, after[speeds]]
        off, matrix, _ = (x.full() for x in law(*arguments, 0))
        _, matrix, known_slopes = (x.full() for x in law(*arguments, least(matrix[:, n:], -off)))
        given = np.vstack([delay, slopes.T, np.eye(len(self.flow.values))[:, self.flow.varied]])
        slopes[:, speeds] = least(matrix, -known_slopes @ given, 1e-9)[:n].T

    def _close_gaps(self, t: float, y: np.ndarray, slopes: np.ndarray) -> None:
        """A run of bounces is cut short within a tolerance, which leaves a closed gap with a slope. Take that out."""
        eq, closed = self.eq, tuple(Closed(key, SMOOTH) for key in self._closed)
        if not closed:
            return
        if (known := (closed, (False,) * len(closed))) not in self._jumps:
            self._jumps[known] = self._impact_law(*known)
        matrix = self._jumps[known](t, y, eq.inputs, self.flow.values, 0, y[eq.state.speeds], 0)[1].full()
        rows = np.array([self._at(key, t, y).slopes[0, 1:] for key in self._closed])
        gaps = rows[:, : eq.size] @ slopes.T + rows[:, eq.size :][:, self.flow.varied]
        move = least(matrix, np.vstack([np.zeros((eq.velocities, self.flow.count)), -gaps]), 1e-9)[: eq.velocities]
        slopes[:, : eq.positions] += (self._directions(y).full() @ move).T

    def _impact_law(self, closed: Sequence[Closed], bounces: Sequence[bool]) -> ca.Function:
        s, eq, headings = self.s, self.eq, ca.SX.sym("heading", 2 * len(closed))
        after, (unknowns, held, forces) = (
            ca.SX.sym("after", eq.velocities),
            self._forces(closed, headings, is_impact=True),
        )
        held, forces = ca.substitute([held, forces], [s.v], [after])
        row = 0
        for (key, mode), bounce in zip(closed, bounces, strict=True):
            touch = self._touches[key][0]
            if bounce:
                held[row] += touch.restitution * touch.velocities[0]
            row += 3 if mode == GRIPPING else 1
        response = ca.jtimes(s.rate[eq.state.speeds], self.applied, forces)
        residual = ca.vertcat(after - s.v - response, held)
        slopes = [ca.jacobian(residual, ca.vertcat(*x)) for x in ((after, unknowns), (s.t, s.y, s.p))]
        return ca.Function("impact", [s.t, s.y, s.inputs, s.p, headings, after, unknowns], [residual, *slopes])
