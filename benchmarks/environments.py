"""64 of Gymnasium's hoppers as a vector environment, under random actions, with their resets, on one thread."""

import math
from functools import cache
from typing import Any

import numpy as np
from measure import Row, Timing, timed
from walkers import our_model

import holonom as hn

MEMBERS, STEPS = 64, 200
JOINTS = ["rootx", "rootz", "rooty", "thigh_joint", "leg_joint", "foot_joint"]
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (STEPS, MEMBERS, 3))


@cache
def ours() -> Any:
    """The task of Hopper-v5: its observations, its reward, its endings and the noise of its starts."""
    effort = " + ".join(f"`{name}`^2" for name in our_model("hopper").parameters if name.endswith(".ctrl"))
    noise = {f"{joint}.{key}": (-0.005, 0.005) for joint in JOINTS for key in ("position", "velocity")}
    return hn.make_vector_env(
        our_model("hopper"),
        MEMBERS,
        "controls",
        [f"{joint}.position" for joint in JOINTS[1:]] + [f"clip({joint}.velocity, -10, 10)" for joint in JOINTS],
        reward=f"1 + rootx.velocity - 0.001 * ({effort})",
        terminated="max(0.7 - rootz.position, abs(rooty.position) - 0.2)",
        randomize=noise | {"rootz.position": (1.245, 1.255)},
        period=0.008,
        dt=0.002,
        duration=8,
        workers=1,
    )


@cache
def theirs() -> Any:
    import gymnasium

    return gymnasium.make_vec("Hopper-v5", MEMBERS, vectorization_mode="sync")


def stepped(env: Any) -> Timing:
    env.reset(seed=0)
    seconds, _ = timed(lambda: [env.step(actions) for actions in ACTIONS])
    return Timing(seconds / (STEPS * MEMBERS), math.nan)


def rows() -> list[Row]:
    workload = f"{MEMBERS} hoppers as a vector environment, a step of one"
    return [Row(workload, "Gymnasium", 10, lambda: stepped(ours()), lambda: stepped(theirs()))]
