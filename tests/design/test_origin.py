"""The columns that a fit did not use are those of the table as it was fitted."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, FormulaError, lm
from lmpy.design import snapshot as origin

from .tables import doses


def arrays(d):
    return {name: np.array(d[name].tolist()) for name in d}


def lists(d):
    return d.to_dict("list")


KINDS = [pd.DataFrame.copy, arrays, lists, lambda d: pl.DataFrame(lists(d)), lambda d: pa.table(lists(d))]


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_to_a_filtered_table_can_reach_its_other_columns(kind):
    d = doses()
    fit, want = lm("y ~ x", kind(d[d.dose > 0])), lm("y ~ x + z", d, subset="dose > 0")
    assert_allclose(fit.update(". ~ . + z").coef, want.coef)
    assert_allclose(fit.update(". ~ . + z").vcov(cluster="id"), want.vcov(cluster=d.id))
    assert_allclose(fit.add1("z").table.loc["z", "RSS"], want.deviance)


@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("in_place", [True, False])
def test_a_later_edit_of_the_cluster_column_is_not_used(kind, in_place):
    data = kind(doses())
    fit = lm("y ~ x", data)
    if isinstance(data, pl.DataFrame):
        data[0, "id"] = 12
    elif not in_place:
        data["id"] = np.tile(np.arange(4), 12)
    elif isinstance(data, dict):
        data["id"][0] = 12
    else:
        data.loc[0, "id"] = 12
    assert_allclose(fit.vcov(cluster="id"), fit.vcov(cluster=doses().id.to_numpy()))


def test_a_column_that_a_refit_dropped_comes_back_as_it_was():
    data = arrays(doses())
    fit = lm("y ~ x + z", data)
    smaller = fit.update(". ~ . - z")
    data["z"][:5] = 0
    assert_allclose(smaller.update(". ~ . + z").coef, fit.coef)


def test_a_table_too_large_to_copy(monkeypatch):
    monkeypatch.setattr(origin, "CHEAP_TO_COPY", 0)
    data = arrays(doses())
    fit = lm("y ~ x", data)
    before = fit.vcov(cluster="id")
    for column in data.values():
        column[:] = np.roll(column, 1)
    assert_allclose(fit.vcov(cluster="id"), before)
    with pytest.raises(DataError, match="table has changed since the fit"):
        fit.update(". ~ . + z")


def test_columns_that_are_out_of_reach():
    d = doses()
    fit = lm("y ~ x", d)
    d["late"] = d.z
    with pytest.raises(FormulaError, match=r"added later\. Pass the table as data="):
        fit.update(". ~ . + late")
    assert_allclose(fit.update(". ~ . + late", d).coef, lm("y ~ x + z", d).coef)
    stored = pickle.loads(pickle.dumps(fit))
    with pytest.raises(DataError, match="Pass the table as data="):
        stored.add1("z")
    with pytest.raises(DataError, match="Pass the labels themselves"):
        stored.vcov(cluster="id")
    with pytest.raises(DataError, match="table has changed"):
        stored.add1("z", d.assign(x=d.w))


@pytest.mark.parametrize("z", [np.arange(47.0), doses().z[::-1]])
def test_another_column_of_a_dict_must_line_up(z):
    with pytest.raises(DataError, match="length or the index of 'z'"):
        lm("y ~ x", dict(doses().items()) | {"z": z}).update(". ~ . + z")


@pytest.mark.parametrize("kind", [*KINDS, pd.DataFrame.to_numpy, list, lambda d: list(arrays(d).values())])
def test_clusters_are_in_at_most_three_ways(kind):
    d = doses().assign(half=np.arange(48) % 5)
    fit = lm("y ~ x", d)
    assert_allclose(fit.vcov(cluster=kind(d[["id", "half"]])), fit.vcov(cluster=["id", "half"]))
    with pytest.raises(DataError, match="three"):
        fit.vcov(cluster=kind(d[["id", "dose", "g", "half"]]))
