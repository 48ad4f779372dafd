"""What a formula learned is plain data, and predict applies it again."""

import dataclasses
import json

import numpy as np
import pytest

from lmpy.common.errors import FormulaError
from lmpy.data.convert import to_value
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Learned, Stage
from lmpy.formula.parser import parse


def evaluate(text, learned, stage, rows):
    columns = {"x": to_value(np.arange(1000.0)[rows]), "g": to_value(np.array(list("dcba") * 250)[rows])}
    return Scope(columns, len(columns["x"]), {}, learned, stage).variable(parse(text))


def as_json(value):
    return value.tolist() if isinstance(value, np.ndarray) else dataclasses.asdict(value)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("scale(x)", [("scale(x)", "moments")]),
        ("poly(x, 3)", [("poly(x, 3)", "recurrences")]),
        ("ns(x, 4)", [("ns(x, 4)", "moments"), ("ns(x, 4)", "knots")]),
        ("as.numeric(factor(g))", [("as.numeric(factor(g))", "levels")]),
        ("x - median(x) - x[2]", [("median(x)", "constant"), ("x[2]", "constant")]),
        ("x / length(unique(x))", [("length(unique(x))", "constant")]),
    ],
)
def test_statistics_are_small_plain_data_that_new_rows_reuse(text, keys):
    learned = Learned()
    fitted = evaluate(text, learned, Stage.ALL, slice(None))
    assert list(learned.statistics) == keys
    assert len(json.dumps(list(learned.statistics.values()), default=as_json)) < 500
    np.testing.assert_allclose(evaluate(text, learned, Stage.NEW, slice(5, 7)).values, fitted.values[5:7])


def test_an_expression_of_the_whole_column_is_refused_on_new_rows():
    learned = Learned()
    evaluate("rank(x)", learned, Stage.ALL, slice(None))
    assert learned.fitted_only == {"rank(x)": "whole_column"}
    with pytest.raises(FormulaError, match="depends on the others"):
        evaluate("rank(x)", learned, Stage.NEW, slice(2))
