"""The controls and plots beside the live view."""

import html
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from holonom.methods.catalogue import METHODS
from holonom.model.columns import default_columns, find_column, main_positions, unit_of
from holonom.model.model import Model
from holonom.simulation.options import takes_stabilize
from holonom.view.playing import DRIFTS, ENERGIES, MOST_COLUMNS, Player

_SPEEDS = ("0.02", "0.1", "0.25", "0.5", "1", "2", "4", "10")
_STROKES = ("#1f77b4", "#ff7f0e", "#2ca02c")
_MOST_SLIDERS = 60
# A slider's own box rounds and clamps what is typed, so a field of text stands in for it.
# In a very narrow window the panel lies over the lower part of the picture, which therefore keeps to the upper part.
_STYLE = """<style>
.mantine-Slider-root + .mantine-NumberInput-root { display: none }
.mantine-Slider-root { margin-bottom: 0.7em }
@media (max-width: 36em) { #root { height: 40% } }
</style>"""


class Panel:
    """Each control calls `ask(what, *values)`. It must not block, since it runs in the server's own loop."""

    def __init__(self, gui: Any, ask: Callable[..., None], forces: bool) -> None:
        self._gui, self._ask, self._own = gui, ask, list[Any]()
        gui.add_html(_STYLE)
        self._clock = gui.add_html("")
        buttons = gui.add_button_group("Run", ("Play", "Pause", "Step", "Reset"))
        buttons.on_click(self._asking(lambda: (buttons.value.lower(),)))
        self.speed = gui.add_dropdown("Speed", _SPEEDS, initial_value="1")
        self.method = gui.add_dropdown("Method", ("auto", *METHODS))
        self.forces, self.follow = gui.add_checkbox("Forces", forces), gui.add_checkbox("Follow", False)
        self._listen(self.method, "method")
        self._listen(self.forces, "draw")
        self._listen(self.follow, "draw")
        self._parameters, self._plots = gui.add_form("Parameters", visible=False), gui.add_folder("Plots")
        self._parameters.on_submit(self._asking(lambda: ("parameters", self._typed())))
        self._fields: dict[str, Any] = {}
        self._sliders: dict[str, Any] = {}
        self._shown: dict[str, str] = {}  # what each field held before the user typed in it
        with self._plots:
            self._charts = [
                self._chart("energy (J)", ("total", "kinetic", "potential")),
                self._chart("drift", ("position", "velocity")),
            ]
            self._charts.append(self._chart("", ("value",), order=1e9))
        self.column = ""  # the one that is plotted

    def describe(self, model: Model) -> None:
        """A field and a slider for each parameter that is a plain number, and the choice of a column."""
        self._gui.set_panel_label(model.name)
        for handle in self._own:
            handle.remove()
        plain = [(name, x) for name, x in model.parameters.items() if isinstance(x, float)][:_MOST_SLIDERS]
        self._fields, self._sliders, self._shown = {}, {}, {}
        with self._parameters:
            for name, value in plain:
                self._add_parameter(name, value)
        self._parameters.visible = bool(plain)
        known = default_columns(model)
        self.column = self.column if self.column in known else main_positions(model)[0]
        with self._plots:
            self._own = [*self._fields.values(), *self._sliders.values(), self._add_column_choice(known)]

    def show_choices(self, method: str, parameters: Mapping[str, float], move_sliders: bool) -> None:
        """Show what really runs. A slider that the user is dragging must not be moved."""
        if method not in self.method.options:
            self.method.options = (*self.method.options, method)
        self.method.value = method
        for name, field in self._fields.items():
            value, slider = parameters[name], self._sliders[name]
            field.value = self._shown[name] = f"{value:.12g}"
            if move_sliders:
                if not slider.min <= value <= slider.max:
                    slider.min, slider.max, slider.step, slider.precision = _range_around(value)
                slider.value = value

    def plot(self, player: Player) -> None:
        settings = player.sim._settings
        manner = [settings.method.name, f"dt {settings.dt:g}" if settings.dt else f"tol {settings.tol:g}"]
        if settings.stabilize != "projection" and takes_stabilize(settings.method, settings.options):
            manner.append(f"stabilize {settings.stabilize}")
        digits = max(2, 2 - math.floor(math.log10(player.natural_speed)))
        text = f"t = {player.sim.t:.{digits}f} s · {', '.join(manner)}"
        if player.scene.beams and player.scene.beams.scale:
            text += f" · red is a stress of {player.scene.beams.scale}"
        self._clock.content = f'<p style="margin:2px 12px;font-size:0.85em">{html.escape(text)}</p>'
        drifts = player.curves(*DRIFTS)
        # Ticks on so small a range would all read zero.
        power = max(-300, math.floor(math.log10(drifts[1:].max(initial=0.0) or 1.0)))
        drifts[1:] /= 10.0**power
        unit = unit_of(*find_column(player.model, self.column)[1:])
        plots = (
            _scaled("energy", "J", player.curves(*ENERGIES)),
            (f"drift (1e{power})", drifts),
            _scaled(self.column, unit, player.curves(self.column)),
        )
        for chart, (title, rows) in zip(self._charts, plots, strict=True):
            chart.title = title
            chart.data = tuple(np.ascontiguousarray(rows))

    def _add_parameter(self, name: str, value: float) -> None:
        low, high, step, precision = _range_around(value)
        self._fields[name] = self._gui.add_text(name, "", hint="Type a number or an expression, and press Enter.")
        self._sliders[name] = slider = self._gui.add_slider("", low, high, step, value)
        slider.precision = precision
        slider.on_update(self._asking(lambda: ("parameters", {name: slider.value})))

    def _typed(self) -> dict[str, str]:
        return {name: field.value for name, field in self._fields.items() if field.value != self._shown.get(name)}

    def _add_column_choice(self, known: Sequence[str]) -> Any:
        """A list, or a field of text where a list would be too long."""
        if len(known) <= MOST_COLUMNS:
            listed = self._gui.add_dropdown("Column", known, initial_value=self.column)
            self._listen(listed, "column")
            return listed
        with self._gui.add_form(None) as form:
            field = self._gui.add_text("Column", self.column, hint="Type a column's name, and press Enter.")
        form.on_submit(self._asking(lambda: ("column", field.value.strip())))
        return form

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


def _scaled(name: str, unit: str, rows: np.ndarray) -> tuple[str, np.ndarray]:
    """A plot's title and its rows. An axis has room for only five digits, and shows only three decimals."""
    largest = np.abs(rows[1:]).max(initial=0.0) or 1.0
    power = 0 if 1e-2 <= largest < 1e4 else max(-300, 3 * math.floor(math.log10(largest) / 3))
    unit = f"1e{power} {unit}".strip() if power else unit
    return name + f" ({unit})" * bool(unit), np.vstack([rows[:1], rows[1:] / 10.0**power])


def _range_around(value: float) -> tuple[float, float, float, int]:
    """A slider's ends, its step and the decimals of that: from a tenth of the value to twice it."""
    power = max(-90, math.floor(math.log10(abs(value) or 1.0)) - 2)
    step = 10.0**power
    low, high = sorted((value / 10, 2 * value)) if value else (-1.0, 1.0)
    low, high = (float(f"{round(x / step) * step:.6g}") for x in (low, high))
    return min(low, value), max(high, value), step, max(0, -power)
