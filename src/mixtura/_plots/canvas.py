"""Figures, axes and text. Nothing here touches Matplotlib's global settings."""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mixtura._plots.palette import FAINT, MUTED, NOISE_COLOUR, colour, group_name
from mixtura._plots.scene import Scene

PANEL = (5.6, 4.2)  # Inches.

_MOST_LEGEND_ENTRIES = 24
# Matplotlib's own font has no Korean, Chinese or Japanese. These come with the common systems.
_WIDE_FONTS = ("Noto Sans CJK KR", "Noto Sans CJK JP", "Malgun Gothic", "Apple SD Gothic Neo")


def new_figure(size: tuple[float, float], figure: Figure | None = None) -> Figure:
    """The given figure, or one that `pyplot.show` and notebooks will display."""
    if figure is not None:
        return figure
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def one_panel(ax: Axes | None, size: tuple[float, float] = PANEL) -> tuple[Figure, Axes]:
    ax = new_figure(size).add_subplot() if ax is None else ax
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure, ax


def tidy(ax: Axes, n_ticks: int = 5) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, length=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(n_ticks, steps=[1, 2, 5, 10]))


def literal(*texts: str) -> dict[str, Any]:
    """Properties under which users' text is drawn as it is written, and never as mathematics."""
    properties: dict[str, Any] = {"parse_math": False, "usetex": False}
    if any(map(_is_wide, "".join(texts))):
        installed = [name for name in _WIDE_FONTS if name in get_font_names()]
        properties["fontfamily"] = [*matplotlib.rcParams["font.family"], *installed]
    return properties


def fitted(text: str, room: int, most_lines: int = 3) -> str:
    """The text in lines as wide as `room` Latin letters."""
    width = len(text) + sum(map(_is_wide, text))
    if width <= room and text.isprintable():
        return text
    letters = max(room * len(text) // width, 4)
    lines = textwrap.fill(text, letters, max_lines=most_lines, placeholder="…")
    return text.split()[0][: letters - 1] + lines if lines == "…" else lines


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


def name_axes(ax: Axes, titles: Sequence[str], room: int = 42, lines: int = 3) -> None:
    for axis, title in zip((ax.xaxis, ax.yaxis), titles, strict=False):
        axis.set_label_text(fitted(title, room, lines), **literal(title))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Down the side, from the top, with a faint rule between each two."""
    rows, lines = np.arange(len(names)), 1 if len(names) > 12 else 2
    ax.set_yticks(rows, [fitted(name, 30, lines) for name in names], **literal(*names))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    between: dict[str, Any] = {"colors": FAINT, "linewidth": 0.5, "zorder": 0}
    ax.hlines(rows[1:] - 0.5, 0, 1, transform=ax.get_yaxis_transform(), **between)


def add_key(holder: Axes | Figure, scene: Scene, noise: bool = True) -> None:
    """A legend of the groups, to the right of a panel or a figure."""
    entries = [(group_name(scene.mixture, k), colour(k)) for k in scene.used]
    if scene.mixture.noise and noise:
        entries.append(("noise", NOISE_COLOUR))
    if 1 < len(entries) <= _MOST_LEGEND_ENTRIES:
        handles = [Line2D([], [], color=shade, marker="o", linestyle="") for _, shade in entries]
        add_legend(holder, handles, [name for name, _ in entries], "group")


def add_legend(
    holder: Axes | Figure, handles: Sequence[Artist], names: Sequence[str], title: str
) -> None:
    place: dict[str, Any] = {"loc": "outside right center"}
    if isinstance(holder, Axes):
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    legend = holder.legend(
        handles,
        [fitted(name, 36) for name in names],
        title=title,
        frameon=False,
        ncols=1 + len(names) // 14,
        handletextpad=0.4,
        columnspacing=0.6,
        **place,
    )
    for text in legend.get_texts():
        text.set(**literal(text.get_text()))
