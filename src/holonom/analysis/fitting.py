"""`fit`: a model's numbers from measurements, by least squares with exact derivatives."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from holonom.analysis.residuals import is_noise
from holonom.analysis.sensitivities import Derivatives
from holonom.analysis.tangent_flow import typical_sizes
from holonom.errors import HolonomError, InputError, SimulationError, tell
from holonom.formats.measurements import Measurements
from holonom.model.columns import all_columns, find_column, unit_of
from holonom.model.controllers import as_names, for_each
from holonom.model.model import Model, require_model
from holonom.names import as_mapping, listing
from holonom.simulation.arguments import number_of
from holonom.simulation.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNSEEN = 1e-6  # a change of a parameter by its own size that moves the data by less than this share of their spread
_TOL = 1e-10
_MOST_GUESSES = 9  # of a search that has ended in what may be a false minimum


@dataclass(eq=False)
class Fit:
    """`errors` are standard errors, infinite for what is `undetermined`. `model` has the fitted values.

    `residuals` holds measured less simulated, and `noise` each column's root mean square of that.
    """

    values: dict[str, float]
    errors: dict[str, float]
    covariance: np.ndarray
    undetermined: list[str]
    noise: dict[str, float]
    residuals: Table
    model: Model
    warnings: list[str]
    _measured: np.ndarray

    def __repr__(self) -> str:
        lines = [
            (name, f"{x:.8g}" + (" (not determined)" if name in self.undetermined else f" ± {self.errors[name]:.2g}"))
            for name, x in self.values.items()
        ]
        units = self.residuals._units[1:]
        lines += [
            ("residual", f"{name}: {rms:.3g} {unit} RMS")
            for (name, rms), unit in zip(self.noise.items(), units, strict=True)
        ]
        lines += [("warning", warning) for warning in self.warnings]
        width = max(len(label) for label, _ in lines)
        return "\n".join(f"{label:<{width}}  {text}" for label, text in lines)

    def plot(self, file: str | os.PathLike[str] | None = None) -> "Figure":
        """Each column as measured and as fitted, over its residuals. Returns the Matplotlib figure."""
        from holonom.plots import figures

        figure, axes = figures.new_figure(2 * len(self.noise), file is None)
        t = self.residuals["t"]
        for k, name in enumerate(self.noise):
            above, below = axes[2 * k : 2 * k + 2]
            unit = self.residuals._units[k + 1]
            seen = np.isfinite(self._measured[:, k])
            lines = above.plot(t, self._measured[:, k], ".", color="0.6", markersize=3)
            times, fitted = t[seen], (self._measured[:, k] - self.residuals[name])[seen]
            gaps = 1 + np.flatnonzero(np.diff(times) > 8 * np.ptp(times) / len(times))
            lines += above.plot(np.insert(times, gaps, np.nan), np.insert(fitted, gaps, 0), **figures.line_style(0))
            figures.add_legend(above, lines, ["measured", "fitted"])
            above.set_ylabel(figures.label_of(name, unit), parse_math=False)
            below.plot(t, self.residuals[name], ".", color="C3", markersize=3)
            below.axhline(0, color="0.4", linewidth=0.8)
            below.set_ylabel(figures.label_of("residual", unit))
        return figures.finish(figure, self.model.name, "t (s)", file)


def fit(
    model: Model,
    data: object,
    parameters: str | Sequence[str],
    *,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    noise: float | Mapping[str, float] | None = None,
    rename: Mapping[str, str] | None = None,
) -> Fit:
    """Fit parameters, or any numbers by their paths such as "pivot.position", starting from the model's own values.

    `data` is a CSV file, a DataFrame or a dictionary, with `t` and columns of the model, or those that `rename` turns
    into them. Each column is weighted by its `noise`, which by default is estimated from the residuals.
    """
    require_model(model)
    paths = as_names(parameters, "parameters")
    measurements = Measurements(data, as_mapping(rename, "rename"))
    problem = _Problem(model, paths, measurements, as_mapping(bounds, "bounds"))
    if noise is not None:
        problem.noise = np.array([number_of("noise", x) for x in for_each("noise", noise, problem.columns)])
        if not (problem.noise > 0).all():
            raise InputError("noise: must be above zero. Leave it out to have it estimated.")
    x = problem.search()
    if noise is None and len(problem.columns) > 1:
        # The columns' weights and the fit depend on each other.
        for _ in range(3):
            problem.noise = np.maximum(problem.rms(x), 1e-9 * problem.spread)
            x = problem.solve(x, len(problem.times))
    found = problem.report(x, model, known_noise=noise is not None)
    tell(found.warnings)
    return found


class _Problem:
    """The unknowns x are the parameters over their sizes, and the residuals are over each column's noise."""

    def __init__(self, model: Model, paths: Sequence[str], data: Measurements, bounds: Mapping[str, object]) -> None:
        self.paths = list(paths)
        self.columns = data.among(all_columns(model))
        self.warnings = list(data.notes)
        units = {name: unit_of(*find_column(model, name)[1:]) for name in self.columns}
        self.times = data.t
        self.measured = np.column_stack([data.column(name, unit) for name, unit in units.items()])
        self.seen = np.isfinite(self.measured)
        if self.seen.sum() <= len(paths) or not self.seen.any(axis=0).all() or not self.times[-1] > self.times[0]:
            raise InputError(
                "data: it needs values in each column, at several times, and more of them than parameters."
            )
        if self.times[0] < 0 or self.times[0] > 10 * np.ptp(self.times):
            self.warnings.append(f"The times start at {self.times[0]:.9g}, which was taken as the model's t = 0.")
            self.times = self.times - self.times[0]
        self.spread = np.nanstd(self.measured, axis=0) + 1e-6 * np.nanmax(np.abs(self.measured), axis=0) + 1e-100
        self.noise = self.spread
        self.derivatives = Derivatives(model, paths, self.columns, _TOL)
        self.sizes = typical_sizes(self.derivatives.first)
        self.first = self.derivatives.first / self.sizes
        self.converged = True
        self.low, self.high = self._bounds(bounds) / self.sizes
        self._last: dict[tuple[bytes, int], tuple[np.ndarray, np.ndarray]] = {}  # the last evaluation alone

    def _bounds(self, bounds: Mapping[str, object]) -> np.ndarray:
        found = np.array([[-np.inf], [np.inf]]).repeat(len(self.paths), axis=1)
        for name, pair in bounds.items():
            if name not in self.paths or not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"bounds.{name}: give (low, high) for one of the parameters {listing(self.paths)}.")
            k = self.paths.index(name)
            found[:, k] = [
                old if x is None or x == old else number_of(f"bounds.{name}", x)
                for x, old in zip(pair, found[:, k], strict=True)
            ]
            if not found[0, k] <= self.derivatives.first[k] <= found[1, k] or found[0, k] == found[1, k]:
                raise InputError(
                    f"bounds.{name}: must be a range that holds its starting value, {self.derivatives.first[k]:g}."
                )
        return found

    def evaluate(self, x: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Simulated less measured over the first rows, and its slopes."""
        key = (x.tobytes(), rows)
        if key not in self._last:
            response = self.derivatives.run(x * self.sizes, self.times[:rows])
            if len(response.values) < rows or (response.stopped and response.values[-1, 0] != self.times[rows - 1]):
                raise SimulationError("An event stops the run before the measurements end. Take out its stop.")
            self._last = {key: (response.values[:, 1:] - self.measured[:rows], response.slopes[:, 1:] * self.sizes)}
        return self._last[key]

    def rms(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(np.nanmean(self.evaluate(x, len(self.times))[0] ** 2, axis=0))

    def search(self) -> np.ndarray:
        """Over ever more of the record, since a long oscillation has a false minimum for each cycle that it slips."""
        rows = len(self.times)
        x = self._lengthening(self.first, 8 * len(self.first))
        found = [self.solve(start, rows) for start in ([x] if x is self.first else [x, self.first])]
        costs = [self._cost(x) for x in found]
        best = found[-1] if costs[-1] < 1.0001 * costs[0] else found[0]
        return self.solve(self._out_of_false_minimum(best), rows)

    def _lengthening(self, x: np.ndarray, fewest: int) -> np.ndarray:
        """Rough fits to stretches that double in length up to half the record, the first of over `fewest` values."""
        counts = np.cumsum(self.seen.sum(axis=1))
        for halvings in range(8, 0, -1):
            rows = len(self.times) // 2**halvings
            if rows and counts[rows - 1] > fewest and self.times[rows - 1] > 0:
                x = self.solve(x, rows, rough=True)
        return x

    def _out_of_false_minimum(self, best: np.ndarray) -> np.ndarray:
        """While the model is far from following the data, begin again from the shortest stretch, at other guesses."""
        guesses = [self.first]
        if self.derivatives.exact:  # differences of whole runs would take too long
            guesses += [self.first * (1 + share * way) for way in np.eye(len(best)) for share in (-0.5, 1.0)]
        for guess in guesses[:_MOST_GUESSES]:
            if not self._misfits(best, 0.2):
                break
            least = self._cost(best)
            with suppress(HolonomError):  # the model may not run at a guess
                x = self._lengthening(np.clip(guess, self.low, self.high), len(best) + 1)
                x = self.solve(x, len(self.times), rough=True)
                if self._cost(x) < 0.8 * least:
                    best = self.solve(x, len(self.times))
        return best

    def _cost(self, x: np.ndarray) -> float:
        return float(np.sum((self.rms(x) / self.noise) ** 2))

    def _misfits(self, x: np.ndarray, share: float) -> list[str]:
        """The columns whose residuals are not noise, and reach this share of their spread."""
        off = self.evaluate(x, len(self.times))[0]
        names = []
        for k, name in enumerate(self.columns):
            seen = self.seen[:, k]
            is_large = np.abs(off[seen, k]).max() > share * self.spread[k]
            if is_large and not is_noise(self.times[seen], self.measured[seen, k], off[seen, k]):
                names.append(name)
        return names

    def solve(self, start: np.ndarray, rows: int, rough: bool = False) -> np.ndarray:
        from scipy.optimize import least_squares

        seen = self.seen[:rows]
        # A faint pull towards the first guess keeps what the data don't determine where it was.
        pull = (0.03 if rough else 1e-7) * np.sqrt(seen.sum()) * (self.spread / self.noise).max()
        self.evaluate(start, rows)

        def residuals(x: np.ndarray) -> np.ndarray:
            try:
                return np.r_[(self.evaluate(x, rows)[0] / self.noise)[seen], pull * (x - self.first)]
            except HolonomError:  # such as a negative length: the step is shortened
                return np.full(seen.sum() + len(x), np.nan)

        def slopes(x: np.ndarray) -> np.ndarray:
            return np.vstack(
                [np.nan_to_num(self.evaluate(x, rows)[1] / self.noise[:, None])[seen], pull * np.eye(len(x))]
            )

        tol = 1e-3 if rough else 1e-5 if self.derivatives.model.beams else 1e-11  # as near as the runs are
        found = least_squares(
            residuals, start, slopes, (self.low, self.high), xtol=tol, ftol=tol, gtol=None, max_nfev=10 if rough else 80
        )
        self.converged = found.status > 0
        return found.x

    def report(self, x: np.ndarray, model: Model, known_noise: bool) -> Fit:
        off, slopes = self.evaluate(x, len(self.times))
        scaled = (off / self.noise)[self.seen]
        count = int(self.seen.sum())
        _, values, ways = np.linalg.svd(np.nan_to_num(slopes / self.noise[:, None])[self.seen], full_matrices=False)
        floor = (
            (1 if self.derivatives.exact else 100)
            * _UNSEEN
            * max(math.sqrt(count) * (self.spread / self.noise).min(), values[0])
        )
        felt = values > floor
        variance = 1.0 if known_noise else float(scaled @ scaled) / (count - felt.sum())
        covariance = variance * (ways[felt].T / values[felt] ** 2) @ ways[felt] * self.sizes * self.sizes[:, None]
        hidden = np.linalg.norm(ways[~felt], axis=0) > 1e-2
        errors = np.where(hidden, np.inf, np.sqrt(np.diag(covariance)))
        fitted = x * self.sizes
        covariance[hidden], covariance[:, hidden] = np.nan, np.nan
        undetermined = [name for name, lost in zip(self.paths, hidden, strict=True) if lost]
        tuned = model.copy()
        for path, value in zip(self.paths, fitted.tolist(), strict=True):
            tuned.set(path, value)
        units = ["s", *(unit_of(*find_column(model, name)[1:]) for name in self.columns)]
        residuals = Table(model.name, ["t", *self.columns], np.column_stack([self.times, -off]), units)
        warnings = self.warnings + self.derivatives.notes + self._doubts(x, errors / self.sizes, ways[~felt])
        if known_noise:
            warnings += self._about_noise(x)
        value_of, error_of = (dict(zip(self.paths, row.tolist(), strict=True)) for row in (fitted, errors))
        noise = dict(zip(self.columns, self.rms(x).tolist(), strict=True))
        return Fit(value_of, error_of, covariance, undetermined, noise, residuals, tuned, warnings, self.measured)

    def _about_noise(self, x: np.ndarray) -> list[str]:
        """The errors rest on the noise that was given, so residuals far above it belie them."""
        by_chance = 1.5 + 3 / np.sqrt(self.seen.sum(axis=0))
        return [
            f"The residuals of {name} are {ratio:.2g} times the noise that was given, so the errors are too small. "
            "Leave noise out, or start from better values."
            for name, ratio, most in zip(self.columns, self.rms(x) / self.noise, by_chance, strict=True)
            if ratio > most
        ]

    def _doubts(self, x: np.ndarray, errors: np.ndarray, hidden: np.ndarray) -> list[str]:
        def named(chosen: np.ndarray) -> str:
            return listing(name for name, is_chosen in zip(self.paths, chosen, strict=True) if is_chosen)

        share = np.linalg.norm(hidden, axis=0)
        said = []
        if names := named(share > 0.9999):
            said.append(
                f"The data can't determine {names}: nothing that was measured depends on it. Measure a force too."
            )
        if names := named((share > 1e-2) & (share <= 0.9999)):
            said.append(
                f"The data can't determine {names} apart, but only in combination. Fix one of them, or measure more."
            )
        if names := named(np.isfinite(errors) & (errors > 0.5 * np.maximum(np.abs(x), 1.0)) & (self.first != 0)):
            said.append(f"The data barely determine {names}: the error is over half the value.")
        if names := named((x < self.low + 1e-7) | (x > self.high - 1e-7)):
            said.append(f"{names} ended on a bound, so the errors are only a guide.")
        for name in self._misfits(x, 1e-5):
            said.append(
                f"The residuals of {name} are not noise: the model doesn't follow the data, and the errors are too "
                "small. Fit the starting state too, or start from better values."
            )
        if not self.converged:
            said.append("The search did not converge. Start from better values, or give bounds.")
        return said
