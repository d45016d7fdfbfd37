"""The tables of a paper, as data frames. docs/files.md describes their columns."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._fit.result import Result, required_result, result_of
from mixtura._inference.errors import StandardErrors
from mixtura._inference.frames import frame_of
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._model.mixture import Mixture, emissions_of, is_gaussian
from mixtura._plots.grouping import Grouping
from mixtura._plots.palette import column_titles
from mixtura._plots.scene import check_errors, mixture_of

if TYPE_CHECKING:
    from polars import DataFrame

Row = dict[str, Any]
_Described = tuple[
    Row, dict[str, Floats]
]  # What a row is about, and its figures for each component.


def models_table(estimator: Any, *, tests: Iterable[LikelihoodRatioTest] = ()) -> "DataFrame":
    """A Polars table with a row for each model that was tried, as in models.csv.

    It has the columns of `GaussianMixtureSearch.results_`, and `sabic`, `relative_entropy`,
    `smallest_share`, `p_value` and `chosen`. `tests` come from `bootstrap_lrt` for the chosen
    family. The p-value of K − 1 against K components is in the row of K.
    """
    return as_frame(model_rows(required_result(estimator, "models_table"), tuple(tests)))


def profiles_table(mixture: Any, *, errors: StandardErrors | None = None) -> "DataFrame":
    """A Polars table with a row for each component and column, as in profiles.csv.

    `mixture` is a `Mixture` or a fitted estimator, and `errors` come from `standard_errors`.
    Where components are joined, the columns that start with `cluster_` describe the whole group.
    """
    result, mixture = result_of(mixture), mixture_of(mixture)
    check_errors(errors, mixture)
    used = result.used.tolist() if result else range(mixture.n_components)
    return as_frame(profile_rows(mixture, used, errors, result.clusters if result else None))


def as_frame(rows: Iterable[Row]) -> "DataFrame":
    """Return the rows as a frame. What a row lacks, or has as NaN, is an empty cell."""
    whole = filled([*rows])
    return frame_of({name: [row[name] for row in whole] for name in (whole[0] if whole else ())})


def filled(rows: Collection[Row]) -> list[Row]:
    """Return the rows with the same keys, in the order of the fullest."""
    blank = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    return [blank | row for row in rows]


def model_rows(result: Result, tests: Sequence[LikelihoodRatioTest] = ()) -> list[Row]:
    selection, family = result.choice, result.cell.covariance_type
    p_values = {(test.n_components + 1, family): test.p_value for test in tests}
    n_noise_states = bool(result.specification.noise)
    return [
        {name: value for name, value in row.items() if name != "status"}
        | {
            "sabic": entry.criteria.sabic,
            "relative_entropy": entry.criteria.relative_entropy(cell[0] + n_noise_states),
            "smallest_share": entry.smallest / entry.criteria.n,
            "p_value": p_values.get(cell, math.nan),
            "chosen": cell == selection.winner,
            "status": row["status"],
        }
        for row, (cell, entry) in zip(selection.rows(), selection.entries.items(), strict=True)
    ]


def profile_rows(
    mixture: Mixture,
    components: Iterable[int],
    errors: StandardErrors | None = None,
    clusters: Sequence[int] | None = None,
) -> Iterator[Row]:
    grouping = Grouping.of(mixture, np.array(clusters) if clusters else None)
    described, shares = [*_columns(mixture, errors, grouping)], grouping.summed(mixture.weights)
    for k in components:
        group: Row = {"component": k}
        if mixture.classes:
            group["class"] = None if mixture.classes[k] is None else str(mixture.classes[k])
        if clusters:
            group["cluster"] = clusters[k]
        group["share"] = float(mixture.weights[k])
        if grouping.is_joined:
            group["cluster_share"] = float(shares[grouping.groups[k]])
        if errors:
            ends = _uncertainty("share", errors.weights, errors.weights_interval)
            group |= {name: float(values[k]) for name, values in ends.items()}
        for names, figures in described:
            yield group | names | {name: float(values[k]) for name, values in figures.items()}


def _columns(
    mixture: Mixture, errors: StandardErrors | None, grouping: Grouping
) -> Iterator[_Described]:
    """Yield a row for each column, or for each of its levels."""

    def of_groups(**figures: Floats) -> dict[str, Floats]:
        joined = figures.items() if grouping.is_joined else ()
        return {f"cluster_{name}": values[grouping.groups] for name, values in joined}

    places = itertools.count()  # Among the summaries of all columns.
    titles, marginals = column_titles(mixture), emissions_of(mixture).marginals
    for j, (title, marginal) in enumerate(zip(titles, marginals, strict=True)):
        names = {"column": title} | (
            {} if is_gaussian(mixture) else {"type": marginal.variable.type}
        )
        mean, variance = marginal.moments()
        ends = errors and _uncertainty("mean", errors.means[:, j], errors.means_interval[..., j])
        moments = {"mean": mean, **(ends or {}), "standard_deviation": variance**0.5}
        mean, variance = grouping.moments(marginal)
        figures = moments | of_groups(mean=mean, standard_deviation=variance**0.5)
        each = zip(marginal.summaries(), grouping.summaries(marginal), places, strict=False)
        for (statistic, level, values), pooled, m in each:
            name = statistic.replace(" ", "_") if level is None else "probability"
            own = {name: values} | of_groups(**{name: pooled.values})
            if errors and name not in moments:
                own |= _uncertainty(name, errors.summaries[:, m], errors.summaries_interval[..., m])
            if level is None:
                figures |= own
            else:
                yield names | {"level": level}, own
        if not marginal.variable.levels:
            yield names, figures


def _uncertainty(name: str, errors: Floats, intervals: Floats) -> dict[str, Floats]:
    low, high = intervals
    return {f"{name}_standard_error": errors, f"{name}_low": low, f"{name}_high": high}
