"""Emissions as the arguments of a `Mixture`, which are also the fields of its file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._model.correlated import Correlated
from mixtura._model.emissions import Emissions
from mixtura._model.parameters import covariance_arguments
from mixtura._types import TYPES
from mixtura._types.gaussian import GAUSSIAN
from mixtura._types.variable import Parameters, Variable, type_named
from mixtura._wording import counted


def written(emissions: Emissions) -> dict[str, Any]:
    """Return the arguments that describe the emissions. Plain Gaussians need no `variables`."""
    joint, arguments = emissions.correlated, dict[str, Any](means=None, covariances=None)
    if joint:
        arguments = {"means": joint.means, **covariance_arguments(joint.matrices)}
    if emissions.is_gaussian:
        return arguments
    entries = [
        {"type": variable.type, "distribution": variable.distribution, **variable.settings()}
        | ({"shared": True} if variable.is_shared else {})
        | {name: values.tolist() for name, values in emissions.independent.get(j, {}).items()}
        for j, variable in enumerate(emissions.variables)
    ]
    return arguments | {"degrees_of_freedom": joint and joint.nu, "variables": entries}


def read(K: int, entries: Any, means: Any, degrees: Any, **covariances: Any) -> Emissions:
    """The inverse of `written`, for arguments that anyone may have edited."""
    if entries is None:
        joint = Correlated.checked(K, means, degrees, **covariances)
        return Emissions((GAUSSIAN,) * joint.means.shape[1], joint)
    if not isinstance(entries, list) or not entries:
        raise ValueError("The variables must be a list with an entry for each column.")
    variables, each = zip(*(_column(j, entry, K) for j, entry in enumerate(entries)), strict=True)
    independent = {j: own for j, own in enumerate(each) if not variables[j].is_joint}
    for columns in Emissions(variables, None, independent).links:
        if any(not np.array_equal(each[j]["nodes"], each[columns[0]]["nodes"]) for j in columns):
            raise ValueError(f"The linked variables {columns} must have the same nodes.")
    if not (n_joint := len(variables) - len(independent)):
        return Emissions(variables, None, independent)
    if (joint := Correlated.checked(K, means, degrees, **covariances)).means.shape[1] != n_joint:
        raise ValueError(f"The means must have {counted(n_joint, 'column')}: the correlated ones.")
    return Emissions(variables, joint, independent)


def _column(j: int, entry: Mapping[str, Any], K: int) -> tuple[Variable, Parameters]:
    try:
        name, distribution = entry["type"], entry["distribution"]
        kind = type_named(name) if name in TYPES else None
        if kind and "link" in entry:
            from mixtura._types.linked import LINKED  # It needs SciPy, which is slow to load.

            kind = LINKED.get(name)
        if not kind or distribution not in kind.distributions:
            raise ValueError(f"there is no type {name!r} of {distribution!r}")
        if not isinstance(is_shared := entry.get("shared", False), bool):
            raise ValueError("shared must be true or false")
        variable = kind(distribution, is_shared=is_shared).with_settings(entry)
        parameters = {n: _checked(variable, n, entry[n], K) for n in variable.parameter_names}
        variable.check_together(parameters)
        return variable, parameters
    except KeyError as error:
        raise ValueError(f"The entry of variable {j} lacks its {error}.") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"The entry of variable {j} is wrong: {error}.") from None


def _checked(variable: Variable, name: str, given: Any, K: int) -> Floats:
    values = np.array(given, np.float64)
    shape = (K, *variable.shape_of(name))
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f"its {name} must be finite numbers of shape {shape}")
    variable.check(name, values)
    return values
