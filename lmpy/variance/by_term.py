"""The analysis of variance of one fit: an F test for each term.

With X = QR, Q'y splits the response into independent pieces, the effects: one for each column of X, and the rest
for the residuals. A term's sum of squares is the sum of its squared effects. The types differ in the columns' order.

| type | each term is tested after                                       |
|------|-----------------------------------------------------------------|
| 1    | the terms before it                                             |
| 2    | every term that does not contain it                             |
| 3    | every other term, with each factor's effects summing to zero    |

Absorbed factors come before every term, and have no row.

Type 1 credits wt with all that it shares with hp. Type 2 tests wt after hp:

>>> from lmpy import datasets, lm
>>> fit = lm("mpg ~ wt + hp", datasets.load("mtcars"))
>>> [fit.anova(type=number).table["Sum Sq"].round(1).tolist() for number in (1, 2)]
[[847.7, 83.3, 195.0], [252.6, 83.3, 195.0]]
"""

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array, matmul, norms, solve_triangle, triangulate
from lmpy.common.errors import DataError, LmpyError, first_few, warn
from lmpy.data.contrasts import Contrast, named_contrast
from lmpy.data.values import Numbers
from lmpy.design.design import Categories, Design, crossed
from lmpy.design.recode import change_of_coding, change_within
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import names_in
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.summary import warn_if_perfect
from lmpy.linalg.solve import solve
from lmpy.linalg.triangle import Recoding
from lmpy.report.layout import Title
from lmpy.variance import multivariate
from lmpy.variance.by_response import f_columns, table_of_tests

TITLE = Title("Analysis of Variance Table")

LACKS_MARGINS = (
    "This formula lacks some margins of its interactions, so other contrasts would make it another "
    "model, and its type III tests are not defined. Add the margins, or fit it with contrasts='sum'."
)


def bound_notes(*fits: Fit) -> list[str]:
    """Return a note if the residual df of any of these fits are only a bound."""
    is_exact = all(fit.df_is_exact for fit in fits)
    return [] if is_exact else ["The residual df are a lower bound: some absorbed levels may repeat others."]


def absorbed_notes(fit: Fit) -> list[str]:
    """Return the notes on any absorbed factors, for a table of terms."""
    names = ", ".join(factor.name for factor in fit.design.absorbed)
    absorbed = [f"Each term is tested after the absorbed factors: {names}"] if names else []
    return [*absorbed, *bound_notes(fit)]


def _type_1_effects(fit: LeastSquaresFit) -> dict[str, Array]:
    """Return each term's elements of Q'y, with the columns in the formula's order."""
    effects = fit.solution.effects
    terms = fit.design.assign[fit.solution.kept]
    names = ("(Intercept)", *fit.design.terms.labels)
    return {names[term]: effects[terms == term] for term in np.unique(terms) if term or fit.is_multivariate}


def not_containing(design: Design, term: int) -> Array:
    """Return the columns of X outside this term and those that contain it."""
    terms = list(map(set, design.terms.terms))
    return np.flatnonzero(~np.isin(design.assign, [j + 1 for j, other in enumerate(terms) if terms[term] <= other]))


def _type_2_effects(fit: LeastSquaresFit) -> dict[str, Array]:
    """Return each term's effects after all the terms that do not contain it."""
    design = fit.design
    return {
        name: fit.solution.effects_after(not_containing(design, i), design.columns_of(i))
        for i, name in enumerate(design.terms.labels)
    }


def _summing_to_zero(factor: Categories) -> Categories:
    """Return the factor with contrasts whose columns sum to zero."""
    matrix = factor.contrast.matrix(factor.levels)
    if matrix.shape[1] == len(factor.levels) - 1:
        return replace(factor, contrast=named_contrast("sum"))
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix  # Fewer contrasts: the same ones, centred.
    return replace(factor, contrast=Contrast("custom", custom=matrix - matrix.mean(axis=0)))


