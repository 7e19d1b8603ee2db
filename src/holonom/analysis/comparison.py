"""`compare`: one model under several methods and steps, against a tight reference."""

import itertools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from holonom.errors import HolonomWarning, InputError, SimulationError, tell
from holonom.methods.method import Method
from holonom.model.model import Model, require_model
from holonom.model.validation import may_touch
from holonom.parts.keys import Written
from holonom.simulation.output_times import output_times
from holonom.simulation.result import Result
from holonom.simulation.run import simulate
from holonom.simulation.settings import resolve_settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Choice = str | Method | Callable[..., object]
_TOLERANCES = (1e-4, 1e-6, 1e-8)
_REFERENCE_TOL = 1e-13
_MOST_POINTS = 100
_MEASURES = ("energy.total", "drift.position")
_FIELDS = ("method", "dt", "tol", "steps", "error", "violation", "energy_drift", "order", "seconds", "failure")


@dataclass
class Row:
    """`error` is the largest in any position. `order` is observed between this row and the one above it."""

    method: str
    dt: float | None
    tol: float | None
    steps: int = 0
    error: float = math.nan
    violation: float = math.nan
    energy_drift: float = math.nan
    order: float = math.nan
    seconds: float = math.nan
    failure: str = ""
    result: Result | None = field(default=None, repr=False)


@dataclass
class Comparison:
    name: str
    rows: list[Row]
    reference: Result = field(repr=False)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        table = [["method", "step", "steps", "error (m)", "violation", "energy drift (J)", "order", "time (ms)"]]
        for row in self.rows:
            step = "" if (row.dt or row.tol) is None else f"dt {row.dt:g}" if row.dt else f"tol {row.tol:g}"
            sizes = [f"{value:.1e}" for value in (row.error, row.violation, row.energy_drift)]
            figures = [
                f"{row.steps:,}",
                *sizes,
                "" if math.isnan(row.order) else f"{row.order:.1f}",
                f"{row.seconds * 1e3:.3g}",
            ]
            table.append([row.method, step, *([""] * 6 if row.failure else figures)])
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        lines[1:] = [
            f"{line}  {row.failure}" if row.failure else line for line, row in zip(lines[1:], self.rows, strict=True)
        ]
        return "\n".join(lines + [f"note: {note}" for note in self.notes])

    __repr__ = __str__

    def to_frame(self) -> "DataFrame":
        import pandas

        return pandas.DataFrame([[getattr(row, name) for name in _FIELDS] for row in self.rows], columns=_FIELDS)

    def plot(self, file: str | os.PathLike[str] | None = None) -> "Figure":
        """Drift and energy over time for each method's first step, and the error against the cost for all."""
        from holonom.plots import figures

        figure, (drift, energy, cost) = figures.new_figure(3, file is None, 9.0, share=False)
        methods = list(dict.fromkeys(row.method for row in self.rows))
        lines = []
        for k, method in enumerate(methods):
            rows = [row for row in self.rows if row.method == method]
            style = figures.line_style(k)
            if (run := rows[0].result) is not None:
                # The worst so far, since the values themselves swing too fast to tell the methods apart.
                drift.semilogy(run["t"], np.maximum.accumulate(np.maximum(run["drift.position"], 1e-17)), **style)
                count = min(len(run["t"]), len(self.reference["t"]))
                off = abs(run["energy.total"][:count] - self.reference["energy.total"][:count])
                energy.semilogy(run["t"][:count], np.maximum.accumulate(np.maximum(off, 1e-17)), **style)
            done = [row for row in rows if not row.failure and row.error > 0]
            lines += cost.loglog([1e3 * row.seconds for row in done], [row.error for row in done], marker="o", **style)
            if all(row.failure for row in rows):
                methods[k] += " (failed)"
        drift.set(xlabel="t (s)", ylabel="constraint violation, worst so far")
        energy.set(xlabel="t (s)", ylabel="energy error (J), worst so far")
        cost.set(xlabel="time to compute (ms)", ylabel="error in position (m)")
        cost.xaxis.set_major_formatter("{x:g}")
        cost.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] == "3" else "")
        drift.set_title(self.name, parse_math=False, loc="left")
        figures.add_legend(energy, lines, methods)
        if file is not None:
            figures.save_figure(figure, Path(file))
        return figure


