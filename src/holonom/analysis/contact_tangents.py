"""Derivatives through contact: the variational equations of each mode, and a saltation at each located event.

The `event-driven` method runs alongside, and supplies the modes and the events. With τ the derivative of an event's
time and Δ the impact law, S⁺ = Δ'(S⁻ + f⁻ τ) − f⁺ τ.
"""

from collections.abc import Sequence
from typing import Any

import casadi as ca
import numpy as np

from holonom.analysis.contact_geometry import Features, Geometry, Touch, identify
from holonom.analysis.tangent_flow import SPARE_INPUTS, NotDifferentiable, Response, TangentFlow
from holonom.codegen.program import column, entries
from holonom.codegen.structs import invoke
from holonom.contact.contacts import IMPACT, STICK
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


class ContactTangents:
    def __init__(self, flow: TangentFlow) -> None:
        self.flow, self.s, self.eq = flow, flow.s, flow.system.equations
        layout, mechanism = self.eq.layout, self.eq.mechanism
        self.geometry, self.applied = (
            Geometry(mechanism, layout, entries(self.s.y)),
            self.s.inputs[layout.applied.index :][: layout.velocities],
        )
        self._touches: dict[Key, tuple[Touch, ca.Function]] = {}
        self._phases: dict[Any, Any] = {}
        self._jumps: dict[Any, ca.Function] = {}
        self._closed: list[Key] = []
        self._directions = ca.Function("directions", [self.s.y], [self.s.directions])
        self._stops = entries(self.s.out(stepping.stop_terms(self.eq), 4 * layout.stops))
        self._stop_parts = [(mechanism.model.joints[e.name], kind) for e in mechanism.elements for kind in e.stops]

    def run(self, model: Model, state: np.ndarray, times: np.ndarray, steps: StepSettings) -> Response:
        settings = resolve_settings(model, "event-driven", until=times[-1], tol=steps.tol, coordinates="cartesian")
        system = setup.take_system(model, settings)
        nominal = setup.start_stepper(system, settings)
        assert isinstance(nominal, EventDriven) and isinstance(nominal.smooth, Explicit)
        self.nominal, self.problem = nominal, ContactProblem(system)
        size, pieces, delay = self.eq.size, list[Response](), np.zeros(self.flow.count)
        while nominal.t < times[-1] and not (pieces and pieces[-1].stopped):
            began, before, hit = nominal.t, state[0].copy(), bool(pieces) and nominal.kind == IMPACT
            if invoke(nominal.step, nominal, times[-1], nominal.y, nominal.y) or nominal.was_stepped:
                raise NotDifferentiable("events crowd, so that time-stepping takes over")
            first, last = nominal.smooth.y_before.copy(), np.zeros(size)
            invoke(nominal.smooth.interpolate, nominal.smooth, nominal.t, last, last)
            jump = np.abs(first - before)[self.eq.state.speeds] / self.eq.unit[self.eq.positions :]
            if hit or jump.max() * system.length >= 10 * nominal.modes.still:
                self._impact(began, before, first, state[1:], delay)
            state[0], state[1:] = first, state[1:] - np.outer(delay, nominal.smooth.first_rate[:size])
            phase, within = self._phase(began, first), times[(times <= nominal.t) & ((times > began) | (not pieces))]
            self._seat(began, first, state[1:])
            pieces.append(self.flow.run(phase, began, state, within, nominal.t, steps))
            scale = self.eq.unit * (
                1 + self.nominal.contacts.pace + np.abs(last[: len(self.eq.unit)] / self.eq.unit).max()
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

    def _last_rate(self, phase: Any, last: np.ndarray) -> np.ndarray:
        """Where a slip ends its heading is lost in rounding, so the rate is carried on from just before."""
        nominal, rates = self.nominal, []
        if nominal.kind != STICK:
            return self.flow.rates(phase, nominal.t, last)[0]
        for back in (1e-4, 2e-4):
            t, y = nominal.t - back * (nominal.t - nominal.t_before), np.zeros(len(last))
            invoke(nominal.smooth.interpolate, nominal.smooth, t, y, y)
            rates.append(self.flow.rates(phase, t, y)[0])
        return 2 * rates[0] - rates[1]

    def _look(self, t: float, y: np.ndarray) -> Geometry:
        self.problem.look(t, y)
        return Geometry(self.problem.system.assembled.mechanism, self.eq.layout, y.tolist())

    def _key(self, numbers: Geometry, i: int) -> Key:
        key: Key = i if i < self.eq.layout.stops else identify(self.problem, numbers, i)[0]
        if key not in self._touches:
            touch, s = self.geometry.touch(key) if isinstance(key, Features) else self._stop(key), self.s
            values = column([touch.gap, *touch.velocities, touch.friction, touch.restitution, touch.bound])
            slopes = ca.jacobian(values[:4], ca.vertcat(s.t, s.y, s.p))
            self._touches[key] = touch, ca.Function("touch", [s.t, s.y, s.p], [values, slopes])
        return key

    def _stop(self, index: int) -> Touch:
        (joint, kind), value = self._stop_parts[index], self.eq.mechanism.value
        if joint.grip:
            raise NotDifferentiable("a rope grips")
        gap, *rates = self._stops[4 * index : 4 * index + 4]
        restitution = 0.0 if joint.restitution is None else value(joint.restitution)
        return Touch(gap, tuple(rates), 0.0, restitution, value(joint.friction) if kind == "friction" else 0.0)

    def _at(self, key: Key, t: float, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(gap, three velocities, friction, restitution, bound), and the first four's slopes by t, y and p."""
        values, slopes = self._touches[key][1](t, y, self.flow.values)
        return values.full().ravel(), slopes.full()

    def _forces(self, closed: Sequence[tuple[Key, int]], headings: Any, with_bounds: bool) -> tuple[Any, Any, Any]:
        """The contacts' unknown forces, the velocities that those hold, and the force on each speed."""
        unknowns, held, pairs = list[Any](), list[Any](), list[Any]()
        for k, (key, mode) in enumerate(closed):
            touch = self._touches[key][0]
            own = entries(ca.SX.sym("force", 3 if mode == GRIPPING else 1))
            unknowns, held = unknowns + own, held + list(touch.velocities[: len(own)])
            if mode == SLIPPING:
                slip = column(touch.velocities[1:])
                # Friction keeps its heading through the instant at which the slip ends.
                way = slip / (
                    ca.sqrt(ca.sumsqr(slip) + 1e-60) * ca.copysign(1, ca.dot(slip, headings[2 * k : 2 * k + 2]))
                )
                own += entries(-(touch.friction * own[0] + touch.bound * with_bounds) * way)
            pairs += zip(own, touch.velocities, strict=False)
        forces, velocities = (column([pair[k] for pair in pairs]) for k in (0, 1))
        return column(unknowns), column(held), ca.densify(ca.jacobian(velocities, self.s.v).T @ forces)

    def _phase(self, t: float, y: np.ndarray) -> Any:
        modes, numbers, closed, s = self.nominal.modes, self._look(t, y), list[Any](), self.s
        if 2 * modes.closed > SPARE_INPUTS:
            raise NotDifferentiable("it has too many contacts")
        for i in np.flatnonzero(modes.mode[: modes.count] != OPEN).tolist():
            values = self._at(key := self._key(numbers, i), t, y)[0]
            self.flow.spare[2 * len(closed) :][:2] = values[2:4]
            closed.append(
                (key, SLIPPING if modes.mode[i] == SLIDING else GRIPPING if values[4] or values[6] else SMOOTH)
            )
        self._closed = [key for key, _ in closed if not self._at(key, t, y)[0][6]]
        if (known := tuple(closed)) not in self._phases:
            headings, rate = ca.SX.sym("heading", 2 * len(closed)), s.rate
            if closed:
                unknowns, held, forces = self._forces(closed, headings, True)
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
        if nominal.kind not in (IMPACT, STICK):
            return np.zeros(self.flow.count)
        key = self._key(self._look(nominal.t, state[0]), nominal.which)
        slopes = self._at(key, nominal.t, state[0])[1]
        row = slopes[0] if nominal.kind == IMPACT else self._at(key, nominal.t_before, first)[0][2:4] @ slopes[2:4]
        speed = row[0] + row[1 : 1 + size] @ rate
        return (
            -(state[1:] @ row[1 : 1 + size] + row[1 + size :][self.flow.varied]) / speed if speed else 0 * state[1:, 0]
        )

    def _impact(self, t: float, before: np.ndarray, after: np.ndarray, slopes: np.ndarray, delay: np.ndarray) -> None:
        """Carry the derivatives through the impact law, in place."""
        eq, still, c = self.eq, self.nominal.modes.still, self.problem.contacts
        speeds = eq.state.speeds
        numbers, closed, bounces, headings = self._look(t, before), list[Any](), list[bool](), list[float]()
        for i in np.flatnonzero((c.gap[: c.count] < 3 * still / c.pace) & (c.bound[: c.count] == 0)).tolist():
            was, now = (self._at(key := self._key(numbers, i), t, y)[0] for y in (before, after))
            bounce = bool(now[1] > still and abs(now[1] + was[5] * was[1]) < still + 1e-7 * now[1])
            if bounce or abs(now[1]) <= still:
                closed.append((key, SMOOTH if not was[4] else SLIPPING if np.hypot(*now[2:4]) > still else GRIPPING))
                bounces, headings = [*bounces, bounce], [*headings, *now[2:4]]
        if (known := (tuple(closed), tuple(bounces))) not in self._jumps:
            self._jumps[known] = self._impact_law(closed, bounces)
        law, n = self._jumps[known], eq.velocities
        arguments = [t, before, eq.inputs, self.flow.values, headings, after[speeds]]
        off, matrix, _ = (x.full() for x in law(*arguments, 0))
        _, matrix, known_slopes = (x.full() for x in law(*arguments, least(matrix[:, n:], -off)))
        given = np.vstack([delay, slopes.T, np.eye(len(self.flow.values))[:, self.flow.varied]])
        slopes[:, speeds] = least(matrix, -known_slopes @ given, 1e-9)[:n].T

    def _seat(self, t: float, y: np.ndarray, slopes: np.ndarray) -> None:
        """A run of bounces is cut short within a tolerance, which leaves a closed gap with a slope. Take that out."""
        eq, closed = self.eq, tuple((key, SMOOTH) for key in self._closed)
        if not closed:
            return
        if (known := (closed, (False,) * len(closed))) not in self._jumps:
            self._jumps[known] = self._impact_law(*known)
        matrix = self._jumps[known](t, y, eq.inputs, self.flow.values, 0, y[eq.state.speeds], 0)[1].full()
        rows = np.array([self._at(key, t, y)[1][0, 1:] for key in self._closed])
        gaps = rows[:, : eq.size] @ slopes.T + rows[:, eq.size :][:, self.flow.varied]
        move = least(matrix, np.vstack([np.zeros((eq.velocities, self.flow.count)), -gaps]), 1e-9)[: eq.velocities]
        slopes[:, : eq.positions] += (self._directions(y).full() @ move).T

    def _impact_law(self, closed: Sequence[tuple[Key, int]], bounces: Sequence[bool]) -> ca.Function:
        s, eq, headings = self.s, self.eq, ca.SX.sym("heading", 2 * len(closed))
        after, (unknowns, held, forces) = ca.SX.sym("after", eq.velocities), self._forces(closed, headings, False)
        held, forces = ca.substitute([held, forces], [s.v], [after])
        row = 0
        for (key, mode), bounce in zip(closed, bounces, strict=True):
            touch = self._touches[key][0]
            held[row], row = (
                held[row] + bounce * touch.restitution * touch.velocities[0],
                row + (3 if mode == GRIPPING else 1),
            )
        response = ca.jtimes(s.rate[eq.state.speeds], self.applied, forces)
        residual = ca.vertcat(after - s.v - response, held)
        slopes = [ca.jacobian(residual, ca.vertcat(*x)) for x in ((after, unknowns), (s.t, s.y, s.p))]
        return ca.Function("impact", [s.t, s.y, s.inputs, s.p, headings, after, unknowns], [residual, *slopes])
