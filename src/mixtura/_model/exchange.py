"""Between the arguments of a `Mixture` and scikit-learn's own estimators.

scikit-learn is imported only inside the calls, since it takes a second to load.
"""

import math
import warnings
from typing import Any

import numpy as np

from mixtura._covariance.compact import covariances_from_factors, from_compact, to_compact
from mixtura._covariance.forms import Dense, Diagonal, Matrices, as_stack, from_stack


def to_sklearn(arguments: dict[str, Any]) -> Any:
    """A fitted `GaussianMixture` of the simplest covariance type that holds these covariances."""
    from sklearn.mixture import GaussianMixture

    _check_convertible(arguments)
    covariances, (K, d) = _covariances(arguments), arguments["means"].shape
    kind = _simplest_type(covariances)
    whiteners, _ = covariances.whitener()

    estimator = GaussianMixture(K, covariance_type=kind)
    estimator.weights_, estimator.means_ = arguments["weights"].copy(), arguments["means"].copy()
    estimator.covariances_ = to_compact(covariances, kind)
    estimator.precisions_cholesky_ = to_compact(whiteners.transposed(), kind)
    estimator.precisions_ = to_compact(whiteners.gram(), kind)
    estimator.n_features_in_ = d
    if arguments["columns"]:
        estimator.feature_names_in_ = np.array(arguments["columns"], dtype=object)
    # With these, warm_start=True goes on from the parameters above.
    estimator.converged_, estimator.n_iter_ = True, 0
    estimator.lower_bound_, estimator.lower_bounds_ = -math.inf, []
    return estimator


def from_sklearn(estimator: Any) -> dict[str, Any]:
    """The arguments of the `Mixture` that a fitted estimator of `sklearn.mixture` describes."""
    from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
    from sklearn.utils.validation import check_is_fitted

    if not isinstance(estimator, GaussianMixture | BayesianGaussianMixture):
        raise TypeError(
            "from_sklearn takes a fitted GaussianMixture or BayesianGaussianMixture from "
            f"sklearn.mixture, not {type(estimator).__module__}.{type(estimator).__name__}. Of a "
            "Pipeline, pass the last step. An estimator of mixtura's has its Mixture in mixture_."
        )
    check_is_fitted(estimator, ["weights_", "means_", "precisions_cholesky_"])
    if isinstance(estimator, BayesianGaussianMixture):
        warnings.warn(
            "This is the mixture of weights_, means_ and covariances_. Its scores differ from the "
            "estimator's, since those of a variational fit are expected values and no density.",
            stacklevel=3,
        )
    return {
        "weights": estimator.weights_,
        "means": estimator.means_,
        "covariances": as_stack(_scoring_covariances(estimator)),
        "columns": getattr(estimator, "feature_names_in_", None),
    }


def _check_convertible(arguments: dict[str, Any]) -> None:
    if arguments["noise"]:
        raise ValueError(
            "scikit-learn has no noise component, so it cannot hold this mixture. Fit without "
            "noise, or deploy the file that Mixture.save writes."
        )
    if "variables" in arguments:
        raise ValueError(
            "scikit-learn holds only Gaussian mixtures, but this one has other column types or "
            "Student's tails; fit with types='gaussian' and tails='normal', or use save and load."
        )


def _covariances(arguments: dict[str, Any]) -> Matrices:
    if (W := arguments.get("loadings")) is None:
        return from_stack(arguments["covariances"])
    return Dense(W @ W.mT).plus(Dense.of_diagonal(arguments["uniquenesses"]))


def _simplest_type(covariances: Matrices) -> str:
    """Return the simplest covariance type that holds them, or "full" where types coincide."""
    (values,), (K, d) = covariances, covariances.diagonal.shape
    if isinstance(covariances, Diagonal) and d > 1:
        return "spherical" if (values == values[:, :1]).all() else "diag"
    return "tied" if K > 1 and (values == values[0]).all() else "full"


def _scoring_covariances(estimator: Any) -> Matrices:
    """Return the covariances that `precisions_cholesky_` implies, by which scikit-learn scores.

    Where `covariances_` agree with it, they are taken as they are, without a new rounding error.
    """
    layout = estimator.covariance_type, *np.shape(estimator.means_)
    implied = covariances_from_factors(estimator.precisions_cholesky_, *layout)
    if not hasattr(estimator, "covariances_"):
        return implied
    stated = from_compact(estimator.covariances_, *layout)
    (scales,) = implied.outer(np.sqrt(implied.diagonal))
    return stated if (np.abs(stated.values - implied.values) <= 1e-12 * scales).all() else implied
