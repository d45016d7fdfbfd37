"""What a column type must say, for the rest of the package to fit, save and describe it."""

import functools
import importlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._parts.logarithm import Logarithm
from mixtura._parts.part import Part
from mixtura._parts.univariate import Scale
from mixtura._schema.spelling import Level, text_of
from mixtura._types import AUTO, TYPES
from mixtura._types.axes import Axis
from mixtura._types.profile import Profile
from mixtura._wording import to_precision

# One column's, by name. Each is (K,), or (B, K) for a batch; probabilities have one more axis.
Parameters: TypeAlias = Mapping[str, Floats]

# A component's standard deviation is at least this share of its whole column's. Narrower, a few
# close rows could earn their own component.
NARROWEST = 0.03


class Proposal(NamedTuple):
    """A type's offer to model a column whose type is automatic."""

    reason: str = ""  # Why, should it be the default.
    goes_first: bool = False  # Whether it is the default even ahead of types registered earlier.
    distribution: str = ""  # The only one to try, if not all.
    only_shared: bool = False  # Whether it is only for a column that does not separate the groups.


class Summary(NamedTuple):
    """A figure that describes a column in each component. It is NaN where it has no meaning."""

    statistic: str
    level: str | None  # Of a share, if it is a level's.
    values: Floats


@dataclass(frozen=True)
class Variable:
    """A column's type, with those of its settings that all components share.

    This base class is the type "auto". A variable has no distribution until a fit chooses one.
    """

    distribution: str = ""
    levels: tuple[Level, ...] = ()  # Numbers, or names. In rows of floats, a name is its place.
    is_shared: bool = False  # Whether all components have one distribution.
    reason: str = field(default="", compare=False)
    scale: Scale = field(default=Scale(), compare=False)  # For a fit. It is not saved.

    type: ClassVar[str] = AUTO  # Its name in the registry.
    # The name of each distribution, and the named tuple in which its part holds its parameters.
    distributions: ClassVar[Mapping[str, Any]] = {}
    signed: ClassVar[tuple[str, ...]] = ()  # The parameters that may be negative.
    support: ClassVar[str] = ""  # The values that it can hold, in words, if not all.
    is_ordered: ClassVar[bool] = True  # Whether "higher" means anything.
    # Whether it may join groups that other types must split, so that it needs a search of its own.
    joins_groups: ClassVar[bool] = False
    takes_steps: ClassVar[bool] = False  # Whether it suits a column of `Profile.odd_steps`.
    n_fitted_settings: ClassVar[int] = 0  # Those that the choice of types fits. They count too.

    @property
    def is_joint(self) -> bool:
        """Whether it is one of the correlated columns."""
        return False

    @property
    def logarithm(self) -> Logarithm | None:
        """The scale on which it is Gaussian, if that is not its own."""
        return None

    @property
    def is_logged(self) -> bool:
        """Whether it is one of the correlated columns in a logarithm."""
        return self.is_joint and self.logarithm is not None

    @property
    def link(self) -> Hashable:
        """Equal for columns of levels that depend on each other given z, and otherwise None."""
        return None

    @property
    def is_on_trait(self) -> bool:
        """Whether its link is a continuous trait."""
        return False

    # Choosing it.

    @classmethod
    def asked(cls, argument: str) -> Self:
        """Return the variable that `types` asks for with "name", or with "name:argument"."""
        if argument:
            raise ValueError(f"The type {cls.type} takes no argument; leave out ':{argument}'.")
        return cls()

    @property
    def request(self) -> str:
        """The text by which `types` would ask for it again."""
        return self.type

    @classmethod
    def proposal(cls, column: Profile) -> Proposal | None:
        """Return None unless it is worth trying on a column whose type is automatic."""
        return None

    def candidates(self, column: Profile) -> Sequence["Variable"]:
        """Return the settled variables that the criterion is to choose from."""
        names = [self.distribution] if self.distribution else self.distributions
        return [replace(self, distribution=name) for name in names]

    def handicap(self, column: Profile) -> float:
        """Return what to add to its criterion, for that to compare with a density's."""
        return 2 * sum(map(column.rows_at, self.piles)) * np.log(column.width) if self.piles else 0

    def is_far_fetched(self, column: Profile) -> bool:
        """Return whether it must win by twice the usual margin."""
        return False

    def is_costly(self, column: Profile) -> bool:
        """Return whether a component's own parameters may cost more than all columns earn it."""
        return False

    @property
    def is_frugal(self) -> bool:
        """Whether it ties the components together, to save parameters on the textbook's model."""
        return False

    @property
    def may_be_shared(self) -> bool:
        return not (self.is_frugal or self.n_fitted_settings)

    @property
    def detail(self) -> str:
        """A clause on its distribution, to follow the reason for the type."""
        return ""

    # Fitting it.

    def scale_for(self, column: Profile) -> Scale:
        """Return the unit and the floor with which to fit it to this column."""
        return Scale()

    @property
    def kind(self) -> Hashable:
        """Variables of one kind share a part, for speed."""
        return self.type, self.distribution

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Part[Any, Any]:
        """Return the part for the variables of its kind, which stand in these columns."""
        raise NotImplementedError

    def split(self, parameters: Any, alike: Sequence[Any]) -> list[Parameters]:
        """Return each column's parameters, from those of their part."""
        fields = parameters._asdict().items()
        return [{name: values[..., i] for name, values in fields} for i in range(len(alike))]

    def joined(self, each: Sequence[Parameters]) -> Any:
        """The inverse of `split`."""
        fields = (np.stack([own[name] for own in each], -1) for name in self.parameter_names)
        return self.distributions[self.distribution](*fields)

    @property
    def n_steps(self) -> int:
        """The EM steps that fit it to given groups, closely enough to compare types."""
        return 2

    # The values that it holds.

    def cannot_hold(self, x: Floats) -> Flags:
        """Flag the values outside its `support`."""
        return np.zeros(x.shape, bool)

    @property
    def ends(self) -> tuple[float, float]:
        """The bounds of its values."""
        if self.levels:
            return self.values[0], self.values[-1]
        return 0.0 if self.cannot_hold(-np.ones(1))[0] else -np.inf, np.inf

    @property
    def piles(self) -> tuple[float, ...]:
        """The values that have a probability of their own, beside a density."""
        return ()

    @property
    def grid(self) -> float:
        """The step between its values, or 0 if they are continuous."""
        return 0.0

    @property
    def has_names(self) -> bool:
        return bool(self.levels) and isinstance(self.levels[0], str | bool)

    @property
    def values(self) -> Floats:
        """Its levels, as rows of floats hold them."""
        return np.array(range(len(self.levels)) if self.has_names else self.levels, np.float64)

    @property
    def level_names(self) -> list[str]:
        return [str(level) if self.has_names else text_of(level) for level in self.levels]

    # The model file.

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return self.distributions[self.distribution]._fields

    def shape_of(self, name: str) -> tuple[int, ...]:
        """Return the shape of this parameter in one component."""
        return ()

    def settings(self) -> dict[str, Any]:
        """Return what its entry holds beside the type, the distribution and the parameters."""
        return {}

    def with_settings(self, entry: Mapping[str, Any]) -> Self:
        """The inverse of `settings`. It raises ValueError if they are wrong."""
        return self

    def check(self, name: str, values: Floats) -> None:
        """Raise ValueError if a parameter is out of its range."""
        if name not in self.signed and values.min() <= 0:
            raise ValueError(f"its {name} must be above 0")

    def check_together(self, p: Parameters) -> None:
        """Raise ValueError if its parameters contradict each other."""
        if self.is_shared and any((values != values[0]).any() for values in p.values()):
            raise ValueError("a shared column must have the same parameters in every component")

    # Describing it, in the data's own units.

    def moments(self, p: Parameters) -> tuple[Floats, Floats]:
        """Return each component's mean and variance."""
        raise NotImplementedError

    def cdf(self, p: Parameters, x: Floats) -> Floats:
        """Return the (n, K) probabilities of a value up to each of the (n, 1) x."""
        raise NotImplementedError

    def summaries(self, p: Parameters) -> list[Summary]:
        mean, variance = self.moments(p)
        return summaries_of({"mean": mean, "standard deviation": np.sqrt(variance)})

    def caption(self, p: Parameters) -> str:
        """Return the words for its summaries in the legend of a table."""
        return "mean ± standard deviation"

    def trait(self, p: Parameters, k: int) -> str:
        """Return a few words on where component k lies, such as 'mean 3.2'."""
        mean, variance = self.moments(p)
        return f"mean {to_precision(mean[k], np.sqrt(variance[k]))}"

    def imputed(self, p: Parameters, gamma: Floats, noise_mean: float) -> Floats:
        """Return the value for a gap. What the (n, K) γ leave of 1 is the noise's."""
        return gamma @ self.moments(p)[0] + (1 - gamma.sum(axis=1)) * noise_mean

    def near(self, p: Parameters, reference: Parameters) -> Parameters:
        """Return, of the parameters that give this distribution, those nearest to the reference."""
        return p

    def axes(self, p: Parameters, weights: Floats, draws: Floats) -> Sequence[Axis]:
        """Return the axes to draw it on. `draws` are a sample of each component's values."""
        return [Axis()]


@functools.cache
def type_named(name: str) -> type[Variable]:
    """Return the class of a registered type."""
    if name not in TYPES:
        raise ValueError(f"Unknown column type {name!r}; use one of {', '.join((AUTO, *TYPES))}.")
    module, _, kind = TYPES[name].home.partition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), kind)


def summaries_of(figures: Mapping[str, Floats]) -> list[Summary]:
    return [Summary(name, None, values) for name, values in figures.items()]
