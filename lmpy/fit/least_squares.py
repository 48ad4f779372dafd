"""Least squares as a kind of `Fit`: its statistics, and fitting it from rows or from their triangle."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Self, final

import numpy as np

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, FormulaError, first_few
from lmpy.data.values import Numbers
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.recode import change_of_coding, variable_names
from lmpy.fit.fit import Fit, Score, Solver, rows_not_kept
from lmpy.fit.totals import RowTotals
from lmpy.formula.terms import refuse_absorbed
from lmpy.linalg.absorb.merge import AbsorbedRows, MergedSolution
from lmpy.linalg.absorb.solve import absorbed_least_squares
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import least_squares, solve
from lmpy.linalg.triangle import Recoding, Triangle


@final
class LeastSquaresFit(Fit):
    """The fit that makes RSS = Σ w·e² least. Sums of squares are held as lengths, which do not overflow."""

    deviance_is_rss = True

    @property
    def residual_lengths(self) -> Array:
        """The length √RSS of each response's weighted residuals."""
        return self.solution.residual_lengths

    @property
    def deviances(self) -> Array:
        """The residual sum of squares, RSS, of each response."""
        with np.errstate(over="ignore"):
            return self.residual_lengths**2

    @property
    def rss(self) -> float:
        """The residual sum of squares of a fit with one response."""
        return float(self.deviances[0])

    @property
    def sigmas(self) -> Array:
        """σ = √(RSS / (n − p)), for each response."""
        return self.residual_lengths / (math.sqrt(self.df_residual) or math.nan)

    @property
    def test_df(self) -> int:
        """The degrees of freedom of σ, which are n − p."""
        return self.df_residual

    @property
    def logliks(self) -> Array:
        """The normal log-likelihood, −n/2·(log(2π·RSS/n) + 1) + Σ log(w)/2, for each response."""
        n = self.nobs
        with np.errstate(divide="ignore"):
            log_rss = 2 * np.log(self.residual_lengths)
        return (self.totals.log_weights - n * (math.log(2 * math.pi / n) + 1 + log_rss)) / 2

    @property
    def variance_parameters(self) -> int:
        """The one parameter σ."""
        return 1

    @property
    def _has_no_terms(self) -> bool:
        """Whether there is at most an intercept. R² is then 0, even if the response never varies."""
        return self.parameters == self.solution.intercept

    @property
    def r_squared(self) -> Array:
        """R² = (TSS − RSS) / TSS, for each response."""
        if self._has_no_terms:
            return np.zeros(len(self.design.responses))
        return _share(self.solution.model_lengths, self.solution.null_lengths)

    @property
    def adj_r_squared(self) -> Array:
        """Adjusted R² = 1 − (RSS / its df) / (TSS / its df), for each response."""
        if self._has_no_terms:
            return np.zeros(len(self.design.responses))
        unexplained = np.minimum(_share(self.residual_lengths, self.solution.null_lengths), 1.0)
        return 1 - unexplained * (self.nobs - self.solution.has_constant) / (self.df_residual or math.nan)

    @property
    def within_r_squared(self) -> Array:
        """The share that the terms explain of what the absorbed factors leave, for each response."""
        explained = norms(self.solution.effects)
        return _share(explained, np.hypot(explained, self.residual_lengths))

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals of some response are only rounding error."""
        return bool((self.residual_lengths <= 1e-15 * self.solution.explained_lengths).any())

    @property
    def score(self) -> Score:
        """The rank, √RSS and misfit of a fit with one response."""
        return least_squares_score(self.nobs, self.parameters, self.residual_lengths[0])

    def score_without(self, terms: Collection[int]) -> tuple[Score, float]:
        """Return the score without some terms' columns, and their √SS: the length of their effects after the rest."""
        is_dropped = np.equal.outer(list(terms), self.design.assign).any(axis=0)
        effects = self.solution.effects_after(np.flatnonzero(~is_dropped), np.flatnonzero(is_dropped))
        root_ss = norms(effects)[0]
        root_rss = np.hypot(self.residual_lengths[0], root_ss)
        return least_squares_score(self.nobs, self.parameters - len(effects), root_rss), root_ss

    def weighted_step(self, purpose: str) -> Self:
        """Return the fit itself, since least squares takes only one step."""
        return self

    def refit(self, design: Design, frame: ModelFrame | None, solver: Solver) -> "LeastSquaresFit":
        """Fit another design to the rows of `frame`; or without them, fit terms that this fit's triangle spans."""
        if frame is not None:
            return fit_frame(design, frame, solver)
        if design.terms.absorbed_labels != self.design.terms.absorbed_labels:
            raise rows_not_kept("A change of the absorbed factors")
        change = (change_beside_ones if design.absorbed else change_of_coding)(self.design, design)
        if change is None:
            raise rows_not_kept("A term that the fit does not span")
        totals = replace(self.totals, data_summary=self.data_summary.carried_over(self.design, design))
        if isinstance(self.solution, MergedSolution):
            return fit_part(design, self.solution.part.recoded(change), solver, totals)
        return fit_triangle(design, self.solution.triangle.recoded(change, design.terms.intercept), solver, totals)

    def response(self, j: int) -> "LeastSquaresFit":
        """Return the fit of response j alone."""
        rows = self.rows
        if isinstance(rows, ModelFrame) and rows.response is not None:
            rows = replace(rows, response=replace(rows.response, values=rows.response.matrix[:, j], names=None))
        design = replace(self.design, responses=self.design.response_names[j : j + 1])
        return LeastSquaresFit(design, self.solution.response(j), self.solver, rows, self.residual_summary.response(j))


