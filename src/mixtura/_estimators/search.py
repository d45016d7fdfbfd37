"""The estimator that chooses K and the covariance family."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from mixtura import _progress
from mixtura._data.dataset import Dataset
from mixtura._estimators.base import WithCriteria, degeneracy_warnings
from mixtura._estimators.gaussian import (
    FACTORS_CONSTRAINT,
    NOISE_CONSTRAINT,
    PRIOR_CONSTRAINT,
    estimator_of,
)
from mixtura._estimators.iterative import SHARED_CONSTRAINTS
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification
from mixtura._limits import checked_sizes
from mixtura._model.display import html_table
from mixtura._search.criteria import CRITERIA, SelectionWarning


class GaussianMixtureSearch(WithCriteria):
    """Fit a grid of K and covariance family, and keep the best model.

    Parameters
    ----------
    n_components : the values of K to try, or one value.
    covariance_types : "all" for mclust's 14 ("E" and "V" for one column), a name, or several.
        On wide tables "all" includes "factor".
    criterion : "bic", "icl", "aic", "sabic" or "caic".
    min_share : a model with a smaller component cannot win.
    verbose : show a progress bar.
    random_state, reg_covar, noise, prior, n_factors, device, checkpoint, weight_type : as for
        `GaussianMixture`.

    Attributes
    ----------
    best_estimator_ : the winning `GaussianMixture`, fitted.
    best_params_ : its `n_components` and `covariance_type`.
    mixture_ : its `Mixture`.
    results_ : a dict of equal-length columns, one row for each cell of the grid. `status` is "ok",
        or says why that fit cannot win.
    notes_ : how the rows were taken, and what qualifies the choice. The latter is also issued
        as one `SelectionWarning`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixtureSearch
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> GaussianMixtureSearch(range(1, 4), ["full"], random_state=0).fit(X).best_params_
    {'n_components': 2, 'covariance_type': 'full'}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SHARED_CONSTRAINTS,
        **NOISE_CONSTRAINT,
        **PRIOR_CONSTRAINT,
        **FACTORS_CONSTRAINT,
        "n_components": [Integral, Iterable],
        "covariance_types": [Iterable],
        "min_share": [Interval(Real, 0, 1, closed="left")],
        "criterion": [StrOptions(set(CRITERIA))],
    }

    def __init__(
        self,
        n_components: int | Iterable[int] = range(1, 10),
        covariance_types: str | Iterable[str] = "all",
        criterion: str = "bic",
        random_state: Any = None,
        *,
        reg_covar: float | str = "auto",
        noise: bool | float = False,
        prior: str | None = None,
        n_factors: int | str = "auto",
        min_share: float = 0.0,
        device: Any = None,
        checkpoint: Any = None,
        verbose: int = 0,
        weight_type: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_types = covariance_types
        self.criterion = criterion
        self.random_state = random_state
        self.reg_covar = reg_covar
        self.noise = noise
        self.prior = prior
        self.n_factors = n_factors
        self.min_share = min_share
        self.device = device
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.weight_type = weight_type

    def _current_result(self) -> Result:
        best = self.best_estimator_.__mixtura_result__()
        return best.annotated(selection=self._selection).with_clusters(*self._groups)

    def _specification(self, n_columns: int) -> Specification:
        ridge = None if self.reg_covar == "auto" else float(self.reg_covar)
        noise = bool(self.noise) if isinstance(self.noise, np.bool_) else self.noise
        return Specification(
            checked_sizes(self.n_components, n_columns),
            self._names(),
            self.criterion,
            ridge,
            noise,
            prior=self.prior,
            min_share=float(self.min_share),
            n_factors=None if self.n_factors == "auto" else int(self.n_factors),
        )

    def _procedure(self, n_columns: int, random_state: Any) -> Procedure:
        return replace(super()._procedure(n_columns, random_state), sets_strays_aside=True)

    def _fitted(self, data: Dataset, procedure: Procedure) -> Result:
        with _progress.progress_bar(bool(self.verbose)):
            return super()._fitted(data, procedure)

    def _adopt(self, result: Result) -> None:
        assert result.selection is not None
        self.best_params_, self._selection = result.cell._asdict(), result.selection
        self.results_ = result.selection.columns()
        self._groups = result.clusters, result.cluster_names
        self.best_estimator_ = self._winner(replace(result, selection=None))

    def _winner(self, result: Result) -> Any:
        shared = ("reg_covar", "noise", "device", "random_state", "weight_type")
        settings = {name: getattr(self, name) for name in shared}
        return estimator_of(replace(result, cluster_names=None), self, **settings)

    def _warnings(self, result: Result) -> list[Warning]:
        notes = " ".join(self._doubts(result))
        return [*degeneracy_warnings(result), *([SelectionWarning(notes)] if notes else [])]

    def _doubts(self, result: Result) -> Iterable[str]:
        """Return the notes that deserve a warning."""
        return result.notes

    def _names(self) -> tuple[str, ...] | None:
        names = self.covariance_types
        if isinstance(names, str):
            return None if names == "all" else (names,)
        if not (distinct := tuple(dict.fromkeys(names))):
            raise ValueError("covariance_types is empty; give 'all' or at least one name.")
        return distinct

    def _repr_html_(self) -> str:
        if not hasattr(self, "results_"):
            return super()._repr_html_()
        header = [
            "n_components",
            "covariance_type",
            "log_likelihood",
            "n_parameters",
            self._selection.key,
            "status",
        ]
        rows = [
            [f"{row[name]:,.2f}" if isinstance(row[name], float) else row[name] for name in header]
            for row in self._selection.ranking()[:10]
        ]
        caption = " ".join([f"The best models by {self._selection.title}.", *self.notes_])
        return html_table(caption, header, rows) + self.mixture_._repr_html_()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}
