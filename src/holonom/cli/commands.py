"""`run`, `check`, `compare`, `convert` and `examples`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import holonom as hn
from holonom.cli import arguments as shared
from holonom.cli.arguments import (
    Changes,
    Floating,
    Keyframe,
    ModelArgument,
    Options,
    check_outputs,
    option,
    pairs,
    split_names,
)
from holonom.cli.messages import show
from holonom.errors import InputError, Interrupted, SimulationError, tell
from holonom.examples import all_examples, meshes_of, title_of


def run(
    model: ModelArgument,
    until: shared.Until = None,
    every: shared.Every = None,
    method: shared.Method = None,
    stabilize: shared.Stabilize = None,
    dt: shared.Step = None,
    tol: shared.Tolerance = None,
    coordinates: shared.Coordinates = None,
    changes: Changes = None,
    options: Options = None,
    columns: Annotated[str | None, option("A,B", "The columns to record and plot. Default: all.")] = None,
    out: Annotated[str | None, option("FILE", "Write .csv, .dat, .npz or a replay as .html; - is stdout.")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the columns to .png, .svg or .pdf.")] = None,
    against: Annotated[str, option("COLUMN", "Plot against this column, and not against time.")] = "t",
    verify: Annotated[bool, Option("--verify", help="Estimate the error by a second, tighter run.")] = False,
    checkpoint: Annotated[
        Path | None, option("FILE", "Keep a snapshot here: now and then, on Ctrl-C and at the end.")
    ] = None,
    resume: Annotated[Path | None, option("FILE", "Go on from this snapshot, with its settings.")] = None,
    floating: Floating = False,
    keyframe: Keyframe = None,
) -> None:
    """Simulate a model, and say how far to trust the answer."""
    from holonom.model.columns import find_column

    replay = out if out and Path(out).suffix.lower() in (".html", ".gif", ".mp4") else None
    check_outputs(None if replay else out, plot)
    if replay:
        from holonom.view.animation import check_animation_path

        check_animation_path(replay)
    loaded = hn.load(model, pairs("--set", changes), floating=floating, keyframe=keyframe)
    if against != "t":
        find_column(loaded, against)
    if plot is None:
        shared.note_unused("without --plot", against=against != "t")
        shared.note_unused("on a replay without --plot", columns=bool(replay and columns))
    named = None if columns is None else [*split_names(columns), against]
    settings: shared.Keywords = {"until": until, "every": every, "dt": dt, "tol": tol, "method": method}
    settings |= {"stabilize": stabilize, "coordinates": coordinates, "options": pairs("--option", options)}
    settings |= {"out": None if replay else out, "checkpoint": checkpoint, "resume": resume}
    failure = None
    try:
        result = hn.simulate(loaded, columns=None if replay else named, verify=verify, **settings)
    except (SimulationError, Interrupted) as error:
        result = error.result
        failure = SimulationError(str(error))
    show(f"{result.name}\n{result.summary}", sys.stderr)
    for name, rows in result.events.items():
        first = f", first at t = {rows['t'][0]:.9g}" if len(rows["t"]) else ""
        print(f"event    {name} fired {len(rows['t'])} time(s){first}", file=sys.stderr)
    if result.verification is not None:
        print(result.verification, file=sys.stderr)
    if replay:
        hn.animate(result, replay)
    if plot is not None:
        result.plot(*[name for name in named or () if name not in ("t", against)], x=against, file=plot)
    if failure is not None:
        raise failure
    if out is None and plot is None:
        print("To keep the result, add --out result.csv or --plot result.png.", file=sys.stderr)


def check(model: ModelArgument, changes: Changes = None, floating: Floating = False, keyframe: Keyframe = None) -> None:
    """Show a model's degrees of freedom, redundant constraints, masses and warnings."""
    show(hn.check(hn.load(model, pairs("--set", changes), floating=floating, keyframe=keyframe)))


