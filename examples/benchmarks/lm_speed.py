"""Formula and table to coefficients and their covariance, beside whichever peers are installed.

    python examples/benchmarks/lm_speed.py [WORK ...]

Each tool gets a fresh process and the same data. R is found through LMPY_RSCRIPT or the PATH, and solarAU
through LMPY_DATA. Where a peer can absorb the large factor, it does. polars-ds has no formulas or
factors, so it gets the works whose table is in polars, which are plain numbers.
"""

import importlib.util
import json
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from tabulate import tabulate

import lmpy

TOOLS = ("lmpy", "R lm", "fixest", "statsmodels", "pyfixest")
POLARS_TOOLS = ("lmpy", "polars_ds")


def numeric(rows, predictors, responses=1):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, predictors))
    y = x @ rng.normal(size=(predictors, responses)) + rng.normal(size=(rows, responses))
    xs, ys = [f"x{j}" for j in range(predictors)], [f"y{j}" for j in range(responses)]
    left = ys[0] if responses == 1 else f"cbind({', '.join(ys)})"
    return f"{left} ~ {' + '.join(xs)}", pd.DataFrame(dict(zip(xs + ys, [*x.T, *y.T])))


def factors(rows):
    rng = np.random.default_rng(1)
    data = numeric(rows, 3)[1]
    for name, levels in {"a": 10, "b": 8, "g": 200}.items():
        codes = rng.integers(levels, size=rows)
        data[name] = pd.Categorical.from_codes(codes, [f"{name}{i:03}" for i in range(levels)])
        data["y0"] += rng.normal(size=levels)[codes]
    return "y0 ~ x0 + x1 + x2 + a * b + g", data


def in_polars(rows, predictors):
    import polars

    formula, data = numeric(rows, predictors)
    return formula, polars.DataFrame({name: column.to_numpy() for name, column in data.items()})


def solar():
    return "logprod ~ tod + I(tod^2) + toy + I(toy^2)", pd.read_csv(harness.solar_file())


WORKS = {
    "whiteside": lambda: ("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside")),
    "5000x2": lambda: numeric(5000, 2),
    "200x50": lambda: numeric(200, 50),
    "200x50x100": lambda: numeric(200, 50, 100),
    "solarAU": solar,
    "1000000x20": lambda: numeric(1_000_000, 20),
    "factors": lambda: factors(200_000),
}
POLARS = {"5000x2-polars": lambda: in_polars(5000, 2), "1000000x20-polars": lambda: in_polars(1_000_000, 20)}
# Ten times the rows, for lmpy alone, to show how time and memory grow.
GROWTH = {"10000000x20": lambda: numeric(10_000_000, 20), "factors-x10": lambda: factors(2_000_000)}
ALL_WORKS = WORKS | POLARS | GROWTH


def python_work(tool, formula, data):
    several = formula.startswith("cbind")
    left, right = formula.replace("^", "**").replace("cbind(", "").split(" ~ ")
    responses = left.rstrip(")").replace(",", " +")
    if tool == "lmpy":

        def work():
            fit = lmpy.lm(formula, data)
            return fit.coef, fit.sigma if several else fit.vcov()

    elif tool == "polars_ds":
        from polars_ds import lin_reg_report

        predictors = right.split(" + ")

        def work():
            return data.select(lin_reg_report(*predictors, target=left, add_bias=True))

    elif tool == "statsmodels":
        from statsmodels.formula.api import ols
        from statsmodels.multivariate.multivariate_ols import MultivariateLS

        def work():
            fit = (MultivariateLS.from_formula if several else ols)(f"{responses} ~ {right}", data).fit()
            return fit.params, np.sqrt((fit.resid**2).sum(axis=0) / fit.df_resid) if several else fit.cov_params()

    else:
        from pyfixest import feols

        def work():
            fit = feols(f"{responses} ~ {right.replace('+ g', '| g')}", data, vcov="iid")
            return fit.coef(), fit.se()

    return work


def run(tool, name, formula, folder):
    if tool == "R lm":
        return harness.in_r("lm", folder, formula)
    if tool == "fixest":
        return harness.in_r("fixest", folder, formula.replace("cbind", "c").replace("+ g", "| g"))
    return harness.in_python(__file__, "--one", tool, name) if importlib.util.find_spec(tool) else None


def main(names):
    details, ratios = [], []
    for name in names:
        formula, data = ALL_WORKS[name]()
        tools = TOOLS if name in WORKS else POLARS_TOOLS if name in POLARS else TOOLS[:1]
        with tempfile.TemporaryDirectory() as folder:
            if name in WORKS:
                harness.write_for_r(data, Path(folder))
            results = {tool: run(tool, name, formula, folder) for tool in tools}
        results = {tool: result for tool, result in results.items() if result}
        size = data.estimated_size() if name in POLARS else data.memory_usage(index=False).sum()
        for tool, result in results.items():
            memory = result["memory"]
            details.append([name, tool, 1e3 * result["median"], 1e3 * result["first"], memory / 1e6, memory / size])
        own = results.pop("lmpy")["median"]
        if results:
            peer = min(results, key=lambda tool: results[tool]["median"])
            ratios.append([name, 1e3 * own, peer, 1e3 * results[peer]["median"], results[peer]["median"] / own])
    print(harness.machine())
    print(tabulate(details, ["work", "tool", "median ms", "first ms", "extra MB", "× data"], floatfmt=".2f"), "\n")
    print(tabulate(ratios, ["work", "lmpy ms", "fastest peer", "its ms", "ratio"], floatfmt=".2f"))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(harness.measure(python_work(sys.argv[2], *ALL_WORKS[sys.argv[3]]()), least=3)))
    else:
        absent = [
            *([] if harness.solar_file() else ["solarAU"]),
            *([] if importlib.util.find_spec("polars") else POLARS),
        ]
        main(sys.argv[1:] or [name for name in ALL_WORKS if name not in absent])
