"""4,096 runs of the bent 7-link chain from random starts, for 200 RK4 steps, with the state kept at every step.

Holonom's time includes checking and assembling each run, and its energy balance. The error is from MuJoCo's last state.
"""

import math
from functools import cache

import numpy as np
from chain import STEP, angles, chain, mujoco_chain
from measure import Row, Timing, timed

import holonom as hn
from holonom.batch.results import Sweep

RUNS, STEPS = 4096, 200
STARTS = np.random.default_rng(0).uniform(-0.1, 0.1, (RUNS, 7))  # from the bent pose
BENT = np.concatenate([angles(7), np.zeros(7)])  # that pose at rest, as MuJoCo's state
COLUMNS = [f"link{i}.{key}" for key in ("position", "velocity") for i in range(7)]


def sweep(workers: int) -> tuple[float, Sweep]:
    model, values = chain(7), dict(zip(COLUMNS, STARTS.T, strict=False))
    return timed(
        lambda: hn.sweep(model, values, STEPS * STEP, dt=STEP, columns=COLUMNS, workers=workers, progress=False)
    )


def rollout() -> tuple[float, np.ndarray]:
    from mujoco import rollout

    start = np.hstack([np.zeros((RUNS, 1)), angles(7) + STARTS, 0 * STARTS])
    states = np.ones((RUNS, STEPS, 15))  # touched now, so that page faults are not timed
    return timed(lambda: rollout.rollout(*mujoco_chain(7), start, nstep=STEPS, state=states))[0], states[
        :, -1, 1:
    ] - BENT


def holonom() -> Timing:
    seconds, runs = sweep(1)
    return Timing(seconds, np.abs(np.column_stack([runs[name][:, -1] for name in COLUMNS]) - _peer_states()).max())


@cache
def _peer_states() -> np.ndarray:
    return rollout()[1]


def more() -> str:
    one, two = np.min([[sweep(workers)[0] for workers in (1, 2)] for _ in range(15)], axis=0)
    return f"The 4,096 runs on two threads are {one / two:.2f} times as fast as on one (must: 1.7)."


def rows() -> list[Row]:
    return [Row("4,096 runs of the bent 7-link chain", "MuJoCo", 15, holonom, lambda: Timing(rollout()[0], math.nan))]
