"""What to fit, and how."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import leaves
from mixtura._covariance.families import (
    FACTOR,
    MCLUST_NAMES,
    NO_COVARIANCE,
    ONE_COLUMN_NAMES,
    Family,
    family_named,
)
from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._data.dataset import Dataset
from mixtura._em.stopping import MAX_ITER
from mixtura._limits import check_size
from mixtura._model.noise import Noise
from mixtura._model.variables import logged_columns, separate_parts
from mixtura._parts.factor import Factor
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.held import Known
from mixtura._parts.logarithm import Logged
from mixtura._parts.model import Estimate, Model, Statistics, work_of
from mixtura._parts.part import Part
from mixtura._parts.window import Window, Windowed
from mixtura._refusals import Feature, conflict, refuse
from mixtura._rows import Block
from mixtura._search.criteria import Cell
from mixtura._search.policy import ENOUGH_TO_EXPLORE
from mixtura._search.wide import FEWEST_COLUMNS_FOR_FACTORS
from mixtura._types import AUTO
from mixtura._types.gaussian import GAUSSIAN
from mixtura._types.variable import Variable
from mixtura._wording import counted, listed

PRIORS = ("conjugate", "auto")
DEFAULT_SIZES = range(1, 10)


@dataclass(frozen=True, eq=False)
class Priors:
    """For variational Bayes. What is None comes from the data, as in scikit-learn."""

    stick_breaking: bool = True
    concentration: float | None = None
    mean_precision: float | None = None
    mean: Floats | None = None
    degrees_of_freedom: float | None = None
    scale: Matrices | None = None


@dataclass(frozen=True)
class Specification:
    """One model, or with a `criterion` the grid of sizes and families to choose from."""

    sizes: tuple[int, ...]
    covariance_types: tuple[str, ...] | None = ("full",)  # None: all that the rows can support.
    criterion: str | None = None
    ridge: float | None = None  # None: add nothing, and hold covariances at the data's resolution.
    noise: bool | float | Noise = False  # True, its density over the Gaussian columns, or its box.
    parts: tuple[Part[Any, Any], ...] = ()  # For columns that are not Gaussian.
    priors: Priors | None = None
    prior: str | None = None  # One of `PRIORS`, for the Gaussian columns.
    variables: tuple[Variable, ...] | None = None  # The columns' types. None: all are Gaussian.
    tails: str = "normal"  # One of `TAILS`.
    tails_reason: str = field(default="", compare=False)
    structure: str = field(default=AUTO, compare=False)  # One of `STRUCTURES`, to settle the types.
    n_factors: int | None = None  # For the covariance type "factor". None: chosen from the rows.
    min_share: float = field(default=0.0, compare=False)  # No model with a smaller component wins.
    window: Window | None = None  # The bins and the limits within which the rows were seen.
    has_covariates: bool = False  # A fit sets it, so that nothing refits the model without them.
    is_transformed: bool = False  # Whether some columns hold logarithms of the user's.
    logged: Logged = field(default_factory=dict, compare=False)  # Those logarithms.
    has_errors: bool = field(default=False, compare=False)  # A fit sets it, so that refits know.
    fixed: tuple[str, ...] = ()  # The names of the parameters that are held.
    known: Known = field(default=Known(), compare=False)  # Their values.
    # Whether only the best model of each K matters, so that the others need not be fitted.
    skips_laggards: bool = field(default=False, compare=False)
    is_open_ended: bool = field(default=False, compare=False)  # Whether K may pass its sizes.
    on_device: bool = field(default=False, compare=False)  # Whether PyTorch was asked for.

    @property
    def is_settled(self) -> bool:
        """Whether no type is left for the fit to choose."""
        return self.tails != AUTO and all(own.distribution for own in self.variables or ())

    @property
    def is_typed(self) -> bool:
        """Whether the model is anything but a Gaussian mixture."""
        return self.tails != "normal" or self._has_other_types

    @property
    def joint_part(self) -> Callable[..., Gaussian]:
        if self.window:
            return partial(Windowed, window=self.window, logged=self.logged)
        if self.tails != "student":
            return Gaussian
        from mixtura._parts.student import Student  # It needs SciPy, which is slow to load.

        return Student

    def in_logarithms(self) -> "Specification":
        """Return it for rows whose lognormal columns hold logarithms, with each type's part."""
        if self.variables is None:
            return self
        parts, logged = separate_parts(self.variables), logged_columns(self.variables)
        plain = replace(self, parts=parts, variables=None, skips_laggards=True)
        return replace(plain, is_transformed=bool(logged), logged=logged)

    def cells(self, n_columns: int) -> list[Cell]:
        d = len(self.gaussian_columns(n_columns))
        names = self.covariance_types or (MCLUST_NAMES if d > 1 else tuple(ONE_COLUMN_NAMES))
        if self.covariance_types is None and self.has_factors(n_columns):
            names = (*names, FACTOR)
        return [Cell(K, name) for K in self.sizes for name in (names if d else [NO_COVARIANCE])]

    def has_factors(self, n_columns: int) -> bool:
        """Return whether any cell has factors: by name, or among all types on a wide table."""
        d = len(self.gaussian_columns(n_columns))
        if self.covariance_types is not None:
            return FACTOR in self.covariance_types and d > 0
        return d >= FEWEST_COLUMNS_FOR_FACTORS and not self.why_no_factors(n_columns)

    def why_no_factors(self, n_columns: int) -> str | None:
        """Return the refusal that keeps factors out of a wide search over all types, if any."""
        is_wide = len(self.gaussian_columns(n_columns)) >= FEWEST_COLUMNS_FOR_FACTORS
        if self.covariance_types is None and is_wide:
            return conflict(Feature.FACTORS, *self.features)
        return None

    def factor(self, n_columns: int) -> Factor:
        """Return the part of the factor analysers, whose rank must be known."""
        if self.n_factors is None:
            raise ValueError("The covariance type 'factor' can only be fitted by an estimator.")
        return Factor(self.gaussian_columns(n_columns), self.n_factors, ridge=self.ridge or 0.0)

    def rows_needed(self, cell: Cell, n_columns: int) -> float:
        """Return the fewest rows that determine a component."""
        if cell.covariance_type == FACTOR:
            return self.factor(n_columns).rows_needed()
        return self.family(cell, n_columns).rows_needed(len(self.gaussian_columns(n_columns)))

    def of_cell(self, cell: Cell) -> "Specification":
        rank = self.n_factors if cell.covariance_type == FACTOR else None
        return replace(
            self, sizes=cell[:1], covariance_types=cell[1:], criterion=None, n_factors=rank
        )

    def gaussian_columns(self, n_columns: int) -> tuple[int, ...]:
        others = {j for part in self.parts for j in part.columns}
        return tuple(j for j in range(n_columns) if j not in others)

    def family(self, cell: Cell, n_columns: int) -> Family:
        d = len(self.gaussian_columns(n_columns))
        return family_named(cell.covariance_type if d else "EII", d)

    def works(self, n_columns: int) -> list[int]:
        """`Model.work` for the largest size, with diagonal covariances and with dense ones."""
        columns, K = self.gaussian_columns(n_columns), max(self.sizes)
        return [work_of((Gaussian(columns, form), *self.parts), K) for form in (Diagonal, Dense)]

    @property
    def n_noise_parameters(self) -> int:
        """The noise's parameters: its weight, and its density if that came from the data."""
        return 2 if self.noise is True else 1 if self.noise else 0

    def n_parameters(self, cell: Cell, n_columns: int) -> int:
        K, d = cell.n_components, len(self.gaussian_columns(n_columns))
        gaussian = K * d + self.family(cell, n_columns).n_parameters(K, d) if d else 0
        if cell.covariance_type == FACTOR:
            gaussian = int(self.factor(n_columns).n_parameters(np.array(K)))
        others = sum(int(part.n_parameters(np.array([K]))[0]) for part in self.parts)
        counts = zip(Known._fields, (K - 1, K * d, gaussian - K * d, others), strict=True)
        free = sum(count for name, count in counts if name not in self.fixed)
        if "means" not in self.fixed:
            free += sum(own.n_fitted_settings for own in self.variables or ())
        return free + (self.tails == "student") + self.n_noise_parameters

    @property
    def features(self) -> list[Feature]:
        """Those that it asks for."""
        asked = {
            Feature.TYPES: self.parts or self.is_transformed or self._has_other_types,
            Feature.STUDENT: self.tails == "student",
            Feature.NOISE: self.noise,
            Feature.FACTORS: FACTOR in (self.covariance_types or ()),
            Feature.PRIOR: self.prior,
            Feature.FIXED: self.fixed,
            Feature.VARIATIONAL: self.priors,
            Feature.DEVICE: self.on_device,
            Feature.WINDOW: self.window,
            Feature.COVARIATES: self.has_covariates,
        }
        return [feature for feature, is_asked in asked.items() if is_asked]

    def refuse_conflicts(self, data: Dataset, *more: Feature) -> None:
        """Raise ValueError if two of its features, the data's and these do not go together."""
        given = {
            Feature.ERRORS: data.has_errors,
            Feature.CORRELATED_ERRORS: data.has_correlated_errors,
            Feature.LABELS: data.n_labelled,
        }
        refuse(*self.features, *(feature for feature, has in given.items() if has), *more)

    def check(self, cell: Cell, data: Dataset) -> None:
        """Raise ValueError if the cell cannot be fitted to the data."""
        K, has_factors = cell.n_components, cell.covariance_type == FACTOR
        self.refuse_conflicts(data, *[Feature.FACTORS] * has_factors)  # They may be among "all".
        if any(len(values) != K for values in leaves(self.known)):
            raise ValueError(
                "A model with fixed parameters cannot change its number of components."
            )
        self.require_errors(data.has_errors)
        if self.has_covariates:
            raise ValueError(
                "The model was fitted with covariates, which this would leave out. Their effects "
                "and errors are in its conditional_; for the rest, fit without them."
            )
        rank = self._checked_rank(data) if has_factors else 0
        check_size(K, data.n_columns, self.family(cell, data.n_columns).is_diagonal, rank)
        if data.n_weighted < K:
            raise ValueError(
                f"Expected n_samples >= n_components: {counted(K, 'component')} cannot be fitted "
                f"to {counted(data.n_weighted, 'row')}; ask for fewer."
            )
        if data.n_labelled > K:
            raise ValueError(
                f"The labels are out of range: they need {counted(data.n_labelled, 'component')}, "
                f"but n_components is {K}."
            )

    def require_errors(self, given: bool) -> None:
        if self.has_errors and not given:
            raise ValueError(
                "The model was fitted to rows with measurement errors, so these must have theirs "
                "too; pass errors as to fit, or a table from read_table(..., errors=...)."
            )

    @property
    def _has_other_types(self) -> bool:
        return any(own.type != GAUSSIAN.type or own.is_shared for own in self.variables or ())

    def _checked_rank(self, data: Dataset) -> int:
        if (rank := self.n_factors or 1) >= (d := len(self.gaussian_columns(data.n_columns))):
            raise ValueError(
                f"{counted(rank, 'factor')} cannot be fitted to {counted(d, 'column')}; "
                "the factors must be fewer than the columns."
            )
        return rank


