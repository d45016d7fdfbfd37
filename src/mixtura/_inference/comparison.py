"""The table of models: the criteria and the tests by which a paper chooses K."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from mixtura import _progress
from mixtura._data.dataset import Dataset
from mixtura._fit.entry import fit
from mixtura._fit.result import Result, required_result
from mixtura._fit.specification import Procedure
from mixtura._inference.contingency import Contingency
from mixtura._inference.frames import frame_of
from mixtura._inference.information import Information
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._inference.refits import Refitter
from mixtura._inference.study import Study
from mixtura._inference.vuong import vlmr_p_value
from mixtura._model.mixture import variables_of
from mixtura._parts.model import Estimate
from mixtura._search.criteria import Cell

if TYPE_CHECKING:
    from polars import DataFrame

_FROM_THE_ROWS = ("g_squared", "chi_squared", "df", "vlmr_p_value")


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """The result of `compare_models`, with a row for each model that was tried.

    Attributes
    ----------
    rows : each a dict, in which None or NaN is an empty cell.
    notes : a sentence for each reason why cells are empty, or need care.
    """

    rows: list[dict[str, Any]] = field(repr=False)
    notes: tuple[str, ...]

    def to_frame(self) -> "DataFrame":
        """Return the rows as a Polars table."""
        return frame_of({name: [row[name] for row in self.rows] for name in self.rows[0]})


def compare_models(
    model: Any,
    X: Any = None,
    *,
    tests: Iterable[LikelihoodRatioTest] = (),
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
) -> ModelComparison:
    """Return a `ModelComparison`: the table of all models that a fitted estimator tried.

    It has the columns of `results_`, and `sabic`, `caic`, `relative_entropy`, `smallest_share`,
    `n_replicated` and `chosen`. A test of K − 1 against K is in the row of K.

    Parameters
    ----------
    model : a fitted estimator.
    X, labels, errors : the rows that it was fitted to. They give `vlmr_p_value` in the chosen
        family, and `g_squared`, `chi_squared` and `df` if every column has levels.
    tests : from `bootstrap_lrt` or `sequential_lrt`. They give `p_value` and `p_value_is_bound`.
    sample_weight, strata, psu : the survey's design, as arrays or names. By default, the fit's.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixtureSearch, compare_models
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> search = GaussianMixtureSearch(range(1, 4), ["full"], random_state=0).fit(X)
    >>> compare_models(search, X).to_frame()["chosen"].to_list()
    [False, True, False]
    """
    result, roles = required_result(model, "compare_models"), (sample_weight, labels, errors)
    study = None if X is None else Study.of(result, "compare_models", X, *roles, strata, psu)
    return comparison_of(result, tests, study)


def comparison_of(
    result: Result,
    tests: Iterable[LikelihoodRatioTest] = (),
    study: Study | None = None,
    most_tested: float = math.inf,
) -> ModelComparison:
    """Return the table, with the VLMR test for up to so many components."""
    selection, family = result.choice, result.cell.covariance_type
    tested = {Cell(test.n_components + 1, family): test for test in tests}
    found = {cell: dict[str, Any]() for cell in selection.entries}
    notes = [*dict.fromkeys(_filled_in(found, study, most_tested))] if study else []
    n_noise_states = bool(result.specification.noise)
    rows = [
        {name: value for name, value in row.items() if name != "status"}
        | {
            "sabic": entry.criteria.sabic,
            "caic": entry.criteria.caic,
            "relative_entropy": entry.criteria.relative_entropy(cell[0] + n_noise_states),
            "smallest_share": entry.smallest / entry.criteria.n,
            **{name: found[cell].get(name, math.nan) for name in _FROM_THE_ROWS},
            "df": found[cell].get("df"),
            "p_value": tested[cell].p_value if cell in tested else math.nan,
            "p_value_is_bound": tested[cell].is_bound if cell in tested else None,
            "n_replicated": entry.n_replicated or None,
            "chosen": cell == selection.winner,
            "status": row["status"],
        }
        for row, (cell, entry) in zip(selection.rows(), selection.entries.items(), strict=True)
    ]
    return ModelComparison(rows, tuple(notes))


def _filled_in(found: dict[Cell, dict[str, Any]], study: Study, most: float) -> Iterator[str]:
    """Put the figures that need the rows into the cells of the chosen family, and yield notes."""
    result, rows, design = study
    if result.is_bayesian or result.specification.fixed:
        yield "A variational model, or one with fixed parameters, has no test of K."
        return
    entries, family = result.choice.entries, result.cell.covariance_type
    fitted = (cell for cell, own in entries.items() if not math.isnan(own.criteria.log_likelihood))
    cells = [cell for cell in fitted if cell.covariance_type == family]

    @cache
    def estimate(cell: Cell) -> Estimate:
        return _estimate(result, cell, Dataset.in_memory(rows))

    @cache
    def information(cell: Cell) -> Information:
        return Information.at(result.specification.of_cell(cell), estimate(cell), rows)

    if all(own.levels for own in variables_of(result.mixture)):
        try:
            table = Contingency.of(rows, variables_of(result.mixture))
        except ValueError as reason:
            yield f"G² and χ² are left out, since {reason}."
        else:
            effect = design.squares.sum() / design.weights.sum()
            for cell in cells:
                own = Refitter.of(result.specification.of_cell(cell), estimate(cell), table.rows)
                (log_p,) = Information.of_rows(own.rows, "log_density")(
                    own.problem.model, own.start
                )
                G2, chi2 = table.statistics(log_p)
                df = table.n_cells - 1 - entries[cell].criteria.n_parameters
                found[cell] |= {"g_squared": G2 / effect, "chi_squared": chi2 / effect, "df": df}
            if design.is_complex:
                yield "G² and χ² allow for unequal weights, but not for strata or PSUs."
            if design.weights.sum() < 5 * table.n_cells:
                yield "With under five rows for each cell, G² and χ² do not follow χ²."
    for cell in sorted(cell for cell in cells if cell.n_components <= most):
        if cell.n_components > max(rows.row_labels.max() + 1, 1) and entries[cell].is_identified:
            _progress.report("Comparing the models", cell.n_components)
            try:
                pair = information(Cell(cell.n_components - 1, family)), information(cell)
            except ValueError as reason:
                yield f"The VLMR test is left out from K = {cell.n_components} on. {reason}"
                break
            found[cell]["vlmr_p_value"] = vlmr_p_value(*pair, design)
    yield from design.notes


def _estimate(result: Result, cell: Cell, data: Dataset) -> Estimate:
    """Return the parameters that the search kept for a cell, or else fit them."""
    if cell == result.cell:
        return result.density.estimate
    if (entry := result.choice.entries.get(cell)) and entry.estimate:
        return entry.estimate
    with _progress.listening(None):
        refit = fit(data, result.specification.of_cell(cell), Procedure(result.seed or 0))
    return refit.density.estimate
