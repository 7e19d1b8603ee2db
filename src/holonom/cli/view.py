"""`view`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

from typer import Option

import holonom as hn
from holonom.cli import arguments as shared
from holonom.cli.arguments import option
from holonom.cli.messages import show
from holonom.errors import HolonomWarning, InputError

_HOST, _PORT = "127.0.0.1", 8080


def view(
    model: shared.ModelArgument,
    out: Annotated[
        Path | None, option("FILE", "Write a replay as .html, .gif, .mp4 or .png, and open no live view.")
    ] = None,
    methods: Annotated[str | None, option("A,B", "Play several side by side, such as rk4:none,xpbd.")] = None,
    forces: Annotated[bool, Option("--forces", help="Draw arrows for forces and contacts.")] = False,
    until: shared.Until = None,
    method: shared.Method = None,
    stabilize: shared.Stabilize = None,
    dt: shared.Step = None,
    tol: shared.Tolerance = None,
    coordinates: shared.Coordinates = None,
    changes: shared.Changes = None,
    options: shared.Options = None,
    speed: Annotated[float | None, option("S", "Simulated seconds in each second of a replay.")] = None,
    size: Annotated[str | None, option("WxH", "Pixels of a panel, such as 640x480.")] = None,
    at: Annotated[float | None, option("T", "The time that a .png shows. Default: the end.")] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 lets other machines in.")] = _HOST,
    port: Annotated[int, Option(metavar="N", help="If it is taken, the next free one serves.")] = _PORT,
    browser: Annotated[bool, Option(help="Open the view in the browser.")] = True,
    floating: shared.Floating = False,
    keyframe: shared.Keyframe = None,
) -> None:
    """Watch a model in the browser and pull on it, or write a replay."""

    def read() -> hn.Model:
        return hn.load(model, shared.pairs("--set", changes), floating=floating, keyframe=keyframe)

    settings: shared.Keywords = {"method": method, "stabilize": stabilize, "dt": dt, "tol": tol}
    settings |= {"coordinates": coordinates, "options": shared.pairs("--option", options)}
    if out is None:
        from holonom.view.live import LiveView

        if methods or until or size or speed is not None or at is not None:
            raise InputError("--methods, --until, --speed, --size and --at are for a replay. Add --out run.html.")
        shown = LiveView(read, Path(model), (host, port), browser, forces, settings)
        for note in shown._player.notes:  # other notes wait for the command's end, which here is Ctrl-C
            show(f"note     {note}", sys.stderr)
        print(f"The view is at {shown.url}. Drag a body with the mouse. Ctrl-C ends it.", file=sys.stderr, flush=True)
        shown.wait()
        return
    shared.note_unused("with --out, which opens no live view", host=host != _HOST, port=port != _PORT)
    if size is not None:
        settings["size"] = tuple(int(x) if x.isdecimal() else x for x in size.lower().split("x"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HolonomWarning)
        hn.animate(read(), out, methods=methods or (), forces=forces, speed=speed, at=at, until=until, **settings)
    said = [str(warning.message) for warning in caught if warning.category is HolonomWarning]
    show("\n".join([*(f"note     {text}" for text in said), f"Wrote {out}."]), sys.stderr)
    if not methods and any(text.startswith("The run stopped") for text in said):
        raise hn.SimulationError("The run failed, and the replay shows it as far as it got.")
