"""The Bricard linkage of five slender rods falls for 10 s, with a row each 0.01 s. The error is the energy's drift."""

from functools import partial

import numpy as np
from measure import G, Row, Timing, timed, words

import holonom as hn

HINGES = np.array([[0, 0, 0], [1, 0, 0], [1, -1, 0], [1, -1, 1], [0, -1, 1], [0, 0, 1]], float)
AXES = np.eye(3)[[1, 2, 0, 1, 2, 0]]
RODS = np.diff(HINGES, axis=0)
INERTIAS = np.where(RODS != 0, 1e-4, 1 / 12)  # MuJoCo needs some inertia about a rod's own axis


def linkage() -> hn.Model:
    model = hn.Model("bricard", gravity=[0, -G, 0])
    rods = [model.add_body(f"r{i}", mass=1, inertia=INERTIAS[i], position=HINGES[i] + RODS[i] / 2) for i in range(5)]
    loop = ["ground", *rods, "ground"]
    for i in range(6):
        model.add_joint(f"j{i}", "revolute", between=loop[i : i + 2], at=HINGES[i], axis=AXES[i])
    return model


def holonom(model: hn.Model, tol: float) -> Timing:
    seconds, result = timed(hn.simulate, model, 10, every=0.01, tol=tol, columns=["energy.total"])
    return Timing(seconds, float(abs(result["energy.total"] - result["energy.total"][0]).max()))


def mujoco() -> Timing:
    """The sixth hinge is two points on its axis."""
    import mujoco as mj

    tree = ""
    for i in reversed(range(5)):
        inertial = f'<inertial pos="{words(RODS[i] / 2)}" mass="1" diaginertia="{words(INERTIAS[i])}"/>'
        place = words(RODS[i - 1] if i else HINGES[0])
        tree = f'<body name="r{i}" pos="{place}"><joint axis="{words(AXES[i])}"/>{inertial}{tree}</body>'
    anchors = (words(RODS[4] + side * AXES[5]) for side in (-0.5, 0.5))
    closure = "".join(f'<connect body1="r4" anchor="{at}" solimp="0.9999 0.9999 0.001"/>' for at in anchors)
    model = mj.MjModel.from_xml_string(
        f'<mujoco><option timestep="0.01" gravity="0 {-G} 0" integrator="RK4">'
        '<flag contact="disable" island="disable"/></option>'
        f"<worldbody>{tree}</worldbody><equality>{closure}</equality></mujoco>"
    )
    data, (positions, velocities) = mj.MjData(model), np.zeros((2, 1001, 5))

    def run() -> None:
        for k in range(1, 1001):
            mj.mj_step(model, data)
            positions[k], velocities[k] = data.qpos, data.qvel

    seconds, energies = timed(run)[0], []
    model.opt.enableflags |= mj.mjtEnableBit.mjENBL_ENERGY
    for q, v in zip(positions, velocities, strict=True):
        data.qpos, data.qvel = q, v
        mj.mj_forward(model, data)
        energies.append(data.energy.sum())
    return Timing(seconds, float(abs(np.array(energies) - energies[0]).max()))


def rows() -> list[Row]:
    return [Row("Bricard, energy within 3e-5 J", "MuJoCo", 8, partial(holonom, linkage(), 1e-6), mujoco, 3e-5)]
