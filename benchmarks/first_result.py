"""From the command to a pendulum's result, in a new process."""

import compileall
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Row, Timing, timed

import holonom as hn

MUJOCO = """
import mujoco
model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><body><joint axis="0 1 0"/>'
    '<geom size=".1" pos="1 0 0"/></body></worldbody></mujoco>')
data = mujoco.MjData(model)
mujoco.mj_step(model, data, 1000)
print(data.qpos)
"""


def process(*arguments: str, **environment: str) -> Timing:
    command, variables = [sys.executable, *arguments], os.environ | environment
    return Timing(timed(subprocess.run, command, env=variables, capture_output=True, check=True)[0], math.nan)


def holonom(**environment: str) -> Timing:
    return process("-m", "holonom", "run", "pendulum", "--out", "-", **environment)


def first_ever() -> Timing:
    with tempfile.TemporaryDirectory() as empty:
        return holonom(HOLONOM_CACHE=empty)


def rows() -> list[Row]:
    compileall.compile_dir(Path(hn.__file__).parent, quiet=1)  # as pip does when it installs a package
    return [
        Row("First result (must: 1.5 s)", "MuJoCo", None, holonom, lambda: process("-c", MUJOCO)),
        Row("First result ever (must: 15 s)", "MuJoCo", None, first_ever, lambda: process("-c", MUJOCO)),
    ]
