"""Correct digits, against NIST's certified values and against exact arithmetic."""

import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from lmpy import datasets, lm

from ..support import LONGLEY, correct_digits, errors_of


def _powers(degree):
    return "y ~ x0" + "".join(f" + I(x0^{k})" for k in range(2, degree + 1))


def _nist(external, name):
    lines = (external / f"nist/{name}.dat").read_text().splitlines()
    return "\n".join(lines[:60]), np.loadtxt(lines[60:])


def _exact_coefficients(x, y):
    """Gauss-Jordan elimination on the normal equations, in fractions."""
    both = np.vectorize(Fraction)(np.column_stack([x, y]).astype(object))
    rows = both[:, :-1].T @ both
    for j in range(len(rows)):
        rows[j] /= rows[j, j]
        for i in set(range(len(rows))) - {j}:
            rows[i] -= rows[i, j] * rows[j]
    return rows[:, -1].astype(float)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        *[("Norris", _powers(1)), ("Pontius", _powers(2)), ("Longley", "y ~ .")],
        *[("NoInt1", "y ~ x0 - 1"), ("NoInt2", "y ~ x0 - 1")],
        *((f"Wampler{i}", _powers(5)) for i in range(1, 6)),
    ],
)
def test_nist_regressions(external, name, formula):
    head, rows = _nist(external, name)
    coef, errors = np.array(re.findall(r"(?m)^ +B\d+ +(\S+) +(\S+)", head), float).T
    fit = lm(formula, pd.DataFrame(rows, columns=["y", *(f"x{j}" for j in range(rows.shape[1] - 1))]))
    assert correct_digits(fit.coef, coef) >= 12
    assert correct_digits(errors_of(fit), errors) >= 12


def test_filip_is_as_good_as_exact_arithmetic_on_the_same_doubles(external):
    y, x = _nist(external, "Filip")[1].T
    fit = lm(_powers(10), {"y": y, "x0": x}, tol=1e-10)
    assert correct_digits(fit.coef, _exact_coefficients(fit.model_matrix(), y)) >= 12


@pytest.mark.parametrize("name", ["SiRstv", "AtmWtAg", "SmLs01", "SmLs04", "SmLs07", "SmLs09"])
def test_nist_anovas_lose_only_what_the_decimal_data_lose(external, name):
    head, rows = _nist(external, name)
    group, y = rows.T
    f = lm("y ~ factor(group)", {"y": y, "group": group}).anova().table["F value"].iloc[0]
    held_by_the_data = -np.log10(np.spacing(y.max()) / y.std())
    assert correct_digits(f, float(re.search(r"(?m)^Between.* (\S+)\s*$", head)[1])) >= min(13, held_by_the_data - 0.5)


def test_longley_keeps_thirteen_digits():
    assert correct_digits(lm("Employed ~ .", datasets.load("longley")).coef, LONGLEY) >= 13


@pytest.mark.parametrize("origin", [0, 10, 1000])
def test_a_raw_polynomial_equals_exact_arithmetic(origin):
    rng = np.random.default_rng(0)
    data = {"x0": origin + rng.uniform(0, 20, 30), "y": rng.normal(size=30)}
    fit = lm(_powers(4), data, tol=1e-12)
    assert correct_digits(fit.coef, _exact_coefficients(fit.model_matrix(), data["y"])) >= 13
