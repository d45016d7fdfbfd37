"""The tables of a paper, as data frames. docs/files.md describes their columns."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mixtura._arrays import Floats
from mixtura._fit.result import Result, required_result, result_of
from mixtura._inference.errors import StandardErrors
from mixtura._inference.frames import frame_of
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._model.mixture import Mixture, emissions_of, is_gaussian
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
    """
    result, mixture = result_of(mixture), mixture_of(mixture)
    check_errors(errors, mixture)
    used = result.used.tolist() if result else range(mixture.n_components)
    return as_frame(profile_rows(mixture, used, errors))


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
    described = [*_columns(mixture, errors)]
    for k in components:
        group: Row = {"component": k}
        if mixture.classes:
            group["class"] = None if mixture.classes[k] is None else str(mixture.classes[k])
        if clusters:
            group["cluster"] = clusters[k]
        group["share"] = float(mixture.weights[k])
        if errors:
            ends = _uncertainty("share", errors.weights, errors.weights_interval)
            group |= {name: float(values[k]) for name, values in ends.items()}
        for names, figures in described:
            yield group | names | {name: float(values[k]) for name, values in figures.items()}


def _columns(mixture: Mixture, errors: StandardErrors | None) -> Iterator[_Described]:
    """Yield a row for each column, or for each of its levels."""
    places = itertools.count()  # Among the summaries of all columns.
    titles, marginals = column_titles(mixture), emissions_of(mixture).marginals
    for j, (title, marginal) in enumerate(zip(titles, marginals, strict=True)):
        names = {"column": title} | (
            {} if is_gaussian(mixture) else {"type": marginal.variable.type}
        )
        mean, variance = marginal.moments()
        ends = errors and _uncertainty("mean", errors.means[:, j], errors.means_interval[..., j])
        moments = {"mean": mean, **(ends or {}), "standard_deviation": variance**0.5}
        figures = dict(moments)
        for (statistic, level, values), m in zip(marginal.summaries(), places, strict=False):
            name = statistic.replace(" ", "_") if level is None else "probability"
            own = {name: values}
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
