"""The density of a mixture's saved form, by SciPy alone."""

import json
import tempfile
from pathlib import Path

import numpy as np
from scipy import special, stats


def saved_form(mixture):
    with tempfile.TemporaryDirectory() as folder:
        mixture.save(path := Path(folder, "model.json"))
        return json.loads(path.read_bytes())


def column_log_density(entry, x):
    """(K, n), with 0 for a gap. A named level is given by its place."""
    p = {name: np.array(v)[:, None] for name, v in entry.items() if name in PER_COMPONENT}
    kind, gaps = (entry["type"], entry["distribution"]), np.isnan(x)
    x = np.where(gaps, np.nanmin(x), x)
    if "levels" in entry:
        named = isinstance(entry["levels"][0], str)
        places = x.astype(int) if named else np.searchsorted(entry["levels"], x)
        found = np.log(level_probabilities(entry))[:, places]
    elif entry["type"] == "count":
        counts = (
            stats.nbinom(p["shape"], p["shape"] / (p["shape"] + p["mean"]))
            if "shape" in p
            else stats.poisson(p["mean"])
        )
        found = np.log1p(-p.get("zero", 0)) + counts.logpmf(x)
        if "zero" in p:
            found = np.where(x == 0, np.logaddexp(np.log(p["zero"]), found), found)
    elif entry["type"] == "bounded":
        low, high = entry["bounds"]
        found = stats.beta.logpdf(x, p["alpha"], p["beta"], low, high - low)
    elif entry["type"] == "histogram":
        shares = entry.get("shares") or level_probabilities(entry)
        laws = (stats.rv_histogram((own, entry["edges"]), density=False) for own in shares)
        found = np.log(0.999) + np.array([law.logpdf(x) for law in laws])
    elif kind == ("gaussian", "normal"):
        found = stats.norm.logpdf(x, p["mean"], np.sqrt(p["variance"]))
    elif kind == ("lognormal", "lognormal"):
        found = stats.lognorm.logpdf(x, np.sqrt(p["variance"]), scale=np.exp(p["mean"]))
    elif entry["type"] == "circular":
        turn = 2 * np.pi / entry["period"]
        found = stats.vonmises.logpdf(turn * x, p["concentration"], turn * p["mean"]) + np.log(turn)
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


PER_COMPONENT = ("mean", "variance", "shape", "zero", "log_mean", "log_variance", "concentration")
PER_COMPONENT += ("alpha", "beta", "location", "spread")


def level_probabilities(entry):
    if "thresholds" not in entry:
        return entry["probabilities"]
    edges = np.array([-np.inf, *entry["thresholds"][0], np.inf])[:, None]
    return np.diff(stats.norm.cdf(edges, entry["location"], entry["spread"]), axis=0).T + 1e-12


def covariances(saved):
    """(K, d, d), of the correlated columns."""
    if "loadings" in saved:
        W = np.array(saved["loadings"])
        return W @ W.mT + [np.diag(psi) for psi in saved["uniquenesses"]]
    return np.array([np.diag(S[0]) if len(S) == 1 else S for S in saved["covariances"]])


def joint_log_density(saved, Y, errors=None):
    found, degrees = np.zeros((len(saved["weights"]), len(Y))), saved.get("degrees_of_freedom")
    kinds = np.column_stack([~np.isnan(Y), np.zeros(Y.shape) if errors is None else errors])
    for kind in np.unique(kinds, axis=0):
        rows, (seen, sigma) = (kinds == kind).all(axis=1), np.split(kind, 2)
        seen = seen > 0
        for k, S in enumerate(covariances(saved) + np.diag(sigma**2) if seen.any() else ()):
            own = np.array(saved["means"][k])[seen], S[seen][:, seen]
            law = (
                stats.multivariate_t(*own, degrees) if degrees else stats.multivariate_normal(*own)
            )
            found[k, rows] = law.logpdf(Y[rows][:, seen])
    return found


def noise_log_density(entry, low, high, x):
    if "levels" in entry:
        density = 1 / len(entry["levels"])
    elif entry["type"] == "count":
        density = 1 / (high - low + 1)
    elif entry["type"] == "circular":
        density = 1 / entry["period"]
    elif entry["type"] == "lognormal":
        density = 1 / (x * np.log(high / low))
    else:
        piles = [0] if entry["type"] == "hurdle" else entry.get("limits", [])
        piles = [pile for pile in piles if pile is not None]
        density = np.where(np.isin(x, piles), 1, 1 / (high - low)) / (len(piles) + 1)
    return np.where(np.isnan(x), 0, np.log(density))


def log_joint(saved, X, errors=None):
    """(states, n)"""
    entries = saved.get("variables") or [{"type": "gaussian"}] * X.shape[1]
    types = np.array([entry["type"] for entry in entries])
    joint = np.isin(types, ["gaussian", "lognormal"]) & ["shared" not in own for own in entries]
    logged = joint & (types == "lognormal")
    given_z = sum(column_log_density(entries[j], X[:, j]) for j in np.flatnonzero(~joint))
    if joint.any():
        Y = X.copy()
        Y[:, logged] = np.log(X[:, logged])
        jacobian = np.nansum(Y[:, logged], axis=1)
        given_z = given_z + joint_log_density(saved, Y[:, joint], errors) - jacobian
    found = given_z + np.log(saved["weights"])[:, None]
    if noise := saved["noise"]:
        stray = sum(map(noise_log_density, entries, noise["low"], noise["high"], X.T))
        found = np.vstack([found, stray + np.log(noise["weight"])])
    return found


def log_density(saved, X):
    return special.logsumexp(log_joint(saved, X), axis=0)
