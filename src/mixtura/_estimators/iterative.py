"""What the two replacements for scikit-learn's mixtures share: its arguments and its attributes."""

import copy
import math
from contextlib import nullcontext
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._batch import take
from mixtura._covariance.families import FACTOR
from mixtura._covariance.forms import Dense, Matrices
from mixtura._data.dataset import Dataset
from mixtura._data.weights import WEIGHT_TYPES
from mixtura._em.stopping import MAX_ITER
from mixtura._estimators import conventions
from mixtura._estimators.base import MixtureEstimator, as_random_state, draw_seed
from mixtura._fit.result import Result
from mixtura._fit.single import SingularCovarianceError
from mixtura._fit.specification import Procedure, Start
from mixtura._model.parameters import checked_covariances
from mixtura._parts.factor import Factors
from mixtura._parts.model import Estimate

_MATRICES = ("covariances_", "precisions_", "precisions_cholesky_")
AUTO = StrOptions({"auto"})
SHARED_CONSTRAINTS: dict[str, Any] = {
    "reg_covar": [Interval(Real, 0, None, closed="left"), AUTO],
    "random_state": ["random_state", np.random.Generator],
    "verbose": ["verbose"],
    "weight_type": [StrOptions(set(WEIGHT_TYPES))],
    "device": "no_validation",
    "checkpoint": [str, PathLike, None],
}


class IterativeMixture(MixtureEstimator):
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
    # The attributes that predictions depend on. Users edit them, or set them to restore a model.
    _PARAMETERS: ClassVar[tuple[str, ...]] = (
        "weights_",
        "means_",
        "covariances_",
        "precisions_cholesky_",
        "loadings_",
        "uniquenesses_",
    )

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
    _result: Result | None = None
    _published: dict[str, Any]

    def _current_result(self) -> Result:
        known, published = self._result, getattr(self, "_published", {})
        now = self._parameters
        edited = {name for name in now if not np.array_equal(now[name], published.get(name, ()))}
        if known is not None and not edited:
            return known
        kind = known.cell.covariance_type if known else self.covariance_type
        K, d = np.shape(self.means_)
        # scikit-learn scores by the factors of the precisions, and so do we if those were set.
        if kind == FACTOR:
            covariances = checked_covariances(K, d, None, self.loadings_, self.uniquenesses_)
        elif "precisions_cholesky_" in edited:
            covariances = conventions.covariances_from_factors(
                self.precisions_cholesky_, kind, K, d
            )
        else:
            covariances = conventions.from_compact(self.covariances_, kind, K, d)
        return self._result_of_attributes(
            known if known and known.mixture.means.shape == (K, d) else None, covariances
        )

    @property
    def _parameters(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._PARAMETERS if name in vars(self)}

    def __getattr__(self, name: str) -> Any:
        """The d × d matrices of a factor model are formed only on request."""
        if name not in _MATRICES or "loadings_" not in vars(self):
            return super().__getattribute__(name)
        S = Dense(self.mixture_.covariances.copy())
        if name == "covariances_":
            return S.values
        W, _ = S.whitener()
        return (W.gram() if name == "precisions_" else W.transposed()).values

    def _result_of_attributes(self, known: Result | None, covariances: Matrices) -> Result:
        raise NotImplementedError

    def _start(self, n_columns: int) -> Start | None:
        """The user's own."""
        return None

    def _warm_start(self, known: Result) -> Start:
        raise NotImplementedError

    @property
    def _ridge(self) -> float | None:
        return None if self.reg_covar == "auto" else float(self.reg_covar)

    @property
    def _initialiser(self) -> str:
        return self.init_params

    def _procedure(self, n_columns: int, random_state: Any) -> Procedure:
        textbook, partition = self.algorithm == "em", None
        if (method := self._initialiser) != "auto":
            # scikit-learn's draws come from the state itself, so that a seed gives the same start.
            state, tied = as_random_state(random_state), textbook and self.covariance_type == "tied"
            partition = partial(conventions.initial_statistics, method, state, tied)
            random_state = copy.deepcopy(state)
        options: dict[str, Any] = {
            "seed": draw_seed(random_state),
            "textbook": textbook,
            "tol": None if self.tol == "auto" else self.tol,
            "max_iter": MAX_ITER if self.max_iter == "auto" else self.max_iter,
        }
        if not (self.warm_start and hasattr(self, "converged_")):
            return Procedure(
                n_init=self.n_init, start=self._start(n_columns), partition=partition, **options
            )
        if self.means_.shape != (self.n_components, n_columns):
            raise ValueError(
                "warm_start needs the components and columns of the last fit, "
                f"{self.means_.shape}; set it to False to start anew."
            )
        start = self._warm_start(self.__mixtura_result__())
        return Procedure(start=start, bound_before=self.lower_bound_, **options)

    def _fitted(self, data: Dataset, procedure: Procedure) -> Result:
        def show(task: str, done: int, total: int | None) -> None:
            if done % self.verbose_interval == 0:
                print(f"{task}: {done}")

        try:
            with _progress.listening(show) if self.verbose else nullcontext():
                result = super()._fitted(data, procedure)
        except SingularCovarianceError as error:
            raise ValueError(
                f"{conventions.COLLAPSED} The default reg_covar never fails."
            ) from error
        if self.verbose:
            outcome = "Converged" if result.converged else "Stopped"
            print(f"{outcome} after {len(result.history) - 1} iterations.")
        return result

    def _adopt(self, result: Result) -> None:
        """Set the fitted attributes. As in scikit-learn, a lower bound is that of an E step."""
        self.converged_, self.n_iter_ = result.converged, len(result.history) - 1
        self.lower_bounds_ = (result.history[:-1] / result.bound_scale).tolist()
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -math.inf
        self._describe(result)

    def _describe(self, result: Result) -> None:
        self._publish(result.density.estimate)
        self.log_likelihood_, self._result = result.log_likelihood, result
        self._published = {name: np.array(own) for name, own in self._parameters.items()}

    def _warnings(self, result: Result) -> list[Warning]:
        unfinished = not result.converged and self.max_iter != 0
        return [ConvergenceWarning(conventions.NOT_CONVERGED)] if unfinished else []

    def _set_parameters(self, parameters: tuple[Floats, Floats, Floats, Floats]) -> None:
        self.weights_, self.means_, self.covariances_, self.precisions_cholesky_ = parameters
        factor = self.precisions_cholesky_
        self.precisions_ = (
            factor**2 if self.covariance_type in ("diag", "spherical") else factor @ factor.mT
        )

    def _publish(self, estimate: Estimate) -> None:
        for name in (*_MATRICES, "loadings_", "uniquenesses_", "n_factors_"):  # Of an earlier fit.
            self.__dict__.pop(name, None)
        (parameters,) = take(estimate.parts, 0)
        if isinstance(parameters, Factors):
            self.means_, S = parameters.means.copy(), parameters.covariances.ordered()
            self.weights_, self.n_factors_ = estimate.weights[0, : len(self.means_)].copy(), S.rank
            self.loadings_, self.uniquenesses_ = S.loadings.copy(), S.uniquenesses.copy()
            return
        kind, (means, (covariances, W, _, _)) = self.covariance_type, parameters
        covariances = covariances.plus(covariances.transposed()).scaled(np.array(0.5))
        compact = (
            conventions.to_compact(matrices, kind) for matrices in (covariances, W.transposed())
        )
        self._set_parameters((estimate.weights[0, : len(means)].copy(), means.copy(), *compact))  # type: ignore[arg-type]
