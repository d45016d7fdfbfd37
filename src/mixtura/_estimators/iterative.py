"""What the two replacements for scikit-learn's mixtures share: starts, restarts and reporting."""

import copy
import math
import warnings
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._estimators import conventions
from mixtura._estimators.density import MixtureDensity, draw_seed
from mixtura._fitting.rule import Estimate
from mixtura._fitting.stopping import MAX_ITER, Fit, Stop, StopOnChange, default_tolerance
from mixtura._fitting.task import Task
from mixtura._kernel.block import Block
from mixtura._model.statistics import Moments
from mixtura._model.terms import SingularCovarianceError

AUTO = StrOptions({"auto"})
SHARED_CONSTRAINTS: dict[str, Any] = {
    "reg_covar": [Interval(Real, 0, None, closed="left"), AUTO],
    "random_state": ["random_state", np.random.Generator],
    "verbose": ["verbose"],
    "device": "no_validation",
    "checkpoint": [str, PathLike, None],
}
_MOST_CELLS_FOR_EXACT_START = 1 << 26


class IterativeMixture(MixtureDensity):
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left"), AUTO],
        "max_iter": [Interval(Integral, 0, None, closed="left"), AUTO],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "init_params": [StrOptions({"auto", *conventions.INITIALISERS})],
        "warm_start": ["boolean"],
        "verbose_interval": [Interval(Integral, 1, None, closed="left")],
        "algorithm": [StrOptions({"auto", "em"})],
    }
    n_components: int
    covariance_type: str
    tol: Any
    reg_covar: Any
    max_iter: Any
    n_init: int
    init_params: str
    warm_start: bool
    verbose: int
    verbose_interval: int
    algorithm: str
    lower_bound_: float
    means_: Floats

    def _task(self, data: Dataset) -> Task:
        raise NotImplementedError

    def _adopt(self, task: Task, fit: Fit) -> None:
        """Set the fitted attributes."""
        raise NotImplementedError

    def _current(self, task: Task) -> Estimate:
        """The fitted parameters, as a start."""
        raise NotImplementedError

    def _bound_scale(self, data: Dataset) -> float:
        """The objective divided by this is `lower_bound_`, to which `tol` applies."""
        raise NotImplementedError

    def _attempt(self, task: Task, random_state: np.random.RandomState) -> Fit:
        return task.solve(*self._partition(task, random_state, self.init_params))

    @property
    def _ridge(self) -> float | None:
        return None if self.reg_covar == "auto" else float(self.reg_covar)

    @property
    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "converged_")

    def _stop(self, data: Dataset, most_tolerance: float = math.inf) -> Stop:
        max_iter = MAX_ITER if self.max_iter == "auto" else self.max_iter
        if self.tol == "auto":
            return Stop(min(default_tolerance(data), most_tolerance), max_iter)
        scale = self._bound_scale(data)
        before = self.lower_bound_ * scale if self._continues else -math.inf
        return StopOnChange(self.tol * scale, max_iter, before=before)

    def _fit(self, data: Dataset, random_state: np.random.RandomState) -> None:
        task = self._task(data)
        try:
            with self._printing():
                fit = (
                    self._resume(task, random_state)
                    if self._continues
                    else self._best(task, random_state)
                )
        except SingularCovarianceError as error:
            raise ValueError(
                f"{conventions.COLLAPSED} The default reg_covar never fails."
            ) from error
        self._adopt(task, fit)
        if not fit.converged and self.max_iter != 0:
            warnings.warn(conventions.NOT_CONVERGED, ConvergenceWarning, stacklevel=4)

    def _resume(self, task: Task, random_state: np.random.RandomState) -> Fit:
        if self.means_.shape != (self.n_components, task.data.n_columns):
            raise ValueError(
                "warm_start needs the components and columns of the last fit, "
                f"{self.means_.shape}; set it to False to start anew."
            )
        return task.resume(self._current(task), np.random.default_rng(draw_seed(random_state)))

    def _best(self, task: Task, random_state: np.random.RandomState) -> Fit:
        def rank(fit: Fit) -> float:
            if task.textbook or not fit.converged:
                return fit.history[-2:][0]  # The lower bound, as scikit-learn ranks them.
            return task.merit(fit) if task.n_degenerate(fit.step) else fit.step.objective

        return max((self._attempt(task, random_state) for _ in range(self.n_init)), key=rank)

    def _partition(
        self, task: Task, random_state: np.random.RandomState, method: str
    ) -> tuple[Moments, np.random.Generator]:
        """The first partition, and the generator for whatever follows."""
        if method == "auto":
            rng = np.random.default_rng(draw_seed(random_state))
            return task.first_partition(rng), rng
        rng = np.random.default_rng(draw_seed(copy.deepcopy(random_state)))
        small = task.data.n_rows * task.data.n_columns <= _MOST_CELLS_FOR_EXACT_START
        rows = task.data.all_rows() if small else task.sample.block
        rows = Block(task.sample.filled(rows.X), rows.weights, rows.labels)
        moments = conventions.initial_moments(
            method, rows, self.n_components, task.rule.diagonal, random_state
        )
        if task.textbook and self.covariance_type == "tied" and method in conventions.FROM_K_ROWS:
            moments = conventions.with_tied_scatter(moments, rows.X)
        return task.with_noise(moments), rng

    def _record(self, task: Task, fit: Fit) -> None:
        """As in scikit-learn, a lower bound is that of the E step of its iteration."""
        self.converged_, self.n_iter_ = fit.converged, len(fit.history) - 1
        self.lower_bounds_ = [value / self._bound_scale(task.data) for value in fit.history[:-1]]
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -math.inf
        self._trace = (*fit.approach, *fit.history)
        if self.verbose:
            print(f"{'Converged' if fit.converged else 'Stopped'} after {self.n_iter_} iterations.")

    def _printing(self) -> AbstractContextManager[None]:
        def show(task: str, done: int, total: int | None) -> None:
            if done % self.verbose_interval == 0:
                print(f"{task}: {done}")

        return _progress.listening(show) if self.verbose else nullcontext()

    def _set_parameters(self, parameters: tuple[Floats, Floats, Floats, Floats]) -> None:
        self.weights_, self.means_, self.covariances_, self.precisions_cholesky_ = parameters
        factor = self.precisions_cholesky_
        self.precisions_ = (
            factor**2 if self.covariance_type in ("diag", "spherical") else factor @ factor.mT
        )

    def _publish(self, estimate: Estimate) -> None:
        kind, W = self.covariance_type, estimate.terms.whiteners
        self._set_parameters(
            (
                estimate.weights[: len(estimate.means)].copy(),
                estimate.means.copy(),
                conventions.to_compact(estimate.covariances, kind),
                conventions.to_compact(W if W.shape[1] == 1 else W.mT, kind),
            )
        )
