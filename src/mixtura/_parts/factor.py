"""Mixtures of factor analysers (Ghahramani and Hinton 1996). No d × d matrix is formed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import joined, mapped, slices, take
from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._covariance.low_rank import LowRank
from mixtura._parts.analyser import Analyser, JointMoments
from mixtura._parts.normal import LOG_2PI, Moments
from mixtura._parts.part import Part
from mixtura._refusals import Feature, refuse
from mixtura._rows import Block
from mixtura._threads import parallel_map
from mixtura._wording import counted

Result = TypeVar("Result")

_CELLS_AT_ONCE, _ROWS_OF_A_PRODUCT = 1 << 16, 1024  # To stay in the cache, and to keep BLAS busy.
_THREAD_WORK = 2e7  # Multiply-adds that repay starting threads.
_NEGLIGIBLE = 1e-12  # A responsibility.
# A component that is so many nats less likely than another has no share of the row, unless its
# weight is some 1e10 times the other's. Its density need not be exact.
_FAR_BEHIND = 50.0
_ROUNDING = 16  # Of a long sum, in units of the last place.
_EXACT = 1e-10  # A log density that is surely this close needs no second look.
# With so many products for each row, it pays to screen float32 rows in their own type, although
# each row's likeliest components must then be redone.
_PRODUCTS_IN_FLOAT32 = 300
_LEAST_UNIQUENESS = 1e-10  # Of the column's variance. Less is lost in rounding.


class Factors(NamedTuple):
    means: Floats
    covariances: LowRank
    n_raised: Integers  # The columns in which a component's whole variance is at the floor.

    def analyser(self, *index: int) -> Analyser:
        own = take(self.covariances, index)
        return Analyser(self.means[index], own.loadings.copy(), own.uniquenesses.copy())

    @property
    def precision_diagonal(self) -> Floats:
        A, _ = self.covariances.inverse()
        return 1 / self.covariances.uniquenesses - np.square(A).sum(axis=-2)


class Cells(NamedTuple):
    X: Floats  # (T, n, d), as they were given.
    errors: Floats | None  # Their standard deviations.

    def of(self, b: int, rows: Any) -> tuple[Floats, Floats | None]:
        """Some of a candidate's rows, and the variances of their errors."""
        X, errors = take(self, (b % len(self.X), rows))
        return X, None if errors is None else np.nan_to_num(np.square(errors, dtype=np.float64))


