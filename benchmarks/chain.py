"""A bent chain of 0.1 m, 1 kg links on hinges about y and z in turn.

The error is that of the first joint accelerations, against MuJoCo's.
"""

import math
import subprocess
import sys
import tempfile
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from measure import G, Row, Timing, exudyn_settings, load_exudyn, peak_megabytes, timed
from scipy.spatial.transform import Rotation

import holonom as hn

if TYPE_CHECKING:
    from mujoco import MjData, MjModel

LENGTH, INERTIA, STEP, AXES = 0.1, (2e-4, 1e-3, 1e-3), 1e-4, ([0, 1, 0], [0, 0, 1])


def angles(count: int) -> np.ndarray:
    return 0.3 * np.sin(1.0 + np.arange(count))


def chain(count: int) -> hn.Model:
    """Written in its bent pose, so that no joint but the first lies along an axis of the world."""
    model, parent = hn.Model("chain", gravity=[0, 0, -G]), "ground"
    for i, (hinge, turn) in enumerate(bent_pose(count)):
        name, center = f"link{i}", hinge + turn.apply([LENGTH / 2, 0, 0])
        model.add_body(name, mass=1, inertia=INERTIA, position=center, quaternion=turn.as_quat(scalar_first=True))
        model.add_joint(name, "revolute", between=[parent, name], at=hinge, axis=turn.apply(AXES[i % 2]))
        parent = name
    return model


@cache
def bent_pose(count: int) -> list[tuple[np.ndarray, Rotation]]:
    """Each link's hinge and its turn."""
    hinge, turn, pose = np.zeros(3), Rotation.identity(), []
    for i, angle in enumerate(angles(count)):
        turn = turn * Rotation.from_rotvec(angle * np.array(AXES[i % 2]))
        pose.append((hinge, turn))
        hinge = hinge + turn.apply([LENGTH, 0, 0])
    return pose


@cache
def simulator(count: int, method: str) -> hn.Simulator:
    return hn.Simulator(chain(count), method, dt=STEP)


def holonom(count: int, steps: int, method: str = "rk4") -> Timing:
    import mujoco as mj

    sim, (model, data) = simulator(count, method), mujoco_chain(count)
    sim.reset()
    mj.mj_forward(model, data)
    found = np.array([sim[f"link{i}.acceleration"] for i in range(count)])
    return Timing(timed(sim.step, steps)[0] / steps, abs(found - data.qacc).max() / abs(data.qacc).max())


def mujoco_chain(count: int) -> tuple["MjModel", "MjData"]:
    import mujoco as mj

    spec = mj.MjSpec.from_string(
        f'<mujoco><size memory="{max(1, count // 4)}M"/><option timestep="{STEP}" integrator="RK4"><flag '
        'contact="disable" constraint="disable" island="disable" sensor="disable" actuation="disable"/>'
        "</option></mujoco>"
    )
    body = spec.worldbody
    for i in range(count):
        inertial = {"mass": 1, "ipos": [LENGTH / 2, 0, 0], "inertia": INERTIA, "explicitinertial": True}
        body = body.add_body(pos=[LENGTH * (i > 0), 0, 0], **inertial)
        body.add_joint(axis=AXES[i % 2])
    model = spec.compile()
    data = mj.MjData(model)
    data.qpos = angles(count)
    return model, data


def mujoco(count: int, steps: int) -> Timing:
    import mujoco as mj

    return Timing(timed(mj.mj_step, *mujoco_chain(count), steps)[0] / steps, math.nan)


def implicit(count: int, steps: int) -> Timing:
    sim = simulator(count, "generalized-alpha")
    sim.reset()
    return Timing(timed(sim.step, steps)[0] / steps, math.nan)


def exudyn(count: int, steps: int) -> Timing:
    library, items = load_exudyn()
    container = library.SystemContainer()
    system = container.AddSystem()
    parent, hinge, frame = system.CreateGround(), np.zeros(3), np.eye(3)
    link = {"gravity": [0, 0, -G], "inertia": items.RigidBodyInertia(1, np.diag(INERTIA))}
    for i, angle in enumerate(angles(count)):
        axis = np.array(AXES[i % 2])
        frame = frame @ Rotation.from_rotvec(angle * axis).as_matrix()
        body = system.CreateRigidBody(
            referencePosition=hinge + frame[:, 0] * LENGTH / 2, referenceRotationMatrix=frame, **link
        )
        system.CreateRevoluteJoint(itemNumbers=[parent, body], position=hinge, axis=frame @ axis)
        parent, hinge = body, hinge + frame[:, 0] * LENGTH
    system.Assemble()
    settings = exudyn_settings(steps * STEP, steps, "EigenSparse", rho=0.8)
    settings.timeIntegration.newton.relativeTolerance = 1e-6
    return Timing(timed(system.SolveDynamic, settings)[0] / steps, math.nan)


def more() -> str:
    """Each size in a process of its own with an empty cache, from the import to the last of 100 RK4 steps."""
    figures = []
    for count in (1000, 10000):
        with tempfile.TemporaryDirectory() as empty:
            script = f"import os; os.environ['HOLONOM_CACHE'] = {empty!r}; import chain; chain.measure_size({count})"
            done = subprocess.run([sys.executable, "-c", script], cwd=sys.path[0], capture_output=True, check=True)
        figures.append([float(word) for word in done.stdout.split()])
    parts = zip(("in all", "a step", "memory"), ("s", "ms", "MB"), *figures, strict=True)
    return "From 1,000 to 10,000 links (must: 13 times in all, and in memory): " + "; ".join(
        f"{what} {small:.3g} to {large:.3g} {unit}, {large / small:.1f} times" for what, unit, small, large in parts
    )


def measure_size(count: int) -> None:
    bent_pose(count)
    seconds, result = timed(lambda: hn.simulate(chain(count), 100 * STEP, dt=STEP, every=100 * STEP, columns=[]))
    print(seconds, result.summary.seconds * 10, peak_megabytes())


def rows() -> list[Row]:
    sizes = ((7, 5000, 4), (30, 1500, 2.5), (100, 250, None))
    return [
        Row(
            f"{count}-link bent chain, an RK4 step",
            "MuJoCo",
            must,
            partial(holonom, count, steps),
            partial(mujoco, count, steps),
        )
        for count, steps, must in sizes
    ] + [
        Row(
            "1,000-link chain, a generalized-alpha step",
            "Exudyn",
            6,
            partial(implicit, 1000, 100),
            partial(exudyn, 1000, 100),
        )
    ]
