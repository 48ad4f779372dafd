"""`Fit`: the few answers that every tool asks of a fit, whatever its kind.

Tables, intervals, hypotheses, predictions and marginal means need the design, the solution, the dispersion with its
df, and the scale. Comparing and choosing models need the deviance, the likelihood and a refit. Robust errors and
influence need the weighted step. A kind of fit inherits nothing of least squares: `least_squares.py` is one kind.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, RowsNotKept, first_few, warn
from lmpy.data.labels import labels
from lmpy.design.absorbed import warn_of_instruments
from lmpy.design.data_summary import DataSummary
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.scale import Scale, scale_name
from lmpy.fit.totals import ResidualSummary, RowTotals
from lmpy.formula.syntax import Name
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import minimum_norm

if TYPE_CHECKING:
    from lmpy.fit.least_squares import LeastSquaresFit


NO_SUMMARY = ResidualSummary()


@dataclass(frozen=True)
class Solver:
    """The options of `lm` that say how to solve."""

    method: str = "auto"
    tol: float = 1e-7
    singular_ok: bool = True


class Score(NamedTuple):
    """How well a model of one response fits, which is all that a choice among models needs to know of each.

    Attributes
    ----------
    parameters : p, the rank of the model.
    root_deviance : the square root of its deviance, which does not overflow.
    misfit : its AIC without the penalty for p. Terms that are common to all models of these rows may be left out.
    """

    parameters: int
    root_deviance: float
    misfit: float

    def aic(self, penalty: float) -> float:
        """Return the criterion of R's `extractAIC`, which is misfit + penalty × p."""
        return self.misfit + penalty * self.parameters

    def root_gain_over(self, smaller: "Score") -> float:
        """Return the square root of the fall in deviance from a model that is nested in this one."""
        fall = max(smaller.root_deviance - self.root_deviance, 0.0)
        return math.sqrt(fall) * math.sqrt(smaller.root_deviance + self.root_deviance)


