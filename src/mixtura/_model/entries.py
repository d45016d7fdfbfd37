"""The parameters of a typed mixture column by column, as its file holds them, and part by part."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import take
from mixtura._covariance.forms import as_stack
from mixtura._model.density import Density
from mixtura._model.marginals import Marginal
from mixtura._model.variables import (
    DISTRIBUTIONS,
    LEVELLED,
    Variable,
    logged_columns,
    separate_parts,
)
from mixtura._parts import categorical, censored, count, hurdle
from mixtura._parts.lognormal import Lognormal
from mixtura._parts.model import Estimate, Model
from mixtura._parts.student import Student, T
from mixtura._schema.spelling import text_of

Parameters = Mapping[str, Floats]

_PARAMETERS: dict[tuple[str, str], Any] = {
    ("count", "Poisson"): count.Rates,
    ("count", "negative binomial"): count.SpreadRates,
    ("hurdle", "lognormal"): hurdle.LognormalAmounts,
    ("hurdle", "gamma"): hurdle.GammaAmounts,
    ("censored", "normal"): censored.Latent,
    ("censored", "lognormal"): censored.Latent,
}


def marginals(
    variables: Sequence[Variable], model: Model, estimate: Estimate, candidates: Any
) -> list[Marginal]:
    """For each column. The parameters keep their batch axis unless one candidate is picked."""
    found = dict[int, Parameters]()
    for part, own in zip(model.parts, take(estimate.parts, candidates), strict=True):
        columns = [variables[j] for j in part.columns]
        if isinstance(part, categorical.CommonLevels):
            own = own + part.shares
        if columns[0].levels:
            ends = np.cumsum([len(variable.levels) for variable in columns])
            each = [{"probabilities": theta} for theta in np.split(own, ends[:-1], axis=-1)]
        else:
            fields = _joint_fields(own) if columns[0].is_joint else own._asdict()
            each = [{name: a[..., i] for name, a in fields.items()} for i in range(len(columns))]
        found |= zip(part.columns, each, strict=True)
    return [Marginal(variable, found[j]) for j, variable in enumerate(variables)]


def _joint_fields(own: Any) -> dict[str, Floats]:
    fields = {"mean": own.means, "variance": own.covariances.matrices.diagonal}
    if isinstance(own, T):
        fields["degrees"] = np.broadcast_to(own.degrees[..., None], own.means.shape)
    return fields


def as_arguments(variables: Sequence[Variable], density: Density) -> dict[str, Any]:
    """Those of a `TypedMixture`, but for its names."""
    each = marginals(variables, *density, 0)
    parameters = [{} if own.variable.is_joint else own.parameters for own in each]
    arguments = {"weights": density.estimate.weights[0], "means": None, "covariances": None}
    if any(variable.is_joint for variable in variables):
        joint = take(density.estimate.parts[0], 0)
        arguments |= {"means": joint.means, "covariances": as_stack(joint.covariances.matrices)}
        if isinstance(joint, T):
            arguments["degrees_of_freedom"] = float(joint.degrees[0])
    return arguments | {"variables": written(variables, parameters)}


def as_density(
    weights: Floats,
    variables: Sequence[Variable],
    parameters: Sequence[Parameters],
    joint: Density | None,
    degrees: float | None,
) -> Density:
    parts, values, K = list(separate_parts(variables)), [], len(weights)
    for part in parts:
        first, own = variables[part.columns[0]], [parameters[j] for j in part.columns]
        fields = [np.column_stack([one[name] for one in own])[None] for name in _names(first)]
        values.append(fields[0] if first.levels else _PARAMETERS[_kind(first)](*fields))
    if joint:
        gaussian: Any = joint.model.parts[0]
        columns, (normal,) = tuple(j for j, v in enumerate(variables) if v.is_joint), joint[1].parts
        parts.insert(0, (Student if degrees else type(gaussian))(columns, gaussian.form))
        values.insert(0, T._make([*normal, np.full((1, K), degrees)]) if degrees else normal)
    one = np.zeros(1, int)
    model = in_own_units(Model(tuple(parts), one + K, K, one), variables)
    return Density(model, Estimate.of(weights[None], tuple(values)))


def in_own_units(model: Model, variables: Sequence[Variable]) -> Model:
    """From a model of the logarithms of the lognormal columns."""
    if not (logged := logged_columns(variables)):
        return model
    joint, *others = model.parts
    return replace(model, parts=(Lognormal(joint.columns, joint, logged), *others))


def written(
    variables: Sequence[Variable], parameters: Sequence[Parameters]
) -> list[dict[str, Any]]:
    def entry(variable: Variable, own: Parameters) -> dict[str, Any]:
        fields: dict[str, Any] = {"type": variable.type, "distribution": variable.distribution}
        if variable.levels:
            fields["levels"] = list(variable.levels)
        if variable.type == "censored":
            fields["limits"] = [end if math.isfinite(end) else None for end in variable.limits]
            fields["step"] = variable.step
        return fields | {name: values.tolist() for name, values in own.items()}

    return list(map(entry, variables, parameters))


def read(entries: Any, K: int) -> tuple[tuple[Variable, ...], tuple[Parameters, ...]]:
    """The inverse of `written`, for entries that anyone may have edited."""
    if not isinstance(entries, list) or not entries:
        raise ValueError("The variables must be a list with an entry for each column.")
    variables, parameters = [], []
    for j, entry in enumerate(entries):
        try:
            variables.append(variable := _variable(entry))
            parameters.append({n: _checked(variable, n, entry[n], K) for n in _names(variable)})
        except KeyError as error:
            raise ValueError(f"The entry of variable {j} lacks its {error}.") from None
        except (ValueError, TypeError) as error:
            raise ValueError(f"The entry of variable {j} is wrong: {error}.") from None
    return tuple(variables), tuple(parameters)


def checked_degrees(degrees: Any) -> float | None:
    if degrees is not None and not (isinstance(degrees, int | float) and 0 < degrees < math.inf):
        raise ValueError(f"The degrees of freedom must be a number above 0, not {degrees!r}.")
    return degrees


def _kind(variable: Variable) -> tuple[str, str]:
    return variable.type, variable.distribution


def _names(variable: Variable) -> tuple[str, ...]:
    if variable.is_joint:
        return ()
    return ("probabilities",) if variable.levels else _PARAMETERS[_kind(variable)]._fields


def _variable(entry: Mapping[str, Any]) -> Variable:
    variable = Variable(entry["type"], entry["distribution"])
    if variable.distribution not in DISTRIBUTIONS.get(variable.type, ()):
        raise ValueError(f"there is no type {variable.type!r} of {variable.distribution!r}")
    if variable.type in LEVELLED:
        variable = replace(variable, levels=tuple(entry["levels"]))
        keys = set(map(text_of, variable.levels)) - {""}
        if not 0 < len(keys) == len(variable.levels) or not (np.diff(variable.values) > 0).all():
            raise ValueError("its levels must be different names, or numbers that rise")
    if variable.type == "censored":
        (low, high), step = entry["limits"], float(entry["step"])
        low, high = -math.inf if low is None else float(low), math.inf if high is None else high
        variable = replace(variable, limits=(low, float(high)), step=step)
        if not 0 <= step < high - low or math.isinf(low) & math.isinf(high):
            raise ValueError("it needs a limit, and its floor must lie below its ceiling")
    return variable


def _checked(variable: Variable, name: str, given: Any, K: int) -> Floats:
    values = np.array(given, np.float64)
    shape = (K, len(variable.levels)) if variable.levels else (K,)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f"its {name} must be finite numbers of shape {shape}")
    any_sign = name == "log_mean" or (variable.type, name) == ("censored", "mean")
    if not any_sign and values.min() <= 0:
        raise ValueError(f"its {name} must be above 0")
    if name == "zero" and values.max() >= 1:
        raise ValueError("its chance of a zero must be below 1")
    if variable.levels and np.abs(values.sum(axis=1) - 1).max() > 1e-6:
        raise ValueError("each component's probabilities must sum to 1")
    return values
