"""A fit stands alone: apart from the caller's data, from other threads, and from its own process."""

import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from lmpy import biglm, lm, local_lm

from .support import simulated

FORMULA = "y ~ poly(x, 2) * a + s + I(z - mean(z)) + b"


def _results(fit):
    return [str(fit.summary()), fit.resid.tolist(), fit.model_matrix().to_numpy().tolist(), fit.effects.tolist()]


@pytest.mark.parametrize("rows", [80, 50_001])
def test_editing_the_data_after_a_fit_changes_nothing(rows):
    def table():
        return {name: simulated(rows=rows)[name].array.copy() for name in "yxawl"} | {"X": np.eye(rows, 2)}

    def fit(data):
        return lm("y ~ x + a + X", data, weights=data["w"], subset=data["l"] if rows == 80 else None)

    data = table()
    edited = fit(data)
    for column in data.values():
        column[:] = column[::-1].copy()
    assert _results(edited) == _results(fit(table()))


def test_editing_a_result_changes_nothing():
    fit = lm(FORMULA, simulated())
    before = _results(fit)
    for result in (fit.coef, fit.resid, fit.fitted, fit.effects, fit.vcov(), fit.model_matrix(), fit.hatvalues()):
        result.iloc[:] = 0.0
        result.index.name = "mine"
    frame = fit.model_frame()
    frame.loc[:, "y"] = 0.0
    fit.assign[:], fit.qr.r[:] = 0, 0
    assert _results(fit) == before


def test_the_callers_data_are_not_altered():
    data = simulated()
    fit = lm(FORMULA, data, weights=data["w"], offset=data["u"], subset=data["k"] > 1)
    fit.update(". ~ . + k").step().augment()
    pd.testing.assert_frame_equal(data, simulated())


def test_a_pickle_has_no_column_that_the_fit_did_not_use():
    data = simulated().assign(secret=0.123456789, word="confidential")
    fits, alive = [lm("y ~ x", data), lm("y ~ . - secret - word", data)], weakref.ref(data)
    del data
    gc.collect()
    assert alive() is None
    for stored in map(pickle.dumps, fits):
        assert np.float64(0.123456789).tobytes() not in stored
        assert b"confidential" not in stored


def test_a_pickle_carries_a_fit_to_another_process():
    data = simulated()
    fits = [lm(FORMULA, data, weights="w"), biglm(FORMULA, [data[:30], data[30:]]), local_lm("y ~ x + a", data)]
    script = (
        "import pickle, sys; fits, data = pickle.load(sys.stdin.buffer);"
        "pickle.dump([(str(f.summary()), f.predict(data).tolist()) for f in fits], sys.stdout.buffer)"
    )
    run = subprocess.run([sys.executable, "-c", script], input=pickle.dumps((fits, data)), capture_output=True)
    assert run.returncode == 0, run.stderr
    assert pickle.loads(run.stdout) == [(str(fit.summary()), fit.predict(data).tolist()) for fit in fits]


def test_fits_in_several_threads():
    def work(seed):
        return _results(lm(FORMULA, simulated(seed), contrasts=["sum", "helmert", "treatment"][seed % 3]))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(32))) == list(map(work, range(32)))
