"""A fit's own covariance governs its tests of terms and of nested fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, LmpyWarning, anova, datasets, lm, load, newey_west

from ..support import simulated

DATA = simulated(rows=240).assign(firm=np.arange(240) // 8, year=np.arange(240) % 8, t=np.arange(240))
COVARIANCES = [
    {"vcov": "HC3"},
    {"cluster": "firm"},
    {"cluster": "firm", "vcov": "HC2"},
    {"cluster": ["firm", "year"]},
    {"vcov": newey_west(3, time="t")},
]


def p_values(fit, term, **options):
    """The p-value of a term from each kind of table."""
    small = fit.update(f". ~ . - {term}")
    tables = [fit.anova(2, **options), fit.anova(3, **options), fit.drop1(**options), small.add1(term, **options)]
    comparisons = [anova(small, fit, **options), anova(fit, small, **options)]
    return [each.table.loc[term, "Pr(>F)"] for each in tables] + [each.table["Pr(>F)"].iloc[1] for each in comparisons]


@pytest.mark.parametrize("options", COVARIANCES, ids=str)
@pytest.mark.parametrize("formula", ["y ~ u + x + a", "y ~ u + x + offset(z) | firm", "y ~ u | k", "y ~ 0 + u"])
def test_a_term_of_one_df_has_the_p_value_of_its_t_test(formula, options):
    plain = lm(formula, DATA, weights="w * (t > 2)")
    fit = plain.update(**options)
    expected = fit.summary().coefficients.loc["u", "Pr(>|t|)"]
    assert_allclose(p_values(fit, "u"), expected, 1e-8)
    assert_allclose(p_values(plain, "u", **options), expected, 1e-8)
    assert_allclose(p_values(fit, "u", vcov="iid"), plain.summary().coefficients.loc["u", "Pr(>|t|)"], 1e-8)


def test_noise_between_schools_is_no_finding():
    rng = np.random.default_rng(3)
    school = np.repeat(np.arange(20), 50)
    data = pd.DataFrame({"school": school, "arm": np.where(school % 2, "T", "C"), "x": rng.normal(size=1000)})
    fit = lm("y ~ arm + x", data.assign(y=rng.normal(size=20)[school] + rng.normal(size=1000)), cluster="school")
    assert_allclose(p_values(fit, "arm"), fit.tidy()["p.value"][1])
    assert min(p_values(fit, "arm")) > 0.4
    assert max(p_values(fit, "arm", vcov="iid")) < 0.001


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"vcov": "HC3"}, [8.2053005851, 2.6035629667]),
        ({"vcov": newey_west(2)}, [14.3937561714, 5.4011487952]),
    ],
)
def test_each_pair_has_the_covariance_of_its_larger_fit(options, expected):
    """The values are from waldtest, in R's lmtest package."""
    cars = datasets.load("mtcars")
    fits = [lm(f"mpg ~ wt{more}", cars, weights="disp", **options) for more in ("", "+factor(cyl)", "+factor(cyl)+hp")]
    assert_allclose(anova(*fits).table["F"][1:], expected, 1e-9)
    assert_allclose(fits[0].add1("factor(cyl)").table["F value"].iloc[1], expected[0], 1e-9)
    assert_allclose(fits[1].drop1().table["F value"].iloc[2], expected[0], 1e-9)


@pytest.mark.parametrize("bar", ["", " | year"])
@pytest.mark.parametrize(
    ("smaller", "hypothesis"),
    [("I(x + u) + z", "x = u"), ("offset(x) + z", ["x = 1", "u = 0"]), ("1", ["x = 0", "u = 0", "z = 0"])],
)
def test_nesting_is_a_hypothesis_with_or_without_the_rows(smaller, hypothesis, bar, tmp_path):
    small = lm(f"y ~ {smaller}{bar}", DATA.sample(frac=1, random_state=0))
    large = lm(f"y ~ x + u + z{bar}", DATA, cluster="firm")
    expected = large.linear_hypothesis(hypothesis).table[["F", "Pr(>F)"]]
    assert_allclose(anova(small, large).table[["F", "Pr(>F)"]], expected, 1e-8)
    if not bar or smaller == "1":
        large.save(tmp_path / "fit.json")
        assert_allclose(anova(small, load(tmp_path / "fit.json")).table[["F", "Pr(>F)"]], expected, 1e-8)


@pytest.mark.parametrize("vcov", ["HC1", "HC2"])
def test_a_loaded_fit_drops_terms_but_cannot_add_them(vcov, tmp_path):
    fit = lm("y ~ x + a", DATA, cluster="firm", vcov=vcov)
    fit.save(tmp_path / "fit.json")
    loaded = load(tmp_path / "fit.json")
    assert_allclose(loaded.drop1().table, fit.drop1().table)
    assert_allclose(loaded.anova(2).table, fit.anova(2).table)
    with pytest.raises(LmpyError, match="rows"):
        loaded.add1("x:a")


