"""Wald tests, which need only a fit's coefficients and a covariance. They test terms and fits when that is robust.

With a covariance V, the statistic for some coefficients b is W = bᵀV⁻¹b. Type 3 has F = W / df for the term's own
coefficients. Type 2 takes W for the term together with the terms that contain it, less W for those alone. With the
classical V, these are the usual F tests of least squares. Where the df are infinite, W itself is a χ².

>>> import numpy as np
>>> from lmpy import datasets, lm
>>> fit = lm("mpg ~ wt + hp", datasets.load("mtcars"))
>>> table = wald_anova(fit._fit, 2, None, fit._covariance("HC3")).table
>>> np.allclose(table["F"][:2], fit.tidy(vcov="HC3")["statistic"][1:] ** 2)
True
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms
from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import Covariance
from lmpy.fit.fit import Fit
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.coefficients import diverges, refuse_diverging
from lmpy.inference.distributions import f_p_value
from lmpy.inference.estimates import coefficient_factor
from lmpy.report.layout import Title
from lmpy.variance import by_term
from lmpy.variance.by_response import table_of_tests


def only_columns(fit: Fit, columns: Array) -> Array:
    """Return L, on the coefficients that are not aliased, for the hypothesis that these columns of X are enough."""
    solution = fit.solution
    others = np.setdiff1d(np.arange(solution.predictors), columns)
    if not len(fit.aliased):
        return np.eye(solution.predictors)[others]
    refuse_diverging(fit, "With aliased columns, a Wald test of a term")
    if not len(columns):
        return np.eye(solution.rank)[np.isin(solution.kept, others)]
    # An aliased column may stand in for a kept one, so find the directions of R that the columns do not reach.
    r = solution.r
    number = len(solution.effects_after(columns, others))
    lengths = norms(r[:, columns])
    directions = scipy.linalg.svd(r[:, columns] / np.where(lengths > 0, lengths, 1.0))[0]
    return matmul(directions[:, solution.rank - number :].T, r[:, solution.kept])


def _type_2_hypotheses(fit: Fit) -> Iterator[tuple[str, Array, Array]]:
    """Yield each term's name, its L together with the terms that contain it, and the L of those alone."""
    for term, name in enumerate(fit.design.terms.labels):
        before = by_term.not_containing(fit.design, term)
        yield name, only_columns(fit, before), only_columns(fit, np.union1d(before, fit.design.columns_of(term)))


def _type_3_hypotheses(fit: Fit) -> Iterator[tuple[str, Array, Array]]:
    """Yield each term's name, the L of its coefficients when effects sum to zero, and an L with no rows."""
    design, back = by_term.type_3_change(fit)
    for term in np.unique(design.assign):
        yield ("(Intercept)", *design.terms.labels)[term], back[design.assign == term], back[:0]


class Restrictions(NamedTuple):
    """What a hypothesis says is zero: the values Lβ, with a column for each response, and their factor L·R⁻¹."""

    values: Array
    factor: Array

    @classmethod
    def of(cls, fit: Fit, matrix: Array) -> "Restrictions":
        """Return the restrictions Lβ = 0, for a matrix L on the coefficients that are not aliased."""
        if diverges(fit):
            return cls(*fit.evaluate(matrix))
        return cls(matmul(matrix, fit.solution.coef), matmul(matrix, fit.solution.covariance_factor))

    def statistics(self, covariance: Covariance) -> Array:
        """Return W = (Lβ)ᵀ·Var(Lβ)⁻¹·Lβ for each response."""
        if not len(self.values):
            return np.zeros(self.values.shape[1])
        if self.values.shape[1] > 1:
            return covariance.quadratic_forms(self.values, self.factor)
        return np.array([covariance.quadratic_form(self.values[:, 0], self.factor)])


class WaldTest(NamedTuple):
    """F and its p-value for each response, the two df of F, and a note if the covariance allows no test."""

    f: Array
    p_value: Array
    df: int
    denominator_df: float
    notes: list[str]


def no_test(fit: Fit) -> WaldTest:
    """Return what stands in a row of a table that has no test."""
    blank = np.full(len(fit.design.responses), np.nan)
    return WaldTest(blank, blank, 0, np.nan, [])


def wald_test(
    fit: Fit, name: str, tested: Restrictions, covariance: Covariance, given: Restrictions | None = None
) -> WaldTest:
    """Test some restrictions on a fit, or what they add to the `given` ones, which they must imply."""
    given = given or Restrictions(tested.values[:0], tested.factor[:0])
    df = len(tested.values) - len(given.values)
    if not df:
        return no_test(fit)
    if diverges(fit) and not np.isfinite(tested.values).all():
        return no_test(fit)._replace(df=df, notes=[f"{name} has no Wald test, because of separation."])
    f = np.maximum(tested.statistics(covariance) - given.statistics(covariance), 0.0) / df
    _warn_of_support(fit, name, tested.factor, covariance)
    denominator_df = _denominator_df(fit, tested.factor, given.factor, covariance)
    notes = [f"{name} has no test: {covariance.why_untestable(len(tested.values))}"] if np.isnan(f).any() else []
    return WaldTest(f, f_p_value(f, df, denominator_df), df, denominator_df, notes)


