"""What is asked of a fitted model: bootstraps, and its relation to other columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from mixtura._cli.estimation import n_classes
from mixtura._cli.reading import Input, Related
from mixtura._cli.request import Request
from mixtura._cli.terminal import note, warn
from mixtura._inference.covariates import relate_covariates
from mixtura._inference.errors import standard_errors
from mixtura._inference.likelihood_ratio import bootstrap_lrt
from mixtura._inference.outcomes import relate_outcomes
from mixtura._inference.stability import stability
from mixtura._io.table import Table
from mixtura._report.analysis import Analysis

Answer = TypeVar("Answer")

_MOST_FRESH_FITS = 100  # For stability. Each costs a whole fit, and a mean needs no more.


def with_bootstraps(analysis: Analysis, table: Table, request: Request) -> Analysis:
    """Standard errors, stability, and the tests of K − 1 against K and of K against K + 1."""
    result, K, n_boot, seed = analysis.result, analysis.n_used, request.bootstrap, request.seed
    if n_boot is None:
        return analysis
    analysis = replace(analysis, errors=standard_errors(result, table, n_boot, seed))
    tests = (
        _or_warning(
            f"K = {null} is not tested against {null + 1}.",
            partial(bootstrap_lrt, table, null, None, n_boot, seed, model=result),
        )
        for null in range(max(K - 1, n_classes(table), 1), K + 1)
    )
    refit = partial(stability, result, table, min(n_boot, _MOST_FRESH_FITS), seed)
    return replace(
        analysis,
        tests=tuple(filter(None, tests)),
        stability=_or_warning("Stability is not measured.", refit) if K > 1 else None,
    )


def with_relations(analysis: Analysis, data: Input, seed: int) -> Analysis:
    if analysis.n_used == 1 and (data.covariates or data.outcomes):
        warn("The model has one group, so there is nothing to relate to other columns.")
        return analysis

    def related(relate: Callable[..., Answer], own: Related) -> Callable[[], Answer]:
        given = analysis.result, data.table, own.table
        return partial(relate, *given, categorical=own.categorical, random_state=seed)

    if data.covariates:
        regress = related(relate_covariates, data.covariates)
        analysis = replace(
            analysis, covariates=_or_warning("The covariates are left out.", regress)
        )
    if data.outcomes:
        compare = related(relate_outcomes, data.outcomes)
        analysis = replace(analysis, outcomes=_or_warning("The outcomes are left out.", compare))
    for found in (analysis.covariates, analysis.outcomes):
        for sentence in found.notes if found else ():
            note(sentence)
    return analysis


def _or_warning(consequence: str, compute: Callable[[], Answer]) -> Answer | None:
    """The fit is worth having without it."""
    try:
        return compute()
    except ValueError as error:
        warn(f"{consequence} {error}")
        return None
