"""`lm(..., vcov=, cluster=)` reaches every result, and every refit."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from lmpy import LmpyError, biglm, lm, lm_fit, model_table

from ..support import simulated

DATA = simulated().assign(firm=np.arange(80) % 8)
ASKED = [{"vcov": "HC3"}, {"cluster": "firm"}, {"vcov": "HC2", "cluster": DATA["firm"]}, {"cluster": ["firm", "k"]}]


@pytest.mark.parametrize("asked", ASKED)
def test_every_method_uses_it(asked):
    plain, fit = lm("y ~ x + z", DATA), lm("y ~ x + z", DATA, **asked)
    for ask in (
        lambda fit, **options: fit.vcov(**options),
        lambda fit, **options: fit.confint(**options),
        lambda fit, **options: fit.summary(**options).coefficients,
        lambda fit, **options: fit.tidy(True, **options).iloc[:, 1:],
        lambda fit, **options: fit.linear_hypothesis("x = z", **options).table,
        lambda fit, **options: fit.emmeans("x", at={"x": [0, 1]}, **options).pairs().table.iloc[:, 1:],
        lambda fit, **options: model_table(fit, **options).p_values,
    ):
        assert_allclose(ask(fit), ask(plain, **asked))
        assert_allclose(ask(fit, vcov="iid"), ask(plain))


@pytest.mark.parametrize("asked", ASKED)
def test_refits_keep_it(asked):
    fit = lm("y ~ x + z + u", DATA, **asked)
    chosen = fit.step()
    assert_allclose(chosen.vcov(), lm(chosen.formula, DATA).vcov(**asked))
    assert_allclose(fit.update(". ~ . + w").vcov(), lm("y ~ x + z + u + w", DATA).vcov(**asked))
    assert_allclose(lm("y ~ 1", DATA, **asked).step("~ x").vcov(), lm("y ~ x", DATA).vcov(**asked))
    assert_allclose(pickle.loads(pickle.dumps(fit)).vcov(), fit.vcov())
    assert_allclose(fit.update(vcov="iid").vcov(), lm(fit.formula, DATA).vcov())


def test_one_option_does_not_undo_the_other():
    fit, plain = lm("y ~ x", DATA, cluster="firm"), lm("y ~ x", DATA)
    assert_allclose(fit.vcov("HC2"), plain.vcov("HC2", cluster="firm"))
    assert_allclose(fit.update(vcov="HC3", cluster=None).vcov(), plain.vcov("HC3"))
    assert_allclose(fit.update(data=DATA[:50]).vcov(), lm("y ~ x", DATA[:50]).vcov(cluster="firm"))
    with pytest.raises(LmpyError, match="iid"):
        lm("y ~ x", DATA, vcov="iid", cluster="firm")


def test_predictions_and_bands_use_it():
    fit, row = lm("y ~ x", DATA, cluster="firm"), np.array([1, DATA["x"].max()])
    error, t = (row @ fit.vcov() @ row) ** 0.5, stats.t.ppf(0.975, 7)
    got = fit.predict({"x": row[1:]}, "prediction", se_fit=True).iloc[0]
    assert_allclose([got["se_fit"], got["upr"] - got["fit"]], [error, t * np.hypot(error, fit.sigma)])
    ax = Figure().subplots()
    fit.plot_fit(ax=ax)
    band = ax.collections[-1].get_paths()[0].vertices
    assert_allclose(np.ptp(band[band[:, 0] == row[1], 1]), 2 * t * error)


def test_the_labels_are_copied_and_a_row_without_one_is_dropped():
    data = {name: DATA[name].to_numpy(float, copy=True) for name in ("y", "x", "firm")}
    data["firm"][:3] = np.nan
    fit = lm("y ~ x", data, cluster="firm")
    data["firm"][:] = np.arange(80) % 2
    assert_allclose(fit.vcov(), lm("y ~ x", DATA[3:]).vcov(cluster="firm"))
    assert fit.summary().dropped == 3


def test_the_other_doors():
    x = np.column_stack([np.ones(80), DATA["x"]])
    assert_allclose(lm_fit(x, DATA["y"], cluster=DATA["firm"]).vcov(), lm("y ~ x", DATA).vcov(cluster="firm"))
    with pytest.raises(LmpyError, match="rows"):
        biglm("y ~ x", [DATA], cluster="firm")
