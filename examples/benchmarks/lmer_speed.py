"""Mixed models, from formula and table to the fixed effects and their errors, beside lme4.

python examples/benchmarks/lmer_speed.py          # beside lme4, and with the degrees of freedom
python examples/benchmarks/lmer_speed.py growth   # at ten times the rows and levels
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


def with_response(rng, columns, effects):
    """The columns with a response, in which every predictor has a slope of 1."""
    fixed = sum(values for name, values in columns.items() if name.startswith("x"))
    return pd.DataFrame(columns | {"y": fixed + effects + rng.normal(size=len(effects))})


def sleepstudy(scale):
    return lmpy.datasets.load("sleepstudy").astype({"Subject": int})


def people(scale):
    """20,000 people on 9 occasions, each with a line of their own."""
    rng = np.random.default_rng(1)
    count = 20_000 * scale
    person = np.repeat(np.arange(count), 9)
    x = {name: rng.normal(size=len(person)) for name in ("x", "x2", "x3")}
    intercepts, slopes = rng.multivariate_normal([0, 0], [[1, 0.15], [0.15, 0.25]], count)[person].T
    return with_response(rng, {"id": person} | x, intercepts + slopes * x["x"])


def crossed(scale):
    """75,000 ratings, each by one of 3,000 students of one of 1,100 teachers."""
    rng = np.random.default_rng(1)
    s = rng.integers(3_000, size=75_000)
    t = rng.integers(1_100, size=75_000)
    effects = rng.normal(0, 0.4, 3_000)[s] + rng.normal(0, 0.6, 1_100)[t]
    return with_response(rng, {"s": s, "t": t, "x": rng.normal(size=len(s))}, effects)


def schools(scale):
    """400,000 pupils in 20,000 classes of unequal size, with 10 classes in each school."""
    rng = np.random.default_rng(1)
    count = 20_000 * scale
    room = np.sort(rng.integers(count, size=20 * count))
    effects = rng.normal(0, 0.5, count)[room] + rng.normal(0, 0.7, count // 10)[room // 10]
    return with_response(rng, {"school": room // 10, "class": room % 10, "x": rng.normal(size=len(room))}, effects)


WORKS = {
    "sleepstudy": (sleepstudy, "Reaction ~ Days + (Days | Subject)"),
    "people": (people, "y ~ x + x2 + x3 + (x | id)"),
    "crossed": (crossed, "y ~ x + (1 | s) + (1 | t)"),
    "schools": (schools, "y ~ x + (1 | school/class)"),
}


def timed(name, scale):
    """The time and memory of a fit, and the time with its degrees of freedom."""
    table, formula = WORKS[name]
    data = table(scale)

    def errors():
        fit = lmpy.lmer(formula, data)
        return fit.coef, fit.vcov()

    lmpy.lmer(WORKS["sleepstudy"][1], sleepstudy(1)).confint()  # Imports are not timed.
    result = harness.measure(errors, budget=1, least=3)
    with_df = harness.measure(lambda: lmpy.lmer(formula, data).confint(), budget=1, least=1)
    return result | {"with df": with_df["median"], "loglik": lmpy.lmer(formula, data).loglik, "columns": 8 * data.size}


def with_lme4(name):
    if not harness.rscript():
        return None
    table, formula = WORKS[name]
    with tempfile.TemporaryDirectory() as folder:
        harness.write_for_r(table(1), Path(folder))
        return harness.in_process(harness.rscript(), harness.HERE / "lmer_speed.R", folder, formula)


def beside_lme4():
    for name in WORKS:
        own = harness.in_python(__file__, name, 1)
        r = with_lme4(name)
        yield {
            "work": name,
            "lmpy ms": 1000 * own["median"],
            "lme4 ms": r and 1000 * r["median"],
            "lme4 / lmpy": r and r["median"] / own["median"],
            "with df / without": own["with df"] / own["median"],
            "extra MB": own["memory"] / 1e6,
            "loglik − lme4's": r and own["loglik"] - r["loglik"],
        }


def growth():
    for name in ("people", "schools"):
        small, large = (harness.in_python(__file__, name, scale) for scale in (1, 10))
        yield {
            "work": name,
            "lmpy ms": 1000 * small["median"],
            "at ten times the size": 1000 * large["median"],
            "growth in time": large["median"] / small["median"],
            "growth in memory": large["memory"] / small["memory"],
            "extra memory / columns": large["memory"] / large["columns"],
        }


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(timed(sys.argv[1], int(sys.argv[2]))))
        sys.exit()
    print(harness.machine())
    print(tabulate(list(growth() if sys.argv[1:] == ["growth"] else beside_lme4()), "keys", floatfmt=".4g"))
