"""What the flags of `mixtura fit` ask for, and whether that makes sense."""

import itertools
import math
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from mixtura._cli.outputs import STANDARD_STREAM
from mixtura._cli.terminal import printable
from mixtura._covariance.families import COVARIANCE_TYPES, FACTOR, SCIKIT_LEARN_NAMES
from mixtura._limits import check_size
from mixtura._model.document import CHAIN, GROWTH, LOGIT, REGRESSION
from mixtura._model.variables import AUTO, checked_type
from mixtura._refusals import REFUSALS, Feature
from mixtura._sources.extras import require
from mixtura._wording import folded

ALL = "all"

_SPELLINGS = {name.casefold(): name for name in (ALL, *COVARIANCE_TYPES)}

# Without --types, each of these flags names a Gaussian mixture.
_GAUSSIAN_FLAGS = ("covariance", "factors", "bayesian", "errors", "prior", "noise", "device")
_FLAGS = {
    "types": Feature.TYPES,
    "tails": Feature.STUDENT,
    "noise": Feature.NOISE,
    "factors": Feature.FACTORS,
    "prior": Feature.PRIOR,
    "errors": Feature.ERRORS,
    "labels": Feature.LABELS,
    "bayesian": Feature.VARIATIONAL,
    "device": Feature.DEVICE,
    "bin_width": Feature.WINDOW,
    "truncate": Feature.WINDOW,
}
_OWN_BOUND = "Its own bound chooses the number of components."
# The library's refusals, and those of flags that are no features of a model. Other pairs combine.
REFUSED = {
    (a, b): why
    for a, b in itertools.permutations(_FLAGS, 2)
    if (why := REFUSALS.get((_FLAGS[a], _FLAGS[b])))
} | {
    ("bayesian", "criterion"): _OWN_BOUND,
    ("bayesian", "min_share"): _OWN_BOUND,
    ("errors", "calibrate"): "The p-values are for rows without errors.",
    ("device", "scheduler"): "A Dask cluster fits on its CPUs.",
    ("by", "plot_format"): "The levels have no figures.",
}
# Each of these flags means nothing without one of each of the sets of others.
_NEEDS: dict[str, list[tuple[str, ...]]] = {
    "reference": [("covariates",)],
    "adjust": [("covariates",), ("outcomes",)],
    "assignment": [("covariates", "outcomes")],
    "one_step": [("covariates",)],
}
_EFFORT_OF_A_STUDY = 20


class _Kind(NamedTuple):
    title: str
    tables: tuple[str, ...]  # Beside the assignments and the models.
    flags: tuple[str, ...]  # Beside those of all kinds.


_OF_ALL_KINDS = (
    "sizes",
    "criterion",
    "exclude",
    "weights",
    "weight_type",
    "types",
    "id",
    "seed",
    "as_json",
)
_OF_GROWTH = ("degree", "random_effects", "residuals")
_OF_PROFILES = ("columns", "covariance", "tails", "structure")
_KINDS = {
    REGRESSION: _Kind("regressions", ("coefficients",), ("response", "predictors", "unit")),
    GROWTH: _Kind("trajectories", ("coefficients",), ("response", "unit", "time", *_OF_GROWTH)),
    CHAIN: _Kind(
        "a hidden Markov chain",
        ("profiles", "transitions"),
        ("unit", "time", "chain", "waves", *_OF_PROFILES),
    ),
    LOGIT: _Kind(
        "--one-step", ("profiles", "covariates"), ("one_step", "covariates", *_OF_PROFILES)
    ),
}


def _flag(field: str) -> str:
    return "--wave" if field == "waves" else f"--{field.replace('_', '-')}"


