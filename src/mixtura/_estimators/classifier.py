"""Classification by Bayes' rule, with a mixture for each class."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from mixtura._arrays import Flags, Floats, Integers
from mixtura._estimators.base import draw_seed
from mixtura._estimators.predictive import AUTO, Predictor, known_cells
from mixtura._fit.discriminant import fit_discriminant, log_probabilities
from mixtura._fit.scales import Scaled
from mixtura._inputs import as_weights, library_of
from mixtura._model import document
from mixtura._model.mixture import Mixture, density_of, only, schema_of, variables_of
from mixtura._model.variables import Types
from mixtura._rows import UNKNOWN, Block
from mixtura._threads import thread_pool
from mixtura._wording import counted


class MixtureClassifier(ClassifierMixin, Predictor):
    """A classifier that fits a mixture to each class, and applies Bayes' rule between them.

    Covariances are shrunk towards each other as far as cross-validation asks, so it ranges from
    linear and quadratic discriminant analysis to classes with many modes.

    Parameters
    ----------
    random_state : a seed or a generator.
    n_components : for each class: "auto", a number, or several for the BIC to choose from. A
        class with too few rows gets one.
    covariance_type : as for `GaussianMixture`. "auto" is "full", or "diag" beyond 300 columns.
    types : "auto", one type for all columns, or a dict from some columns to their types, as for
        `MixtureModel`. "auto" gives words their levels, and numbers a scale that removes skew.
    unlabelled : a value of y that means "no label", as None and NaN always do. "auto" is −1
        beside text or beside classes from 0. It refuses −1, 0 and 1, which could mean either.
    weight_type : as for `GaussianMixture`.

    Attributes
    ----------
    classes_, class_prior_ : the labels, and each one's share π_c.
    mixtures_, n_components_ : for each class, its `Mixture` p(x | c) and that one's K.
    temperature_ : T in p(c | x) ∝ π_c p(x | c)^(1/T). It is above 1 where Bayes' rule was too sure
        of held-out rows.

    Examples
    --------
    >>> import polars as pl
    >>> from mixtura import MixtureClassifier
    >>> X = pl.DataFrame({"size": [1, 2, 3, 8, 9, 10], "coat": ["fur"] * 3 + ["hide"] * 3})
    >>> model = MixtureClassifier(random_state=0).fit(X, ["cat"] * 3 + ["cow"] * 3)
    >>> model.predict(pl.DataFrame({"size": [2.5], "coat": ["fur"]})).tolist()
    ['cat']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Predictor._parameter_constraints,
        "types": [str, Mapping],
        "unlabelled": "no_validation",
    }
    _format = document.CLASSIFIER

    def __init__(
        self,
        random_state: Any = None,
        *,
        n_components: str | int | Iterable[int] = AUTO,
        covariance_type: str = AUTO,
        types: Types = AUTO,
        unlabelled: Any = AUTO,
        weight_type: str = AUTO,
    ) -> None:
        self.random_state = random_state
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.weight_type = weight_type
        self.types = types
        self.unlabelled = unlabelled

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a mixture to each class of y. Rows without a label help to place and shape them."""
        X = self._rows_to_fit(X, self.types)
        weights = as_weights(sample_weight, len(X))
        known, values = self._labels(y, len(X))
        classes, labels = np.unique(values, return_inverse=True)
        # A class whose rows have no weight keeps its column of probabilities, which are zero.
        present = np.bincount(labels, None if weights is None else weights[known]) > 0
        z = np.full(len(X), UNKNOWN, np.int32)
        z[known] = np.where(present, np.cumsum(present) - 1, UNKNOWN)[labels]
        data = self._dataset(Block(X, weights, z), self._schema)
        if not present.any():
            raise ValueError(
                "Every labelled row's weight is zero; at least one must be above zero."
            )

        table = Scaled.of(data, self._variables(self.types))
        asked, is_automatic = self._specification(table), isinstance(self.n_components, str)
        if np.bincount(labels).max() < (K := asked.sizes[0]):
            raise ValueError(f"No class has the rows for {counted(K, 'component')}; ask for fewer.")
        with thread_pool():
            fitted = fit_discriminant(table, asked, is_automatic, draw_seed(self.random_state))
        self.classes_, self.temperature_ = classes, fitted.temperature
        self._reveals_rows = fitted.reveals_rows
        self._hold(table.as_given(fitted.density), np.flatnonzero(present)[fitted.owners])
        return self

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`. A value that the fit cannot hold counts as missing."""
        X, density = self._new_rows(X), density_of(self._mixture)
        X = known_cells(X, variables_of(self._mixture), self._schema)
        present, owners = np.unique(self._owners, return_inverse=True)
        found = np.full((len(X), len(self.classes_)), -np.inf)
        found[:, present] = log_probabilities(density, owners, self.temperature_, X)
        return found

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class for each row, of shape (n, classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        """The most probable class of each row."""
        places = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[places]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        predicted = self.predict(X)
        values, weights = _as_array(y, len(predicted)), as_weights(sample_weight, len(predicted))
        known = ~_is_missing(values)
        known[known] = values[known] != self._marker_to_score(values[known])
        weights = np.ones(len(values)) if weights is None else weights
        if not weights[known].any():
            raise ValueError("No row has both a label and a weight above zero, so none is scored.")
        return float(np.average(predicted[known] == values[known], weights=weights[known]))

    def _hold(self, mixture: Mixture, owners: Integers) -> None:
        """Take the components of all classes, and the class of each."""
        self._mixture, self._owners, self._schema = mixture, owners, schema_of(mixture)
        self.class_prior_ = np.bincount(owners, mixture.weights, len(self.classes_))
        self.n_components_ = np.bincount(owners, minlength=len(self.classes_))
        each = (np.flatnonzero(owners == c) for c in range(len(self.classes_)))
        self.mixtures_ = [only(mixture, own) if len(own) else None for own in each]

    def _sections(self) -> dict[str, Any]:
        labels = {"labels": self.classes_, "label_type": self.classes_.dtype.str}
        own = {"owners": self._owners, "temperature": self.temperature_, "marker": self._marker}
        return {"classifier": labels | own}

    def _restore(self, mixture: Mixture, sections: dict[str, Any]) -> None:
        own = dict(sections["classifier"])
        self.classes_, self._marker = np.array(own["labels"], own["label_type"]), own["marker"]
        self.temperature_ = float(document.numbers(own, "temperature", least=1))
        owners = document.numbers(own, "owners", mixture.n_components, least=0).astype(int)
        if (np.diff([*owners, len(self.classes_) - 1]) < 0).any():
            raise ValueError('its field "owners" is missing or damaged.')
        self._hold(mixture, owners)

    @property
    def _is_automatic(self) -> bool:
        return isinstance(self.unlabelled, str) and self.unlabelled == AUTO

    def _marker_to_score(self, values: np.ndarray) -> Any:
        """That of the fit. A −1 that the fit never met may be a class that its rows lacked."""
        classes = set(self.classes_.tolist())
        if not self._is_automatic or self._marker is not None or UNKNOWN in classes:
            return self._marker
        if (marker := _marker_among(classes | set(values.tolist()))) is not None:
            warnings.warn(
                "The rows with -1, which the fit never saw, are not scored. Pass unlabelled=None "
                "if it is a class, or unlabelled=-1 to confirm that they have no label.",
                stacklevel=3,
            )
        return marker

    def _labels(self, y: Any, n_rows: int) -> tuple[Flags, np.ndarray]:
        """Which rows have a label, and those labels."""
        values = _as_array(y, n_rows)
        known = ~_is_missing(values)
        distinct = set(values[known].tolist())
        self._marker = _marker_among(distinct) if self._is_automatic else self.unlabelled
        known[known] = values[known] != self._marker
        if not known.any():
            raise ValueError("No row has a label; y holds only NaN, None or the unlabelled value.")
        labels = values[known]
        if labels.dtype == object and len({isinstance(own, str) for own in labels}) > 1:
            raise ValueError("y mixes text and numbers; give every label as text.")
        if labels.dtype == object and not (known.all() or isinstance(labels[0], str)):
            labels = np.array(labels.tolist())  # Only the gaps made objects of these numbers.
        check_classification_targets(labels)
        return known, labels


def _as_array(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("MixtureClassifier requires y to be passed, but the target y is None.")
    if isinstance(y, np.ma.MaskedArray):
        y = y.tolist()
    if library_of(y) == "pandas" and np.any(y.isna()):
        y = y.to_numpy(object, na_value=None)
    values = np.asarray(y)
    # Left to itself, NumPy makes text of a NaN or a −1 among names.
    if isinstance(y, list | tuple) and values.dtype.kind == "U":
        mixed = not all(isinstance(own, str) for own in np.asarray(y, object).flat)
        values = np.asarray(y, object) if mixed else values
    values = column_or_1d(values, warn=True)
    if len(values) != n_rows:
        raise ValueError(f"X has {counted(n_rows, 'row')}, but y has {len(values):,}.")
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError("y holds infinity; mark a row without a label by NaN.")
    return values


def _is_missing(values: np.ndarray) -> Flags:
    return (values != values) | (values == None)  # noqa: E711


def _marker_among(distinct: set[Any]) -> int | None:
    """−1 if it means "no label": beside text, or beside two or more classes numbered from 0."""
    if UNKNOWN not in distinct:
        return None
    if (others := distinct - {UNKNOWN}) == {0, 1}:
        raise ValueError(
            "The labels are -1, 0 and 1, where -1 may be a class or mean that a row has no label. "
            "Pass unlabelled=None if it is a class, or unlabelled=-1 if it is not."
        )
    if not others or any(isinstance(own, str) for own in others):
        return UNKNOWN
    return UNKNOWN if len(others) > 1 and min(others) == 0 else None
