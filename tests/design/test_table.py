"""What counts as a variable of a table, and tables that were read wrongly."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, FormulaError, LmpyWarning, biglm, lm, local_lm
from lmpy.data.table import to_pandas

from .tables import doses

D = doses()


@pytest.mark.parametrize("door", [lm, biglm])
def test_a_subtracted_column_drops_no_rows(door):
    fit = door("y ~ . - z", D[["y", "x"]].assign(z=D.z.where(D.index >= 20)))
    assert (fit.nobs, fit.coef["x"]) == (48, pytest.approx(2.022950, 1e-6))


def test_a_named_index_level_is_a_variable():
    d = D.set_index(["id", "g"])
    fit = lm("y ~ x + g", d)
    fits = [fit, lm("y ~ x", d).update(". ~ . + g"), biglm("y ~ x + g", d), biglm("y ~ x + g", [d[:9]]).add_data(d[9:])]
    for each in fits:
        assert_allclose(each.coef, [2.5772667, 2.0477810, 0.3135285, -0.1955156], 1e-6)
    assert_allclose(fit.predict(d), fit.fitted)
    assert_allclose(fit.vcov(cluster="id"), fit.vcov(cluster=D.id.to_numpy()))
    assert_allclose(biglm("y ~ id", dd.from_pandas(D.set_index("id"), npartitions=2)).coef, lm("y ~ id", D).coef)
    smooth = local_lm("y ~ x", D.set_index("x"), bandwidth=1.0)
    assert_allclose(smooth.fitted, local_lm("y ~ x", D, bandwidth=1.0).fitted)


@pytest.mark.parametrize("door", [lm, biglm])
def test_an_index_level_is_not_in_the_dot_and_yields_to_a_column(door):
    d = D[["y", "x"]].set_axis(pd.Index(D.z, name="z"))
    assert door("y ~ .", d).term_labels == ["x"]
    assert_allclose(door("y ~ x", d.rename_axis("x")).coef, lm("y ~ x", D).coef)


def test_predict_from_a_series():
    assert_allclose(lm("y ~ x + g", D).predict(D.iloc[0]), [3.284947], 1e-6)
    fit = lm("y ~ x", D)
    for column in (D.x.head(2), pl.Series("x", D.x.head(2).tolist())):
        assert_allclose(fit.predict(column), [3.314003, 4.276996], 1e-6)
    assert fit.predict(D.iloc[7]).index.tolist() == [7]
    assert_allclose(fit.predict(pd.Series({"x": D.x[0]})), [3.314003], 1e-6)
    for other in (D.z, pd.Series([1.0, 2.0])):
        with pytest.raises(DataError, match="must be named for a variable"):
            fit.predict(other)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_any_table_as_pandas(kind):
    columns = {"x": [1.0, 2.0], "g": ["a", "b"]}
    assert to_pandas(kind(columns)).to_dict("list") == columns


def test_scalars_series_and_matrices_as_pandas():
    assert to_pandas({"x": 1.0, "g": "ab"}).to_dict("list") == {"x": [1.0], "g": ["ab"]}
    frame = to_pandas({"x": D.x[3:5], "X": np.eye(2), "g": pa.array(["a", "b"])})
    assert frame.loc[4].to_dict() == {"x": D.x[4], "X1": 0, "X2": 1, "g": "b"}
    pd.testing.assert_frame_equal(to_pandas(D.iloc[3], ["x"]), D[3:4])


@pytest.mark.parametrize("door", [lm, biglm, local_lm, lambda formula, data: lm(formula, D).predict(data)])
@pytest.mark.parametrize(
    ("text", "mend"),
    [
        (D.to_csv(sep=";", index=False), "sep=';'"),
        (D.to_csv(sep=";", decimal=",", index=False), "decimal=','"),
        (D.to_csv(sep="\t", index=False), r"sep='\\t'"),
        (D.to_csv(sep=" ", index=False), "white space"),
        ("Trial of 2024" + "," * 7 + "\n" + D.to_csv(index=False), "header="),
    ],
    ids=["semicolon", "decimal comma", "tab", "space", "title"],
)
def test_a_file_that_was_read_wrongly(door, text, mend):
    with pytest.raises(FormulaError, match=mend):
        door("y ~ x", pd.read_csv(io.StringIO(text)))


def test_a_saved_index_is_not_silently_a_predictor():
    data = pd.read_csv(io.StringIO(D[["y", "x"]].to_csv()))
    with pytest.warns(LmpyWarning, match="index_col=0"):
        lm("y ~ .", data)
    assert lm("y ~ . - `Unnamed: 0`", data).term_labels == ["x"]


@pytest.mark.parametrize("rows", [[[1, 2], [3]], [[1], 2], np.zeros((2, 2, 2)), np.array(1.0), {}])
def test_new_rows_that_make_no_table_are_refused(rows):
    fit = lm("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]})
    with pytest.raises(DataError, match=r"rows all have one length|needs the column 'x'"):
        fit.plot_fit(newdata=rows)
