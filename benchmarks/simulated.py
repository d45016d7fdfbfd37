"""Tables drawn from each column type, with their true densities by SciPy."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import special, stats


class Column(NamedTuple):
    draw: Callable[[np.ndarray], np.ndarray]  # From z.
    log_density: Callable[[np.ndarray], np.ndarray]  # (K, n)


def _spaced(rng: np.random.Generator, K: int, gap: float) -> np.ndarray:
    """(K, 1): about `gap` apart, in random order."""
    return gap * (rng.permutation(K) + rng.uniform(-0.15, 0.15, K))[:, None]


def _of(rng: np.random.Generator, family: Any, **parameters: np.ndarray) -> Column:
    def draw(z: np.ndarray) -> np.ndarray:
        return family.rvs(**{name: a[z, 0] for name, a in parameters.items()}, random_state=rng)

    own = family(**parameters)
    return Column(draw, own.logpmf if hasattr(own, "logpmf") else own.logpdf)


def gaussian(rng: np.random.Generator, K: int) -> Column:
    return _of(rng, stats.norm, loc=_spaced(rng, K, 2.0), scale=rng.uniform(0.6, 1.4, (K, 1)))


def lognormal(rng: np.random.Generator, K: int) -> Column:
    medians = np.exp(rng.uniform(0, 8) + _spaced(rng, K, 1.2))
    return _of(rng, stats.lognorm, s=rng.uniform(0.4, 0.8, (K, 1)), scale=medians)


def count(rng: np.random.Generator, K: int) -> Column:
    means = np.exp(rng.uniform(-0.5, 1) + _spaced(rng, K, 1.0))
    if rng.random() < 0.5:
        return _of(rng, stats.poisson, mu=means)
    shapes = rng.uniform(2, 8, (K, 1))
    return _of(rng, stats.nbinom, n=shapes, p=shapes / (shapes + means))


def hurdle(rng: np.random.Generator, K: int) -> Column:
    zero, amounts = rng.uniform(0.05, 0.6, (K, 1)), lognormal(rng, K)
    return Column(
        lambda z: amounts.draw(z) * (rng.random(len(z)) > zero[z, 0]),
        lambda x: np.where(x == 0, np.log(zero), np.log1p(-zero) + amounts.log_density(x)),
    )


def censored(rng: np.random.Generator, K: int) -> Column:
    means, spreads = _spaced(rng, K, 2.0), rng.uniform(0.6, 1.4, (K, 1))
    low, high = means.min() - rng.uniform(0, 1), means.max() + rng.choice([0.3, np.inf])
    true = stats.norm(means, spreads)
    return Column(
        lambda z: rng.normal(means[z, 0], spreads[z, 0]).clip(low, high),
        lambda x: np.select([x <= low, x >= high], [true.logcdf(x), true.logsf(x)], true.logpdf(x)),
    )


def _levelled(rng: np.random.Generator, levels: np.ndarray, theta: np.ndarray) -> Column:
    return Column(
        lambda z: levels[(theta.cumsum(axis=1)[z, :-1] < rng.random((len(z), 1))).sum(axis=1)],
        lambda x: np.log(theta)[:, np.searchsorted(levels, x)],
    )


def ordinal(rng: np.random.Generator, K: int) -> Column:
    cuts = np.array([-np.inf, *np.linspace(-0.5, 1.6 * K - 1.1, 4), np.inf])
    return _levelled(rng, np.arange(1, 6), np.diff(special.ndtr(cuts - _spaced(rng, K, 1.6))))


def categorical(rng: np.random.Generator, K: int) -> Column:
    L = rng.integers(2, 5)
    theta = 0.4 * rng.dirichlet(np.full(L, 3), K) + 0.6 * np.eye(L)[rng.permutation(K) % L]
    return _levelled(rng, np.array(list("abcd"[:L])), theta)


TYPES = (gaussian, lognormal, hurdle, censored, ordinal, categorical, count)


class Truth(NamedTuple):
    weights: np.ndarray
    columns: dict[str, Column]
    rng: np.random.Generator

    @staticmethod
    def of(types: Sequence[Callable[..., Column]], K: int, seed: int) -> "Truth":
        rng = np.random.default_rng(seed)
        columns = {f"{own.__name__} {j}": own(rng, K) for j, own in enumerate(types)}
        return Truth(rng.dirichlet(np.full(K, 15)), columns, rng)

    def sample(self, n: int) -> tuple[pl.DataFrame, np.ndarray]:
        z = self.rng.choice(len(self.weights), n, p=self.weights)
        return pl.DataFrame({name: own.draw(z) for name, own in self.columns.items()}), z

    def logpdf(self, X: pl.DataFrame) -> np.ndarray:
        given_z = sum(own.log_density(X[name].to_numpy()) for name, own in self.columns.items())
        return special.logsumexp(given_z, axis=0, b=self.weights[:, None])
