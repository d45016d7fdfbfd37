"""Standard errors of the profiles and of p(z), where that is a chain or a logit."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from mixtura._arrays import Floats
from mixtura._batch import mapped, take
from mixtura._data.dataset import Dataset
from mixtura._fit.information import standard_errors
from mixtura._fit.result import Result
from mixtura._latent.chain import Chain
from mixtura._model.density import Density
from mixtura._model.emissions import Emissions
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import emissions_of, variables_of
from mixtura._parts.model import Estimate

INITIAL, TRANSITION = "initial", "transition"
_NO_ROWS = 0.01  # A probability that stands for fewer rows is on its boundary, and has no error.


class Figure(NamedTuple):
    """An estimate, with its error and its 95% interval."""

    component: int
    column: str | None
    statistic: str  # Such as "mean", "share" or "transition".
    level: str | None  # The category of a share, or the state that a transition leads to.
    estimate: float
    standard_error: float
    low: float
    high: float

    @staticmethod
    @np.errstate(all="ignore")
    def of(k: int, name: tuple[Any, str, Any], value: float, error: float, n: float) -> "Figure":
        """Return a figure of n rows. A probability's interval is symmetric in the log odds."""
        is_share = name[1].startswith(("share", INITIAL, TRANSITION))
        if not error or (is_share and n * min(value, 1 - value) < _NO_ROWS):
            error = np.nan
        reach = ndtri(0.975) * error * np.array([-1, 1])
        ends = expit(logit(value) + reach / (value * (1 - value))) if is_share else value + reach
        return Figure(k, *name, float(value), float(error), *ends.tolist())


def as_frame(figures: Sequence[Figure]) -> Any:
    import polars

    return polars.DataFrame(figures, Figure._fields, orient="row", infer_schema_length=None)


def errors_of_chain(result: Result, table: Dataset, whole: Density) -> list[Figure]:
    """Return the figures of the states' profiles, of the first step, and of the transitions."""
    (links,), K = whole.estimate.parts[-1:], whole.model.K

    def probabilities(own: Estimate) -> Floats:
        initial, A = Chain.probabilities(own.parts[-1], own.weights)
        return np.hstack([initial, A.reshape(-1, K * K)])

    (p,), statistics = probabilities(whole.estimate), table.source.expect(*whole).statistics
    N = statistics.counts[0] / table.unit
    n = np.append(N @ statistics.parts[-1].first[0], N).repeat(K)

    def tilted(theta: Floats) -> Any:
        factors, own = np.exp(theta * (n * p > _NO_ROWS)), take(links, [0] * len(theta))
        own.following[..., :K] *= factors[:, K:].reshape(-1, K, K)
        return own._replace(first=own.first * factors[:, :K])

    profiles, errors = errors_under_latent(result, table, whole, tilted, probabilities, len(p))
    names: list[Any] = [(k, (None, INITIAL, None)) for k in range(K)]
    names += [(j, (None, TRANSITION, str(k))) for j, k in np.ndindex(K, K)]
    return profiles + [
        Figure.of(*name, *own) for name, *own in zip(names, p, errors, n, strict=True)
    ]


@np.errstate(invalid="ignore")  # Under heavy tails a moment can be infinite.
def errors_under_latent(
    result: Result,
    table: Dataset,
    whole: Density,
    tilted: Callable[[Floats], Any],
    of_latent: Callable[[Estimate], Floats],
    n_tilts: int,
) -> tuple[list[Figure], Floats]:
    """Return the figures of the profiles, and the errors of those that `of_latent` gives.

    `tilted` gives the latent part's parameters, moved by each of some θ. Those of the other parts
    are moved through their statistics, in enough random directions, and so keep their constraints.
    """
    (model, estimate), rng = whole, np.random.default_rng(0)
    statistics, n_moves = table.source.expect(*whole).statistics, result.n_parameters + 10
    scales = tuple(map(lambda part, own: part.scales(own), model.parts[:-1], statistics.parts))
    directions = mapped(
        lambda own, scale: (
            rng.normal(size=(n_moves, *own.shape[1:])) * np.fmin(scale, 1e3 * abs(own))
        ),
        statistics.parts[:-1],
        scales,
    )

    def moved(theta: Floats) -> Estimate:
        copies, (moves, tilts) = [0] * len(theta), np.split(theta, [n_moves], axis=1)
        own = take(statistics, copies)
        parts = mapped(lambda at, way: at + np.tensordot(moves, way, 1), own.parts[:-1], directions)
        own = own._replace(parts=(*parts, own.parts[-1]))
        found = model.take(copies).maximise(own, take(estimate, copies))
        return Estimate.of(estimate.weights[copies], (*found.parts[:-1], tilted(tilts)))

    def profiles(own: Estimate) -> dict[Any, Floats]:
        own = own._replace(parts=own.parts[:-1])
        found = Emissions.of(variables_of(result.mixture), result.density.model, own, slice(None))
        marginals = map(Marginal.near, found.marginals, emissions_of(result.mixture).marginals)
        return {
            (result.columns[j] if result.columns else str(j), statistic, level): values
            for j, marginal in enumerate(marginals)
            for statistic, level, values in marginal.summaries()
        }

    def figures(own: Estimate) -> Floats:
        return np.hstack([*profiles(own).values(), of_latent(own)])

    fitted, N = profiles(estimate), statistics.counts[0] / table.unit
    errors = standard_errors(table, model, moved, figures, n_moves + n_tilts)
    own, others = np.split(errors, [len(fitted) * model.K])
    return [
        Figure.of(k, name, values[0, k], own[m * model.K + k], N[k])
        for k in range(model.K)
        for m, (name, values) in enumerate(fitted.items())
    ], others
