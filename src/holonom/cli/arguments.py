"""The arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.models import OptionInfo

from holonom.errors import InputError, tell

if TYPE_CHECKING:
    import numpy as np

# Keyword arguments on their way to the Python interface. Most are still text, which it converts and checks.
Keywords = dict[str, Any]

ModelArgument = Annotated[str, Argument(metavar="MODEL", help="A model file, or the name of a built-in example.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a parameter, or a value such as crank.mass.")
]
Floating = Annotated[bool, Option("--floating", help="Free the root of a URDF.")]
Keyframe = Annotated[str | None, Option(metavar="NAME", help="Start an MJCF model from this keyframe.")]


def option(metavar: str, text: str, *names: str) -> OptionInfo:
    return Option(*names, metavar=metavar, help=text, show_default=False)


Until = Annotated[str | None, option("T", "End time, in seconds.")]
Every = Annotated[str | None, option("DT", "Time between rows.")]
Method = Annotated[str | None, option("M", "auto, rk4, dop853 and so on.")]
Stabilize = Annotated[str | None, option("S", "projection, baumgarte or none.")]
Step = Annotated[str | None, option("H", "A fixed step.")]
Tolerance = Annotated[str | None, option("E", "The error allowed in each step.")]
Coordinates = Annotated[str | None, option("C", "auto, joint or cartesian.")]
Options = Annotated[list[str] | None, option("KEY=VALUE", "A setting of the method, such as alpha=5.", "--option")]
Table = Annotated[str | None, option("FILE", "Write the table as .csv or .dat; - is CSV on stdout.")]
Plot = Annotated[Path | None, option("FILE", "Draw it to .png, .svg or .pdf.")]


def check_outputs(out: str | None, plot: Path | None, text_only: bool = False) -> None:
    """Refuse a bad path before any work is spent."""
    from holonom.formats import tables
    from holonom.plots import figures

    if out is not None:
        tables.check_table_path(out, tables.TEXT_KINDS if text_only else (*tables.TEXT_KINDS, ".npz"))
    if plot is not None:
        figures.check_figure_path(plot)


def note_unused(reason: str, **given: bool) -> None:
    """Name each flag that was given, and that for this reason does nothing."""
    tell(f"--{flag} has no effect {reason}." for flag, is_given in given.items() if is_given)


def spaced(flag: str, text: str) -> "np.ndarray":
    """The values of LOW:HIGH:COUNT."""
    import numpy as np

    from holonom.simulation.arguments import number_of

    numbers = [number_of(flag, piece) for piece in text.split(":")]
    if len(numbers) != 3 or numbers[2] % 1 or not 1 <= numbers[2] <= 1e8:
        raise InputError(f"{flag} {text}: write it as LOW:HIGH:COUNT, with a whole count up to 1e8, such as 0.5:2:100.")
    return np.linspace(numbers[0], numbers[1], int(numbers[2]))


def pairs(flag: str, written: list[str] | None) -> Keywords:
    """NAME=VALUE entries. A value in square brackets is a list."""
    found: Keywords = {}
    for entry in written or ():
        name, _, value = (text.strip() for text in entry.rpartition("="))
        if not name or not value:
            raise InputError(f'{flag} {entry}: write it as NAME=VALUE, such as {flag} "L=2".')
        if name in found:
            tell([f"{flag} {name} is given more than once, and only the last counts."])
        is_list = value.startswith("[") and value.endswith("]")
        found[name] = value[1:-1].split(",") if is_list else value
    return found


def split_names(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in backticks."""
    pieces = text.split("`")
    # Every other piece lies outside the backticks. There a comma becomes a character that no argument can hold.
    pieces[::2] = [piece.replace(",", "\0") for piece in pieces[::2]]
    return [name.strip() for name in "".join(pieces).split("\0") if name.strip()]
