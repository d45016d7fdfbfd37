"""The estimator for columns of any type."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_array

from mixtura import _progress
from mixtura._arrays import Integers
from mixtura._data.dataset import Dataset
from mixtura._estimators.covariates import SearchWithCovariates
from mixtura._estimators.reading import is_array_like
from mixtura._estimators.search import GaussianMixtureSearch
from mixtura._estimators.tables import TableKind, with_cells
from mixtura._files import PathLike
from mixtura._fit import online
from mixtura._fit.entry import fit
from mixtura._fit.given import starting_at
from mixtura._fit.likeness import with_likeness
from mixtura._fit.naming import Order
from mixtura._fit.result import Result
from mixtura._fit.specification import DEFAULT_SIZES, Procedure, Specification, parameter_names
from mixtura._inputs import as_floats, column_names
from mixtura._model.mixture import NOISE, Mixture, Seed, filled, sample_rows, schema_of
from mixtura._model.variables import ASKED, STRUCTURES, TAILS, Types, asked_variables
from mixtura._parts.held import Known
from mixtura._refusals import Feature, refuse
from mixtura._schema.cells import as_cells
from mixtura._schema.schema import Schema
from mixtura._sources.fitted import open_for_mixture, open_to_continue
from mixtura._sources.opening import Opened, as_column_if_flat, is_lazy_frame, open_rows
from mixtura._types import AUTO, described_types

_NOT_TAKEN = ("device", "reg_covar")
_FREE_BETWEEN_BATCHES = ("forgetting_rate", "random_state", "checkpoint", "verbose")


class MixtureModel(SearchWithCovariates):
    """A mixture of columns of any type, which chooses K, the covariance family, types and tails.

    Gaussian, lognormal and skewed columns are correlated within a component. The others are
    independent given the component, unless `structure` links some ratings or categories.
    Densities are in the data's own units.

    Parameters
    ----------
    n_components : the values of K to try, or one value. The default range goes on if its top wins.
        There are never fewer groups than its least value.
    types : "auto", one type for all columns, or a dict from a column's name or position to its
        type, with the others automatic. The types are
        {types}.
    covariance_types : those of the Gaussian and lognormal columns.
    tails : "normal" or "student" for those columns, or "auto" to let the criterion choose.
    structure : with "auto", the criterion may give ratings a location and a spread over thresholds,
        and one distribution to a column that does not separate the groups. "plain" is the textbook
        latent class model: every column separates them, every level has its own probability, and
        each component is a group.
    start : a `Mixture`. EM goes on from it, with its K, types, tails and noise, and with no search.
    fixed : what stays as in `start`: any of "weights", the "means" and "covariances" of the
        Gaussian and lognormal columns, and "independent" for all parameters of the others.
    forgetting_rate : the least share of the running statistics that `partial_fit` gives a batch.
    criterion, random_state, noise, prior, n_factors, min_share, checkpoint, verbose, weight_type :
        as for `GaussianMixtureSearch`.

    Attributes
    ----------
    n_clusters_, cluster_of_component_ : the number of groups, and each component's. Components
        that together trace one shape are one group. `predict` and `predict_proba` speak of groups,
        and `mixture_` and `weights_` of components.
    cluster_names_ : each group's name from `name_groups`, or None.
    conditional_ : after a fit with covariates, the `ConditionalMixture` with their coefficients.
        Otherwise None. `mixture_` then has the classes' mean shares as its weights.
    standard_errors_ : after such a fit only, a Polars table of the profiles with their errors.
    types_, type_reasons_ : for each fitted column, its type and why it has it.
    shared_columns_ : the columns that do not separate the groups, and so have one distribution.
    tails_, tails_reason_ : "normal" or "student", and why.
    degrees_of_freedom_ : of Student's tails, or None.
    weights_, noise_weight_, log_likelihood_, n_parameters_ : of the winner.
    mixture_, best_estimator_, best_params_, results_ : as for `GaussianMixtureSearch`.
    notes_ : the columns that were left out, and what qualifies the choice.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import MixtureModel
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = MixtureModel(random_state=0).fit(X)
    >>> model.n_clusters_, model.types_
    (2, {0: 'gaussian', 1: 'gaussian'})
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{
            name: constraint
            for name, constraint in GaussianMixtureSearch._parameter_constraints.items()
            if name not in _NOT_TAKEN
        },
        "types": [str, Mapping],
        "tails": [StrOptions(set(TAILS))],
        "structure": [StrOptions(set(STRUCTURES))],
        "start": [Mixture, None],
        "fixed": [Iterable],
        "forgetting_rate": [Interval(Real, 0, 1, closed="both")],
    }
    device, reg_covar = None, "auto"
    _fitted_settings: str

    def __init__(
        self,
        n_components: int | Iterable[int] = DEFAULT_SIZES,
        types: str | Mapping[Any, str] = "auto",
        covariance_types: str | Iterable[str] = "all",
        tails: str = "auto",
        criterion: str = "bic",
        random_state: Any = None,
        *,
        structure: str = "auto",
        noise: bool | float = False,
        prior: str | None = None,
        n_factors: int | str = "auto",
        min_share: float = 0.0,
        start: Mixture | None = None,
        fixed: str | Iterable[str] = (),
        forgetting_rate: float = 0.0,
        checkpoint: Any = None,
        verbose: int = 0,
        weight_type: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.types = types
        self.covariance_types = covariance_types
        self.tails = tails
        self.criterion = criterion
        self.random_state = random_state
        self.structure = structure
        self.noise = noise
        self.prior = prior
        self.n_factors = n_factors
        self.min_share = min_share
        self.start = start
        self.fixed = fixed
        self.forgetting_rate = forgetting_rate
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.weight_type = weight_type

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        classes: Any = None,
        errors: Any = None,
    ) -> Self:
        """One step of online EM on a batch. An unfitted model fits its first batch in full.

        That batch settles K, the family, the types and their levels, unless `start` gives them.
        Afterwards, `log_likelihood_` is that of this batch, and `results_` those of the first.
        """
        if not self.__sklearn_is_fitted__():
            data = self._begin_stream(X, sample_weight, labels, errors, classes)
            self._stream = online.Stream.after(self._result, data)
            return self
        batch, known = self._next_batch(X, sample_weight, labels, errors)
        if self._settings != self._fitted_settings:
            raise ValueError(
                "The model's settings cannot change between batches; restore them, or start anew "
                "with fit."
            )
        online.check(known, known.specification, batch)
        result, stream = self._continued(known, batch, self.forgetting_rate), self._stream
        self._adopt(result.with_clusters(known.clusters, known.cluster_names))
        self._stream = stream
        return self

    def name_groups(self, names: Sequence[str] | None = None, *, order: Order = None) -> Self:
        """Name the fitted groups, put them in another order, or both, and return the model.

        `order` lists the groups' present numbers. Or it names a column by whose mean they rise, or
        fall with a "-" in front. `names` are in the new order. `predict`, `sample`, tables, figures
        and `save` follow, until the next `fit`. `mixture_` keeps the order of its components.

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> from mixtura import MixtureModel
        >>> X, _ = make_blobs([140, 60], random_state=1)
        >>> model = MixtureModel(2, "gaussian", random_state=0).fit(X)
        >>> model.name_groups(["rare", "common"], order=[1, 0]).cluster_names_
        ('rare', 'common')
        """
        kept = self.__mixtura_result__(), self._stream, self._fitted_settings
        self._adopt(kept[0].arranged(names, order))
        self._stream, self._fitted_settings = kept[1:]
        return self

    def save(self, path: PathLike) -> None:
        """Write a model file with the groups and their names, which `mixture_.save` leaves out."""
        from mixtura._io.saved import SavedModel

        if (result := self.__mixtura_result__()).conditional:
            if result.is_regrouped or result.cluster_names:
                raise ValueError(
                    "The file of a model with covariates holds no names or order of the groups; "
                    "save it before name_groups."
                )
            return result.conditional.save(path)
        return SavedModel(
            result.mixture, clusters=result.clusters, names=result.cluster_names
        ).write(path)

    def sample(self, n_samples: int = 1) -> tuple[Any, Integers]:
        """Draw rows that could be the fitted ones, and return them with their groups.

        They come as the fitted kind of table, with its dtypes, and keep each column's step, bounds
        and correlations. `mixture_.sample(n, exact=True)` draws from the density alone.
        """
        result = self.__mixtura_result__()
        X, z = sample_rows(result.mixture, n_samples, self._seed_to_draw(n_samples))
        return self._table_kind.table(X, schema_of(result.mixture)), np.append(
            result.groups, NOISE
        )[z]

    def impute(self, X: Any) -> Any:
        """Return a copy of X, of the same kind, with each missing value filled in from its row.

        An amount gets its mean, which a column of integers rounds. An ordinal cell gets its median
        level, and a categorical one its likeliest. Columns that were not fitted stay as they are.

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> from mixtura import MixtureModel
        >>> X, _ = make_blobs([140, 60], random_state=1)
        >>> model = MixtureModel(2, "gaussian", random_state=0).fit(X)
        >>> model.impute([[-10, float("nan")]]).round()
        array([[-10.,  -4.]])
        """
        return self._filled(X, None)

    def sample_missing(self, X: Any, rng: Seed = None) -> Any:
        """Return a copy of X with its missing values drawn. Repeat it for multiple imputation."""
        return self._filled(X, np.random.default_rng(rng))

    def _filled(self, X: Any, rng: np.random.Generator | None) -> Any:
        mixture = (result := self.__mixtura_result__()).mixture
        refuse(Feature.IMPUTING, *result.specification.features)
        X = X.collect() if is_lazy_frame(X) else X
        if (rows := self._open_fitted(X)[0].rows) is None:
            raise ValueError("Gaps are filled in one process; for Dask, map this over partitions.")
        table = as_column_if_flat(X, mixture.columns)
        return with_cells(X, table, schema_of(mixture), rows.X, filled(mixture, rows.X, rng))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _open(
        self,
        X: Any,
        sample_weight: Any,
        labels: Any,
        fitted: Result | None = None,
        classes: Any = None,
        errors: Any = None,
    ) -> Opened:
        if fitted is None:
            self._table_kind = TableKind.of(X, as_column_if_flat(X))
        if fitted is None or fitted.mixture.n_columns == 1:
            X = as_column_if_flat(X, fitted.columns if fitted else None)
        if is_array_like(X) and as_cells(X) is None:
            X = as_floats(X) if isinstance(X, np.ma.MaskedArray) else X
            X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        if fitted is not None:
            return open_for_mixture(fitted.mixture, X, sample_weight, labels, errors)
        if self.start is None:
            types = _by_name(self.types, X, sample_weight, labels)
            roles = {"errors": errors, "classes": classes}
            opened = open_rows(X, sample_weight, labels, **roles, types=types, keep=True)
            opened.warn()
            schema = opened.schema or Schema.of_numbers(range(opened.n_columns))
            self._variables = asked_variables(types, schema)
        else:
            opened = open_to_continue(self.start, X, sample_weight, labels, errors, classes)
            # Without the levels' names, the fit keeps those levels that no row holds.
            names = (column.name for column in schema_of(self.start))
            opened = opened._replace(schema=Schema.of_numbers(names))
        self._reading = opened.notes
        self.n_features_in_ = opened.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if opened.columns:
            self.feature_names_in_ = np.array(opened.columns, object)
        elif (cells := as_cells(X)) is not None:  # Some of its columns may be left out.
            self.n_features_in_ = cells.shape[1]
        return opened

    def _specification(self, n_columns: int) -> Specification:
        fixed = parameter_names("fixed", self.fixed, Known._fields)
        if fixed and self.start is None:
            raise ValueError("fixed holds parameters at their start, so give a Mixture as start.")
        plain = super()._specification(n_columns)
        return replace(
            plain,
            variables=self._variables,
            tails=self.tails,
            structure=self.structure,
            fixed=fixed,
            is_open_ended=plain.sizes == tuple(DEFAULT_SIZES),
        )

    def _procedure(self, n_columns: int, random_state: Any) -> Procedure:
        return replace(super()._procedure(n_columns, random_state), joins_components=True)

    def _fitted(self, data: Dataset, procedure: Procedure) -> Result:
        if self.start is None:
            return super()._fitted(data, procedure)
        asked = self._placed(data.n_columns)
        specification, start = starting_at(self.start, data, asked)
        self._check_start(self.start, asked, specification)
        with _progress.progress_bar(bool(self.verbose)):
            result = fit(data, specification, Procedure(procedure.seed, start=start))
        return replace(with_likeness(data, result, procedure.seed), schema=schema_of(self.start))

    def _check_start(self, start: Mixture, asked: Specification, own: Specification) -> None:
        """Refuse settings that contradict the start."""
        types = zip(
            asked_variables(self.types, schema_of(start)), start.types.values(), strict=True
        )
        agrees = {
            "n_components": start.n_components in asked.sizes,
            "types": all(v.reason != ASKED or v.type == name for v, name in types),
            "tails": asked.tails in (AUTO, own.tails),
            "n_factors": asked.n_factors in (None, own.n_factors),
        }
        if other := [name for name, is_alike in agrees.items() if not is_alike]:
            raise ValueError(f"{other[0]} does not agree with the start; give it the start's own.")

    @property
    def _settings(self) -> str:
        settings = self.get_params().items()
        return repr([own for own in settings if own[0] not in _FREE_BETWEEN_BATCHES])

    def _current_result(self) -> Result:
        return self._result if self._is_own_winner(self._result) else super()._current_result()

    def _adopt(self, result: Result) -> None:
        result = replace(result, selection=result.choice)
        specification, mixture = result.specification, result.mixture
        self._result, self._stream, self._fitted_settings = result, None, self._settings
        names = [column.name for column in schema_of(mixture)]
        self._chosen = dict(zip(names, specification.variables or (), strict=True))
        self.types_ = {name: variable.type for name, variable in self._chosen.items()}
        self.type_reasons_ = {name: variable.reason for name, variable in self._chosen.items()}
        self.shared_columns_ = [name for name, own in self._chosen.items() if own.is_shared]
        self.tails_, self.tails_reason_ = specification.tails, specification.tails_reason
        self.degrees_of_freedom_ = mixture.degrees_of_freedom
        self.cluster_of_component_, self.n_clusters_ = result.groups, int(result.groups.max()) + 1
        self.cluster_names_, self.conditional_ = result.cluster_names, result.conditional
        self.weights_, self.converged_ = mixture.weights, result.converged
        self.noise_weight_ = mixture.noise.weight if mixture.noise else 0.0
        self.log_likelihood_, self.n_parameters_ = result.log_likelihood, result.n_parameters
        super()._adopt(result)

    def _doubts(self, result: Result) -> Iterable[str]:
        """Leave out a rival of the same K, since the family is only a means to the groups."""
        return (note for note in result.notes if note != result.choice.family_note)

    def _is_own_winner(self, result: Result) -> bool:
        """Return whether the fit is more than a `GaussianMixture` could repeat."""
        return result.specification.is_typed or bool(self.start or result.conditional)

    def _winner(self, result: Result) -> Any:
        """Return a `GaussianMixture`, or else this model with its choices as its parameters."""
        if not self._is_own_winner(result):
            return super()._winner(result)
        winner, (K, family) = object.__new__(type(self)), result.cell
        types = {  # A column whose type is named would have to separate the groups.
            name: own.request if not own.is_shared or own.reason.startswith(ASKED) else AUTO
            for name, own in self._chosen.items()
        }
        winner.__dict__.update(vars(self), n_components=K, types=types, tails=self.tails_)
        if AUTO not in types.values():  # Else it may not suit the columns before they are shared.
            winner.covariance_types = family
        winner.best_estimator_ = winner
        winner._fitted_settings = winner._settings
        return winner


MixtureModel.__doc__ = (MixtureModel.__doc__ or "").replace(
    "{types}", textwrap.fill(described_types(), 92).replace("\n", "\n        ")
)


def _by_name(types: Types, X: Any, *roles: Any) -> Types:
    """Return the types with a frame's positions as its names, since columns may be left out."""
    present = column_names(getattr(X, "_meta", X))
    taken = [role for role in roles if isinstance(role, str)]
    names = dict(enumerate(name for name in present or () if name not in taken))
    if types == AUTO and len(names) == 1 and roles[0] is not None:
        return {names[0]: AUTO}  # Named, it is kept: the centres of bins look like row numbers.
    if isinstance(types, str) or not present:
        return types
    return {names.get(column, column): kind for column, kind in types.items()}
