"""Files of format 1, as 0.2.0 wrote them. Every release must open them, so they are never regenerated or edited.

The fits are of mtcars, with made-up labels and times. The expected values are R's, from lm, sandwich and estimatr.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy

FOLDER = Path(__file__).parents[1] / "data/format_1"
EXPECTED = [json.loads(line) for line in (FOLDER / "expected.jsonl").read_text().splitlines()]
NEW = pd.read_csv(FOLDER / "new_rows.csv")
NEW["when"] = pd.to_datetime(NEW["stamp"], utc=True)
NEW["month"] = pd.PeriodIndex(NEW["period"], freq="M")


@pytest.mark.parametrize("r", EXPECTED, ids=lambda r: r["file"])
def test_a_file_of_format_1_predicts_as_r_does(r):
    fit = lmpy.load(FOLDER / r["file"], env={"cube_root": np.cbrt})
    new = NEW[["wt", "hp"]] if r["file"] == "lm_fit.json" else NEW
    assert_allclose(fit.predict(new), r["fit"], rtol=1e-9)
    assert_allclose(np.atleast_1d(fit.sigma), r["sigma"], rtol=1e-9)
    assert fit.df_residual == r["df_residual"]
    assert "Residual" in str(fit.summary())
    if "se_fit" in r:
        assert_allclose(fit.predict(new, se_fit=True)["se_fit"], r["se_fit"], rtol=1e-9)


def test_every_file_is_of_format_1_and_is_tested():
    files = sorted(FOLDER.glob("*.json"))
    assert [path.name for path in files] == sorted(r["file"] for r in EXPECTED)
    assert {json.loads(path.read_text("utf-8"))["version"] for path in files} == {1}
