"""scikit-learn's default priors for variational Bayes, which come from the whole table."""

from dataclasses import fields, replace

import numpy as np

from mixtura._batch import take
from mixtura._covariance.floor import raise_to_floor
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._fit.conjugate import table_moments
from mixtura._fit.specification import Specification
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Model
from mixtura._parts.variational import Prior, VariationalModel
from mixtura._search.degeneracy import variance_floor


def variational_model(
    data: Dataset, sample: Sample, plain: Model, specification: Specification
) -> VariationalModel:
    (part,), given, d = plain.parts, specification.priors, data.n_columns
    assert given is not None
    assert isinstance(part, Gaussian)
    assert part.constraints is not None
    nu = d if given.degrees_of_freedom is None else given.degrees_of_freedom
    if nu <= d - 1:
        raise ValueError(
            f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, "
            f"but got {nu:.3f}."
        )

    (family,), floor = (
        part.constraints.families,
        variance_floor(sample.resolution, part.constraints, plain.tables),
    )
    bounded = replace(plain, parts=(replace(part, floor=floor),))
    mean, S = take(table_moments([data], sample, bounded), 0)
    if family.shape == "I":
        S = S.of_diagonal(np.full_like(mean, S.diagonal.mean()))
    unbiased = S.scaled(np.array(data.weight / max(data.weight - data.unit, data.unit)))
    if specification.ridge is None:  # Nothing is added, except where the whole table is flat.
        ridge = part.form(raise_to_floor(S, floor[0]).matrices.values - S.values)
        unbiased = unbiased.plus(ridge)
    else:
        ridge = part.form.of_diagonal(np.full(d, specification.ridge))
    prior = Prior(
        given.stick_breaking,
        given.concentration or 1 / plain.K,
        given.mean_precision or 1.0,
        mean[0] if given.mean is None else given.mean,
        nu,
        unbiased if given.scale is None else part.form.like(given.scale),
    )
    settings = {field.name: getattr(plain, field.name) for field in fields(plain)}
    return VariationalModel(**settings, family=family, prior=prior, ridge=ridge)
