"""What every workload shares: timing, and the row that sets Holonom beside a peer."""

import re
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from exudyn import SimulationSettings

G = 9.81
Outcome = TypeVar("Outcome")


class Timing(NamedTuple):
    seconds: float
    error: float


@dataclass
class Row:
    """`must` is the least ratio that the project aims to hold, and `ours` and `theirs` run the workload once."""

    workload: str
    peer: str
    must: float | None
    ours: Callable[[], Timing]
    theirs: Callable[[], Timing]
    within: float = float("inf")  # the error that Holonom may not exceed


def timed(call: Callable[..., Outcome], *arguments: object, **keywords: object) -> tuple[float, Outcome]:
    start = time.perf_counter()
    result = call(*arguments, **keywords)
    return time.perf_counter() - start, result


def best(workload: Callable[[], Timing]) -> Timing:
    """The quickest of three runs, after one that may compile. Very short ones get more tries, against noise."""
    first = workload()
    return min([first, *(workload() for _ in range(2 if first.seconds > 2 else 3 if first.seconds > 0.5 else 7))])


def peak_megabytes() -> float:
    """The most memory of this process, on Linux. `ru_maxrss` would count that of the process that started it."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def words(values: Iterable[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def load_exudyn() -> tuple[ModuleType, ModuleType]:
    """Exudyn's fast build, with AVX2 and no range checks."""
    sys.exudynFast = True  # type: ignore[attr-defined]
    import exudyn
    import exudyn.utilities

    return exudyn, exudyn.utilities


def exudyn_settings(end: float, steps: int, linear: str = "EXUdense", rho: float = 0.9) -> "SimulationSettings":
    """Generalized-alpha at a fixed step with modified Newton, no files, and sensors each 0.01 s."""
    exudyn, _ = load_exudyn()
    settings = exudyn.SimulationSettings()
    settings.solution.file.write = False
    settings.solution.sensors.writePeriod = 0.01
    settings.linearSolver.solverType = getattr(exudyn.LinearSolverType, linear)
    settings.linearSolver.reuseAnalyzedPattern = linear == "EigenSparse"
    stepping = settings.timeIntegration
    stepping.endTime, stepping.numberOfSteps = end, steps
    stepping.newton.useModifiedNewton = True
    stepping.generalizedAlpha.spectralRadius = rho
    return settings
