"""Gymnasium environments, against its checker and against single runs."""

import numpy as np
import pytest
from mechanisms import parallelogram, rod_pendulum

import holonom as hn

checker = pytest.importorskip("gymnasium.utils.env_checker")
RANDOM = {"pivot.position": (-0.5, 0.5), "pivot.velocity": (-1, 1)}


@pytest.mark.filterwarnings("ignore:.*(Box observation space|symmetric and normalized)")
@pytest.mark.parametrize(
    "keys, more", [({}, {"rod.mass": (1, 2)}), ({"limits": [-1, 1]}, {}), ({"friction": 0.1}, {"rod.mass": (1, 2)})]
)
def test_the_checker_passes(keys, more):
    env = hn.make_env(
        rod_pendulum(**keys), {"pivot": 2}, reward="tip.y", randomize=RANDOM | more, render_mode="rgb_array"
    )
    checker.check_env(env)
    assert env.render().std() > 5


@pytest.mark.parametrize("limits", [None, [-50, 50]])
def test_each_member_moves_as_a_single_run_does(limits):
    model, keys = rod_pendulum(effort="sin(5 * t)", limits=limits), {"method": "rk4", "dt": 0.005}
    seen = ["pivot.position", "pivot.velocity", "rod.mass"]
    env = hn.make_vector_env(
        model, 9, {"pivot": 3}, seen, randomize=RANDOM | {"rod.mass": (1, 2)}, duration=0.2, **keys
    )
    first, _ = env.reset(seed=1)
    for episode in range(2):
        for _ in range(10):
            last, _, terminated, truncated, _ = env.step(np.arange(9.0)[:, None])
        assert truncated.all() and not terminated.any()
        for name, value in zip(seen, first[8 - 7 * episode], strict=True):
            model.set(name, value)
        model.set("pivot.effort", f"sin(5 * t) + {3 - 2 * episode}")
        assert last[8 - 7 * episode, 0] == pytest.approx(
            hn.simulate(model, 0.2, **keys)["pivot.position"][-1], abs=1e-12
        )
        first = env.step(np.zeros((9, 1)))[0]


def test_a_seed_gives_the_episodes_that_it_gave_in_release_0_1():
    """Each start draws one value after another, for all the members that start."""
    keys = {"randomize": RANDOM | {"rod.mass": (1, 2)}, "duration": 0.02, "method": "rk4", "dt": 0.005}
    env = hn.make_vector_env(rod_pendulum(effort="sin(5 * t)"), 9, {"pivot": 3}, list(keys["randomize"]), **keys)
    starts = [env.reset(seed=1)[0], *[env.step(np.zeros((9, 1)))[0] for _ in range(4)][1::2]]
    rng = np.random.default_rng(1)
    drawn = [np.transpose([rng.uniform(*ends, 9) for ends in keys["randomize"].values()]) for _ in starts]
    np.testing.assert_allclose(starts, drawn, atol=1e-12)


def test_random_starts_close_the_loop_and_events_and_failures_end_an_episode():
    model = parallelogram()
    model.add_event("far", when="A.position - 0.4", stop=True)
    env = hn.make_vector_env(
        model, 8, {"A": 1e12}, ["drift.position", "A.position"], randomize={"A.position": (-0.3, 0.3)}, period=0.2
    )
    seen, _ = env.reset(seed=0)
    assert seen[:, 0].max() < 1e-12 and np.ptp(seen[:, 1]) > 0.2 and np.array_equal(seen, env.reset(seed=0)[0])
    seen, _, terminated, _, info = env.step([100, -1e12, 0, 0, 0, 0, 0, 0])
    assert terminated.tolist() == [True, True] + [False] * 6 and seen[0, 1] == pytest.approx(0.4)
    assert info["_failure"].tolist() == [False, True] + [False] * 6 and np.isfinite(seen).all()
