"""Variances that the data cannot tell apart."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, lmer
from lmpy.mixed.identification import gram_matrices
from lmpy.mixed.terms import Block

DATA = pd.DataFrame(itertools.product(range(12), range(6)), columns=["subject", "t"])
DATA["y"] = np.random.default_rng(2).normal(size=72) + np.sin(DATA.subject) * (1 + DATA.t)
DATA["arm"] = np.where(DATA.subject % 2, "T", "C")
DATA["treated"] = DATA.subject % 2
DATA["code"] = 100 - DATA.subject
DATA["row"] = range(72)
DATA["w"] = 10.0 ** (DATA.row % 5)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("fixed", [0, 3])
def test_the_gram_matrices_are_those_of_the_dense_patterns(fixed, is_weighted):
    rng = np.random.default_rng(0)
    classes = rng.integers(8, size=40)
    groupings = [(classes, 8, 2), (classes // 2, 4, 3), (rng.integers(5, size=40), 5, 2)]
    blocks = [Block(codes, levels, rng.normal(size=(40, width))) for codes, levels, width in groupings]
    q = np.linalg.qr(rng.normal(size=(40, fixed)))[0]
    residual = rng.random(40) if is_weighted else None
    patterns = []
    for codes, _, columns in blocks:
        for i, j in zip(*np.tril_indices(columns.shape[1])):
            half = np.outer(columns[:, i], columns[:, j]) * (codes[:, None] == codes)
            patterns.append(half if i == j else half + half.T)
    patterns = np.array([*patterns, np.diag(residual) if is_weighted else np.eye(40)])
    projection = np.eye(40) - q @ q.T
    for gram, dense in zip(gram_matrices(blocks, q, residual), [patterns, projection @ patterns @ projection]):
        assert_allclose(gram, np.einsum("aij,bij->ab", dense, dense), atol=1e-9)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-6, 0), (86400, 1.7e9)])
@pytest.mark.parametrize(
    ("terms", "subset", "message"),
    [
        ("arm + (1 | arm) + (1 | subject)", None, r"of \(1 \| arm\) cannot.*fixed effects"),
        ("treated + (1 | arm)", None, r"\(1 \| arm\).*fixed effects"),
        ("(1 | subject) + (t | subject)", None, r"\(1 \| subject\) and \(t \| subject\)"),
        ("(1 | subject) + (1 | code) + (1 | t)", None, r"of \(1 \| subject\) and \(1 \| code\) cannot"),
        ("(arm | subject)", None, r"\(arm \| subject\).*constant"),
        ("t + (t | subject)", "row %% 6 < 2", r"\(t \| subject\).*residual"),
        ("t + (1 | row)", None, r"\(1 \| row\).*residual"),
        ("(t + I(2 * t) | subject)", None, r"I\(2 \* t\) is zero or a combination"),
        ("(1 | arm)", "treated == 1", "arm has only one level"),
    ],
)
def test_what_is_not_identified_is_named(terms, subset, message, unit, origin, reml):
    with pytest.raises(DataError, match=message):
        lmer(f"y ~ {terms}", DATA.assign(t=origin + unit * DATA.t), subset=subset, reml=reml)


@pytest.mark.parametrize(
    ("terms", "options", "rows"),
    [
        ("t + (1 | t)", {}, 72),
        ("arm + (treated || subject)", {}, 72),
        ("t + (t || subject)", {"subset": "t < 2"}, 24),
        ("t + (I(t + 1.7e9) | subject)", {}, 72),
        ("t + (1 | row)", {"weights": "w"}, 72),
        ("t + (1 | subject)", {"weights": "ifelse(row == 0, 1e7, 1)"}, 72),
    ],
)
def test_what_is_identified_is_fitted(terms, options, rows):
    assert lmer(f"y ~ {terms}", DATA, **options).nobs == rows


def test_rows_of_zero_weight_do_not_identify_a_variance():
    with pytest.raises(DataError, match=r"subject.*residual"):
        lmer("y ~ (1 | subject)", DATA, weights="3 * (t == 0)")
    with pytest.raises(DataError, match="arm has only one level"):
        lmer("y ~ (1 | arm)", DATA, weights="treated")


def test_only_the_slope_that_is_also_fixed_is_named():
    with pytest.raises(DataError, match=r"of \(0 \+ t \| subject\) cannot.*fixed effects"):
        lmer("y ~ factor(subject):t + (t || subject)", DATA)
