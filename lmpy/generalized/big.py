"""`bigglm`: reweighted least squares over a source of chunks, with one pass for each step.

The first pass adds up the response. Each later one takes a guess at the coefficients to every chunk, and brings back
the deviance there and the triangle of the next weighted step. Nothing is kept of a row. The model with no terms,
which gives the null deviance, is fitted in the same passes.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lmpy.big.model import Expression, SourceLike
from lmpy.big.readers import open_source
from lmpy.big.sources import Source
from lmpy.big.survey import ChunkReader, SourceDesign, check_same_size, learn_from_source, no_rows_in_chunks
from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, LmpyError, UnseenLevel
from lmpy.common.options import Formula, NaAction, Tolerance, checked
from lmpy.data.table import Table
from lmpy.data.values import Factor, Numbers, Value
from lmpy.design.data_summary import DataSummary
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.recode import variable_names
from lmpy.design.snapshot import Snapshot
from lmpy.design.specification import Specification, specify, terms_for
from lmpy.design.vcov import is_classical
from lmpy.fit.fit import Solver, rows_not_kept
from lmpy.fit.least_squares import checked_fit, problem
from lmpy.fit.residuals import positive
from lmpy.fit.totals import RowTotals
from lmpy.formula.syntax import label
from lmpy.generalized.checks import dispersion_sums, warn_of_overdispersion
from lmpy.generalized.families import Family, FamilyName, LinkName, family_named
from lmpy.generalized.fit import GeneralizedFit, Misfit
from lmpy.generalized.model import GeneralizedLinearModel
from lmpy.generalized.response import event_of, read_response, trials_of
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import require_rows, solve, to_triangle
from lmpy.linalg.triangle import Triangle
from lmpy.typing import ClusterOption, ContrastsOption, Env, VcovOption

MAX_PASSES = 100
# Under these η has units that come from the response, and there is no separation.
LINKS_WITH_UNITS = ("identity", "sqrt", "inverse", "1/mu^2")


# The first pass.


@dataclass
class ResponseSums:
    """What no guess changes: the rows read, their totals, the family's own, and Σ w·[1, y, offset].

    `not_binary` counts the responses that are neither 0 nor 1.
    """

    size: int
    totals: RowTotals
    likelihood: Array
    weighted: Array
    not_binary: int
    least_offset: float = math.inf
    greatest_offset: float = -math.inf

    def merge(self, other: "ResponseSums") -> "ResponseSums":
        """Return the sums of both sets of chunks."""
        return ResponseSums(
            self.size + other.size,
            self.totals.merge(other.totals),
            self.likelihood + other.likelihood,
            self.weighted + other.weighted,
            self.not_binary + other.not_binary,
            min(self.least_offset, other.least_offset),
            max(self.greatest_offset, other.greatest_offset),
        )


def _rows_of(frame: ModelFrame) -> tuple[Array, Array, Array, Array]:
    """Return which rows have weight, and their responses, weights and offsets."""
    assert frame.response is not None
    used = positive(frame)
    weights = np.ones(frame.size) if frame.weights is None else frame.weights
    offset = np.zeros(frame.size) if frame.offset is None else frame.offset
    return used, frame.response.values[used], weights[used], offset[used]


def _sum_response(reader: ChunkReader, design: Design, family: Family, chunk: Any) -> ResponseSums:
    columns = reader.read(chunk)
    frame = reader.frame(design, columns) if columns.size else None
    if frame is None or not frame.size:
        return ResponseSums(columns.size, RowTotals(dropped=frame.dropped if frame else 0), np.zeros(3), np.zeros(3), 0)
    design.encode(frame.variables)  # This finds any level that a provisional design lacks.
    used, y, weights, offset = _rows_of(frame)
    trials = trials_of(design, frame)
    return ResponseSums(
        columns.size,
        replace(RowTotals.of(frame), data_summary=DataSummary.of(design, frame).bounded()),
        family.totals(y, weights, None if trials is None else trials[used]),
        np.array([weights.sum(), weights @ y, weights @ offset]),
        int(np.count_nonzero((y != 0) & (y != 1))),
        offset.min(initial=math.inf),
        offset.max(initial=-math.inf),
    )


def _read_chunk(
    family: Family, event: str | None, name: str, value: Value, weights: Array | None
) -> tuple[Numbers, Array | None]:
    """Read a chunk's response. It may have only one level of a factor, so the `event` is chosen beforehand."""
    if isinstance(value, Factor):
        return Numbers(value.spread(np.array([x == event for x in value.levels], bool), False).astype(float)), weights
    return read_response(family, name, value, weights)


