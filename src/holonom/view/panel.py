"""The controls and plots beside the live view."""

import html
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from holonom.methods.catalogue import METHODS
from holonom.model.columns import default_columns, find_column, main_positions, unit_of
from holonom.model.model import Model
from holonom.view.playing import Player

_SPEEDS = ("0.02", "0.1", "0.25", "0.5", "1", "2", "4", "10")
_STROKES = ("#1f77b4", "#ff7f0e", "#2ca02c")
_MOST_SLIDERS, _MOST_LISTED = 60, 600


class Panel:
    """Each control calls `ask(what, *values)`. It must not block, since it runs in the server's own loop."""

    def __init__(self, gui: Any, ask: Callable[..., None], method: str, forces: bool) -> None:
        self._gui, self._ask, self._own = gui, ask, list[Any]()
        self._message, self._clock = gui.add_html(""), gui.add_html("")
        buttons = gui.add_button_group("Run", ("Play", "Pause", "Step", "Reset"))
        buttons.on_click(self._asking(lambda: (buttons.value.lower(),)))
        self.speed = gui.add_dropdown("Speed", _SPEEDS, initial_value="1")
        self.method = gui.add_dropdown("Method", tuple(dict.fromkeys(["auto", *METHODS, method])), initial_value=method)
        self.forces, self.follow = gui.add_checkbox("Forces", forces), gui.add_checkbox("Follow", False)
        self._listen(self.method, "method")
        self._listen(self.forces, "draw")
        self._listen(self.follow, "draw")
        self._parameters, self._plots = gui.add_folder("Parameters", visible=False), gui.add_folder("Plots")
        with self._plots:
            self._charts = [
                self._chart("energy (J)", ("total", "kinetic", "potential")),
                self._chart("drift", ("position", "velocity")),
            ]
            self._charts.append(self._chart("", ("value",), order=1e9))
        self.column: Any = None

    def describe(self, model: Model) -> None:
        """A slider for each parameter that is a plain number, and the choice of a column."""
        known, chosen = default_columns(model), self.column and self.column.value
        for handle in self._own:
            handle.remove()
        plain = [(name, x) for name, x in model.parameters.items() if isinstance(x, float)][:_MOST_SLIDERS]
        with self._parameters:
            self._own, self._parameters.visible = [self._slider(*pair) for pair in plain], bool(plain)
        with self._plots:
            chosen = chosen if chosen in known else main_positions(model)[0]
            few = len(known) <= _MOST_LISTED
            self.column = (
                self._gui.add_dropdown("Column", known, initial_value=chosen)
                if few
                else self._gui.add_text("Column", chosen)
            )
        self._listen(self.column, "column")
        self._own.append(self.column)

    def say(self, messages: Sequence[str], is_error: bool = False) -> None:
        style = f"white-space:pre-wrap;margin:2px 12px;font-size:0.8em;color:{'#c0392b' if is_error else '#666'}"
        self._message.content = "".join(f'<p style="{style}">{html.escape(text)}</p>' for text in messages[:8])

    def plot(self, player: Player, column: str) -> None:
        settings, rows = player.sim._settings, np.array(player.rows).T
        step = f"dt {settings.dt:g}" if settings.dt else f"tol {settings.tol:g}"
        digits = max(2, 2 - math.floor(math.log10(player.natural_speed)))
        text = f"t = {player.sim.t:.{digits}f} s · {settings.method.name}, {step}"
        self._clock.content = f'<p style="margin:2px 12px;font-size:0.85em">{html.escape(text)}</p>'
        # Ticks on so small a range would all read zero.
        power = math.floor(math.log10(np.nan_to_num(rows[4:6]).max() or 1.0))
        unit = unit_of(*find_column(player.model, column)[1:])
        self._charts[1].title, self._charts[2].title = f"drift (1e{power})", column + f" ({unit})" * bool(unit)
        for chart, own in zip(self._charts, (rows[1:4], rows[4:6] / 10.0**power, rows[6:]), strict=True):
            chart.data = (rows[0].copy(), *own.copy())

    def _slider(self, name: str, value: float) -> Any:
        step = 10.0 ** (math.floor(math.log10(abs(value) or 1.0)) - 2)
        low, high = sorted((value / 10, 2 * value)) if value else (-1.0, 1.0)
        low, high = (float(f"{round(x / step) * step:.6g}") for x in (low, high))
        slider = self._gui.add_slider(name, low, high, step, value)
        self._listen(slider, "parameter", name)
        return slider

    def _chart(self, title: str, names: Sequence[str], order: float | None = None) -> Any:
        series = (
            {"label": "t (s)"},
            *({"label": n, "stroke": c, "width": 1.5} for n, c in zip(names, _STROKES, strict=False)),
        )
        keys: dict[str, Any] = {
            "scales": {"x": {"time": False}},
            "legend": {"show": len(names) > 1, "live": False},
            "order": order,
        }
        keys["padding"] = (10, 10, 4, 0)
        keys["axes"] = ({"size": 26}, {"size": 56, "space": 22})
        return self._gui.add_uplot(tuple(np.zeros((len(series), 1))), series, title=title, height=130, **keys)

    def _listen(self, control: Any, *request: str) -> None:
        control.on_update(self._asking(lambda: (*request, control.value)))

    def _asking(self, request: Callable[[], tuple[Any, ...]]) -> Any:
        async def answer(event: Any) -> None:
            if event.client is not None:
                self._ask(*request())

        return answer
