"""From the command to its result, in a new process, beside a whole script that takes 500 steps of MuJoCo's hopper."""

import compileall
import math
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import Row, Timing, timed
from walkers import file_of

import holonom as hn

MUJOCO = """
import sys, mujoco
model = mujoco.MjModel.from_xml_path(sys.argv[1])
data = mujoco.MjData(model)
for _ in range(500):
    mujoco.mj_step(model, data)
"""


def process(*arguments: str, **environment: str) -> Timing:
    command, variables = [sys.executable, *arguments], os.environ | environment
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = timed(subprocess.run, command, env=variables, cwd=folder, capture_output=True, check=True)
    return Timing(seconds, math.nan)


def four_bar(**environment: str) -> Timing:
    return process("-m", "holonom", "run", "double-four-bar", "--out", "a.csv", **environment)


def hopper(**environment: str) -> Timing:
    return process("-m", "holonom", "run", file_of("hopper"), "--until", "1", "--out", "b.csv", **environment)


def first_ever() -> Timing:
    with tempfile.TemporaryDirectory() as empty:
        return four_bar(HOLONOM_CACHE=empty)


def first_with_contact() -> Timing:
    with tempfile.TemporaryDirectory() as empty:
        four_bar(HOLONOM_CACHE=empty)
        return hopper(HOLONOM_CACHE=empty)


def rows() -> list[Row]:
    compileall.compile_dir(Path(hn.__file__).parent, quiet=1)  # as pip does when it installs a package
    mujoco = partial(process, "-c", MUJOCO, file_of("hopper"))
    return [
        Row("The command for the double four-bar", "MuJoCo", 1 / 1.25, four_bar, mujoco),
        Row("The command for a second of the hopper", "MuJoCo", 1 / 2, hopper, mujoco),
        Row("The four-bar's, on an empty cache", "MuJoCo", 1 / 15, first_ever, mujoco),
        Row("Then the hopper's, the first with contact", "MuJoCo", 1 / 40, first_with_contact, mujoco),
    ]
