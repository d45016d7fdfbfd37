"""Mixtures of regressions and of growth curves. Each form of the model is one call of `fit`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import slices, take
from mixtura._data.dataset import Dataset
from mixtura._data.resolution import Resolution
from mixtura._data.source import LocalSource
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._engine.arrays import statistics_of
from mixtura._fit.entry import fit
from mixtura._fit.information import standard_errors
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification
from mixtura._model.design import Design
from mixtura._model.regression import RegressionMixture, Visits
from mixtura._parts.model import Estimate
from mixtura._parts.regression import (
    BINARY,
    COUNT,
    GAUSSIAN,
    Generalised,
    Linear,
    Lines,
    Panel,
    Regression,
    by_unit,
)
from mixtura._rows import Block
from mixtura._search import policy
from mixtura._search.criteria import charge, judge
from mixtura._types import AUTO
from mixtura._wording import counted

EFFECTS = ("none", "intercept", "slope")  # Each has those before it.
RESIDUALS = ("equal", "class", "time", "both")  # What the residual variance depends on.
_MOST_DEGREE, _MOST_WAVES, _FEWEST_IN_A_WAVE = 3, 12, 20
_UNITS_OF_A_BLOCK, _MOST_TERMS_KEPT = 1 << 13, 1 << 25
_MANY_UNITS = 2_000  # Beyond, a size is tried only if the one before it wins.
_TOLERANCE_OF_FORMS = 0.1  # Of the log-likelihood. A parameter costs twenty times as much.
_MOST_WORK_OF_CURVATURE = 3e6  # Units times parameters². Beyond, the scores do as well.


class Form(NamedTuple):
    """What is chosen beside K."""

    response: str
    degree: int = 1
    q: int = 0  # Random effects.
    by_class: bool = False  # Whether the residual variance depends on the class,
    by_time: bool = False  # and on the time.
    own_effects: bool = False  # Whether each class has its own covariance of the random effects.


class FittedCurves(NamedTuple):
    model: RegressionMixture
    form: Form
    result: Result  # Its rows are the units. It has no `mixture`.
    left_out: list[str]


def fit_regressions(
    visits: Visits, response: str, specification: Specification, seed: int, weight_type: str
) -> FittedCurves:
    """Fit a regression for each class. Of the specification, its sizes and criterion count."""
    study = _Study.of(visits, specification, seed, weight_type)
    found = (study.best(own, {"by_class": [own == GAUSSIAN]}) for own in study.responses(response))
    return study.fitted(*min(found, key=study.rank))


def fit_growth(
    visits: Visits,
    response: str,
    specification: Specification,
    seed: int,
    weight_type: str,
    degree: int | str = AUTO,
    random_effects: str = AUTO,
    residuals: str = AUTO,
) -> FittedCurves:
    """Fit a polynomial of time, the one predictor, for each class, and choose what is "auto"."""
    study = _Study.of(visits, specification, seed, weight_type)
    n_times, longest = len(study.times), np.bincount(visits.units.of_rows, study.kept).max()
    degrees = [*range(1, min(_MOST_DEGREE + 1, n_times))] if degree == AUTO else [int(degree)]
    if degrees[0] >= n_times:
        raise ValueError(f"A curve of degree {degree} needs more than these {n_times} times.")
    most = int(min(2, longest - 1, degrees[-1] + 1))
    effects = [*range(most, -1, -1)] if random_effects == AUTO else [EFFECTS.index(random_effects)]
    if effects[0] > most:
        raise ValueError(
            f"A random {random_effects} needs units with {effects[0] + 1} visits or more, and a "
            f"degree of {effects[0] - 1} or more; ask for fewer random effects."
        )
    by_class, by_time = [residuals in ("class", "both")], [residuals in ("time", "both")]
    if by_time[0] and n_times > _MOST_WAVES:
        raise ValueError(f"A variance for each time needs at most {_MOST_WAVES}, not {n_times:,}.")
    if residuals == AUTO:
        has_waves = n_times <= min(_MOST_WAVES, study.kept.sum() / _FEWEST_IN_A_WAVE)
        by_class, by_time = [False, True], [False, True][: 1 + has_waves]
    options: dict[str, Sequence[Any]] = {"degree": sorted(degrees, key=lambda own: own != 2)}
    gaussian: dict[str, Sequence[Any]] = {
        **options,
        "q": effects,
        "by_class": by_class,
        "by_time": by_time,
    }
    gaussian["own_effects"] = [False, True][: 1 + (random_effects == AUTO)]
    responses = study.responses(response)
    if effects[-1] or by_class[0] or by_time[0]:
        if GAUSSIAN not in responses:
            raise ValueError(f"A {responses[0]} response has no random effects and no residuals.")
        responses = [GAUSSIAN]
    found = (study.best(own, gaussian if own == GAUSSIAN else options) for own in responses)
    return study.fitted(*min(found, key=study.rank))


@dataclass(frozen=True, eq=False)
class _Study:
    visits: Visits
    kept: Flags  # The rows that are fitted.
    design: Design
    specification: Specification
    seed: int
    weight_type: str

    @staticmethod
    def of(visits: Visits, *settings: Any) -> "_Study":
        kept = visits.is_complete & ~np.isnan(visits.y)
        if visits.weights is not None:
            kept &= visits.weights[visits.units.of_rows] > 0
        visits.check(GAUSSIAN)
        if len(values := np.unique(visits.y[kept])) < 2:
            raise ValueError(
                f"The response has {counted(len(values), 'value')} in the "
                f"{counted(int(kept.sum()), 'sample')} with all predictors; it needs two or more."
            )
        return _Study(visits, kept, Design.of(visits.schema, visits.X[kept]), *settings)

    def responses(self, asked: str) -> list[str]:
        """Return those to try. Whole numbers may be counts, or measurements that were rounded."""
        y = self.visits.y[self.kept]
        if asked != AUTO:
            self.visits.check(asked)
            return [asked]
        if np.isin(y, (0, 1)).all():
            return [BINARY]
        return [COUNT, GAUSSIAN] if y.min() >= 0 and not (y % 1).any() else [GAUSSIAN]

    def best(self, response: str, options: Mapping[str, Sequence[Any]]) -> tuple[Form, Result]:
        """Choose K and the form in turn, from the first of each option, until neither changes.

        On many units the sizes grow with the winner, so that large ones are tried in a good form.
        """
        form = Form(response, **{name: own[0] for name, own in options.items()})
        sizes = self.specification.sizes
        n = len(sizes) if self._table.n_rows <= _MANY_UNITS else 2
        results, earlier = dict[Form, Result](), dict[Form, Result]()
        while form not in results:
            data, part = self._problem(form)
            asked = replace(self.specification, sizes=sizes[:n], parts=(part,))
            result = fit(data, asked, Procedure(self.seed))
            if (old := earlier.get(form)) and self.rank((form, old)) < self.rank((form, result)):
                entries = {**result.choice.entries, **old.choice.entries}  # It missed an optimum.
                result = replace(old, selection=judge(entries, old.choice.criterion, data))
            results[form] = earlier[form] = result
            if n < len(sizes) and result.cell.n_components == sizes[n - 1]:
                n, results = n + 1, {}
            form = self._improved(form, result, options)
        return min(results.items(), key=self.rank)

    def rank(self, found: tuple[Form, Result]) -> float:
        selection = found[1].choice
        return selection.entries[selection.winner].score

    def fitted(self, form: Form, result: Result) -> FittedCurves:
        (data, part), (model, estimate) = self._problem(form), result.density
        design, K, p, q = replace(self.design, degree=form.degree), model.K, part.p, form.q
        T, (parameters,) = design.to_own_units, estimate.parts
        spread = math.sqrt(part.spread) if isinstance(part, Linear) else 1.0
        is_gaussian, P = form.response == GAUSSIAN, int(model.n_parameters()[0])

        def moved(theta: Floats) -> Estimate:
            B, (beta, odds, rest) = len(theta), np.split(theta, [K * p, K * p + K - 1], axis=1)
            pi = estimate.weights * np.exp(np.pad(odds, ((0, 0), (1, 0))))
            own: Any = beta.reshape(B, K, p)
            own = _moved(part, parameters, spread * own, rest) if is_gaussian else parameters + own
            return Estimate.of(pi / pi.sum(axis=1, keepdims=True), (own,))

        def figures(own: Estimate) -> Floats:
            beta = own.parts[0].beta - parameters.beta if is_gaussian else own.parts[0] - parameters
            return (beta @ T.T).reshape(-1, K * p)

        is_small = data.n_rows * P**2 <= _MOST_WORK_OF_CURVATURE
        errors = standard_errors(data, replace(model, parts=(part,)), moved, figures, P, is_small)
        lines = take(parameters, 0)
        if not is_gaussian:
            lines = Lines(lines, np.empty((K, 0)), np.empty((K, 0, 0)))
        fitted = RegressionMixture(
            design,
            form.response,
            self.visits.outcome,
            estimate.weights[0],
            (lines.beta + is_gaussian * self._y.centre * np.eye(1, p)) @ T.T,
            errors.reshape(K, p),
            lines.variances,
            T[:q, :q] @ lines.effects[:, :q, :q] @ T[:q, :q].T,
            self.times if form.by_time else None,
        )
        n = int((~self.visits.is_complete & ~np.isnan(self.visits.y)).sum())
        note = f"The fit leaves out {counted(n, 'row')} with a response but a missing predictor."
        return FittedCurves(fitted, form, result, [note] * bool(n))

    @cached_property
    def times(self) -> Floats:
        return np.unique(self.visits.X[self.kept, 0]).astype(float)

    def _improved(self, form: Form, result: Result, options: Mapping[str, Sequence[Any]]) -> Form:
        """Change one option at a time while that pays, with EM from the result's classes."""
        if {*_neighbours(form, options)} == {form}:
            return form
        model, data = replace(result.density.model, rough=True), self._table
        gamma, rows = data.source.scores(*result.density, "responsibilities").T, data.all_rows()
        each = charge(result.choice.criterion, data.weight, data.weighting.design_effect)
        scores = {form: model.n_parameters()[0] * each - 2 * result.log_likelihood}

        def score(form: Form) -> float:
            if form not in scores:
                table, part = self._problem(form)
                own = replace(model, parts=(part,))
                start = statistics_of(rows.stack, own, (gamma * rows.row_weights)[None])
                charged = own.n_parameters()[0] * each
                rival = (charged - min(scores.values())) / 2
                stop = Stop(_TOLERANCE_OF_FORMS * data.unit, policy.MOST_ITERATIONS, rival)
                step = run(table.source, own, start, stop, n_rows=data.n_rows).step
                scores[form] = np.nan_to_num(charged - 2 * step.log_likelihood[0], nan=math.inf)
            return scores[form]

        while (best := min([form, *_neighbours(form, options)], key=score)) != form:
            form = best
        return form

    @cached_property
    def _y(self) -> Resolution:
        return Resolution.of(Block(self.visits.y[self.kept][None, :, None]))

    @cached_property
    def _residuals(self) -> tuple[Panel, Any, Floats]:
        """The panel, its units, and the residuals of one regression for all."""
        panel, units = self.visits.panel(self.design, None, self.kept)
        r = panel.y - self._y.centre[0]
        return panel, units, r - panel.X @ r / len(r) @ panel.X

    @cached_property
    def _table(self) -> Dataset:
        """A row for each unit: for the starts, how it would tilt that regression; and its place."""
        (panel, units, r), weights = self._residuals, self.visits.weights
        tilts = by_unit(panel.X * r, panel.bounds) / np.diff(panel.bounds)
        X = np.column_stack([tilts.T / self._y.scale[0], np.arange(len(units))])
        rows = Block(X, None if weights is None else weights[units])
        return Dataset.of(LocalSource((rows,)), weight_type=self.weight_type)

    def _problem(self, form: Form) -> tuple[Dataset, Regression[Any, Any]]:
        data, columns = self._table, tuple(range(self._table.n_columns))
        design, times = (
            replace(self.design, degree=form.degree),
            self.times if form.by_time else None,
        )
        panel, _ = self.visits.panel(design, times, self.kept)
        part: Regression[Any, Any] = Generalised(columns, panel, form.response)
        n_waves = 1 if times is None else len(times)
        if form.response == GAUSSIAN:
            y, overall = self._y, float(self._residuals[2].var())
            # At the first variance, a line through tied values gives them a probability of 1.
            floor = max(min(y.step[0, 0] ** 2 / math.tau, overall), 1e-10 * y.scale[0, 0] ** 2)
            spread = max(min(y.scale[0, 0] ** 2, overall), floor)
            settings = n_waves, form.by_class, form.own_effects, spread, floor
            part = Linear(columns, panel._replace(y=panel.y - y.centre[0]), form.q, *settings)
        reused = data.n_rows * n_waves * (part.p + 2) ** 2 / 2 <= _MOST_TERMS_KEPT
        rows, cuts = data.all_rows(), slices(data.n_rows, _UNITS_OF_A_BLOCK)
        return data.over(LocalSource(tuple(replace(rows[s], reused=reused) for s in cuts))), part


def _neighbours(form: Form, options: Mapping[str, Sequence[Any]]) -> Iterator[Form]:
    for name, values in options.items():
        for other in (form._replace(**{name: value}) for value in values):
            if other.q or not other.own_effects:
                yield other


def _moved(part: Any, lines: Lines, beta: Floats, rest: Floats) -> Lines:
    """Add to the coefficients, to the logarithms of the variances, and to the root of G."""
    (B, K, _), q = beta.shape, part.q
    n = part.n_waves * (K if part.own_variances else 1)
    variances = lines.variances * np.exp(rest[:, :n].reshape(B, -1, part.n_waves))
    root, (i, j) = np.zeros((B, K, 2, 2)), np.tril_indices(q)
    if q:
        root[..., :q, :q] = np.linalg.cholesky(lines.effects[..., :q, :q])
        root[..., i, j] += math.sqrt(part.spread) * rest[:, n:].reshape(B, -1, len(i))
    return Lines(lines.beta + beta, variances, root @ root.mT)