def _with_event(reader: ChunkReader, learned: SourceDesign, family: Family) -> tuple[Design, ModelFrame]:
    """Return the design that reads the response as `glm` would read all of it, and the frame of the example rows."""
    design = learned.design
    examples = reader.frame(design, replace(learned.examples))
    node = design.terms.response
    value = examples.variables[node.text] if node else None
    if node is None or not isinstance(value, Factor):
        problem(design, examples)  # This refuses a formula with no response.
        return design, examples
    is_event = read_response(family, label(node), value, None)[0].values
    read = partial(_read_chunk, family, value.levels[value.codes[is_event.argmax()]] if is_event.any() else None)
    return replace(design, specification=replace(design.specification, read_response=read)), examples


def _event(family: Family, design: Design, examples: ModelFrame, not_binary: int) -> str | None:
    """Name the event. The example rows may all be 0 or 1 though others are proportions, so add one that is."""
    node = design.terms.response
    if node and not_binary and trials_of(design, examples) is None:
        examples = replace(examples, variables={node.text: Numbers(np.array([0.5]))})
    return event_of(family, design, examples)


# The passes that fit.


class Guess(NamedTuple):
    """A linear predictor: the offset, plus a constant, plus shares of the predictions of some weighted steps."""

    constant: float
    shares: tuple[tuple[float, Solution], ...] = ()

    def halfway_to(self, other: "Guess") -> "Guess":
        """Return the mean of two guesses."""
        shares: dict[int, tuple[float, Solution]] = {}
        for share, solution in self.shares + other.shares:
            shares[id(solution)] = (shares.get(id(solution), (0.0,))[0] + share / 2, solution)
        return Guess((self.constant + other.constant) / 2, tuple(shares.values()))

    def on(self, design: Design, frame: ModelFrame) -> Array:
        """Return the linear predictor of some rows, without their offset."""
        products = design.products(design.encode(frame.variables))
        eta = np.full(frame.size, self.constant)
        for share, solution in self.shares:
            eta += share * solution.predict(solution.matrix(products, frame.size))[:, 0]
        return eta


class Trial(NamedTuple):
    """What a pass takes to each chunk for one model. Without a `guess`, each row starts near its own response."""

    design: Design
    guess: Guess | None
    last: Guess


class Outcome(NamedTuple):
    """How a guess fits some rows. The deviance is infinite if it gives one of them a mean that is not allowed.

    Attributes
    ----------
    spread : the sums from which overdispersion is judged.
    moved : the greatest change in η from the last accepted guess, over η's distance from any boundary that is near.
    triangle : that of the next step, for two responses: the working response, and the working residual.
    observed : the same with the observed weights, where they differ. Those give Newton's step, and so fewer passes.
    """

    deviance: float = 0.0
    pearson: float = 0.0
    spread: Any = 0.0
    moved: float = 0.0
    triangle: Triangle | None = None
    observed: Triangle | None = None

    def merge(self, other: "Outcome") -> "Outcome":
        """Return the outcome on both sets of rows."""
        return Outcome(
            self.deviance + other.deviance,
            self.pearson + other.pearson,
            self.spread + other.spread,
            max(self.moved, other.moved),
            _merged(self.triangle, other.triangle),
            _merged(self.observed, other.observed),
        )


def _merged(a: Triangle | None, b: Triangle | None) -> Triangle | None:
    return a.merge(b) if a and b else a or b


