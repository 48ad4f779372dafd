"""`GeneralizedFit`: the last weighted step of a generalised linear model, with its family."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, final

import numpy as np

from lmpy.common.blas import Array, dot
from lmpy.common.errors import LmpyError, count, first_few, warn
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Fit, Solver, rows_not_kept
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive
from lmpy.fit.scale import Scale
from lmpy.generalized.families import Family
from lmpy.generalized.negative_binomial import fit_with_theta
from lmpy.generalized.response import event_of, trials_of
from lmpy.generalized.separation import Limit, fit_to_limit
from lmpy.generalized.steps import in_blocks
from lmpy.linalg.matrix import LazyMatrix


class Misfit(NamedTuple):
    """What a fit knows of its misfit, even without its rows.

    Attributes
    ----------
    pearson, pearson_df : the sum of the squared Pearson residuals, and its degrees of freedom.
    """

    deviance: float
    loglik: float
    pearson: float
    pearson_df: int
    iterations: int


class WorkingRows(NamedTuple):
    """The last weighted step, and the linear predictor η of each fitted row."""

    step: LeastSquaresFit
    eta: Array


@final
@dataclass(kw_only=True)
class GeneralizedFit(Fit):
    """The fit that makes a family's deviance least. Its frame has the response and the prior weights.

    Attributes
    ----------
    working : None if the rows were not kept.
    known_null_deviance : for a fit that has no rows to find it from.
    event : what a binomial model counts, in words.
    limit : None unless some rows are fitted exactly, by separation. The solution is then that of the other rows.
    """

    family: Family
    misfit: Misfit
    working: WorkingRows | None = None
    known_null_deviance: float | None = None
    event: str | None = None
    limit: Limit | None = None

    @property
    def dispersion(self) -> float:
        """φ, which is 1 or else Pearson's statistic over its degrees of freedom."""
        return self.misfit.pearson / (self.misfit.pearson_df or math.nan) if self.family.has_dispersion else 1.0

    @property
    def sigmas(self) -> Array:
        return np.sqrt([self.dispersion])

    @property
    def test_df(self) -> float:
        return self.misfit.pearson_df if self.family.has_dispersion else math.inf

    @property
    def deviances(self) -> Array:
        return np.array([self.misfit.deviance])

    @property
    def logliks(self) -> Array:
        return np.array([self.misfit.loglik])

    @property
    def variance_parameters(self) -> int:
        return int(self.family.has_dispersion or self.family.theta is not None)

    @property
    def link(self) -> Scale | None:
        link = self.family.link
        return Scale(link.name, link.steps) if link.steps else None

    @property
    def support(self) -> str:
        return self.family.support

    @property
    def mean_name(self) -> str:
        return {"binomial": "prob", "poisson": "rate"}.get(self.family.name.removeprefix("quasi"), "response")

    @property
    def mean_in_words(self) -> str:
        return f"P({self.event})" if self.event else super().mean_in_words

    @property
    def scale(self) -> Scale | None:
        if self.support in ("proportion", "count"):  # cbind(s, f) or y > 0 is the response, and no transformation.
            return self.link
        if self.link is None:
            return super().scale
        with suppress(LmpyError):  # An expression with no inverse, such as y / x, is the response too.
            if inner := super().scale:
                return Scale(f"{inner.name}[{self.link.name}]", self.link.steps + inner.steps, inner.column)
        return self.link

    @property
    def scale_name(self) -> str | None:
        if self.link is None and self.support not in ("proportion", "count"):
            return super().scale_name
        return scale.name if (scale := self.scale) else None

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of the model with only the offset and any intercept."""
        if self.known_null_deviance is not None:
            return self.known_null_deviance
        frame = self.frame()
        if not self.solution.has_constant:  # Nothing is fitted, and the offset may give no valid mean.
            assert frame.response is not None
            eta = np.zeros(frame.size) if frame.offset is None else frame.offset
            with np.errstate(all="ignore"):
                deviances = frame.root_weights**2 * self.family.unit_deviance(frame.response.values, eta)
            return float(deviances[positive(frame)].sum())
        terms = replace(self.design.terms, terms=(), absorbed=(), intercept=True)
        design = replace(self.design.with_terms(terms), absorbed=())
        return fit_fixed(design, replace(frame, absorbed_codes=()), self.family, Solver()).misfit.deviance

    def eta(self, purpose: str) -> Array:
        """Return the linear predictor of each fitted row. It is ±inf where the row is fitted exactly."""
        return self._working(purpose).eta

    def weighted_step(self, purpose: str) -> LeastSquaresFit:
        if self.limit and self.limit.is_complete:
            raise LmpyError(
                f"{purpose or 'This'} is not available under complete separation: every row is fitted exactly, so none "
                "has any weight. Leave out the terms that give the response away."
            )
        return self._working(purpose).step

    def _working(self, purpose: str) -> WorkingRows:
        if self.working is None:
            raise rows_not_kept(purpose)
        return self.working

    def refit(self, design: Design, frame: ModelFrame | None, solver: Solver) -> "GeneralizedFit":
        if frame is None:
            raise rows_not_kept("A refit")
        return fit_generalized(design, frame, self.family, solver)

    # Under separation, the limit answers for what the solution of the other rows cannot.

    @property
    def nobs(self) -> int:
        return self.limit.nobs if self.limit else super().nobs

    @property
    def parameters(self) -> int:
        return self.limit.parameters if self.limit else super().parameters

    @property
    def coef(self) -> Array:
        return self.limit.coef[:, None].copy() if self.limit else super().coef

    @cached_property
    def determined(self) -> Array:
        return np.isfinite(self.coef[:, 0])

    @property
    def diverging(self) -> Array:
        return self.limit.diverging if self.limit else super().diverging

    def dependence(self, shown: Array | slice = slice(None)) -> tuple[Array, Array]:
        dependent, aliased = super().dependence(shown)
        aliased = aliased[~self.diverging[aliased]]
        return dependent[~self.diverging[dependent] & bool(len(aliased))], aliased

    @property
    def absorbed_levels(self) -> list[int]:
        if not self.limit:
            return super().absorbed_levels
        if not self.has_rows:  # A file has only the levels that were fitted.
            return [factor.size for factor in self.design.absorbed]
        return [int(np.count_nonzero(np.bincount(codes, positive(self.frame())))) for codes in self.absorbed_codes]

    @property
    def aliased(self) -> Array:
        return np.flatnonzero(~self.determined & ~self.diverging)

    @property
    def exact_rows(self) -> int:
        """The number of rows that are fitted exactly."""
        return self.limit.exact_rows if self.limit else 0

    @property
    def exact_levels(self) -> dict[str, int]:
        """The number of levels with only one outcome, for each absorbed factor that has any."""
        if not (self.limit and self.limit.levels):
            return {}
        ends = np.cumsum([factor.size for factor in self.design.absorbed])
        parts = zip(self.design.absorbed, np.split(self.limit.levels.sides, ends))
        return {factor.name: int(np.count_nonzero(sides)) for factor, sides in parts if sides.any()}

    @property
    def notes(self) -> list[str]:
        """The lines of a summary on the rows that are fitted exactly."""
        outcome = "only zeros" if self.family.support == "count" else "only one outcome"
        notes = [f"{name} has {count(levels, 'level')} with {outcome}." for name, levels in self.exact_levels.items()]
        if self.diverging.any():
            return [*notes, _separation_note(self)]
        return [*notes, f"The absorbed factors fit {count(self.exact_rows, 'row')} exactly."] if self.limit else []

    def evaluate(self, combinations: Array) -> tuple[Array, Array]:
        return self.limit.evaluate(self.solution, combinations) if self.limit else super().evaluate(combinations)

    def evaluate_rows(self, z: LazyMatrix, codes: Sequence[Array]) -> tuple[Array, Array]:
        if not self.limit:
            return super().evaluate_rows(z, codes)
        values = self.solution.predict(z)
        signs = self.limit.signs(self.design, z, codes)
        values[signs != 0, 0] = np.inf * signs[signs != 0]
        return values, ~np.isnan(signs)

    @property
    def typical_root_weight(self) -> float:
        return self.working.step.typical_root_weight if self.working else super().typical_root_weight

    @property
    def why_inestimable(self) -> str:
        return "has no single limit under separation," if self.limit else super().why_inestimable


def fit_generalized(design: Design, frame: ModelFrame, family: Family, solver: Solver) -> GeneralizedFit:
    """Find the β that makes the family's deviance least, and a negative binomial's θ."""
    if family.theta is None:
        return fit_fixed(design, frame, family, solver)
    return fit_with_theta(frame, family, lambda family, start: fit_fixed(design, frame, family, solver, start))


def fit_fixed(
    design: Design, frame: ModelFrame, family: Family, solver: Solver, start: Array | None = None
) -> GeneralizedFit:
    """Find the β that makes the deviance least, for the family just as it is given. `start` is a guess at η."""
    assert frame.response is not None
    step, eta, iterations, limit = fit_to_limit(design, frame, family, solver, start)
    used = slice(None) if frame.weights is None else positive(frame)
    y = frame.response.values[used]
    weights = np.ones(len(y)) if frame.weights is None else frame.weights[used]
    trials = trials_of(design, frame)
    deviance = dot(weights, in_blocks(family.unit_deviance, y, eta[used]))
    with np.errstate(over="ignore"):  # A wildly misfitted row makes it infinite.
        pearson = dot(weights, in_blocks(family.pearson, y, eta[used]) ** 2)
    misfit = Misfit(
        deviance=deviance,
        loglik=family.log_likelihood(family.totals(y, weights, None if trials is None else trials[used]), deviance),
        pearson=pearson,
        pearson_df=0 if limit and limit.is_complete else step.df_residual,
        iterations=iterations,
    )
    return GeneralizedFit(
        design,
        step.solution,
        solver,
        frame,
        family=family,
        misfit=misfit,
        working=WorkingRows(step, eta),
        event=event_of(family, design, frame),
        limit=limit,
    )


def warn_of_separation(fit: GeneralizedFit) -> None:
    """Warn of the coefficients that have no finite estimate, if there are any."""
    if fit.diverging.any():
        warn(
            f"{_separation_note(fit)} Such a coefficient is ±inf, or NaN if even its sign is open, and has no Wald "
            "test. The other results are those of the limit, where likelihood-ratio tests still hold. For finite "
            "estimates, merge rare levels or leave out the term."
        )


def _separation_note(fit: GeneralizedFit) -> str:
    """Say how many rows are fitted exactly, and name the coefficients that diverge."""
    rows = "every row" if fit.exact_rows == fit.nobs else count(fit.exact_rows, "row")
    names = first_few(fit.shown_names[fit.diverging[fit.design.order]], 30)
    return f"The data show separation: the model fits {rows} exactly, and there is no finite estimate of {names}."
