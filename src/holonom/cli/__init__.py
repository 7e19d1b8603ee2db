"""The command line: arguments in, tables and messages out."""

import contextlib
import gc
import io
import os
import sys

import typer

from holonom.cli import batch, commands, engineering, view
from holonom.cli.messages import showing_notes
from holonom.errors import HolonomError, InputError
from holonom.formats.files import is_closed_pipe
from holonom.simulation.progress import showing_compilation

_BUG = "This is a fault in Holonom. Please report it, with what HOLONOM_DEBUG=1 shows."

app = typer.Typer(
    help="Multibody dynamics: describe a mechanism once, and run it under any method at compiled speed.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# In the order of the help.
for _command in (
    commands.run,
    commands.check,
    commands.compare,
    view.view,
    batch.sweep,
    engineering.size,
    engineering.travel,
    engineering.equilibrium,
    engineering.linearize,
    engineering.fit,
    commands.convert,
    commands.examples,
):
    app.command()(_command)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 if the simulation failed, and 2 for bad input."""
    # Nothing here gains from threads in BLAS, and starting them takes longer than a small run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every installed package
    # On Windows a stream that goes to a file or a pipe would have a code page, which lacks most letters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with showing_notes(), showing_compilation():
            app(arguments, prog_name="holonom")
    except HolonomError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print("error: out of memory. Name fewer columns, or make every larger.", file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        if is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        if os.environ.get("HOLONOM_DEBUG"):
            raise
        remedy = "Check the path and the disk." if isinstance(error, OSError) else _BUG
        print(f"error: {type(error).__name__}: {str(error)[:400]}. {remedy}", file=sys.stderr)
        sys.exit(1)


def command() -> None:
    """The program. It leaves at once, since tidying up takes as long as a small run, and a compiler may be at work."""
    gc.set_threshold(200_000)  # importing makes many objects and no garbage
    try:
        main()
    except (SystemExit, KeyboardInterrupt) as ending:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(int(getattr(ending, "code", 130) or 0))
