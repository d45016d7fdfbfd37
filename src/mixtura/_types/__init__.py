"""The registry of column types. Each is a subclass of `Variable`, in one file of this package.

A type's file is imported on first use, since most of them load SciPy.
"""

from typing import NamedTuple


class Registered(NamedTuple):
    home: str  # Its module and its class.
    purpose: str  # For help texts.
    takes_words: bool = False


AUTO = "auto"
# Of the types that a column's values allow, the earliest is the default.
TYPES = {
    "gaussian": Registered("gaussian.Gaussian", "measurements"),
    "lognormal": Registered("gaussian.Lognormal", "skewed amounts"),
    "skewed": Registered("gaussian.Skewed", "skewed values of either sign"),
    "count": Registered("count.Count", "whole numbers from 0"),
    "hurdle": Registered("hurdle.Hurdle", "amounts with many zeros"),
    "censored": Registered("censored.Censored", "a floor or a ceiling"),
    "ordinal": Registered("levels.Ordinal", "ratings", takes_words=True),
    "categorical": Registered("levels.Categorical", "categories", takes_words=True),
    "circular": Registered("circular.Circular", "angles and times of day"),
    "bounded": Registered("bounded.Bounded", "proportions and percentages"),
    "histogram": Registered("histogram.Histogram", "any shape, in steps"),
}


def described_types() -> str:
    """Return each type's name with its purpose, for a help text."""
    return ", ".join(f"{name} ({entry.purpose})" for name, entry in TYPES.items())