def compare(
    model: ModelArgument,
    methods: Annotated[str, option("A,B", "Such as rk4:baumgarte:alpha=5,rattle.")] = "rk4,dop853,radau,rattle,xpbd",
    until: Annotated[str | None, option("T", "End time, in seconds.")] = None,
    every: Annotated[str | None, option("DT", "Time between the rows that are compared.")] = None,
    dt: Annotated[str | None, option("H,H", "Steps for the methods without error control.")] = None,
    tol: Annotated[str | None, option("E,E", "Tolerances for the others.")] = None,
    changes: Changes = None,
    out: Annotated[Path | None, option("FILE", "Write the table as CSV; - is stdout.")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw drift, energy, and error against cost.")] = None,
    floating: Floating = False,
    keyframe: Keyframe = None,
) -> None:
    """Run a model under several methods and steps, against a tight reference."""
    from holonom.formats.files import check_writable, replacing
    from holonom.plots.figures import check_figure_path

    if plot is not None:
        check_figure_path(plot)
    if out is not None:
        check_writable(out)
    loaded = hn.load(model, pairs("--set", changes), floating=floating, keyframe=keyframe)
    keys: shared.Keywords = {"dt": dt and dt.split(","), "tol": tol and tol.split(","), "until": until, "every": every}
    comparison = hn.compare(loaded, methods, **keys)
    show(comparison.to_frame().to_csv(index=False).strip() if str(out) == "-" else comparison)
    tell(comparison.notes)
    if out is not None and str(out) != "-":
        if out.suffix.lower() != ".csv":
            tell([f"--out: compare writes CSV, whatever the name {out} says."])
        with replacing(out) as scratch:
            comparison.to_frame().to_csv(scratch, index=False)
    if plot is not None:
        comparison.plot(plot)


def convert(
    model: ModelArgument,
    to: Annotated[Path | None, Argument(help="The file to write. Default: the model's name with .toml.")] = None,
    out: Annotated[Path | None, option("FILE", "The same as TO.")] = None,
    changes: Changes = None,
    floating: Floating = False,
    keyframe: Keyframe = None,
) -> None:
    """Write a URDF or MJCF model as TOML."""
    shared.note_unused(f"beside the name {to}", out=to is not None and out not in (None, to))
    target = to or out or Path(Path(model).stem + ".toml")
    if target.suffix.lower() != ".toml":
        raise InputError(f"convert writes TOML, so the name {target} must end in .toml.")
    if target.exists() and not (to or out):
        raise InputError(f"{target} exists already. Name the file to write: holonom convert {model} FILE.toml.")
    loaded = hn.load(model, pairs("--set", changes), floating=floating, keyframe=keyframe)
    hn.save(loaded, target)
    show("\n".join([*(f"note     {note}" for note in loaded.notes), f"Wrote {target}."]), sys.stderr)


def examples(
    name: Annotated[str | None, Argument(help="The example to copy out.")] = None,
    to: Annotated[Path, Argument(help="A folder or a file for the copy.")] = Path(),
) -> None:
    """List the built-in examples, or copy one out to edit."""
    from holonom.formats.files import replacing
    from holonom.names import suggest

    known = all_examples()
    if name is None:
        print("\n".join(f"{key:<24} {title_of(file)}" for key, file in known.items()))
        print("\nRun one with: holonom run NAME. Copy one out with: holonom examples NAME.", file=sys.stderr)
        return
    if name not in known:
        raise InputError(f'There is no example "{name}". {suggest(name, known)}')
    target = to / known[name].name if to.is_dir() else to
    if target.exists():
        raise InputError(f"{target} exists already. Name another file: holonom examples {name} FILE.")
    copies = {known[name]: target}
    for mesh in meshes_of(known[name]):
        copies[mesh] = target.with_name(mesh.name)
        if copies[mesh].exists() and copies[mesh].read_bytes() != mesh.read_bytes():
            raise InputError(f"{copies[mesh]} exists already. Name another folder: holonom examples {name} FOLDER.")
    for source, copy in copies.items():
        with replacing(copy) as scratch:
            scratch.write_bytes(source.read_bytes())
    command = "python" if target.suffix == ".py" else "holonom run"
    print(f"Wrote {' and '.join(map(str, copies.values()))}. Run it with: {command} {target}", file=sys.stderr)
