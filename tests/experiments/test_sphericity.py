"""Sphericity. The expected values are those of R's afex and car."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, LmpyError, aov, datasets
from tests.experiments.obrien_kaiser import FORMULA, SCORES

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
CO2 = datasets.load("co2")


def table(formula, data, **options):
    return aov(formula, data, **options).sphericity().table


def test_two_factors_within_unequal_groups():
    result = table(FORMULA, SCORES.sample(frac=1, random_state=0))
    assert len(result) == 12
    expected = [
        [0.74927263802, 0.799534759, 7.32309585e-05, 0.927859404, 2.38754329e-05],
        [0.06606627164, 0.460281502, 8.74105975e-05, 0.559280181, 2.01435703e-05],
        [0.00477992135, 0.449501258, 3.45730524e-01, 0.733060776, 3.44045978e-01],
    ]
    assert_allclose(result.loc[["phase", "hour", "phase:hour"]].drop(columns="p-value"), expected)
    assert_allclose(result.loc["phase", "p-value"], 0.27282202608)
    # With more than two contrasts, R's second-order term differs a little from Box's.
    assert_allclose(result.loc[["hour", "phase:hour"], "p-value"], [0.00759677238, 0.44939415322], rtol=0.02)


@pytest.mark.parametrize("error", ["Plant", "Plant/factor(conc)", "Type/Plant/factor(conc)", "Type:Plant"])
def test_spellings_of_one_design(error):
    row = table(f"uptake ~ Type * Treatment * factor(conc) + Error({error})", CO2).loc["Type:factor(conc)"]
    assert_allclose(row.drop("p-value"), [0.00193925546, 0.489342947, 8.18247211e-06, 0.803870372, 2.27027387e-08])


def test_more_levels_than_subjects_have_epsilons():
    few = CO2[:28]
    row = table("uptake ~ factor(conc) + Error(Plant)", few).iloc[0]
    wide = few["uptake"].to_numpy().reshape(4, 7)
    covariance = np.cov(wide - wide.mean(axis=1, keepdims=True), rowvar=False)
    assert_allclose(row["GG eps"], np.trace(covariance) ** 2 / (6 * np.sum(covariance**2)))
    assert list(row.index[row.isna()]) == ["Mauchly W", "p-value"]


def test_two_levels_need_no_correction():
    fit = aov("uptake ~ factor(conc) + Error(Plant)", CO2, subset="conc > 600")
    p = fit.summary().table.loc[("Within", "factor(conc)"), "Pr(>F)"]
    assert_allclose(fit.sphericity().table.iloc[0], [1, np.nan, 1, p, 1, p])


def test_replicates_are_averaged():
    means = SCORES.groupby(["id", "phase"], as_index=False)["score"].mean()
    assert_allclose(*(table("score ~ phase + Error(id/phase)", data) for data in (SCORES, means)))


@pytest.mark.parametrize("error", ["id", "id/phase", "id/phase:hour"])
def test_a_term_never_gets_the_epsilon_of_other_contrasts(error):
    data, formula = SCORES.query("phase != 'fup'"), "score ~ phase * hour + Error({})"
    with pytest.raises(DataError, match=r"write Error\(id/\(phase \* hour\)\)"):
        table(formula.format(error), data)
    assert_allclose(table(formula.format("id/(phase * hour)"), data).loc["phase", "GG eps"], 1)


def test_subjects_may_be_numbered_afresh_in_each_group():
    data = CO2.assign(number=CO2["Plant"].astype(str).str[1:])
    formula = "uptake ~ factor(conc) + Error(Type/{}/conc)"
    assert_allclose(table(formula.format("number"), data), table(formula.format("Plant"), data))


def test_refusals():
    with pytest.raises(DataError, match=r"every level of phase:hour.*1 subject: '2'"):
        table(FORMULA, SCORES.drop(index=20))
    with pytest.raises(LmpyError, match="varies within each Plant"):
        table("uptake ~ Type + conc + Error(Plant)", CO2)
    with pytest.raises(DataError, match="constant within"):
        table("uptake ~ factor(conc) + Error(Plant)", CO2, weights="conc")
    with pytest.raises(DataError, match=r"write Error\(id/phase\)"):
        table("score ~ phase + Error(id)", SCORES)