@dataclass(frozen=True, eq=False)
class Factor(Part[Factors, JointMoments]):
    """x | z_k ~ N(μ_k, W_k W_kᵀ + Ψ_k). Only fitting needs the floor."""

    rank: int
    floor: Floats | None = None  # (B, 1, d): Ψ_k ⪰ diag(floor).
    ridge: float = 0.0

    is_joint = True

    def encode(self, rows: Block) -> Cells:
        if rows.has_correlated_errors:
            refuse(Feature.FACTORS, Feature.CORRELATED_ERRORS)
        cells = Cells(rows.X, rows.errors)
        has_all = len(self.columns) == rows.X.shape[2]  # A wide table is not copied.
        return cells if has_all else take(cells, (..., self.columns))

    def log_density(self, parameters: Factors, x: Cells) -> Floats:
        B, K, _ = parameters.means.shape
        found, exact = np.empty((B, K, x.X.shape[1])), np.ones((B, K, x.X.shape[1]), bool)
        if K > 1 and x.errors is None:
            for b in range(B):
                found[b], exact[b] = self._screened(take(parameters, b), x.X[b % len(x.X)])

        def make_exact(b: int, k: int) -> None:
            analyser = parameters.analyser(b, k)
            for rows in self._pieces(exact[b, k].nonzero()[0]):
                found[b, k, rows] = analyser.log_density(*x.of(b, rows))

        if exact.any():
            self._for_each(make_exact, found.shape)
        return found

    def statistics(self, given: Factors | None, x: Cells, gamma: Floats, N: Floats) -> JointMoments:
        shared = gamma > _NEGLIGIBLE * gamma.sum(axis=1, keepdims=True)

        def of_component(b: int, k: int) -> JointMoments:
            own, weights = shared[b, k].nonzero()[0], gamma[b, k]
            if not len(own):  # Any rows will do for a component that has no weight.
                own, weights = np.arange(min(len(weights), 1)), np.ones(1)
            if given:
                analyser = given.analyser(b, k)
            else:
                assert self.floor is not None
                floor = self.floor[b % len(self.floor), 0]
                analyser = Analyser.near(x.of(b, own)[0], weights[own], self.rank, floor)
            pieces = ((*x.of(b, rows), weights[rows]) for rows in self._pieces(own))
            return take(analyser.moments(pieces), None)

        found = joined(self._for_each(of_component, gamma.shape))
        return mapped(lambda values: values.reshape(*N.shape, *values.shape[1:]), found)

    def maximise(self, averages: JointMoments, N: Floats, previous: Factors | None) -> Factors:
        """Regress x on y, and then rescale y to unit covariance.

        That is EM with expanded parameters (Liu, Rubin and Wu 1998). Without the rescaling, the
        length of a strong factor would take thousands of iterations to settle.
        """
        assert self.floor is not None
        means, (variances,), _, cross, factor_scatter = averages
        W = cross @ Dense(factor_scatter).whitener()[0].values.mT
        floor = np.maximum(self.floor, _LEAST_UNIQUENESS * variances)
        psi = np.maximum(variances - np.vecdot(W, W) + self.ridge, floor)
        return Factors(means, LowRank.of(W, psi), (variances < self.floor).sum(axis=2))

    def expected(self, parameters: Factors, x: Cells) -> Floats:
        """(B, K, n, d): the mean of each true row, given what was measured and z_k = 1."""
        found = np.empty((*parameters.n_raised.shape, *x.X.shape[1:]))
        for b, k in np.ndindex(found.shape[:2]):
            own = parameters.analyser(b, k)
            for rows in self._pieces(np.arange(found.shape[2])):
                found[b, k, rows] = own.mean + own.expected(own.posterior(*x.of(b, rows)))
        return found

    def sample(self, parameters: Factors, z: Integers, rng: np.random.Generator) -> Floats:
        X, y = np.empty((len(z), len(self.columns))), rng.standard_normal((len(z), self.rank))
        for k in range(len(parameters.means)):
            X[z == k] = parameters.analyser(k).given(y[z == k], rng)
        return X

    def n_parameters(self, K: Integers) -> Integers:
        """The loadings are determined only up to a rotation."""
        d, q = len(self.columns), self.rank
        return K * (d + min(d + d * q - q * (q - 1) // 2, d * (d + 1) // 2))

    def pooled(self, mine: JointMoments, theirs: JointMoments, share: Floats) -> JointMoments:
        means, scatter = Moments(*mine[:2]).pooled(Moments(*theirs[:2]), share)
        y, (yy,) = _of_factors(mine).pooled(_of_factors(theirs), share)
        s = share[..., None, None]
        gap, factor_gap = theirs.means - mine.means, theirs.factor_means - mine.factor_means
        between = gap[..., None] * (s * (1 - s) * factor_gap[..., None, :])
        cross = (1 - s) * mine.cross + s * theirs.cross + between
        return JointMoments(means, Diagonal(scatter.values), y, cross, yy)

    def scales(self, averages: JointMoments) -> JointMoments:
        """Their standard errors from one row, in which the factors have unit variance."""
        assert self.floor is not None
        sigma = np.sqrt(averages.scatter.values + self.floor)
        ones = mapped(np.ones_like, averages)
        return ones._replace(
            means=sigma,
            scatter=Diagonal.outer(2**0.25 * sigma),
            cross=sigma[..., None] * ones.cross,
        )

    def restrained(self, leap: JointMoments, step: JointMoments) -> JointMoments:
        """No uniqueness may fall below a tenth of the step's."""
        far, near = (self.maximise(own, np.empty(0), None).covariances for own in (leap, step))
        least = np.vecdot(far.loadings, far.loadings) + near.uniquenesses / 10 - self.ridge
        return leap._replace(scatter=Diagonal(np.fmax(leap.scatter.values, least)))

    def take(self, candidates: Any) -> Self:
        return replace(self, floor=take(self.floor, candidates))

    def rows_needed(self) -> float:
        return self.rank + 2

    def work(self) -> int:
        return len(self.columns) * (self.rank + 3)

    def room(self) -> int:
        return 1

    def given(self, means: Floats, covariances: Matrices) -> Factors:
        """The parameters with just these values."""
        if not isinstance(covariances, LowRank) or covariances.rank != self.rank:
            raise ValueError(f"The start must be a mixture with {counted(self.rank, 'factor')}.")
        return Factors(means, covariances, np.zeros(means.shape[:-1], int))

    def _screened(self, factors: Factors, X: Floats) -> tuple[Floats, Any]:
        """(K, n): all densities by two matrix products, and which to redo.

        With r = x − μ, Δ² = rᵀ Ψ⁻¹ r − |A r|². Expanding r loses digits, so a density is redone if
        that may matter, as is any that a gap has made NaN.
        """
        K, d = factors.means.shape
        dtype = X.dtype if K * (self.rank + 2) >= _PRODUCTS_IN_FLOAT32 else np.dtype(np.float64)
        centre = factors.means.mean(axis=0).astype(dtype)
        A, log_determinants = factors.covariances.inverse()
        m, P = factors.means - centre, 1 / factors.covariances.uniquenesses
        slopes = np.concatenate([(P * m)[:, None], A], axis=1)
        shifts = (slopes @ m[..., None]).astype(dtype)
        slopes, P = slopes.reshape(-1, d).astype(dtype), P.astype(dtype)

        @np.errstate(all="ignore")
        def of_rows(rows: slice) -> tuple[Floats, Floats]:
            Y = X[rows] - centre
            t = (slopes @ Y.T).reshape(K, self.rank + 1, len(Y))
            t[:, 1:] -= shifts[:, 1:]
            squares = P @ np.square(Y, out=Y).T + shifts[:, 0]
            distances = squares - 2 * t[:, 0] - np.einsum("kqn,kqn->kn", t[:, 1:], t[:, 1:])
            return distances, _ROUNDING * np.finfo(dtype).eps * squares

        small = X.size * len(slopes) < _THREAD_WORK
        pieces = parallel_map(of_rows, slices(len(X), _ROWS_OF_A_PRODUCT), inline=small)
        distances, errors = joined([*pieces], axis=1)
        found = -((log_determinants + d * LOG_2PI)[:, None] + distances) / 2
        far_behind = found + errors < (found - errors).max(axis=0) - _FAR_BEHIND
        return found, ~(far_behind | (errors < _EXACT))

    def _pieces(self, rows: Integers) -> Iterator[Integers]:
        size = _CELLS_AT_ONCE // max(len(self.columns), self.rank**2) + 128
        return (rows[some] for some in slices(len(rows), size))

    def _for_each(self, task: Callable[[int, int], Result], shape: tuple[int, ...]) -> list[Result]:
        """Over the candidates and their components, on all cores."""

        @np.errstate(all="ignore")  # Each thread has its own setting.
        def run(place: tuple[int, ...]) -> Result:
            return task(*place)

        B, K, n = shape
        return [*parallel_map(run, np.ndindex(B, K), inline=B * n * self.work() < _THREAD_WORK)]


def _of_factors(moments: JointMoments) -> Moments:
    return Moments(moments.factor_means, Dense(moments.factor_scatter))
