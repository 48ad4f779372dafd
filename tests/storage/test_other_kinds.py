"""A kind of fit that storage has never heard of is saved and loaded, given only its own record."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import loading
from lmpy.design.snapshot import Snapshot
from lmpy.fit.fit import Fit
from lmpy.storage.fields import NUMBER, Field
from lmpy.storage.fits import SOLUTION_FIELDS, fit_record, save_record

YARN = lmpy.datasets.load("warpbreaks")


@dataclass
class KnownVariance(Fit):
    """A normal model whose σ is given."""

    known: float = 1.0
    test_df = np.inf
    variance_parameters = 0
    deviances = logliks = refit = weighted_step = None

    @property
    def sigmas(self):
        return np.array([self.known])


class KnownVarianceModel(lmpy.Model):
    anova = glance = summary = None

    def _report(self, digits):
        return [self.call]


RECORD = fit_record(
    SOLUTION_FIELDS,
    [Field("sigma", NUMBER.where(lambda x, r: x > 0, "positive"), "fit.known")],
    lambda r: KnownVariance(r.design, r.solution, r.solver, r.rows, known=r.sigma),
)


def fitted(**options):
    model = lmpy.lm("breaks ~ tension", YARN, **options)
    fit = model._fit
    return KnownVariance(fit.design, fit.solution, fit.solver, fit.rows, known=3.0), model._default_covariance


def test_it_is_loaded_once_it_is_listed(tmp_path, monkeypatch):
    path = tmp_path / "fit.json"
    save_record(path, RECORD, "known", *fitted())
    with pytest.raises(lmpy.LmpyError, match="fitted_by must be one of"):
        lmpy.load(path)
    monkeypatch.setitem(loading.KINDS, "known", (RECORD, KnownVarianceModel))
    loaded = lmpy.load(path)
    assert loaded.call == "known(formula = breaks ~ tension)"
    means = loaded.emmeans("tension").table
    assert_allclose(means["emmean"], YARN.groupby("tension", observed=True)["breaks"].mean())
    assert_allclose(means["SE"], 3 / np.sqrt(18))
    assert np.isinf(means["df"]).all()


def test_its_robust_covariance_may_have_infinite_df(tmp_path, monkeypatch):
    fit, covariance = fitted(vcov="HC0")
    save_record(tmp_path / "fit.json", RECORD, "known", fit, replace(covariance, df=np.inf))
    monkeypatch.setitem(loading.KINDS, "known", (RECORD, KnownVarianceModel))
    means = lmpy.load(tmp_path / "fit.json").emmeans("tension").table
    assert_allclose(means["SE"], YARN.groupby("tension", observed=True)["breaks"].std(ddof=0) / np.sqrt(18))
    assert np.isinf(means["df"]).all()


@pytest.mark.parametrize(("tool", "reason"), [(lmpy.tukey_hsd, "use emmeans"), (lmpy.effect_sizes, "sums of squares")])
def test_tools_of_least_squares_refuse_it(tool, reason):
    with pytest.raises(lmpy.LmpyError, match=reason):
        tool(KnownVarianceModel(fitted()[0], Snapshot()))
