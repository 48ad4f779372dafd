"""Error strata: the parts of the data that vary for different reasons, each with its own residual.

`Error(block/plot)` has the terms `block` and `block:plot`. They split the n dimensions of the data into orthogonal
strata: the grand mean, the differences between blocks, those between the plots of a block, and what is left within
plots. X and y are projected on each stratum, and y is regressed on X there. So a treatment that was given to whole
plots is tested against the variation between plots.

>>> from lmpy import aov
>>> plots = {"y": [1, 2, 4, 7, 2, 5, 9, 9], "plot": list("aabbccdd"), "variety": list("uuvvuuvv")}
>>> [(each.name, each.dimension, each.df) for each in aov("y ~ variety + Error(plot)", plots)._strata.strata]
[('(Intercept)', 1, {'(Intercept)': 1}), ('plot', 3, {'variety': 1}), ('Within', 4, {})]
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, warn
from lmpy.data.values import Factor, Numbers, Value
from lmpy.design.design import Design, factor_of
from lmpy.design.learning import is_categorical
from lmpy.fit.least_squares import LeastSquaresFit, problem
from lmpy.formula.syntax import Name, names_in
from lmpy.formula.terms import Terms
from lmpy.linalg.projection import Grouped, cross_codes, successive_triangles
from lmpy.linalg.rank import needed_length, set_aside_aliased
from lmpy.linalg.separate import triangulate_separately

INTERCEPT = "(Intercept)"
WITHIN = "Within"


@dataclass(frozen=True)
class Stratum:
    """The regression in one stratum.

    Attributes
    ----------
    name : "(Intercept)", the label of an error term, or "Within".
    variables : those of the error term. The intercept's stratum and "Within" have none.
    dimension : the degrees of freedom of its terms and its residual together.
    triangle : R of the projected √w·[X, y − offset], with every column of X in place, and no shift.
        Several responses are in the separate form. A column of X that has no part in the stratum is exactly zero.
    kept, r : the columns that add something here, and a row of R for each of them, across [X, y].
    residual_lengths : √RSS for each response.
    columns : how many columns of X have a part in the stratum.
    effects : for each term that has some here, its rows of Qᵀy, with a column for each response.
    """

    name: str
    variables: tuple[str, ...]
    dimension: int
    triangle: Array
    kept: Array
    r: Array
    residual_lengths: Array
    columns: int
    effects: dict[str, Array]

    @property
    def df(self) -> dict[str, int]:
        """Each term's degrees of freedom."""
        return {term: len(effects) for term, effects in self.effects.items()}

    @property
    def residual_df(self) -> int:
        """The degrees of freedom that the terms leave."""
        return self.dimension - len(self.kept)


@dataclass(frozen=True)
class Strata:
    """A fit with error strata.

    Attributes
    ----------
    fit : the ordinary fit of the fixed terms. Its model frame also has the error variables.
    terms : the whole formula.
    variables : each error variable on the frame's rows, as a `Factor` unless it stays a number.
    strata : in order, without any of dimension 0.
    """

    fit: LeastSquaresFit
    terms: Terms
    variables: dict[str, Value]
    strata: list[Stratum]

    @property
    def error(self) -> Terms:
        """The terms inside Error()."""
        return self.terms.error_terms


def stratify(fit: LeastSquaresFit, terms: Terms) -> Strata:
    """Split the fit of `terms.fixed` into the strata of `terms.error`."""
    fit = replace(fit, design=fit.design.with_terms(replace(fit.design.terms, carried=())))
    frame = fit.frame()
    error = terms.error_terms
    if WITHIN in error.labels:
        raise error.variables[WITHIN].span.error(f"{WITHIN} is the name of the last stratum. Rename this column.")
    variables = {text: _error_variable(fit, error, text) for text in error.variables}
    rows = positive_rows(fit)
    root_weights = frame.root_weights[rows]
    if fit.nobs < 2:
        raise DataError("Error() needs at least two rows to make strata of.")
    z = np.ascontiguousarray(problem(fit.design, frame).dense()[rows])

    named = [(INTERCEPT, ())] * terms.intercept + list(zip(error.labels, error.terms))
    groups = [grouped([variables[text].take(rows) for text in term], len(z)) for _, term in named]
    parts = list(successive_triangles(z, groups, root_weights, len(fit.design.responses)))
    needed = _needed_lengths(fit)
    strata = [
        _regress(fit, name, term, dimension, triangle, needed)
        for (name, term), (dimension, triangle) in zip([*named, (WITHIN, ())], parts)
        if dimension
    ]
    return Strata(fit, terms, variables, strata)


