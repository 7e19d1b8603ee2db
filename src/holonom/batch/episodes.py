"""A learning task on a model: actions, observations, rewards and endings, for any number of members at once."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from holonom.batch.designs import draw
from holonom.batch.members import make_members
from holonom.errors import InputError, NoColumn, tell
from holonom.expressions import ARRAY_FUNCTIONS, parse
from holonom.model.columns import VELOCITY_OF, all_columns, contact_columns, find_column, is_kinematic, main_positions
from holonom.model.controllers import as_names, check_drivable, effort_range
from holonom.model.model import Model, require_model
from holonom.model.varying import with_parameters
from holonom.names import listing
from holonom.simulation.arguments import number_of

Formula = str | Callable[[Mapping[str, np.ndarray]], ArrayLike]
EffortRange = float | Sequence[float]  # the largest effort, or a (low, high)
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
        actions: Mapping[str, EffortRange],
        observations: Sequence[str] | None = None,
        *,
        reward: Formula = "0",
        terminated: Formula | None = None,
        period: float = 0.02,
        duration: float | None = None,
        randomize: Mapping[str, object] | None = None,
        columns: Sequence[str] = (),
        drawn: bool = False,
        **settings: object,
    ) -> None:
        require_model(model)
        if not isinstance(actions, Mapping) or not actions:
            raise InputError('actions: give each joint\'s largest effort or a (low, high), as in {"pivot": 2}.')
        self.model = model.copy()
        self.count = count
        self.period = number_of("period", period)
        self.model._actuated = self.joints = tuple(
            name.removesuffix(".effort") for name in as_names(actions, "actions")
        )
        check_drivable("actions", model.joints, self.joints)
        self.low, self.high = np.array([effort_range(f"actions.{name}", limit) for name, limit in actions.items()]).T
        self.observations = as_names(_joint_states(model) if observations is None else observations, "observations")
        self.reward, self.terminated, self.ranges = reward, terminated, randomize or {}
        self.paths = list(draw(self.ranges, 1, np.random.default_rng(0))) if self.ranges else []
        self.columns = self._needed([*as_names(columns, "columns"), *(_drawn_columns(model) if drawn else ())])
        self.members = make_members(self.model, count, self.paths, self.columns, self._settings(settings))
        if duration is not None and number_of("duration", duration, model) <= 0:
            taken = "one step" if duration else "as long as by default"
            tell([f"duration: is {duration}, which is no length of time, so an episode lasts {taken}."])
        duration = number_of("duration", duration or model.run.until or 1e200, model)
        self.last_step = max(1, round(min(duration / self.period, 2**62)))
        self.steps = np.zeros(count, np.int64)  # of each member's present episode
        self.efforts = np.zeros((count, len(self.joints)))
        self.values = np.zeros((count, len(self.paths)))  # as drawn for each member
        self._parameters = model.parameter_values()

    def start(self, which: np.ndarray, rng: np.random.Generator) -> None:
        """Values that can't be assembled are drawn again."""
        self.steps[which], self.efforts[which] = 0, 0.0
        for _ in range(_MOST_DRAWS):
            if self.paths:
                self.values[which] = np.column_stack(list(draw(self.ranges, len(which), rng).values()))
            started = self.members.start(which, self.values[which])
            which = which[~started]
            if not len(which):
                return
        raise InputError(
            f"randomize: {_MOST_DRAWS} draws in a row gave no mechanism that can start. Narrow the ranges, to within "
            "the joints' travel and around the model's own sizes."
        )

    def advance(
        self, which: np.ndarray, actions: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[int, str]]:
        """Rewards, terminations, truncations and failures. Those that are not in `which` stand still."""
        self.efforts = np.clip(self._efforts_of(actions), self.low, self.high)
        before = self.members.columns.copy()
        ended = self.members.advance(which, self.efforts) if len(which) else {}
        failures = {index: reason for index, reason in ended.items() if reason}
        self.members.columns[:, list(failures)] = before[:, list(failures)]
        self.steps[which] += 1
        state = self.state()
        moved, done = np.zeros((2, self.count), bool)
        moved[which] = True
        done[list(ended)] = True
        if self.terminated is not None:
            done |= self._value(self.terminated, state) > 0
        return (
            np.where(moved, self._value(self.reward, state), 0.0),
            done & moved,
            (self.steps >= self.last_step) & moved,
            failures,
        )

    def observe(self) -> np.ndarray:
        state = self.state()
        return np.column_stack([self._value(text, state) for text in self.observations])

    def state(self) -> Mapping[str, Any]:
        state = _State(self._parameters)
        state.update(zip(self.paths, self.values.T, strict=True), t=self.steps * self.period)
        state.update(zip((f"{joint}.effort" for joint in self.joints), self.efforts.T, strict=True))
        state.update(zip(self.columns, self.members.columns, strict=True))
        return state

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
            raise InputError(f"An action must hold {len(self.joints)} number(s) for each member, and no NaN.")
        if given.shape != efforts.shape and given.squeeze().ndim > 1 and given.squeeze().shape != efforts.shape:
            raise InputError(
                f"The actions have the shape {given.shape}, but need {efforts.shape}: a row for each member, and a "
                f"column for each of {listing(self.joints)}."
            )
        return efforts

    def _value(self, formula: Formula, state: Mapping[str, Any]) -> np.ndarray:
        if callable(formula):
            return np.broadcast_to(formula(state), self.count)
        if formula in state:
            return np.broadcast_to(state[formula], self.count)
        expression = parse(formula)
        curves = self.model.parameter_values().curves if expression.tables else {}
        tables = {name: np.vectorize(curve) for name, curve in curves.items()}
        return np.broadcast_to(expression.evaluate(state.__getitem__, ARRAY_FUNCTIONS, tables), self.count)

    def _needed(self, more: list[str]) -> list[str]:
        """An action's effort is known without working out the forces."""
        known = {*all_columns(self.model), *contact_columns(self.model)}
        names: list[str] = []
        for formula in (*self.observations, self.reward, self.terminated):
            if isinstance(formula, str):
                names += [formula] if formula in known else sorted(parse(formula).names)
            elif not callable(formula) and formula is not None:
                raise InputError(f"{formula!r} is neither an expression nor a function of the state.")
        given = {"t", *self.model.parameters, *(set(self.paths) - known), *(f"{joint}.effort" for joint in self.joints)}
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


def _joint_states(model: Model) -> list[str]:
    positions = [name.rpartition(".") for name in main_positions(model)]
    return [f"{owner}.{key}" for owner, _, suffix in positions for key in (suffix, VELOCITY_OF[suffix])]


def _drawn_columns(model: Model) -> list[str]:
    from holonom.view.motion import pose_columns

    return [name for name in pose_columns(model) if is_kinematic(*find_column(model, name)[1:])]
