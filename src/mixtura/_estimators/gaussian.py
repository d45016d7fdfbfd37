"""The maximum-likelihood estimator."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from mixtura._arrays import Flags, Floats
from mixtura._covariance.families import COVARIANCE_TYPES, FACTOR
from mixtura._covariance.forms import Matrices
from mixtura._covariance.low_rank import LowRank
from mixtura._data.dataset import Dataset
from mixtura._engine.arrays import statistics_of
from mixtura._estimators import conventions
from mixtura._estimators.base import WithCriteria, degeneracy_warnings
from mixtura._estimators.iterative import AUTO, IterativeMixture
from mixtura._fit import online
from mixtura._fit.problem import Problem
from mixtura._fit.result import Result
from mixtura._fit.specification import PRIORS, Procedure, Specification, Start, parameter_names
from mixtura._fit.starting import first_estimate, start_at
from mixtura._inputs import as_floats
from mixtura._model.mixture import Mixture
from mixtura._model.parameters import covariance_arguments
from mixtura._parts.held import Known
from mixtura._rows import Block

NOISE_CONSTRAINT = {"noise": ["boolean", Interval(Real, 0, None, closed="neither")]}
FACTORS_CONSTRAINT = {"n_factors": [Interval(Integral, 1, None, closed="left"), AUTO]}
PRIOR_CONSTRAINT = {"prior": [StrOptions(set(PRIORS)), None]}


class GaussianMixture(IterativeMixture, WithCriteria):
    """A Gaussian mixture fitted by maximum likelihood, in the place of scikit-learn's.

    An explicit value of any of scikit-learn's arguments means what it means there.

    Parameters
    ----------
    n_components : K.
    covariance_type : "full", "tied", "diag", "spherical", one of mclust's 14 names from "EII" to
        "VVV", "E" or "V" for one column, or "factor" for many: Σ_k = W_k W_kᵀ + a diagonal.
    n_factors : the columns of W_k. By default, the number that best predicts held-out rows.
    tol : by default, stop on the projected remaining gain. A number stops on the change in the
        mean log-likelihood.
    reg_covar : by default, add nothing, and hold covariances above the data's own resolution.
    max_iter : by default 10,000. Below 20, just those iterations are run, with no search.
    n_init : how many times to run the whole procedure.
    init_params : by default k-means++ and k-means, in coordinates that do not depend on units.
    weights_init, means_init, precisions_init : a start. EM stays with the optimum it leads to.
    warm_start : let `fit` go on from the last fit.
    fixed : any of "weights", "means" and "covariances". They stay at that start, or at the last fit
        under `warm_start`.
    random_state : a seed or a generator.
    verbose, verbose_interval : print the progress, at every so many iterations.
    algorithm : "auto" searches for the best optimum; "em" is textbook EM from one start.
    noise : True adds a uniform component over the bounding box; a number gives its density.
    prior : for few rows. "conjugate" is mclust's default prior; "auto" shrinks each covariance by
        an amount that cross-validation chooses.
    device : a PyTorch device on which to run the passes.
    forgetting_rate : the least share of the running statistics that `partial_fit` gives a batch.
    checkpoint : a file in which to keep progress, so that an interrupted fit can resume.
    weight_type : "frequency" if a weight counts repeats of its row, or "sampling" if it says how
        many people the row stands for. "auto" tells them apart by the weights and the rows.

    Attributes
    ----------
    Beside scikit-learn's:
    mixture_ : the fitted `Mixture`.
    log_likelihood_ : the weighted total, at the returned parameters.
    n_parameters_ : the number of free parameters.
    degenerate_ : (K,), whether each component has collapsed or has too few rows.
    noise_weight_ : with `weights_`, it sums to 1.
    n_factors_, loadings_, uniquenesses_ : q, W (K, d, q) and the diagonal (K, d), for "factor". Its
        `covariances_`, `precisions_` and `precisions_cholesky_` are formed anew on each request.
    classes_ : each component's class name, if `labels` held names; else None.
    weight_type_, notes_ : how the weights were taken, or None; and sentences on what was decided.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> model.weights_.round(2)
    array([0.7, 0.3])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **IterativeMixture._parameter_constraints,
        **NOISE_CONSTRAINT,
        **PRIOR_CONSTRAINT,
        **FACTORS_CONSTRAINT,
        "covariance_type": [StrOptions(set(COVARIANCE_TYPES))],
        "weights_init": ["array-like", None],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
        "fixed": [Iterable],
        "forgetting_rate": [Interval(Real, 0, 1, closed="both")],
    }
    degenerate_: Flags

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int | str = "auto",
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        algorithm: str = "auto",
        noise: bool | float = False,
        prior: str | None = None,
        n_factors: int | str = "auto",
        fixed: str | Iterable[str] = (),
        device: Any = None,
        forgetting_rate: float = 0.0,
        checkpoint: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.algorithm = algorithm
        self.noise = noise
        self.prior = prior
        self.n_factors = n_factors
        self.fixed = fixed
        self.device = device
        self.forgetting_rate = forgetting_rate
        self.checkpoint = checkpoint
        self.weight_type = weight_type

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        classes: Any = None,
        errors: Any = None,
    ) -> Self:
        """One step of online EM on a batch. An unfitted model fits its first batch in full.

        While the stream is short, its rows are kept and searched again for a better optimum.
        `classes` lists the class names, for when the first batch does not show them all.
        Afterwards, `log_likelihood_` and `lower_bound_` are those of this batch.
        """
        if self._result is None:
            data = self._begin_stream(X, sample_weight, labels, errors, classes)
            searches = self.algorithm == self.max_iter == "auto" and not self.forgetting_rate
            searches &= self._start(data.n_columns) is None
            self._stream = online.Stream.after(self.__mixtura_result__(), data, searches)
            return self

        batch, known = self._next_batch(X, sample_weight, labels, errors)
        online.check(known, self._specification(batch.n_columns), batch)
        result = self._continued(known, batch, self.forgetting_rate)
        self.n_iter_, self.lower_bound_ = self.n_iter_ + 1, result.log_likelihood / batch.weight
        self.lower_bounds_.append(self.lower_bound_)
        self._describe(result)
        return self

    def _specification(self, n_columns: int) -> Specification:
        noise = bool(self.noise) if isinstance(self.noise, np.bool_) else self.noise
        fixed = parameter_names("fixed", self.fixed)
        return Specification(
            (self.n_components,),
            (self.covariance_type,),
            None,
            self._ridge,
            noise,
            prior=self.prior,
            n_factors=self._rank,
            fixed=fixed,
            known=self._known(fixed, n_columns) if fixed else Known(),
        )

    def _known(self, fixed: tuple[str, ...], n_columns: int) -> Known:
        warm = self.warm_start and self._result is not None
        start = start_at(self.mixture_) if warm else self._start(n_columns) or Start()
        if absent := [name for name in fixed if getattr(start, name) is None]:
            argument = {"covariances": "precisions"}.get(absent[0], absent[0])
            raise ValueError(
                f"fixed holds the {absent[0]} at their start, so give that as {argument}_init, "
                "or continue a fit with warm_start."
            )
        return Known(**{name: getattr(start, name) for name in fixed})

    @property
    def _rank(self) -> int | None:
        if self.covariance_type != FACTOR:
            return None
        if self.n_factors != "auto":
            return int(self.n_factors)
        return getattr(self, "n_factors_", None) if self.warm_start else None

    def _start(self, n_columns: int, n_components: int | None = None) -> Start | None:
        K, d = n_components or self.n_components, n_columns
        weights, means, precisions = self.weights_init, self.means_init, self.precisions_init
        if weights is None and means is None and precisions is None:
            return None
        if precisions is not None and self.covariance_type == FACTOR:
            raise ValueError("The covariance type 'factor' takes no precisions_init; leave it out.")
        return Start(
            None if weights is None else conventions.checked_weights(weights, K),
            None if means is None else conventions.checked_array("means", means, (K, d)),
            None
            if precisions is None
            else conventions.covariances_from_precisions(precisions, self.covariance_type, K, d),
        )

    @property
    def _initialiser(self) -> str:
        """Weights or precisions without means are meant for the order of scikit-learn's start."""
        partial = self.means_init is None and not (
            self.weights_init is self.precisions_init is None
        )
        return "kmeans" if partial and self.init_params == "auto" else self.init_params

    def _warm_start(self, known: Result) -> Start:
        return start_at(known.mixture)

    def _result_of_attributes(self, known: Result | None, covariances: Matrices) -> Result:
        parameters: dict[str, Any] = {"weights": self.weights_, "means": self.means_}
        parameters |= covariance_arguments(covariances)
        if known is None:
            (K, d), names = np.shape(self.means_), getattr(self, "feature_names_in_", None)
            rank = covariances.rank if isinstance(covariances, LowRank) else None
            specification = replace(self._specification(d), sizes=(K,), noise=False, n_factors=rank)
            return Result.given(Mixture(**parameters, columns=names), specification)
        old = known.mixture
        return known.with_mixture(
            Mixture(**parameters, columns=old.columns, classes=old.classes, noise=old.noise)
        )

    def _initialize(self, X: Any, resp: Floats) -> None:
        """Set the parameters from given responsibilities. This is scikit-learn's hook."""
        data, gamma = Dataset.in_memory(Block(as_floats(X))), resp.T[None].astype(np.float64)
        procedure = Procedure(
            start=self._start(data.n_columns, resp.shape[1]),
            partition=lambda rows, model: statistics_of(rows, model, gamma),
        )
        specification = replace(self._specification(data.n_columns), sizes=resp.shape[1:])
        self._publish(first_estimate(Problem.of([data], specification), procedure))

    def _adopt(self, result: Result) -> None:
        self._stream = None
        super()._adopt(result)

    def _describe(self, result: Result) -> None:
        super()._describe(result)
        weights, classes, K = result.density.estimate.weights[0], result.classes, len(self.means_)
        self.n_parameters_, self.degenerate_ = result.n_parameters, result.degenerate
        self.noise_weight_ = float(weights[K]) if result.box else 0.0
        self.classes_ = classes and np.array(classes + (None,) * (K - len(classes)), dtype=object)

    def _warnings(self, result: Result) -> list[Warning]:
        return [*degeneracy_warnings(result), *super()._warnings(result)]


def estimator_of(result: Result, fitted_like: Any, **settings: Any) -> GaussianMixture:
    """A fitted estimator that holds this result, and knows the columns that another one does."""
    prior, rank = result.specification.prior, result.specification.n_factors or "auto"
    own = {"prior": prior, "n_factors": rank, **result.cell._asdict()}
    estimator = GaussianMixture(**own | settings)
    for name in ("n_features_in_", "feature_names_in_", "_role_columns"):
        if hasattr(fitted_like, name):
            setattr(estimator, name, getattr(fitted_like, name))
    estimator._adopt(replace(result, clusters=None))
    return estimator
