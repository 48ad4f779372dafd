"""Tests of linear hypotheses Lβ = c, written as text or as a matrix, and the overall test of a fit.

In text, a coefficient is named as it prints, so `"factor(cyl)6 = 2 * wt"` works with no quoting.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms, triangulate
from lmpy.common.errors import DataError, LmpyError, did_you_mean, first_few, warn
from lmpy.common.numerals import format_number
from lmpy.covariance.covariance import Covariance
from lmpy.covariance.support import warn_of_few
from lmpy.data.labels import labels
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Call, Chain, Literal, Name, Node, quote
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.coefficients import diverges
from lmpy.inference.distributions import f_columns
from lmpy.inference.estimates import Estimates, FStatistic, coefficient_factor
from lmpy.report.layout import Title, wrap_code


def _linear_form(node: Node, names: Sequence[str]) -> Array:
    """Return the multiple of each coefficient in an expression, and last its constant."""
    form = np.zeros(len(names) + 1)
    if isinstance(node, Literal) and isinstance(node.value, int | float) and np.isfinite(node.value):
        form[-1] = node.value
        return form
    if isinstance(node, Name) and names.count(node.name) == 1:
        form[names.index(node.name)] = 1.0
        return form
    if isinstance(node, Call) and node.function in ("(", "+", "-"):
        return (-1 if node.function == "-" else 1) * _linear_form(node.children[0], names)
    if not isinstance(node, Chain) or node.operators[0] not in ("+", "-", "*", "/"):
        text = node.span.typed.replace("`", "")
        if text in names:
            raise node.span.error(f"Several coefficients are named {text!r}. Pass a matrix.")
        hint = did_you_mean(text, names) or f" The coefficients are {first_few(names, 12)}."
        raise node.span.error(f"There is no coefficient named {text!r}.{hint}")
    form = _linear_form(node.children[0], names)
    for operator, operand in zip(node.operators, node.children[1:]):
        other = _linear_form(operand, names)
        if operator in "+-":
            form = form + other if operator == "+" else form - other
        elif not other[:-1].any() and (operator == "*" or other[-1]):
            form = form * other[-1] if operator == "*" else form / other[-1]
        elif operator == "*" and not form[:-1].any():
            form = other * form[-1]
        else:
            raise node.span.error("A hypothesis must be linear: multiply and divide only by numbers.")
    return form


def _equations(text: str, names: Sequence[str]) -> list[Array]:
    """Return the linear forms that the text sets to zero. `a = b = 0` has two, and `a` alone means `a = 0`."""
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    sides = [""]
    for i, piece in enumerate(re.split(rf"(?<![\w.])({longest_first})(?![\w.:(])", text)):
        if i % 2:
            implied = " * " if re.search(r"[\d.]\s+$", sides[-1]) else ""  # As in "2 wt".
            sides[-1] += implied + quote(piece, "`")
        else:
            if "," in piece and "(" not in piece:
                raise LmpyError("Give several hypotheses as a list, as in ['x = 0', 'z = 1'].")
            first, *rest = re.split("==?", piece.replace("`", ""))
            sides[-1:] = [sides[-1] + first, *rest]
    forms = [_linear_form(parse(side.strip()), names) for side in (sides if len(sides) > 1 else [*sides, "0"])]
    return [left - right for left, right in pairwise(forms)]


def _restrictions(hypothesis: Any, rhs: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """Return the L and c of Lβ = c, from equations in text or from a matrix and its right side."""
    texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
        if rhs is not None:
            raise LmpyError("With a hypothesis in text, write its right side there too, as in 'x = 1'.")
        forms = np.array([form for text in texts for form in _equations(text, names)])
        return forms[:, :-1], 0.0 - forms[:, -1]
    if isinstance(hypothesis, pd.Series):
        hypothesis = hypothesis.to_frame().T
    if isinstance(hypothesis, pd.DataFrame) and not isinstance(hypothesis.columns, pd.RangeIndex):
        unknown = [name for name in hypothesis.columns if name not in names]
        if unknown:
            raise LmpyError(f"There is no coefficient named {first_few(unknown)}.")
        hypothesis = hypothesis.reindex(columns=list(names), fill_value=0.0)
    try:
        matrix = np.atleast_2d(np.asarray(hypothesis, float))
        values = np.zeros(len(matrix)) if rhs is None else np.asarray(rhs, float).ravel()
    except (TypeError, ValueError, OverflowError):
        raise LmpyError("A hypothesis is text such as 'x = 0', a list of those, or numbers, as rhs is.") from None
    if matrix.shape[1:] != (len(names),) or len(values) not in (1, len(matrix)) or not len(matrix):
        raise LmpyError(f"The matrix needs a column for each of the {len(names)} coefficients, and rhs a value a row.")
    if not (np.isfinite(matrix).all() and np.isfinite(values).all()):
        raise LmpyError("The hypothesis must be finite numbers.")
    return matrix, np.broadcast_to(values, len(matrix))


def _describe(row: Array, value: float, names: Sequence[str]) -> str:
    """Return one row of Lβ = c as an equation in text."""
    text = ""
    for multiple, name in zip(row, names):
        if multiple:
            size = "" if abs(multiple) == 1 else format_number(abs(multiple)) + " "
            text += f" {'-' if multiple < 0 else '+'} {size}{name}"
    return f"{text.removeprefix(' + ').strip() or '0'} = {format_number(value)}"


def _refuse_untestable(fit: Fit, values: Array, factor: Array, equations: list[str]) -> None:
    """Raise an error if an equation cannot be estimated, or adds nothing to those before it."""
    unknown = ~np.isfinite(values)
    if unknown.any() and diverges(fit):
        raise DataError(
            f"The fit has separation, and no Wald test of {first_few(np.array(equations)[unknown].tolist())}. "
            "Use drop1(), or compare the fit with a smaller one in anova()."
        )
    if unknown.any():
        advice = "fit.alias() shows which coefficients can be estimated only together."
        if fit.design.absorbed:
            advice = "The absorbed factors and the earlier columns determine those whose coefficients are NaN."
        raise DataError(
            f"The fit is rank-deficient, and cannot test {first_few(np.array(equations)[unknown].tolist())}. {advice}"
        )
    repeated = triangulate(factor.T).diagonal() <= 1e-12 * norms(factor, axis=1)
    if repeated.any():
        raise LmpyError(f"{equations[int(repeated.argmax())]!r} repeats or contradicts the rest. Leave it out.")


def _comparison(fit: Fit, test: FStatistic, covariance: Covariance) -> pd.DataFrame:
    """Return the test as R shows it, with a row for the restricted model and a row for the fit."""
    extra = test.value * test.numdf * fit.sigma * fit.sigma
    df = test.dendf if np.isfinite(test.dendf) else fit.df_residual
    columns = {
        "Res.Df": [df + test.numdf, df],
        "RSS": [fit.deviances[0] + extra, fit.deviances[0]],
        "Df": [np.nan, test.numdf],
        "Sum of Sq": [np.nan, extra],
        **f_columns([np.nan, test.value], test.numdf, test.dendf),
    }
    if covariance.is_robust or not fit.deviance_is_rss:
        del columns["RSS"], columns["Sum of Sq"]
    return pd.DataFrame(columns, labels(["1", "2"]))


def linear_hypothesis(fit: Fit, hypothesis: Any, rhs: Any, covariance: Covariance) -> AnovaTable:
    """Return the Wald test of Lβ = c. Classically it is the F test of the fit against the one restricted so."""
    names = list(fit.univariate("linear_hypothesis()").shown_names)
    matrix, values = _restrictions(hypothesis, rhs, names)
    equations = [_describe(row, value, names) for row, value in zip(matrix, values)]
    matrix = matrix[:, np.argsort(np.arange(len(names))[fit.design.order])]  # Into the order of X.
    estimates = Estimates.of(fit, covariance, matrix, -values, equations)
    factor = np.asarray(estimates.factor)
    _refuse_untestable(fit, estimates.value, factor, equations)

    test = Estimates.wald_test(estimates.value, factor, covariance)
    if covariance.is_robust and np.isnan(test.value) and not covariance.support.rests_on_one(factor).any():
        warn(f"There is no F test, since {covariance.why_untestable(test.numdf)}. Test fewer at a time.")
    heading = ["", Title("Linear hypothesis test:"), *equations, ""]
    heading += ["Model 1: restricted model", f"Model 2: {wrap_code(fit.design.terms.text)}", ""]
    if covariance.notes:
        heading += [*covariance.notes, ""]
    return AnovaTable(_comparison(fit, test, covariance), heading)


def overall_test(fit: Fit, covariance: Covariance) -> FStatistic | None:
    """Test that every coefficient but the intercept and any absorbed effects is zero. Return None if there is none."""
    values, factor = fit.solution.overall
    if not len(values):
        return None
    f = covariance.quadratic_form(values.ravel(), factor) / len(values)
    return FStatistic(f, len(values), overall_df(fit, covariance))


def overall_df(fit: Fit, covariance: Covariance) -> float:
    """Return the denominator df of the overall test, which for a single slope are those of its t test."""
    factor = fit.solution.overall[1]
    saved = covariance.of_coefficients()
    if len(factor) == 1 and saved is not covariance:  # A loaded fit has CR2's df only for its coefficients.
        is_slope = np.arange(fit.solution.predictors)[fit.design.order] == fit.solution.kept[-1]
        return float(saved.degrees_of_freedom(coefficient_factor(fit))[is_slope][0])
    return covariance.joint_df(factor)


def check_overall_test(fit: Fit, covariance: Covariance, beside_coefficients: bool) -> None:
    """Warn if few clusters inform the overall test, unless the coefficients beside it have given that warning."""
    support = covariance.support
    if not support.can_be_few:
        return
    few = support.few_coefficients(coefficient_factor(fit))
    factor = fit.solution.overall[1]
    if (beside_coefficients and few.any()) or support.rests_on_one(factor).any():
        return
    is_tested = fit.design.assign[fit.design.order] > 0
    if few[is_tested].any() or support.rests_on_few(factor).any():
        warn_of_few("the overall F test")
