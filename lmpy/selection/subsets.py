"""Best subsets: the model with the least RSS for each number of terms, found by trying them all.

The search needs only the triangle of [X, y], and decides one term at a time. Taking a term in strikes out the first
rows and columns, which leaves the triangle of the residuals. Leaving it out strikes out only the columns, and
reflections make a triangle again. So each term doubles the number of triangles and makes them smaller, until each is
the one number ±√RSS. The triangles are stacked along a last axis, and numpy works on them all at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, LmpyError
from lmpy.common.numerals import format_numbers
from lmpy.common.options import checked
from lmpy.design.design import Design
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.formula.terms import Terms, expand
from lmpy.report.layout import Grid, Part, Title, wrap_code
from lmpy.report.printable import Result
from lmpy.typing import AxesLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The subsets of 22 terms, and the numbers that the triangles may hold at one time.
MAX_SUBSETS = 2**22
MAX_SEARCH_VALUES = 25_000_000

AnyModel = TypeVar("AnyModel")
Criterion = Literal["Cp", "adj_r_squared", "AIC", "BIC"]
CRITERIA: tuple[Criterion, ...] = ("Cp", "adj_r_squared", "AIC", "BIC")


@checked
@dataclass(repr=False, eq=False)
class BestSubsets(Result, Generic[AnyModel]):
    """The model with the least RSS for each number of terms.

    Attributes
    ----------
    table : DataFrame
        A row for each number of terms, from 1. `terms` is a tuple of their labels. The other columns are `RSS`,
        `Cp`, `adj_r_squared`, `AIC` and `BIC`. Mallows' Cp is RSS/σ² − n + 2p, with the σ of the whole fit.

    Examples
    --------
    >>> import lmpy
    >>> lmpy.best_subsets(lmpy.lm("mpg ~ .", lmpy.datasets.load("mtcars"))).table.loc[2, "terms"]
    ('cyl', 'wt')
    """

    table: pd.DataFrame
    _terms: Terms
    _refit: Callable[[Terms], AnyModel]

    def _report(self, digits: int | None) -> list[Part]:
        numbers = self.table.drop(columns="terms")
        sizes = list(map(str, numbers.index))
        cells = [format_numbers(numbers[name].to_numpy(), digits or 4) for name in numbers.columns]
        models = [wrap_code(f"{size}: {' + '.join(labels)}") for size, labels in zip(sizes, self.table["terms"])]
        grid = Grid(list(numbers.columns), sizes, cells, gap=2)
        return [Title("Best subsets, by number of terms"), "", grid, "", *models]

    def _best_size(self, by: Criterion) -> int | None:
        """Return the number of terms that a criterion prefers, or None if a perfect fit leaves it undefined."""
        values = self.table[by].to_numpy()
        if not np.isfinite(values).all():
            return None
        return 1 + int(values.argmax() if by == "adj_r_squared" else values.argmin())

    def best(self, by: Criterion = "BIC") -> AnyModel:
        """Fit the table's best model, to the rows of the whole fit and with its options.

        Parameters
        ----------
        by : {"BIC", "AIC", "Cp", "adj_r_squared"}
            The largest adjusted R² is best, and the least of the others.

        Examples
        --------
        >>> import lmpy
        >>> lmpy.best_subsets(lmpy.lm("mpg ~ .", lmpy.datasets.load("mtcars"))).best(by="BIC").formula
        'mpg ~ wt + qsec + am'
        """
        size = self._best_size(by)
        if size is None:
            raise DataError(
                f"{by} is not defined, because the larger models fit perfectly. "
                'Give best_subsets() a smaller max_size, and choose by "BIC" or "AIC".'
            )
        labels = self.table["terms"].iloc[size - 1]
        terms = self._terms
        return self._refit(expand(terms.simplified(t for t, name in zip(terms.terms, terms.labels) if name in labels)))

    def plot(self, *, ax: AxesLike = None) -> "Figure":
        """Draw each of the four criteria against the number of terms, with a ring round its best.

        Examples
        --------
        >>> import lmpy
        >>> figure = lmpy.best_subsets(lmpy.lm("mpg ~ .", lmpy.datasets.load("mtcars"))).plot()
        >>> [panel.get_ylabel() for panel in figure.axes]
        ['Cp', 'Adjusted R²', 'AIC', 'BIC']
        """
        from lmpy.plots.criteria import plot_criteria

        return plot_criteria(self.table, {by: self._best_size(by) for by in CRITERIA}, ax)


def subsets_table(fit: LeastSquaresFit, max_size: int | None) -> pd.DataFrame:
    """Return the terms and the criteria of the best model of each size."""
    design = fit.design
    count = len(design.widths)
    if not count:
        raise LmpyError("The fit has no terms to choose among. Start from the largest model, as in 'y ~ .'.")
    max_size = min(max_size or count, count)
    # The widest terms go first, while there are few triangles.
    order = sorted(range(count), key=lambda term: -design.widths[term])
    _refuse_too_many([design.widths[term] for term in order], max_size)
    sets = list(map(frozenset, design.terms.terms))
    is_margin = np.array([[inner < outer for outer in sets] for inner in sets])
    _refuse_changing_columns(design, is_margin)

    chosen, root_rss = _search(fit, order, is_margin, max_size)
    sizes = chosen.sum(axis=0)
    rows = []
    for size in range(1, max_size + 1):
        rivals = np.flatnonzero(sizes == size)
        best = rivals[root_rss[rivals].argmin()]
        rows.append(_row(fit, np.flatnonzero(chosen[:, best]), root_rss[best]))
    return pd.DataFrame(rows, pd.RangeIndex(1, max_size + 1, name="size"))


def _refuse_too_many(widths: list[int], max_size: int) -> None:
    """Refuse a search that has too many subsets, or whose triangles would take too much memory."""
    for decided in range(len(widths) + 1):
        subsets = sum(math.comb(decided, size) for size in range(max_size + 1))
        if subsets > MAX_SUBSETS or subsets * (sum(widths[decided:]) + 1) ** 2 > MAX_SEARCH_VALUES:
            raise DataError(
                f"There are too many subsets of up to {max_size} of {len(widths):,} terms, with {sum(widths):,} "
                f"columns. The limits are {MAX_SUBSETS:,} subsets, and {MAX_SEARCH_VALUES:,} numbers in memory. "
                "Give a smaller max_size, start from fewer terms, or use step()."
            )


def _refuse_changing_columns(design: Design, is_margin: Array) -> None:
    """Refuse a term whose factors are coded otherwise in some subset, where it would not have the fit's columns."""
    terms = design.terms
    for i, term in enumerate(terms.terms):
        margins = [terms.terms[j] for j in np.flatnonzero(is_margin[:, i])]
        if design.with_terms(replace(terms, terms=(*margins, term))).widths[-1] != design.widths[i]:
            raise LmpyError(
                f"The columns of {terms.labels[i]} depend on which other terms are in the model, so its subsets cannot "
                "be compared. Give the model an intercept, and the margins of each interaction, as a * b does."
            )