def least_squares_score(rows: int, parameters: int, root_rss: float) -> Score:
    """Return the score whose misfit is n·log(RSS/n), as in R's `extractAIC`.

    Unlike R's, this n leaves out the rows of zero weight, which would make every term look more useful than it is.
    """
    log_mean_square = 2 * math.log(root_rss) - math.log(rows) if root_rss > 0 else -math.inf
    return Score(parameters, root_rss, rows * log_mean_square)


def _share(part: Array, whole: Array) -> Array:
    """Return the ratio of two sums of squares, given their square roots."""
    with np.errstate(all="ignore"):
        return (part / whole) ** 2


def problem(design: Design, frame: ModelFrame) -> LazyMatrix:
    """Return the matrix √w·[X, y − offset], whose blocks are made only when they are needed."""
    if frame.response is None:
        raise FormulaError(
            f"The formula has no response. Write it to the left of the ~, as in 'y {design.terms.text}'."
        )
    products = [*design.products(design.encode(frame.variables)), (frame.target,)]
    root_weights = None if frame.weights is None else np.sqrt(frame.weights)
    return LazyMatrix(products, frame.size, root_weights, names=variable_names(design))


def fit_frame(design: Design, frame: ModelFrame, solver: Solver) -> LeastSquaresFit:
    """Find the β that makes Σ w·(y − offset − x·β)² least, together with the effects of any absorbed factors."""
    solution = solve_problem(design, problem(design, frame), frame.absorbed_codes, solver)
    return checked_fit(design, solution, solver, frame)


def solve_problem(
    design: Design, matrix: LazyMatrix, codes: Sequence[Array], solver: Solver, like: Solution | None = None
) -> Solution:
    """Solve the `problem`. With `like`, a solution for the same rows under other weights, its rank is kept."""
    responses = len(design.responses)
    if design.absorbed:
        sizes = [factor.size for factor in design.absorbed]
        return absorbed_least_squares(matrix, responses, codes, sizes, solver.method, solver.tol, like)
    return least_squares(matrix, responses, design.terms.intercept, solver.method, solver.tol, like)


def fit_working(design: Design, frame: ModelFrame, response: Array, weights: Array, solver: Solver) -> LeastSquaresFit:
    """Fit a working response with working weights: one step of a model that is found by reweighting.

    The response is on the scale of X·β + offset. The step has its own frame, so the user's weights stay apart.
    """
    return fit_frame(design, replace(frame, response=Numbers(response), weights=weights), solver)


def fit_triangle(design: Design, triangle: Triangle, solver: Solver, rows: ModelFrame | RowTotals) -> LeastSquaresFit:
    """Find the least-squares fit from the triangle of √w·[X, y − offset], without going through the rows."""
    refuse_absorbed(design.terms, "Absorbing these factors needs the rows, which were not kept.")
    solution = solve(triangle, solver.method, solver.tol, names=variable_names(design))
    return checked_fit(design, solution, solver, rows)


def checked_fit(design: Design, solution: Solution, solver: Solver, rows: ModelFrame | RowTotals) -> LeastSquaresFit:
    """Return the fit that has this solution, after refusing a singular one if `singular_ok` is false."""
    if solution.rank < solution.predictors and not solver.singular_ok:
        aliased = first_few(design.names[j] for j in solution.aliased)
        earlier = "absorbed factors and the earlier columns" if design.absorbed else "earlier columns"
        raise DataError(
            f"The fit is singular: the {earlier} determine {aliased}. "
            "Remove them, or pass singular_ok=True to give them NaN."
        )
    return LeastSquaresFit(design, solution, solver, rows)


def change_beside_ones(old: Design, new: Design) -> Recoding | None:
    """Return M in [1, X_new] = [1, X_old]·M. Absorbed factors span the ones, which another baseline level needs."""
    return change_of_coding(*(design.with_terms(replace(design.terms, intercept=True)) for design in (old, new)))


def fit_part(design: Design, part: AbsorbedRows, solver: Solver, totals: RowTotals) -> LeastSquaresFit:
    """Find the least-squares fit with absorbed factors from the merged sums of its chunks."""
    return checked_fit(design, part.solve(solver.method, solver.tol), solver, totals)
