"""Panels of workers, firms and years, from formula and table to coefficients and errors, beside fixest and pyfixest.

python examples/benchmarks/absorb_speed.py          # beside the peers, which take minutes on the last panel
python examples/benchmarks/absorb_speed.py growth   # at ten times the rows and levels
"""

import importlib.util
import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from tabulate import tabulate

import lmpy

THREADS, WORKERS, YEARS = 2, 100_000, 10

# The absorbed factors, and how workers move between firms.
CASES = [("id", "any"), ("id + year", "any"), ("id + firm", "any"), ("id + firm + year", "any"), ("id + firm", "near")]


def panel(workers, moves):
    """Each year a tenth of the workers move to any firm, or a twentieth to one within 3 places."""
    rng, firms = np.random.default_rng(1), workers // 20
    firm = np.empty((workers, YEARS), int)
    firm[:, 0] = rng.integers(firms, size=workers)
    for year in range(1, YEARS):
        last = firm[:, year - 1]
        if moves == "any":
            firm[:, year] = np.where(rng.random(workers) < 0.1, rng.integers(firms, size=workers), last)
        else:
            near = np.clip(last + rng.integers(-3, 4, size=workers), 0, firms - 1)
            firm[:, year] = np.where(rng.random(workers) < 0.05, near, last)
    kept = rng.random(firm.size) >= 0.1
    worker, year = np.indices(firm.shape).reshape(2, -1)[:, kept]
    data = {"id": worker, "year": 2010 + year, "firm": firm.ravel()[kept]}
    effect = rng.normal(size=workers)[worker] + rng.normal(size=firms)[data["firm"]] + 0.1 * year
    x = {f"x{j}": 0.5 * effect + rng.normal(size=len(effect)) for j in range(1, 6)}
    return pd.DataFrame(data | x | {"y": sum(x.values()) + effect + rng.normal(size=len(effect))})


def formula(factors):
    return f"y ~ x1 + x2 + x3 + x4 + x5 | {factors}"


def with_lmpy(text, data):
    fit = lmpy.lm(text, data)
    return fit.coef, fit.vcov()


def with_pyfixest(text, data):
    import pyfixest

    fit = pyfixest.feols(text, data, vcov="iid")
    return fit.coef(), fit.se()


def timed(tool, case, workers):
    """One tool's time, memory and first slope; or None if it is not installed or does not converge."""
    if not importlib.util.find_spec(tool):
        return None
    factors, moves = CASES[case]
    data, work, slopes = panel(workers, moves), {"lmpy": with_lmpy, "pyfixest": with_pyfixest}[tool], []
    work(formula(factors), panel(100, moves))  # Imports and compilation are not timed.
    try:
        result = harness.measure(lambda: slopes.append(work(formula(factors), data)[0].iloc[0]), least=1)
    except ValueError:
        if tool == "lmpy":
            raise
        return None
    return result | {"slope": slopes[0], "columns": 8 * len(data) * (7 + factors.count("+"))}


def with_fixest(factors, moves):
    if not harness.rscript():
        return None
    with tempfile.TemporaryDirectory() as folder:
        harness.write_for_r(panel(WORKERS, moves), Path(folder))
        return harness.in_process(harness.rscript(), harness.HERE / "absorb_speed.R", folder, formula(factors), THREADS)


def beside_peers():
    for case, (factors, moves) in enumerate(CASES):
        own, r = harness.in_python(__file__, "lmpy", case, WORKERS), with_fixest(factors, moves)
        peers = [r, harness.in_python(__file__, "pyfixest", case, WORKERS)]
        times = [peer and peer["median"] for peer in peers]
        yield {
            "absorbed": factors,
            "moves": moves,
            "lmpy s": own["median"],
            "fixest s": times[0],
            "pyfixest s": times[1],
            "faster peer / lmpy": min((time / own["median"] for time in times if time), default=None),
            "extra memory / columns": own["memory"] / own["columns"],
            "slope − fixest's": r and own["slope"] - r["slope"],
        }


def growth():
    for case, (factors, moves) in enumerate(CASES):
        small, large = (harness.in_python(__file__, "lmpy", case, workers) for workers in (WORKERS, 10 * WORKERS))
        yield {
            "absorbed": factors,
            "moves": moves,
            "lmpy s": small["median"],
            "at ten times the size": large["median"],
            "growth": large["median"] / small["median"],
            "extra memory / columns": large["memory"] / large["columns"],
        }


if __name__ == "__main__":
    if len(sys.argv) == 4:
        warnings.simplefilter("ignore")
        print(json.dumps(timed(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))))
        sys.exit()
    os.environ.update({f"{library}_NUM_THREADS": str(THREADS) for library in ("OPENBLAS", "OMP", "NUMBA", "RAYON")})
    print(harness.machine())
    print(tabulate(list(growth() if sys.argv[1:] == ["growth"] else beside_peers()), "keys", floatfmt=".3g"))
