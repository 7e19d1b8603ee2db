"""Gymnasium's `Env` and `VectorEnv` for any model."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from holonom.batch.episodes import Episodes
from holonom.errors import InputError, tell
from holonom.names import listing

try:
    import gymnasium
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space
except ImportError:
    raise InputError('Environments need Gymnasium. Install it with: pip install "holonom[learning]"') from None

if TYPE_CHECKING:
    from holonom.view.films import FollowingCamera


def _note_unknown(options: dict[str, Any]) -> None:
    if options:
        tell([f"reset has no option {listing(map(str, options))}, so it has no effect. For a start, see randomize."])


class _Shared:
    """What the two kinds have in common."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def _equip(self, episodes: Episodes, render_mode: str | None) -> tuple[gymnasium.spaces.Box, gymnasium.spaces.Box]:
        if render_mode not in (None, "rgb_array"):
            raise InputError(
                'render_mode: write "rgb_array". Gymnasium\'s HumanRendering wrapper shows it in a window.'
            )
        self._episodes, self.render_mode, self._everyone = episodes, render_mode, np.arange(episodes.count)
        self.metadata = self.metadata | {"render_fps": max(1, round(1 / episodes.period))}
        self._cameras: dict[int, FollowingCamera] = {}
        self._started = False
        observations = gymnasium.spaces.Box(-np.inf, np.inf, (len(episodes.observations),), np.float64)
        return gymnasium.spaces.Box(episodes.low.astype(np.float32), episodes.high.astype(np.float32)), observations

    def __getstate__(self) -> dict[str, object]:
        """A copy sets up cameras of its own."""
        return vars(self) | {"_cameras": {}}

    def _start(self, which: np.ndarray, rng: np.random.Generator, is_asked: bool = True) -> None:
        self._episodes.start(which, rng, is_asked)
        self._started = True
        if self._cameras and self._episodes.paths:
            for index in self._cameras.keys() & which.tolist():
                del self._cameras[index]  # it shows the model as it was drawn before

    def _advance(
        self, which: np.ndarray, actions: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[int, str]]:
        if not self._started:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        return self._episodes.advance(which, actions)

    def _picture(self, index: int) -> np.ndarray:
        from holonom.view.films import FollowingCamera

        if index not in self._cameras:
            self._cameras[index] = FollowingCamera(self._episodes.model_of(index))
        state = self._episodes.state()
        return self._cameras[index].picture(lambda name: state[name][index : index + 1])


class Single(_Shared, gymnasium.Env[Any, Any]):
    def __init__(self, episodes: Episodes, render_mode: str | None) -> None:
        self.action_space, self.observation_space = self._equip(episodes, render_mode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        _note_unknown(options or {})
        self._start(self._everyone, self.np_random)
        return self._episodes.observe()[0], {}

    def step(self, action: ArrayLike) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward, terminated, truncated, failures = self._advance(self._everyone, action)
        info = {"failure": failures[0]} if failures else {}
        return self._episodes.observe()[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        return self._picture(0) if self.render_mode else None


class Many(_Shared, VectorEnv[Any, Any, Any]):
    def __init__(self, episodes: Episodes, render_mode: str | None) -> None:
        self.single_action_space, self.single_observation_space = self._equip(episodes, render_mode)
        self.num_envs, self._ended = episodes.count, np.zeros(episodes.count, bool)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        others = dict(options or {})
        which = self._chosen(others.pop("reset_mask", None))
        _note_unknown(others)
        self._start(which, self.np_random)
        self._ended[which] = False
        return self._episodes.observe(), {}

    def _chosen(self, mask: ArrayLike | None) -> np.ndarray:
        """The members that a mask marks, by truth values or by ones and zeros. Other whole numbers are their places."""
        if mask is None:
            return self._everyone
        marks = np.asarray(mask)
        if marks.shape == (self.num_envs,) and np.isin(marks, (0, 1)).all():
            return np.flatnonzero(marks)
        if marks.ndim == 1 and marks.dtype.kind in "iu" and np.isin(marks, range(-self.num_envs, self.num_envs)).all():
            return self._everyone[marks]
        raise InputError(f"reset_mask: must hold True or False for each of the {self.num_envs} members.")

    def step(self, actions: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        reward, terminated, truncated, failures = self._advance(self._everyone[~self._ended], actions)
        if self._ended.any():
            self._start(self._everyone[self._ended], self.np_random, is_asked=False)
        self._ended = terminated | truncated
        info: dict[str, Any] = {}
        for index, reason in failures.items():
            info = self._add_info(info, {"failure": reason}, index)
        return self._episodes.observe(), reward, terminated, truncated, info

    def render(self) -> Any:
        return tuple(map(self._picture, range(self.num_envs))) if self.render_mode else None
