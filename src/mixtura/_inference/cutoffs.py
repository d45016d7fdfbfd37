"""The cut-offs between the groups of one column, with their intervals and error rates."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._inference import wald
from mixtura._inference.frames import Naming, frame_of
from mixtura._inference.information import Information
from mixtura._inference.study import Study
from mixtura._model.mixture import univariate_of
from mixtura._model.one_column import Univariate, log_sums
from mixtura._parts.model import Estimate, Model
from mixtura._parts.window import Windowed
from mixtura._rows import Block

if TYPE_CHECKING:
    from polars import DataFrame


@dataclass(frozen=True, eq=False)
class CutOffs:
    """The result of `cut_offs`: the values at which the likeliest group of one column changes.

    Attributes
    ----------
    thresholds : (m,), rising. Those beyond the rows' range are left out.
    interval : (2, m), their low and high ends. An end is infinite if the rows do not settle it.
    groups : (m + 1,), the likeliest group below, between and above them.
    confusion : (groups, groups), the share of each group that the cut-offs give to each.
    error_rates : (groups,), the share of each that they give to another. Of two groups, these are
        one less the sensitivity and one less the specificity.
    error_rate : that share of all rows, apart from noise.
    level : of the intervals.
    notes : a sentence for each thing that qualifies the result.
    """

    thresholds: Floats
    interval: Floats
    groups: Integers
    confusion: Floats = field(repr=False)
    error_rates: Floats
    error_rate: float
    level: float
    notes: tuple[str, ...]
    _naming: Naming = field(repr=False)

    def to_frame(self) -> "DataFrame":
        """Return a Polars table with a row for each cut-off, and the groups on its two sides."""
        (low, high), below, above = self.interval.tolist(), self.groups[:-1], self.groups[1:]
        columns: dict[str, Any] = {"threshold": self.thresholds.tolist(), "low": low, "high": high}
        for side, groups in (("below", below), ("above", above)):
            columns |= self._naming.named(side, groups.tolist())
            columns[f"error_rate_{side}"] = self.error_rates[groups].tolist()
        return frame_of(columns)


def cut_offs(
    model: Any,
    X: Any,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
    level: float = 0.95,
) -> CutOffs:
    """Return the `CutOffs` between the groups of one column, with intervals and error rates.

    An interval holds the values around the cut-off at which the log odds of its two groups do not
    differ significantly from 0, by their sandwich error. It takes the model's form as given.

    Parameters
    ----------
    model : a fitted estimator, a `Mixture`, or the path of a model file.
    X, labels, errors : the rows that it was fitted to.
    sample_weight, strata, psu : the survey's design, as arrays or names. By default, the fit's.
    level : of the intervals.

    Examples
    --------
    >>> from mixtura import GaussianMixture, Mixture, cut_offs
    >>> x, _ = Mixture([0.5, 0.5], [0, 4], [1, 1]).sample(500, rng=0)
    >>> found = cut_offs(GaussianMixture(2, random_state=0).fit(x), x)
    >>> found.thresholds.round(), found.interval.shape
    (array([2.]), (2, 1))
    """
    wald.check_level(level)
    study = Study.of(model, "cut_offs", X, sample_weight, labels, errors, strata, psu)
    mixture, groups = study.result.mixture, study.result.groups
    column = univariate_of(mixture, "cut_offs")
    places, likeliest = column.thresholds(groups)
    first, last = np.searchsorted(places, study.rows.extent.extremes[:, 0])
    places, likeliest = places[first:last], likeliest[first : last + 1]

    G, K = groups.max() + 1, len(groups)
    stretches = np.diff(np.vstack([np.zeros(K), column.marginal.cdf(places), np.ones(K)]), axis=0)
    joint = (np.eye(G)[groups].T * mixture.weights) @ stretches.T @ np.eye(G)[likeliest]
    confusion = joint / (joint.sum(axis=1, keepdims=True) + 1e-300)
    interval, notes = _intervals(study, column, places, likeliest, level)
    return CutOffs(
        places,
        interval,
        likeliest,
        confusion,
        1 - confusion.diagonal(),
        float(1 - joint.trace() / joint.sum()),
        level,
        (*study.design.notes, *notes),
        study.naming,
    )


@np.errstate(all="ignore")
def _intervals(
    study: Study, column: Univariate, places: Floats, likeliest: Integers, level: float
) -> tuple[Floats, list[str]]:
    """Invert the test that the log odds are 0, as Fieller's interval does."""
    if not len(places):
        return np.empty((2, 0)), ["One group is the likeliest at every value of the rows."]
    result, rows, design = study
    information = Information.of(result, rows)
    (low,), (high,) = rows.extent.extremes
    x = np.union1d(column.points, column.nearest(np.linspace(low, high, 500)))
    joint = information.of_rows(information.refitter.as_fitted(Block(x[:, None])), "joint")

    def log_odds(model: Model, estimate: Estimate) -> Floats:
        parts = (own.plain if isinstance(own, Windowed) else own for own in model.parts)
        each = log_sums(joint(replace(model, parts=tuple(parts)), estimate), result.groups)
        return each[:, likeliest[1:]] - each[:, likeliest[:-1]]

    (odds,) = log_odds(information.refitter.problem.model, information.refitter.start)
    slopes = information.slopes(log_odds, len(x) * len(result.groups))
    pull = np.tensordot(information.inverse.T, slopes.values, 1)
    variances = np.einsum("pmx,pq,qmx->mx", pull, design.variance(information.scores), pull)
    reach = wald.quantile(level, design.degrees) * np.sqrt(np.abs(variances))
    reach = np.where(slopes.undetermined, np.inf, reach)

    def end(place: float, margin: Floats, side: int) -> float:
        """Go outwards to where the margin turns positive."""
        away = np.flatnonzero((side * (x - place) > 0) & (margin > 0))
        if not len(away):
            return side * np.inf
        i = away[0 if side > 0 else -1]
        pair = [i - side, i]
        crossing = np.interp(0, margin[pair], x[pair])
        if column.is_discrete or not np.isfinite(crossing):
            crossing = x[pair].mean()
        return float(side * max(side * crossing, side * place))

    ends = [
        [end(place, side * odds[m] - reach[m], side) for m, place in enumerate(places)]
        for side in (-1, 1)
    ]
    return np.array(ends), information.notes
