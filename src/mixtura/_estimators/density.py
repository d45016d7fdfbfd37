"""What every fitted estimator can do: score, assign and sample."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mixtura._arrays import Floats, Integers
from mixtura._data.dataset import Dataset
from mixtura._fitting.criteria import Criteria
from mixtura._inputs import as_floats, column_names, is_frame, library_of
from mixtura._kernel.layout import Terms
from mixtura._kernel.threads import thread_pool
from mixtura._model.mixture import Mixture
from mixtura._sources.checkpoint import checkpointed
from mixtura._sources.opening import Opened, is_lazy_frame, is_path, is_table, open_rows


class MixtureDensity(DensityMixin, BaseEstimator):
    """X may be an array, a frame, a `Table`, a path, a memory map, Dask or a tensor."""

    random_state: Any
    device: Any
    checkpoint: Any

    @property
    def mixture_(self) -> Mixture:
        raise NotImplementedError

    def _fit(self, data: Dataset, random_state: np.random.RandomState) -> None:
        raise NotImplementedError

    def _terms(self) -> Terms:
        return self.mixture_._terms

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None) -> Self:
        """Fit the model. `y` is ignored.

        `sample_weight` counts each row so many times. `labels` gives z where it is known: component
        indices with −1 for unknown, or class names with None or NaN. For a table with named
        columns, either may be the name of a column.
        """
        self._open_and_fit(X, sample_weight, labels)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None
    ) -> Any:
        """Fit, and return each row's component. Labelled rows keep theirs."""
        return self._components(self._open_and_fit(X, sample_weight, labels))

    def predict(self, X: Any) -> Any:
        """The most likely component of each row, or −1 for noise."""
        return self._components(self._open_fitted(X))

    def predict_proba(self, X: Any) -> Any:
        """The responsibilities p(z_k = 1 | x), with a last column for noise if there is any."""
        return self._open_fitted(X).source.scores(self._terms(), "responsibilities")

    def score_samples(self, X: Any) -> Any:
        """log p(x) for each row."""
        return self._open_fitted(X).source.scores(self._terms(), "log_density")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of log p(x)."""
        criteria = self._criteria(X, sample_weight, None, 0)
        return criteria.log_likelihood / criteria.n

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        """Rows and their components, in random order."""
        check_is_fitted(self)
        if n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}; draw at least one row.")
        return self.mixture_.sample(n_samples, draw_seed(as_random_state(self.random_state)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _components(self, opened: Opened) -> Any:
        states, K = opened.source.scores(self._terms(), "most_likely"), self.mixture_.n_components
        return states - (K + 1) * (states == K) if self.mixture_.noise else states

    def _criteria(self, X: Any, sample_weight: Any, labels: Any, n_parameters: int) -> Criteria:
        opened, terms = self._open_fitted(X, sample_weight, labels), self._terms()
        data = Dataset.of(opened.source, opened.columns, partial=True)
        if data.n_labelled > len(terms.means):
            raise ValueError(f"The labels are out of range for {len(terms.means)} components.")
        with thread_pool():
            statistics = data.source.statistics(terms, terms.means[:0], 1)
        return Criteria(statistics.log_likelihood, statistics.entropy, n_parameters, data.weight)

    def _open_and_fit(self, X: Any, sample_weight: Any, labels: Any) -> Opened:
        self._validate_params()
        opened = self._open(X, sample_weight, labels, reset=True)
        with self._fitting(opened) as (data, random_state):
            self._fit(data, random_state)
        return opened

    @contextmanager
    def _fitting(self, opened: Opened) -> Iterator[tuple[Dataset, np.random.RandomState]]:
        data, seed = Dataset.of(opened.source, opened.columns, opened.classes), self.random_state
        with ExitStack() as stack:
            stack.enter_context(thread_pool())
            if self.checkpoint is not None:
                source = stack.enter_context(checkpointed(data.source, self.checkpoint))
                data, seed = replace(data, source=source), source.seed if seed is None else seed
            yield data, as_random_state(seed)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_") or hasattr(self, "best_estimator_")

    def _open_fitted(self, X: Any, sample_weight: Any = None, labels: Any = None) -> Opened:
        check_is_fitted(self)
        return self._open(X, sample_weight, labels, reset=False)

    def _open(
        self, X: Any, sample_weight: Any, labels: Any, reset: bool, classes: Any = None
    ) -> Opened:
        """Open the rows, and set or check the columns in scikit-learn's way."""
        roles, wanted = {role for role in (sample_weight, labels) if isinstance(role, str)}, None
        if reset:
            self._role_columns = roles
        else:
            wanted = self.mixture_.columns
            classes = (
                tuple(name for name in self.mixture_.classes or () if name is not None) or None
            )
            fitted_roles: set[str] = getattr(self, "_role_columns", set())
            if unused := (fitted_roles - roles) & set(column_names(X) or ()):
                X = X[[name for name in X.columns if name not in unused]]

        tabular = is_frame(X) or is_path(X) or is_lazy_frame(X) or is_table(X)
        special = tabular or library_of(X) in ("dask", "torch")
        if plain := not special and not isinstance(X, np.memmap):
            X = as_floats(X) if isinstance(X, np.ma.MaskedArray) else X
            X = validate_data(
                self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False
            )
        opened = open_rows(
            X, sample_weight, labels, classes=classes, wanted=wanted, device=self.device, keep=reset
        )
        if not plain:
            validate_data(self, _stand_in(opened), reset=reset, skip_check_array=True)
        return opened


def _stand_in(opened: Opened) -> Any:
    """Something with the table's columns, for scikit-learn to look at."""
    if opened.columns is None:
        return np.empty((1, opened.n_columns))
    import polars

    if len(set(opened.columns)) < len(opened.columns):
        raise ValueError("The data has columns of the same name; rename them.")
    return polars.DataFrame({name: [0.0] for name in opened.columns})


def as_random_state(seed: Any) -> np.random.RandomState:
    if isinstance(seed, np.random.Generator):
        return np.random.RandomState(seed.bit_generator)
    return check_random_state(seed)


def draw_seed(random_state: np.random.RandomState) -> int:
    return int(random_state.randint(2**31))