def _are_set_to_zero(coefficients: Array, tested: Array) -> Array:
    """Return whether each coefficient is a combination of the restrictions, given the covariance factors of both."""
    within = norms(matmul(coefficients, np.linalg.qr(tested.T)[0]), axis=1)
    return within > (1 - 1e-9) * norms(coefficients, axis=1)


def _warn_of_support(fit: Fit, name: str, tested: Array, covariance: Covariance) -> None:
    """Warn once if one cluster or few inform any of the restrictions, or any coefficient that they set to zero."""
    support = covariance.support
    coefficients = coefficient_factor(fit)
    is_tested = _are_set_to_zero(coefficients, tested)
    if support.dummies and (name == "(Intercept)" or is_tested[list(support.dummies)].any()):
        return  # Nobody expects a test of the clusters' own dummies, and the table's note explains it.
    estimates = np.vstack([tested, coefficients[is_tested]])
    on_one = support.rests_on_one(estimates).any()
    on_few = support.rests_on_few(estimates).any() or is_tested[list(support.few)].any()
    support.warn_of(np.array([on_one]), np.array([on_few and not on_one]), [name])


def _denominator_df(fit: Fit, tested: Array, given: Array, covariance: Covariance) -> float:
    """Return the denominator df for the restrictions that `tested` adds to `given`, from their covariance factors."""
    added = tested
    if len(given):
        basis = np.linalg.qr(tested.T)[0]
        added = matmul(basis, np.linalg.qr(matmul(basis.T, given.T), "complete")[0][:, len(given) :]).T
    saved = covariance.of_coefficients()
    if len(added) == 1 and saved is not covariance:  # A loaded fit knows more of its coefficients.
        coefficients = coefficient_factor(fit)
        is_tested = _are_set_to_zero(coefficients, added)
        if is_tested.any():
            return float(saved.degrees_of_freedom(coefficients)[is_tested.argmax()])
    return float(covariance.joint_df(added))


def term_tests(fit: Fit, number: int, covariance: Covariance) -> dict[str, WaldTest]:
    """Return each term's test of type 2 or 3, by the term's name."""
    hypotheses = _type_2_hypotheses(fit) if number == 2 else _type_3_hypotheses(fit)
    return {
        name: wald_test(fit, name, Restrictions.of(fit, together), covariance, Restrictions.of(fit, containing))
        for name, together, containing in hypotheses
    }


def wald_columns(fit: Fit, tests: Sequence[WaldTest], covariance: Covariance, name: str = "F") -> dict[str, Array]:
    """Return the statistics and the p-values, with a row for each test. They are of χ² if the df are infinite."""
    shape = len(tests), len(fit.design.responses)
    f = np.reshape([test.f for test in tests], shape)
    p_values = np.reshape([test.p_value for test in tests], shape)
    if np.isinf(covariance.df):
        return {"Chisq": f * np.array([test.df for test in tests])[:, None], "Pr(>Chisq)": p_values}
    return {name: f, "Pr(>F)": p_values}


def wald_note(fit: Fit) -> str:
    """Return the note for a table that has sums of squares or deviances beside its Wald tests."""
    if fit.deviance_is_rss:
        return "Each F is a Wald test with the larger model's covariance, and not a ratio of sums of squares."
    return "Each test is a Wald test with the larger model's covariance, and does not come from the deviances."


def refuse_sequential(covariance: Covariance) -> None:
    """Raise an error unless the covariance is the classical one, which alone has a sequential table."""
    if covariance.is_robust:
        raise LmpyError(
            "Sequential (type 1) tests split a sum of squares or a deviance, so they cannot use a robust or clustered "
            'covariance. Use anova(type=2) or anova(type=3) for Wald tests with it, or pass vcov="iid" for the '
            "classical table."
        )


def refuse_multivariate(fit: Fit, test: str | None) -> None:
    """Raise an error unless the test is F, which is the only one that has a robust form."""
    if fit.is_multivariate and test != "F":
        raise LmpyError(
            'The multivariate tests cannot use a robust or clustered covariance. Pass test="F" to test each response '
            'with it, or vcov="iid" for the classical tests.'
        )
    by_term.refuse_test(test)


def wald_anova(fit: Fit, kind: int | str, test: str | None, covariance: Covariance) -> AnovaTable:
    """Return the table of type 2 or 3, which has a Wald test of each term and no sums of squares."""
    number = by_term.type_number(kind)
    if number == 1:
        refuse_sequential(covariance)
        raise LmpyError("Wald tests are not sequential. Use anova(type=2) or anova(type=3).")
    refuse_multivariate(fit, test)

    tests = term_tests(fit, number, covariance)
    rows = list(tests)
    made = list(tests.values())
    df: list[float] = [wald.df for wald in made]
    if np.isfinite(covariance.df):
        rows.append("Residuals")
        df.append(covariance.df)
        made.append(no_test(fit))
    columns = {"Df": np.array(df)[:, None]} | wald_columns(fit, made, covariance)
    heading = [Title(f"Anova Table (Type {'I' * number} Wald tests)"), ""]
    notes = [*by_term.absorbed_notes(fit), *covariance.notes, *(note for wald in made for note in wald.notes)]
    return table_of_tests(fit, columns, rows, heading, notes)