def _search(fit: LeastSquaresFit, order: list[int], is_margin: Array, max_size: int) -> tuple[Array, Array]:
    """Return which terms each allowed subset has, as a column of booleans, and the √RSS of each."""
    r = _unit_triangle(fit, np.concatenate([fit.design.columns_of(term) for term in order]))[:, :, None]
    # Of an aliased column, the others leave only rounding error.
    negligible = 1e-10 if len(fit.aliased) else 0.0
    chosen = np.zeros((len(order), 1), bool)
    for place, term in enumerate(order):
        decided = np.array(order[:place], int)
        may_leave = ~chosen[is_margin[term]].any(axis=0)
        may_take = chosen[decided[is_margin[decided, term]]].all(axis=0) & (chosen.sum(axis=0) < max_size)
        width = fit.design.widths[term]
        left = _leave_out(r.compress(may_leave, axis=2), width)
        taken = _take_in(r.compress(may_take, axis=2), width, negligible)
        r = np.concatenate([left, taken], axis=2)
        chosen = np.hstack([chosen.compress(may_leave, axis=1), chosen.compress(may_take, axis=1)])
        chosen[term, left.shape[2] :] = True
    explained = norms(fit.solution.effects[int(fit.solution.intercept) :])[0]
    return chosen, np.hypot(fit.residual_lengths[0], r[0, 0] * explained)


def _unit_triangle(fit: LeastSquaresFit, columns: Array) -> Array:
    """Return the square triangle of these columns and the fitted values, after any intercept, each of length 1."""
    solution = fit.solution
    first = int(solution.intercept)
    r = np.hstack([solution.r, solution.effects])[first:]
    for j in solution.aliased:
        if solution.submodel(np.append(np.arange(first), j))[1] == first:  # It adds nothing even alone.
            r[:, j] = 0.0
    square = np.zeros((len(columns) + 1,) * 2)
    square[: len(r)] = r[:, np.append(columns, -1)]
    lengths = norms(square)
    return np.asarray(np.linalg.qr(square / np.where(lengths > 0, lengths, 1.0), mode="r"))


def _take_in(r: Array, width: int, negligible: float) -> Array:
    """Return the triangles of what the first `width` columns leave of the rest. It overwrites `r`."""
    for _ in range(width):
        aliased = np.abs(r[0, 0]) <= negligible
        if aliased.any():
            r[1:, 1:, aliased] = _leave_out(r[:, :, aliased], 1)
        r = r[1:, 1:]
    return r


def _leave_out(r: Array, width: int) -> Array:
    """Return the triangles without their first `width` columns, by Householder's reflections. It overwrites `r`."""
    r = r[:, width:]
    size = r.shape[1]
    for j in range(size):
        block = r[j : j + width + 1, j:]
        v = block[:, 0].copy()
        length = np.copysign(np.sqrt(np.einsum("is,is->s", v, v)), v[0])
        v[0] += length
        half_square = np.maximum(v[0] * length, np.finfo(float).tiny)
        block -= v[:, None] * (np.einsum("is,ijs->js", v, block) / half_square)
    return r[:size]


def _row(fit: LeastSquaresFit, terms: Array, searched: float) -> dict[str, object]:
    """Return the labels and criteria of the model with these terms, whose √RSS the search gave as `searched`."""
    solution = fit.solution
    root_rss, rank = solution.submodel(np.flatnonzero(np.isin(fit.design.assign, [0, *(terms + 1)])))
    if abs(root_rss - searched) > 1e-6 * solution.null_lengths[0]:
        raise DataError(
            "The subsets cannot be told apart from rounding error, because some columns are so nearly dependent. "
            "Subtract a typical value from each variable that is far from zero, and fit again."
        )
    n = fit.nobs
    p = rank + solution.absorbed_rank
    length = np.float64(root_rss if p < n else 0.0)
    with np.errstate(all="ignore"):
        misfit = n * (math.log(2 * math.pi / n) + 1 + 2 * np.log(length)) - fit.totals.log_weights
        unexplained = (length / solution.null_lengths[0]) ** 2
        return {
            "terms": tuple(fit.design.terms.labels[term] for term in terms),
            "RSS": length**2,
            "Cp": (length / fit.sigma) ** 2 - n + 2 * p,
            "adj_r_squared": 1 - unexplained * (n - solution.has_constant) / (n - p),
            "AIC": misfit + 2 * (p + 1),
            "BIC": misfit + math.log(n) * (p + 1),
        }