NOT_ALLOWED = Outcome(math.inf)


@dataclass
class Outcomes:
    """The rows that a pass read, and the outcome of each of its trials."""

    size: int
    each: list[Outcome]

    def merge(self, other: "Outcomes") -> "Outcomes":
        """Return the outcomes on both sets of chunks."""
        return Outcomes(self.size + other.size, list(map(Outcome.merge, self.each, other.each)))


def _try_chunk(reader: ChunkReader, family: Family, mean: float, trials: list[Trial], chunk: Any) -> Outcomes:
    columns = reader.read(chunk)
    frame = reader.frame(trials[0].design, columns) if columns.size else None
    if frame is None or not positive(frame).any():
        return Outcomes(columns.size, [Outcome()] * len(trials))
    with np.errstate(all="ignore"):
        return Outcomes(columns.size, [_outcome(frame, family, mean, trial) for trial in trials])


def _outcome(frame: ModelFrame, family: Family, mean: float, trial: Trial) -> Outcome:
    """Measure the misfit of a guess on one chunk, and reduce the chunk's share of the next step."""
    used, y, weights, offset = _rows_of(frame)
    if trial.guess is None:
        eta = family.start(np.append(y, mean), np.append(0 * weights, 1.0))[:-1]  # All the weight is on the mean.
    else:
        eta = trial.guess.on(trial.design, frame)[used] + offset
    low, high = family.eta_range
    deviance = float(weights @ family.unit_deviance(y, eta))
    if not (low < eta.min() and eta.max() < high and math.isfinite(deviance)):
        return NOT_ALLOWED
    weight, score = family.working(y, eta)
    weight = np.maximum(weight, 1e-200)  # A row whose weight underflows still counts as fitted.

    def triangle(weight: Array) -> Triangle:
        responses = np.zeros((frame.size, 2))
        responses[used] = np.column_stack([eta - offset + score / weight, score / weight])
        working_weights = np.zeros(frame.size)
        working_weights[used] = weights * weight
        step = replace(frame, response=Numbers(responses), weights=working_weights, offset=None)
        return to_triangle(problem(trial.design, step), 2, trial.design.terms.intercept)

    trials = trials_of(trial.design, frame)
    room = np.minimum(eta - low, high - eta)
    if family.link.name not in LINKS_WITH_UNITS:
        room = np.minimum(room, 1.0)
    is_scoring = family.is_canonical or trial.guess is None
    return Outcome(
        deviance,
        float(weights @ family.pearson(y, eta) ** 2),
        dispersion_sums(family, y, eta, weights, None if trials is None else trials[used]),
        float(np.max(np.abs(eta - offset - trial.last.on(trial.design, frame)[used]) / room)),
        triangle(weight),
        None if is_scoring else triangle(np.fmax(family.observed_weight(y, eta), weight / 100)),
    )


