"""The density of a typed mixture's saved form, by SciPy alone."""

import numpy as np
from scipy import special, stats


def column_log_density(entry, x):
    """(K, n), with 0 for a gap. A named level is given by its place."""
    p = {name: np.array(v)[:, None] for name, v in entry.items() if name in PER_COMPONENT}
    kind, gaps = (entry["type"], entry["distribution"]), np.isnan(x)
    x = np.where(gaps, np.nanmin(x), x)
    if "levels" in entry:
        named = isinstance(entry["levels"][0], str)
        places = x.astype(int) if named else np.searchsorted(entry["levels"], x)
        found = np.log(entry["probabilities"])[:, places]
    elif kind == ("count", "Poisson"):
        found = stats.poisson.logpmf(x, p["mean"])
    elif kind == ("count", "negative binomial"):
        found = stats.nbinom.logpmf(x, p["shape"], p["shape"] / (p["shape"] + p["mean"]))
    elif entry["type"] == "hurdle":
        amounts = (
            stats.gamma(p["shape"], scale=p["mean"] / p["shape"])
            if "shape" in p
            else stats.lognorm(np.sqrt(p["log_variance"]), scale=np.exp(p["log_mean"]))
        )
        found = np.where(x == 0, np.log(p["zero"]), np.log1p(-p["zero"]) + amounts.logpdf(x))
    else:
        sigma, half = np.sqrt(p["variance"]), entry["step"] / 2
        true = (
            stats.lognorm(sigma, scale=np.exp(p["mean"]))
            if entry["distribution"] == "lognormal"
            else stats.norm(p["mean"], sigma)
        )
        low, high = (np.nan if end is None else end for end in entry["limits"])
        tails = true.logcdf(low + half), true.logsf(high - half)
        found = np.select([x <= low, x >= high], tails, true.logpdf(x))
    return np.where(gaps, 0, found)


PER_COMPONENT = ("mean", "variance", "shape", "zero", "log_mean", "log_variance")


def joint_log_density(saved, Y):
    found, degrees = np.zeros((len(saved["weights"]), len(Y))), saved.get("degrees_of_freedom")
    for seen in np.unique(~np.isnan(Y), axis=0):
        rows = (~np.isnan(Y) == seen).all(axis=1)
        for k, (mean, S) in enumerate(zip(saved["means"], saved["covariances"], strict=True)):
            if seen.any():
                S = np.reshape(S, (-1, len(mean)))
                own = np.array(mean)[seen], (np.diag(S[0]) if len(S) == 1 else S)[seen][:, seen]
                law = (
                    stats.multivariate_t(*own, degrees)
                    if degrees
                    else stats.multivariate_normal(*own)
                )
                found[k, rows] = law.logpdf(Y[rows][:, seen])
    return found


def log_density(saved, X):
    types = np.array([entry["type"] for entry in saved["variables"]])
    logged, joint = types == "lognormal", np.isin(types, ["gaussian", "lognormal"])
    given_z = sum(
        column_log_density(saved["variables"][j], X[:, j]) for j in np.flatnonzero(~joint)
    )
    if joint.any():
        Y = X.copy()
        Y[:, logged] = np.log(X[:, logged])
        given_z = given_z + joint_log_density(saved, Y[:, joint]) - np.nansum(Y[:, logged], axis=1)
    return special.logsumexp(given_z, axis=0, b=np.array(saved["weights"])[:, None])
