"""The saddle-point system as stages of a program, over the kernels of `saddle_kernels`."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import cast

import numpy as np

from holonom.codegen.inlining import View
from holonom.codegen.kernels import compiled
from holonom.codegen.program import Call, Memory, Place, Stage
from holonom.codegen.structs import Floats, Struct
from holonom.linalg import saddle_kernels as kernels
from holonom.linalg.fronts import fronts_of
from holonom.linalg.pattern import Pattern, addresses, offsets, ranges
from holonom.linalg.quick_symbols import QuickView

MOST_FOR_DENSE_CHOICE = 32  # rows that close loops. Among more, fronts choose the redundant ones over twice as fast
UNROLLED_REFINEMENTS = 2  # straight-line code can't stop when it has converged
ACCURATE = 1e-6  # the relative error that a solve may leave
ILL_CONDITIONED = (
    "The constraints are too ill-conditioned to be solved accurately: distrust the reactions and the accelerations. "
    "The structure is too slender, or its masses too unequal. Merge rigid stretches of it into single bodies."
)


@dataclass
class SaddleEntries:
    """The matrix's entries (a, b), whose values lie in this order at `values`. Rows follow the `velocities`."""

    velocities: int  # the order of M
    rows: int  # the number of rows of G
    a: np.ndarray  # (entries,) a velocity for an entry of M, and velocities + row for an entry of G
    b: np.ndarray  # (entries,) a velocity
    values: Place  # of the first entry
    loop_rows: np.ndarray  # the rows that close loops
    stiff_rows: np.ndarray  # the rows that stiffen a singular M
    has_hubs: bool = False  # whether some rows are eliminated before one of their nodes


class Saddle:
    """`inputs` must hold the mask of the rows and the mobilities at the given places."""

    def __init__(self, entries: SaddleEntries, pattern: Pattern, inputs: np.ndarray, mask: Place, mobility: Place):
        self.entries = entries
        self._mask = mask
        self._mobility = mobility
        self.data = _lay_out(entries, pattern)
        self.data.mask = inputs[mask.index :]
        self.data.mobility = inputs[mobility.index :]
        self.regularization = kernels.REGULARIZATION  # ε
        self._chooser: kernels.SaddleCall | None = None

    def regularize(self, share: float) -> None:
        """Set ε. A system that needs less than the usual one is ill-conditioned, so all its equations are refined."""
        self.regularization = self.data.regularization = share
        self.data.refines_all = self.entries.has_hubs or share < kernels.REGULARIZATION

    @property
    def fell_short(self) -> bool:
        """Whether a solve of an ill-conditioned system has missed its accuracy since `data.shortfall` was zeroed."""
        return self.regularization < kernels.REGULARIZATION and self.data.shortfall > ACCURATE

    def factor(self) -> list[Stage]:
        return self._stage(kernels.FACTOR, self.entries.values)

    def solve(self, x: Place, refine: bool = True) -> list[Stage]:
        """Replace the right side at x by the solution. A small correction has no need to be refined."""
        return self._stage(kernels.SOLVE if refine else kernels.ROUGH_SOLVE, x)

    def least_norm(self, x: Place) -> list[Stage]:
        return self._stage(kernels.LEAST_NORM, x) if self.data.redundant > 0 else []

    def chooser(self) -> kernels.SaddleCall:
        """The function that masks the redundant rows for the given values, and returns their number."""
        if self._chooser is None:
            if self.data.loop_count > MOST_FOR_DENSE_CHOICE:
                self._chooser = fronts_of(self.data)
            else:
                self.data.gram = np.zeros(self.data.loop_count**2)
                self._chooser = kernels.SaddleCall(code=compiled(kernels.choose_rows), data=self.data)
        return self._chooser

    def _stage(self, operation: int, x: Place) -> list[Stage]:
        if not self.data.pattern.size:
            return []

        def symbolic(memory: Memory) -> None:
            if operation == kernels.FACTOR:
                memory["saddle"] = self._on_symbols(memory)
            # The kernel runs as plain Python, on stand-ins for its struct and its arrays.
            call = cast(kernels.SaddleCall, SimpleNamespace(data=memory["saddle"], operation=operation))
            values = cast(Floats, QuickView(View(memory, self.entries.values)))
            kernels.run_saddle(call, 0.0, values, cast(Floats, QuickView(View(memory, x))))

        target = kernels.SaddleCall(code=compiled(kernels.run_saddle), data=self.data, operation=operation)
        return [Call(target, self.entries.values, x, symbolic=symbolic)]

    def _on_symbols(self, memory: Memory) -> SimpleNamespace:
        data = _as_lists(self.data)
        data.numeric = 0
        data.refinements = UNROLLED_REFINEMENTS
        data.panels = View({"": data.panels}, Place("", 0))
        for name in ("active", "mask"):
            setattr(data, name, [1.0] * len(getattr(data, name)))
        if data.redundant > 0:
            for row in data.spare_rows:
                data.mask[row] = QuickView(View(memory, self._mask))[row]
        data.mobility = QuickView(View(memory, self._mobility))
        return data


