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
    WINDOW = "bin_width or truncation"
    COVARIATES = "covariates"
    SURVEY = "strata or PSUs"
    IMPUTING = "impute"
    START = "a start"
    BOOTSTRAP_TEST = "the bootstrap test"


_NOT_ADDITIVE = (
    "An error adds to a Gaussian's covariance, and to no other distribution; ask for the type "
    "'gaussian' and normal tails."
)
_ONLY_GAUSSIAN = "Its priors are those of plain Gaussian components."
_NO_TORCH = "PyTorch runs only plain Gaussian components."
_ONLY_PLAIN = "Bins and limits are fitted for plain Gaussian and lognormal components."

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
    (Feature.WINDOW, Feature.DEVICE): _NO_TORCH,
    (Feature.WINDOW, Feature.STUDENT): _ONLY_PLAIN,
    (Feature.WINDOW, Feature.NOISE): _ONLY_PLAIN,
    (Feature.WINDOW, Feature.FACTORS): _ONLY_PLAIN,
    (Feature.WINDOW, Feature.ERRORS): _ONLY_PLAIN,
    (Feature.WINDOW, Feature.PRIOR): _ONLY_PLAIN,
    (Feature.WINDOW, Feature.FIXED): _ONLY_PLAIN,
    (Feature.WINDOW, Feature.VARIATIONAL): _ONLY_GAUSSIAN,
    (Feature.WINDOW, Feature.PARTIAL_FIT): "Add up the batches' counts, and fit them at once.",
    (Feature.WINDOW, Feature.BOOTSTRAP_TEST): "It draws exact rows; choose K by the BIC.",
    (Feature.COVARIATES, Feature.WINDOW): "Fit without them, and then use relate_covariates.",
    (Feature.COVARIATES, Feature.SURVEY): "relate_covariates gives errors that follow a design.",
    (Feature.COVARIATES, Feature.NOISE): "Noise is no class with odds of its own.",
    (Feature.COVARIATES, Feature.ERRORS): "Fit without them, and then use relate_covariates.",
    (Feature.COVARIATES, Feature.START): "relate_covariates keeps given classes as they are.",
    (Feature.COVARIATES, Feature.IMPUTING): "Fit them as columns, to let them inform the gaps.",
    (Feature.WINDOW, Feature.IMPUTING): "mixture_.impute fills gaps without regard to them.",
    (Feature.COVARIATES, Feature.PARTIAL_FIT): "Their coefficients need all the rows at once.",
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
