"""Costs that should stay small: the import, a prediction among many levels, and a stepwise search.

    python examples/benchmarks/overhead_speed.py [FOLDER]

Each is a ratio of CPU times in one run. `step` is timed only if FOLDER holds another version of lmpy to compare with.
"""

import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from tabulate import tabulate

IMPORT = """
import sys
sys.pycache_prefix = sys.argv[1]
sys.dont_write_bytecode = False
import time, pandas, scipy.linalg, scipy.special, formulaic
before = time.process_time()
import lmpy
print(time.process_time() / before)
"""


def cpu_seconds(works, repeats):
    """The least time of each work, when they take turns."""
    times = []
    for work in works * repeats:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return np.reshape(times, (repeats, -1)).min(axis=0).tolist()


def import_ratio():
    """The median of three runs, after one that compiles every package, since only some installers do that."""
    with tempfile.TemporaryDirectory() as folder:
        return statistics.median([harness.in_python("-c", IMPORT, folder) for _ in range(4)][1:])


def predictions(lmpy, fitter, formula, levels):
    """Calls that predict one row, from a fit and from its saved copy."""
    rng = np.random.default_rng(1)
    codes = np.repeat(np.arange(levels), 2)
    x = rng.normal(size=len(codes))
    y = x + rng.normal(size=levels)[codes] + rng.normal(size=len(codes))
    fit = fitter(formula, pd.DataFrame({"x": x, "y": y, "g": [f"id{code}" for code in codes]}))
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder) / "fit.lmpy")
        loaded = lmpy.load(Path(folder) / "fit.lmpy")
    return [partial(each.predict, {"x": [0.5], "g": ["id7"]}) for each in (fit, loaded)]


def step_seconds(lmpy):
    """The times of a backward and a forward search among 30 predictors, of which 10 matter."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(2000, 30))).add_prefix("x")
    largest = " + ".join(data)
    data["y"] = data.iloc[:, :10].sum(axis=1) + rng.normal(size=len(data))
    backward = lmpy.lm(f"y ~ {largest}", data).step
    forward = partial(lmpy.lm("y ~ 1", data).step, f"~ {largest}", direction="forward")
    return cpu_seconds([backward, forward], 10)


def main(lmpy, other):
    rows = [["import lmpy", "pandas, scipy.linalg, scipy.special and formulaic", import_ratio()]]
    for fitter, formula in [(lmpy.lm, "y ~ x | g"), (lmpy.lmer, "y ~ x + (1 | g)")]:
        works = [work for levels in (1000, 100_000) for work in predictions(lmpy, fitter, formula, levels)]
        few, many = np.reshape(cpu_seconds(works, 30), (2, 2))
        for kind, ratio in zip(("fitted", "loaded"), many / few):
            rows.append([f"predict one row, {kind} {formula}, 100,000 levels", "1,000 levels", ratio])
    if other:
        ratios = np.divide(step_seconds(lmpy), harness.in_python(__file__, "--step", other))
        rows += [[f"step, {direction}", other, ratio] for direction, ratio in zip(("backward", "forward"), ratios)]
    print(harness.machine())
    print(tabulate(rows, ["work", "against", "times as long"], floatfmt=".2f"))


if __name__ == "__main__":
    is_peer = sys.argv[1:2] == ["--step"]
    if is_peer:
        sys.path.insert(0, sys.argv[2])
    import lmpy

    if is_peer:
        print(step_seconds(lmpy))
    else:
        main(lmpy, sys.argv[1] if sys.argv[1:] else None)
