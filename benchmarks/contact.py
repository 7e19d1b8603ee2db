"""Cubes of 0.1 m and 1 kg with μ = 0.5. The pile's error is its deepest overlap."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from measure import G, Row, Timing, timed, words
from numpy.typing import ArrayLike

import holonom as hn

HALF, FRICTION, SPAN = 0.05, 0.5, 2.0
CUBE = {"type": "box", "size": [2 * HALF] * 3}
POSE = ("x", "y", "z", "qw", "qx", "qy", "qz")
Placed = tuple[ArrayLike, ArrayLike | None, float]  # a body's position, quaternion and mass


def scene(
    bodies: Iterable[Placed],
    gravity: Sequence[float] = (0, 0, -G),
    shape: Mapping[str, object] = CUBE,
    restitution: float = 0,
) -> hn.Model:
    model = hn.Model(gravity=gravity)
    model.set_contact(friction=FRICTION, restitution=restitution)
    model.add_plane("floor", normal=[0, 0, 1])
    for i, (position, quaternion, mass) in enumerate(bodies):
        model.add_body(f"b{i}", mass=mass, shape=shape, position=position, quaternion=quaternion)
    return model


def lattice(side: int = 10) -> list[Placed]:
    turns = np.random.default_rng(0).normal(size=(side**3, 4))
    cells = zip(np.ndindex(side, side, side), turns, strict=True)
    return [(0.18 * np.array(cell) + (0, 0, 0.1), turn / np.linalg.norm(turn), 1) for cell, turn in cells]


def overlap(poses: np.ndarray) -> float:
    """By separating axes, from the poses alone, so that the same test serves both engines."""
    from scipy.spatial import KDTree
    from scipy.spatial.transform import Rotation

    x, axes = poses[:, :3], Rotation.from_quat(poses[:, 3:], scalar_first=True).as_matrix().transpose(0, 2, 1)
    a, b = KDTree(x).query_pairs(2 * HALF * 3**0.5, output_type="ndarray").T
    ways = np.concatenate([axes[a], axes[b], np.cross(axes[a, :, None], axes[b, None]).reshape(-1, 9, 3)], axis=1)
    length = np.linalg.norm(ways, axis=2)
    reach = HALF * sum(abs(ways @ axes[k].transpose(0, 2, 1)).sum(axis=2) for k in (a, b))
    depth = (reach - abs(np.einsum("pak,pk->pa", ways, x[b] - x[a]))) / np.maximum(length, 1e-9) + (length < 1e-6)
    return max(depth.min(axis=1).max(initial=0), (HALF * abs(axes[:, :, 2]).sum(axis=1) - x[:, 2]).max())


def holonom(model: hn.Model) -> Timing:
    columns = [f"{name}.{suffix}" for name in model.bodies for suffix in POSE]
    seconds, result = timed(hn.simulate, model, SPAN, every=0.02, columns=columns, progress=False)
    frames = np.array([result[name] for name in columns]).T.reshape(len(result["t"]), -1, 7)
    return Timing(seconds / SPAN, max(map(overlap, frames)))


def mujoco() -> Timing:
    import mujoco as mj

    cube = f'<freejoint/><geom type="box" size="{HALF} {HALF} {HALF}" mass="1"/>'
    bodies = "".join(f'<body pos="{words(p)}" quat="{words(q)}">{cube}</body>' for p, q, _ in lattice())
    model = mj.MjModel.from_xml_string(
        '<mujoco><size memory="2016M"/><option timestep="0.002" solver="CG" tolerance="1e-5" iterations="30"/>'
        f'<default><geom friction="{FRICTION} 0 0" solref="0.004 1" solimp="0.99 0.999 0.001"/></default>'
        f'<worldbody><geom type="plane" size="0 0 1"/>{bodies}</worldbody></mujoco>'
    )
    data, seconds, deepest = mj.MjData(model), 0.0, 0.0
    for _ in range(round(SPAN / 0.02)):
        seconds += timed(mj.mj_step, model, data, 10)[0]
        deepest = max(deepest, overlap(data.qpos.reshape(-1, 7)))
    return Timing(seconds / SPAN, deepest)


def moved(masses: list[float], tilt: float = 0.0) -> float:
    """How far the top of a stack moves in 10 s."""
    bodies = [((0, 0, HALF * (2 * i + 1)), None, mass) for i, mass in enumerate(masses)]
    columns = [f"b{len(masses) - 1}.{axis}" for axis in "xyz"]
    result = hn.simulate(scene(bodies, (G * np.sin(tilt), 0, -G * np.cos(tilt))), 10, every=0.1, columns=columns)
    return float(np.linalg.norm([result[name][-1] - result[name][0] for name in columns]))


def rebound() -> float:
    model = scene([((0, 0, HALF + 1), None, 1)], shape={"type": "sphere", "radius": HALF}, restitution=0.8)
    model.add_event("apex", when="b0.vz", direction=-1, stop=True)
    return abs((hn.simulate(model, 2)["b0.z"][-1] - HALF) / 0.64 - 1)


def more() -> str:
    scenes = [
        ("20-box tower, the top's move in 10 s", moved([1] * 20), "2e-5 m"),
        ("1,000 kg on 1 kg", moved([1, 1000]), "1e-6 m"),
        ("Box on a 20° slope, creep in 10 s", moved([1], np.radians(20)), "1e-9 m"),
        ("Rebound height at e = 0.8, relative error", rebound(), "1e-6"),
    ]
    lines = [f"| {name} | {found:.1e} | {must} |" for name, found, must in scenes]
    return "\n".join(["| Scene, with default settings | Holonom | Must |", "| --- | --- | --- |", *lines])


def rows() -> list[Row]:
    return [
        Row("1,000 boxes in a pile, a simulated second", "MuJoCo", 3, partial(holonom, scene(lattice())), mujoco, 3e-3)
    ]