def compare(
    model: Model,
    methods: str | Sequence[Choice],
    *,
    until: float | None = None,
    every: float | None = None,
    dt: float | Sequence[float] | None = None,
    tol: float | Sequence[float] | None = None,
) -> Comparison:
    """A method is a stepper of one's own, or text such as "rk4:baumgarte:alpha=5" or "dop853:dt=0.1".

    Methods with error control run at each `tol`, and the others at each `dt`. One `dt` is also halved twice.
    """
    require_model(model)
    choices = parse_choices(methods)
    base = resolve_settings(model, until=until, every=every)
    model = model.copy()
    model._run = type(model.run)()
    base.dt = None
    times = output_times(base, 1)
    span = {"until": times[-1], "every": times[1], "columns": _watched(model) + list(_MEASURES), "progress": False}
    steps = [resolve_settings(model, dt=x).dt or 0.0 for x in _listed(dt)] or [
        times[1] / math.ceil(times[1] / min(times[-1] / 1000, 0.01) - 1e-9)
    ]
    if len(steps) == 1:
        steps += [steps[0] / 2, steps[0] / 4]
    plans = []
    for label, keys in choices:
        adaptive = resolve_settings(model, **keys).method.adaptive
        sizes = [{"tol": x} for x in _listed(tol) or _TOLERANCES] if adaptive else [{"dt": x} for x in steps]
        plans += [(label, size | keys) for size in ([{}] if keys.keys() & {"dt", "tol"} else sizes)]
    notes = _about_unused(dt, tol, [keys for _, keys in plans], [keys for _, keys in choices])
    tell(notes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HolonomWarning)
        # Contact's own thresholds end the gain from a tighter tolerance.
        exact: dict[str, Written] = {"method": "event-driven"} if may_touch(model) else {}
        reference, second = (
            simulate(model, tol=k * (1e-10 if exact else _REFERENCE_TOL), **exact, **span) for k in (1, 10)
        )
        doubt = _error(second, reference)
        rows = [_run(model, label, keys | span, reference) for label, keys in plans]
    for above, row in itertools.pairwise(rows):
        measured = all(error > 3 * doubt + 1e-14 for error in (above.error, row.error))
        if above.method == row.method and row.steps != above.steps and measured:
            row.order = math.log(above.error / row.error) / math.log(row.steps / above.steps)
    notes += _about_rows(rows, reference)
    if (count := len(model.particles) + len(model.bodies)) >= _MOST_POINTS:
        notes.append(f"The error is taken at up to {_MOST_POINTS} of the {count:,} bodies and particles.")
    if any(row.error < 3 * doubt for row in rows) or doubt > 1e-6:
        notes.append(
            f"The reference itself is sure only to about {doubt:.0e} m. If the motion is chaotic, run for less long."
        )
    return Comparison(model.name, rows, reference, notes)


def _about_unused(
    dt: Written, tol: Written, planned: Sequence[dict[str, Written]], chosen: Sequence[dict[str, Written]]
) -> list[str]:
    """Notes on a `dt` or a `tol` that is in none of the planned runs, but for those whose method states its own."""
    remedies = {"dt": "rk4", "tol": "dop853"}
    return [
        f'{key} has no effect on any of these methods. It would on one such as "{remedies[key]}".'
        for key, given in (("dt", dt), ("tol", tol))
        if _listed(given) and sum(key in keys for keys in planned) == sum(key in keys for keys in chosen)
    ]


def _about_rows(rows: Sequence[Row], reference: Result) -> list[str]:
    """What the runs noted of their own settings. What the reference noted too is about the model."""
    noted = ((row.method, note) for row in rows if row.result for note in row.result.summary.notes)
    return list(dict.fromkeys(f"{method}: {note}" for method, note in noted if note not in reference.summary.notes))


def _listed(values: Written) -> list[float]:
    return [] if values is None else list(values) if np.ndim(values) else [values]


def parse_choices(methods: object, coordinates: str = "cartesian") -> list[tuple[str, dict[str, Written]]]:
    """A label and the settings for each of the methods. The `coordinates` serve those that name none."""
    if isinstance(methods, str):
        return [_parse(choice, coordinates) for choice in methods.split(",")]
    if isinstance(methods, list | tuple) and all(isinstance(x, str | Method) or callable(x) for x in methods):
        return [_parse(choice, coordinates) for choice in methods]
    raise InputError(f'methods: must be a list such as ["rk4", "xpbd"], not {str(methods)[:60]}.')


def _parse(choice: Choice, coordinates: str) -> tuple[str, dict[str, Written]]:
    if isinstance(choice, Method):
        return choice.name, {"method": choice, "coordinates": coordinates}
    if callable(choice):
        return getattr(choice, "__name__", "custom"), {"method": choice}
    method, *words = (word.strip() for word in str(choice).split(":"))
    keys: dict[str, Written] = {"method": method, "options": {}, "coordinates": coordinates}
    for key, _, value in (word.partition("=") for word in words):
        if not value:
            keys["coordinates" if key in ("joint", "cartesian") else "stabilize"] = key
        elif key in ("dt", "tol", "stabilize", "coordinates"):
            keys[key] = value
        else:
            keys["options"][key] = value
    return choice.strip(), keys


def _watched(model: Model) -> list[str]:
    """Points whose positions show every error. A body gets two more, a metre from its origin, so that turns count."""
    points = [*model.particles, *model.bodies]
    points = points[:: len(points) // _MOST_POINTS + 1]
    for name in [name for name in points if name in model.bodies]:
        arms = np.eye(model.dimensions)[: model.dimensions - 1]
        points += [model.add_probe(f"{name} at {k}", on=name, point=arm) for k, arm in zip("xy", arms, strict=False)]
    return [f"{name}.{axis}" for name in points for axis in "xyz"[: model.dimensions]]


def _error(run: Result, reference: Result) -> float:
    count = min(len(run["t"]), len(reference["t"]))
    if run["t"][-1] != reference["t"][-1]:
        count -= 1  # the row at which one of them stopped is at a time of its own
    names = (name for name in run.columns[1:] if name not in _MEASURES)
    return max(float(abs(run[name][:count] - reference[name][:count]).max(initial=0)) for name in names)


def _run(model: Model, label: str, keys: dict[str, Written], reference: Result) -> Row:
    settings = resolve_settings(model, **{key: keys[key] for key in keys.keys() - {"columns", "progress"}})
    row = Row(label, settings.dt, settings.tol)
    try:
        row.result = result = simulate(model, **keys)
    except SimulationError as error:
        row.result = error.result
        row.failure = "blew up: " + str(error).partition(". ")[0].removeprefix("The run stopped ")
    except InputError as error:
        row.failure = f"refused: {error}"
    else:
        summary = result.summary
        row.steps = summary.steps
        row.seconds = summary.seconds
        row.energy_drift = summary.energy_error
        row.error = _error(result, reference)
        row.violation = summary.position_drift or 0.0
    return row
