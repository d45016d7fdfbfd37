"""The variational estimator."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from mixtura._batch import take
from mixtura._covariance.families import FAMILIES, SCIKIT_LEARN_NAMES
from mixtura._covariance.forms import Matrices, as_stack
from mixtura._estimators import conventions
from mixtura._estimators.iterative import IterativeMixture
from mixtura._fit.result import Result
from mixtura._fit.specification import Priors, Specification, Start
from mixtura._model.density import Density
from mixtura._model.mixture import Mixture, density_of
from mixtura._parts.variational import Hyperparameters, VariationalModel, expected_estimate

_POSITIVE = Interval(Real, 0, None, closed="neither")


class BayesianGaussianMixture(IterativeMixture):
    """A Gaussian mixture fitted by variational Bayes, in the place of scikit-learn's.

    Parameters
    ----------
    n_components : an upper bound on K. Merge and delete moves empty the components that the lower
        bound does not want.
    covariance_type : "full", "tied", "diag" or "spherical".
    weight_concentration_prior_type : "dirichlet_process" or "dirichlet_distribution".
    weight_concentration_prior : by default 1 / K. A lower value favours fewer components.
    mean_prior, mean_precision_prior : the centre of the means, by default that of X, and the number
        of rows that it is worth, by default 1.
    covariance_prior, degrees_of_freedom_prior : of the Wishart prior. By default the covariance of
        X, and its number of columns.
    algorithm : "auto" searches for the best optimum; "em" starts and iterates as scikit-learn does.
    tol, reg_covar, max_iter, n_init, init_params, random_state, warm_start, verbose,
        verbose_interval, device, checkpoint, weight_type : as for `GaussianMixture`.

    Attributes
    ----------
    Beside scikit-learn's:
    mixture_ : the `Mixture` of `weights_`, `means_` and `covariances_`.
    log_likelihood_ : the weighted total under `mixture_`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import BayesianGaussianMixture
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> BayesianGaussianMixture(4, random_state=0).fit(X).weights_.round(1)
    array([0.7, 0.3, 0. , 0. ])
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
    _PARAMETERS = (
        *IterativeMixture._PARAMETERS,
        *("weight_concentration_", "mean_precision_", "degrees_of_freedom_"),
    )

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
        weight_type: str = "auto",
    ) -> None:
        self.weight_type = weight_type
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
    def _initialiser(self) -> str:
        """There is no means_init here, so a shared seed is the only way to share a start."""
        textbook = self.algorithm == "em" and self.init_params == "auto"
        return "kmeans" if textbook else self.init_params

    def _specification(self, n_columns: int) -> Specification:
        mean, scale = self.mean_prior, self.covariance_prior
        priors = Priors(
            self.weight_concentration_prior_type == "dirichlet_process",
            self.weight_concentration_prior,
            self.mean_precision_prior,
            None if mean is None else conventions.checked_array("means", mean, (n_columns,)),
            self.degrees_of_freedom_prior,
            None if scale is None else self._given_scale(n_columns),
        )
        return Specification(
            (self.n_components,), (self.covariance_type,), ridge=self._ridge, priors=priors
        )

    def _given_scale(self, d: int) -> Matrices:
        kind, name = self.covariance_type, f"{self.covariance_type} covariance_prior"
        shape = {"diag": (d,), "spherical": (1,)}.get(kind, (d, d))
        values = conventions.checked_array(name, np.atleast_1d(self.covariance_prior), shape)
        return conventions.checked_positive(name, conventions.from_compact(values, kind, 1, d))

    def _warm_start(self, known: Result) -> Start:
        d, types = known.mixture.n_columns, (known.cell.covariance_type, self.covariance_type)
        if len({FAMILIES[name].form(d) for name in types}) > 1:
            raise ValueError("warm_start needs the covariance type of the last fit.")
        return Start(estimate=known.density.estimate)

    def _result_of_attributes(self, known: Result | None, covariances: Matrices) -> Result:
        """As in scikit-learn, predictions use the expected log joint."""
        names = known.columns if known else getattr(self, "feature_names_in_", None)
        mixture = Mixture(self.weights_, self.means_, as_stack(covariances), columns=names)
        K, d = mixture.means.shape
        model, form = density_of(mixture).model, FAMILIES[self.covariance_type].form(d)
        posterior = Hyperparameters(
            np.array(self.weight_concentration_, float).T,
            np.array(self.mean_precision_, float),
            mixture.means,
            self.degrees_of_freedom_ * np.ones(K),
            form.like(covariances),
        )
        model = replace(model, parts=(replace(model.parts[0], form=form),))  # type: ignore[call-arg]
        origin = known.density.estimate.origin if known else None
        estimate = expected_estimate(take(posterior, None), origin)
        known = known or Result.given(mixture, replace(self._specification(d), sizes=(K,)))
        return known.with_mixture(mixture, Density(model, estimate))

    def _describe(self, result: Result) -> None:
        model, kind = result.fitted_model, self.covariance_type
        evidence = result.density.estimate.origin or result.statistics
        assert isinstance(model, VariationalModel)
        assert evidence is not None
        prior, posterior = model.prior, take(model.posterior(evidence), 0)
        concentration, nu = posterior.concentration, posterior.degrees_of_freedom
        self.weight_concentration_ = (
            tuple(concentration.T) if prior.stick_breaking else concentration
        )
        self.mean_precision_ = posterior.mean_precision
        self.degrees_of_freedom_ = nu[0] if kind == "tied" else nu
        self.weight_concentration_prior_ = prior.concentration
        self.mean_precision_prior_, self.mean_prior_ = prior.mean_precision, prior.mean
        self.degrees_of_freedom_prior_ = prior.degrees_of_freedom
        scale = conventions.to_compact(prior.scale, kind)
        self.covariance_prior_ = scale if kind == "tied" else scale[0]
        super()._describe(result)
