"""Thousands of responses, from formula and table to coefficients and residual errors, beside R's lm.

    python examples/benchmarks/responses_speed.py [RESPONSES ...]

There are 200 rows, and the formula is `Y ~ g * x`, where Y is a matrix and g has four levels. Each tool gets a
fresh process and the same data. R is found through LMPY_RSCRIPT or the PATH.
"""

import json
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from tabulate import tabulate

import lmpy

ROWS, FORMULA = 200, "Y ~ g * x"


def make_data(responses):
    rng = np.random.default_rng(1)
    g, x = pd.Categorical.from_codes(rng.integers(4, size=ROWS), list("abcd")), rng.normal(size=ROWS)
    return {"g": g, "x": x, "Y": 8 + np.outer(x, rng.normal(size=responses)) + rng.normal(size=(ROWS, responses))}


def python_work(data):
    def work():
        fit = lmpy.lm(FORMULA, data)
        return fit.coef, fit.sigma

    return work


def in_r(data):
    with tempfile.TemporaryDirectory() as folder:
        harness.write_for_r(pd.DataFrame({"g": data["g"], "x": data["x"]}), Path(folder))
        data["Y"].T.tofile(Path(folder) / "Y.bin")
        return harness.in_r("responses", folder, FORMULA, data["Y"].shape[1])


def main(sizes):
    rows = []
    for responses in sizes:
        data = make_data(responses)
        own, peer = harness.in_python(__file__, "--one", responses), in_r(data)
        against = [1e3 * peer["median"], peer["median"] / own["median"]] if peer else [None, None]
        rows.append([responses, 1e3 * own["median"], own["memory"] / data["Y"].nbytes, *against])
    print(harness.machine())
    print(tabulate(rows, ["responses", "lmpy ms", "extra memory × data", "R lm ms", "ratio"], floatfmt=".2f"))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(harness.measure(python_work(make_data(int(sys.argv[2]))))))
    else:
        main([int(each) for each in sys.argv[1:]] or [2_000, 20_000, 200_000])
