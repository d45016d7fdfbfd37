"""Margins for a figure that is saved once, and never resized.

Matplotlib's layout engines measure every tick several times and draw the figure twice, which takes
longer than all the rest. Here each text is measured once.
"""

import re
from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import offset_copy

# In points.
_EDGE = 3.0  # Around the figure.
_TICK = 6.5  # From an axis to its numbers.
_GAP = 4.0  # From those to its title.
_BETWEEN = 10.0  # Two panels, or a panel and a legend.

_LINE = 1.2  # The height of a line, in font sizes.


def set_margins(figure: Figure) -> None:
    """For a grid of panels, of which only the outer ones have numbers and titles on their axes."""
    axes, (width, height) = figure.axes, 72 * figure.get_size_inches()
    x_ticks = [label for ax in axes for label in _tick_labels(ax.xaxis)]
    y_ticks = [label for ax in axes for label in _tick_labels(ax.yaxis)]
    x_room = _TICK + _height(x_ticks) + _GAP + _height(ax.xaxis.offsetText for ax in axes)
    y_room = _TICK + _width(y_ticks) + _GAP
    for ax in axes:
        _place_title(ax, ax.xaxis, (0.5, 0), (0, -x_room))
        _place_title(ax, ax.yaxis, (0, 0.5), (-y_room, 0))

    overhang = _width(x_ticks) / 2  # Of a number at the very end of its axis.
    left = _EDGE + max(y_room + _height(ax.yaxis.label for ax in axes), overhang)
    right = _EDGE + max(_legend_width(figure), overhang)
    bottom = _EDGE + x_room + _height(ax.xaxis.label for ax in axes) + 1.5 * _height(figure.texts)
    top = _EDGE + max(_place_headings(axes), _height(y_ticks[:1]) / 2)
    grid = axes[0].get_gridspec()
    assert grid is not None
    figure.subplots_adjust(
        left / width,
        bottom / height,
        1 - right / width,
        1 - top / height,
        wspace=_spacing(_BETWEEN + overhang, width - left - right, grid.ncols),
        hspace=_spacing(_BETWEEN + _GAP, height - bottom - top, grid.nrows),
    )


def _tick_labels(axis: Axis) -> list[Text]:
    """Those that will be drawn. Ticks beyond the limits are dropped, since each is slow to make."""
    (low, high), places = sorted(axis.get_view_interval()), axis.get_majorticklocs()
    slack = 1e-9 * (high - low)
    axis.set_major_locator(FixedLocator([x for x in places if low - slack <= x <= high + slack]))
    labels = axis.get_majorticklabels()
    axis.offsetText.set_text(axis.get_major_formatter().get_offset())  # A factor such as 1e6.
    return labels


def _place_title(ax: Axes, axis: Axis, at: tuple[float, float], shift: tuple[float, float]) -> None:
    """Once it has a place, Matplotlib does not look for one."""
    shifted = offset_copy(ax.transAxes, ax.get_figure(root=True), *shift, units="points")
    axis.set_label_coords(*at, shifted)


def _place_headings(axes: Sequence[Axes]) -> float:
    """Above any factor, or second row of numbers. Returns the height of all that."""
    below = _height(t for ax in axes for t in (ax.yaxis.offsetText, ax.xaxis.majorTicks[0].label2))
    for ax in axes:
        if heading := ax.get_title():
            ax.set_title(heading, y=1, pad=_TICK + below, size=ax.title.get_fontsize())
    above = 1.1 * _height(ax.title for ax in axes)
    return _TICK + below + above if below or above else 0


def _legend_width(figure: Figure) -> float:
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    widths = (72 * legend.get_window_extent().width / figure.dpi + _BETWEEN for legend in legends)
    return max(widths, default=0)


def _height(texts: Iterable[Text]) -> float:
    return max(
        (_LINE * float(text.get_fontsize()) * len(_lines(text)) for text in texts), default=0
    )


def _width(texts: Iterable[Text]) -> float:
    fonts = {line: text.get_fontproperties() for text in texts for line in _lines(text)}
    alike = {re.sub("[0-9]", "0", line): font for line, font in fonts.items()}  # In width.
    sizes = (text_to_path.get_text_width_height_descent(*pair, False) for pair in alike.items())
    return max((width for width, _, _ in sizes), default=0)


def _lines(text: Text) -> list[str]:
    return text.get_text().splitlines() if text.get_visible() else []


def _spacing(gap: float, room: float, n_panels: int) -> float:
    """As Matplotlib takes it: a share of one panel."""
    return gap * n_panels / (room - gap * (n_panels - 1))
