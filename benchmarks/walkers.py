"""Gymnasium's walkers, thrashing on their floors under random controls for 2 s at a step of 2 ms.

The error is the deepest overlap, which MuJoCo's own collision finds in the poses of either engine.
To time only some, one run at a time: python benchmarks/walkers.py hopper ant
"""

import sys
import warnings
from functools import cache, partial
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
from measure import Row, Timing, best, timed

import holonom as hn

if TYPE_CHECKING:
    from mujoco import MjModel

MUST = {"hopper": 2.0, "half_cheetah": 2.0, "ant": 1.5, "humanoid": 1.2}
MUST_OF_MANY = {"hopper": 3.0, "ant": 2.0}
DT, HOLD, PERIODS = 2e-3, 5, 200  # a new control each 10 ms
FEW, MANY = 8, 128  # runs
DEEPEST = 3e-3  # m


def file_of(name: str) -> str:
    return str(files("gymnasium") / "envs/mujoco/assets" / f"{name}.xml")


@cache
def our_model(name: str) -> hn.Model:
    with warnings.catch_warnings(action="ignore", category=hn.HolonomWarning):  # on the file's own integrator
        return hn.load(file_of(name))


@cache
def their_model(name: str) -> "MjModel":
    """Under MuJoCo's quickest integrator."""
    import mujoco as mj

    model = mj.MjModel.from_xml_path(file_of(name))
    model.opt.timestep = DT
    model.opt.integrator, model.opt.solver = mj.mjtIntegrator.mjINT_EULER, mj.mjtSolver.mjSOL_NEWTON
    return model


def controls_of(name: str, runs: int) -> np.ndarray:
    """Uniform over each actuator's range: (runs, PERIODS, actuators)."""
    low, high = their_model(name).actuator_ctrlrange.T
    return np.random.default_rng(0).uniform(low, high, (runs, PERIODS, len(low)))


def overlap(name: str, poses: np.ndarray) -> float:
    """The deepest in the first few runs. Our q is MuJoCo's qpos."""
    import mujoco as mj

    model = their_model(name)
    data, deepest = mj.MjData(model), 0.0
    for pose in poses[:FEW].reshape(-1, model.nq):
        data.qpos = pose
        mj.mj_fwdPosition(model, data)
        deepest = max(deepest, -min(data.contact.dist, default=0.0))
    return deepest


def holonom(name: str, runs: int) -> Timing:
    seconds, found = timed(hn.rollout, our_model(name), controls_of(name, runs), dt=DT, period=HOLD * DT, workers=1)
    if not found.ok.all():
        raise hn.SimulationError(f"{name}: {found.failures}")
    return Timing(seconds / (runs * PERIODS * HOLD), overlap(name, found.q))


def mujoco(name: str, runs: int) -> Timing:
    import mujoco as mj
    from mujoco import rollout

    model, kind = their_model(name), mj.mjtState.mjSTATE_FULLPHYSICS
    data, start = mj.MjData(model), np.zeros((1, mj.mj_stateSize(model, kind)))
    mj.mj_getState(model, data, start[0], kind)
    controls = np.repeat(controls_of(name, runs), HOLD, axis=1)
    states = np.ones((runs, PERIODS * HOLD, start.shape[1]))
    seconds, _ = timed(rollout.rollout, model, data, start, controls, state=states)
    return Timing(seconds / (runs * PERIODS * HOLD), overlap(name, states[:, HOLD - 1 :: HOLD, 1 : 1 + model.nq]))


@cache
def our_simulator() -> hn.Simulator:
    return hn.Simulator(our_model("hopper"), dt=DT)


def holonom_loop() -> Timing:
    sim, controls = our_simulator(), np.repeat(controls_of("hopper", 1)[0], HOLD, axis=0)
    sim.reset()
    sim.controls, poses = controls[0], [sim.q]

    def loop() -> None:
        for control in controls:
            sim.controls = control
            sim.step()
            poses.append(sim.q)

    return Timing(timed(loop)[0] / len(controls), overlap("hopper", np.array([poses])))


def mujoco_loop() -> Timing:
    import mujoco as mj

    model, controls = their_model("hopper"), np.repeat(controls_of("hopper", 1)[0], HOLD, axis=0)
    data, poses = mj.MjData(model), []

    def loop() -> None:
        for control in controls:
            data.ctrl[:] = control
            mj.mj_step(model, data)
            poses.append(data.qpos.copy())

    return Timing(timed(loop)[0] / len(controls), overlap("hopper", np.array([poses])))


def row(workload: str, name: str, runs: int, must: float) -> Row:
    return Row(workload, "MuJoCo", must, partial(holonom, name, runs), partial(mujoco, name, runs), DEEPEST)


def rows() -> list[Row]:
    return [
        *(row(f"{name}, a step", name, FEW, must) for name, must in MUST.items()),
        *(row(f"{MANY} runs of the {name}, a step of one", name, MANY, must) for name, must in MUST_OF_MANY.items()),
        Row("hopper, a step from Python", "MuJoCo", 1, holonom_loop, mujoco_loop, DEEPEST),
    ]


def main(names: list[str]) -> None:
    if unknown := set(names) - set(MUST):
        sys.exit(f"There is no walker {', '.join(unknown)}. Choose from: {', '.join(MUST)}.")
    for name in names or MUST:
        ours, theirs = best(partial(holonom, name, FEW)), best(partial(mujoco, name, FEW))
        print(
            f"{name}: {ours.seconds * 1e6:.3g} µs a step, {ours.error * 1e3:.2g} mm deep. MuJoCo: "
            f"{theirs.seconds * 1e6:.3g} µs, {theirs.error * 1e3:.2g} mm. Ratio: {theirs.seconds / ours.seconds:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
