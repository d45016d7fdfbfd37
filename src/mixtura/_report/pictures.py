"""The report's figures, as SVG whose text is text.

Where a figure has several panels, each is its own picture, so that a phone can stack them.
"""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixtura._arrays import Integers
from mixtura._fit.result import Result
from mixtura._plots import relations
from mixtura._plots.canvas import add_key
from mixtura._plots.densities import MOST_MARGINALS, MOST_SMALL_CURVES, draw_cut_offs, draw_density
from mixtura._plots.diagnostics import plot_convergence, plot_criteria
from mixtura._plots.margins import set_margins
from mixtura._plots.marks import ROWS, frame
from mixtura._plots.palette import INK, column_titles
from mixtura._plots.panels import SIZE, draw_figure, draw_panel
from mixtura._plots.profiles import (
    MOST_PROFILES,
    common_scale,
    draw_profiles,
    has_bands,
    profile_height,
    profiled,
)
from mixtura._plots.scatter import MOST_PAIRED_COLUMNS, MOST_PAIRED_POINTS, draw_pairs, draw_plane
from mixtura._plots.scene import MOST_POINTS, Scene
from mixtura._plots.views import best_view
from mixtura._report.gallery import Picture, Pictures, Subject

if TYPE_CHECKING:
    from mixtura._inference.covariates import CovariateEffects
    from mixtura._inference.cutoffs import CutOffs
    from mixtura._inference.outcomes import OutcomeMeans

_STYLE = {
    "svg.fonttype": "none",
    "font.family": "DejaVu Sans",  # Only to measure by. A generic name takes longer to find.
    "font.size": 9,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
}
_MARGINALS_OF_MANY = 24  # Where not all columns can be shown, a few are enough.
_DPI = 168  # Of the crowds of points, which alone are bitmaps.
_SETTINGS = threading.Lock()


def draw(subject: Subject) -> Pictures:
    scene = subject.scene
    d, shown, has_clouds = len(scene.varying), profiled(scene), not scene.is_of_items
    paired = scene.paired(MOST_PAIRED_COLUMNS)
    n_marginals = MOST_MARGINALS if d <= MOST_MARGINALS else _MARGINALS_OF_MANY
    with _house_style():
        return Pictures(
            profiles=_profiles(subject, shown),
            n_profiles=min(len(scene.used), MOST_PROFILES),
            n_profiled=len(shown),
            has_bands=has_bands(scene, shown),
            scale=(common := common_scale(scene, shown)) and common.title,
            panels=_three_panels(scene.head(MOST_POINTS)) if has_clouds else [],
            overview=_overview(scene, subject.cut_offs)
            if has_clouds and not 2 < d == len(paired)
            else None,
            n_paired=len(paired),
            pairs=_pairs(scene, paired) if has_clouds and d > 2 and len(paired) > 1 else None,
            criteria=_criteria(subject.result) if subject.is_search else None,
            marginals=[_marginal(scene, j) for j in scene.axes(n_marginals)],
            has_curves=len(scene.used) <= MOST_SMALL_CURVES,
            trace=_trace(subject),
            covariates=_covariates(subject.covariates) if subject.covariates else None,
            outcomes=_outcomes(subject.outcomes) if subject.outcomes else [],
        )


def pngs(subject: Subject) -> tuple[dict[str, bytes], bool]:
    """Return the image files' contents, and whether the installed fonts have all their letters."""
    scene, columns = subject.scene, profiled(subject.scene)
    panels, (profiles, ax) = Figure(SIZE), _panel(7.5, max(profile_height(scene, columns), 3.4))
    with warnings.catch_warnings(record=True) as complaints:  # One for each letter.
        warnings.simplefilter("always")
        draw_figure(panels, best_view(scene.unlabelled.head(MOST_POINTS)))
        draw_profiles(ax, scene, columns, subject.errors)
        if has_bands(scene, columns):
            add_key(ax, scene, noise=False)
        images = {"figure": _png(panels), "profile_figure": _png(profiles)}
        if subject.plot_format:
            images["profile_plot"] = _for_a_journal(profiles, subject.plot_format)
    return images, not any("missing from font" in str(c.message) for c in complaints)


def _png(figure: Figure) -> bytes:
    figure.set_layout_engine("none")
    set_margins(figure)
    figure.savefig(image := io.BytesIO(), format="png", dpi=150, pil_kwargs={"compress_level": 3})
    return image.getvalue()


def of_figure(
    paint: Callable[[Figure], None], size: tuple[float, float], description: str
) -> tuple[Picture, bytes]:
    """Return one figure for the page, and as a PNG file."""
    with _house_style():
        paint(figure := Figure(size, layout="constrained"))
        figure.savefig(image := io.BytesIO(), format="png", dpi=150)
        figure.set_layout_engine("none")
        return _svg(figure, description, 0), image.getvalue()


def _for_a_journal(figure: Figure, kind: str) -> bytes:
    """Return a PDF with TrueType fonts, or an SVG. With no date, a run repeats its bytes."""
    undated = {"CreationDate" if kind == "pdf" else "Date": None}
    with _SETTINGS, matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "profiles"}):
        figure.savefig(image := io.BytesIO(), format=kind, metadata=undated)
    return image.getvalue()