@dataclass
class Fit(ABC):
    """What a tool may ask of a fit of any kind.

    Attributes
    ----------
    design : what turns any rows into rows of X.
    solution : that of a weighted least-squares problem whose coefficients are the fit's.
    rows : the model frame; or for a fit to chunks or from a file, only their totals.
    """

    design: Design
    solution: Solution
    solver: Solver
    rows: ModelFrame | RowTotals
    residual_summary: ResidualSummary = NO_SUMMARY
    # If the deviance is a sum of squares, the solution gives its exact change for any restriction, with no refit.
    deviance_is_rss: ClassVar[bool] = False

    # What each kind of fit must supply. An array has a value for each response.

    @property
    @abstractmethod
    def sigmas(self) -> Array:
        """The square root of the dispersion φ, where the coefficients have the covariance φ·(X'WX)⁻¹."""

    @property
    @abstractmethod
    def test_df(self) -> float:
        """The degrees of freedom of the dispersion, and so of classical tests. They are infinite if it is known."""

    @property
    @abstractmethod
    def deviances(self) -> Array:
        """The measure of misfit that the coefficients make least."""

    @property
    @abstractmethod
    def logliks(self) -> Array:
        """The log-likelihood at its maximum."""

    @property
    @abstractmethod
    def variance_parameters(self) -> int:
        """The number of parameters that the likelihood has besides the coefficients."""

    @abstractmethod
    def refit(self, design: Design, frame: ModelFrame | None, solver: Solver) -> Self:
        """Fit another design in the same way. With no `frame`, it is for this fit's rows, which were not kept."""

    @abstractmethod
    def weighted_step(self, purpose: str) -> "LeastSquaresFit":
        """Return the least-squares fit whose scores and leverages are this fit's, or refuse `purpose`."""

    @property
    def scale(self) -> Scale | None:
        """The transformation that takes the response to the scale of X·β, or None if that is the response's own."""
        return Scale.of(self.design.terms.response, self.design)

    @property
    def scale_name(self) -> str | None:
        """What a print-out calls that scale, even if `scale` cannot undo it."""
        response = self.design.terms.response
        return None if response is None or isinstance(response, Name) else scale_name(response)

    @property
    def link(self) -> Scale | None:
        """The part of `scale` that transforms the mean and not the data, or None for the identity."""
        return None

    @property
    def support(self) -> str:
        """What a response is: a "proportion" with its trials as weights, a "count", "positive" or "real"."""
        return "real"

    @property
    def mean_name(self) -> str:
        """What marginal means are called on the response's scale."""
        return "response"

    @property
    def mean_in_words(self) -> str:
        """What the fit gives the mean of, for a label."""
        return self.design.responses[0]

    # What follows from those.

    @cached_property
    def sigma(self) -> float:
        """The square root of the dispersion of a fit with one response."""
        return float(self.sigmas[0])

    @property
    def parameters(self) -> int:
        """The rank p of X together with the dummies of any absorbed factors."""
        return self.solution.rank + self.solution.absorbed_rank

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom, n − p."""
        return max(self.nobs - self.parameters, 0)

    @property
    def df_is_exact(self) -> bool:
        """Whether `df_residual` is exact. If not, some absorbed levels may repeat others, and it is a lower bound."""
        return self.solution.rank_is_exact

    def criterion(self, penalty: float) -> Array:
        """Return −2·loglik + penalty × the number of parameters. AIC has the penalty 2, and BIC log(n)."""
        return -2 * self.logliks + penalty * (self.parameters + self.variance_parameters)

    # Choosing among models. Least squares gives these answers faster, and with more digits.

    @property
    def score(self) -> Score:
        """The rank, deviance and misfit of a fit with one response."""
        misfit = -2 * float(self.logliks[0]) + 2 * self.variance_parameters
        return Score(self.parameters, math.sqrt(max(self.deviances[0], 0.0)), misfit)

    def score_without(self, terms: Collection[int]) -> tuple[Score, float]:
        """Return the score without some terms' columns of X, and the square root of the rise in deviance.

        The terms are numbered as in `design.assign`, so 0 is the intercept.
        """
        frame = self.frame() if self.has_rows else None
        smaller = self.refit(_without_columns(self.design, terms), frame, Solver(tol=self.solver.tol)).score
        return smaller, self.score.root_gain_over(smaller)

    # The coefficients.

    @property
    def is_minimum_norm(self) -> bool:
        """Whether X is singular and the SVD was asked for, so that the coefficients are the shortest solution."""
        return self.solver.method == "svd" and self.solution.rank < self.solution.predictors

    @property
    def coef(self) -> Array:
        """The coefficients, with a row for every column of X and a column for each response."""
        return minimum_norm(self.solution) if self.is_minimum_norm else self.solution.padded(self.solution.coef, np.nan)

    @cached_property
    def determined(self) -> Array:
        """Whether each coefficient has a standard error: R's kept ones do, or after an SVD the estimable ones."""
        known = self.solution.padded(np.ones(self.solution.rank)) > 0
        if self.is_minimum_norm:
            known[self.solution.kept] = ~self.solution.aliases.any(axis=1)
        return known

    @property
    def aliased(self) -> Array:
        """The positions of the columns of X that only repeat earlier ones."""
        return self.solution.aliased

    @property
    def diverging(self) -> Array:
        """Whether each column of X has a coefficient with no finite estimate."""
        return np.zeros(self.solution.predictors, bool)

    def evaluate(self, combinations: Array) -> tuple[Array, Array]:
        """Return Lβ and its covariance factor L·R⁻¹, with NaN in the rows that are not estimable."""
        return self.solution.evaluate(combinations)

    def evaluate_rows(self, z: LazyMatrix, codes: Sequence[Array]) -> tuple[Array, Array]:
        """Return X·β for the rows `z`, whose absorbed levels are in `codes`, and which rows are estimable."""
        solution = self.solution
        root_weight = self.typical_root_weight if solution.rank < solution.predictors else 1.0
        return solution.predict(z), solution.estimable_rows(z, root_weight)

    @property
    def typical_root_weight(self) -> float:
        """A typical √w of the least-squares problem that `solution` solves."""
        return math.exp(self.totals.log_weights / self.nobs / 2)

    @property
    def why_inestimable(self) -> str:
        """Why some rows may have no prediction, in words that follow "The fit"."""
        return "is rank-deficient"

    def dependence(self, shown: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Find the `shown` columns whose coefficients depend on which column is aliased, and those aliased columns.

        If c = a + b, then the coefficients of a and b are only what they would be if that of c were zero.
        """
        solution = self.solution
        if solution.rank == solution.predictors:
            return solution.aliased, solution.aliased
        columns = np.arange(solution.predictors)[self.design.order][shown]
        is_part = solution.padded(solution.aliases)[columns] != 0
        return columns[is_part.any(axis=1)], solution.aliased[is_part.any(axis=0)]

    @property
    def names(self) -> pd.Index:
        """The names of the columns of X, in the order that they are fitted."""
        return _labels_of(self.design.names).view()

    @property
    def shown_names(self) -> pd.Index:
        """The names of the columns of X, in the order that results show them."""
        return _labels_of(self.design.names)[self.design.order]

    def shown_order(self, columns: Array) -> Array:
        """Return the permutation that puts these columns of X in the order that results show them."""
        return np.argsort(np.argsort(np.arange(self.solution.predictors)[self.design.order])[columns])

    # The rows.

    @property
    def has_rows(self) -> bool:
        """Whether the fit kept its model frame."""
        return isinstance(self.rows, ModelFrame)

    def frame(self, purpose: str = "This") -> ModelFrame:
        """Return the model frame. `purpose` names what needs it, for the error if the rows were not kept."""
        if isinstance(self.rows, RowTotals):
            raise rows_not_kept(purpose)
        return self.rows

    @cached_property
    def totals(self) -> RowTotals:
        """The counts and sums over the fitted rows."""
        return self.rows if isinstance(self.rows, RowTotals) else RowTotals.of(self.rows)

    @cached_property
    def data_summary(self) -> DataSummary:
        """The means and levels of the fitted columns, for marginal means."""
        return self.rows.data_summary if isinstance(self.rows, RowTotals) else DataSummary.of(self.design, self.rows)

    @property
    def nobs(self) -> int:
        """The number n of rows fitted, without those of zero weight."""
        return self.solution.nobs

    @property
    def is_weighted(self) -> bool:
        """Whether the user gave weights."""
        return "weights" in self.design.specification.row_options

    @property
    def absorbed_codes(self) -> tuple[Array, ...]:
        """For each absorbed factor, the level of each fitted row."""
        return self.frame("This, with absorbed factors,").absorbed_codes

    @property
    def absorbed_levels(self) -> list[int]:
        """The number of levels of each absorbed factor, without those whose rows have no weight."""
        return self.solution.absorbed_levels

    def without_absorbed(self, purpose: str, reason: str) -> Self:
        """Return the fit itself, after refusing one with absorbed factors."""
        if self.design.absorbed:
            raise LmpyError(
                f"{purpose} is not available with absorbed factors, because {reason}. "
                "If they have few levels, write them before the | with factor()."
            )
        return self

    # The responses. One is the case of one column.

    @property
    def is_multivariate(self) -> bool:
        """Whether there are several responses."""
        return len(self.design.responses) > 1

    @property
    def stacked_names(self) -> pd.Index:
        """The names of the coefficients of every response, one response after another."""
        if not self.is_multivariate:
            return self.shown_names
        return labels(np.add.outer(np.array(self.design.responses, object), ":" + self.shown_names.to_numpy()).ravel())

    def per_response(self, values: Array) -> Any:
        """Return a value for each response: as a number if there is one, and as a Series if there are several."""
        return pd.Series(values, labels(self.design.responses)) if self.is_multivariate else float(values[0])

    def by_response(self, values: Array, index: pd.Index) -> Any:
        """Return a column for each response: as a Series if there is one, and as a DataFrame if there are several."""
        if self.is_multivariate:
            return pd.DataFrame(values, index, labels(self.design.responses), copy=False)
        return pd.Series(values[:, 0], index, copy=False)

    def univariate(self, purpose: str) -> Self:
        """Return the fit itself, after refusing one with several responses."""
        if self.is_multivariate:
            raise LmpyError(f"{purpose} is for one response, and this fit has several. Fit each by itself.")
        return self


def _without_columns(design: Design, terms: Collection[int]) -> Design:
    """Return the design that lacks these terms' columns. Unlike a shorter formula, it recodes no other term."""
    kept = [i for i in range(len(design.widths)) if i + 1 not in terms]
    intercept = design.terms.intercept and 0 not in terms
    kept_terms = tuple(design.terms.terms[i] for i in kept)
    smaller = design.with_terms(replace(design.terms, terms=kept_terms, intercept=intercept))
    smaller.codings = [design.codings[i] for i in kept]
    smaller.suffixes = [design.suffixes[i] for i in kept]
    smaller.widths = [design.widths[i] for i in kept]
    return smaller


def rows_not_kept(purpose: str) -> LmpyError:
    """Return the error for asking a fit that has only its triangle for something that needs its rows."""
    return RowsNotKept(
        f"{purpose} needs the rows, but the rows were not kept: this fit is from chunks or from a file. "
        "Fit again with lm, glm or lmer, on a sample if need be. For fitted values alone, pass rows to predict."
    )


_labels_of = lru_cache(maxsize=32)(labels)  # Building an index is a tenth of the time of a small fit.


def warn_of_absorbing(fit: Fit) -> None:
    """Warn if the bar may have been meant for instruments, or if the absorbed factors leave coefficients unknown."""
    design = fit.design
    if not design.absorbed:
        return
    warn_of_instruments(design.terms, design.absorbed, design.variables.keys() - design.factors.keys())
    dependent, aliased = fit.dependence()
    if len(dependent):
        warn(
            f"The data do not determine the coefficients of {first_few(fit.names[dependent], 30)}. With the absorbed "
            f"factors, those columns make up {first_few(fit.names[aliased])}, so their values and tests depend on "
            "which column is set aside. Choose that yourself: leave out a term, merge levels, or write an "
            "interaction with * in place of : to keep its baseline."
        )
