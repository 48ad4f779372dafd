"""The rows, notes and names that a user gives a table of fits, and the figures of its limits."""

import pytest

from lmpy import LmpyError, datasets, lm, model_table
from lmpy.tables.paper import estimate_cells

FIT = lm("mpg ~ wt", datasets.load("mtcars"))


def test_rows_stand_above_the_statistics_and_notes_come_last():
    rows = {"Controls": [False, True], "Sample": ["All", None], "Size": [3, 2.5]}
    table = model_table(FIT, FIT, rows=rows, notes="From 1974.", statistics="nobs")
    assert table.cells.tail(4).to_numpy().tolist() == [["No", "Yes"], ["All", ""], ["3", "2.500"], ["32", "32"]]
    assert table.notes[-1] == "From 1974."


@pytest.mark.parametrize(
    ("export", "escaped"),
    [("to_html", "&lt;b&gt;a_b"), ("to_markdown", r"&lt;b&gt;a\_b"), ("to_latex", r"\textless{}b\textgreater{}a\_b")],
)
def test_they_stay_text(export, escaped):
    table = model_table(FIT, rows={"<b>a_b": ["<b>a_b"]}, notes=["<b>a_b"])
    assert getattr(table, export)().count(escaped) == 3


@pytest.mark.parametrize("row", ["ab", ["a"], [["a"], ["b"]]])
def test_a_row_needs_one_entry_for_each_fit(row):
    with pytest.raises(LmpyError, match=r"rows\['x'\] must"):
        model_table(FIT, FIT, rows={"x": row})


@pytest.mark.parametrize("name", ["car weight", "`car weight`"])
def test_a_name_needs_no_backticks(name):
    fit = lm("mpg ~ `car weight` * hp + qsec", datasets.load("mtcars").rename(columns={"wt": "car weight"}))
    table = model_table(fit, keep=[name, f"hp:{name}"], labels={name: "Weight"}, statistics="nobs")
    assert table.cells.index[1:5:2].tolist() == ["Weight", "Weight × hp"]


def test_a_far_limit_of_a_ratio_has_the_usual_figures():
    assert str(estimate_cells(4.6e-42, 2e-40, [1.02e-80, 2.05861856e-3], 0, 3)[1]) == "[1.02e-80, 2.06e-03]"
