"""A slide on a spring is pushed by a table of 10 rows, and by one of 100,000 rows of the same curve.

Each is compiled in a process of its own, for a table that no cache has seen: python benchmarks/tables.py ROWS KIND
"""

import subprocess
import sys
import time

import numpy as np
from measure import Row

import holonom as hn

FEW, MANY, SPAN = 10, 100_000, 10.0


def slide(rows: int, interpolation: str, gain: float = 1.0) -> hn.Model:
    x = np.linspace(0, SPAN, rows)
    model = hn.Model(dimensions=2)
    model.add_table("push", x=x, y=gain * np.sin(x), interpolation=interpolation)
    model.add_body("sled", mass=1, inertia=1)
    model.add_joint("guide", "prismatic", between=["ground", "sled"], axis=[1, 0], stiffness=1e6, effort="push(t)")
    return model


def step_time(rows: int, interpolation: str, **settings: float) -> float:
    """The best of five runs, in s."""
    model = slide(rows, interpolation)
    runs = [hn.simulate(model, SPAN, every=1, columns=["guide.position"], progress=False, **settings) for _ in range(5)]
    return min(run.summary.seconds / run.summary.steps for run in runs)


def compile_time(rows: int, interpolation: str) -> float:
    """From the lists to the end of the first step, in s."""
    command = [sys.executable, __file__, str(rows), interpolation]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def more() -> str:
    lines = ["| A table | Measure | 10 rows | 100,000 rows | Ratio |", "| --- " * 5 + "|"]
    for kind in ("cubic", "linear"):
        measures = {
            "Compiling (must: 1)": [1e3 * compile_time(rows, kind) for rows in (FEW, MANY)],
            "An RK4 step (must: 2)": [1e6 * step_time(rows, kind, dt=1e-4) for rows in (FEW, MANY)],
            "A DOP853 step (must: 2)": [1e6 * step_time(rows, kind, tol=1e-8) for rows in (FEW, MANY)],
        }
        for (name, (few, many)), unit in zip(measures.items(), ("ms", "µs", "µs"), strict=True):
            lines.append(f"| {kind} | {name} | {few:.3g} {unit} | {many:.3g} {unit} | {many / few:.2g} |")
    return "\n".join(lines)


def rows() -> list[Row]:
    """It has no peer."""
    return []


if __name__ == "__main__":
    hn.simulate(slide(FEW, sys.argv[2]), 1e-3, progress=False)  # the imports and the kernels
    start = time.process_time()
    hn.simulate(slide(int(sys.argv[1]), sys.argv[2], np.random.default_rng().uniform(1, 2)), 1e-3, progress=False)
    print(time.process_time() - start)
