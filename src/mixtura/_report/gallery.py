"""What the report's pictures are drawn from, and what comes back. Neither needs Matplotlib."""

from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup

from mixtura._fit.result import Result
from mixtura._inference.errors import StandardErrors
from mixtura._inference.merging import MergedClusters
from mixtura._plots.scene import Scene
from mixtura._report.analysis import Analysis

if TYPE_CHECKING:
    from mixtura._inference.covariates import CovariateEffects
    from mixtura._inference.outcomes import OutcomeMeans


class Subject(NamedTuple):
    """It holds only a sample of the rows, so it can be sent to another process."""

    scene: Scene
    result: Result
    is_search: bool
    errors: StandardErrors | None
    levels: MergedClusters | None
    n_merged_rows: int
    covariates: "CovariateEffects | None"
    outcomes: "OutcomeMeans | None"

    @staticmethod
    def of(a: Analysis) -> "Subject":
        merging, relations = (a.levels, a.n_merged_rows), (a.covariates, a.outcomes)
        return Subject(a.scene, a.result, bool(a.search), a.errors, *merging, *relations)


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
    has_only_shares: bool
    panels: list[Picture]
    overview: Picture | None  # The histogram of one column, or the plane of two or of many.
    n_paired: int  # Columns.
    pairs: Picture | None
    criteria: Picture | None
    entropy: Picture | None
    marginals: list[Picture]
    has_curves: bool  # In the marginals, for the components.
    trace: Picture
    covariates: Picture | None
    outcomes: list[Picture]