@dataclass
class Search:
    """The search for one model's coefficients, from pass to pass.

    Attributes
    ----------
    trial, outcome : the next guess with the last that was accepted, and how that one fitted.
    solution : the weighted step from there.
    lengths : of each step, √(Σ W·Δη²), in units of a typical residual.
    needs_estimates : false for the null model, whose deviance has a limit even where its coefficient has none.
    """

    family: Family
    solver: Solver
    trial: Trial
    outcome: Outcome = NOT_ALLOWED
    solution: Solution | None = None
    lengths: list[float] = field(default_factory=list)
    unit: float = 0.0
    needs_estimates: bool = True
    is_done: bool = False

    def advance(self, outcome: Outcome) -> None:
        """Halve the step if it did not lower the deviance. Otherwise take the next, unless it is negligible."""
        design, guess, last = self.trial
        slack = 1e-12 * (self.outcome.deviance + self.unit**2)
        if math.isinf(outcome.deviance) or outcome.deviance > self.outcome.deviance + slack:
            self.trial = Trial(design, last.halfway_to(guess or last), last)
            return
        assert outcome.triangle is not None
        both = self._solved(outcome.triangle)
        if self.solution is not None and both.rank < self.solution.rank:
            raise self.failure()
        self.solution = both.response(0)
        step = self._solved(outcome.observed).response(0) if outcome.observed else self.solution
        self.trial = Trial(design, Guess(0.0, ((1.0, step),)), guess or last)
        self.unit = self.unit or math.sqrt(outcome.deviance / both.nobs) or 1.0
        if guess is None or (guess.constant and not design.terms.intercept):
            return  # This guess is not one that the model could make, so its deviance is none to beat.
        self.outcome = outcome
        self.lengths.append(float(norms(both.effects)[1]) / self.unit)
        self._judge(float(both.response_lengths[0]) / self.unit)

    def _solved(self, triangle: Triangle) -> Solution:
        return solve(triangle, "auto", self.solver.tol, names=variable_names(self.trial.design))

    def _judge(self, size: float) -> None:
        """Decide whether the search has converged, for a working response of this size, or never will."""
        length = self.lengths[-1]
        is_rounding = len(self.lengths) > 1 and self.lengths[-2] <= length < 1e-9 * size
        if length > 1e-8 + 1e-14 * size and not is_rounding:
            return
        # Under separation the weights vanish, so steps that change the deviance by nothing still move η.
        if self.outcome.moved < 0.01 or not self.needs_estimates:
            self.is_done = True
        elif len(self.lengths) > 3 and max(self.lengths[-3:]) < 1e-7:
            raise self.failure()

    def failure(self) -> DataError:
        """Return the error for a search that does not end."""
        if self.family.link.name in LINKS_WITH_UNITS:
            return DataError(
                "bigglm did not converge. The best fit may have a mean at the edge of what the family allows. "
                "Try another link."
            )
        return DataError(
            "bigglm did not converge. The usual cause is separation: the predictors fit some rows exactly, as when a "
            "level has only zeros, so a coefficient has no finite estimate. Merge that level or drop its term. "
            "glm, on a sample of the rows, names such coefficients, or says if the link is at fault."
        )


def _iterate(
    source: Source, reader: ChunkReader, design: Design, family: Family, solver: Solver, sums: ResponseSums
) -> tuple[Search, Search]:
    """Make passes until the searches for the model and for the null model are done, and return those."""
    _, mean, offset = sums.weighted / sums.weighted[0]
    low, high = family.eta_range
    # A constant η to fall back on, which no row's offset takes out of range.
    offset = sums.greatest_offset if math.isfinite(high) else sums.least_offset if math.isfinite(low) else offset
    flat = Guess(float(family.start(np.array([mean]), np.ones(1))[0] - offset))
    search = Search(family, solver, Trial(design, None, flat))
    null_start = flat if design.terms.intercept else Guess(0.0)
    no_terms = design.with_terms(replace(design.terms, terms=()))
    null = Search(family, solver, Trial(no_terms, null_start, null_start), needs_estimates=False)
    for passes in range(1, MAX_PASSES + 1):
        active = [each for each in (search, null) if not each.is_done]
        work = partial(_try_chunk, reader, family, mean, [each.trial for each in active])
        outcomes = source.fold(reader.columns, work, f"Iteration {passes}") or Outcomes(0, [])
        check_same_size(sums.size, outcomes.size)
        for each, outcome in zip(active, outcomes.each):
            each.advance(outcome)
        if not design.terms.intercept:
            null.is_done = True  # It has nothing to estimate.
        elif passes == 1:
            search.outcome = null.outcome  # The first step must do better than the constant.
        if search.is_done and null.is_done:
            return search, null
    raise search.failure()