def _as_lists(struct: Struct) -> SimpleNamespace:
    values = {name: getattr(struct, name) for name in struct.fields if name != "gram"}
    for name, value in values.items():
        if isinstance(value, np.ndarray | Struct):
            values[name] = _as_lists(value) if isinstance(value, Struct) else value.tolist()
    return SimpleNamespace(**values)


def _lay_out(entries: SaddleEntries, pattern: Pattern) -> kernels.SaddleData:
    size = pattern.size
    loops = len(entries.loop_rows)
    spare_rows = np.arange(entries.rows) if loops > MOST_FOR_DENSE_CHOICE else entries.loop_rows
    place = np.zeros(entries.velocities + entries.rows, np.int64)
    everything = np.arange(size)
    place[pattern.unknown] = everything
    a, b = place[entries.a], place[entries.b]
    address = addresses(pattern, a, b)
    of_mass = np.flatnonzero(entries.a < entries.velocities)
    by_row = np.argsort(entries.a, kind="stable")[len(of_mass) :]
    counts = np.bincount(entries.a[by_row] - entries.velocities, minlength=entries.rows)
    row_start = offsets(counts)
    columns = b[by_row]
    # Every pair of entries within each stiff row, in the order of the kernel's loops.
    starts, sizes = row_start[entries.stiff_rows], counts[entries.stiff_rows]
    left = columns[np.repeat(ranges(starts, sizes), np.repeat(sizes, sizes))]
    right = columns[ranges(np.repeat(starts, sizes), np.repeat(sizes, sizes))]
    return kernels.SaddleData(
        pattern=pattern,
        velocities=entries.velocities,
        numeric=1,
        regularization=kernels.REGULARIZATION,
        refinements=kernels.MOST_REFINEMENTS,
        refines_all=entries.has_hubs,
        mass_entries=len(of_mass),
        mass_value=of_mass,
        mass_address=address[of_mass],
        mass_row=a[of_mass],
        mass_column=b[of_mass],
        row_count=entries.rows,
        row_place=place[entries.velocities :],
        row_start=row_start,
        entry_value=by_row,
        entry_column=columns,
        entry_address=address[by_row],
        diagonal=addresses(pattern, everything, everything),
        loop_count=loops,
        loop_rows=entries.loop_rows,
        spare_count=len(spare_rows),
        spare_rows=spare_rows,
        stiff_count=len(sizes),
        stiff_rows=entries.stiff_rows,
        pair_address=addresses(pattern, left[left >= right], right[left >= right]),
        stiffness=np.zeros(len(sizes)),
        panels=np.zeros(pattern.stored),
        active=np.ones(size),
        **{name: np.zeros(size) for name in ("inverse", "x", "right", "change")},
        wanted=np.zeros(loops),
        **{name: np.zeros(len(spare_rows)) for name in ("residual", "direction", "image")},
    )