def warm_up() -> None:
    """Load the fonts and the backends, while there is nothing to draw yet."""
    with _house_style():
        figure, _ = _panel(1, 1)
        for kind in ("svg", "png"):
            figure.savefig(io.BytesIO(), format=kind)


@contextmanager
def _house_style() -> Iterator[None]:
    """The user's own style might be dark, or ask for TeX. SVG reads only global settings."""
    with _SETTINGS, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the letters, so Matplotlib's fonts need not have them.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _profiles(subject: Subject, columns: Integers) -> Picture:
    scene = subject.scene
    width = 5.0 if has_bands(scene, columns) or len(scene.used) <= 6 else 7.5
    figure, ax = _panel(width, profile_height(scene, columns))
    draw_profiles(ax, scene, columns, subject.errors)
    return _picture(figure, "Each group's profile")


def _three_panels(scene: Scene) -> list[Picture]:
    """They take turns in one frame, which is slower to make than its content."""
    (figure, ax), view, pictures = _panel(3.2, 3.2), best_view(scene), list[Picture]()
    frame(ax, view)
    for place in range(3):
        for artist in (*ax.collections, *ax.lines, *ax.texts):
            artist.remove()
        draw_panel(ax, view, place)
        pictures.append(_picture(figure, ax.get_title(), len(scene.rows)))
    return pictures


def _overview(scene: Scene, cut_offs: "CutOffs | None") -> Picture:
    if len(scene.varying) == 1:
        figure, ax = _panel(5.0, 3.0)
        draw_density(ax, scene, scene.varying[0])
        if cut_offs:
            draw_cut_offs(ax, scene, cut_offs.thresholds, cut_offs.interval)
        return _picture(figure, "The histogram with the groups' curves", len(scene.rows))
    (figure, ax), scene = _panel(5.0, 3.9), scene.head(MOST_POINTS)
    draw_plane(ax, best_view(scene))
    return _picture(figure, "The rows with ellipses", len(scene.rows))


def _pairs(scene: Scene, columns: Integers) -> Picture:
    scene, side = scene.head(MOST_PAIRED_POINTS), 2.6 + 1.1 * (len(columns) - 1)
    figure = Figure((side, 0.95 * side))
    draw_pairs(figure, scene, columns)
    return _picture(figure, "Each pair of columns, with ellipses", len(scene.rows))


def _criteria(search: Result) -> Picture:
    figure = plot_criteria(search, ax=_panel(5.2, 3.3)[1])
    return _picture(figure, "The criterion of each model")


def _marginal(scene: Scene, column: int) -> Picture:
    """All have the same margins, so that they line up."""
    figure = Figure((2.4, 1.9))
    ax = figure.add_axes((0.07, 0.3, 0.86, 0.68))
    draw_density(ax, scene, column, small=True)
    description = f"The histogram of {column_titles(scene.model)[scene.sources[column]]}"
    return _svg(figure, description, len(scene.rows))


def _trace(subject: Subject) -> Picture:
    figure = plot_convergence(subject.result, ax=_panel(4.2, 2.2)[1])
    return _picture(figure, f"The {figure.axes[0].get_ylabel()} by iteration")


def _covariates(effects: "CovariateEffects") -> Picture:
    figure, ax = _panel(5.0, relations.covariates_height(effects))
    relations.draw_covariates(ax, effects)
    return _picture(figure, "The odds ratio of each covariate, with its interval")


def _outcomes(outcomes: "OutcomeMeans") -> list[Picture]:
    def picture(j: int, name: str) -> Picture:
        figure, ax = _panel(2.4, relations.outcome_height(outcomes))
        relations.draw_outcome(ax, outcomes, j)
        return _picture(figure, f"Each group's mean of {name}, with its interval")

    return [picture(*own) for own in enumerate(outcomes.names[: relations.MOST_OUTCOMES])]


def _panel(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height))
    return figure, figure.add_subplot()


def _picture(figure: Figure, description: str, n_rows: int = 0) -> Picture:
    set_margins(figure)
    return _svg(figure, description, n_rows)


def _svg(figure: Figure, description: str, n_rows: int) -> Picture:
    document = io.StringIO()
    for points in figure.findobj(lambda artist: artist.get_label() == ROWS):
        points.set_rasterized(True)  # As shapes, they would spell out each row's exact values.
    # With a salt, the same report has the same bytes. With its own, a picture has its own ids.
    with matplotlib.rc_context({"svg.hashsalt": ascii(description)}):
        figure.savefig(document, format="svg", dpi=_DPI)
    width, height = 72 * figure.get_size_inches()
    return Picture(width, height, _inline(document.getvalue()), description, n_rows)


def _inline(document: str) -> Markup:
    """The inside of an SVG file, less what a page has no use for.

    Matplotlib has escaped the text, so each < here starts a tag of its own making.
    """
    body = document.partition("</metadata>")[2].rpartition("</svg>")[0]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # These would repeat from picture to picture.
    return Markup(re.sub(r'<path d="[^"]*"', _shortened, body))


def _shortened(path: re.Match[str]) -> str:
    """To a hundredth of a point."""
    return re.sub(r"(?<=\.\d\d)\d+|\n", "", path[0])
