"""Plots of columns, in one style."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import numpy as np

from holonom.errors import InputError
from holonom.formats.files import FileName, as_path, check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from numpy.typing import ArrayLike

_KINDS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MOST_BY_DEFAULT = 6
_MOST_IN_A_LEGEND = 12


class Curve(NamedTuple):
    name: str
    values: np.ndarray
    unit: str


class LineStyle(TypedDict):
    color: str
    linestyle: str
    linewidth: float


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in _KINDS:
        raise InputError(f"Can't tell how to draw {path}. End its name in one of: {', '.join(_KINDS)}.")
    check_writable(path)


def default_columns(columns: Mapping[str, np.ndarray]) -> list[str]:
    """All of a few columns. Of many, the last points' coordinates and the first joints' that move, and the energies."""
    if len(columns) <= _MOST_IN_A_LEGEND:
        return list(columns)

    def moving(*suffixes: str) -> list[str]:
        named = (name for name in columns if name.rpartition(".")[2] in suffixes)
        of_parts = (name for name in named if not name.startswith(("momentum.", "drift.", "center_of_mass.")))
        return [name for name in of_parts if np.ptp(np.nan_to_num(columns[name])) > 1e-12]

    points = moving("x", "y", "z")
    probes = [name for name in points if name.rpartition(".")[0] + ".wz" not in columns]
    chosen = (probes or points)[-_MOST_BY_DEFAULT:] + (moving("position")[:3] or moving("wx", "wy", "wz")[:3])
    return [*chosen, *(name for name in columns if name.startswith("energy."))] or list(columns)[:_MOST_BY_DEFAULT]


def new_figure(panels: int, on_screen: bool, height: float = 0.0, share: bool = True) -> tuple[Figure, list[Axes]]:
    """A figure that is only saved needs no display, and so doesn't go through pyplot."""
    size = (8.0, height or max(4.0, 2.3 * panels + 0.6))
    if on_screen:
        from matplotlib import pyplot

        figure: Figure = pyplot.figure(figsize=size, layout="constrained")
    else:
        import matplotlib.figure

        figure = matplotlib.figure.Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(panels, sharex=share, squeeze=False)[:, 0])
    for panel in axes:
        panel.grid(color="0.92")
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def draw(title: str, across: Curve, curves: Sequence[Curve], file: Path | None) -> Figure:
    """Curves with the same unit share a panel."""
    if not curves:
        raise InputError("There is nothing to plot. Name at least one column besides the one along the x axis.")
    units = list(dict.fromkeys(curve.unit for curve in curves))
    figure, axes = new_figure(len(units), file is None, 5.5 if across.name != "t" and len(units) == 1 else 0.0)
    for panel, unit in zip(axes, units, strict=True):
        own = [curve for curve in curves if curve.unit == unit]
        lines = [panel.plot(across.values, curve.values, **line_style(k))[0] for k, curve in enumerate(own)]
        panel.set_ylabel(label_of(own[0].name, unit) if len(own) == 1 else unit, parse_math=False)
        if 1 < len(own) <= _MOST_IN_A_LEGEND:
            add_legend(panel, lines, [curve.name for curve in own])
        if unit == across.unit == "m" and len(units) == 1:
            panel.set_aspect("equal", adjustable="datalim")
        elif across.name == "t":
            panel.margins(x=0)
    return finish(figure, title, label_of(across.name, across.unit), file)


def draw_paths(
    title: str, paths: Mapping[str, Sequence[ArrayLike]], labels: Sequence[str], to_scale: bool, file: FileName | None
) -> Figure:
    """Curves in a plane, each with a dot where it starts."""
    figure, (panel,) = new_figure(1, file is None, 5.5)
    lines = [panel.plot(*path, marker="o", markevery=[0], **line_style(k))[0] for k, path in enumerate(paths.values())]
    if to_scale:
        panel.set_aspect("equal", adjustable="datalim")
    if to_scale or len(lines) > 1:
        add_legend(panel, lines, list(paths))
    panel.set_ylabel(labels[1], parse_math=False)
    return finish(figure, title, labels[0], file)


def finish(figure: Figure, title: str, across: str, file: FileName | None) -> Figure:
    """Give the title and the label under the last panel, and save the figure if there is a file."""
    figure.axes[0].set_title(title, parse_math=False, loc="left")
    figure.axes[-1].set_xlabel(across, parse_math=False)
    if file is not None:
        save_figure(figure, file)
    return figure


def line_style(number: int) -> LineStyle:
    """Ten colours, and then the same ten dashed and dotted."""
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":")[number // 10 % 3], "linewidth": 1.3}


def add_legend(panel: Axes, lines: Sequence[Line2D], names: Sequence[str]) -> None:
    legend = panel.legend(lines, names, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    for text in legend.get_texts():
        text.set_parse_math(False)


def save_figure(figure: Figure, file: FileName) -> None:
    path = as_path(file)
    check_figure_path(path)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130, format=path.suffix[1:].lower())


def label_of(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
