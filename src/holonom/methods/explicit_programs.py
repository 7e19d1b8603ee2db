"""The sums over a Runge-Kutta method's stages as generated code, with the tableau's numbers as literals."""

from collections.abc import Sequence

import numpy as np

from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Allocator, Call, Place, Reader, Stage, Store
from holonom.codegen.structs import Function
from holonom.codegen.symbols import Scalar
from holonom.methods.tableaus import Rows, Tableau

_Y, _OUT, _T = Place("y", 0), Place("out", 0), Place("t", 0)


class _Loop:
    """A loop over some entries of the state."""

    def __init__(self, first: int, end: int) -> None:
        self.entries = np.arange(first, end)
        self.reader = Reader(len(self.entries))

    def entry(self, vector: Place) -> Scalar:
        return self.reader.read(vector + self.entries)

    def store(self, value: Scalar, vector: Place) -> Store:
        return Store(value, vector + self.entries)


class Programs:
    """`attempt` takes y to out. `prepare` fits the interpolant between y and out, and `evaluate` reads it at t.

    Their calls are of the rate, which is given when they are bound. The t of `evaluate` is a share of the step.
    """

    def __init__(self, tableau: Tableau, size: int, positions: int, lanes: int) -> None:
        self.tableau, self.size = tableau, size
        self.last_stage = len(tableau.stages) + 1  # the rate at the end
        self.ends_with_rate = any(len(row) > self.last_stage for row in tableau.errors)

        self.work = work = Allocator("work")
        self.h = work.take(1)
        self.squares = work.take(1)  # Σ y₁², which shows at once whether anything has diverged
        self.time = work.take(1)  # of the present stage
        self.rates = [work.take(size) for _ in range(self.last_stage + 1 + len(tableau.dense_stages))]
        self.point = work.take(size)  # the state of the present stage
        self.errors = work.take(size * len(tableau.errors))
        self.terms = [work.take(size) for _ in range(3 + len(tableau.dense))]  # of the interpolant

        self.attempt = Compiled(self._velocities_first(positions) if tableau.splits else self._attempt(), lanes=lanes)
        self.prepare = Compiled(self._prepare(), lanes=lanes)
        self.evaluate = Compiled(self._evaluate(), lanes=lanes)

    def _sum(self, loop: _Loop, weights: Sequence[float]) -> Scalar:
        """h Σᵢ weightsᵢ kᵢ."""
        terms = (weight * loop.entry(rate) for weight, rate in zip(weights, self.rates, strict=False) if weight)
        return loop.reader.read(self.h) * sum(terms)

    def _rate(self, stage: int, y: Place) -> list[Stage]:
        clock = Reader(1)
        now = clock.read(_T) + self.tableau.nodes[stage] * clock.read(self.h)
        return [*clock.block([Store(now, self.time)]), Call(Function(), y, self.rates[stage], self.time)]

    def _stages(self, first: int, rows: Rows) -> list[Stage]:
        stages = []
        for stage, row in enumerate(rows, first):
            loop = _Loop(0, self.size)
            # The newest stage is added last, so that the rest of the sum need not wait for it.
            newest = (loop.reader.read(self.h) * row[-1]) * loop.entry(self.rates[len(row) - 1])
            point = loop.entry(_Y) + self._sum(loop, row[:-1]) + newest
            stages += loop.reader.block([loop.store(point, self.point)])
            stages += self._rate(stage, self.point)
        return stages

    def _result(self, weights: Sequence[float], first: int, end: int) -> list[Stage]:
        loop = _Loop(first, end)
        value = loop.entry(_Y) + self._sum(loop, weights)
        return loop.reader.block([loop.store(value, _OUT), Store(value * value, self.squares, "add")])

    def _attempt(self) -> list[Stage]:
        stages = Reader(1).block([Store(0.0, self.squares)])
        stages += self._stages(1, self.tableau.stages)
        stages += self._result(self.tableau.weights, 0, self.size)
        if self.ends_with_rate:
            stages += self._rate(self.last_stage, _OUT)
        loop = _Loop(0, self.size)
        estimates = enumerate(self.tableau.errors)
        stores = [loop.store(self._sum(loop, weights), self.errors + k * self.size) for k, weights in estimates]
        return stages + loop.reader.block(stores)

    def _velocities_first(self, positions: int) -> list[Stage]:
        """v₁ = v₀ + h a(q₀, v₀), and then q₁ = q₀ + h N(q₀) v₁."""
        stages = Reader(1).block([Store(0.0, self.squares)])
        stages += self._result((1.0,), positions, self.size)
        stages += self._result((), 0, positions)
        stages.append(Call(Function(), _OUT, self.rates[1]))
        return stages + self._result((0.0, 1.0), 0, positions)

    def _prepare(self) -> list[Stage]:
        loop = _Loop(0, self.size)
        change = loop.entry(_OUT) - loop.entry(_Y)
        first, last = (loop.reader.read(self.h) * loop.entry(self.rates[k]) for k in (0, self.last_stage))
        terms = [change, first - change, 2 * change - first - last]
        terms += [self._sum(loop, weights) for weights in self.tableau.dense]
        stores = [loop.store(term, place) for term, place in zip(terms, self.terms, strict=True)]
        return self._stages(self.last_stage + 1, self.tableau.dense_stages) + loop.reader.block(stores)

    def _evaluate(self) -> list[Stage]:
        """y + x (term₀ + (1 − x) (term₁ + x (term₂ + ...))), as in Hairer's DOP853."""
        loop = _Loop(0, self.size)
        x = loop.reader.read(_T)
        value = 0.0
        for k, term in reversed(list(enumerate(self.terms))):
            value = (value + loop.entry(term)) * (1 - x if k % 2 else x)
        return loop.reader.block([loop.store(loop.entry(_Y) + value, _OUT)])
