"""`sweep`."""

import re
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

from typer import Option

import holonom as hn
from holonom.cli import arguments as shared
from holonom.cli.arguments import Keywords, option
from holonom.cli.messages import show
from holonom.errors import InputError, SimulationError

if TYPE_CHECKING:
    from distributed import Client

_RANDOM = re.compile(r"(uniform|normal)\s*\((.*),(.*)\)", re.IGNORECASE)
_SET_HELP = (
    "LOW:HIGH:COUNT, a list A,B,C, uniform(LOW,HIGH), normal(MEAN,DEVIATION), or one value. Several make a grid."
)


def sweep(
    model: shared.ModelArgument,
    changes: Annotated[list[str] | None, option("NAME=VALUES", _SET_HELP, "--set")] = None,
    paired: Annotated[bool, Option("--zip", help="Take the lists side by side, and not as a grid.")] = False,
    samples: Annotated[int | None, option("N", "How many random draws to make. Default: 100.")] = None,
    seed: Annotated[int | None, option("N", "The seed of the draws. Default: 0.")] = None,
    until: shared.Until = None,
    every: shared.Every = None,
    method: shared.Method = None,
    stabilize: shared.Stabilize = None,
    dt: shared.Step = None,
    tol: shared.Tolerance = None,
    coordinates: shared.Coordinates = None,
    options: shared.Options = None,
    columns: Annotated[str | None, option("A,B", "The columns to record. Default: the positions.")] = None,
    reduce: Annotated[str | None, option("R,R", "last, peak, rms, period, mean, min or max of each column.")] = None,
    workers: Annotated[int | None, option("N", "Threads. Default: one for each core.")] = None,
    scheduler: Annotated[str | None, option("ADDRESS", "Run on the workers of this Dask scheduler.")] = None,
    out: Annotated[
        str | None, option("FILE", "Write .npz, .csv or .dat, resuming if it was stopped; - is stdout.")
    ] = None,
    plot: shared.Plot = None,
    floating: shared.Floating = False,
    keyframe: shared.Keyframe = None,
) -> None:
    """Run a model many times, over any of its numbers."""
    from holonom.model.columns import main_positions

    shared.check_outputs(out, plot)
    fixed, values = _design(shared.pairs("--set", changes), paired, samples, seed)
    loaded = hn.load(model, fixed, floating=floating, keyframe=keyframe)
    keys: Keywords = {"every": every, "dt": dt, "tol": tol, "method": method, "stabilize": stabilize}
    keys |= {"coordinates": coordinates, "options": shared.pairs("--option", options), "workers": workers}
    keys["columns"] = main_positions(loaded) if columns is None else shared.split_names(columns)
    shown = out is None and plot is None
    if reduce:
        keys["reduce"] = shared.split_names(reduce)
    elif shown:
        keys["reduce"] = "last"
    keys |= {"until": until, "out": None if out == "-" else out}
    with _connected(scheduler) if scheduler else nullcontext() as client:
        try:
            runs = hn.sweep(loaded, values, client=client, **keys)
        except KeyboardInterrupt:
            remedy = " The same command resumes it." if keys["out"] else ""
            raise SimulationError(f"The sweep was interrupted.{remedy}") from None
    show(runs, sys.stderr)
    if out == "-":
        runs.save(out)
    elif shown:
        print(runs.to_frame().to_string(index=False, max_rows=200))
    if plot is not None:
        runs.plot(file=plot)
    if runs.failures:
        raise SimulationError(f"{len(runs.failures):,} run(s) failed. They are marked, and the others are whole.")


def _design(written: Keywords, paired: bool, count: int | None, seed: int | None) -> tuple[Keywords, Keywords]:
    """The values that are only changed, and those that are swept."""
    import numpy as np

    from holonom.batch.designs import Design
    from holonom.simulation.arguments import number_of, whole_number

    fixed: Keywords = {}
    lists: Keywords = {}
    random: Keywords = {}
    texts: Keywords = {}
    for name, text in written.items():
        if isinstance(text, list):
            fixed[name] = text
        elif found := _RANDOM.fullmatch(text):
            from scipy.stats import norm

            texts[name] = found.groups()[1:]
            first, second = (number_of(name, piece) for piece in texts[name])
            random[name] = (first, second) if found[1].lower() == "uniform" else norm(first, abs(second) + 1e-300)
        elif ":" in text:
            lists[name], texts[name] = shared.spaced(f"--set {name}", text), text.split(":")[:2]
        elif len(pieces := re.split(r",(?![^()]*\))", text)) > 1:
            lists[name], texts[name] = np.array([number_of(name, piece) for piece in pieces]), pieces
        else:
            fixed[name] = text
    if not lists and not random:
        raise InputError(
            "There is nothing to sweep. Give a range, as in --set L=0.5:2:100, or a list, as in --set L=1,2,5."
        )
    values = lists if paired or not lists else hn.grid(lists)
    if random:
        count = whole_number("--samples", 100 if count is None else count)
        rows = max(map(len, values.values()), default=1)
        drawn = hn.samples(random, rows * count, seed or 0)
        values = {name: np.repeat(given, count) for name, given in values.items()} | drawn
    else:
        reason = "without a uniform(...) or a normal(...) in --set"
        shared.note_unused(reason, samples=count is not None, seed=seed is not None)
    shared.note_unused("without two lists in --set", zip=paired and len(lists) < 2)
    return fixed, Design(values, texts)


def _connected(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it with: pip install "holonom[cluster]"') from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: can't reach {address} ({error}). Start one with: dask scheduler") from None
