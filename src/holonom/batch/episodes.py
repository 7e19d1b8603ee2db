"""A learning task on a model: actions, observations, rewards and endings, for any number of members at once."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from holonom.batch.chunks import all_cores
from holonom.batch.control_ranges import control_ranges
from holonom.batch.designs import draw
from holonom.batch.formulas import Formulas
from holonom.batch.members import make_members
from holonom.errors import InputError, NoColumn, tell
from holonom.expressions import parse
from holonom.model.columns import VELOCITY_OF, all_columns, contact_columns, find_column, is_kinematic, main_positions
from holonom.model.controllers import as_names, check_drivable, effort_range
from holonom.model.model import Model, require_model
from holonom.model.varying import with_parameters
from holonom.names import listing
from holonom.simulation.arguments import number_of, whole_number
from holonom.simulation.controls import control_names, with_controls

Formula = str | Callable[[Mapping[str, np.ndarray]], ArrayLike]
EffortRange = float | Sequence[float]  # the largest effort, or a (low, high)
Actions = Mapping[str, EffortRange] | str  # by joint, or "controls" for the model's own
_DRAWS_AHEAD = 256
_LONGEST_STEP = 0.002
_MOST_DRAWS = 100


class _State(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise NoColumn(f'"{name}" is not recorded for this environment. Name it in columns.')


class Episodes:
    """The keywords are those of `make_env`."""

    def __init__(
        self,
        model: Model,
        count: int,
        actions: Actions,
        observations: Sequence[str] | None = None,
        *,
        reward: Formula = "0",
        terminated: Formula | None = None,
        period: float = 0.02,
        duration: float | None = None,
        randomize: Mapping[str, object] | None = None,
        columns: Sequence[str] = (),
        drawn: bool = False,
        workers: int | None = None,
        **settings: object,
    ) -> None:
        require_model(model)
        self.count = count
        self.period = number_of("period", period, unit="s")
        self.model, self.actions, ranges = _taking(model, actions)
        self.low, self.high = np.array(ranges).T
        self._is_unbounded = bool(np.isinf(ranges).any())
        self._own_actions = [self.model.parameters.get(name, 0.0) for name in self.actions]
        self.observations = as_names(_joint_states(model) if observations is None else observations, "observations")
        self.reward, self.terminated, self.ranges = reward, terminated, randomize or {}
        self.paths = list(draw(self.ranges, 1, np.random.default_rng(0))) if self.ranges else []
        self.columns = self._needed([*as_names(columns, "columns"), *(_drawn_columns(model) if drawn else ())])
        workers = all_cores() if workers is None else whole_number("workers", workers, 1, 4096)
        self.members = make_members(self.model, count, self.paths, self.columns, self._settings(settings), workers)
        if duration is not None and number_of("duration", duration, model) <= 0:
            taken = "one step" if duration else "as long as by default"
            tell([f"duration: is {duration}, which is no length of time, so an episode lasts {taken}."])
        duration = number_of("duration", duration or model.run.until or 1e200, model, "s")
        self.last_step = max(1, round(min(duration / self.period, 2**62)))
        self.steps = np.zeros(count, np.int64)  # of each member's present episode
        self.efforts = np.zeros((count, len(self.actions)))  # the actions that each member last took
        self.values = np.zeros((count, len(self.paths)))  # as drawn for each member
        self._parameters = model.parameter_values()
        # Drawing ahead changes what a seed gives, so it is kept from the kind of actions that release 0.1 had.
        self._ahead = _DRAWS_AHEAD if isinstance(actions, str) else 0
        self._drawn: tuple[np.ndarray, ...] = (self.values[:0], self.values[:0])  # values, and their beginnings

    def __getstate__(self) -> dict[str, object]:
        """A copy compiles its own formulas."""
        return {key: value for key, value in vars(self).items() if key != "_formulas"}

    def start(self, which: np.ndarray, rng: np.random.Generator, is_asked: bool) -> None:
        """Values that can't be assembled are drawn again. Episodes that end by themselves may share one draw."""
        self.steps[which], self.efforts[which] = 0, self._own_actions
        for _ in range(_MOST_DRAWS):
            if is_asked or len(self._drawn[0]) < len(which):
                self._draw(len(which) if is_asked else max(len(which), self._ahead), rng)
            self.values[which], beginnings = (rows[: len(which)] for rows in self._drawn)
            self._drawn = tuple(rows[len(which) :] for rows in self._drawn)
            started = np.isfinite(beginnings).all(axis=1)
            started[started] = self.members.start(which[started], beginnings[started])
            which = which[~started]
            if not len(which):
                return
        raise InputError(
            f"randomize: {_MOST_DRAWS} draws in a row gave no mechanism that can start. Narrow the ranges, to within "
            "the joints' travel and around the model's own sizes."
        )

    def _draw(self, count: int, rng: np.random.Generator) -> None:
        values = np.column_stack(list(draw(self.ranges, count, rng).values())) if self.paths else np.zeros((count, 0))
        self._drawn = (values, self.members.beginnings(values) if count else values)

    def advance(
        self, which: np.ndarray, actions: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[int, str]]:
        """Rewards, terminations, truncations and failures. Those that are not in `which` stand still."""
        self.efforts = np.minimum(np.maximum(self._efforts_of(actions), self.low), self.high)
        before = self.members.columns.copy()
        ended = self.members.advance(which, self.efforts) if len(which) else {}
        failures = {index: reason for index, reason in ended.items() if reason}
        if failures:
            self.members.columns[:, list(failures)] = before[:, list(failures)]
        self.steps[which] += 1
        moved = np.zeros(self.count, bool)
        moved[which] = True
        values = self._evaluate()
        reward = self._value(self.reward, values[:, -2])
        done = self._value(self.terminated, values[:, -1]) > 0
        if ended:
            done[list(ended)] = True
        return np.where(moved, reward, 0.0), done & moved, (self.steps >= self.last_step) & moved, failures

    def observe(self) -> np.ndarray:
        return self._evaluate()[:, :-2].copy()

    def state(self) -> Mapping[str, Any]:
        state = _State(self._parameters)
        state.update(zip(self.paths, self.values.T, strict=True), t=self.steps * self.period)
        state.update(zip(self.actions, self.efforts.T, strict=True))
        state.update(zip(self.columns, self.members.columns, strict=True))
        return state

    @cached_property
    def _formulas(self) -> Formulas:
        texts = [*self.observations, *(x if isinstance(x, str) else "0" for x in (self.reward, self.terminated))]
        return Formulas(self.model, texts, [*self.paths, "t", *self.actions, *self.columns], self.count)

    def _evaluate(self) -> np.ndarray:
        """By member: the observations, and then the reward and `terminated` if those are expressions."""
        rows = (self.values.T, self.steps[None] * self.period, self.efforts.T, self.members.columns)
        np.concatenate(rows, out=self._formulas.inputs)
        return self._formulas()

    def model_of(self, index: int) -> Model:
        model, names = with_parameters(self.model, self.paths)
        for name, value in zip(names, self.values[index].tolist(), strict=True):
            model.set(name, value)
        return model

    def _efforts_of(self, actions: ArrayLike) -> np.ndarray:
        """By member and joint. A flat list is taken member by member."""
        try:
            given = np.asarray(actions, float)
            efforts = given.reshape(self.efforts.shape)
        except (TypeError, ValueError):
            given = efforts = np.array(np.nan)
        if np.isnan(efforts).any():
            raise InputError(f"An action must hold {len(self.actions)} number(s) for each member, and no NaN.")
        if self._is_unbounded and np.isinf(np.clip(efforts, self.low, self.high)).any():
            raise InputError("An action is infinite, and its control has no range to clip it to. Give finite numbers.")
        if given.shape != efforts.shape and given.squeeze().ndim > 1 and given.squeeze().shape != efforts.shape:
            raise InputError(
                f"The actions have the shape {given.shape}, but need {efforts.shape}: a row for each member, and a "
                f"column for each of {listing([name.removesuffix('.effort') for name in self.actions])}."
            )
        return efforts

    def _value(self, formula: Formula | None, compiled: np.ndarray) -> np.ndarray:
        return np.broadcast_to(formula(self.state()), self.count) if callable(formula) else compiled

    def _needed(self, more: list[str]) -> list[str]:
        """An action's effort is known without working out the forces."""
        known = {*all_columns(self.model), *contact_columns(self.model)}
        names: list[str] = []
        for formula in (*self.observations, self.reward, self.terminated):
            if isinstance(formula, str):
                names += [formula] if formula in known else sorted(parse(formula).names)
            elif not callable(formula) and formula is not None:
                raise InputError(f"{formula!r} is neither an expression nor a function of the state.")
        given = {"t", *self.model.parameters, *(set(self.paths) - known), *self.actions}
        return [name for name in dict.fromkeys(names + more) if name not in given]

    def _settings(self, settings: dict[str, object]) -> dict[str, object]:
        for key in settings.keys() - {"method", "stabilize", "dt", "tol", "options", "coordinates"}:
            raise InputError(f'An environment has no setting "{key}". See the keywords of make_env.')
        if not self.period > 0:
            raise InputError(f"period: is {self.period:g}, but must be a time above zero. For 50 Hz, write 0.02.")
        stated = {key: value for key, value in (self.model.run.stated() | settings).items() if value is not None}
        if stated.keys().isdisjoint(("method", "dt", "tol")):
            settings = settings | {"dt": self.period / math.ceil(self.period / _LONGEST_STEP - 1e-9)}
        return settings | {"until": self.period, "every": self.period}