def test_aliased_terms_are_tested_for_what_they_add():
    fit = lm("y ~ a + I(a == 'v') + x", DATA, vcov="HC1")
    expected = lm("y ~ a + x", DATA, vcov="HC1").summary().coefficients.loc["as", "Pr(>|t|)"]
    assert_allclose(fit.drop1().table["Pr(>F)"][1:3], [expected, np.nan])
    assert_allclose(fit.update(". ~ . - a").add1(["a", "I(2 * x)"]).table["Pr(>F)"][1:], [expected, np.nan])


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}, {"cluster": DATA["firm"]}], ids=["own", "name", "array"])
def test_additions_use_the_rows_that_are_complete_for_all(options):
    gappy = DATA.assign(u=DATA["u"].mask(DATA["t"] % 7 == 0))
    fit = lm("y ~ x", gappy, cluster=None if options else "firm")
    with pytest.warns(LmpyWarning, match="complete"):
        table = fit.add1("u", **options).table
    assert_allclose(table.loc["u", "Pr(>F)"], lm("y ~ x + u", gappy, cluster="firm").tidy()["p.value"][2])


def test_several_responses_are_each_tested_with_the_covariance():
    small, large = (lm(f"cbind(y, z) ~ {terms}", DATA, cluster="firm") for terms in ("x", "x + a"))
    expected = [lm(f"{y} ~ x + a", DATA, cluster="firm").anova(2).table.loc["a", "F"] for y in "yz"]
    assert_allclose(large.anova(2, test="F").table["F"].xs("a", level="term"), expected)
    assert_allclose(anova(small, large, test="F").table["F"].dropna(), expected)
    for ask in (lambda **options: large.anova(2, **options), lambda **options: anova(small, large, **options)):
        with pytest.raises(LmpyError, match='test="F"'):
            ask()
        assert "Pillai" in ask(vcov="iid").table


@pytest.mark.parametrize("options", COVARIANCES, ids=str)
def test_a_sequential_table_is_refused(options):
    plain = lm("y ~ x + a", DATA)
    fit = plain.update(**options)
    with pytest.raises(LmpyError, match=r'type=2.*vcov="iid"'):
        fit.anova()
    assert fit.anova(vcov="iid").table.equals(plain.anova().table)


def test_a_robust_smaller_fit_does_not_give_a_classical_test():
    small, large = lm("y ~ x", DATA, cluster="firm"), lm("y ~ x + u", DATA)
    with pytest.raises(LmpyError, match="cluster= to anova"):
        anova(small, large)
    assert "clustered by firm" in str(anova(small, large, cluster="firm"))


def test_absorbed_effects_have_no_robust_test():
    small = lm("y ~ x | firm", DATA, cluster="firm")
    for terms in ("x | firm + k", "x + u + z + a + s | firm + l"):
        with pytest.raises(LmpyError, match=r"factor\(\)"):
            anova(small, lm(f"y ~ {terms}", DATA, cluster="firm"))
    large = small.update(". ~ . + factor(k)")
    assert_allclose(anova(small, large).table["F"].iloc[1], large.anova(2).table.loc["factor(k)", "F"])


def test_a_given_matrix_holds_for_its_own_fit():
    plain = lm("y ~ x + a", DATA)
    fit = plain.update(vcov=2 * plain.vcov())
    expected = plain.drop1().table["F value"] / 2
    assert_allclose(fit.drop1().table["F value"], expected)
    assert_allclose(anova(lm("y ~ x", DATA), fit).table["F"].iloc[1], expected["a"])
    with pytest.raises(LmpyError, match="larger fit"):
        fit.add1("u")
    assert fit.add1("u", vcov="iid").table.equals(plain.add1("u").table)


def test_step_goes_by_aic():
    plain = lm("y ~ x + u + a + s", DATA)
    assert plain.update(cluster="firm").step().path.equals(plain.step().path)


def doors(fit, term):
    small = fit.update(f". ~ . - {term}")
    return [
        lambda: fit.anova(2).table.loc[term, "Pr(>F)"],
        lambda: fit.anova(3).table.loc[term, "Pr(>F)"],
        lambda: fit.drop1().table.loc[term, "Pr(>F)"],
        lambda: small.add1(term).table.loc[term, "Pr(>F)"],
        lambda: anova(small, fit).table["Pr(>F)"].iloc[1],
    ]


@pytest.mark.parametrize("formula", ["y ~ law + x | firm", "y ~ law + x + factor(firm)"])
@pytest.mark.parametrize(("treated", "message"), [(1, "one particular cluster"), (2, "HC2")])
def test_a_term_that_too_few_clusters_inform_is_warned_of(formula, treated, message):
    law = np.select([DATA["year"] < 4, DATA["firm"] < treated, DATA["firm"] > 14], ["none", "rare", "usual"], "none")
    for ask in doors(lm(formula, DATA.assign(law=law), cluster="firm"), "law"):
        with pytest.warns(LmpyWarning, match=message) as caught:
            assert np.isnan(ask()) == (treated == 1)
        assert len(caught) == 1


def test_the_clusters_own_dummies_have_a_note_and_no_warning():
    fit = lm("y ~ x + factor(firm)", DATA, cluster="firm")
    assert all(np.isnan(ask()) for ask in doors(fit, "factor(firm)"))
    assert "factor(firm) has no test" in str(fit.drop1())


def test_a_loaded_fit_warns_of_few_clusters(tmp_path):
    data = DATA.assign(law=(DATA["firm"] < 2) & (DATA["year"] > 3))
    lm("y ~ law + x | firm", data, cluster="firm").save(tmp_path / "fit.json")
    with pytest.warns(LmpyWarning, match="'law'.*HC2"):
        load(tmp_path / "fit.json").drop1()
