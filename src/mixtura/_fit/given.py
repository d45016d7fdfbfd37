"""A fit that starts at a given mixture, and so has its types, tails, factors and noise."""

from dataclasses import replace

import numpy as np

from mixtura._batch import take
from mixtura._covariance.families import FACTOR
from mixtura._data.dataset import Dataset
from mixtura._fit.specification import Specification, Start
from mixtura._fit.typing import scaled
from mixtura._model.mixture import Mixture, emissions_of
from mixtura._model.noise import rescaled
from mixtura._model.variables import logged_columns
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.held import Known
from mixtura._parts.model import Estimate
from mixtura._search.policy import NOISE_SHARE


def starting_at(
    mixture: Mixture, data: Dataset, asked: Specification
) -> tuple[Specification, Start]:
    """Return the specification of the mixture's own model, and the start at its parameters.

    `asked` gives the rest: what is fixed, a prior, more noise, and at most one covariance type.
    """
    emissions, loadings = emissions_of(mixture), mixture.loadings
    (family, *others) = asked.covariance_types or ("full" if loadings is None else FACTOR,)
    if others:
        raise ValueError("A fit from a start has one covariance type; name one, or none.")
    if family == FACTOR and loadings is None:
        raise ValueError("The covariance type 'factor' needs a start that has factors.")
    variables = scaled(data, emissions.variables)
    specification = replace(
        asked,
        sizes=(mixture.n_components,),
        covariance_types=(family,),
        criterion=None,
        noise=asked.noise or rescaled(mixture.noise, logged_columns(variables), np.log) or False,
        variables=tuple(replace(own, reason="it is that of the start") for own in variables),
        tails="student" if mixture.degrees_of_freedom else "normal",
        tails_reason="they are those of the start",
        n_factors=loadings.shape[2] if loadings is not None and family == FACTOR else None,
    )
    (cell,) = (fitted := specification.in_logarithms()).cells(data.n_columns)
    form = fitted.family(cell, data.n_columns).form(len(emissions.joint_columns))
    parts = emissions.as_batch(None if family == FACTOR else Gaussian((), form))

    weights = mixture.weights / mixture.weights.sum()
    if specification.noise:
        share = (mixture.noise and mixture.noise.weight) or NOISE_SHARE
        weights = np.append((1 - share) * weights, share)
    known = _known(mixture, asked.fixed)
    start = Start(estimate=Estimate.of(weights[None], parts))
    return replace(specification.of_cell(cell), known=known), start


def _known(mixture: Mixture, fixed: tuple[str, ...]) -> Known:
    emissions = emissions_of(mixture)
    joint, parts = emissions.correlated, take(emissions.as_batch(), 0)
    values = Known(
        mixture.weights,
        joint.means if joint else None,
        joint.matrices if joint else None,
        parts[bool(joint) :] or None,
    )
    if absent := [name for name in fixed if getattr(values, name) is None]:
        raise ValueError(
            f"fixed names {absent[0]!r}, but the start has no such parameters: 'means' and "
            "'covariances' are of Gaussian and lognormal columns, and 'independent' of others."
        )
    return Known(**{name: getattr(values, name) for name in fixed})
