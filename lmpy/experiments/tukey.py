"""Tukey's honest significant differences: every pair of a term's marginal means, in the layout of R's `TukeyHSD`.

The largest of the t statistics among k equal means is the studentized range Q, divided by √2. So the intervals
difference ± SE·q/√2, where q is a quantile of Q, all hold at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lmpy.common.errors import LmpyError, did_you_mean, first_few
from lmpy.common.numerals import format_number, format_numbers
from lmpy.common.options import Level, Names, checked
from lmpy.covariance.covariance import Covariance
from lmpy.design.design import crossed, factor_of
from lmpy.experiments.model import StrataModel, least_squares_model
from lmpy.experiments.unbalanced import pooled_estimator
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.inference.estimates import Estimates
from lmpy.linalg.solution import Solution
from lmpy.linear_model import LinearModel
from lmpy.means.absorbed import means_of
from lmpy.means.adjustments import adjusted
from lmpy.means.contrasts import MOST_COMPARISONS, Differences
from lmpy.means.grid import ReferenceGrid, seasons_apart
from lmpy.means.marginal import chosen_axes
from lmpy.means.marginal_rows import marginal_rows
from lmpy.report.layout import Aside, Grid, Part, Title, wrap_code
from lmpy.report.printable import Result
from lmpy.typing import AxesLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@checked
@dataclass(repr=False, eq=False)
class TukeyHSD(Result):
    """The differences between the levels of each term, from `tukey_hsd`.

    Attributes
    ----------
    table : DataFrame
        `diff`, `lwr`, `upr` and `p adj`, indexed by term and comparison; NaN where not estimable.
    level : float
        The confidence that all the intervals of a term hold at once.

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool + tension", lmpy.datasets.load("warpbreaks"))
    >>> lmpy.tukey_hsd(fit).table.loc["tension", "diff"].round(2).to_dict()
    {'M-L': -10.0, 'H-L': -14.72, 'H-M': -4.72}
    """

    table: pd.DataFrame
    level: float
    _call: str
    _response: str
    _notes: tuple[str, ...]

    def _by_term(self) -> list[tuple[str, pd.DataFrame]]:
        return [(str(term), rows.droplevel(0)) for term, rows in self.table.groupby(level=0, sort=False)]

    def _confidence(self) -> str:
        return f"{format_number(100 * self.level)}% family-wise confidence level"

    def _report(self, digits: int | None) -> list[Part]:
        parts: list[Part] = [Title("  Tukey multiple comparisons of means"), f"    {self._confidence()}", ""]
        parts.append(Aside([f"Fit: {wrap_code(self._call, 500)}", ""]))
        for term, rows in self._by_term():
            name = term if term.replace(".", "_").isidentifier() else f"`{term.strip('`')}`"
            parts += [Title(f"${name}"), _grid(rows, digits or 7), ""]
        return [*parts, *self._notes]

    def _markup(self, digits: int | None) -> list[Part]:
        tables = [part for term, rows in self._by_term() for part in (Title(term), _grid(rows, digits or 7))]
        return [*tables, f"Tukey multiple comparisons of means, {self._confidence()}", *self._notes]

    def plot(self, ax: AxesLike = None) -> "Figure":
        """Draw the intervals about zero, with a panel for each term.

        Parameters
        ----------
        ax : matplotlib axes, optional
            One for each term.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("breaks ~ wool + tension", lmpy.datasets.load("warpbreaks"))
        >>> len(lmpy.tukey_hsd(fit).plot().axes)
        2
        """
        from lmpy.plots.intervals import plot_tukey

        return plot_tukey(self._by_term(), self._response, self._confidence(), ax)


def _grid(rows: pd.DataFrame, digits: int) -> Grid:
    """Lay out one term's comparisons for printing."""
    rounded = rows.round({"p adj": digits})
    return Grid(list(rows.columns), list(rows.index), [format_numbers(rounded[name], digits) for name in rows.columns])


@checked
def tukey_hsd(fit: LinearModel | StrataModel, which: Names | None = None, level: Level = 0.95) -> TukeyHSD:
    """Compare every pair of a term's levels, with intervals and p-values that allow for the number of pairs.

    It equals R's `TukeyHSD` in one-way and balanced designs. It always compares marginal means, so unlike R's, its
    answer does not depend on the order of the terms. It uses the fit's own covariance, or the pooled
    errors of its strata, as in `StrataModel.emmeans`, which assume sphericity.

    Parameters
    ----------
    fit : a fit from `lm`, `aov` or `biglm`
    which : str or list of str, optional
        The terms, such as "a" or "a:b". By default, all that are made of factors alone.
    level : float
        The confidence that all the intervals of a term hold at once.

    Returns
    -------
    TukeyHSD

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool + tension", lmpy.datasets.load("warpbreaks"))
    >>> lmpy.tukey_hsd(fit, "tension").table.round(3)
                          diff     lwr    upr  p adj
    term    comparison
    tension M-L        -10.000 -19.353 -0.647  0.034
            H-L        -14.722 -24.076 -5.369  0.001
            H-M         -4.722 -14.076  4.631  0.447
    """
    if isinstance(fit, StrataModel):
        fixed = fit._strata.fit.univariate("tukey_hsd()")
        return _compare_pairs(fixed, *pooled_estimator(fit._strata), fit.call, which, level)
    reason = "It follows an analysis of variance by least squares. For other models, use emmeans(...).pairs()."
    model = least_squares_model(fit, "tukey_hsd", reason)
    return _compare_pairs(model._fit, model._fit.solution, model._covariance(), model.call, which, level)