def fit_source(specification: Specification, source: Source, family: Family, solver: Solver) -> GeneralizedFit:
    """Learn the design from the source, add up the response, and iterate."""
    reader = ChunkReader.of(specification, source)
    learned = learn_from_source(source, reader)
    while True:
        design, examples = _with_event(reader, learned, family)
        try:
            sums = source.fold(reader.columns, partial(_sum_response, reader, design, family), "Counting")
            break
        except UnseenLevel:
            if not learned.is_provisional:
                raise
        learned = learn_from_source(source, reader, learned)
    check_same_size(learned.surveyed, sums.size if sums else 0)
    if sums is None:
        raise no_rows_in_chunks(0)
    require_rows(int(sums.likelihood[0]))

    search, null = _iterate(source, reader, design, family, solver, sums)
    assert search.solution is not None
    solution = checked_fit(design, search.solution, solver, sums.totals).solution
    misfit = Misfit(
        deviance=search.outcome.deviance,
        loglik=family.log_likelihood(sums.likelihood, search.outcome.deviance),
        pearson=search.outcome.pearson,
        pearson_df=solution.nobs - solution.rank,
        iterations=len(search.lengths),
    )
    fit = GeneralizedFit(
        design,
        solution,
        solver,
        sums.totals,
        family=family,
        misfit=misfit,
        known_null_deviance=null.outcome.deviance if null.lengths else math.nan,
        event=_event(family, design, examples, sums.not_binary),
    )
    warn_of_overdispersion(fit, search.outcome.spread)
    return fit


@checked
def bigglm(
    formula: Formula,
    source: SourceLike,
    family: FamilyName | None = None,
    *,
    link: LinkName | None = None,
    subset: Expression = None,
    weights: Expression = None,
    offset: Expression = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    env: Env = None,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
    progress: bool = True,
) -> GeneralizedLinearModel:
    """Give `glm`'s answer for data that come in chunks, in memory that does not grow with the rows.

    It reads the source once for each iteration. If a coefficient has no finite estimate, it raises an error.

    Parameters
    ----------
    formula : str
        As for `glm`, but with no absorbed factors.
    source
        As for `biglm`, but not an iterator, which can be read only once. Pass a function that returns one.
    family, link
        As for `glm`, but not "negative.binomial".
    subset, weights, offset : str, optional
        R expressions in the columns.
    contrasts, na_action, singular_ok, tol, env
        As for `lm`.
    vcov, cluster
        Refused, since a robust covariance needs the residuals.
    progress : bool
        Whether a long pass shows a bar, on a terminal or in a notebook.

    Returns
    -------
    GeneralizedLinearModel
        It has no rows, so whatever needs them, such as `resid` or a refit, raises an error that says so.

    Examples
    --------
    >>> import lmpy
    >>> mtcars = lmpy.datasets.load("mtcars")
    >>> lmpy.bigglm("am ~ wt", [mtcars[:10], mtcars[10:]], "binomial").coef.round(3).tolist()
    [12.04, -4.024]
    """
    chosen = family_named(family, link)
    if chosen.theta is not None:
        raise LmpyError('bigglm cannot estimate the theta of "negative.binomial". Use "quasipoisson", or glm.')
    if cluster is not None or not is_classical(vcov):
        raise rows_not_kept("A robust or clustered covariance")
    with open_source(source, progress) as chunks:
        if not chunks.rereadable:
            raise DataError(
                "bigglm reads the rows once for each iteration, and an iterator can be read only once. Pass a list, "
                "or a function that makes the iterator, as in lambda: pd.read_csv(path, chunksize=100_000)."
            )
        terms = terms_for(formula, dict.fromkeys(chunks.names))[0]
        if terms.absorbed:
            raise LmpyError("bigglm cannot absorb factors. Write them before the | with factor(), or use glm.")
        header = Table(dict.fromkeys([*chunks.names, *chunks.index_names]))
        row_options = {"subset": subset, "weights": weights, "offset": offset}
        specification = specify(terms, header, row_options, contrasts, na_action, env)
        specification.function = "bigglm"
        specification.read_response = partial(_read_chunk, chosen, None)
        fit = fit_source(specification, chunks, chosen, Solver("auto", tol, singular_ok))
    return GeneralizedLinearModel(fit, Snapshot(env=dict(env or {})))
