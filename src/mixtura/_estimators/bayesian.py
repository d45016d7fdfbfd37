"""The variational estimator."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from mixtura._arrays import Stack
from mixtura._data.dataset import Dataset
from mixtura._estimators import conventions
from mixtura._estimators.iterative import IterativeMixture
from mixtura._fitting.pruning import VariationalTask, table_moments
from mixtura._fitting.rule import Estimate
from mixtura._fitting.specification import Specification, as_mixture
from mixtura._fitting.stopping import Fit
from mixtura._fitting.task import Task
from mixtura._fitting.variational import Prior, VariationalBayes
from mixtura._kernel.layout import Terms
from mixtura._model.families import FAMILIES, SCIKIT_LEARN_NAMES
from mixtura._model.floor import raise_to_floor
from mixtura._model.mixture import Mixture
from mixtura._model.stacks import diagonal_like, is_diagonal

_POSITIVE = Interval(Real, 0, None, closed="neither")


class BayesianGaussianMixture(IterativeMixture):
    """A Gaussian mixture fitted by variational Bayes. It replaces scikit-learn's.

    `n_components` is an upper bound: merge and delete moves empty the components that the lower
    bound does not want. The priors and their defaults are scikit-learn's, and the other arguments
    are those of `GaussianMixture`. With `algorithm="em"` the default start is scikit-learn's too.

    Attributes
    ----------
    Beside scikit-learn's:
    mixture_ : the `Mixture` of `weights_`, `means_` and `covariances_`.
    log_likelihood_ : the weighted total under `mixture_`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = IterativeMixture._parameter_constraints | {
        "covariance_type": [StrOptions(set(SCIKIT_LEARN_NAMES))],
        "weight_concentration_prior_type": [
            StrOptions({"dirichlet_process", "dirichlet_distribution"})
        ],
        "weight_concentration_prior": [None, _POSITIVE],
        "mean_precision_prior": [None, _POSITIVE],
        "mean_prior": [None, "array-like"],
        "degrees_of_freedom_prior": [None, _POSITIVE],
        "covariance_prior": [None, "array-like", _POSITIVE],
    }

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
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        algorithm: str = "auto",
        device: Any = None,
        checkpoint: Any = None,
    ) -> None:
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.n_components, self.covariance_type = n_components, covariance_type
        self.tol, self.reg_covar, self.max_iter = tol, reg_covar, max_iter
        self.n_init, self.init_params = n_init, init_params
        self.random_state, self.warm_start = random_state, warm_start
        self.verbose, self.verbose_interval = verbose, verbose_interval
        self.algorithm, self.device, self.checkpoint = algorithm, device, checkpoint

    @property
    def mixture_(self) -> Mixture:
        return self._mixture

    def _terms(self) -> Terms:
        """As in scikit-learn, predictions use the expected log joint."""
        return self._estimate.terms

    def _bound_scale(self, data: Dataset) -> float:
        return 1.0

    def _current(self, task: Task) -> Estimate:
        was_diagonal = is_diagonal(self._estimate.covariances)
        if was_diagonal != task.rule.diagonal and task.data.n_columns > 1:
            raise ValueError("warm_start needs the covariance type of the last fit.")
        return self._estimate

    def _attempt(self, task: Task, random_state: np.random.RandomState) -> Fit:
        # There is no means_init here, so a shared seed is the only way to share a start.
        method = "kmeans" if task.textbook and self.init_params == "auto" else self.init_params
        start, rng = self._partition(task, random_state, method)
        if method in conventions.FROM_K_ROWS and task.textbook:
            return task.finish(task.rule.estimate(start))  # Just K rows are the evidence so far.
        return task.solve(start, rng)

    def _task(self, data: Dataset) -> Task:
        if data.n_labelled:
            raise ValueError("BayesianGaussianMixture takes no labels; use GaussianMixture.")
        specification = Specification(
            self.n_components, FAMILIES[self.covariance_type], self._ridge
        )
        specification.check(data)
        stop = self._stop(data, most_tolerance=1e-4 * data.unit)
        rule = self._rule(Task(data, specification, stop))
        return VariationalTask(data, specification, stop, self.algorithm == "em", bayes=rule)

    def _rule(self, task: Task) -> VariationalBayes:
        data, family, d = task.data, task.specification.family, task.data.n_columns
        nu = d if self.degrees_of_freedom_prior is None else self.degrees_of_freedom_prior
        if nu <= d - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, "
                f"but got {nu:.3f}."
            )
        _, (mean,), scatter = table_moments(task)
        if family.shape == "I":
            scatter = np.full_like(scatter, scatter.mean())
        ridge: Stack
        lift: Stack
        if self._ridge is None:  # Nothing is added, except where the whole table is flat.
            ridge = lift = raise_to_floor(scatter, task.inspector.floor)[0] - scatter
        else:
            ridge, lift = diagonal_like(np.full((1, d), self._ridge), scatter), 0 * scatter
        unbiased = scatter * data.weight / max(data.weight - data.unit, data.unit)
        prior = Prior(
            stick_breaking=self.weight_concentration_prior_type == "dirichlet_process",
            concentration=self.weight_concentration_prior or 1 / self.n_components,
            mean_precision=self.mean_precision_prior or 1.0,
            mean=mean
            if self.mean_prior is None
            else conventions.checked_array("means", self.mean_prior, (d,)),
            degrees_of_freedom=nu,
            scale=unbiased + lift if self.covariance_prior is None else self._given_scale(d),
        )
        return VariationalBayes(family, prior, ridge, monotone=not self._ridge)

    def _given_scale(self, d: int) -> Stack:
        kind, name = self.covariance_type, f"{self.covariance_type} covariance_prior"
        shape = {"diag": (d,), "spherical": (1,)}.get(kind, (d, d))
        values = conventions.checked_array(name, np.atleast_1d(self.covariance_prior), shape)
        return conventions.checked_positive(name, conventions.from_compact(values, kind, 1, d))

    def _adopt(self, task: Task, fit: Fit) -> None:
        rule, estimate, kind = task.rule, fit.step.estimate, self.covariance_type
        assert isinstance(rule, VariationalBayes)
        self._record(task, fit)
        self._estimate, self._mixture = estimate, as_mixture(estimate, None, task.data)
        self._publish(estimate)
        self._cautions: list[str] = []
        self.log_likelihood_ = task.data.source.statistics(
            self._mixture._terms, estimate.means[:0], 1
        ).log_likelihood

        prior, posterior = rule.prior, rule.posterior(estimate.origin or fit.step.moments)
        concentration, nu = posterior.concentration, posterior.degrees_of_freedom
        self.weight_concentration_ = tuple(concentration) if prior.stick_breaking else concentration
        self.mean_precision_ = posterior.mean_precision
        self.degrees_of_freedom_ = nu[0] if kind == "tied" else nu
        self.weight_concentration_prior_ = prior.concentration
        self.mean_precision_prior_, self.mean_prior_ = prior.mean_precision, prior.mean
        self.degrees_of_freedom_prior_ = prior.degrees_of_freedom
        scale = conventions.to_compact(prior.scale, kind)
        self.covariance_prior_ = scale if kind == "tied" else scale[0]
