"""What an editor or a type checker sees in a user's script."""

import inspect
import re
from pathlib import Path

import pytest

import lmpy

SCRIPT = """
from typing import assert_type

import numpy as np
import pandas as pd

import lmpy

data = lmpy.datasets.load("whiteside")
fit = lmpy.lm("Gas ~ Insul * Temp", data, weights=data["Gas"], subset="Temp > 0", contrasts={"Insul": "sum"})
assert_type(fit.coef, "pd.Series[float]")
assert_type(fit.sigma, float)
assert_type(fit.summary().r_squared, float)
assert_type(fit.summary("HC3", cluster="Insul").coefficients, pd.DataFrame)
assert_type(fit.predict({"Insul": ["After"], "Temp": [5]}), "pd.Series[float]")
assert_type(fit.predict(data, interval="prediction"), pd.DataFrame)
assert_type(fit.emmeans("Insul").pairs("holm").table, pd.DataFrame)
assert_type(fit.update(". ~ . - Temp", weights=None).anova(type=2).table, pd.DataFrame)
assert_type(lmpy.lm_fit(np.eye(3), [1.0, 2.0, 4.0]).resid, "pd.Series[float]")
assert_type(lmpy.biglm("Gas ~ Temp", [data]).coef, "pd.Series[float]")
assert_type(lmpy.local_lm("Gas ~ Temp", data).fitted, "pd.Series[float]")
fit.summary("HC9")  # type: ignore[arg-type]
fit.update(weight="Gas")  # type: ignore[call-arg]
fit.summary().rsquared  # type: ignore[attr-defined]
"""


def test_a_users_script_has_exact_types(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    if not (Path(inspect.getfile(lmpy.datasets.pd)).parents[1] / "pandas-stubs").exists():
        pytest.skip("pandas-stubs is not installed")
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.chdir(Path(__file__).parents[1])
    report, _, status = api.run([str(tmp_path / "script.py"), "--follow-imports=silent"])
    assert status == 0, report


@pytest.mark.parametrize("name", [name for name in lmpy.__all__ if name != "datasets"])
def test_no_public_annotation_is_any(name):
    public = getattr(lmpy, name)
    members = [getattr(each, "fget", each) for key, each in inspect.getmembers(public) if key[0] != "_"]
    for each in [public, *members]:
        if getattr(each, "__module__", "").startswith("lmpy"):
            for key, annotation in getattr(each, "__annotations__", {}).items():
                # numpy's own aliases leave an array's shape open.
                text = re.sub(r"(tuple\[typing.Any, \.\.\.\]|ndarray\[typing.Any)", "", str(annotation))
                assert key[0] == "_" or not re.search(r"\bAny\b", text), (each, key)
