"""The one table of features that do not go together. Every other pair of them does."""

from enum import StrEnum


class Feature(StrEnum):
    """Each value is how a message names the feature."""

    TYPES = "column types"
    STUDENT = "Student's tails"
    NOISE = "noise"
    FACTORS = "the covariance type 'factor'"
    PRIOR = "a prior"
    FIXED = "fixed parameters"
    ERRORS = "measurement errors"
    CORRELATED_ERRORS = "measurement errors given as covariances"
    LABELS = "labels"
    VARIATIONAL = "variational Bayes"
    PARTIAL_FIT = "partial_fit"
    EM_STEPS = "em_steps"
    DEVICE = "a device"


_NOT_ADDITIVE = "An error adds to a Gaussian's covariance, and to no other distribution."
_ONLY_GAUSSIAN = "Its priors are those of plain Gaussian components."
_NO_TORCH = "PyTorch runs only plain Gaussian components."

# For each pair, why not.
REFUSALS: dict[tuple[Feature, Feature], str] = {
    (Feature.ERRORS, Feature.TYPES): _NOT_ADDITIVE,
    (Feature.ERRORS, Feature.STUDENT): _NOT_ADDITIVE,
    (Feature.FACTORS, Feature.STUDENT): "Factors and their residuals are Gaussian.",
    (Feature.FACTORS, Feature.PRIOR): "The factors already take the place of a prior.",
    (Feature.FACTORS, Feature.CORRELATED_ERRORS): "Give them as standard deviations.",
    (Feature.VARIATIONAL, Feature.TYPES): _ONLY_GAUSSIAN,
    (Feature.VARIATIONAL, Feature.STUDENT): _ONLY_GAUSSIAN,
    (Feature.VARIATIONAL, Feature.NOISE): _ONLY_GAUSSIAN,
    (Feature.VARIATIONAL, Feature.FACTORS): _ONLY_GAUSSIAN,
    (Feature.VARIATIONAL, Feature.ERRORS): _ONLY_GAUSSIAN,
    (Feature.VARIATIONAL, Feature.PRIOR): "It has priors of its own.",
    (Feature.VARIATIONAL, Feature.FIXED): "It gives every parameter a distribution.",
    (Feature.VARIATIONAL, Feature.LABELS): "It empties and reorders components.",
    (Feature.VARIATIONAL, Feature.PARTIAL_FIT): "It prunes components by all the rows at once.",
    (Feature.VARIATIONAL, Feature.EM_STEPS): "Those are the steps of maximum likelihood.",
    (Feature.PARTIAL_FIT, Feature.EM_STEPS): "Each of those steps goes over all the rows.",
    (Feature.DEVICE, Feature.TYPES): _NO_TORCH,
    (Feature.DEVICE, Feature.STUDENT): _NO_TORCH,
    (Feature.DEVICE, Feature.FACTORS): _NO_TORCH,
    (Feature.DEVICE, Feature.ERRORS): _NO_TORCH,
}


def conflict(*features: Feature) -> str | None:
    """Return the refusal if two of the features do not go together."""
    for (first, second), why in REFUSALS.items() if len(features) > 1 else ():
        if first in features and second in features:
            return f"Cannot combine {first} with {second}; drop one. {why}"
    return None


def refuse(*features: Feature) -> None:
    """Raise that refusal as a ValueError."""
    if refusal := conflict(*features):
        raise ValueError(refusal)
