"""The tables of a paper, as data frames. docs/files.md describes their columns."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from mixtura._arrays import Floats
from mixtura._fit.result import required_result, result_of
from mixtura._inference.comparison import comparison_of
from mixtura._inference.errors import StandardErrors
from mixtura._inference.frames import Naming, frame_of
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._model.mixture import Mixture, emissions_of, is_gaussian
from mixtura._plots.grouping import Grouping
from mixtura._plots.palette import column_titles
from mixtura._plots.scene import check_errors, mixture_of

if TYPE_CHECKING:
    from polars import DataFrame

Row = dict[str, Any]
_Described = tuple[Row, dict[str, Any]]  # What a row is about, and its figures by component.


def models_table(estimator: Any, *, tests: Iterable[LikelihoodRatioTest] = ()) -> "DataFrame":
    """Return a Polars table with a row for each model that was tried.

    It is `compare_models(estimator, tests=tests).to_frame()`. Give that function the rows too, for
    the tests that need them.

    Parameters
    ----------
    estimator : a fitted estimator.
    tests : from `bootstrap_lrt` or `sequential_lrt`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixtureSearch, models_table
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> search = GaussianMixtureSearch(range(1, 4), ["full"], random_state=0).fit(X)
    >>> models_table(search)["n_parameters"].to_list()
    [5, 11, 17]
    """
    return comparison_of(required_result(estimator, "models_table"), tests).to_frame()


def profiles_table(mixture: Any, *, errors: StandardErrors | None = None) -> "DataFrame":
    """Return a Polars table with a row for each component and column, as in profiles.csv.

    `mixture` is a `Mixture` or a fitted estimator, and `errors` come from `standard_errors`.
    Where components are joined, the columns that start with `cluster_` describe the whole group.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, profiles_table
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> len(profiles_table(GaussianMixture(2, random_state=0).fit(X)))
    4
    """
    result, mixture = result_of(mixture), mixture_of(mixture)
    check_errors(errors, mixture)
    used = result.used.tolist() if result else range(mixture.n_components)
    naming = Naming(result.clusters, result.cluster_names) if result else Naming()
    return as_frame(profile_rows(mixture, used, errors, naming))


def as_frame(rows: Iterable[Row]) -> "DataFrame":
    """Return the rows as a frame. What a row lacks, or has as NaN, is an empty cell."""
    whole = filled([*rows])
    return frame_of({name: [row[name] for row in whole] for name in (whole[0] if whole else ())})


def filled(rows: Collection[Row]) -> list[Row]:
    """Return the rows with the same keys, in the order of the fullest."""
    blank = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    return [blank | row for row in rows]


def profile_rows(
    mixture: Mixture, components: Iterable[int], errors: StandardErrors | None, naming: Naming
) -> Iterator[Row]:
    grouping = Grouping.of(mixture, naming)
    shares = _with_errors(
        "share", mixture.weights, errors.of_components.weights if errors else None
    )
    if grouping.is_joined:
        pooled = errors.of_groups(grouping.groups).weights if errors else None
        own = _with_errors("cluster_share", grouping.summed(mixture.weights), pooled)
        shares |= {name: values[grouping.groups] for name, values in own.items()}
    described = [*_columns(mixture, errors, grouping)]
    for k in components:
        group: Row = {"component": k}
        if mixture.classes:
            group["class"] = None if mixture.classes[k] is None else str(mixture.classes[k])
        if naming.clusters or naming.names:
            named = naming.named("cluster", [int(grouping.groups[k])])
            group |= {name: cell for name, (cell,) in named.items()}
        group |= {name: values[k].item() for name, values in shares.items()}
        for names, figures in described:
            yield group | names | {name: values[k].item() for name, values in figures.items()}


def _columns(
    mixture: Mixture, errors: StandardErrors | None, grouping: Grouping
) -> Iterator[_Described]:
    """Yield a row for each column, or for each of its levels."""
    apart: Any = errors and errors.of_components
    together: Any = errors and errors.of_groups(grouping.groups)

    def of_groups(name: str, values: Floats, spread: Floats | None = None) -> dict[str, Floats]:
        found = _with_errors(f"cluster_{name}", values, spread) if grouping.is_joined else {}
        return {name: own[grouping.groups] for name, own in found.items()}

    places = itertools.count()  # Among the summaries of all columns.
    titles, marginals = column_titles(mixture), emissions_of(mixture).marginals
    for j, (title, marginal) in enumerate(zip(titles, marginals, strict=True)):
        names = {"column": title} | (
            {} if is_gaussian(mixture) else {"type": marginal.variable.type}
        )
        (mean, variance), pooled = marginal.moments(), grouping.moments(marginal)
        moments = _with_errors("mean", mean, apart and apart.means[..., j])
        moments["standard_deviation"] = variance**0.5
        figures = moments | of_groups("mean", pooled[0], together and together.means[..., j])
        figures |= of_groups("standard_deviation", pooled[1] ** 0.5)
        each = zip(marginal.summaries(), grouping.summaries(marginal), places, strict=False)
        for (statistic, level, values), whole, m in each:
            name = statistic.replace(" ", "_") if level is None else "probability"
            own = _with_errors(name, values, apart and apart.summaries[..., m])
            is_average = statistic.startswith(("mean", "share"))  # No other has a pooled error.
            spread = together.summaries[..., m] if together and is_average else None
            own |= of_groups(name, whole.values, spread)
            if apart:
                before = figures.get("on_boundary", False) if level is None else False
                own["on_boundary"] = apart.on_boundary[:, m] | before
            if level is None:
                figures |= own
            else:
                yield names | {"level": level}, own
        if not marginal.variable.levels:
            yield names, figures


def _with_errors(name: str, values: Floats, spread: Floats | None) -> dict[str, Floats]:
    """Return a figure by its name, with any error and the ends of its interval."""
    names = name, f"{name}_standard_error", f"{name}_low", f"{name}_high"
    return dict(zip(names, [values, *(() if spread is None else spread)], strict=False))
