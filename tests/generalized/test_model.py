"""What a generalised model prints and gives. The numbers are those of R, sandwich and fixest."""

import numpy as np
import pytest

import lmpy
from lmpy import LmpyError, LmpyWarning, datasets, glm

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

cars = datasets.load("mtcars")
looms = datasets.load("warpbreaks")
air = datasets.load("airquality")


def lines(result):
    return [line.rstrip() for line in str(result).splitlines()]


def test_the_print_out_is_rs():
    assert lines(glm("Ozone ~ Wind + I(2 * Wind)", air, "poisson")) == [
        "",
        "Call:  glm(formula = Ozone ~ Wind + I(2 * Wind), family = poisson)",
        "",
        "Coefficients:",
        "(Intercept)         Wind  I(2 * Wind)",
        "     5.0796      -0.1489           NA",
        "",
        "Degrees of Freedom: 115 Total (i.e. Null);  114 Residual",
        "  (37 observations deleted due to missingness)",
        "Null Deviance:\t    2715",
        "Residual Deviance: 1550 \tAIC: 2165",
    ]


def test_lmpys_own_lines_follow_rs():
    printed = lines(glm("am ~ wt + hp", cars, "binomial").summary("HC1"))
    start = printed.index("(Dispersion parameter for binomial family taken to be 1)")
    assert printed[start + 2 : start + 5] == [
        "    Null deviance: 43.230  on 31  degrees of freedom",
        "Residual deviance: 10.059  on 29  degrees of freedom",
        "AIC: 16.059",
    ]
    assert printed[start + 8 :] == ["Event: am = 1", "Standard errors: heteroskedasticity-consistent (HC1)"]


def test_a_negative_binomial_summary_is_that_of_mass():
    printed = lines(
        glm("breaks ~ wool + tension", looms.drop(looms.index[[0, 1, 2, 3, 29]]), "negative.binomial").summary()
    )
    assert "(Dispersion parameter for Negative Binomial(9.8116) family taken to be 1)" in printed
    theta = ["              Theta:  9.81", "          Std. Err.:  2.66", "", " 2 x log-likelihood:  -360.705"]
    assert printed[-4:] == theta


def test_a_diverging_coefficient_is_not_called_singular():
    fit = glm("y ~ g", {"g": np.repeat(list("abc"), 2), "y": [2, 3, 5, 7, 0, 0]}, "poisson")
    for result in fit, fit.summary(), lmpy.model_table(fit):
        assert "singularities" not in str(result)
        assert "aliased" not in str(result)
        assert "eparat" in str(result)


@pytest.mark.parametrize("y", [[0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 1]], ids=["complete", "partial"])
@pytest.mark.parametrize("method", ["vif", "dummy_coef", "alias"])
def test_what_needs_finite_coefficients_names_separation(y, method):
    fit = glm("y ~ g + x", {"g": list("aaabbb"), "x": [1, 2, 3] * 2, "y": y}, "binomial")
    with pytest.raises(LmpyError, match="separation"):
        getattr(fit, method)()


def test_absorbed_levels_with_only_zeros_are_counted():
    fit = glm("y ~ x | g", {"g": list("aabbcc"), "x": [0, 1] * 3, "y": [2, 3, 5, 7, 0, 0]}, "poisson")
    assert "Absorbed: g (3 levels)" in lines(fit.summary())
    assert list(np.exp(fit.fixef()["g"])[:2]) == pytest.approx([5 * 7 / 17, 12 * 7 / 17])


def test_residuals_and_influence_with_weights_and_a_missing_value():
    data = cars.assign(w=[0, 1, 2.5, 1] * 8, hp=cars.hp.where(np.arange(32) != 2))
    fit = glm("mpg ~ wt + hp", data, "Gamma", weights="w", na_action="exclude")
    expected = {
        "deviance": [0, 0.0277345, np.nan, 0.1326525],
        "pearson": [0, 0.02799149, np.nan, 0.1385817],
        "working": [0.001784265, -0.001370239, np.nan, -0.007373207],
        "response": [-0.8520047, 0.5718153, np.nan, 2.604687],
    }
    for kind, values in expected.items():
        assert list(fit.residuals(kind)[:4]) == pytest.approx(values, rel=1e-6, nan_ok=True)
    assert list(fit.residuals("partial")["wt"].dropna()[:3]) == pytest.approx(
        [-0.006048271, -0.006013191, -0.007763382]
    )
    assert list(fit.vif()["GVIF"]) == pytest.approx([2.128575] * 2)

    fit = fit.update(na_action="omit")
    assert list(fit.hatvalues()[:3]) == pytest.approx([0.03583473, 0.04991444, 0.07082343])
    assert list(fit.rstandard()[:3]) == pytest.approx([0.2336646, 1.125855, 0.1042448])
    assert list(fit.cooks_distance()[:3]) == pytest.approx([0.0006890148, 0.02422636, 0.0002783425])
    rows = fit.augment()
    assert list(rows[".sigma"][rows["(weights)"] > 0][:3]) == pytest.approx([0.122158, 0.1182784, 0.1222956], rel=1e-5)
    assert list(fit.augment(data.dropna())[".fitted"]) == pytest.approx(list(rows[".fitted"]))


