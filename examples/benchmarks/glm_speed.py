"""Logistic and Poisson fits, from formula and table to coefficients and errors, beside R's glm, fixest and glum.

python examples/benchmarks/glm_speed.py          # beside the peers that are installed
python examples/benchmarks/glm_speed.py growth   # at ten times the rows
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
from scipy.special import expit
from tabulate import tabulate

import lmpy

THREADS = 2


def numbers(rng, rows, columns):
    return {f"x{j}": rng.normal(size=rows) for j in range(1, columns + 1)}


def birthwt(_):
    data = lmpy.datasets.load("birthwt")[["low", "age", "lwt", "race", "smoke"]].reset_index(drop=True)
    return data.assign(race=data.race.astype(str).astype("category"))


def logistic(rows):
    rng = np.random.default_rng(1)
    x = numbers(rng, rows, 20)
    eta = sum(slope * column for slope, column in zip(np.linspace(-0.5, 0.5, 20), x.values())) - 0.5
    return pd.DataFrame(x | {"y": (rng.random(rows) < expit(eta)).astype(float)})


def factors(rows):
    rng = np.random.default_rng(1)
    data = numbers(rng, rows, 3)
    eta = 0.2 * sum(data.values())
    for name, levels in {"a": 10, "b": 20, "c": 200}.items():
        codes = rng.integers(levels, size=rows)
        data[name] = pd.Categorical.from_codes(codes, [f"{name}{level:03}" for level in range(levels)])
        eta += rng.normal(0, 0.3, levels)[codes]
    return pd.DataFrame(data | {"y": rng.poisson(np.exp(eta)).astype(float)})


def panel(rows):
    """Ten years for each id. Some ids have only zeros."""
    rng = np.random.default_rng(1)
    ids, year = np.divmod(np.arange(rows), 10)
    effect = rng.normal(0, 0.7, rows // 10)[ids] + 0.05 * year
    x = {name: column + 0.3 * effect for name, column in numbers(rng, rows, 5).items()}
    y = rng.poisson(np.exp(effect + 0.1 * sum(x.values()))).astype(float)
    return pd.DataFrame(x | {"id": ids, "year": 2010 + year, "y": y})


TWENTY = "y ~ " + " + ".join(f"x{j}" for j in range(1, 21))

# Each work's table, rows, family, formula and peers. fixest absorbs the factors a, b and c.
WORKS = {
    "birthwt": (birthwt, 189, "binomial", "low ~ age + lwt + race + smoke", ["glm"]),
    "logistic": (logistic, 1_000_000, "binomial", TWENTY, ["glum", "fixest", "glm"]),
    "factors": (factors, 500_000, "poisson", "y ~ x1 + x2 + x3 + a + b + c", ["glum", "fixest"]),
    "panel": (panel, 1_000_000, "poisson", "y ~ x1 + x2 + x3 + x4 + x5 | id + year", ["fixest"]),
}


def with_lmpy(formula, data, family):
    fit = lmpy.glm(formula, data, family)
    return fit.coef["x1" if "x1" in data else "age"], fit.vcov()


def with_glum(formula, data, family):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(formula=formula, family=family, alpha=0, drop_first=True, robust=False)
    model.fit(data, store_covariance_matrix=True)
    return model.coef_[model.feature_names_.index("x1")], model.covariance_matrix_


def in_this_process(tool, name, times):
    """Return one Python tool's time, memory and first slope; or None if it is not installed."""
    if not importlib.util.find_spec(tool):
        return None
    table, rows, family, formula, _ = WORKS[name]
    work = {"lmpy": with_lmpy, "glum": with_glum}[tool]
    work(formula, table(10_000), family)  # Imports are not timed.
    data = table(times * rows)
    slopes = []
    result = harness.measure(lambda: slopes.append(work(formula, data, family)[0]), least=1)
    return result | {"slope": slopes[0], "columns": 8 * data.size}


def peer(tool, name):
    if tool == "glum":
        return harness.in_python(__file__, tool, name, 1)
    if not harness.rscript():
        return None
    table, rows, family, formula, _ = WORKS[name]
    with tempfile.TemporaryDirectory() as folder:
        harness.write_for_r(table(rows), Path(folder))
        if tool == "fixest":
            return harness.in_r("feglm", folder, formula.replace("+ a + b", "| a + b"), family, THREADS)
        return harness.in_r("glm", folder, formula, family)


def beside_peers():
    for name, (_, rows, _, _, tools) in WORKS.items():
        own = harness.in_python(__file__, "lmpy", name, 1)
        peers = {tool: result for tool in tools if (result := peer(tool, name))}
        yield {
            "work": name,
            "lmpy ms": 1000 * own["median"],
            "peers ms": ", ".join(f"{tool} {1000 * result['median']:.4g}" for tool, result in peers.items()),
            "fastest peer / lmpy": min((result["median"] / own["median"] for result in peers.values()), default=None),
            "extra memory / columns": own["memory"] / own["columns"] if rows > 1000 else None,
            "gap in first slope": max((abs(own["slope"] - result["slope"]) for result in peers.values()), default=None),
        }


def growth():
    for name in list(WORKS)[1:]:
        small, large = (harness.in_python(__file__, "lmpy", name, times) for times in (1, 10))
        yield {
            "work": name,
            "lmpy ms": 1000 * small["median"],
            "at ten times the rows": 1000 * large["median"],
            "growth": large["median"] / small["median"],
            "extra memory / columns": large["memory"] / large["columns"],
        }


if __name__ == "__main__":
    if len(sys.argv) == 4:
        warnings.simplefilter("ignore")
        print(json.dumps(in_this_process(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
        sys.exit()
    os.environ.update({f"{library}_NUM_THREADS": str(THREADS) for library in ("OPENBLAS", "OMP")})
    print(harness.machine())
    print(tabulate(list(growth() if sys.argv[1:] == ["growth"] else beside_peers()), "keys", floatfmt=".3g"))
