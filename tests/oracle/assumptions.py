"""The tests of a fit's assumptions. R's are asked of the model that `scaled` in answer.R makes, with no weights."""

import random
from dataclasses import replace

import numpy as np

import lmpy

from . import scales
from .case import Question, unless


def _test(code, ask, refusal=None):
    """The statistic, the df and the p-value. `refusal` is in lmpy's error where R finds nothing to test."""

    def numbers(fit, data):
        try:
            test = ask(fit, data)
        except lmpy.LmpyError as error:
            if refusal and refusal in str(error):
                return [np.nan]
            raise
        return [test.statistic, *test.df, test.p_value]

    return Question(f"test_numbers({code})", numbers, scale=scales.statistic_and_tail)


def _equal_variance(fit, rng):
    studentize, center = rng.random() < 0.5, rng.choice(["median", "mean"])
    asked = [
        _test(
            f"breusch_pagan(fit, {str(studentize).upper()})",
            lambda fit, _: lmpy.bptest(fit, studentize=studentize),
            "this model has none",
        )
    ]
    variables = {variable for term in fit.term_labels for variable in term.split(":")}
    if variables and variables <= {*fit.xlevels, "l"}:
        asked.append(
            _test(f"levene(fit, {center})", lambda fit, _: lmpy.levene_test(fit, center=center), "levene_test() ")
        )
    return asked


def _serial_correlation(fit, rng):
    alternative, kind = rng.choice(["greater", "two.sided", "less"]), rng.choice(["Chisq", "F"])
    order, exact = rng.randint(1, min(4, fit.df_residual - 1)), rng.random() < 0.7 and fit.nobs < 100
    durbin_watson = _test(
        f"durbin_watson(fit, '{alternative}', {str(exact).upper()})",
        lambda fit, _: lmpy.dwtest(fit, alternative=alternative, exact=exact),
    )
    return [
        *unless({"lmtest has no p-value for so few rows": fit.nobs < 5}, durbin_watson),
        _test(f"breusch_godfrey(fit, {order}, '{kind}')", lambda fit, _: lmpy.bgtest(fit, order, type=kind)),
    ]


def _box_cox(case):
    """Of the response's size, since few generated responses are positive."""
    response, terms = case.formula.split("~")

    def ask(*_):
        try:
            power = lmpy.boxcox(replace(case, formula=f"abs({response}) ~ {terms}").fit(), level=0.9)
        except lmpy.DataError as error:
            if "still rising" in str(error) or "positive response" in str(error):
                return [np.nan]
            raise
        return [power.best, *power.interval, *power.tests["LRT"], power.profile[0.5]]

    return Question("box_cox(fit, 0.9)", ask, scale=scales.best_power)


def questions(case, fit):
    """Each test once, with options that are drawn by the name of the case."""
    if fit.df_residual < 3:
        return []
    rng = random.Random(case.name)
    power = rng.choice([2, 3])

    sizes = np.sort(np.abs(fit.rstudent().dropna()))[-3:]
    is_tied = np.any(np.diff(sizes) < 1e-9 * sizes[1:])

    def outliers(fit, _):
        return lmpy.outlier_test(fit, cutoff=0.5).table

    return [
        *_equal_variance(fit, rng),
        *_serial_correlation(fit, rng),
        _test(
            f"reset_by_anova(fit, 2:{power})", lambda fit, _: lmpy.resettest(fit, range(2, power + 1)), "resettest() "
        ),
        _test("shapiro.test(resid(scaled(fit))[is_free(fit)])", lambda fit, _: lmpy.shapiro_test(fit)),
        *unless(
            {"two rows are equally far out": is_tied}, Question("outliers(fit, 0.5)", outliers, scale=scales.outliers)
        ),
        _box_cox(case),
    ]
