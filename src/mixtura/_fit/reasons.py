"""Say why each column has the type that was chosen for it."""

from collections.abc import Mapping
from dataclasses import replace

from mixtura._fit.trials import Trials, Variables
from mixtura._model.variables import alike_columns
from mixtura._search import policy
from mixtura._types.variable import Variable
from mixtura._wording import listed

_SHARED = "it does not separate the groups, so all have one distribution"
_ON_TRAIT = "with the other items it measures one continuous trait"


def explained(trials: Trials, variables: Variables, tails: str) -> Variables:
    """Return the variables, each with its `reason`."""
    trial = trials.done.get((variables, tails))
    scores = trials.scores_in(trial) if trial and trial.pilot.best else [{}] * len(variables)
    partners = {j: own for own in alike_columns(variables) for j in own}

    def reason(j: int, own: Variable) -> str:
        clauses = [_reason(trials, own, scores[j]), own.detail, _SHARED * own.is_shared]
        if own.is_on_trait:
            clauses.append(_ON_TRAIT)
        elif own.link:
            others = listed(repr(trials.columns[i].name) for i in partners[j] if i != j)
            clauses.append(f"it is joined to {others}, on which it depends within the groups")
        return "; ".join(filter(None, clauses))

    return tuple(replace(own, reason=reason(j, own)) for j, own in enumerate(variables))


def _reason(trials: Trials, chosen: Variable, scores: Mapping[Variable, float]) -> str:
    first, name = next(iter(scores), chosen), trials.criterion
    if chosen.type != first.type:
        own = min(score for v, score in scores.items() if v.type == chosen.type)
        lead = scores[first] - scores.get(chosen, own) + policy.DECISIVE
        by = f"by {lead:,.0f} in {name}" if lead >= 1 else f"by the whole model's {name}"
        return f"within the groups it fits better than {first.type}, {by}"
    if rivals := list(dict.fromkeys(v.type for v in scores if v.type != chosen.type)):
        verdict = f"{' or '.join(rivals)} is not decisively better by {name}"
        return ", and ".join(filter(None, [chosen.reason, verdict]))
    return chosen.reason
