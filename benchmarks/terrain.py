"""A ball of 0.5 m radius rolls over the same 100 m of hills, cut into ten thousand triangles and into a million.

Each load is measured in a process of its own: python benchmarks/terrain.py FILE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import G, Row, peak_megabytes, timed

import holonom as hn

SIZE, RADIUS, STEP, SPAN = 100.0, 0.5, 1e-3, 20.0
FEW, MANY = 71, 708  # cells along an edge, each of two triangles


def height(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return 2e-3 * (x**2 + y**2) + 0.3 * np.sin(x / 2) * np.cos(y / 3)


def write(folder: Path, cells: int, suffix: str) -> Path:
    """As heights, or as a mesh."""
    import trimesh

    file = folder / f"hills{cells}{suffix}"
    x, y = np.meshgrid(*[np.linspace(-SIZE / 2, SIZE / 2, cells + 1)] * 2)
    if suffix == ".npy":
        np.save(file, height(x, y))
    else:
        corner = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
        faces = (corner + np.array([0, 1, cells + 2, 0, cells + 2, cells + 1])).reshape(-1, 3)
        trimesh.Trimesh(np.dstack([x, y, height(x, y)]).reshape(-1, 3), faces, process=False).export(file)
    return file


def scene(file: Path) -> hn.Model:
    model = hn.Model(gravity=[0, 0, -G])
    model.set_contact(friction=0.8)
    shape = {"type": "heightfield", "size": [SIZE, SIZE]} if file.suffix == ".npy" else {"type": "mesh"}
    model.add_body("hills", mass=1, inertia=[1, 1, 1], shape=shape | {"file": str(file)})
    model.add_joint("base", "fixed", between=["ground", "hills"])
    start = [30, 10, float(height(np.array(30), np.array(10))) + RADIUS + 0.1]
    model.add_body("ball", mass=1, shape={"type": "sphere", "radius": RADIUS}, position=start, velocity=[-3, 2, 0])
    return model


def step_time(file: Path) -> float:
    """The best of three runs, in s."""
    model = scene(file)
    runs = [hn.simulate(model, SPAN, dt=STEP, every=1, columns=["ball.z"], progress=False) for _ in range(3)]
    return min(run.summary.seconds / run.summary.steps for run in runs)


def load(file: Path) -> list[float]:
    """The seconds from the file to the end of the first step, and the process's peak memory in GB."""
    answer = subprocess.run([sys.executable, __file__, file], capture_output=True, text=True, check=True)
    return [float(word) for word in answer.stdout.split()]


def more() -> str:
    lines = ["| A ball on a terrain | Step, 10⁴ triangles | Step, 10⁶ | Ratio (must: 2) | Load (must: 5 s, 1 GB) |"]
    lines.append("| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix in (("Height field", ".npy"), ("Mesh, STL", ".stl")):
            coarse, fine = (write(Path(folder), cells, suffix) for cells in (FEW, MANY))
            few, many = step_time(coarse), step_time(fine)
            seconds, memory = load(fine)
            steps = f"{few * 1e6:.2g} µs | {many * 1e6:.2g} µs | {many / few:.2g}"
            lines.append(f"| {name} | {steps} | {seconds:.2g} s, {memory:.2g} GB |")
    return "\n".join(lines)


def rows() -> list[Row]:
    """It has no peer."""
    return []


if __name__ == "__main__":
    elapsed, _ = timed(lambda: hn.simulate(scene(Path(sys.argv[1])), STEP, dt=STEP, progress=False))
    print(elapsed, peak_megabytes() / 1e3)
