"""Every pair of features gives a fit that has both, or the refusal from the table."""

import inspect
import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from mixtura import BayesianGaussianMixture, GaussianMixture, Mixture, MixtureModel, em_steps
from mixtura._data.dataset import Dataset
from mixtura._fit.specification import Priors, Specification
from mixtura._model.variables import variable_named
from mixtura._refusals import Feature, conflict
from mixtura._rows import Block
from tests.columns import oracle

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")

N, SHARES = 160, np.array([0.55, 0.45])
TYPES = {0: "gaussian", 1: "gaussian", 2: "gaussian", 3: "lognormal", 4: "count"}
FEATURES = (
    *("types", "student", "noise", "factors", "prior", "fixed", "errors", "labels", "weights"),
    *("gaps", "variational", "partial_fit", "em_steps", "device"),
)
# The arguments that ask for a feature. The others are of the rows, or of the call.
ARGUMENTS = {
    "types": {"types": TYPES},
    "student": {"tails": "student"},
    "noise": {"noise": True},
    "factors": {"n_factors": 1},
    "prior": {"prior": "conjugate"},
    "fixed": {"fixed": "weights"},
    "device": {"device": "cpu"},
}


def table(features):
    """The rows, and what else `fit` is told of them."""
    rng, z = np.random.default_rng(0), np.arange(N) % 5 < 2
    X = 4 * z[:, None] + rng.normal(size=(N, 1)) + 0.7 * rng.standard_t(6, (N, 4))
    X = np.column_stack([X[:, :3], np.exp(X[:, 3] / 8), rng.poisson(5 + 4 * z)])
    if "gaps" in features:
        X[np.arange(0, N, 7), np.arange(0, N, 7) % 5] = np.nan
    roles = {
        "errors": ("errors", rng.choice([0.02, 0.05], (N, 1)) * np.ones(5)),
        "labels": ("labels", np.where(np.arange(N) % 8 == 0, z ^ (np.arange(N) == 8), -1)),
        "weights": ("sample_weight", rng.integers(1, 4, N)),
    }
    return X, dict(roles[name] for name in features & roles.keys())


def estimator(features):
    """The estimator that takes these features, or None if none has arguments for them all."""
    options = {key: v for name in features for key, v in ARGUMENTS.get(name, {}).items()}
    family = "factor" if "factors" in features else "full"
    if "variational" in features:
        kind = BayesianGaussianMixture
    elif features & {"types", "student"}:
        kind = MixtureModel
        options = {"types": "gaussian", "tails": "normal", "covariance_types": family} | options
    else:
        kind, options["covariance_type"] = GaussianMixture, family
    takes_them = options.keys() <= inspect.signature(kind).parameters.keys()
    if not takes_them or ("partial_fit" in features and not hasattr(kind, "partial_fit")):
        return None
    if "fixed" in features:
        options |= {"start": start(features)} if kind is MixtureModel else {"weights_init": SHARES}
    return kind(2, random_state=0, **options)


def start(features):
    """A mixture with those of the features that describe one, and with the `SHARES`."""
    own = features & {"types", "student", "factors"}
    saved = oracle.saved_form(estimator(own).fit(table(own)[0]).mixture_)
    return Mixture(**{k: v for k, v in saved.items() if "format" not in k} | {"weights": SHARES})


def run(features):
    """The fitted mixture, and the log-likelihood that is reported for the whole table."""
    X, roles = table(features)
    if "em_steps" in features:
        options = {
            k: v for n in features & {"noise", "prior", "fixed"} for k, v in ARGUMENTS[n].items()
        }
        X = pytest.importorskip("torch").tensor(X) if "device" in features else X
        first, *_, last = em_steps(X, start(features), max_iter=4, **options, **roles)
        assert (first.iteration, first.mixture != last.mixture) == (0, True)
        return last.mixture, last.log_likelihood
    model = estimator(features)
    if "partial_fit" in features:
        model.partial_fit(X[: N // 2], **{name: own[: N // 2] for name, own in roles.items()})
        before = model.mixture_
        assert model.partial_fit(X, **roles).mixture_ != before
    else:
        model.fit(X, **roles)
    assert hasattr(model, "weight_concentration_") == ("variational" in features)
    return model.mixture_, model.log_likelihood_


def check(features):
    """Check the specification of features for which no one call has the arguments."""
    specification = Specification(
        (2,),
        ("factor" if "factors" in features else "full",),
        noise="noise" in features,
        priors=Priors() if "variational" in features else None,
        prior="conjugate" if "prior" in features else None,
        variables=tuple(map(variable_named, TYPES.values())) if "types" in features else None,
        tails="student" if "student" in features else "normal",
        fixed=("weights",) * ("fixed" in features),
        on_device="device" in features,
    )
    calls = (Feature[name.upper()] for name in features & {"partial_fit", "em_steps"})
    specification.refuse_conflicts(Dataset.in_memory(Block(table(features)[0])), *calls)


@pytest.mark.parametrize("pair", [*itertools.combinations(FEATURES, 2)], ids="+".join)
def test_a_pair_is_fitted_or_refused(pair, monkeypatch):
    features, passes = set(pair), []
    if refusal := conflict(*(Feature[n.upper()] for n in pair if n.upper() in Feature.__members__)):
        has_no_call = "em_steps" in pair and features & {"variational", "partial_fit"}
        with pytest.raises(ValueError, match=re.escape(refusal)):
            (check if has_no_call or estimator(features) is None else run)(features)
        return
    if "device" in pair:
        pytest.importorskip("torch")
        from mixtura._sources import device

        on_device = device.sums
        monkeypatch.setattr(device, "sums", lambda *own: passes.append(1) or on_device(*own))

    mixture, log_likelihood = run(features)
    has = {
        "types": mixture.types == TYPES,
        "student": mixture.degrees_of_freedom is not None,
        "noise": mixture.noise is not None,
        "factors": mixture.loadings is not None,
        "fixed": np.allclose(mixture.weights / mixture.weights.sum(), SHARES, atol=1e-12),
        "device": bool(passes),
    }
    assert {name for name in has if has[name]} == features & has.keys()
    if "prior" in pair:
        assert not np.allclose(mixture.covariances, run(features - {"prior"})[0].covariances, 1e-3)

    # The likelihood holds the errors, the labels, the weights and the gaps.
    X, roles = table(features)
    joint = oracle.log_joint(oracle.saved_form(mixture), X, roles.get("errors"))
    labels = roles.get("labels", np.full(N, -1))
    possible = (labels < 0) | (labels == np.arange(len(joint))[:, None])
    each = special.logsumexp(np.where(possible, joint, -np.inf), axis=0)
    assert_allclose(log_likelihood, roles.get("sample_weight", np.ones(N)) @ each)
