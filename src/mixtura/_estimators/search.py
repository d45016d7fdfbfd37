"""The estimator that chooses K and the covariance family."""

import math
import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from mixtura import _progress
from mixtura._data.dataset import Dataset
from mixtura._estimators.density import draw_seed
from mixtura._estimators.gaussian import NOISE_CONSTRAINT, GaussianMixture, WithCriteria
from mixtura._estimators.iterative import SHARED_CONSTRAINTS
from mixtura._fitting.criteria import CRITERIA, OK, SelectionWarning, Verdict
from mixtura._fitting.selection import Search
from mixtura._limits import MAX_COMPONENTS, check_size
from mixtura._model.display import html_table
from mixtura._model.families import MCLUST_NAMES, ONE_COLUMN_NAMES
from mixtura._model.mixture import Mixture


class GaussianMixtureSearch(WithCriteria):
    """Fit a grid of K and covariance family, and keep the best model.

    Parameters
    ----------
    n_components : the values of K to try, or one value.
    covariance_types : "all" for mclust's 14 ("E" and "V" for one column), a name, or several.
    criterion : "bic", "icl" or "aic".
    verbose : show a progress bar.
    random_state, reg_covar, noise, device, checkpoint : as for `GaussianMixture`.

    Attributes
    ----------
    best_estimator_ : the winning `GaussianMixture`, fitted.
    best_params_ : its `n_components` and `covariance_type`.
    mixture_ : its `Mixture`.
    results_ : a dict of equal-length columns, one row for each cell of the grid. `status` is "ok",
        or says why that fit cannot win.
    notes_ : what qualifies the choice. They are also issued as one `SelectionWarning`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SHARED_CONSTRAINTS,
        **NOISE_CONSTRAINT,
        "n_components": [Integral, Iterable],
        "covariance_types": [Iterable],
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
        device: Any = None,
        checkpoint: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_types = covariance_types
        self.criterion = criterion
        self.random_state = random_state
        self.reg_covar = reg_covar
        self.noise = noise
        self.device = device
        self.checkpoint = checkpoint
        self.verbose = verbose

    @property
    def mixture_(self) -> Mixture:
        return self.best_estimator_.mixture_

    def _n_parameters(self) -> int:
        check_is_fitted(self)
        return self.best_estimator_.n_parameters_

    def _fit(self, data: Dataset, random_state: np.random.RandomState) -> None:
        ridge = None if self.reg_covar == "auto" else float(self.reg_covar)
        noise = bool(self.noise) if isinstance(self.noise, np.bool_) else self.noise
        sizes, names = self._sizes(data.n_columns), self._names(data.n_columns)
        with _progress.progress_bar(bool(self.verbose)):
            verdict, task, fit = Search(data, sizes, names, self.criterion, ridge, noise).run(
                draw_seed(random_state)
            )

        self.best_params_ = verdict.winner._asdict()
        shared = {
            name: getattr(self, name) for name in ("reg_covar", "noise", "device", "random_state")
        }
        self.best_estimator_ = GaussianMixture(**self.best_params_, **shared)
        for name in ("n_features_in_", "feature_names_in_", "_role_columns"):
            if hasattr(self, name):
                setattr(self.best_estimator_, name, getattr(self, name))
        self.results_, self.notes_ = _results(verdict), list(verdict.notes)
        self.best_estimator_._adopt(task, fit)
        if self.notes_:
            warnings.warn(" ".join(self.notes_), SelectionWarning, stacklevel=4)

    def _sizes(self, d: int) -> list[int]:
        sizes = set()
        for K in (
            self.n_components if isinstance(self.n_components, Iterable) else [self.n_components]
        ):
            if not isinstance(K, int | np.integer) or K < 1:
                raise ValueError(f"n_components must hold whole numbers from 1 up, not {K!r}.")
            if K > MAX_COMPONENTS:
                check_size(int(K), d)
            sizes.add(int(K))
        if not sizes:
            raise ValueError("n_components is empty; give at least one number of components.")
        return sorted(sizes)

    def _names(self, d: int) -> list[str]:
        names = self.covariance_types
        if isinstance(names, str):
            names = [names] if names != "all" else MCLUST_NAMES if d > 1 else ONE_COLUMN_NAMES
        if not (distinct := list(dict.fromkeys(names))):
            raise ValueError("covariance_types is empty; give 'all' or at least one name.")
        return distinct

    def _ranking(self) -> list[dict[str, Any]]:
        """The rows of `results_`: the winner, then its rivals, then the excluded."""
        rows = [
            dict(zip(self.results_, row, strict=True))
            for row in zip(*self.results_.values(), strict=True)
        ]

        def rank(row: dict[str, Any]) -> tuple[bool, bool, float]:
            value = row[self.criterion]
            lost = not self.best_params_.items() <= row.items()
            return lost, row["status"] != OK, math.inf if math.isnan(value) else value

        return sorted(rows, key=rank)

    def _repr_html_(self) -> str:
        if not hasattr(self, "results_"):
            return super()._repr_html_()
        header = [
            "n_components",
            "covariance_type",
            "log_likelihood",
            "n_parameters",
            self.criterion,
            "status",
        ]
        rows = [
            [f"{row[name]:,.2f}" if isinstance(row[name], float) else row[name] for name in header]
            for row in self._ranking()[:10]
        ]
        caption = " ".join([f"The best models by {self.criterion.upper()}.", *self.notes_])
        return html_table(caption, header, rows) + self.mixture_._repr_html_()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def _results(verdict: Verdict) -> dict[str, Any]:
    rows = [
        cell._asdict()
        | {
            name: getattr(entry.criteria, name)
            for name in ("log_likelihood", "n_parameters", "bic", "aic", "icl", "entropy")
        }
        | {"smallest_component": entry.smallest, "status": verdict.statuses[cell]}
        for cell, entry in verdict.entries.items()
    ]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
