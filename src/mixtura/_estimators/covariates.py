"""The methods of `MixtureModel` that take rows, and so may take their covariates."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._estimators.scores import likeliest, log_densities, probabilities
from mixtura._estimators.search import GaussianMixtureSearch
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure
from mixtura._model.mixture import Mixture
from mixtura._model.variables import Types
from mixtura._refusals import Feature, refuse
from mixtura._schema.schema import Schema
from mixtura._search.criteria import Criteria
from mixtura._sources.covariates import covariate_names, new_covariates, open_covariates
from mixtura._sources.opening import Opened, is_table


class SearchWithCovariates(GaussianMixtureSearch):
    """Covariates give each row its own p(z). Without them, every method is the search's own."""

    types: Types
    start: Mixture | None
    _covariate_names: tuple[str, ...] = ()

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        errors: Any = None,
        strata: Any = None,
        psu: Any = None,
        bin_width: Any = None,
        truncation: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Fit the model to a table, a series or a flat array. `y` is ignored.

        `covariates` give each row its own class probabilities, by a multinomial logit that is
        fitted together with the classes. They are an array, a frame, or the names of columns of X,
        which are then not fitted. A row that lacks one is left out. `conditional_` has the
        coefficients. Methods that take rows need their covariates too, and find named ones in X.

        One column of evenly spaced values with their counts is taken as a histogram, unless they
        are whole numbers one apart or `bin_width` is 0. The rest is as in `GaussianMixture.fit`.

        Examples
        --------
        >>> from mixtura import Mixture, MixtureModel
        >>> x, z = Mixture([0.7, 0.3], [0, 3], [1, 1]).sample(300, rng=0)
        >>> model = MixtureModel(2, "gaussian", random_state=0)
        >>> model.fit(x, covariates=z + [0, 1, 2] * 100).conditional_.names
        ('intercept', 'x0')
        """
        more = {"strata": strata, "psu": psu, "window": (bin_width, truncation)}
        self._fit_with(covariates, X, sample_weight, labels, errors, **more)
        return self

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        errors: Any = None,
        strata: Any = None,
        psu: Any = None,
        bin_width: Any = None,
        truncation: Any = None,
        covariates: Any = None,
    ) -> Any:
        """Fit, and return each row's group. Labelled rows keep theirs."""
        more = {"strata": strata, "psu": psu, "window": (bin_width, truncation)}
        opened, data, U = self._fit_with(covariates, X, sample_weight, labels, errors, **more)
        return likeliest(*self._as_fitted(opened, data), U)

    def predict(self, X: Any, *, errors: Any = None, covariates: Any = None) -> Any:
        """The most likely group of each row, or −1 for noise and for a row without one."""
        X, U = self._with_covariates(X, covariates)
        return likeliest(*self._open_fitted(X, errors=errors), U)

    def predict_proba(self, X: Any, *, errors: Any = None, covariates: Any = None) -> Any:
        """The probability of each group given x, with a last column for noise if there is any."""
        X, U = self._with_covariates(X, covariates)
        return probabilities(*self._open_fitted(X, errors=errors), U)

    def score_samples(self, X: Any, *, errors: Any = None, covariates: Any = None) -> Any:
        """The log density of each row, given its covariates. With bins or limits, as recorded."""
        X, U = self._with_covariates(X, covariates)
        return log_densities(*self._open_fitted(X, errors=errors), U)

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        errors: Any = None,
        covariates: Any = None,
    ) -> float:
        """The mean log density of the rows."""
        criteria = self._criteria_with(covariates, X, sample_weight, None, errors)
        return criteria.log_likelihood / criteria.n

    def bic(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        errors: Any = None,
        covariates: Any = None,
    ) -> float:
        """The Bayesian information criterion on these rows, −2 log L + p log n. Lower is better."""
        return self._criteria_with(covariates, X, sample_weight, labels, errors).bic

    def aic(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        errors: Any = None,
        covariates: Any = None,
    ) -> float:
        """Akaike's information criterion on these rows, −2 log L + 2 p. Lower is better."""
        return self._criteria_with(covariates, X, sample_weight, labels, errors).aic

    def icl(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        errors: Any = None,
        covariates: Any = None,
    ) -> float:
        """The BIC plus twice the entropy of the responsibilities. It favours separated groups."""
        return self._criteria_with(covariates, X, sample_weight, labels, errors).icl

    def _fit_with(
        self, covariates: Any, X: Any, weights: Any, labels: Any, errors: Any, **more: Any
    ) -> tuple[Opened, Dataset, Floats | None]:
        """Fit, and return the rows and their covariates."""
        U = None
        self.__dict__.pop("standard_errors_", None)
        if covariates is not None:
            given = [(Feature.SURVEY, more["strata"]), (Feature.SURVEY, more["psu"])]
            given += [(Feature.START, self.start)]
            refuse(Feature.COVARIATES, *(feature for feature, own in given if own is not None))
            was_table = is_table(X)
            X, U, schema, notes = open_covariates(X, covariates, weights, labels, self.types)
            if is_table(X) and not was_table:  # It was read with the columns that these name.
                weights, labels = (None if isinstance(r, str) else r for r in (weights, labels))
            more["fitter"] = partial(self._fitted_with, U, schema, notes)
        found = self._open_and_fit(X, weights, labels, errors, **more, stacklevel=4)
        self._covariate_names = self.best_estimator_._covariate_names = covariate_names(covariates)
        return *found, U

    def _fitted_with(
        self, U: Floats, schema: Schema, notes: Sequence[str], data: Dataset, procedure: Procedure
    ) -> Result:
        from mixtura._fit.latent import fit_with_covariates  # Its SciPy is slow to load.
        from mixtura._fit.latent_errors import as_frame

        asked = self._placed(data.n_columns)
        with _progress.progress_bar(bool(self.verbose)):
            result, figures, more = fit_with_covariates(data, U, schema, asked, procedure.seed)
        self.standard_errors_ = as_frame(figures)
        for note in (*notes, *more):
            warnings.warn(note, stacklevel=5)
        self._reading = (*self._reading, *notes, *more)
        return result

    def _with_covariates(self, X: Any, covariates: Any) -> tuple[Any, Floats | None]:
        """Return new rows, and their covariates as floats if the model has any."""
        if (conditional := self.__mixtura_result__().conditional) is None:
            if covariates is not None:
                raise ValueError("The model was fitted without covariates; pass them to fit too.")
            return X, None
        if covariates is None and not (covariates := self._covariate_names):
            raise ValueError("The model was fitted with covariates; pass those of these rows too.")
        return X, new_covariates(X, covariates, conditional.design.schema)

    def _criteria_with(
        self, covariates: Any, X: Any, weights: Any, labels: Any, errors: Any
    ) -> Criteria:
        X, U = self._with_covariates(X, covariates)
        return self._criteria(X, weights, labels, errors, U)
