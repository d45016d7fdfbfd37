"""The maximum-likelihood estimator."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from mixtura._arrays import Flags, Floats, Stack
from mixtura._data.dataset import Dataset
from mixtura._data.labels import classes_among
from mixtura._estimators import conventions
from mixtura._estimators.density import MixtureDensity, draw_seed
from mixtura._estimators.iterative import IterativeMixture
from mixtura._fitting import online, starts
from mixtura._fitting.degeneracy import DegenerateFitWarning, Inspector
from mixtura._fitting.loop import Step
from mixtura._fitting.rule import Estimate
from mixtura._fitting.specification import Specification, as_mixture
from mixtura._fitting.stopping import Fit
from mixtura._fitting.task import Task
from mixtura._inputs import as_floats
from mixtura._kernel.block import Block
from mixtura._kernel.threads import thread_pool
from mixtura._model.families import FAMILIES, family_named
from mixtura._model.mixture import Mixture
from mixtura._model.stacks import in_form
from mixtura._model.statistics import Moments
from mixtura._wording import listed

NOISE_CONSTRAINT = {"noise": ["boolean", Interval(Real, 0, None, closed="neither")]}


class WithCriteria(MixtureDensity):
    """Information criteria. Smaller is better; n is the total weight."""

    def _n_parameters(self) -> int:
        raise NotImplementedError

    def bic(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """−2 log L + p log n."""
        return self._criteria(X, sample_weight, labels, self._n_parameters()).bic

    def aic(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """−2 log L + 2 p."""
        return self._criteria(X, sample_weight, labels, self._n_parameters()).aic

    def icl(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """The BIC plus twice the entropy of the responsibilities. It favours separated groups."""
        return self._criteria(X, sample_weight, labels, self._n_parameters()).icl


class GaussianMixture(IterativeMixture, WithCriteria):
    """A Gaussian mixture fitted by maximum likelihood. It replaces scikit-learn's.

    An explicit value of any of scikit-learn's arguments means what it means there.

    Parameters
    ----------
    n_components : K.
    covariance_type : "full", "tied", "diag", "spherical", one of mclust's 14 names from "EII" to
        "VVV", or "E" or "V" for one column.
    tol : by default, stop on the projected remaining gain. A number stops on the change in the
        mean log-likelihood.
    reg_covar : by default, add nothing, and hold covariances above the data's own resolution.
    max_iter : by default 10,000. Below 20, just those iterations are run, with no search.
    n_init : how many times to run the whole procedure.
    init_params : by default k-means++ and k-means, in coordinates that do not depend on units.
    weights_init, means_init, precisions_init : a start. EM stays with the optimum it leads to.
    algorithm : "auto" searches for the best optimum; "em" is textbook EM from one start.
    noise : True adds a uniform component over the bounding box; a number gives its density.
    device : a PyTorch device on which to run the passes.
    forgetting_rate : the least share of the running statistics that `partial_fit` gives a batch.
    checkpoint : a file in which to keep progress, so that an interrupted fit can resume.

    Attributes
    ----------
    Beside scikit-learn's:
    mixture_ : the fitted `Mixture`.
    log_likelihood_ : the weighted total, at the returned parameters.
    n_parameters_ : the number of free parameters.
    degenerate_ : (K,), whether each component has collapsed or has too few rows.
    noise_weight_ : with `weights_`, it sums to 1.
    classes_ : each component's class name, if `labels` held names; else None.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **IterativeMixture._parameter_constraints,
        **NOISE_CONSTRAINT,
        "covariance_type": [StrOptions(set(FAMILIES))],
        "weights_init": ["array-like", None],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
        "forgetting_rate": [Interval(Real, 0, 1, closed="both")],
    }
    degenerate_: Flags
    _stream: online.Stream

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
        device: Any = None,
        forgetting_rate: float = 0.0,
        checkpoint: Any = None,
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
        self.device = device
        self.forgetting_rate = forgetting_rate
        self.checkpoint = checkpoint

    @property
    def mixture_(self) -> Mixture:
        """The fitted distribution. It follows any change to the fitted parameters."""
        known: Mixture | None = getattr(self, "_mixture", None)
        weights, means, shape = self.weights_, self.means_, np.shape(self.means_)
        kind = getattr(self, "_fitted_type", self.covariance_type)
        stack = conventions.from_compact(self.covariances_, kind, *shape)
        if known is None or known.means.shape != shape:
            return Mixture(weights, means, stack)
        now = weights, means, stack
        then = known.weights, known.means, in_form(known._stack, stack.shape[1] == 1)
        if all(map(np.array_equal, now, then)):
            return known
        return Mixture(*now, columns=known.columns, classes=known.classes, noise=known.noise)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        classes: Any = None,
    ) -> Self:
        """One step of online EM on a batch. An unfitted model fits its first batch in full.

        While the stream is short, its rows are kept and searched again for a better optimum.
        `classes` lists the class names, for when the first batch does not show them all.
        Afterwards, `log_likelihood_` and `lower_bound_` are those of this batch.
        """
        self._validate_params()
        if not hasattr(self, "_stream"):
            names = None if classes is None else classes_among(np.asarray(classes).tolist())
            with self._fitting(self._open(X, sample_weight, labels, True, names)) as (data, seed):
                self._fit(data, seed)
            start = self.weights_init, self.means_init, self.precisions_init
            searches = self.algorithm == self.max_iter == "auto" and all(p is None for p in start)
            if searches and not self.forgetting_rate:
                self._stream = self._stream.warming_up(data)
            return self

        opened, known = self._open_fitted(X, sample_weight, labels), self.mixture_
        batch = Dataset.of(opened.source, known.columns, opened.classes, partial=True)
        online.check(self._stream, self._specification(batch.n_columns), known, batch)
        with thread_pool():
            self._stream, step = online.update(self._stream, known, batch, self.forgetting_rate)
        self.n_iter_, self.lower_bound_ = self.n_iter_ + 1, step.objective / batch.weight
        self.lower_bounds_.append(self.lower_bound_)
        degenerate_before = self.degenerate_
        self._describe(step, batch, self._stream.inspector)
        if (self.degenerate_ & ~degenerate_before).any():
            self._warn_of_degeneracy(stacklevel=3)
        return self

    def _n_parameters(self) -> int:
        check_is_fitted(self)
        K, d = np.shape(self.means_)
        return replace(self._specification(d), n_components=K).n_parameters(d)

    def _specification(self, d: int) -> Specification:
        noise = bool(self.noise) if isinstance(self.noise, np.bool_) else self.noise
        return Specification(
            self.n_components, family_named(self.covariance_type, d), self._ridge, noise
        )

    def _task(self, data: Dataset) -> Task:
        specification = self._specification(data.n_columns)
        specification.check(data)
        return Task(data, specification, self._stop(data), textbook=self.algorithm == "em")

    def _bound_scale(self, data: Dataset) -> float:
        return data.weight

    def _current(self, task: Task) -> Estimate:
        return task.starting_at(self.mixture_)

    def _attempt(self, task: Task, random_state: np.random.RandomState) -> Fit:
        K, d = self.n_components, task.data.n_columns
        weights, means, covariances = given = self._given(K, d)
        if all(part is None for part in given):
            return super()._attempt(task, random_state)
        if weights is not None and means is not None and covariances is not None:
            start = task.given(weights, means, covariances)
        elif means is not None and self.init_params == "auto":
            partition = starts.around(
                task.sample, means, starts.standardised(task.sample), task.rule.diagonal
            )
            start = self._completed(task, task.with_noise(partition))
        else:
            start = self._completed(task, self._partition(task, random_state, self.init_params)[0])
        return task.resume(
            start, np.random.default_rng(0 if task.textbook else draw_seed(random_state))
        )

    def _given(self, K: int, d: int) -> tuple[Floats | None, Floats | None, Stack | None]:
        """The weights, means and covariances of the user's start."""
        weights, means, precisions = self.weights_init, self.means_init, self.precisions_init
        return (
            None if weights is None else conventions.checked_weights(weights, K),
            None if means is None else conventions.checked_array("means", means, (K, d)),
            None
            if precisions is None
            else conventions.covariances_from_precisions(precisions, self.covariance_type, K, d),
        )

    def _completed(self, task: Task, partition: Moments) -> Estimate:
        """The user's start, with what it lacks taken from a partition."""
        rest, (K, d) = task.scaled_up(partition), partition.means.shape
        found = rest.weights[:K], rest.means, rest.covariances
        weights, means, covariances = (
            b if a is None else a for a, b in zip(self._given(K, d), found, strict=True)
        )
        return task.given(weights, means, covariances)

    def _initialize(self, X: Any, resp: Floats) -> None:
        """scikit-learn's hook for setting the parameters from one's own responsibilities."""
        task = self._task(Dataset.in_memory(Block(as_floats(X))))
        self._publish(
            self._completed(
                task, Moments.of(as_floats(X), resp.astype(np.float64), task.rule.diagonal)
            )
        )

    def _adopt(self, task: Task, fit: Fit) -> None:
        self._record(task, fit)
        self._stream = online.Stream.after(task, fit.step)
        self._describe(fit.step, task.data, task.inspector)
        if self._cautions:
            self._warn_of_degeneracy(stacklevel=6)

    def _describe(self, step: Step, data: Dataset, inspector: Inspector) -> None:
        self._mixture = as_mixture(step.estimate, self._stream.rule.noise, data)
        self._fitted_type = self.covariance_type
        self._publish(step.estimate._replace(covariances=self._mixture._stack))
        self.log_likelihood_, self.n_parameters_ = step.log_likelihood, self._n_parameters()
        self.noise_weight_ = self._mixture.noise.weight if self._mixture.noise else 0.0
        self.classes_ = self._mixture.classes and np.array(self._mixture.classes, dtype=object)
        self.degenerate_ = inspector.degenerate(step)

        causes = [
            f"component {k} {cause}" for k, cause in inspector.causes(step, data.columns).items()
        ]
        self._cautions = [f"The fit is degenerate: {listed(causes, 4, '; ')}."] if causes else []

    def _warn_of_degeneracy(self, stacklevel: int) -> None:
        advice = "Try fewer components, a simpler covariance type, or noise for stray rows."
        warnings.warn(f"{self._cautions[0]} {advice}", DegenerateFitWarning, stacklevel=stacklevel)
