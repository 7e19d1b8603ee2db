"""Holonom beside its peers, on one thread: python benchmarks/run.py [workload ...]"""

import importlib
import math
import os
import sys

from measure import Timing, best

WORKLOADS = (
    "four_bar",
    "bricard",
    "pendulum",
    "chain",
    "growth",
    "robots",
    "standing",
    "cloth",
    "beam",
    "ensemble",
    "contact",
    "walkers",
    "environments",
    "terrain",
    "meshes",
    "tables",
    "first_result",
)


def cells(timing: Timing) -> str:
    scale, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "")) if timing.seconds >= pair[0])
    time = f"{timing.seconds / scale:.3g} {unit}" if scale else f"{timing.seconds * 1e6:.3g} µs"
    return f"{time} | {'' if math.isnan(timing.error) else format(timing.error, '.1e')}"


def main(names: list[str]) -> None:
    if unknown := set(names) - set(WORKLOADS):
        sys.exit(f"There is no workload {', '.join(unknown)}. Choose from: {', '.join(WORKLOADS)}.")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    print("| Workload | Holonom | Error | Peer | Time | Error | Times faster | Must |\n" + "| --- " * 8 + "|")
    for name in names or WORKLOADS:
        for row in importlib.import_module(name).rows():
            ours = best(row.ours)
            try:
                theirs = best(row.theirs)
            except ImportError as missing:
                print(f"| {row.workload} | {cells(ours)} | {missing.name} is not installed | | | | |")
                continue
            ratio = theirs.seconds / ours.seconds
            must = "" if row.must is None else f"{row.must:.4g}" + (" (missed)" if ratio < row.must else "")
            must += " (too inexact)" if ours.error > row.within else ""
            shown = f"{ratio:.0f}" if ratio > 20 else f"{ratio:.2g}"
            print(f"| {row.workload} | {cells(ours)} | {row.peer} | {cells(theirs)} | {shown} | {must} |", flush=True)
    for name in names or WORKLOADS:
        if hasattr(module := importlib.import_module(name), "more"):
            print("\n" + module.more())


if __name__ == "__main__":
    main(sys.argv[1:])