def _chosen_terms(fit: LeastSquaresFit, which: Names | None) -> dict[str, tuple[str, ...]]:
    """Return the terms to compare, by name. Only those made of factors alone have levels."""
    design = fit.design
    terms = dict(zip(design.terms.labels, design.terms.terms))
    of_factors = {name: term for name, term in terms.items() if all(text in design.factors for text in term)}
    if which is None:
        if not of_factors:
            where = " before the |" if design.absorbed else ""
            raise LmpyError(f"The model has no factor to compare{where}. For numbers that are groups, write factor(x).")
        return of_factors
    spellings = {_spelling(name): name for name in terms}
    chosen = {}
    for given in [which] if isinstance(which, str) else which:
        name = spellings.get(_spelling(given))
        if name is None and _spelling(given) in map(_spelling, design.terms.absorbed_labels):
            raise LmpyError(f"{given} is absorbed. To compare its levels, write it before the | with factor().")
        if name is None:
            hint = did_you_mean(given, of_factors) or f" Its terms of factors are {first_few(of_factors) or 'none'}."
            raise LmpyError(f"The model has no term {given!r}.{hint}")
        if name not in of_factors:
            raise LmpyError(f"{name} has no levels to compare. For numbers that are groups, fit with factor(x).")
        chosen[name] = terms[name]
    if not chosen:
        raise LmpyError("which is empty. Name a term, or leave it out to compare them all.")
    return chosen


def _spelling(term: str) -> frozenset[str]:
    """Return the names in a term, which are the same for a:b, b : a and `a`:b."""
    return frozenset(part.strip().strip("`") for part in term.split(":"))


def _term_means(fit: LeastSquaresFit, term: Sequence[str], solution: Solution, covariance: Covariance) -> Estimates:
    """Estimate the marginal mean of each cell of a term, with the first factor's levels varying fastest."""
    grid = ReferenceGrid.of(seasons_apart(fit))
    design = grid.design
    nodes = {text: design.terms.variables[text] for text in term}
    axes, _ = chosen_axes(grid, grid.axes_in(*nodes.values()), None)
    on_grid = means_of(fit, grid, solution, covariance, axes, "equal", marginal_rows(grid, axes))[0].functions
    assert on_grid is not None
    matrix, offset, coefficients = on_grid

    # The grid has the data's columns, whose values a factor such as relevel(g, "b") may reorder or merge.
    scope = grid.scope_at(grid.cells(axes))
    cells = np.zeros(len(matrix))
    size = 1
    for text, node in nodes.items():
        levels = design.factors[text].levels
        codes = factor_of(scope.variable(node)).with_levels(levels).codes
        if len(np.unique(codes[codes >= 0])) < len(levels):
            raise LmpyError(
                f"The reference grid does not reach every level of {text}, since it holds a number at its mean. "
                "Make that factor a column of the data, or choose other terms with which=."
            )
        cells = cells + size * np.where(codes < 0, np.nan, codes)
        size *= len(levels)
    if size * (size - 1) // 2 > MOST_COMPARISONS:
        raise LmpyError(f"{':'.join(term)} has over {MOST_COMPARISONS:,} pairs. Choose other terms with which=.")
    rows = np.column_stack([matrix, offset])
    means = np.full((size, matrix.shape[1] + 1), np.nan)
    for cell in np.unique(cells[~np.isnan(cells)]):
        means[int(cell)] = rows[cells == cell].mean(axis=0)
    return Estimates.of(coefficients, covariance, means[:, :-1], means[:, -1])


def _compare_pairs(
    fit: LeastSquaresFit, solution: Solution, covariance: Covariance, call: str, which: Names | None, level: float
) -> TukeyHSD:
    """Estimate the mean of level j less that of i, for each pair i < j. Each term is a family of its own."""
    tables = {}
    for name, term in _chosen_terms(fit.univariate("tukey_hsd()"), which).items():
        means = _term_means(fit, term, solution, covariance)
        cells = crossed([fit.design.factors[text].levels for text in term])
        first, second = np.triu_indices(len(cells), 1)
        differences, p, (lower, upper), _ = adjusted(means, Differences(list(cells), second, first), "tukey", level)
        names = [f"{cells[j]}-{cells[i]}" for i, j in zip(first, second)]
        tables[name] = pd.DataFrame({"diff": differences.value, "lwr": lower, "upr": upper, "p adj": p}, names)
    table = pd.concat(tables, names=["term", "comparison"])
    notes = covariance.notes
    if table["diff"].isna().any():
        notes += ("NA is a difference that cannot be estimated: a cell is empty, or confounded.",)
    return TukeyHSD(table, level, call, fit.design.responses[0], notes)
