"""Explicit Runge-Kutta methods. The sums over stages are generated code, with the tableau's numbers as literals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np

from holonom.codegen.kernels import call, compiled, copy, kernel
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Allocator, Call, Place, Reader, Stage, Store
from holonom.codegen.structs import Floats, Function, aligned, shifted
from holonom.methods import dop853_table as table
from holonom.methods.method import (
    Method,
)
from holonom.methods.stepper import (
    DIVERGED,
    LEFT_MANIFOLD,
    OK,
    ROUNDING,
    STEP_TOO_SMALL,
    Stepper,
    accept,
    check_bounds,
    next_time,
    step_too_small,
    weigh,
    weighted_norm,
)
from holonom.system.flow import Flow, project_state, rechoose_rows

Rows = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Tableau:
    """Stage 0 is the rate at the start, and the stage after those of `stages` is the rate at the end."""

    stages: Rows
    weights: tuple[float, ...]
    nodes: tuple[float, ...]
    errors: Rows = ()
    error_order: int = 0
    dense_stages: Rows = ()
    dense: Rows = ()  # terms beyond the cubic Hermite interpolant


EULER = Tableau((), (1.0,), (0.0,))
SEMI_IMPLICIT_EULER = Tableau((), (), (0.0,))
RK4 = Tableau(((0.5,), (0.0, 0.5), (0.0, 0.0, 1.0)), (1 / 6, 1 / 3, 1 / 3, 1 / 6), (0.0, 0.5, 0.5, 1.0))
# Dormand and Prince (1980), with Shampine's interpolant of order 4.
_DOPRI5_DENSE = (-12715105075 / 11282082432, 0.0, 87487479700 / 32700410799, -10690763975 / 1880347072)
DOPRI5 = Tableau(
    stages=(
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    ),
    weights=(35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    nodes=(0.0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0),
    errors=((71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40),),
    error_order=5,
    dense=((*_DOPRI5_DENSE, 701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423),),
)
DOP853 = Tableau(table.STAGES, table.WEIGHTS, table.NODES, table.ERRORS, 8, table.DENSE_STAGES, table.DENSE)


class Explicit(Stepper):
    """Any method at a fixed step can use this too, with an `attempt` of its own and the Hermite interpolant."""

    own_attempt: int
    attempt: Function
    prepare: Function
    evaluate: Function
    work: Floats  # the step, the sum of the new state's squares, and whether y was set from outside, come first
    first_rate: Floats
    last_rate: Floats
    error: Floats
    estimates: int
    exponent: float
    attempt_cost: int
    dense_cost: int
    ends_with_rate: int
    has_last_rate: int
    prepared: int
    last_level: float  # the logarithm of the last step's error

    tableau = cast(Tableau | None, None)  # unless it has an attempt of its own


@kernel
def step(s: Explicit, limit: float, _y: Floats, _out: Floats) -> int:
    flow = s.flow
    rechoose_rows(flow, s.t, s.y)
    copy(s.y, s.y_before, flow.size)
    if s.has_last_rate and not s.restarted:
        copy(s.last_rate, s.first_rate, flow.size)
    elif not s.own_attempt:
        call(flow.rate, s.t, s.y, s.first_rate)
        s.evaluations += 1
    s.work[2] = s.restarted
    s.last_level = 0.0 if s.restarted else s.last_level
    s.restarted = s.prepared = s.has_last_rate = 0
    growth = 8.0
    while True:
        t = next_time(s, limit)
        h = s.work[0] = t - s.t
        spent = call(s.attempt, s.t, s.y_before, s.y)
        s.evaluations += s.attempt_cost + max(spent, 0)
        error = estimate(s, h) if s.dt == 0 else 0.0
        status = spent if spent < 0 else OK if error <= 1 else STEP_TOO_SMALL
        if status == OK and (s.own_attempt or not s.work[1] < flow.bound * flow.bound):
            status = check_bounds(s)
        if status == OK and not project_state(flow, t, s.y):
            status = LEFT_MANIFOLD
        if status == OK:
            break
        s.rejected += 1
        s.h, growth = h * (max(0.1, 0.9 * error**-s.exponent) if error > 1 else 0.25), 1.0
        if s.dt > 0 or status == DIVERGED or step_too_small(s):
            copy(s.y_before, s.y, flow.size)
            return status
    if s.dt == 0 and (t < limit or h > s.h):
        # Gustafsson's predictive control: where the error is on the rise, the next step allows for that.
        level = np.log(max(error, 1e-12))
        rise = min(max(0.4 * (level - s.last_level), 0.0), 1.6) if growth > 1 and error > 0.01 else 0.0
        s.h, s.last_level = h * min(growth, 0.8 * np.exp(-s.exponent * (level + rise))), level
    accept(s, t)
    s.has_last_rate = s.ends_with_rate and not flow.projects
    return OK


@kernel
def estimate(s: Explicit, h: float) -> float:
    weigh(s, h, s.tol, 4 * ROUNDING, 1.0)
    coarse = weighted_norm(s, shifted(s.error, s.flow.size)) if s.estimates == 2 else 0.0
    error = weighted_norm(s, s.error)
    if s.estimates == 2 and 0 < error < 1e100:
        # DOP853's estimate of order 8, from those of orders 5 and 3.
        error = error * error / np.sqrt(error * error + 0.01 * min(coarse, 1e100) ** 2)
    return error if s.work[1] == s.work[1] else np.inf


@kernel
def interpolate(s: Explicit, t: float, _y: Floats, out: Floats) -> int:
    if not s.prepared:
        if s.own_attempt:
            call(s.flow.rate, s.t_before, s.y_before, s.first_rate)
        if not s.has_last_rate:
            call(s.flow.rate, s.t, s.y, s.last_rate)
            s.evaluations += 1
        call(s.prepare, s.t_before, s.y_before, s.y)
        s.evaluations += s.dense_cost
        s.prepared = s.has_last_rate = 1
    return call(s.evaluate, (t - s.t_before) / (s.t - s.t_before), s.y_before, out)


class _Programs:
    """`attempt` takes y to out. `prepare` fits the interpolant between y and out, and `evaluate` reads it at t."""

    def __init__(self, tableau: Tableau, size: int, positions: int, lanes: int) -> None:
        self.tableau, self.size, self.work = tableau, size, Allocator("work")
        self.h, self.squares, _, self.time = (self.work.take(1) for _ in range(4))
        self.end = len(tableau.stages) + 1
        self.rates = [self.work.take(size) for _ in range(self.end + 1 + len(tableau.dense_stages))]
        self.point, self.error = self.work.take(size), self.work.take(size * len(tableau.errors))
        self.terms = [self.work.take(size) for _ in range(3 + len(tableau.dense))]
        self.ends_with_rate = any(len(row) > self.end for row in tableau.errors)
        attempt = self._attempt() if tableau.weights else self._velocities_first(positions)
        self.compiled = [Compiled(stages, lanes=lanes) for stages in (attempt, self._prepare(), self._evaluate())]

    def _reader(self, first: int = 0, end: int | None = None) -> tuple[Reader, Any, np.ndarray]:
        steps = np.arange(first, self.size if end is None else end)
        reader = Reader(len(steps))
        return reader, lambda place: reader.read(place + steps), steps

    def _sum(self, reader: Reader, read: Any, row: Sequence[float]) -> Any:
        # The newest stage comes last, so that the rest of the sum need not wait for it.
        return reader.read(self.h) * sum(k * read(rate) for k, rate in zip(row, self.rates, strict=False) if k)

    def _rate(self, stage: int, y: Place) -> list[Stage]:
        clock = Reader(1)
        now = clock.read(Place("t", 0)) + self.tableau.nodes[stage] * clock.read(self.h)
        return [*clock.block([Store(now, self.time)]), Call(Function(), y, self.rates[stage], self.time)]

    def _stages(self, first: int, rows: Rows) -> list[Stage]:
        stages = []
        for stage, row in enumerate(rows, first):
            reader, read, steps = self._reader()
            newest = (reader.read(self.h) * row[-1]) * read(self.rates[len(row) - 1])
            point = read(Place("y", 0)) + self._sum(reader, read, row[:-1]) + newest
            stages += reader.block([Store(point, self.point + steps)]) + self._rate(stage, self.point)
        return stages

    def _result(self, row: Sequence[float], first: int = 0, end: int | None = None) -> list[Stage]:
        reader, read, steps = self._reader(first, end)
        value = read(Place("y", 0)) + self._sum(reader, read, row)
        return reader.block([Store(value, Place("out", steps)), Store(value * value, self.squares, "add")])

    def _attempt(self) -> list[Stage]:
        stages = Reader(1).block([Store(0.0, self.squares)]) + self._stages(1, self.tableau.stages)
        stages += self._result(self.tableau.weights)
        stages += self._rate(self.end, Place("out", 0)) if self.ends_with_rate else []
        reader, read, steps = self._reader()
        rows = enumerate(self.tableau.errors)
        return stages + reader.block(
            [Store(self._sum(reader, read, r), self.error + (k * self.size + steps)) for k, r in rows]
        )

    def _velocities_first(self, positions: int) -> list[Stage]:
        """v₁ = v₀ + h a(q₀, v₀), and then q₁ = q₀ + h N(q₀) v₁."""
        stages = Reader(1).block([Store(0.0, self.squares)]) + self._result((1.0,), positions)
        stages += [*self._result((), 0, positions), Call(Function(), Place("out", 0), self.rates[1])]
        return stages + self._result((0.0, 1.0), 0, positions)

    def _prepare(self) -> list[Stage]:
        reader, read, steps = self._reader()
        change = read(Place("out", 0)) - read(Place("y", 0))
        first, last = (reader.read(self.h) * read(self.rates[k]) for k in (0, self.end))
        terms = [change, first - change, 2 * change - first - last]
        terms += [self._sum(reader, read, row) for row in self.tableau.dense]
        stores = [Store(term, place + steps) for term, place in zip(terms, self.terms, strict=True)]
        return self._stages(self.end + 1, self.tableau.dense_stages) + reader.block(stores)

    def _evaluate(self) -> list[Stage]:
        reader, read, steps = self._reader()
        x, value = reader.read(Place("t", 0)), 0.0
        for k, term in reversed(list(enumerate(self.terms))):
            value = (value + read(term)) * (1 - x if k % 2 else x)
        return reader.block([Store(read(Place("y", 0)) + value, Place("out", steps))])


_programs = lru_cache(maxsize=32)(_Programs)


def explicit_stepper(tableau: Tableau, flow: Flow, lanes: int = 0) -> Explicit:
    """With `lanes`, the state is that of so many runs, interleaved."""
    splits = not tableau.weights
    # A plain ODE has no positions of its own: the first half of its state is taken for them.
    programs = _programs(tableau, flow.size, (flow.positions or flow.size // 2) if splits else 0, lanes)
    work = aligned(programs.work.size, programs.rates[0].index)
    rate = flow.position_rate if splits else flow.rate
    attempt, prepare, evaluate = (code.bind(work, work, (), [rate] * len(code.targets)) for code in programs.compiled)
    s = Explicit(step=compiled(step), interpolate=compiled(interpolate), flow=flow, work=work)
    s.tableau = tableau
    s.attempt, s.prepare, s.evaluate = attempt, prepare, evaluate
    s.first_rate, s.last_rate = (work[programs.rates[k].index :] for k in (0, programs.end))
    s.error, s.estimates = work[programs.error.index :], len(tableau.errors)
    s.exponent, s.ends_with_rate = 1 / max(tableau.error_order, 1), programs.ends_with_rate
    s.attempt_cost, s.dense_cost = len(tableau.stages) + programs.ends_with_rate, len(tableau.dense_stages)
    return s


def with_attempt(flow: Flow, attempt: Any) -> Explicit:
    """A stepper around `attempt(t, y, out)`, which returns its count of evaluations or a failure.

    The attempt's `control` will hold the step at 0, and at 2 whether y was set from outside.
    """
    s = explicit_stepper(EULER, flow)
    s.tableau = None
    s.own_attempt, s.attempt, attempt.control = 1, attempt, s.work
    return s


def _method(name: str, order: int, tableau: Tableau) -> Method:
    def build(_problem: Any, flow: Flow, _options: Any) -> Stepper:
        return explicit_stepper(tableau, flow)

    adaptive, splits = bool(tableau.errors), not tableau.weights
    return Method(name, "explicit", (order,) * 3, adaptive, build, splits=splits)


EXPLICIT_METHODS = (
    _method("euler", 1, EULER),
    _method("semi-implicit-euler", 1, SEMI_IMPLICIT_EULER),
    _method("rk4", 4, RK4),
    _method("dopri5", 5, DOPRI5),
    _method("dop853", 8, DOP853),
)
