"""`load` refuses a function that has changed, and accepts one that is only written differently."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import LmpyError, LmpyWarning, biglm, lm

from .test_loaded_fits import DATA, TIMES

TABLE = DATA.assign(p=DATA.w / 1e3 + 0.5, code=DATA.h**3 * 100, t=TIMES, top=DATA.w + DATA.h + 1, flag=DATA.x > 0)


def only_between(x, low, high):
    if np.any((x <= low) | (x >= high)):
        raise ValueError("Outside the domain.")
    return x


def looked_up(table):
    return lambda x: np.array([table[each] for each in x])


CASES = [
    ("y ~ f(x)", lambda x: 2 * x, lambda x: 200 * x),
    ("y ~ f(x)", lambda x: np.minimum(x, 1.5), lambda x: np.minimum(x, 1.6)),
    ("y ~ f(x)", lambda x: x, lambda x: x[:, None] * [1, 2]),
    ("y ~ f(x)", lambda x: x, lambda x, k: x),
    ("y ~ f(x, z)", lambda x, z: x - z, lambda x, z: z - x),
    ("y ~ f(x, k = 2)", lambda x, k: x * k, lambda x, k: x + k),
    ("y ~ I(x * f(2))", lambda k: k, lambda k: k + 1),
    ("y ~ poly(f(x - mean(x)), 2)", np.tanh, np.arctan),
    ("y ~ f(cbind(x, z))", lambda m: m[:, 0], lambda m: m[:, 1]),
    ("y ~ f(p)", lambda p: only_between(p, 0.5, 0.6), lambda p: 1 - only_between(p, 0.5, 0.6)),
    ("y ~ f(w, top)", lambda a, b: np.log(only_between(b - a, 0, 9)), lambda a, b: np.log10(b - a)),
    ("y ~ f(g)", lambda g: g % 2 == 0, lambda g: g % 3 == 0),
    ("y ~ f(a)", looked_up({"u": 1, "v": 2, "w": 4}), looked_up({"u": 1, "v": 2, "w": 5})),
    ("y ~ f(a, x)", lambda a, x: np.where(a == "v", x, 0), lambda a, x: np.where(a == "w", x, 0)),
    ("y ~ f(x)", lambda x: np.where(x > 0, "up", "down"), lambda x: np.where(x > 0, "down", "up")),
    ("y ~ f(code)", looked_up({0: 1, 100: 2, 800: 3, 2700: 5}), looked_up({0: 2, 100: 2, 800: 3, 2700: 5})),
    ("y ~ f(flag)", lambda flag: 1.0 * flag, lambda flag: 1.0 - flag),
    ("y ~ f(t)", lambda t: t.month, lambda t: t.day),
    ("y ~ x | f(g)", lambda g: g // 2, lambda g: g // 3),
    ("y ~ x + offset(f(w))", np.log, np.log2),
    ("f(w) ~ x", np.log, np.log2),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


@pytest.mark.parametrize("in_chunks", [False, True])
@pytest.mark.parametrize(("formula", "fitted", "changed"), CASES)
def test_a_changed_function_is_refused(path, formula, fitted, changed, in_chunks):
    env = {"f": fitted}
    fit = biglm(formula, [TABLE[:40], TABLE[40:]], env=env) if in_chunks else lm(formula, TABLE, env=env)
    fit.save(path)
    loaded = lmpy.load(path, env)
    assert_allclose(loaded.predict(TABLE), fit.predict(TABLE))
    with pytest.raises(LmpyError, match="was fitted with another f"):
        lmpy.load(path, {"f": changed})


def test_rounding_is_no_change(path):
    lm("y ~ f(x)", TABLE, weights="f(w)", env={"f": lambda x: 0.3 * x}).save(path)
    assert lmpy.load(path, {"f": lambda x: x / 10 * 3}).nobs == len(TABLE)


def test_the_points_are_not_rows(path):
    lm("y ~ f(x, id)", TABLE, env={"f": lambda x, id: x * pd.Series(id).str.len().to_numpy()}).save(path)
    (entry,) = json.loads(path.read_bytes())["fit"]["function_values"]
    assert not np.isin(entry["points"][0]["values"], TABLE.x).any()
    assert "id17" not in path.read_text("utf-8")


def test_save_says_when_it_cannot_check(path):
    fit = lm("y ~ f(id)", TABLE, env={"f": looked_up(dict(zip(TABLE.id, TABLE.x)))})
    with pytest.warns(LmpyWarning, match="cannot tell if f changes"):
        fit.save(path)
