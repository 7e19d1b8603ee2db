"""Six robots of the package example-robot-data fall from the pose as written, with the root fixed, by RK4 at 0.1 ms.

Both engines get only the masses and the joints. The error is the largest from MuJoCo's positions after 0.2 s.
"""

import math
import tempfile
import xml.etree.ElementTree as xml
from functools import cache, partial
from importlib.metadata import files
from pathlib import Path

from measure import Row, Timing, timed

import holonom as hn

ROBOTS = {
    "UR5": "ur5_robot",
    "Panda": "panda",
    "Solo12": "solo12",
    "Baxter": "baxter",
    "Talos": "talos_reduced",
    "G1": "g1_29dof_rev_1_0",
}
STEP, STEPS = 1e-4, 2000


@cache
def bare_urdf(name: str) -> str:
    """The file without shapes, damping, friction or mimics, and with limits that are out of reach."""
    file = min(path for path in files("example-robot-data") or () if path.name == f"{name}.urdf")
    root = xml.parse(file.locate()).getroot()
    root[:] = [part for part in root if part.tag in ("link", "joint")]
    for part in root:
        part[:] = [child for child in part if child.tag in ("inertial", "origin", "parent", "child", "axis", "limit")]
        for limit in part.findall("limit"):
            limit.attrib = {"lower": "-1e6", "upper": "1e6", "effort": "0", "velocity": "0"}
    return xml.tostring(root, encoding="unicode")


@cache
def simulator(name: str) -> hn.Simulator:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"{name}.urdf")
        file.write_text(bare_urdf(name), encoding="utf-8")
        model = hn.load(file)
    for joint in model.joints:
        model.update("joints", joint, {"limits": None})
    return hn.Simulator(model, "rk4", dt=STEP)


def fall_in_mujoco(name: str) -> tuple[float, dict[str, float]]:
    """The seconds for a step, and each joint's last position."""
    import mujoco as mj

    spec = mj.MjSpec.from_string(bare_urdf(name))
    spec.compiler.balanceinertia = spec.compiler.fusestatic = True
    model = spec.compile()
    model.opt.timestep, model.opt.integrator = STEP, mj.mjtIntegrator.mjINT_RK4
    model.opt.disableflags |= mj.mjtDisableBit.mjDSBL_CONSTRAINT
    data = mj.MjData(model)
    seconds = timed(mj.mj_step, model, data, STEPS)[0]
    return seconds / STEPS, {model.joint(i).name: data.qpos[i] for i in range(model.njnt)}


@cache
def reference(name: str) -> dict[str, float]:
    return fall_in_mujoco(name)[1]


def holonom(name: str) -> Timing:
    sim = simulator(name)
    sim.reset()
    seconds = timed(sim.step, STEPS)[0]
    return Timing(seconds / STEPS, max(abs(sim[f"{joint}.position"] - q) for joint, q in reference(name).items()))


def mujoco(name: str) -> Timing:
    return Timing(fall_in_mujoco(name)[0], math.nan)


def rows() -> list[Row]:
    return [
        Row(f"{title}, an RK4 step", "MuJoCo", 3, partial(holonom, name), partial(mujoco, name))
        for title, name in ROBOTS.items()
    ]
