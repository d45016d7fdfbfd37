"""What the report's pictures are drawn from, and what comes back. Neither needs Matplotlib."""

from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup

from mixtura._fit.result import Result
from mixtura._inference.errors import StandardErrors
from mixtura._plots.scene import Scene
from mixtura._report.analysis import Analysis

if TYPE_CHECKING:
    from mixtura._inference.covariates import CovariateEffects
    from mixtura._inference.cutoffs import CutOffs
    from mixtura._inference.outcomes import OutcomeMeans


class Subject(NamedTuple):
    """It holds only a sample of the rows, so it can be sent to another process."""

    scene: Scene
    result: Result
    is_search: bool
    errors: StandardErrors | None
    covariates: "CovariateEffects | None"
    outcomes: "OutcomeMeans | None"
    cut_offs: "CutOffs | None"
    plot_format: str | None = None  # Of a second file of the profile plot.

    @staticmethod
    def of(a: Analysis, plot_format: str | None = None) -> "Subject":
        found = a.errors, a.covariates, a.outcomes, a.cut_offs
        return Subject(a.scene, a.result, bool(a.search), *found, plot_format)


class Picture(NamedTuple):
    width: float  # Points.
    height: float
    drawing: Markup
    description: str
    n_rows: int  # That it was drawn from.


class Pictures(NamedTuple):
    profiles: Picture
    n_profiles: int
    n_profiled: int  # Columns.
    has_bands: bool
    scale: str | None  # The title of the profiles' axis, if the columns have one in common.
    panels: list[Picture]  # None of the clouds is drawn for answers from a few levels.
    overview: Picture | None  # The histogram of one column, or the plane of two or of many.
    n_paired: int  # Columns.
    pairs: Picture | None
    criteria: Picture | None
    marginals: list[Picture]
    has_curves: bool  # In the marginals, for the groups.
    trace: Picture
    covariates: Picture | None
    outcomes: list[Picture]