def test_rows_fitted_exactly_have_no_residual_or_influence():
    fit = glm("y ~ g", {"g": np.repeat(list("abc"), 2), "y": [2, 3, 5, 7, 0, 0]}, "poisson")
    assert not fit.augment()[[".fitted", ".resid", ".cooksd", ".std.resid"]][4:].to_numpy().any()
    assert (fit.resid**2).sum() == pytest.approx(fit.deviance)


@pytest.mark.parametrize(
    ("family", "options", "expected"),
    [
        ("poisson", {"vcov": "HC0"}, 0.02138465),
        ("poisson", {"vcov": "HC1"}, 0.02166666),
        ("poisson", {"vcov": "HC2"}, 0.02197123),
        ("poisson", {"vcov": "HC3"}, 0.02257884),
        ("poisson", {"vcov": "HC4"}, 0.02280184),
        ("poisson", {"cluster": "Day"}, 0.02298825),
        ("poisson", {"cluster": ["Day", "Month"]}, 0.02410451),
        ("poisson", {"vcov": "HC0", "cluster": "Day"}, 0.02278748),
        ("poisson", {"vcov": lmpy.newey_west(2)}, 0.02122675),
        ("quasipoisson", {"vcov": "HC3"}, 0.02257884),
        ("Gamma", {"vcov": "HC2", "cluster": "Day"}, 0.02366726),
        ("Gamma", {"vcov": "HC3", "cluster": "Day"}, 0.02476329),
    ],
)
def test_robust_errors_are_those_of_sandwich(family, options, expected):
    fit = glm("Ozone ~ Wind + Temp", air.dropna(subset="Ozone"), family, link="log", **options)
    assert fit.tidy()["std.error"][1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"cluster": "Day"}, 0.02269783), ({"cluster": "Month"}, 0.02581796), ({"vcov": "HC1"}, 0.02189203)],
)
def test_robust_errors_with_absorbed_factors_are_those_of_fixest(options, expected):
    assert glm("Ozone ~ Wind + Temp | Month", air, "poisson", **options).tidy()["std.error"][0] == pytest.approx(
        expected
    )


def test_what_rests_on_one_cluster_or_few_is_guarded():
    fit = glm("Ozone ~ Wind + I(Day == 7)", air, "poisson", cluster="Day")
    with pytest.warns(LmpyWarning, match="one particular cluster"):
        assert np.isnan(fit.tidy()["p.value"][2])
    with pytest.warns(LmpyWarning, match="Few of the clusters"):
        fit.update(". ~ Wind + I(Day < 3)").tidy()
    assert "fewer than 20 clusters" in str(fit.update(". ~ Wind", cluster="Month").summary())


def test_update_changes_the_family_or_the_link():
    fit = glm("am ~ wt", cars, "binomial", link="probit")
    assert fit.update(family="quasibinomial").link == "probit"
    assert fit.update(link="logit").coef["wt"] == pytest.approx(-4.0240, abs=1e-4)
    counts = glm("breaks ~ wool + tension", looms, "poisson")
    assert counts.update(family="negative.binomial").theta == pytest.approx(9.94438544)
    assert counts.update(family="negative.binomial").update(family="poisson").theta is None
    assert list(counts.update(family="gaussian").coef) == pytest.approx(list(lmpy.lm(counts.formula, looms).coef))
    with pytest.raises(LmpyError):
        counts.update(family="binomial")
    with pytest.raises(LmpyError, match="method"):
        counts.update(method="qr")


def test_exponentiate_gives_ratios():
    fit = glm("breaks ~ wool", looms, "poisson")
    totals = looms.groupby("wool", observed=True).breaks.sum()
    ratio = totals["B"] / totals["A"]
    error = np.sqrt((1 / totals).sum())
    row = fit.tidy(conf_int=True, exponentiate=True).iloc[1]
    assert list(row[["estimate", "std.error", "conf.low"]]) == pytest.approx(
        [ratio, error, ratio * np.exp(-1.959964 * error)]
    )
    table = lmpy.model_table(fit, exponentiate=True)
    assert [table.estimates.iloc[1, 0], table.std_errors.iloc[1, 0]] == pytest.approx([ratio, ratio * error])
    assert list(table.statistics.index) == ["Observations", "Log likelihood", "AIC"]
    logs = lmpy.lm("log(breaks) ~ wool", looms)
    assert logs.tidy(exponentiate=True)["estimate"][1] == pytest.approx(np.exp(logs.coef["woolB"]))


@pytest.mark.parametrize(
    "use", [lambda fit: fit.tidy(exponentiate=True), lambda fit: lmpy.model_table(fit, exponentiate=True)]
)
def test_exponentiate_is_refused_where_it_gives_no_ratio(use):
    for fit in lmpy.lm("mpg ~ wt", cars), lmpy.lm("log10(mpg) ~ wt", cars), glm("mpg ~ wt", cars, "Gamma"):
        with pytest.raises(LmpyError, match="exponentiate"):
            use(fit)
    with pytest.warns(LmpyWarning, match="not an odds ratio"):
        use(glm("am ~ wt", cars, "binomial", link="probit"))


@pytest.mark.parametrize("tool", [lmpy.boxcox, lmpy.bptest, lmpy.dwtest, lmpy.shapiro_test, lambda fit: fit.press])
def test_least_squares_tools_refuse(tool):
    with pytest.raises(LmpyError, match="least squares"):
        tool(glm("mpg ~ wt", cars, "Gamma"))


def test_the_family_must_be_given():
    with pytest.raises(LmpyError, match="binomial"):
        glm("am ~ wt", cars)