def parameter_names(
    argument: str, names: str | Iterable[str], allowed: Sequence[str] = Known._fields[:3]
) -> tuple[str, ...]:
    """Return some of "weights", "means" and "covariances", checked and in that order."""
    given = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if unknown := [name for name in given if name not in allowed]:
        raise ValueError(
            f"{argument} takes any of {listed(map(repr, allowed))}, not {unknown[0]!r}."
        )
    return tuple(name for name in allowed if name in given)


class Start(NamedTuple):
    """A user's start. What it lacks comes from a partition."""

    weights: Floats | None = None
    means: Floats | None = None
    covariances: Matrices | None = None
    noise_share: float | None = None
    estimate: Estimate | None = None  # In the place of all those, from an earlier fit.


@dataclass(frozen=True, eq=False)
class Procedure:
    seed: int = 0
    textbook: bool = False  # Plain EM from one start: no acceleration, no other starts, no moves.
    tol: float | None = None  # scikit-learn's rule, on the change of its lower bound.
    bound_before: float = -math.inf  # The lower bound that a warm start continues from.
    max_iter: int = MAX_ITER
    n_init: int = 1
    rough_starts: int = 0  # At most so many starts and no moves, for a fit that is only compared.
    sets_strays_aside: bool = False  # Rows that would each be a component of their own.
    joins_components: bool = (
        False  # Into groups where several trace one shape. Draws get a likeness.
    )
    start: Start | None = None  # EM stays with the optimum that it leads to.
    # In the place of the first partition by k-means. It gets a stack of one table without gaps.
    partition: Callable[[Block, Model], Statistics] | None = None

    @property
    def searches(self) -> bool:
        """Whether the fit looks for the best optimum, and not just that of one start."""
        return self.max_iter >= ENOUGH_TO_EXPLORE and not self.textbook and self.start is None
