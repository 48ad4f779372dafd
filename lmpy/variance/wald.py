"""A Wald test of each term, for an analysis of variance with a robust covariance.

With a covariance V, the statistic for some coefficients b is W = bᵀV⁻¹b. Type 3 has F = W / df for the term's own
coefficients. Type 2 takes W for the term together with the terms that contain it, less W for those alone. With the
classical V, these are the usual F tests.

>>> import numpy as np
>>> from lmpy import datasets, lm
>>> fit = lm("mpg ~ wt + hp", datasets.load("mtcars"))
>>> table = wald_anova(fit._fit, 2, None, fit._covariance("HC3")).table
>>> np.allclose(table["F"][:2], fit.tidy(vcov="HC3")["statistic"][1:] ** 2)
True
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy.linalg

from lmpy.columns.labels import labels
from lmpy.design.margins import change_within
from lmpy.design.recode import change_of_coding
from lmpy.errors import DataError, LmpyError
from lmpy.fit.fit import Fit
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.covariance import Covariance
from lmpy.inference.distributions import f_p_value
from lmpy.inference.summary import warn_if_perfect
from lmpy.linalg.blas import Array, matmul, norms
from lmpy.report.layout import Title, wrap_code
from lmpy.variance import by_term
from lmpy.variance.by_response import ResponseTests, long_table


def _only(fit: Fit, columns: Array) -> Array:
    """L, on the kept coefficients, for the hypothesis that these columns of X are enough."""
    solution = fit.solution
    others = np.setdiff1d(np.arange(solution.predictors), columns)
    if solution.rank == solution.predictors or not len(columns):
        return np.eye(solution.rank)[np.isin(solution.kept, others)]
    # An aliased column may stand in for a kept one, so find the directions of R that the columns do not reach.
    r, number = solution.r, len(solution.effects_after(columns, others))
    lengths = norms(r[:, columns])
    directions = scipy.linalg.svd(r[:, columns] / np.where(lengths > 0, lengths, 1.0))[0]
    return matmul(directions[:, solution.rank - number :].T, r[:, solution.kept])


def _type_2_hypotheses(fit: Fit) -> Iterator[tuple[str, Array, Array]]:
    """Each term's name, its L with the terms that contain it, and the L of those alone."""
    for term, name in enumerate(fit.design.terms.labels):
        before = by_term.not_containing(fit.design, term)
        yield name, _only(fit, before), _only(fit, np.union1d(before, fit.design.columns_of(term)))


def _type_3_hypotheses(fit: Fit) -> Iterator[tuple[str, Array, Array]]:
    """The same, where X = X₃·back for the design X₃ whose effects sum to zero, so that β₃ = back·β."""
    design = by_term.type_3_design(fit)
    back: Array | None = np.eye(fit.solution.rank)
    if design.factors and design.absorbed:
        back = change_within(design, fit.design)
    elif design.factors:
        back = None if (change := change_of_coding(design, fit.design)) is None else change.matrix
    if back is None:
        raise DataError(by_term.LACKS_MARGINS)
    for term in np.unique(design.assign):
        yield ("(Intercept)", *design.terms.labels)[term], back[design.assign == term], back[:0]


def _statistics(fit: Fit, covariance: Covariance, hypothesis: Array) -> Array:
    """W = (Lβ)ᵀ·Var(Lβ)⁻¹·Lβ for each response."""
    if not len(hypothesis):
        return np.zeros(len(fit.design.responses))
    values, factor = matmul(hypothesis, fit.solution.coef), matmul(hypothesis, fit.solution.covariance_factor)
    if fit.is_multivariate:
        return covariance.quadratic_forms(values, factor)
    return np.array([covariance.quadratic_form(values[:, 0], factor)])


def wald_anova(fit: Fit, kind: int | str, test: str | None, covariance: Covariance) -> AnovaTable:
    """The table of type `kind`. It has no sums of squares, unless the covariance is the classical one."""
    if type(covariance) is Covariance:
        return by_term.anova(fit, kind, test)
    if (number := by_term.type_number(kind)) == 1:
        raise LmpyError("Type 1 tests split a sum of squares, so they take no vcov= or cluster=. Use type=2 or type=3.")
    if fit.is_multivariate and test != "F":
        raise LmpyError('The multivariate tests take no vcov= or cluster=. Pass test="F" to test each response.')
    by_term.refuse_test(test)
    warn_if_perfect(fit)

    rows, df, f, notes = [], [], [], [*covariance.notes]
    for name, together, containing in (_type_2_hypotheses if number == 2 else _type_3_hypotheses)(fit):
        own = len(together) - len(containing)
        statistic = _statistics(fit, covariance, together) - _statistics(fit, covariance, containing)
        if own and np.isnan(statistic).any():
            notes.append(f"{name} has no test: {covariance.why_untestable(len(together))}")
        rows.append(name)
        df.append(own)
        f.append(np.maximum(statistic, 0.0) / (own or np.nan))
    rows.append("Residuals")
    numdf, values = np.array([*df, covariance.df])[:, None], np.array([*f, np.full(len(fit.design.responses), np.nan)])
    columns = {"Df": numdf, "F": values, "Pr(>F)": f_p_value(values, numdf, covariance.df)}
    heading, notes = [Title(f"Anova Table (Type {'I' * number} Wald tests)"), ""], by_term.absorbed_notes(fit) + notes
    if fit.is_multivariate:
        return ResponseTests(long_table(columns, fit.design.response_names, rows), heading, notes, _rows=len(rows))
    table = pd.DataFrame({name: column[:, 0] for name, column in columns.items()}, labels(rows))
    return AnovaTable(table, [*heading, f"Response: {wrap_code(fit.design.responses[0])}"], notes)


def refuse_sequential(covariance: Covariance) -> None:
    """Raise an error unless the covariance is the classical one, which alone has a sequential table."""
    if not is_classical(covariance):
        raise LmpyError(
            "Sequential (type 1) tests split a sum of squares, so they cannot use a robust or clustered covariance. "
            'Use anova(type=2) or anova(type=3) for Wald tests with it, or pass vcov="iid" for the classical table.'
        )


def is_classical(covariance: Covariance) -> bool:
    return type(covariance) is Covariance
