"""The only EM loop."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mixtura._data.source import Source
from mixtura._fitting.acceleration import Accelerator
from mixtura._fitting.rule import Estimate, Rule
from mixtura._model.statistics import Moments
from mixtura._model.terms import SingularCovarianceError


class Step(NamedTuple):
    """Parameters, and what the E step found under them."""

    estimate: Estimate
    moments: Moments
    log_likelihood: float
    entropy: float
    objective: float

    @property
    def rounding_error(self) -> float:
        """A change in the objective below this must not decide anything."""
        return 1e-13 * (abs(self.log_likelihood) + abs(self.objective))


def expect(source: Source, rule: Rule, estimate: Estimate) -> Step:
    """The E step."""
    height = 1 if rule.diagonal else estimate.means.shape[1]
    statistics = source.statistics(estimate.terms, estimate.means, height)
    moments, exact = statistics.moments(estimate.means)
    if not exact:  # A mean jumped far: sum again, about the new means.
        statistics = source.statistics(estimate.terms, moments.means, height)
        moments, _ = statistics.moments(moments.means)
    objective = rule.objective(estimate, moments, statistics.log_likelihood)
    return Step(estimate, moments, statistics.log_likelihood, statistics.entropy, objective)


def steps(
    source: Source, rule: Rule, start: Estimate, accelerated: bool = False, delay: int = 0
) -> Iterator[Step]:
    """The start, then one step for each iteration, without end. Leaps wait `delay` iterations."""
    step = expect(source, rule, start)
    yield step
    accelerator = Accelerator(step.moments) if accelerated else None
    for i in itertools.count():
        leap = _leap(source, rule, step, accelerator) if accelerator and i >= delay else None
        step = leap or expect(source, rule, rule.estimate(step.moments, step.estimate))
        yield step


def _leap(source: Source, rule: Rule, step: Step, accelerator: Accelerator) -> Step | None:
    """An accelerated step, unless it would lower the objective."""
    proposal = accelerator.propose(step.estimate, step.moments)
    if proposal is None:
        return None
    with suppress(SingularCovarianceError):
        leap = expect(source, rule, rule.estimate(proposal, step.estimate))
        if math.inf > leap.objective > step.objective + step.rounding_error:
            return leap
    accelerator.forget()
    return None
