"""Local regression at 2,000 points of solarAU, beside a loop of R's lm and a loop of numpy's lstsq.

LMPY_DATA=folder python examples/benchmarks/local_speed.py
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

FORMULA = "logprod ~ tod + toy + I(tod^2) + I(toy^2)"


def by_lmpy(solar, rows):
    fit = lmpy.local_lm(FORMULA, solar, by=["tod", "toy"], bandwidth=np.diag([1, 0.01]))
    return fit.predict(solar.iloc[rows]).to_numpy()


def by_lstsq(solar, rows):
    tod, toy, y = (solar[name].to_numpy() for name in ("tod", "toy", "logprod"))
    x = np.asfortranarray(np.column_stack([np.ones(len(y)), tod, toy, tod**2, toy**2]))
    predictions = []
    for i in rows:
        root = np.exp(-((tod - tod[i]) ** 2 + (toy - toy[i]) ** 2 / 0.01) / 4)
        predictions.append(x[i] @ np.linalg.lstsq(x * root[:, None], y * root, rcond=None)[0])
    return np.array(predictions)


TOOLS = {"lmpy": by_lmpy, "lstsq loop": by_lstsq}

if __name__ == "__main__":
    solar = pd.read_csv(harness.solar_file() or sys.exit("Set LMPY_DATA to a folder that has solarAU.csv."))
    rows = np.random.default_rng(1).choice(len(solar), 2000, replace=False)
    if sys.argv[1:]:
        print(json.dumps(harness.measure(lambda: TOOLS[sys.argv[1]](solar, rows), least=3)))
        sys.exit()
    results = {tool: harness.in_python(__file__, tool) for tool in TOOLS}
    with tempfile.TemporaryDirectory() as folder:
        harness.write_for_r(solar, Path(folder))
        results["R loop"] = harness.in_r("local", folder, FORMULA, ",".join(map(str, rows)))
    own = results["lmpy"]["median"]
    table = [[tool, r["median"], r["first"], r["memory"] / 1e6, r["median"] / own] for tool, r in results.items() if r]
    print(harness.machine())
    print(tabulate(table, ["tool", "median s", "first s", "extra MB", "× lmpy's time"], floatfmt=".3f"))
    print("Largest difference from the lstsq loop:", np.abs(by_lmpy(solar, rows) - by_lstsq(solar, rows)).max())
