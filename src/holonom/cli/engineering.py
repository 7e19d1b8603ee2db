"""`size`, `travel`, `equilibrium`, `linearize` and `fit`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import holonom as hn
from holonom.cli.arguments import (
    Changes,
    Keywords,
    ModelArgument,
    Plot,
    Table,
    check_outputs,
    note_unused,
    option,
    pairs,
    spaced,
    split_names,
)
from holonom.cli.messages import show
from holonom.errors import InputError


def _report(found: object, out: str | None) -> None:
    show(found, sys.stderr if out == "-" else sys.stdout)


def size(
    model: ModelArgument,
    joint: Annotated[
        list[str] | None, option("A,B", "The joints that motors drive. Default: those with a motion.")
    ] = None,
    motion: Annotated[
        list[str] | None, option("FORMULA", 'Its position as a formula of t, such as "0.5 * sin(3 * t)".')
    ] = None,
    table: Annotated[Path | None, option("FILE", "Its measured position against time, as CSV.")] = None,
    speed: Annotated[list[str] | None, option("RATE", "A steady rate in rad/s or m/s, for one turn.")] = None,
    until: Annotated[str | None, option("T", "How long the motion lasts.")] = None,
    every: Annotated[str | None, option("DT", "Time between rows.")] = None,
    gear: Annotated[
        list[str] | None, option("RATIO", "The motor's radians for each radian or metre of the joint. Default: 1.")
    ] = None,
    rotor: Annotated[
        list[str] | None, option("INERTIA", "The inertia on the motor's side of the gear. Default: 0.")
    ] = None,
    changes: Changes = None,
    out: Table = None,
    plot: Plot = None,
) -> None:
    """Size motors: torque, power, bearing loads and shaking force for a prescribed motion.

    With several joints, give --motion, --speed, --gear and --rotor once for all, or once for each in their order.
    """
    check_outputs(out, plot, text_only=True)
    loaded = hn.load(model, pairs("--set", changes))
    joints = [name for text in joint or () for name in ([text] if text in loaded.joints else split_names(text))]
    of_motors = {"motion": motion, "speed": speed, "gear": gear, "rotor": rotor}
    keys: Keywords = {key: given if len(given) > 1 else given[0] for key, given in of_motors.items() if given}
    keys |= {"table": table, "until": until, "every": every}
    found = hn.size(loaded, joints or None, **keys)
    _report(found, out)
    if out is not None:
        found.save(out)
    if plot is not None:
        found.plot(file=plot)


def travel(
    model: ModelArgument,
    joint: Annotated[str, option("NAME", "The joint to move.")],
    span: Annotated[
        str | None, option("LOW:HIGH:N", "Its positions. Default: a turn, or all its travel.", "--range")
    ] = None,
    columns: Annotated[str | None, option("A,B", "The columns to plot, or the points whose paths to draw.")] = None,
    changes: Changes = None,
    out: Table = None,
    plot: Plot = None,
) -> None:
    """Move a joint through its range, and find the dead points and the limits of its travel."""
    check_outputs(out, plot, text_only=True)
    loaded = hn.load(model, pairs("--set", changes))
    note_unused("without --plot", columns=bool(columns) and plot is None)
    found = hn.travel(loaded, joint, None if span is None else spaced("--range", span).tolist())
    _report(found, out)
    if out is not None:
        found.save(out)
    if plot is not None:
        named = split_names(columns or "")
        if named and f"{named[0]}.x" in found:
            found.plot_paths(*named, file=plot)
        else:
            found.plot(*named, file=plot)


def equilibrium(
    model: ModelArgument,
    hold: Annotated[str, option("A,B", "Joints to hold where they start, for the efforts that it takes.")] = "",
    nearest: Annotated[bool, Option("--nearest", help="Find the nearest equilibrium, stable or not.")] = False,
    changes: Changes = None,
) -> None:
    """Find the pose of rest, its reactions and its stability."""
    show(hn.equilibrium(hn.load(model, pairs("--set", changes)), split_names(hold), nearest=nearest))


def linearize(
    model: ModelArgument,
    inputs: Annotated[str, option("A,B", "Efforts such as pivot.effort, or parameters.")] = "",
    outputs: Annotated[str | None, option("A,B", "Columns. Default: the states.")] = None,
    at_rest: Annotated[
        bool, Option("--equilibrium", help="Linearise about the pose of rest, and not the start.")
    ] = False,
    modes: Annotated[int | None, option("N", "Only so many of the lowest modes, by a sparse solver.")] = None,
    changes: Changes = None,
    out: Annotated[Path | None, option("FILE", "Write A, B, C, D and the names as .npz or .mat.")] = None,
    plot: Annotated[Path | None, option("FILE", "Animate the mode shapes, as .gif, .mp4 or .html.")] = None,
) -> None:
    """Show the states and eigenvalues of the linear model."""
    if plot is not None:
        from holonom.view.animation import check_animation_path

        check_animation_path(plot)
    loaded = hn.load(model, pairs("--set", changes))
    about = hn.equilibrium(loaded) if at_rest else None
    columns = None if outputs is None else split_names(outputs)
    linear = hn.linearize(loaded, split_names(inputs), columns, about=about, modes=modes)
    show(linear)
    if out is not None:
        linear.save(out)
    if plot is not None:
        hn.animate(linear, plot)


def fit(
    model: ModelArgument,
    data: Annotated[Path, Argument(help="A CSV file with t and columns of the model.")],
    parameters: Annotated[str, option("A,B", "Parameters, or values such as pivot.position.")],
    bounds: Annotated[list[str] | None, option("NAME=LOW:HIGH", "Keep a value within a range.")] = None,
    rename: Annotated[list[str] | None, option("OLD=NEW", "Take a column of the file as one of the model.")] = None,
    changes: Changes = None,
    out: Annotated[Path | None, option("FILE", "Write the fitted model as TOML.")] = None,
    plot: Plot = None,
) -> None:
    """Fit a model's numbers to measurements, with their standard errors."""
    from holonom.formats.files import check_writable

    check_outputs(None, plot)
    if out is not None:
        if out.suffix.lower() != ".toml":
            raise InputError(f"--out: fit writes the model as TOML, so the name {out} must end in .toml.")
        check_writable(out)
    ranges: Keywords = {
        name: [x or None for x in str(text).split(":")] for name, text in pairs("--bounds", bounds).items()
    }
    loaded = hn.load(model, pairs("--set", changes))
    found = hn.fit(loaded, data, split_names(parameters), bounds=ranges, rename=pairs("--rename", rename))
    show(found)
    if out is not None:
        hn.save(found.model, out)
    if plot is not None:
        found.plot(plot)
