"""Pictures of a sweep."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from holonom.errors import InputError, tell
from holonom.names import listing, suggest
from holonom.plots import figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import Collection
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

    from holonom.batch.results import Sweep

_MOST_PANELS, _MOST_CURVES, _MOST_DOTS = 4, 200, 20_000


def draw_sweep(runs: "Sweep", columns: Sequence[str], x: str | None, file: str | os.PathLike[str] | None) -> "Figure":
    """The colour is the varied value that is not along an axis."""
    changing = [name for name, values in runs.varied.items() if np.ptp(values)] or list(runs.varied)
    x = x or changing[0]
    if x not in runs.varied:
        raise InputError(f'x: "{x}" was not varied. {suggest(x, runs.varied)}')
    keys = [key for name in columns for key in runs._data if runs[name] is runs._data[key]]
    if others := [name for name in columns if not any(runs[name] is values for values in runs._data.values())]:
        tell([f"The plot has no panel for {listing(others)}, which is no recorded column. A varied value goes as x."])
    is_cut = not keys and len(runs._data) > _MOST_PANELS
    keys = keys or list(runs._data)[:_MOST_PANELS]
    if not keys:
        raise InputError("There is nothing to plot. Name at least one column.")
    shade = next((name for name in changing if name != x), None) if runs._kinds else x
    most = _MOST_DOTS if runs._kinds else _MOST_CURVES
    shown = np.unique(np.linspace(0, len(runs.end_times) - 1, most).astype(int))
    figure, axes = figures.new_figure(len(keys), file is None)
    for panel, key in zip(axes, keys, strict=True):
        values, across = runs[key][shown], runs.varied[x][shown]
        if not runs._kinds:
            drawn = _curves(panel, runs["t"], values, across)
        elif shade:
            drawn = panel.scatter(across, values, c=runs.varied[shade][shown], s=14 if len(shown) < 500 else 3)
        else:
            panel.plot(
                np.sort(across),
                values[np.argsort(across)],
                marker="." if len(shown) < 60 else "",
                **figures.line_style(0),
            )
        if shade:
            drawn.set_cmap(_shades())
        panel.set_ylabel(figures.label_of(key, runs._units[key]), parse_math=False)
    title = runs.name
    if len(shown) < len(runs.end_times):
        title += f" ({len(shown):,} of {len(runs.end_times):,} runs)"
    if is_cut:
        title += f" (the first {len(keys)} of {len(runs._data):,} columns)"
    figures.finish(figure, title, x if runs._kinds else "t (s)", None)
    if shade:
        figure.colorbar(drawn, ax=axes, aspect=30).set_label(shade, parse_math=False)
    if file is not None:
        figures.save_figure(figure, file)
    return figure


def _curves(panel: "Axes", t: np.ndarray, values: np.ndarray, shades: np.ndarray) -> "Collection":
    from matplotlib.collections import LineCollection

    lines = LineCollection([np.column_stack([t, row]) for row in values], array=shades, linewidths=0.9)
    panel.add_collection(lines)
    panel.margins(x=0)
    panel.autoscale_view()
    return lines


def _shades() -> "Colormap":
    """Viridis, without the yellow that is lost on white."""
    from matplotlib import colormaps, colors

    return colors.ListedColormap(colormaps["viridis"](np.linspace(0, 0.85, 256)))
