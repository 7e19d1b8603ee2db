"""A 100 x 100 cloth of 29,601 springs falls, held at two corners, by semi-implicit Euler at 0.2 ms.

The time is for a simulated second, and the error is that of the energy after 0.1 s, over the kinetic energy.
"""

from functools import partial

import numpy as np
from measure import G, Row, Timing, timed, words

import holonom as hn

SIDE, STIFFNESS, STEP, SPAN = 100, 1000.0, 2e-4, 0.1
POINTS = np.array([(i, j, 0) for i, j in np.ndindex(SIDE, SIDE)]) / (SIDE - 1)


def cloth() -> hn.Model:
    model, corners = hn.Model("cloth", gravity=[0, 0, -G]), [(0, 0), (0, SIDE - 1)]
    model.add_grid("p", POINTS.reshape(SIDE, SIDE, 3), mass=1 / SIDE**2, stiffness=STIFFNESS, fixed=corners)
    return model


def holonom(model: hn.Model) -> Timing:
    settings = {
        "method": "semi-implicit-euler",
        "dt": STEP,
        "every": SPAN,
        "columns": ["energy.total", "energy.kinetic"],
    }
    seconds, result = timed(hn.simulate, model, SPAN, **settings)
    return Timing(seconds / SPAN, abs(result["energy.total"][-1]) / result["energy.kinetic"][-1])


def mujoco() -> Timing:
    """The springs are the edges of a one-dimensional flex."""
    import mujoco as mj

    k = np.arange(SIDE**2).reshape(SIDE, SIDE)
    pairs = ((k[:-1], k[1:]), (k[:, :-1], k[:, 1:]), (k[:-1, :-1], k[1:, 1:]))
    edges = np.concatenate([np.c_[a.ravel(), b.ravel()] for a, b in pairs])
    model = mj.MjModel.from_xml_string(
        f'<mujoco><size memory="500M"/><option timestep="{STEP}" solver="CG"><flag contact="disable"/></option>'
        f'<worldbody><flexcomp name="cloth" type="direct" dim="1" radius="0.001" mass="1" '
        f'point="{words(POINTS.ravel())}" '
        f'element="{" ".join(map(str, edges.ravel()))}"><edge stiffness="{STIFFNESS}"/>'
        f'<contact contype="0" conaffinity="0" selfcollide="none"/><pin id="0 {SIDE - 1}"/>'
        "</flexcomp></worldbody></mujoco>"
    )
    data = mj.MjData(model)
    seconds = timed(mj.mj_step, model, data, round(SPAN / STEP))[0]
    mj.mj_forward(model, data)
    now, rest = (np.linalg.norm(x[edges[:, 0]] - x[edges[:, 1]], axis=1) for x in (data.flexvert_xpos, POINTS))
    kinetic = (data.qvel**2).sum() / (2 * SIDE**2)
    energy = kinetic + G * data.flexvert_xpos[:, 2].mean() + STIFFNESS / 2 * ((now - rest) ** 2).sum()
    return Timing(seconds / SPAN, abs(energy) / kinetic)


def rows() -> list[Row]:
    return [Row("Cloth, a simulated second", "MuJoCo", 12, partial(holonom, cloth()), mujoco)]
