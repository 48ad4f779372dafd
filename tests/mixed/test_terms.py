"""The random terms of a formula. The names and their order are those of lme4 2.0."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lmpy
from lmpy import LmpyError, lmer
from lmpy.design.model_data import read_formula
from lmpy.formula.terms import expand
from lmpy.formula.update import updated
from lmpy.mixed.terms import fixed_part, random_terms

DATA = pd.DataFrame(itertools.product("qpr", [10, 2, 1], "uv", "efgh"), columns=list("abcf"))
DATA[["x", "z", "y"]] = np.random.default_rng(1).normal(size=(72, 3))


def built(formula, data=DATA, **options):
    terms, model_data = read_formula(formula, data)
    design, frame, _ = model_data.prepare(fixed_part(terms), **options)
    return random_terms(terms.random, design, frame)


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("(1 | a/b/c)", "c:b:a 1; b:a 1; a 1"),
        ("(1 | a:b)", "a:b 1"),
        ("(1 | a * b)", "a:b 1; b 1; a 1"),
        ("(1 | a) + (1 | b) + (1 | c)", "a 1; b 1; c 1"),
        ("(1 | a) + (1 | c) + (1 | b)", "b 1; a 1; c 1"),
        ("(x * z || a)", "a 1; a.1 x; a.2 z; a.3 x:z"),
        ("(1 | c) + (x + z || a)", "a z; a.1 x; a.2 1; c 1"),
        ("(x || a/b)", "b.a x; b.a.1 1; a x; a.1 1"),
        ("(0 + c | a) + (c | f)", "f 1 cv; a cu cv"),
        ("(poly(x, 2) || a)", "a 1; a.1 poly(x, 2)1 poly(x, 2)2"),
        ("((x - 1 | a))", "a x"),
    ],
)
def test_names_and_order(written, names):
    terms, _ = built(f"y ~ x + {written}")
    assert "; ".join(" ".join([term.name, *term.design.names]) for term in terms).replace("(Intercept)", "1") == names


@pytest.mark.parametrize(
    ("group", "first"), [("b", [1, 2, 10]), ("a:b", ["p:1", "p:2", "p:10"]), ("a/b", ["1:p", "1:q", "1:r"])]
)
def test_levels_are_in_the_order_of_a_factor(group, first):
    term = built(f"y ~ (1 | {group})")[0][0]
    assert list(term.labels[term.group.order][:3]) == first


@pytest.mark.parametrize("group", ["g", "factor(g)", "g:c"])
@pytest.mark.parametrize(
    "column",
    [
        DATA.b / 4,
        DATA.b + 2**60,
        DATA.b > 1,
        DATA.b.astype(str),
        DATA.b.astype("Int64"),
        pd.Categorical(DATA.b, [7, 10, 2, 1]),
        pd.to_datetime(DATA.b, unit="D"),
    ],
)
def test_a_grouping_of_any_type_is_a_factor(column, group):
    data = DATA.assign(g=column)
    (term,), (block,) = built(f"y ~ (scale(x) + f | {group})", data)
    expected = data.groupby(["g", "c"] if ":" in group else "g", observed=True).ngroup()
    assert block.levels == expected.nunique() == len(set(zip(expected, block.codes)))
    new = term.on_new(data.iloc[:-20:-1])
    assert_array_equal(new.block.codes, block.codes[:-20:-1])
    assert_allclose(new.block.columns, block.columns[:-20:-1])


@pytest.mark.parametrize("given", [[2.0, 99.0, None, 2.0], ["2", "99", None, "2"]])
@pytest.mark.parametrize("kind", [int, str, "category"])
def test_new_levels_are_matched_by_value(kind, given):
    (term,), _ = built("y ~ (x | b)", DATA.astype({"b": kind}))
    new = term.on_new(pd.DataFrame({"b": given, "x": [1, 1, 1, None]}))
    assert str(term.labels[new.block.codes[0]]) == "2"
    assert list(new.block.codes[1:3]) == [-1, -1]
    assert list(new.missing) == [False, False, True, True]
    assert new.unseen == ["99"]


def test_levels_with_only_zero_weights_do_not_count():
    weights = 1.0 * ((DATA.b != 2) & (DATA.f != "e"))
    (term,), (block,) = built("y ~ (f | b)", weights=weights)
    assert list(term.labels) == [1, 10]
    assert term.design.names == ("(Intercept)", "fg", "fh")
    assert not block.columns[weights == 0].any()
    assert_array_equal(block.columns[weights > 0], built("y ~ (f | b)", DATA[weights > 0])[1][0].columns)


@pytest.mark.parametrize("formula", ["y ~ . + (x | g)", "y ~ . - g + (x | g)"])
def test_a_dot_leaves_out_the_groupings(formula):
    terms = expand(formula, ("y", "x", "g", "z"))
    assert terms.labels == ("x", "z")
    assert not terms.absent


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ x + (1|a) + (x||b)", ". ~ . - (1 | a) + z", "y ~ x + z + (x || b)"),
        ("y ~ x + (1 | a)", ". ~ . - x", "y ~ (1 | a)"),
        ("y ~ 0 + (1 | a)", "log(.) ~ . + (1 | a/b)", "log(y) ~ (1 | a) + (1 | a/b) - 1"),
    ],
)
def test_update(old, change, new):
    assert updated(expand(old), change, allow_strata=True).text == new


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x", "no random term"),
        ("y ~ x + 1 | a", "write + (1 | a)"),
        ("y ~ x || a", "(x || a)"),
        ("y ~ 0 + x | a", "(0 + x | g)"),
        ("y ~ 1 | a + (1 | b)", "outside brackets"),
        ("y ~ (f || a)", "(1 | a/f)"),
        ("y ~ (x:f || a)", "factor f"),
        ("y ~ (I(x > 0) || a)", "as numbers"),
        *((f"y ~ {name}(x | a)", "write (x | a)") for name in ("diag", "cs", "ar1", "us")),
        ("y ~ x * (1 | a)", "interaction"),
        ("y ~ x + Error(a/b)", "write (1 | a/b)"),
        ("cbind(y, z) ~ (1 | a)", "one response"),
        ("y ~ (1 | a | b)", "one bar"),
        ("y ~ (. | a)", "A dot"),
        ("y ~ (0 | a)", "effects before its bar"),
        ("y ~ (1 | y)", "response y"),
        ("y ~ (offset(x) | a)", "outside the brackets"),
        ("y ~ (1 | poly(x, 2))", "cannot group"),
    ],
)
def test_refusals_say_what_to_write(formula, advice):
    with pytest.raises(LmpyError) as caught:
        lmer(formula, DATA)
    assert advice in str(caught.value)


@pytest.mark.parametrize("function", [lmpy.lm, lmpy.aov, lmpy.biglm, partial(lmpy.glm, family="gaussian")])
def test_other_models_point_to_lmer(function):
    with pytest.raises(LmpyError, match=r"lmpy\.lmer.*generalised mixed models are not fitted"):
        function("y ~ x + (1 | a)", DATA)