def _values_of_number(fit: Fit, text: str) -> Array:
    """Return a numeric variable's values: on the fitted rows, or without them along the range of its one column."""
    design = fit.design
    if fit.has_rows:
        return design.encode(fit.frame().variables, [text])[text][positive(fit.frame())]
    node = design.terms.variables[text]
    names = list(design.templates.keys() & names_in(node))
    column = fit.data_summary.columns[names[0]] if len(names) == 1 else None
    if column is None or len(column.total) != 1 or column.low > column.high:
        return np.empty((0, 1))
    template = design.templates[names[0]]
    assert isinstance(template, Numbers)
    along = {names[0]: replace(template, values=np.linspace(column.low, column.high, 101))}
    with warnings.catch_warnings(action="ignore"):  # These points are not the user's.
        value = Scope(dict(along), 101, design.specification.env, design.learned, Stage.NEW).variable(node)
    return design.encode({text: value}, [text])[text]


def warn_if_tested_at_zero(fit: Fit) -> None:
    """Warn where type 3 tests a term at the zero of an interacting number, and zero is outside that number's range."""
    design = fit.design
    terms = dict(zip(design.terms.labels, map(set, design.terms.terms)))
    numbers = [text for text in design.variables if text not in design.factors]
    for number in numbers:
        partners = [term - {number} for term in terms.values() if number in term]
        tested = [name for name, term in terms.items() if any(term <= others for others in partners)]
        if not tested:
            continue
        values = _values_of_number(fit, number)
        if not len(values):
            continue
        low = values.min(axis=0)
        high = values.max(axis=0)
        if np.any(np.maximum(low, -high) > 1e-10 * (high - low)):  # A spline's zero may be off by rounding error.
            warn(
                f"Type III tests {first_few(tested)} where {number} is 0, which is outside its range. "
                f"Subtract a typical value from {number}, such as its mean, or use type=2."
            )


def type_3_design(fit: Fit) -> Design:
    """Return the design in which each factor's effects sum to zero. Every type 3 test starts here."""
    design = fit.design
    if len(fit.aliased):
        raise DataError(f"Type III tests need every coefficient, but {_why_aliased(fit)}. Use type=2.")
    warn_if_tested_at_zero(fit)
    recoded = {text: _summing_to_zero(factor) for text, factor in design.factors.items()}
    return replace(design, variables=design.variables | recoded)


def type_3_coding(fit: Fit) -> tuple[Design, Recoding | None]:
    """Return the design of the type 3 tests, and the change from the fit's columns to it if there are any factors."""
    design = type_3_design(fit)
    if not design.factors:
        return design, None
    if (change := change_of_coding(fit.design, design)) is None:
        raise DataError(LACKS_MARGINS)
    return design, change


def type_3_change(fit: Fit) -> tuple[Design, Array]:
    """Return the design X₃ of the type 3 tests, and the matrix M for which X = X₃·M, and so β₃ = M·β."""
    design = type_3_design(fit)
    back: Array | None = np.eye(fit.solution.predictors)
    if design.factors and design.absorbed:
        back = change_within(design, fit.design)
    elif design.factors:
        change = change_of_coding(design, fit.design)
        back = None if change is None else change.matrix
    if back is None:
        raise DataError(LACKS_MARGINS)
    return design, back


def _type_3_coefficients(fit: LeastSquaresFit) -> tuple[Design, Array, Array]:
    """Return the design of the type 3 tests, with its coefficients and their covariance factor."""
    solution = fit.solution
    if fit.design.absorbed and fit.design.factors:
        design, back = type_3_change(fit)
        return design, matmul(back, solution.coef), matmul(back, solution.covariance_factor)
    design, change = type_3_coding(fit)
    if change is not None:
        solution = solve(solution.triangle.recoded(change, solution.intercept), "qr", 0.0)
        if solution.rank < solution.predictors:
            raise DataError("Type III tests need every coefficient, but sum contrasts leave one aliased. Use type=2.")
    return design, solution.coef, solution.covariance_factor


