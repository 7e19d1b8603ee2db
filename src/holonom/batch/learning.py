"""`make_env` and `make_vector_env`. Gymnasium is imported only when one is called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from holonom.batch.episodes import Actions, Episodes
from holonom.model.model import Model
from holonom.simulation.arguments import whole_number

if TYPE_CHECKING:
    from holonom.batch.environments import Many, Single


def make_env(
    model: Model,
    actions: Actions,
    observations: Sequence[str] | None = None,
    *,
    render_mode: str | None = None,
    **keys: Any,
) -> "Single":
    """`actions` gives each driven joint's largest effort, or a (low, high), or is "controls" for the model's own.

    `observations` are columns or expressions.
    `reward` and `terminated` are expressions, or functions of a mapping of columns; the episode ends where `terminated`
    is above zero. A step takes `period` seconds, and an episode at most `duration`. `randomize` gives ranges as for
    `samples`, drawn at each reset. `columns` names more for the functions to read. Other keywords are a run's settings.
    """
    from holonom.batch.environments import Single, gymnasium

    env = Single(Episodes(model, 1, actions, observations, drawn=bool(render_mode), **keys), render_mode)
    arguments = {"model": model, "actions": actions, "observations": observations, "render_mode": render_mode, **keys}
    env.spec = gymnasium.envs.registration.EnvSpec("Holonom-v0", "holonom:make_env", kwargs=arguments)
    return env


def make_vector_env(
    model: Model,
    num_envs: int,
    actions: Actions,
    observations: Sequence[str] | None = None,
    *,
    render_mode: str | None = None,
    **keys: Any,
) -> "Many":
    """As `make_env`, for many members that are stepped together. One that has ended starts again at the next step."""
    from holonom.batch.environments import Many

    count = whole_number("num_envs", num_envs, 1, 1e7)
    return Many(Episodes(model, count, actions, observations, drawn=bool(render_mode), **keys), render_mode)
