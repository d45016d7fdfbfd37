"""The report's figures, as SVG whose text is text.

Where a figure has several panels, each is its own picture, so that a phone can stack them.
"""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixtura._plots.densities import MOST_MARGINALS, draw_density
from mixtura._plots.diagnostics import draw_trace, plot_criteria, plot_entropy
from mixtura._plots.palette import INK, column_titles
from mixtura._plots.panels import draw_three_panels
from mixtura._plots.profiles import MOST_PROFILED_COLUMNS, draw_profiles, has_bands, profile_height
from mixtura._plots.scatter import MOST_PAIRED_COLUMNS, draw_pairs, draw_plane
from mixtura._plots.scene import MOST_POINTS
from mixtura._plots.separation import telling_columns
from mixtura._plots.views import best_view
from mixtura._report.analysis import Analysis

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "mixtura",  # The same report has the same bytes.
    "font.size": 9,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
}
_DPI = 200  # Of the crowds of points, which alone are bitmaps.
_SETTINGS = threading.Lock()


class Picture(NamedTuple):
    width: float  # Points.
    height: float
    drawing: Markup
    description: str


class Pictures(NamedTuple):
    profiles: Picture
    n_profiled: int
    has_bands: bool
    panels: list[Picture]
    overview: Picture | None  # The histogram of one column, or the plane of two or of many.
    pairs: Picture | None
    criteria: Picture | None
    entropy: Picture | None
    marginals: list[Picture]
    trace: Picture


def draw(analysis: Analysis) -> Pictures:
    scene, d = analysis.scene, analysis.mixture.n_columns
    profiled = telling_columns(scene.core, MOST_PROFILED_COLUMNS)
    search, levels = analysis.search, analysis.levels
    objective = "lower bound" if analysis.is_bayesian else "log-likelihood"
    with _house_style():
        return Pictures(
            profiles=_panel(
                "Each component's mean in each column",
                (5.0, profile_height(scene, profiled)),
                lambda ax: draw_profiles(ax, scene, profiled, analysis.errors),
            ),
            n_profiled=len(profiled),
            has_bands=has_bands(scene, profiled),
            panels=_three_panels(analysis),
            overview=None if 2 < d <= MOST_PAIRED_COLUMNS else _overview(analysis),
            pairs=_pairs(analysis) if d > 2 else None,
            criteria=search
            and _panel(
                "The criterion by K and family", (5.2, 3.3), lambda ax: plot_criteria(search, ax=ax)
            ),
            entropy=None
            if levels is None
            else _panel(
                "Entropy by number of clusters", (4.2, 2.4), lambda ax: plot_entropy(levels, ax=ax)
            ),
            marginals=[_marginal(analysis, j) for j in telling_columns(scene.core, MOST_MARGINALS)],
            trace=_panel(
                f"The {objective} by iteration",
                (4.2, 2.2),
                lambda ax: draw_trace(ax, analysis.fit._trace, objective),
            ),
        )


@contextmanager
def _house_style() -> Iterator[None]:
    """The user's own style might be dark, or ask for TeX. SVG reads only global settings."""
    with _SETTINGS, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the letters, so Matplotlib's fonts need not have them.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _three_panels(analysis: Analysis) -> list[Picture]:
    figures = [Figure((3.2, 3.2), layout="constrained") for _ in range(3)]
    axes = [figure.add_subplot() for figure in figures]
    draw_three_panels(axes, best_view(analysis.scene.head(MOST_POINTS)))
    return [_picture(f, ax.get_title()) for f, ax in zip(figures, axes, strict=True)]


def _overview(analysis: Analysis) -> Picture:
    scene = analysis.scene
    if scene.mixture.n_columns == 1:
        description = "The histogram with the components' curves"
        return _panel(description, (5.0, 3.0), lambda ax: draw_density(ax, scene, 0))
    view = best_view(scene.head(MOST_POINTS))
    return _panel("The rows with ellipses", (5.0, 3.9), lambda ax: draw_plane(ax, view))


def _pairs(analysis: Analysis) -> Picture:
    scene = analysis.scene.head(MOST_POINTS)
    columns = telling_columns(scene.core, MOST_PAIRED_COLUMNS)
    side = 2.6 + 1.1 * (len(columns) - 1)
    figure = Figure((side, 0.95 * side), layout="constrained")
    draw_pairs(figure, scene, columns)
    return _picture(figure, "Each pair of columns, with ellipses")


def _marginal(analysis: Analysis, column: int) -> Picture:
    figure = Figure((2.4, 1.8))  # There may be many, and a fixed layout takes half the time.
    draw_density(figure.add_axes((0.07, 0.3, 0.86, 0.68)), analysis.scene, column, small=True)
    return _picture(figure, f"The histogram of {column_titles(analysis.mixture)[column]}")


def _panel(description: str, size: tuple[float, float], paint: Callable[[Axes], object]) -> Picture:
    figure = Figure(size, layout="constrained")
    paint(figure.add_subplot())
    return _picture(figure, description)


def _picture(figure: Figure, description: str) -> Picture:
    """Matplotlib has escaped the text. Its groups' ids would repeat from picture to picture."""
    document = io.StringIO()
    figure.savefig(document, format="svg", dpi=_DPI)
    body = document.getvalue().partition("</metadata>")[2].rpartition("</svg>")[0]
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    width, height = 72 * figure.get_size_inches()
    return Picture(width, height, Markup(body), description)
