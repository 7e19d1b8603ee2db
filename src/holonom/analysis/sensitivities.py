"""`sensitivity`: how the columns of a run change with the model's numbers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from holonom.analysis.contact_tangents import ContactTangents
from holonom.analysis.tangent_flow import NeedsContact, NotDifferentiable, Phase, Response, TangentFlow, typical_sizes
from holonom.assembly.model import assemble_model
from holonom.assembly.starts import Starts, find_starts
from holonom.errors import InputError, NoColumn, tell
from holonom.methods.stepper import StepSettings
from holonom.model.columns import all_columns, find_column, is_kinematic
from holonom.model.compliance import has_compliance
from holonom.model.controllers import as_names
from holonom.model.model import Model, require_model
from holonom.model.validation import contact_needs, validate
from holonom.model.varying import with_parameters
from holonom.names import listing
from holonom.simulation.auto import BEAM_TOL
from holonom.simulation.output_times import output_times
from holonom.simulation.run import run_at
from holonom.simulation.settings import resolve_settings
from holonom.system import choice

_MOST_OPERATIONS = 4 * choice.MOST_UNROLLED
_TOL = 1e-10


class Sensitivity(Mapping[str | tuple[str, str], np.ndarray]):
    """`s["tip.x"]` is a column, and `s["tip.x", "L"]` its derivative at each row's time.

    `s.events[name]` is the same for the moments at which an event fires, with their shift: `s.events["hit"]["t", "L"]`.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self, columns: Sequence[str], parameters: Sequence[str], values: np.ndarray, slopes: np.ndarray
    ) -> None:
        self.columns = list(columns)
        self.parameters = list(parameters)
        self._values = values  # (rows, columns)
        self._slopes = slopes  # (rows, columns, parameters)
        self.events: dict[str, Sensitivity] = {}
        self.notes: list[str] = []

    def __getitem__(self, key: str | tuple[str, str]) -> np.ndarray:
        column, parameter = key if isinstance(key, tuple) and len(key) == 2 else (key, None)
        if column not in self.columns or parameter not in (*self.parameters, None):
            raise NoColumn(
                f"There is no {key!r}. The columns are {listing(self.columns)}, by {listing(self.parameters)}."
            )
        place = self.columns.index(column)
        return self._values[:, place] if parameter is None else self._slopes[:, place, self.parameters.index(parameter)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __repr__(self) -> str:
        return (
            f"<Sensitivity of {listing(self.columns[1:], 5)} to {listing(self.parameters)}, {len(self._values):,} rows>"
        )


def sensitivity(
    model: Model,
    parameters: str | Sequence[str],
    until: float | None = None,
    *,
    every: float | None = None,
    columns: Sequence[str] | None = None,
    tol: float = _TOL,
) -> Sensitivity:
    """The derivatives of columns by parameters, or by any numbers of the model that are named by their paths."""
    require_model(model)
    names = as_names(all_columns(model) if columns is None else columns, "columns")
    paths = as_names(parameters, "parameters")
    if columns is None and contact_needs(model):
        names = tuple(name for name in names if is_kinematic(*find_column(model, name)[1:]))
    settings = resolve_settings(model, "auto", until=until, every=every, tol=tol)
    names = tuple(name for name in names if name != "t")
    derivatives = Derivatives(model, paths, names, settings.tol or _TOL)
    response = derivatives.run(derivatives.first, output_times(settings, (len(names) + 1) * (len(paths) + 1)))
    found = Sensitivity(("t", *names), paths, response.values, response.slopes)
    found.events = {name: Sensitivity(found.columns, paths, *rows) for name, rows in response.events.items()}
    found.notes = derivatives.notes
    tell(found.notes)
    return found


class Derivatives:
    """Compiled once, and then run for any values of the varied numbers."""

    def __init__(self, model: Model, paths: Sequence[str], columns: Sequence[str], tol: float) -> None:
        if not paths:
            raise InputError('parameters: name at least one, such as "L" or "crank.mass".')
        for name in columns:
            find_column(model, name)
        self.model, self.names = with_parameters(model, list(paths))
        self.columns = columns
        self.tol = tol
        self.first = np.array([self.model.parameters[name] for name in self.names], float)
        self.notes: list[str] = []
        self.assembled = assemble_model(self.model)
        self.touches = bool(contact_needs(model))
        self.exact = True  # until the variational equations turn out not to serve
        if len(self.assembled.mechanism.inline) < len(model.controllers):
            self._give_up("a controller is sampled, or called in Python")
        elif model.beams:
            self._give_up(f"beams are stiff. The runs have a tol of {BEAM_TOL:g}")
        elif has_compliance(model):
            self._give_up("the model has compliant contact")
        elif choice.cartesian_operations(self.assembled.cartesian) > _MOST_OPERATIONS:
            self._give_up("the model is too large to unroll")

    def run(self, values: np.ndarray, times: np.ndarray) -> Response:
        model = self.at(values)
        validate(model)
        while self.exact:
            try:
                return self._exactly(model, values, times)
            except NeedsContact:
                self.touches = True
            except NotDifferentiable as error:
                self._give_up(str(error))
        return self._by_differences(values, times)

    def at(self, values: np.ndarray) -> Model:
        model = self.model.copy()
        for name, value in zip(self.names, values.tolist(), strict=True):
            model.set(name, value)
        return model

    def _give_up(self, cause: str) -> None:
        self.exact = False
        self.notes.append(
            f"The derivatives are central differences of whole runs, which are less exact, since {cause}."
        )

    @cached_property
    def _smooth(self) -> tuple[TangentFlow, Phase]:
        flow = TangentFlow(self.assembled, self.names, self.columns)
        return flow, flow.phase(flow.s.rate)

    @cached_property
    def _contact(self) -> ContactTangents:
        if not all(is_kinematic(*find_column(self.model, name)[1:]) for name in self.columns):
            raise NotDifferentiable("forces and accelerations jump in contact")
        switches = self.assembled.mechanism.live_keys.switches
        if switches.pulses or any(switch.jumps or not switch.columns for switch in switches.switches):
            raise NotDifferentiable("the model has switches or pulses as well as contact")
        return ContactTangents(TangentFlow(self.assembled, self.names, self.columns, contact=True))

    @cached_property
    def _starts(self) -> Starts | None:
        return find_starts(self.assembled, self.names)

    def _exactly(self, model: Model, values: np.ndarray, times: np.ndarray) -> Response:
        flow = self._contact.flow if self.touches else self._smooth[0]
        flow.values[flow.varied] = values
        flow.system.reset()
        found = self._starts and self._starts.derivative(flow.values)
        if found:
            start, slopes = found[0], found[1][:, flow.varied]
        else:
            # Where a loop keeps some freedom on its way to the stated positions, the start is no formula's solution.
            start = assemble_model(model).start
            (slopes,) = self._differences(values, 1e-4, lambda x: [assemble_model(self.at(x)).start])
        span = float(times[-1]) or 1.0
        state = np.zeros((1 + len(values), flow.system.equations.size))
        state[:, : len(start)] = np.vstack([start, slopes.T])
        steps = StepSettings(None, self.tol, span, span / 100 if flow.system.has_live_parts else math.inf)
        if self.touches:
            return self._contact.run(model, state, times, steps)
        return flow.run(self._smooth[1], 0.0, state, times, times[-1], steps)

    def _by_differences(self, values: np.ndarray, times: np.ndarray) -> Response:
        tol, share = (BEAM_TOL, 1e-3) if self.model.beams else (min(self.tol, 1e-11), 1e-5)

        def tables(values: np.ndarray) -> list[np.ndarray]:
            result = run_at(self.at(values), times, self.columns, tol)
            return [result._data, *result._events.values()]

        base = tables(values)
        slopes = self._differences(values, share, tables, base)
        events = dict(zip(self.model.events, zip(base[1:], slopes[1:], strict=True), strict=True))
        return Response(base[0], slopes[0], events, len(base[0]) < len(times))

    def _differences(
        self,
        values: np.ndarray,
        share: float,
        tables: Callable[[np.ndarray], list[np.ndarray]],
        base: list[np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """One-sided where a value is at the end of its range. Rows that a changed run lacks are NaN."""
        base = base or tables(values)
        found = []
        for step in np.diag(share * typical_sizes(values)):
            sides = []
            for sign in (1, -1):
                try:
                    sides.append((sign * step.sum(), tables(values + sign * step)))
                except InputError:
                    sides.append((0.0, base))
            (high, above), (low, below) = sides
            found.append([np.full(table.shape, np.nan) for table in base])
            for slope, a, b in zip(found[-1], above, below, strict=True):
                rows = min(len(a), len(b), len(slope))
                slope[:rows] = (a[:rows] - b[:rows]) / ((high - low) or np.nan)
        return [np.stack(slopes, axis=-1) for slopes in zip(*found, strict=True)]
