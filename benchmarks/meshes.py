"""Two convex meshes that stay in touch, each of 200 triangles and then each of 20,000.

A ball of 0.1 m radius rolls over the crown of a fixed dome that is 2 m across and 0.1 m high.
"""

import tempfile
from pathlib import Path

from measure import G, Row

import holonom as hn
from holonom.parts.shapes.convex import spread_directions

RADIUS, DOME, STEP, SPAN = 0.1, [1.0, 1.0, 0.05], 1e-3, 2.0
FEW, MANY = 200, 20_000


def scene(folder: Path, triangles: int) -> hn.Model:
    import trimesh

    file = folder / f"ball{triangles}.obj"
    trimesh.convex.convex_hull(spread_directions(triangles // 2 + 2)).export(file)
    model, shape = hn.Model(gravity=[0, 0, -G]), {"type": "mesh", "file": str(file), "convex": True}
    model.set_contact(friction=0.8)
    model.add_body("dome", mass=1, shape=shape | {"scale": DOME})
    model.add_joint("base", "fixed", between=["ground", "dome"])
    rolling = {"velocity": [0.1, 0, 0], "angular_velocity": [0, 0.1 / RADIUS, 0]}
    model.add_body("ball", mass=1, shape=shape | {"scale": RADIUS}, position=[-0.1, 0, DOME[2] + RADIUS], **rolling)
    return model


def step_time(model: hn.Model) -> float:
    """The best of five runs, in s."""
    runs = [hn.simulate(model, SPAN, dt=STEP, every=0.1, columns=["ball.z"], progress=False) for _ in range(5)]
    assert abs(runs[0]["ball.z"] - DOME[2] - RADIUS).max() < 0.1 * RADIUS, "the meshes have parted"
    return min(run.summary.seconds / run.summary.steps for run in runs)


def more() -> str:
    with tempfile.TemporaryDirectory() as folder:
        few, many = (step_time(scene(Path(folder), triangles)) for triangles in (FEW, MANY))
    lines = ["| Two convex meshes | Step, 200 triangles | Step, 20,000 | Ratio (must: 3) |", "| --- " * 4 + "|"]
    return "\n".join([*lines, f"| A ball on a dome | {few * 1e6:.2g} µs | {many * 1e6:.2g} µs | {many / few:.2g} |"])


def rows() -> list[Row]:
    """It has no peer."""
    return []