def _taking(model: Model, actions: Actions) -> tuple[Model, list[str], list[tuple[float, float]]]:
    """A copy whose compiled code takes the actions as inputs, with their names and their ranges."""
    if isinstance(actions, str) and actions == "controls":
        if not (names := control_names(model)):
            raise InputError("actions: the model has no controls. It needs an actuator, or a joint with one position.")
        twin = with_controls(model)
        if not twin._controls:
            twin._actuated = tuple(name.removesuffix(".effort") for name in names)
        return twin, names, control_ranges(model, names)
    if not isinstance(actions, Mapping) or not actions:
        raise InputError(
            'actions: give each joint\'s largest effort or a (low, high), as in {"pivot": 2}, or write "controls".'
        )
    twin = model.copy()
    twin._actuated = tuple(name.removesuffix(".effort") for name in as_names(actions, "actions"))
    check_drivable("actions", model.joints, twin._actuated)
    ranges = [effort_range(f"actions.{name}", limit) for name, limit in actions.items()]
    return twin, [f"{joint}.effort" for joint in twin._actuated], ranges


def _joint_states(model: Model) -> list[str]:
    positions = [name.rpartition(".") for name in main_positions(model)]
    return [f"{owner}.{key}" for owner, _, suffix in positions for key in (suffix, VELOCITY_OF[suffix])]


def _drawn_columns(model: Model) -> list[str]:
    from holonom.view.motion import pose_columns

    return [name for name in pose_columns(model) if is_kinematic(*find_column(model, name)[1:])]
