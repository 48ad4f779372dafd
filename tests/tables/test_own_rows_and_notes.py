"""The rows and notes that a user adds to a table of fits."""

import pytest

from lmpy import LmpyError, datasets, lm, model_table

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