def _type_3_effects(fit: LeastSquaresFit) -> dict[str, Array]:
    """Return each term's effects T⁻ᵀb, where its coefficients b have the covariance σ²TᵀT. So SS = bᵀ(TᵀT)⁻¹b."""
    design, coef, factor = _type_3_coefficients(fit)
    effects = {}
    for term in np.unique(design.assign):
        columns = design.assign == term
        name = design.terms.labels[term - 1] if term else "(Intercept)"
        effects[name] = solve_triangle(triangulate(factor[columns].T), coef[columns], transpose=True)
    return effects


def _why_aliased(fit: Fit) -> str:
    """Return the cause of aliasing for an error message: empty cells if there are any, or else the columns."""
    design = fit.design
    sets = {tuple(text for text in term if text in design.factors) for term in design.terms.terms}
    for factors in sorted((term for term in sets if len(term) > 1), key=lambda term: (len(term), term)):
        if empty := _empty_cells(fit, factors):
            return f"these cells of {':'.join(factors)} are empty: {first_few(empty, 20)}"
    return f"these are aliased: {first_few(design.names[j] for j in fit.aliased)}"


def _empty_cells(fit: Fit, factors: tuple[str, ...]) -> list[str]:
    """Return the combinations of levels with no rows. Without the rows, they are the indicator columns of norm 0."""
    design = fit.design
    cells: Design = design.with_terms(replace(design.terms, terms=(factors,), intercept=False))
    names = np.array(crossed([design.factors[text].levels for text in factors]))
    if fit.has_rows:
        frame = fit.frame()
        codes = cells.encode(frame.variables)
        shape = [len(design.factors[text].levels) for text in factors]
        places = np.ravel_multi_index([codes[text] for text in factors], shape, order="F")
        return names[np.bincount(places, frame.weights, len(names)) == 0].tolist()
    change = None if design.absorbed else change_of_coding(design, cells)
    column_norms = np.ones(len(names)) if change is None else norms(matmul(fit.solution.r, change.matrix))
    return names[column_norms < 1e-7 * column_norms.max()].tolist()


def type_number(kind: int | str) -> int:
    """Return the type of a table as 1, 2 or 3, however it was spelt."""
    return int(kind) if str(kind).isdigit() else len(str(kind))  # "III" is 3.


def term_effects(fit: LeastSquaresFit, kind: int | str) -> dict[str, Array]:
    """Return each term's effects, whose squares add up to its sum of squares of this type."""
    return (_type_1_effects, _type_2_effects, _type_3_effects)[type_number(kind) - 1](fit)


def anova(fit: LeastSquaresFit, kind: int | str, test: str | None) -> AnovaTable:
    """Return the table of type `kind`. Each term has F = (SS / df) / σ², where SS = Σ effects²."""
    number = type_number(kind)
    effects = term_effects(fit, kind)
    title = TITLE if number == 1 else Title(f"Anova Table (Type {'I' * number} tests)")
    if fit.is_multivariate and test != "F":
        return AnovaTable(multivariate.by_term(fit, effects, test or "Pillai"), [title, ""], absorbed_notes(fit))
    refuse_test(test)
    warn_if_perfect(fit)

    if number == 1:
        effects.pop("(Intercept)", None)  # Only MANOVA tests it.
    df = np.array([*map(len, effects.values()), fit.df_residual])
    rows = [*effects, "Residuals"]
    term_norms = [norms(term) if len(term) else np.full(term.shape[1], np.nan) for term in effects.values()]
    columns = f_columns(df, np.array([*term_norms, fit.residual_lengths]), fit.df_residual)
    undefined = None
    if number > 1:
        columns = {name: columns[name] for name in ("Sum Sq", "Df", "F value", "Pr(>F)")}
    else:
        undefined = np.ones((len(rows), len(columns)), bool)
        undefined[-1, 3:] = False
    return table_of_tests(fit, columns, rows, [title, ""], absorbed_notes(fit), undefined=undefined)


def refuse_test(test: str | None) -> None:
    """Raise an error if a multivariate test is asked of a fit with one response."""
    if test not in (None, "F"):
        raise LmpyError(f"test={test!r} is not for one response, whose test is F.")
