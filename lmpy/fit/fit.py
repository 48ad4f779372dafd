"""A fit: a design, the solution of its least-squares problem, and its rows where they were kept."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, RowsNotKept
from lmpy.data.labels import labels
from lmpy.design.data_summary import DataSummary
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.totals import ResidualSummary, RowTotals
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import minimum_norm

NO_SUMMARY = ResidualSummary()


@dataclass(frozen=True)
class Solver:
    """The options of `lm` that say how to solve."""

    method: str = "auto"
    tol: float = 1e-7
    singular_ok: bool = True


@dataclass
class Fit:
    """What every later stage works from.

    Attributes
    ----------
    rows : the model frame; or for a fit to chunks or from a file, only their totals.
    """

    design: Design
    solution: Solution
    solver: Solver
    rows: ModelFrame | RowTotals
    residual_summary: ResidualSummary = NO_SUMMARY

    @property
    def has_rows(self) -> bool:
        return isinstance(self.rows, ModelFrame)

    def frame(self, purpose: str = "This") -> ModelFrame:
        """The model frame. `purpose` names what needs it, for the error if the rows were not kept."""
        if isinstance(self.rows, RowTotals):
            raise rows_not_kept(purpose)
        return self.rows

    @cached_property
    def totals(self) -> RowTotals:
        return self.rows if isinstance(self.rows, RowTotals) else RowTotals.of(self.rows)

    @cached_property
    def data_summary(self) -> DataSummary:
        return self.rows.data_summary if isinstance(self.rows, RowTotals) else DataSummary.of(self.design, self.rows)

    @property
    def nobs(self) -> int:
        return self.solution.nobs

    @property
    def absorbed_codes(self) -> tuple[Array, ...]:
        """For each absorbed factor, the level of each fitted row."""
        return self.frame("This, with absorbed factors,").absorbed_codes

    @property
    def parameters(self) -> int:
        """p: the rank of X, together with the dummies of any absorbed factors."""
        solution = self.solution
        return solution.rank + solution.absorbed_rank if isinstance(solution, AbsorbedSolution) else solution.rank

    @property
    def df_is_exact(self) -> bool:
        """If not, `parameters` may count some absorbed levels that repeat others, so the df are a lower bound."""
        return not isinstance(self.solution, AbsorbedSolution) or self.solution.rank_is_exact

    @property
    def df_residual(self) -> int:
        """n − p."""
        return max(self.nobs - self.parameters, 0)

    @property
    def is_weighted(self) -> bool:
        return "weights" in self.design.specification.row_options

    @property
    def is_multivariate(self) -> bool:
        return len(self.design.responses) > 1

    def univariate(self, purpose: str) -> "Fit":
        """The fit itself, after refusing one with several responses."""
        if self.is_multivariate:
            raise LmpyError(f"{purpose} is for one response, and this fit has several. Fit each by itself.")
        return self

    def without_absorbed(self, purpose: str, reason: str) -> "Fit":
        """The fit itself, after refusing one with absorbed factors."""
        if self.design.absorbed:
            raise LmpyError(
                f"{purpose} is not available with absorbed factors, because {reason}. "
                "If they have few levels, write them before the | with factor()."
            )
        return self

    @property
    def residual_lengths(self) -> Array:
        """√RSS for each response. Its square may overflow where it does not."""
        return self.solution.residual_lengths

    @property
    def sigmas(self) -> Array:
        """σ = √(RSS / (n − p)), for each response."""
        return self.residual_lengths / (math.sqrt(self.df_residual) or math.nan)

    @cached_property
    def sigma(self) -> float:
        return float(self.sigmas[0])

    @property
    def rss(self) -> float:
        """Σ w·e²."""
        length = float(self.residual_lengths[0])
        return length * length

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals of some response are only rounding error."""
        return bool((self.residual_lengths <= 1e-15 * self.solution.explained_lengths).any())

    @property
    def is_minimum_norm(self) -> bool:
        return self.solver.method == "svd" and self.solution.rank < self.solution.predictors

    @property
    def coef(self) -> Array:
        """A row for every column of X, and a column for each response."""
        return minimum_norm(self.solution) if self.is_minimum_norm else self.solution.padded(self.solution.coef, np.nan)

    @cached_property
    def determined(self) -> Array:
        """Which coefficients have a standard error: R's kept ones, or after an SVD the estimable ones."""
        known = self.solution.padded(np.ones(self.solution.rank)) > 0
        if self.is_minimum_norm:
            known[self.solution.kept] = ~self.solution.aliases.any(axis=1)
        return known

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
        """Of the columns of X."""
        return _labels_of(self.design.names).view()

    @property
    def shown_names(self) -> pd.Index:
        """The same, in the order that results show them."""
        return _labels_of(self.design.names)[self.design.order]

    def shown_order(self, columns: Array) -> Array:
        """What puts these columns of X in that order."""
        return np.argsort(np.argsort(np.arange(self.solution.predictors)[self.design.order])[columns])

    @property
    def stacked_names(self) -> pd.Index:
        """Of the coefficients of every response, one response after another."""
        if not self.is_multivariate:
            return self.shown_names
        return labels(np.add.outer(np.array(self.design.responses, object), ":" + self.shown_names.to_numpy()).ravel())

    def per_response(self, values: Array) -> Any:
        """A number for one response, and a Series for several."""
        return pd.Series(values, labels(self.design.responses)) if self.is_multivariate else float(values[0])

    def by_response(self, values: Array, index: pd.Index) -> Any:
        """A Series for one response, and a DataFrame for several."""
        if self.is_multivariate:
            return pd.DataFrame(values, index, labels(self.design.responses), copy=False)
        return pd.Series(values[:, 0], index, copy=False)

    def response(self, j: int) -> "Fit":
        """The fit of one of several responses."""
        rows = self.rows
        if isinstance(rows, ModelFrame) and rows.response is not None:
            rows = replace(rows, response=replace(rows.response, values=rows.response.matrix[:, j], names=None))
        design = replace(self.design, responses=self.design.response_names[j : j + 1])
        return Fit(design, self.solution.response(j), self.solver, rows, self.residual_summary.response(j))


def rows_not_kept(purpose: str) -> LmpyError:
    return RowsNotKept(
        f"{purpose} needs the rows, but the rows were not kept: this fit has only their triangle. "
        "Fit again with lm, on a sample if need be. For fitted values alone, pass rows to predict."
    )


_labels_of = lru_cache(maxsize=32)(labels)  # Building an index is a tenth of the time of a small fit.
