"""How a model and a result show themselves in a notebook. The pictures are embedded, so they need no kernel later."""

import base64
import html
import io
from collections.abc import Callable

from holonom.assembly.model import assemble_model
from holonom.errors import HolonomError
from holonom.model.model import Model
from holonom.notebook import display
from holonom.simulation.report import check
from holonom.simulation.result import Result
from holonom.view import films, sources
from holonom.view.animation import panel_size
from holonom.view.motion import Motion, StateReader
from holonom.view.scene import Scene

_SECONDS = 6.0  # of the longest animation
_MOST_TRIANGLES = 10_000_000  # in all its frames


@display.register
def show_model(model: Model) -> str:
    def picture() -> str:
        assembled, stream = assemble_model(model), io.BytesIO()
        frame = StateReader(assembled).frame(assembled.start)
        scene = Scene(model, [frame])
        films.picture(scene, frame, panel_size(scene, width=420)).save(stream, "PNG")
        return _image("png", stream.getvalue()) + _text(check(model))

    return _text(repr(model)) + _attempt(picture)


@display.register
def show_result(result: Result) -> str:
    def plot() -> str:
        from matplotlib import pyplot

        figure, stream = result.plot(), io.BytesIO()
        figure.savefig(stream, dpi=70, format="png")
        pyplot.close(figure)
        return _image("png", stream.getvalue())

    def film() -> str:
        if result._model is None:
            return ""
        span = float(result["t"][-1])
        motion: Motion = sources.of_results([result], result._model, max(sources.natural_speed(span), span / _SECONDS))[
            0
        ]
        scene = Scene(result._model, motion.frames)
        triangles = sum(len(group.solid.faces) * len(group.positions) for group in scene.place(motion.frames[0]))
        which = range(0, len(motion.frames), 1 + triangles * len(motion.frames) // _MOST_TRIANGLES)
        return _image(
            "gif", films.gif_bytes(films.pictures(scene, [motion], panel_size(scene, width=420), which, True))
        )

    return _text(repr(result)) + _attempt(plot) + _attempt(film)


def _attempt(make: Callable[[], str]) -> str:
    """A model that is half built must still show."""
    try:
        return make()
    except HolonomError as error:
        return _text(error)


def _text(thing: object) -> str:
    return f'<pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap">{html.escape(str(thing))}</pre>'


def _image(kind: str, data: bytes) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img style="vertical-align:top;max-width:100%;display:inline-block" src="{source}">'
