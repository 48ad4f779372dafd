"""Bad input gets an error that names the cause and the mend."""

import numpy as np
import pytest

from lmpy import DataError, FormulaError, LmpyError, LmpyWarning, anova, datasets, lm

from .support import simulated

DATA = simulated().assign(
    gap=[np.nan] * 3 + [1.5] * 77, far=[np.inf] + [1.0] * 79, count=np.arange(80), same="only", gone=np.nan
)


@pytest.mark.parametrize(
    ("formula", "marked", "message"),
    [
        ("y ~ x + cuont", "cuont", "no column named 'cuont'. Did you mean 'count'?"),
        ("y ~ sqtr(z)", "sqtr", "no function named 'sqtr'. Did you mean 'sqrt'?"),
        ("y ~ poly(x, dgree = 2)", "poly(x, dgree = 2)", "no argument 'dgree'. Did you mean 'degree'?"),
        ("y ~ x + x^2", "x^2", "write I(x^2)"),
        ("y ~ x + * z", "*", "Unexpected '*'"),
        ("y ~ log(x", "(", "never closed"),
        ("y ~ x z", "z", "operator is missing"),
        ("y ~ I(a = = 'u')", "=", "write =="),
        ("y ~ data$x", "$", "Name the column alone"),
        ("y ~ x + 2", "2", "only be 0 or 1"),
        ("y + x", "y + x", "one ~"),
        ("y ~ I(l and l)", "and", "Write &"),
        ("y ~ I(k == c(1, 2))", "k == c(1, 2)", "%in%"),
        ("offset(y) ~ x", "offset(y)", "on the right"),
        ("y ~ as.POSIXct(k, 'Mars')", "as.POSIXct(k, 'Mars')", "no time zone"),
        ("y ~ I(x - mean(x, na.rm = l))", "mean(x, na.rm = l)", "must be a constant"),
        ("y ~ C()", "C()", "is missing"),
        ("y ~ log(s)", "log(s)", "needs numbers"),
        ("y ~ poly(gap, 2)", "poly(gap, 2)", "missing"),
        ("y ~ relevel(a, 'uu')", "relevel(a, 'uu')", "Did you mean 'u'?"),
    ],
)
def test_a_caret_stands_under_the_mistake(formula, marked, message):
    with pytest.raises(FormulaError) as caught:
        lm(formula, DATA)
    *sentences, shown, carets = str(caught.value).splitlines()
    assert message in " ".join(sentences)
    assert shown.strip() == formula
    assert shown[carets.index("^") : len(carets)] == marked


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ far", {}, "far is infinite in 1 row"),
        ("far ~ x", {}, "far is infinite in 1 row"),
        ("y ~ log(count)", {}, r"log\(count\) is infinite in 1 row, from the log of zero"),
        ("y ~ x", {"weights": "far"}, r"weights\) is infinite"),
        ("y ~ x", {"weights": "x"}, r"weights \(x\) are negative"),
        ("y ~ x", {"weights": np.zeros(80)}, "weights are all zero"),
        ("y ~ x", {"weights": "s"}, "weights must be one column of numbers"),
        ("y ~ gone", {}, "No rows are left.*gone in 80 rows"),
        ("y ~ x", {"subset": "x > 100"}, "the subset chooses none"),
        ("y ~ same", {}, "same has only the level 'only'"),
        ("y ~ a", {"subset": "a == 'u'"}, "a has only the level 'u'"),
        ("y ~ gap", {"na_action": "fail"}, "gap in 3 rows"),
        ("y ~ x + I(2 * x)", {"singular_ok": False}, r"singular.*I\(2 \* x\)"),
        ("y ~ a", {"contrasts": {"a": [[1], [0]]}}, "contrasts for a.*2 rows, for 3 levels"),
        ("a ~ x", {}, "response a must be numbers"),
        ("y ~ I(1e200 * x):I(1e200 * z)", {}, "overflows"),
    ],
)
def test_bad_data(formula, options, message):
    with pytest.raises(DataError, match=message):
        lm(formula, DATA, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "cholseky"}, "Did you mean 'cholesky'"),
        ({"na_action": "exlude"}, "Did you mean 'exclude'"),
        ({"contrasts": "helmet"}, "Did you mean 'helmert'"),
        ({"contrasts": {"aa": "sum"}}, "Did you mean 'a'"),
        ({"weights": "cuont"}, r"(?s)Did you mean 'count'.*\^{5}"),
        ({"subset": "k"}, "must be a condition"),
        ({"tol": -1}, "tol must be"),
        ({"env": 3}, "env must be a dict"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(LmpyError, match=message):
        lm("y ~ a", DATA, **options)


def test_arguments_of_the_wrong_kind():
    with pytest.raises(FormulaError, match="comes first"):
        lm(DATA, "y ~ x")
    with pytest.raises(DataError, match=r"not str\. pandas can read"):
        lm("y ~ x", "data.csv")
    with pytest.raises(FormulaError, match="no response"):
        lm("~ x", DATA)
    with pytest.raises(DataError, match="'y' has 3, 'x' has 2"):
        lm("y ~ x", {"y": [1, 2, 3], "x": [1, 2]})
    with pytest.raises(LmpyError, match="Did you mean 'whiteside'"):
        datasets.load("whitside")


def test_an_undefined_value_is_missing_with_a_warning_at_the_callers_line():
    with pytest.warns(LmpyWarning, match=r"sqrt\(x\) is undefined") as caught:
        assert lm("y ~ sqrt(x)", DATA).summary().dropped == (DATA["x"] < 0).sum()
    assert caught[0].filename == __file__


def test_a_perfect_fit_warns():
    with pytest.warns(LmpyWarning, match="essentially perfect"):
        assert lm("I(2 * count + 1) ~ count", DATA).summary().r_squared == 1


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + gap", {}, r"different rows \(40 and 37"),
        ("y ~ x + z", {"subset": "count >= 40"}, "different rows"),
        ("z ~ x + u", {}, "different responses"),
        ("y ~ x + z", {"weights": "w"}, "different responses or weights"),
    ],
)
def test_anova_refuses_fits_that_do_not_compare(formula, options, message):
    first = {"subset": "count < 40"}
    with pytest.raises(DataError, match=message):
        anova(lm("y ~ x", DATA, **first), lm(formula, DATA, **first | options))


def test_bumpus_offline(monkeypatch):
    def unreachable(*_, **__):
        raise OSError("no network")

    monkeypatch.delenv("LMPY_DATA", raising=False)
    monkeypatch.setattr(datasets, "urlopen", unreachable)
    with pytest.raises(DataError, match=r"could not be downloaded: no network.*LMPY_DATA"):
        datasets.load("bumpus")
