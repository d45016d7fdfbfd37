"""The estimator for hidden Markov models."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from mixtura._arrays import Floats, Integers
from mixtura._estimators.base import draw_seed
from mixtura._estimators.repeated import SIZES, UnitEstimator
from mixtura._files import PathLike
from mixtura._fit.latent import fit_chain
from mixtura._fit.latent_errors import as_frame
from mixtura._inputs import library_of
from mixtura._model.markov import HiddenMarkov
from mixtura._model.mixture import schema_of
from mixtura._model.units import Steps
from mixtura._model.variables import STRUCTURES, TAILS, asked_variables
from mixtura._rows import Block
from mixtura._schema.schema import Schema
from mixtura._sources.fitted import rows_for
from mixtura._sources.opening import is_table, open_rows
from mixtura._sources.units import times_of, units_of, with_roles
from mixtura._types import AUTO
from mixtura._wording import counted


class HiddenMarkovModel(UnitEstimator):
    """A mixture whose z follows a Markov chain, over one long series or many short ones.

    X is anything that `MixtureModel` takes. `units` tell the series apart, and `time` orders each
    one's rows, which are otherwise in time order. In a table with named columns, both may be names.
    Results are in the order of X. An empty row takes a step, as does a visit that was skipped on
    an even grid of times.

    Parameters
    ----------
    n_components : the numbers of states to try, or one number.
    types, covariance_types, structure, random_state, tails, criterion, weight_type : as for
        `MixtureModel`.
    standard_errors : whether to compute `standard_errors_`, which takes about as long as the fit.

    Attributes
    ----------
    n_components_, weights_ : the states, and their shares of the steps, from the largest down.
    initial_, transitions_ : (K,) and (K, K), from a row's state to a column's.
    durations_ : (K,), the expected number of steps in a stay.
    mixture_, means_, types_ : the states' distributions as a `Mixture`, their means, and the types.
    standard_errors_ : a Polars frame of the profiles, the initial probabilities and the
        transitions, with errors and 95% intervals; or None.
    labels_ : each row's state on the likeliest path.
    log_likelihood_, n_parameters_, bic_, results_, notes_ : of the fit. The BIC's n counts steps.

    Examples
    --------
    >>> import numpy as np
    >>> from mixtura import HiddenMarkovModel
    >>> flow = np.repeat([10, 20, 10], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = HiddenMarkovModel([1, 2, 3], random_state=0).fit(flow)
    >>> np.flatnonzero(np.diff(model.labels_)).tolist()
    [29, 59]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = UnitEstimator._parameter_constraints | {
        "types": [str, Mapping],
        "covariance_types": [Iterable],
        "structure": [StrOptions(set(STRUCTURES))],
        "standard_errors": ["boolean"],
        "tails": [StrOptions(set(TAILS))],
    }
    _library = "polars"

    def __init__(
        self,
        n_components: int | Iterable[int] = SIZES,
        types: str | Mapping[Any, str] = AUTO,
        covariance_types: str | Iterable[str] = "all",
        structure: str = AUTO,
        random_state: Any = None,
        *,
        tails: str = AUTO,
        criterion: str = "bic",
        weight_type: str = AUTO,
        standard_errors: bool = False,
    ) -> None:
        self.n_components = n_components
        self.types = types
        self.covariance_types = covariance_types
        self.structure = structure
        self.random_state = random_state
        self.tails = tails
        self.criterion = criterion
        self.weight_type = weight_type
        self.standard_errors = standard_errors

    def fit(
        self, X: Any, units: Any = None, sample_weight: Any = None, *, time: Any = None
    ) -> Self:
        """Fit the model. All rows of a unit must have the same weight."""
        names = self.covariance_types
        families = (None if names == "all" else (names,)) if isinstance(names, str) else (*names,)
        asked = replace(self._specification(), covariance_types=families)
        X, units, time, weights = with_roles(X, units, time, sample_weight, types=self.types)
        opened = open_rows(X, weights, types=self.types)
        rows, schema = opened.rows, opened.schema
        assert rows is not None
        found = units_of(units, len(rows), are_rows=False)
        steps = Steps.of(found, None if time is None else times_of(time, len(rows)))
        variables = asked_variables(
            self.types, schema or Schema.of_numbers(range(opened.n_columns))
        )
        asked = replace(asked, variables=variables, tails=self.tails, structure=self.structure)
        seed = draw_seed(self.random_state)
        result, model, errors = fit_chain(rows, schema, found, steps, asked, seed, self.weight_type)
        self.standard_errors_ = as_frame(errors()) if self.standard_errors else None
        self._adopt(model)
        self._library = "pandas" if library_of(X) == "pandas" else "polars"
        self.covariance_type_ = result.cell.covariance_type
        self.labels_ = model.path(self._rows(X), steps)
        remarks = result.remarks
        if n_skipped := len(steps.starts) - len(rows):
            remarks.append(
                f"The times skip {counted(n_skipped, 'visit')}, each of which is a step."
            )
        self._conclude(result, X.notes if is_table(X) else opened.notes, remarks)
        return self

    def predict(self, X: Any, units: Any = None, *, time: Any = None) -> Integers:
        """Each row's state on the likeliest path."""
        return self._model.path(*self._open(X, units, time))

    def predict_proba(self, X: Any, units: Any = None, *, time: Any = None) -> Floats:
        """(n, K): the probability of each row's state, given all the rows of its unit."""
        return self._model.smoothed(*self._open(X, units, time)).probabilities

    def score_samples(self, X: Any, units: Any = None, *, time: Any = None) -> Floats:
        """The log density of each row, given the earlier ones. They sum to the log-likelihood."""
        return self._model.smoothed(*self._open(X, units, time)).log_density

    def score(self, X: Any, units: Any = None, *, time: Any = None) -> float:
        """The log-likelihood for each row."""
        return float(self.score_samples(X, units, time=time).mean())

    def forecast(self, X: Any, units: Any = None, *, time: Any = None, n_steps: int = 1) -> Floats:
        """(units, K): the probability of each state, so many steps after each unit's last row.

        `model_.given(forecast[i])` is then the distribution of unit i's row, as a `Mixture`.
        """
        _check_count("n_steps", n_steps)
        return self._model.ahead(self._model.smoothed(*self._open(X, units, time)).last, n_steps)

    def sample(self, n_samples: int = 1, n_units: int = 1) -> tuple[Any, Integers]:
        """Draw so many steps of each unit, one unit after another. Returns rows and states."""
        _check_count("n_samples", n_samples)
        _check_count("n_units", n_units)
        X, z = self._model.sample(np.arange(n_samples * n_units) % n_samples == 0, self._rng())
        return schema_of(self.mixture_).decode(X, self._library), z

    def save(self, path: PathLike) -> None:
        """Write a JSON file from which `load` gives back the fitted model."""
        self._model.save(path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model written by `save`. It predicts, scores and samples as it did."""
        model = HiddenMarkov.load(path)
        loaded = cls(len(model.initial))
        loaded._adopt(model)
        return loaded

    def _adopt(self, model: HiddenMarkov) -> None:
        self.model_, self.mixture_, self.n_components_ = model, model.mixture, len(model.initial)
        self.initial_, self.transitions_ = model.initial, model.transitions
        self.durations_, self.weights_ = model.durations, model.mixture.weights
        self.means_, self.types_ = model.mixture.means, model.mixture.types
        self.n_features_in_ = model.mixture.n_columns

    def _rows(self, X: Any) -> Block:
        rows = rows_for(self._model.mixture, X)
        assert rows is not None
        return rows

    def _open(self, X: Any, units: Any, time: Any) -> tuple[Block, Steps]:
        X, units, time = with_roles(X, units, time, schema=schema_of(self._model.mixture))
        rows, interval = self._rows(X), self._model.interval or np.inf
        times = None if time is None else times_of(time, len(rows))
        return rows, Steps.of(units_of(units, len(rows), are_rows=False), times, interval)


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}.")
