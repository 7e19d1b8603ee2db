"""The cost of a step for each link as a model grows, through the sizes at which it is compiled in another way."""

import time
from collections.abc import Callable

import numpy as np
from chain import STEP, chain
from measure import G, Row

import holonom as hn

CHAINS = (50, 100, 120, 130, 200, 500, 1000)
SEGMENTS = (6, 14, 16, 17, 24)  # of seven speeds each, beside the head's five more


def centipede(segments: int) -> hn.Model:
    """A spine on hinges. Each segment has two legs of three sprung hinges, and each leg stands on a ball."""
    model = hn.Model("centipede", gravity=[0, 0, -G])
    model.set_contact(friction=0.8)
    model.add_plane("floor", normal=[0, 0, 1])
    sprung = {"stiffness": 20, "damping": 0.1}
    for i in range(segments):
        spine = model.add_body(f"spine{i}", mass=1, inertia=[0.01] * 3, position=[0.2 * i, 0, 0.2])
        if i:
            at = [0.2 * i - 0.1, 0, 0.2]
            model.add_joint(spine, "revolute", between=[f"spine{i - 1}", spine], at=at, axis=[0, 1, 0], **sprung)
        for side in (-1, 1):
            points = np.array([[0, 0.05, 0.2], [0, 0.1, 0.2], [0, 0.2, 0.2], [0, 0.2, 0.02]]) * [1, side, 1]
            points[:, 0], parent = 0.2 * i, spine
            for k, axis in enumerate(([0, 0, 1], [1, 0, 0], [1, 0, 0])):
                foot = {"shape": {"type": "sphere", "radius": 0.02}} if k == 2 else {}
                name = f"leg{i}_{side + 1}_{k}"
                model.add_body(name, mass=0.2, inertia=[0.002] * 3, position=points[k + 1], **foot)
                model.add_joint(name, "revolute", between=[parent, name], at=points[k], axis=axis, **sprung)
                parent = name
    return model


def step_time(model: hn.Model, until: float, **settings: object) -> tuple[float, str]:
    """The CPU time of a step, and the form of the equations. A run of twice the length takes the set-up out."""

    def run(span: float) -> tuple[float, hn.Result]:
        start = time.process_time()
        result = hn.simulate(model, span, every=span, columns=[], progress=False, **settings)
        return time.process_time() - start, result

    (short, first), (long, second) = (min((run(k * until) for _ in range(3)), key=lambda x: x[0]) for k in (1, 2))
    summary = second.summary
    return (long - short) / (summary.steps - first.summary.steps), f"{summary.coordinates}, {summary.compiled}"


def _table(heading: str, sizes: tuple[int, ...], cells: Callable[[int], list[str]]) -> str:
    lines = [heading, "| --- " * (heading.count("|") - 1) + "|"]
    return "\n".join(lines + [f"| {' | '.join(cells(size))} |" for size in sizes])


def _chain_cells(links: int) -> list[str]:
    model = chain(links)
    (fixed, form), (default, _) = step_time(model, 300 * STEP, dt=STEP), step_time(model, 0.3)
    return [str(links), form, f"{1e6 * fixed / links:.2f} µs", f"{1e6 * default / links:.2f} µs"]


def _robot_cells(segments: int) -> list[str]:
    seconds, form = step_time(centipede(segments), 0.05, dt=1e-3)
    return [str(7 * segments + 5), form, f"{1e6 * seconds / (7 * segments):.2f} µs"]


def more() -> str:
    chains = _table("| Links of a chain | Form | `rk4`, a step and link | The default method |", CHAINS, _chain_cells)
    return chains + "\n\n" + _table("| Speeds of a centipede | Form | A step and link |", SEGMENTS, _robot_cells)


def rows() -> list[Row]:
    return []