def positive_rows(fit: LeastSquaresFit) -> Array | slice:
    """Return the rows of the frame that count. One of zero weight has no degree of freedom."""
    weights = fit.frame().weights
    return slice(None) if weights is None else np.flatnonzero(weights)


def grouped(values: list[Value], rows: int) -> Grouped:
    """Return the term that is the product of some variables."""
    codes = cross_codes([value.codes for value in values if isinstance(value, Factor)], rows)
    numbers = [value.matrix for value in values if isinstance(value, Numbers)]
    if not numbers:
        return Grouped(codes)
    return Grouped(codes, reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(rows, -1), numbers))


def _error_variable(fit: LeastSquaresFit, error: Terms, text: str) -> Value:
    """Return a variable of Error(). A number labels groups, unless the fixed terms also use it as a number."""
    node = error.variables[text]
    value = fit.frame().variables[text]
    design = fit.design
    covariates = [variable for key, variable in design.terms.predictors.items() if key not in design.factors]
    is_covariate = any(set(names_in(node)) & set(names_in(covariate)) for covariate in covariates)
    if is_categorical(value) or (isinstance(value, Numbers) and value.width == 1 and not is_covariate):
        return factor_of(value)
    if is_covariate and isinstance(node, Name):
        warn(
            f"{text} is a number, so the model has a slope in it and Error() has one degree of freedom for it in each "
            f"group. To compare its values as levels, write factor({text}) in both places. To keep the slope without "
            f"this warning, write I({text}) inside Error()."
        )
    return value


def _needed_lengths(fit: LeastSquaresFit) -> Array:
    """Return the length that each column of X must add in a stratum to count there.

    It is judged by what it adds in the whole fit, since all of its part in one stratum may be rounding error.
    """
    r = fit.solution.r
    kept = fit.solution.kept
    added = norms(r[int(fit.solution.intercept) :])
    added[kept] = np.abs(r[:, kept].diagonal())
    return needed_length(norms(r), added, max(fit.solver.tol, 1e-12))


def _regress(
    fit: LeastSquaresFit, name: str, term: tuple[str, ...], dimension: int, r: Array, needed: Array
) -> Stratum:
    """Regress y on X in the stratum whose triangle is r. A column counts if it adds its `needed` length."""
    predictors = len(needed)
    absent = np.flatnonzero(norms(r[:, :predictors]) <= needed)
    r[:, absent] = 0.0
    is_kept = np.isin(np.arange(predictors), fit.solution.kept)
    kept, rows, residual, _ = set_aside_aliased(r, np.where(is_kept, needed, np.inf), dimension)
    effects = _by_term(fit.design, kept, rows[:, predictors:])
    return Stratum(name, term, dimension, r, kept, rows, norms(residual), predictors - len(absent), effects)


def unstratified(fit: LeastSquaresFit) -> Stratum:
    """Return an ordinary fit as one stratum, which has the intercept too."""
    solution = fit.solution
    r = np.hstack([solution.r, solution.effects])
    lengths = solution.residual_lengths
    rows = np.vstack([r, np.pad(lengths, (solution.predictors, 0))])
    triangle = triangulate_separately(rows, lengths.size)
    effects = _by_term(fit.design, solution.kept, solution.effects)
    return Stratum(WITHIN, (), fit.nobs, triangle, solution.kept, r, lengths, solution.predictors, effects)


def _by_term(design: Design, kept: Array, effects: Array) -> dict[str, Array]:
    """Divide the rows of Qᵀy among the terms whose kept columns they belong to."""
    names = (INTERCEPT, *design.terms.labels)
    terms = design.assign[kept]
    return {names[term]: effects[terms == term] for term in np.unique(terms)}