@dataclass(frozen=True)
class Request:
    """A field for each flag. None or an empty tuple stands for one that was not given."""

    words: tuple[str, ...]  # As they were typed.
    data: str
    folder: Path
    reading: Mapping[str, Any]
    sizes: range | None = None
    covariance: tuple[str, ...] = ()
    criterion: str | None = None
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    weights: str | None = None
    weight_type: str = AUTO
    strata: str | None = None
    psu: str | None = None
    labels: str | None = None
    min_share: float | None = None
    errors: Mapping[str, str] = field(default_factory=dict)
    bin_width: Mapping[str, float] = field(default_factory=dict)
    truncate: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    by: str | None = None
    id: str | None = None
    clusters: int | str | None = None
    names: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    reference: str | None = None
    adjust: bool = False
    assignment: str | None = None
    invariance: str | None = None
    one_step: bool = False
    response: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()
    unit: str | None = None
    time: str | None = None
    degree: int | None = None
    random_effects: str | None = None
    residuals: str | None = None
    chain: bool = False
    waves: tuple[tuple[str, ...], ...] = ()
    types: tuple[str, ...] = ()
    tails: str | None = None
    structure: str = AUTO
    prior: str | None = None
    factors: int | str | None = None
    calibrate: bool = False
    noise: bool = False
    bayesian: bool = False
    bootstrap: int | None = None
    thorough: bool = False
    seed: int = 0
    plot_format: str | None = None
    as_json: bool = False
    device: str | None = None
    scheduler: str | None = None

    @property
    def command(self) -> str:
        return printable(shlex.join(["mixtura", *self.words]))

    @property
    def title(self) -> str:
        name = "standard input" if self.data == STANDARD_STREAM else Path(self.data).resolve().name
        return printable(f"Groups in {name}")

    def files(self, tables: Collection[str] | None = None) -> dict[str, Path]:
        """Return the files to write, by name. Given the tables in hand, it omits the others."""
        if self.kind:
            names = {
                own: f"{own}.csv" for own in (*_KINDS[self.kind].tables, "assignments", "models")
            }
            names |= {"model": "model.json", "report": "report.html", "figure": "groups.png"}
            return {name: self.folder / file for name, file in names.items()}
        related = [own for own in self.relations if tables is None or own in tables]
        figures = {"figure": "three-panels.png", "profile_figure": "profiles.png"}
        figures |= {"profile_plot": f"profiles.{self.plot_format}"} if self.plot_format else {}
        first, last = ([], figures) if self.by is None else (["summary"], {})
        # Tables come first, as the likeliest to be locked by a spreadsheet that has them open.
        stems = *first, *related, "assignments", "models", "profiles"
        names = {stem: f"{stem}.csv" for stem in stems}
        names |= {"model": "model.json", "report": "report.html"} | last
        return {name: self.folder / file for name, file in names.items()}

    @property
    def kind(self) -> str | None:
        """The format of the model's file, unless it is a plain mixture."""
        if self.response:
            return GROWTH if self.time is not None or self._is_wide else REGRESSION
        if self.chain or self.waves or self.unit is not None or self.time is not None:
            return CHAIN
        return LOGIT if self.one_step else None

    @property
    def _is_wide(self) -> bool:
        """Whether the response is several columns. Beside --predictors, a colon is in a name."""
        is_range = ":" in "".join(self.response) and not self.predictors
        return len(self.response) > 1 or is_range

    @property
    def relations(self) -> list[str]:
        """The names of the tables that relate the groups to other columns."""
        asked = [own for own in ("covariates", "outcomes", "invariance") if getattr(self, own)]
        return asked + ["pairwise"] * bool(self.covariates or self.outcomes)

    @property
    def has_design(self) -> bool:
        return self.strata is not None or self.psu is not None

    @property
    def kind_of_weights(self) -> str:
        """Beside strata or PSUs, weights are a survey's unless said otherwise."""
        return "sampling" if self.has_design and self.weight_type == AUTO else self.weight_type

    @property
    def effort(self) -> float:
        """How much time may go into the errors and tests, against the usual."""
        if self.thorough:
            return math.inf
        if self.has_design or self.bootstrap or self.structure != AUTO:
            return _EFFORT_OF_A_STUDY
        return 2 if len(self.sizes or ()) > 1 else 1

    @property
    def group_order(self) -> list[int] | str | None:
        """--order, as `name_groups` takes it."""
        if len(self.order) < 2:
            return next(iter(self.order), None)
        if not all(map(str.isdecimal, self.order)):
            raise ValueError("--order takes one column, or the groups' numbers, as in 2,0,1.")
        return [*map(int, self.order)]

    @property
    def families(self) -> tuple[str, ...]:
        """The names given to --covariance, in any letter case, or else its default."""
        if unknown := [name for name in self.covariance if name.casefold() not in _SPELLINGS]:
            raise ValueError(
                f"--covariance has no family {unknown[0]!r}; use {', '.join(_SPELLINGS.values())}."
            )
        names = tuple(dict.fromkeys(_SPELLINGS[name.casefold()] for name in self.covariance))
        if self.factors:
            if names and not {FACTOR, ALL} & {*names}:
                raise ValueError(f"--factors needs {FACTOR} among the names of --covariance.")
            names = names or (FACTOR,)
        one_size = self.sizes is not None and len(self.sizes) == 1
        default = "full" if (one_size and not self.fitted_types) or self.bayesian else ALL
        return (ALL,) if ALL in names else names or (default,)

    @property
    def set_aside(self) -> dict[str, str]:
        """The columns that have a role outside the fit, each with the flag that gives it."""
        roles: dict[str, Sequence[str | None]]
        roles = {"--covariates": self.covariates, "--outcomes": self.outcomes, "--by": [self.by]}
        roles |= {"--errors": [*self.errors.values()], "--id": [self.id]}
        roles |= {f"--{own}": [getattr(self, own)] for own in ("strata", "psu", "invariance")}
        roles |= {"--unit": [self.unit], "--time": [None if self._is_wide else self.time]}
        return {name: flag for flag, names in roles.items() for name in names if name is not None}

    @property
    def names_model(self) -> bool:
        """Whether the flags ask for just one kind of model, in which each component is a group."""
        if types := self._asked_types:
            return isinstance(types, str) and types != AUTO
        return any(getattr(self, flag) for flag in _GAUSSIAN_FLAGS)

    @property
    def fitted_types(self) -> str | dict[str, str] | None:
        """The fitted columns' types, as `MixtureModel` takes them, or None if all are Gaussian."""
        if self._asked_types or not self.names_model:
            return self._asked_types or AUTO
        return "gaussian" if self.tails in (AUTO, "student") else None

    @property
    def _asked_types(self) -> str | dict[str, str] | None:
        """What --types says of the fitted columns. It may name only covariates and outcomes."""
        aside = {*map(folded, self.set_aside)}
        named = {
            name: kind for name, kind in self._types.items() if name and folded(name) not in aside
        }
        default = self._types.get("")
        if named and default not in (None, AUTO):
            raise ValueError("--types takes one type for all columns, or COLUMN=TYPE for some.")
        return named or default

    @property
    def types_by_column(self) -> dict[str, str]:
        return {name: kind for name, kind in self._types.items() if name}

    def type_of(self, column: str) -> str:
        return next(
            (kind for name, kind in self._types.items() if folded(name) == folded(column)), AUTO
        )

    @property
    def _types(self) -> dict[str, str]:
        """The types of --types by column. One for all columns is under the empty name."""
        pairs = (text.rpartition("=") for text in self.types)
        return {name.strip(): checked_type(kind) for name, _, kind in pairs}

    def check(self) -> None:
        """Refuse what no data could make right, before a long file is read."""
        families, _ = self.families, self.group_order
        self._check_kind()
        for flag, others in _NEEDS.items():
            for some in others if self._uses(flag) else ():
                if not any(map(self._uses, some)):
                    raise ValueError(f"--{flag} needs --{' or --'.join(some)}.".replace("_", "-"))
        if self.sizes:
            check_size(self.sizes[-1], 1)
        for (first, second), reason in REFUSED.items():
            if self._uses(first) and self._uses(second):
                flags = f"--{first} does not work with --{second}".replace("_", "-")
                raise ValueError(f"{flags}; leave one out. {reason}")
        if self.bayesian:
            self._check_bayesian(families)
        self._check_roles()
        if isinstance(self.clusters, int) and self.sizes and self.clusters > self.sizes[-1]:
            raise ValueError(
                f"--clusters merges components, but -k allows only {self.sizes[-1]}; raise it."
            )
        if self.device is not None:
            require("torch", "torch")
        if self.scheduler is not None:
            require("dask", "dask.array", "distributed")

    def _check_kind(self) -> None:
        """Refuse the flags that this kind of model does not take."""
        defaults = {own.name: own.default for own in fields(self) if own.default is not MISSING}
        defaults |= {own.name: {} for own in fields(self) if own.default_factory is dict}
        flags = {name for name, default in defaults.items() if getattr(self, name) != default}
        kind = _KINDS.get(self.kind or "")
        if kind and (others := sorted(flags - {*_OF_ALL_KINDS, *kind.flags})):
            raise ValueError(f"{_flag(others[0])} does not work with {kind.title}; leave it out.")
        if not kind and (others := sorted(flags & {"predictors", *_OF_GROWTH})):
            raise ValueError(f"{_flag(others[0])} needs --response.")
        if self.kind == GROWTH and not self._is_wide and self.unit is None:
            raise ValueError(
                "Trajectories need --unit, to say whose each row is. For regressions on time, "
                "name it in --predictors; for states along one series, leave out --response."
            )
        if self.waves and (len(self.waves) < 2 or self.columns or self.time is not None):
            raise ValueError(
                "Give --wave for each of two times or more, and no --columns or --time."
            )
        if self.kind in (REGRESSION, GROWTH) and self._types.get("", AUTO) != AUTO:
            raise ValueError("With --response, --types names its columns, as in y=count.")

    def _uses(self, flag: str) -> bool:
        """Whether the flag was given, and changes the fit."""
        if flag == "types":
            return bool(self._asked_types)
        if flag == "bin_width":
            return any(self.bin_width.values())
        if flag == "factors":
            return bool(self.factors) or self.families == (FACTOR,)
        return self.tails not in (None, "normal") if flag == "tails" else bool(getattr(self, flag))

    def _check_roles(self) -> None:
        others = dict.fromkeys(self.columns, "--columns")
        others |= {
            name: f"--{role}" for role in ("weights", "labels") if (name := getattr(self, role))
        }
        for (name, flag), (other, its_flag) in itertools.product(
            self.set_aside.items(), others.items()
        ):
            if folded(name) == folded(other):
                raise ValueError(f"{flag} and {its_flag} both name {name!r}; give it one role.")

    def _check_bayesian(self, families: tuple[str, ...]) -> None:
        if self.sizes and len(self.sizes) > 1:
            raise ValueError(
                f"With --bayesian, -k is an upper bound and no range; use -k {self.sizes[-1]}."
            )
        if len(families) > 1 or families[0] not in SCIKIT_LEARN_NAMES:
            raise ValueError(
                f"With --bayesian, --covariance is one of {', '.join(SCIKIT_LEARN_NAMES)}."
            )
